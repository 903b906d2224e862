"""The user's edits of an action's segments. An edited segment gets the origin "USER", and survives relabeling."""

from dataclasses import replace

import bpy

from ....core.errors import PiyingError
from ....core.labels.overlay import MIN_SEGMENT_LENGTH, overlay_segments
from ..generated.retiming import follow_moved_keyframes
from ..stored_properties import SegmentItem, get_stored_labels
from .segments import StoredSegment, read_segments, store_segments


def rename_segment(item: SegmentItem, label: str) -> None:
    label = label.strip()
    if label and label != item.stored_label:
        item.stored_label = label
        _mark_user_edited(item)


def move_segment_start(item: SegmentItem, frame: float) -> None:
    _move_boundary(item, frame, "stored_start", "stored_end", -1)


def move_segment_end(item: SegmentItem, frame: float) -> None:
    _move_boundary(item, frame, "stored_end", "stored_start", 1)


def add_segment(action: bpy.types.Action, start: float, end: float, label: str) -> None:
    """Add a segment from frame `start` to `end`, and trim or remove those that it overlaps."""
    new_segment = StoredSegment(start, end, label, origin="USER")
    _store_and_select(action, overlay_segments(read_segments(action), [new_segment]), new_segment)


def split_segment(action: bpy.types.Action, frame: float) -> None:
    segments = read_segments(action)
    target = next((segment for segment in segments if segment.start < frame < segment.end), None)
    if not target:
        raise PiyingError(f"The playhead is not inside a segment of {action.name}: move it to where the cut goes.")
    parts = [replace(target, end=frame, origin="USER"), replace(target, start=frame, origin="USER")]
    _store_and_select(action, overlay_segments(segments, parts), parts[1])


def merge_with_next_segment(action: bpy.types.Action, index: int) -> None:
    """Extend the segment at `index` to the end of the next one."""
    segments = read_segments(action)
    if index + 1 >= len(segments):
        raise PiyingError(f"No segment of {action.name} follows this one to merge with.")
    add_segment(action, segments[index].start, segments[index + 1].end, segments[index].label)


def remove_segment(action: bpy.types.Action, index: int) -> None:
    """Remove the segment at `index`, and record its range so that relabeling leaves it empty."""
    segments = list(read_segments(action))
    removed_segment = segments.pop(index)
    store_segments(action, segments)
    cleared_range = get_stored_labels(action).removed.add()
    cleared_range.stored_start, cleared_range.stored_end = removed_segment.start, removed_segment.end


def _store_and_select(action: bpy.types.Action, segments: list[StoredSegment], selected_segment: StoredSegment) -> None:
    store_segments(action, segments)
    get_stored_labels(action).active_index = segments.index(selected_segment)


def _move_boundary(item: SegmentItem, frame: float, boundary: str, opposite_boundary: str, sign: int) -> None:
    """Set the property `boundary` of `item` to `frame`. `sign` is -1 for the start and 1 for the end.

    The neighbor's boundary follows if it touched this one or would be overlapped. Both keep at least one frame.
    """
    follow_moved_keyframes(item.id_data)
    items = list(get_stored_labels(item.id_data).segments)
    neighbor_index = items.index(item) + sign
    neighbor = items[neighbor_index] if 0 <= neighbor_index < len(items) else None
    # Frames are multiplied by `sign`, so that a larger value extends the segment at either boundary.
    signed_frame = round(frame) * sign
    if neighbor:
        signed_frame = min(signed_frame, getattr(neighbor, boundary) * sign - 1)
    signed_frame = max(signed_frame, getattr(item, opposite_boundary) * sign + 1)
    if neighbor:
        signed_neighbor_frame = getattr(neighbor, opposite_boundary) * sign
        if signed_neighbor_frame < max(signed_frame, getattr(item, boundary) * sign + MIN_SEGMENT_LENGTH):
            setattr(neighbor, opposite_boundary, signed_frame * sign)
    setattr(item, boundary, signed_frame * sign)
    _mark_user_edited(item)


def _mark_user_edited(item: SegmentItem) -> None:
    item.origin, item.confidence = "USER", 1.0
    get_stored_labels(item.id_data).notify_changed()

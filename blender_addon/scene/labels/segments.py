"""Labeled segments, stored on the action in its own frames, so that they are copied, linked and appended with it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import bpy

from ....core.errors import PiyingError
from ....core.format_version import check_format_version
from ....core.labels.overlay import overlay_segments, subtract_segments
from ....core.motion import Segment
from ..generated.retiming import follow_moved_keyframes, round_range
from ..stored_properties import get_stored_labels

LABELS_VERSION = 1


@dataclass(frozen=True)
class StoredSegment(Segment):
    """A segment with its origin, which a `Motion` carries to another action."""

    origin: str = "MODEL"  # or "SENSOR" or "USER"


def read_segments(action: bpy.types.Action, first_frame: float = 0, frame_rate: float = 1) -> tuple[StoredSegment, ...]:
    """The segments in seconds from `first_frame` at `frame_rate`; by default, in action frames."""
    _check_version(action)
    follow_moved_keyframes(action)
    return read_stored_segments(action, first_frame, frame_rate)


def read_stored_segments(
    action: bpy.types.Action, first_frame: float = 0, frame_rate: float = 1
) -> tuple[StoredSegment, ...]:
    """Like `read_segments`, but without `follow_moved_keyframes`, so `action` is not modified."""
    return tuple(
        StoredSegment(
            (item.stored_start - first_frame) / frame_rate,
            (item.stored_end - first_frame) / frame_rate,
            item.stored_label,
            item.confidence,
            item.origin,
        )
        for item in get_stored_labels(action).segments
    )


def store_segments(
    action: bpy.types.Action,
    segments: Iterable[Segment],
    first_frame: float = 0,
    frame_rate: float = 1,
    origin: str = "MODEL",
) -> None:
    """Replace the segments of `action`. `origin` applies to those that are not a `StoredSegment`."""
    check_editable(action)
    follow_moved_keyframes(action)
    labels = get_stored_labels(action)
    labels.version = LABELS_VERSION
    labels.segments.clear()
    frame_segments = convert_segments_to_frames(segments, first_frame, frame_rate, origin)
    for segment in sorted(frame_segments, key=lambda segment: segment.start):
        item = labels.segments.add()
        item.stored_start, item.stored_end, item.stored_label = segment.start, segment.end, segment.label
        item.confidence, item.origin = segment.confidence, segment.origin
    labels.active_index = min(labels.active_index, max(0, len(labels.segments) - 1))
    follow_moved_keyframes(action)  # stores the anchors of an action that had no labels
    labels.notify_changed()


def store_predicted_segments(
    action: bpy.types.Action,
    predicted_segments: Iterable[Segment],
    first_frame: float,
    frame_rate: float,
    replace_all: bool = False,
) -> None:
    """Store the classifier's output. Unless `replace_all`, user and sensor segments and cleared ranges override it."""
    check_editable(action)
    removed_items = get_stored_labels(action).removed
    if replace_all:
        removed_items.clear()
    preserved_segments = [segment for segment in read_segments(action) if segment.origin != "MODEL" and not replace_all]
    cleared_ranges = [Segment(item.stored_start, item.stored_end, "") for item in removed_items]
    model_segments = convert_segments_to_frames(predicted_segments, first_frame, frame_rate, "MODEL")
    store_segments(action, overlay_segments(subtract_segments(model_segments, cleared_ranges), preserved_segments))


def convert_segments_to_frames(
    segments: Iterable[Segment], first_frame: float, frame_rate: float, origin: str
) -> list[StoredSegment]:
    """Convert `segments` from seconds to frames. Bounds are rounded, unless the segment would then be empty."""
    frame_segments = []
    for segment in segments:
        start, end = round_range(first_frame + segment.start * frame_rate, first_frame + segment.end * frame_rate)
        if isinstance(segment, StoredSegment):
            frame_segments.append(replace(segment, start=start, end=end))
        else:
            frame_segments.append(StoredSegment(start, end, segment.label, segment.confidence, origin))
    return frame_segments


def check_editable(action: bpy.types.Action) -> None:
    _check_version(action)
    if not action.is_editable:
        raise PiyingError(f"{action.name} is linked from another file: make it local to change its labels.")


def _check_version(action: bpy.types.Action) -> None:
    check_format_version(get_stored_labels(action).version or LABELS_VERSION, LABELS_VERSION, action.name)

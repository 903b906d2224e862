"""Mapping labels between action frames and scene frames through NLA strips, and their timeline markers."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import bpy

from ....core.errors import PiyingError
from ....core.labels.overlay import overlay_segments
from ....core.motion import Segment
from ..accessors import require
from ..animation.playback import get_playing_strips
from ..generated.ownership import add_generated_marker, is_marker_unchanged, record_generated_marker
from ..stored_properties import get_marker_properties, get_stored_labels
from .active_action import find_labeled_object, find_nearest_strip
from .segments import LABELS_VERSION, read_segments, read_stored_segments

MAX_REPEATED_SEGMENT_COUNT = 5000  # for one repeating strip; more cannot be distinguished in the timeline


def read_scene_segments(active_object: bpy.types.Object | None, follow_keyframes: bool = True) -> list[Segment]:
    """The labels in scene frames. Higher NLA tracks override lower ones, and the active action overrides all.

    Without `follow_keyframes`, moved keyframes are not detected, which is faster and modifies no action.
    """
    owner = find_labeled_object(active_object)
    if not owner:
        return []
    animation = require(owner.animation_data)
    read_cached_segments = cache(partial(_read_supported_segments, follow_keyframes))
    segments: list[Segment] = []
    for strips in get_playing_strips(animation):
        track_segments = [
            segment for strip in strips for segment in _map_segments_to_scene(strip, read_cached_segments(strip.action))
        ]
        segments = overlay_segments(segments, track_segments)
    if animation.action and not animation.use_tweak_mode:
        segments = overlay_segments(segments, read_cached_segments(animation.action))
    return segments


def find_segment_scene_range(
    owner: bpy.types.Object, action: bpy.types.Action, index: int, reference_frame: float
) -> tuple[float, float]:
    """The scene frames of the segment at `index`; if it plays several times, those nearest to `reference_frame`."""
    segment = read_segments(action)[index]
    if not find_nearest_strip(owner, reference_frame):
        return segment.start, segment.end
    return find_scene_range(owner, action, segment.start, segment.end, reference_frame)


def find_scene_range(
    owner: bpy.types.Object, action: bpy.types.Action, start: float, stop: float, reference_frame: float
) -> tuple[float, float]:
    """The scene frames, nearest to `reference_frame`, at which a strip plays frames `start` to `stop` of `action`."""
    tracks = get_playing_strips(require(owner.animation_data))
    strips = (strip for track in tracks for strip in track if strip.action == action)
    occurrences = [part for strip in strips for part in _map_segments_to_scene(strip, [Segment(start, stop, "")])]
    if not occurrences:
        raise PiyingError(f"No strip of {owner.name} plays this part of {action.name}.")
    nearest = min(occurrences, key=lambda part: max(part.start - reference_frame, reference_frame - part.end))
    return nearest.start, nearest.end


def to_action_frame(strip: bpy.types.NlaStrip, scene_frame: float) -> float:
    """The frame of its action that `strip` plays at `scene_frame`, which is clamped to the strip."""
    first_frame, last_frame = strip.action_frame_start, strip.action_frame_end
    cycle_length = last_frame - first_frame
    offset = (min(max(scene_frame, strip.frame_start), strip.frame_end) - strip.frame_start) / strip.scale
    if offset > cycle_length > 0:
        offset %= cycle_length
    return last_frame - offset if strip.use_reverse else first_frame + offset


def set_label_markers(scene: bpy.types.Scene, segments: list[Segment]) -> None:
    """Replace the label markers by those of `segments`. One that the artist changed becomes an ordinary marker."""
    markers = scene.timeline_markers
    missing_markers = {(round(segment.start), segment.label) for segment in segments}
    label_markers = [marker for marker in markers if get_marker_properties(marker).piying_label and not marker.camera]
    for marker in label_markers:
        if (marker.frame, marker.name) in missing_markers:
            missing_markers.remove((marker.frame, marker.name))
            record_generated_marker(marker)
        elif is_marker_unchanged(marker):
            markers.remove(marker)
        else:
            get_marker_properties(marker).piying_label = False
    for frame, label in sorted(missing_markers):
        get_marker_properties(add_generated_marker(scene, label, frame)).piying_label = True


def _read_supported_segments(follow_keyframes: bool, action: bpy.types.Action) -> list[Segment]:
    """Empty if the labels of `action` have a newer format version."""
    if get_stored_labels(action).version > LABELS_VERSION:
        return []
    return list(read_segments(action) if follow_keyframes else read_stored_segments(action))


def _map_segments_to_scene(strip: bpy.types.NlaStrip, segments: Sequence[Segment]) -> Iterator[Segment]:
    """Yield the sorted `segments` of the action of `strip` in scene frames, once for each repetition."""
    first_frame, last_frame = strip.action_frame_start, strip.action_frame_end
    start_index = bisect_right(segments, first_frame, key=lambda segment: segment.end)
    stop_index = bisect_left(segments, last_frame, key=lambda segment: segment.start)
    played_segments = segments[start_index:stop_index]
    cycle_length, total_length = last_frame - first_frame, (strip.frame_end - strip.frame_start) / strip.scale
    cycle_count = min(math.ceil(strip.repeat), MAX_REPEATED_SEGMENT_COUNT // max(1, len(played_segments)) + 1)
    for cycle_index in range(cycle_count):
        for segment in played_segments:
            offsets = max(segment.start, first_frame) - first_frame, min(segment.end, last_frame) - first_frame
            if strip.use_reverse:
                offsets = cycle_length - offsets[1], cycle_length - offsets[0]
            start, end = (
                strip.frame_start + min(offset + cycle_index * cycle_length, total_length) * strip.scale
                for offset in offsets
            )
            if end > start:
                yield replace(segment, start=start, end=end)

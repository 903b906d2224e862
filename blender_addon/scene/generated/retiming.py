"""Keeping an action's labels and corrections on the same poses when its keyframes are moved, scaled or regenerated."""

import json
import math
from collections.abc import Iterable
from typing import Any

import bpy

from ..accessors import get_frame_range, set_frame_range
from ..animation.keyframes import iterate_curves, read_keyframes, write_keyframes
from ..animation.time_map import IDENTITY, TimeMap
from ..stored_properties import get_stored_capture, get_stored_labels, is_capture
from .anchors import create_anchors, estimate_frame_map, read_anchor_curves
from .checksums import compute_checksum
from .ownership import read_json_property, retime_keyframes

TIMING_KEY = "piying_timing"  # a custom property of an action: JSON
VERSION = 1
SAME_RATE_TOLERANCE = 1e-6  # relative: a stored frame rate is rounded to float32
MANUAL_CONVERSION_TOLERANCE = 0.02  # relative: the artist scaled the keyframes by the ratio of the two frame rates


def follow_moved_keyframes(action: bpy.types.Action) -> None:
    """Retime the labels, corrections and low-confidence ranges of `action` as its keyframes moved since last called."""
    if not action.is_editable:
        return
    record = _read_timing(action)
    if not (record or get_stored_labels(action).segments or is_capture(action)):
        return
    if record.get("checksum") == compute_checksum(read_anchor_curves(action).values()):
        return
    retiming, frame_map = read_retiming(action), estimate_frame_map(action, record.get("anchors", []))
    if frame_map != IDENTITY:
        _retime_annotations(action, frame_map)
        retiming = retiming.compose(frame_map)
    store_anchors(action, retiming)


def read_retiming(action: bpy.types.Action) -> TimeMap:
    """The map from the frames at which `action` was generated to those of the last `follow_moved_keyframes`."""
    knots = _read_timing(action).get("retiming")
    return TimeMap(tuple(knots["inputs"]), tuple(knots["outputs"])) if knots else IDENTITY


def get_timeline(action: bpy.types.Action, first_frame: float, frame_rate: float) -> TimeMap:
    """The map from seconds to the current frames of an action that was generated from `first_frame` at `frame_rate`."""
    follow_moved_keyframes(action)
    return TimeMap.from_line(0, first_frame, frame_rate).compose(read_retiming(action))


def store_anchors(action: bpy.types.Action, retiming: TimeMap) -> None:
    """Record `retiming`, and that the labels and corrections of `action` match its current keyframes."""
    points_by_channel = read_anchor_curves(action)
    action[TIMING_KEY] = json.dumps(
        {
            "version": VERSION,
            "checksum": compute_checksum(points_by_channel.values()),
            "anchors": create_anchors(points_by_channel),
            "retiming": {"inputs": retiming.inputs, "outputs": retiming.outputs},
        }
    )


def convert_frame_rate(action: bpy.types.Action, first_frame: float, old_rate: float, new_rate: float) -> TimeMap:
    """Scale everything on `action` from `old_rate` to `new_rate`, so that it keeps its time in seconds.

    Returns the retiming for keyframes that are generated from `first_frame` at `new_rate`.
    """
    follow_moved_keyframes(action)
    retiming, rate_ratio = read_retiming(action), new_rate / old_rate
    if math.isclose(rate_ratio, 1, rel_tol=SAME_RATE_TOLERANCE):
        return retiming
    origin = retiming.map_time(first_frame)
    tolerance = min(MANUAL_CONVERSION_TOLERANCE, abs(rate_ratio - 1) / 2)
    if math.isclose(retiming.mean_slope, rate_ratio, rel_tol=tolerance):
        return TimeMap.from_line(first_frame, origin, 1)
    frame_map = TimeMap.from_line(origin, origin, rate_ratio)
    _retime_action(action, frame_map)
    retiming = TimeMap.from_line(first_frame, first_frame, 1 / rate_ratio).compose(retiming).compose(frame_map)
    store_anchors(action, retiming)
    return retiming


def round_range(start: float, end: float) -> tuple[float, float]:
    """The nearest whole frames, unless the range would then be empty."""
    return (round(start), round(end)) if round(end) > round(start) else (start, end)


def _read_timing(action: bpy.types.Action) -> dict[str, Any]:
    return read_json_property(action, TIMING_KEY, VERSION)


def _retime_action(action: bpy.types.Action, frame_map: TimeMap) -> None:
    """Map the keyframes, pose markers, manual frame range, NLA strips and annotations of `action`."""
    for curve in iterate_curves(action):
        write_keyframes(curve, retime_keyframes(read_keyframes(curve), frame_map))
    for marker in action.pose_markers:
        marker.frame = round(frame_map.map_time(marker.frame))
    if action.use_frame_range:
        set_frame_range(action, *frame_map.map_range(*get_frame_range(action)))
    for animation in filter(None, (owner.animation_data for owner in bpy.data.objects if owner.is_editable)):
        for track in animation.nla_tracks:
            _retime_strips(list(track.strips), action, frame_map)
    _retime_annotations(action, frame_map)


def _retime_annotations(action: bpy.types.Action, frame_map: TimeMap) -> None:
    labels = get_stored_labels(action)
    for segment in (*labels.segments, *labels.removed):
        bounds = frame_map.map_range(segment.stored_start, segment.stored_end)
        segment.stored_start, segment.stored_end = round_range(*bounds)
    if frame_map.mean_slope < 0:  # reverse the segments, which are stored sorted by time
        for index in range(len(labels.segments)):
            labels.segments.move(index, 0)
    if is_capture(action):
        capture = get_stored_capture(action)
        for frame_range in (*capture.corrections, *capture.low_confidence_ranges):
            frame_range.start, frame_range.end = map(round, frame_map.map_range(frame_range.start, frame_range.end))


def _retime_strips(strips: Iterable[bpy.types.NlaStrip], action: bpy.types.Action, frame_map: TimeMap) -> None:
    """Resize the strips of `action` in one track, and shift the following strips by as much, so that none overlap."""
    offset, new_bounds = 0.0, []
    for strip in strips:
        start = strip.frame_start + offset
        if strip.action == action:
            offset += (strip.frame_end - strip.frame_start) * (frame_map.mean_slope - 1)
        new_bounds.append((strip, start, strip.frame_end + offset))
    if not offset:
        return
    for strip in (strip for strip, _, _ in new_bounds if strip.action == action):
        start, end = frame_map.map_range(strip.action_frame_start, strip.action_frame_end)
        strip.action_frame_end = max(end, strip.action_frame_end)  # each bound is clamped by the other
        strip.action_frame_start, strip.action_frame_end = start, end
    for strip, start, end in new_bounds:
        strip.frame_start_raw, strip.frame_end_raw = start, end

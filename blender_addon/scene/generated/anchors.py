"""Estimating how an action's keyframes were moved or scaled in time.

Anchors are a stored sample of the keyframes of a few curves. Finding them again gives the map from their former frames
to their current ones. Deleted, added and edited keyframes do not affect that map.
"""

from typing import TypedDict

import bpy
import numpy as np

from ....core.arrays import Array
from ..animation.keyframes import iterate_channelbags, read_keyframe_attribute
from ..animation.playback import ChannelKey
from ..animation.time_map import IDENTITY, TimeMap

ANCHOR_CURVE_COUNT = 5  # the majority must move, so that offsetting one limb moves no label
MIN_RELATIVE_KEYFRAME_COUNT = 0.25  # of an anchor curve, against the curve with the most keyframes
MAX_ANCHOR_COUNT = 256  # for each curve
MIN_VALUE_MATCH_COUNT = 8  # fewer equal values may be a coincidence
SNAPPING_TOLERANCE_FRAMES = 1.0  # Blender snaps scaled keyframes to whole frames
MIN_DISPLACEMENT_FRAMES = 1e-3  # less is float32 rounding
FRAME_DECIMALS = 3  # for the same reason


class CurveAnchors(TypedDict):
    """Stored as JSON."""

    path: str
    index: int
    count: int  # of all the curve's keyframes
    points: list[list[float]]  # [anchor_count, 2]: frame and value


def read_anchor_curves(action: bpy.types.Action) -> dict[ChannelKey, Array]:
    """The [keyframe_count, 2] points of up to `ANCHOR_CURVE_COUNT` evenly spaced curves with many keyframes."""
    curves = _get_main_curves(action)
    max_count = max((len(curve.keyframe_points) for curve in curves), default=0)
    dense_curves = [curve for curve in curves if len(curve.keyframe_points) > MIN_RELATIVE_KEYFRAME_COUNT * max_count]
    anchor_curves = [dense_curves[index] for index in _select_indices(len(dense_curves), ANCHOR_CURVE_COUNT)]
    return {(curve.data_path, curve.array_index): read_keyframe_attribute(curve, "co") for curve in anchor_curves}


def create_anchors(points_by_channel: dict[ChannelKey, Array]) -> list[CurveAnchors]:
    """Subsample a result of `read_anchor_curves`."""
    return [
        {
            "path": data_path,
            "index": array_index,
            "count": len(points),
            "points": points[_select_indices(len(points), MAX_ANCHOR_COUNT)].tolist(),
        }
        for (data_path, array_index), points in points_by_channel.items()
    ]


def estimate_frame_map(action: bpy.types.Action, anchors: list[CurveAnchors]) -> TimeMap:
    """The map from the frames of `anchors` to the current frames: on each frame, the median displacement by size."""
    curves = {(curve.data_path, curve.array_index): curve for curve in _get_main_curves(action)}
    curve_maps = [
        curve_map
        for curve_anchors in anchors
        if (curve := curves.get((curve_anchors["path"], curve_anchors["index"])))
        and (curve_map := _match_anchors(np.array(curve_anchors["points"]), curve_anchors["count"], curve))
    ]
    if not curve_maps:
        return IDENTITY
    old_frames = np.unique(np.concatenate([curve_map.inputs for curve_map in curve_maps]))
    displacements = np.array([curve_map.map_times(old_frames) - old_frames for curve_map in curve_maps])
    median_rows = np.argsort(np.abs(displacements), axis=0)[(len(curve_maps) - 1) // 2]
    median_displacements = displacements[median_rows, np.arange(len(old_frames))]
    if np.abs(median_displacements).max() < MIN_DISPLACEMENT_FRAMES:
        return IDENTITY
    return _fit_time_map(old_frames, old_frames + median_displacements) or IDENTITY


def _select_indices(item_count: int, max_count: int) -> Array:
    return np.linspace(0, item_count - 1, min(item_count, max_count)).round().astype(int)


def _get_main_curves(action: bpy.types.Action) -> list[bpy.types.FCurve]:
    """The curves that have keyframes, in the slot that has the most curves."""
    curves = max((channelbag.fcurves for channelbag in iterate_channelbags(action)), key=len, default=())
    return [curve for curve in curves if len(curve.keyframe_points)]


def _match_anchors(anchor_points: Array, old_keyframe_count: int, curve: bpy.types.FCurve) -> TimeMap | None:
    """Find the anchors in `curve` by their values, or else by their indices. None if neither is conclusive."""
    points = read_keyframe_attribute(curve, "co").astype(float)
    values, first_indices, counts = np.unique(points[:, 1], return_index=True, return_counts=True)
    unique_values, unique_indices = values[counts == 1], first_indices[counts == 1]
    _, anchor_indices, matches = np.intersect1d(anchor_points[:, 1], unique_values, return_indices=True)
    if len(matches) >= MIN_VALUE_MATCH_COUNT:
        return _fit_time_map(anchor_points[anchor_indices, 0], points[unique_indices[matches], 0])
    if len(points) != old_keyframe_count:
        return None
    points = points[_select_indices(old_keyframe_count, MAX_ANCHOR_COUNT)]
    time_map = _fit_time_map(anchor_points[:, 0], points[:, 0])
    is_linear = time_map and len(time_map.inputs) == 2 and old_keyframe_count > 2
    return time_map if is_linear or np.array_equal(points[:, 1], anchor_points[:, 1]) else None


def _fit_time_map(old_frames: Array, new_frames: Array) -> TimeMap | None:
    """A line if one fits the frames, else a piecewise linear map. None if the frames changed their order."""
    old_frames, order = np.unique(old_frames.round(FRAME_DECIMALS), return_index=True)
    new_frames = new_frames[order].round(FRAME_DECIMALS)
    if len(old_frames) == 1:
        return TimeMap.from_line(old_frames[0], new_frames[0], 1)
    if new_frames[0] == new_frames[-1]:
        return None
    line = TimeMap.from_knots(old_frames[[0, -1]], new_frames[[0, -1]])
    if np.abs(line.map_times(old_frames) - new_frames).max() < SNAPPING_TOLERANCE_FRAMES:
        return line
    is_monotonic = (np.diff(new_frames) * line.mean_slope > 0).all()
    return TimeMap.from_knots(old_frames, new_frames) if is_monotonic else None

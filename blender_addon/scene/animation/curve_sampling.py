"""Finding an armature's F-curves in an action, and sampling them without the dependency graph."""

from collections.abc import Sequence

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.errors import PiyingError
from ....core.retarget.bezier import evaluate_bezier_spans, has_uniform_handle_times
from .keyframes import get_enum_value, iterate_channelbags, read_keyframe_attribute
from .playback import Playback, is_curve_enabled

MAX_FRAME_COUNT = 2_000_000
FRAME_TOLERANCE = 1e-3  # a keyframe this close to a sampled frame is on that frame
TRANSFORM_PROPERTIES = ("location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle", "scale")

CurvesByPath = dict[str, list[bpy.types.FCurve]]


def get_playback_frames(playback: Playback) -> Array:
    """[frame_count]: from `playback.first_frame` to `playback.last_frame`, in steps of 1."""
    duration = playback.last_frame - playback.first_frame
    if duration > MAX_FRAME_COUNT:
        raise PiyingError(f"{playback.name} has {duration:,.0f} frames, past the limit of {MAX_FRAME_COUNT:,}.")
    return playback.first_frame + np.arange(round(duration) + 1)


def find_slot_curves(
    armature: bpy.types.Object, action: bpy.types.Action
) -> tuple[bpy.types.ActionSlot | None, CurvesByPath]:
    """The slot of `action` for `armature`, and its enabled F-curves.

    That is the assigned slot if `action` is active, else the one with the most data paths that `armature` has.
    """
    curves_by_slot: dict[bpy.types.ActionSlot | None, CurvesByPath] = {}
    for channelbag in iterate_channelbags(action):
        curves_by_path = curves_by_slot.setdefault(channelbag.slot, {})
        for curve in filter(is_curve_enabled, channelbag.fcurves):
            curves_by_path.setdefault(curve.data_path, []).append(curve)

    def count_valid_paths(slot: bpy.types.ActionSlot | None) -> int:
        return sum(is_path_valid(armature, data_path) for data_path in curves_by_slot[slot])

    animation = armature.animation_data
    if animation and animation.action == action and animation.action_slot in curves_by_slot:
        slot = animation.action_slot
    else:
        slot = max(curves_by_slot, key=count_valid_paths, default=None)
    return slot, curves_by_slot.get(slot, {})


def is_path_valid(armature: bpy.types.Object, data_path: str) -> bool:
    try:
        armature.path_resolve(data_path)
    except ValueError:
        return False
    return True


def sample_property(current_value: Sequence[float], curves: list[bpy.types.FCurve], frames: Array) -> Array:
    """[frame_count or 1, component_count]. Components without one of `curves` keep their `current_value`."""
    components = list(np.reshape(current_value, (-1, 1)))
    for curve in curves:
        components[curve.array_index] = _sample_curve(curve, frames)
    return np.stack(np.broadcast_arrays(*components), axis=1, dtype=float)


def _sample_curve(curve: bpy.types.FCurve, frames: Array) -> Array:
    """[frame_count], or [1] for a curve with one keyframe. Calls `FCurve.evaluate` only if no fast path applies."""
    points = read_keyframe_attribute(curve, "co")
    if len(points) and not curve.modifiers and curve.extrapolation == "CONSTANT":
        keyframe_frames, keyframe_values = points.T
        if len(points) == 1:
            return keyframe_values
        if len(points) == len(frames) and np.allclose(keyframe_frames, frames, atol=FRAME_TOLERANCE, rtol=0):
            return keyframe_values
        interpolations = read_keyframe_attribute(curve, "interpolation")
        if (interpolations == get_enum_value("interpolation", "LINEAR")).all():
            return np.interp(frames, keyframe_frames, keyframe_values)
        if (interpolations == get_enum_value("interpolation", "BEZIER")).all():
            right_handles = read_keyframe_attribute(curve, "handle_right")
            left_handles = read_keyframe_attribute(curve, "handle_left")
            control_points = np.stack([points[:-1], right_handles[:-1], left_handles[1:], points[1:]])
            if has_uniform_handle_times(control_points):
                return evaluate_bezier_spans(control_points, frames)
    return np.fromiter(map(curve.evaluate, frames.tolist()), float, len(frames))

"""Locating an action in an NLA stack of several layers, and baking that stack into one action."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import bpy
import numpy as np

from ....core.arrays import Array
from ..accessors import require
from ..temporary_data import copy_as_local, create_temporary_scene, iterate_evaluated
from .curve_sampling import find_slot_curves, get_playback_frames, is_path_valid
from .keyframes import ensure_channelbag, get_group_name, write_curves
from .playback import Playback, get_playback, get_top_layer, has_playback


@dataclass(frozen=True, eq=False)
class LayeredFrames:
    """Where an action plays in an NLA stack of several layers."""

    playback: Playback
    action_frames: Array  # [frame_count], consecutive
    scene_frames: Array  # [frame_count]: where each action frame is first played; NaN if no strip plays it


def find_layered_frames(armature: bpy.types.Object, action: bpy.types.Action) -> LayeredFrames | None:
    """None if `armature` does not play `action`, or plays it without another layer."""
    playback = get_playback(armature) if has_playback(armature) else None
    if not playback or playback.layer_count < 2 or action not in playback.actions:
        return None
    if action == get_top_layer(require(armature.animation_data))[0]:
        frames = get_playback_frames(playback)
        return LayeredFrames(playback, frames, frames)
    action_frames = get_playback_frames(get_playback(armature, action))
    scene_frames = np.full(len(action_frames), np.nan)
    for strip in (strip for strip in reversed(playback.strips) if strip.action == action):
        start, end = strip.action_frame_start, strip.action_frame_end
        is_played = (action_frames >= start) & (action_frames <= end)
        offsets = end - action_frames if strip.use_reverse else action_frames - start
        scene_frames[is_played] = strip.frame_start + offsets[is_played] * strip.scale
    return None if np.isnan(scene_frames).all() else LayeredFrames(playback, action_frames, scene_frames)


@contextmanager
def bake_nla_stack(
    armature: bpy.types.Object, layered: LayeredFrames, fallback_action: bpy.types.Action | None = None
) -> Iterator[bpy.types.ActionChannelbag]:
    """Yield temporary F-curves with the stack's values at `layered.scene_frames`, keyed at `layered.action_frames`.

    Frames that no strip plays take the values of `fallback_action`, or else those of the previous played frame.
    """
    group_names = _find_numeric_paths(armature, layered.playback)
    is_played = ~np.isnan(layered.scene_frames)
    armature_copy = copy_as_local(armature)
    with create_temporary_scene(armature_copy) as scene:
        values_by_frame = [
            [np.array(evaluated.path_resolve(data_path), float) for data_path in group_names]
            for evaluated in iterate_evaluated(scene, armature_copy, layered.scene_frames[is_played])
        ]
    previous_played_indices = (is_played.cumsum() - 1).clip(0)
    fallback_curves = find_slot_curves(armature, fallback_action)[1] if fallback_action else {}
    action = bpy.data.actions.new("Piying baked")
    try:
        channelbag = ensure_channelbag(action, action.slots.new(armature.id_type, armature.name))
        for data_path, played_values in zip(group_names, zip(*values_by_frame, strict=True), strict=True):
            values = np.reshape(played_values, (len(values_by_frame), -1))[previous_played_indices]
            for curve in fallback_curves.get(data_path, []):
                values[~is_played, curve.array_index] = list(map(curve.evaluate, layered.action_frames[~is_played]))
            keyframe_count = len(values) if np.ptp(values, axis=0).any() else 1
            frames = layered.action_frames[:keyframe_count]
            write_curves(channelbag, data_path, frames, values[:keyframe_count], group_names[data_path])
        yield channelbag
    finally:
        bpy.data.actions.remove(action)


def _find_numeric_paths(armature: bpy.types.Object, playback: Playback) -> dict[str, str]:
    """The data paths of `armature` that `playback` animates, each with its group's name. Enums resolve to strings."""
    return {
        data_path: get_group_name(curves[0])
        for action in playback.actions
        for data_path, curves in find_slot_curves(armature, action)[1].items()
        if is_path_valid(armature, data_path) and not isinstance(armature.path_resolve(data_path), str)
    }

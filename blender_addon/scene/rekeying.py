"""Reduce Action and Make Loop: keyframing what an armature plays again, as a new action."""

from contextlib import ExitStack
from dataclasses import replace

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import PiyingError
from ...core.retarget.motion_preparation import prepare_motion
from ...core.retarget.settings import RetargetSettings
from .accessors import get_active_action, get_scene, require
from .animation.curve_sampling import TRANSFORM_PROPERTIES, find_slot_curves, get_playback_frames
from .animation.keyframes import (
    POINT_ATTRIBUTES,
    create_keyframes,
    create_similar_curve,
    iterate_channelbags,
    parse_bone_name,
    read_keyframes,
    write_keyframes,
)
from .animation.nla_layers import LayeredFrames, bake_nla_stack
from .animation.playback import get_playback
from .characters.armature import read_character
from .characters.character_keyframes import check_keyable
from .characters.dependencies import OBJECT_NODE, find_influencing_bones
from .performance import apply_motion
from .read_action import read_motion


def rekey_playback(
    context: bpy.types.Context,
    armature: bpy.types.Object,
    suffix: str,
    settings: RetargetSettings,
    frame_range: tuple[int, int] | None = None,
) -> None:
    """Keyframe what `armature` plays, or the inclusive `frame_range` of it, as a new action with `settings`.

    Channels that do not move the mapped bones, such as a face's or a tail's, are copied.
    """
    check_keyable(armature)
    playback, motion = get_playback(armature), read_motion(context, armature, fingers=True)
    if frame_range:
        first_frame, last_frame = frame_range
        start_s, end_s = ((frame - playback.first_frame) / motion.rate for frame in (first_frame, last_frame + 1))
        if end_s <= 0 or start_s >= motion.duration:
            raise PiyingError(f"Frames {first_frame} to {last_frame} lie outside the action {playback.name}.")
        settings = replace(settings, span=(max(start_s, 0), end_s))
    with ExitStack() as cleanup:
        if playback.action:
            curves_by_path = find_slot_curves(armature, playback.action)[1]
            source_curves = [curve for curves in curves_by_path.values() for curve in curves]
        else:
            frames = get_playback_frames(playback)
            baked_channelbag = cleanup.enter_context(bake_nla_stack(armature, LayeredFrames(playback, frames, frames)))
            source_curves = list(baked_channelbag.fcurves)
        apply_motion(context, motion, f"{playback.name} {suffix}", settings, armature)
        channelbag = next(iterate_channelbags(require(get_active_action(armature))))
        if unmapped_curves := _select_unmapped_curves(armature, source_curves, channelbag):
            section = prepare_motion(motion, None, settings, motion.rate)[0]
            source_frames = playback.first_frame + round(section.start * motion.rate) + np.arange(section.frames)
            for curve in unmapped_curves:
                _transfer_curve(curve, channelbag, source_frames, get_scene(context).frame_start, settings.loop)


def _select_unmapped_curves(
    armature: bpy.types.Object, curves: list[bpy.types.FCurve], channelbag: bpy.types.ActionChannelbag
) -> list[bpy.types.FCurve]:
    """Those of `curves` whose effect is not already part of the keyframes in `channelbag`."""
    binding = read_character(armature).binding
    mapped_names = [binding.rig.bone_names[bone] for bone in binding.joint_bones.values()]
    influencing_names = find_influencing_bones(armature, mapped_names) - {OBJECT_NODE}
    keyed_paths = {curve.data_path for curve in channelbag.fcurves} | set(TRANSFORM_PROPERTIES)
    return [
        curve
        for curve in curves
        if curve.data_path not in keyed_paths and parse_bone_name(curve.data_path) not in influencing_names
    ]


def _transfer_curve(
    curve: bpy.types.FCurve,
    channelbag: bpy.types.ActionChannelbag,
    source_frames: Array,
    first_frame: int,
    is_loop: bool,
) -> None:
    """Copy `curve` so that `source_frames` play from `first_frame`. If `is_loop`, it repeats continuously."""
    new_curve = create_similar_curve(channelbag, curve)
    frame_offset = first_frame - source_frames[0]
    if not is_loop and not curve.modifiers and curve.keyframe_points:
        keyframes = read_keyframes(curve)
        for name in POINT_ATTRIBUTES:
            keyframes[name][:, 0] += frame_offset
        write_keyframes(new_curve, keyframes)
        return
    values = np.fromiter(map(curve.evaluate, source_frames), float)
    if is_loop:
        values += np.linspace(0, values[0] - values[-1], len(values))
        new_curve.modifiers.new("CYCLES")
    keyframe_count = len(values) if np.ptp(values) else 1
    write_keyframes(new_curve, create_keyframes(source_frames[:keyframe_count] + frame_offset, values[:keyframe_count]))

"""Retargeting a `Motion` onto an armature, and keyframing the result as a new action."""

from typing import cast

import bpy
import numpy as np

from ....core.arrays import Array, normalize_vectors
from ....core.errors import PiyingError
from ....core.motion import Motion
from ....core.motion import quaternions as quat
from ....core.retarget import rigify
from ....core.retarget.channels import LOCATION, SCALE
from ....core.retarget.character import Character, RetargetResult, retarget_motion
from ....core.retarget.keyframe_reduction import HermiteCurve, reduce_keyframes
from ....core.retarget.limbs import get_limbs
from ....core.retarget.rotation_modes import encode_rotations
from ....core.retarget.settings import RetargetSettings
from ..accessors import ensure_animation_data, get_armature_data
from ..animation.curve_sampling import TRANSFORM_PROPERTIES
from ..animation.keyframes import (
    STATIC_VALUE_TOLERANCE,
    assign_new_action,
    create_curve,
    get_bone_data_path,
    get_enum_value,
    write_curves,
)
from ..animation.playback import get_channel_keys, get_playback, get_strip_paths, set_strip_influence
from ..state import get_scene_frame_rate
from .armature import read_character
from .dependencies import iterate_ik_links
from .sampling import sample_bone_trajectories

MAX_LIMB_DEVIATION_DEG = 15  # a limb further from its keyframes is overridden by a constraint or driver
CHECKED_FRAME_COUNT = 3  # evenly spaced frames on which that deviation is measured
REST_LOCATION_TOLERANCE = 1e-6  # in the bone's units
REST_SCALE_TOLERANCE = 1e-4


def keyframe_character(
    scene: bpy.types.Scene, armature: bpy.types.Object, motion: Motion, name: str, settings: RetargetSettings
) -> tuple[bpy.types.Action, Motion]:
    """Assign a new action that starts at `scene.frame_start`. Returns it, and `motion` as retargeted."""
    character = read_character(armature)
    check_keyable(armature)
    result = retarget_motion(motion, character, settings, get_scene_frame_rate(scene), _read_ik_compliances(armature))
    animation = ensure_animation_data(armature)
    previous_action, previous_slot = animation.action, animation.action_slot
    had_fake_user = bool(previous_action and previous_action.use_fake_user)
    is_layer, strip_paths = _is_active_action_a_layer(armature), get_strip_paths(animation)
    if is_layer:
        strip_paths |= {data_path for data_path, _ in get_channel_keys(previous_action, previous_slot)}
    action, channelbag = assign_new_action(armature, name)
    try:
        _write_retarget_result(channelbag, result, scene.frame_start, settings)
        _keyframe_static_channels(channelbag, armature, character, result, scene.frame_start, strip_paths)
        _check_limbs_follow_keyframes(armature, character, result, action, scene.frame_start)
    except BaseException:
        animation.action = previous_action
        if previous_action:
            animation.action_slot, previous_action.use_fake_user = previous_slot, had_fake_user
        bpy.data.actions.remove(action)
        raise
    if is_layer and previous_action:
        _push_down_layer(animation, previous_action, previous_slot)
    if settings.loop:
        _make_cyclic(action, channelbag, scene.frame_start, result.motion.frames)
    animation.action_influence, animation.action_blend_type = 1.0, "REPLACE"
    animation.action_extrapolation = "HOLD"
    for track in animation.nla_tracks:
        if track.is_solo:  # it would disable the new action
            track.is_solo = False
    return action, result.motion


def check_keyable(armature: bpy.types.Object) -> None:
    """Raise `PiyingError` if a new action on `armature` cannot be assigned, or would move nothing."""
    armature_data = get_armature_data(armature)
    generated_rig = getattr(armature_data, "rigify_target_rig", None) or armature_data.get("rigify_target_rig")
    if generated_rig and not armature.children:
        raise PiyingError(f"{armature.name} is a metarig, which moves no mesh: choose {generated_rig.name} instead.")
    if not armature.is_editable:
        raise PiyingError(f"{armature.name} is linked from another file: make a library override of it first.")
    if armature.animation_data and armature.animation_data.use_tweak_mode:
        raise PiyingError(f"{armature.name} has an NLA strip open for tweaking: leave Tweak Mode first.")
    if armature_data.pose_position == "REST":
        raise PiyingError(f"{armature.name} is in Rest Position, and would not move: switch it to Pose Position.")


def _read_ik_compliances(armature: bpy.types.Object) -> dict[str, float]:
    """By name of a bone that an IK constraint may scale: the solver's weight for scaling, against 1 for rotating."""
    return {
        link.bone.name: link.bone.ik_stretch**2
        for link in iterate_ik_links(armature)
        if isinstance(link.constraint, bpy.types.KinematicConstraint) and link.constraint.use_stretch
    }


def _is_active_action_a_layer(armature: bpy.types.Object) -> bool:
    """Whether the active action is blended over NLA strips, with settings that a new action would reset."""
    animation = armature.animation_data
    is_blended = animation.action_blend_type != "REPLACE" or animation.action_influence < 1
    return bool(animation.action and is_blended and get_playback(armature).strips)


def _push_down_layer(
    animation: bpy.types.AnimData, action: bpy.types.Action, slot: bpy.types.ActionSlot | None
) -> None:
    """Keep `action` in the stack as a strip on a new top track, with the active action's blend settings."""
    track = animation.nla_tracks.new()
    strip = track.strips.new(action.name, round(action.frame_range[0]), action)
    track.name, strip.action_slot, strip.frame_start_ui = action.name, slot, action.frame_range[0]
    strip.blend_type, strip.extrapolation = animation.action_blend_type, animation.action_extrapolation
    set_strip_influence(strip, animation.action_influence)


def _write_retarget_result(
    channelbag: bpy.types.ActionChannelbag, result: RetargetResult, first_frame: int, settings: RetargetSettings
) -> None:
    bone_names = result.kinematics.rig.bone_names
    if settings.tolerance_mm:
        reduced_channels = reduce_keyframes(result.kinematics, result, settings.tolerance_mm / 1000)
        for (bone, property_name), hermite_curves in reduced_channels.items():
            data_path = get_bone_data_path(bone_names[bone], property_name)
            for array_index, hermite_curve in enumerate(hermite_curves):
                curve = create_curve(channelbag, data_path, array_index, bone_names[bone])
                _write_bezier_keyframes(curve, hermite_curve, first_frame)
        return
    frames = first_frame + np.arange(result.motion.frames)
    first_bone = next(iter(result.trajectories))  # keyed on every frame, so that the action has its full range
    for (bone, property_name), values in result.channels.items():
        is_static = bone != first_bone and np.ptp(values, axis=0).max() < STATIC_VALUE_TOLERANCE
        keyframe_count = 1 if is_static else len(frames)
        data_path = get_bone_data_path(bone_names[bone], property_name)
        write_curves(channelbag, data_path, frames[:keyframe_count], values[:keyframe_count], bone_names[bone])


def _write_bezier_keyframes(curve: bpy.types.FCurve, hermite_curve: HermiteCurve, first_frame: int) -> None:
    """Each handle extends over a third of its interval, which makes the Bézier curve equal to `hermite_curve`."""
    keyframes, keyframe_count = curve.keyframe_points, len(hermite_curve.frames)
    points = np.c_[first_frame + hermite_curve.frames, hermite_curve.values]
    tangents = np.c_[np.ones(keyframe_count), hermite_curve.slopes]
    handle_lengths = np.pad(np.diff(hermite_curve.frames) / 3, 1, "edge") if keyframe_count > 1 else np.ones(2)
    keyframes.add(keyframe_count)
    for name, frame_offsets in (("handle_left", -handle_lengths[:-1]), ("handle_right", handle_lengths[1:])):
        handle_types = np.full(keyframe_count, get_enum_value(f"{name}_type", "ALIGNED"), np.int32)
        keyframes.foreach_set(f"{name}_type", handle_types)
        keyframes.foreach_set(name, (points + tangents * frame_offsets[:, None]).astype(np.float32).ravel())
    keyframes.foreach_set("co", points.astype(np.float32).ravel())


def _keyframe_static_channels(
    channelbag: bpy.types.ActionChannelbag,
    armature: bpy.types.Object,
    character: Character,
    result: RetargetResult,
    frame: int,
    strip_paths: set[str],
) -> None:
    """Add one keyframe to each channel whose value `result` assumes, and that a pose or a strip may have changed.

    `strip_paths` are the data paths that the NLA strips under the new action animate.
    """

    def write_constant(data_path: str, value: Array, group_name: str) -> None:
        write_curves(channelbag, data_path, np.array([frame]), np.reshape(value, (1, -1)), group_name, "CONSTANT")

    for bone in [*result.trajectories, *result.rest_bones]:
        pose_bone = armature.pose.bones[result.kinematics.rig.bone_names[bone]]
        for property_name, value in _find_static_values(pose_bone, bone, result, strip_paths).items():
            write_constant(get_bone_data_path(pose_bone.name, property_name), value, pose_bone.name)
    for data_path in strip_paths.intersection(TRANSFORM_PROPERTIES):  # `result` assumes the current object transform
        write_constant(data_path, np.array(armature.path_resolve(data_path)), "Object Transforms")
    for pose_bone in armature.pose.bones if character.is_rigify else ():
        for switch_name in rigify.SWITCH_VALUES.keys() & set(pose_bone.keys()):
            data_path = f'{pose_bone.path_from_id()}["{switch_name}"]'
            write_constant(data_path, np.array(rigify.SWITCH_VALUES[switch_name]), pose_bone.name)


def _find_static_values(
    pose_bone: bpy.types.PoseBone, bone: int, result: RetargetResult, strip_paths: set[str]
) -> dict[str, Array]:
    """By property name: the rest values to keyframe on `pose_bone`, whose index is `bone`."""
    kinematics, is_at_rest, values = result.kinematics, bone in result.rest_bones, {}
    if is_at_rest:
        values[kinematics.get_rotation_property(bone)] = encode_rotations(quat.identity(1), pose_bone.rotation_mode)
    is_translated = pose_bone.location.length > REST_LOCATION_TOLERANCE
    is_translated |= get_bone_data_path(pose_bone.name, LOCATION) in strip_paths
    if (is_at_rest or is_translated) and (bone, LOCATION) not in result.channels:
        values[LOCATION] = np.zeros(3)
    is_scaled = not np.allclose(pose_bone.scale[:], 1, atol=REST_SCALE_TOLERANCE)
    is_scaled |= get_bone_data_path(pose_bone.name, SCALE) in strip_paths
    if is_scaled and (bone, SCALE) not in result.channels:
        values[SCALE] = np.full(3, kinematics.length_scales[bone] / kinematics.location_scales[bone])
    return values


def _check_limbs_follow_keyframes(
    armature: bpy.types.Object, character: Character, result: RetargetResult, action: bpy.types.Action, first_frame: int
) -> None:
    """Raise `PiyingError` if constraints or drivers override both bones of a limb that has no Limit constraint."""
    if not character.constrained_bone_names:
        return
    binding, bone_indices = character.binding, character.kinematics.rig.bone_indices
    chains = {
        limb.upper_joint: [binding.rig.bone_names[bone] for bone in (limb.upper_bone, limb.lower_bone, limb.end_bone)]
        for limb in get_limbs(binding)
    }
    bones = [bone_indices[name] for chain in chains.values() for name in chain]
    frame_indices = np.linspace(0, result.motion.frames - 1, CHECKED_FRAME_COUNT).astype(int)
    playback = get_playback(armature, action)
    trajectories = sample_bone_trajectories(armature, character, playback, bones, first_frame + frame_indices)
    overridden_names = []
    for upper_joint, chain in chains.items():
        actual_positions = np.array([trajectories[bone_indices[name]].positions for name in chain])
        expected_positions = result.motion.positions[frame_indices, upper_joint : upper_joint + 3].swapaxes(0, 1)
        has_limits = any(
            constraint.type.startswith("LIMIT")
            for name in chain
            for constraint in armature.pose.bones[name].constraints
        )
        if not has_limits and _is_limb_deviating(actual_positions, expected_positions):
            overridden_names += [name for name in chain if name in character.constrained_bone_names] or chain[:1]
    if overridden_names:
        raise PiyingError(
            f"{armature.name} would not follow its keys, because constraints or drivers override"
            f" {', '.join(overridden_names)}: turn them off, or map the controls that they follow."
        )


def _is_limb_deviating(actual_positions: Array, expected_positions: Array) -> bool:
    """Whether, on every frame, a bone exceeds `MAX_LIMB_DEVIATION_DEG`. Positions are [3 joints, frame_count, 3]."""
    actual_directions = normalize_vectors(np.diff(actual_positions, axis=0))
    expected_directions = normalize_vectors(np.diff(expected_positions, axis=0))
    cosines = (actual_directions * expected_directions).sum(axis=-1)
    return bool(cosines.min(axis=0).max() < np.cos(np.radians(MAX_LIMB_DEVIATION_DEG)))


def _make_cyclic(
    action: bpy.types.Action, channelbag: bpy.types.ActionChannelbag, first_frame: int, frame_count: int
) -> None:
    action.use_frame_range = action.use_cyclic = True
    action.frame_start, action.frame_end = first_frame, first_frame + frame_count - 1
    for curve in channelbag.fcurves:
        if len(curve.keyframe_points) > 1:
            modifier = cast(bpy.types.FModifierCycles, curve.modifiers.new("CYCLES"))
            if curve.data_path.endswith(LOCATION):  # each cycle starts where the previous one ended
                modifier.mode_before = modifier.mode_after = "REPEAT_OFFSET"

"""Sampling the world-space trajectories of an armature's bones, without changing the frame of the artist's scene."""

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.errors import PiyingError
from ....core.motion.humanoid.trajectory import BoneTrajectories
from ....core.retarget.channels import LOCATION, SCALE, Channels, RigKinematics, evaluate_channels
from ....core.retarget.character import Character
from ..animation.curve_sampling import (
    TRANSFORM_PROPERTIES,
    CurvesByPath,
    find_slot_curves,
    is_path_valid,
    sample_property,
)
from ..animation.keyframes import get_bone_data_path, parse_bone_name, read_keyframe_attribute
from ..animation.playback import Playback, has_playback
from .dependencies import iterate_ik_links
from .evaluation import PoseEvaluator

# Between a keyed or posed transform component and the value that `RigKinematics` assumes.
RELATIVE_TRANSFORM_TOLERANCE = 1e-3
ABSOLUTE_TRANSFORM_TOLERANCE = 1e-6


def sample_bone_trajectories(
    armature: bpy.types.Object,
    character: Character,
    playback: Playback,
    bones: list[int],
    frames: Array,
    candidate_parents: dict[int, int] | None = None,
) -> BoneTrajectories:
    """The trajectories of `bones` at `frames`: from the F-curves if nothing else moves them, else from `PoseEvaluator`.

    `candidate_parents` is passed to `PoseEvaluator.evaluate_trajectories`.
    """
    kinematics = character.kinematics
    slots_and_curves = [find_slot_curves(armature, action) for action in playback.actions]
    data_paths = {data_path for _, curves in slots_and_curves for data_path in curves}
    if not any(data_path.startswith("pose.bones") and is_path_valid(armature, data_path) for data_path in data_paths):
        raise PiyingError(f"The action {playback.name} moves no bone of {armature.name}.")
    if playback.action:
        slot, curves = slots_and_curves[0]
        required_bones = kinematics.rig.include_ancestors(bones)
        is_constrained = _has_constrained_bone(armature, character, required_bones)
        if not is_constrained and is_rigid(armature, kinematics, curves, required_bones):
            channels = sample_bone_channels(armature, kinematics, curves, required_bones, frames)
            return evaluate_channels(kinematics, channels, bones, len(frames))
        animated_bones = _find_animated_bones(curves) if candidate_parents else set()
    else:
        slot, animated_bones = None, set(map(parse_bone_name, data_paths))
    evaluator = PoseEvaluator(armature, kinematics, slot, animated_bones)
    return evaluator.evaluate_trajectories(bones, frames, candidate_parents or {})


def sample_bone_channels(
    armature: bpy.types.Object, kinematics: RigKinematics, curves: CurvesByPath, bones: list[int], frames: Array
) -> Channels:
    """The location and rotation channels of `bones` at `frames`. Those without `curves` have the current pose."""
    channels: Channels = {}
    for bone in bones:
        pose_bone = armature.pose.bones[kinematics.rig.bone_names[bone]]
        for property_name in (LOCATION, kinematics.get_rotation_property(bone)):
            property_curves = curves.get(get_bone_data_path(pose_bone.name, property_name), [])
            current_value = getattr(pose_bone, property_name)[:]
            channels[bone, property_name] = sample_property(current_value, property_curves, frames)
    return channels


def is_rigid(armature: bpy.types.Object, kinematics: RigKinematics, curves: CurvesByPath, bones: list[int]) -> bool:
    """Whether the object's world matrix is constant, and `bones` keep the scales that `kinematics` has for them."""
    if armature.constraints or _has_moving_ancestor(armature):
        return False
    pose_bones = [armature.pose.bones[kinematics.rig.bone_names[bone]] for bone in bones]
    expected_scales = kinematics.length_scales[bones] / kinematics.location_scales[bones]
    actual_scales = np.array([pose_bone.scale for pose_bone in pose_bones])
    if not np.allclose(actual_scales, expected_scales[:, None], rtol=RELATIVE_TRANSFORM_TOLERANCE, atol=0):
        return False
    data_paths = [*TRANSFORM_PROPERTIES, *(get_bone_data_path(pose_bone.name, SCALE) for pose_bone in pose_bones)]
    return all(
        np.allclose(
            read_keyframe_attribute(curve, "co")[:, 1],
            np.array(armature.path_resolve(data_path), float)[curve.array_index],
            rtol=RELATIVE_TRANSFORM_TOLERANCE,
            atol=ABSOLUTE_TRANSFORM_TOLERANCE,
        )
        for data_path in data_paths
        for curve in curves.get(data_path, [])
    )


def _has_constrained_bone(armature: bpy.types.Object, character: Character, bones: list[int]) -> bool:
    constrained_names = character.constrained_bone_names | {link.bone.name for link in iterate_ik_links(armature)}
    return any(character.kinematics.rig.bone_names[bone] in constrained_names for bone in bones)


def _has_moving_ancestor(armature: bpy.types.Object) -> bool:
    ancestor = armature.parent
    while ancestor:
        if ancestor.constraints or has_playback(ancestor):
            return True
        ancestor = ancestor.parent
    return False


def _find_animated_bones(curves: CurvesByPath) -> set[str]:
    return {
        parse_bone_name(data_path)
        for data_path, property_curves in curves.items()
        if any(map(_is_curve_varying, property_curves))
    }


def _is_curve_varying(curve: bpy.types.FCurve) -> bool:
    return bool(curve.modifiers or curve.sampled_points or np.ptp(read_keyframe_attribute(curve, "co")[:, 1]))

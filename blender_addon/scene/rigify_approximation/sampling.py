"""Sampling a long Rigify action to within a few degrees, with Blender evaluating only a few of its frames."""

from collections.abc import Callable
from dataclasses import replace

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.motion import Motion
from ....core.motion.humanoid.trajectory import BoneTrajectories
from ....core.retarget.channels import RigKinematics
from ....core.retarget.character import Character
from ....core.retarget.rigify_approximation.constraints import evaluate_constraint_stacks
from ....core.retarget.rigify_approximation.validation import (
    is_within_tolerance,
    replace_trajectory_frames,
    select_trajectory_frames,
    select_validation_frames,
)
from ..animation.curve_sampling import find_slot_curves
from ..animation.playback import Playback
from ..characters.sampling import is_rigid, sample_bone_channels, sample_bone_trajectories
from .constraints import ConstraintReader
from .drivers import UnsupportedRigError

MIN_FRAME_COUNT_FOR_APPROXIMATION = 500  # approximating and validating take as long as evaluating this many frames


def approximate_bone_trajectories(
    armature: bpy.types.Object,
    character: Character,
    playback: Playback,
    bones: list[int],
    frames: Array,
    to_motion: Callable[[BoneTrajectories], Motion],
) -> BoneTrajectories | None:
    """Like `sample_bone_trajectories`. None if it would be no faster, or if the rig's constraints are not modeled.

    It is also None if, on the validation frames, `to_motion` gives different results for it and for Blender's poses.
    """
    if not playback.action or not character.is_rigify or len(frames) < MIN_FRAME_COUNT_FOR_APPROXIMATION:
        return None
    kinematics = _remove_constraint_parents(armature, character.kinematics)
    _, curves = find_slot_curves(armature, playback.action)
    try:
        stacks = ConstraintReader(armature, kinematics.rig, curves, frames).read_stacks(bones)
    except UnsupportedRigError:
        return None
    ik_chains = (constraint.ik_chain for stack in stacks.values() for constraint in stack)
    ik_upper_bones = {chain[0] for chain in ik_chains if chain}
    if not is_rigid(armature, kinematics, curves, [bone for bone in stacks if bone not in ik_upper_bones]):
        return None
    channels = sample_bone_channels(armature, kinematics, curves, list(stacks), frames)
    all_trajectories, is_unreliable = evaluate_constraint_stacks(kinematics, channels, stacks, len(frames))
    if is_unreliable.all():
        return None
    trajectories = {bone: all_trajectories[bone] for bone in bones}
    rig = character.kinematics.rig
    validation_indices = select_validation_frames(rig, channels, stacks, trajectories, ~is_unreliable)
    exact_frames = frames[np.r_[validation_indices, np.flatnonzero(is_unreliable)]]
    exact_trajectories = sample_bone_trajectories(armature, character, playback, bones, exact_frames)
    approximate_motion = to_motion(select_trajectory_frames(trajectories, validation_indices))
    exact_motion = to_motion(select_trajectory_frames(exact_trajectories, slice(len(validation_indices))))
    if not is_within_tolerance(approximate_motion, exact_motion):
        return None
    replacements = select_trajectory_frames(exact_trajectories, slice(len(validation_indices), None))
    return replace_trajectory_frames(trajectories, is_unreliable, replacements)


def _remove_constraint_parents(armature: bpy.types.Object, kinematics: RigKinematics) -> RigKinematics:
    """Unparent the controls that `read_kinematics` put under the root. Here their Armature constraints parent them."""
    rig = kinematics.rig
    parents = tuple(
        parent if armature.pose.bones[name].parent else -1
        for name, parent in zip(rig.bone_names, rig.parents, strict=True)
    )
    return replace(kinematics, rig=replace(rig, parents=parents))

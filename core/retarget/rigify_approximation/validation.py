"""Validate and correct approximated trajectories with a few frames that Blender evaluates exactly."""

import numpy as np

from ...arrays import Array, compute_norms
from ...motion import Motion
from ...motion import quaternions as quat
from ...motion.humanoid.rig import Rig
from ...motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ..channels import Channels
from .constraints import ConstraintStacks

UNIFORM_FRAME_COUNT = 16
MAX_ROTATION_ERROR_DEG = 4.0  # a straight IK limb has an error of 2, because the analytic solver limits its extension
MAX_ROOT_ERROR_LEGS = 0.01


def select_validation_frames(
    rig: Rig, channels: Channels, stacks: ConstraintStacks, trajectories: BoneTrajectories, is_candidate: Array
) -> Array:
    """Frame indices from the mask `is_candidate`: uniformly spaced ones, and those where errors are most likely.

    The latter are the extremes, however brief, of each channel, each constraint's influence and each joint's bend.
    """
    frames = np.flatnonzero(is_candidate)
    inputs = [*channels.values(), *(constraint.influence for stack in stacks.values() for constraint in stack)]
    animated_inputs = [values[frames] for values in inputs if len(values) > 1]
    deviations = [compute_norms(values - values.mean(axis=0)) for values in animated_inputs]
    for bone, trajectory in trajectories.items():
        if parent_trajectory := trajectories.get(rig.parents[bone]):
            deviations.append(quat.compute_angle(trajectory.rotations, parent_trajectory.rotations)[frames])
    uniform_indices = np.linspace(0, len(frames) - 1, UNIFORM_FRAME_COUNT).astype(int)
    return frames[np.unique([*uniform_indices, *(deviation.argmax() for deviation in deviations)])]


def select_trajectory_frames(trajectories: BoneTrajectories, frames: Array | slice) -> BoneTrajectories:
    return {
        bone: BoneTrajectory(trajectory.positions[frames], trajectory.rotations[frames])
        for bone, trajectory in trajectories.items()
    }


def replace_trajectory_frames(
    trajectories: BoneTrajectories, frames: Array, replacements: BoneTrajectories
) -> BoneTrajectories:
    """A copy of `trajectories` that has the values of `replacements` at the indices `frames`."""
    copies = {
        bone: BoneTrajectory(trajectory.positions.copy(), trajectory.rotations.copy())
        for bone, trajectory in trajectories.items()
    }
    for bone, replacement in replacements.items():
        copies[bone].positions[frames] = replacement.positions
        copies[bone].rotations[frames] = replacement.rotations
    return copies


def is_within_tolerance(approximate_motion: Motion, exact_motion: Motion) -> bool:
    errors_deg = np.degrees(quat.compute_angle(approximate_motion.world_rotations, exact_motion.world_rotations))
    root_errors_legs = compute_norms(approximate_motion.root - exact_motion.root) / exact_motion.skeleton.leg_length
    return bool(errors_deg.max() < MAX_ROTATION_ERROR_DEG and root_errors_legs.max() < MAX_ROOT_ERROR_LEGS)

"""Motion capture as the pose vectors of `core.sensor.gait_cycles`. Lengths are in leg lengths."""

import numpy as np

from ...core.arrays import Array
from ...core.motion import Motion
from ...core.motion import quaternions as quat
from ...core.motion.skeleton import get_joint_pair

PHASE_COUNT = 48  # intervals per step, and per transition between standing and sitting
STANDING_HEIGHT = 0.991  # of the hip joints above the ankles; the knees are not fully extended
FORWARD, UP = (0.0, -1.0, 0.0), (0.0, 0.0, 1.0)


def create_pose_vectors(motion: Motion, heading: float, hip_offsets: Array) -> Array:
    """[frame_count, pose_size]: `hip_offsets`, then the joint rotations, with `heading` removed from the root's."""
    rotations = motion.rotations.copy()
    rotations[:, 0] = quat.multiply(quat.from_axis_angle(UP, -heading), rotations[:, 0])
    return np.c_[hip_offsets, quat.to_rotvec(rotations).reshape(motion.frames, -1)]


def compute_heading_positions(motion: Motion, heading: float) -> Array:
    """[frame_count, joint_count, 3]: left, forward and up at `heading`. Joint 0 is at the hip joints' height."""
    positions = quat.rotate(quat.from_axis_angle(UP, -heading), motion.positions)
    positions = positions * (1, -1, 1) / motion.skeleton.leg_length
    positions[:, 0, 2] = positions[:, get_joint_pair("UpLeg"), 2].mean(axis=1)
    return positions

"""The bones of a character's arms and legs, and their IK pole targets."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors
from ..motion import quaternions as quat
from ..motion.humanoid.binding import Binding
from ..motion.humanoid.geometry import FORWARD, STANDARD_SKELETON, TAIL_JOINTS
from ..motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ..motion.skeleton import get_joint_pair

MIN_POLE_BEND_DEG = 2.0  # a straighter limb defines no plane, so its pole is placed from its hinge axis


@dataclass(frozen=True)
class Limb:
    """The bone indices of an arm or a leg, and the joint index of its upper bone."""

    upper_joint: int
    upper_bone: int
    lower_bone: int
    end_bone: int

    @property
    def is_arm(self) -> bool:
        return self.upper_joint in get_joint_pair("Arm")


def get_limbs(binding: Binding) -> list[Limb]:
    """The left and right arm, then the left and right leg."""
    bones = binding.joint_bones
    upper_joints = get_joint_pair("Arm") + get_joint_pair("UpLeg")
    return [Limb(joint, bones[joint], bones[joint + 1], bones[joint + 2]) for joint in upper_joints]


def compute_pole_trajectory(
    binding: Binding, trajectories: BoneTrajectories, limb: Limb, pole_rest_position: Array
) -> BoneTrajectory:
    """The IK pole target of `limb`: in front of the knee or behind the elbow, at its rest distance from that joint."""
    upper_positions, middle_positions, end_positions = (
        trajectories[bone].positions for bone in (limb.upper_bone, limb.lower_bone, limb.end_bone)
    )
    t_pose_direction = normalize_vectors(STANDARD_SKELETON.offsets[TAIL_JOINTS[limb.upper_joint]])
    t_pose_hinge_axis = np.cross(t_pose_direction, FORWARD if limb.is_arm else -FORWARD)
    rest_hinge_axis = quat.rotate(binding.rest_rotations[limb.upper_joint], t_pose_hinge_axis)
    hinge_axes = quat.rotate(trajectories[limb.upper_bone].rotations, rest_hinge_axis)
    limb_directions = normalize_vectors(end_positions - upper_positions)
    nominal_directions = normalize_vectors(np.cross(limb_directions, hinge_axes))
    upper_directions = normalize_vectors(middle_positions - upper_positions)
    bend_vectors: Array = upper_directions - limb_directions * _compute_dot_products(upper_directions, limb_directions)
    # Clamp the component along `nominal_directions`, so that a hyperextended limb does not flip its pole.
    bend_vectors -= nominal_directions * np.minimum(_compute_dot_products(bend_vectors, nominal_directions), 0)
    bend_deficits = np.radians(MIN_POLE_BEND_DEG) - _compute_dot_products(bend_vectors, nominal_directions)
    bend_vectors += nominal_directions * np.maximum(bend_deficits, 0)
    pole_distance = compute_norms(pole_rest_position - binding.rig.heads[limb.lower_bone])
    pole_positions = middle_positions + normalize_vectors(bend_vectors) * pole_distance
    return BoneTrajectory(pole_positions, quat.identity(len(upper_positions)))


def _compute_dot_products(first_vectors: Array, second_vectors: Array) -> Array:
    """[frames, 1], from two arrays [frames, 3]."""
    return (first_vectors * second_vectors).sum(axis=1, keepdims=True)

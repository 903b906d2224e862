"""The axes and bone directions of the standard T-pose."""

import numpy as np

from ...arrays import Array, normalize_vectors
from .. import quaternions as quat
from ..skeleton import JOINT_PARENTS, Skeleton, get_joint_pair

STANDARD_SKELETON = Skeleton.create_standard(has_fingers=True)
# By joint, the child joint at the tail of its bone. The joints at the end of a chain have no entry.
TAIL_JOINTS = {
    parent: joint
    for joint, parent in enumerate(JOINT_PARENTS)
    if joint and np.allclose(STANDARD_SKELETON.tips[parent], STANDARD_SKELETON.rest[joint])
}
UP = np.array([0.0, 0, 1])
FORWARD = np.array([0.0, -1, 0])


def compute_pair_midpoint(joint_positions: dict[int, Array], joint_name: str) -> Array:
    """The midpoint [..., 3] of the left and right joints of a `joint_name` such as "Foot"."""
    left_joint, right_joint = get_joint_pair(joint_name)
    return (joint_positions[left_joint] + joint_positions[right_joint]) / 2


def compute_upright_rotation(up: Array, left: Array) -> Array:
    """The rotation [..., 4] that maps +Z to the direction `up`, and +X as close as possible to the direction `left`."""
    z_axis = normalize_vectors(up)
    y_axis = normalize_vectors(np.cross(z_axis, left))
    return quat.from_matrix(np.stack([np.cross(y_axis, z_axis), y_axis, z_axis], axis=-1))


def aim_rotation(rotation: Array, rest_direction: Array, target_direction: Array) -> Array:
    """Add the shortest swing to `rotation` [..., 4] that makes it map `rest_direction` to `target_direction`."""
    return quat.multiply(quat.from_two_vectors(quat.rotate(rotation, rest_direction), target_direction), rotation)

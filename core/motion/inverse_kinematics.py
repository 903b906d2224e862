"""Analytic inverse kinematics for limbs of two bones."""

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors
from . import quaternions as quat

MAX_LIMB_EXTENSION = 0.9995  # fraction of the straight limb's length: below 1, so that the bend plane stays defined


def solve_two_bone_ik(upper_bone: Array, lower_bone: Array, hinge_axis: Array, target: Array) -> tuple[Array, Array]:
    """Return the world rotations (swing, bend) that move the end of a limb to `target`.

    The bend applies first, to the lower bone; the swing then applies to both bones. All arguments are vectors [..., 3].
    `target` is relative to the limb's root, and a positive rotation about `hinge_axis` flexes the limb.
    """
    upper_length, lower_length = compute_norms(upper_bone), compute_norms(lower_bone)
    current_extension = compute_norms(upper_bone + lower_bone)
    max_extension = np.maximum(MAX_LIMB_EXTENSION * (upper_length + lower_length), current_extension)
    extension = np.minimum(compute_norms(target), max_extension)

    # The law of cosines, in the plane normal to the hinge. The bones' components along the hinge are invariant.
    hinge_axis = normalize_vectors(hinge_axis)
    axial_dot = (upper_bone * hinge_axis).sum(-1) * (lower_bone * hinge_axis).sum(-1)
    planar_dot = (upper_bone * lower_bone).sum(-1) - axial_dot
    planar_cross = (np.cross(upper_bone, lower_bone) * hinge_axis).sum(-1)
    target_planar_dot = (extension**2 - upper_length**2 - lower_length**2) / 2 - axial_dot
    target_cosine = target_planar_dot / np.maximum(np.hypot(planar_dot, planar_cross), 1e-12)
    bend_angle = np.arccos(target_cosine.clip(-1, 1)) - np.arctan2(planar_cross, planar_dot)
    bend = quat.from_axis_angle(hinge_axis, bend_angle)
    return quat.from_two_vectors(upper_bone + quat.rotate(bend, lower_bone), target), bend


def compute_hip_drop(ankle_to_hip: Array, max_extension: Array, is_active: Array | bool = True) -> Array:
    """[frame_count]: the least distance, 0 or more, to lower the hips so that each leg spans `max_extension` at most.

    `ankle_to_hip` [frame_count, 2, 3] points from each ankle's target to its hip joint. `max_extension` and `is_active`
    broadcast against [frame_count, 2]; a leg is ignored where `is_active` is False.
    """
    horizontal_distances = compute_norms(ankle_to_hip[..., :2])
    max_heights = np.sqrt(np.maximum(max_extension**2 - horizontal_distances**2, 0))
    return ((ankle_to_hip[..., 2] - max_heights) * is_active).max(axis=1).clip(0)

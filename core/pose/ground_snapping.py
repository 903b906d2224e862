"""Foot locking of a capture: planted feet are snapped to the ground, and the body stays above it."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ..arrays import Array, compute_norms, smoothstep_between
from ..motion import Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.foot_contacts import interpolate_correction, plant_feet, solve_leg_ik
from ..motion.skeleton import BODY_JOINT_COUNT, CONTACT_JOINTS, get_joint_pair

FLAT_FOOT_TILT_RANGE_RAD = (0.45, 0.25)  # a planted foot's tilt: from on tiptoe and unchanged, to fully flattened
MAX_TOE_BEND_RAD = 1.1
MIN_JOINT_HEIGHT_M = 0.03  # of the trunk, head, elbows and knees
ROOT_RAISE_RADIUS_S = 0.1
_UP = np.array([0, 0, 1.0])
_ANKLES = get_joint_pair("Foot")
_TOES = get_joint_pair("ToeBase")
_PROXIMAL_JOINTS = np.setdiff1d(np.arange(BODY_JOINT_COUNT), [*_ANKLES, *_TOES, *get_joint_pair("Hand")])


def raise_above_floor(motion: Motion) -> Motion:
    """Raise the root smoothly where a joint is under the floor at z = 0. Hands and feet are left to limb IK."""
    depths = (MIN_JOINT_HEIGHT_M - motion.positions[:, _PROXIMAL_JOINTS, 2].min(axis=1)).clip(0)
    if not depths.any():
        return motion
    window_size = 2 * round(ROOT_RAISE_RADIUS_S * motion.rate) + 1
    offsets = uniform_filter1d(maximum_filter1d(depths, window_size), window_size)  # never less than `depths`
    return replace(motion, root=motion.root + offsets[:, None] * _UP)


def snap_to_ground(motion: Motion, ground_heights: Array, strength: float) -> Motion:
    """Flatten and pin planted feet on `ground_heights` [frame_count, 2], by `strength` from 0 to 1.

    Penetration is removed regardless of `strength`.
    """
    contacts = motion.contacts.reshape(-1, 2, 2)
    contact_mask = contacts[1:] & contacts[:-1]  # [frame_count - 1, side, (ankle, toe)]
    positions, rotations = motion.positions[:, _ANKLES].copy(), motion.world_rotations[:, _ANKLES].copy()

    tilts = quat.to_rotvec(quat.from_two_vectors(quat.rotate(rotations, _UP), _UP))
    tilts *= smoothstep_between(compute_norms(tilts), FLAT_FOOT_TILT_RANGE_RAD)[..., None]
    for side_index in range(2):
        is_flat = contact_mask[:, side_index].all(axis=1)
        corrections = strength * interpolate_correction(tilts[:, side_index], is_flat, motion.rate)
        rotations[:, side_index] = quat.multiply(quat.from_rotvec(corrections), rotations[:, side_index])

    clearances = _compute_sole_heights(motion.skeleton, positions, rotations) - ground_heights
    for side_index in range(2):
        is_stance = contact_mask[:, side_index].any(axis=1)
        corrections = strength * interpolate_correction(clearances[:, side_index, None], is_stance, motion.rate)
        positions[:, side_index, 2:] -= corrections
    motion = plant_feet(solve_leg_ik(motion, positions, rotations), strength)

    positions, rotations = motion.positions[:, _ANKLES].copy(), motion.world_rotations[:, _ANKLES]
    positions[..., 2] -= np.minimum(_compute_sole_heights(motion.skeleton, positions, rotations) - ground_heights, 0)
    return _bend_toes(solve_leg_ik(motion, positions, rotations), ground_heights)


def _compute_sole_heights(skeleton: Skeleton, ankle_positions: Array, foot_rotations: Array) -> Array:
    """[frame_count, 2]: the height of each sole, under the ankle or under the toe, whichever is lower."""
    ankle_and_toe_offsets = quat.rotate(foot_rotations, skeleton.offsets[_TOES])[..., 2:] * (0, 1)
    rest_heights = skeleton.rest[CONTACT_JOINTS, 2].reshape(2, 2)
    return (ankle_positions[..., 2:] + ankle_and_toe_offsets - rest_heights).min(axis=-1)


def _bend_toes(motion: Motion, ground_heights: Array) -> Motion:
    """Bend each toe upward by the angle that keeps its tip above `ground_heights`."""
    skeleton = motion.skeleton
    toe_bones = skeleton.tips[_TOES] - skeleton.rest[_TOES]
    toe_lengths = compute_norms(toe_bones)
    clearances = (motion.positions[:, _TOES, 2] - skeleton.rest[_TOES, 2] - ground_heights).clip(0)
    tip_drops = -quat.rotate(motion.world_rotations[:, _ANKLES], toe_bones)[..., 2]
    pitches = np.arcsin((tip_drops / toe_lengths).clip(-1, 1))
    max_pitches = np.arcsin((clearances / toe_lengths).clip(0, 1))
    rotations = motion.rotations.copy()
    rotations[:, _TOES] = quat.from_axis_angle((-1, 0, 0), (pitches - max_pitches).clip(0, MAX_TOE_BEND_RAD))
    return replace(motion, rotations=rotations)

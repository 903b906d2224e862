"""Foot contact detection, and removal of foot sliding."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, compute_norms, normalize_vectors, remove_short_runs
from ..filters import compute_upper_envelope
from . import quaternions as quat
from .inverse_kinematics import MAX_LIMB_EXTENSION, compute_hip_drop, solve_two_bone_ik
from .motion import Motion
from .skeleton import CONTACT_JOINTS, get_joint_pair

MAX_CONTACT_SPEED_LEGS_PER_S = 0.3  # leg lengths per second: a planted joint in clean mocap drifts more slowly
CONTACT_HIP_SPEED_FRACTION = 0.2  # of the hip speed, added to that limit: a runner's planted foot drifts faster
VELOCITY_SIGMA_S = 0.015  # suppresses marker jitter
MIN_CONTACT_DURATION_S = 0.08  # a shorter stop is the reversal of a swing
CORRECTION_FADE_S = 0.25  # a correction decays over this time after the contact ends
MAX_HIP_DROP_LEGS = 0.1  # leg lengths by which the hips may be lowered to keep a foot planted
_CONSTRAINT_WEIGHT = 1e9  # relative to the other least-squares terms: in effect an equality constraint


def detect_foot_contacts(positions: Array, frame_rate: float, leg_length: float) -> Array:
    """Return `Motion.contacts` [frame_count, 4] for world `positions` that include the root translation."""
    if len(positions) < 2:
        return np.ones((len(positions), 4), bool)
    displacements = np.gradient(positions[:, [0, *CONTACT_JOINTS]], axis=0)
    displacements = gaussian_filter1d(displacements, VELOCITY_SIGMA_S * frame_rate, axis=0, mode="nearest")
    speeds = compute_norms(displacements) * frame_rate
    max_speeds = MAX_CONTACT_SPEED_LEGS_PER_S * leg_length + CONTACT_HIP_SPEED_FRACTION * speeds[:, :1]
    return remove_short_runs(speeds[:, 1:] < max_speeds, MIN_CONTACT_DURATION_S * frame_rate)


def plant_feet(motion: Motion, strength: float = 1.0) -> Motion:
    """Pin each contact joint during its contacts, by `strength` from 0 to 1, and solve the legs to match."""
    is_continuous = np.ones(motion.frames - 1, bool)
    is_continuous[motion.discontinuity_indices - 1] = False
    ankle_positions, foot_rotations = [], []
    for side_index, (ankle, toe) in enumerate(zip(get_joint_pair("Foot"), get_joint_pair("ToeBase"), strict=True)):
        contacts = motion.contacts[:, 2 * side_index : 2 * side_index + 2]
        contact_mask = contacts[1:] & contacts[:-1] & is_continuous[:, None]  # [frame_count - 1, (ankle, toe)]
        rotations, positions = motion.world_rotations[:, ankle], motion.positions[:, ankle]

        is_flat = contact_mask.all(axis=1)
        mean_rotations = normalize_vectors(_average_over_stances(quat.make_continuous(rotations), is_flat))
        rotation_errors = quat.to_rotvec(quat.multiply(mean_rotations, quat.invert(rotations)))
        rotation_corrections = interpolate_correction(rotation_errors, is_flat, motion.rate)
        rotations = quat.multiply(quat.from_rotvec(rotation_corrections * strength), rotations)

        # While only the toe is planted, the ankle moves by exactly the amount that keeps the toe static.
        is_on_toe = contact_mask[:, 1:] & ~contact_mask[:, :1]
        roll_displacements = -np.diff(quat.rotate(rotations, motion.skeleton.offsets[toe]), axis=0) * is_on_toe
        anchors = positions - np.concatenate([np.zeros((1, 3)), roll_displacements.cumsum(axis=0)])
        is_stance = contact_mask.any(axis=1)
        position_errors = _average_over_stances(anchors, is_stance) - anchors
        ankle_positions.append(positions + strength * interpolate_correction(position_errors, is_stance, motion.rate))
        foot_rotations.append(rotations)
    return solve_leg_ik(motion, np.stack(ankle_positions, axis=1), np.stack(foot_rotations, axis=1))


def solve_leg_ik(motion: Motion, ankle_positions: Array, foot_rotations: Array) -> Motion:
    """Pose the legs for the world `ankle_positions` [frame_count, 2, 3] and `foot_rotations` [frame_count, 2, 4].

    The hips are lowered where a planted foot would be out of range.
    """
    hips, knees, ankles = get_joint_pair("UpLeg"), get_joint_pair("Leg"), get_joint_pair("Foot")
    positions, world_rotations = motion.positions, motion.world_rotations
    hip_drop = _compute_planted_hip_drop(motion, ankle_positions)[:, None] * (0, 0, 1)
    swing, bend = solve_two_bone_ik(
        upper_bone=positions[:, knees] - positions[:, hips],
        lower_bone=positions[:, ankles] - positions[:, knees],
        hinge_axis=quat.rotate(world_rotations[:, hips], np.array([1.0, 0, 0])),
        target=ankle_positions - positions[:, hips] + hip_drop[:, None],
    )
    thigh_rotations = quat.multiply(swing, world_rotations[:, hips])
    shin_rotations = quat.multiply(quat.multiply(swing, bend), world_rotations[:, knees])
    rotations = motion.rotations.copy()
    rotations[:, hips] = quat.multiply(quat.invert(world_rotations[:, :1]), thigh_rotations)
    rotations[:, knees] = quat.multiply(quat.invert(thigh_rotations), shin_rotations)
    rotations[:, ankles] = quat.multiply(quat.invert(shin_rotations), foot_rotations)
    return replace(motion, root=motion.root - hip_drop, rotations=rotations)


def _compute_planted_hip_drop(motion: Motion, ankle_positions: Array) -> Array:
    """[frame_count]: a smooth hip drop that puts the `ankle_positions` of all planted feet in range."""
    hips, knees, ankles = get_joint_pair("UpLeg"), get_joint_pair("Leg"), get_joint_pair("Foot")
    hip_positions, offsets = motion.positions[:, hips], motion.skeleton.offsets
    leg_lengths = compute_norms(offsets[knees]) + compute_norms(offsets[ankles])
    current_extensions = compute_norms(hip_positions - motion.positions[:, ankles])
    max_extensions = np.maximum(MAX_LIMB_EXTENSION * leg_lengths, current_extensions)
    is_planted = motion.contacts.reshape(-1, 2, 2).any(axis=2)
    hip_drop = compute_hip_drop(hip_positions - ankle_positions, max_extensions, is_planted)
    radius = max(1, round(CORRECTION_FADE_S / 2 * motion.rate))
    return compute_upper_envelope(np.minimum(hip_drop, MAX_HIP_DROP_LEGS * motion.skeleton.leg_length), radius)


def _average_over_stances(values: Array, contact_mask: Array) -> Array:
    """Replace `values` [n, d] by their mean over each group of frames that `contact_mask` [n - 1] connects."""
    start_indices = np.flatnonzero(np.r_[True, ~contact_mask])
    frame_counts = np.diff(start_indices, append=len(values))
    return np.repeat(np.add.reduceat(values, start_indices) / frame_counts[:, None], frame_counts, axis=0)


def interpolate_correction(correction: Array, contact_mask: Array, frame_rate: float) -> Array:
    """Keep `correction` [n, d] at both frames of each interval in `contact_mask` [n - 1], and fade it out elsewhere.

    The other frames minimize the squared correction plus its weighted, squared second difference.
    """
    is_constrained = np.r_[contact_mask, False] | np.r_[False, contact_mask]
    if not is_constrained.any():
        return correction * 0
    frame_count = len(is_constrained)
    stiffness = (CORRECTION_FADE_S / 3 * frame_rate) ** 4
    lower_bands = np.zeros((3, frame_count))
    if frame_count > 2:  # the diagonals of D.T @ D, for the second-difference operator D
        for band, taps in zip(lower_bands, ((1, 4, 1), (-2, -2, 0), (1, 0, 0)), strict=True):
            band += stiffness * np.convolve(np.ones(frame_count - 2), taps)
    weights = is_constrained * _CONSTRAINT_WEIGHT * (1 + stiffness)
    lower_bands[0] += 1 + weights
    return solveh_banded(lower_bands[:frame_count], correction * weights[:, None], lower=True)

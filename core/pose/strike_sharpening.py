"""Restoration of the speed of punches, which smoothing reduces and the lifter underestimates along the view axis."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from ..arrays import Array, compute_norms, normalize_vectors, smoothstep_between
from ..motion import quaternions as quat
from ..motion.skeleton import JOINT, get_joint_pair
from .features import LIFTER_FRAME_RATE
from .rotation_smoothing import FAST_SIGMA_S, apply_low_pass

# Both ranges describe a wrist relative to its shoulder, from a strike weight of 0 to a weight of 1.
STRIKE_SPEED_RANGE_M_PER_S = (0.9, 1.7)
WRIST_DROP_RANGE_M = (0.45, 0.33)  # along the trunk: excludes the arm swing of a walk
STRIKE_DURATION_S = 0.15  # motion on a shorter time scale is attenuated
# The fractions of that motion that are added back, measured on rendered punches. Trunk twist is attenuated more.
ARM_GAIN = 0.22
TRUNK_GAIN = 0.6
_ARM_JOINTS = get_joint_pair("Arm") + get_joint_pair("ForeArm") + get_joint_pair("Hand")
_TRUNK_JOINTS = [JOINT[name] for name in ("Spine", "Spine1", "Spine2")] + get_joint_pair("Shoulder")


def detect_strikes(positions: Array, image_motion_weights: Array) -> Array:
    """[frame_count, 2], 0 to 1: where a raised wrist moves fast in `positions` [frame_count, joint_count, 3].

    `image_motion_weights` [frame_count, 2] must confirm the motion.
    """
    wrist_offsets = positions[:, get_joint_pair("Hand")] - positions[:, get_joint_pair("Arm")]
    trunk_directions = normalize_vectors(positions[:, JOINT["Hips"]] - positions[:, JOINT["Neck"]])
    displacements = gaussian_filter1d(wrist_offsets, FAST_SIGMA_S * LIFTER_FRAME_RATE, axis=0, order=1, mode="nearest")
    speed_weights = smoothstep_between(compute_norms(displacements) * LIFTER_FRAME_RATE, STRIKE_SPEED_RANGE_M_PER_S)
    height_weights = smoothstep_between(np.einsum("fsa,fa->fs", wrist_offsets, trunk_directions), WRIST_DROP_RANGE_M)
    odd_window_length = round(STRIKE_DURATION_S * LIFTER_FRAME_RATE) | 1
    dilated_weights = maximum_filter1d(speed_weights * height_weights * image_motion_weights, odd_window_length, axis=0)
    return gaussian_filter1d(dilated_weights, STRIKE_DURATION_S / 4 * LIFTER_FRAME_RATE, axis=0, mode="nearest")


def sharpen_strikes(smoothed_rotations: Array, raw_rotations: Array, strike_weights: Array, smoothing: float) -> Array:
    """Blend the arms and trunk of `smoothed_rotations` toward an unsharp mask of `raw_rotations` by `strike_weights`.

    Rotations are in world axes. Only the part of `smoothing` above 1 applies to a strike.
    """
    joints = _ARM_JOINTS + _TRUNK_JOINTS
    gains = np.r_[[ARM_GAIN] * len(_ARM_JOINTS), [TRUNK_GAIN] * len(_TRUNK_JOINTS)][:, None]
    trunk_weights = strike_weights.max(axis=1, keepdims=True)
    joint_weights = np.c_[np.tile(strike_weights, len(_ARM_JOINTS) // 2), np.tile(trunk_weights, len(_TRUNK_JOINTS))]
    rotations = apply_low_pass(quat.make_continuous(raw_rotations[:, joints]), FAST_SIGMA_S * max(smoothing - 1, 0))
    fine_rotations, coarse_rotations = (
        gaussian_filter1d(rotations, sigma_s * LIFTER_FRAME_RATE, axis=0, mode="nearest")
        for sigma_s in (FAST_SIGMA_S, STRIKE_DURATION_S)
    )
    sharpened_rotations = normalize_vectors(rotations + gains * (fine_rotations - coarse_rotations))
    blended_rotations = smoothed_rotations.copy()
    blended_rotations[:, joints] = quat.slerp(smoothed_rotations[:, joints], sharpened_rotations, joint_weights)
    return blended_rotations

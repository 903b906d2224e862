"""Adaptive temporal smoothing of the lifter's rotations."""

from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, normalize_vectors
from ..filters import smooth_with_odd_padding
from ..motion import quaternions as quat
from .features import LIFTER_FRAME_RATE
from .rectify import compute_joint_static_weights, smooth_static_joints

FAST_SIGMA_S = 0.024  # the filter for a joint that moves fast
SLOW_SIGMA_S = 0.09  # the filter for a nearly static joint
MOTION_THRESHOLD_RAD = 0.05  # a difference of this size between the two filters is motion rather than noise
MOTION_ENERGY_SIGMA_S = 0.1
BLEND_WEIGHT_SIGMA_S = 0.05
_MIN_SIGMA_FRAMES = 0.1  # a narrower Gaussian is the identity


def apply_low_pass(values: Array, sigma_s: float) -> Array:
    """Smooth `values` along axis 0, preserving peaks and the slope at both ends."""
    sigma = sigma_s * LIFTER_FRAME_RATE
    return values if sigma < _MIN_SIGMA_FRAMES else smooth_with_odd_padding(values, sigma, preserves_peaks=True)


def smooth_rotations(world_rotations: Array, static_weights: Array, smoothing: float) -> Array:
    """Smooth `world_rotations` strongly where a joint is nearly static, and weakly where it moves fast.

    `static_weights` [frame_count, keypoint_count] come from `sample_static_weights`. `smoothing` scales both filters.
    """
    joint_weights = compute_joint_static_weights(static_weights) * min(smoothing, 1)
    rotations = normalize_vectors(smooth_static_joints(quat.make_continuous(world_rotations), joint_weights))
    fast_rotations = normalize_vectors(apply_low_pass(rotations, FAST_SIGMA_S * smoothing))
    slow_rotations = normalize_vectors(apply_low_pass(rotations, SLOW_SIGMA_S * smoothing))

    energy = (quat.compute_angle(fast_rotations, slow_rotations) / MOTION_THRESHOLD_RAD) ** 2
    energy = gaussian_filter1d(energy, MOTION_ENERGY_SIGMA_S * LIFTER_FRAME_RATE, axis=0, mode="nearest")
    weights = gaussian_filter1d(energy / (1 + energy), BLEND_WEIGHT_SIGMA_S * LIFTER_FRAME_RATE, axis=0, mode="nearest")
    return normalize_vectors(slow_rotations + (fast_rotations - slow_rotations) * weights[..., None])

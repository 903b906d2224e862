"""Metrics that compare captured joint positions [frames, joints, 3], in meters, with the ground truth."""

import numpy as np
from scipy.signal import find_peaks

from piying.core.arrays import compute_norms, interpolate_samples
from piying.core.motion.skeleton import get_joint_pair

LIMB_JOINTS = [joint for name in ("Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot") for joint in get_joint_pair(name)]
GROUND_TRUTH_FRAME_RATE = 30
MIN_PUNCH_SPEED_M_PER_S = 2.5
MIN_PUNCH_INTERVAL_FRAMES, PEAK_SEARCH_RADIUS_FRAMES = 4, 2


def sample_positions(motion, times):
    return interpolate_samples(times, motion.times, motion.positions)


def compute_pose_error_mm(actual, expected):
    """The mean error of `LIMB_JOINTS` after Procrustes alignment of each frame (PA-MPJPE)."""
    source, target = (
        positions[:, LIMB_JOINTS] - positions[:, LIMB_JOINTS].mean(axis=1, keepdims=True)
        for positions in (actual, expected)
    )
    u, singular_values, vt = np.linalg.svd(source.swapaxes(1, 2) @ target)
    determinant_signs = np.sign(np.linalg.det(u @ vt))  # excludes reflections
    u[..., 2] *= determinant_signs[:, None]
    singular_values[:, 2] *= determinant_signs
    scales = singular_values.sum(axis=1) / (source**2).sum(axis=(1, 2))
    return 1e3 * compute_norms(source @ u @ vt * scales[:, None, None] - target).mean()


def compute_punch_speed_ratios(actual, expected):
    """For each punch in `expected`, the peak hand speed of `actual` near it over the expected peak speed."""
    actual_speeds, expected_speeds = (
        GROUND_TRUTH_FRAME_RATE * compute_norms(np.diff(positions[:, get_joint_pair("Hand")], axis=0)).T
        for positions in (actual, expected)
    )
    ratios = []
    for actual_side, expected_side in zip(actual_speeds, expected_speeds, strict=True):
        for index in find_peaks(expected_side, MIN_PUNCH_SPEED_M_PER_S, distance=MIN_PUNCH_INTERVAL_FRAMES)[0]:
            window = slice(max(0, index - PEAK_SEARCH_RADIUS_FRAMES), index + PEAK_SEARCH_RADIUS_FRAMES + 1)
            ratios.append(actual_side[window].max() / expected_side[index])
    return ratios


def compute_root_displacement(positions):
    """The horizontal distance of the hips between the first and the last frame."""
    return float(compute_norms(positions[-1, 0, :2] - positions[0, 0, :2]))

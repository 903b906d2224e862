"""Signal processing over axis 0. Durations are in seconds, so that results do not depend on the frame rate."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, find_run_boundaries, find_true_runs
from ..filters import compute_upper_envelope

MAX_ANGULAR_VELOCITY_RAD_PER_S = np.radians(1500)  # anything faster is a discontinuity in the data
DISCONTINUITY_SIGMA_S = 0.06


def lerp(start: Array | float, end: Array | float, weight: Array | float) -> Array:
    return np.asarray(start + (end - start) * weight)


def smooth_gaussian(values: Array, sigma_s: float, frame_rate: float) -> Array:
    """Gaussian low-pass filter. Boolean and integer `values` are converted to float."""
    return gaussian_filter1d(values * 1.0, sigma_s * frame_rate, axis=0, mode="nearest")


def compute_envelope(values: Array, duration_s: float, frame_rate: float) -> Array:
    """A smooth upper bound of `values`, which decays over `duration_s` on each side of a peak."""
    return compute_upper_envelope(values, max(1, round(duration_s * frame_rate / 2)))


def differentiate(values: Array, frame_rate: float) -> Array:
    """The derivative per second, by central differences. Zero for a single frame."""
    return np.gradient(values, axis=0) * frame_rate if len(values) > 1 else np.zeros_like(values)


def average_within_runs(values: Array, mask: Array) -> Array:
    """Copy `values`, with each run of True in `mask` replaced by its mean."""
    start_indices, stop_indices = find_true_runs(mask).T
    run_lengths = stop_indices - start_indices
    cumulative_sums = np.r_[0, values.cumsum()]
    run_means = (cumulative_sums[stop_indices] - cumulative_sums[start_indices]) / run_lengths
    averaged = values.copy()
    averaged[mask] = np.repeat(run_means, run_lengths)
    return averaged


def interpolate_gaps(values: Array, is_valid: Array) -> Array:
    """Interpolate `values` linearly where `is_valid` is False. With no valid frame, `values` is returned unchanged."""
    frame_indices = np.arange(len(values))
    return np.interp(frame_indices, frame_indices[is_valid], values[is_valid]) if is_valid.any() else values


def apply_hysteresis(
    signal: Array, threshold: float, min_duration_s: float, frame_rate: float, initial_sign: int
) -> Array:
    """[frame_count], 1 or -1: the debounced sign of `signal`, starting from `initial_sign`.

    The sign changes only if `abs(signal)` exceeds `threshold` for `min_duration_s`. The change is then backdated to the
    preceding zero crossing.
    """
    zero_crossings = find_run_boundaries(signal > 0)[:-1]
    sign_changes = np.zeros(len(signal), int)
    for sign in (1, -1):
        runs = find_true_runs(sign * signal > threshold)
        start_indices = runs[np.diff(runs)[:, 0] >= min_duration_s * frame_rate, 0]
        sign_changes[zero_crossings[np.searchsorted(zero_crossings, start_indices, side="right") - 1]] = sign
    sign_changes[0] = sign_changes[0] or initial_sign
    last_change_indices = np.maximum.accumulate(np.arange(len(sign_changes)) * (sign_changes != 0))
    return sign_changes[last_change_indices]


def limit_angular_velocity(
    angles: Array,
    frame_rate: float,
    max_velocity: Array | float = MAX_ANGULAR_VELOCITY_RAD_PER_S,
    sigma_s: float = DISCONTINUITY_SIGMA_S,
) -> Array:
    """Low-pass the part of each frame's rotation that exceeds `max_velocity` (rad/s), and keep the rest unchanged."""
    deltas = np.diff(angles, axis=0, prepend=angles[:1])
    excess = (deltas - deltas.clip(-max_velocity / frame_rate, max_velocity / frame_rate)).cumsum(axis=0)
    return angles - excess + smooth_gaussian(excess, sigma_s, frame_rate)

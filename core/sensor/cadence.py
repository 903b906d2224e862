"""The step frequency of a pocket accelerometer signal, from its autocorrelation and its spectrum."""

import numpy as np
from scipy.ndimage import median_filter

from ..arrays import Array
from ..onnx_model import compute_window_starts
from .features import SAMPLE_RATE_HZ

# [gait_count, 3], steps per second: the minimum, nominal and maximum cadence.
CADENCES_HZ = np.array([(1.05, 1.8, 2.7), (1.9, 2.7, 3.8), (0.85, 1.6, 3.2), (0.85, 1.8, 3.4)])
CANDIDATE_COUNT = 300  # 0.5% apart
WINDOW_S, HOP_S = 5.0, 0.5
MEDIAN_WINDOW_COUNT = 7  # removes isolated octave errors
CUTOFF_HZ, VERTICAL_CUTOFF_HZ = 4.0, 3.0  # of the low-pass filters that attenuate impacts
PEAK_WIDTH_HZ = 0.15  # of the Gaussian that sums the vertical power around a candidate
MIN_OVERLAP_FRACTION = 0.3  # bounds the correction of the autocorrelation's bias at long lags
MAX_STEP_CORRELATION = 0.5  # more over all axes suggests that the candidate step is a whole stride
# The weights of the terms of a candidate's score, relative to its autocorrelation at the stride period.
VERTICAL_CORRELATION_WEIGHT, OCTAVE_PENALTY_WEIGHT, PRIOR_WEIGHT = 0.3, 1.5, 0.8


def estimate_cadence(acceleration: Array, vertical_acceleration: Array, gaits: Array) -> Array:
    """[sample_count], steps per second. All axes repeat after a stride, and the vertical axis after half of one.

    `acceleration` [sample_count, 3] has no gravity. `gaits` [sample_count] selects the range and the prior.
    """
    sample_count = len(gaits)
    window_size = min(sample_count, round(WINDOW_S * SAMPLE_RATE_HZ))
    start_indices = compute_window_starts(sample_count, window_size, round(HOP_S * SAMPLE_RATE_HZ))
    windows = np.c_[acceleration, vertical_acceleration][start_indices[:, None] + np.arange(window_size)]
    candidates_hz = np.geomspace(CADENCES_HZ.min(), CADENCES_HZ.max(), CANDIDATE_COUNT)
    min_hz, nominal_hz, max_hz = CADENCES_HZ[gaits[start_indices + window_size // 2]].T[..., None]

    scores = _score_candidates(windows, candidates_hz, nominal_hz)
    is_in_range = (candidates_hz >= min_hz) & (candidates_hz <= max_hz)
    cadences_hz = candidates_hz[np.where(is_in_range, scores, -np.inf).argmax(axis=1)]
    cadences_hz = median_filter(cadences_hz, MEDIAN_WINDOW_COUNT, mode="nearest")
    return np.interp(np.arange(sample_count), start_indices + window_size / 2, cadences_hz)


def _score_candidates(windows: Array, candidates_hz: Array, nominal_hz: Array) -> Array:
    """[window_count, candidate_count] for `windows` [window_count, window_size, 4]: x, y, z and vertical."""
    fft_size = round(2 * WINDOW_S * SAMPLE_RATE_HZ)
    frequencies_hz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE_HZ)
    power = np.abs(np.fft.rfft(windows, fft_size, axis=1)) ** 2 / (1 + (frequencies_hz[:, None] / CUTOFF_HZ) ** 4)
    total_power = power[..., :3].sum(axis=2)
    vertical_power = power[..., 3] / (1 + (frequencies_hz / VERTICAL_CUTOFF_HZ) ** 4)

    def apply_kernels(spectra: Array, kernels: Array) -> Array:
        """The means of `kernels` [frequency_count, candidate_count], weighted by each of `spectra`."""
        return spectra @ kernels / (spectra.sum(axis=1, keepdims=True) + 1e-9)

    # A cosine kernel gives the normalized autocorrelation at its lag.
    step_periods_s, stride_periods_s = 1 / candidates_hz, 2 / candidates_hz
    step_kernels = np.cos(2 * np.pi * frequencies_hz[:, None] * step_periods_s)
    stride_kernels = np.cos(2 * np.pi * frequencies_hz[:, None] * stride_periods_s)
    peak_kernels = np.exp(-(((frequencies_hz[:, None] - candidates_hz) / PEAK_WIDTH_HZ) ** 2))
    overlap_fractions = np.maximum(1 - stride_periods_s * SAMPLE_RATE_HZ / windows.shape[1], MIN_OVERLAP_FRACTION)

    scores = apply_kernels(total_power, stride_kernels) / overlap_fractions
    scores += VERTICAL_CORRELATION_WEIGHT * apply_kernels(vertical_power, step_kernels)
    scores -= OCTAVE_PENALTY_WEIGHT * np.maximum(apply_kernels(total_power, step_kernels) - MAX_STEP_CORRELATION, 0)
    scores += apply_kernels(vertical_power, peak_kernels) - PRIOR_WEIGHT * np.log(candidates_hz / nominal_hz) ** 2
    return scores

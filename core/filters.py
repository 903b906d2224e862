"""Filters over axis 0 of an array. Widths are in samples."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from .arrays import Array


def smooth_with_odd_padding(values: Array, sigma: float, preserves_peaks: bool = False) -> Array:
    """Gaussian smoothing that preserves the value and the slope at both ends.

    `preserves_peaks` adds the smoothed residual back (Tukey's twicing), which removes the second-order bias.
    """
    padding = int((8 if preserves_peaks else 4) * sigma) + 1  # SciPy truncates each pass at 4 sigma
    padded = np.pad(values, [(padding, padding)] + [(0, 0)] * (values.ndim - 1), mode="reflect", reflect_type="odd")
    smoothed = gaussian_filter1d(padded, sigma, axis=0)
    if preserves_peaks:
        smoothed = 2 * smoothed - gaussian_filter1d(smoothed, sigma, axis=0)
    return smoothed[padding:-padding]


def compute_upper_envelope(values: Array, radius: int, radius_per_sigma: float = 2.0) -> Array:
    """A smooth curve that is nowhere below `values`: a running maximum, then a Gaussian truncated at `radius`."""
    maxima = maximum_filter1d(values * 1.0, 2 * radius + 1, axis=0)
    return gaussian_filter1d(maxima, radius / radius_per_sigma, axis=0, radius=radius)

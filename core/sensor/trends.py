"""Predicates on the shape of a numeric column, which distinguish timestamps and counters from measurements."""

import numpy as np

from ..arrays import Array

TREND_LAG = 12  # rows; a multiple of the number of interleaved sensors, and longer than any reordering
MIN_TREND_RATIO = 2  # between the counts of increases and decreases, in a column that has a trend
MIN_NON_DECREASING_FRACTION = 0.8  # of an increasing column's differences; the rest may be out of order
MAX_RAMP_RESIDUAL = 0.05  # the median distance from a straight line, as a fraction of the total change


def has_no_trend(values: Array) -> bool:
    """Whether `values` decrease about as often as they increase, which timestamps do not, in either order."""
    differences = values[TREND_LAG:] - values[:-TREND_LAG]
    minority_count, majority_count = sorted((np.sum(differences > 0), np.sum(differences < 0)))
    return bool(MIN_TREND_RATIO * minority_count > majority_count)


def is_increasing(values: Array) -> bool:
    """Whether `values` increase, allowing for duplicates and for a few that are out of order."""
    differences = np.diff(values)
    return bool(
        len(values) > 2
        and np.mean(differences >= 0) > MIN_NON_DECREASING_FRACTION
        and np.sum(differences > 0) > MIN_TREND_RATIO * np.sum(differences < 0)
    )


def is_linear_ramp(values: Array) -> bool:
    """Whether `values` follow a straight line, as timestamps and counters do, even when they are rounded."""
    residuals = np.abs(values - np.linspace(values[0], values[-1], len(values)))
    return bool(len(values) > 2 and np.median(residuals) < MAX_RAMP_RESIDUAL * abs(values[-1] - values[0]))

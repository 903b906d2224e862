"""A log's timestamps, in any unit and order, to increasing seconds from 0. A tick is one unit of a timestamp."""

import numpy as np
from scipy.ndimage import median_filter

from ..arrays import Array, find_run_boundaries
from ..errors import PiyingError
from .clock_parsing import DAY_S
from .columns import ColumnLayout
from .settings import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ, TIME_UNITS, LogSettings, format_setting_name
from .table import Rows
from .trends import MIN_TREND_RATIO, has_no_trend

GAP_THRESHOLD_S = 1.0  # a longer interval is a gap; a larger decrease starts a new recording
RESTART_GAP_S = 2.0  # inserted before a recording whose clock restarts
OUTLIER_WINDOW_SIZE = 7  # rows; its median rejects up to three consecutive outliers
EDGE_OUTLIER_THRESHOLD_S = 3600.0  # a first or last row this far from its neighbour is a total, or has an unset clock
MAX_DUPLICATE_FRACTION = 0.7  # with more repeated timestamps, equal rows are a coarse clock and a static phone
MAX_INFERRED_RATE_HZ = 900.0  # 1000 Hz in one unit is 1 Hz in the next, or a row counter
MAX_UNIX_INTERVAL_S = 10.0  # an uptime in nanoseconds can resemble Unix time, but its intervals are then over an hour
_UNIX_TIME_RANGE_S = (9e8, 4e9)  # seconds since 1970, from 1998 to 2096
_EXCEL_DAY_RANGE = (36_000, 72_000)  # days since 1900, in the same years
_CANDIDATE_TICKS_S = [TIME_UNITS[unit] for unit in ("s", "ms", "us", "ns")]  # a factor 1000 apart, so at most one fits


def compute_sample_times(rows: Rows, layout: ColumnLayout, settings: LogSettings, log_name: str) -> tuple[Rows, Array]:
    """The `rows` that have a valid timestamp, in time order, and their times in seconds from 0."""
    tick_s = find_tick_seconds(rows.timestamps, layout, settings, log_name)
    if tick_s is None:
        return rows, np.arange(len(rows)) / settings.rate
    repeats_timestamp = np.r_[False, np.diff(rows.timestamps) == 0]
    if repeats_timestamp.mean() < MAX_DUPLICATE_FRACTION:
        repeats_values = np.r_[False, ~np.diff(rows.values, axis=0).any(axis=1)]
        rows = rows[~(repeats_timestamp & repeats_values)]
    row_indices, times = _make_times_monotonic(rows.timestamps * tick_s, layout.has_clock_times)
    return rows if np.array_equal(row_indices, np.arange(len(rows))) else rows[row_indices], times


def find_tick_seconds(timestamps: Array, layout: ColumnLayout, settings: LogSettings, log_name: str) -> float | None:
    """The duration of a tick, or None if `timestamps` are unusable and `settings.rate` replaces them."""
    timestamps = timestamps[np.isfinite(timestamps) & (timestamps != 0)]
    change_indices = find_run_boundaries(timestamps)[1:-1]
    if len(change_indices) < 2 or has_no_trend(timestamps) or (settings.rate and layout.is_time_inferred):
        if settings.rate:
            return None
        raise PiyingError(
            f"{log_name} has no usable timestamps: give its sample rate in {format_setting_name('Rate')}."
        )
    ticks_per_row = np.median(np.abs(np.diff(timestamps[change_indices])) / np.diff(change_indices))
    stated_unit = settings.time_unit or layout.time_unit
    tick_s = TIME_UNITS[stated_unit] if stated_unit else _infer_tick_seconds(np.median(timestamps), ticks_per_row)
    sample_rate = np.inf if tick_s is None else 1 / (ticks_per_row * tick_s)
    if MIN_SAMPLE_RATE_HZ <= sample_rate <= MAX_SAMPLE_RATE_HZ:
        return tick_s
    if settings.rate:
        return None
    remedy = f"set {format_setting_name('Time Unit')} or {format_setting_name('Rate')}"
    if sample_rate > MAX_SAMPLE_RATE_HZ:
        raise PiyingError(f"{log_name} has timestamps {ticks_per_row:g} apart, in an unknown unit: {remedy}.")
    raise PiyingError(
        f"{log_name} has {sample_rate:.2g} samples a second, too few to show steps: log 20 or more, or {remedy}."
    )


def _infer_tick_seconds(median_timestamp: float, ticks_per_row: float) -> float | None:
    """The tick with which the timestamps are Unix time, or else the one that gives a plausible sample rate."""
    for tick_s in _CANDIDATE_TICKS_S:
        is_unix_time = _UNIX_TIME_RANGE_S[0] < median_timestamp * tick_s < _UNIX_TIME_RANGE_S[1]
        if is_unix_time and ticks_per_row * tick_s < MAX_UNIX_INTERVAL_S:
            return tick_s
    is_excel_date = _EXCEL_DAY_RANGE[0] < median_timestamp < _EXCEL_DAY_RANGE[1]
    for tick_s in [*_CANDIDATE_TICKS_S, DAY_S] if is_excel_date else _CANDIDATE_TICKS_S:
        if MIN_SAMPLE_RATE_HZ <= 1 / (ticks_per_row * tick_s) <= MAX_INFERRED_RATE_HZ:
            return tick_s
    return None


def _make_times_monotonic(timestamps_s: Array, has_clock_times: bool) -> tuple[Array, Array]:
    """The indices of the valid `timestamps_s` in time order, and their increasing times from 0."""
    row_indices = np.flatnonzero(np.isfinite(timestamps_s))
    if not has_clock_times:
        row_indices = row_indices[~_find_placeholder_zeros(timestamps_s[row_indices])]
    times = timestamps_s[row_indices]
    if has_clock_times and times.max(initial=0) < 2 * DAY_S:  # without dates, the times wrap at midnight
        times = np.unwrap(times, period=DAY_S)
    if np.sum(np.diff(times) < 0) > MIN_TREND_RATIO * np.sum(np.diff(times) > 0):  # the newest row is first
        row_indices, times = row_indices[::-1], times[::-1]

    is_inlier = np.abs(times - median_filter(times, OUTLIER_WINDOW_SIZE, mode="nearest")) <= GAP_THRESHOLD_S
    if len(times) > 2:
        is_inlier[[0, -1]] = np.abs(times[[0, -1]] - times[[1, -2]]) < EDGE_OUTLIER_THRESHOLD_S
    row_indices = row_indices[is_inlier]
    if len(row_indices) < 2:
        return row_indices, np.zeros(len(row_indices))

    intervals = np.diff(times[is_inlier])
    times = np.r_[0, np.where(intervals < -GAP_THRESHOLD_S, RESTART_GAP_S, intervals).cumsum()]
    order = np.argsort(times, kind="stable")
    return row_indices[order], _distribute_equal_times(times[order] - times.min())


def _find_placeholder_zeros(times: Array) -> Array:
    """A mask of the zeros that stand for missing `times`. Leading zeros are valid unless a gap follows them."""
    is_zero = times == 0
    if is_zero.sum() <= 1 or np.median(np.abs(times)) == 0:
        return np.zeros(len(times), bool)
    starts_at_zero = abs(times[~is_zero][0]) <= GAP_THRESHOLD_S
    return is_zero & ~(np.logical_and.accumulate(is_zero) & starts_at_zero)


def _distribute_equal_times(times: Array) -> Array:
    """Space each run of equal `times` evenly over the clock's resolution, as where it counts whole seconds."""
    boundaries = find_run_boundaries(times)
    start_indices = boundaries[:-1]
    if len(start_indices) in (1, len(times)):
        return times
    run_lengths, intervals = np.diff(boundaries), np.diff(times[start_indices])
    run_durations = np.minimum(np.r_[intervals, np.inf], np.median(intervals))
    indices_in_run = np.arange(len(times)) - np.repeat(start_indices, run_lengths)
    return times + indices_in_run * np.repeat(run_durations / run_lengths, run_lengths)

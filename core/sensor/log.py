"""`SensorLog`, an accelerometer log in m/s² at SAMPLE_RATE_HZ, and its construction from a table's rows."""

import logging
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates

from ..arrays import Array, compute_norms, find_run_boundaries
from ..errors import PiyingError
from ..motion import Segment
from .columns import ColumnLayout
from .features import SAMPLE_RATE_HZ
from .sample_times import GAP_THRESHOLD_S, compute_sample_times, find_tick_seconds
from .scale import find_scale
from .settings import LogSettings, format_setting_name
from .table import MIN_ROW_COUNT, Rows

ANTI_ALIAS_SIGMA_S = 0.012  # low-passes fast logs before resampling, and has almost no effect at SAMPLE_RATE_HZ
END_TOLERANCE_SAMPLES = 0.01  # keeps a last sample that rounding puts just past the last timestamp
MAX_UNREADABLE_FRACTION = 0.5  # of the rows that are not blank
MIN_REPORTED_FRACTION = 0.01  # of the rows; fewer skipped rows are a repeated header, a total or a truncated last line
MAX_BLANK_FRACTION = 0.98  # apps that give each sensor its own rows and columns leave most cells blank
# Interleaved sensors change in magnitude between adjacent rows by more than both of these multiples:
MAX_ALTERNATION_RATIO = 5.0  # of the change over one cycle of up to four sensors
MAX_RELATIVE_CHANGE = 0.5  # of the median magnitude
MIN_CHECKED_ROW_COUNT, MAX_CHECKED_ROW_COUNT = 40, 20_000
SKIPPED_ROWS = "{} has {} of {} rows that cannot be read, which are skipped."
RATE_IGNORED = "{} has its own times, so Rate (--rate) does not apply to it."
WISDM_ACTIVITY_CODES = {"A": "Walking", "B": "Jogging", "C": "Stairs", "D": "Sitting", "E": "Standing"}


@dataclass(frozen=True, eq=False)
class SampleRun:
    """Uniformly spaced samples with no gap."""

    start: float  # seconds
    samples: Array  # [sample_count, 3], m/s² at SAMPLE_RATE_HZ, in the phone's axes and sign convention

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / SAMPLE_RATE_HZ


@dataclass(frozen=True, eq=False)
class SensorLog:
    name: str  # for messages
    runs: tuple[SampleRun, ...]
    has_gravity: bool
    activities: tuple[Segment, ...] = ()  # from the file's activity column

    @property
    def duration(self) -> float:
        return self.runs[-1].end

    @property
    def gaps(self) -> tuple[tuple[float, float], ...]:
        """The start and end, in seconds, of each interval without samples."""
        previous_ends = (0.0, *(run.end for run in self.runs))
        return tuple(
            (previous_end, run.start)
            for previous_end, run in zip(previous_ends, self.runs, strict=False)
            if run.start > previous_end + GAP_THRESHOLD_S / 2
        )


def create_log(rows: Rows, layout: ColumnLayout, settings: LogSettings, name: str) -> SensorLog:
    """Convert one person's `rows` to m/s², crop them to the time range of `settings`, and resample them."""
    unreadable_count, row_count = int(rows.is_unreadable.sum()), int((rows.is_unreadable | rows.has_values).sum())
    if settings.rate and find_tick_seconds(rows.timestamps, layout, settings, name) is None:
        unreadable_count -= int((rows.is_unreadable & rows.has_values).sum())  # only their unused time is unreadable
    elif settings.rate:
        logging.getLogger(__name__).warning(RATE_IGNORED.format(name))
    rows, times = compute_sample_times(rows, layout, settings, name)
    if unreadable_count > MAX_UNREADABLE_FRACTION * row_count:
        raise PiyingError(
            f"{name} has {unreadable_count:,} of {row_count:,} rows without a time and three numbers: "
            f"export it again, or check {format_setting_name('Columns')}."
        )
    has_values = rows.has_values
    if has_values.sum() < max(2, (1 - MAX_BLANK_FRACTION) * len(times)):
        raise PiyingError(
            f"{name} has too few rows with a time and three numbers: check {format_setting_name('Columns')}."
        )
    rows, times = rows[has_values], times[has_values]
    if _has_alternating_sensors(rows.values):
        raise PiyingError(f"{name} alternates several sensors, and no column names them: keep the rows of one.")

    scale = find_scale(times, rows, layout, settings.units, name)
    values, is_valid = scale.convert_rows(rows)
    skipped_count = unreadable_count + int((~is_valid).sum())
    if skipped_count >= MIN_ROW_COUNT and skipped_count > MIN_REPORTED_FRACTION * row_count:
        logging.getLogger(__name__).warning(SKIPPED_ROWS.format(name, f"{skipped_count:,}", f"{row_count:,}"))
    values, times, labels = values[is_valid], times[is_valid], rows.activity[is_valid]

    times = times - np.maximum(np.diff(times, prepend=0) - settings.longest_gap, 0).cumsum()
    is_selected = (times >= settings.start) & (times < settings.end)
    if is_selected.sum() < 2:
        raise PiyingError(f"{name} has no samples from {settings.start:g} s to {settings.end:g} s.")
    times = times[is_selected] - settings.start
    runs = resample_runs(times, values[is_selected])
    return SensorLog(name, runs, scale.has_gravity, _create_activity_segments(times, labels[is_selected]))


def resample_runs(times: Array, values: Array) -> tuple[SampleRun, ...]:
    """Split `values` [row_count, 3] at the gaps in the increasing `times`, and resample each run to SAMPLE_RATE_HZ."""
    runs = []
    for start_index, stop_index in pairwise(_find_gap_boundaries(times)):
        run_times, run_values = times[start_index:stop_index], values[start_index:stop_index]
        duration_s = run_times[-1] - run_times[0]
        if duration_s > 0:
            sigma = ANTI_ALIAS_SIGMA_S * (len(run_times) - 1) / max(duration_s, 1 / SAMPLE_RATE_HZ)
            run_values = gaussian_filter1d(run_values, sigma, axis=0, mode="nearest")
        sample_count = int(duration_s * SAMPLE_RATE_HZ + (1 + END_TOLERANCE_SAMPLES))
        sample_times = run_times[0] + np.arange(sample_count) / SAMPLE_RATE_HZ
        fractional_indices = np.interp(sample_times, run_times, np.arange(len(run_times)))
        runs.append(SampleRun(float(run_times[0]), interpolate_cubic(fractional_indices, run_values)))
    return tuple(runs)


def interpolate_cubic(fractional_indices: Array, values: Array) -> Array:
    """Sample `values` [row_count, 3] as float32. Linear interpolation would attenuate the peaks of a slow log."""
    axes = [map_coordinates(axis, [fractional_indices], np.float32, mode="nearest") for axis in values.T]
    return np.stack(axes, axis=1)


def _find_gap_boundaries(times: Array) -> Array:
    """The start index of each run of `times` that has no gap, then `len(times)`."""
    return np.r_[0, np.flatnonzero(np.diff(times) > GAP_THRESHOLD_S) + 1, len(times)]


def _has_alternating_sensors(values: Array) -> bool:
    """Whether adjacent rows differ much more than rows that are a few apart, which one accelerometer's never do."""
    magnitudes = compute_norms(values[:MAX_CHECKED_ROW_COUNT])
    if len(magnitudes) < MIN_CHECKED_ROW_COUNT:
        return False
    adjacent_change, *cycle_changes = (np.median(np.abs(magnitudes[lag:] - magnitudes[:-lag])) for lag in (1, 2, 3, 4))
    threshold = max(MAX_ALTERNATION_RATIO * min(cycle_changes), MAX_RELATIVE_CHANGE * np.median(magnitudes))
    return bool(adjacent_change > threshold)


def _create_activity_segments(times: Array, labels: Array) -> tuple[Segment, ...]:
    """A segment for each run of equal, non-empty `labels`. Gaps in `times` split a run."""
    segments = []
    for start_index, stop_index in pairwise(np.union1d(find_run_boundaries(labels), _find_gap_boundaries(times))):
        if label := labels[start_index]:
            last_time = times[stop_index - 1]
            is_contiguous = stop_index < len(times) and times[stop_index] - last_time <= GAP_THRESHOLD_S
            end_s = times[stop_index] if is_contiguous else last_time + 1 / SAMPLE_RATE_HZ
            segments.append(Segment(float(times[start_index]), float(end_s), WISDM_ACTIVITY_CODES.get(label, label)))
    return tuple(segments)

"""Online activity classification of a log whose lines are still arriving."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf

import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from ..motion import Segment
from .cell_parsing import normalize_name
from .features import SAMPLE_RATE_HZ
from .log import SensorLog, resample_runs
from .recognise import ActivityClassifier, warn_no_gravity
from .sample_times import compute_sample_times
from .scale import find_scale
from .sensors import select_accelerometer
from .settings import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ, LogSettings, format_setting_name
from .table import SAMPLE_ROW_COUNT, Rows, TableReader

REPORT_INTERVAL_S = 1.0  # in the log's time
FIRST_REPORT_S = 3.0  # a few steps
BUFFER_DURATION_S = 6.5  # one window of the default model
MAX_UNTIMED_ROW_COUNT = 2000  # within this many rows, even a clock that counts whole seconds changes a few times


def label_stream(
    lines: Iterable[str], settings: LogSettings | None = None, name: str = "standard input"
) -> Iterator[Segment]:
    """Yield consecutive short segments, up to the newest sample in `lines`, in constant memory."""
    settings = settings or LogSettings()
    if settings.use_activity or (settings.start, settings.end, settings.longest_gap) != (0, inf, inf):
        raise PiyingError(f"{name} is labelled as a stream, so Start, End, Longest Gap and Use Activity do not apply.")
    reader = TableReader(lines, name, settings.columns)
    reported_end_s, scale = 0.0, None
    for rows, times in _iterate_buffers(reader, settings):
        if scale is None:
            has_values = rows.has_values
            if not rows.values[has_values].any():
                continue
            scale = find_scale(times[has_values], rows[has_values], reader.layout, settings.units, name)
            classifier = ActivityClassifier(settings, scale.has_gravity, name)
            if not scale.has_gravity:
                warn_no_gravity(name)
        values, is_valid = scale.convert_rows(rows)
        runs = resample_runs(times[is_valid], values[is_valid]) if is_valid.any() else ()
        for segment in classifier.label_runs(SensorLog(name, runs, scale.has_gravity)):
            next_sample_s = reported_end_s + 1 / SAMPLE_RATE_HZ
            if segment.end > next_sample_s:
                yield replace(segment, start=reported_end_s) if segment.start < next_sample_s else segment
                reported_end_s = segment.end
    if not reported_end_s:
        raise PiyingError(f"{name} has no samples{f' of person {settings.person}' if settings.person else ''}.")


def _iterate_buffers(reader: TableReader, settings: LogSettings) -> Iterator[tuple[Rows, Array]]:
    """Every REPORT_INTERVAL_S, yield the buffered rows and their times in seconds from the start of the stream."""
    buffered_parts: list[Rows] = []
    chunk_row_count, buffer_start_s, is_exhausted = SAMPLE_ROW_COUNT, 0.0, False
    while not is_exhausted:
        chunk = reader.read_rows(chunk_row_count)
        is_exhausted = chunk is None
        rows = Rows.concatenate(buffered_parts if chunk is None else [*buffered_parts, chunk])
        rows = _select_person(rows, settings, reader.name)
        if reader.layout.sensor is not None:
            rows = select_accelerometer(rows, reader.name)
        buffered_parts = [rows]
        if len(rows) < (2 if is_exhausted else SAMPLE_ROW_COUNT):
            continue
        try:
            rows, times = compute_sample_times(rows, reader.layout, settings, reader.name)
        except PiyingError:
            if is_exhausted or reader.layout.time is None or len(rows) > MAX_UNTIMED_ROW_COUNT:
                raise
            continue  # a coarse clock needs more rows
        times = buffer_start_s + times
        sample_interval_s = np.clip(np.median(np.diff(times)), 1 / MAX_SAMPLE_RATE_HZ, 1 / MIN_SAMPLE_RATE_HZ)
        chunk_row_count = round(REPORT_INTERVAL_S / sample_interval_s)
        if is_exhausted or times[-1] >= FIRST_REPORT_S:
            yield rows, times
        start_index = _find_buffer_start(rows.timestamps, times)
        buffered_parts, buffer_start_s = [rows[start_index:]], times[start_index]


def _find_buffer_start(timestamps: Array, times: Array) -> int:
    """The index of the first row to retain. Rows with equal `timestamps` stay together."""
    start_index = min(int(np.searchsorted(times, times[-1] - BUFFER_DURATION_S)), max(len(times) - SAMPLE_ROW_COUNT, 0))
    equal_indices = np.flatnonzero(timestamps == timestamps[start_index])
    if len(equal_indices) and start_index - equal_indices[0] < MAX_UNTIMED_ROW_COUNT:
        return int(equal_indices[0])
    return start_index


def _select_person(rows: Rows, settings: LogSettings, log_name: str) -> Rows:
    if settings.person:
        return rows[(rows.person == normalize_name(settings.person)) | (rows.person == "")]
    if len(rows.people) > 1:
        raise PiyingError(f"{log_name} holds several people: choose one in {format_setting_name('Person')}.")
    return rows

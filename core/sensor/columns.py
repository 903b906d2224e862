"""The role of each column of a log, from its heading, or else from its values."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath

import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from .cell_parsing import MAX_MAGNITUDE, parse_numbers
from .clock_parsing import ClockParser, is_clock, is_date
from .headings import (
    ACCELERATION_QUANTITIES,
    ACTIVITY_PATTERN,
    AXIS_LETTER_PATTERN,
    NON_TIME_PATTERN,
    PERSON_PATTERN,
    SENSOR_PATTERN,
    TIME_PATTERN,
    TIME_STEP_PATTERN,
    TIME_UNIT_PATTERNS,
    UNIT_PATTERNS,
    classify_quantity,
    find_axis_triples,
    find_matching_columns,
    find_matching_key,
    normalize_heading,
)
from .settings import UNITS, format_setting_name
from .trends import has_no_trend, is_increasing, is_linear_ramp

SAMPLE_GRAVITY_RANGE_G = (0.5, 2.0)  # of the mean of the sample rows, which span less than a stride
MAX_ALTERNATING_SENSOR_COUNT = 6
MIN_SENSOR_CHANGE_COUNT = 12  # between adjacent sample rows, in a text column that names sensors
TIME_STEP_RANGE_MS = (4, 250)  # 250 Hz to 4 Hz
MAX_TIME_STEP = 1e9  # one second in nanoseconds
MAX_UNDATED_TIME_S = 1e6  # a larger clock time includes its own date
_SENSOR_VALUE = re.compile(r"^acc?$|accel|^acc[_ \d]|gyr|^mag$|magnet", re.I)
_NumericColumns = dict[int, Array]  # by column index: the valid numbers in the sample rows, at least one


@dataclass(frozen=True)
class ColumnLayout:
    """The integers are column indices. None means that the table has no such column."""

    axes: tuple[int, ...]  # x, y, z
    gravity: tuple[int, ...] = ()  # x, y, z of a separate gravity vector
    time: int | None = None
    person: int | None = None
    activity: int | None = None
    quantity: str = ""  # a key of QUANTITY_PATTERNS, if the headings state it
    units: str = ""  # a key of UNITS, if the headings state it
    time_unit: str = ""  # a key of TIME_UNITS, if the heading states it
    has_clock_times: bool = False  # the times are text such as 12:30:05.25
    date: int | None = None  # a separate column with the dates of those times
    sensor: int | None = None  # a column that names each row's sensor
    has_time_steps: bool = False  # the time column holds the interval since the previous row
    is_time_inferred: bool = False  # only its values identify the time column
    requires_gravity: bool = False  # the axes were selected among others because their sample rows resemble gravity


def detect_column_layout(
    header: Sequence[str],
    sample_columns: Sequence[Sequence[str]],
    decimal_commas: Sequence[bool],
    selected_columns: str,
    log_name: str,
    allows_any_sensor: bool = False,
) -> ColumnLayout:
    """`sample_columns` holds the first cells of each column. `selected_columns` is `LogSettings.columns`."""
    headings = [normalize_heading(cell) for cell in header]
    numeric = _parse_numeric_columns(sample_columns, decimal_commas)
    person, activity, time, sensor = _find_metadata_columns(headings, sample_columns, numeric)
    unassigned = {index: values for index, values in numeric.items() if index not in (person, activity, time, sensor)}
    if selected_columns:
        selected_indices = _parse_column_selection(selected_columns, headings, log_name)
        layout = ColumnLayout(tuple(selected_indices[-3:]))
        time = selected_indices[0] if len(selected_indices) == 4 else time
    else:
        layout = _select_axes(headings, numeric, unassigned, log_name, allows_any_sensor)
    if time is None:
        candidates = {index: unassigned[index] for index in unassigned if index not in layout.axes + layout.gravity}
        time = next((index for index in candidates if is_clock(sample_columns[index][0])), None)
        if time is None:
            time = _infer_time_column(candidates, headings)
            layout = replace(layout, is_time_inferred=time is not None)
    units = find_matching_key(UNIT_PATTERNS, headings[layout.axes[0]].replace("x", ""))
    if not units and "seconds_elapsed" in headings:  # Sensor Logger
        units = "m/s2"
    layout = replace(layout, time=time, person=person, activity=activity, sensor=sensor, units=units)
    return _add_time_format(layout, headings, sample_columns, numeric)


def create_columns_error(log_name: str) -> PiyingError:
    return PiyingError(
        f"{log_name} does not show which columns are the x, y and z acceleration: "
        f"give their names or numbers, as time,x,y,z, in {format_setting_name('Columns')}."
    )


def _parse_numeric_columns(sample_columns: Sequence[Sequence[str]], decimal_commas: Sequence[bool]) -> _NumericColumns:
    numeric = {}
    for index, (cells, has_decimal_comma) in enumerate(zip(sample_columns, decimal_commas, strict=True)):
        values = ClockParser().parse_cells(cells) if is_clock(cells[0]) else parse_numbers(cells, has_decimal_comma)
        if len(valid_values := values[np.abs(values) < MAX_MAGNITUDE]):
            numeric[index] = valid_values
    return numeric


def _find_metadata_columns(
    headings: Sequence[str], sample_columns: Sequence[Sequence[str]], numeric: _NumericColumns
) -> tuple[int | None, int | None, int | None, int | None]:
    """The indices of the person, activity, time and sensor columns."""

    def rank_time_column(index: int) -> tuple[bool, int, bool]:
        """Prefer timestamps to intervals, and then the finest resolution."""
        values, heading = numeric[index], headings[index]
        has_time_steps = has_no_trend(values) or bool(re.search(TIME_STEP_PATTERN, heading))
        return not has_time_steps and np.ptp(values) > 0, len(np.unique(values)), "elapsed" in heading

    person = min(find_matching_columns(headings, PERSON_PATTERN), default=None)
    activity = min(find_matching_columns(headings, ACTIVITY_PATTERN), default=None)
    time_indices = [index for index in find_matching_columns(headings, TIME_PATTERN) if index in numeric]
    sensor_indices = find_matching_columns(headings, SENSOR_PATTERN) or [
        index
        for index, cells in enumerate(sample_columns)
        if index not in (*numeric, person, activity) and _is_sensor_column(cells)
    ]
    if not any(headings) and not sensor_indices and len(numeric) == 5 and list(numeric)[:2] == [0, 2]:
        return 0, 1, 2, None  # WISDM: user, activity, time, x, y, z
    return person, activity, max(time_indices, key=rank_time_column, default=None), min(sensor_indices, default=None)


def _is_sensor_column(cells: Sequence[str]) -> bool:
    """Whether the text `cells` name a known sensor, or alternate between a few values."""
    change_count = sum(previous != current for previous, current in pairwise(cells))
    has_few_values = len(set(cells)) <= MAX_ALTERNATING_SENSOR_COUNT and all(cells)
    is_alternating = has_few_values and change_count > max(MIN_SENSOR_CHANGE_COUNT, len(cells) / 2)
    return is_alternating or any(_SENSOR_VALUE.search(cell.strip()) for cell in cells)


def _infer_time_column(candidates: _NumericColumns, headings: Sequence[str]) -> int | None:
    """A monotonic column that is not a row counter, or else a single unnamed column of intervals in milliseconds."""
    candidates = {index: candidates[index] for index in candidates if not re.search(NON_TIME_PATTERN, headings[index])}
    ramp_indices = [
        index
        for index, values in candidates.items()
        if (is_increasing(values) or is_increasing(-values)) and (np.abs(np.diff(values)) != 1).any()
        if is_linear_ramp(values) or (len(candidates) == 1 and is_increasing(values))
    ]
    if ramp_indices or len(candidates) != 1:
        return max(ramp_indices, key=lambda index: len(np.unique(candidates[index])), default=None)
    ((index, values),) = candidates.items()
    return index if not headings[index] and _has_millisecond_steps(values) else None


def _has_millisecond_steps(values: Array) -> bool:
    is_in_range = TIME_STEP_RANGE_MS[0] <= np.median(values) <= TIME_STEP_RANGE_MS[1] and values.min() >= 0
    return bool(is_in_range and not (values % 1).any() and has_no_trend(values))


def _add_time_format(
    layout: ColumnLayout, headings: Sequence[str], sample_columns: Sequence[Sequence[str]], numeric: _NumericColumns
) -> ColumnLayout:
    """`layout` with the fields that describe its time column."""
    if layout.time is None or layout.time not in numeric:
        return layout
    heading, values = headings[layout.time], numeric[layout.time]
    if is_clock(sample_columns[layout.time][0]):
        date_indices = [
            index for index, cells in enumerate(sample_columns) if index not in numeric and is_date(cells[0])
        ]
        date = date_indices[0] if date_indices and values[0] < MAX_UNDATED_TIME_S else None
        return replace(layout, has_clock_times=True, time_unit="s", date=date)
    is_named_time_step = bool(re.search(TIME_STEP_PATTERN, heading)) and not is_increasing(values[1:])
    has_time_steps = bool((is_named_time_step or has_no_trend(values)) and 0 <= np.min(values) < MAX_TIME_STEP)
    return replace(layout, time_unit=find_matching_key(TIME_UNIT_PATTERNS, heading), has_time_steps=has_time_steps)


def _select_axes(
    headings: Sequence[str],
    numeric: _NumericColumns,
    unassigned: _NumericColumns,
    log_name: str,
    allows_any_sensor: bool,
) -> ColumnLayout:
    """The acceleration columns, by their headings if these have axis letters, and otherwise among `unassigned`."""
    if triples := find_axis_triples(headings):
        numeric_triples = {stem: axes for stem, axes in triples.items() if {*axes} <= {*numeric}}
        return _select_named_axes(numeric_triples, numeric, log_name, allows_any_sensor)
    if find_matching_columns(headings, AXIS_LETTER_PATTERN):
        raise create_columns_error(log_name)
    layout = _select_unnamed_axes(unassigned, log_name)
    heading = headings[layout.axes[0]]
    quantity = classify_quantity(heading) if len(heading) > 1 else ""  # in "a,b,c", b is not a magnetic field
    return replace(layout, quantity=_check_quantity(quantity, log_name, allows_any_sensor))


def _select_named_axes(
    triples: dict[str, tuple[int, ...]], numeric: _NumericColumns, log_name: str, allows_any_sensor: bool
) -> ColumnLayout:
    triples_by_quantity: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    for stem, axes in triples.items():
        triples_by_quantity[classify_quantity(stem)].append(axes)
    preference_order = (*ACCELERATION_QUANTITIES, *triples_by_quantity)
    quantity = next((quantity for quantity in preference_order if quantity in triples_by_quantity), None)
    if quantity is None:
        raise create_columns_error(log_name)
    _check_quantity(quantity, log_name, allows_any_sensor)
    candidates = triples_by_quantity[quantity]
    if len(candidates) > 1:
        if quantity:
            raise create_columns_error(log_name)
        return ColumnLayout(_select_gravity_triple(candidates, numeric, log_name), requires_gravity=True)
    gravity = triples_by_quantity["gravity"][0] if quantity != "total" and "gravity" in triples_by_quantity else ()
    return ColumnLayout(candidates[0], gravity, quantity=quantity)


def _select_unnamed_axes(candidates: _NumericColumns, log_name: str) -> ColumnLayout:
    """The three columns that are not times, counters or flags; among more, the three that measure gravity."""
    indices = [index for index, values in candidates.items() if not (is_increasing(values) and is_linear_ramp(values))]
    if len(indices) > 3:
        indices = [index for index in indices if not is_increasing(candidates[index]) and np.ptp(candidates[index]) > 0]
    if len(indices) > 3:
        indices = [index for index in indices if (candidates[index] % 1).any()] or indices
    if len(indices) == 3 and indices[2] - indices[0] == 2:
        return ColumnLayout(tuple(indices), requires_gravity=len(candidates) > 4)
    if len(indices) % 3:
        raise create_columns_error(log_name)
    triples = [tuple(indices[start_index : start_index + 3]) for start_index in range(0, len(indices), 3)]
    return ColumnLayout(_select_gravity_triple(triples, candidates, log_name), requires_gravity=True)


def _select_gravity_triple(triples: list[tuple[int, ...]], numeric: _NumericColumns, log_name: str) -> tuple[int, ...]:
    """The only one of `triples` whose mean is gravity, in the first of UNITS in which any is."""
    magnitudes = [np.linalg.norm([numeric[index].mean() for index in axes]) for axes in triples]
    for factor in UNITS.values():
        matches = [
            axes
            for axes, magnitude in zip(triples, magnitudes, strict=True)
            if SAMPLE_GRAVITY_RANGE_G[0] < magnitude * factor / UNITS["g"] < SAMPLE_GRAVITY_RANGE_G[1]
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            break
    raise create_columns_error(log_name)


def _check_quantity(quantity: str, log_name: str, allows_any_sensor: bool) -> str:
    """Reject other sensors. An empty `quantity` is taken from a one-word file name, such as Gyroscope.csv."""
    if not quantity and re.fullmatch(r"[a-z]{4,}", stem := PurePath(log_name).stem.lower()):
        quantity = "" if "acc" in stem else classify_quantity(stem).replace("linear", "").replace("total", "")
    if quantity not in ACCELERATION_QUANTITIES and not allows_any_sensor:
        source = "the gravity sensor" if quantity == "gravity" else quantity
        raise PiyingError(f"{log_name} is from {source}, not an accelerometer: export the acceleration, with gravity.")
    return quantity


def _parse_column_selection(selected_columns: str, headings: Sequence[str], log_name: str) -> list[int]:
    """The column indices for `selected_columns`: three or four headings, or numbers from 1, separated by commas."""
    index_by_token = {str(index + 1): index for index in range(len(headings))}
    index_by_token |= {heading: index for index, heading in enumerate(headings) if heading}
    tokens = [normalize_heading(token) for token in selected_columns.split(",")]
    if unknown_tokens := [token for token in tokens if token not in index_by_token]:
        raise PiyingError(f'{log_name} has no column "{unknown_tokens[0]}".')
    indices = [index_by_token[token] for token in tokens]
    if len(indices) not in (3, 4) or len(set(indices)) < len(indices):
        raise PiyingError(
            f"{format_setting_name('Columns')} must name different columns as x,y,z or time,x,y,z, "
            f'not "{selected_columns}".'
        )
    return indices

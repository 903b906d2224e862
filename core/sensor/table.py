"""Lines of delimited text to rows of samples. The separator, header and column layout are detected."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from .cell_parsing import MAX_MAGNITUDE, detect_decimal_commas, normalize_name, parse_number, parse_numbers
from .clock_parsing import ClockParser, is_clock
from .columns import ColumnLayout, detect_column_layout
from .headings import has_axis_headings

SEPARATORS = ";\t|, "  # in order of preference: the later ones also occur inside numbers
MIN_SEPARATOR_SCORE_RATIO = 0.8  # of the best count of data rows, at which a preferred separator still wins
AXIS_COUNT = 3  # a data row has at least this many numbers
MIN_ROW_COUNT = 3  # fewer rows of a table, person or sensor are outliers, such as a row of totals
SAMPLE_ROW_COUNT = 40  # consecutive data rows, from which the layout is detected
MAX_HEAD_LINE_COUNT = 400  # that are searched for those rows
MAX_HEADER_ROW_COUNT = 4  # above the data, that are searched for headings
LINE_PREFIX_LENGTH = 200  # characters that are examined to distinguish data from text
MIN_DIGIT_RATIO = 1 / 3  # of digits to letters in a data line
MAX_LINE_LENGTH = 10_000
BLANK_CELLS = {"", "nan", "na", "n/a", "null", "none", "-"}
_Columns = list[tuple[str, ...]]  # the cells of each column


@dataclass(frozen=True, eq=False)
class Rows:
    """Parsed columns. A value is NaN or empty where the cell is unreadable or the table has no such column."""

    timestamps: Array  # [row_count], in the file's unit
    values: Array  # [row_count, 3], in the file's unit
    gravity: Array  # [row_count, 3 or 0], in the file's unit
    person: Array  # [row_count], str
    activity: Array  # [row_count], str
    sensor: Array  # [row_count], str
    is_unreadable: Array  # [row_count], bool: the time or an axis is neither a number nor blank

    def __len__(self) -> int:
        return len(self.timestamps)

    def __getitem__(self, selection: Array | slice) -> "Rows":
        if isinstance(selection, np.ndarray) and selection.dtype == bool and selection.all():
            return self  # a copy costs 90 bytes a row
        return Rows(*(column[selection] for column in vars(self).values()))

    @property
    def has_values(self) -> Array:
        """[row_count], bool: all three axes are numbers."""
        return np.isfinite(self.values).all(axis=1)

    @property
    def people(self) -> list[str]:
        """The names in `person` that have at least MIN_ROW_COUNT rows."""
        row_counts = Counter(self.person[np.isfinite(self.values[:, 0])])
        return [person for person, row_count in row_counts.items() if person and row_count >= MIN_ROW_COUNT]

    @staticmethod
    def concatenate(parts: Sequence["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class TableReader:
    """Consumes `lines` lazily, so they may come from a stream. The constructor reads only the sample rows."""

    name: str
    layout: ColumnLayout

    def __init__(
        self, lines: Iterable[str], name: str, selected_columns: str = "", allows_any_sensor: bool = False
    ) -> None:
        """`selected_columns` is `LogSettings.columns`. Set `allows_any_sensor` to read a table of gravity."""
        self.name = name
        self._clock_parser, self._elapsed_ticks = ClockParser(), 0.0
        lines = iter(lines)
        head_lines = _read_head_lines(lines)
        separator = _detect_separator(head_lines)
        try:
            data_rows = self._parse_head(list(_split_lines(head_lines, separator)), selected_columns, allows_any_sensor)
        except PiyingError as error:
            if any(map(_has_wrong_encoding, head_lines)):
                raise PiyingError(f'{name} is not in the UTF-8 encoding: save it as "CSV UTF-8".') from error
            raise
        self._rows = chain(data_rows, _split_lines(lines, separator))

    def read_rows(self, max_row_count: int) -> Rows | None:
        """The next rows, or None at the end of the table."""
        if not (rows := list(islice(self._rows, max_row_count))):
            return None
        columns, layout = self._transpose_rows(rows), self.layout
        timestamps, values = self._parse_timestamps(columns), self._parse_values(columns, layout.axes)
        person, activity, sensor = (
            _parse_names(columns, index) for index in (layout.person, layout.activity, layout.sensor)
        )
        is_unreadable = self._find_unreadable_rows(columns, timestamps, values)
        gravity = self._parse_values(columns, layout.gravity)
        return Rows(timestamps, values, gravity, person, activity, sensor, is_unreadable)

    def _parse_head(self, rows: list[list[str]], selected_columns: str, allows_any_sensor: bool) -> list[list[str]]:
        """Detect the layout from the table's first `rows`, and return those below the header."""
        number_counts = np.array([_count_numbers(row) for row in rows], int)
        is_data = number_counts >= AXIS_COUNT
        if is_data.sum() < MIN_ROW_COUNT:
            raise PiyingError(
                f"{self.name} has no rows of x, y and z numbers: export the acceleration as CSV, in UTF-8."
            )
        # A title can contain numbers too, so the data starts at the first row that lacks at most one.
        start_index = int(np.argmax(number_counts >= max(AXIS_COUNT, np.median(number_counts[is_data]) - 1)))
        sample_rows = [rows[index] for index in range(start_index, len(rows)) if is_data[index]]
        text_rows = [rows[index] for index in range(start_index) if number_counts[index] < 2]

        self._column_count = int(np.median([len(row) for row in sample_rows]))
        sample_columns = self._transpose_rows(sample_rows)
        self._decimal_commas = detect_decimal_commas(sample_columns)
        header = _merge_header_rows(text_rows, self._column_count)
        self.layout = detect_column_layout(
            header, sample_columns, self._decimal_commas, selected_columns, self.name, allows_any_sensor
        )
        return rows[start_index:]

    def _transpose_rows(self, rows: Sequence[Sequence[str]]) -> _Columns:
        """Rows are truncated, or padded with empty cells, to the table's column count."""
        if set(map(len, rows)) == {self._column_count}:  # slicing one flat tuple is faster than zipping the rows
            cells = tuple(chain.from_iterable(rows))
            return [cells[index :: self._column_count] for index in range(self._column_count)]
        columns = list(islice(zip_longest(*rows, fillvalue=""), self._column_count))
        return columns + [("",) * len(rows)] * (self._column_count - len(columns))

    def _parse_values(self, columns: _Columns, column_indices: Sequence[int]) -> Array:
        """[row_count, len(column_indices)]"""
        values = np.array([parse_numbers(columns[index], self._decimal_commas[index]) for index in column_indices])
        values = values.reshape(-1, len(columns[0]))
        return np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan).T

    def _parse_timestamps(self, columns: _Columns) -> Array:
        layout = self.layout
        if layout.time is None:
            return np.full(len(columns[0]), np.nan)
        if layout.date is not None:
            dated_cells = zip(columns[layout.date], columns[layout.time], strict=True)
            return self._clock_parser.parse_cells([f"{date} {time}" for date, time in dated_cells])
        if layout.has_clock_times:
            return self._clock_parser.parse_cells(columns[layout.time])
        ticks = self._parse_values(columns, [layout.time])[:, 0]
        if not layout.has_time_steps:
            return ticks
        cumulative_ticks = self._elapsed_ticks + np.nan_to_num(ticks).cumsum()
        self._elapsed_ticks = float(cumulative_ticks[-1])
        return np.where(np.isnan(ticks), np.nan, cumulative_ticks)

    def _find_unreadable_rows(self, columns: _Columns, timestamps: Array, values: Array) -> Array:
        """`Rows.is_unreadable`. A row whose axes are all blank belongs to another sensor, unless its time is text."""
        time_indices = () if self.layout.time is None else (self.layout.time,)
        lacks_time = np.isnan(timestamps) & bool(time_indices)
        is_unreadable = lacks_time | np.isnan(values).any(axis=1)
        for row_index in np.flatnonzero(is_unreadable):
            column_indices = self.layout.axes + (time_indices if lacks_time[row_index] else ())
            cells = (columns[column_index][row_index] for column_index in column_indices)
            is_unreadable[row_index] = any(cell.strip().lower() not in BLANK_CELLS for cell in cells)
        return is_unreadable


def _parse_names(columns: _Columns, column_index: int | None) -> Array:
    """[row_count] of normalized names. Equal cells share one string object, to save memory."""
    if column_index is None:
        return np.full(len(columns[0]), "", object)
    cells = columns[column_index]
    name_by_cell = {cell: normalize_name(cell) for cell in set(cells)}
    if len(name_by_cell) == 1:
        return np.array([*name_by_cell.values()], object).repeat(len(cells))
    return np.array(list(map(name_by_cell.get, cells)), object)


def _read_head_lines(lines: Iterator[str]) -> list[str]:
    """The non-blank lines up to the end of the first SAMPLE_ROW_COUNT consecutive data lines."""
    head_lines, data_line_count = [], 0
    for line in islice(filter(str.strip, lines), MAX_HEAD_LINE_COUNT):
        head_lines.append(line)
        prefix = line[:LINE_PREFIX_LENGTH]
        is_data = sum(map(str.isdigit, prefix)) > MIN_DIGIT_RATIO * sum(map(str.isalpha, prefix))
        data_line_count = data_line_count + 1 if is_data else 0
        if data_line_count == SAMPLE_ROW_COUNT:
            break
    return head_lines


def _has_wrong_encoding(line: str) -> bool:
    """Whether `line` failed to decode as UTF-8, or has the null bytes of UTF-16."""
    return "\N{REPLACEMENT CHARACTER}" in line or line.count("\0") > len(line) / 4


def _detect_separator(lines: Sequence[str]) -> str:
    scores = {
        separator: sum(_count_numbers(row) >= AXIS_COUNT for row in _split_lines(lines, separator))
        for separator in SEPARATORS
    }
    min_score = MIN_SEPARATOR_SCORE_RATIO * max(scores.values())
    return next(separator for separator, score in scores.items() if score >= min_score)


def _split_lines(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Parse each line independently, so that an unmatched quote corrupts one row and not the rest of the file."""
    # WISDM terminates its comma-separated rows with a semicolon, and some of its lines have several rows.
    delimiter, terminators = separator.strip(" ") or None, "\r\n;" if separator == "," else "\r\n"
    for line in lines:
        if len(line := line.rstrip(terminators)) > MAX_LINE_LENGTH:
            continue
        if '"' in line:
            yield next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True))
        elif separator == "," and ";" in line:
            yield from (row.split(",") for row in line.split(";") if row.strip())
        elif line and not line.isspace():
            yield line.split(delimiter)


def _count_numbers(row: Sequence[str]) -> int:
    """The number of cells that are clock times, or finite numbers with either decimal separator."""
    return sum(
        is_clock(cell) or bool(np.isfinite(parse_number(cell, "," in cell)) or np.isfinite(parse_number(cell, False)))
        for cell in row
    )


def _merge_header_rows(text_rows: Sequence[Sequence[str]], column_count: int) -> list[str]:
    """`column_count` headings from the `text_rows` above the data. A second row, of units or groups, is merged in."""
    min_cell_count = min(column_count - 1, AXIS_COUNT)
    rows = [
        row for row in text_rows[-MAX_HEADER_ROW_COUNT:] if len(row) >= min_cell_count and any(map(str.strip, row[1:]))
    ]
    axis_row_indices = [index for index, row in enumerate(rows) if has_axis_headings(row)]
    if axis_row_indices:
        rows = rows[axis_row_indices[-1] :][:2]
    else:
        rows = rows[-2:] if rows and sum(map(bool, rows[-1])) >= AXIS_COUNT else []
    header = [" ".join(filter(None, map(str.strip, cells))) for cells in zip_longest(*rows, fillvalue="")]
    if axis_row_indices and not has_axis_headings(header):
        header = list(rows[0])
    return (header + [""] * column_count)[:column_count]

"""Label files: segments as JSON or CSV, with times in seconds."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import PiyingError
from ..files import check_input_file, write_atomically
from ..motion import Segment
from .label_set import LABEL_FILE_SUFFIXES
from .overlay import MIN_SEGMENT_LENGTH

MAX_FILE_SIZE_BYTES, MAX_SEGMENT_COUNT, MAX_TIME_S = 10_000_000, 20_000, 86_400
FIELDS = ("start", "end", "label", "confidence")
_TIME_FIELDS, _REQUIRED_FIELDS = FIELDS[:2], FIELDS[:3]
_CSV_DELIMITERS = ",;\t|"
# A spreadsheet would evaluate such a cell. Writing escapes it with one more apostrophe, which reading removes.
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_HEADER_PATTERN = re.compile(
    r"(start|end|label|confidence)([\s_]*time)?([\s_]*[(\[]?(s|sec|secs|seconds)[)\]]?)?", re.IGNORECASE
)
_TIME_PATTERN = re.compile(r"(?:(?:(\d+):)?(\d+):)?([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*s?", re.IGNORECASE)
# Matches only where the separator cannot be a decimal mark.
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d)(\s(?=\d{3}\b)|,(?=\d{3}\.)|\.(?=\d{3},))")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}\s*s?")  # 1,300 is 1.3 or 1300


class _Row(NamedTuple):
    location: str  # for error messages: "line 3" or "item 2"
    values: dict[str, Any]  # by field name


def write_labels(segments: Iterable[Segment], path: Path) -> None:
    """Write `segments` in the format that the suffix of `path` selects."""
    _check_format(path)
    rows = [
        (round(segment.start, 4), round(segment.end, 4), segment.label, round(segment.confidence, 3))
        for segment in segments
    ]
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".json":
            records = [dict(zip(FIELDS, row, strict=True)) for row in rows]
            temporary_path.write_text(json.dumps(records, indent=1, ensure_ascii=False) + "\n", "utf-8")
            return
        # Excel needs a byte-order mark to read UTF-8, but some parsers reject one: write it only for non-ASCII labels.
        encoding = "utf-8" if all(label.isascii() for _, _, label, _ in rows) else "utf-8-sig"
        escaped_rows = [(start, end, _escape_formula(label), confidence) for start, end, label, confidence in rows]
        with temporary_path.open("w", newline="", encoding=encoding) as file:
            csv.writer(file).writerows([FIELDS, *escaped_rows])


def read_labels(path: Path) -> tuple[Segment, ...]:
    """The segments in `path`, sorted by start. Overlapping segments raise `PiyingError`."""
    _check_format(path)
    check_input_file(path, MAX_FILE_SIZE_BYTES)
    try:
        text = path.read_text("utf-8-sig")
        return _parse_segments(
            list(_parse_json_rows(text) if path.suffix.lower() == ".json" else _parse_csv_rows(text))
        )
    except UnicodeDecodeError as error:
        raise PiyingError(f"{path.name} is not UTF-8 text: save it as UTF-8.") from error
    except (ValueError, OSError, RecursionError, csv.Error) as error:
        raise PiyingError(f"{path.name} cannot be read as labels: {error}.") from error


def _check_format(path: Path) -> None:
    if path.suffix.lower() not in LABEL_FILE_SUFFIXES:
        raise PiyingError(f"{path.name} must end in {' or '.join(LABEL_FILE_SUFFIXES)}.")


def _escape_formula(label: str) -> str:
    return "'" + label if _FORMULA_PATTERN.match(label) else label


def _parse_json_rows(text: str) -> Iterator[_Row]:
    records = json.loads(text)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ValueError("it is not a list of objects with start, end and label")
    for item_number, record in enumerate(records, 1):
        yield _Row(f"item {item_number}", {_parse_field_name(key): value for key, value in record.items()})


def _parse_csv_rows(text: str) -> Iterator[_Row]:
    """The delimiter is the first one with which some row is a valid header. Rows before the header are skipped."""
    for delimiter in _CSV_DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        candidate_headers = ([_parse_field_name(cell) for cell in cells] for cells in reader)
        if header := next((names for names in candidate_headers if set(_REQUIRED_FIELDS) <= set(names)), None):
            break
    else:
        raise ValueError("no row names the columns start, end and label (times in seconds)")
    if duplicate_fields := [field for field in FIELDS if header.count(field) > 1]:
        raise ValueError(f"two columns are named {duplicate_fields[0]}")
    for cells in reader:
        is_blank = not "".join(cells).strip()
        if is_blank or cells[0].startswith("# ") or [_parse_field_name(cell) for cell in cells] == header:
            continue
        if "".join(cells[len(header) :]).strip():
            raise ValueError(f"line {reader.line_num} has more cells than the header")
        values = dict(zip(header, cells, strict=False))
        if (label := values.get("label", "")).startswith("'") and _FORMULA_PATTERN.match(label):
            values["label"] = label[1:]
        yield _Row(f"line {reader.line_num}", values)


def _parse_field_name(column_name: str) -> str:
    """The one of `FIELDS` that `column_name` denotes, or an empty string."""
    match = _HEADER_PATTERN.fullmatch(column_name.strip())
    return match[1].lower() if match else ""


def _parse_segments(rows: list[_Row]) -> tuple[Segment, ...]:
    if len(rows) > MAX_SEGMENT_COUNT:
        raise ValueError(f"it holds {len(rows):,} segments, past the limit of {MAX_SEGMENT_COUNT:,}")
    decimal_mark = _find_decimal_mark(rows)
    entries = [(_parse_segment(row, decimal_mark), row.location) for row in rows]
    entries.sort(key=lambda entry: entry[0].start)
    for (previous_segment, previous_location), (segment, location) in pairwise(entries):
        if segment.start < previous_segment.end - MIN_SEGMENT_LENGTH:
            raise ValueError(f"{location} starts before {previous_location} ends")
    return tuple(segment for segment, _ in entries)


def _find_decimal_mark(rows: list[_Row]) -> str:
    """The decimal mark of the unambiguous numbers in `rows`, or an empty string if they have none or both."""
    cells = [str(row.values.get(field)).strip() for row in rows for field in (*_TIME_FIELDS, "confidence")]
    marks = {re.sub(r"[^.,]", "", cell)[-1:] for cell in cells if not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell)} - {""}
    return marks.pop() if len(marks) == 1 else ""


def _resolve_separator(value: object, decimal_mark: str, field: str, location: str) -> object:
    """`value` without its thousands separator, if it is text such as 1,300 and the mark is not `decimal_mark`."""
    if not isinstance(value, str) or not (match := _AMBIGUOUS_NUMBER_PATTERN.fullmatch(value.strip())):
        return value
    if match[1] == "," and not decimal_mark:
        decimal, integer = match[0].replace(",", "."), match[0].replace(",", "")
        raise ValueError(f"the {field} of {location} is {match[0]}, which is ambiguous: write {decimal} or {integer}")
    return value if match[1] == (decimal_mark or ".") else value.replace(match[1], "")


def _parse_segment(row: _Row, decimal_mark: str) -> Segment:
    location = row.location
    values = row.values | {
        field: _resolve_separator(row.values.get(field), decimal_mark, field, location) for field in _TIME_FIELDS
    }
    texts = {field: "" if values.get(field) is None else str(values[field]).strip("\0").strip() for field in FIELDS}
    if missing_fields := [field for field in _REQUIRED_FIELDS if not texts[field]]:
        raise ValueError(f"{location} has no {missing_fields[0]}")
    start, end = (_parse_number(texts[field], field, location, MAX_TIME_S) for field in _TIME_FIELDS)
    if end <= start:
        raise ValueError(f"{location} ends at {end:g} s, not after its start at {start:g} s")
    confidence_text = texts["confidence"] or "1"
    full_scale = 100 if confidence_text.endswith("%") else 1
    confidence = _parse_number(confidence_text.removesuffix("%"), "confidence", location, full_scale) / full_scale
    return Segment(start, end, " ".join(texts["label"].split()), max(0, confidence))


def _parse_number(text: str, field: str, location: str, max_magnitude: float) -> float:
    """Parse a number with a decimal point or comma, or a time as [hours:]minutes:seconds."""
    value = math.nan
    if match := _TIME_PATTERN.fullmatch(_THOUSANDS_SEPARATOR_PATTERN.sub("", unicodedata.normalize("NFKC", text))):
        hours, minutes, seconds = match.groups("0")
        with suppress(ValueError, OverflowError):
            value = 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    if not abs(value) <= max_magnitude:  # also rejects NaN
        raise ValueError(f"the {field} of {location} is {text[:40]!r}, not a number up to {max_magnitude:,}")
    return value

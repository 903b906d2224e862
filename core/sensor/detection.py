"""Whether a file with a log's suffix is a log, from its first bytes. Imports no numpy, so a directory scan is fast."""

import re
import zipfile
import zlib
from itertools import islice
from pathlib import Path

from ..errors import PiyingError
from .settings import LOG_SUFFIXES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from .workbooks import list_sheet_names, read_sheet_lines

HEAD_SIZE_BYTES = 65_536
MIN_NUMERIC_ROW_COUNT = 3
MIN_NUMERIC_ROW_FRACTION = 0.1  # of the lines; the rest may be a preamble
# Limits on what is examined:
MAX_MEMBER_COUNT = 100  # of a zip
MAX_LINE_COUNT = 400
MAX_LINE_LENGTH = 2000
MAX_HEADER_LINE_COUNT = 5
MAX_HEADING_WORD_COUNT = 5
MAX_CELL_COUNT = 500  # of one line
# The reader reports the cause of these, so a file that raises one counts as a log.
_READ_ERRORS = (PiyingError, OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_NUMERIC_CELL = re.compile(rb"[-+(]?\d*[.:]?\d[-+\d.:eE)]*")
_SENSOR_NAME = rb"acc(el|[_ .]?[xyz]\b)|g-?force|gyro"
_AXIS_LETTER = re.compile(rb"(?<![a-z])[xyz](?![a-z])|[xyz](?= ?[(\[]|$)|^[xyz]")
_LABEL_HEADINGS = (b"start", b"end", b"label")


def has_log_content(path: Path) -> bool:
    """True for a sensor log, also a damaged or unreadable one. False for notes, settings, reports and label files."""
    suffix = path.suffix.lower()
    if suffix not in LOG_SUFFIXES or path.is_dir():
        return False
    try:
        if suffix == ".zip":
            return _has_log_member(path)
        if suffix in WORKBOOK_SUFFIXES:
            return _has_log_sheet(path)
        with path.open("rb") as file:
            return _is_log_head(file.read(HEAD_SIZE_BYTES), suffix)
    except _READ_ERRORS:
        return True


def _has_log_member(zip_path: Path) -> bool:
    with zipfile.ZipFile(zip_path) as archive:
        member_names = [name for name in archive.namelist() if name.lower().endswith(TEXT_SUFFIXES)]
        for member_name in member_names[:MAX_MEMBER_COUNT]:
            with archive.open(member_name) as member:
                if _is_log_table(member.read(HEAD_SIZE_BYTES)):
                    return True
    return False


def _has_log_sheet(workbook_path: Path) -> bool:
    return any(
        _is_log_table("\n".join(islice(read_sheet_lines(workbook_path, sheet_name), MAX_LINE_COUNT)).encode())
        for sheet_name in list_sheet_names(workbook_path)
    )


def _is_log_head(head: bytes, suffix: str) -> bool:
    """An empty or binary .csv or .tsv file counts as a damaged log."""
    if suffix == ".json":
        return _is_log_json(head)
    if suffix == ".mat":
        return head.startswith(b"MATLAB")
    return _is_log_table(head) or (suffix != ".txt" and not _is_text(head))


def _is_text(head: bytes) -> bool:
    return bool(head.strip()) and b"\0" not in head


def _is_log_json(head: bytes) -> bool:
    """A list of records that name a sensor or an axis."""
    keys = set(re.findall(rb'"([^"\\]{1,40})"\s*:', head.replace(b"\0", b"").lower()))
    is_list = head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"[")
    has_axes = {b"x", b"y", b"z"} <= keys and any(b"time" in key for key in keys)
    return is_list and (b"sensor" in keys or has_axes or any(re.search(_SENSOR_NAME, key) for key in keys))


def _is_log_table(head: bytes) -> bool:
    """Rows of numbers, or a header that names three axes. A label file has other headings."""
    lines = [line[:MAX_LINE_LENGTH].lower() for line in head.replace(b"\0", b"").splitlines() if line.strip()]
    lines = lines[:MAX_LINE_COUNT]
    rows = (re.split(rb"[,;\t|]", line) for line in lines[:MAX_HEADER_LINE_COUNT] if not line.rstrip().endswith(b"."))
    headings = [cell.strip(b' "') for cell in next((cells for cells in rows if len(cells) >= 3), [])]
    matches = [_AXIS_LETTER.search(heading) for heading in headings if len(heading.split()) <= MAX_HEADING_WORD_COUNT]
    if len({match[0] for match in matches if match}) == 3:
        return True
    if all(any(word in heading for heading in headings) for word in _LABEL_HEADINGS):
        return False
    return sum(map(_is_numeric_row, lines)) >= max(MIN_NUMERIC_ROW_COUNT, MIN_NUMERIC_ROW_FRACTION * len(lines))


def _is_numeric_row(line: bytes) -> bool:
    cells = [cell for cell in re.split(rb"[,;|\s\"]+", line)[:MAX_CELL_COUNT] if cell]
    number_count = sum(
        _NUMERIC_CELL.fullmatch(cell.replace("\N{MINUS SIGN}".encode(), b"-")) is not None for cell in cells
    )
    return number_count >= max(3, len(cells) / 2)

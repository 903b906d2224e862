"""The sheets of an Excel file as tab-separated lines. phyphox exports one sheet for each sensor."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import PiyingError

MAX_CELL_COUNT = 30_000_000  # calamine allocates a sheet's whole rectangle, at 32 bytes a cell
MAX_UNPACKED_SIZE_BYTES = 1_000_000_000
SHEET_HEAD_SIZE_BYTES = 4096  # the dimension element precedes a sheet's data
_DIMENSION = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def list_sheet_names(path: Path) -> list[str]:
    from python_calamine import CalamineWorkbook

    with _convert_errors(path):
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            return workbook.sheet_names


def read_sheet_lines(path: Path, sheet_name: str) -> Iterator[str]:
    from python_calamine import CalamineWorkbook

    with _convert_errors(path):
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
        if sheet.height:
            for row in sheet.iter_rows():
                yield "\t".join(map(format_cell, row))


def format_cell(value: object) -> str:
    """`value` as text that contains no tab, line break or quote."""
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    if type(value) is datetime.date:  # calamine returns midnight as a date
        return f"{value} 00:00:00"
    return " ".join(str(value).replace('"', "").split()) if value is not None else ""


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):  # the .xls format limits a sheet to 65,536 rows of 256 cells
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_SIZE_BYTES:
            raise PiyingError(f"{path.name} unpacks to more than the limit of {MAX_UNPACKED_SIZE_BYTES // 10**6} MB.")
        for member_name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(member_name) as member:
                match = _DIMENSION.search(member.read(SHEET_HEAD_SIZE_BYTES))
            if match:
                column_count = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(match[1][::-1]))
                if column_count * int(match[2]) > MAX_CELL_COUNT:
                    raise PiyingError(f"{path.name} has a sheet past the limit of {MAX_CELL_COUNT:,} cells.")


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PiyingError:
        raise
    except BaseException as error:
        # A Rust panic arrives as PanicException, which is not an Exception and cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise PiyingError(f"{path.name} cannot be read as an Excel file: {str(error).rstrip('.')}.") from error

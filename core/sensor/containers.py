"""The tables in a log file, directory, zip, workbook or JSON file."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..errors import PiyingError
from ..files import check_input_file
from .json_records import read_record_tables
from .settings import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from .workbooks import list_sheet_names, read_sheet_lines

MAX_LOG_SIZE_BYTES = 500_000_000


@dataclass(frozen=True)
class TableSource:
    name: str  # for messages
    title: str  # the file's stem, the sheet's name or the sensor's name
    read_lines: Callable[[], Iterable[str]]
    is_selected: bool = False  # `path` names this file, not its container


@contextmanager
def open_tables(path: Path) -> Iterator[list[TableSource]]:
    """The tables of `path`. For a text file: that file, and a Gravity.csv in its directory."""

    def describe_members(files: Iterable[Path | zipfile.Path]) -> list[TableSource]:
        return [
            TableSource(f"{path.name}/{file.name}", file.stem, partial(_read_text_lines, file))
            for file in files
            if re.match(r"[^.]", file.name) and file.suffix.lower() in TEXT_SUFFIXES
        ]

    try:
        if path.is_dir():
            yield describe_members(sorted(path.iterdir()))
            return
        check_input_file(path, MAX_LOG_SIZE_BYTES)
        suffix = path.suffix.lower()
        if suffix == ".mat":
            raise PiyingError(
                f"{path.name} is a MATLAB file, whose timetables only MATLAB reads: "
                'save the log there with writetimetable(Acceleration, "log.csv").'
            )
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                if max((member.file_size for member in archive.infolist()), default=0) > MAX_LOG_SIZE_BYTES:
                    raise PiyingError(
                        f"{path.name} unpacks to more than the limit of {MAX_LOG_SIZE_BYTES // 10**6} MB."
                    )
                yield describe_members(zipfile.Path(archive, member) for member in sorted(archive.namelist()))
        elif suffix in WORKBOOK_SUFFIXES:
            yield [
                TableSource(f"{path.name}/{title}", title, partial(read_sheet_lines, path, title))
                for title in list_sheet_names(path)
            ]
        elif suffix == ".json":
            yield [
                TableSource(f"{path.name}/{title}".rstrip("/"), title, lines.__iter__)
                for title, lines in read_record_tables(path).items()
            ]
        else:
            gravity_path = path.with_name("Gravity.csv")
            selected = TableSource(path.name, path.stem, partial(_read_text_lines, path), is_selected=True)
            yield [selected, *describe_members([gravity_path] if gravity_path.is_file() else [])]
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise PiyingError(f"{path.name} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def _read_text_lines(file: Path | zipfile.Path) -> Iterator[str]:
    if isinstance(file, Path):
        check_input_file(file, MAX_LOG_SIZE_BYTES)
    with io.TextIOWrapper(file.open("rb"), "utf-8-sig", errors="replace") as lines:
        yield from lines

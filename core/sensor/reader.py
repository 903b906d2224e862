"""Reads a `SensorLog` from a file, directory, zip or workbook, as phone apps export them."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from ..errors import PiyingError
from .cell_parsing import normalize_name
from .columns import ColumnLayout
from .containers import TableSource, open_tables
from .log import SensorLog, create_log
from .sensors import attach_gravity, select_accelerometer
from .settings import LogSettings, format_setting_name
from .table import Rows, TableReader

CHUNK_ROW_COUNT = 512  # 2048 measured 20% slower
MAX_LISTED_PERSON_COUNT = 60  # in an error message
PERSON_IGNORED = "{} has no column of people, so Person (--person) does not apply to it."
_ACCELERATION_TITLE_PATTERNS = (r"total", r"^accelerometer$", r"acc", r"raw")  # in order of preference
_METADATA_TITLE = re.compile(r"meta|annot|device|time|gravity", re.I)
_LINEAR_TITLE = re.compile(r"accelerometer|linear ?accel\w*", re.I)  # Sensor Logger's Accelerometer has no gravity


def read_log(path: Path, settings: LogSettings | None = None) -> SensorLog:
    """The log at `path`. A file of several people requires `settings.person`."""
    return next(iter(_read_best_table(path, settings or LogSettings(), allows_several_people=False).values()))


def read_logs_by_person(path: Path, settings: LogSettings | None = None) -> dict[str, SensorLog]:
    """The log of each person at `path`. The key is "" if the table has no person column."""
    return _read_best_table(path, settings or LogSettings(), allows_several_people=True)


def _read_best_table(path: Path, settings: LogSettings, allows_several_people: bool) -> dict[str, SensorLog]:
    """The logs of the first table that includes gravity, or else of the first that can be read."""
    logs_without_gravity, errors = None, []
    with open_tables(path) as sources:
        gravity_source = next((source for source in sources if source.title.lower() == "gravity"), None)
        for source in [source for source in sources if source.is_selected] or _rank_tables(sources, path.name):
            try:
                rows, layout = _read_rows(source, settings.columns)
                if gravity_source and not layout.gravity and _LINEAR_TITLE.fullmatch(source.title):
                    with suppress(PiyingError):  # the log is then reported as having no gravity
                        rows = attach_gravity(rows, _read_rows(gravity_source, "", allows_any_sensor=True)[0])
                logs = _create_logs_by_person(rows, layout, settings, source.name, allows_several_people)
            except PiyingError as error:
                errors.append(error)
                continue
            if next(iter(logs.values())).has_gravity:
                return logs
            logs_without_gravity = logs_without_gravity or logs
    if not logs_without_gravity:
        raise errors[0]
    return logs_without_gravity


def _rank_tables(sources: list[TableSource], container_name: str) -> list[TableSource]:
    """The `sources` that may hold acceleration, best first: by their titles, or else by their contents."""
    matches_by_pattern = [
        [source for source in sources if re.search(pattern, source.title, re.I)]
        for pattern in _ACCELERATION_TITLE_PATTERNS
    ]
    if candidates := next(filter(None, matches_by_pattern), None):
        if len({source.title for source in candidates}) == len(candidates):
            return list(dict.fromkeys(source for matches in matches_by_pattern for source in matches))
    else:
        other_sources = [source for source in sources if not _METADATA_TITLE.match(source.title)]
        if not other_sources:
            raise PiyingError(
                f"{container_name} holds no table of acceleration: export a recording of the accelerometer."
            )
        # If none has acceleration, reading the first raises the error that names the cause.
        candidates = [source for source in other_sources if _has_acceleration(source)] or other_sources[:1]
        if len(candidates) == 1:
            return candidates
    raise PiyingError(f"{container_name} holds {len(candidates)} recordings: pick the file of one.")


def _has_acceleration(source: TableSource) -> bool:
    try:
        TableReader(source.read_lines(), source.name)
    except PiyingError:
        return False
    return True


def _read_rows(
    source: TableSource, selected_columns: str, allows_any_sensor: bool = False
) -> tuple[Rows, ColumnLayout]:
    reader = TableReader(source.read_lines(), source.name, selected_columns, allows_any_sensor)
    rows = Rows.concatenate(list(iter(lambda: reader.read_rows(CHUNK_ROW_COUNT), None)))
    if reader.layout.sensor is None:
        return rows, reader.layout
    return select_accelerometer(rows, source.name, use_gravity_rows=True), reader.layout


def _create_logs_by_person(
    rows: Rows, layout: ColumnLayout, settings: LogSettings, log_name: str, allows_several_people: bool
) -> dict[str, SensorLog]:
    people = rows.people if layout.person is not None else []
    if not people:
        if settings.person:
            logging.getLogger(__name__).warning(PERSON_IGNORED.format(log_name))
        return {"": create_log(rows, layout, settings, log_name)}
    person_list = ", ".join(sorted(people, key=lambda person: (len(person), person))[:MAX_LISTED_PERSON_COUNT])
    if settings.person:
        people = [person for person in people if person.lower() == normalize_name(settings.person).lower()]
        if not people:
            raise PiyingError(f"{log_name} has no person {settings.person}, only {person_list}.")
    elif len(people) > 1 and not allows_several_people:
        raise PiyingError(
            f"{log_name} holds {len(people)} people: choose one of {person_list} in {format_setting_name('Person')}."
        )
    return {person: create_log(rows[rows.person == person], layout, settings, log_name) for person in people}

"""JSON records as tab-separated lines. Sensor Logger exports one list with the records of all its sensors."""

import json
from pathlib import Path
from typing import Any

from ..errors import PiyingError
from .workbooks import format_cell

SENSOR_KEYS = ("sensor", "name")  # in Sensor Logger's export, and in its HTTP messages
MIN_FIELD_COUNT, MAX_FIELD_COUNT = 4, 200  # of a record; the minimum is a time and three axes


def read_record_tables(path: Path) -> dict[str, list[str]]:
    """The header and the rows of each sensor, by its name; under "" for records that name no sensor."""
    tables: dict[str, list[str]] = {}
    field_names: dict[str, list[str]] = {}

    def append_record(record: dict[str, Any]) -> None:
        sensor_name = next((format_cell(record.pop(key)) for key in SENSOR_KEYS if key in record), "")
        if sensor_name not in tables:
            field_names[sensor_name] = list(record)[:MAX_FIELD_COUNT]
            tables[sensor_name] = ["\t".join(map(format_cell, field_names[sensor_name]))]
        tables[sensor_name].append("\t".join(format_cell(record.get(field)) for field in field_names[sensor_name]))

    def consume_object(fields: dict[str, Any]) -> dict[str, Any] | None:
        """Records become lines while the text is parsed, since a list of all their dictionaries is 4 times as large."""
        record = _flatten_fields(fields)
        if len(record) < MIN_FIELD_COUNT or not any("time" in key.lower() for key in fields):
            return record
        append_record(record)
        return None

    try:
        document = json.loads(path.read_bytes(), object_hook=consume_object)
    except (ValueError, RecursionError) as error:
        raise PiyingError(f"{path.name} cannot be read as JSON: {error}.") from error
    for record in document if isinstance(document, list) else ():
        if isinstance(record, dict):
            append_record(record)
    return {sensor_name: lines for sensor_name, lines in tables.items() if len(lines) > 2}


def _flatten_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Nested objects, which are already flat, become fields named `outer.inner`. Lists are omitted."""
    record: dict[str, Any] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            record |= {f"{key}.{inner_key}": inner_value for inner_key, inner_value in value.items()}
        elif not isinstance(value, list):
            record[key] = value
    return record

"""Dates and times of day to seconds. A cell that is not a clock time parses as NaN."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..arrays import Array

DAY_S = 86_400
MAX_TIMESTAMP_LENGTH = 80
_CLOCK = re.compile(
    r"(.*?)(?<!\d)(\d\d?):(\d\d):(\d\d)(?:[.,](\d+)|:(\d+))?\s*([ap]m)?\s*(?:z|utc|gmt)?\s*(?:([-+]\d\d):?(\d\d)?)?",
    re.I,
)
_MINUTES_SECONDS = re.compile(r"\s*(\d\d?):(\d\d[.,]\d+)\s*$")  # Excel's default format for a fractional time
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = re.compile(rf"\b({'|'.join(_MONTHS)})[a-z]*", re.I | re.ASCII)
_DATE = re.compile(r"(?<!\d)(\d{1,4})[^\d:]{1,2}(\d\d?)[^\d:]{1,2}(\d{1,4})(?![\d:])")
_FIELD_ORDERS = ((0, 1, 2), (2, 1, 0), (2, 0, 1))  # indices of the year, month and day


def is_clock(cell: str) -> bool:
    return ":" in cell and bool(_CLOCK.match(cell[:MAX_TIMESTAMP_LENGTH]) or _MINUTES_SECONDS.match(cell))


def is_date(cell: str) -> bool:
    return ":" not in cell and bool(_parse_date(cell[:MAX_TIMESTAMP_LENGTH]))


class ClockParser:
    """Parses one column in order. 01/02 is read in the field order that is nearest to the previous row's date."""

    def __init__(self) -> None:
        self._day_numbers: dict[str, int] = {"": 0}
        self._previous_ordinals: dict[int, int] = {}
        self._previous_day_number = 0

    def parse_cells(self, cells: Sequence[str]) -> Array:
        return np.array([self._parse_cell(cell[:MAX_TIMESTAMP_LENGTH]) for cell in cells])

    def _parse_cell(self, cell: str) -> float:
        if not (match := _CLOCK.match(cell)):
            match = _MINUTES_SECONDS.match(cell)
            return int(match[1]) * 60 + float(match[2].replace(",", ".")) if match else np.nan
        date, hours, minutes, seconds, decimals, milliseconds, meridiem, zone_hours, zone_minutes = match.groups("")
        hour = int(hours) % 12 + 12 * (meridiem.lower() == "pm") if meridiem else int(hours)
        zone_s = int(zone_hours) * 3600 + int(zone_hours[0] + (zone_minutes or "0")) * 60 if zone_hours else 0
        second = float(f"{seconds}.{decimals}") + int(milliseconds or 0) / 1000
        if date not in self._day_numbers:
            self._day_numbers[date] = self._count_days(date)
        return self._day_numbers[date] * DAY_S + hour * 3600 + int(minutes) * 60 + second - zone_s

    def _count_days(self, date: str) -> int:
        if not (ordinals := _parse_date(date)):
            return 0
        previous = self._previous_ordinals
        if differences := {order: ordinals[order] - previous[order] for order in ordinals if order in previous}:
            self._previous_day_number += min(differences.values(), key=abs)
        else:
            self._previous_day_number = next(iter(ordinals.values())) - datetime.date(1970, 1, 1).toordinal()
        self._previous_ordinals = ordinals
        return self._previous_day_number


def _parse_date(text: str) -> dict[int, int]:
    """The date's ordinal under each index of `_FIELD_ORDERS` that gives a valid date."""
    match = _DATE.search(_MONTH_NAME.sub(lambda month: str(_MONTHS.index(month[1].casefold()) + 1), text))
    if not match:
        return {}
    ordinals = {}
    for order_index, order in enumerate(_FIELD_ORDERS):
        year, month, day = (match[index + 1] for index in order)
        with suppress(ValueError):
            if len(year) in (2, 4):
                full_year = int(year) + 2000 * (len(year) == 2)
                ordinals[order_index] = datetime.date(full_year, int(month), int(day)).toordinal()
    return ordinals

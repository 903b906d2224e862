"""Text cells to numbers and names. A cell that is not a number parses as NaN."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..arrays import Array

MAX_MAGNITUDE = 1e30  # readers discard larger numbers, which would overflow when squared
AMBIGUOUS_VOTE_WEIGHT = 0.01  # for a cell such as 1,234, whose comma may be a thousands separator
# Groups: an opening parenthesis, the number, and a trailing minus or parenthesis. A unit may follow.
_NUMBER = re.compile(r"(\(?)([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)([-)]?)(?:m/s\^?2|m?g|[mun]?s)?")
_GROUPED_BY_POINTS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_TRANSLATION = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", " ": None, "'": None})


def parse_numbers(cells: Sequence[str], has_decimal_comma: bool) -> Array:
    """`parse_number` for each of `cells`, with a fast path for a column of plain numbers."""
    with suppress(ValueError):
        if not has_decimal_comma:
            return np.fromiter(map(float, cells), float, len(cells))
        if "." not in (text := "\0".join(cells)):
            return np.array(text.replace(",", ".").split("\0"), float).reshape(len(cells))
    return np.array([parse_number(cell, has_decimal_comma) for cell in cells])


def parse_number(cell: str, has_decimal_comma: bool) -> float:
    """Accepts spreadsheet formats too: a unit suffix, thousands separators, and parentheses for a negative number."""
    if not has_decimal_comma:
        with suppress(ValueError):
            return float(cell)
    cell = unicodedata.normalize("NFKC", cell).strip().rstrip(";").lower().translate(_NUMBER_TRANSLATION)
    if has_decimal_comma:
        cell = (cell.replace(".", "") if _GROUPED_BY_POINTS.fullmatch(cell) else cell).replace(",", ".")
    if not (match := _NUMBER.fullmatch(cell.replace(",", ""))):
        return np.nan
    prefix, digits, suffix = match.groups()
    return -float(digits) if prefix or suffix == "-" else float(digits)


def detect_decimal_commas(columns: Sequence[Sequence[str]]) -> list[bool]:
    """Whether each of `columns` has decimal commas. A column with no decisive cell follows the vote of all columns."""
    column_votes = [sum(map(_compute_comma_vote, cells)) for cells in columns]
    return [(vote if abs(vote) >= 1 else sum(column_votes)) > 0 for vote in column_votes]


def _compute_comma_vote(cell: str) -> float:
    """Positive if `cell` suggests a decimal comma, negative for a decimal point, and 0 for neither."""
    separators = re.findall("[.,]", cell)
    if not separators or (np.isnan(parse_number(cell, True)) and np.isnan(parse_number(cell, False))):
        return 0
    is_thousands_separator = separators.count(separators[-1]) > 1
    weight = AMBIGUOUS_VOTE_WEIGHT if _AMBIGUOUS_NUMBER.fullmatch(cell.strip()) else 1
    return weight if (separators[-1] == ",") != is_thousands_separator else -weight


def normalize_name(cell: str) -> str:
    """Normalize the Unicode form and the whitespace of `cell`, and capitalize it unless it has mixed case."""
    text = " ".join(unicodedata.normalize("NFKC", cell).split())
    text = "".join(filter(str.isprintable, text)).strip(" .")
    return text.capitalize() if text.islower() or text.isupper() else text

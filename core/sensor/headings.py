"""The meaning of column headings, as logging apps write them in several languages. Patterns match lower case."""

# ruff: noqa: RUF001 (the patterns contain Cyrillic units)

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

# The quantity that three columns measure, by their heading without the axis letter. The first match applies.
QUANTITY_PATTERNS = {
    "a gyroscope": r"gyr|rotation|angular|rad/s|deg/s|°/s|^[wg]$|giros|гироскоп|рад/с|陀螺|ジャイロ|角速度|자이로",
    "a magnetometer": r"magnet|compass|(^|[^a-z])mag($|[^a-z])|[uμ]t\)|^[bm]$|магнит|мктл|磁|자기",
    "an orientation sensor": r"orient|attitude|quat|euler|^q$",
    "linear": r"lin([eé]a[ril]|_?acc)|user|without|body|линейн|线性|線形|선형",
    "total": r"total|with g|including|uncalibrated|^g[- ]?f(orce)?\b",
    "gravity": r"grav|гравитац|^重力",
    "acceleration": r"acc|^a\b|m/s|\(m?g\)|aceler|beschleun|ускорен|м/с|加速|가속",
}
ACCELERATION_QUANTITIES = ("total", "acceleration", "linear", "")  # in order of preference; "" is unrecognised
UNIT_PATTERNS = {
    "m/s2": r"m/s|m s-2|м/с",
    "mg": r"(^|[^a-z])mg($|[^a-z])",
    "g": r"[(_ ]g(\)|$)|^g[- ]?f|^(motion)?useracc",
}
TIME_UNIT_PATTERNS = {
    "ns": r"nano|(^|[^a-z])ns($|[^a-z])",
    "us": r"micro|(^|[^a-z])[uμ]s($|[^a-z])",
    "ms": r"milli|msec|(^|[^a-z])ms($|[^a-z])",
    "s": r"sec|(^|[^a-z])s($|[^a-z])",
    "min": r"minut|(^|[^a-z])mins?($|[^a-z])|\(мин\)|\(分钟?\)",
    "h": r"hours|\((h|hrs?|hour)\)|_h$",
    "d": r"days|\((d|day)\)",
}
TIME_PATTERN = (
    r"elapsed|time|date|epoch|stamp|clock|interval|^(t|dt|ts|ms|millis|sec(ond)?s?)\b|^d?t_"
    r"|zeit|temps|tiempo|tempo\b|время|时间|時間|時刻|시간"
)
TIME_STEP_PATTERN = r"diff|delta|δ|interval|step|period|previous|since last|^dt\b|^dt_"
NON_TIME_PATTERN = r"dist|count|index|step|seq|sample|frame|packet|\bid\b|latit|longit|altit|heading|angle|temper"
SENSOR_PATTERN = r"^(sensor|capteur|sensore|датчик|传感器|センサー?|센서)[ _-]?(type|name|id)?$"
PERSON_PATTERN = r"^(user|person|subject|participant)[ _-]?(id)?$"
ACTIVITY_PATTERN = r"^(activity|label|class|action)[ _-]?(name|label)?$"
AXIS_LETTER_PATTERN = r"(?<![a-z])[xyz](?![a-z])"
# In order of preference: an isolated letter, a suffix as in "accx", and a prefix as in "xacc".
_AXIS_PATTERNS = [re.compile(pattern) for pattern in (AXIS_LETTER_PATTERN, r"[xyz](?= ?\(|$)", r"^[xyz]")]


def normalize_heading(cell: str) -> str:
    """Lower case, with single spaces, parentheses for brackets, and no comment prefix."""
    text = unicodedata.normalize("NFKC", cell).lower().replace("[", "(").replace("]", ")")
    return " ".join(text.split()).strip("#% ")


def find_matching_columns(headings: Sequence[str], pattern: str) -> list[int]:
    return [index for index, heading in enumerate(headings) if re.search(pattern, heading)]


def find_matching_key(patterns: Mapping[str, str], text: str) -> str:
    """The first key of `patterns` whose pattern occurs in `text`, or an empty string."""
    return next((key for key, pattern in patterns.items() if re.search(pattern, text)), "")


def classify_quantity(sensor_name: str) -> str:
    """A key of QUANTITY_PATTERNS, or an empty string."""
    return find_matching_key(QUANTITY_PATTERNS, sensor_name.lower())


def has_axis_headings(row: Sequence[str]) -> bool:
    return bool(find_axis_triples([normalize_heading(cell) for cell in row]))


def find_axis_triples(headings: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """The x, y and z column indices of each stem that has all three. A stem is a heading without its axis letter."""
    axes_by_stem: dict[str, dict[str, int]] = defaultdict(dict)
    for index, heading in enumerate(headings):
        if match := next(filter(None, (pattern.search(heading) for pattern in _AXIS_PATTERNS)), None):
            stem = (heading[: match.start()] + heading[match.end() :]).strip(" _.-")
            is_unit_suffix = stem == "g" and not match.start()  # x_g is in g, whereas gx is from a gyroscope
            axes_by_stem["(g)" if is_unit_suffix else stem].setdefault(match[0], index)
    return {stem: tuple(axes[axis] for axis in "xyz") for stem, axes in axes_by_stem.items() if len(axes) == 3}

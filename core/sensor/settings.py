"""Settings for reading and animating a log. Imports no numpy, so that panels and `--help` load quickly."""

from dataclasses import dataclass
from math import inf
from pathlib import Path

from ..errors import PiyingError
from ..files import MODEL_DIRECTORY

TEXT_SUFFIXES, WORKBOOK_SUFFIXES = (".csv", ".tsv", ".txt"), (".xls", ".xlsx")
LOG_SUFFIXES = (*TEXT_SUFFIXES, ".zip", *WORKBOOK_SUFFIXES, ".json", ".mat")  # a .mat file gets a specific error
BUILT_IN_MODELS = {"default": MODEL_DIRECTORY / "sensor.onnx", "paper": MODEL_DIRECTORY / "sensor_paper.onnx"}
UNITS = {"m/s2": 1.0, "g": 9.80665, "mg": 0.00980665}  # in m/s²
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86_400.0}  # in seconds
MIN_SAMPLE_RATE_HZ, MAX_SAMPLE_RATE_HZ = 4.0, 10_000.0


@dataclass(frozen=True)
class LogSettings:
    """An empty `columns`, `units` or `time_unit` is detected from the file."""

    person: str = ""  # the value of the person column to select, in a file of several people
    columns: str = ""  # "x,y,z" or "time,x,y,z", as names or numbers from 1
    units: str = ""  # a key of UNITS
    time_unit: str = ""  # a key of TIME_UNITS
    rate: float = 0.0  # Hz, for a file with no usable timestamps
    start: float = 0.0  # seconds from the first sample
    end: float = inf  # seconds from the first sample
    longest_gap: float = inf  # seconds; longer gaps are shortened to this
    use_activity: bool = False  # read the labels from the file's activity column
    model: str = "default"  # a key of BUILT_IN_MODELS, or the path of a model from `piying train`

    def __post_init__(self) -> None:
        for value, choices in ((self.units, UNITS), (self.time_unit, TIME_UNITS)):
            if value and value not in choices:
                raise PiyingError(f"{value} is not one of the units {', '.join(choices)}.")
        if self.rate and not MIN_SAMPLE_RATE_HZ <= self.rate <= MAX_SAMPLE_RATE_HZ:
            raise PiyingError(
                f"The rate must be from {MIN_SAMPLE_RATE_HZ:g} to {MAX_SAMPLE_RATE_HZ:g} Hz, not {self.rate:g}."
            )
        if not 0 <= self.start < self.end:
            raise PiyingError(f"The start ({self.start:g} s) must be from 0 and before the end ({self.end:g} s).")
        if not self.longest_gap >= 1:
            raise PiyingError(f"The longest gap must be at least 1 s, not {self.longest_gap:g}.")

    @property
    def model_path(self) -> Path:
        return BUILT_IN_MODELS.get(self.model) or Path(self.model)


def format_setting_name(label: str) -> str:
    """A panel `label` and its command-line flag, for a message: "Time Unit (--time-unit)"."""
    return f"{label} (--{label.lower().replace(' ', '-')})"


@dataclass(frozen=True)
class GaitSettings:
    rate: float = 30.0  # frames per second
    in_place: bool = False
    curve: tuple[tuple[float, ...], ...] = ()  # the path's points, in metres; empty for a straight path
    closed: bool = False  # the curve is a loop
    turn_back: bool = False  # reverse at the ends of an open curve, instead of stopping
    left_pocket: bool = False  # the phone is on the left leg

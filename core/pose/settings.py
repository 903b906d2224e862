"""The settings of a capture. The panel and the command line import this module, so it loads no numerical library."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import PiyingError

HEIGHT_RANGE_M = (0.5, 2.5)
FOCAL_RANGE_MM = (8.0, 600.0)
SMOOTHING_RANGE = (0.0, 4.0)
CORRECTION_LABELS = {
    "PLANT_LEFT": "Plant left foot",
    "PLANT_RIGHT": "Plant right foot",
    "LIFT_LEFT": "Free left foot",
    "LIFT_RIGHT": "Free right foot",
    "SWAP": "Swap sides",
    "SWAP_LEGS": "Swap legs",
    "BRIDGE": "Bridge bad frames",
}


@dataclass(frozen=True)
class Correction:
    """A manual correction of the range from `start` to `end`, in seconds of the video."""

    kind: str  # a key of CORRECTION_LABELS
    start: float
    end: float


@dataclass(frozen=True)
class CaptureSettings:
    # Changing these requires tracking the video again.
    start: float = 0.0  # seconds
    end: float | None = None
    best: bool = False  # run inference on every frame and its mirror image, with the heavy model if present
    model_folder: Path | None = None  # the directory of the heavy model
    sequence_rate: float = 24.0  # the frame rate of an image sequence
    # Changing these only requires solving the track again.
    person: int | None = None  # a 1-based index in `Track.people`; None selects by `select_performer`
    height: float = 1.75  # meters
    focal_mm: float | None = None  # full-frame equivalent; None selects DEFAULT_FOCAL_MM
    in_place: bool = False
    smoothing: float = 1.0  # 0 disables smoothing
    foot_lock: float = 1.0  # 0 to 1
    corrections: tuple[Correction, ...] = ()

    def __post_init__(self) -> None:
        limits = (
            ("The performer's height in metres", self.height, HEIGHT_RANGE_M),
            ("The focal length in millimetres", self.focal_mm, FOCAL_RANGE_MM),
            ("Smoothing", self.smoothing, SMOOTHING_RANGE),
            ("Foot locking", self.foot_lock, (0, 1)),
            ("An image sequence's frame rate", self.sequence_rate, (1, 1000)),
        )
        for name, value, (min_value, max_value) in limits:
            if value is not None and not min_value <= value <= max_value:
                raise PiyingError(f"{name} must be from {min_value:g} to {max_value:g}, not {value:g}.")

"""What to convert, and how. A request is immutable, picklable, and composed of the core's settings classes."""
# ruff: noqa: RUF009 (the settings classes are frozen, so one instance can be every request's default)

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import ClassVar

from ...core.errors import PiyingError
from ...core.labels.label_set import LABEL_FILE_SUFFIXES
from ...core.pose.settings import CaptureSettings
from ...core.puppet.settings import Direction
from ...core.retarget.settings import RetargetSettings
from ...core.sensor.settings import GaitSettings, LogSettings

MOTION_SUFFIXES = (".blend", ".bvh", ".fbx", ".glb")
ACTION_SOURCE_SUFFIXES = (".blend", ".fbx", ".glb")


@dataclass(frozen=True)
class VideoSource:
    description: ClassVar[str] = "a video"

    path: Path
    settings: CaptureSettings = CaptureSettings()
    everyone: bool = False


@dataclass(frozen=True)
class LogSource:
    description: ClassVar[str] = "a sensor log"

    path: Path
    settings: LogSettings = LogSettings()


@dataclass(frozen=True)
class TimeRange:
    start_s: float = 0.0
    end_s: float = inf

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < self.end_s:
            raise PiyingError(
                f"The range {self.start_s:g} to {self.end_s:g} s must start at 0 or later, and end later."
            )


@dataclass(frozen=True)
class BvhSource:
    description: ClassVar[str] = "a BVH file"

    path: Path
    time_range: TimeRange = TimeRange()
    person: int | None = None  # from 1, in a file with several skeletons
    bone_map_path: Path | None = None


@dataclass(frozen=True)
class ActionSource:
    """An action of the character in a .blend, .fbx or .glb file."""

    description: ClassVar[str] = "a character's action"

    path: Path
    time_range: TimeRange = TimeRange()
    action_name: str | None = None  # None for the active action
    bone_map_path: Path | None = None


Source = VideoSource | LogSource | BvhSource | ActionSource


@dataclass(frozen=True)
class MotionTarget:
    """The armature that a motion is keyed on, and how."""

    frame_rate: float | None = None  # None for the source's
    character_path: Path | None = None  # None for a mannequin
    armature_name: str | None = None
    bone_map_path: Path | None = None
    settings: RetargetSettings = RetargetSettings()


@dataclass(frozen=True, kw_only=True)
class OutputRequest:
    """The fields that all requests share."""

    output_suffixes: ClassVar[tuple[str, ...]] = MOTION_SUFFIXES

    output_path: Path
    overwrite: bool = False
    staging_directory: Path | None = None  # if set, the outputs are written here and the caller moves them

    @property
    def output_suffix(self) -> str:
        return self.output_path.suffix.lower()

    def get_write_path(self) -> Path:
        return self.staging_directory / self.output_path.name if self.staging_directory else self.output_path


@dataclass(frozen=True, kw_only=True)
class CaptureRequest(OutputRequest):
    source: VideoSource
    target: MotionTarget = MotionTarget()
    preview_path: Path | None = None


@dataclass(frozen=True, kw_only=True)
class SensorRequest(OutputRequest):
    source: LogSource
    target: MotionTarget = MotionTarget()
    gait: GaitSettings = GaitSettings()  # its frame rate comes from `target`, and its curve from `curve_path`
    labels_path: Path | None = None
    curve_path: Path | None = None
    curve_name: str | None = None
    add_props: bool = False  # stairs and seats


@dataclass(frozen=True, kw_only=True)
class RetargetRequest(OutputRequest):
    source: BvhSource
    target: MotionTarget = MotionTarget()


@dataclass(frozen=True, kw_only=True)
class PuppetRequest(OutputRequest):
    output_suffixes: ClassVar[tuple[str, ...]] = (".blend", ".mp4")

    source: Source
    figures: tuple[str, ...] = ()  # built-in names or paths, one for each person; () for the built-in ones in turn
    settings: Direction = Direction()
    side_by_side: bool = False  # show the footage too, if the source is a video and the output a movie
    sound_path: Path | None = None
    frame_rate: float | None = None
    height_px: int = 720


@dataclass(frozen=True, kw_only=True)
class LabelRequest(OutputRequest):
    output_suffixes: ClassVar[tuple[str, ...]] = tuple(LABEL_FILE_SUFFIXES)

    source: Source


@dataclass(frozen=True, kw_only=True)
class CombineRequest(OutputRequest):
    """Key intermediate motion files on one armature, each as an action."""

    motion_paths: Mapping[str, Path]  # by action name
    target: MotionTarget = MotionTarget()
    bvh_time_range: TimeRange = TimeRange()


MotionRequest = CaptureRequest | SensorRequest | RetargetRequest
Request = MotionRequest | PuppetRequest | LabelRequest

"""Every conversion option, declared once: its name, its type, its help, and the request fields that it sets.

The command line, its `--help`, a batch's options and a batch's cache keys are all derived from `OPTION_GROUPS`.
Option names are public, and are part of those cache keys.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from operator import not_
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import PiyingError
from ...core.pose.settings import CaptureSettings
from ...core.puppet.settings import BUILT_IN_FIGURES, TRANSITION_MODES, Direction
from ...core.retarget.settings import ROOT_MODES, RetargetSettings
from ...core.sensor.settings import BUILT_IN_MODELS, TIME_UNITS, UNITS, GaitSettings, LogSettings
from ...core.video.formats import IMAGE_SUFFIXES
from .request_types import (
    ActionSource,
    BvhSource,
    CaptureRequest,
    MotionTarget,
    PuppetRequest,
    SensorRequest,
    TimeRange,
    VideoSource,
)


class Binding(NamedTuple):
    """The option's value goes through `convert` into the field `field_name` of each `owner` in a request."""

    owner: type
    field_name: str
    convert: Callable[[Any], Any] = lambda value: value


class Precondition(NamedTuple):
    """Unless the request satisfies `is_satisfied`, the option would have no effect, and is rejected with `message`."""

    is_satisfied: Callable[[Any], object]
    message: str


@dataclass(frozen=True)
class Option:
    name: str  # the flag, without its leading dashes
    parse: Callable[[str], Any] | None  # None for a switch, whose value is True
    metavar: str | None
    help: str
    bindings: tuple[Binding, ...]
    choices: Collection[str] | None = None
    is_repeatable: bool = False  # its value is a list
    built_in_names: Collection[str] | None = None  # if set, any other value is a path
    precondition: Precondition | None = None
    is_batch_option: bool = True  # False if it can only describe one input


def _declare(
    name: str, parse: Callable[[str], Any] | None, metavar: str | None, help: str, *bindings: Binding, **details: Any
) -> Option:
    return Option(name, parse, metavar, help, bindings, **details)


def _declare_switch(name: str, help: str, *bindings: Binding, **details: Any) -> Option:
    return Option(name, None, None, help, bindings, **details)


def is_everyone(person: str) -> bool:
    return person.lower() in ("all", "everyone")


def _parse_skeleton_number(person: str) -> int:
    if not person.isdecimal():
        raise PiyingError(f"--person must be a number for a BVH file, not {person}.")
    return int(person)


def _parse_person_number(person: str) -> int | None:
    if not person.isdecimal() and not is_everyone(person):
        raise PiyingError(f"--person must be a number or all, not {person}.")
    return None if is_everyone(person) else int(person)


def _has_everyone(request: PuppetRequest) -> bool:
    return isinstance(request.source, VideoSource) and request.source.everyone


def _has_labels_file(request: object) -> bool:
    return isinstance(request, SensorRequest) and request.labels_path is not None


_SELECTION_OPTIONS = (
    _declare(
        "start",
        float,
        "SECONDS",
        "the time in the source at which to start",
        Binding(CaptureSettings, "start"),
        Binding(LogSettings, "start"),
        Binding(TimeRange, "start_s"),
    ),
    _declare(
        "end",
        float,
        "SECONDS",
        "the time in the source at which to end",
        Binding(CaptureSettings, "end"),
        Binding(LogSettings, "end"),
        Binding(TimeRange, "end_s"),
    ),
    _declare(
        "person",
        str,
        "PERSON",
        "in a video 1, 2, ... or all (default: whoever moves most in full view); in a log, a value of its person"
        " column; in a BVH file, the number of a skeleton",
        Binding(CaptureSettings, "person", _parse_person_number),
        Binding(VideoSource, "everyone", is_everyone),
        Binding(LogSettings, "person"),
        Binding(BvhSource, "person", _parse_skeleton_number),
    ),
)

_SOURCE_SKELETON_OPTIONS = (
    _declare(
        "source-bone-map",
        Path,
        "JSON",
        "a bone map preset for the source's skeleton",
        Binding(BvhSource, "bone_map_path"),
        Binding(ActionSource, "bone_map_path"),
    ),
    _declare(
        "action",
        str,
        "NAME",
        "which action of a .blend, .fbx or .glb",
        Binding(ActionSource, "action_name"),
        is_batch_option=False,
    ),
)

_VIDEO_OPTIONS = (
    _declare(
        "height",
        float,
        "METRES",
        f"the performer's (default: {CaptureSettings.height})",
        Binding(CaptureSettings, "height"),
    ),
    _declare(
        "focal-length",
        float,
        "MM",
        "full-frame equivalent (default: a phone's 26)",
        Binding(CaptureSettings, "focal_mm"),
    ),
    _declare("smoothing", float, "0-4", f"default: {CaptureSettings.smoothing}", Binding(CaptureSettings, "smoothing")),
    _declare("foot-lock", float, "0-1", f"default: {CaptureSettings.foot_lock}", Binding(CaptureSettings, "foot_lock")),
    _declare(
        "quality",
        str.lower,
        None,
        "default: fast",
        Binding(CaptureSettings, "best", lambda quality: quality == "best"),
        choices=("fast", "best"),
    ),
    _declare(
        "model-folder",
        Path,
        "DIR",
        "contains pose_landmark_heavy.tflite, for --quality best",
        Binding(CaptureSettings, "model_folder"),
        precondition=Precondition(lambda request: request.source.settings.best, "needs --quality best"),
    ),
    _declare(
        "sequence-fps",
        float,
        "FPS",
        f"of an image sequence (default: {CaptureSettings.sequence_rate})",
        Binding(CaptureSettings, "sequence_rate"),
        precondition=Precondition(
            lambda request: request.source.path.suffix.lower() in IMAGE_SUFFIXES, "applies only to an image sequence"
        ),
    ),
    _declare(
        "preview",
        Path,
        "MP4",
        "also draw the skeleton and labels over the footage",
        Binding(CaptureRequest, "preview_path"),
        is_batch_option=False,
    ),
)

LOG_FORMAT_OPTIONS = (
    _declare(
        "columns", str, "COLUMNS", "x,y,z or time,x,y,z, as names or numbers from 1", Binding(LogSettings, "columns")
    ),
    _declare("units", str.lower, None, "of the acceleration", Binding(LogSettings, "units"), choices=UNITS),
    _declare("time-unit", str.lower, None, "of the timestamps", Binding(LogSettings, "time_unit"), choices=TIME_UNITS),
    _declare("rate", float, "HZ", "the sample rate of a log with no usable timestamps", Binding(LogSettings, "rate")),
)

_LOG_OPTIONS = (
    *LOG_FORMAT_OPTIONS,
    _declare("longest-gap", float, "SECONDS", "shorten longer gaps to this", Binding(LogSettings, "longest_gap")),
    _declare(
        "model",
        str,
        "MODEL",
        "default, paper, or a file from `piying train`",
        Binding(LogSettings, "model"),
        built_in_names=BUILT_IN_MODELS,
        precondition=Precondition(
            lambda request: not (request.source.settings.use_activity or _has_labels_file(request)),
            "has no effect with --use-activity or --labels",
        ),
    ),
    _declare_switch(
        "use-activity",
        "take the labels from the log's activity column",
        Binding(LogSettings, "use_activity"),
        precondition=Precondition(lambda request: not _has_labels_file(request), "has no effect with --labels"),
    ),
)

_GAIT_OPTIONS = (
    _declare(
        "labels",
        Path,
        "FILE",
        "animate these segments, as from `piying label`",
        Binding(SensorRequest, "labels_path"),
        is_batch_option=False,
    ),
    _declare(
        "curve",
        Path,
        "BLEND",
        "follow the curve in this file; a closed one loops",
        Binding(SensorRequest, "curve_path"),
    ),
    _declare("curve-name", str, "NAME", "which of the file's curves", Binding(SensorRequest, "curve_name")),
    _declare_switch("turn-back", "at the ends of an open curve, rather than stop", Binding(GaitSettings, "turn_back")),
    _declare_switch("left-pocket", "the phone was on the left leg", Binding(GaitSettings, "left_pocket")),
    _declare_switch("steps", "add stairs and seats to a .blend", Binding(SensorRequest, "add_props")),
)

_KEYING_OPTIONS = (
    _declare(
        "character", Path, "FILE", "your own: .blend, .fbx, .glb or .vrm", Binding(MotionTarget, "character_path")
    ),
    _declare("armature", str, "NAME", "which of the file's armatures", Binding(MotionTarget, "armature_name")),
    _declare("bone-map", Path, "JSON", "a bone map preset for the character", Binding(MotionTarget, "bone_map_path")),
    _declare(
        "root-motion",
        str.lower,
        None,
        "which bone has the root translation (default: root)",
        Binding(RetargetSettings, "root", str.upper),
        choices=[mode.lower() for mode in ROOT_MODES],
    ),
    _declare_switch(
        "from-origin", "start at the origin, facing forward", Binding(RetargetSettings, "start", lambda _: "ORIGIN")
    ),
    _declare_switch(
        "no-foot-planting",
        "copy the legs' rotations, even if the feet then slide",
        Binding(RetargetSettings, "plant_feet", not_),
    ),
    _declare(
        "tolerance",
        float,
        "MM",
        "in a .blend, reduce to Bézier keyframes within this distance",
        Binding(RetargetSettings, "tolerance_mm"),
        precondition=Precondition(
            lambda request: request.output_suffix == ".blend", "needs a .blend output: other formats store every frame"
        ),
    ),
    _declare_switch("loop", "make the motion repeat without a seam", Binding(RetargetSettings, "loop")),
    _declare_switch(
        "in-place",
        "remove the horizontal root translation of a video or a log",
        Binding(CaptureSettings, "in_place"),
        Binding(GaitSettings, "in_place"),
    ),
)

_PUPPET_OPTIONS = (
    _declare(
        "figure",
        str,
        "FIGURE",
        f"{', '.join(BUILT_IN_FIGURES)} or a directory; repeat it for --person all (default: those in turn)",
        Binding(PuppetRequest, "figures", tuple),
        is_repeatable=True,
        built_in_names=BUILT_IN_FIGURES,
        precondition=Precondition(
            lambda request: len(request.figures) == 1 or _has_everyone(request),
            "can be repeated only with --person all",
        ),
    ),
    _declare(
        "tradition",
        float,
        "0-1",
        f"0 takes the actor's steps, 1 glides (default: {Direction.tradition})",
        Binding(Direction, "tradition"),
    ),
    _declare(
        "entry",
        str,
        None,
        "from the side, or lowered onto the screen",
        Binding(Direction, "entry"),
        choices=TRANSITION_MODES,
    ),
    _declare(
        "exit", str, None, "to the side, or lifted off the screen", Binding(Direction, "exit"), choices=TRANSITION_MODES
    ),
    _declare_switch("no-fit", "keep all the root translation, even off the screen", Binding(Direction, "fit", not_)),
    _declare_switch(
        "alongside",
        "show the footage beside the play in the .mp4",
        Binding(PuppetRequest, "side_by_side"),
        precondition=Precondition(
            lambda request: isinstance(request.source, VideoSource) and request.output_suffix == ".mp4",
            "needs a video as INPUT and an .mp4 as OUT",
        ),
    ),
    _declare("sound", Path, "FILE", "replaces the footage's sound", Binding(PuppetRequest, "sound_path")),
    _declare(
        "size",
        int,
        "PIXELS",
        f"the movie's height (default: {PuppetRequest.height_px})",
        Binding(PuppetRequest, "height_px"),
    ),
)

_FRAME_RATE_OPTION = _declare(
    "fps",
    float,
    "FPS",
    "the output's frame rate (default: the source's; for a puppet, from 24 to 30)",
    Binding(MotionTarget, "frame_rate"),
    Binding(PuppetRequest, "frame_rate"),
)

OPTION_GROUPS: dict[str, tuple[Option, ...]] = {  # by their heading in `--help`
    "source": (*_SELECTION_OPTIONS, *_SOURCE_SKELETON_OPTIONS),
    "video": _VIDEO_OPTIONS,
    "sensor logs": _LOG_OPTIONS,
    "gait": _GAIT_OPTIONS,
    "character and keyframes": _KEYING_OPTIONS,
    "puppet": _PUPPET_OPTIONS,
    "timing": (_FRAME_RATE_OPTION,),
}
OPTIONS = {option.name: option for group in OPTION_GROUPS.values() for option in group}
CAPTURE_ONLY_OPTION_NAMES = frozenset({*(option.name for option in _VIDEO_OPTIONS), "in-place"})

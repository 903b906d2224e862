"""Loading of `Motion`s from any supported input. The readers are imported on demand, because some load slowly."""

from dataclasses import dataclass, replace
from pathlib import Path

from .errors import PiyingError
from .motion import Motion
from .progress import Progress, ignore_progress
from .sensor.settings import LOG_SUFFIXES, LogSettings


@dataclass(frozen=True, eq=False)
class MotionSource:
    """The motions in one input file, and their footage if the file is a video."""

    name: str
    motions: list[Motion]
    footage_path: Path | None = None
    sound_start_s: float | None = None  # the start of the audio stream in the footage; None without audio


def is_sensor_log(path: Path) -> bool:
    """A directory counts as a log, because some apps export one file for each sensor."""
    return path.suffix.lower() in LOG_SUFFIXES or path.is_dir()


def load_motion(
    path: Path,
    log_settings: LogSettings | None = None,
    progress: Progress = ignore_progress,
    *,
    bone_map: dict[str, str] | None = None,
    person: int | None = None,
) -> Motion:
    """Load a labeled motion. The suffix of `path` identifies a BVH file or a sensor log; anything else is a video.

    `bone_map` and `person` are passed to `read_bvh`.
    """
    if path.suffix.lower() == ".bvh":
        from .labels.recognise import label_motion
        from .motion.bvh_reader import read_bvh

        motion = read_bvh(path, bone_map=bone_map, person=person)
        return replace(motion, segments=label_motion(motion))
    if bone_map is not None or person is not None:
        raise PiyingError(f"{path.name} is not a BVH file, so bone_map and person do not apply to it.")
    if is_sensor_log(path):
        from .sensor.animate import animate_log

        return animate_log(path, log_settings or LogSettings(), progress=progress)
    from .pose.capture import capture_video

    return capture_video(path, progress=progress)

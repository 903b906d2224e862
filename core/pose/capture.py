"""The capture pipeline, from a video file to labeled motions: tracking, solving and labeling."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import PiyingError
from ..labels.recognise import label_motion
from ..motion import Motion
from ..progress import Progress, ignore_progress
from ..video.cache import load_or_compute_track
from ..video.reader import Video, open_video
from ..video.track import Track
from ..video.tracking import select_tracking_config
from ..video.tracklet_association import select_performer
from ..video.usability import is_close_up, is_usable
from .settings import CaptureSettings
from .solve import solve_motions

TRACKING_PROGRESS_FRACTION = 0.9  # of the reported progress
DEFAULT_SETTINGS = CaptureSettings()


@dataclass(frozen=True, eq=False)
class CaptureResult:
    video: Video
    track: Track
    motions: list[Motion]


def capture_video(
    path: Path, settings: CaptureSettings = DEFAULT_SETTINGS, progress: Progress = ignore_progress
) -> Motion:
    """Capture the selected performer's motion, with its labels and camera."""
    return run_capture(path, settings, progress=progress).motions[0]


def capture_everyone(
    path: Path, settings: CaptureSettings = DEFAULT_SETTINGS, progress: Progress = ignore_progress
) -> list[Motion]:
    """Capture one motion for each person, in a common world, in order of decreasing motion score."""
    return run_capture(path, settings, everyone=True, progress=progress).motions


def run_capture(
    path: Path, settings: CaptureSettings, everyone: bool = False, progress: Progress = ignore_progress
) -> CaptureResult:
    video, track = track_people(path, settings, lambda fraction: progress(fraction * TRACKING_PROGRESS_FRACTION))
    return CaptureResult(video, track, solve_track(track, video.source.path.name, settings, everyone, progress))


def track_people(path: Path, settings: CaptureSettings, progress: Progress = ignore_progress) -> tuple[Video, Track]:
    video = open_video(Path(path), settings.sequence_rate)
    start, end = video.resolve_time_range(settings.start, settings.end)
    config = select_tracking_config(settings.best, settings.model_folder)
    track = load_or_compute_track(video, start, end, config, progress)
    _check_usable_body(track, video.source.path.name)
    return video, track


def _check_usable_body(track: Track, video_name: str) -> None:
    people = [person for person in track.people if len(person.times)]
    if any(is_usable(person) for person in people):
        return
    if any(is_close_up(person) for person in people):
        raise PiyingError(
            f"{video_name} shows only a head and shoulders from {track.start:g} s to {track.end:.4g} s: film from the"
            " head to at least the waist."
        )
    raise PiyingError(
        f"Nobody is in shot in {video_name} from {track.start:g} s to {track.end:.4g} s: capture needs a real"
        " person in view from the head to at least the waist, and cannot use a face alone, legs alone or a cartoon."
    )


def solve_track(
    track: Track,
    video_name: str,
    settings: CaptureSettings,
    everyone: bool = False,
    progress: Progress = ignore_progress,
) -> list[Motion]:
    """Solve and label `track`, for `settings.person` or `everyone`. `video_name` is used in error messages."""
    if everyone:
        people = list(track.people)
    elif settings.person is None:
        people = [select_performer(track.people)]
    elif 1 <= settings.person <= len(track.people):
        people = [track.people[settings.person - 1]]
    else:
        raise PiyingError(
            f"{video_name} has no person {settings.person}: they are numbered from 1 to {len(track.people)}."
        )
    if not (motions := solve_motions(track, people, settings)):
        raise PiyingError(
            f"Too little of the performer is in shot in {video_name} from {track.start:g} s to {track.end:.4g} s."
        )
    progress(1)
    return [replace(motion, segments=label_motion(motion)) for motion in motions]

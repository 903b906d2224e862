"""A disk cache of tracks, so that changing a solver setting does not repeat the tracking."""

import hashlib
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..errors import PiyingError
from ..files import get_cache_directory, write_atomically
from ..inference_runner import run_inference
from ..progress import Progress
from .pose_tracker import TrackingConfig
from .reader import Video
from .track import TIME_TOLERANCE_S, Track
from .tracking import TRACKER_VERSION, track_video

MAX_CACHE_SIZE_BYTES = 1_000_000_000  # above this, the least recently used tracks are evicted


def load_or_compute_track(
    video: Video, start: float, end: float, config: TrackingConfig, progress: Progress, thread_count: int = 0
) -> Track:
    """The track of `video` from `start` to `end`, in seconds. Errors in reading or writing the cache are ignored."""
    cache_directory, cache_key = get_cache_directory(), _compute_cache_key(video, config)
    for path in cache_directory.glob(f"{cache_key}_*.track"):
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, PiyingError):
            cached_start, cached_end = map(float, path.stem.split("_")[1:])
            if cached_start <= start + TIME_TOLERANCE_S and end <= cached_end + TIME_TOLERANCE_S:
                track = Track.from_bytes(path.read_bytes())
                path.touch()  # the modification time is the eviction order
                return track.select_time_range(start, end)
    track = run_inference(partial(track_video, video, start, end, config, thread_count=thread_count), progress)
    with suppress(OSError, PiyingError):
        path = cache_directory / f"{cache_key}_{start:.5f}_{end:.5f}.track"
        with write_atomically(path, keep_if_locked=False) as temporary_path:
            temporary_path.write_bytes(track.to_bytes())
        _evict_old_tracks(cache_directory)
    return track


def _compute_cache_key(video: Video, config: TrackingConfig) -> str:
    paths = (*video.source.files, config.model_path)
    file_signatures = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]
    description = ascii((TRACKER_VERSION, file_signatures, video.source.sequence_options, config))
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def _evict_old_tracks(cache_directory: Path) -> None:
    total_size_bytes = 0
    for path in sorted(cache_directory.glob("*_*_*.track"), key=lambda path: -path.stat().st_mtime):
        total_size_bytes += path.stat().st_size
        if total_size_bytes > MAX_CACHE_SIZE_BYTES:
            path.unlink()

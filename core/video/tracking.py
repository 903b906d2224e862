"""Conversion of a video to a `Track`. The video is split at keyframes into chunks, which are tracked in parallel."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..files import MODEL_DIRECTORY
from ..progress import Progress, ignore_progress
from ..threads import get_thread_count, limit_library_threads
from .frame import DecodedFrame
from .landmark_models import HEAVY_MODEL_NAME, POSE_MODEL_PATH, PersonDetector
from .multi_person_tracker import LOOKBACK_S, MultiPersonTracker
from .pose_tracker import PoseTracker, TrackingConfig
from .reader import Video
from .track import Track
from .tracklet import PERSON_THUMBNAIL_SIZE_PX, Tracklet
from .tracklet_association import associate_tracklets

TRACKER_VERSION = 3  # part of the cache key: increment it with any change to the tracking result
MIN_CHUNK_DURATION_S = 4.0  # each chunk has to detect every person again
MEMORY_BUDGET_BYTES = 700e6  # for all workers together; MIN_WORKER_LIMIT overrides it
MIN_WORKER_LIMIT = 2
MAX_THREADS_PER_WORKER = 4
PROGRESS_INTERVAL_S = 0.1
_MODEL_MEMORY_BYTES = 90e6  # per worker
_DECODER_FRAME_COUNT = 14  # frames that a decoder buffers
_BYTES_PER_PIXEL = 1.5  # YUV 4:2:0

FAST_CONFIG = TrackingConfig(
    model_path=POSE_MODEL_PATH,
    intervals_by_speed=((0.35, 2 / 15), (1.2, 0.1), (4.0, 1 / 15)),
    min_interval_s=1 / 30,
    is_high_accuracy=False,
    hand_interval_s=0.09,
)

_ChunkResult = tuple[list[Tracklet], tuple[Array, ...]]  # the second item is from `BackgroundTracker.to_arrays`


def select_tracking_config(is_best_quality: bool, model_directory: Path | None = None) -> TrackingConfig:
    """The Fast or Best configuration. Best uses the heavy model if it is in `model_directory` or is bundled."""
    if not is_best_quality:
        return FAST_CONFIG
    heavy_paths = (directory / HEAVY_MODEL_NAME for directory in (model_directory, MODEL_DIRECTORY) if directory)
    return TrackingConfig(
        model_path=next((path for path in heavy_paths if path.is_file()), POSE_MODEL_PATH),
        intervals_by_speed=(),
        min_interval_s=1 / 60,
        is_high_accuracy=True,
        hand_interval_s=0.03,
    )


def track_video(
    video: Video,
    start: float,
    end: float,
    config: TrackingConfig = FAST_CONFIG,
    progress: Progress = ignore_progress,
    thread_count: int = 0,
) -> Track:
    """Track from `start` to `end`, in seconds. The result does not depend on `thread_count`; 0 uses every core."""
    chunks = _split_into_chunks(video, start, end)
    chunk_results = _track_chunks(video, chunks, config, progress, thread_count or get_thread_count())
    tracklet_lists, background_arrays = zip(*chunk_results, strict=True)
    cuts, background_times, correspondences, edge_times, edges = map(
        np.concatenate, zip(*background_arrays, strict=True)
    )
    people, thumbnails = associate_tracklets(list(itertools.chain(*tracklet_lists)), cuts, end - start)
    thumbnail_shape = (PERSON_THUMBNAIL_SIZE_PX, PERSON_THUMBNAIL_SIZE_PX, 3)
    return Track(
        size=video.size,
        frame_rate=video.frame_rate,
        start=start,
        end=end,
        cuts=cuts,
        background_times=background_times,
        background_correspondences=correspondences,
        edge_times=edge_times,
        edges=edges,
        people=people,
        person_thumbnails=np.array(thumbnails, np.uint8).reshape(-1, *thumbnail_shape),
    )


def _split_into_chunks(video: Video, start: float, end: float) -> list[tuple[float, float]]:
    """Time ranges that cover `start` to `end`. All but the first start at a keyframe."""
    chunk_starts = [start]
    for keyframe_time in video.keyframe_times:
        if keyframe_time - chunk_starts[-1] >= MIN_CHUNK_DURATION_S and end - keyframe_time >= MIN_CHUNK_DURATION_S / 2:
            chunk_starts.append(float(keyframe_time))
    # Each chunk includes the next one's first frame, so that their tracklets meet and a cut there is detected.
    overlap_s = 0.25 / video.frame_rate
    chunk_ends = [next_start + overlap_s for next_start in chunk_starts[1:]] + [end]
    return list(zip(chunk_starts, chunk_ends, strict=True))


def _track_chunks(
    video: Video, chunks: list[tuple[float, float]], config: TrackingConfig, progress: Progress, thread_count: int
) -> list[_ChunkResult]:
    """Track `chunks` in a thread pool. An error in a worker or in `progress` stops all workers."""
    worker_count = min(thread_count, len(chunks), _compute_worker_limit(video, config))
    threads_per_worker = min(MAX_THREADS_PER_WORKER, thread_count // worker_count)
    model_pool = _get_model_pool(config, threads_per_worker)
    tracked_durations_s, stop_event = [0.0] * len(chunks), threading.Event()
    total_duration_s = chunks[-1][1] - chunks[0][0]

    def read_chunk_frames(chunk_index: int) -> Iterator[DecodedFrame]:
        chunk_start, chunk_end = chunks[chunk_index]
        for frame in video.read_frames(chunk_start, chunk_end, threads_per_worker):
            if stop_event.is_set():
                return
            tracked_durations_s[chunk_index] = frame.time - chunk_start
            yield frame

    def track_chunk(chunk_index: int) -> _ChunkResult:
        try:
            models = model_pool.pop()  # atomic, unlike a test for emptiness followed by a pop
        except IndexError:
            models = PoseTracker(config, threads_per_worker), PersonDetector(threads_per_worker)
        try:
            tracker = MultiPersonTracker(*models, config)
            tracklets = tracker.track_frames(read_chunk_frames(chunk_index), is_shot_start=chunk_index == 0)
            return tracklets, tracker.background.to_arrays()
        finally:
            model_pool.append(models)

    with limit_library_threads(), ThreadPoolExecutor(worker_count) as executor:
        try:
            futures = [executor.submit(track_chunk, chunk_index) for chunk_index in range(len(chunks))]
            chunk_results = []
            for future in futures:
                while not wait([future], timeout=PROGRESS_INTERVAL_S).done:
                    progress(sum(tracked_durations_s) / total_duration_s)
                chunk_results.append(future.result())
            return chunk_results
        finally:
            stop_event.set()
            executor.shutdown(cancel_futures=True)


def _compute_worker_limit(video: Video, config: TrackingConfig) -> int:
    """The number of workers that fit into `MEMORY_BUDGET_BYTES`, and at least `MIN_WORKER_LIMIT`."""
    buffered_frame_count = LOOKBACK_S * min(video.frame_rate, 1 / config.min_interval_s) + _DECODER_FRAME_COUNT
    worker_bytes = _MODEL_MEMORY_BYTES + buffered_frame_count * _BYTES_PER_PIXEL * video.size[0] * video.size[1]
    return max(MIN_WORKER_LIMIT, int(MEMORY_BUDGET_BYTES / worker_bytes))


@lru_cache(maxsize=2)
def _get_model_pool(config: TrackingConfig, thread_count: int) -> list[tuple[PoseTracker, PersonDetector]]:
    """The idle models for `config` and `thread_count`. They are reused across chunks and videos."""
    return []

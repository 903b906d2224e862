"""Compositing a rendered movie side by side with its source footage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import av
import numpy as np

from ..arrays import Array
from ..files import write_atomically
from ..progress import Progress, ignore_progress
from ..video.reader import Video, open_video
from ..video.writer import VideoWriter

MAX_FOOTAGE_ASPECT_RATIO = 16 / 9  # wider footage is letterboxed
SAMPLE_OFFSET_FRAMES = 0.25  # sampling inside a frame keeps rounding errors from selecting the previous one
CODEC_OPTIONS = {"crf": "18", "preset": "veryfast"}


@dataclass(frozen=True)
class FootageSpan:
    """The footage at `path` is shown from `start_s` to `end_s` of the movie."""

    path: Path
    start_s: float
    end_s: float
    footage_start_s: float  # the time in the footage that is shown at `start_s`


def add_footage_side_by_side(
    movie_path: Path, footage_spans: Sequence[FootageSpan], progress: Progress = ignore_progress
) -> None:
    """Rewrite `movie_path` with the footage on its left, and its audio unchanged. Later spans cover earlier ones."""
    videos = [open_video(span.path) for span in footage_spans]
    aspect_ratio = min(MAX_FOOTAGE_ASPECT_RATIO, max(video.size[0] / video.size[1] for video in videos))
    with write_atomically(movie_path) as temporary_path, av.open(movie_path) as movie:
        video_stream = movie.streams.video[0]
        height, frame_rate = video_stream.codec_context.height, video_stream.guessed_rate
        panel_width = 2 * round(height * aspect_ratio / 2)
        empty_panel = np.zeros((height, panel_width, 3), np.uint8)
        panel_iterators = [
            _generate_footage_panels(video, span, float(frame_rate), (panel_width, height))
            for video, span in zip(videos, footage_spans, strict=True)
        ]
        size = (panel_width + video_stream.codec_context.width, height)
        with VideoWriter(temporary_path, frame_rate, CODEC_OPTIONS, size, is_bt709=True) as writer:
            audio_targets = {stream: writer.add_stream_copy(stream) for stream in movie.streams.audio}
            frame_count = 0
            for packet in movie.demux():
                if packet.stream in audio_targets:
                    writer.copy_packet(packet, audio_targets[packet.stream])
                    continue
                for frame in packet.decode():
                    panels = [empty_panel, *(panel for panel in map(next, panel_iterators) if panel is not None)]
                    writer.write_image(np.hstack([panels[-1], frame.to_ndarray(format="rgb24")]))
                    frame_count += 1
                    progress(frame_count / max(video_stream.frames, frame_count))


def _generate_footage_panels(
    video: Video, span: FootageSpan, frame_rate: float, panel_size: tuple[int, int]
) -> Iterator[Array | None]:
    """For each frame of the movie, yield the footage centered in `panel_size`, or None outside `span`. Never ends."""
    start_index, stop_index = round(span.start_s * frame_rate), round(span.end_s * frame_rate)
    yield from repeat(None, start_index)
    movie_times = (np.arange(max(start_index, 0), stop_index) + SAMPLE_OFFSET_FRAMES) / frame_rate
    width, height = panel_size
    longer_side_px = int(max(video.size) * min(width / video.size[0], height / video.size[1]))
    panel = previous_frame = None
    for frame in video.read_frames_at(span.footage_start_s - span.start_s + movie_times):
        if frame is not previous_frame:
            image = frame.to_rgb(longer_side_px)[:height, :width]
            padding = np.subtract((height, width), image.shape[:2])
            panel = np.pad(image, [*zip(padding // 2, padding - padding // 2, strict=True), (0, 0)])
            previous_frame = frame
        yield panel
    yield from repeat(None)

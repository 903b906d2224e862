"""Decoding of a video file or image sequence, timed by its presentation timestamps."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import av
import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from ..files import check_input_file
from .formats import IMAGE_SUFFIXES, MAX_DURATION_S, MAX_FILE_SIZE_BYTES, MAX_FRAME_SIDE_PX
from .frame import DecodedFrame
from .track import TIME_TOLERANCE_S

DEFAULT_SEQUENCE_RATE = 24.0  # images have no frame rate; this is Blender's default
_CLOCK_RESOLUTION_S = 1e-3  # some containers round their timestamps to milliseconds
_MAX_MISSING_DURATION_S = 0.5  # a Matroska file that ends this long before its declared duration is truncated
_ASPECT_RATIO_TOLERANCE = 0.01  # relative
_FRAME_RATE_TOLERANCE = 0.02  # relative: within this of the measured rate, the header's rate is used
_MAX_INTERVAL_RATIO = 1.25  # to the first quartile: longer frame intervals are dropped frames
_ROTATIONS = np.array([np.linalg.matrix_power([[0, -1], [1, 0]], quarter_turns) for quarter_turns in range(4)])
_ORIENTATIONS = np.r_[_ROTATIONS, np.diag([1, -1]) @ _ROTATIONS]  # [8, 2, 2]: the last four are mirrored


@dataclass(frozen=True)
class VideoSource:
    """A video file or image sequence, and the arguments with which FFmpeg opens it."""

    path: Path
    url: str
    sequence_options: tuple[tuple[str, str], ...] = ()  # for the image2 demuxer; empty for a video file
    files: tuple[Path, ...] = ()  # every file that is read

    @classmethod
    def from_path(cls, path: Path, sequence_rate: float = DEFAULT_SEQUENCE_RATE) -> Self:
        """If `path` is an image, the last number in its name is the frame number of a sequence at `sequence_rate`."""
        check_input_file(path, MAX_FILE_SIZE_BYTES)
        path = path.resolve()
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            return cls(path, str(path), files=(path,))
        rate_option = ("framerate", f"{sequence_rate:.6f}")
        if not (name_match := re.fullmatch(r"(.*?)([0-9]+)([^0-9]*)", path.name)):
            return cls(path, str(path), (rate_option, ("pattern_type", "none")), (path,))
        prefix, _, suffix = name_match.groups()
        first_digits, files = _list_sequence_files(path, prefix, suffix)
        path_prefix = str(path.parent / f"{prefix}#")[:-1]  # the placeholder keeps the separator before an empty prefix
        url = f"{path_prefix.replace('%', '%%')}%0{len(first_digits)}d{suffix.replace('%', '%%')}"
        return cls(path, url, (rate_option, ("start_number", str(int(first_digits)))), files)

    @contextmanager
    def open_container(self) -> Iterator[av.container.InputContainer]:
        """Open the source, and convert FFmpeg's errors within the context to `PiyingError`."""
        # The whitelist keeps a playlist from accessing the network.
        options = {"protocol_whitelist": "file", **dict(self.sequence_options)}
        try:
            container = av.open(self.url, format="image2" if self.sequence_options else None, container_options=options)
        except av.FFmpegError as error:
            if isinstance(error, PermissionError):
                raise PiyingError(f"{self.path.name} cannot be read: {error.strerror}.") from error
            raise PiyingError(f"{self.path.name} is not a video, or is cut off.") from error
        try:
            with container:
                yield container
        except av.FFmpegError as error:
            raise PiyingError(f"{self.path.name} is damaged or cut off: {error.strerror}.") from error


@dataclass(frozen=True, eq=False)
class Video:
    """The geometry and frame index of a source. Times are seconds from the first displayed frame."""

    source: VideoSource
    size: tuple[int, int]  # upright width and height, in square pixels
    stored_size: tuple[int, int]  # the first frame's width and height, as decoded
    orientation: Array  # [2, 2]: from upright to stored axes; a quarter-turn rotation, possibly mirrored
    sample_aspect: float  # a stored pixel's width over its height
    first_timestamp: float  # of the first displayed frame, in seconds on the container's clock
    times: Array  # [frames]: presentation times
    keyframe_times: Array  # [keyframes]: of the frames at which decoding can start
    frame_rate: float  # nominal frames per second
    audio_start: float | None  # None without an audio stream

    @property
    def duration(self) -> float:
        return float(self.times[-1]) + 1 / self.frame_rate

    @property
    def pixel_aspect(self) -> tuple[float, float]:
        """The relative width and height of a stored pixel, along the upright axes."""
        width, height = np.abs(self.orientation.T @ (self.sample_aspect, 1)).tolist()
        return width, height

    @property
    def display_flip(self) -> tuple[bool, bool]:
        """Whether to flip x and y after applying only the display matrix's rotation, as FFmpeg reports it."""
        is_mirrored, is_transposed = bool(np.linalg.det(self.orientation) < 0), bool(self.orientation[0, 1])
        return is_mirrored and is_transposed, is_mirrored and not is_transposed

    def find_frame_indices(self, times: Array | float) -> Array:
        """The index of the frame that is displayed at each of `times`."""
        return (np.searchsorted(self.times, np.asarray(times) + _CLOCK_RESOLUTION_S, side="right") - 1).clip(0)

    def resolve_time_range(self, start: float, end: float | None) -> tuple[float, float]:
        """Validate a requested range. Move `start` back to its frame's time, and clamp `end` to the duration."""
        name = self.source.path.name
        end = self.duration if end is None else min(end, self.duration)
        if not 0 <= start < end:
            raise PiyingError(f"{name} lasts {self.duration:.2f} s and has nothing from {start:g} s to {end:g} s.")
        if end - start > MAX_DURATION_S:
            raise PiyingError(f"{name} is longer than {MAX_DURATION_S // 3600} hours: give a shorter time range.")
        return float(self.times[self.find_frame_indices(start)]), end

    def read_frames(self, start: float = 0.0, end: float = np.inf, thread_count: int = 0) -> Iterator[DecodedFrame]:
        """Yield the frames with `start` <= time < `end`. A `thread_count` of 0 lets FFmpeg use every core."""
        with self.source.open_container() as container:
            stream = _get_video_stream(container, self.source)
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", thread_count
            previous_time, first_index = start - 2 * TIME_TOLERANCE_S, 0
            transforms_by_size: dict[tuple[int, int], Array] = {}
            for decoded_count, av_frame in enumerate(self._decode_from(container, stream, start)):
                time = av_frame.time - self.first_timestamp
                if container.format.name == "avi":  # its timestamps are in decoding order, not presentation order
                    if not decoded_count:
                        first_index = int(self.find_frame_indices(time))
                    time = float(self.times[min(first_index + decoded_count, len(self.times) - 1)])
                if time >= end - TIME_TOLERANCE_S:
                    return
                if time > previous_time + TIME_TOLERANCE_S:
                    previous_time = time
                    if (stored_size := (av_frame.width, av_frame.height)) not in transforms_by_size:
                        transforms_by_size[stored_size] = self._compute_transform(stored_size, stream)
                    yield DecodedFrame(time, av_frame, transforms_by_size[stored_size], self.size)

    def read_frames_at(self, times: Array) -> Iterator[DecodedFrame]:
        """Yield the frame displayed at each of the non-decreasing `times`. A repeated frame is the same object."""
        frame_times = self.times[self.find_frame_indices(times)]
        if not len(frame_times):
            return
        frames, current_frame = self.read_frames(float(frame_times[0])), None
        for min_time in frame_times - _CLOCK_RESOLUTION_S:
            if current_frame is None or current_frame.time < min_time:
                current_frame = next((frame for frame in frames if frame.time > min_time), current_frame)
            if current_frame is None:
                raise PiyingError(f"{self.source.path.name} is damaged or cut off: its frames cannot be decoded.")
            yield current_frame

    def _compute_transform(self, stored_size: tuple[int, int], stream: av.VideoStream) -> Array:
        """[3, 3]: from upright to stored coordinates, for the frame that `stream` decoded last."""
        _check_frame_size(stored_size, self.source)
        sample_aspect = self.sample_aspect
        if not np.isclose(np.divide(*stored_size), np.divide(*self.stored_size), rtol=_ASPECT_RATIO_TOLERANCE):
            sample_aspect = float(stream.codec_context.sample_aspect_ratio or 1)
        return _fit_frame(stored_size, self.orientation, sample_aspect, self.size)

    def _decode_from(
        self, container: av.container.InputContainer, stream: av.VideoStream, start: float
    ) -> Iterator[av.VideoFrame]:
        """Yield the frames from the last keyframe at or before `start` to the end of `stream`."""
        # In a format without an index, a seek can overshoot; then the previous keyframe is tried.
        seek_times = self.keyframe_times[self.keyframe_times <= start + TIME_TOLERANCE_S][1:]
        for seek_time in seek_times[::-1]:
            container.seek(round((seek_time + self.first_timestamp) / stream.time_base), stream=stream)
            av_frames = container.decode(stream)
            first_frame = next(av_frames, None)
            if first_frame and first_frame.time - self.first_timestamp <= start + TIME_TOLERANCE_S:
                yield first_frame
                yield from av_frames
                return
        if len(seek_times):
            container.seek(0)
        yield from container.decode(stream)


def open_video(path: Path, sequence_rate: float = DEFAULT_SEQUENCE_RATE) -> Video:
    """Validate `path` and index its frames, decoding only the first."""
    source = VideoSource.from_path(path, sequence_rate)
    with source.open_container() as container:
        stream = _get_video_stream(container, source)
        _check_frame_size((stream.codec_context.width, stream.codec_context.height), source)
        first_frame = next(container.decode(stream), None)
        if first_frame is None or first_frame.time is None:
            raise PiyingError(f"{path.name} has no frames with timestamps: it is cut off, or a raw stream.")
        stored_size, orientation = (first_frame.width, first_frame.height), _read_orientation(first_frame)
        sample_aspect = float(stream.sample_aspect_ratio or 1)
        first_timestamp, header_rate = first_frame.time, float(stream.guessed_rate or sequence_rate)
        audio = container.streams.best("audio")
        audio_start = float((audio.start_time or 0) * audio.time_base) - first_timestamp if audio else None
    if source.sequence_options:
        times = keyframe_times = np.arange(len(source.files)) / sequence_rate
    else:
        times, keyframe_times = (timestamps - first_timestamp for timestamps in _read_timestamps(source))
        times = np.r_[0, times[times > TIME_TOLERANCE_S]]
    width, height = _compute_upright_size(stored_size, orientation, sample_aspect).astype(int).tolist()
    return Video(
        source=source,
        size=(width, height),
        stored_size=stored_size,
        orientation=orientation,
        sample_aspect=sample_aspect,
        first_timestamp=first_timestamp,
        times=times,
        keyframe_times=keyframe_times,
        frame_rate=_estimate_frame_rate(times, header_rate),
        audio_start=audio_start,
    )


def _list_sequence_files(path: Path, prefix: str, suffix: str) -> tuple[str, tuple[Path, ...]]:
    """The first frame number as written, and the files beside `path` named `prefix` + number + `suffix`, in order."""
    pattern = re.compile(f"{re.escape(prefix)}([0-9]+){re.escape(suffix)}")
    entries = sorted(
        (int(match[1]), match[1], file) for file in path.parent.iterdir() if (match := pattern.fullmatch(file.name))
    )
    first_number, first_digits, _ = entries[0]
    for expected_number, (number, _, _) in enumerate(entries, first_number):
        if number != expected_number:
            raise PiyingError(f"The image sequence of {path.name} has no frame {expected_number}, or has one twice.")
    return first_digits, tuple(file for _, _, file in entries)


def _check_frame_size(stored_size: tuple[int, int], source: VideoSource) -> None:
    if max(stored_size) > MAX_FRAME_SIDE_PX:
        raise PiyingError(f"{source.path.name} is larger than {MAX_FRAME_SIDE_PX} pixels on a side.")


def _get_video_stream(container: av.container.InputContainer, source: VideoSource) -> av.VideoStream:
    """The first video stream that is not cover art."""
    streams = [
        stream for stream in container.streams.video if not stream.disposition & av.stream.Disposition.attached_pic
    ]
    if not streams or container.format.name == "tty":  # FFmpeg's tty demuxer renders any text file as video
        raise PiyingError(f"{source.path.name} is not a video: it has no video stream.")
    if streams[0].codec_context is None:
        raise PiyingError(f"{source.path.name} uses a video codec that cannot be decoded: convert it to H.264.")
    return streams[0]


def _read_timestamps(source: VideoSource) -> tuple[Array, Array]:
    """The timestamps of the displayed frames and of the keyframes, in seconds, without decoding. Rejects truncation."""
    frame_times, keyframe_times, end_time = [], [], 0.0
    with source.open_container() as container:
        stream, is_complete = _get_video_stream(container, source), True
        if "mp4" in container.format.name and len(index_entries := stream.index_entries):
            last_entry = index_entries[len(index_entries) - 1]
            is_complete = last_entry.pos + last_entry.size <= source.path.stat().st_size
        for packet in container.demux():
            if packet.pts is None and packet.dts is None:
                continue
            time = float((packet.dts if packet.pts is None else packet.pts) * packet.time_base)
            end_time = max(end_time, time + float((packet.duration or 0) * packet.time_base))
            if packet.stream.index == stream.index:
                is_complete &= not packet.is_corrupt
                if not packet.is_discard:  # an edit list hides discarded frames
                    frame_times.append(time)
                if packet.is_keyframe:
                    keyframe_times.append(time)
        if "matroska" in container.format.name and container.duration:
            is_complete &= end_time > container.duration / av.time_base - _MAX_MISSING_DURATION_S
    if not is_complete:
        raise PiyingError(f"{source.path.name} is cut off: its data ends early, at {end_time:.1f} s.")
    return np.unique(frame_times), np.unique(keyframe_times)


def _estimate_frame_rate(times: Array, header_rate: float) -> float:
    """`header_rate` if it agrees with the intervals between `times`, and otherwise the rate measured from them."""
    if len(times) < 2:
        return header_rate
    intervals = np.diff(times)
    measured_rate = 1 / float(intervals[intervals < _MAX_INTERVAL_RATIO * np.percentile(intervals, 25)].mean())
    return header_rate if abs(measured_rate / header_rate - 1) < _FRAME_RATE_TOLERANCE else measured_rate


def _read_orientation(av_frame: av.VideoFrame) -> Array:
    """[2, 2], from upright to stored axes: the one of `_ORIENTATIONS` that is nearest to the frame's display matrix."""
    side_data = av_frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return _ORIENTATIONS[0]
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]
    return _ORIENTATIONS[(_ORIENTATIONS * matrix.astype(float)).sum(axis=(1, 2)).argmax()]


def _compute_upright_size(stored_size: tuple[int, int], orientation: Array, sample_aspect: float) -> Array:
    """[2]: the width and height in square pixels. `sample_aspect` is a stored pixel's width over its height."""
    return np.abs(orientation.T @ np.multiply(stored_size, (sample_aspect, 1))).round()


def _fit_frame(stored_size: tuple[int, int], orientation: Array, sample_aspect: float, size: tuple[int, int]) -> Array:
    """[3, 3]: from upright to stored coordinates, with the frame scaled to fit into `size`, and centered."""
    scale = (_compute_upright_size(stored_size, orientation, sample_aspect) / size).max()
    linear = np.diag([scale / sample_aspect, scale]) @ orientation
    return np.r_[np.c_[linear, (stored_size - linear @ size) / 2], [[0, 0, 1]]]

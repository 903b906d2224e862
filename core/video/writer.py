"""H.264 encoding."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Self

import av

from ..arrays import Array
from .frame import BT709_COLORSPACE

_MAX_RATE_DENOMINATOR = 1001  # represents the NTSC rates exactly, such as 30000/1001


class VideoWriter:
    """An H.264 file. Use it as a context manager, or call `close`."""

    def __init__(
        self,
        path: Path,
        frame_rate: float | Fraction,
        codec_options: Mapping[str, str],
        size: tuple[int, int] | None = None,
        time_base: Fraction | None = None,
        is_bt709: bool = False,
    ) -> None:
        """`size` is the even width and height in pixels, and defaults to the first frame's.

        `time_base` is the unit of `write_frame`'s timestamps in seconds, for a variable frame rate.
        `is_bt709` converts RGB with the BT.709 matrix instead of BT.601, and tags the stream accordingly.
        """
        if not isinstance(frame_rate, Fraction):
            frame_rate = Fraction(frame_rate).limit_denominator(_MAX_RATE_DENOMINATOR)
        self._container = av.open(str(path), "w")
        self._stream = self._container.add_stream("libx264", frame_rate, dict(codec_options))
        self._time_base, self._is_bt709, self._has_size = time_base, is_bt709, False
        if size:
            self._set_size(*size)
        if time_base:
            self._stream.time_base = self._stream.codec_context.time_base = time_base
        if is_bt709:
            self._stream.codec_context.colorspace = BT709_COLORSPACE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type:
            self._container.close()  # flushing could raise a second error, which would hide the first
        else:
            self.close()

    def write_image(self, image: Array) -> None:
        """Encode `image` [height, width, 3], 8-bit RGB, as the next frame at the constant frame rate."""
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        if self._is_bt709:
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
        self._encode_frame(frame)

    def write_frame(self, frame: av.VideoFrame, timestamp: int) -> None:
        """Encode `frame` at `timestamp`, in units of the constructor's `time_base`."""
        frame.pts, frame.time_base = timestamp, self._time_base
        self._encode_frame(frame)

    def add_stream_copy(self, source_stream: av.stream.Stream) -> av.stream.Stream:
        """Add a stream for `copy_packet` with the codec of `source_stream`. Call it before writing anything."""
        return self._container.add_stream_from_template(source_stream)

    def copy_packet(self, packet: av.Packet, target_stream: av.stream.Stream) -> None:
        """Mux `packet` into `target_stream` without re-encoding. The constructor must have been given `size`."""
        if packet.dts is not None:  # a demuxer ends each stream with an empty packet
            packet.stream = target_stream
            self._container.mux(packet)

    def close(self) -> None:
        """Flush the encoder and close the file."""
        with self._container:
            self._container.mux(self._stream.encode())

    def _encode_frame(self, frame: av.VideoFrame) -> None:
        if not self._has_size:
            self._set_size(frame.width, frame.height)
        self._container.mux(self._stream.encode(frame))

    def _set_size(self, width: int, height: int) -> None:
        self._stream.codec_context.width, self._stream.codec_context.height = width, height
        self._has_size = True

"""Recording of the camera's frames to a variable-frame-rate video, which the offline solver captures afterwards."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

from ..files import write_atomically
from ..video.frame import DecodedFrame
from ..video.writer import VideoWriter

MAX_SIDE_PX = 1280
MIN_FRAME_INTERVAL_S = 0.021  # frames at shorter intervals are dropped, since encoding them would delay the poses
_NOMINAL_FRAME_RATE = 30
_TIME_BASE = Fraction(1, 600)  # seconds
_CODEC_OPTIONS = {"preset": "ultrafast", "crf": "18", "g": "60", "threads": "1"}


class Recorder:
    """Creates no file until the first frame is added."""

    def __init__(self, path: Path) -> None:
        self._path, self._exit_stack = path, ExitStack()
        self._writer: VideoWriter | None = None
        self._start_time, self._last_timestamp = 0.0, -1

    def add_frame(self, frame: DecodedFrame) -> None:
        if not self._writer:
            temporary_path = self._exit_stack.enter_context(write_atomically(self._path))
            writer = VideoWriter(temporary_path, _NOMINAL_FRAME_RATE, _CODEC_OPTIONS, time_base=_TIME_BASE)
            self._writer, self._start_time = self._exit_stack.enter_context(writer), frame.time
        elif frame.time - self._start_time - self._last_timestamp * _TIME_BASE < MIN_FRAME_INTERVAL_S:
            return
        self._last_timestamp = round((frame.time - self._start_time) / _TIME_BASE)
        self._writer.write_frame(frame.to_av_frame(MAX_SIDE_PX), self._last_timestamp)

    def close(self) -> Path | None:
        """Finish the file and return its path, or None if no frame was added."""
        self._exit_stack.close()
        return self._path if self._writer else None

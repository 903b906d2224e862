"""A frame source that keeps only its latest frame: a webcam, or a video file replayed in real time."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from ..errors import PiyingError
from ..video.frame import DecodedFrame
from ..video.reader import open_video

REQUESTED_FRAME_SIZE, REQUESTED_FRAME_RATE = (1280, 720), 30
FRAME_TIMEOUT_S = 5.0  # without a frame for this long, the camera counts as disconnected
CLOSE_TIMEOUT_S = 1.0  # for the reader thread, which can be blocked in the driver
PERMISSION_TIMEOUT_S, RETRY_INTERVAL_S = 15.0, 0.5  # for the user to answer macOS's permission dialog
_MJPG = (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # USB 2 carries 720p at full rate only compressed
# In this order. V4L2 limits the rate to what the current format allows, so the format is set first. DirectShow resets
# the format whenever the size or rate is set, so it is also set last.
DEVICE_PROPERTIES = (
    _MJPG,
    (cv2.CAP_PROP_FRAME_WIDTH, REQUESTED_FRAME_SIZE[0]),
    (cv2.CAP_PROP_FRAME_HEIGHT, REQUESTED_FRAME_SIZE[1]),
    (cv2.CAP_PROP_FPS, REQUESTED_FRAME_RATE),
    _MJPG,
)


class Camera:
    """A thread reads continuously, so an unread frame is dropped instead of queued. Times are `time.monotonic`'s."""

    def __init__(self, source: int | Path, on_frame: Callable[[DecodedFrame], None]) -> None:
        """`source` is a device index or a video. The reader thread calls `on_frame` for every frame, dropped or not."""
        self._name = source.name if isinstance(source, Path) else f"Camera {source}"
        frames = _replay_video(source) if isinstance(source, Path) else _open_webcam(source)
        self._frame_available = threading.Condition()
        self._latest_frame: DecodedFrame | None = None
        self._error: BaseException | None = None
        self._is_finished = False
        self._thread = threading.Thread(target=self._run_reader_loop, args=(frames, on_frame), daemon=True)
        self._thread.start()

    def read_latest_frame(self) -> DecodedFrame | None:
        """Wait for a frame that has not been read yet. Return None at the end of a video file."""
        with self._frame_available:
            if not self._frame_available.wait_for(lambda: self._latest_frame or self._is_finished, FRAME_TIMEOUT_S):
                raise PiyingError(f"{self._name} sends no frames: it may be unplugged.")
            if self._error:
                raise self._error
            frame, self._latest_frame = self._latest_frame, None
            return frame

    def close(self) -> None:
        self._is_finished = True
        self._thread.join(CLOSE_TIMEOUT_S)

    def _run_reader_loop(self, frames: Iterator[DecodedFrame], on_frame: Callable[[DecodedFrame], None]) -> None:
        try:
            for frame in frames:
                if self._is_finished:
                    return
                with self._frame_available:
                    self._latest_frame = frame
                    self._frame_available.notify()
                on_frame(frame)
        except Exception as error:
            self._error = error
        finally:
            with self._frame_available:
                self._is_finished = True
                self._frame_available.notify()


def open_device(source: int | str, timeout_s: float) -> cv2.VideoCapture:
    """Open `source`, retrying for `timeout_s`.

    On macOS, OpenCV shows the permission dialog and then fails without waiting for the user's answer.
    """
    deadline = time.monotonic() + timeout_s
    while not (device := cv2.VideoCapture(source)).isOpened():
        if time.monotonic() >= deadline:
            raise PiyingError(f"Camera {source} cannot be opened: it is missing, in use, or not allowed for Blender.")
        time.sleep(RETRY_INTERVAL_S)
    return device


def read_device_frames(device: cv2.VideoCapture, name: str) -> Iterator[DecodedFrame]:
    """Yield the frames of `device`, cropped to even dimensions. When it stops, raise an error that includes `name`."""
    try:
        while (bgr_image := device.read()[1]) is not None:
            capture_time = time.monotonic()
            height, width = (side // 2 * 2 for side in bgr_image.shape[:2])
            yuv_image = cv2.cvtColor(bgr_image[:height, :width], cv2.COLOR_BGR2YUV_I420)
            yield DecodedFrame(
                capture_time, av.VideoFrame.from_ndarray(yuv_image, "yuv420p"), np.eye(3), (width, height)
            )
        raise PiyingError(f"{name} stopped sending frames: it may be unplugged.")
    finally:
        device.release()


def _open_webcam(device_index: int) -> Iterator[DecodedFrame]:
    # Not a generator, so that the calling thread opens the device: macOS requests permission only from the main thread.
    device = open_device(device_index, PERMISSION_TIMEOUT_S if sys.platform == "darwin" else 0)
    for property_id, value in DEVICE_PROPERTIES:
        device.set(property_id, value)
    return read_device_frames(device, f"Camera {device_index}")


def _replay_video(path: Path) -> Iterator[DecodedFrame]:
    """Yield each frame at its presentation time, which is counted from when the first one is decoded."""
    start_time = None
    for frame in open_video(path).read_frames(thread_count=1):
        start_time = start_time or time.monotonic()
        frame.time += start_time
        time.sleep(max(0, frame.time - time.monotonic()))
        yield frame

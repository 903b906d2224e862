"""The main loop of the live worker process."""

from pathlib import Path

from ..errors import PiyingError
from ..pose.settings import CaptureSettings
from ..progress import Progress, ignore_progress
from ..threads import limit_library_threads
from ..video.frame import DecodedFrame
from .camera import Camera
from .pose_estimator import LivePoseEstimator
from .recorder import Recorder
from .shared_pose_buffer import SharedPoseBuffer


@limit_library_threads()
def run_session(
    source: int | Path,
    buffer_path: Path,
    recording_path: Path,
    settings: CaptureSettings,
    progress: Progress = ignore_progress,
) -> tuple[Path | None, str]:
    """Publish poses from `source` to the `SharedPoseBuffer` at `buffer_path`, until either of them stops.

    Return `recording_path`, or None if nothing was recorded, and the camera's error message, which may be empty.
    `progress` is unused; every job receives it.
    """
    pose_buffer, estimator = SharedPoseBuffer(buffer_path), LivePoseEstimator(settings)
    recorder, error_message = Recorder(recording_path), ""

    def record_frame(frame: DecodedFrame) -> None:
        if pose_buffer.is_recording:
            recorder.add_frame(frame)

    camera = Camera(source, record_frame)
    try:
        while not pose_buffer.is_stopped and (frame := camera.read_latest_frame()):
            if pose := estimator.estimate_pose(frame):
                pose_buffer.publish_pose(frame.time, *pose)
    except PiyingError as error:  # keep what was recorded before the camera failed
        error_message = str(error)
    finally:
        camera.close()
        recorded_path = recorder.close()
    return recorded_path, error_message

"""Causal pose estimation, the camera's frame handling and the recorder."""

import shutil
import threading

import cv2
import numpy as np
import pytest
from pose_metrics import compute_pose_error_mm, compute_root_displacement
from videos import DATA_DIRECTORY, SAMPLE_VIDEO, load_ground_truth

from piying.core.errors import PiyingError
from piying.core.live.camera import Camera, open_device, read_device_frames
from piying.core.live.pose_estimator import LivePoseEstimator
from piying.core.live.recorder import Recorder
from piying.core.motion import Skeleton
from piying.core.pose.settings import CaptureSettings
from piying.core.video.reader import open_video

STANDARD_HEIGHT_M = 1.75


def test_causal_poses_match_the_ground_truth_of_a_walk():
    estimator, skeleton = LivePoseEstimator(CaptureSettings()), Skeleton.create_standard()
    poses = [estimator.estimate_pose(frame) for frame in open_video(SAMPLE_VIDEO).read_frames()]
    positions = np.array([skeleton.compute_world_transforms(root, rotations)[0] for root, rotations, _ in poses])
    expected_positions, height_m = load_ground_truth("sample")
    expected_displacement_m = compute_root_displacement(expected_positions[20:]) * STANDARD_HEIGHT_M / height_m
    assert compute_pose_error_mm(positions[15:], expected_positions[15:]) < 65
    assert compute_root_displacement(positions[20:]) == pytest.approx(expected_displacement_m, rel=0.15)
    assert np.abs(skeleton.compute_contact_heights(positions).min(axis=1)).max() < 0.06


def test_unread_frames_are_dropped_instead_of_queued():
    frame_times, has_ten_frames = [], threading.Event()

    def record_frame_time(frame):
        frame_times.append(frame.time)
        if len(frame_times) == 10:
            has_ten_frames.set()

    camera = Camera(DATA_DIRECTORY / "jump.mp4", record_frame_time)
    camera.read_latest_frame()
    assert has_ten_frames.wait(timeout=60)
    assert camera.read_latest_frame().time >= frame_times[9]
    camera.close()


def test_missing_camera_raises_an_error_with_its_index():
    with pytest.raises(PiyingError, match="Camera 57 cannot be opened"):
        Camera(57, print)


def test_device_that_stops_sending_raises_an_error_after_its_last_frame():
    frames = []
    with pytest.raises(PiyingError, match="may be unplugged"):
        frames.extend(read_device_frames(cv2.VideoCapture(str(SAMPLE_VIDEO)), "Camera 0"))
    expected_image = next(open_video(SAMPLE_VIDEO).read_frames()).to_rgb(320)
    assert len(frames) == len(load_ground_truth("sample")[0])
    assert np.abs(frames[0].to_rgb(320).astype(int) - expected_image).mean() < 3


def test_device_that_becomes_available_within_the_timeout_is_opened(tmp_path):
    """A file that appears late represents a camera whose permission is granted after the first attempt."""
    path, staged_path = tmp_path / "camera.mp4", shutil.copy(SAMPLE_VIDEO, tmp_path / "staged.mp4")
    with pytest.raises(PiyingError, match="cannot be opened"):
        open_device(str(path), timeout_s=0)
    threading.Timer(0.2, staged_path.rename, [path]).start()
    assert open_device(str(path), timeout_s=60).read()[0]


def test_recorder_keeps_capture_times_and_drops_frames_below_the_minimum_interval(tmp_path):
    recorder = Recorder(tmp_path / "recording.mp4")
    for frame, time in zip(open_video(SAMPLE_VIDEO).read_frames(), [0, 0.01, 0.03, 0.1, 0.11, 0.5], strict=False):
        frame.time = 1000 + time
        recorder.add_frame(frame)
    assert open_video(recorder.close()).times == pytest.approx([0, 0.03, 0.1, 0.5])


def test_recorder_without_frames_creates_no_file(tmp_path):
    assert Recorder(tmp_path / "recording.mp4").close() is None
    assert list(tmp_path.iterdir()) == []

"""Footage that must be rejected, corrected or reported."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from pose_metrics import compute_pose_error_mm, compute_root_displacement
from synthetic_motions import (
    create_bow,
    create_flip,
    create_sitting_motion,
    create_standing_motion,
    create_wave,
    rotate_joints,
)
from videos import SAMPLE_VIDEO, load_ground_truth, read_clip_frames, write_video

from piying.core.errors import PiyingError
from piying.core.motion import quaternions as quat
from piying.core.pose.body_model import KEYPOINT_JOINTS
from piying.core.pose.capture import capture_video
from piying.core.pose.inversion import is_upside_down
from piying.core.pose.review_markers import find_low_confidence_ranges, find_review_markers
from piying.core.pose.settings import CaptureSettings
from piying.core.video.reader import open_video
from piying.core.video.track import PersonObservations


def project_motion(motion):
    """Project the keypoints with a level orthographic camera in a three-quarter view. The other fields are unset."""
    positions = quat.rotate(quat.from_axis_angle((0, 0, 1), 1.0), motion.positions[:, KEYPOINT_JOINTS])
    return PersonObservations(motion.times, positions[..., [0, 2]] * (100, -100), *[np.empty(motion.frames)] * 6)


@pytest.mark.parametrize(
    ("clip_name", "row_range", "column_range"), [("sample", (290, 480), (200, 800)), ("punch", (115, 205), (420, 580))]
)
def test_legs_alone_and_a_face_alone_are_rejected(tmp_path, clip_name, row_range, column_range):
    frames = [
        cv2.resize(frame[slice(*row_range), slice(*column_range)], None, fx=2, fy=2)
        for frame in read_clip_frames(clip_name)[:75]
    ]
    with pytest.raises(PiyingError, match=r"part\.mp4.*from the head to"):
        capture_video(write_video(tmp_path / "part.mp4", frames))


def test_real_face_in_close_up_is_rejected(shared):
    with pytest.raises(PiyingError, match=r"face_turns_smile\.mp4.*from the head to"):
        capture_video(shared / "clips/face_turns_smile.mp4", CaptureSettings(start=24, end=28))


def test_real_head_and_shoulders_are_rejected_as_a_close_up(shared, tmp_path):
    frames = open_video(shared / "clips/upper_body_sign_book.mkv").read_frames(0, 3.3)
    path = write_video(
        tmp_path / "head.mp4", [cv2.resize(frame.to_rgb(640)[30:230, 180:446], (640, 480)) for frame in frames]
    )
    with pytest.raises(PiyingError, match=r"head\.mp4.*from the head to"):
        capture_video(path)


def test_waist_up_shot_with_hanging_arms_is_accepted(tmp_path):
    frames = [cv2.resize(frame[130:280, 360:620], None, fx=3, fy=3) for frame in read_clip_frames("jump")[:15]]
    assert capture_video(write_video(tmp_path / "waist.mp4", frames)).confidence.mean() > 0.5


def test_upside_down_video_gives_an_upright_walk_and_a_rolled_camera(tmp_path):
    expected_positions, height = load_ground_truth("sample")
    path = write_video(tmp_path / "inverted.mp4", [np.rot90(frame, 2) for frame in read_clip_frames("sample")])
    motion = capture_video(path, CaptureSettings(height=height))
    upright_motion = capture_video(SAMPLE_VIDEO, CaptureSettings(height=height))
    assert motion.root[:, 2] == pytest.approx(upright_motion.root[:, 2], abs=0.05)
    assert compute_pose_error_mm(motion.positions, expected_positions) < 48
    assert compute_root_displacement(motion.positions) == pytest.approx(
        compute_root_displacement(expected_positions), rel=0.1
    )
    assert quat.rotate(motion.camera.rotation[0], np.array([0, 1.0, 0]))[2] < -0.95
    assert [segment.label for segment in motion.segments] == ["Walking"]


@pytest.mark.parametrize(
    "create_motion",
    [create_standing_motion, create_wave, create_flip, create_sitting_motion, create_bow],
)
def test_only_the_inverted_view_of_a_motion_is_upside_down(create_motion):
    sequence = project_motion(create_motion())
    assert not is_upside_down([sequence])
    assert is_upside_down([replace(sequence, keypoints=-sequence.keypoints)])


@pytest.mark.parametrize("arm_elevation_deg", [80, 170])  # a tripod headstand, and a handstand
def test_person_inverted_throughout_is_not_an_upside_down_video(arm_elevation_deg):
    arms = {"LeftArm": ((0, 1, 0), -arm_elevation_deg), "RightArm": ((0, 1, 0), arm_elevation_deg)}
    motion = rotate_joints(create_standing_motion(), Hips=((1, 0, 0), 180), **arms)
    assert not is_upside_down([project_motion(motion)])


@pytest.mark.parametrize("time_scale", [1, 4])
def test_clip_of_only_the_inverted_part_of_a_flip_is_not_upside_down(time_scale):
    sequence = project_motion(create_flip(frame_rate=120))
    sequence = sequence[np.abs(sequence.times - 2) < 0.1]
    assert not is_upside_down([replace(sequence, times=sequence.times * time_scale)])


def test_low_confidence_range_includes_degraded_frames_and_short_recoveries_but_no_gap():
    motion = create_standing_motion(12, frame_rate=10)
    for start_index, stop_index, confidence in [
        (10, 30, 0.5),
        (14, 17, 0.1),
        (20, 23, 0.9),
        (50, 60, 0.5),
        (80, 110, 0),
    ]:
        motion.confidence[start_index:stop_index] = confidence
    motion = replace(motion, gaps=((8.5, 11),))
    assert find_low_confidence_ranges(motion) == [(1, 3), (8, 8.5)]
    assert [time for time, name in find_review_markers(motion) if name == "Unsure"] == [1, 8]
    assert find_low_confidence_ranges(create_standing_motion()) == []

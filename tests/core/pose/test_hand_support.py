"""Floor work: the up direction from supporting hands and feet, and the snapping of hands to the floor."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from synthetic_motions import X, Y, Z, create_standing_motion, raise_root, rotate_joints
from videos import write_video

from piying.core.arrays import normalize_vectors
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair
from piying.core.pose.capture import capture_video
from piying.core.pose.ground_snapping import raise_above_floor
from piying.core.pose.hand_support import HandSupport, find_supported_frames, select_up_direction
from piying.core.video.reader import open_video

CAMERA_POSITION = np.array([-3, 0, 0.8])  # a side view, along +X
WRISTS, TOES = get_joint_pair("Hand"), get_joint_pair("ToeBase")


def create_arms_forward_motion():
    return rotate_joints(create_standing_motion(frame_rate=30), LeftArm=(X, -80), RightArm=(X, -80))


def create_plank():
    """Pitch the body forward until its wrists are level with its toes."""
    motion = create_arms_forward_motion()
    _, backward, upward = motion.positions[0, WRISTS[0]] - motion.positions[0, TOES[0]]
    return rotate_joints(motion, Hips=(X, np.degrees(np.arctan2(upward, -backward))))


def create_hanging_motion():
    return rotate_joints(create_standing_motion(frame_rate=30), LeftArm=(Y, -165), RightArm=(Y, 165))


def create_bent_arms_motion():
    return rotate_joints(create_standing_motion(frame_rate=30), LeftForeArm=(Z, -90), RightForeArm=(Z, 90))


def rotate_about_view_axis(vector, angle_deg):
    return quat.rotate(quat.from_axis_angle(X, np.radians(angle_deg)), np.array(vector, float))


def detect_support(motion, roll_deg=0):
    image_up, camera_x_axes = (
        np.tile(rotate_about_view_axis(axis, roll_deg), (motion.frames, 1)) for axis in (Z, (0, -1, 0))
    )
    mask, normals = find_supported_frames(motion.positions - CAMERA_POSITION, image_up)
    return HandSupport(mask, normals[mask], camera_x_axes[mask])


@pytest.mark.parametrize("roll_deg", [-15, 0, 15])
def test_plank_overrides_an_up_direction_along_the_body(roll_deg):
    support = detect_support(create_plank(), roll_deg)
    assert support.mask.all()
    assert select_up_direction([support], rotate_about_view_axis(Z, 65)) == pytest.approx(Z, abs=0.01)


def test_hands_on_a_bench_do_not_override_a_level_up_direction():
    support = detect_support(rotate_joints(create_plank(), Hips=(X, -25)))
    assert support.mask.all()
    assert select_up_direction([support], np.array(Z, float)) == pytest.approx(Z)


def test_support_in_a_small_fraction_of_a_shot_does_not_override_the_up_direction():
    supports = [detect_support(create_plank()), detect_support(create_standing_motion(duration_s=40, frame_rate=30))]
    expected = rotate_about_view_axis(Z, 90)
    assert select_up_direction(supports, expected) == pytest.approx(expected)


def test_translating_body_has_no_support():
    motion = create_plank()
    assert not detect_support(replace(motion, root=motion.root + 0.6 * motion.times[:, None] * Y)).mask.any()


def test_standing_with_static_arms_forward_has_no_support():
    assert not detect_support(create_arms_forward_motion()).mask.any()


@pytest.mark.parametrize("roll_deg", [0, 90, 180, 270])
@pytest.mark.parametrize("create_motion", [create_standing_motion, create_bent_arms_motion, create_hanging_motion])
def test_static_upright_body_has_no_support_at_any_camera_roll(create_motion, roll_deg):
    assert not detect_support(create_motion(), roll_deg).mask.any()


def test_root_is_raised_only_around_the_frames_with_knees_under_the_floor():
    motion = create_standing_motion()
    motion = raise_root(motion, -0.6 * np.exp(-(((motion.times - 2) / 0.3) ** 2)))
    actual = raise_above_floor(motion)
    assert motion.positions[:, JOINT["LeftLeg"], 2].min() < 0 < actual.positions[:, JOINT["LeftLeg"], 2].min()
    assert actual.root[:24] == pytest.approx(motion.root[:24])


@pytest.mark.parametrize(
    "transform_image",
    [
        pytest.param(lambda image: image, id="original"),
        pytest.param(lambda image: image[40:, 30:560][:, ::-1], id="cropped_and_mirrored"),
        pytest.param(
            lambda image: cv2.warpAffine(image, cv2.getRotationMatrix2D((320, 180), 10, 0.9), (640, 360)), id="rolled"
        ),
    ],
)
def test_real_push_ups_are_prone_with_static_wrists_on_the_floor(shared, tmp_path, transform_image):
    frames = open_video(shared.parent / "faults/inputs/pushups.mp4").read_frames(0, 2.5)
    motion = capture_video(
        write_video(tmp_path / "push_ups.mp4", [transform_image(frame.to_rgb(640)) for frame in frames])
    )
    trunk_angles_deg = np.degrees(np.arccos(normalize_vectors(motion.positions[:, JOINT["Neck"]] - motion.root)[:, 2]))
    assert 65 < np.median(trunk_angles_deg) < 90
    assert np.ptp(motion.positions[:, JOINT["Neck"], 2]) > 0.25
    assert motion.positions[:, WRISTS, 2].max() < 0.1
    assert np.ptp(motion.positions[:, WRISTS], axis=0).max() < 0.05
    assert motion.positions[:, :BODY_JOINT_COUNT, 2].min() > 0
    assert "Standing" not in {segment.label for segment in motion.segments}

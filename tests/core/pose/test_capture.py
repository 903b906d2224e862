"""End-to-end captures of rendered 30 fps clips with ground truth."""

import shutil

import cv2
import numpy as np
import pytest
from pose_metrics import (
    LIMB_JOINTS,
    compute_pose_error_mm,
    compute_punch_speed_ratios,
    compute_root_displacement,
    sample_positions,
)
from videos import (
    DATA_DIRECTORY,
    SAMPLE_VIDEO,
    compute_background_image,
    create_static_frames,
    load_ground_truth,
    read_clip_frames,
    write_video,
)

from piying.core.arrays import compute_norms
from piying.core.errors import PiyingError
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import CONTACT_JOINTS, JOINT, get_joint_pair
from piying.core.pose.capture import capture_everyone, capture_video, run_capture, track_people
from piying.core.pose.rectify import remove_keypoint_outliers, sample_arm_motion_weights
from piying.core.pose.review_markers import find_review_markers
from piying.core.pose.settings import CaptureSettings, Correction
from piying.core.video.keypoints import KEYPOINT_INDEX, MAIN_KEYPOINTS


@pytest.fixture(scope="module")
def static_video(tmp_path_factory):
    """Tracked once: the other tests that use this path read the track cache."""
    return write_video(tmp_path_factory.mktemp("static") / "static.mp4", create_static_frames())


@pytest.fixture(scope="module")
def reference_motion():
    """The first 48 frames of the sample video."""
    return capture_video(SAMPLE_VIDEO, CaptureSettings(end=1.6))


def capture_clip(clip_name, **settings):
    _, height = load_ground_truth(clip_name)
    return capture_video(DATA_DIRECTORY / f"{clip_name}.mp4", CaptureSettings(height=height, **settings))


def load_expected_positions(clip_name, person_index=0):
    return load_ground_truth(clip_name, person_index)[0]


def track_first_person(path):
    _, track = track_people(path, CaptureSettings())
    return track.people[0]


def compute_min_sole_heights(motion):
    return motion.skeleton.compute_contact_heights(motion.positions).min(axis=1)


def compute_left_foot_lead(positions):
    """[frame_count]: the X coordinate of the left ankle relative to the right."""
    return positions[:, JOINT["LeftFoot"], 0] - positions[:, JOINT["RightFoot"], 0]


def compute_mean_lean_deg(positions):
    body_axis = (positions[:, JOINT["Neck"]] - positions[:, get_joint_pair("Foot")].mean(axis=1)).mean(axis=0)
    return np.degrees(np.arccos(body_axis[2] / compute_norms(body_axis)))


def test_walk_matches_the_ground_truth_and_has_planted_feet():
    motion, (expected_positions, height) = capture_clip("sample"), load_ground_truth("sample")
    assert (motion.frames, motion.rate, motion.gaps) == (len(expected_positions), 30, ())
    assert motion.skeleton.height == pytest.approx(height)
    assert compute_pose_error_mm(motion.positions, expected_positions) < 48
    expected_displacement = compute_root_displacement(expected_positions)
    assert compute_root_displacement(motion.positions) == pytest.approx(expected_displacement, rel=0.1)
    contact_mask = motion.contacts[1:] & motion.contacts[:-1]
    assert contact_mask.any(axis=1).mean() > 0.8
    assert compute_norms(np.diff(motion.positions[:, CONTACT_JOINTS], axis=0))[contact_mask].mean() < 0.001
    sole_heights = compute_min_sole_heights(motion)
    assert sole_heights.min() > -0.003 and sole_heights.max() < 0.04
    assert "Walking" in {segment.label for segment in motion.segments}


def test_left_and_right_do_not_swap_in_a_side_view():
    actual_lead = compute_left_foot_lead(capture_clip("pan").positions)
    expected_lead = compute_left_foot_lead(load_expected_positions("pan"))
    assert (np.sign(actual_lead) == np.sign(expected_lead))[np.abs(expected_lead) > 0.15].all()


def test_pan_preserves_the_root_displacement_and_rotates_the_camera():
    expected_displacement, camera_distance_m = compute_root_displacement(load_expected_positions("pan")), 4
    assert compute_root_displacement(capture_clip("pan").positions) == pytest.approx(expected_displacement, rel=0.15)
    pan_angle = quat.compute_angle(*capture_clip("pan", focal_mm=32).camera.rotation[[0, -1]])
    assert pan_angle == pytest.approx(2 * np.arctan(expected_displacement / 2 / camera_distance_m), rel=0.08)


def test_mean_punch_speed_is_within_10_percent():
    speed_ratios = compute_punch_speed_ratios(capture_clip("boxing").positions, load_expected_positions("boxing"))
    assert 0.9 <= np.mean(speed_ratios) <= 1.1


def test_arm_motion_weights_are_high_in_punches_and_zero_for_a_static_person(static_video):
    hand_speeds = compute_norms(np.diff(load_expected_positions("jabs")[:, get_joint_pair("Hand")], axis=0)) * 30
    interval_centers = np.arange(len(hand_speeds)) / 30 + 1 / 60
    boxer_weights = sample_arm_motion_weights(track_first_person(DATA_DIRECTORY / "jabs.mp4"), interval_centers)
    assert boxer_weights[hand_speeds > 2.5].mean() > 0.8
    assert sample_arm_motion_weights(track_first_person(static_video), np.arange(75) / 30).max() == 0


def test_repeated_jumps_keep_their_height_and_land_on_the_floor(tmp_path):
    (expected_positions, height), frames = load_ground_truth("jump"), read_clip_frames("jump")
    motion = capture_video(write_video(tmp_path / "jumps.mp4", frames + frames[::-1]), CaptureSettings(height=height))
    expected_rise = expected_positions[:, 0, 2].max() - expected_positions[0, 0, 2]
    for rises in np.split(motion.root[:, 2] - motion.root[0, 2], 2):
        assert rises.max() == pytest.approx(expected_rise, rel=0.1)
    assert np.abs(compute_min_sole_heights(motion)[[0, motion.frames // 2, -1]]).max() < 0.01


def test_static_person_does_not_jitter_or_drift(static_video):
    positions = capture_video(static_video).positions
    assert compute_norms(np.diff(positions, axis=0)).mean() < 0.0005
    assert compute_norms(positions - positions.mean(axis=0)).mean() < 0.005


def test_keypoint_that_jumps_from_a_static_patch_is_restored(static_video):
    [expected] = track_people(static_video, CaptureSettings())[1].people
    wrist, outlier_index = KEYPOINT_INDEX["LeftWrist"], 8
    pixels_per_meter = float(expected.pixels_per_meter[outlier_index])
    corrupted = expected[np.arange(len(expected.times))]  # a copy
    corrupted.keypoints[outlier_index, wrist] += 0.3 * pixels_per_meter
    corrupted.hog3d_change[outlier_index, MAIN_KEYPOINTS.index(wrist), 1] = 0.8  # the patch at the outlier differs
    actual = remove_keypoint_outliers(corrupted)
    assert actual.keypoints == pytest.approx(expected.keypoints, abs=0.03 * pixels_per_meter)


def test_camera_roll_of_15_degrees_gives_an_upright_walk(tmp_path):
    matrix = cv2.getRotationMatrix2D((480, 270), 15, 1)
    frames = [
        cv2.warpAffine(frame, matrix, (960, 540), borderMode=cv2.BORDER_REPLICATE)
        for frame in read_clip_frames("sample")
    ]
    motion = capture_video(write_video(tmp_path / "rolled.mp4", frames))
    assert compute_mean_lean_deg(motion.positions) < 6
    assert np.ptp(motion.root[:, 2]) < 0.1


def test_waist_up_shot_has_straight_static_legs_and_a_static_root(tmp_path):
    frames = [cv2.resize(frame[100:300, 330:650], (640, 400)) for frame in read_clip_frames("punch")]
    motion = capture_video(write_video(tmp_path / "waist.mp4", frames))
    assert np.degrees(quat.compute_angle(motion.rotations[:, get_joint_pair("Leg")], quat.identity())).max() < 25
    assert compute_norms(np.diff(motion.positions[:, get_joint_pair("Foot")], axis=0)).max() < 0.015
    assert np.ptp(motion.root, axis=0).max() < 0.15


def test_long_absences_become_gaps_with_a_constant_pose(tmp_path):
    frames, background = read_clip_frames("sample"), [compute_background_image()]
    path = write_video(tmp_path / "gaps.mp4", background * 30 + frames[:40] + background * 45 + frames[70:])
    motion = capture_video(path)
    assert np.array(motion.gaps) == pytest.approx(np.array([(0, 1), (70 / 30, 115 / 30)]), abs=0.1)
    assert np.ptp(motion.positions[73:113], axis=0).max() == 0 == motion.confidence[73:113].max()
    marker_names = [name for _, name in find_review_markers(motion) if name != "Unsure"]
    assert marker_names == ["Nobody in shot", "Back in shot"] * 2
    assert compute_pose_error_mm(motion.positions[115:], load_expected_positions("sample")[70:]) < 55


def test_absence_of_300_ms_is_interpolated(tmp_path):
    frames, background = read_clip_frames("sample"), [compute_background_image()]
    motion = capture_video(write_video(tmp_path / "short_gap.mp4", frames[:50] + background * 9 + frames[59:]))
    assert motion.gaps == ()
    assert compute_pose_error_mm(motion.positions[50:59], load_expected_positions("sample")[50:59]) < 70


def test_root_after_a_cut_continues_from_the_previous_shot(tmp_path):
    second_shot = [np.roll(frame[:, ::-1, ::-1], 60, axis=0) for frame in read_clip_frames("pan")[:45]]
    motion = capture_video(write_video(tmp_path / "cut.mp4", read_clip_frames("sample")[:45] + second_shot))
    assert motion.gaps == ((1.5, 1.5),)
    assert (1.5, "Cut") in find_review_markers(motion)
    assert compute_norms(motion.root[45] - motion.root[44]) < 0.15


def test_jump_cut_is_not_interpolated(tmp_path):
    frames = read_clip_frames("sample")
    motion = capture_video(write_video(tmp_path / "jump_cut.mp4", frames[:40] + frames[80:]))
    assert np.array(motion.gaps) == pytest.approx(np.array([(4 / 3, 4 / 3)]), abs=0.11)
    assert np.count_nonzero(compute_norms(np.diff(motion.root, axis=0)) > 0.1) == 1


def test_two_people_share_the_floor_and_keep_their_depth_offset():
    motions = capture_everyone(DATA_DIRECTORY / "crossing.mp4")
    leftward, rightward = sorted(motions, key=lambda motion: motion.root[-1, 0])
    assert (rightward.root[:, 1] - leftward.root[:, 1]).mean() == pytest.approx(1, abs=0.35)
    for person_index, motion in enumerate((leftward, rightward)):
        assert compute_pose_error_mm(motion.positions, load_expected_positions("crossing", person_index)) < 60
        assert np.median(compute_min_sole_heights(motion)) == pytest.approx(0, abs=0.01)
    with pytest.raises(PiyingError, match="no person 3"):
        capture_video(DATA_DIRECTORY / "crossing.mp4", CaptureSettings(person=3))


WRITERS_BY_FILE_NAME = {
    "rotated.mp4": lambda path, frames: write_video(path, [np.rot90(frame) for frame in frames], rotation=-90),
    "ten_bit.mov": lambda path, frames: write_video(
        path,
        frames,
        30,
        "libx265",
        "yuv420p10le",
        codec_options={"preset": "ultrafast", "crf": "18", "x265-params": "log-level=none"},
    ),
    "av1.mkv": lambda path, frames: write_video(
        path, frames, 30, "libsvtav1", codec_options={"preset": "12", "crf": "22"}
    ),
    "vp9.webm": lambda path, frames: write_video(
        path, frames, 30, "libvpx-vp9", codec_options={"deadline": "realtime", "cpu-used": "8", "b": "3M"}
    ),
    "palette.gif": lambda path, frames: write_video(path, frames[::3], 10, "gif", "rgb8"),
    "5_fps.mp4": lambda path, frames: write_video(path, frames[::6], 5),
    "4k.mp4": lambda path, frames: write_video(path, [cv2.resize(frame, (3840, 2160)) for frame in frames[::2]], 15),
    "frame001.jpg": lambda path, frames: [
        cv2.imwrite(str(path.with_name(f"frame{number:03}.jpg")), frame[..., ::-1])
        for number, frame in enumerate(frames, 1)
    ],
}


@pytest.mark.parametrize("file_name", WRITERS_BY_FILE_NAME)
def test_motion_is_independent_of_the_video_format(tmp_path, reference_motion, file_name):
    WRITERS_BY_FILE_NAME[file_name](tmp_path / file_name, read_clip_frames("sample")[:48])
    motion, times = capture_video(tmp_path / file_name, CaptureSettings(sequence_rate=30)), np.arange(42) / 30
    actual, expected = sample_positions(motion, times), sample_positions(reference_motion, times)
    assert motion.duration == pytest.approx(1.6, abs=0.04)
    assert compute_pose_error_mm(actual, expected) < 30
    assert compute_root_displacement(actual) == pytest.approx(compute_root_displacement(expected), rel=0.1)


@pytest.mark.parametrize("frame_count", [1, 2, 5])
def test_clip_of_a_few_frames_is_captured(tmp_path, frame_count):
    frame_range = slice(40, 40 + frame_count)
    motion = capture_video(write_video(tmp_path / "short.mp4", read_clip_frames("sample")[frame_range]))
    assert motion.frames == frame_count
    assert compute_pose_error_mm(motion.positions, load_expected_positions("sample")[frame_range]) < 80


def test_video_without_a_person_is_rejected(tmp_path):
    with pytest.raises(PiyingError, match=r"Nobody is in shot in room\.mp4"):
        capture_video(write_video(tmp_path / "room.mp4", [compute_background_image()] * 20))


def test_cached_track_is_reused_for_other_settings_but_not_for_a_changed_file(tmp_path):
    path = shutil.copy(SAMPLE_VIDEO, tmp_path / "input.mp4")
    full_motion, progress_fractions = capture_video(path), []
    settings = CaptureSettings(start=1, end=3, height=1.5, in_place=True, smoothing=2)
    partial_motion = capture_video(path, settings, progress_fractions.append)
    assert progress_fractions == [1]
    assert (partial_motion.start, partial_motion.duration, partial_motion.skeleton.height) == pytest.approx((1, 2, 1.5))
    assert np.abs(partial_motion.root[:, :2]).max() == 0
    assert compute_pose_error_mm(partial_motion.positions, full_motion.positions[30:90]) < 15
    shutil.copy(DATA_DIRECTORY / "jump.mp4", path)
    assert capture_video(path).frames == len(load_expected_positions("jump"))


def test_only_best_quality_has_one_observation_for_each_frame():
    expected_positions, height = load_ground_truth("sample")
    result = run_capture(SAMPLE_VIDEO, CaptureSettings(height=height, best=True, end=1.5))
    assert result.track.people[0].times == pytest.approx(np.arange(45) / 30, abs=1e-3)
    assert compute_pose_error_mm(result.motions[0].positions, expected_positions[:45]) < 48
    assert np.count_nonzero(track_first_person(SAMPLE_VIDEO).times < 1.49) < 45


def test_corrections_override_contacts_sides_and_observations():
    def capture_with_correction(kind):
        return capture_video(SAMPLE_VIDEO, CaptureSettings(corrections=(Correction(kind, 1, 2),)))

    uncorrected, corrected_frames = capture_video(SAMPLE_VIDEO), slice(33, 57)
    assert not uncorrected.contacts[corrected_frames, :2].all() and uncorrected.contacts[corrected_frames, 2:].any()
    assert capture_with_correction("PLANT_LEFT").contacts[corrected_frames, :2].all()
    assert not capture_with_correction("LIFT_RIGHT").contacts[corrected_frames, 2:].any()

    uncorrected_lead = compute_left_foot_lead(uncorrected.positions[corrected_frames])
    swapped_lead = compute_left_foot_lead(capture_with_correction("SWAP_LEGS").positions[corrected_frames])
    assert np.corrcoef(uncorrected_lead, swapped_lead)[0, 1] < -0.5

    interpolated = capture_with_correction("BRIDGE")
    assert interpolated.gaps == () and interpolated.confidence[40:50].max() == 0
    assert compute_norms(np.diff(interpolated.positions[:, LIMB_JOINTS], axis=0)).max() < 0.15

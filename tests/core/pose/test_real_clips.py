"""Captures of real footage. Most clips have no ground truth, so the tests assert their visible properties."""

import numpy as np
import pytest
from pose_metrics import compute_pose_error_mm, sample_positions

from piying.core.arrays import compute_norms, normalize_vectors
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import JOINT, SIDES, get_joint_pair
from piying.core.pose.capture import capture_everyone, capture_video


def get_labels(motion):
    return {segment.label for segment in motion.segments}


def test_two_people_keep_their_identities(shared):
    motions = capture_everyone(shared / "clips/park_walk_and_flip.mp4")
    walker, acrobat = sorted(motions, key=lambda motion: motion.root[0, 2])
    assert "Flip" in get_labels(acrobat) and acrobat.root[0, 2] > 2.5 and acrobat.root[-1, 2] < 1.2
    assert get_labels(walker) == {"Walking"} and np.ptp(walker.root[:, 2]) < 0.25
    assert np.diff(walker.root[:, 0]).max() < 0.02  # the walker moves toward -X until leaving the frame


@pytest.mark.parametrize("file_name", ["backflip.mp4", "gainer.MOV"])
def test_flip_rotates_360_degrees_and_ends_with_foot_contact(shared, file_name):
    motion = capture_video(shared / "clips" / file_name)
    trunk_directions = normalize_vectors(motion.positions[:, JOINT["Neck"]] - motion.root)
    flip_axis = normalize_vectors(np.cross(trunk_directions[:-1], trunk_directions[1:]).sum(axis=0) * (1, 1, 0))
    angles = np.unwrap(np.arctan2(trunk_directions @ np.cross(flip_axis, (0, 0, 1)), trunk_directions[:, 2]))
    assert np.degrees(angles[-1] - angles[0]) == pytest.approx(360, abs=60)
    final_ankle_height = motion.positions[-1, get_joint_pair("Foot"), 2].max()
    assert final_ankle_height < 0.25 and motion.root[-1, 2] > final_ankle_height + 0.3  # both clips end in a squat
    assert motion.contacts[trunk_directions[:, 2].argmin() :].any()


def test_no_joint_is_under_the_floor_in_a_roll(shared):
    assert capture_video(shared / "clips/floor_roll.mp4").positions[..., 2].min() > -0.005


def test_twisting_flip_is_labeled_as_a_flip(shared):
    assert "Flip" in get_labels(capture_video(shared / "clips/double_cork.mp4"))


def test_legs_do_not_swap_in_a_side_view_of_a_walk(shared):
    """After a swap, each ankle would be closer to the other ankle's previous position than to its own."""
    motion = capture_video(shared / "clips/walk_side.mp4")
    ankles = motion.positions[:, get_joint_pair("Foot")] - motion.root[:, None]
    is_separated = compute_norms(ankles[1:, 0] - ankles[1:, 1]) > 0.2
    direct_distances = compute_norms(ankles[1:] - ankles[:-1]).sum(axis=1)
    swapped_distances = compute_norms(ankles[1:, ::-1] - ankles[:-1]).sum(axis=1)
    assert (direct_distances < swapped_distances)[is_separated].all()
    assert compute_norms(np.diff(ankles, axis=0)).max() * motion.rate < 5


def test_occluding_person_adds_less_than_15_mm_of_pose_error(shared):
    reference = np.load(shared / "capture/balance_a/reference.npz")
    joints = [JOINT[side + name] for side in SIDES for name in ("Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot")]
    ground_truth = np.zeros((len(reference["time"]), len(JOINT), 3))
    ground_truth[:, joints] = reference["xyz"]
    unoccluded_error_mm, occluded_error_mm = (
        compute_pose_error_mm(sample_positions(capture_video(shared / path), reference["time"]), ground_truth)
        for path in ("capture/balance_a/video.mp4", "clips/balance_a_occluded.mp4")
    )
    assert occluded_error_mm < unoccluded_error_mm + 15


def test_waist_up_sign_language_has_static_feet_and_moving_fingers(shared):
    motion = capture_video(shared / "clips/upper_body_sign_book.mkv")
    assert np.ptp(motion.positions[:, get_joint_pair("Foot")], axis=0).max() < 0.1
    knuckle_rotations = motion.rotations[:, get_joint_pair("HandIndex1")]
    assert np.degrees(quat.compute_angle(knuckle_rotations, knuckle_rotations[0])).max() > 15

from dataclasses import replace

import numpy as np
import pytest

from piying.core.arrays import compute_norms, normalize_vectors
from piying.core.motion import Camera, Motion, Skeleton
from piying.core.motion import quaternions as quat
from piying.core.motion.foot_contacts import plant_feet
from piying.core.motion.inverse_kinematics import compute_hip_drop, solve_two_bone_ik
from piying.core.motion.skeleton import CONTACT_JOINTS, JOINT, MIRRORED_JOINTS, to_local_rotations


def create_spinning_motion(frame_rate=60.0, duration_s=2.0):
    """A T-pose that translates at 1.4 m/s and rotates about Z at one revolution per second."""
    skeleton, times = Skeleton.create_standard(), np.arange(round(frame_rate * duration_s)) / frame_rate
    rotations = quat.identity(len(times), len(skeleton.rest))
    rotations[:, 0] = quat.from_axis_angle((0, 0, 1), 2 * np.pi * times % (2 * np.pi))
    root = skeleton.rest[0] + times[:, None] * (1.4, 0, 0)
    return Motion(skeleton, frame_rate, root, rotations, np.zeros((len(times), 4), bool), np.ones(len(times)))


def test_standard_skeleton_is_symmetric_and_has_the_requested_height():
    skeleton = Skeleton.create_standard(1.6, has_fingers=True)
    assert skeleton.height == pytest.approx(1.6)
    assert skeleton.rest[list(MIRRORED_JOINTS)] * (-1, 1, 1) == pytest.approx(skeleton.rest)
    assert skeleton.rest[JOINT["LeftHand"], 0] > 0


def test_contact_heights_are_relative_to_the_rest_pose():
    skeleton = Skeleton.create_standard()
    positions = np.array([skeleton.rest, skeleton.rest + (1, 2, 0.3)])
    assert skeleton.compute_contact_heights(positions) == pytest.approx(np.array([[0] * 4, [0.3] * 4]))


def test_local_rotations_round_trip_through_world_rotations():
    expected = normalize_vectors(np.random.default_rng(1).normal(size=(5, 52, 4)))
    _, world_rotations = Skeleton.create_standard(has_fingers=True).compute_world_transforms(np.zeros((5, 3)), expected)
    assert quat.compute_angle(to_local_rotations(world_rotations), expected).max() < 1e-6


def test_frame_selection_applies_to_the_pose_and_the_camera():
    motion, indices = create_spinning_motion(), np.array([7, 3, 3])
    camera = Camera(motion.root + 1, motion.rotations[:, 0], 26, (640, 480))
    actual = replace(motion, camera=camera, confidence=motion.times / 2).select_frames(indices)
    assert actual.positions == pytest.approx(motion.positions[indices])
    assert actual.confidence == pytest.approx(indices / 120) and actual.contacts.shape == (3, 4)
    assert np.array_equal(actual.camera.position, camera.position[indices])
    assert np.array_equal(actual.camera.rotation, camera.rotation[indices])


@pytest.mark.parametrize("frame_rate", [24, 29.97, 120])
def test_resampling_preserves_the_duration_and_poses_across_angle_wraps(frame_rate):
    actual, expected = create_spinning_motion().resample(frame_rate), create_spinning_motion(frame_rate)
    assert actual.duration == pytest.approx(2, abs=1 / frame_rate)
    assert actual.positions[2:-3] == pytest.approx(expected.positions[2:-3], abs=1e-3)


def test_resampling_does_not_interpolate_across_a_cut():
    root = np.repeat([[0.0, 0, 1], [5, 0, 1]], 24, axis=0)
    motion = replace(create_spinning_motion(24), root=root, gaps=((1.0, 1.0),))
    assert motion.resample(60).root[:, 0] == pytest.approx(np.repeat([0, 5], 60))


def test_two_bone_ik_reaches_every_target_in_range():
    rng = np.random.default_rng(2)
    limb_rotations = normalize_vectors(rng.normal(size=(200, 4)))
    flexed_bones = quat.rotate(quat.from_axis_angle((1, 0, 0), rng.uniform(0, 2.5, 200)), np.array([0.02, 0, -0.4]))
    upper_bones, lower_bones, hinge_axes = (
        quat.rotate(limb_rotations, np.array(vector, float)) for vector in ([0, 0, -0.45], flexed_bones, [1, 0, 0])
    )
    targets = normalize_vectors(rng.normal(size=(200, 3))) * rng.uniform(0.1, 0.84, (200, 1))
    swing, bend = solve_two_bone_ik(upper_bones, lower_bones, hinge_axes, targets)
    assert quat.rotate(swing, upper_bones + quat.rotate(bend, lower_bones)) == pytest.approx(targets, abs=1e-6)


@pytest.mark.parametrize(("is_active", "expected"), [(True, 0.15), (np.array([False, True]), 0)])
def test_hip_drop_brings_the_active_legs_into_range(is_active, expected):
    ankle_to_hip = np.array([[[0.6, 0, 0.95], [0, 0, 0.9]]])  # at 0.6 m horizontally, a 1 m leg spans 0.8 m vertically
    assert compute_hip_drop(ankle_to_hip, np.ones(2), is_active) == pytest.approx([expected])


@pytest.mark.parametrize("clip_name", ["07_01", "09_01", "13_01"])
def test_planting_removes_foot_sliding_and_preserves_the_pose(cmu, clip_name):
    motion = cmu[clip_name].to_motion().resample(30)
    actual = plant_feet(motion)
    contact_mask = motion.contacts[1:] & motion.contacts[:-1]
    assert contact_mask.any()
    assert compute_norms(np.diff(actual.positions[:, CONTACT_JOINTS], axis=0))[contact_mask].max() < 1e-4
    assert compute_norms(actual.positions - motion.positions).mean() < 0.015

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import BODY_JOINT_COUNT, JOINT, SIDES, Skeleton, get_joint_pair, to_local_rotations
from piying.core.pose.joint_limits import (
    MAX_JOINT_ANGLES_RAD,
    MIN_JOINT_ANGLES_RAD,
    align_elbow_hinges,
    clamp_to_joint_limits,
)


@pytest.mark.parametrize(
    ("joint_name", "axis", "limit_deg"),
    [("LeftForeArm", (0, 0, -1), 155), ("RightForeArm", (0, 0, 1), 155), ("LeftLeg", (1, 0, 0), 160)],
)
def test_hinge_flexed_beyond_180_degrees_is_clamped_to_its_maximum(joint_name, axis, limit_deg):
    angles_deg = np.arange(0, 230, 5)
    rotations = quat.identity(len(angles_deg), BODY_JOINT_COUNT)
    rotations[:, JOINT[joint_name]] = quat.from_axis_angle(axis, np.radians(angles_deg))
    actual_angles = quat.to_rotvec(clamp_to_joint_limits(rotations))[:, JOINT[joint_name]] @ axis
    assert np.degrees(actual_angles) == pytest.approx(np.minimum(angles_deg, limit_deg), abs=1e-3)


def test_clamping_preserves_elbow_flexion_for_any_forearm_twist():
    elbow, rest_direction = JOINT["LeftForeArm"], np.array([1.0, 0, 0])
    twists = quat.from_axis_angle((1, 0, 0), np.radians(np.arange(0, 360, 5)))
    rotations = quat.identity(len(twists), BODY_JOINT_COUNT)
    rotations[:, elbow] = quat.multiply(quat.from_axis_angle((0, 0, -1), np.radians(150)), twists)
    actual = quat.rotate(clamp_to_joint_limits(rotations)[:, elbow], rest_direction)
    assert actual == pytest.approx(quat.rotate(rotations[:, elbow], rest_direction), abs=1e-6)


@pytest.mark.parametrize("side", SIDES)
def test_hinge_alignment_and_clamping_preserve_joint_positions_for_any_bend_plane(side):
    rng, skeleton, root = np.random.default_rng(0), Skeleton.create_standard(), np.zeros((200, 3))
    rotations = quat.identity(200, BODY_JOINT_COUNT)
    plane_angles, bend_angles = rng.uniform(0, 2 * np.pi, 200), np.radians(rng.uniform(50, 130, 200))
    bend_axes = np.c_[np.zeros(200), np.cos(plane_angles), np.sin(plane_angles)]
    rotations[:, JOINT[side + "Arm"]] = quat.from_rotvec(rng.normal(size=(200, 3)))
    rotations[:, JOINT[side + "ForeArm"]] = quat.from_axis_angle(bend_axes, bend_angles)
    expected_positions, world_rotations = skeleton.compute_world_transforms(root, rotations)
    clamped_rotations = clamp_to_joint_limits(to_local_rotations(align_elbow_hinges(world_rotations)))
    actual_positions, _ = skeleton.compute_world_transforms(root, clamped_rotations)
    assert np.abs(actual_positions - expected_positions).max() < 0.02


def test_rotations_within_the_limits_are_unchanged():
    # Within 100 degrees per axis, a rotation vector is shorter than 180 degrees, and so does not wrap.
    max_angle = np.radians(100)
    rng = np.random.default_rng(0)
    vectors = rng.uniform(
        MIN_JOINT_ANGLES_RAD.clip(-max_angle), MAX_JOINT_ANGLES_RAD.clip(None, max_angle), (200, BODY_JOINT_COUNT, 3)
    )
    expected = quat.from_rotvec(vectors)
    for name, euler_order, axes in (("ForeArm", "ZYX", [2, 1, 0]), ("Leg", "XYZ", [0, 1, 2])):
        for joint in get_joint_pair(name):
            angles = rng.uniform(MIN_JOINT_ANGLES_RAD[joint], MAX_JOINT_ANGLES_RAD[joint], (200, 3))
            expected[:, joint] = Rotation.from_euler(euler_order, angles[:, axes]).as_quat()
    assert quat.compute_angle(clamp_to_joint_limits(expected), expected).max() < 1e-5


def test_clamping_is_idempotent():
    rotations = quat.from_rotvec(np.random.default_rng(0).normal(0, 1, (200, BODY_JOINT_COUNT, 3)))
    clamped_rotations = clamp_to_joint_limits(rotations)
    assert quat.compute_angle(clamp_to_joint_limits(clamped_rotations), clamped_rotations).max() < 1e-5

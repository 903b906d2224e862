from dataclasses import replace

import numpy as np
import pytest
from skeletons import create_walk

from piying.core.arrays import compute_norms
from piying.core.errors import PiyingError
from piying.core.motion import Segment, Skeleton
from piying.core.motion import quaternions as quat
from piying.core.motion.humanoid.trajectory import BoneTrajectory
from piying.core.motion.skeleton import CONTACT_JOINTS, get_joint_pair
from piying.core.retarget.motion_preparation import prepare_motion
from piying.core.retarget.root_motion import compute_root_trajectory, transform_motion
from piying.core.retarget.rotation_modes import encode_rotations
from piying.core.retarget.settings import RetargetSettings


def test_root_translation_scales_with_leg_length():
    walk = create_walk()
    half_size_walk = prepare_motion(walk, Skeleton.create_standard(0.875), RetargetSettings(), 24)[0]
    assert half_size_walk.positions == pytest.approx(walk.positions / 2, abs=1e-4)


def test_foot_planting_keeps_toes_above_the_floor(cmu):
    skeleton, toe_joints = Skeleton.create_standard(), get_joint_pair("ToeBase")

    def measure_min_tip_height(plant_feet):
        motion = prepare_motion(cmu["07_01"].to_motion(), skeleton, RetargetSettings(plant_feet=plant_feet), 24)[0]
        toe_vectors = quat.rotate(
            motion.world_rotations[:, toe_joints], skeleton.tips[toe_joints] - skeleton.rest[toe_joints]
        )
        return (
            np.maximum(motion.positions[:, toe_joints, 2], skeleton.rest[toe_joints, 2]) + toe_vectors[..., 2]
        ).min()

    assert measure_min_tip_height(plant_feet=False) < 0
    assert measure_min_tip_height(plant_feet=True) == pytest.approx(skeleton.tips[toe_joints[0], 2], abs=1e-6)


def test_origin_start_resets_root_position_and_yaw():
    displaced_walk = transform_motion(create_walk(), quat.from_axis_angle((0, 0, 1), 2.5), np.array([4.0, -3, 0]))
    motion, root_trajectory = prepare_motion(displaced_walk, None, RetargetSettings(start="ORIGIN"), 24)
    assert root_trajectory.positions[0] == pytest.approx(0, abs=1e-9)
    assert quat.compute_angle(root_trajectory.rotations[0], quat.identity()) < 1e-6
    assert motion.root[-1] == pytest.approx(create_walk().root[-1], abs=0.08)


def test_root_yaw_is_constant_during_a_back_flip():
    rotations = quat.multiply(
        quat.from_axis_angle((0, 0, 1), 1.0), quat.from_axis_angle((1, 0, 0), np.linspace(0, -2 * np.pi, 25))
    )
    root_trajectory = compute_root_trajectory(BoneTrajectory(np.zeros((25, 3)), rotations), 24, np.array([], int))
    assert quat.compute_angle(root_trajectory.rotations, quat.from_axis_angle((0, 0, 1), 1.0)).max() < 1e-6


@pytest.mark.parametrize("duration_s", [1.4, 2.3, 3.6])
def test_loop_spans_whole_strides_and_keeps_contacts_and_labels(duration_s):
    walk = replace(create_walk(5, trunk_revolutions=0.02), segments=(Segment(0, 5, "Walking"),))
    loop = prepare_motion(walk, None, RetargetSettings(span=(0.5, 0.5 + duration_s), loop=True), 24)[0]
    assert (loop.frames - 1) % 24 == 0
    assert quat.compute_angle(loop.rotations[0], loop.rotations[-1]).max() < 1e-3
    assert loop.root[-1] - loop.root[0] == pytest.approx((0, -0.8 * (loop.frames - 1) / 24, 0), abs=1e-3)
    contact_mask = loop.contacts[1:] & loop.contacts[:-1]
    assert compute_norms(np.diff(loop.positions[:, CONTACT_JOINTS], axis=0))[contact_mask].max() < 1e-4
    [segment] = loop.segments
    assert (segment.start, segment.end, segment.label) == (0, pytest.approx(loop.duration), "Walking")


@pytest.mark.parametrize("clip_name", ["07_01", "09_01", "141_16"])
def test_mocap_loop_has_continuous_pose_and_velocity_at_the_seam(cmu, clip_name):
    loop = prepare_motion(cmu[clip_name].to_motion(), None, RetargetSettings(loop=True), 30)[0]
    velocities = np.diff(loop.positions, axis=0)
    assert quat.compute_angle(loop.rotations[0], loop.rotations[-1]).max() < 2e-3
    assert compute_norms(velocities[0] - velocities[-1]).max() <= compute_norms(np.diff(velocities, axis=0)).max()


@pytest.mark.parametrize("settings", [RetargetSettings(span=(5, 6)), RetargetSettings(span=(0, 0.1), loop=True)])
def test_empty_or_too_short_range_is_rejected(settings):
    with pytest.raises(PiyingError, match=r"no frame|at least"):
        prepare_motion(create_walk(), None, settings, 24)


@pytest.mark.parametrize("rotation_mode", ["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX", "AXIS_ANGLE", "QUATERNION"])
@pytest.mark.parametrize("axis", range(3))
def test_encoded_rotations_are_continuous_over_two_revolutions(rotation_mode, axis):
    rotations = quat.from_axis_angle(np.eye(3)[axis], np.linspace(0.01, 4 * np.pi - 0.02, 100))
    assert np.abs(np.diff(encode_rotations(rotations, rotation_mode), axis=0)).max() < 0.13

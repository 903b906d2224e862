"""The accuracy benchmark's metrics, on errors whose size is known."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from puppets import create_planted_walk, rotate_about_vertical
from scipy.spatial.transform import Rotation

from piying.core.motion.bvh_writer import write_bvh
from piying.core.motion.skeleton import JOINT

from .motion_metrics import JOINT_NAMES, JointTrajectories, compute_metrics, load_trajectories

ERROR_METRICS = ("pose_mm", "local_mm", "limb_deg", "world_mm")


@pytest.fixture(scope="module")
def reference():
    motion = create_planted_walk(frame_rate=30)
    return JointTrajectories(motion.times, motion.positions[:, [JOINT[name] for name in JOINT_NAMES]])


def score_positions(positions, reference):
    return compute_metrics(JointTrajectories(reference.times, positions), reference)


def test_unit_yaw_and_origin_are_not_errors(reference):
    rotation = Rotation.from_euler("z", 130, degrees=True).as_matrix()
    metrics = score_positions(100 * reference.positions @ rotation + (3, -2, 1), reference)
    assert [metrics[name] for name in ERROR_METRICS] == pytest.approx([0] * 4, abs=1e-3)
    assert metrics["speed_pct"] == pytest.approx(100) and metrics["slide_mm"] < 1


def test_tilt_counts_only_in_the_world(reference):
    metrics = score_positions(reference.positions @ Rotation.from_euler("x", 10, degrees=True).as_matrix(), reference)
    assert metrics["world_mm"] > 100 and metrics["local_mm"] == pytest.approx(0, abs=1e-3)


def test_mirror_image_is_an_error(reference):
    assert score_positions(reference.positions * (-1, 1, 1), reference)["pose_mm"] > 50


def test_drift_of_3_mm_a_frame_is_measured_as_slide(reference):
    drift = np.outer(np.arange(len(reference.times)), (0.003, 0, 0))[:, None]
    metrics = score_positions(reference.positions + drift, reference)
    assert metrics["slide_mm"] == pytest.approx(3, abs=0.3) and metrics["pose_mm"] == pytest.approx(0, abs=1e-3)


def test_constant_jerk_and_half_speed_are_measured(reference):
    static_pose, times = reference.positions[:1], reference.times[:, None, None]
    assert score_positions(static_pose + times**3 * (10, 0, 0), reference)["jitter"] == pytest.approx(6, rel=0.01)
    slow_reference = JointTrajectories(reference.times, static_pose + times * (0.1, 0, 0))
    assert score_positions(static_pose + times * (0.05, 0, 0), slow_reference)["speed_pct"] == pytest.approx(50)


def test_result_that_ends_early_is_rejected(reference):
    with pytest.raises(ValueError, match=r"covers 0\.00 to 1\.97 s"):
        compute_metrics(JointTrajectories(reference.times[:60], reference.positions[:60]), reference)


def test_metrics_agree_with_the_independent_scorer(shared, tmp_path):
    scorer_path = shared.parent / "tools" / "score_motion.py"
    if not scorer_path.is_file():
        pytest.skip(f"needs {scorer_path}")
    scorer = runpy.run_path(str(scorer_path))
    motion = rotate_about_vertical(create_planted_walk(duration_s=4), 40)
    write_bvh(replace(motion, root=motion.root * (1.2, 1.2, 1)), tmp_path / "walk.bvh")
    pairs = [(path, path.with_name("reference.npz")) for path in sorted(shared.glob("capture/*/mediapipe_*.npz"))]
    for paths in [*pairs, (tmp_path / "walk.bvh", shared / "capture/lab_walk/reference.npz")]:
        expected = scorer["score"](*(array for path in paths for array in scorer["read_motion"](path)))
        assert compute_metrics(*map(load_trajectories, paths)) == pytest.approx(expected, rel=1e-3), paths

"""Error metrics of a captured motion against a 3D reference. docs/accuracy.md defines them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.spatial.transform import Rotation

from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.skeleton import JOINT

LIMB_CHAINS = (("Arm", "ForeArm", "Hand"), ("UpLeg", "Leg", "Foot"))
JOINT_NAMES = [side + joint for side in ("Left", "Right") for chain in LIMB_CHAINS for joint in chain]
SAMPLE_RATE_HZ = 30
MAX_MISSING_S = 0.1  # at either end of the reference
STATIC_SPEED_M_PER_S = 0.15  # a reference ankle below this speed is planted
STATIC_WINDOW_SAMPLES = 5  # averages out the reference's own noise
PEAK_SPEED_PERCENTILE = 95
JERK_UNIT_M_PER_S3 = 10


class JointTrajectories(NamedTuple):
    times: np.ndarray  # [frame_count], seconds from the video's first frame
    positions: np.ndarray  # [frame_count, JOINT_NAMES, 3], Z up; a reference is in metres


def load_trajectories(path: Path) -> JointTrajectories:
    """Read a BVH file, or an .npz file with the arrays `time` and `xyz`."""
    if path.suffix == ".bvh":
        motion = read_bvh(path)
        return JointTrajectories(motion.times, motion.positions[:, [JOINT[name] for name in JOINT_NAMES]])
    with np.load(path) as arrays:
        return JointTrajectories(arrays["time"], arrays["xyz"])


def compute_metrics(result: JointTrajectories, reference: JointTrajectories) -> dict[str, float]:
    """Every metric is independent of the unit, the horizontal direction and the origin of `result`."""
    actual, expected = _resample_overlap(result, reference)
    actual *= _compute_norms(_get_bone_vectors(expected)).mean() / _compute_norms(_get_bone_vectors(actual)).mean()
    expected_local = _subtract_centroid(expected, "UpLeg")
    actual_local = _align_points(_subtract_centroid(actual, "UpLeg"), expected_local)
    expected_poses = _subtract_centroid(expected)
    actual_poses = np.array(list(map(_align_points, _subtract_centroid(actual), expected_poses)))
    jerk = np.diff(actual, n=3, axis=0) * SAMPLE_RATE_HZ**3
    return {
        "pose_mm": 1000 * _compute_norms(actual_poses - expected_poses).mean(),
        "local_mm": 1000 * _compute_norms(actual_local - expected_local).mean(),
        "limb_deg": _compute_angles_deg(_get_bone_vectors(actual_local), _get_bone_vectors(expected)).mean(),
        "world_mm": 1000 * _compute_world_errors(actual, expected).mean(),
        "jitter": _compute_norms(jerk).mean() / JERK_UNIT_M_PER_S3,
        "slide_mm": 1000 * _compute_planted_displacements(actual, expected).mean(),
        "speed_pct": 100 * _compute_peak_speed(actual) / _compute_peak_speed(expected),
    }


def _resample_overlap(result, reference):
    start, end = max(result.times[0], reference.times[0]), min(result.times[-1], reference.times[-1])
    if max(start - reference.times[0], reference.times[-1] - end) > MAX_MISSING_S:
        raise ValueError(
            f"The result covers {result.times[0]:.2f} to {result.times[-1]:.2f} s, "
            f"but the reference covers {reference.times[0]:.2f} to {reference.times[-1]:.2f} s."
        )
    sample_times = np.arange(start, end, 1 / SAMPLE_RATE_HZ)
    return (CubicSpline(times, positions)(sample_times) for times, positions in (result, reference))


def _compute_norms(vectors):
    return np.linalg.norm(vectors, axis=-1)


def _select_joints(positions, *joint_names):
    """Both sides of each of `joint_names`."""
    return positions[:, [JOINT_NAMES.index(side + name) for name in joint_names for side in ("Left", "Right")]]


def _subtract_centroid(positions, *joint_names):
    """Positions relative to each frame's mean of `joint_names`; by default, of all joints."""
    return positions - (_select_joints(positions, *joint_names) if joint_names else positions).mean(1, keepdims=True)


def _get_bone_vectors(positions):
    """[frame_count, limb_count, 2, 3]: the upper and the lower bone of each limb."""
    return np.diff(positions.reshape(len(positions), -1, len(LIMB_CHAINS[0]), 3), axis=2)


def _compute_angles_deg(first_vectors, second_vectors):
    sines = _compute_norms(np.cross(first_vectors, second_vectors))
    return np.degrees(np.arctan2(sines, (first_vectors * second_vectors).sum(axis=-1)))


def _fit_scale(source, target):
    return np.vdot(source, target) / np.vdot(source, source)


def _align_points(source, target):
    """`source` after the least-squares rotation and scale about the origin. A reflection is not allowed."""
    points = source.reshape(-1, 3)
    rotated = Rotation.align_vectors(target.reshape(-1, 3), points)[0].apply(points).reshape(source.shape)
    return rotated * _fit_scale(rotated, target)


def _compute_world_errors(actual, expected):
    """Joint distances after one least-squares yaw, translation and scale for the whole take."""
    actual, expected = (positions - positions.mean(axis=(0, 1)) for positions in (actual, expected))
    actual_xy, expected_xy = (positions @ (1, 1j, 0) for positions in (actual, expected))
    rotated_xy = actual_xy * np.exp(1j * np.angle(np.vdot(actual_xy, expected_xy)))
    rotated = np.stack([rotated_xy.real, rotated_xy.imag, actual[..., 2]], axis=-1)
    return _compute_norms(rotated * _fit_scale(rotated, expected) - expected)


def _compute_planted_displacements(actual, expected):
    """Each ankle's displacement per sample, where the reference's ankle is planted."""
    actual_steps, expected_steps = (np.diff(_select_joints(joints, "Foot"), axis=0) for joints in (actual, expected))
    expected_speeds = _compute_norms(uniform_filter1d(expected_steps, STATIC_WINDOW_SAMPLES, axis=0)) * SAMPLE_RATE_HZ
    return _compute_norms(actual_steps[expected_speeds < STATIC_SPEED_M_PER_S])


def _compute_peak_speed(positions):
    velocities = np.diff(_select_joints(positions, "Hand", "Foot", "UpLeg"), axis=0) * SAMPLE_RATE_HZ
    return np.percentile(_compute_norms(gaussian_filter1d(velocities, sigma=1, axis=0)), PEAK_SPEED_PERCENTILE)

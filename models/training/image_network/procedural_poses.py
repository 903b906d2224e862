"""Poses that the motion libraries lack, as noisy interpolations between key poses."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from .keypoints import BODY_JOINTS, JOINT_INDEX, SIDES

Angles = tuple[float, float, float]


class KeyPose(NamedTuple):
    """Angles in degrees."""

    trunk: Angles  # forward pitch and leftward roll of the pelvis, flexion of the spine
    arms: Angles  # shoulder flexion, shoulder abduction, elbow flexion
    left_leg: Angles  # hip flexion, hip abduction, knee flexion
    right_leg: Angles | None = None  # None: as `left_leg`


_GUARD = (30, 15, 110)
MOVEMENTS: dict[str, tuple[KeyPose, ...]] = {
    "front_kick": (
        KeyPose((-5, 0, 10), _GUARD, (0, 0, 15), (100, 5, 120)),
        KeyPose((-20, 0, 15), _GUARD, (-12, 0, 15), (90, 5, 5)),
        KeyPose((-25, 0, 25), (10, 35, 60), (-15, 0, 15), (135, 8, 0)),
    ),
    "side_kick": (
        KeyPose((10, 20, 10), _GUARD, (15, 20, 15), (70, 45, 120)),
        KeyPose((10, 45, 0), _GUARD, (15, 42, 10), (25, 50, 5)),
        KeyPose((10, 65, 0), (10, 35, 60), (15, 60, 10), (20, 80, 0)),
    ),
    "back_kick": (
        KeyPose((40, 0, 0), _GUARD, (45, 0, 15), (10, 5, 90)),
        KeyPose((95, 0, -25), (60, 50, 20), (95, 0, 5), (-25, 10, 5)),
    ),
    "splits": (
        KeyPose((10, 0, -10), (20, 60, 20), (80, 5, 80), (-30, 5, 20)),
        KeyPose((35, 0, -30), (60, 50, 20), (125, 5, 0), (-50, 5, 5)),
        KeyPose((15, 0, 10), (50, 30, 20), (50, 70, 0)),
    ),
    "pull_up": (
        KeyPose((0, 0, -5), (172, 12, 5), (5, 0, 20)),
        KeyPose((-10, 0, 0), (105, 25, 85), (15, 0, 35)),
        KeyPose((-10, 0, 5), (25, 25, 140), (20, 0, 35)),
    ),
    "dip": (
        KeyPose((-10, 0, 15), (20, 25, 130), (45, 0, 25)),
        KeyPose((35, 0, 25), (-40, 25, 110), (70, 0, 25)),
        KeyPose((15, 0, 10), (15, 12, 5), (25, 0, 15)),
    ),
    "hanging_leg_raise": (
        KeyPose((15, 0, -20), (185, 12, 5), (-15, 0, 40)),
        KeyPose((-35, 0, 20), (150, 12, 20), (65, 0, 30)),
        KeyPose((-100, 0, 40), (100, 10, 15), (100, 0, 50)),
    ),
    "two_handed_vault": (
        KeyPose((40, 0, 20), (20, 15, 40), (80, 0, 70), (10, 0, 50)),
        KeyPose((85, 0, 10), (130, 8, 15), (30, 3, 45)),
        KeyPose((65, 0, 40), (65, 10, 10), (120, 8, 130)),
        KeyPose((0, 0, 30), (0, 25, 30), (80, 5, 70)),
    ),
    "side_vault": (
        KeyPose((25, 15, 20), (50, 25, 25), (20, 0, 30), (90, 20, 80)),
        KeyPose((20, 50, 30), (30, 45, 20), (100, 0, 110), (75, 25, 50)),
        KeyPose((-15, 25, 25), (-15, 35, 20), (60, 0, 40), (40, 15, 70)),
    ),
    "push_up": (
        KeyPose((88, 0, 0), (-15, 35, 115), (3, 2, 3)),
        KeyPose((70, 0, 0), (72, 10, 5), (3, 2, 3)),
        KeyPose((120, 0, 10), (160, 10, 5), (85, 3, 8)),
    ),
    "crawl": (
        KeyPose((80, 0, 5), (85, 8, 10), (60, 5, 80), (110, 8, 115)),
        KeyPose((55, 0, 45), (85, 12, 20), (125, 15, 140)),
        KeyPose((5, 0, 20), (30, 15, 50), (115, 20, 140)),
    ),
    "sit_up": (
        KeyPose((-90, 0, 0), (10, 30, 30), (10, 5, 15)),
        KeyPose((-70, 0, 35), (60, 20, 90), (60, 8, 100)),
        KeyPose((-25, 0, 35), (-20, 20, 20), (80, 15, 50)),
    ),
    "somersault": (
        KeyPose((0, 0, 30), (70, 15, 50), (90, 5, 100)),
        KeyPose((180, 0, 50), (45, 15, 70), (120, 8, 125)),
        KeyPose((360, 0, 30), (40, 25, 50), (90, 5, 70)),
    ),
    "handstand": (
        KeyPose((130, 0, 10), (165, 8, 5), (90, 3, 25), (0, 3, 10)),
        KeyPose((180, 0, -10), (175, 8, 5), (0, 12, 10)),
        KeyPose((270, 0, -60), (185, 10, 15), (-25, 5, 80)),
    ),
}
TRUNK_SIGMA_DEG = (9, 7, 8)
ARM_SIGMA_DEG = (14, 10, 14)
LEG_SIGMA_DEG = (11, 5, 13)
MAX_HINGE_DEG = 150
_SPINE_JOINTS = [JOINT_INDEX[name] for name in ("Spine", "Spine1", "Spine2")]


def generate_poses(key_poses: tuple[KeyPose, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, body joints, 3]: local rotation vectors at random phases of a movement."""
    keys = np.array([(*pose[:3], pose.right_leg or pose.left_leg) for pose in key_poses], float)
    phases = rng.uniform(0, len(keys) - 1, count)
    angles = np.stack([np.interp(phases, np.arange(len(keys)), key) for key in keys.reshape(len(keys), -1).T], axis=1)
    trunk, arms, left_leg, right_leg = np.split(angles, 4, axis=1)

    def sample_side_noise(sigma: Angles) -> np.ndarray:
        """[sides, count, 3]: noise common to both sides, plus an asymmetry of random strength."""
        asymmetry = rng.uniform(0, 1.4, (count, 1)) * rng.normal(0, sigma, (2, count, 3))
        return rng.normal(0, sigma, (count, 3)) + asymmetry

    poses = np.zeros((count, len(BODY_JOINTS), 3))
    _pose_trunk(poses, trunk + rng.normal(0, TRUNK_SIGMA_DEG, (count, 3)), rng)
    arm_angles = arms + sample_side_noise(ARM_SIGMA_DEG)
    leg_angles = np.stack([left_leg, right_leg]) + sample_side_noise(LEG_SIGMA_DEG)
    for side, reflection, arm, leg in zip(SIDES, ((1, 1, 1), (1, -1, -1)), arm_angles, leg_angles, strict=True):
        for name, rotation in (_compute_arm_rotations(arm, rng) | _compute_leg_rotations(leg, rng)).items():
            poses[:, JOINT_INDEX[side + name]] = rotation.as_rotvec() * reflection
    return poses


def _compose_rotations(axes: str, *angles_deg: np.ndarray) -> Rotation:
    return Rotation.from_euler(axes, np.stack(angles_deg, axis=1), degrees=True)


def _pose_trunk(poses: np.ndarray, angles: np.ndarray, rng: np.random.Generator) -> None:
    pitch, roll, flexion = angles.T
    poses[:, 0] = _compose_rotations("YX", roll, pitch).as_rotvec()
    spine = np.column_stack([flexion, rng.normal(-0.25 * roll, 8), rng.normal(0, 12, len(roll))])
    poses[:, _SPINE_JOINTS] = np.radians(spine / len(_SPINE_JOINTS))[:, None]
    gaze = rng.normal(0, (16, 7, 18), (len(roll), 3))
    gaze[:, 0] -= 25 * np.sin(np.radians(pitch))  # toward the horizon
    poses[:, [JOINT_INDEX["Neck"], JOINT_INDEX["Head"]]] = np.radians(gaze / 2)[:, None]


def _compute_arm_rotations(angles: np.ndarray, rng: np.random.Generator) -> dict[str, Rotation]:
    """For a left arm. The collar bone rises with the arm, and an overhead arm rotates inward."""
    flexion, abduction, elbow = angles.T
    twist = rng.normal(5 + 0.25 * flexion, 15)
    upper_arm = _compose_rotations("XYX", -flexion, 90 - abduction.clip(-5, None), twist)
    elevation = upper_arm.apply((1, 0, 0))[:, 2]
    collar = _compose_rotations("Y", rng.normal(-22 * (elevation + 0.3).clip(0, None), 5))
    return {
        "Shoulder": collar,
        "Arm": collar.inv() * upper_arm,
        "ForeArm": _compose_rotations("Z", -elbow.clip(0, MAX_HINGE_DEG)),
        "Hand": _compose_rotations("XY", rng.normal(20, 30, len(elbow)), rng.uniform(-75, 25, len(elbow))),
    }


def _compute_leg_rotations(angles: np.ndarray, rng: np.random.Generator) -> dict[str, Rotation]:
    """For a left leg."""
    flexion, abduction, knee = angles.T
    return {
        "UpLeg": _compose_rotations("XYZ", -flexion, -abduction, rng.normal(5, 12, len(knee))),
        "Leg": _compose_rotations("X", knee.clip(0, MAX_HINGE_DEG)),
        "Foot": _compose_rotations("X", rng.uniform(-20, 45, len(knee))),
    }

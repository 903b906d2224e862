"""Anatomical constraints on the lifter's rotations: joint angle limits, and hinged elbows."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Array
from ..motion import quaternions as quat
from ..motion.skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair

MIN_ELBOW_BEND_SINE = 0.25  # a straighter arm does not determine the upper arm's roll

# (min, max) degrees about x, y and z, for the central joints and the left side.
_JOINT_LIMITS_DEG = {
    "Spine": ((-30, 45), (-30, 30), (-30, 30)),
    "Spine1": ((-30, 45), (-30, 30), (-30, 30)),
    "Spine2": ((-35, 45), (-35, 35), (-40, 40)),
    "Neck": ((-50, 50), (-35, 35), (-50, 50)),
    "Head": ((-55, 50), (-35, 35), (-60, 60)),
    "Shoulder": ((-20, 20), (-40, 15), (-30, 30)),
    "ForeArm": ((-25, 25), (-12, 12), (-155, 3)),
    "Hand": ((-130, 130), (-80, 85), (-45, 45)),
    "UpLeg": ((-155, 70), (-115, 45), (-70, 80)),
    "Leg": ((-2, 160), (-15, 15), (-20, 20)),
    "Foot": ((-50, 65), (-35, 35), (-40, 40)),
}
_HINGE_EULER_ORDERS = {"ForeArm": "ZYX", "Leg": "XYZ"}  # the axes of flexion, abduction and twist


def _build_joint_limits() -> Array:
    """[joint_count, 3, (min, max)] in radians. The right side mirrors the left, and unlisted joints are free."""
    limits = np.tile([-np.pi, np.pi], (BODY_JOINT_COUNT, 3, 1))
    for name, limits_deg in _JOINT_LIMITS_DEG.items():
        limits_rad = np.radians(limits_deg)
        if name in JOINT:
            limits[JOINT[name]] = limits_rad
        else:
            limits[get_joint_pair(name)] = limits_rad, np.r_[limits_rad[:1], -limits_rad[1:, ::-1]]
    return limits


MIN_JOINT_ANGLES_RAD, MAX_JOINT_ANGLES_RAD = np.moveaxis(_build_joint_limits(), -1, 0)


def align_elbow_hinges(world_rotations: Array) -> Array:
    """Roll each upper arm so that the elbow flexes about its hinge axis. Joint positions do not change."""
    shoulders, elbows, wrists = get_joint_pair("Arm"), get_joint_pair("ForeArm"), get_joint_pair("Hand")
    upper_arms, forearms = world_rotations[:, shoulders], world_rotations[:, elbows]
    rest_directions = np.array([[1.0, 0, 0], [-1, 0, 0]])
    forearm_directions = quat.rotate(forearms, rest_directions)
    _, backward, upward = np.moveaxis(quat.rotate(quat.invert(upper_arms), forearm_directions), -1, 0)
    rolls = np.arctan2(-upward, MIN_ELBOW_BEND_SINE - backward)
    aligned_upper_arms = quat.multiply(upper_arms, quat.from_axis_angle((1, 0, 0), rolls))
    bends = quat.from_two_vectors(rest_directions, quat.rotate(quat.invert(aligned_upper_arms), forearm_directions))
    aligned_forearms = quat.multiply(aligned_upper_arms, bends)
    local_wrists = quat.multiply(quat.invert(forearms), world_rotations[:, wrists])

    aligned_rotations = world_rotations.copy()
    aligned_rotations[:, shoulders] = aligned_upper_arms
    aligned_rotations[:, elbows] = aligned_forearms
    aligned_rotations[:, wrists] = quat.multiply(aligned_forearms, local_wrists)
    return aligned_rotations


def clamp_to_joint_limits(local_rotations: Array) -> Array:
    """Clamp `local_rotations` [frame_count, joint_count, 4] as rotation vectors, or as Euler angles for the hinges.

    A rotation vector wraps at 180 degrees, so clamping it would straighten a hinge that is flexed beyond that.
    """
    clamped = quat.from_rotvec(quat.to_rotvec(local_rotations).clip(MIN_JOINT_ANGLES_RAD, MAX_JOINT_ANGLES_RAD))
    for name, euler_order in _HINGE_EULER_ORDERS.items():
        joints, axes = get_joint_pair(name), ["XYZ".index(axis) for axis in euler_order]
        angles = Rotation.from_quat(local_rotations[:, joints]).as_euler(euler_order, suppress_warnings=True)
        min_angles, max_angles = MIN_JOINT_ANGLES_RAD[joints][:, axes], MAX_JOINT_ANGLES_RAD[joints][:, axes]
        branch_cuts = (min_angles + max_angles) / 2 - np.pi  # opposite to the center of the range
        wrapped_angles = (angles - branch_cuts) % (2 * np.pi) + branch_cuts
        clamped[:, joints] = Rotation.from_euler(euler_order, wrapped_angles.clip(min_angles, max_angles)).as_quat()
    return clamped

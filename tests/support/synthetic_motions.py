"""Procedural motions with known labels. Each lasts 4 s, and stands still outside its action, within 1 s to 3 s."""

from dataclasses import replace

import numpy as np

from piying.core.arrays import smoothstep
from piying.core.motion import Motion, Skeleton
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import BODY_JOINT_COUNT, JOINT

X, Y, Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)
GRAVITY_M_PER_S2 = 9.81


def create_standing_motion(duration_s=4.0, frame_rate=24.0):
    """A static standing pose with the arms lowered."""
    frame_count, skeleton = max(1, round(duration_s * frame_rate)), Skeleton.create_standard()
    root, contacts = np.tile(skeleton.rest[0], (frame_count, 1)), np.ones((frame_count, 4), bool)
    rotations = quat.identity(frame_count, BODY_JOINT_COUNT)
    t_pose = Motion(skeleton, frame_rate, root, rotations, contacts, np.ones(frame_count))
    return rotate_joints(t_pose, LeftArm=(Y, 80), RightArm=(Y, -80))


def rotate_joints(motion, **axis_angles):
    """Add a rotation to each joint named by a keyword: (axis in the parent's frame, degrees as scalar or [frames])."""
    rotations = motion.rotations.copy()
    for name, (axis, angle_deg) in axis_angles.items():
        offset = quat.from_axis_angle(axis, np.radians(angle_deg))
        rotations[:, JOINT[name]] = quat.multiply(offset, rotations[:, JOINT[name]])
    return replace(motion, rotations=rotations)


def raise_root(motion, heights_m):
    """Add `heights_m` [frames] to the root, and clear the foot contacts while they change."""
    is_moving = np.abs(np.gradient(heights_m)) > 1e-9
    return replace(motion, root=motion.root + heights_m[:, None] * Z, contacts=motion.contacts & ~is_moving[:, None])


def compute_action_envelope(motion):
    """[frames]: rises from 0 at 1 s to 1 at 1.4 s, and falls from 2.6 s to 0 at 3 s."""
    return smoothstep((motion.times - 1) / 0.4) * smoothstep((3 - motion.times) / 0.4)


def compute_oscillation(motion, frequency_hz):
    """[frames]: a unit sine wave multiplied by the action envelope."""
    return compute_action_envelope(motion) * np.sin(2 * np.pi * frequency_hz * motion.times)


def create_jump(frame_rate=24.0, flight_s=0.6):
    """A ballistic flight of `flight_s` with its apex at 2 s."""
    motion = create_standing_motion(frame_rate=frame_rate)
    return raise_root(motion, np.maximum(0, GRAVITY_M_PER_S2 / 2 * ((flight_s / 2) ** 2 - (motion.times - 2) ** 2)))


def create_flip(frame_rate=24.0):
    motion = create_jump(frame_rate, flight_s=0.9)
    return rotate_joints(motion, Hips=(X, -360 * smoothstep((motion.times - 1.55) / 0.9)))


def create_turn(frame_rate=24.0, angle_deg=180):
    motion = create_standing_motion(frame_rate=frame_rate)
    return rotate_joints(motion, Hips=(Z, angle_deg * smoothstep((motion.times - 1.25) / 1.5)))


def create_splits(frame_rate=24.0):
    motion = create_standing_motion(frame_rate=frame_rate)
    leg_angles_deg = 88 * compute_action_envelope(motion)
    motion = rotate_joints(motion, LeftUpLeg=(X, -leg_angles_deg), RightUpLeg=(X, leg_angles_deg))
    return raise_root(motion, motion.skeleton.leg_length * (np.cos(np.radians(leg_angles_deg)) - 1))


def create_bow(frame_rate=24.0):
    motion = create_standing_motion(frame_rate=frame_rate)
    return rotate_joints(motion, Spine=(X, 55 * compute_action_envelope(motion)))


def create_wave(frame_rate=24.0):
    motion = create_standing_motion(frame_rate=frame_rate)
    envelope, oscillation = compute_action_envelope(motion), compute_oscillation(motion, frequency_hz=2)
    return rotate_joints(motion, RightArm=(Y, 80 * envelope), RightForeArm=(Y, 90 * envelope + 25 * oscillation))


def create_nod(frame_rate=24.0):
    motion = create_standing_motion(frame_rate=frame_rate)
    return rotate_joints(motion, Head=(X, 14 * compute_oscillation(motion, frequency_hz=1.5)))


def create_laugh(frame_rate=24.0):
    motion = create_standing_motion(frame_rate=frame_rate)
    envelope, oscillation = compute_action_envelope(motion), compute_oscillation(motion, frequency_hz=4)
    return rotate_joints(motion, Spine1=(X, 4 * oscillation - 8 * envelope), Head=(X, -15 * envelope))


def create_sitting_motion(frame_rate=24.0):
    """The hips and knees flex by 88 degrees, while the feet keep their positions."""
    standing = create_standing_motion(frame_rate=frame_rate)
    flexion_deg = 88 * compute_action_envelope(standing)
    hip, knee = (X, -flexion_deg), (X, flexion_deg)
    motion = rotate_joints(standing, LeftUpLeg=hip, RightUpLeg=hip, LeftLeg=knee, RightLeg=knee)
    foot_index = JOINT["LeftFoot"]
    return replace(motion, root=motion.root + standing.positions[0, foot_index] - motion.positions[:, foot_index])


MOTION_FACTORIES = {
    "Jump": create_jump,
    "Flip": create_flip,
    "Turn": create_turn,
    "Splits": create_splits,
    "Bow": create_bow,
    "Wave": create_wave,
    "Nod": create_nod,
    "Laugh": create_laugh,
}

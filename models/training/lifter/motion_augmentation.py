"""Augmentation of the lifter's motion windows, which also corrects the systematic errors of the CMU clips."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import Array, normalize_vectors, smoothstep
from ....core.motion import quaternions as quat
from ....core.motion.motion import GRAVITY_M_PER_S2
from ....core.motion.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES, MIRRORED_JOINTS, get_joint_pair
from ....core.pose.features import LIFTER_FRAME_RATE, WINDOW_FRAME_COUNT

ARM_JOINTS = [joint for name in ("Shoulder", "Arm", "ForeArm", "Hand") for joint in get_joint_pair(name)]
ARM_SWING_PROBABILITY = 0.2
KICK_PROBABILITY = 0.4
SOMERSAULT_PROBABILITY = 0.05
MIN_SUPPORT_FRACTION = 0.9  # of a window's frames, in which a kick's supporting foot must be in contact
KNEE_EXCESS_MEAN_DEG, KNEE_EXCESS_SIGMA_DEG = 11, 3.5  # CMU's knees never extend as far as in measured gait
PELVIS_SHIFT_SIGMA_DEG = 2.5
# Standard deviations of posture between people, about each joint's X, Y and Z axes.
_POSTURE_SIGMAS_DEG = {
    "Spine": (3, 2, 2),
    "Spine1": (3, 2, 2),
    "Spine2": (4, 2, 3),
    "Neck": (6, 3, 8),
    "Head": (9, 4, 14),
    "Shoulder": (0, 4, 5),
    "Arm": (12, 7, 7),
    "ForeArm": (0, 0, 7),
    "Hand": (25, 14, 8),
    "UpLeg": (2, 1.5, 5),
    "Leg": (2.5, 0, 2),
    "Foot": (4, 3, 4),
}
_POSTURE_SIGMAS_RAD = np.radians(
    [
        _POSTURE_SIGMAS_DEG.get(name.removeprefix("Left").removeprefix("Right"), (0, 0, 0))
        for name in JOINT_NAMES[:BODY_JOINT_COUNT]
    ]
)
# In CMU's rest pose the shoulders and ankles are 4 cm behind the hips, unlike the standard skeleton's. These rotations
# about X remove the forward lean that results.
_LEAN_CORRECTIONS_DEG = (
    ([JOINT["Spine"]], -7.5),
    ([JOINT["Neck"], *get_joint_pair("Shoulder")], 7.5),
    (get_joint_pair("UpLeg"), 3.1),
    (get_joint_pair("Foot"), -3.1),
)
_MIRRORED_JOINTS = list(MIRRORED_JOINTS[:BODY_JOINT_COUNT])
_SPINE_JOINTS = [JOINT["Spine"], JOINT["Spine1"], JOINT["Spine2"]]
_X_AXIS, _Z_AXIS = (1, 0, 0), (0, 0, 1)


class MotionWindows(NamedTuple):
    root: Array  # [clip_count, WINDOW_FRAME_COUNT, 3], metres
    rotations: Array  # [clip_count, WINDOW_FRAME_COUNT, BODY_JOINT_COUNT, 4], relative to the parent
    contacts: Array  # [clip_count, WINDOW_FRAME_COUNT, 4], bool: the left foot's two, then the right's


def augment_windows(windows: MotionWindows, rng: np.random.Generator) -> MotionWindows:
    """Return the augmented windows. The arrays of `windows` are overwritten."""
    root, rotations, contacts = windows
    clip_count = len(root)
    is_mirrored = rng.random(clip_count) < 0.5
    root[is_mirrored] *= (-1, 1, 1)
    rotations[is_mirrored] = rotations[is_mirrored][:, :, _MIRRORED_JOINTS] * (1, -1, -1, 1)
    contacts[is_mirrored] = contacts[is_mirrored][..., [2, 3, 0, 1]]
    rotations = quat.multiply(rotations, _sample_posture_offsets(clip_count, rng))
    _extend_knees(rotations, rng)
    _add_arm_swings(rotations, rng)
    for index in np.flatnonzero(rng.random(clip_count) < KICK_PROBABILITY):
        _add_kick(root[index], rotations[index], contacts[index], rng)
    _add_clavicle_motion(rotations, rng)
    for index in np.flatnonzero(rng.random(clip_count) < SOMERSAULT_PROBABILITY):
        _add_somersault(root[index], rotations[index], contacts[index], rng)
    return MotionWindows(root, rotations, contacts)


def _sample_posture_offsets(clip_count: int, rng: np.random.Generator) -> Array:
    """Return small, slowly varying rotations [clip_count, WINDOW_FRAME_COUNT, BODY_JOINT_COUNT, 4]."""
    noise = rng.normal(0, 0.7 * _POSTURE_SIGMAS_RAD, (3, clip_count, 1, BODY_JOINT_COUNT, 3)).astype(np.float32)
    amplitudes, asymmetric_offsets, symmetric_offsets = noise
    amplitudes *= np.where(np.isin(np.arange(BODY_JOINT_COUNT), [*ARM_JOINTS, JOINT["Head"]]), 1, 0.5)[:, None]
    symmetric_offsets = (symmetric_offsets + symmetric_offsets[:, :, _MIRRORED_JOINTS] * (1, -1, -1)) * 0.7
    for joints, angle_deg in _LEAN_CORRECTIONS_DEG:
        symmetric_offsets[:, :, joints, 0] += np.radians(angle_deg)
    pelvis_shifts = rng.normal(0, np.radians(PELVIS_SHIFT_SIGMA_DEG), (clip_count, 1, 1))  # forward or backward
    symmetric_offsets[:, :, get_joint_pair("UpLeg"), 0] += pelvis_shifts
    symmetric_offsets[:, :, [JOINT["Spine"], *get_joint_pair("Foot")], 0] -= pelvis_shifts
    final_phases = rng.uniform(0, 7, (clip_count, 1, BODY_JOINT_COUNT, 1))
    oscillations = np.sin(np.linspace(0, 1, WINDOW_FRAME_COUNT)[:, None, None] * final_phases)
    half_angles = ((symmetric_offsets + asymmetric_offsets * 0.6 + amplitudes * oscillations) / 2).astype(np.float32)
    return normalize_vectors(np.concatenate([half_angles, np.ones_like(half_angles[..., :1])], axis=-1))


def _extend_knees(rotations: Array, rng: np.random.Generator) -> None:
    """Remove the excess knee flexion in place. The hips and ankles compensate, half each."""
    flexions = quat.to_rotvec(rotations[:, :, get_joint_pair("Leg")])[..., 0]
    excess_angles = np.radians(rng.normal(KNEE_EXCESS_MEAN_DEG, KNEE_EXCESS_SIGMA_DEG, (len(rotations), 1, 1)))
    excess_angles = np.minimum(excess_angles, 0.85 * (flexions + 0.04))  # prevents hyperextension
    for name, factor in (("UpLeg", 0.5), ("Leg", -1), ("Foot", 0.5)):
        joints = get_joint_pair(name)
        corrections = quat.from_axis_angle(_X_AXIS, factor * excess_angles)
        rotations[:, :, joints] = quat.multiply(rotations[:, :, joints], corrections)


def _sample_blend_weights(clip_count: int, channel_count: int, rng: np.random.Generator) -> Array:
    """Return sinusoids [clip_count, WINDOW_FRAME_COUNT, channel_count] from 0 to 1, of random frequency and phase."""
    shape = clip_count, 1, channel_count
    phases = np.linspace(0, 1, WINDOW_FRAME_COUNT)[:, None] * rng.uniform(1, 11, shape) + rng.uniform(0, 7, shape)
    return 0.5 - 0.5 * np.cos(phases)


def _add_arm_swings(rotations: Array, rng: np.random.Generator) -> None:
    """Blend the arms of some clips to and from random poses, in place."""
    clip_indices = np.flatnonzero(rng.random(len(rotations)) < ARM_SWING_PROBABILITY)
    clip_count, joints = len(clip_indices), np.array(get_joint_pair("Arm") + get_joint_pair("ForeArm"))
    shoulder_vectors = rng.normal((-0.3, 0, -0.5), (0.6, 0.75, 0.55), (clip_count, 1, 2, 3)) * [[1, 1, 1], [1, -1, -1]]
    elbow_rotations = quat.from_axis_angle(_Z_AXIS, rng.uniform(0, 2.2, (clip_count, 1, 2)) * (-1, 1))
    targets = np.concatenate([quat.from_rotvec(shoulder_vectors), elbow_rotations], axis=2)
    selection = np.ix_(clip_indices, np.arange(WINDOW_FRAME_COUNT), joints)
    rotations[selection] = quat.slerp(
        rotations[selection], targets, _sample_blend_weights(clip_count, len(joints), rng)
    )


def _add_kick(root: Array, rotations: Array, contacts: Array, rng: np.random.Generator) -> None:
    """If one clip has a planted foot, lean its body over that leg and raise the other, in place."""
    contact_fractions = contacts.reshape(WINDOW_FRAME_COUNT, 2, 2).any(axis=2).mean(axis=0)
    if contact_fractions.max() < MIN_SUPPORT_FRACTION:
        return
    support_side = int(
        contact_fractions.argmax() if contact_fractions.min() < MIN_SUPPORT_FRACTION else rng.integers(2)
    )
    kick_side, x_sign = 1 - support_side, 1 - 2 * support_side
    support_hip, kick_hip = get_joint_pair("UpLeg")[support_side], get_joint_pair("UpLeg")[kick_side]
    kick_knee = get_joint_pair("Leg")[kick_side]
    weights = _sample_blend_weights(1, 1, rng)[0, :, 0]

    # Rotate the pelvis about the supporting hip joint, so that the supporting leg does not move.
    leans = quat.from_rotvec(weights[:, None] * rng.normal((0.15, 0.25 * x_sign, 0), (0.35, 0.3, 0.2)))
    hip_offset = np.array([0.09 * x_sign, 0, -0.05])
    root += quat.rotate(rotations[:, 0], hip_offset - quat.rotate(leans, hip_offset))
    rotations[:, 0] = quat.multiply(rotations[:, 0], leans)
    rotations[:, support_hip] = quat.multiply(quat.invert(leans), rotations[:, support_hip])

    hip_target = quat.from_rotvec(rng.normal((-0.25, 0.35 * x_sign, 0), (0.55, 0.3, 0.25)))
    knee_target = quat.from_axis_angle(_X_AXIS, abs(rng.normal(0, 0.8)))
    rotations[:, kick_hip] = quat.slerp(rotations[:, kick_hip], hip_target, weights)
    rotations[:, kick_knee] = quat.slerp(rotations[:, kick_knee], knee_target, weights)
    spine_bends = quat.from_rotvec(weights[:, None] * rng.normal(0, (0.1, 0.14, 0.1)))
    rotations[:, _SPINE_JOINTS] = quat.multiply(rotations[:, _SPINE_JOINTS], spine_bends[:, None])
    contacts[weights > 0.04, 2 * kick_side : 2 * kick_side + 2] = False


def _add_clavicle_motion(rotations: Array, rng: np.random.Generator) -> None:
    """Make the clavicles follow the upper arms' elevation and protraction, in place. CMU's clavicles never move."""
    clavicles, upper_arms = get_joint_pair("Shoulder"), get_joint_pair("Arm")
    x_signs = np.array([1, -1], np.float32)
    arm_directions = quat.rotate(rotations[:, :, upper_arms], x_signs[:, None] * np.array(_X_AXIS, np.float32))
    gains = rng.uniform(0.3, 1.3, (len(rotations), 1, 1))
    elevations = 0.42 * smoothstep((arm_directions[..., 2] + 0.6) / 1.6) - 0.03
    retractions = 0.2 * arm_directions[..., 1]
    vectors = np.stack(
        [np.zeros_like(elevations), -elevations * x_signs * gains, retractions * x_signs * gains], axis=-1
    )
    clavicle_rotations = quat.from_rotvec(vectors)
    rotations[:, :, clavicles] = quat.multiply(rotations[:, :, clavicles], clavicle_rotations)
    rotations[:, :, upper_arms] = quat.multiply(quat.invert(clavicle_rotations), rotations[:, :, upper_arms])


def _add_somersault(root: Array, rotations: Array, contacts: Array, rng: np.random.Generator) -> None:
    """Add a tucked somersault to one clip in place, sometimes with a twist. CMU has very few."""
    flight_s = rng.uniform(0.65, 1.2)
    flight_frames = flight_s * LIFTER_FRAME_RATE
    takeoff_frame = rng.uniform(0, WINDOW_FRAME_COUNT - flight_frames)
    progress = ((np.arange(WINDOW_FRAME_COUNT) - takeoff_frame) / flight_frames).clip(0, 1)
    angles = 2 * np.pi * (0.6 * smoothstep(progress) + 0.4 * progress)
    tuck_weights = np.sin(np.pi * progress) * rng.uniform(0.1, 1)
    local_axis = normalize_vectors(rng.normal(0, (1, 0.35, 0)))
    horizontal_axis = normalize_vectors(quat.rotate(rotations[WINDOW_FRAME_COUNT // 2, 0], local_axis) * (1, 1, 0))
    twists = quat.from_axis_angle(_Z_AXIS, angles * rng.choice([0, 0, 0, 1, -1]))
    rotations[:, 0] = quat.multiply(
        quat.multiply(quat.from_axis_angle(horizontal_axis, angles), rotations[:, 0]), twists
    )
    for name, tuck_angle in (("UpLeg", -1.8), ("Leg", 2.0)):
        joints, target = get_joint_pair(name), quat.from_axis_angle(_X_AXIS, tuck_angle)
        rotations[:, joints] = quat.slerp(rotations[:, joints], target, tuck_weights[:, None])
    root[:, 2] += GRAVITY_M_PER_S2 / 2 * flight_s**2 * progress * (1 - progress)
    contacts[(progress > 0) & (progress < 1)] = False

"""Hand locking of a capture: supporting hands are snapped to the ground, and no hand penetrates the floor."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, find_true_runs, normalize_vectors
from ..motion import Motion
from ..motion import quaternions as quat
from ..motion.foot_contacts import interpolate_correction
from ..motion.inverse_kinematics import solve_two_bone_ik
from ..motion.skeleton import BODY_JOINT_COUNT, JOINT, SIDES, get_joint_pair
from .hand_support import WRIST_HEIGHT_M

MAX_SNAP_DISTANCE_M = 0.15  # a supporting wrist that is higher on average rests on a box, a bench or a wall
HAND_LENGTH_M = 0.19  # from the wrist to the tip of the middle finger
NEAR_FLOOR_HEIGHT_M = HAND_LENGTH_M + 0.2  # with a margin, because foot locking can lower the hips
_CLAVICLES, _SHOULDERS, _ELBOWS, _WRISTS = map(get_joint_pair, ("Shoulder", "Arm", "ForeArm", "Hand"))
_FINGERS = np.array(
    [[index for name, index in JOINT.items() if index >= BODY_JOINT_COUNT and name.startswith(side)] for side in SIDES]
)
_HAND_REST_DIRECTIONS = np.array([[1.0, 0, 0], [-1, 0, 0]])
_ELBOW_HINGE_AXES = np.array([[0, 0, -1.0], [0, 0, 1]])
_UP = np.array([0, 0, 1.0])


def has_hand_near_floor(motion: Motion) -> bool:
    """Whether a wrist is ever low enough for its fingers to penetrate the floor after foot locking."""
    return bool(motion.positions[:, _WRISTS, 2].min() < NEAR_FLOOR_HEIGHT_M)


def snap_hands(motion: Motion, support_mask: Array, ground_heights: Array, strength: float) -> Motion:
    """Pin and flatten the hands of `support_mask` [frame_count] on `ground_heights` [frame_count], by `strength`.

    Penetration of the floor at z = 0 is removed regardless of `strength`.
    """
    wrists, rotations = motion.positions[:, _WRISTS], motion.world_rotations[:, _WRISTS]
    offsets, is_planted = np.zeros_like(wrists), np.zeros(len(wrists), bool)
    for start_index, stop_index in find_true_runs(support_mask):
        frames = slice(start_index, stop_index)
        targets = np.median(wrists[frames], axis=0)
        target_height = np.median(ground_heights[frames]) + WRIST_HEIGHT_M
        if abs(targets[:, 2].mean() - target_height) < MAX_SNAP_DISTANCE_M:
            targets[:, 2] = target_height
            offsets[frames], is_planted[frames] = targets - wrists[frames], True
    tilts = quat.to_rotvec(quat.from_two_vectors(quat.rotate(rotations, _UP), _UP))
    corrections = np.concatenate([offsets, tilts], axis=-1).reshape(len(wrists), -1)
    corrections = strength * interpolate_correction(corrections, is_planted[1:] & is_planted[:-1], motion.rate)
    offsets, tilts = np.split(corrections.reshape(-1, 2, 6), 2, axis=-1)

    wrists = wrists + offsets
    rotations = _raise_fingertips(quat.multiply(quat.from_rotvec(tilts), rotations), wrists[..., 2])
    wrists[..., 2] = np.maximum(wrists[..., 2], _compute_min_wrist_heights(motion, rotations))
    return _solve_arm_ik(motion, wrists, rotations)


def _raise_fingertips(hand_rotations: Array, wrist_heights: Array) -> Array:
    """Pitch each of `hand_rotations` [frame_count, 2, 4] up by the least angle that keeps its tip above the floor."""
    directions = quat.rotate(hand_rotations, _HAND_REST_DIRECTIONS)
    max_pitches = np.arcsin(((wrist_heights - WRIST_HEIGHT_M / 2) / HAND_LENGTH_M).clip(0, 1))
    excess_pitches = (np.arcsin(-directions[..., 2].clip(-1, 1)) - max_pitches).clip(0)
    axes = normalize_vectors(np.cross(directions, _UP))
    return quat.multiply(quat.from_rotvec(axes * excess_pitches[..., None]), hand_rotations)


def _compute_min_wrist_heights(motion: Motion, hand_rotations: Array) -> Array:
    """[frame_count, 2]: the wrist heights that keep the palm and finger joints above the floor at `hand_rotations`."""
    rotation_changes = quat.multiply(hand_rotations, quat.invert(motion.world_rotations[:, _WRISTS]))
    finger_offsets = motion.positions[:, _FINGERS] - motion.positions[:, _WRISTS, None]
    finger_drops = -quat.rotate(rotation_changes[:, :, None], finger_offsets)[..., 2]
    return finger_drops.max(axis=-1, initial=WRIST_HEIGHT_M)


def _solve_arm_ik(motion: Motion, wrist_positions: Array, hand_rotations: Array) -> Motion:
    """Pose the arms for the world `wrist_positions` [frame_count, 2, 3] and `hand_rotations` [frame_count, 2, 4]."""
    positions, world_rotations = motion.positions, motion.world_rotations
    swing, bend = solve_two_bone_ik(
        upper_bone=positions[:, _ELBOWS] - positions[:, _SHOULDERS],
        lower_bone=positions[:, _WRISTS] - positions[:, _ELBOWS],
        hinge_axis=quat.rotate(world_rotations[:, _SHOULDERS], _ELBOW_HINGE_AXES),
        target=wrist_positions - positions[:, _SHOULDERS],
    )
    upper_arm_rotations = quat.multiply(swing, world_rotations[:, _SHOULDERS])
    forearm_rotations = quat.multiply(quat.multiply(swing, bend), world_rotations[:, _ELBOWS])
    rotations = motion.rotations.copy()
    rotations[:, _SHOULDERS] = quat.multiply(quat.invert(world_rotations[:, _CLAVICLES]), upper_arm_rotations)
    rotations[:, _ELBOWS] = quat.multiply(quat.invert(upper_arm_rotations), forearm_rotations)
    rotations[:, _WRISTS] = quat.multiply(quat.invert(forearm_rotations), hand_rotations)
    return replace(motion, rotations=rotations)

"""Finger and wrist rotations from hand landmarks, with a relaxed hand pose where there are none."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, find_nearest_indices, interpolate_samples, normalize_vectors, smoothstep
from ..motion import Skeleton
from ..motion import quaternions as quat
from ..motion.skeleton import BODY_JOINT_COUNT, get_joint_pair
from ..video.track import PersonObservations
from .features import LIFTER_FRAME_RATE

HAND_POSE_TIMEOUT_S = 0.5  # an observed pose persists for this time, then blends to the relaxed pose over the same time
SMOOTHING_SIGMA_S = 0.05
WRIST_WEIGHT_SIGMA_S = 0.1
_FINGER_JOINT_COUNT = 15  # of one hand: 5 fingers of 3 joints
_RELAXED_CURLS_RAD = np.radians([(0, 10, 12), (14, 22, 12), (18, 28, 14), (22, 32, 15), (26, 34, 16)])  # [5, 3]
_CURL_RANGE_RAD = np.radians([(-20, 0, 0), (90, 105, 80)])  # [(min, max), 3]
_MAX_ABDUCTION_RAD = np.radians(22)
_MIN_THUMB_CURL_COSINE = 0.3
_MIRROR_SIGNS = np.array([1, -1, -1, 1])  # reflects a quaternion in the plane x = 0
# MediaPipe's landmark indices. The wrist is followed by 4 landmarks for each finger.
_WRIST, _INDEX_BASE, _MIDDLE_BASE, _RING_BASE, _PINKY_BASE = 0, 5, 9, 13, 17

# These describe the left hand, by finger and joint.
_STANDARD_SKELETON = Skeleton.create_standard(has_fingers=True)
_REST_DIRECTIONS = normalize_vectors(_STANDARD_SKELETON.tips - _STANDARD_SKELETON.rest)[
    BODY_JOINT_COUNT : BODY_JOINT_COUNT + _FINGER_JOINT_COUNT
].reshape(5, 3, 3)
_HINGE_AXES = np.tile([0, 1.0, 0], (5, 1))
_HINGE_AXES[0] = normalize_vectors(np.cross(_REST_DIRECTIONS[0, 0], (0, 0.8, -0.6)))  # the thumb flexes across the palm
_RELAXED_ROTATIONS = quat.from_rotvec(_HINGE_AXES[:, None] * _RELAXED_CURLS_RAD[..., None]).reshape(-1, 4)


def solve_hand_poses(
    observations: PersonObservations, times: Array, world_rotations: Array, camera_rotations: Array
) -> tuple[Array, Array]:
    """Return `world_rotations` with refined wrists, and the local finger rotations [len(times), 30, 4].

    `camera_rotations` [len(times), 4] convert the camera axes to the axes of `world_rotations`.
    """
    world_rotations, hands = world_rotations.copy(), []
    for side_index, wrist in enumerate(get_joint_pair("Hand")):
        # The right hand is mirrored, solved as a left hand, and mirrored back.
        quaternion_signs = _MIRROR_SIGNS if side_index else 1
        is_observed = ~np.isnan(observations.hand_landmarks[:, side_index, 0, 0])
        fingers = np.broadcast_to(_RELAXED_ROTATIONS, (len(times), _FINGER_JOINT_COUNT, 4))
        if is_observed.any():
            hand_times = observations.times[is_observed]
            landmarks = observations.hand_landmarks[is_observed, side_index].astype(float)
            palm_rotations, finger_rotations = _solve_left_hand(landmarks * (-1 if side_index else 1, 1, 1))
            gaps_s = np.abs(times - hand_times[find_nearest_indices(times, hand_times)])
            weights = 1 - smoothstep(gaps_s / HAND_POSE_TIMEOUT_S - 1)

            finger_rotations = _resample_rotations(times, hand_times, finger_rotations)
            fingers = normalize_vectors(fingers + (finger_rotations - fingers) * weights[:, None, None])
            palm_rotations = quat.make_continuous(palm_rotations * quaternion_signs)
            palm_rotations = quat.multiply(camera_rotations, _resample_rotations(times, hand_times, palm_rotations))
            world_rotations[:, wrist] = _blend_wrist(world_rotations[:, wrist], palm_rotations, weights)
        hands.append(fingers * quaternion_signs)
    return world_rotations, np.concatenate(hands, axis=1)


def _blend_wrist(lifted_rotations: Array, palm_rotations: Array, weights: Array) -> Array:
    """Blend toward `palm_rotations` by `weights`, except where they are nearly opposite to `lifted_rotations`."""
    angles = quat.compute_angle(palm_rotations, lifted_rotations)
    agreement = smoothstep(3.5 - 1.5 * angles)  # 1 up to 95 degrees, 0 from 134 degrees
    smoothed_weights = gaussian_filter1d(agreement * weights, WRIST_WEIGHT_SIGMA_S * LIFTER_FRAME_RATE)
    antipode_fade = smoothstep(3 * (np.pi - angles))  # 0 at 180 degrees, where slerp is discontinuous
    return quat.slerp(lifted_rotations, palm_rotations, smoothed_weights * antipode_fade)


def _resample_rotations(query_times: Array, sample_times: Array, rotations: Array) -> Array:
    resampled = interpolate_samples(query_times, sample_times, rotations)
    sigma = SMOOTHING_SIGMA_S * LIFTER_FRAME_RATE
    return normalize_vectors(gaussian_filter1d(resampled, sigma, axis=0, mode="nearest"))


def _solve_left_hand(landmarks: Array) -> tuple[Array, Array]:
    """Return the palm's rotation from the T-pose [n, 4] and the finger rotations [n, 15, 4], from [n, 21, 3]."""
    knuckle_centers = landmarks[:, [_INDEX_BASE, _MIDDLE_BASE, _RING_BASE]].mean(axis=1)
    distal_axes = normalize_vectors(knuckle_centers - landmarks[:, _WRIST])
    dorsal_axes = normalize_vectors(np.cross(distal_axes, landmarks[:, _PINKY_BASE] - landmarks[:, _INDEX_BASE]))
    palm_matrices = np.stack([distal_axes, np.cross(dorsal_axes, distal_axes), dorsal_axes], axis=-1)
    bones = np.diff(landmarks[:, 1:].reshape(-1, 5, 4, 3), axis=2)
    directions = normalize_vectors(bones @ palm_matrices[:, None])  # [n, finger, joint, 3], in the palm's axes

    pitch_changes = np.diff(np.arctan2(-directions[..., 2], directions[..., 0]), axis=2, prepend=0)
    curls = ((pitch_changes + np.pi / 2) % (2 * np.pi) - np.pi / 2).clip(*_CURL_RANGE_RAD)  # wrapped to -90 to 270 deg
    thumb_cosines = (directions[:, 0, 1:] * directions[:, 0, :-1]).sum(-1)
    curls[:, 0, 1:] = np.arccos(thumb_cosines.clip(_MIN_THUMB_CURL_COSINE, 1))
    rotations = quat.from_rotvec(_HINGE_AXES[:, None] * curls[..., None])

    abductions = np.arcsin(directions[:, :, 0, 1]).clip(-_MAX_ABDUCTION_RAD, _MAX_ABDUCTION_RAD)
    abductions = abductions * np.cos(curls[..., 0]).clip(0)  # a flexed finger cannot abduct
    rotations[:, :, 0] = quat.multiply(quat.from_axis_angle((0, 0, 1), abductions), rotations[:, :, 0])
    rotations[:, 0, 0] = quat.from_two_vectors(_REST_DIRECTIONS[0, 0], directions[:, 0, 0])  # the thumb's base
    return quat.from_matrix(palm_matrices), rotations.reshape(-1, _FINGER_JOINT_COUNT, 4)

"""The paper's rectification: the HOG3D change of the image patch at each joint overrides the landmark model."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from ..arrays import Array, compute_norms, interpolate_samples, smoothstep_between
from ..motion.skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair
from ..video.keypoints import KEYPOINT_INDEX, KEYPOINT_NAMES, MAIN_KEYPOINTS, TORSO_KEYPOINTS, get_keypoint_pairs
from ..video.track import PersonObservations
from .features import LIFTER_FRAME_RATE

STATIC_CHANGE_RANGE = (0.2, 0.1)  # HOG3D change: from a moving patch to a static one
LARGE_CHANGE_RANGE = (0.4, 0.6)  # HOG3D change: a displacement by much of the patch size, as in a punch
MIN_VISIBILITY = 0.5  # the patch of a less visible keypoint may show an occluder
STATIC_SMOOTHING_S = 0.5  # the time constant with which a static joint is averaged
MIN_STATIC_DURATION_S = 0.23
MIN_OUTLIER_JUMP_M = 0.08  # a keypoint that jumps this far from a static patch is an outlier
MIN_OUTLIER_CHANGE_RATIO = 2  # of the change along the keypoint's path to the change at its previous position
MIN_OUTLIER_STATIC_WEIGHT = 0.5
_FIXED_PATCH, _TRACKED_PATCH = 0, 1  # the last axis of `PersonObservations.hog3d_change`
_BONE_END_KEYPOINTS = {
    "Arm": ("Shoulder", "Elbow"),
    "ForeArm": ("Elbow", "Wrist"),
    "UpLeg": ("Hip", "Knee"),
    "Leg": ("Knee", "Ankle"),
}
_PROXY_KEYPOINTS = {"Pinky": "Wrist", "Index": "Wrist", "Heel": "Ankle", "Toe": "Ankle"}  # these have no patch


def _find_patch_index(keypoint_name: str) -> int:
    """Return the index in MAIN_KEYPOINTS of the patch that represents a keypoint, or -1 if there is none."""
    for name, proxy_name in _PROXY_KEYPOINTS.items():
        keypoint_name = keypoint_name.replace(name, proxy_name)
    keypoint_index = KEYPOINT_INDEX[keypoint_name]
    return MAIN_KEYPOINTS.index(keypoint_index) if keypoint_index in MAIN_KEYPOINTS else -1


_PATCH_INDICES = np.array([_find_patch_index(name) for name in KEYPOINT_NAMES])


def compute_static_weights(observations: PersonObservations) -> Array:
    """[observation_count, keypoint_count], 0 to 1: the confidence that a patch is unchanged since the previous one."""
    patch_weights = smoothstep_between(observations.hog3d_change[..., _FIXED_PATCH], STATIC_CHANGE_RANGE)
    is_visible = observations.visibility[:, _PATCH_INDICES] > MIN_VISIBILITY
    return patch_weights[:, _PATCH_INDICES] * (_PATCH_INDICES >= 0) * is_visible


def sample_static_weights(observations: PersonObservations, times: Array) -> Array:
    """[len(times), keypoint_count]: `compute_static_weights`, eroded and smoothed, since a brief hold would jerk."""
    weights = _sample_interval_values(observations, compute_static_weights(observations), times)
    eroded_weights = minimum_filter1d(weights, round(MIN_STATIC_DURATION_S * LIFTER_FRAME_RATE), axis=0)
    return gaussian_filter1d(eroded_weights, MIN_STATIC_DURATION_S / 2 * LIFTER_FRAME_RATE, axis=0) ** 2


def sample_arm_motion_weights(observations: PersonObservations, times: Array) -> Array:
    """[len(times), 2], 0 to 1: the confidence that each arm's elbow and wrist have left their previous patches."""
    elbow_changes, wrist_changes = (
        observations.hog3d_change[:, _PATCH_INDICES[get_keypoint_pairs(name)], _FIXED_PATCH]
        for name in ("Elbow", "Wrist")
    )
    changes = _sample_interval_values(observations, (elbow_changes + wrist_changes) / 2, times)
    return smoothstep_between(changes, LARGE_CHANGE_RANGE)


def _sample_interval_values(observations: PersonObservations, values: Array, times: Array) -> Array:
    """Interpolate `values`, each of which describes the interval before its observation. One observation gives 0."""
    if len(observations.times) < 2:
        return np.zeros((len(times), values.shape[1]))
    interval_centers = (observations.times[1:] + observations.times[:-1]) / 2
    return interpolate_samples(times, interval_centers, values[1:])


def smooth_static_joints(values: Array, static_weights: Array) -> Array:
    """Penalize the first differences of `values` [frame_count, n, d] by `static_weights` [frame_count, n]."""
    if len(values) < 2:
        return values
    stiffness = np.minimum(static_weights[1:], static_weights[:-1]) ** 2 * (STATIC_SMOOTHING_S * LIFTER_FRAME_RATE) ** 2
    # One tridiagonal system holds all n series end to end, with zero stiffness between them.
    stiffness = np.r_[stiffness, np.zeros_like(static_weights[:1])].T.ravel()
    lower_bands = np.array([1 + stiffness + np.roll(stiffness, 1), -stiffness])
    series = values.swapaxes(0, 1)
    smoothed_series = solveh_banded(lower_bands, series.reshape(len(stiffness), -1), lower=True)
    return smoothed_series.reshape(series.shape).swapaxes(0, 1)


def compute_joint_static_weights(keypoint_weights: Array) -> Array:
    """[frame_count, joint_count] from `keypoint_weights`. A limb bone is static if the keypoints at both ends are."""
    joint_weights = np.zeros((len(keypoint_weights), BODY_JOINT_COUNT))
    torso_weights = keypoint_weights[:, TORSO_KEYPOINTS].mean(axis=1, keepdims=True)
    joint_weights[:, : JOINT["Head"]] = torso_weights
    joint_weights[:, get_joint_pair("Shoulder")] = torso_weights
    for joint_name, end_names in _BONE_END_KEYPOINTS.items():
        head_weights, tip_weights = (keypoint_weights[:, get_keypoint_pairs(name)] for name in end_names)
        joint_weights[:, get_joint_pair(joint_name)] = np.minimum(head_weights, tip_weights)
    return joint_weights


def remove_keypoint_outliers(observations: PersonObservations) -> PersonObservations:
    """Replace each keypoint that jumps from a static patch for one observation with the midpoint of its neighbors."""
    keypoints, confidence = observations.keypoints.copy(), observations.keypoint_confidence.copy()
    previous_keypoints, current_keypoints, next_keypoints = keypoints[:-2], keypoints[1:-1], keypoints[2:]
    midpoints = (previous_keypoints + next_keypoints) / 2
    pixels_per_meter = observations.pixels_per_meter[1:-1, None]
    jumps_m = compute_norms(current_keypoints - midpoints) / pixels_per_meter
    net_displacements_m = compute_norms(next_keypoints - previous_keypoints) / pixels_per_meter
    changes = observations.hog3d_change[1:-1, _PATCH_INDICES]
    is_outlier = (
        (compute_static_weights(observations)[1:-1] > MIN_OUTLIER_STATIC_WEIGHT)
        & (changes[..., _TRACKED_PATCH] > MIN_OUTLIER_CHANGE_RATIO * changes[..., _FIXED_PATCH])
        & (jumps_m > MIN_OUTLIER_JUMP_M)
        & (net_displacements_m < jumps_m / 2)
    )
    current_keypoints[is_outlier] = midpoints[is_outlier]
    confidence[1:-1][is_outlier] = np.minimum(confidence[:-2], confidence[2:])[is_outlier]
    return replace(observations, keypoints=keypoints, keypoint_confidence=confidence)

"""An appearance descriptor for re-identification: the mean color of each of eleven body parts."""

import cv2
import numpy as np

from ..arrays import Array, compute_norms
from .keypoints import KEYPOINT_CONNECTIONS, KEYPOINT_NAMES, get_keypoint_pairs
from .landmark_models import PoseEstimate, apply_affine

_SAMPLE_FRACTIONS = np.array([0.3, 0.5, 0.7])[:, None]  # along the line between a part's two ends
_TRUNK_FRACTIONS = (0.25, 0.6)  # from the shoulders to the hips: the two lines across the trunk
# Upper and lower trunk; then the left and right upper arm, forearm, thigh and shin; then the head.
_PART_WEIGHTS = np.array([3, 3, 1, 1, 0.5, 0.5, 2, 2, 1, 1, 1])
# To lightness, red-green and yellow-blue. Lightness has the lowest gain, because it varies with the illumination.
_RGB_TO_OPPONENT = np.array([[0.4, 0.4, 0.4], [1.7, -1.7, 0], [0.9, 0.9, -1.8]]).T


def _compute_sample_weights() -> Array:
    """[parts, 3, keypoints]: each part's three sample positions, as linear combinations of the keypoints."""
    basis = np.eye(len(KEYPOINT_NAMES))
    shoulders, hips, ears = (basis[get_keypoint_pairs(name)] for name in ("Shoulder", "Hip", "Ear"))
    trunk_lines = [shoulders * (1 - fraction) + hips * fraction for fraction in _TRUNK_FRACTIONS]
    limb_connections = KEYPOINT_CONNECTIONS[:4] + KEYPOINT_CONNECTIONS[6:]  # all but shoulder to hip
    lines = [*trunk_lines, *(basis[list(connection)] for connection in limb_connections), ears]
    return np.array([start * (1 - _SAMPLE_FRACTIONS) + end * _SAMPLE_FRACTIONS for start, end in lines])


_SAMPLE_WEIGHTS = _compute_sample_weights()


def compute_appearance_descriptor(pose: PoseEstimate) -> Array:
    """[parts, 4]: each part's opponent color times its weight, then that weight. Descriptors can be summed."""
    crop_points = apply_affine(np.linalg.inv(pose.crop_to_frame), _SAMPLE_WEIGHTS @ pose.keypoints).astype(np.float32)
    colors = np.sqrt(cv2.remap(pose.crop, crop_points, None, cv2.INTER_NEAREST).mean(axis=1)) @ _RGB_TO_OPPONENT
    part_visibility = _SAMPLE_WEIGHTS[:, 1] @ pose.visibility
    weights = _PART_WEIGHTS * part_visibility**2 + 1e-6
    return np.c_[colors, np.ones(len(colors))] * weights[:, None]


def compute_appearance_distance(first: Array, second: Array) -> Array:
    """The distance between descriptors [..., parts, 4]: about 0.05 for one person, and 0.2 or more for most pairs."""
    weights = np.minimum(first[..., 3], second[..., 3])
    color_distances = compute_norms(first[..., :3] / first[..., 3:] - second[..., :3] / second[..., 3:])
    return (color_distances * weights).sum(axis=-1) / weights.sum(axis=-1)

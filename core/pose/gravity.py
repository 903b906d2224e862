"""The up direction from the vanishing point of vertical edges, such as those of walls, doors and posts."""

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors
from ..motion import quaternions as quat
from ..video.track import Track
from .camera_model import compute_look_at_axes, unproject_pixels
from .camera_rotation import estimate_camera_rotations

LIFTER_UP_SIGMA_RAD = 0.09  # the error of the lifter's up direction
EDGE_SIGMA_RAD = 0.018  # the angle by which a vertical edge misses the vanishing point
EFFECTIVE_EDGE_COUNT = 10  # lens distortion and skewed walls correlate the errors, so more edges add no certainty
MIN_EDGE_SUPPORT = 0.5  # the total length of the inlier edges, as a fraction of the frame's longer side
MIN_SUPPORT_RATIO = 3.0  # of the best direction's support to the median over the search grid
MAX_EDGE_COUNT = 600  # the longest edges are used
_TILT_GRID_RADIUS = 25  # grid steps, which cover 3 sigma
_REWEIGHTING_ITERATION_COUNT = 5


def refine_up_direction(track: Track, shot_bounds: tuple[float, float], focal_mm: float, initial_up: Array) -> Array:
    """Move `initial_up` [3] toward the vertical vanishing point of the edges within `shot_bounds`, if there is one.

    Directions are in the reference axes of `estimate_camera_rotations`.
    """
    edge_indices = np.flatnonzero((track.edge_times >= shot_bounds[0]) & (track.edge_times < shot_bounds[1]))
    lengths = compute_norms(track.edges[edge_indices, 0] - track.edges[edge_indices, 1]) / max(track.size)
    longest_first = np.argsort(-lengths)[:MAX_EDGE_COUNT]
    edge_indices, lengths = edge_indices[longest_first], lengths[longest_first]
    if not len(edge_indices):
        return initial_up

    # Each edge spans a plane with the camera center. The plane of a vertical edge contains the up direction.
    end_rays = unproject_pixels(track.edges[edge_indices].astype(float), track.size, focal_mm)
    camera_rotations = estimate_camera_rotations(track, focal_mm, track.edge_times[edge_indices])
    normals = quat.rotate(camera_rotations, normalize_vectors(np.cross(end_rays[:, 0], end_rays[:, 1])))
    tangents = compute_look_at_axes(initial_up, np.eye(3)[np.abs(initial_up).argmin()])[:2]
    # The direction `initial_up + tilt @ tangents` has the residuals `residuals + jacobian @ tilt`.
    residuals, jacobian = normals @ initial_up, normals @ tangents.T

    grid = np.indices((2 * _TILT_GRID_RADIUS + 1,) * 2).reshape(2, -1).T
    tilts = (grid / _TILT_GRID_RADIUS - 1) * 3 * LIFTER_UP_SIGMA_RAD
    support = _compute_gaussian(residuals + tilts @ jacobian.T, EDGE_SIGMA_RAD) @ lengths
    best_index = (support * _compute_gaussian(compute_norms(tilts), 2 * LIFTER_UP_SIGMA_RAD)).argmax()
    if support[best_index] < max(MIN_EDGE_SUPPORT, MIN_SUPPORT_RATIO * np.median(support)):
        return initial_up

    tilt, prior = tilts[best_index], np.eye(2) / LIFTER_UP_SIGMA_RAD**2
    for _ in range(_REWEIGHTING_ITERATION_COUNT):
        weights = _compute_gaussian(residuals + jacobian @ tilt, EDGE_SIGMA_RAD) * lengths**2
        weights *= EFFECTIVE_EDGE_COUNT / EDGE_SIGMA_RAD**2 / weights.sum()
        weighted_jacobian = jacobian.T * weights
        tilt = -np.linalg.solve(weighted_jacobian @ jacobian + prior, weighted_jacobian @ residuals)
    return normalize_vectors(initial_up + tilt @ tangents)


def _compute_gaussian(values: Array, sigma: float) -> Array:
    """Return the unnormalized Gaussian, whose peak is 1."""
    return np.exp(-0.5 * (values / sigma) ** 2)

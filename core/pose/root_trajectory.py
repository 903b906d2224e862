"""The root trajectory of a sequence, by sparse linear least squares. Z is up, and the camera starts at the origin."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d, minimum_filter1d
from scipy.sparse.linalg import spsolve

from ..arrays import Array, compute_norms, find_true_runs, normalize_vectors, smoothstep, smoothstep_between
from ..motion.motion import GRAVITY_M_PER_S2
from .camera_model import compute_look_at_axes
from .features import LIFTER_FRAME_RATE

# The standard deviation of each least-squares term. Differences are between frames at LIFTER_FRAME_RATE.
LATERAL_SIGMA_M = 0.03  # the lifted root, perpendicular to the view ray
RELATIVE_DEPTH_SIGMA = 0.06  # the lifted root along the view ray, as a fraction of its distance
OCCLUDED_LEGS_SIGMA_M = 1.5  # added vertically and in depth while the legs are occluded
DISPLACEMENT_SIGMA_M = 0.012  # the lifted velocity, over one frame
FOOT_SLIDE_SIGMA_M = 0.003  # a planted foot's displacement, over one frame
FOOT_HEIGHT_SIGMA_M = 0.02  # a planted foot's height above the ground
JERK_SIGMA_M = 0.003  # the root's third difference
BALLISTIC_SIGMA_M = 0.0007  # the center of mass in flight: vertical differences; horizontal ones have twice this
MIN_POSITION_WEIGHT = 1e-3  # keeps the system nonsingular at zero confidence

MIN_FALL_ACCELERATION_M_PER_S2 = 3.0
FALL_ACCELERATION_SIGMA_S = 0.08
MIN_FLIGHT_FRAME_COUNT = 5
REAL_TIME_GRAVITY_RATIO_RANGE = (0.75, 1.35)  # a fall with another acceleration is not filmed in real time
CAMERA_SPEED_RANGE_M_PER_S = (0.3, 0.6)  # walking speed missing from the image: from noise to a tracking shot
CAMERA_VELOCITY_SIGMA_S = 0.8
MAX_STATIC_CAMERA_SPEED_RATIO = 1.6  # of the lifted speed to the apparent speed, that estimation errors can explain


@dataclass(frozen=True, eq=False)
class TrajectoryMeasurements:
    """The per-frame inputs of the root solve, in world axes and meters."""

    root: Array  # [frame_count, 3]: the lifted position of the hips, relative to the camera
    confidence: Array  # [frame_count], 0 to 1
    velocity: Array  # [frame_count, 3]: the lifted velocity of the hips, per second
    sole_offsets: Array  # [frame_count, 4, 3]: from the hips to the sole under each contact joint
    contacts: Array  # [frame_count, 4]: probabilities
    center_of_mass_offsets: Array  # [frame_count, 3]: from the hips
    leg_occlusion_weights: Array  # [frame_count], 0 to 1


def estimate_camera_translation(measurements: TrajectoryMeasurements) -> Array:
    """[frame_count, 3]: the positions of a camera that follows the performer, or films a treadmill; otherwise zero."""
    sigma = CAMERA_VELOCITY_SIGMA_S * LIFTER_FRAME_RATE
    if len(measurements.root) < sigma * 2:
        return np.zeros_like(measurements.root)
    apparent_velocity = np.gradient(measurements.root, axis=0) * LIFTER_FRAME_RATE
    lifted_velocity = measurements.velocity * (1 - measurements.leg_occlusion_weights[:, None])
    apparent_velocity, lifted_velocity = (
        gaussian_filter1d(velocity * (1, 1, 0), sigma, axis=0) for velocity in (apparent_velocity, lifted_velocity)
    )
    apparent_speeds = (apparent_velocity * normalize_vectors(lifted_velocity)).sum(-1)
    missing_speeds = compute_norms(lifted_velocity) - MAX_STATIC_CAMERA_SPEED_RATIO * apparent_speeds
    weights = smoothstep_between(missing_speeds, CAMERA_SPEED_RANGE_M_PER_S)
    camera_velocity = (lifted_velocity - apparent_velocity) * weights[:, None]
    return (camera_velocity.cumsum(axis=0) - camera_velocity[0]) / LIFTER_FRAME_RATE


def solve_root_trajectory(
    measurements: TrajectoryMeasurements,
    camera_positions: Array,
    ground_heights: Array | None,
    smoothing: float,
    gravity: float = GRAVITY_M_PER_S2,
) -> Array:
    """[frame_count, 3]: the positions of the hips. `ground_heights` [frame_count, 4] lie under the contact joints.

    `gravity` must be scaled by the ratio of the skeleton's size to the performer's.
    """
    equations = _create_position_equations(measurements, camera_positions, ground_heights)
    _add_velocity_terms(equations, measurements)
    zero_jerks = np.zeros((max(0, len(measurements.root) - 3), 3))
    equations.add_difference_term(3, np.array((smoothing / JERK_SIGMA_M) ** 2), zero_jerks)
    _add_ballistic_terms(equations, measurements, gravity)
    return equations.solve()


class _NormalEquations:
    """The banded normal equations for a trajectory [frame_count, 3], flattened in row-major order."""

    def __init__(self, diagonal_blocks: Array, right_hand_side: Array) -> None:
        self._frame_count = frame_count = len(diagonal_blocks)
        self._matrix = sparse.bsr_array((diagonal_blocks, np.arange(frame_count), np.arange(frame_count + 1))).tocsc()
        self._right_hand_side = right_hand_side

    def add_difference_term(self, order: int, weights: Array, targets: Array) -> None:
        """Penalize the deviation of the finite differences of `order` from `targets` [frame_count - order, 3]."""
        if self._frame_count <= order:
            return
        taps = np.diff(np.eye(order + 1), order, axis=0)[0]
        shape = (3 * (self._frame_count - order), 3 * self._frame_count)
        operator = sparse.diags_array(taps, offsets=3 * np.arange(order + 1), shape=shape)
        weighted_transpose = operator.T @ sparse.diags_array(np.broadcast_to(weights, targets.shape).ravel())
        self._matrix = self._matrix + weighted_transpose @ operator
        self._right_hand_side = self._right_hand_side + (weighted_transpose @ targets.ravel()).reshape(-1, 3)

    def solve(self) -> Array:
        return spsolve(self._matrix.tocsc(), self._right_hand_side.ravel(), permc_spec="NATURAL").reshape(-1, 3)


def _create_position_equations(
    measurements: TrajectoryMeasurements, camera_positions: Array, ground_heights: Array | None
) -> _NormalEquations:
    """Create the per-frame terms: the lifted root with an anisotropic covariance, and the heights of planted feet."""
    # With occluded legs, neither the vertical image position nor the apparent size determines the distance.
    occlusion_sigmas = OCCLUDED_LEGS_SIGMA_M * measurements.leg_occlusion_weights
    lateral_sigmas = np.full(len(measurements.root), LATERAL_SIGMA_M)
    depth_sigmas = RELATIVE_DEPTH_SIGMA * compute_norms(measurements.root)
    sigmas = np.c_[lateral_sigmas, lateral_sigmas + occlusion_sigmas, depth_sigmas + occlusion_sigmas]
    whitening = compute_look_at_axes(measurements.root, np.array([0, 0, -1.0])) / sigmas[..., None]
    blocks = whitening.swapaxes(1, 2) @ whitening * (measurements.confidence[:, None, None] + MIN_POSITION_WEIGHT)
    right_hand_side = np.einsum("fab,fb->fa", blocks, measurements.root + camera_positions)
    if ground_heights is not None:
        weights = measurements.contacts**2 / FOOT_HEIGHT_SIGMA_M**2
        blocks[:, 2, 2] += weights.sum(axis=1)
        right_hand_side[:, 2] += (weights * (ground_heights - measurements.sole_offsets[..., 2])).sum(axis=1)
    return _NormalEquations(blocks, right_hand_side)


def _add_velocity_terms(equations: _NormalEquations, measurements: TrajectoryMeasurements) -> None:
    """Add the root displacements from the lifted velocity, and those that keep the planted feet static."""
    leg_visibility = 1 - measurements.leg_occlusion_weights[1:, None]
    mean_velocity = (measurements.velocity[1:] + measurements.velocity[:-1]) / 2
    equations.add_difference_term(
        1, np.array(DISPLACEMENT_SIGMA_M**-2), mean_velocity / LIFTER_FRAME_RATE * leg_visibility
    )
    contact_weights = np.minimum(measurements.contacts[1:], measurements.contacts[:-1]) ** 2 * leg_visibility
    weighted_sums = np.einsum("fc,fca->fa", contact_weights, np.diff(measurements.sole_offsets, axis=0))
    displacements = -weighted_sums / (contact_weights.sum(axis=1, keepdims=True) + 1e-9)
    weights = contact_weights.max(axis=1, keepdims=True, initial=0) / FOOT_SLIDE_SIGMA_M**2
    equations.add_difference_term(1, weights, displacements)


def _add_ballistic_terms(equations: _NormalEquations, measurements: TrajectoryMeasurements, gravity: float) -> None:
    """Constrain the center of mass to a parabola in flight. Falling distinguishes flight from sitting or hanging."""
    offsets, sigma = measurements.center_of_mass_offsets, FALL_ACCELERATION_SIGMA_S * LIFTER_FRAME_RATE
    heights = measurements.root[:, 2] + offsets[:, 2]
    fall_accelerations = -gaussian_filter1d(heights, sigma, order=2, mode="nearest") * LIFTER_FRAME_RATE**2
    flight_weights = (
        smoothstep(1 - 5 * measurements.contacts.max(axis=1))  # 0 from a contact probability of 0.2
        * (1 - measurements.leg_occlusion_weights)
        * (fall_accelerations > MIN_FALL_ACCELERATION_M_PER_S2)
    )
    weights = minimum_filter1d(flight_weights, MIN_FLIGHT_FRAME_COUNT)[:, None] / BALLISTIC_SIGMA_M**2
    equations.add_difference_term(2, weights[1:-1] * (1, 1, 0) / 4, -np.diff(offsets, 2, axis=0))
    equations.add_difference_term(3, weights[1:-2] * (0, 0, 1), -np.diff(offsets, 3, axis=0))

    # The vertical acceleration is also fixed to `gravity`, except in flights that are evidently not in real time.
    min_ratio, max_ratio = REAL_TIME_GRAVITY_RATIO_RANGE
    is_real_time = np.zeros(weights.shape, bool)
    for start_index, stop_index in find_true_runs(weights[:, 0] > 0):
        gravity_ratio = np.median(fall_accelerations[start_index:stop_index]) / gravity
        is_real_time[start_index:stop_index] = min_ratio < gravity_ratio < max_ratio
    targets = -np.diff(offsets, 2, axis=0) - gravity / LIFTER_FRAME_RATE**2
    equations.add_difference_term(2, (weights * is_real_time)[1:-1] * (0, 0, 1), targets)

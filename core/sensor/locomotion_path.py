"""The path that a character follows: a straight line along -Y, or an artist's curve."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, compute_norms, interpolate_samples
from ..errors import PiyingError
from .settings import GaitSettings

# All in leg lengths.
SPACING_LEGS = 0.03  # between the points of the resampled curve
CORNER_SMOOTHING_LEGS = 0.25  # the sigma of the Gaussian that smooths the heading
TURN_COST_LEGS = 1.0  # a turn of one radian takes as many steps as this distance
MIN_CURVE_LENGTH_LEGS = 0.5  # about one step from rest
END_MARGIN_LEGS = 2.0  # beyond the last footstep, for the hips' offset and the final landing


@dataclass(frozen=True, eq=False)
class LocomotionPath:
    """A polyline parameterized by weighted arc length, which includes a cost for turning: steps shorten in a bend."""

    weighted_arc_lengths: Array  # [point_count], metres, increasing from 0
    positions: Array  # [point_count, 3], metres
    headings: Array  # [point_count], radians anticlockwise from -Y, unwrapped
    has_end: bool  # the character stops at the last point

    def sample_positions(self, arc_lengths: Array, left_offsets: Array | float = 0.0) -> tuple[Array, Array]:
        """Positions [n, 3] and headings [n] at weighted `arc_lengths`, extrapolated linearly past either end."""
        headings = np.interp(arc_lengths, self.weighted_arc_lengths, self.headings)
        forward_offsets = arc_lengths - arc_lengths.clip(0, self.weighted_arc_lengths[-1])
        cosines, sines = np.cos(headings), np.sin(headings)
        x_offsets = forward_offsets * sines + left_offsets * cosines
        y_offsets = left_offsets * sines - forward_offsets * cosines
        offsets = np.stack([x_offsets, y_offsets, np.zeros_like(headings)], axis=1)
        return interpolate_samples(arc_lengths, self.weighted_arc_lengths, self.positions) + offsets, headings


def create_locomotion_path(settings: GaitSettings, leg_length_m: float, distance_m: float) -> LocomotionPath:
    """A path of at least `distance_m`, unless `settings.curve` ends sooner. A loop or a round trip is unrolled."""
    if not settings.curve or settings.in_place:
        return LocomotionPath(np.array([0.0, 1.0]), np.array([(0.0, 0, 0), (0, -1, 0)]), np.zeros(2), has_end=False)
    curve_points = np.array(settings.curve, float)
    if settings.closed:
        curve_points = np.r_[curve_points, curve_points[:1]]
    curve_arc_lengths = np.r_[0, compute_norms(np.diff(curve_points[:, :2], axis=0)).cumsum()]
    curve_length_m = curve_arc_lengths[-1]
    if not MIN_CURVE_LENGTH_LEGS * leg_length_m < curve_length_m < np.inf:
        raise PiyingError(f"The curve is {curve_length_m:.2g} m long seen from above, too short to walk along.")

    interval_count = int(np.ceil(curve_length_m / (SPACING_LEGS * leg_length_m)))
    spacing_m = curve_length_m / interval_count
    has_end = not (settings.closed or settings.turn_back)
    point_count = int((distance_m + END_MARGIN_LEGS * leg_length_m) / spacing_m)
    indices = np.arange(min(point_count, interval_count + 1) if has_end else point_count)
    if settings.closed:
        indices = indices % interval_count
    else:  # a triangle wave, which reverses at either end
        indices = interval_count - np.abs(indices % (2 * interval_count) - interval_count)
    positions = interpolate_samples(indices * spacing_m, curve_arc_lengths, curve_points)

    tangents = np.diff(positions, axis=0)
    headings = np.unwrap(np.arctan2(tangents[:, 0], -tangents[:, 1]))
    sigma = CORNER_SMOOTHING_LEGS * leg_length_m / spacing_m
    headings = gaussian_filter1d(np.r_[headings, headings[-1]], sigma, mode="nearest")
    weighted_spacings = np.hypot(spacing_m, TURN_COST_LEGS * leg_length_m * np.diff(headings))
    return LocomotionPath(np.r_[0, weighted_spacings.cumsum()], positions, headings, has_end)

"""The ground of a shot, estimated from footsteps: its tilt, its discrete levels, and the height under each foot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, find_true_runs
from ..motion import quaternions as quat

LEVEL_TOLERANCE_M = 0.12  # less than any stair's rise: footsteps that are closer in height lie on one level
MIN_UNEXPLAINED_RISE_FRACTION = 0.7  # a rise is discarded if the body's velocity fails to explain this much of it
MAX_FOOTSTEP_WEIGHT_FRAMES = 30  # a footstep's weight in its level's height is its duration, up to this
TILT_SIGMA_RAD = 0.06  # the prior on the remaining error of the up direction
FOOTSTEP_HEIGHT_SIGMA_M = 0.035
_SLOPE_GRID_RADIUS = 10  # grid steps, which cover 3 sigma
_INITIAL_HEIGHT_PERCENTILE = 40  # below the median, so that the lower of two equally common levels is selected
_REWEIGHTING_ITERATION_COUNT = 6


@dataclass(frozen=True, eq=False)
class Footsteps:
    """The contacts of both feet, sorted by start frame. Each array has one row per footstep."""

    side_indices: Array  # 0 is left, 1 is right
    frame_ranges: Array  # [n, 2], half-open
    positions: Array  # [n, 3]: the mean position of the sole, meters
    unexplained_rises: Array  # meters since the previous footstep that the body's velocity does not account for

    def __len__(self) -> int:
        return len(self.side_indices)


def find_footsteps(sole_positions: Array, contacts: Array, unexplained_heights: Array) -> Footsteps:
    """Group `sole_positions` [frame_count, 4, 3] by the runs of `contacts` [frame_count, 4] of each foot.

    `unexplained_heights` [frame_count] is the root height minus the integral of the predicted vertical velocity.
    """
    rows = []
    for side_index in range(2):
        columns = slice(2 * side_index, 2 * side_index + 2)
        soles = sole_positions[:, columns]
        samples = np.c_[soles[..., :2].mean(axis=1), soles[..., 2].min(axis=1), unexplained_heights]
        for start_index, stop_index in find_true_runs(contacts[:, columns].any(axis=1)):
            rows.append((side_index, start_index, stop_index, *samples[start_index:stop_index].mean(axis=0)))
    table = np.array(sorted(rows, key=lambda row: row[1])).reshape(-1, 7)
    return Footsteps(
        side_indices=table[:, 0].astype(int),
        frame_ranges=table[:, 1:3].astype(int),
        positions=table[:, 3:6],
        unexplained_rises=np.diff(table[:, 6], prepend=table[:1, 6]),
    )


def estimate_ground_tilt(positions: Array) -> Array:
    """Return the small rotation that makes the dominant plane of the footstep `positions` [n, 3] horizontal."""
    if len(positions) < 3:
        return quat.identity()
    heights = positions[:, 2]
    design_matrix = np.c_[positions[:, :2] - positions[:, :2].mean(axis=0), np.ones(len(positions))]

    # Initialize by a grid search for the slope that minimizes a Cauchy loss on the rises between nearby footsteps.
    grid = np.indices((2 * _SLOPE_GRID_RADIUS + 1,) * 2).reshape(2, -1).T
    slopes = (grid / _SLOPE_GRID_RADIUS - 1) * 3 * TILT_SIGMA_RAD
    strides = np.concatenate([positions[lag:] - positions[:-lag] for lag in (1, 2)])
    costs = np.log1p(((strides[:, 2] - slopes @ strides[:, :2].T) / FOOTSTEP_HEIGHT_SIGMA_M) ** 2).sum(axis=1)
    slope = slopes[(costs + (compute_norms(slopes) / TILT_SIGMA_RAD) ** 2).argmin()]
    intercept = np.percentile(heights - design_matrix[:, :2] @ slope, _INITIAL_HEIGHT_PERCENTILE, method="nearest")

    # Refine by iteratively reweighted least squares, which rejects the footsteps on other levels.
    plane, prior = np.r_[slope, intercept], np.diag([1, 1, 0]) / TILT_SIGMA_RAD**2
    for _ in range(_REWEIGHTING_ITERATION_COUNT):
        residuals = heights - design_matrix @ plane
        weights = 1 / (1 + (residuals / (LEVEL_TOLERANCE_M / 2)) ** 4) / FOOTSTEP_HEIGHT_SIGMA_M**2 + 1e-6
        weighted_design = design_matrix.T * weights
        plane = np.linalg.solve(weighted_design @ design_matrix + prior, weighted_design @ heights)
    return quat.from_two_vectors(np.array([-plane[0], -plane[1], 1]), np.array([0, 0, 1.0]))


def estimate_ground_levels(sequences: Sequence[Footsteps]) -> list[Array]:
    """For each of the consecutive `sequences`, return the height of the floor, box or stair under each footstep."""
    heights = np.concatenate([footsteps.positions[:, 2] for footsteps in sequences])
    if not len(heights):
        return [np.empty(0) for _ in sequences]
    unexplained_rises = np.concatenate([footsteps.unexplained_rises for footsteps in sequences])
    frame_counts = np.concatenate([np.diff(footsteps.frame_ranges)[:, 0] for footsteps in sequences])

    # A rise that the body's velocity does not explain comes from camera motion or a wrong focal length.
    rises = np.diff(heights, prepend=heights[0])
    is_unexplained = unexplained_rises * rises > MIN_UNEXPLAINED_RISE_FRACTION * rises**2
    heights = heights - np.cumsum(rises * ((np.abs(rises) > LEVEL_TOLERANCE_M) & is_unexplained))
    levels = _cluster_heights(heights, np.minimum(frame_counts, MAX_FOOTSTEP_WEIGHT_FRAMES))
    return np.split(levels, np.cumsum([len(footsteps) for footsteps in sequences])[:-1])


def _cluster_heights(heights: Array, weights: Array) -> Array:
    """Cluster `heights` sequentially, and replace each by the weighted mean of its cluster."""
    cluster_indices = np.zeros(len(heights), int)
    weighted_sums: list[float] = []
    weight_sums: list[float] = []
    recent_height = heights[0]
    for index, (height, weight) in enumerate(zip(heights.tolist(), weights.tolist(), strict=True)):
        if index and abs(height - recent_height) < LEVEL_TOLERANCE_M:  # slow drift is estimation error, not a slope
            cluster_indices[index] = cluster_indices[index - 1]
            recent_height = (recent_height + height) / 2
        else:
            distances = np.abs(np.divide(weighted_sums, weight_sums) - height)
            if distances.min(initial=np.inf) < LEVEL_TOLERANCE_M:
                cluster_indices[index] = distances.argmin()
            else:
                cluster_indices[index] = len(weight_sums)
                weighted_sums.append(0.0)
                weight_sums.append(0.0)
            recent_height = height
        weighted_sums[cluster_indices[index]] += height * weight
        weight_sums[cluster_indices[index]] += weight
    return np.divide(weighted_sums, weight_sums)[cluster_indices]


def compute_ground_heights(footsteps: Footsteps, levels: Array, frame_count: int, floor_height: float) -> Array:
    """[frame_count, 2]: the level under each foot. In a swing, it is the lower of the previous and next `levels`."""
    ground_heights = np.full((frame_count, 2), floor_height)
    for side_index in range(2):
        is_on_side = footsteps.side_indices == side_index
        if is_on_side.any():
            start_indices, stop_indices = footsteps.frame_ranges[is_on_side].T
            previous_steps = np.searchsorted(start_indices, np.arange(frame_count), side="right") - 1
            next_steps = np.searchsorted(stop_indices, np.arange(frame_count), side="right")
            padded_levels = np.r_[levels[is_on_side], np.inf]
            ground_heights[:, side_index] = np.minimum(padded_levels[previous_steps], padded_levels[next_steps])
            # Before its first footstep and after its last, a foot may be moving from or to the lowest level.
            is_outside = (previous_steps < 0) | (next_steps == is_on_side.sum())
            ground_heights[is_outside, side_index] = min(floor_height, levels.min())
    return ground_heights

"""Array operations that all packages share."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Angles = TypeVar("Angles", float, Array)


def compute_norms(vectors: Array) -> Array:
    """Return the Euclidean norms of `vectors` along the last axis."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def normalize_vectors(vectors: Array) -> Array:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(compute_norms(vectors), 1e-12)[..., None]


def interpolate_samples(query_times: Array, sample_times: Array, values: Array) -> Array:
    """Interpolate `values` linearly along axis 0. `query_times` are clamped to the range of `sample_times`."""
    fractional_indices = np.interp(query_times, sample_times, np.arange(len(sample_times)))
    lower_indices = fractional_indices.astype(int)
    upper_indices = np.minimum(lower_indices + 1, len(sample_times) - 1)
    weights = (fractional_indices - lower_indices).reshape(-1, *[1] * (values.ndim - 1))
    return values[lower_indices] * (1 - weights) + values[upper_indices] * weights


def find_nearest_indices(query_times: Array, sample_times: Array) -> Array:
    """For each of `query_times`, return the index of the nearest of the increasing `sample_times`."""
    return np.interp(query_times, sample_times, np.arange(len(sample_times))).round().astype(int)


def smoothstep(values: Array) -> Array:
    """Clamp `values` to [0, 1], then apply the cubic Hermite curve whose slope is zero at both ends."""
    fractions = np.clip(values, 0, 1)
    return fractions * fractions * (3 - 2 * fractions)


def smoothstep_between(values: Array, edges: tuple[float, float]) -> Array:
    """A `smoothstep` that is 0 at `edges[0]` and 1 at `edges[1]`. Decreasing `edges` give a falling curve."""
    return smoothstep((values - edges[0]) / (edges[1] - edges[0]))


def find_true_runs(mask: Array) -> Array:
    """[run_count, 2]: the half-open index range of each run of True in `mask`."""
    return np.flatnonzero(np.diff(mask.astype(np.int8), prepend=0, append=0)).reshape(-1, 2)


def find_run_boundaries(values: Array) -> Array:
    """[run_count + 1]: the start index of each run of equal values, then `len(values)`. Empty `values` give [0]."""
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1], True][: len(values) + 1])


def remove_short_runs(mask: Array, min_length: float, keeps_end_runs: bool = False) -> Array:
    """Copy `mask` [n, columns] without the runs of True under `min_length`, optionally except those at either end."""
    filtered_mask = mask.copy()
    for column in filtered_mask.T:
        for start_index, stop_index in find_true_runs(column):
            is_end_run = start_index == 0 or stop_index == len(column)
            column[start_index:stop_index] = stop_index - start_index >= min_length or (keeps_end_runs and is_end_run)
    return filtered_mask


def wrap_angles(angles: Angles) -> Angles:
    """Wrap radians to the range [-pi, pi)."""
    return (angles + np.pi) % (2 * np.pi) - np.pi

"""A self-organizing map (SOM): a 2D grid of prototype vectors in which adjacent units are similar."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array

FINAL_NEIGHBORHOOD_RADIUS = 0.4  # grid steps: in the last epoch a unit hardly affects its neighbors
_MIN_UNIT_WEIGHT = 1e-9  # a unit with less total neighborhood weight keeps its prototype
_MIN_WIDTH = 1e-6  # keeps the activations finite when the prototypes fit the training vectors exactly


@dataclass(frozen=True, eq=False)
class SelfOrganizingMap:
    units: Array  # [unit_count, d]: the prototype vectors, in row-major grid order
    width: float  # the sigma of a unit's Gaussian activation, as a root mean square over the dimensions

    def compute_distances(self, vectors: Array, weights: Array | None = None) -> Array:
        """[..., unit_count]: the weighted mean squared difference between `vectors` [..., d] and each unit.

        `weights` broadcast against `vectors`. A dimension with zero weight is ignored, and may contain NaN.
        """
        units = self.units.astype(np.result_type(vectors, np.float32))
        weights = np.ones(units.shape[1], units.dtype) if weights is None else weights.astype(units.dtype)
        normalized_weights = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-12)
        masked_vectors = np.where(weights > 0, vectors, 0)
        weighted_vectors = masked_vectors * normalized_weights
        vector_terms = (masked_vectors * weighted_vectors).sum(-1, keepdims=True)
        return np.maximum(vector_terms - 2 * weighted_vectors @ units.T + normalized_weights @ units.T**2, 0)

    def compute_activations(self, vectors: Array, weights: Array | None = None) -> Array:
        """[..., unit_count], summing to 1. `activations @ units` imputes the dimensions whose `weights` are zero."""
        distances = self.compute_distances(vectors, weights)
        activations = np.exp((distances.min(-1, keepdims=True) - distances) / (2 * self.width**2))
        return activations / activations.sum(-1, keepdims=True)


def train_som(vectors: Array, grid_shape: tuple[int, int], epoch_count: int = 20) -> SelfOrganizingMap:
    """Train on `vectors` [n, d] with Kohonen's batch algorithm. The result is deterministic."""
    grid = np.indices(grid_shape).reshape(2, -1).T
    squared_grid_distances = ((grid[:, None] - grid) ** 2).sum(-1)

    # Initialize the grid to span 2 standard deviations on both sides of the mean, along the first two principal axes.
    mean = vectors.mean(axis=0)
    variances, principal_axes = np.linalg.eigh(np.cov(vectors - mean, rowvar=False, bias=True))
    scaled_axes = (principal_axes[:, ::-1][:, :2] * np.sqrt(variances[::-1][:2].clip(0))).T
    units = mean + (4 * (grid + 0.5) / grid_shape - 2) @ scaled_axes

    for radius in np.geomspace(max(grid_shape) / 3, FINAL_NEIGHBORHOOD_RADIUS, epoch_count):
        best_units = SelfOrganizingMap(units, 1).compute_distances(vectors).argmin(axis=1)
        sums = np.stack([np.bincount(best_units, column, len(grid)) for column in vectors.T], axis=1)
        neighborhood = np.exp(-squared_grid_distances / (2 * radius**2))
        weights = (neighborhood @ np.bincount(best_units, minlength=len(grid)))[:, None]
        units = np.where(weights > _MIN_UNIT_WEIGHT, neighborhood @ sums / np.maximum(weights, _MIN_UNIT_WEIGHT), units)
    quantization_error = np.sqrt(SelfOrganizingMap(units, 1).compute_distances(vectors).min(axis=1).mean())
    return SelfOrganizingMap(units.astype(np.float32), max(float(quantization_error) / 2, _MIN_WIDTH))

import numpy as np
import pytest

from piying.core.som import train_som

SAMPLE_COUNT = 3000
GRID_SHAPE = (12, 6)


@pytest.fixture(scope="module")
def surface_points():
    """[SAMPLE_COUNT, 3]: points on a parabolic cylinder, whose x range is twice its y range."""
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, SAMPLE_COUNT))
    return np.c_[2 * x, y, x**2]


@pytest.fixture(scope="module")
def som(surface_points):
    return train_som(surface_points, GRID_SHAPE)


def test_units_are_monotonic_along_both_grid_axes(som):
    grid = som.units.reshape(*GRID_SHAPE, 3)
    assert abs(np.sign(np.diff(grid[..., 0], axis=0)).mean()) == 1
    assert abs(np.sign(np.diff(grid[..., 1], axis=1)).mean()) == 1


def test_activations_sum_to_one_and_reconstruct_the_input(surface_points, som):
    activations = som.compute_activations(surface_points.reshape(30, 100, 3))
    assert activations.sum(-1) == pytest.approx(np.ones((30, 100)))
    assert np.abs(activations.reshape(SAMPLE_COUNT, -1) @ som.units - surface_points).mean() < 0.07


def test_dimension_with_zero_weight_is_imputed(surface_points, som):
    weights = np.tile([1, 1, 0], (SAMPLE_COUNT, 1))
    imputed_points = som.compute_activations(surface_points * (1, 1, np.nan), weights) @ som.units
    assert np.abs(imputed_points[:, 2] - surface_points[:, 2]).mean() < 0.06


def test_activations_are_uniform_for_zero_weights_or_constant_training_data(som):
    assert som.compute_activations(np.full(3, np.nan), np.zeros(3)) == pytest.approx(np.full(72, 1 / 72))
    assert train_som(np.ones((5, 2)), (2, 2)).compute_activations(np.zeros(2)) == pytest.approx(np.full(4, 0.25))

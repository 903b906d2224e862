from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from piying.core.arrays import (
    find_nearest_indices,
    find_run_boundaries,
    remove_short_runs,
    smoothstep_between,
    wrap_angles,
)


@given(st.lists(st.integers(0, 2), max_size=20))
def test_run_boundaries_match_groupby(values):
    expected = np.cumsum([0, *(len(list(run)) for _, run in groupby(values))])
    assert find_run_boundaries(np.array(values)).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("keeps_end_runs", "expected"), [(False, [0, 0, 1, 1, 0, 0, 0, 0]), (True, [1, 0, 1, 1, 0, 0, 0, 1])]
)
def test_short_runs_are_removed(keeps_end_runs, expected):
    mask = np.array([1, 0, 1, 1, 0, 1, 0, 1], bool)[:, None]
    assert remove_short_runs(mask, 2, keeps_end_runs)[:, 0].tolist() == expected


def test_nearest_indices_are_clamped_to_the_samples():
    assert find_nearest_indices(np.array([-5, 0.4, 0.6, 5.4, 99]), np.array([0, 1, 10])).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(("edges", "expected"), [((2, 6), [0, 0, 0.5, 1, 1]), ((6, 2), [1, 1, 0.5, 0, 0])])
def test_smoothstep_runs_from_the_first_edge_to_the_second(edges, expected):
    assert smoothstep_between(np.arange(0, 10, 2), edges).tolist() == expected


@given(st.floats(-100, 100))
def test_wrapping_preserves_the_direction(angle):
    wrapped_angle = wrap_angles(angle)
    assert abs(wrapped_angle) <= np.pi
    assert np.exp(1j * wrapped_angle) == pytest.approx(np.exp(1j * angle))

import numpy as np
import pytest

from piying.core.filters import compute_upper_envelope, smooth_with_odd_padding


@pytest.mark.parametrize("preserves_peaks", [False, True])
def test_smoothing_preserves_a_ramp_up_to_both_ends(preserves_peaks):
    ramp = np.arange(40)[:, None] * np.array([0.5, -2.0]) + 3
    assert smooth_with_odd_padding(ramp, 3.0, preserves_peaks) == pytest.approx(ramp)


def test_twicing_preserves_the_amplitude_of_a_slow_sine():
    sine = np.sin(np.arange(401) * np.pi / 20)
    assert smooth_with_odd_padding(sine, 3.0).max() < 0.9
    assert smooth_with_odd_padding(sine, 3.0, preserves_peaks=True).max() > 0.98


@pytest.mark.parametrize("radius", [1, 4, 15])
def test_upper_envelope_is_above_its_input_and_smoother(radius):
    values = np.random.default_rng(radius).normal(size=200)
    envelope = compute_upper_envelope(values, radius)
    assert (envelope >= values - 1e-12).all()
    assert np.abs(np.diff(envelope)).mean() < np.abs(np.diff(values)).mean() / 2

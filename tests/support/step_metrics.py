"""Independent references for the strike times and the cadence that step detection finds."""

import numpy as np

from piying.core.motion import Segment
from piying.core.sensor.animate import animate_segments
from piying.core.sensor.features import SAMPLE_RATE_HZ
from piying.core.sensor.log import SensorLog, resample_runs
from piying.core.sensor.settings import GaitSettings
from piying.models.training.imu_simulation import (
    SIMULATION_RATE_HZ,
    find_foot_strikes,
    is_held_out,
    iterate_steady_gaits,
    simulate_looped_strides,
)

LOOP_DURATION_S = 12
EDGE_MARGIN_S = 0.3  # a swing that ends nearer to either end of the loop is not measurable
CADENCE_RANGES_HZ = {"Walking": (1.3, 2.4), "Jogging": (2.1, 3.5)}
BINS_PER_HZ = 100  # of cadence
HARMONIC_COUNT = 5


def measure_strike_errors(clips, label, has_gravity=True):
    """Seconds from each foot strike of a held-out CMU subject to the nearest strike of the animated character."""
    held_out_clips = {name: clip for name, clip in clips.items() if is_held_out(clip)}
    errors_s = []
    for _, motion in iterate_steady_gaits(held_out_clips, label):
        if not (strides := simulate_looped_strides(motion, LOOP_DURATION_S, has_gravity)):
            continue
        runs = resample_runs(np.arange(len(strides.samples)) / SIMULATION_RATE_HZ, strides.samples)
        segments = [Segment(0, LOOP_DURATION_S, label)]
        animation = animate_segments(SensorLog("", runs, has_gravity), segments, GaitSettings(), None).motion
        actual_times = np.r_[find_foot_strikes(animation, 0), find_foot_strikes(animation, 1)]
        expected_times = np.r_[strides.left_strike_times, strides.right_strike_times]
        is_measurable = (expected_times > EDGE_MARGIN_S) & (expected_times < LOOP_DURATION_S - EDGE_MARGIN_S)
        expected_times = expected_times[is_measurable]
        errors_s.extend(actual_times[np.abs(actual_times - expected_times[:, None]).argmin(axis=1)] - expected_times)
    return np.array(errors_s)


def estimate_spectral_cadence(samples, label):
    """Steps per second in the steady `samples`, from the comb of stride harmonics that best fits their spectrum."""
    tapered = (samples - samples.mean(axis=0)) * np.hanning(len(samples))[:, None]
    fft_size = int(2 * BINS_PER_HZ * SAMPLE_RATE_HZ)  # the stride frequency is half the cadence
    spectrum = np.linalg.norm(np.fft.rfft(tapered, fft_size, axis=0), axis=1)
    stride_bins = np.arange(*(round(BINS_PER_HZ * cadence_hz) for cadence_hz in CADENCE_RANGES_HZ[label]))
    scores = sum(spectrum[stride_bins * harmonic] for harmonic in range(1, HARMONIC_COUNT + 1))
    return stride_bins[scores.argmax()] / BINS_PER_HZ

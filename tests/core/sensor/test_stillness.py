import numpy as np
import pytest
from logs import simulate_log_rows
from scipy.ndimage import gaussian_filter1d

from piying.core.sensor.features import STANDARD_GRAVITY
from piying.core.sensor.log import SensorLog, resample_runs
from piying.core.sensor.recognise import classify_activities
from piying.core.sensor.settings import LogSettings


def measure_label_fractions(recordings, sample_rate):
    """The fraction of the time under each label, for `recordings` [sample_count, 3] in m/s²."""
    runs = []
    for samples in recordings:
        start_s = runs[-1].end + 5 if runs else 0
        runs += resample_runs(start_s + np.arange(len(samples)) / sample_rate, samples)
    durations = {}
    for segment in classify_activities(SensorLog("log", tuple(runs), True), LogSettings()):
        durations[segment.label] = durations.get(segment.label, 0) + segment.end - segment.start
    return {label: duration / sum(durations.values()) for label, duration in durations.items()}


def compute_tilted_gravity(tilt_deg):
    return STANDARD_GRAVITY * np.array([0, np.sin(np.radians(tilt_deg)), np.cos(np.radians(tilt_deg))])


@pytest.mark.parametrize(("tilt_deg", "noise_sigma"), [(0, 0.005), (3, 0.02), (178, 0.02), (65, 0.008)])
def test_phone_on_a_desk_or_a_stand_is_unknown(tilt_deg, noise_sigma):
    samples = compute_tilted_gravity(tilt_deg) + np.random.default_rng(0).normal(0, noise_sigma, (1500, 3))
    assert measure_label_fractions([samples], 50) == {"Unknown": 1}


@pytest.mark.parametrize("tilt_deg", [0, 40, 90])
@pytest.mark.parametrize("vibration_sigma", [0.2, 0.5])
def test_phone_in_a_car_is_not_sitting_or_standing(tilt_deg, vibration_sigma):
    rng = np.random.default_rng(0)
    manoeuvres = gaussian_filter1d(rng.normal(size=(3000, 2)), 150, axis=0)
    up = compute_tilted_gravity(tilt_deg) / STANDARD_GRAVITY
    horizontal = manoeuvres / manoeuvres.std() @ np.array([(1, 0, 0), np.cross(up, (1, 0, 0))]) * 0.7
    samples = STANDARD_GRAVITY * up + horizontal + rng.normal(0, vibration_sigma, (3000, 3))
    fractions = measure_label_fractions([samples], 50)
    assert fractions.get("Unknown", 0) > 0.95


def test_pause_between_walks_is_standing():
    samples = simulate_log_rows([("Walking", 15), ("Standing", 6), ("Walking", 15)])[:, 1:]
    assert measure_label_fractions([samples], 60)["Standing"] > 0.1


@pytest.mark.parametrize(("label_index", "label"), [(2, "Sitting"), (3, "Standing")])
def test_motionsense_postures_are_not_rejected_as_unknown(shared, label_index, label):
    arrays = np.load(shared / "sensor" / "motionsense" / "total_acceleration.npz")
    samples, is_selected = arrays["acc_g_ios"].astype(float) * STANDARD_GRAVITY, arrays["label"] == label_index
    spans = zip(arrays["start"][is_selected], arrays["length"][is_selected], strict=True)
    assert measure_label_fractions([samples[start : start + count] for start, count in spans], 50)[label] > 0.95

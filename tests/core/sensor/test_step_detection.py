import numpy as np
import pytest
from analytic_gait import simulate_thigh_acceleration
from logs import LOG_RATE_HZ, create_segments, generate_steps, simulate_log_rows
from scipy.spatial.transform import Rotation
from step_metrics import estimate_spectral_cadence, measure_strike_errors

from piying.core.motion import Segment
from piying.core.sensor.gait_cycles import GAITS, load_gait_cycles
from piying.core.sensor.log import SensorLog, resample_runs
from piying.core.sensor.reader import read_log
from piying.core.sensor.step_detection import detect_steps

TOLERANCE_S = 0.06


def match_steps(steps, expected_times):
    """The step of `steps` that is nearest to each of `expected_times`, which must be consecutive steps."""
    indices = np.abs(steps.times - expected_times[:, None]).argmin(axis=1)
    assert (np.diff(indices) == 1).all()
    return steps[indices]


@pytest.mark.parametrize(
    ("label", "cadence_hz"), [("Walking", 1.5), ("Walking", 2.1), ("Jogging", 2.5), ("Jogging", 3.0)]
)
def test_strike_times_and_sides_match_an_analytic_gait_in_any_orientation(label, cadence_hz):
    rng, duration_s = np.random.default_rng(0), 20
    times = np.arange(100 * duration_s) / 100
    phases = cadence_hz * (times + 0.1 * np.sin(times / 2)) + rng.uniform(0, 2)  # the cadence varies by 5%
    samples = simulate_thigh_acceleration(label, times, phases) + rng.normal(0, 0.3, (len(times), 3))
    step_numbers = np.arange(np.ceil(phases[0]) + 1, phases[-1] - 1)
    expected_times = np.interp(step_numbers, phases, times)
    for rotation in Rotation.random(3, rng=rng).as_matrix():
        log = SensorLog("", resample_runs(times, samples @ rotation), has_gravity=True)
        actual = match_steps(detect_steps(log, [Segment(0, duration_s, label)], load_gait_cycles()), expected_times)
        assert actual.times == pytest.approx(expected_times, abs=TOLERANCE_S)
        assert (actual.is_left == (step_numbers % 2 == 1)).all()


@pytest.mark.parametrize("label", GAITS)
@pytest.mark.parametrize("speed_factor", [0.85, 1.15])
def test_strike_times_and_sides_match_a_synthesized_gait_at_another_speed(label, speed_factor):
    activities = [(label, 12)]
    rows, expected = simulate_log_rows(activities), generate_steps(activities)[1:-1]
    log = SensorLog("", resample_runs(rows[:, 0] / speed_factor, -rows[:, [3, 1, 2]]), has_gravity=True)
    steps = detect_steps(log, create_segments([(label, 12 / speed_factor)]), load_gait_cycles())
    actual = match_steps(steps, expected.times / speed_factor)
    assert actual.times == pytest.approx(expected.times / speed_factor, abs=TOLERANCE_S)
    assert (actual.is_left == expected.is_left).all()


def test_phase_tracks_a_varying_cadence_and_left_pocket_swaps_the_sides():
    activities = [("Walking", 30)]
    rows, expected = simulate_log_rows(activities), generate_steps(activities)[1:-1]
    warped_times = np.cumsum(1 + 0.15 * np.sin(rows[:, 0] / 2)) / LOG_RATE_HZ
    warped_times -= warped_times[0]
    log = SensorLog("", resample_runs(warped_times, rows[:, 1:]), has_gravity=True)
    steps = detect_steps(log, [Segment(0, 40, "walking")], load_gait_cycles(), left_pocket=True)
    expected_times = np.interp(expected.times, rows[:, 0], warped_times)
    actual = match_steps(steps, expected_times)
    assert actual.times == pytest.approx(expected_times, abs=TOLERANCE_S)
    assert (actual.is_left != expected.is_left).all()


@pytest.mark.parametrize("label", ["Walking", "Jogging"])
def test_strikes_of_held_out_subjects_are_within_60_ms(cmu, label):
    errors_s = np.abs(measure_strike_errors(cmu, label))
    assert len(errors_s) > 300
    assert errors_s.mean() < TOLERANCE_S
    assert np.mean(errors_s < TOLERANCE_S) > 0.85


@pytest.mark.parametrize(
    "file_name",
    [
        "phyphox_linear_walking_front_pocket.csv",
        "phyphox_with_g_walking.csv",
        "physicstoolbox_gforce_walking_pocket.csv",
        "physicstoolbox_linear_gyro_walking_pocket.csv",
    ],
)
def test_cadence_of_a_recorded_log_is_within_3_percent(shared, file_name):
    log = read_log(shared / "sensor" / "logs" / file_name)
    run = log.runs[-1]
    times = detect_steps(log, [Segment(run.start + 15, run.start + 35, "Walking")], load_gait_cycles()).times
    expected_cadence_hz = estimate_spectral_cadence(run.samples[300:700], "Walking")  # the same 20 s
    assert (len(times) - 1) / np.ptp(times) == pytest.approx(expected_cadence_hz, rel=0.03)

"""Time sensor logs and, with DATA, measure the accuracy of steps: `python tests/benchmarks/bench_sensor.py [DATA]`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import exit_immediately, measure_duration, measure_process

import piying
from piying.core.motion import Segment
from piying.core.sensor.gait_cycles import load_gait_cycles
from piying.core.sensor.log import SampleRun, SensorLog
from piying.core.sensor.step_detection import detect_steps
from piying.models.training.cmu import load_clips
from piying.models.training.sensor_data import load_motionsense_recordings

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from logs import MIXED_ACTIVITIES, simulate_log_rows
from step_metrics import CADENCE_RANGES_HZ, estimate_spectral_cadence, measure_strike_errors

SAMPLE_RATE_HZ = 20
ROWS_PER_MINUTE = 60 * SAMPLE_RATE_HZ
FIRST_TIMESTAMP_NS = 49e12
CADENCE_WINDOW_S = 10
CADENCE_MARGIN_S = 1.5  # the steps this near to either end of a window are ignored
LOG_MARGIN_S = 2  # the same for a log


def write_wisdm_log(path, row_count):
    accelerations = np.resize(simulate_log_rows(MIXED_ACTIVITIES)[::3, 1:], (row_count, 3))
    timestamps_ns = FIRST_TIMESTAMP_NS + np.arange(row_count) * (1e9 / SAMPLE_RATE_HZ)
    np.savetxt(path, np.c_[timestamps_ns, accelerations], "33,Walking,%.0f,%.7f,%.7f,%.7f;")
    return path


def measure_command(title, *arguments, stdin=None):
    duration_s, memory_mb = measure_process([sys.executable, "-m", "piying", *arguments], stdin)
    print(f"{title}: {duration_s:.2f} s, {memory_mb:.0f} MB", flush=True)


def measure_commands(directory):
    short_path = write_wisdm_log(directory / "short.txt", 10 * ROWS_PER_MINUTE)
    measure_command("label, 10 minutes", "label", short_path)
    with short_path.open() as log_file:
        measure_command("label -, 10 minutes", "label", "-", stdin=log_file)
    measure_command("sensor to BVH, 10 minutes", "sensor", short_path, "-o", directory / "out.bvh")
    measure_command("label, 1.1 million rows", "label", write_wisdm_log(directory / "long.txt", 1_100_000))


def measure_operator(directory):
    import bpy  # only now, since a child process inherits its parent's peak memory

    piying.register()
    for duration_min in (10, 100):
        bpy.ops.wm.read_homefile(use_empty=True)
        path = write_wisdm_log(directory / "log.txt", duration_min * ROWS_PER_MINUTE)
        measure_duration(f"operator, {duration_min} min", partial(bpy.ops.piying.import_sensor_log, filepath=str(path)))


def compute_cadence_errors(samples, label):
    """Yield, for each window, the relative error of the detected steps' cadence against the spectral estimate."""
    log = SensorLog("", (SampleRun(0, samples),), True)
    step_times = detect_steps(log, [Segment(0, log.duration, label)], load_gait_cycles()).times
    for start_s in range(LOG_MARGIN_S, int(log.duration) - CADENCE_WINDOW_S - LOG_MARGIN_S, CADENCE_WINDOW_S):
        end_s = start_s + CADENCE_WINDOW_S
        window_times = step_times[(step_times > start_s + CADENCE_MARGIN_S) & (step_times < end_s - CADENCE_MARGIN_S)]
        actual_hz = (len(window_times) - 1) / np.ptp(window_times)
        expected_hz = estimate_spectral_cadence(samples[start_s * SAMPLE_RATE_HZ : end_s * SAMPLE_RATE_HZ], label)
        yield abs(actual_hz / expected_hz - 1)


def measure_step_accuracy(data_directory):
    clips = load_clips(data_directory / "mocap" / "cmu.npz")
    recordings = load_motionsense_recordings(data_directory / "sensor")
    for label in CADENCE_RANGES_HZ:
        errors_ms = np.abs(measure_strike_errors(clips, label)) * 1000
        print(f"{label}: {len(errors_ms)} strikes, mean error {errors_ms.mean():.0f} ms,", end=" ")
        print(f"{np.mean(errors_ms < 60):.0%} within 60 ms")
        logs = [samples for _, activity, samples in recordings if activity == label]
        errors = np.array([error for samples in logs for error in compute_cadence_errors(samples, label)])
        print(
            f"  cadence of {len(errors)}: median error {np.median(errors):.1%}, {np.mean(errors < 0.03):.1%} within 3%"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_commands(Path(temporary_directory))
        measure_operator(Path(temporary_directory))
    if sys.argv[1:]:
        measure_step_accuracy(Path(sys.argv[1]))
    exit_immediately()

"""Training examples for the sensor models: from the public datasets, simulated on CMU clips, and synthetic."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from ...core.arrays import Array, compute_norms, interpolate_samples, normalize_vectors
from ...core.labels.decode import UNKNOWN
from ...core.sensor.features import SAMPLE_RATE_HZ, STANDARD_GRAVITY
from ...core.sensor.log import resample_runs
from ...core.sensor.reader import read_logs_by_person
from .cmu import Clip
from .imu_simulation import (
    GAIT_DESCRIPTION_PATTERNS,
    SENSOR_PLACEMENTS,
    SIMULATION_RATE_HZ,
    is_held_out,
    iterate_steady_gaits,
    simulate_accelerometer,
    simulate_looped_strides,
)
from .sensor_examples import (
    ACTIVITIES,
    CLASSES,
    WINDOW_SIZE,
    Examples,
    create_examples,
    extract_log_examples,
    extract_windows,
)

FOLD_COUNT = 5
MOTIONSENSE_RATE_HZ = 50.0
POCKET_LOOP_S, OTHER_LOOP_S = 10.0, 7.0  # of a simulated gait: two windows for the pocket, one for other placements
GAIT_PATTERN = r"walk|run|jog|step"
NON_GAIT_PATTERN = r"jump|hop|danc|cartwheel|flip|kick|swim|roll|crawl|squat|acrobat|breakd|gymnast|handstand"
MIN_NON_GAIT_DEVIATION = 2.5  # m/s²; a window of such a clip with a smaller standard deviation may be standing
# The kinds of synthetic Unknown signal. Those above _JUMPING, two in five, are noise alone.
_TUMBLING, _SHAKING, _JUMPING, _KIND_COUNT = 0, 1, 2, 5


def assign_folds(people: Array) -> Array:
    """The fold of each of `people`, by the number that ends the name. -1 for names without one: never tested."""
    suffixes = np.char.rpartition(people, " ")[:, 2]
    return np.array([int(suffix) % FOLD_COUNT if suffix.isdigit() else -1 for suffix in suffixes])


def load_wisdm(sensor_directory: Path) -> list[Examples]:
    arrays = dict(np.load(sensor_directory / "wisdm" / "v1.1_windows.npz"))
    parts = []
    for window, class_index, user in zip(arrays["x"], arrays["label"], arrays["user"], strict=True):
        valid_indices = np.flatnonzero(window.any(axis=1))  # `read_log` also interpolates over rows of zeros
        samples = interpolate_samples(np.arange(WINDOW_SIZE), valid_indices, window[valid_indices])
        parts.append(create_examples(samples[None], ACTIVITIES[class_index], CLASSES, f"WISDM {user}"))
    return parts


def load_wisdm_2019(sensor_directory: Path, hop: int) -> list[Examples]:
    parts = []
    for path in sorted((sensor_directory / "wisdm" / "2019").iterdir()):
        for person, log in read_logs_by_person(path).items():
            parts += extract_log_examples(log, log.activities, CLASSES, f"2019 {person}", hop)
    return parts


def load_motionsense_recordings(sensor_directory: Path) -> list[tuple[str, str, Array]]:
    """Each recording's person, label, and samples [sample_count, 3] in m/s² at SAMPLE_RATE_HZ."""
    arrays = dict(np.load(sensor_directory / "motionsense" / "total_acceleration.npz"))
    recordings = []
    for subject, class_index, start_index, sample_count in zip(
        arrays["subject"], arrays["label"], arrays["start"], arrays["length"], strict=True
    ):
        samples = arrays["acc_g_ios"][start_index:][:sample_count] * STANDARD_GRAVITY
        samples = resample_to_model_rate(samples, MOTIONSENSE_RATE_HZ)
        recordings.append((f"MotionSense {subject}", ACTIVITIES[class_index], samples))
    return recordings


def load_motionsense(sensor_directory: Path, hop: int) -> list[Examples]:
    return [
        create_examples(extract_windows(samples, hop), label, CLASSES, person)
        for person, label, samples in load_motionsense_recordings(sensor_directory)
    ]


def simulate_cmu_examples(clips: Mapping[str, Clip]) -> list[Examples]:
    """Accelerometers simulated on `clips`: walks and runs, and motions that are not gaits as Unknown."""
    clips = {name: clip for name, clip in clips.items() if not is_held_out(clip)}
    return [*_simulate_gait_examples(clips), *_simulate_non_gait_examples(clips)]


def generate_unknown_examples(example_count: int, classes: Sequence[str], seed: int = 0) -> Examples:
    """Synthetic signals that are not gaits: coloured noise, tumbling, shaking or swaying, and jumping."""
    rng = np.random.default_rng(seed)
    frequencies_hz = np.fft.rfftfreq(WINDOW_SIZE, 1 / SAMPLE_RATE_HZ)[:, None]
    times = np.arange(WINDOW_SIZE)[:, None] / SAMPLE_RATE_HZ

    def sample_log_uniform(low: float, high: float, axis_count: int = 1) -> Array:
        return np.exp(rng.uniform(np.log(low), np.log(high), (example_count, 1, axis_count)))

    def generate_noise(cutoffs_hz: Array) -> Array:
        """Low-pass filtered noise with unit standard deviation."""
        spectra = np.fft.rfft(rng.normal(size=(example_count, WINDOW_SIZE, 3)), axis=1)
        noise = np.fft.irfft(spectra / (1 + (frequencies_hz / cutoffs_hz) ** 2), axis=1)
        return noise / noise.std(axis=(1, 2), keepdims=True)

    kinds = rng.integers(_KIND_COUNT, size=(example_count, 1, 1))
    mean_up = rng.normal(size=(example_count, 1, 3))
    up_drift = generate_noise(cutoffs_hz=sample_log_uniform(0.15, 0.8)) * sample_log_uniform(0.7, 3)
    up = normalize_vectors(mean_up + (kinds == _TUMBLING) * up_drift)

    # Both frequency ranges lie outside that of any cadence.
    is_fast = rng.random((example_count, 1, 1)) < 0.7
    shaking_hz = np.where(is_fast, sample_log_uniform(4.5, 9.5), sample_log_uniform(0.25, 0.6))
    shaking_phases = rng.uniform(0, 7, (example_count, 1, 3))
    shaking = np.sin(2 * np.pi * shaking_hz * times + shaking_phases) * sample_log_uniform(1, 15, axis_count=3)

    # The ground force is a train of pulses with a mean of 1 g, and free fall between them.
    jumping_hz, pulse_exponents = sample_log_uniform(0.5, 1.3), sample_log_uniform(1.5, 5)
    pulses = np.maximum(np.sin(2 * np.pi * jumping_hz * times) + 0.2, 0) ** pulse_exponents
    jumping = STANDARD_GRAVITY * up * (pulses / pulses.mean(axis=1, keepdims=True) - 1)

    noise = generate_noise(cutoffs_hz=sample_log_uniform(0.5, 30))
    noise_sigmas = np.where(kinds > _JUMPING, sample_log_uniform(1.2, 12), sample_log_uniform(0.05, 2))  # m/s²
    acceleration = np.select([kinds == _SHAKING, kinds == _JUMPING], [shaking, jumping], 0)
    return create_examples(STANDARD_GRAVITY * up + acceleration + noise * noise_sigmas, UNKNOWN, classes, "synthetic")


def resample_to_model_rate(samples: Array, sample_rate: float) -> Array:
    (run,) = resample_runs(np.arange(len(samples)) / sample_rate, samples)
    return run.samples


def _simulate_gait_examples(clips: Mapping[str, Clip]) -> Iterator[Examples]:
    for label in GAIT_DESCRIPTION_PATTERNS:
        recordings = iterate_steady_gaits(clips, label)
        for (_, motion), has_gravity, placement in product(recordings, (True, False), SENSOR_PLACEMENTS):
            duration_s = POCKET_LOOP_S if placement == "pocket" else OTHER_LOOP_S
            if strides := simulate_looped_strides(motion, duration_s, has_gravity, placement):
                yield create_examples(_extract_simulated_windows(strides.samples), label, CLASSES, "CMU", has_gravity)


def _simulate_non_gait_examples(clips: Mapping[str, Clip]) -> Iterator[Examples]:
    for clip in clips.values():
        if re.search(GAIT_PATTERN, clip.description, re.I) or not re.search(NON_GAIT_PATTERN, clip.description, re.I):
            continue
        motion = clip.to_motion()
        for has_gravity in (True, False):
            windows = _extract_simulated_windows(simulate_accelerometer(motion, has_gravity))
            is_active = compute_norms(windows.std(axis=1)) > MIN_NON_GAIT_DEVIATION
            yield create_examples(windows[is_active], UNKNOWN, CLASSES, "CMU", has_gravity)


def _extract_simulated_windows(samples: Array) -> Array:
    return extract_windows(resample_to_model_rate(samples, SIMULATION_RATE_HZ), WINDOW_SIZE // 2)

"""Activity classification: a log's samples to labelled segments."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..arrays import Array, find_nearest_indices, find_run_boundaries, normalize_vectors
from ..errors import PiyingError
from ..labels.decode import UNKNOWN, decode_segments, merge_segments
from ..motion import Segment
from ..onnx_model import average_overlapping_windows, compute_window_starts, load_onnx_model
from ..progress import Progress, ignore_progress
from .features import SAMPLE_RATE_HZ, compute_features
from .log import SampleRun, SensorLog
from .reader import read_log
from .settings import LogSettings, format_setting_name
from .stillness import find_unworn_samples

POSTURE_LABELS = ("Sitting", "Standing")
STATIC_LABEL = "Sitting or Standing"  # replaces POSTURE_LABELS without gravity, which alone shows the thigh's tilt
NO_GRAVITY = "{} has no gravity, so Sitting and Standing cannot be told apart: log the acceleration with g."
SWITCH_PENALTY_S = 1.0  # the Viterbi cost of a label change; a confident activity must last twice this long
MIN_CONFIDENCE = 0.5
MIN_RUN_DURATION_S = 1.0  # a shorter run of samples is Unknown
WINDOW_BATCH_SIZE = 512
# Of a gait, at the step or stride period. Noise reaches about 0.09. Stairs are interrupted by landings.
MIN_AUTOCORRELATION = {"Walking": 0.22, "Jogging": 0.17, "Upstairs": 0.12, "Downstairs": 0.12}
AUTOCORRELATION_LAG_RANGE_S = (0.3, 2.4)  # from the fastest step to the slowest stride
MIN_AUTOCORRELATION_WINDOW_S, MAX_AUTOCORRELATION_WINDOW_S = 4.0, 6.4
# Over this range of angles from the phone's tilt in walking, the odds of Sitting are scaled from 1 / TILT_ODDS to
# TILT_ODDS. That changes only an uncertain prediction, since a phone can also shift in its pocket.
TILT_RANGE_DEG, TILT_ODDS = (20.0, 45.0), 10.0
WALKING_TILT_WINDOW_S = 10.0  # of walking, over which the tilt is averaged; a third of it is required
MIN_WALKING_PROBABILITY = 0.8  # for an output to contribute to that average


def label_log(
    path: Path, settings: LogSettings | None = None, progress: Progress = ignore_progress
) -> tuple[Segment, ...]:
    """Read the log at `path`, and return its activities."""
    settings = settings or LogSettings()
    return classify_activities(read_log(path, settings), settings, progress)


def classify_activities(
    log: SensorLog, settings: LogSettings, progress: Progress = ignore_progress
) -> tuple[Segment, ...]:
    """The model's segments, or with `settings.use_activity` those of the log's activity column."""
    if settings.use_activity:
        if not log.activities:
            raise PiyingError(f"{log.name} names no activities: turn off {format_setting_name('Use Activity')}.")
        if any("\N{REPLACEMENT CHARACTER}" in segment.label for segment in log.activities):
            raise PiyingError(f'{log.name} is not in the UTF-8 encoding: save it as "CSV UTF-8".')
        return log.activities
    if not log.has_gravity:
        warn_no_gravity(log.name)
    return ActivityClassifier(settings, log.has_gravity, log.name).label_runs(log, progress)


def warn_no_gravity(log_name: str) -> None:
    logging.getLogger(__name__).warning(NO_GRAVITY.format(log_name))


class ActivityClassifier:
    """A sensor model and its post-processing, configured for logs with or without gravity."""

    def __init__(self, settings: LogSettings, has_gravity: bool, log_name: str) -> None:
        self._model = load_onnx_model(settings.model_path, "sensor")
        self._has_gravity = has_gravity
        metadata = self._model.metadata
        self._window_size: int = metadata["shape"][1]
        self._stride: int = metadata["stride"]  # samples per output
        self._is_paper_model = metadata["reads"] == "raw"  # it reads raw samples, and gets no post-processing
        if self._is_paper_model and not has_gravity:
            raise PiyingError(f"{log_name} has no gravity, which the paper's model needs: use the default model.")
        labels = metadata["classes"]
        if not has_gravity and {*POSTURE_LABELS} <= {*labels}:
            labels = [STATIC_LABEL if label in POSTURE_LABELS else label for label in labels]
        self._classes = list(dict.fromkeys(labels))
        self._merge_matrix = np.array([[label == merged for merged in self._classes] for label in labels], float)

    def label_runs(self, log: SensorLog, progress: Progress = ignore_progress) -> tuple[Segment, ...]:
        """Segments that tile each of `log.runs`. The gaps between runs have none."""
        min_sample_count = MIN_RUN_DURATION_S * SAMPLE_RATE_HZ
        segments = [Segment(run.start, run.end, UNKNOWN) for run in log.runs if len(run.samples) < min_sample_count]
        if runs := [run for run in log.runs if len(run.samples) >= min_sample_count]:
            for run, probabilities in zip(runs, self._predict_probabilities(runs, progress), strict=True):
                segments += self._decode_run(run, probabilities)
        return tuple(sorted(segments, key=lambda segment: segment.start))

    def _predict_probabilities(self, runs: Sequence[SampleRun], progress: Progress) -> list[Array]:
        """[output_count, class_count] for each of `runs`. A run shorter than a window is repeated to fill it."""
        run_lengths = np.array([len(run.samples) for run in runs])
        output_counts, outputs_per_window = run_lengths // self._stride, self._window_size // self._stride
        starts_by_run = [  # in outputs
            compute_window_starts(max(output_count, outputs_per_window), outputs_per_window, outputs_per_window // 2)
            for output_count in output_counts
        ]
        samples, run_offsets = np.concatenate([run.samples for run in runs]), run_lengths.cumsum() - run_lengths
        window_starts = np.concatenate(starts_by_run) * self._stride
        run_indices = np.repeat(np.arange(len(runs)), [len(starts) for starts in starts_by_run])

        batch_outputs = []
        for start_index in range(0, len(window_starts), WINDOW_BATCH_SIZE):
            batch = slice(start_index, start_index + WINDOW_BATCH_SIZE)
            batch_runs = run_indices[batch, None]
            sample_indices = (window_starts[batch, None] + np.arange(self._window_size)) % run_lengths[batch_runs]
            windows = samples[run_offsets[batch_runs] + sample_indices]
            inputs = windows if self._is_paper_model else compute_features(windows, self._has_gravity)
            output_shape = (len(windows), outputs_per_window, len(self._classes))  # the paper's model has one output
            batch_outputs.append(np.broadcast_to(self._model(inputs) @ self._merge_matrix, output_shape))
            progress(start_index / len(window_starts))
        outputs = np.concatenate(batch_outputs)
        return [
            average_overlapping_windows(outputs[start_index:stop_index], starts)[:output_count]
            for (start_index, stop_index), starts, output_count in zip(
                pairwise(find_run_boundaries(run_indices)), starts_by_run, output_counts, strict=True
            )
        ]

    def _decode_run(self, run: SampleRun, probabilities: Array) -> tuple[Segment, ...]:
        if self._has_gravity and not self._is_paper_model:
            if {*POSTURE_LABELS, "Walking"} <= {*self._classes}:
                self._apply_tilt_prior(probabilities, run.samples)
            if UNKNOWN in self._classes:
                self._reject_unworn_postures(probabilities, run.samples)
        output_rate = SAMPLE_RATE_HZ / self._stride
        segments = decode_segments(
            probabilities, output_rate, self._classes, SWITCH_PENALTY_S, MIN_CONFIDENCE, run.start, run.end
        )
        if self._is_paper_model:
            return segments
        return merge_segments([_reject_aperiodic_gait(segment, run) for segment in segments])

    def _apply_tilt_prior(self, probabilities: Array, samples: Array) -> None:
        """Reweight Sitting against Standing in place, by the phone's angle from its tilt in the nearest walk.

        One window alone cannot distinguish sitting from standing with the phone sideways in the pocket.
        """
        sitting, standing, walking = (
            probabilities[:, self._classes.index(label)] for label in (*POSTURE_LABELS, "Walking")
        )
        filter_size = round(WALKING_TILT_WINDOW_S * SAMPLE_RATE_HZ / self._stride)
        walking_indices = np.flatnonzero(walking > MIN_WALKING_PROBABILITY)
        if len(walking_indices) < filter_size / 3:
            return
        output_count = len(probabilities)
        gravity = samples[: output_count * self._stride].reshape(output_count, -1, 3).mean(axis=1)
        walking_directions = normalize_vectors(uniform_filter1d(gravity[walking_indices], filter_size, axis=0))
        nearest_indices = find_nearest_indices(np.arange(output_count), walking_indices)
        cosines = (walking_directions[nearest_indices] * normalize_vectors(gravity)).sum(axis=1)
        angles_deg = np.degrees(np.arccos(np.abs(cosines).clip(0, 1)))

        weighted_sitting = sitting * TILT_ODDS ** np.interp(angles_deg, TILT_RANGE_DEG, (-1, 1))
        sitting_fractions, totals = weighted_sitting / (weighted_sitting + standing + 1e-12), sitting + standing
        sitting[:], standing[:] = sitting_fractions * totals, (1 - sitting_fractions) * totals

    def _reject_unworn_postures(self, probabilities: Array, samples: Array) -> None:
        """Move the probability of Sitting and Standing to Unknown where the phone is on furniture or in a vehicle."""
        posture_indices = [index for index, label in enumerate(self._classes) if label in POSTURE_LABELS]
        unknown_index = self._classes.index(UNKNOWN)
        is_gait = (probabilities[:, [*posture_indices, unknown_index]].sum(axis=1) < 0.5).repeat(self._stride)
        is_unworn = find_unworn_samples(samples[: len(is_gait)], is_gait)[:: self._stride]
        for index in posture_indices:
            probabilities[is_unworn, unknown_index] += probabilities[is_unworn, index]
            probabilities[is_unworn, index] = 0


def _reject_aperiodic_gait(segment: Segment, run: SampleRun) -> Segment:
    """Relabel a gait `segment` as Unknown if its samples are not periodic: the model can classify noise as a gait."""
    start_index, stop_index = (round((time - run.start) * SAMPLE_RATE_HZ) for time in (segment.start, segment.end))
    sample_count = stop_index - start_index
    if segment.label not in MIN_AUTOCORRELATION or sample_count < MIN_AUTOCORRELATION_WINDOW_S * SAMPLE_RATE_HZ:
        return segment
    window_size = min(sample_count, round(MAX_AUTOCORRELATION_WINDOW_S * SAMPLE_RATE_HZ))
    window_starts = start_index + compute_window_starts(sample_count, window_size, window_size)
    windows = run.samples[window_starts[:, None] + np.arange(window_size)]
    power = np.abs(np.fft.rfft(windows - windows.mean(axis=1, keepdims=True), 2 * window_size, axis=1)) ** 2
    autocorrelations = np.fft.irfft(power.sum(axis=2))
    min_lag, max_lag = (round(lag_s * SAMPLE_RATE_HZ) for lag_s in AUTOCORRELATION_LAG_RANGE_S)
    peaks = autocorrelations[:, min_lag:max_lag].max(axis=1) / (autocorrelations[:, 0] + 1e-9)
    return segment if peaks.mean() >= MIN_AUTOCORRELATION[segment.label] else replace(segment, label=UNKNOWN)

"""Labelled accelerometer windows, the unit of training data for the sensor models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ...core.arrays import Array
from ...core.labels.decode import UNKNOWN
from ...core.motion import Segment
from ...core.sensor.features import SAMPLE_RATE_HZ
from ...core.sensor.log import SensorLog
from ...core.sensor.recognise import POSTURE_LABELS

WINDOW_SIZE = 128  # samples: 6.4 s
ACTIVITIES = ("Downstairs", "Jogging", "Sitting", "Standing", "Upstairs", "Walking")
CLASSES = (*ACTIVITIES, UNKNOWN)
AMBIGUOUS_LABELS = {"Stairs": ("Downstairs", "Upstairs")}


@dataclass(frozen=True, eq=False)
class Examples:
    windows: Array  # [example_count, WINDOW_SIZE, 3], m/s² at SAMPLE_RATE_HZ
    target_mask: Array  # [example_count, class_count], bool: the classes that count as correct
    person: Array  # [example_count], str
    has_gravity: Array  # [example_count], bool
    sampling_weights: Array  # [example_count], relative

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, selection: Array) -> "Examples":
        return Examples(*(getattr(self, field.name)[selection] for field in fields(self)))

    @staticmethod
    def concatenate(parts: Sequence["Examples"]) -> "Examples":
        return Examples(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Examples)))


def create_examples(
    windows: Array, label: str, classes: Sequence[str], person: str, has_gravity: bool = True
) -> Examples:
    """`label` is one of `classes`, or a key of AMBIGUOUS_LABELS."""
    is_target, example_count = np.isin(classes, (label,) if label in classes else AMBIGUOUS_LABELS[label]), len(windows)
    return Examples(
        windows.astype(np.float32),
        target_mask=np.tile(is_target, (example_count, 1)),
        person=np.full(example_count, person),
        has_gravity=np.full(example_count, has_gravity),
        sampling_weights=np.ones(example_count),
    )


def extract_windows(samples: Array, hop: int) -> Array:
    """[window_count, WINDOW_SIZE, 3]: a window of `samples` every `hop` samples."""
    return samples[np.arange(0, len(samples) - WINDOW_SIZE + 1, hop)[:, None] + np.arange(WINDOW_SIZE)]


def extract_log_examples(
    log: SensorLog, segments: Iterable[Segment], classes: Sequence[str], person: str, hop: int
) -> list[Examples]:
    """The windows that lie within one of `segments` and within one of `log.runs`."""
    parts = []
    for segment in segments:
        for run in log.runs:
            if segment.start < run.end and run.start < segment.end:
                start_index, stop_index = (
                    max(0, round((time - run.start) * SAMPLE_RATE_HZ)) for time in (segment.start, segment.end)
                )
                windows = extract_windows(run.samples[start_index:stop_index], hop)
                parts.append(create_examples(windows, segment.label, classes, person, log.has_gravity))
    return parts


def assign_sampling_weights(parts: Sequence[Examples], batch_fraction: float, class_balance: float = 0.3) -> Examples:
    """Concatenate `parts`, with weights that sum to `batch_fraction`.

    A `class_balance` of 1 samples all classes equally often, and 0 samples all examples equally often.
    """
    examples = Examples.concatenate(parts)
    class_indices = examples.target_mask.argmax(axis=1)
    weights = np.bincount(class_indices)[class_indices] ** -class_balance
    return replace(examples, sampling_weights=weights * batch_fraction / weights.sum())


def merge_posture_targets(target_mask: Array, classes: Sequence[str]) -> Array:
    """Accept both Sitting and Standing wherever `target_mask` [..., class_count] accepts either."""
    is_posture = np.isin(classes, POSTURE_LABELS)
    return target_mask | ((target_mask & is_posture).any(axis=-1, keepdims=True) & is_posture)

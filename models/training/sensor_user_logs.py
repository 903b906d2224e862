"""Trains a sensor model on a user's labelled logs, for `piying train`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import PiyingError
from ...core.labels.decode import UNKNOWN
from ...core.labels.files import read_labels
from ...core.motion import Segment
from ...core.progress import Progress, ignore_progress
from ...core.sensor.detection import has_log_content
from ...core.sensor.features import SAMPLE_RATE_HZ, compute_features
from ...core.sensor.log import SensorLog
from ...core.sensor.reader import read_logs_by_person
from ...core.sensor.settings import LOG_SUFFIXES, LogSettings
from .lstm import SequenceLabeller, predict_probabilities
from .sensor_data import generate_unknown_examples
from .sensor_examples import (
    AMBIGUOUS_LABELS,
    CLASSES,
    WINDOW_SIZE,
    Examples,
    assign_sampling_weights,
    extract_log_examples,
)
from .sensor_network import export_network, train_network
from .sensor_paper import PAPER_WINDOW_SIZE, export_paper_model, train_paper_model

WINDOW_HOP = 20  # samples between windows, as in the paper
WINDOWS_PER_TRAINING_STEP = 4  # sets the default step count, about 24 epochs, within the following range
MIN_TRAINING_STEP_COUNT, MAX_TRAINING_STEP_COUNT = 600, 8000
VALIDATION_FRACTION = 0.15  # of the people, or else of each class's windows
MIN_PERSON_COUNT = 5  # to validate on held-out people
CLASS_BALANCE = 0.5  # see `assign_sampling_weights`
UNKNOWN_EXAMPLE_COUNT, UNKNOWN_FRACTION = 1000, 0.06  # synthetic examples, and their fraction of each batch


class _LabelledLog(NamedTuple):
    person: str
    log: SensorLog
    segments: Sequence[Segment]


def train_on_logs(
    paths: Sequence[Path],
    output_path: Path,
    settings: LogSettings,
    use_paper_model: bool = False,
    step_count: int | None = None,
    progress: Progress = ignore_progress,
) -> str:
    """Train on the logs at `paths`, write the model to `output_path`, and return a summary of its validation."""
    examples, classes = _extract_examples(list(_read_labelled_logs(paths, settings)))
    activities = classes[:-1]
    is_validation, validation_description = _select_validation_windows(examples)
    training, validation = examples[~is_validation], examples[is_validation]
    if use_paper_model:
        if not examples.has_gravity.all():
            raise PiyingError("The paper's model needs gravity in every log: train the default model.")
        training = training[training.target_mask[:, :-1].sum(axis=1) == 1]  # it has no Unknown or ambiguous labels
        windows, target_mask = training.windows[:, :PAPER_WINDOW_SIZE], training.target_mask[:, :-1]
        model, _ = train_paper_model(windows, target_mask, step_count, progress)
        export_paper_model(model, activities, output_path)
        inputs = validation.windows[:, :PAPER_WINDOW_SIZE]
    else:
        model = _train_default_model(training, classes, step_count, progress)
        export_network(model, classes, output_path)
        with_gravity, without_gravity = (
            compute_features(validation.windows, True),
            compute_features(validation.windows, False),
        )
        inputs = np.where(validation.has_gravity[:, None, None], with_gravity, without_gravity)

    summary = f"{output_path.name} classifies {', '.join(activities)}."
    if not len(validation):
        return f"{summary} The logs are too short for validation."
    predictions = predict_probabilities(model, inputs).mean(axis=1).argmax(axis=1)
    accuracy = validation.target_mask[np.arange(len(validation)), predictions].mean()
    return f"{summary} Its accuracy is {accuracy:.1%} on {len(validation)} windows from {validation_description}."


def _train_default_model(
    examples: Examples, classes: Sequence[str], step_count: int | None, progress: Progress
) -> SequenceLabeller:
    unknown = assign_sampling_weights([generate_unknown_examples(UNKNOWN_EXAMPLE_COUNT, classes)], UNKNOWN_FRACTION)
    recorded = assign_sampling_weights([examples], 1 - UNKNOWN_FRACTION, CLASS_BALANCE)
    step_count = step_count or int(
        np.clip(len(examples) // WINDOWS_PER_TRAINING_STEP, MIN_TRAINING_STEP_COUNT, MAX_TRAINING_STEP_COUNT)
    )
    return train_network(Examples.concatenate([recorded, unknown]), classes, step_count, progress=progress)


def _read_labelled_logs(paths: Sequence[Path], settings: LogSettings) -> Iterator[_LabelledLog]:
    """Labels come from a JSON file beside the log, else from its activity column, else from its directory's name."""
    for path in paths:
        for log_path in _find_log_paths(path):
            labels_path = log_path.with_suffix(".json")
            for person, log in read_logs_by_person(log_path, settings).items():
                if log_path.suffix.lower() != ".json" and labels_path.is_file():
                    yield _LabelledLog(person, log, read_labels(labels_path))
                elif log.activities:
                    yield _LabelledLog(person, log, log.activities)
                elif log_path != path:
                    yield _LabelledLog(person, log, [Segment(0, log.duration, log_path.resolve().parent.name)])
                else:
                    raise PiyingError(
                        f"{log_path.name} has no labels: give it an activity column, put {labels_path.name} beside it,"
                        " or pass a directory with a subdirectory of logs for each activity."
                    )


def _find_log_paths(path: Path) -> list[Path]:
    """`path` itself, or the logs below it. A Sensor Logger export, a directory of several files, is one log."""
    if not path.is_dir():
        return [path]
    file_paths = [file_path for file_path in sorted(path.rglob("[!.]*")) if has_log_content(file_path)]
    if not file_paths:
        raise PiyingError(f"{path} holds no logs ({', '.join(LOG_SUFFIXES)}).")
    export_directories = {file_path.parent for file_path in file_paths if file_path.name == "Accelerometer.csv"}
    single_files = [file_path for file_path in file_paths if file_path.parent not in export_directories]
    return single_files + sorted(export_directories)


def _extract_examples(labelled_logs: Sequence[_LabelledLog]) -> tuple[Examples, list[str]]:
    """The examples, and the classes with Unknown last. Labels that differ only in letter case are one class."""
    canonical_labels = {label.lower(): label for label in CLASSES}
    labels = {
        canonical_labels.setdefault(segment.label.lower(), segment.label)
        for labelled_log in labelled_logs
        for segment in labelled_log.segments
    }
    ambiguous_labels = {label for label, alternatives in AMBIGUOUS_LABELS.items() if {*alternatives} <= labels}
    activities = sorted(labels - ambiguous_labels - {UNKNOWN})
    if len(activities) < 2:
        raise PiyingError(
            f"The logs name only {', '.join(activities) or UNKNOWN}: a model needs two activities or more."
        )
    classes, parts = [*activities, UNKNOWN], []
    for person, log, segments in labelled_logs:
        segments = [replace(segment, label=canonical_labels[segment.label.lower()]) for segment in segments]
        parts += extract_log_examples(log, segments, classes, person, WINDOW_HOP)
    for class_index, label in enumerate(activities):
        if not any(part.target_mask[:, class_index].any() for part in parts):
            window_s = WINDOW_SIZE / SAMPLE_RATE_HZ
            raise PiyingError(f"{label} never lasts {window_s:g} s without a gap, the length of a training window.")
    return Examples.concatenate(parts), classes


def _select_validation_windows(examples: Examples) -> tuple[Array, str]:
    """A mask of the validation examples, and their description. Every class keeps examples for training."""
    people = np.unique(examples.person)
    if len(people) >= MIN_PERSON_COUNT:
        held_out_people = np.random.default_rng(0).permutation(people)[: round(VALIDATION_FRACTION * len(people))]
        is_validation = np.isin(examples.person, held_out_people)
        if examples.target_mask[~is_validation, :-1].any(axis=0).all():
            return is_validation, f"{len(held_out_people)} of the people, on whom it was not trained"
    is_validation = np.zeros(len(examples), bool)
    for is_target in examples.target_mask.T:
        indices = np.flatnonzero(is_target)
        is_validation[indices[len(indices) - int(VALIDATION_FRACTION * len(indices)) :]] = True
    return is_validation, "the end of each activity; expect less on other people"

"""Trains and evaluates the default sensor model: `python -m piying.models.training.sensor DATA WORK`.

DATA contains sensor/ and mocap/cmu.npz. Each fold's model is saved in WORK, so an interrupted run can resume.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ...core.arrays import Array
from ...core.onnx_model import OnnxModel, load_onnx_model
from ...core.sensor.features import compute_features
from ...core.sensor.settings import BUILT_IN_MODELS
from .cmu import load_clips
from .sensor_data import (
    FOLD_COUNT,
    assign_folds,
    generate_unknown_examples,
    load_motionsense,
    load_wisdm,
    load_wisdm_2019,
    simulate_cmu_examples,
)
from .sensor_examples import ACTIVITIES, CLASSES, WINDOW_SIZE, Examples, assign_sampling_weights, merge_posture_targets
from .sensor_network import export_network, train_network

TRAINING_STEP_COUNT = 8000
UNKNOWN_EXAMPLE_COUNT = 4000
ORIENTATION_SIGNS = {
    "as recorded": (1, 1, 1),
    "upside down": (-1, -1, 1),
    "back to front": (-1, 1, -1),
    "iOS signs": (-1, -1, -1),
}


def load_training_set(data_directory: Path) -> Examples:
    sensor_directory, hop = data_directory / "sensor", WINDOW_SIZE // 2
    sources = [  # each with its fraction of a batch
        (load_wisdm(sensor_directory), 0.49),
        (load_motionsense(sensor_directory, hop), 0.3),
        (load_wisdm_2019(sensor_directory, hop), 0.1),
        (simulate_cmu_examples(load_clips(data_directory / "mocap" / "cmu.npz")), 0.07),
        ([generate_unknown_examples(UNKNOWN_EXAMPLE_COUNT, CLASSES)], 0.04),
    ]
    return Examples.concatenate([assign_sampling_weights(parts, batch_fraction) for parts, batch_fraction in sources])


def print_fold_accuracies(data_directory: Path, model_paths: Sequence[Path]) -> None:
    """Print the cross-validated accuracy on each dataset's non-overlapping windows. Each fold has one model."""
    sensor_directory = data_directory / "sensor"
    datasets = {
        "WISDM": load_wisdm(sensor_directory),
        "MotionSense": load_motionsense(sensor_directory, WINDOW_SIZE),
        "WISDM 2019": load_wisdm_2019(sensor_directory, WINDOW_SIZE),
    }
    for dataset_name, parts in datasets.items():
        examples, fold_results = Examples.concatenate(parts), defaultdict(list)
        for fold_index, model_path in enumerate(model_paths):
            test_examples = examples[assign_folds(examples.person) == fold_index]
            for condition, is_correct in _evaluate_model(load_onnx_model(model_path, "sensor"), test_examples).items():
                fold_results[condition].append(is_correct)
        fold_accuracies = (f"{is_correct.mean():.1%}" for is_correct in fold_results["as recorded"])
        print(f"{dataset_name}, {len(examples)} windows; folds", *fold_accuracies)
        for condition, results in fold_results.items():
            print(f"  {condition}: {np.concatenate(results).mean():.2%}")


def _evaluate_model(model: OnnxModel, examples: Examples) -> dict[str, Array]:
    """Whether each prediction is correct: in each orientation, without gravity, and for each activity's windows."""

    def check_predictions(windows: Array, target_mask: Array, has_gravity: bool) -> Array:
        predictions = model(compute_features(windows, has_gravity)).mean(axis=1).argmax(axis=1)
        return target_mask[np.arange(len(predictions)), predictions]

    results = {
        orientation: check_predictions(examples.windows * np.array(signs, np.float32), examples.target_mask, True)
        for orientation, signs in ORIENTATION_SIGNS.items()
    }
    merged_targets = merge_posture_targets(examples.target_mask, CLASSES)
    results["mean removed"] = check_predictions(examples.windows, merged_targets, has_gravity=False)
    for class_index, label in enumerate(ACTIVITIES):
        results[label] = results["as recorded"][examples.target_mask[:, class_index]]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model_paths = [arguments.work_directory / f"fold{fold_index}.onnx" for fold_index in range(FOLD_COUNT)]
    examples = load_training_set(arguments.data_directory)
    for fold_index, model_path in enumerate(model_paths):
        if not model_path.exists():
            training_examples = examples[assign_folds(examples.person) != fold_index]
            export_network(train_network(training_examples, CLASSES, TRAINING_STEP_COUNT), CLASSES, model_path)
    print_fold_accuracies(arguments.data_directory, model_paths)
    export_network(train_network(examples, CLASSES, TRAINING_STEP_COUNT), CLASSES, BUILT_IN_MODELS["default"])


if __name__ == "__main__":
    main()

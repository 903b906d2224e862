"""Train the action and fight classifiers on the CMU clips. With --folds, first cross-validate them by person."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from ....core.files import MODEL_DIRECTORY
from ....core.labels.recognise import ACTION_MODEL_KIND, ACTION_MODEL_PATH, FIGHT_MODEL_KIND, FIGHT_MODEL_PATH
from ....core.onnx_model import load_onnx_model
from .augment import add_capture_noise
from .classifier import train_action_classifier
from .data import Excerpt, LabelledClip, generate_synthetic_excerpts, load_labelled_clips, sample_recorded_excerpts
from .fight_classifier import train_fight_classifier
from .metrics import Classifiers, LabelMetrics, predict_label_indices

RECORDED_EXCERPT_COUNT = 26_500
SYNTHETIC_EXCERPT_COUNT = 9000


def train_classifiers(excerpts: list[Excerpt], output_directory: Path) -> Classifiers:
    action_path, fight_path = output_directory / ACTION_MODEL_PATH.name, output_directory / FIGHT_MODEL_PATH.name
    train_action_classifier(excerpts, action_path)
    train_fight_classifier(excerpts, fight_path)
    return load_onnx_model(action_path, ACTION_MODEL_KIND), load_onnx_model(fight_path, FIGHT_MODEL_KIND)


def cross_validate(clips: list[LabelledClip], excerpts: list[Excerpt], fold_count: int) -> None:
    person_ids = sorted({clip.person_id for clip in clips})
    add_noise = partial(add_capture_noise, rng=np.random.default_rng(1))
    clean_metrics, noisy_metrics = LabelMetrics(), LabelMetrics()
    for fold_index in range(fold_count):
        held_out_ids = set(person_ids[fold_index::fold_count])
        training_excerpts = [excerpt for excerpt in excerpts if excerpt.person_ids.isdisjoint(held_out_ids)]
        with tempfile.TemporaryDirectory() as temporary_directory:
            classifiers = train_classifiers(training_excerpts, Path(temporary_directory))
        for clip in clips:
            if clip.person_id in held_out_ids:
                clean_metrics.add_predictions(clip, predict_label_indices(clip.motion, classifiers))
                noisy_metrics.add_predictions(clip, predict_label_indices(add_noise(clip.motion), classifiers))
    print(f"As recorded\n{clean_metrics.format_table()}\n\nWith capture noise\n{noisy_metrics.format_table()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains mocap/cmu.npz")
    parser.add_argument("--folds", type=int, default=0, help="the number of cross-validation folds")
    parser.add_argument("-o", "--output", type=Path, default=MODEL_DIRECTORY, help="the directory for both models")
    arguments = parser.parse_args()
    clips, rng = load_labelled_clips(arguments.data / "mocap" / "cmu.npz"), np.random.default_rng(2)
    excerpts = sample_recorded_excerpts(clips, RECORDED_EXCERPT_COUNT, rng)
    excerpts += generate_synthetic_excerpts(clips, SYNTHETIC_EXCERPT_COUNT, rng)
    if arguments.folds:
        cross_validate(clips, excerpts, arguments.folds)
    train_classifiers(excerpts, arguments.output)


if __name__ == "__main__":
    main()

"""Trains and evaluates the paper's LSTM: `python -m piying.models.training.sensor_paper DATA PICTURE`."""

import argparse
import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ...core.arrays import Array
from ...core.progress import Progress, ignore_progress
from ...core.sensor.features import STANDARD_GRAVITY
from ...core.sensor.settings import BUILT_IN_MODELS
from .lstm import MAX_GRADIENT_NORM, export_classifier, predict_probabilities
from .sensor_data import assign_folds, load_wisdm
from .sensor_examples import ACTIVITIES, WINDOW_SIZE, Examples
from .sensor_network import EXPORT_BATCH_SIZE

PAPER_WINDOW_SIZE, HIDDEN_SIZE, DROPOUT = 90, 32, 0.2
EARLY_STOPPING_EPOCHS, MIN_ACCURACY_GAIN = 10, 0.001  # stop after this many epochs without this gain in validation

# The paper does not specify these.
BATCH_SIZE, LEARNING_RATE, MAX_EPOCH_COUNT = 128, 5e-3, 100
INITIAL_WEIGHT_SIGMA = 0.15  # of a normal distribution that is truncated at two sigmas
INPUT_SCALE = 2 / STANDARD_GRAVITY  # gives inputs of about unit variance
VALIDATION_FRACTION, TEST_FRACTION = 0.1, 0.2
MIN_BATCHES_PER_EPOCH = 20  # a small training set is repeated, or early stopping would precede any learning
OUTPUT_STRIDE = PAPER_WINDOW_SIZE // 6  # samples per label, when a log is classified
CROPS_PER_WINDOW = 3  # these overlap, as do the paper's 54,906 windows, which start every 20 samples


class PaperLstm(nn.Module):
    """Maps [batch_size, PAPER_WINDOW_SIZE, 3] in m/s² to logits [batch_size, 1, class_count]."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.first_lstm = nn.LSTM(3, HIDDEN_SIZE)
        self.second_lstm = nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE)
        self.dense = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.output = nn.Linear(HIDDEN_SIZE, class_count)
        self.dropout = nn.Dropout(DROPOUT)
        weight_limit = 2 * INITIAL_WEIGHT_SIGMA
        for name, parameter in self.named_parameters():
            if "weight" in name:
                nn.init.trunc_normal_(parameter, std=INITIAL_WEIGHT_SIGMA, a=-weight_limit, b=weight_limit)
            else:
                nn.init.zeros_(parameter)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        hidden_states, _ = self.first_lstm(windows.transpose(0, 1) * INPUT_SCALE)
        hidden_states, _ = self.second_lstm(self.dropout(hidden_states))
        final_state = self.dropout(hidden_states[PAPER_WINDOW_SIZE - 1 :].transpose(0, 1))
        return self.output(self.dropout(self.dense(final_state).relu()))


def train_paper_model(
    windows: Array, target_mask: Array, max_step_count: int | None = None, progress: Progress = ignore_progress
) -> tuple[PaperLstm, Array]:
    """The model of the best epoch, and the training and validation accuracy of each epoch [epoch_count, 2]."""
    torch.manual_seed(0)
    model, labels = PaperLstm(target_mask.shape[1]), target_mask.argmax(axis=1)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    validation_count = max(1, int(VALIDATION_FRACTION * len(labels)))
    validation_indices, training_indices = np.split(torch.randperm(len(labels)).numpy(), [validation_count])
    training_indices = np.resize(training_indices, max(len(training_indices), MIN_BATCHES_PER_EPOCH * BATCH_SIZE))
    inputs, targets = torch.tensor(windows[training_indices]), torch.tensor(labels[training_indices])
    epoch_count = max(1, max_step_count * BATCH_SIZE // len(training_indices)) if max_step_count else MAX_EPOCH_COUNT

    history, best_model, best_accuracy, last_gain_epoch = [], model, -1.0, 0
    for epoch in range(epoch_count):
        training_accuracy = _train_epoch(model, optimizer, inputs, targets)
        validation_accuracy = _measure_accuracy(model, windows[validation_indices], labels[validation_indices])
        history.append((training_accuracy, validation_accuracy))
        if validation_accuracy >= best_accuracy + MIN_ACCURACY_GAIN:
            last_gain_epoch = epoch
        if validation_accuracy >= best_accuracy:  # at equal accuracy, the later model is the more confident
            best_model, best_accuracy = copy.deepcopy(model), validation_accuracy
        if epoch - last_gain_epoch >= EARLY_STOPPING_EPOCHS:
            break
        progress((epoch + 1) / epoch_count)
    return best_model, np.array(history)


def export_paper_model(model: nn.Module, classes: Sequence[str], path: Path) -> None:
    input_shape = (EXPORT_BATCH_SIZE, PAPER_WINDOW_SIZE, 3)
    export_classifier(model, path, input_shape, "sensor", classes=list(classes), reads="raw", stride=OUTPUT_STRIDE)


def _train_epoch(
    model: nn.Module, optimizer: torch.optim.Optimizer, inputs: torch.Tensor, targets: torch.Tensor
) -> float:
    """Train on all `inputs` once, in random order, and return the accuracy under dropout."""
    model.train()
    correct_count = 0
    for batch_indices in torch.randperm(len(inputs)).split(BATCH_SIZE):
        logits = model(inputs[batch_indices])[:, 0]
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, targets[batch_indices]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        correct_count += int((logits.argmax(1) == targets[batch_indices]).sum())
    return correct_count / len(inputs)


def _predict_labels(model: nn.Module, windows: Array) -> Array:
    return predict_probabilities(model, windows)[:, 0].argmax(axis=1)


def _measure_accuracy(model: nn.Module, windows: Array, labels: Array) -> float:
    return float(np.mean(_predict_labels(model, windows) == labels))


def _plot_results(history: Array, confusion_matrix: Array, image_path: Path) -> None:
    from matplotlib.figure import Figure

    figure, class_count = Figure((14, 4.2), layout="constrained"), len(ACTIVITIES)
    history_axes, accuracy_axes, matrix_axes = figure.subplots(1, 3)
    history_axes.plot(np.arange(len(history)) + 1, 100 * history, label=["training, with dropout", "validation"])
    history_axes.set(title="Training", xlabel="epoch", ylabel="accuracy, %")
    history_axes.legend()

    row_fractions = confusion_matrix / confusion_matrix.sum(axis=1, keepdims=True)
    accuracies = np.r_[row_fractions.diagonal(), confusion_matrix.trace() / confusion_matrix.sum()]
    bars = accuracy_axes.barh([*ACTIVITIES, "All"], 100 * accuracies)
    accuracy_axes.bar_label(bars, fmt="%.1f", label_type="center", color="white")
    accuracy_axes.set(title="Test accuracy, %", ylim=(class_count + 0.6, -0.6))

    matrix_axes.imshow(row_fractions, cmap="Blues")
    matrix_axes.set_xticks(range(class_count), ACTIVITIES, rotation=30, ha="right")
    matrix_axes.set(title="Test windows: true (rows) and predicted", yticks=range(class_count), yticklabels=ACTIVITIES)
    for (row, column), count in np.ndenumerate(confusion_matrix):
        matrix_axes.text(column, row, count, ha="center", va="center", color="white" if row == column else "black")
    figure.savefig(image_path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("image_path", type=Path, metavar="PICTURE")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    examples = Examples.concatenate(load_wisdm(arguments.data_directory / "sensor"))
    start_indices = np.linspace(0, WINDOW_SIZE - PAPER_WINDOW_SIZE, CROPS_PER_WINDOW).astype(int)
    windows = np.concatenate([examples.windows[:, index : index + PAPER_WINDOW_SIZE] for index in start_indices])
    target_mask = np.tile(examples.target_mask[:, : len(ACTIVITIES)], (CROPS_PER_WINDOW, 1))
    labels = target_mask.argmax(axis=1)

    is_test = np.random.default_rng(0).random(len(labels)) < TEST_FRACTION
    model, history = train_paper_model(windows[~is_test], target_mask[~is_test])
    confusion_matrix = np.zeros((len(ACTIVITIES), len(ACTIVITIES)), int)
    np.add.at(confusion_matrix, (labels[is_test], _predict_labels(model, windows[is_test])), 1)
    accuracy = confusion_matrix.trace() / confusion_matrix.sum()
    print(f"Random split: {accuracy:.2%} of {is_test.sum()} windows, {len(history)} epochs")
    print(f"  upside down: {_measure_accuracy(model, windows[is_test] * (-1, -1, 1), labels[is_test]):.2%}")
    export_paper_model(model, ACTIVITIES, BUILT_IN_MODELS["paper"])
    _plot_results(history, confusion_matrix, arguments.image_path)

    is_test = np.tile(assign_folds(examples.person) == 0, CROPS_PER_WINDOW)
    model, history = train_paper_model(windows[~is_test], target_mask[~is_test])
    print(f"Unseen people: {_measure_accuracy(model, windows[is_test], labels[is_test]):.2%}, {len(history)} epochs")


if __name__ == "__main__":
    main()

"""Training of the action classifier, an LSTM. It labels fights Unknown: the fight classifier detects them."""

from pathlib import Path

import numpy as np
import torch

from ....core.labels.recognise import ACTION_MODEL_KIND
from ..lstm import Batch, SequenceLabeller, export_classifier, train_model
from .data import SYNTHETIC_LABEL, Excerpt, sample_windows
from .rules import LEARNED_LABELS

WINDOW_FRAME_COUNT = 96
OUTPUT_STRIDE = 2  # input frames per prediction
BATCH_SIZE = 64
STEP_COUNT = 3000
CLASSES = [label for label in LEARNED_LABELS if label != "Fight"]
# The fraction of the excerpts that is trained on, by sampled label. A few fights keep them from being called walks.
KEEP_PROBABILITIES = {SYNTHETIC_LABEL: 0, "Fight": 0.2}
_LABEL_TO_CLASS = np.array(
    [[name == label.replace("Fight", "Unknown") for name in CLASSES] for label in LEARNED_LABELS]
)


def train_action_classifier(excerpts: list[Excerpt], output_path: Path, step_count: int = STEP_COUNT) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    sequences = [
        (excerpt.action_features, excerpt.targets @ _LABEL_TO_CLASS)
        for excerpt in excerpts
        if rng.random() < KEEP_PROBABILITIES.get(excerpt.sampled_label, 1)
    ]
    channel_count = excerpts[0].action_features.shape[1]

    def sample_batch() -> Batch:
        batch_sequences = [sequences[index] for index in rng.integers(len(sequences), size=BATCH_SIZE)]
        windows, targets = sample_windows(batch_sequences, WINDOW_FRAME_COUNT, rng)
        return windows, targets[:, ::OUTPUT_STRIDE]

    model = SequenceLabeller(channel_count, len(CLASSES), ((96, OUTPUT_STRIDE), (96, 1)), hidden_size=64)
    train_model(model, sample_batch, step_count)
    input_shape = (2, WINDOW_FRAME_COUNT, channel_count)
    export_classifier(model, output_path, input_shape, ACTION_MODEL_KIND, classes=CLASSES, stride=OUTPUT_STRIDE)

"""The fight classifier and its training. It is an ensemble of small networks, because few subjects fight."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ....core.arrays import Array
from ....core.labels.recognise import FIGHT_MODEL_KIND
from ..lstm import Batch, create_convolution_block, export_classifier, predict_probabilities, train_model
from .data import SYNTHETIC_LABEL, Excerpt, LabelledSequence, sample_windows
from .rules import LEARNED_LABELS

WINDOW_FRAME_COUNT = 128
OUTPUT_STRIDE = 4  # input frames per prediction
BATCH_SIZE = 64
MEMBER_COUNT = 4
HIDDEN_SIZE = 48
STEP_COUNT = 1200  # per member
MEAN_POOL_SIZE, MAX_POOL_SIZE = 25, 13  # in output steps: about 4 s and 2 s
INPUT_CHANNEL_DROPOUT = 0.1
HARD_NEGATIVE_WEIGHT = 0.3  # the mean sampling weight that a member's false positives add; the initial mean is 1
MINING_BATCH_COUNT = 40  # limits the memory of hard negative mining
# The fraction of the training windows, by (is recorded, contains a fight).
GROUP_FRACTIONS = {(False, True): 0.2, (False, False): 0.06, (True, True): 0.12, (True, False): 0.62}
OTHER_CLASS, FIGHT_CLASS = 0, 1


class EnsembleMember(nn.Module):
    """Maps features [batch, frames, channels] to logits [batch, frames / OUTPUT_STRIDE, (other, fight)]."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.input_dropout = nn.Dropout2d(INPUT_CHANNEL_DROPOUT)
        self.convolutions = nn.Sequential(
            create_convolution_block(channel_count, HIDDEN_SIZE, 2),
            create_convolution_block(HIDDEN_SIZE, HIDDEN_SIZE, 2),
            create_convolution_block(HIDDEN_SIZE, HIDDEN_SIZE, 1),
        )
        self.head = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(3 * HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, 2)
        )

    def forward(self, windows: Tensor) -> Tensor:
        features = self.convolutions(self.input_dropout(windows.unsqueeze(1).permute(0, 3, 1, 2)))
        means = functional.avg_pool2d(
            features, (1, MEAN_POOL_SIZE), 1, (0, MEAN_POOL_SIZE // 2), count_include_pad=False
        )
        maxima = functional.max_pool2d(features, (1, MAX_POOL_SIZE), 1, (0, MAX_POOL_SIZE // 2))
        return self.head(torch.cat([features, means, maxima], dim=1).squeeze(2).transpose(1, 2))


class Ensemble(nn.Module):
    """Averages the members' logits over the motion and its mirror image, which swaps the halves of the channels."""

    def __init__(self, members: list[EnsembleMember], channel_count: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.channels_per_side = channel_count // 2

    def forward(self, windows: Tensor) -> Tensor:
        mirrored = torch.cat([windows[..., self.channels_per_side :], windows[..., : self.channels_per_side]], dim=-1)
        logits = [member(inputs) for member in self.members for inputs in (windows, mirrored)]
        return sum(logits[1:], logits[0]) / len(logits)


def train_fight_classifier(excerpts: list[Excerpt], output_path: Path, step_count: int = STEP_COUNT) -> None:
    """Train the members in sequence. Each oversamples the false positives of those before it."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    channel_count = excerpts[0].fight_features.shape[1]
    sequences = [_create_binary_sequence(excerpt) for excerpt in excerpts]
    is_recorded = [excerpt.sampled_label != SYNTHETIC_LABEL for excerpt in excerpts]
    has_fight = [not targets[:, OTHER_CLASS].all() for _, targets in sequences]
    group_masks = {group: (np.c_[is_recorded, has_fight] == group).all(axis=1) for group in GROUP_FRACTIONS}
    negative_indices = np.flatnonzero(group_masks[True, False])
    # The negatives that resemble fights have fast hands.
    negative_weights = np.array([excerpts[index].mean_hand_speed for index in negative_indices]) ** 1.5 + 0.1
    weights = np.ones(len(excerpts))
    weights[negative_indices] = negative_weights / negative_weights.mean()

    def create_batch(indices: Array) -> Batch:
        windows, targets = sample_windows([sequences[index] for index in indices], WINDOW_FRAME_COUNT, rng)
        return windows, targets[:, ::OUTPUT_STRIDE]

    def sample_batch(cumulative_probabilities: Array) -> Batch:
        return create_batch(np.searchsorted(cumulative_probabilities, rng.random(BATCH_SIZE)))

    members = []
    for _ in range(MEMBER_COUNT):
        group_weights = [weights * mask for mask in group_masks.values()]
        probabilities = np.array([*GROUP_FRACTIONS.values()]) @ [row / row.sum() for row in group_weights]
        member = EnsembleMember(channel_count)
        train_model(member, partial(sample_batch, probabilities.cumsum() / probabilities.sum()), step_count)
        members.append(member)
        negative_batches = map(create_batch, np.array_split(negative_indices, MINING_BATCH_COUNT))
        scores = np.concatenate([_score_false_positives(member, batch) for batch in negative_batches])
        weights[negative_indices] += HARD_NEGATIVE_WEIGHT * scores / scores.mean()
    input_shape = (2, WINDOW_FRAME_COUNT, channel_count)
    export_classifier(
        Ensemble(members, channel_count), output_path, input_shape, FIGHT_MODEL_KIND, stride=OUTPUT_STRIDE
    )


def _create_binary_sequence(excerpt: Excerpt) -> LabelledSequence:
    is_fight_label = np.array(LEARNED_LABELS) == "Fight"
    targets = np.c_[excerpt.targets[:, ~is_fight_label].any(axis=1), excerpt.targets[:, is_fight_label]]
    return excerpt.fight_features, targets


def _score_false_positives(member: EnsembleMember, batch: Batch) -> Array:
    """Return each window's mean squared fight probability, counting only the steps where Fight is not valid."""
    windows, targets = batch
    return (predict_probabilities(member, windows)[..., FIGHT_CLASS] ** 2 * ~targets[..., FIGHT_CLASS]).mean(axis=1)

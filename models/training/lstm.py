"""The convolutional LSTM that labels sequences, its training loop, and its export for `core.onnx_model`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ...core.arrays import Array
from ...core.progress import Progress, ignore_progress
from .onnx_export import export_onnx_model

# Inputs [batch_size, sample_count, channel_count], and a target mask [batch_size, output_count or 1, class_count].
# An output is correct if it is any class that is True in the mask, so a row of all True is unlabelled.
Batch = tuple[Array, Array]
KERNEL_SIZE = 5
LABEL_SMOOTHING = 0.05  # limits overconfidence
WARMUP_FRACTION = 0.15  # of the training steps
MAX_GRADIENT_NORM = 1.0
MASKED_LOG_PROBABILITY = -1e4  # effectively minus infinity, with a finite gradient
INFERENCE_BATCH_SIZE = 256


def create_convolution_block(input_channel_count: int, output_channel_count: int, stride: int) -> nn.Sequential:
    """A temporal convolution on [batch_size, channel_count, 1, sample_count], a fast layout in torch and OpenCV."""
    convolution = nn.Conv2d(
        input_channel_count, output_channel_count, (1, KERNEL_SIZE), (1, stride), (0, KERNEL_SIZE // 2), bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channel_count), nn.ReLU(inplace=True))


class SequenceLabeller(nn.Module):
    """Strided convolutions, then a bidirectional LSTM.

    Maps [batch_size, sample_count, channel_count] to logits [batch_size, sample_count / total stride, class_count].
    """

    def __init__(
        self,
        channel_count: int,
        class_count: int,
        convolutions: Sequence[tuple[int, int]] = ((64, 1), (64, 2)),  # the output channel count and stride of each
        hidden_size: int = 48,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for output_channel_count, stride in convolutions:
            layers += create_convolution_block(channel_count, output_channel_count, stride)
            channel_count = output_channel_count
        self.convolutions = nn.Sequential(*layers)
        self.lstm = nn.LSTM(channel_count, hidden_size, bidirectional=True)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(2 * hidden_size, class_count)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        features = self.convolutions(windows.unsqueeze(1).permute(0, 3, 1, 2))
        hidden_states, _ = self.lstm(features.squeeze(2).permute(2, 0, 1))  # time is the first axis
        return self.head(self.dropout(hidden_states)).transpose(0, 1)


def train_model(
    model: nn.Module,
    sample_batch: Callable[[], Batch],
    step_count: int,
    learning_rate: float = 5e-3,
    weight_decay: float = 0.05,
    progress: Progress = ignore_progress,
) -> list[float]:
    """Train on `step_count` batches from `sample_batch` with a one-cycle schedule, and return each step's loss."""
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=weight_decay, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, total_steps=step_count, pct_start=WARMUP_FRACTION
    )
    has_native_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    model.train()
    losses = []
    for step_index in range(step_count):
        windows, target_mask = sample_batch()
        with torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16):
            logits = model(torch.from_numpy(windows).float())
        log_probabilities = logits.float().log_softmax(-1)
        target_log_probabilities = log_probabilities.masked_fill(~torch.from_numpy(target_mask), MASKED_LOG_PROBABILITY)
        loss = -target_log_probabilities.logsumexp(-1).mean()
        optimizer.zero_grad()
        (loss - LABEL_SMOOTHING * log_probabilities.mean()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
        progress((step_index + 1) / step_count)
    model.eval()
    return losses


def predict_probabilities(model: nn.Module, windows: Array) -> Array:
    """The class probabilities for `windows`, as the exported `model` would compute them."""
    model.eval()
    with torch.no_grad():
        batches = torch.tensor(windows).float().split(INFERENCE_BATCH_SIZE)
        return torch.cat([model(batch).softmax(-1) for batch in batches]).numpy()


def export_classifier(
    model: nn.Module, path: Path, input_shape: tuple[int, int, int], kind: str, **metadata: Any
) -> None:
    """Write `model`, followed by a softmax, to `path` as ONNX with a fixed `input_shape`, and embed `metadata`."""
    export_onnx_model(nn.Sequential(model, nn.Softmax(-1)).eval(), path, input_shape, kind, **metadata)

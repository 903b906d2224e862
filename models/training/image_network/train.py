"""Fine-tuning for a fixed duration. A run resumes from the checkpoint in its output directory."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from .dataset import generate_batches
from .losses import compute_losses
from .network import BACKBONE_NAME, BLOCK_COUNT, ImageNetwork, load_backbone
from .scenes import Labels

CHECKPOINT_NAME, WEIGHTS_NAME = "checkpoint.pt", "weights.pt"
LAYER_DECAY = 0.8  # of the learning rate per block toward the input: early blocks keep what real images taught them
DECODER_RATE_FACTOR = 3.0
WARMUP_STEP_COUNT = 300
WEIGHT_DECAY = 0.05
CHECKPOINT_INTERVAL_S = 30.0


@dataclass(frozen=True)
class TrainingSettings:
    duration_s: float = 1260.0  # over all resumed runs, without setup and compilation
    batch_size: int = 256
    learning_rate: float = 3e-4  # the peak for the last block; it falls linearly to 0
    seed: int = 0
    backbone_path: Path | None = None  # a safetensors file; None downloads `BACKBONE_NAME`


class Trainer:
    def __init__(self, settings: TrainingSettings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.network = ImageNetwork().to(device)
        self.optimizer = torch.optim.AdamW(_group_parameters(self.network), betas=(0.9, 0.98), fused=True)
        self.step_count, self.elapsed_s = 0, 0.0
        self._compute_losses = compute_losses
        if device.type == "cuda":
            torch._dynamo.config.suppress_errors = True  # a failed compilation falls back to eager execution
            for module in (*self.network.blocks, self.network.decoder):
                module.compile(dynamic=False)
            self._compute_losses = torch.compile(compute_losses, dynamic=False)

    def run_step(self, images: Tensor, labels: Labels) -> dict[str, Tensor]:
        self.step_count += 1
        schedule = min(self.step_count / WARMUP_STEP_COUNT, 1) * max(1 - self.elapsed_s / self.settings.duration_s, 0)
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.learning_rate * group["rate_factor"] * schedule
        with torch.autocast("cuda", torch.bfloat16, enabled=self.device.type == "cuda"):
            outputs = self.network(images)
        losses = self._compute_losses(outputs, labels)
        self.optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        gradient_norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        # The fused optimizer skips a step whose `found_inf` is 1, without a host synchronization.
        self.optimizer.grad_scale, self.optimizer.found_inf = None, 1 - gradient_norm.isfinite().float()
        self.optimizer.step()
        return {name: loss.detach() for name, loss in losses.items()}

    def save_checkpoint(self, directory: Path) -> None:
        """Write the whole training state, and the network alone in float16."""
        weights = self.network.state_dict()
        progress = (self.step_count, self.elapsed_s)
        contents = {
            CHECKPOINT_NAME: {"network": weights, "optimizer": self.optimizer.state_dict(), "progress": progress},
            WEIGHTS_NAME: {name: tensor.half().cpu() for name, tensor in weights.items()},
        }
        for name, content in contents.items():
            temporary_path = directory / f"{name}.tmp"
            torch.save(content, temporary_path)
            temporary_path.replace(directory / name)

    def load_checkpoint(self, directory: Path) -> None:
        checkpoint = torch.load(directory / CHECKPOINT_NAME, map_location=self.device)
        self.network.load_state_dict(checkpoint["network"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.step_count, self.elapsed_s = checkpoint["progress"]


def train_network(data_directory: Path, output_directory: Path, settings: TrainingSettings) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(settings.seed)
    trainer = Trainer(settings, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    if (output_directory / CHECKPOINT_NAME).exists():
        trainer.load_checkpoint(output_directory)
    else:
        load_backbone(trainer.network, _read_backbone(settings.backbone_path))
    data_seed = settings.seed + trainer.step_count  # a resumed run must not repeat its crops
    torch.manual_seed(data_seed)
    random.seed(data_seed)
    batches = generate_batches(data_directory, settings.batch_size, trainer.device, data_seed)
    trainer.run_step(*next(batches))  # loads the assets and compiles, outside the schedule
    while trainer.elapsed_s < settings.duration_s:
        _train_for_interval(trainer, batches)
        trainer.save_checkpoint(output_directory)


def _train_for_interval(trainer: Trainer, batches: Iterator[tuple[Tensor, Labels]]) -> None:
    """Train until the next checkpoint is due, and print the throughput and the last losses."""
    start_s, start_step, clock_offset = trainer.elapsed_s, trainer.step_count, time.monotonic() - trainer.elapsed_s
    interval_s = min(max(start_s, 3.0), CHECKPOINT_INTERVAL_S)  # short at first, to report the throughput early
    while trainer.elapsed_s < min(start_s + interval_s, trainer.settings.duration_s):
        losses = trainer.run_step(*next(batches))
        trainer.elapsed_s = time.monotonic() - clock_offset
    crop_rate = (trainer.step_count - start_step) * trainer.settings.batch_size / (trainer.elapsed_s - start_s)
    terms = " ".join(f"{name} {loss:.3f}" for name, loss in losses.items())
    print(f"{trainer.elapsed_s:.0f} s, step {trainer.step_count}, {crop_rate:.0f} crops/s: {terms}", flush=True)


def _read_backbone(path: Path | None) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    if path is None:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(BACKBONE_NAME, "model.safetensors"))
    return load_file(path)


def _group_parameters(network: ImageNetwork) -> list[dict[str, object]]:
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        module_name, _, suffix = name.partition(".")
        block_index = int(suffix.partition(".")[0]) if module_name == "blocks" else -1
        rate_factor = LAYER_DECAY ** (BLOCK_COUNT - 1 - block_index)
        weight_decay = WEIGHT_DECAY if parameter.ndim == 2 else 0.0
        groups[DECODER_RATE_FACTOR if module_name == "decoder" else rate_factor, weight_decay].append(parameter)
    return [
        {"params": parameters, "rate_factor": rate_factor, "weight_decay": weight_decay}
        for (rate_factor, weight_decay), parameters in groups.items()
    ]

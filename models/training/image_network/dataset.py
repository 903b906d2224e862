"""An endless stream of labeled synthetic crops."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .assets import load_avatars, load_panoramas
from .augmentation import composite_layers, simulate_camera
from .bodies import BodySampler
from .pose_library import load_pose_library
from .renderer import Renderer
from .scenes import Labels, Scenes, sample_scenes

BATCH_COUNT_PER_DRAW = 64  # scenes take hundreds of small kernels, so those of many batches are drawn at once


def generate_batches(
    data_directory: Path, batch_size: int, device: torch.device, seed: int
) -> Iterator[tuple[Tensor, Labels]]:
    """RGB crops [batch_size, 3, size, size] from 0 to 1, with their labels. `seed` decides the procedural poses."""
    avatars = load_avatars(data_directory / "synthetic" / "avatars.npz")
    renderer = Renderer(avatars, load_panoramas(data_directory / "synthetic" / "panoramas.npz"), device)
    library = load_pose_library(data_directory, np.random.default_rng(seed))
    with device:
        sampler = BodySampler(avatars, library)
    while True:
        with device:
            all_scenes, all_labels = sample_scenes(sampler.sample_bodies(batch_size * BATCH_COUNT_PER_DRAW))
        for start in range(0, len(all_scenes.seeds), batch_size):
            scenes = Scenes(*(tensor[start : start + batch_size] for tensor in all_scenes))
            labels = Labels(*(tensor[start : start + batch_size].contiguous() for tensor in all_labels))
            bodies, backgrounds, occluders = renderer.render_layers(scenes)
            with device:
                images = simulate_camera(composite_layers(bodies, backgrounds, occluders, labels.presence))
            yield images, labels

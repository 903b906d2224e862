"""Train the lifter: `python -m piying.models.training.lifter.train DATA WORK`. It resumes from WORK's checkpoint."""

import argparse
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from ....core.arrays import Array, compute_norms, normalize_vectors
from ....core.pose.features import (
    LIFTER_FRAME_RATE,
    compute_lifter_features,
    compute_som_input,
    project_to_virtual_camera,
)
from ....core.som import SelfOrganizingMap, train_som
from ..cmu import load_clips
from ..onnx_export import export_onnx_model
from ..synthetic_fights import generate_synthetic_motion
from .camera_simulation import simulate_tracking
from .motion_dataset import MotionDataset
from .network import Lifter, LifterTargets, compute_losses
from .noise_model import TrackerNoiseModel
from .tracker_sampling import is_held_out, sample_tracker_outputs

BATCH_SIZE = 64
VALIDATION_BATCH_SIZE = 384
EXPORTED_BATCH_SIZE = 4
CHECKPOINT_INTERVAL_STEPS = 500
WARMUP_STEP_COUNT = 60
SYNTHETIC_FIGHT_COUNT, SYNTHETIC_FIGHT_DURATION_S = 250, 5.0  # in addition to the 8 recorded hours
KNOWN_GRAVITY_PROBABILITY = 0.65  # capture's first pass has no up direction, and its second pass has one
UP_DIRECTION_SIGMA = 0.025
LOG_FOCAL_LENGTH_SIGMA = 0.15  # users rarely know the focal length
SCALE_FEATURE_INDEX = 3  # the feature that depends on the focal length
SOM_GRID_SHAPE = (8, 8)
SOM_CLIP_COUNT, SOM_FRAME_STRIDE = 1024, 3
MIN_SOM_KEYPOINT_WEIGHT = 0.2
T = TypeVar("T")


def load_or_compute(cache_path: Path, compute_value: Callable[[], T]) -> T:
    """Cache the result of a slow, deterministic computation in `cache_path`."""
    if not cache_path.exists():
        cache_path.write_bytes(pickle.dumps(compute_value()))
    return pickle.loads(cache_path.read_bytes())


def sample_training_batch(
    dataset: MotionDataset,
    noise_model: TrackerNoiseModel,
    som: SelfOrganizingMap | None,
    rng: np.random.Generator,
    batch_size: int = BATCH_SIZE,
) -> tuple[torch.Tensor, LifterTargets]:
    motions = dataset.sample_batch(batch_size, rng)
    lifter_input, ground_truth, up_directions, is_valid_frame = simulate_tracking(motions, noise_model, rng)
    estimated_up = normalize_vectors(up_directions + rng.normal(0, UP_DIRECTION_SIGMA, up_directions.shape))
    estimated_up *= rng.random((batch_size, 1)) < KNOWN_GRAVITY_PROBABILITY
    features, virtual_axes, image_scales = compute_lifter_features(lifter_input, estimated_up, som)
    focal_length_ratios = np.exp(rng.normal(0, LOG_FOCAL_LENGTH_SIGMA, (batch_size, 1)))
    features[..., SCALE_FEATURE_INDEX] = (features[..., SCALE_FEATURE_INDEX] + 1) * focal_length_ratios - 1

    def rotate_to_virtual_camera(vectors: Array) -> Array:
        return np.einsum("tfab,tfb->tfa", virtual_axes, vectors)

    root = ground_truth.positions[:, :, 0]
    relative_positions = (ground_truth.positions - root[:, :, None]).swapaxes(-1, -2)
    rotation_axes = ground_truth.rotation_matrices[..., ::2].transpose(0, 1, 4, 3, 2)  # [batch, frames, 2, 3, joints]
    log_distances = np.log(compute_norms(root) * image_scales)
    targets = LifterTargets(
        positions=_convert_to_tensor(np.moveaxis(virtual_axes @ relative_positions, 2, 0)),
        rotation_axes=_convert_to_tensor((virtual_axes[:, :, None] @ rotation_axes).transpose(2, 3, 0, 1, 4)),
        root=_convert_to_tensor(np.dstack([rotate_to_virtual_camera(root)[..., :2], log_distances])),
        root_velocities=_convert_to_tensor(rotate_to_virtual_camera(ground_truth.root_velocities)),
        up_directions=_convert_to_tensor(rotate_to_virtual_camera(np.broadcast_to(up_directions[:, None], root.shape))),
        contacts=_convert_to_tensor(ground_truth.contacts),
        proportions=_convert_to_tensor(ground_truth.proportions),
        frame_mask=_convert_to_tensor(is_valid_frame),
    )
    return torch.from_numpy(features), targets


def train_pose_som(dataset: MotionDataset, noise_model: TrackerNoiseModel) -> SelfOrganizingMap:
    """Train the optional map of 2D poses, on the frames in which every keypoint is visible."""
    rng = np.random.default_rng(1)
    lifter_input = simulate_tracking(dataset.sample_batch(SOM_CLIP_COUNT, rng), noise_model, rng).lifter_input
    vectors, weights = compute_som_input(project_to_virtual_camera(lifter_input)[2], lifter_input)
    return train_som(vectors[weights.min(axis=-1) > MIN_SOM_KEYPOINT_WEIGHT][::SOM_FRAME_STRIDE], SOM_GRID_SHAPE)


def _convert_to_tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def _create_dataset(data_directory: Path, is_validation: bool) -> MotionDataset:
    clips, rng = load_clips(data_directory / "mocap" / "cmu.npz").values(), np.random.default_rng(0)
    motions = [clip.to_motion() for clip in clips if is_held_out(clip) == is_validation and clip.duration_s >= 1]
    for _ in range(0 if is_validation else SYNTHETIC_FIGHT_COUNT):
        motions.append(generate_synthetic_motion(SYNTHETIC_FIGHT_DURATION_S, LIFTER_FRAME_RATE, rng))
    return MotionDataset(motions)


def _fit_noise_model(data_directory: Path, work_directory: Path) -> TrackerNoiseModel:
    track_single_frames = partial(sample_tracker_outputs, data_directory, clip_count=10_000, frame_count=1, seed=1)
    track_sequences = partial(sample_tracker_outputs, data_directory, clip_count=300, frame_count=32, seed=0)
    return TrackerNoiseModel(
        load_or_compute(work_directory / "tracked_frames.pickle", track_single_frames),
        load_or_compute(work_directory / "tracked_sequences.pickle", track_sequences),
    )


def _create_optimizers(model: Lifter, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Return Muon for the residual blocks' matrices, and AdamW for the other parameters."""
    matrices = [parameter for parameter in model.blocks.parameters() if parameter.ndim == 2]
    other_parameters = [parameter for parameter in model.parameters() if parameter not in set(matrices)]
    return [
        torch.optim.Muon(
            matrices, learning_rate, weight_decay=0.02, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(other_parameters, learning_rate, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
    ]


def _compute_learning_rate_factor(step: int, step_count: int) -> float:
    """A linear warmup, a plateau, and a linear decay over the last 77% of the steps."""
    return min(step / WARMUP_STEP_COUNT, 1, 1.3 * (1 - step / step_count) + 0.005)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains mocap/cmu.npz and avatars/")
    parser.add_argument("work", type=Path, help="the directory for cached data and checkpoints")
    parser.add_argument("--name", default="lifter", help="the file stem of the checkpoint and the model in WORK")
    parser.add_argument("--steps", type=int, default=12_000, help="the number of training steps")
    parser.add_argument("--start-from", type=Path, help="a checkpoint with the initial weights")
    parser.add_argument("--rate", type=float, default=4e-3, help="the peak learning rate")
    parser.add_argument("--map", action="store_true", help="add a self-organizing map's activations to the input")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    torch.manual_seed(0)
    data_directory, work_directory = arguments.data, arguments.work
    work_directory.mkdir(parents=True, exist_ok=True)
    training_set, validation_set = (
        load_or_compute(work_directory / file_name, partial(_create_dataset, data_directory, is_validation))
        for file_name, is_validation in (("training_set.pickle", False), ("validation_set.pickle", True))
    )
    fit_noise_model = partial(_fit_noise_model, data_directory, work_directory)
    noise_model = load_or_compute(work_directory / "noise_model.pickle", fit_noise_model)
    som, som_metadata = None, None
    if arguments.map:
        som = load_or_compute(work_directory / "som.pickle", partial(train_pose_som, training_set, noise_model))
        som_metadata = {"units": som.units.round(4).tolist(), "width": som.width}
    validation_features, validation_targets = sample_training_batch(
        validation_set, noise_model, som, np.random.default_rng(0), VALIDATION_BATCH_SIZE
    )

    model = Lifter(validation_features.shape[-1])
    optimizers = _create_optimizers(model, arguments.rate)
    checkpoint_path, completed_step_count = work_directory / f"{arguments.name}.pt", 0
    if checkpoint_path.exists():
        completed_step_count, model_state, *optimizer_states = torch.load(checkpoint_path)
        model.load_state_dict(model_state)
        for optimizer, optimizer_state in zip(optimizers, optimizer_states, strict=True):
            optimizer.load_state_dict(optimizer_state)
    elif arguments.start_from:
        model.load_state_dict(torch.load(arguments.start_from)[1])

    for step in range(completed_step_count + 1, arguments.steps + 1):
        rng = np.random.default_rng([arguments.steps, step])
        features, targets = sample_training_batch(training_set, noise_model, som, rng)
        with torch.autocast("cpu", torch.bfloat16):
            output = model(features)
        model.zero_grad()
        torch.stack([*compute_losses(output, targets).values()]).sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = arguments.rate * _compute_learning_rate_factor(step, arguments.steps)
            optimizer.step()
        if step % CHECKPOINT_INTERVAL_STEPS == 0 or step == arguments.steps:
            torch.save(
                [step, model.state_dict(), *(optimizer.state_dict() for optimizer in optimizers)], checkpoint_path
            )
            with torch.no_grad():
                losses = compute_losses(model(validation_features), validation_targets)
            print(step, "validation:", *(f"{name} {1e3 * loss:.1f}" for name, loss in losses.items()), flush=True)
            input_shape = (EXPORTED_BATCH_SIZE, *features.shape[1:])
            export_onnx_model(model, work_directory / f"{arguments.name}.onnx", input_shape, "lifter", map=som_metadata)


if __name__ == "__main__":
    main()

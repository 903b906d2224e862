"""A model of the tracker's errors, fitted to rendered avatars, which simulates them for any pose.

A small network predicts, from the ground-truth pose, the mean and the scale of five channels for each keypoint. The
normalized residuals are replayed from tracked clips, which preserves their correlation across keypoints and time.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ....core.arrays import Array, compute_norms
from ....core.motion.skeleton import SIDES
from ....core.pose.body_model import compute_keypoints
from ....core.pose.camera_model import compute_look_at_axes
from ....core.video.keypoints import ARM_KEYPOINTS, KEYPOINT_NAMES, MIRRORED_KEYPOINTS, TORSO_KEYPOINTS
from .tracker_sampling import MIN_PRESENCE, TrackerSamples

CAMERA_DOWN_AXIS = np.array([0, 1, 0], np.float32)
KEYPOINT_COUNT = len(KEYPOINT_NAMES)
HIDDEN_SIZE = 192
BATCH_SIZE = 256
LEARNING_RATE = 4e-3
POSE_INPUT_SCALE = 3  # per metre: gives inputs of about unit size
MIN_PREDICTED_SCALE = 0.05
MAX_RESIDUAL = 12  # in predicted scales
MAX_MEDIAN_ERROR_M = 0.12  # a clip with a larger error has left and right swapped, and is discarded
# The channels are x error, y error and depth in metres, confidence and visibility. The network's are normalized.
_CHANNEL_SCALES = np.array([0.05, 0.05, 0.2, 0.15, 0.3], np.float32)
_CHANNEL_OFFSETS = np.array([0, 0, 0, 0.75, 0.85], np.float32)
_ARM_WEIGHTS = {"Elbow": 0.5, "Wrist": 1, "Pinky": 1, "Index": 1}
_LEG_WEIGHTS = {"Knee": 0.5, "Ankle": 1, "Heel": 1, "Toe": 1}
_HEAD_MASK = np.array([name.endswith(("Nose", "Ear")) for name in KEYPOINT_NAMES], float)
_LIMB_WEIGHTS = np.array(  # [head and four limbs, KEYPOINT_COUNT]: each keypoint's position along the limb, 0 to 1
    [_HEAD_MASK]
    + [
        [weights.get(name.removeprefix(side), 0) for name in KEYPOINT_NAMES]
        for weights in (_ARM_WEIGHTS, _LEG_WEIGHTS)
        for side in SIDES
    ]
)
_IS_ARM_KEYPOINT = np.isin(np.arange(KEYPOINT_COUNT), ARM_KEYPOINTS)


class TrackerNoise(NamedTuple):
    """Arrays [clip_count, frame_count, KEYPOINT_COUNT, ...]."""

    errors: Array  # [..., 2], in metres perpendicular to the line of sight
    depth: Array  # the tracker's estimate, in metres
    keypoint_confidence: Array
    visibility: Array


def center_on_torso(keypoints: Array) -> Array:
    return keypoints - keypoints[..., TORSO_KEYPOINTS, :].mean(axis=-2, keepdims=True)


class TrackerNoiseModel:
    def __init__(self, single_frames: TrackerSamples, sequences: TrackerSamples, step_count: int = 2500) -> None:
        """Train the network on `single_frames`, and store its residuals on `sequences`."""
        self._network = nn.Sequential(
            nn.Linear(3 * KEYPOINT_COUNT, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Dropout(0.1),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Dropout(0.1),
            nn.Linear(HIDDEN_SIZE, 2 * len(_CHANNEL_SCALES) * KEYPOINT_COUNT),
        )
        poses, channels = _create_examples(single_frames)
        self._train_network(torch.from_numpy(poses[:, 0]), torch.from_numpy(channels[:, 0]), step_count)
        poses, channels = _create_examples(sequences)
        means, scales = (tensor.numpy() for tensor in self._predict_distribution(torch.from_numpy(poses)))
        self._residuals = ((channels - means) / scales).clip(-MAX_RESIDUAL, MAX_RESIDUAL)

    def sample_noise(self, poses: Array, rng: np.random.Generator) -> TrackerNoise:
        """Simulate the tracker for `poses` [clip_count, frame_count, KEYPOINT_COUNT, 3], centered on the torso."""
        clip_count, frame_count = poses.shape[:2]

        def sample_per_clip(low: float, high: float, *shape: int) -> Array:
            return rng.uniform(low, high, (clip_count, 1, *shape)).astype(np.float32)

        def sample_limb_drift(sigma: float) -> Array:
            """Return slowly varying noise [clip_count, frame_count, KEYPOINT_COUNT] that grows along each limb."""
            offsets, amplitudes = rng.normal(0, sigma, (2, clip_count, 1, len(_LIMB_WEIGHTS))) @ _LIMB_WEIGHTS
            phases = np.linspace(0, 1, frame_count)[:, None] * sample_per_clip(0, 6, 1) + sample_per_clip(0, 7, 1)
            return offsets + amplitudes * np.sin(phases)

        # Without this perturbation, the lifter would learn to infer the ground truth from the predicted means.
        perturbed_poses = poses + np.stack([sample_limb_drift(sigma_m) for sigma_m in (0.03, 0.03, 0.07)], axis=-1)
        distribution = self._predict_distribution(torch.from_numpy(perturbed_poses.astype(np.float32)))
        means, scales = (tensor.numpy() for tensor in distribution)

        # Replay a random clip's residuals forward and backward, from a random frame and at a random speed.
        last_frame = self._residuals.shape[1] - 1
        replay_positions = sample_per_clip(0, 2 * last_frame) + np.arange(frame_count) * sample_per_clip(0.3, 0.8)
        replay_frames = np.abs(replay_positions.astype(int) % (2 * last_frame) - last_frame)
        residuals = self._residuals[rng.integers(len(self._residuals), size=(clip_count, 1)), replay_frames]

        # Random rotations and signs prevent the lifter from memorizing the residuals.
        rotations = np.exp(1j * sample_per_clip(0, 2 * np.pi, 2))[..., _IS_ARM_KEYPOINT.astype(int)]
        rotated_residuals = (residuals[..., 0] + 1j * residuals[..., 1]) * rotations
        noise_levels = sample_per_clip(0.3, 1.05, 1)  # real footage is often easier than the renders
        errors = np.stack([rotated_residuals.real, rotated_residuals.imag], axis=-1)
        errors = errors * scales[..., :2] * noise_levels[..., None]
        errors += means[..., :2] * sample_per_clip(0, 0.7, 1, 1)  # part of the bias is specific to the avatars' rigs

        depth_errors = residuals[..., 2] * scales[..., 2] * np.sign(sample_per_clip(-1, 1, 1))
        depth = (means[..., 2] + depth_errors * sample_per_clip(0.8, 1.5, 1)) * sample_per_clip(0.75, 1.3, 1)
        depth += poses[..., 1] * rng.normal(0.25, 0.7, (clip_count, 1, 1))  # a tilt toward or away from the camera

        scores = (means[..., 3:] + residuals[..., 3:] * scales[..., 3:]) * _CHANNEL_SCALES[3:] + _CHANNEL_OFFSETS[3:]
        confidence = 1 - (1 - scores[..., 0]) * noise_levels**0.5 + rng.normal(0, 0.03, (clip_count, 1, KEYPOINT_COUNT))
        # Defocus and blurred faces lower the confidence more than they raise the errors.
        confidence_offsets = sample_limb_drift(0.03) - sample_per_clip(-0.3, 0.2, 1).clip(0)
        confidence += confidence_offsets - sample_per_clip(-0.3, 0.35, 1).clip(0) * _HEAD_MASK
        occlusion = (1 - scores[..., 1]) * sample_per_clip(0.3, 1.2, 1) * np.exp(sample_limb_drift(0.6))
        visibility = 1 - occlusion - sample_limb_drift(0.04).clip(0)
        return TrackerNoise(
            errors * _CHANNEL_SCALES[0], depth * _CHANNEL_SCALES[2], confidence.clip(0.02, 1), visibility.clip(0.01, 1)
        )

    def _train_network(self, poses: torch.Tensor, channels: torch.Tensor, step_count: int) -> None:
        """Maximize the likelihood under a Laplace distribution, because the errors are heavy-tailed."""
        optimizer = torch.optim.AdamW(self._network.parameters(), LEARNING_RATE, weight_decay=0.05)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=step_count)
        for _ in range(step_count):
            indices = torch.randint(len(poses), (BATCH_SIZE,))
            means, scales = self._predict_distribution(poses[indices])
            loss = ((channels[indices] - means).abs() / scales + scales.log()).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
        self._network.eval().requires_grad_(False)

    def _predict_distribution(self, poses: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the means and the scales [..., KEYPOINT_COUNT, 5] of the normalized channels."""
        outputs = self._network(POSE_INPUT_SCALE * poses.flatten(-2)).unflatten(-1, (KEYPOINT_COUNT, -1))
        means, log_scales = outputs.chunk(2, dim=-1)
        return means, log_scales.exp() + MIN_PREDICTED_SCALE


def _create_examples(samples: TrackerSamples) -> tuple[Array, Array]:
    """Return ground-truth poses [clip_count, frame_count, KEYPOINT_COUNT, 3] and the tracker's normalized channels.

    Both are in the axes of a virtual camera that is aimed at the torso. Each clip is also included mirrored.
    """
    keypoints = compute_keypoints(samples.joint_positions, samples.joint_matrices)
    axes = compute_look_at_axes(keypoints[..., TORSO_KEYPOINTS, :].mean(axis=-2), CAMERA_DOWN_AXIS).swapaxes(-1, -2)
    keypoints, rays = keypoints @ axes, samples.rays @ axes
    errors = rays[..., :2] / rays[..., 2:] * keypoints[..., 2:] - keypoints[..., :2]
    other_channels = np.stack([samples.depth, samples.keypoint_confidence, samples.visibility], axis=-1)
    channels = (np.concatenate([errors, other_channels], axis=-1) - _CHANNEL_OFFSETS) / _CHANNEL_SCALES
    is_valid = (samples.presence > MIN_PRESENCE).all(axis=1)
    is_valid &= np.median(compute_norms(errors), axis=(1, 2)) < MAX_MEDIAN_ERROR_M
    return _append_mirrored(center_on_torso(keypoints)[is_valid]), _append_mirrored(channels[is_valid])


def _append_mirrored(values: Array) -> Array:
    """`values` is [clip_count, ..., KEYPOINT_COUNT, channel_count], with x as its first channel."""
    mirrored = values[..., MIRRORED_KEYPOINTS, :] * np.r_[-1, np.ones(values.shape[-1] - 1)]
    return np.concatenate([values, mirrored], dtype=np.float32)

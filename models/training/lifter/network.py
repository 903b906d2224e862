"""The lifter, a temporal network from a window of keypoint features to poses, and its losses.

The attribute names of the modules are the keys of saved checkpoints.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ....core.motion.skeleton import BODY_JOINT_COUNT, JOINT_NAMES, JOINT_PARENTS, Skeleton
from ....core.pose.body_model import ANCESTOR_MATRIX, PROPORTION_MASKS
from ....core.pose.features import LIFTER_FRAME_RATE, OUTPUT_SLICES, WINDOW_FRAME_COUNT

STATE_SIZE = 256
HIDDEN_SIZE = 512
CONTEXT_SIZE = 96  # the channels that a block reads from an earlier step, and from a later one
DILATIONS = (1, 2, 4, 0, 1, 3, 1)  # of each block, in steps; with 0, the context is the window's mean
FRAMES_PER_STEP = 2
WINDOW_STEP_COUNT = WINDOW_FRAME_COUNT // FRAMES_PER_STEP
OUTPUT_SIZE = OUTPUT_SLICES["proportions"].stop
PROPORTION_OUTPUT_SCALE = 0.1
_JOINT_WEIGHTS = torch.tensor(
    [1.0 if name.endswith(("Arm", "Hand", "Leg", "Foot")) else 0.4 for name in JOINT_NAMES[:BODY_JOINT_COUNT]]
)


class LifterTargets(NamedTuple):
    """The ground truth, in the axes of each frame's virtual camera.

    Per-joint vectors have their components first, which is much faster on a CPU.
    """

    positions: Tensor  # [3, batch, frames, joints], metres from the root
    rotation_axes: Tensor  # [(X, Z), 3, batch, frames, joints]: two columns of each world rotation matrix
    root: Tensor  # [batch, frames, 3], encoded as the output "root" is
    root_velocities: Tensor  # [batch, frames, 3]
    up_directions: Tensor  # [batch, frames, 3]
    contacts: Tensor  # [batch, frames, 4], 0 or 1
    proportions: Tensor  # [batch, 7]
    frame_mask: Tensor  # [batch, frames]: 1 where a frame counts in the loss, else 0


class ResidualBlock(nn.Module):
    """A perceptron over each step's state and its context, `dilation` steps before and after."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(STATE_SIZE, elementwise_affine=False)
        self.expand = nn.Linear(STATE_SIZE + 2 * CONTEXT_SIZE, HIDDEN_SIZE)
        self.contract = nn.Linear(HIDDEN_SIZE, STATE_SIZE)
        nn.init.zeros_(self.contract.weight)

    def forward(self, state: Tensor) -> Tensor:
        normalized = self.norm(state)
        if self.dilation:
            padded = functional.pad(normalized[..., :CONTEXT_SIZE], (0, 0, self.dilation, self.dilation))
            context = [padded[:, :WINDOW_STEP_COUNT], padded[:, 2 * self.dilation :]]
        else:
            channels = normalized[..., : 2 * CONTEXT_SIZE]
            context = [channels * 0 + channels.mean(dim=1, keepdim=True)]  # the sum broadcasts the mean over the steps
        return state + self.contract(functional.silu(self.expand(torch.cat([normalized, *context], dim=-1))))


class Lifter(nn.Module):
    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.read = nn.Linear(FRAMES_PER_STEP * channel_count, STATE_SIZE)  # the input projection
        self.blocks = nn.Sequential(*map(ResidualBlock, DILATIONS))
        self.write = nn.Linear(STATE_SIZE, FRAMES_PER_STEP * OUTPUT_SIZE)  # the output projection

    def forward(self, features: Tensor) -> Tensor:
        """Map `features` [batch, WINDOW_FRAME_COUNT, channel_count] to [batch, WINDOW_FRAME_COUNT, OUTPUT_SIZE]."""
        state = self.blocks(self.read(features.reshape(-1, WINDOW_STEP_COUNT, self.read.in_features)))
        with torch.autocast("cpu", enabled=False):  # bfloat16 would round the rotations to whole degrees
            return self.write(state.float()).reshape(-1, WINDOW_FRAME_COUNT, OUTPUT_SIZE)


def compute_losses(output: Tensor, targets: LifterTargets) -> dict[str, Tensor]:
    """Return the weighted terms of the loss, by name."""
    predictions = {name: output[..., channels] for name, channels in OUTPUT_SLICES.items()}
    frame_weights = targets.frame_mask / targets.frame_mask.sum()
    joint_weights = _JOINT_WEIGHTS / _JOINT_WEIGHTS.sum()
    rotation_axes = (
        predictions["rotation_axes"].unflatten(-1, (2, 3, BODY_JOINT_COUNT)).permute(2, 3, 0, 1, 4).contiguous()
    )
    proportion_sums = (predictions["proportions"] * targets.frame_mask[..., None]).sum(1)
    proportions = PROPORTION_OUTPUT_SCALE * proportion_sums / targets.frame_mask.sum(1, keepdim=True)

    position_errors = _compute_joint_positions(rotation_axes, proportions) - targets.positions
    mean_position_errors = (position_errors @ joint_weights)[..., None]
    root_errors = predictions["root"] - targets.root
    absolute_errors = position_errors + functional.pad(root_errors[..., :2], (0, 1)).permute(2, 0, 1)[..., None]

    def average_over_frames(errors: Tensor) -> Tensor:
        return (errors * frame_weights).sum()

    losses = {}
    losses["pose"] = average_over_frames(_compute_smooth_norms(position_errors - mean_position_errors) @ joint_weights)
    losses["absolute_position"] = 0.4 * average_over_frames(_compute_smooth_norms(absolute_errors) @ joint_weights)
    displacement_errors = _compute_smooth_norms(absolute_errors.diff(dim=2)) @ joint_weights
    losses["joint_velocity"] = 0.06 * LIFTER_FRAME_RATE * (displacement_errors * frame_weights[:, 1:]).sum()
    rotation_errors = _compute_smooth_norms(rotation_axes - targets.rotation_axes, 1).mean((0, 3))
    losses["rotation"] = 0.12 * average_over_frames(rotation_errors)
    losses["distance"] = 0.25 * average_over_frames(root_errors[..., 2].abs())
    velocity_errors = _compute_smooth_norms(predictions["velocity"] - targets.root_velocities, -1)
    losses["root_velocity"] = 0.06 * average_over_frames(velocity_errors)
    losses["up"] = 0.2 * average_over_frames(_compute_smooth_norms(predictions["up"] - targets.up_directions, -1))
    contact_errors = functional.binary_cross_entropy_with_logits(
        predictions["contacts"], targets.contacts, reduction="none"
    )
    losses["contacts"] = 0.06 * average_over_frames(contact_errors.mean(-1))
    losses["proportions"] = 0.1 * (proportions - targets.proportions).abs().mean()
    return losses


def _compute_joint_positions(rotation_axes: Tensor, proportions: Tensor) -> Tensor:
    """Differentiable forward kinematics. The shapes are those of `LifterTargets`."""
    x, z = rotation_axes[0], rotation_axes[1]
    z = z / _compute_smooth_norms(z)
    x = x / _compute_smooth_norms(x)
    y = torch.stack([z[1] * x[2] - z[2] * x[1], z[2] * x[0] - z[0] * x[2], z[0] * x[1] - z[1] * x[0]])
    offset_scales = torch.tensordot(proportions, torch.from_numpy(PROPORTION_MASKS), 1).exp()
    offsets = (offset_scales * torch.from_numpy(Skeleton.create_standard().offsets).float()).permute(2, 0, 1)[
        :, :, None
    ]
    parent_selector = torch.eye(BODY_JOINT_COUNT)[np.maximum(JOINT_PARENTS[:BODY_JOINT_COUNT], 0)].T
    bone_vectors = sum((axis @ parent_selector) * offset for axis, offset in zip((x, y, z), offsets, strict=True))
    return bone_vectors @ torch.from_numpy(ANCESTOR_MATRIX).T


def _compute_smooth_norms(vectors: Tensor, dim: int = 0) -> Tensor:
    """Euclidean norms whose gradient is finite at zero."""
    return (vectors.square().sum(dim) + 1e-6).sqrt()

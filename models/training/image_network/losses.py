"""The training objective."""

import torch
from torch import Tensor
from torch.nn import functional

from .keypoints import PARENT_INDICES
from .network import HEATMAP_SIZE, Outputs
from .scenes import Labels

LOSS_WEIGHTS = {
    "heatmap": 0.5,
    "position": 8.0,
    "depth": 14.0,
    "segment_depth": 14.0,
    "error": 0.1,
    "rotation": 2.0,
    "up": 0.5,
    "crop_side": 0.5,
    "presence": 0.5,
}
TARGET_SIGMA_CELLS = 0.85
OUTSIDE_HEATMAP_WEIGHT = 0.3  # a keypoint outside the crop is trained to the nearest border, so the next crop grows


def compute_losses(outputs: Outputs, labels: Labels) -> dict[str, Tensor]:
    """The terms of `LOSS_WEIGHTS`, weighted."""
    is_present = labels.presence[:, None]
    is_inside = is_present * ((labels.positions > 0) & (labels.positions < 1)).all(-1)

    def average_inside(values: Tensor) -> Tensor:
        return (values * is_inside).sum() / is_inside.sum().clamp_min(1)

    cell_centers = (torch.arange(HEATMAP_SIZE, device=is_inside.device) + 0.5) / HEATMAP_SIZE
    target_distances = (cell_centers - labels.positions.clamp(0, 1)[..., None]) * HEATMAP_SIZE / TARGET_SIGMA_CELLS
    column_targets, row_targets = (-0.5 * target_distances**2).softmax(-1).unbind(2)
    log_probabilities = outputs.heatmaps.flatten(2).log_softmax(2).view_as(outputs.heatmaps)
    cross_entropies = -((log_probabilities * column_targets[:, :, None]).sum(3) * row_targets).sum(2)
    heatmap_weights = is_inside + OUTSIDE_HEATMAP_WEIGHT * (is_present - is_inside)

    probabilities = log_probabilities.exp()
    positions = (torch.stack([probabilities.sum(2), probabilities.sum(3)], dim=2) * cell_centers).sum(3)
    position_errors, depth_errors = positions - labels.positions, outputs.depths - labels.depths
    segment_errors = (depth_errors - depth_errors[:, PARENT_INDICES]).abs() * is_inside[:, PARENT_INDICES]
    error_sizes = torch.stack([position_errors.norm(dim=2), depth_errors.abs()], dim=2).detach()
    error_likelihoods = error_sizes * (-outputs.log_errors).exp() + outputs.log_errors  # exponential distribution

    losses = {
        "heatmap": (cross_entropies * heatmap_weights).mean(),
        "position": average_inside(position_errors.abs().sum(2)),
        "depth": average_inside(depth_errors.abs()),
        "segment_depth": average_inside(segment_errors),
        "error": average_inside(error_likelihoods.sum(2)),
        "rotation": average_inside((outputs.rotations - labels.rotations).abs().mean(2)),
        "up": ((outputs.up - labels.up).abs() * is_present).mean(),
        "crop_side": ((outputs.log_crop_side - labels.crop_side_m.log()[:, None]).abs() * is_present).mean(),
        "presence": functional.binary_cross_entropy_with_logits(outputs.presence_logit, is_present),
    }
    return {name: LOSS_WEIGHTS[name] * loss for name, loss in losses.items()}

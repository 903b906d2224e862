"""From rendered layers to video-like crops: motion blur, bystanders, and the defects of a camera and a codec.

Images are [count, channels, size, size] on torch's default device. Nothing here synchronizes with the host.
"""

import math
import random
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .tensor_math import sample_log_normal, sample_mask, sample_uniform

BLUR_SAMPLE_COUNT = 7
CODEC_BLOCK_SIZE_PX = 8


def composite_layers(bodies: Tensor, backgrounds: Tensor, occluders: Tensor, presence: Tensor) -> Tensor:
    """RGB crops. Bystanders are other bodies of the batch, behind or in front, and always off center."""
    bodies = _apply_to_fraction(_blur_motion, bodies.clone(), 0.3)

    def add_bystanders(images: Tensor) -> Tensor:
        sources = bodies[torch.randint(len(bodies), (len(images),))]
        return _blend_over(_move_off_center(sources), images)

    images = backgrounds.clone()
    for fraction in (0.24, 0.08):
        images = _apply_to_fraction(add_bystanders, images, fraction)
    images = _blend_over(bodies * presence[:, None, None, None], images)
    return _blend_over(occluders, _apply_to_fraction(add_bystanders, images, 0.08))


def simulate_camera(images: Tensor) -> Tensor:
    images = _add_noise(_vary_colors(images))
    for _ in range(4):  # each call draws one resolution
        images = _apply_to_fraction(_reduce_resolution, images, 0.17)
    images = _apply_to_fraction(_sharpen_edges, images, 0.3)
    images = _apply_to_fraction(_compress_blocks, images, 0.4)
    return _mask_frame_edges(images.clamp(0, 1))


def _apply_to_fraction(transform: Callable[[Tensor], Tensor], images: Tensor, fraction: float) -> Tensor:
    """Apply `transform` in place to a random `fraction` of `images`."""
    if count := round(fraction * len(images)):
        indices = torch.rand(len(images)).argsort()[:count]
        images.index_copy_(0, indices, transform(images[indices]))
    return images


def _blend_over(top: Tensor, bottom: Tensor) -> Tensor:
    return torch.addcmul(top[:, :3], bottom, 1 - top[:, 3:])


def _make_pixel_axis(size: int) -> Tensor:
    """The centers of the pixels, from -1 to 1."""
    return torch.linspace(1 / size - 1, 1 - 1 / size, size)


def _make_sampling_grid(size: int) -> Tensor:
    axis = _make_pixel_axis(size)
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy"), dim=-1)


def _move_off_center(layers: Tensor) -> Tensor:
    count = len(layers)
    offsets = torch.stack([sample_uniform(0.28, 1.1, count) * torch.randn(count).sign(), 0.15 * torch.randn(count)], 1)
    grid = (_make_sampling_grid(layers.shape[-1]) - offsets[:, None, None]) / sample_uniform(0.5, 1.3, count, 1, 1, 1)
    return functional.grid_sample(layers, grid, align_corners=False)


def _blur_motion(layers: Tensor) -> Tensor:
    """Average along a smooth random flow with heavy tails, so that one limb can blur more than the trunk."""
    count, size = len(layers), layers.shape[-1]
    speeds = torch.randn(count, 1, 4, 4).abs() * sample_uniform(0, 0.05, count, 1, 1, 1)
    flow = functional.interpolate(speeds * torch.randn(count, 2, 4, 4), size, mode="bilinear").movedim(1, -1)
    grid, total = _make_sampling_grid(size), torch.zeros_like(layers)
    for index in range(BLUR_SAMPLE_COUNT):
        shifted_grid = grid.add(flow, alpha=2 * index / (BLUR_SAMPLE_COUNT - 1) - 1)
        total += functional.grid_sample(layers, shifted_grid, align_corners=False)
    return total / BLUR_SAMPLE_COUNT


def _vary_colors(images: Tensor) -> Tensor:
    """Uneven exposure, white balance, gamma, saturation and haze."""
    count = len(images)
    exposure = sample_log_normal(0.2, count, 1, 1, 1) * sample_log_normal(0.12, count, 1, 4, 4)
    gains = functional.interpolate(exposure, images.shape[-1], mode="bilinear")
    images = (images * gains * sample_log_normal(0.06, count, 3, 1, 1)).clamp(1e-4, 1)
    images = images ** sample_log_normal(0.2, count, 1, 1, 1)
    images = torch.lerp(images.mean(1, keepdim=True), images, sample_uniform(0.25, 1.35, count, 1, 1, 1))
    return torch.lerp(images, torch.rand(count, 1, 1, 1), 0.4 * torch.rand(count, 1, 1, 1) ** 5)


def _add_noise(images: Tensor) -> Tensor:
    return torch.addcmul(images, 0.04 * torch.rand(len(images), 1, 1, 1) ** 2, torch.randn_like(images[:, :1]))


def _reduce_resolution(images: Tensor) -> Tensor:
    size = images.shape[-1]
    reduced_size = round(size / 4.5 ** (random.random() ** 1.5))
    reduced = functional.interpolate(images, reduced_size, mode="bilinear", antialias=True)
    return functional.interpolate(reduced, size, mode="bilinear")


def _sharpen_edges(images: Tensor) -> Tensor:
    blurred = functional.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)
    return torch.lerp(blurred, images, sample_uniform(1, 2.5, len(images), 1, 1, 1))


def _compress_blocks(images: Tensor) -> Tensor:
    """Quantize the block DCT of the luma, and subsample the chroma."""
    size, block_size = images.shape[-1], CODEC_BLOCK_SIZE_PX
    indices = torch.arange(block_size)
    cosines = functional.normalize((math.pi / block_size * indices[:, None] * (indices + 0.5)).cos(), dim=1)
    basis = torch.kron(torch.eye(size // block_size), cosines)
    luma = images.mean(1, keepdim=True)
    steps = sample_uniform(0.01, 0.16, len(images), 1, 1, 1)
    coefficients = (basis @ luma @ basis.T / steps).round() * steps
    chroma = functional.interpolate(functional.avg_pool2d(images - luma, 2), size, mode="bilinear")
    return basis.T @ coefficients @ basis + chroma


def _mask_frame_edges(images: Tensor) -> Tensor:
    """Black where the crop extends beyond the video frame, which is most common at the bottom."""
    count, axis = len(images), _make_pixel_axis(images.shape[-1])

    def sample_visible_span(sign: int, probability: float, max_inset: float) -> Tensor:
        insets = max_inset * torch.rand(count, 1) ** 2 * sample_mask(probability, count, 1)
        return sign * axis < 1 - insets

    columns = sample_visible_span(-1, 0.08, 0.6) & sample_visible_span(1, 0.08, 0.6)
    rows = sample_visible_span(-1, 0.08, 0.6) & sample_visible_span(1, 0.18, 1.0)
    return images * (rows[:, None, :, None] & columns[:, None, None, :])

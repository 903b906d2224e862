"""A camera, a crop and a light for each body, and the labels that follow from them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .bodies import Bodies
from .keypoints import CROP_MARGIN, KEYPOINTS, get_keypoint_pairs
from .tensor_math import (
    compute_view_rotations,
    convert_to_matrices,
    make_vector,
    multiply_matrices,
    pack_affine,
    sample_mask,
    sample_uniform,
    transform_vectors,
)

CAMERA_DISTANCE_RANGE_M = (1.9, 10.0)
NEAR_PLANE_M = 0.2  # as in kernels/render.cu
EMPTY_CROP_PROBABILITY = 0.025
_HIPS, _SHOULDERS = get_keypoint_pairs("Hip"), get_keypoint_pairs("Shoulder")
_LOWER_LEGS = get_keypoint_pairs("Knee", "Ankle", "Heel", "Toe")


class Scenes(NamedTuple):
    """The renderer's input."""

    avatar_indices: Tensor  # [count], int32
    seeds: Tensor  # [count], int32: they decide the clothes, the background and the occluders
    skinning_matrices: Tensor  # [count, joints, 3, 4]
    views: Tensor  # [count, 28]: `View` of kernels/render.cu


class Labels(NamedTuple):
    """Camera axes: X right, Y down, Z forward."""

    positions: Tensor  # [count, keypoints, 2]: 0 to 1 across the crop
    depths: Tensor  # [count, keypoints]: behind the midpoint of the hips, in crop sides
    rotations: Tensor  # [count, keypoints, 6]: the joint's X axis, then its Z axis
    up: Tensor  # [count, 3]: against gravity
    crop_side_m: Tensor  # [count]: at the hips
    presence: Tensor  # [count]: 1, or 0 where the body is left out of the image


def sample_scenes(bodies: Bodies) -> tuple[Scenes, Labels]:
    count = len(bodies.keypoints)
    centers = bodies.keypoints.mean(1)
    camera_positions = centers + _sample_camera_offsets(count)
    rays = bodies.keypoints - camera_positions[:, None]
    rotations = _sample_camera_rotations(bodies.keypoints, centers - camera_positions)
    crop_centers, crop_sides = _sample_crops(_project_points(transform_vectors(rotations[:, None], rays)))
    aim = compute_view_rotations(functional.pad(crop_centers, (0, 1), value=1), make_vector(0, 1, 0))
    rotations = multiply_matrices(aim, rotations)

    light_directions = torch.randn(count, 3) * make_vector(0.8, 0.8, 0.35) - make_vector(0, 0, 0.9)
    light_rotations = compute_view_rotations(light_directions, make_vector(0, 1, 0))
    world_to_camera = pack_affine(rotations, camera_positions, make_vector(0, 0, 0))
    world_to_light = pack_affine(light_rotations, centers, make_vector(0, 0, 10))
    views = torch.cat([world_to_camera.flatten(1), world_to_light.flatten(1), camera_positions, crop_sides], dim=1)
    seeds = torch.randint(2**31 - 1, (count,), dtype=torch.int32)

    camera_points = transform_vectors(rotations[:, None], rays)
    hip_depths = camera_points[:, _HIPS, 2].mean(1, keepdim=True)
    labels = Labels(
        positions=_project_points(camera_points) / crop_sides[..., None] + 0.5,
        depths=(camera_points[..., 2] - hip_depths) / (crop_sides * hip_depths),
        rotations=multiply_matrices(rotations[:, None], bodies.keypoint_rotations).mT[..., ::2, :].flatten(2),
        up=rotations[..., 2],
        crop_side_m=(crop_sides * hip_depths)[:, 0],
        presence=1 - sample_mask(EMPTY_CROP_PROBABILITY, count).float(),
    )
    return Scenes(bodies.avatar_indices.int(), seeds, bodies.skinning_matrices, views), labels


def _project_points(camera_points: Tensor) -> Tensor:
    return camera_points[..., :2] / camera_points[..., 2:].clamp_min(NEAR_PLANE_M)


def _sample_camera_offsets(count: int) -> Tensor:
    """Mostly near eye level; an eighth from far above or from below."""
    elevations = sample_uniform(-0.5, 1.2, count).where(sample_mask(0.125, count), 0.12 + 0.2 * torch.randn(count))
    azimuths = sample_uniform(-math.pi, math.pi, count)
    directions = torch.stack([azimuths.cos(), azimuths.sin(), elevations.tan()], dim=1)
    near, far = map(math.log, CAMERA_DISTANCE_RANGE_M)
    return functional.normalize(directions, dim=1) * sample_uniform(near, far, count, 1).exp()


def _sample_camera_rotations(keypoints: Tensor, forward: Tensor) -> Tensor:
    """Most crops are level. The others follow the trunk, as a tracker's do, or have a random roll."""
    count = len(keypoints)
    trunk_down = keypoints[:, _HIPS].mean(1) - keypoints[:, _SHOULDERS].mean(1)
    down = trunk_down.where(sample_mask(0.18, count, 1), make_vector(0, 0, -1))
    small_rolls = torch.randn(count, 1) * sample_uniform(0.02, 0.25, count, 1)
    rolls = sample_uniform(-math.pi, math.pi, count, 1).where(sample_mask(0.05, count, 1), small_rolls)
    return multiply_matrices(convert_to_matrices(rolls * make_vector(0, 0, 1)), compute_view_rotations(forward, down))


def _sample_crops(image_points: Tensor) -> tuple[Tensor, Tensor]:
    """Centers [count, 2] and sides [count, 1] at unit focal length, with a tracker's errors. Some omit the legs."""
    count = len(image_points)
    is_omitted = torch.zeros(count, len(KEYPOINTS), 1, dtype=torch.bool)
    is_omitted[:, _LOWER_LEGS] = sample_mask(0.07, count, 1, 1)
    lower = image_points.masked_fill(is_omitted, math.inf).amin(1)
    upper = image_points.masked_fill(is_omitted, -math.inf).amax(1)
    error_scales = 1 + 1.7 * sample_mask(0.15, count, 1)
    sides = (
        CROP_MARGIN * (upper - lower).amax(1, keepdim=True) * (0.02 + 0.1 * error_scales * torch.randn(count, 1)).exp()
    )
    return (lower + upper) / 2 + 0.04 * error_scales * sides * torch.randn(count, 2), sides

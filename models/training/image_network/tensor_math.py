"""Random tensors and batched rotations, created on torch's default device."""

import torch
from torch import Tensor
from torch.nn import functional


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def sample_log_normal(sigma: float, *shape: int) -> Tensor:
    """Factors with a median of 1."""
    return torch.empty(shape).log_normal_(0, sigma)


def sample_mask(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def make_vector(*components: float) -> Tensor:
    return torch.tensor(components, dtype=torch.float32)


def transform_vectors(matrices: Tensor, vectors: Tensor) -> Tensor:
    """`matrices` [..., 3, 3] times `vectors` [..., 3], with broadcasting."""
    return (matrices * vectors.unsqueeze(-2)).sum(-1)


def multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    """Products of [..., 3, 3] matrices. Elementwise kernels beat a batched GEMM at this size."""
    return (left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2)


def convert_to_matrices(rotation_vectors: Tensor) -> Tensor:
    """[..., 3, 3] from rotation vectors [..., 3], by Rodrigues' formula."""
    angles = rotation_vectors.norm(dim=-1)[..., None, None]
    axes = functional.normalize(rotation_vectors, dim=-1).unsqueeze(-2)
    identity = torch.eye(3).expand(*rotation_vectors.shape, 3)
    cross_matrices = torch.linalg.cross(identity, axes.expand_as(identity))
    return angles.cos() * identity + angles.sin() * cross_matrices + (1 - angles.cos()) * axes * axes.mT


def compute_view_rotations(forward: Tensor, down: Tensor) -> Tensor:
    """[..., 3, 3] whose rows are the right, down and forward axes of a camera that looks along `forward`."""
    z_axis = functional.normalize(forward, dim=-1)
    x_axis = functional.normalize(torch.linalg.cross(down.expand_as(z_axis), z_axis), dim=-1)
    return torch.stack([x_axis, torch.linalg.cross(z_axis, x_axis), z_axis], dim=-2)


def pack_affine(linear: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """[..., 3, 4]: the affine map with the matrix `linear` that takes the point `source` to `target`."""
    return torch.cat([linear, (target - transform_vectors(linear, source)).unsqueeze(-1)], dim=-1)

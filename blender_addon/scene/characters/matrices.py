"""Decomposing Blender's 4x4 matrices, which may contain scale and mirroring."""

import numpy as np

from ....core.arrays import Array, compute_norms
from ....core.errors import PiyingError
from ....core.motion import quaternions as quat

MIN_DETERMINANT = 1e-24  # a uniform scale of 1e-8
MIN_AXIS_LENGTH = 1e-20  # prevents division by zero


def remove_nonuniform_scale(world_matrix: Array, object_name: str) -> Array:
    """`world_matrix` [4, 4] with a uniform, positive scale of the same volume.

    The removed scale and mirroring then apply to the animation as they do to the mesh.
    """
    determinant = np.linalg.det(world_matrix[:3, :3])
    if not abs(determinant) > MIN_DETERMINANT:
        raise PiyingError(f"{object_name} has a scale of zero.")
    left_vectors, _, right_vectors = np.linalg.svd(world_matrix[:3, :3] * (np.sign(determinant), 1, 1))
    uniform_matrix = world_matrix.copy()
    uniform_matrix[:3, :3] = left_vectors @ right_vectors * abs(determinant) ** (1 / 3)
    return uniform_matrix


def extract_rotations(matrices: Array) -> Array:
    """Quaternions [..., 4] from 3x3 or 4x4 `matrices` with any scale. The Y axis, a bone's direction, is exact."""
    y_axes = matrices[..., :3, 1] / np.maximum(compute_norms(matrices[..., :3, 1]), MIN_AXIS_LENGTH)[..., None]
    z_axes = np.cross(matrices[..., :3, 0], y_axes)
    z_axes /= np.maximum(compute_norms(z_axes), MIN_AXIS_LENGTH)[..., None]
    return quat.from_matrix(np.stack([np.cross(y_axes, z_axes), y_axes, z_axes], axis=-1))

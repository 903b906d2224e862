"""Rotations as arrays of unit quaternions [..., (x, y, z, w)]. All functions broadcast over the leading axes.

SciPy converts between representations. The products are written out because SciPy's are several times slower.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Array, compute_norms, normalize_vectors

_ANTIPARALLEL_TOLERANCE = 1e-7  # below this norm, the halfway quaternion of two directions has no reliable axis


def identity(*shape: int) -> Array:
    """Return identity quaternions [*shape, 4]."""
    return np.tile([0.0, 0.0, 0.0, 1.0], (*shape, 1))


def invert(rotations: Array) -> Array:
    return rotations * np.array([-1, -1, -1, 1], rotations.dtype)


def multiply(a: Array, b: Array) -> Array:
    """Return the Hamilton product: the rotation `b` followed by `a`."""
    ax, ay, az, aw = np.moveaxis(a, -1, 0)
    bx, by, bz, bw = np.moveaxis(b, -1, 0)
    x = aw * bx + ax * bw + ay * bz - az * by
    y = aw * by - ax * bz + ay * bw + az * bx
    z = aw * bz + ax * by - ay * bx + az * bw
    w = aw * bw - ax * bx - ay * by - az * bz
    return np.stack([x, y, z, w], axis=-1)


def rotate(rotations: Array, vectors: Array) -> Array:
    """Apply `rotations` to `vectors` [..., 3], as v + w t + q x t with t = 2 q x v."""
    qx, qy, qz, qw = np.moveaxis(rotations, -1, 0)
    x, y, z = np.moveaxis(vectors, -1, 0)
    tx, ty, tz = 2 * (qy * z - qz * y), 2 * (qz * x - qx * z), 2 * (qx * y - qy * x)
    components = x + qw * tx + qy * tz - qz * ty, y + qw * ty + qz * tx - qx * tz, z + qw * tz + qx * ty - qy * tx
    return np.stack(components, axis=-1)


def from_rotvec(vectors: Array) -> Array:
    return Rotation.from_rotvec(np.array(vectors, float).reshape(-1, 3)).as_quat().reshape(*vectors.shape[:-1], 4)


def to_rotvec(rotations: Array) -> Array:
    return Rotation.from_quat(np.array(rotations).reshape(-1, 4)).as_rotvec().reshape(*rotations.shape[:-1], 3)


def from_matrix(matrices: Array) -> Array:
    """`matrices` [..., 3, 3] must be orthonormal and right-handed."""
    matrix_stack = np.array(matrices, float).reshape(-1, 3, 3)
    return Rotation.from_matrix(matrix_stack, assume_valid=True).as_quat().reshape(*matrices.shape[:-2], 4)


def to_matrix(rotations: Array) -> Array:
    return Rotation.from_quat(np.array(rotations).reshape(-1, 4)).as_matrix().reshape(*rotations.shape[:-1], 3, 3)


def from_axis_angle(axis: tuple[float, float, float] | Array, angles: Array | float) -> Array:
    """Return the rotations by `angles`, in radians, about the unit vector `axis`."""
    return from_rotvec(np.asarray(angles, float)[..., None] * np.asarray(axis))


def from_two_vectors(source: Array, target: Array) -> Array:
    """Return the shortest rotation from the direction of `source` to the direction of `target`."""
    source, target = np.broadcast_arrays(normalize_vectors(source), normalize_vectors(target))
    rotations = np.concatenate([np.cross(source, target), 1 + (source * target).sum(-1, keepdims=True)], axis=-1)
    is_antiparallel = compute_norms(rotations) < _ANTIPARALLEL_TOLERANCE
    if is_antiparallel.any():  # 180 degrees about any perpendicular axis
        directions = source[is_antiparallel]
        rotations[is_antiparallel, :3] = np.cross(directions, np.eye(3)[np.abs(directions).argmin(-1)])
    return normalize_vectors(rotations)


def compute_angle(a: Array, b: Array) -> Array:
    """Return the angle between the rotations `a` and `b`, from 0 to pi radians."""
    return 2 * np.arccos(np.abs((a * b).sum(-1)).clip(0, 1))


def slerp(a: Array, b: Array, weight: Array | float) -> Array:
    """Interpolate along the shortest arc from `a`, at `weight` 0, to `b`, at `weight` 1."""
    return multiply(a, from_rotvec(to_rotvec(multiply(invert(a), b)) * np.asarray(weight)[..., None]))


def make_continuous(rotations: Array) -> Array:
    """Flip signs so that neighbors along axis 0 lie in one hemisphere, and so interpolate along the shortest arc."""
    signs = np.ones(rotations.shape[:-1], rotations.dtype)
    signs[1:] = np.where(np.einsum("...i,...i->...", rotations[1:], rotations[:-1]) < 0, -1, 1)
    return rotations * signs.cumprod(axis=0)[..., None]

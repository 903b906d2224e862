"""Convert between quaternions and the channel values of Blender's rotation modes."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Array, compute_norms, normalize_vectors, wrap_angles
from ..motion import quaternions as quat

MIN_AXIS_NORM = 1e-7  # a quaternion with a shorter vector part has no defined axis
DEFAULT_AXIS = (0, 1, 0)  # Blender's, for a zero angle


def encode_rotations(rotations: Array, rotation_mode: str) -> Array:
    """Convert `rotations` [frames, 4] to values [frames, 3 or 4] of `rotation_mode` that are continuous over time."""
    rotations = quat.make_continuous(rotations) * (-1 if rotations[0, 3] < 0 else 1)
    if rotation_mode == "QUATERNION":
        return np.roll(rotations, 1, axis=-1)
    if rotation_mode == "AXIS_ANGLE":
        vectors, scalars = rotations[:, :3], rotations[:, 3]
        has_axis = compute_norms(vectors)[:, None] > MIN_AXIS_NORM
        axes = quat.make_continuous(np.where(has_axis, normalize_vectors(vectors), DEFAULT_AXIS))
        return np.c_[np.unwrap(2 * np.arctan2((vectors * axes).sum(axis=1), scalars)), axes]
    angles = Rotation.from_quat(rotations).as_euler(rotation_mode.lower(), suppress_warnings=True)
    # The second Euler solution of the same rotation. Past gimbal lock, it is the one that continues the curve.
    alternate_angles = angles * (1, -1, 1) + np.pi
    steps = np.abs(wrap_angles(angles[1:] - angles[:-1])).sum(axis=1)
    alternate_steps = np.abs(wrap_angles(alternate_angles[1:] - angles[:-1])).sum(axis=1)
    switch_counts = np.r_[0, alternate_steps < steps].cumsum()
    continuous_angles = np.unwrap(np.where(switch_counts[:, None] % 2, alternate_angles, angles), axis=0)
    return continuous_angles[:, [rotation_mode.index(axis) for axis in "XYZ"]]


def decode_rotations(values: Array, rotation_mode: str) -> Array:
    """Convert `values` [frames, 3 or 4] of `rotation_mode` to quaternions [frames, 4]."""
    if rotation_mode == "QUATERNION":
        rotations = normalize_vectors(np.roll(values, -1, axis=-1))
        return np.where(values.any(axis=1, keepdims=True), rotations, quat.identity())
    if rotation_mode == "AXIS_ANGLE":
        return quat.from_axis_angle(normalize_vectors(values[:, 1:]), values[:, 0])
    # SciPy's `from_euler` is several times slower.
    half_angles = values.T[..., None] / 2
    axis_rotations = np.concatenate([np.sin(half_angles) * np.eye(3)[:, None], np.cos(half_angles)], axis=-1)
    first, second, third = (axis_rotations["XYZ".index(axis)] for axis in rotation_mode)
    return quat.multiply(third, quat.multiply(second, first))

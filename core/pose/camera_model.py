"""The pinhole camera, with OpenCV's axes: x right, y down, z forward."""

import numpy as np

from ..arrays import Array, normalize_vectors
from ..motion import quaternions as quat

SENSOR_WIDTH_MM = 36.0  # along the frame's longer side: focal lengths are full-frame equivalents
DEFAULT_FOCAL_MM = 26.0  # a phone's main camera in video mode
BLENDER_CAMERA_AXIS_SIGNS = np.array([1, -1, -1])  # converts between these axes and those of Blender's camera
_NEAR_PLANE_M = 1e-3
# Tilted slightly up, so that its horizontal component is defined for a camera that points straight down.
_HEADING_DIRECTION = np.array([0, -0.01, 1.0])


def unproject_pixels(pixels: Array, size: tuple[int, int], focal_mm: float) -> Array:
    """[..., 3]: the points at z = 1 that project to `pixels` [..., 2] in a frame of `size` (width, height)."""
    coordinates = (pixels - np.array(size) / 2) / _compute_focal_px(size, focal_mm)
    return np.concatenate([coordinates, np.ones_like(coordinates[..., :1])], axis=-1)


def project_points(points: Array, size: tuple[int, int], focal_mm: float) -> Array:
    """[..., 2]: the pixel coordinates of the camera-space `points` [..., 3]."""
    coordinates = points[..., :2] / np.maximum(points[..., 2:], _NEAR_PLANE_M)
    return coordinates * _compute_focal_px(size, focal_mm) + np.array(size) / 2


def _compute_focal_px(size: tuple[int, int], focal_mm: float) -> float:
    return focal_mm / SENSOR_WIDTH_MM * max(size)


def compute_look_at_axes(forward: Array, down: Array) -> Array:
    """[..., 3, 3]: the x, y and z axes, as rows, of a camera that looks along `forward` with its y toward `down`."""
    forward = normalize_vectors(forward)
    right = normalize_vectors(np.cross(down, forward))
    return np.stack([right, np.cross(forward, right), forward], axis=-2)


def compute_world_alignment(camera_rotation: Array, up: Array) -> Array:
    """Return the rotation to world axes, in which `up` is +Z and a camera with `camera_rotation` is headed along +Y."""
    heading = quat.rotate(camera_rotation, _HEADING_DIRECTION)
    right, down, forward = compute_look_at_axes(heading - up * (heading @ up), -up)
    return quat.from_matrix(np.array([right, forward, -down]))

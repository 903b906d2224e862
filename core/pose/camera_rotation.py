"""Camera rotation from the background correspondences between frames."""

import numpy as np

from ..arrays import Array, interpolate_samples, normalize_vectors
from ..motion import quaternions as quat
from ..video.track import Track
from .camera_model import unproject_pixels


def estimate_camera_rotations(track: Track, focal_mm: float, times: Array) -> Array:
    """[len(times), 4]: the rotations from the camera axes at `times` to the camera axes at the start of `track`."""
    if not len(track.background_correspondences):
        return quat.identity(len(times))
    rays = normalize_vectors(unproject_pixels(track.background_correspondences.astype(float), track.size, focal_mm))
    previous_rays, current_rays = rays.swapaxes(0, 1)

    # The Kabsch algorithm gives the rotation over each interval.
    u, _, vt = np.linalg.svd(previous_rays.swapaxes(1, 2) @ current_rays)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[:, None]
    rotations = quat.from_matrix(u @ vt)

    stride = 1
    while stride < len(rotations):  # the cumulative product, as a prefix scan of log2(n) vectorized passes
        rotations[stride:] = quat.multiply(rotations[:-stride], rotations[stride:])
        stride *= 2
    return normalize_vectors(interpolate_samples(times, track.background_times, quat.make_continuous(rotations)))

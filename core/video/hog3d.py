"""HOG3D descriptors (Klaeser, Marszalek and Schmid, 2008), which measure image motion around the keypoints."""

import cv2
import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors

PATCH_SIZE_M = 0.2  # approximately a foot, or a hand with its wrist
_SAMPLES_PER_SIDE, _CELLS_PER_SIDE = 13, 2
_GOLDEN_RATIO = (1 + 5**0.5) / 2
# [10, 3], over (x, y, time): the orientation bins, one for each opposite pair of an icosahedron's faces.
_FACE_NORMALS = normalize_vectors(
    np.array(
        [(1, 1, 1), (1, 1, -1), (1, -1, 1), (-1, 1, 1)]
        + [np.roll((0, 1 / _GOLDEN_RATIO, sign * _GOLDEN_RATIO), shift) for sign in (1, -1) for shift in range(3)],
        np.float32,
    )
)
_ADJACENT_FACE_COSINE = np.float32(5**0.5 / 3)  # subtracted, so that a gradient along one normal votes for it alone
_NOISE_FLOOR = 25.0  # gray levels summed over a patch; keeps the noise of a blank patch from counting as change
_SAMPLE_INDICES = np.indices((_SAMPLES_PER_SIDE, _SAMPLES_PER_SIDE))[::-1].reshape(2, -1).T
_SAMPLE_OFFSETS_M = (_SAMPLE_INDICES / (_SAMPLES_PER_SIDE - 1) - 0.5) * PATCH_SIZE_M


def extract_patches(gray_crop: Array, frame_to_crop: Array, centers: Array, pixels_per_meter: float) -> Array:
    """Sample patches [n, side, side] from `gray_crop` around `centers` [n, 2], which are in frame pixels."""
    frame_points = centers[:, None] + _SAMPLE_OFFSETS_M * pixels_per_meter
    crop_points = (frame_points @ frame_to_crop[:2, :2].T + (frame_to_crop[:2, 2] - 0.5)).astype(np.float32)
    samples = cv2.remap(gray_crop, crop_points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(-1, _SAMPLES_PER_SIDE, _SAMPLES_PER_SIDE)


def compute_descriptors(earlier_patches: Array, later_patches: Array) -> Array:
    """[..., cells * bins]: gradient histograms of the space-time volumes between two patches [..., side, side]."""
    # Each gradient is taken at the center of a 2 x 2 x 2 block: the mean of four differences along its axis.
    patch_sum, time_differences = earlier_patches + later_patches, later_patches - earlier_patches
    x_differences = patch_sum[..., 1:] - patch_sum[..., :-1]
    y_differences = patch_sum[..., 1:, :] - patch_sum[..., :-1, :]
    time_differences = time_differences[..., 1:] + time_differences[..., :-1]
    components = (
        x_differences[..., 1:, :] + x_differences[..., :-1, :],
        y_differences[..., 1:] + y_differences[..., :-1],
        time_differences[..., 1:, :] + time_differences[..., :-1, :],
    )
    gradients = np.stack(components, axis=-1) / 4
    magnitudes = compute_norms(gradients)
    projections = np.abs(gradients.reshape(-1, 3) @ _FACE_NORMALS.T)
    votes = np.maximum(projections - _ADJACENT_FACE_COSINE * magnitudes.reshape(-1, 1), 0)
    cell_size = (_SAMPLES_PER_SIDE - 1) // _CELLS_PER_SIDE
    votes = votes.reshape(-1, _CELLS_PER_SIDE, cell_size, _CELLS_PER_SIDE, cell_size, len(_FACE_NORMALS))
    return np.einsum("nacbdf->nabf", votes).reshape(*magnitudes.shape[:-2], -1)


def compute_change(earlier_patches: Array, later_patches: Array) -> Array:
    """[n, k], 0 to 1: the normalized L1 distance of each volume's descriptor from that of a static image.

    `earlier_patches` is [n, side, side], and `later_patches` is [k, n, side, side].
    """
    descriptors = compute_descriptors(earlier_patches, np.concatenate([earlier_patches[None], later_patches]))
    static, moving = descriptors[0], descriptors[1:]
    return (np.abs(moving - static).sum(-1) / ((moving + static).sum(-1) + _NOISE_FLOOR)).T

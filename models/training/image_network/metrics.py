"""Per-frame accuracy of keypoints against labels and against 3D references without a calibrated camera."""

import numpy as np
from scipy.optimize import least_squares

from .keypoints import KEYPOINT_INDEX, SIDES

REFERENCE_KEYPOINTS = [
    KEYPOINT_INDEX[side + name] for side in SIDES for name in ("Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle")
]
LIMB_NAMES = ("upper arm", "forearm", "thigh", "shin")
_LIMB_STARTS = np.array([[0, 1, 3, 4], [6, 7, 9, 10]])  # in `REFERENCE_KEYPOINTS`; each limb ends at the next index
DEPTH_SCALES = np.geomspace(0.5, 2, 13)
ROBUST_LOSS_SCALE = 0.01  # in standard deviations of the clip's pixel positions


def compute_pcp(positions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Per `LIMB_NAMES`, the fraction with both ends within half the limb's length. Inputs are [images, 12, 2]."""
    errors = np.linalg.norm(positions - labels, axis=-1)
    lengths = np.linalg.norm(labels[:, _LIMB_STARTS] - labels[:, _LIMB_STARTS + 1], axis=-1)
    return (np.maximum(errors[:, _LIMB_STARTS], errors[:, _LIMB_STARTS + 1]) <= lengths / 2).mean(axis=(0, 1))


def compute_aligned_errors(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """[frames, joints]: distances after a similarity fit of each frame of `points` [frames, joints, 3]."""
    points, reference = (array - array.mean(axis=1, keepdims=True) for array in (points, reference))
    left, _, right = np.linalg.svd(points.swapaxes(1, 2) @ reference)
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    rotated = points @ left @ right
    scales = (rotated * reference).sum(axis=(1, 2)) / (rotated**2).sum(axis=(1, 2))
    return np.linalg.norm(rotated * scales[:, None, None] - reference, axis=-1)


def compute_pose_errors(positions: np.ndarray, depths: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """`compute_aligned_errors` of pixel `positions` and `depths`, at the best of `DEPTH_SCALES` for the clip."""
    candidates = (np.dstack([positions, depths * scale]) for scale in DEPTH_SCALES)
    return min((compute_aligned_errors(points, reference) for points in candidates), key=np.mean)


def compute_reprojection_errors(positions: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """[frames, joints]: distances across the line of sight, in the unit of `reference` [frames, joints, 3].

    One projective camera is fitted to the whole clip, with a robust loss.
    """
    pixels, points = positions.reshape(-1, 2), reference.reshape(-1, 3)
    pixels, points = (pixels - pixels.mean(axis=0)) / pixels.std(axis=0).mean(), points - points.mean(axis=0)
    homogeneous = np.column_stack([points, np.ones(len(points))])

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        projected = homogeneous @ np.append(parameters, 1).reshape(3, 4).T
        return (projected[:, :2] / projected[:, 2:] - pixels).ravel()

    affine_parameters = np.r_[np.linalg.lstsq(homogeneous, pixels, rcond=None)[0].T.ravel(), 0, 0, 0]
    fit = least_squares(compute_residuals, affine_parameters, loss="soft_l1", f_scale=ROBUST_LOSS_SCALE)
    camera = np.append(fit.x, 1).reshape(3, 4)
    pixels_per_unit = np.linalg.svd(camera[:2, :3], compute_uv=False).mean() / np.abs(homogeneous @ camera[2])
    return (np.linalg.norm(fit.fun.reshape(-1, 2), axis=1) / pixels_per_unit).reshape(positions.shape[:2])

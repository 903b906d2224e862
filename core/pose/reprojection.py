"""Reduction of the reprojection error of the lifted pose: first the root position, then the limb directions."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, compute_norms, normalize_vectors, smoothstep_between
from ..motion import Skeleton
from ..motion import quaternions as quat
from ..motion.skeleton import get_joint_pair
from ..video.keypoints import MAIN_KEYPOINTS, get_keypoint_pairs
from .body_model import ANCESTOR_MATRIX, compute_keypoints
from .features import LIFTER_FRAME_RATE, LifterInput

REFIT_WEIGHT = 0.9  # the fraction of a limb's residual that is corrected
RESIDUAL_SIGMA_S = 0.035  # for the limbs; the root uses twice this
OUTLIER_RESIDUAL_M = 0.2  # a residual of this size has half the weight
CONFIDENCE_RANGE = (0.4, 0.8)  # keypoint confidence: from no weight to full weight
MAX_REFIT_GAP_S = 0.1  # a frame that is further from any observation is not refitted
# Parents first, each as a left and right pair: the joint, its child, and the keypoint at the child.
_LIMB_BONES = [
    (get_joint_pair(joint_name), get_joint_pair(child_name), get_keypoint_pairs(keypoint_name))
    for joint_name, child_name, keypoint_name in (
        ("Arm", "ForeArm", "Elbow"),
        ("ForeArm", "Hand", "Wrist"),
        ("UpLeg", "Leg", "Knee"),
        ("Leg", "Foot", "Ankle"),
    )
]


def compute_joint_positions(skeleton: Skeleton, root: Array, world_rotations: Array) -> Array:
    """[frame_count, joint_count, 3]: forward kinematics from `world_rotations`."""
    parent_rotations = world_rotations[:, np.maximum(skeleton.parents, 0)]
    return root[:, None] + ANCESTOR_MATRIX @ quat.rotate(parent_rotations, skeleton.offsets)


def _compute_residuals(positions: Array, world_rotations: Array, lifter_input: LifterInput) -> tuple[Array, Array]:
    """Return the vector from each model keypoint to its observed ray [frame_count, keypoint_count, 3], and weights."""
    keypoints, rays = compute_keypoints(positions, quat.to_matrix(world_rotations)), lifter_input.rays
    residuals = rays * (rays * keypoints).sum(-1, keepdims=True) - keypoints
    weights = (
        smoothstep_between(lifter_input.keypoint_confidence, CONFIDENCE_RANGE)
        * (lifter_input.observation_gap_s < MAX_REFIT_GAP_S)[:, None]
        / (1 + (compute_norms(residuals) / OUTLIER_RESIDUAL_M) ** 4)
    )
    return residuals, weights


def refit_root(skeleton: Skeleton, root: Array, world_rotations: Array, lifter_input: LifterInput) -> Array:
    """Translate `root` by the weighted mean residual of MAIN_KEYPOINTS."""
    positions = compute_joint_positions(skeleton, root, world_rotations)
    residuals, weights = (
        values[:, MAIN_KEYPOINTS] for values in _compute_residuals(positions, world_rotations, lifter_input)
    )
    shifts = np.einsum("fp,fpa->fa", weights, residuals) / (weights.sum(axis=1, keepdims=True) + 1)  # + 1: a zero prior
    return root + gaussian_filter1d(shifts, 2 * RESIDUAL_SIGMA_S * LIFTER_FRAME_RATE, axis=0, mode="nearest")


def refit_limbs(skeleton: Skeleton, root: Array, world_rotations: Array, lifter_input: LifterInput) -> Array:
    """Swing each limb bone of `world_rotations` toward the observed ray of its end. All axes are `lifter_input`'s."""
    positions = compute_joint_positions(skeleton, root, world_rotations)
    residuals, weights = _compute_residuals(positions, world_rotations, lifter_input)
    sigma = RESIDUAL_SIGMA_S * LIFTER_FRAME_RATE
    corrections = gaussian_filter1d(residuals * weights[..., None], sigma, axis=0, mode="nearest") * REFIT_WEIGHT
    refitted_rotations, refitted_positions = world_rotations.copy(), positions.copy()
    for joints, children, keypoint_indices in _LIMB_BONES:
        bones = positions[:, children] - positions[:, joints]
        targets = positions[:, children] + corrections[:, keypoint_indices] - refitted_positions[:, joints]
        refitted_rotations[:, joints] = quat.multiply(quat.from_two_vectors(bones, targets), world_rotations[:, joints])
        refitted_bones = normalize_vectors(targets) * compute_norms(bones)[..., None]
        refitted_positions[:, children] = refitted_positions[:, joints] + refitted_bones
    return refitted_rotations

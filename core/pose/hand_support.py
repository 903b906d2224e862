"""Floor work: detection of the frames in which hands and feet carry a prone body, and the floor that they lie on.

The lifter infers gravity from the pose, and a push-up has the pose of a standing person filmed by a rolled camera.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, find_true_runs, normalize_vectors, remove_short_runs
from ..motion import Skeleton
from ..motion.skeleton import JOINT, get_joint_pair
from .features import LIFTER_FRAME_RATE, LifterInput
from .leg_occlusion import compute_leg_occlusion_weights
from .lift import LifterOutput
from .reprojection import compute_joint_positions

WRIST_HEIGHT_M = 0.04  # above the surface under a flat hand
MIN_SUPPORT_DURATION_S = 1.0
MIN_SUPPORTED_FRACTION = 0.15  # of a shot's frames: below this, the other frames determine the up direction
DISPLACEMENT_WINDOW_S = 0.4
MAX_SUPPORT_DISPLACEMENT_M = 0.1  # of the wrists and of the toes over that window, perpendicular to the view ray
MIN_SUPPORT_SPAN_M = 0.6  # from the wrists to the toes
MAX_WRIST_DEVIATION_M = 0.15  # of each wrist from the support plane
MAX_SHOULDER_OFFSET_M = 0.4  # from the wrists, parallel to the plane: beyond this, the arms cannot carry the trunk
MIN_SHOULDER_HEIGHT_M = 0.1  # above the plane, in every frame
MIN_PEAK_SHOULDER_HEIGHT_M = 0.4  # in some frame of each run: the arms are extended toward the plane
MIN_PRONE_COSINE = 0.5  # between the direction that the back faces and the plane's normal
MIN_NORMAL_COSINE = np.cos(np.radians(50))  # between the plane's normal and the image's up axis
CAMERA_ROLL_SIGMA_RAD = np.radians(10)  # the prior on the camera's roll; pitch varies too much to be evidence
PRONE_UP_SIGMA_RAD = np.radians(30)  # the error of the lifter's up direction for a body on its hands and feet


@dataclass(frozen=True, eq=False)
class HandSupport:
    """The frames of a sequence in which both hands bear weight. Vectors are in the axes of `LifterInput`."""

    mask: Array  # [frame_count]
    normals: Array  # [masked_frame_count, 3]: of the plane through the wrists and toes, toward the trunk
    camera_x_axes: Array  # [masked_frame_count, 3]


def detect_hand_support(lifter_input: LifterInput, lifter_output: LifterOutput, camera_x_axes: Array) -> HandSupport:
    """Find the frames with a prone trunk over stationary wrists and toes. `lifter_output.up` is not used."""
    positions = compute_joint_positions(Skeleton.create_standard(), lifter_output.root, lifter_output.world_rotations)
    mask, normals = find_supported_frames(positions, -lifter_input.down_direction)
    if mask.any():
        mask &= compute_leg_occlusion_weights(lifter_input) < 0.5
    return HandSupport(mask, normals[mask], camera_x_axes[mask])


def find_supported_frames(positions: Array, image_up: Array) -> tuple[Array, Array]:
    """Return the support mask [frame_count] and plane normals [frame_count, 3] for camera-relative `positions`."""
    pairs = [positions[:, get_joint_pair(name)] for name in ("Hand", "ToeBase", "Arm")]
    wrists, toes, shoulders = (pair.mean(axis=1) for pair in pairs)
    leftward = sum(pair[:, 0] - pair[:, 1] for pair in pairs)
    normals = normalize_vectors(np.cross(wrists - toes, leftward))
    back_directions = normalize_vectors(np.cross(shoulders - positions[:, JOINT["Hips"]], leftward))
    shoulder_heights = np.einsum("fa,fa->f", shoulders - wrists, normals)
    is_candidate = (
        (np.einsum("fa,fa->f", normals, image_up) > MIN_NORMAL_COSINE)
        & (np.einsum("fa,fa->f", normals, back_directions) > MIN_PRONE_COSINE)
        & (compute_norms(wrists - toes) > MIN_SUPPORT_SPAN_M)
        & (np.abs(np.einsum("fa,fa->f", pairs[0][:, 0] - wrists, normals)) < MAX_WRIST_DEVIATION_M)
        & (shoulder_heights > MIN_SHOULDER_HEIGHT_M)
        & (compute_norms(np.cross(shoulders - wrists, normals)) < MAX_SHOULDER_OFFSET_M)
        & _is_stationary(wrists)
        & _is_stationary(toes)
    )
    mask = remove_short_runs(is_candidate[:, None], MIN_SUPPORT_DURATION_S * LIFTER_FRAME_RATE)[:, 0]
    for start_index, stop_index in find_true_runs(mask):
        mask[start_index:stop_index] = shoulder_heights[start_index:stop_index].max() > MIN_PEAK_SHOULDER_HEIGHT_M
    return mask, normals


def _is_stationary(points: Array) -> Array:
    """[frame_count]: whether `points` [frame_count, 3] are fixed in the image. Their depth is too noisy to use."""
    radius, indices = round(DISPLACEMENT_WINDOW_S * LIFTER_FRAME_RATE / 2), np.arange(len(points))
    rays = normalize_vectors(points)
    differences = rays.take(indices + radius, axis=0, mode="clip") - rays.take(indices - radius, axis=0, mode="clip")
    return compute_norms(differences) * compute_norms(points) < MAX_SUPPORT_DISPLACEMENT_M


def select_up_direction(supports: Sequence[HandSupport], lifter_up: Array) -> Array:
    """Return the mean normal of `supports` if the camera roll that it implies is more probable, or else `lifter_up`.

    Hands on a wall or a bench also span a plane with the feet, but its normal would imply a rolled camera.
    """
    normals = np.concatenate([support.normals for support in supports])
    if len(normals) <= MIN_SUPPORTED_FRACTION * sum(len(support.mask) for support in supports):
        return lifter_up
    normal = normalize_vectors(normals.sum(axis=0))
    camera_x_axes = np.concatenate([support.camera_x_axes for support in supports])
    normal_cost, lifter_cost = (
        np.mean((np.arcsin((camera_x_axes @ up).clip(-1, 1)) / CAMERA_ROLL_SIGMA_RAD) ** 2)
        for up in (normal, lifter_up)
    )
    normal_cost += (np.arccos(np.clip(normal @ lifter_up, -1, 1)) / PRONE_UP_SIGMA_RAD) ** 2
    return normal if normal_cost < lifter_cost else lifter_up

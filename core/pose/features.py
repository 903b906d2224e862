"""The lifter's input features and output layout, shared by training and inference. Arrays may have batch axes."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, compute_norms
from ..motion.skeleton import BODY_JOINT_COUNT, Skeleton
from ..som import SelfOrganizingMap
from ..video.keypoints import KEYPOINT_CONNECTIONS, MAIN_KEYPOINTS, TORSO_KEYPOINTS
from .body_model import KEYPOINT_JOINTS, PROPORTION_MASKS
from .camera_model import compute_look_at_axes

LIFTER_FRAME_RATE = 30.0
WINDOW_FRAME_COUNT = 64  # the length of the network's input
SCALE_SIGMA_S = 0.25  # smooths the apparent size of the body
MAX_OBSERVATION_GAP_S = 0.3  # the gap feature saturates here
MAX_KEYPOINT_OFFSET_M = 1.5  # from the torso: the keypoint features saturate here
MIN_RAY_COSINE = 0.2  # from the virtual camera's optical axis: bounds the perspective division
_CONNECTION_ENDS = np.array(KEYPOINT_CONNECTIONS).T
_CONNECTION_LENGTHS_M = compute_norms(
    np.subtract(*Skeleton.create_standard().rest[KEYPOINT_JOINTS[_CONNECTION_ENDS]])
).astype(np.float32)

# The network's outputs, in order. Vectors are in the axes of the virtual camera of `project_to_virtual_camera`.
_OUTPUT_CHANNEL_COUNTS = {
    "rotation_axes": BODY_JOINT_COUNT * 6,  # the x and z columns of each joint's world rotation matrix
    "root": 3,  # the hips: x and y in meters, and log(distance * angular scale)
    "velocity": 3,  # of the hips, meters per second
    "up": 3,
    "contacts": 4,  # logits
    "proportions": len(PROPORTION_MASKS),  # multiplied by 10
}
OUTPUT_SLICES = {
    name: slice(stop_index - channel_count, stop_index)
    for (name, channel_count), stop_index in zip(
        _OUTPUT_CHANNEL_COUNTS.items(), np.cumsum([*_OUTPUT_CHANNEL_COUNTS.values()]), strict=True
    )
}


@dataclass(frozen=True, eq=False)
class LifterInput:
    """One person's observations at LIFTER_FRAME_RATE, in camera axes with the camera's rotation removed."""

    rays: Array  # [frame_count, keypoint_count, 3], unit length
    depth: Array  # [frame_count, keypoint_count]
    visibility: Array  # [frame_count, keypoint_count]
    keypoint_confidence: Array  # [frame_count, keypoint_count]
    observation_gap_s: Array  # [frame_count]: the time to the nearest observation
    down_direction: Array  # [frame_count, 3]: the image's +y axis


def project_to_virtual_camera(lifter_input: LifterInput) -> tuple[Array, Array, Array]:
    """Project the keypoints into a virtual camera that is aimed at the torso.

    Return the camera's axes [frame_count, 3, 3], the angular scale at the torso [frame_count] in radians per meter, and
    the keypoints [frame_count, keypoint_count, 2] in meters.
    """
    torso_rays = lifter_input.rays[..., TORSO_KEYPOINTS, :].mean(axis=-2)
    axes = compute_look_at_axes(torso_rays, lifter_input.down_direction)
    rays = lifter_input.rays @ axes.swapaxes(-1, -2)
    coordinates = rays[..., :2] / np.maximum(rays[..., 2:], MIN_RAY_COSINE)

    starts, ends = _CONNECTION_ENDS
    limb_scales = compute_norms(coordinates[..., starts, :] - coordinates[..., ends, :]) / _CONNECTION_LENGTHS_M
    confidence = lifter_input.keypoint_confidence
    weights = np.minimum(confidence[..., starts], confidence[..., ends]) ** 2 + 1e-4
    # A cubic mean favors the least foreshortened limbs.
    mean_cubes = (limb_scales**3 * weights).sum(-1) / weights.sum(-1)
    angular_scales = np.cbrt(gaussian_filter1d(mean_cubes, SCALE_SIGMA_S * LIFTER_FRAME_RATE, mode="nearest")) + 1e-6
    return axes, angular_scales, coordinates / angular_scales[..., None, None]


def compute_som_input(projected_keypoints: Array, lifter_input: LifterInput) -> tuple[Array, Array]:
    """Return the self-organizing map's input vectors [frame_count, 24], from MAIN_KEYPOINTS, and their weights."""
    vectors = projected_keypoints[..., MAIN_KEYPOINTS, :].reshape(*projected_keypoints.shape[:-2], -1)
    return vectors, lifter_input.keypoint_confidence[..., MAIN_KEYPOINTS].repeat(2, axis=-1) + 1e-6


def compute_lifter_features(
    lifter_input: LifterInput, up: Array, som: SelfOrganizingMap | None
) -> tuple[Array, Array, Array]:
    """Return the features [frame_count, channel_count], then the virtual camera's axes and angular scales.

    `up` [..., 3] is the unit vector opposite to gravity, or zero if that is unknown. The numeric factors and offsets
    normalize each channel to about unit range; changing them or the channel order requires retraining.
    """
    axes, angular_scales, keypoints = project_to_virtual_camera(lifter_input)
    optical_axes = axes[..., 2, :]
    pan_tilt_rates = (
        np.einsum("...ab,...b->...a", axes[..., :2, :], np.gradient(optical_axes, axis=-2)) * LIFTER_FRAME_RATE
    )
    frame_features = [
        *np.moveaxis(np.arcsinh(pan_tilt_rates / angular_scales[..., None]), -1, 0),  # lateral velocity
        np.arcsinh(3 * LIFTER_FRAME_RATE * np.gradient(np.log(angular_scales), axis=-1)),  # approach rate
        3 * angular_scales - 1,
        3 * (optical_axes * lifter_input.down_direction).sum(-1),  # vertical position in the image
        np.minimum(lifter_input.observation_gap_s, MAX_OBSERVATION_GAP_S) * 10,
        *np.moveaxis(np.einsum("...fab,...b->...fa", axes, up) * (4, 1, 4), -1, 0),
    ]
    keypoint_features = [
        3 * keypoints.clip(-MAX_KEYPOINT_OFFSET_M, MAX_KEYPOINT_OFFSET_M),
        3 * lifter_input.depth[..., None],
        3 * lifter_input.keypoint_confidence[..., None] - 2,
        1 - lifter_input.visibility[..., None],
    ]
    is_in_frame = lifter_input.visibility > 0
    channels = [
        np.stack(frame_features, axis=-1),
        (np.concatenate(keypoint_features, axis=-1) * is_in_frame[..., None]).reshape(*angular_scales.shape, -1),
        ~is_in_frame,
    ]
    if som:
        channels.append(2 * np.sqrt(som.compute_activations(*compute_som_input(keypoints, lifter_input))))
    return np.concatenate(channels, axis=-1, dtype=np.float32), axes, angular_scales

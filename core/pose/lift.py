"""2D-to-3D lifting of a continuous sequence of observations with the temporal network."""

from dataclasses import dataclass, fields, replace

import numpy as np

from ..arrays import Array, find_nearest_indices, interpolate_samples, normalize_vectors
from ..files import MODEL_DIRECTORY
from ..motion import quaternions as quat
from ..motion.skeleton import BODY_JOINT_COUNT, MIRRORED_JOINTS
from ..onnx_model import average_overlapping_windows, compute_window_starts, load_onnx_model
from ..som import SelfOrganizingMap
from ..video.keypoints import MIRRORED_KEYPOINTS
from ..video.track import PersonObservations
from .camera_model import unproject_pixels
from .features import LIFTER_FRAME_RATE, OUTPUT_SLICES, WINDOW_FRAME_COUNT, LifterInput, compute_lifter_features

LIFTER_MODEL_PATH = MODEL_DIRECTORY / "lifter.onnx"
COARSE_HOP_LENGTH = WINDOW_FRAME_COUNT - 4  # frames: the first pass only estimates gravity, so little overlap is needed
FINE_HOP_LENGTH = WINDOW_FRAME_COUNT // 2
_MIRROR_SIGNS = np.array([-1, 1, 1])
_MIRRORED_CONTACTS = [2, 3, 0, 1]


@dataclass(frozen=True, eq=False)
class LifterOutput:
    """The predictions for a body of standard size, in the axes of `LifterInput`, with the camera at the origin."""

    world_rotations: Array  # [frame_count, joint_count, 4], relative to the T-pose
    root: Array  # [frame_count, 3]: the position of the hips, meters
    velocity: Array  # [frame_count, 3]: of the hips, meters per second
    up: Array  # [frame_count, 3]: the unit vector opposite to gravity
    contacts: Array  # [frame_count, 4]: probabilities
    proportions: Array  # [frame_count, 7]: log scale factors


def create_lifter_input(
    observations: PersonObservations, times: Array, size: tuple[int, int], focal_mm: float, camera_rotations: Array
) -> LifterInput:
    """Resample `observations` at `times`, and compensate for `camera_rotations` [len(times), 4]."""

    def resample_values(values: Array) -> Array:
        return interpolate_samples(times, observations.times, values)

    observation_rotations = normalize_vectors(interpolate_samples(observations.times, times, camera_rotations))
    camera_rays = normalize_vectors(unproject_pixels(observations.keypoints, size, focal_mm))
    nearest_times = observations.times[find_nearest_indices(times, observations.times)]
    return LifterInput(
        rays=normalize_vectors(resample_values(quat.rotate(observation_rotations[:, None], camera_rays))),
        depth=resample_values(observations.depth),
        visibility=resample_values(observations.visibility),
        keypoint_confidence=resample_values(observations.keypoint_confidence),
        observation_gap_s=np.abs(times - nearest_times),
        down_direction=quat.rotate(camera_rotations, np.array([0, 1.0, 0])),
    )


def lift_poses(lifter_input: LifterInput, up: Array | None = None) -> LifterOutput:
    """Run one coarse pass or, given the `up` direction [3], average two fine passes of which one is mirrored."""
    if up is None:
        return _run_lifter(lifter_input, np.zeros(3), COARSE_HOP_LENGTH)
    # The network's stride of 2 leaves a ripple at half the frame rate. Shifting one pass by a frame cancels it.
    direct = _run_lifter(lifter_input, up, FINE_HOP_LENGTH)
    mirrored = _run_lifter(_mirror_input(lifter_input), up * _MIRROR_SIGNS, FINE_HOP_LENGTH, leading_frame_count=1)
    unmirrored_rotations = mirrored.world_rotations[:, MIRRORED_JOINTS[:BODY_JOINT_COUNT]] * (1, -1, -1, 1)
    return LifterOutput(
        world_rotations=quat.slerp(direct.world_rotations, unmirrored_rotations, 0.5),
        root=(direct.root + mirrored.root * _MIRROR_SIGNS) / 2,
        velocity=(direct.velocity + mirrored.velocity * _MIRROR_SIGNS) / 2,
        up=normalize_vectors(direct.up + mirrored.up * _MIRROR_SIGNS),
        contacts=(direct.contacts + mirrored.contacts[:, _MIRRORED_CONTACTS]) / 2,
        proportions=(direct.proportions + mirrored.proportions) / 2,
    )


def _mirror_input(lifter_input: LifterInput) -> LifterInput:
    return replace(
        lifter_input,
        rays=lifter_input.rays[:, MIRRORED_KEYPOINTS] * _MIRROR_SIGNS,
        depth=lifter_input.depth[:, MIRRORED_KEYPOINTS],
        visibility=lifter_input.visibility[:, MIRRORED_KEYPOINTS],
        keypoint_confidence=lifter_input.keypoint_confidence[:, MIRRORED_KEYPOINTS],
        down_direction=lifter_input.down_direction * _MIRROR_SIGNS,
    )


def _pad_input(lifter_input: LifterInput, leading_frame_count: int) -> LifterInput:
    """Pad to an even length of at least one window. As in training, the end frames repeat with a growing gap."""
    frame_count = len(lifter_input.rays)
    padded_frame_count = max(WINDOW_FRAME_COUNT, frame_count + frame_count % 2 + 2 * leading_frame_count)
    indices = np.arange(padded_frame_count) - leading_frame_count
    clamped_indices = indices.clip(0, frame_count - 1)
    padded = LifterInput(*(getattr(lifter_input, field.name)[clamped_indices] for field in fields(lifter_input)))
    padding_gaps_s = np.abs(indices - clamped_indices) / LIFTER_FRAME_RATE
    return replace(padded, observation_gap_s=padded.observation_gap_s + padding_gaps_s)


def _run_lifter(lifter_input: LifterInput, up: Array, hop_length: int, leading_frame_count: int = 0) -> LifterOutput:
    """Windows are `hop_length` frames apart, and the first starts `leading_frame_count` frames before the input."""
    model = load_onnx_model(LIFTER_MODEL_PATH, "lifter")
    som_record = model.metadata["map"]
    som = SelfOrganizingMap(np.array(som_record["units"], np.float32), som_record["width"]) if som_record else None
    features, axes, angular_scales = compute_lifter_features(_pad_input(lifter_input, leading_frame_count), up, som)
    window_starts = compute_window_starts(len(features), WINDOW_FRAME_COUNT, hop_length)
    window_predictions = model(features[window_starts[:, None] + np.arange(WINDOW_FRAME_COUNT)])
    predictions = average_overlapping_windows(window_predictions, window_starts)
    unpadded = slice(leading_frame_count, leading_frame_count + len(lifter_input.rays))
    return _decode_predictions(predictions[unpadded], axes[unpadded], angular_scales[unpadded])


def _decode_predictions(predictions: Array, axes: Array, angular_scales: Array) -> LifterOutput:
    """Convert `predictions` [frame_count, channel_count] from the virtual camera's `axes` to those of the input."""
    outputs = {name: predictions[:, channels] for name, channels in OUTPUT_SLICES.items()}

    def to_input_axes(vectors: Array) -> Array:
        return np.einsum("fa,fab->fb", vectors, axes)

    x, z = normalize_vectors(outputs["rotation_axes"].reshape(-1, 2, 3, BODY_JOINT_COUNT).transpose(1, 0, 3, 2) @ axes)
    # Symmetric orthogonalization: unlike Gram-Schmidt, it favors neither column.
    bisector, antibisector = normalize_vectors(x + z), normalize_vectors(x - z)
    x, z = (bisector + antibisector) / 2**0.5, (bisector - antibisector) / 2**0.5
    distances = np.exp(outputs["root"][:, 2]) / angular_scales
    return LifterOutput(
        world_rotations=quat.make_continuous(quat.from_matrix(np.stack([x, np.cross(z, x), z], axis=-1))),
        root=to_input_axes(np.c_[outputs["root"][:, :2], distances]),
        velocity=to_input_axes(outputs["velocity"]),
        up=normalize_vectors(to_input_axes(outputs["up"])),
        contacts=0.5 + 0.5 * np.tanh(outputs["contacts"] / 2),  # the logistic function, without overflow
        proportions=outputs["proportions"] / 10,
    )

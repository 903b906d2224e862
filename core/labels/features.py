"""The action classifier's input, for training and inference. Any change requires retraining the model."""

import numpy as np

from ..arrays import Array, normalize_vectors
from .body_measurements import JITTER_SIGMA_S, STRIDE_SIGMA_S, BodyMeasurements

FEATURE_FRAME_RATE = 24.0
CLIMB_SIGMA_S = 0.35  # smoothing that removes single steps, and preserves the ascent of a flight of stairs
TYPICAL_HIP_HEIGHT_RATIO = 0.8  # centers that channel
_LIMBS = (("UpLeg", "Leg"), ("Leg", "Foot"), ("Arm", "ForeArm"), ("ForeArm", "Hand"))


def compute_action_features(body: BodyMeasurements) -> Array:
    """[frames, channels], each within about 2 of zero. Channel 0 is 1, so that an all-zero row is padding."""
    hips = body.get_joint_positions("Hips")
    hip_axis, shoulder_axis = (
        normalize_vectors(np.diff(body.get_pair_positions(name), axis=1)[:, 0]) for name in ("UpLeg", "Arm")
    )
    torso_axes = np.stack([body.trunk_direction, hip_axis, shoulder_axis], axis=1)
    extremities = np.concatenate([body.get_pair_positions("Foot"), body.get_pair_positions("Hand")], axis=1)
    extremity_offsets = body.to_body_axes(extremities - hips[:, None])
    vertical_velocity, lower_sole_height = body.compute_velocity(hips[:, 2]), body.sole_heights.min(axis=1)
    # Each factor or divisor scales its channels by their typical magnitude.
    pose_features = [
        body.to_body_axes(torso_axes),
        *(body.compute_limb_directions(*joint_names) for joint_names in _LIMBS),
        2 * extremity_offsets,
        4 * (body.hip_height_ratio - TYPICAL_HIP_HEIGHT_RATIO),
    ]
    motion_features = [
        body.compute_velocity(extremity_offsets) / 1.5,
        body.hand_speeds / 1.5,
        body.relative_foot_speed / 1.5,
        body.hip_velocity,
        body.compute_velocity(body.heading, STRIDE_SIGMA_S / 2) / 2,
        np.diff(body.sole_heights) / 0.15,
        vertical_velocity / 0.5,
        body.compute_velocity(vertical_velocity, JITTER_SIGMA_S / 2) / 6,
        body.smooth_signal(vertical_velocity, CLIMB_SIGMA_S) / 0.2,
        body.compute_velocity(lower_sole_height, CLIMB_SIGMA_S) / 0.2,
        (lower_sole_height - body.smooth_signal(lower_sole_height, 2 * STRIDE_SIGMA_S)) / 0.08,
    ]
    columns = [np.ones(body.frame_count), *pose_features, *map(np.arcsinh, motion_features)]  # arcsinh limits outliers
    return np.concatenate([column.reshape(body.frame_count, -1) for column in columns], axis=1, dtype=np.float32)

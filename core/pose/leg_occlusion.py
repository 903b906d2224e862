"""Waist-up shots: detection of occluded legs, and a standing pose to replace them."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, smoothstep
from ..motion import quaternions as quat
from ..motion.skeleton import JOINT, get_joint_pair
from ..video.keypoints import get_keypoint_pairs
from .features import LIFTER_FRAME_RATE, LifterInput

MAX_OCCLUDED_SCORE = 0.1  # visibility * confidence of the best knee or ankle keypoint
SCORE_RAMP_WIDTH = 0.25  # above that, over which the legs become fully visible
OCCLUSION_SIGMA_S = 0.4
HEADING_SIGMA_S = 0.6  # the standing legs follow the pelvis heading this slowly
_LOWER_BODY_JOINTS = [
    JOINT["Hips"],
    *(joint for name in ("UpLeg", "Leg", "Foot", "ToeBase") for joint in get_joint_pair(name)),
]
_STANDING_PITCHES_RAD = np.array([0, -0.06, -0.06, 0.08, 0.08, 0, 0, 0, 0])  # of those joints: slightly bent knees


def compute_leg_occlusion_weights(lifter_input: LifterInput) -> Array:
    """[frame_count]: 0 where a knee or an ankle is visible, to 1 where all of them stay occluded or out of frame."""
    # The landmark model places missing legs inside the frame and reports them as visible, but with low confidence.
    scores = lifter_input.visibility * lifter_input.keypoint_confidence
    best_scores = scores[:, get_keypoint_pairs("Knee", "Ankle")].max(axis=1)
    occlusion = 1 - smoothstep((best_scores - MAX_OCCLUDED_SCORE) / SCORE_RAMP_WIDTH)
    mean_occlusion = gaussian_filter1d(occlusion, OCCLUSION_SIGMA_S * LIFTER_FRAME_RATE)
    return smoothstep(2 * mean_occlusion - 0.8)  # 0 up to a mean of 0.4, 1 from 0.9


def blend_to_standing_legs(world_rotations: Array, weights: Array) -> Array:
    """Blend the pelvis and legs of `world_rotations` (Z up) toward a standing pose, by `weights` [frame_count]."""
    lateral_axes = quat.rotate(world_rotations[:, JOINT["Hips"]], np.array([1.0, 0, 0]))
    lateral_axes = gaussian_filter1d(lateral_axes, HEADING_SIGMA_S * LIFTER_FRAME_RATE, axis=0, mode="nearest")
    headings = quat.from_axis_angle((0, 0, 1), np.arctan2(lateral_axes[:, 1], lateral_axes[:, 0]))

    frame_indices = np.flatnonzero(weights)[:, None]
    standing_rotations = quat.multiply(headings[frame_indices], quat.from_axis_angle((1, 0, 0), _STANDING_PITCHES_RAD))
    blended_rotations = world_rotations.copy()
    blended_rotations[frame_indices, _LOWER_BODY_JOINTS] = quat.slerp(
        world_rotations[frame_indices, _LOWER_BODY_JOINTS], standing_rotations, weights[frame_indices]
    )
    return blended_rotations

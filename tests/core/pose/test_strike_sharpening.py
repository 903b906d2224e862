"""Strike sharpening on a synthetic arm swing."""

import numpy as np
import pytest
from synthetic_motions import create_standing_motion, rotate_joints

from piying.core.arrays import compute_norms, smoothstep
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import JOINT, to_local_rotations
from piying.core.pose.features import LIFTER_FRAME_RATE
from piying.core.pose.rotation_smoothing import smooth_rotations
from piying.core.pose.strike_sharpening import detect_strikes, sharpen_strikes
from piying.core.video.keypoints import KEYPOINT_NAMES

SWING_START_S = 2


def create_arm_swing(angle_deg, duration_s, initial_angle_deg):
    """A standing pose whose left arm swings forward by `angle_deg` from SWING_START_S."""
    motion = create_standing_motion(frame_rate=LIFTER_FRAME_RATE)
    angles_deg = initial_angle_deg + angle_deg * smoothstep((motion.times - SWING_START_S) / duration_s)
    return rotate_joints(motion, LeftArm=((1, 0, 0), -angles_deg))


def create_punch():
    return create_arm_swing(60, 0.13, 60)


def smooth_and_sharpen(motion, image_motion_weight, smoothing=1):
    """Return the smoothed world rotations, and the same after sharpening."""
    strike_weights = detect_strikes(motion.positions, np.full((motion.frames, 2), image_motion_weight))
    smoothed = smooth_rotations(motion.world_rotations, np.zeros((motion.frames, len(KEYPOINT_NAMES))), smoothing)
    return smoothed, sharpen_strikes(smoothed, motion.world_rotations, strike_weights, smoothing)


def compute_peak_hand_speed(motion, world_rotations):
    positions, _ = motion.skeleton.compute_world_transforms(motion.root, to_local_rotations(world_rotations))
    return compute_norms(np.diff(positions[:, JOINT["LeftHand"]], axis=0)).max()


def test_sharpening_raises_the_punch_speed_and_affects_no_other_frame_or_limb():
    motion = create_punch()
    smoothed, sharpened = smooth_and_sharpen(motion, 1)
    original_speed = compute_peak_hand_speed(motion, motion.world_rotations)
    assert compute_peak_hand_speed(motion, smoothed) < original_speed < compute_peak_hand_speed(motion, sharpened)
    is_changed = quat.compute_angle(smoothed, sharpened) > 1e-3
    assert not is_changed[np.abs(motion.times - SWING_START_S) > 0.6].any()
    assert not is_changed[:, [JOINT[name] for name in ("RightArm", "Hips", "LeftUpLeg", "Head")]].any()


@pytest.mark.parametrize(
    ("motion", "image_motion_weight"),
    [(create_punch(), 0), (create_arm_swing(60, 1.5, 60), 1), (create_arm_swing(50, 0.3, -25), 1)],
    ids=["static image", "slow reach", "arm swing of a walk"],
)
def test_motion_that_is_not_a_strike_is_not_sharpened(motion, image_motion_weight):
    assert quat.compute_angle(*smooth_and_sharpen(motion, image_motion_weight)).max() < 1e-3


def test_maximum_smoothing_reduces_the_punch_speed():
    motion = create_punch()
    default_speed, smoothed_speed = (
        compute_peak_hand_speed(motion, smooth_and_sharpen(motion, 1, smoothing)[1]) for smoothing in (1, 4)
    )
    assert smoothed_speed < 0.8 * default_speed

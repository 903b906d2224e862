"""Geometric rules for gestures. Each `detect_` function returns a mask [frames].

An oscillation is defined by a minimum amplitude, the (minimum, maximum) half period, and a count of half cycles.
"""

import numpy as np

from ..arrays import Array, compute_norms, find_run_boundaries, find_true_runs, normalize_vectors
from ..motion import quaternions as quat
from ..motion.skeleton import JOINT
from .body_measurements import FORWARD, JITTER_SIGMA_S, STRIDE_SIGMA_S, BodyMeasurements

# Stance. The foot speeds are those of `BodyMeasurements.relative_foot_speed`.
MAX_PLANTED_SPEED_M_PER_S = 0.35  # a weight shift is slower, and any step is faster
MAX_SHUFFLE_SPEED_M_PER_S = 1.0  # a walk is faster
MIN_STANDING_HIP_HEIGHT_RATIO = 0.85
MAX_RESTING_HAND_SPEED_M_PER_S = 0.6
MIN_RESTING_TRUNK_COSINE = 0.5  # from the vertical
MIN_ALLOWED_FRACTION = 0.8  # of a half cycle's frames, in which the gesture's precondition must hold

# Bows
MIN_BOW_LEAN_RAD = np.radians(14)  # throughout the bow
MIN_BOW_DEPTH_RAD, MAX_BOW_DEPTH_RAD = np.radians(27), np.radians(115)  # relative to the lean before and after
UPRIGHT_WINDOW_S = 0.7  # in which that reference lean is measured
BOW_DURATION_RANGE_S = (0.5, 6.0)  # a longer lean is work in a bent posture
MAX_LEAN_VARIATION_RATIO = 2.4  # total variation over range; exactly 2 for one descent and one ascent
MIN_HEAD_PITCH_RATIO = 0.6  # the head's pitch, relative to the trunk's lean
MAX_BOW_FOOT_SPEED_M_PER_S = 1.5 * MAX_PLANTED_SPEED_M_PER_S  # at the deepest frame
MAX_SHOULDER_TILT_SINE, MAX_HEADING_CHANGE_RAD = np.sin(np.radians(20)), np.radians(30)  # exclude a sideways reach
# Above the floor, and in front of the shoulder. Outside these limits, the hand is reaching for an object.
MIN_BOW_HAND_HEIGHT_M, MAX_BOW_HAND_FORWARD_M = 0.5, 0.2

# Waves. A wrist above HIGH_HAND_HEIGHT_M is raised at any forearm angle. Heights are relative to the shoulder.
MIN_WAVE_HAND_HEIGHT_M, MIN_FOREARM_ELEVATION_SINE, HIGH_HAND_HEIGHT_M = -0.15, 0.3, 0.15
MIN_WAVE_TRUNK_COSINE = 0.7
MIN_WAVE_AMPLITUDE_M, WAVE_HALF_PERIOD_S, WAVE_HALF_CYCLE_COUNT = 0.02, (0.08, 0.7), 4
WAVE_MARGIN_S = 0.2  # for raising and lowering the hand

# Nods
MIN_NOD_AMPLITUDE_RAD, NOD_HALF_PERIOD_S, NOD_HALF_CYCLE_COUNT = np.radians(3.5), (0.1, 0.7), 3
CHEST_MOTION_WEIGHT = 1.5  # of the chest's pitch as evidence against a nod, relative to the head's yaw

# Laughs: the chest shakes, or the body rocks.
MIN_SHAKE_AMPLITUDE_RAD, SHAKE_HALF_PERIOD_S, SHAKE_HALF_CYCLE_COUNT = np.radians(1.2), (0.06, 0.28), 6
MIN_ROCK_AMPLITUDE_RAD, ROCK_HALF_PERIOD_S, ROCK_HALF_CYCLE_COUNT = np.radians(12), (0.25, 1.8), 4
MIN_ROCK_CHEST_RANGE_RAD = 3 * MIN_ROCK_AMPLITUDE_RAD
BACKWARD_PITCH_THRESHOLD_RAD = np.radians(-22)  # the head must tilt further back than this
MAX_HAND_TO_SPINE_M = 0.33  # a wrist this near the middle of the spine is on the abdomen or the chest


def detect_bows(body: BodyMeasurements) -> Array:
    """The trunk and head tilt straight forward and return, in place, without reaching for an object."""
    lean = body.smooth_signal(body.lean_angle, 2 * JITTER_SIGMA_S)
    is_bow_posture, head_pitch = _detect_bow_posture(body), body.compute_pitch("Head")
    window_length = round(UPRIGHT_WINDOW_S * body.frame_rate)
    bow_ranges = []
    for start_index, stop_index in find_true_runs(lean > MIN_BOW_LEAN_RAD):
        frames = slice(start_index, stop_index)
        deepest_index = start_index + lean[frames].argmax()
        lean_before = lean[max(0, start_index - window_length) : start_index + 1].min()
        lean_after = lean[stop_index - 1 : stop_index + window_length].min()
        if (
            MIN_BOW_DEPTH_RAD < lean[deepest_index] - max(lean_before, lean_after) < MAX_BOW_DEPTH_RAD
            and BOW_DURATION_RANGE_S[0] < (stop_index - start_index) / body.frame_rate < BOW_DURATION_RANGE_S[1]
            and np.abs(np.diff(lean[frames])).sum() < MAX_LEAN_VARIATION_RATIO * np.ptp(lean[frames])
            and head_pitch[frames].max() > MIN_HEAD_PITCH_RATIO * min(lean[deepest_index], np.pi / 2)
            and is_bow_posture[deepest_index]
            and np.ptp(body.heading[frames]) < MAX_HEADING_CHANGE_RAD
            and body.relative_foot_speed[frames].mean() < MAX_SHUFFLE_SPEED_M_PER_S
            and body.hip_height_ratio[frames].min() > MIN_STANDING_HIP_HEIGHT_RATIO
        ):
            bow_ranges.append((start_index, stop_index))
    return body.create_mask(bow_ranges, STRIDE_SIGMA_S, STRIDE_SIGMA_S)


def detect_waves(body: BodyMeasurements) -> Array:
    """A raised hand oscillates, more laterally than forward."""
    wrist_offsets = body.to_body_axes(body.wrist_offsets)
    is_forearm_raised = body.compute_limb_directions("ForeArm", "Hand")[..., 2] > MIN_FOREARM_ELEVATION_SINE
    is_raised = (wrist_offsets[..., 2] > MIN_WAVE_HAND_HEIGHT_M) & is_forearm_raised
    is_raised |= wrist_offsets[..., 2] > HIGH_HAND_HEIGHT_M
    is_raised &= body.trunk_direction[:, 2:] > MIN_WAVE_TRUNK_COSINE
    knuckle_motion = _apply_band_pass(body, wrist_offsets + body.to_body_axes(body.hand_vectors), WAVE_HALF_PERIOD_S)
    wave_ranges = []
    for side_index in range(2):
        motion, is_allowed = knuckle_motion[:, side_index], is_raised[:, side_index]
        for start_index, stop_index in _find_oscillations(
            body, motion[:, 0], MIN_WAVE_AMPLITUDE_M, WAVE_HALF_PERIOD_S, WAVE_HALF_CYCLE_COUNT, is_allowed
        ):
            lateral_std, forward_std, _ = motion[start_index:stop_index].std(axis=0)
            if lateral_std > forward_std:
                wave_ranges.append((start_index, stop_index))
    return body.create_mask(wave_ranges, WAVE_MARGIN_S, WAVE_MARGIN_S)


def detect_nods(body: BodyMeasurements) -> Array:
    """The head's pitch oscillates, while its yaw and the chest's pitch are nearly constant."""
    head_motion = _apply_band_pass(body, body.compute_pitch("Head"), NOD_HALF_PERIOD_S)
    chest_motion = _apply_band_pass(body, body.compute_pitch("Spine2"), NOD_HALF_PERIOD_S)
    neck_motion, is_resting = head_motion - chest_motion, _detect_resting_limbs(body)
    frame_ranges = _find_oscillations(
        body, neck_motion, MIN_NOD_AMPLITUDE_RAD, NOD_HALF_PERIOD_S, NOD_HALF_CYCLE_COUNT, is_resting
    )
    lateral_gaze = body.to_body_axes(quat.rotate(body.rotations[:, [JOINT["Head"]]], FORWARD))[:, 0, 0]
    yaw_motion = _apply_band_pass(body, lateral_gaze, NOD_HALF_PERIOD_S)
    other_motion = np.maximum(np.abs(yaw_motion), CHEST_MOTION_WEIGHT * np.abs(chest_motion))
    nod_ranges = [
        (start_index, stop_index)
        for start_index, stop_index in frame_ranges
        if other_motion[start_index:stop_index].mean() < head_motion[start_index:stop_index].std() / 2
    ]
    return body.create_mask(nod_ranges)


def detect_laughs(body: BodyMeasurements) -> Array:
    """The chest shakes while the limbs rest, or the body rocks with a hand on the torso and the head tilting back."""
    head_pitch, chest_pitch = body.compute_pitch("Head"), body.compute_pitch("Spine2")
    chest_motion, is_resting = _apply_band_pass(body, chest_pitch, SHAKE_HALF_PERIOD_S), _detect_resting_limbs(body)
    shake_ranges = _find_oscillations(
        body, chest_motion, MIN_SHAKE_AMPLITUDE_RAD, SHAKE_HALF_PERIOD_S, SHAKE_HALF_CYCLE_COUNT, is_resting
    )
    is_standing = body.relative_foot_speed < MAX_SHUFFLE_SPEED_M_PER_S
    is_standing &= body.hip_height_ratio > MIN_STANDING_HIP_HEIGHT_RATIO
    hand_distances_m = compute_norms(body.get_pair_positions("Hand") - body.get_joint_positions("Spine1")[:, None])
    has_hand_on_torso = hand_distances_m.min(axis=1) < MAX_HAND_TO_SPINE_M
    head_motion = _apply_band_pass(body, head_pitch, ROCK_HALF_PERIOD_S)
    rock_ranges = [
        (start_index, stop_index)
        for start_index, stop_index in _find_oscillations(
            body, head_motion, MIN_ROCK_AMPLITUDE_RAD, ROCK_HALF_PERIOD_S, ROCK_HALF_CYCLE_COUNT, is_standing
        )
        if head_pitch[start_index:stop_index].min() < BACKWARD_PITCH_THRESHOLD_RAD
        and np.ptp(chest_pitch[start_index:stop_index]) > MIN_ROCK_CHEST_RANGE_RAD
        and has_hand_on_torso[start_index:stop_index].mean() > 0.5
    ]
    return body.create_mask([*shake_ranges, *rock_ranges])


def _detect_bow_posture(body: BodyMeasurements) -> Array:
    """The shoulders are level, the feet are nearly static, and neither hand is low or extended forward."""
    hand_heights_m = body.get_pair_positions("Hand")[..., 2].min(axis=1) - body.sole_heights.min(axis=1)
    hands_forward_m = body.to_body_axes(body.wrist_offsets)[..., 1].max(axis=1)
    shoulder_axis = normalize_vectors(np.diff(body.get_pair_positions("Arm"), axis=1)[:, 0])
    return (
        (hand_heights_m > MIN_BOW_HAND_HEIGHT_M)
        & (hands_forward_m < MAX_BOW_HAND_FORWARD_M)
        & (np.abs(shoulder_axis[:, 2]) < MAX_SHOULDER_TILT_SINE)
        & (body.relative_foot_speed < MAX_BOW_FOOT_SPEED_M_PER_S)
    )


def _detect_resting_limbs(body: BodyMeasurements) -> Array:
    return (
        (body.relative_foot_speed < MAX_PLANTED_SPEED_M_PER_S)
        & (body.max_hand_speed < MAX_RESTING_HAND_SPEED_M_PER_S)
        & (body.trunk_direction[:, 2] > MIN_RESTING_TRUNK_COSINE)
    )


def _apply_band_pass(body: BodyMeasurements, values: Array, half_period_range_s: tuple[float, float]) -> Array:
    """A difference of Gaussians that removes the jitter and drift outside `half_period_range_s` from `values`."""
    min_half_period_s, max_half_period_s = half_period_range_s
    return body.smooth_signal(values, min_half_period_s / 3) - body.smooth_signal(values, max_half_period_s / 2)


def _find_oscillations(
    body: BodyMeasurements,
    signal: Array,
    min_amplitude: float,
    half_period_range_s: tuple[float, float],
    min_half_cycle_count: int,
    is_allowed: Array,
) -> Array:
    """[ranges, 2]: the frame ranges in which the zero-mean `signal` has consecutive valid half cycles."""
    zero_crossings = find_run_boundaries(signal > 0)
    start_indices, frame_counts = zero_crossings[:-1], np.diff(zero_crossings)
    is_valid = (
        (np.maximum.reduceat(np.abs(signal), start_indices) > min_amplitude)
        & (np.add.reduceat(is_allowed, start_indices) > MIN_ALLOWED_FRACTION * frame_counts)
        & (frame_counts >= round(half_period_range_s[0] * body.frame_rate))
        & (frame_counts <= half_period_range_s[1] * body.frame_rate + 1)
    )
    half_cycle_ranges = find_true_runs(is_valid)
    return zero_crossings[half_cycle_ranges[np.diff(half_cycle_ranges)[:, 0] >= min_half_cycle_count]]

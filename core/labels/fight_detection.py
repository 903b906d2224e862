"""Fight detection: a classifier scores the frames near fast limb motion, and Viterbi decoding sums that evidence."""

import numpy as np
from scipy.ndimage import morphological_gradient

from ..arrays import Array, compute_norms, find_run_boundaries, find_true_runs
from ..onnx_model import OnnxModel, predict_per_frame
from .body_measurements import BodyMeasurements
from .decode import find_viterbi_path
from .features import TYPICAL_HIP_HEIGHT_RATIO

# A fast limb is a fast, raised wrist, or a raised foot.
MIN_HAND_SPEED_M_PER_S, MIN_HAND_HEIGHT_M = 1.2, -0.33  # both relative to the shoulder
MIN_KICK_HEIGHT_M = 0.35  # above the other foot
FAST_LIMB_MARGIN_S = 0.17  # this near a fast limb, the classifier's evidence has full weight
PAUSE_MARGIN_S, PAUSE_WEIGHT = 0.85, 0.2  # this near, it has this weight; further away there is no fight

MIN_PUNCH_EXTENSION_M, PUNCH_WINDOW_S = 0.28, 0.8  # the change in shoulder-to-wrist distance within this time
MIN_FOOT_SPEED_M_PER_S = 0.4

# Evidence is in log-odds per second. A fight lasts while it passes the low threshold, and must pass the high one once.
HIGH_LOG_ODDS_THRESHOLD, LOW_LOG_ODDS_THRESHOLD = 0.25, -0.5
MIN_LOG_ODDS = -0.5  # the evidence near a fast limb is clamped to this
IDLE_LOG_ODDS = -0.3  # the evidence elsewhere
MAX_SWITCH_COST = 2.0  # for starting or ending a fight
SWITCH_COST_PER_S = 0.3  # of the clip's duration: the cost in clips that are too short for the maximum
MIN_FIGHT_CONFIDENCE = 0.5

_SIDE_SIGNS = np.array([[1, 1, 1], [-1, 1, 1]])  # mirrors the lateral axis of the right side


def detect_fights(body: BodyMeasurements, fight_classifier: OnnxModel) -> tuple[Array, Array]:
    """A mask [frames] of fights, and their confidence [frames]."""
    fast_limb_ranges = find_true_runs(_detect_fast_limbs(body))
    is_candidate = body.create_mask(fast_limb_ranges, PAUSE_MARGIN_S, PAUSE_MARGIN_S)
    if not is_candidate.any():
        return is_candidate, np.zeros(body.frame_count)
    probabilities = predict_per_frame(fight_classifier, compute_fight_features(body), is_candidate)
    other_log_probabilities, fight_log_probabilities = np.log(probabilities + 1e-6).T
    log_odds = fight_log_probabilities - other_log_probabilities
    weights = np.where(body.create_mask(fast_limb_ranges, FAST_LIMB_MARGIN_S, FAST_LIMB_MARGIN_S), 1, PAUSE_WEIGHT)
    switch_cost = min(MAX_SWITCH_COST, SWITCH_COST_PER_S * body.frame_count / body.frame_rate)

    def decode_margins(log_odds_margins: Array) -> Array:
        evidence = np.where(is_candidate, weights * np.maximum(log_odds_margins, MIN_LOG_ODDS), IDLE_LOG_ODDS)
        return _decode_evidence(evidence / body.frame_rate, switch_cost)

    max_margins = np.where(_detect_punches_or_footwork(body), np.inf, 0)
    is_confident = decode_margins(np.minimum(log_odds - HIGH_LOG_ODDS_THRESHOLD, max_margins))
    fight_ranges = [
        (start_index, stop_index)
        for start_index, stop_index in find_true_runs(decode_margins(log_odds - LOW_LOG_ODDS_THRESHOLD))
        if is_confident[start_index:stop_index].any()
    ]
    confidence = np.maximum(np.exp(fight_log_probabilities), MIN_FIGHT_CONFIDENCE)
    return is_candidate & body.create_mask(fight_ranges), confidence


def compute_fight_features(body: BodyMeasurements) -> Array:
    """[frames, 2 * channels]: the left side's features, then the right side's. Mirroring a motion swaps the halves."""
    hips = body.get_joint_positions("Hips")[:, None]
    upper_arm_directions = body.compute_limb_directions("Arm", "ForeArm")
    forearm_directions = body.compute_limb_directions("ForeArm", "Hand")
    hands, feet, shoulders = (body.get_pair_positions(name) for name in ("Hand", "Foot", "Arm"))
    hand_offsets, foot_offsets = (body.to_body_axes(joints - hips) * _SIDE_SIGNS for joints in (hands, feet))
    hand_separations, foot_separations, shoulder_separations = (
        joints - joints[:, ::-1] for joints in (hands, feet, shoulders)
    )
    wrist_accelerations = body.compute_velocity(body.compute_velocity(body.to_body_axes(body.wrist_offsets)))
    # The factors, offsets and divisors normalize each channel by its typical value. The model was trained with them.
    pose_features = [
        np.ones((body.frame_count, 2)),
        upper_arm_directions * _SIDE_SIGNS,
        forearm_directions * _SIDE_SIGNS,
        (upper_arm_directions * forearm_directions).sum(axis=-1),
        2 * hand_offsets,
        2 * foot_offsets,
        3 * compute_norms(hand_separations) - 1.5,
        3 * compute_norms(foot_separations[..., :2]) - 1,
        4 * (np.c_[body.hip_height_ratio, body.hip_height_ratio] - TYPICAL_HIP_HEIGHT_RATIO),
    ]
    motion_features = [
        body.compute_velocity(hand_offsets) / 1.5,
        body.hand_speeds / 1.5,
        body.compute_velocity(compute_norms(body.wrist_offsets)) / 0.7,
        compute_norms(wrist_accelerations) / 8,
        compute_norms(body.compute_velocity(foot_separations)) / 1.5,
        body.compute_velocity(body.to_body_axes(shoulder_separations)[..., 1]) / 0.12,
    ]
    columns = [
        column.reshape(body.frame_count, 2, -1) for column in (*pose_features, *map(np.arcsinh, motion_features))
    ]
    return np.concatenate(columns, axis=-1, dtype=np.float32).reshape(body.frame_count, -1)


def _decode_evidence(evidence: Array, switch_cost: float) -> Array:
    """The mask [frames] that maximizes the sum of `evidence` within it, less `switch_cost` for each start and end."""
    boundaries = find_run_boundaries(evidence > 0)  # an optimal mask changes only where the evidence changes sign
    # The padding forces the path to start and end outside a fight.
    run_sums = np.pad(np.add.reduceat(evidence, boundaries[:-1]), 1, constant_values=-2 * switch_cost)
    path = find_viterbi_path(run_sums[:, None] * (0, 1), switch_cost)[1:-1]
    return np.repeat(path == 1, np.diff(boundaries))


def _detect_punches_or_footwork(body: BodyMeasurements) -> Array:
    """[frames]: whether an arm extends or the feet move. Most mimes and household tasks have neither."""
    window_length = round(PUNCH_WINDOW_S * body.frame_rate) | 1
    extension_changes_m = morphological_gradient(compute_norms(body.wrist_offsets), (window_length, 1))
    is_punching = extension_changes_m.max(axis=1) > MIN_PUNCH_EXTENSION_M
    return is_punching | (body.relative_foot_speed > MIN_FOOT_SPEED_M_PER_S)


def _detect_fast_limbs(body: BodyMeasurements) -> Array:
    is_hand_raised = body.wrist_offsets[..., 2] > MIN_HAND_HEIGHT_M
    has_fast_hand = (is_hand_raised & (body.hand_speeds > MIN_HAND_SPEED_M_PER_S)).any(axis=1)
    return has_fast_hand | (np.ptp(body.sole_heights, axis=1) > MIN_KICK_HEIGHT_M)

"""Correction of the landmark model's left-right swaps."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, compute_norms
from ..video.keypoints import (
    KEYPOINT_NAMES,
    LEG_KEYPOINTS,
    MAIN_KEYPOINTS,
    MIRRORED_KEYPOINTS,
    TORSO_KEYPOINTS,
    get_keypoint_pairs,
)
from ..video.track import PersonObservations

_IDENTITY_PERMUTATION = np.arange(len(KEYPOINT_NAMES))
_LEG_SWAP_PERMUTATION = np.where(
    np.isin(_IDENTITY_PERMUTATION, LEG_KEYPOINTS), MIRRORED_KEYPOINTS, _IDENTITY_PERMUTATION
)
# Indexed by a swap state, which is a combination of the two bit flags below. Both together swap all but the legs.
KEYPOINT_PERMUTATIONS = np.array(
    [_IDENTITY_PERMUTATION, MIRRORED_KEYPOINTS, _LEG_SWAP_PERMUTATION, _LEG_SWAP_PERMUTATION[MIRRORED_KEYPOINTS]]
)
SWAP_WHOLE_BODY = 1
SWAP_LEGS = 2
_STATE_COUNT = len(KEYPOINT_PERMUTATIONS)

# Costs are in meters of keypoint prediction error.
_SWAP_COSTS_M_PER_S = np.array([0, 1.2, 1.2, 2.4])  # of staying in each state
_MAX_SWAP_COST_INTERVAL_S = 0.2  # one observation is charged for this time at most
_TRANSITION_COST_M = 0.12  # of each change of state
_INITIAL_TRANSITION_FACTOR = 3  # between the first two observations, which have no prediction error
_FULL_WEIGHT_INTERVAL_S = 0.1  # the prediction error over a longer interval is weighted inversely to it
_MAX_INTERVAL_RATIO = 1.5  # limits the extrapolation, relative to the previous interval
_SWAPPED_CONFIDENCE_FACTOR = 0.85
_COMPARED_KEYPOINTS = MAIN_KEYPOINTS + get_keypoint_pairs("Toe")


def resolve_left_right_swaps(observations: PersonObservations) -> PersonObservations:
    """Permute each observation's keypoints by the swap states that give the smoothest motion."""
    if len(observations.times) < 3:
        return observations
    intervals_s = np.diff(observations.times)
    charged_intervals_s = np.minimum(np.r_[intervals_s[0], intervals_s], _MAX_SWAP_COST_INTERVAL_S)
    state_costs = _SWAP_COSTS_M_PER_S * charged_intervals_s[:, None]
    is_transition = 1 - np.eye(_STATE_COUNT)
    step_costs = _compute_prediction_errors(observations)
    step_costs += state_costs[2:, None, None] + _TRANSITION_COST_M * is_transition
    initial_costs = (
        state_costs[0][:, None] + state_costs[1] + _INITIAL_TRANSITION_FACTOR * _TRANSITION_COST_M * is_transition
    )
    return permute_keypoints(observations, _find_second_order_path(initial_costs, step_costs))


def _compute_prediction_errors(observations: PersonObservations) -> Array:
    """[n - 2, 4, 4, 4]: the weighted error in meters for the swap states of each three consecutive observations.

    A swinging limb crosses the opposite one, so positions are compared with a linear extrapolation.
    """
    torso_centers = observations.keypoints[:, TORSO_KEYPOINTS].mean(axis=1, keepdims=True)
    positions = (observations.keypoints - torso_centers) / observations.pixels_per_meter[:, None, None]
    permutations = KEYPOINT_PERMUTATIONS[:, _COMPARED_KEYPOINTS]
    positions, confidence = positions[:, permutations], observations.keypoint_confidence[:, permutations]

    intervals_s = np.diff(observations.times)
    damping = np.clip(1.1 - intervals_s[1:] * 4, 0, 0.7)  # 0.7 up to 0.1 s, 0 from 0.275 s
    gains = (np.clip(intervals_s[1:] / intervals_s[:-1], 0, _MAX_INTERVAL_RATIO) * damping).astype(np.float32)
    displacements = positions[1:-1, None] - positions[:-2, :, None]
    predictions = positions[1:-1, None] + displacements * gains[:, None, None, None, None]

    interval_weights = np.minimum(1, _FULL_WEIGHT_INTERVAL_S / intervals_s[1:])
    weights = np.minimum(confidence[1:-1, :, None], confidence[2:, None]) * interval_weights[:, None, None, None]
    errors = [
        (compute_norms(predictions - positions[2:, None, None, state]) * weights[:, None, :, state]).sum(-1)
        for state in range(_STATE_COUNT)
    ]
    return np.stack(errors, axis=-1)


def _find_second_order_path(initial_costs: Array, step_costs: Array) -> Array:
    """[n]: the Viterbi path for `initial_costs` [4, 4] of the first two states and `step_costs` [n - 2, 4, 4, 4]."""
    path_costs, backpointers = initial_costs, []
    for costs in step_costs:
        candidate_costs = path_costs[:, :, None] + costs
        backpointers.append(candidate_costs.argmin(axis=0))
        path_costs = candidate_costs.min(axis=0)
    reversed_path = list(divmod(int(path_costs.argmin()), _STATE_COUNT))[::-1]
    for previous_states in reversed(backpointers):
        reversed_path.append(previous_states[reversed_path[-1], reversed_path[-2]])
    return np.array(reversed_path[::-1])


def permute_keypoints(observations: PersonObservations, swap_states: Array) -> PersonObservations:
    """Reorder each observation's keypoints by `KEYPOINT_PERMUTATIONS[swap_states]`."""
    rows, permutations = np.arange(len(swap_states))[:, None], KEYPOINT_PERMUTATIONS[swap_states]
    patch_permutations = np.argsort(MAIN_KEYPOINTS)[
        np.searchsorted(np.sort(MAIN_KEYPOINTS), permutations[:, MAIN_KEYPOINTS])
    ]
    # A whole-body swap means that the model confused front and back, which invalidates its depths and hand landmarks.
    is_flipped = ((swap_states & SWAP_WHOLE_BODY) > 0)[:, None]
    confidence_factors = np.where(is_flipped, _SWAPPED_CONFIDENCE_FACTOR, 1)
    return replace(
        observations,
        keypoints=observations.keypoints[rows, permutations],
        depth=observations.depth[rows, permutations] * np.where(is_flipped, 0, 1),
        visibility=observations.visibility[rows, permutations],
        keypoint_confidence=observations.keypoint_confidence[rows, permutations] * confidence_factors,
        hog3d_change=observations.hog3d_change[rows, patch_permutations],
        hand_landmarks=np.where(is_flipped[..., None, None], np.nan, observations.hand_landmarks),
    )

"""Splitting of a person's observations into continuous sequences, and removal of unreliable observations."""

import numpy as np

from ..arrays import Array, compute_norms
from ..video.keypoints import TORSO_KEYPOINTS
from ..video.track import PersonObservations, Track
from .left_right_swaps import SWAP_LEGS, SWAP_WHOLE_BODY, permute_keypoints, resolve_left_right_swaps
from .settings import Correction

MAX_INTERPOLATED_GAP_S = 0.7  # about one step: the motion in a longer gap cannot be inferred
MIN_GAP_FRAMES = 1.5  # at a low frame rate, the interval between consecutive frames is not a gap
MIN_JUMP_CUT_DISTANCE_M = 0.35  # of the torso, between consecutive observations
MIN_JUMP_CUT_SPEED_RATIO = 3.0  # to the torso speed in the adjacent intervals
MIN_REFERENCE_SPEED_M_PER_S = 1  # the lower bound of that adjacent speed
MIN_SEQUENCE_DURATION_S = 0.3  # if there are longer sequences, a shorter one is a false detection
MIN_VISIBLE_FRACTION = 0.2  # of the keypoints: less is a hand at the frame border
BORDER_MARGIN_M = 0.3  # a torso this near to the left or right border may be truncated
MIN_OCCLUSION_DURATION_S = 0.2  # a longer interval between observations is an occlusion
OCCLUSION_MARGIN_S = 0.15  # before and after an occlusion, in which the body is partly occluded
# Ratios of an observation's keypoint confidence to the median of its sequence.
MIN_CONFIDENCE_RATIO = 0.7
MIN_BORDER_CONFIDENCE_RATIO = 0.8  # of the torso, within BORDER_MARGIN_M
MIN_UNOCCLUDED_CONFIDENCE_RATIO = 0.9  # next to an occluded entrance or exit


def compute_correction_mask(corrections: tuple[Correction, ...], kind: str, times: Array) -> Array:
    """Return which of `times` lie in one of the `corrections` of `kind`."""
    is_corrected = np.zeros(len(times), bool)
    for correction in corrections:
        is_corrected |= (correction.kind == kind) & (times >= correction.start) & (times <= correction.end)
    return is_corrected


def split_into_sequences(
    observations: PersonObservations, track: Track, corrections: tuple[Correction, ...]
) -> list[PersonObservations]:
    """Split `observations` at cuts and long gaps, drop the unreliable ones, and resolve left-right swaps."""
    is_in_frame = (observations.visibility > 0).mean(axis=1) > MIN_VISIBLE_FRACTION
    observations = observations[is_in_frame & ~compute_correction_mask(corrections, "BRIDGE", observations.times)]
    times = observations.times
    if not len(times):
        return []
    intervals_s = np.diff(times)
    is_split = intervals_s > max(MAX_INTERPOLATED_GAP_S, MIN_GAP_FRAMES / track.frame_rate)
    is_split |= _detect_jump_cuts(observations)
    is_split &= ~compute_correction_mask(corrections, "BRIDGE", times[:-1] + intervals_s / 2)
    is_split |= np.diff(np.searchsorted(track.cuts, times, side="right")) > 0

    sequences = []
    for indices in np.split(np.arange(len(times)), np.flatnonzero(is_split) + 1):
        sequence = _trim_border_observations(observations[indices], track.size[0])
        sequences.append(resolve_left_right_swaps(_drop_low_confidence_observations(sequence, track)))
    min_duration_s = min(MIN_SEQUENCE_DURATION_S, max(np.ptp(sequence.times) for sequence in sequences))
    return [
        _apply_swap_corrections(sequence, corrections)
        for sequence in sequences
        if np.ptp(sequence.times) >= min_duration_s
    ]


def _trim_border_observations(observations: PersonObservations, frame_width_px: int) -> PersonObservations:
    """Trim the entrance and exit at the frame's sides, where the model fits a whole pose to a truncated body."""
    torso_x = observations.keypoints[:, TORSO_KEYPOINTS, 0].mean(axis=1)
    confidence = observations.keypoint_confidence[:, TORSO_KEYPOINTS].mean(axis=1)
    is_at_border = np.minimum(torso_x, frame_width_px - torso_x) < BORDER_MARGIN_M * observations.pixels_per_meter
    valid_indices = np.flatnonzero(~is_at_border | (confidence >= MIN_BORDER_CONFIDENCE_RATIO * np.median(confidence)))
    return observations[np.arange(valid_indices[0], valid_indices[-1] + 1)]


def _drop_low_confidence_observations(observations: PersonObservations, track: Track) -> PersonObservations:
    """Drop low-confidence observations that form a short run or adjoin an occlusion. Interpolation is more accurate.

    An observation between a front and a back view would also make a left-right swap look like a real rotation.
    """
    times, confidence = observations.times, observations.keypoint_confidence.mean(axis=1)
    is_confident = confidence >= MIN_CONFIDENCE_RATIO * np.median(confidence)
    confident_times = np.r_[-np.inf, times[is_confident], np.inf]
    next_indices = np.searchsorted(confident_times, times)
    is_in_short_run = confident_times[next_indices] - confident_times[next_indices - 1] < MIN_OCCLUSION_DURATION_S

    # With the shot's bounds included, an entrance or exit within the shot also adjoins an occlusion.
    shot_start, shot_end = np.clip(track.find_shot_bounds(times[0]), track.start, track.end)
    bounds = np.r_[shot_start, times, shot_end]
    gap_indices = np.flatnonzero(np.diff(bounds) > max(MIN_OCCLUSION_DURATION_S, MIN_GAP_FRAMES / track.frame_rate))
    margin_starts, margin_ends = bounds[gap_indices] - OCCLUSION_MARGIN_S, bounds[gap_indices + 1] + OCCLUSION_MARGIN_S
    is_near_occlusion = np.searchsorted(margin_starts, times) > np.searchsorted(margin_ends, times)

    is_entering = (times < times[0] + OCCLUSION_MARGIN_S) & (0 in gap_indices) & ~is_confident[0]
    is_leaving = (times > times[-1] - OCCLUSION_MARGIN_S) & (len(times) in gap_indices) & ~is_confident[-1]
    is_degraded = confidence < MIN_UNOCCLUDED_CONFIDENCE_RATIO * np.median(confidence)
    is_partly_occluded = (is_entering | is_leaving) & is_degraded
    return observations[(is_confident | ~(is_in_short_run | is_near_occlusion)) & ~is_partly_occluded]


def _detect_jump_cuts(observations: PersonObservations) -> Array:
    """[n - 1], bool: the intervals in which the torso jumps. Cut detection misses these: the background is the same."""
    torso_centers = observations.keypoints[:, TORSO_KEYPOINTS].mean(axis=1)
    distances_m = compute_norms(np.diff(torso_centers, axis=0)) / observations.pixels_per_meter[1:]
    speeds = np.pad(distances_m / np.diff(observations.times), 1)
    reference_speeds = np.maximum(np.maximum(speeds[:-2], speeds[2:]), MIN_REFERENCE_SPEED_M_PER_S)
    return (distances_m > MIN_JUMP_CUT_DISTANCE_M) & (speeds[1:-1] > MIN_JUMP_CUT_SPEED_RATIO * reference_speeds)


def _apply_swap_corrections(
    observations: PersonObservations, corrections: tuple[Correction, ...]
) -> PersonObservations:
    is_body_swapped = compute_correction_mask(corrections, "SWAP", observations.times)
    is_leg_swapped = compute_correction_mask(corrections, "SWAP_LEGS", observations.times)
    return permute_keypoints(observations, is_body_swapped * SWAP_WHOLE_BODY + is_leg_swapped * SWAP_LEGS)

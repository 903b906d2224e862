"""Removal of tracklets that are a second estimate of a body that another tracklet already covers.

Given a crop of a leg or a trunk, the landmark model fits a whole skeleton into it. Such a skeleton lies within the
silhouette of the real body, and has a lower keypoint confidence. A real person at that position would be occluded.
"""

import numpy as np

from ..arrays import Array, compute_norms, find_nearest_indices, find_true_runs, interpolate_samples
from .keypoints import KEYPOINT_CONNECTIONS, KEYPOINT_INDEX, MAIN_KEYPOINTS, get_keypoint_pairs
from .track import PersonObservations
from .tracklet import Tracklet

SILHOUETTE_RADIUS_M = 0.16  # around a bone: half of a clothed limb's width, plus the keypoints' error
MIN_COVERED_FRACTION = 0.75  # of the main keypoints
HEAD_RADIUS_M, MIN_COVERED_FRACTION_SAME_HEAD = 0.1, 0.5  # the threshold for two skeletons that share a head
MAX_SAMPLE_DISTANCE_S = 0.15  # further from any observation, a tracklet's silhouette is unknown
MAX_INTERRUPTION_S = 0.3  # between two observations of one run of duplicates
CONFIDENCE_MARGIN = 0.1  # by which a tracklet must exceed one that started earlier, to replace it
_HEAD = [KEYPOINT_INDEX["Nose"], *get_keypoint_pairs("Ear")]
_BONES = np.array(
    KEYPOINT_CONNECTIONS
    + [
        (KEYPOINT_INDEX[head_name], KEYPOINT_INDEX[tail_name])
        for head_name, tail_name in (
            ("LeftAnkle", "LeftToe"),
            ("RightAnkle", "RightToe"),
            ("LeftShoulder", "Nose"),
            ("RightShoulder", "Nose"),
            ("LeftShoulder", "RightHip"),
            ("RightShoulder", "LeftHip"),
        )
    ]
)


def remove_duplicates(tracklets: list[Tracklet]) -> list[Tracklet]:
    """`tracklets` without the observations that lie on the body of a more confident tracklet.

    They are removed at a tracklet's start and end, and in its interior where the other tracklet exists only on this
    body. Otherwise they stay: two people who cross are also observed separately.
    """
    time_ranges = np.array([tracklet.observations.times[[0, -1]] for tracklet in tracklets]).reshape(-1, 2)
    parts = []
    for index, tracklet in enumerate(tracklets):
        times = tracklet.observations.times
        is_duplicate, is_removed = np.zeros((2, len(times)), bool)
        for other_index in np.flatnonzero((time_ranges[:, 0] < times[-1]) & (time_ranges[:, 1] > times[0])):
            if other_index == index:
                continue
            is_covered = _find_duplicate_observations(tracklet.observations, tracklets[other_index].observations)
            is_duplicate |= is_covered
            start, end = time_ranges[other_index]
            is_concurrent = (times >= start) & (times <= end)
            if times[0] < start and end < times[-1] and is_covered.sum() > is_concurrent.sum() / 2:
                is_removed |= is_concurrent
        is_removed[: _measure_prefix(is_duplicate, times)] = True
        is_removed[len(times) - _measure_prefix(is_duplicate[::-1], times[::-1]) :] = True
        parts += [tracklet[np.arange(*index_range)] for index_range in find_true_runs(~is_removed)]
    return parts


def is_on_body(keypoints: Array, body_keypoints: Array, pixels_per_meter: Array) -> Array:
    """[n]: whether `keypoints` lie on the body at `body_keypoints`. Both are [n, keypoints, 2], in pixels."""
    heads, tails = (body_keypoints[:, None, indices] for indices in _BONES.T)
    offsets, bones = keypoints[:, MAIN_KEYPOINTS, None] - heads, tails - heads
    fractions = ((offsets * bones).sum(axis=-1) / ((bones**2).sum(axis=-1) + 1e-6)).clip(0, 1)
    distances_m = compute_norms(offsets - fractions[..., None] * bones).min(axis=-1) / pixels_per_meter[:, None]
    head_distances_m = compute_norms((keypoints - body_keypoints)[:, _HEAD].mean(axis=1)) / pixels_per_meter
    min_fractions = np.where(head_distances_m < HEAD_RADIUS_M, MIN_COVERED_FRACTION_SAME_HEAD, MIN_COVERED_FRACTION)
    return (distances_m < SILHOUETTE_RADIUS_M).mean(axis=1) >= min_fractions


def _find_duplicate_observations(candidate: PersonObservations, body: PersonObservations) -> Array:
    """[observations]: where `candidate` lies on `body`, if its mean confidence there is the lower one."""
    nearest_indices = find_nearest_indices(candidate.times, body.times)
    is_covered = np.abs(body.times[nearest_indices] - candidate.times) <= MAX_SAMPLE_DISTANCE_S
    is_covered &= (candidate.times >= body.times[0]) & (candidate.times <= body.times[-1])
    body_keypoints = interpolate_samples(candidate.times, body.times, body.keypoints)
    is_covered &= is_on_body(candidate.keypoints, body_keypoints, body.pixels_per_meter[nearest_indices])
    confidence_differences = (candidate.keypoint_confidence - body.keypoint_confidence[nearest_indices]).mean(axis=1)
    confidence_differences -= CONFIDENCE_MARGIN * np.sign(candidate.times[0] - body.times[0])
    return is_covered & (confidence_differences[is_covered].sum() < 0)


def _measure_prefix(is_duplicate: Array, times: Array) -> int:
    """The length of the prefix that is mostly duplicates, with no interruption longer than `MAX_INTERRUPTION_S`."""
    indices = np.flatnonzero(is_duplicate)
    is_interrupted = np.abs(np.diff(times[indices], prepend=times[0])) > MAX_INTERRUPTION_S
    lengths = indices[is_interrupted.cumsum() == 0] + 1
    duplicate_counts = np.arange(1, len(lengths) + 1)
    return int(lengths[2 * duplicate_counts > lengths].max(initial=0))

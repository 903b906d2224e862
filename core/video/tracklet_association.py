"""Association of tracklets into people, and selection of the performer."""

import itertools
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, interpolate_samples
from .appearance import compute_appearance_distance
from .duplicates import remove_duplicates
from .keypoints import MAIN_KEYPOINTS, MIRRORED_KEYPOINTS, TORSO_KEYPOINTS
from .track import PersonObservations
from .tracklet import Tracklet
from .usability import is_usable

# Identity switches within a tracklet
APPEARANCE_WINDOW_S = 0.7  # the appearance is averaged over this long before and after an observation
PROXIMITY_THRESHOLD_M = 0.8  # a switch requires another person within this distance
IDENTITY_SWITCH_MARGIN_S = 0.15  # observations this near a switch are dropped, since they can mix both people

# Association. A tracklet is inside a person's gate if it starts near where their previous one ended.
MAX_REIDENTIFICATION_DISTANCE = 0.16  # appearance distance that matches a person at any position
MAX_NEARBY_APPEARANCE_DISTANCE = 0.35  # and inside the gate
GATE_RADIUS_M, GATE_GROWTH_M_PER_S, MAX_GATED_GAP_S = 0.5, 3.0, 1.5
MAX_GATED_SCALE_CHANGE = 0.6  # absolute natural logarithm
DISTANCE_COST, GAP_COST_PER_S, APPEARANCE_COST = 0.3, 0.2, 0.4  # the terms of the cost inside the gate
MAX_GATED_COST = 0.99  # below 1, so that a tracklet inside the gate always matches
COMPARED_TRACKLET_COUNT = 3  # a person's latest tracklets whose appearance is compared, besides the first
MAX_OVERLAP_S = 0.2  # between two tracklets of one person
MIN_PERSON_DURATION_S = 0.5  # a shorter person is a false positive, unless the video itself is short
MAX_STILL_IMAGE_DURATION_S = 0.2  # in a shorter video, one observation is sufficient
PRESENCE_TIMEOUT_S = 0.5  # a person counts as present for this long after an observation

# Motion score
MOTION_LAG_S = 0.3  # long enough for a displacement to exceed the jitter
KEYPOINT_JITTER_M = 0.02
BASELINE_SPEED_M_PER_S = 0.03  # gives a static person a positive score
MIN_MOTION_SCORE_FRACTION = 0.02  # of the performer's score: less is a poster or a brief false positive


@dataclass(eq=False)
class _Identity:
    tracklets: list[Tracklet]  # in chronological order

    def compute_association_cost(self, tracklet: Tracklet, cuts: Array) -> float:
        """The cost of appending `tracklet`. Values below 1 are a match."""
        previous, following = self.tracklets[-1].observations, tracklet.observations
        gap_s = following.times[0] - previous.times[-1]
        if gap_s < -MAX_OVERLAP_S:
            return np.inf
        appearance_distance = min(
            float(compute_appearance_distance(known_tracklet.mean_appearance, tracklet.mean_appearance))
            for known_tracklet in (self.tracklets[0], *self.tracklets[-COMPARED_TRACKLET_COUNT:])
        )
        reidentification_cost = 0.5 + 0.5 * appearance_distance / MAX_REIDENTIFICATION_DISTANCE
        if gap_s > MAX_GATED_GAP_S or ((cuts > previous.times[-1]) & (cuts <= following.times[0])).any():
            return reidentification_cost
        start_position = following.keypoints[0, TORSO_KEYPOINTS].mean(axis=0)
        end_position = previous.keypoints[-1, TORSO_KEYPOINTS].mean(axis=0)
        distance_m = compute_norms(start_position - end_position) / previous.pixels_per_meter[-1]
        gate_fraction = distance_m / (GATE_RADIUS_M + GATE_GROWTH_M_PER_S * max(gap_s, 0))
        scale_change = abs(np.log(following.pixels_per_meter[0] / previous.pixels_per_meter[-1]))
        has_other_appearance = gap_s > PRESENCE_TIMEOUT_S and appearance_distance > MAX_NEARBY_APPEARANCE_DISTANCE
        if gate_fraction > 1 or scale_change > MAX_GATED_SCALE_CHANGE or has_other_appearance:
            return reidentification_cost
        appearance_cost = APPEARANCE_COST * appearance_distance / MAX_NEARBY_APPEARANCE_DISTANCE
        return min(MAX_GATED_COST, DISTANCE_COST * gate_fraction + GAP_COST_PER_S * gap_s + appearance_cost)


def associate_tracklets(
    tracklets: list[Tracklet], cuts: Array, duration_s: float
) -> tuple[tuple[PersonObservations, ...], list[Array]]:
    """The people in a time range of `duration_s` and their thumbnails, by decreasing motion score."""
    tracklets = remove_duplicates(tracklets)
    parts = [part for tracklet in tracklets for part in _split_at_identity_switches(tracklet, tracklets)]
    min_duration_s = min(MIN_PERSON_DURATION_S, duration_s / 2)
    thumbnails_by_person = {}
    for identity in _assign_identities(parts, cuts):
        person = PersonObservations.concatenate([tracklet.observations for tracklet in identity.tracklets])
        if _compute_observation_durations(person).sum() >= min_duration_s or duration_s < MAX_STILL_IMAGE_DURATION_S:
            longest_tracklet = max(identity.tracklets, key=lambda tracklet: len(tracklet.observations.times))
            thumbnails_by_person[person] = longest_tracklet.person_thumbnail
    # Unusable people are kept only if there is nobody else, so that the error message can name the cause.
    people = [person for person in thumbnails_by_person if is_usable(person)] or list(thumbnails_by_person)
    people.sort(key=compute_motion_score, reverse=True)
    return tuple(people), [thumbnails_by_person[person] for person in people]


def compute_motion_score(person: PersonObservations) -> float:
    """Meters that the limbs move relative to the torso, weighted by visibility and keypoint confidence."""
    if not len(person.times):
        return 0.0
    torso_centers = person.keypoints[:, TORSO_KEYPOINTS].mean(axis=1, keepdims=True)
    positions_m = (person.keypoints - torso_centers) / person.pixels_per_meter[:, None, None]
    earlier_positions_m = interpolate_samples(person.times - MOTION_LAG_S, person.times, positions_m)
    # A left-right swap is not motion.
    displacements_m = np.minimum(
        compute_norms(positions_m - earlier_positions_m)[:, MAIN_KEYPOINTS].mean(axis=1),
        compute_norms(positions_m - earlier_positions_m[:, MIRRORED_KEYPOINTS])[:, MAIN_KEYPOINTS].mean(axis=1),
    )
    speeds = np.maximum(displacements_m - KEYPOINT_JITTER_M, 0) / MOTION_LAG_S + BASELINE_SPEED_M_PER_S
    in_frame_fractions = (person.visibility[:, MAIN_KEYPOINTS] > 0).mean(axis=1)
    weights = in_frame_fractions**4 * person.keypoint_confidence[:, MAIN_KEYPOINTS].mean(axis=1) ** 2
    return float(speeds * weights @ np.maximum(_compute_observation_durations(person), 1e-3))


def select_performer(people: tuple[PersonObservations, ...]) -> PersonObservations:
    """The person with the highest motion score, merged with those who appear only while that person is absent."""
    performer, *other_people = sorted(people, key=compute_motion_score, reverse=True)
    min_score = MIN_MOTION_SCORE_FRACTION * compute_motion_score(performer)
    for person in other_people:
        if compute_motion_score(person) > min_score and not _is_present_at_any(performer, person.times):
            performer = PersonObservations.concatenate([performer, person])
    return performer


def _assign_identities(tracklets: list[Tracklet], cuts: Array) -> list[_Identity]:
    """Greedily append each of `tracklets` to its cheapest matching identity, or start a new identity with it."""
    identities: list[_Identity] = []
    pending_tracklets = sorted(tracklets, key=lambda tracklet: tracklet.observations.times[0])
    while pending_tracklets:
        # Tracklets that start together, as after a cut or a crossing, are assigned in order of cost.
        candidates = (
            (identity.compute_association_cost(tracklet, cuts), identity, tracklet)
            for tracklet in _select_earliest_tracklets(pending_tracklets)
            for identity in identities
        )
        no_match = (np.inf, None, pending_tracklets[0])
        cost, best_identity, best_tracklet = min(candidates, key=lambda candidate: candidate[0], default=no_match)
        if best_identity and cost < 1:
            best_identity.tracklets.append(best_tracklet)
            pending_tracklets.remove(best_tracklet)
        else:
            identities.append(_Identity([pending_tracklets.pop(0)]))
    return identities


def _select_earliest_tracklets(sorted_tracklets: list[Tracklet]) -> list[Tracklet]:
    max_start_time = sorted_tracklets[0].observations.times[0] + MAX_OVERLAP_S
    return list(
        itertools.takewhile(lambda tracklet: tracklet.observations.times[0] <= max_start_time, sorted_tracklets)
    )


def _split_at_identity_switches(tracklet: Tracklet, tracklets: list[Tracklet]) -> list[Tracklet]:
    """Split `tracklet` where its appearance changes near another of `tracklets`."""
    times = tracklet.observations.times
    switch_indices = [
        index for index in _find_appearance_changes(tracklet) if _has_nearby_person(tracklet, index, tracklets)
    ]
    is_valid = np.abs(times[:, None] - times[switch_indices]).min(axis=1, initial=1) > IDENTITY_SWITCH_MARGIN_S
    index_groups = (indices[is_valid[indices]] for indices in np.split(np.arange(len(times)), sorted(switch_indices)))
    return [tracklet[indices] for indices in index_groups if len(indices)]


def _find_appearance_changes(tracklet: Tracklet) -> list[int]:
    """The observation indices of the largest changes in appearance, more than `APPEARANCE_WINDOW_S` apart."""
    times, descriptors = tracklet.observations.times, tracklet.appearance_descriptors
    prefix_sums = np.cumsum(np.r_[descriptors[:1] * 0, descriptors], axis=0, dtype=float)
    indices = np.flatnonzero((times > times[0] + MAX_OVERLAP_S) & (times < times[-1] - MAX_OVERLAP_S))
    start_indices = np.minimum(np.searchsorted(times, times[indices] - APPEARANCE_WINDOW_S), indices - 1)
    stop_indices = np.searchsorted(times, times[indices] + APPEARANCE_WINDOW_S)
    distances = compute_appearance_distance(
        prefix_sums[indices] - prefix_sums[start_indices], prefix_sums[stop_indices] - prefix_sums[indices]
    )
    change_indices: list[int] = []
    for index in indices[np.argsort(-distances)][: np.count_nonzero(distances > MAX_REIDENTIFICATION_DISTANCE)]:
        if all(abs(times[index] - times[other_index]) > APPEARANCE_WINDOW_S for other_index in change_indices):
            change_indices.append(index)
    return change_indices


def _has_nearby_person(tracklet: Tracklet, index: int, tracklets: list[Tracklet]) -> bool:
    """Whether another of `tracklets` is near observation `index` of `tracklet`, within `APPEARANCE_WINDOW_S`."""
    person = tracklet.observations
    position = person.keypoints[index, TORSO_KEYPOINTS].mean(axis=0)
    time_range = person.times[index] + np.array([-APPEARANCE_WINDOW_S, APPEARANCE_WINDOW_S])
    for other_person in (other.observations for other in tracklets if other is not tracklet):
        start_index, stop_index = np.searchsorted(other_person.times, time_range)
        other_positions = other_person.keypoints[start_index:stop_index, TORSO_KEYPOINTS].mean(axis=1)
        distances_px = compute_norms(other_positions - position)
        if len(distances_px) > 1 and distances_px.min() < PROXIMITY_THRESHOLD_M * person.pixels_per_meter[index]:
            return True
    return False


def _is_present_at_any(person: PersonObservations, times: Array) -> bool:
    """Whether any of `times` lies between two observations of `person` less than `PRESENCE_TIMEOUT_S` apart."""
    next_indices = np.searchsorted(person.times, times).clip(1, len(person.times) - 1)
    previous_times, next_times = person.times[next_indices - 1], person.times[next_indices]
    is_between = (previous_times <= times) & (times <= next_times)
    return bool((is_between & (next_times - previous_times < PRESENCE_TIMEOUT_S)).any())


def _compute_observation_durations(person: PersonObservations) -> Array:
    """[n], seconds: the time to the next observation, up to `PRESENCE_TIMEOUT_S`."""
    return np.minimum(np.diff(person.times, append=person.times[-1]), PRESENCE_TIMEOUT_S)

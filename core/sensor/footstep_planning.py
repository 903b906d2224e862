"""The position of each footstep along a locomotion path, and the times of sitting down and standing up.

Lengths are in leg lengths. A step sequence is a series of steps without a pause.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.interpolate import PchipInterpolator

from ..arrays import Array, find_run_boundaries
from ..labels.decode import merge_segments
from ..motion import Segment
from .gait_cycles import DOWNSTAIRS, JOG, UPSTAIRS, WALK
from .step_detection import Steps

# [gait_count], at intensity 1. For an adult, these are common stairs with a 17 cm rise and a 30 cm tread.
NOMINAL_STEP_LENGTHS = np.array([0.8, 1.17, 0.36, 0.36])
STEP_RISES = np.array([0.0, 0.0, 0.2, -0.2])
STEP_LENGTH_SCALE_RANGE = (0.62, 1.17)  # relative to the nominal length; the range that the training clips cover
INTENSITY_EXPONENT = 0.35  # step length grows sublinearly with the RMS acceleration
MAX_FIRST_STEP_LEGS = 0.55  # the length of a step from rest, or before a stop
MAX_STEP_INCREMENT_LEGS = 0.2  # added to that limit for each step further from rest
MAX_STEP_PERIOD_S = 1.0  # bounds the estimated duration of a step that is next to a pause
MIN_SEQUENCE_STEP_COUNT = 2
SHORTENED_STEP_COUNT = 6  # the final steps, which are scaled so that the last one lands on the end of the path
STANCE_FOOTSTEP_COUNT = 2  # pads the plan at either end, one for each foot
EXTRAPOLATED_STEP_COUNT = 5  # added outside the log, where it starts or ends in mid-stride
MAX_EDGE_DISTANCE_STEPS = 1.3  # a strike within this many step periods of the log's start or end means mid-stride
MAX_END_DISTANCE_S = 2.0  # a sequence that ends earlier than this before the log's end is not extrapolated past it
SIT_TRANSITION_S = 1.8  # the duration of sitting down, and of standing up
SIT_MARGIN_S = 0.5  # the part of that transition that lies outside the Sitting segment


@dataclass(frozen=True, eq=False)
class FootstepPlan:
    """Footsteps of alternating feet: two for the initial stance, one for each step, and two for the final stance."""

    arc_lengths: Array  # [footstep_count], the weighted arc length along a `LocomotionPath`
    heights: Array  # [footstep_count]
    gaits: Array  # [footstep_count], of the step that lands on each footstep
    is_first_left: bool
    # There is a knot at each foot strike, and at the start of each step sequence.
    knot_times: Array  # [knot_count], seconds
    knot_indices: Array  # [knot_count], the most recent footstep

    @property
    def step_lengths(self) -> Array:
        return np.diff(self.arc_lengths, prepend=self.arc_lengths[0])

    @property
    def swing_gaits(self) -> Array:
        """The gait of the swing onto each footstep, which spans two steps: stairs if either is, a jog if both are."""
        current, previous = self.gaits, np.roll(self.gaits, 1)
        conditions = [previous == UPSTAIRS, current >= UPSTAIRS, previous == DOWNSTAIRS, current == previous]
        return np.select(conditions, [UPSTAIRS, current, DOWNSTAIRS, current], WALK)

    def sample_footstep_indices(self, times: Array) -> Array:
        """The index of the most recent footstep, plus the completed fraction of the next step."""
        return np.interp(times, self.knot_times, self.knot_indices)

    def sample_locomotion_weights(self, times: Array) -> Array:
        """0 at rest and 1 in stride, with a linear ramp over the first and the last step of each sequence."""
        is_pause = np.diff(self.knot_indices) == 0
        is_at_rest = np.r_[True, is_pause] | np.r_[is_pause, True]
        return np.interp(times, self.knot_times, ~is_at_rest)

    def sample_support_centers(self, times: Array) -> Array:
        """[time_count, 2]: the arc length and height of the midpoint of the last two footsteps, interpolated."""
        positions = np.c_[self.arc_lengths, self.heights]
        centers = (positions[self.knot_indices] + positions[self.knot_indices - 1]) / 2
        return PchipInterpolator(self.knot_times, centers)(times.clip(*self.knot_times[[0, -1]]))


def compute_sitting_knots(segments: Sequence[Segment], duration_s: float) -> Array:
    """[sitting_count, 4], seconds: the start and end of sitting down, then the start and end of standing up."""
    normalized_segments = [replace(segment, label=segment.label.strip().lower()) for segment in segments]
    knots: list[list[float]] = []
    for segment in merge_segments(sorted(normalized_segments, key=lambda segment: segment.start)):
        if segment.label != "sitting":
            continue
        # A log that starts or ends seated has that transition outside its time range.
        starts_seated, ends_seated = segment.start < SIT_MARGIN_S, segment.end > duration_s - SIT_MARGIN_S
        start_s = -2 * SIT_TRANSITION_S if starts_seated else segment.start - SIT_MARGIN_S
        end_s = duration_s + 2 * SIT_TRANSITION_S if ends_seated else segment.end + SIT_MARGIN_S
        if knots and start_s < knots[-1][3]:  # the transitions would overlap, so the two sittings merge
            start_s = knots.pop()[0]
        if end_s - start_s > SIT_TRANSITION_S:
            transition_s = min(SIT_TRANSITION_S, (end_s - start_s) / 2)
            knots.append([start_s, start_s + transition_s, end_s - transition_s, end_s])
    return np.array(knots).reshape(-1, 4)


def select_feasible_steps(steps: Steps, sitting_knots: Array, duration_s: float) -> Steps:
    """Remove the steps that overlap a sitting, and trim each sequence so that the feet alternate across pauses."""
    periods_s = np.minimum(np.gradient(steps.times), MAX_STEP_PERIOD_S) if len(steps.times) > 1 else 0
    boundary_times = sitting_knots[:, [0, 3]].ravel()
    interval_indices = np.searchsorted(boundary_times, steps.times)  # odd during a sitting
    starts_in_same_interval = np.searchsorted(boundary_times, steps.times - periods_s) == interval_indices
    steps = replace(steps, sequence_ids=steps.sequence_ids + interval_indices)
    steps = steps[(interval_indices % 2 == 0) & starts_in_same_interval]

    sequences: list[Steps] = []
    for start_index, stop_index in pairwise(find_run_boundaries(steps.sequence_ids)):
        sequence = steps[start_index:stop_index]
        if len(sequence.times) < MIN_SEQUENCE_STEP_COUNT:
            continue
        if not sequences or sequence.times[-1] > duration_s - MAX_END_DISTANCE_S:
            sequence = _extrapolate_steps(sequence, duration_s)
        while len(sequence.times) >= MIN_SEQUENCE_STEP_COUNT:
            if not sequences or _is_valid_successor(sequence, sequences[-1]):
                sequences.append(sequence)
                break
            sequence = sequence[1:]
    return Steps.concatenate(sequences)


def plan_footsteps(steps: Steps, max_arc_length: float = np.inf) -> FootstepPlan:
    """The last step of each sequence brings the feet together. Steps beyond `max_arc_length` are dropped."""
    lengths, rises, gaits = _compute_step_dimensions(steps)
    if lengths.sum() > max_arc_length:
        # Keep the step that crosses the limit, and one more to bring the feet together.
        steps = steps[: np.searchsorted(lengths.cumsum(), max_arc_length) + 2]
        lengths, rises, gaits = _compute_step_dimensions(steps)
        final_indices = np.flatnonzero(lengths)[-SHORTENED_STEP_COUNT:]
        lengths[final_indices] *= 1 + (max_arc_length - lengths.sum()) / lengths[final_indices].sum()
    arc_lengths, heights = (np.pad(values, STANCE_FOOTSTEP_COUNT).cumsum() for values in (lengths, rises))
    is_first_left = bool(steps.is_left[:1].all())
    return FootstepPlan(
        arc_lengths, heights, np.pad(gaits, STANCE_FOOTSTEP_COUNT), is_first_left, *_compute_knots(steps)
    )


def _compute_knots(steps: Steps) -> tuple[Array, Array]:
    """`knot_times` and `knot_indices` of a `FootstepPlan`. A sequence starts one period before its first strike."""
    step_count = len(steps.times)
    if not step_count:
        return np.array([0.0, 1.0]), np.array([1, 1])
    footstep_indices = np.arange(step_count) + STANCE_FOOTSTEP_COUNT
    start_indices = find_run_boundaries(steps.sequence_ids)[:-1]
    start_times = 2 * steps.times[start_indices] - steps.times[np.minimum(start_indices + 1, step_count - 1)]
    knot_times = np.insert(steps.times, start_indices, start_times)
    return knot_times, np.insert(footstep_indices, start_indices, footstep_indices[start_indices] - 1)


def _compute_step_dimensions(steps: Steps) -> tuple[Array, Array, Array]:
    """Each step's length, rise and gait. A jog starts and ends with a walking step."""
    indices = np.arange(len(steps.times))
    preceding_counts = indices - np.searchsorted(steps.sequence_ids, steps.sequence_ids)
    remaining_counts = np.searchsorted(steps.sequence_ids, steps.sequence_ids, side="right") - 1 - indices
    is_jog_transition = (steps.gaits == JOG) & ((preceding_counts == 0) | (remaining_counts == 1))
    gaits = np.where((remaining_counts == 0) | is_jog_transition, WALK, steps.gaits)
    is_stair = gaits >= UPSTAIRS

    scales = np.clip(steps.intensities**INTENSITY_EXPONENT, *STEP_LENGTH_SCALE_RANGE)
    targets = NOMINAL_STEP_LENGTHS[gaits] * np.where(is_stair, 1, scales)
    smoothed = (np.r_[targets[:1], targets[:-1]] + 2 * targets + np.r_[targets[1:], targets[-1:]]) / 4
    ramp_limits = MAX_FIRST_STEP_LEGS + MAX_STEP_INCREMENT_LEGS * np.minimum(preceding_counts, remaining_counts - 1)
    max_lengths = np.minimum(ramp_limits, NOMINAL_STEP_LENGTHS[gaits] * STEP_LENGTH_SCALE_RANGE[1])
    lengths = np.where(is_stair, targets, np.minimum(smoothed, max_lengths))
    return lengths * (remaining_counts > 0), STEP_RISES[gaits], gaits


def _is_valid_successor(sequence: Steps, previous_sequence: Steps) -> bool:
    """Whether `sequence` starts with the opposite foot, and after the last strike of `previous_sequence`."""
    start_time = 2 * sequence.times[0] - sequence.times[1]
    return bool(sequence.is_left[0] != previous_sequence.is_left[-1] and start_time > previous_sequence.times[-1])


def _extrapolate_steps(sequence: Steps, duration_s: float) -> Steps:
    """Continue `sequence` at constant cadence past either end of the log that it reaches."""
    times, last_index = sequence.times, len(sequence.times) - 1
    first_period_s, last_period_s = times[1] - times[0], times[-1] - times[-2]
    reaches_start = times[0] < MAX_EDGE_DISTANCE_STEPS * first_period_s
    reaches_end = duration_s - times[-1] < MAX_EDGE_DISTANCE_STEPS * last_period_s
    leading_offsets = np.arange(-EXTRAPOLATED_STEP_COUNT * reaches_start, 0)
    trailing_offsets = np.arange(1, 1 + EXTRAPOLATED_STEP_COUNT * reaches_end)
    indices = np.r_[leading_offsets, np.arange(len(times)), last_index + trailing_offsets]
    return replace(
        sequence[indices.clip(0, last_index)],
        times=np.r_[times[0] + leading_offsets * first_period_s, times, times[-1] + trailing_offsets * last_period_s],
        is_left=(indices % 2 == 0) == sequence.is_left[0],
    )

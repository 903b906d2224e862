"""Detection of steps and jumps in slow motion. A slowdown is playback seconds per real second."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import grey_opening

from ..arrays import Array, compute_norms, find_true_runs
from ..motion.motion import GRAVITY_M_PER_S2
from .body_measurements import JITTER_SIGMA_S, BodyMeasurements

MIN_SLOWDOWN, MAX_SLOWDOWN = 1.7, 12.0

NOMINAL_STEP_S = 0.5
MIN_STEP_LENGTH_M = 0.2  # one foot's greatest lead over the other
MAX_SPEED_RATIO = 2.4  # the feet's peak relative speed over its mean; real-time steps with pauses exceed it
MAX_STEP_TIME_RATIO = 1.35  # between consecutive steps

AIRBORNE_M, MIN_JUMP_HEIGHT_M = 0.03, 0.1  # of the lower sole above the floor
MAX_FLIGHT_S = 8.0
MIN_UPRIGHT_COSINE = 0.5  # of the trunk at take-off and landing
MAX_SOLE_OFFSET_M = 0.1  # between the feet at take-off and landing; a climber lifts one foot at a time
MAX_ARC_RESIDUAL = 0.17  # root mean square, as a fraction of the fitted parabola's height
MIN_CROUCH_DEPTH = 0.04  # of `hip_height_ratio`, before take-off and after landing; a hanging body does not crouch
CROUCH_WINDOW_S = 0.35  # in real time


@dataclass(frozen=True)
class SlowRange:
    """A frame range that plays in slow motion."""

    start_index: int
    stop_index: int
    slowdown: float


def find_slow_steps(body: BodyMeasurements) -> list[SlowRange]:
    """Sequences of two or more regular, alternating steps, each with a margin of one step on both sides."""
    feet_forward = body.to_body_axes(body.get_pair_positions("Foot"))[..., 1]
    lead_m = body.smooth_signal(feet_forward[:, 0] - feet_forward[:, 1], 2 * JITTER_SIGMA_S)
    # Crossings are found between frames with a clear lead, so that noise near zero adds none.
    clear_indices = np.flatnonzero(np.abs(lead_m) > MIN_STEP_LENGTH_M)
    change_indices = np.flatnonzero(np.diff(lead_m[clear_indices] > 0))
    crossings = (clear_indices[change_indices] + clear_indices[change_indices + 1]) // 2
    slowdowns = np.diff(crossings) / body.frame_rate / NOMINAL_STEP_S
    foot_separations = np.diff(body.get_pair_positions("Foot"), axis=1)[:, 0]
    speeds = compute_norms(body.compute_velocity(foot_separations, 2 * JITTER_SIGMA_S))
    is_continuous = [step.max() < MAX_SPEED_RATIO * step.mean() for step in np.split(speeds, crossings)[1:-1]]
    is_slow = (slowdowns > MIN_SLOWDOWN) & (slowdowns < MAX_SLOWDOWN) & np.array(is_continuous, bool)
    is_regular_pair = is_slow[1:] & is_slow[:-1] & (np.abs(np.diff(np.log(slowdowns))) < np.log(MAX_STEP_TIME_RATIO))
    slow_ranges = []
    for first_step, last_step in find_true_runs(is_regular_pair):
        slowdown = float(np.median(slowdowns[first_step : last_step + 1]))
        margin_count = round(slowdown * NOMINAL_STEP_S * body.frame_rate)
        start_index, stop_index = (
            int(crossings[first_step]) - margin_count,
            int(crossings[last_step + 1]) + margin_count,
        )
        # The clip's ends cut a step short, so a remainder of less than a step has no crossing of its own.
        start_index = 0 if start_index < margin_count else start_index
        stop_index = body.frame_count if body.frame_count - stop_index < margin_count else stop_index
        slow_ranges.append(SlowRange(start_index, stop_index, slowdown))
    return slow_ranges


def find_slow_flights(body: BodyMeasurements) -> list[SlowRange]:
    """Flights between two crouches, in which both feet rise and fall more slowly than gravity allows."""
    lower_sole_heights, hip_heights = body.sole_heights.min(axis=1), body.get_joint_positions("Hips")[:, 2]
    floor_heights = grey_opening(lower_sole_heights, round(MAX_FLIGHT_S * body.frame_rate) | 1, mode="nearest")
    clearances_m = lower_sole_heights - floor_heights
    slow_ranges = []
    for start_index, stop_index in find_true_runs(clearances_m > AIRBORNE_M).tolist():
        flight, end_indices = slice(start_index, stop_index), [start_index, stop_index - 1]
        height_m = hip_heights[flight].max() - hip_heights[end_indices].mean()
        if min(height_m, clearances_m[flight].max()) < MIN_JUMP_HEIGHT_M:
            continue
        ballistic_duration_s = np.sqrt(8 * height_m / GRAVITY_M_PER_S2)
        slowdown = (stop_index - start_index) / body.frame_rate / ballistic_duration_s
        if (
            MIN_SLOWDOWN < slowdown < MAX_SLOWDOWN
            and np.ptp(body.sole_heights[end_indices], axis=1).max() < MAX_SOLE_OFFSET_M
            and body.trunk_direction[end_indices, 2].min() > MIN_UPRIGHT_COSINE
            and _is_parabolic(hip_heights[flight])
            and _has_crouches(body, start_index, stop_index, round(CROUCH_WINDOW_S * slowdown * body.frame_rate))
        ):
            slow_ranges.append(SlowRange(start_index, stop_index, float(slowdown)))
    return slow_ranges


def _is_parabolic(heights: Array) -> bool:
    """Whether `heights` follow one arc. Standing on a box gives a flat top with steep sides instead."""
    times = np.linspace(-1, 1, len(heights))
    coefficients = np.polyfit(times, heights, 2)
    residual = np.std(heights - np.polyval(coefficients, times))
    return bool(residual < MAX_ARC_RESIDUAL * -coefficients[0])


def _has_crouches(body: BodyMeasurements, start_index: int, stop_index: int, window_length: int) -> bool:
    """Whether the legs extend up to take-off at `start_index`, and bend after landing at `stop_index`."""
    ratios_before = body.hip_height_ratio[max(0, start_index - window_length) : start_index + 1]
    ratios_after = body.hip_height_ratio[stop_index - 1 : stop_index + window_length]
    return bool(min(ratios_before[-1] - ratios_before.min(), ratios_after[0] - ratios_after.min()) > MIN_CROUCH_DEPTH)

"""Geometric rules for whole-body actions. Each `detect_` function returns a mask [frames]."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import grey_opening

from ..arrays import Array, compute_norms, find_true_runs
from ..motion import quaternions as quat
from ..motion.motion import GRAVITY_M_PER_S2
from ..motion.skeleton import get_joint_pair
from .body_measurements import JITTER_SIGMA_S, STRIDE_SIGMA_S, BodyMeasurements
from .features import CLIMB_SIGMA_S
from .slow_motion import find_slow_flights

# Falls. A fall's "delta" is the vertical velocity that is lost during it.
MIN_FALL_GRAVITY_FRACTION = 0.5  # a body that accelerates downward this fast is nearly unsupported
SPINE_MASS_FRACTION, KNEE_MASS_FRACTION = 0.6, 0.4  # an approximation of the center of mass
MIN_JUMP_DELTA_M_PER_S = 1.6  # a hop of 3 cm
MIN_STEP_DELTA_M_PER_S, MAX_STEP_INTERVAL_S = 0.7, 0.7  # for the flight phases of a run
MIN_KNEE_LEAD_M = 0.08  # the forward offset at which one knee leads the other
MIN_LEAP_RATIO = 1.8  # a fall with this many times the delta of the adjacent steps is a jump out of a run

# Jumps
MIN_CLEARANCE_M = 0.025  # the feet must both rise and descend this far; a fast squat is also a fall
MIN_LEDGE_HEIGHT_M = 0.15  # or only one of the two, in a jump onto or off a ledge
# Slow-motion and hand-keyed jumps do not follow gravity, so they are detected by their height.
MIN_NONBALLISTIC_HEIGHT_M, MAX_NONBALLISTIC_FLIGHT_S = 0.25, 2.0
MAX_SUPPORTED_SPEED_M_PER_S = 0.08  # a sole with a lower vertical speed is standing on something
MAX_SUPPORTED_FRACTION = 0.25  # of a nonballistic flight
MIN_JUMP_HIP_HEIGHT_RATIO = 0.65  # at take-off and landing
CROUCH_S, LANDING_S = 0.3, 0.3  # included before and after a jump or a flip

# Flips
TILTED_COSINE, INVERTED_COSINE = np.cos(np.radians(40)), np.cos(np.radians(110))  # of the trunk from the vertical
MIN_FLIP_ANGLE_RAD = np.radians(200)  # the trunk's total rotation while it is tilted
# The net rotation over the total. It is near 0 for a handstand, which returns the same way and is never airborne.
MIN_NET_ROTATION_FRACTION, MIN_AIRBORNE_NET_ROTATION_FRACTION = 0.45, 0.35
MAX_HALF_FLIP_S = 1.2  # from tilted to inverted, allowing for slow motion

# Turns
MIN_TURN_RAD_PER_S, MIN_PEAK_TURN_RAD_PER_S = np.radians(35), np.radians(60)
MIN_TURN_ANGLE_RAD = np.radians(65)  # a quarter turn, without its slow start and end
MAX_TURN_RADIUS_M = 0.8  # a larger radius is a curved path
MIN_UPRIGHT_COSINE = 0.5  # of the trunk from the vertical

# Stairs
MIN_CLIMB_M_PER_S = 0.04
MIN_STAIRS_HEIGHT_M = 0.22  # more than one step

# Splits
MAX_SPLIT_COSINE = np.cos(np.radians(130))  # of the angle between the legs
MAX_LEG_ELEVATION_SINE = np.sin(np.radians(40))  # of each leg from the horizontal
MIN_LEG_EXTENSION_M = 0.76  # hip to ankle, with the knee bent by 50 degrees
MIN_SPLIT_DURATION_S, SPLIT_MARGIN_S = 0.25, 0.2


class _Falls(NamedTuple):
    frame_ranges: Array  # [falls, 2]: start and stop indices
    velocity_deltas: Array  # [falls], m/s
    is_running_step: Array  # [falls]


def detect_jumps(body: BodyMeasurements) -> Array:
    """Jumps in real time or slow motion, from the crouch to the end of the landing."""
    is_jump = body.create_mask(find_true_runs(detect_flights(body)), CROUCH_S, LANDING_S)
    for flight in find_slow_flights(body):
        frame_ranges = [(flight.start_index, flight.stop_index)]
        is_jump |= body.create_mask(frame_ranges, CROUCH_S * flight.slowdown, LANDING_S * flight.slowdown)
    return is_jump


def detect_flights(body: BodyMeasurements) -> Array:
    """The airborne frames, except the flight phases of a run."""
    falls = _find_falls(body)
    return body.create_mask(_find_ballistic_flights(body, falls) + _find_nonballistic_flights(body, falls))


def detect_running_steps(body: BodyMeasurements) -> Array:
    """The flight phases of a run, extended to cover the stance phases between them."""
    falls, margin_s = _find_falls(body), MAX_STEP_INTERVAL_S / 3
    return body.create_mask(falls.frame_ranges[falls.is_running_step], margin_s, margin_s)


def detect_flips(body: BodyMeasurements) -> Array:
    """Full rotations of the trunk through an inverted pose: flips, cartwheels and somersaults."""
    upright_cosines = body.trunk_direction[:, 2]
    rotation_vectors = np.cross(body.trunk_direction[:-1], body.trunk_direction[1:])  # between consecutive frames
    is_falling = body.create_mask(_find_falls(body).frame_ranges)
    inverted_ranges = find_true_runs(upright_cosines < INVERTED_COSINE)
    is_near_inversion = body.create_mask(inverted_ranges, MAX_HALF_FLIP_S, MAX_HALF_FLIP_S)
    flip_ranges = []
    for start_index, stop_index in find_true_runs((upright_cosines < TILTED_COSINE) & is_near_inversion):
        increments = rotation_vectors[max(0, start_index - 1) : stop_index]
        # A twisting flip changes its axis, so its increments cancel partly; those of a handstand cancel completely.
        total_angle, net_angle = compute_norms(increments).sum(), compute_norms(increments.sum(axis=0))
        apex_index = start_index + upright_cosines[start_index:stop_index].argmin()
        min_net_fraction = MIN_AIRBORNE_NET_ROTATION_FRACTION if is_falling[apex_index] else MIN_NET_ROTATION_FRACTION
        if (
            upright_cosines[apex_index] < INVERTED_COSINE
            and total_angle > MIN_FLIP_ANGLE_RAD
            and net_angle > min_net_fraction * total_angle
        ):
            flip_ranges.append((start_index, stop_index))
    return body.create_mask(flip_ranges, CROUCH_S, LANDING_S)


def detect_turns(body: BodyMeasurements) -> Array:
    """Heading changes of a quarter turn or more, in place or around a corner. The feet must also rotate."""
    signed_turn_rates = body.compute_velocity(body.heading, STRIDE_SIGMA_S)
    ground_speeds = compute_norms(body.hip_velocity[:, :2])
    foot_lateral = quat.rotate(body.rotations[:, get_joint_pair("Foot")], np.array([1.0, 0, 0])).sum(axis=1)
    foot_heading = np.unwrap(np.arctan2(foot_lateral[:, 1], foot_lateral[:, 0]))
    is_upright = body.trunk_direction[:, 2] > MIN_UPRIGHT_COSINE
    turn_ranges = []
    for turn_rates in (signed_turn_rates, -signed_turn_rates):
        for start_index, stop_index in find_true_runs((turn_rates > MIN_TURN_RAD_PER_S) & is_upright):
            peak_index = start_index + turn_rates[start_index:stop_index].argmax()
            if (
                turn_rates[start_index:stop_index].sum() / body.frame_rate > MIN_TURN_ANGLE_RAD
                and abs(foot_heading[stop_index - 1] - foot_heading[start_index]) > MIN_TURN_ANGLE_RAD / 2
                and turn_rates[peak_index] > MIN_PEAK_TURN_RAD_PER_S
                and ground_speeds[peak_index] < MAX_TURN_RADIUS_M * turn_rates[peak_index]
            ):
                turn_ranges.append((start_index, stop_index))
    return body.create_mask(turn_ranges)


def measure_climbing(body: BodyMeasurements, sign: int) -> tuple[Array, Array]:
    """The speed [frames] in m/s at which both hips and feet ascend (`sign` 1) or descend (-1), and a mask of stairs."""
    hip_speeds = sign * body.compute_velocity(body.get_joint_positions("Hips")[:, 2], CLIMB_SIGMA_S)
    sole_speeds = sign * body.compute_velocity(body.sole_heights.mean(axis=1), CLIMB_SIGMA_S)
    climb_speeds = np.minimum(hip_speeds, sole_speeds)
    frame_ranges = find_true_runs(climb_speeds > MIN_CLIMB_M_PER_S)
    heights_m = _sum_over_ranges(sole_speeds, frame_ranges) / body.frame_rate
    return climb_speeds, body.create_mask(frame_ranges[heights_m > MIN_STAIRS_HEIGHT_M])


def detect_splits(body: BodyMeasurements) -> Array:
    """Front or side splits: both legs straight, nearly horizontal, and pointing in opposite directions."""
    leg_directions = body.compute_limb_directions("UpLeg", "Foot")
    leg_extensions_m = compute_norms(body.get_pair_positions("Foot") - body.get_pair_positions("UpLeg"))
    frame_ranges = find_true_runs(
        (leg_extensions_m.min(axis=1) > MIN_LEG_EXTENSION_M)
        & ((leg_directions[:, 0] * leg_directions[:, 1]).sum(axis=1) < MAX_SPLIT_COSINE)
        & (np.abs(leg_directions[..., 2]).max(axis=1) < MAX_LEG_ELEVATION_SINE)
        & (body.trunk_direction[:, 2] > 0)
    )
    is_sustained = np.diff(frame_ranges)[:, 0] >= MIN_SPLIT_DURATION_S * body.frame_rate
    return body.create_mask(frame_ranges[is_sustained], SPLIT_MARGIN_S, SPLIT_MARGIN_S)


def _find_ballistic_flights(body: BodyMeasurements, falls: _Falls) -> list[tuple[int, int]]:
    """The frame ranges of those `falls` that are jumps from and onto the feet."""
    lower_sole_heights = body.sole_heights.min(axis=1)
    is_candidate = (falls.velocity_deltas > MIN_JUMP_DELTA_M_PER_S) & ~falls.is_running_step
    flight_ranges = []
    for start_index, stop_index in falls.frame_ranges[is_candidate]:
        adjacent_indices = [max(0, start_index - 1), min(stop_index, body.frame_count - 1)]
        rise_m, drop_m = lower_sole_heights[start_index:stop_index].max() - lower_sole_heights[adjacent_indices]
        is_airborne = min(rise_m, drop_m) > MIN_CLEARANCE_M or max(rise_m, drop_m) > MIN_LEDGE_HEIGHT_M
        if is_airborne and body.hip_height_ratio[[start_index, stop_index - 1]].min() > MIN_JUMP_HIP_HEIGHT_RATIO:
            flight_ranges.append((start_index, stop_index))
    return flight_ranges


def _find_nonballistic_flights(body: BodyMeasurements, falls: _Falls) -> list[tuple[int, int]]:
    """The frame ranges in which both feet are far above the floor, at any acceleration."""
    lower_sole_heights, hip_heights = body.sole_heights.min(axis=1), body.get_joint_positions("Hips")[:, 2]
    window_length = round(MAX_NONBALLISTIC_FLIGHT_S * body.frame_rate) | 1
    clearances_m = lower_sole_heights - grey_opening(lower_sole_heights, window_length, mode="nearest")
    is_supported = (np.abs(body.compute_velocity(body.sole_heights)) < MAX_SUPPORTED_SPEED_M_PER_S).any(axis=1)
    is_running = body.create_mask(falls.frame_ranges[falls.is_running_step])
    flight_ranges = []
    for start_index, stop_index in find_true_runs(clearances_m > MIN_NONBALLISTIC_HEIGHT_M / 3):
        frames = slice(start_index, stop_index)
        if (
            clearances_m[frames].max() > MIN_NONBALLISTIC_HEIGHT_M
            and np.ptp(hip_heights[frames]) > MIN_NONBALLISTIC_HEIGHT_M / 2
            and is_supported[frames].mean() < MAX_SUPPORTED_FRACTION
            and body.hip_height_ratio[frames].max() > MIN_JUMP_HIP_HEIGHT_RATIO
            and not is_running[frames].any()
        ):
            flight_ranges.append((start_index, stop_index))
    return flight_ranges


def _find_falls(body: BodyMeasurements) -> _Falls:
    """The frame ranges of approximate free fall."""
    spine_heights = body.get_joint_positions("Spine")[:, 2]
    knee_heights = body.get_pair_positions("Leg")[..., 2].mean(axis=1)
    mass_heights = SPINE_MASS_FRACTION * spine_heights + KNEE_MASS_FRACTION * knee_heights
    downward_accelerations = -body.compute_velocity(body.compute_velocity(mass_heights), JITTER_SIGMA_S / 2)
    frame_ranges = find_true_runs(downward_accelerations > MIN_FALL_GRAVITY_FRACTION * GRAVITY_M_PER_S2)
    velocity_deltas = _sum_over_ranges(downward_accelerations, frame_ranges) / body.frame_rate
    is_significant = velocity_deltas > MIN_STEP_DELTA_M_PER_S
    frame_ranges, velocity_deltas = frame_ranges[is_significant], velocity_deltas[is_significant]
    return _Falls(frame_ranges, velocity_deltas, _classify_running_steps(body, frame_ranges, velocity_deltas))


def _classify_running_steps(body: BodyMeasurements, frame_ranges: Array, velocity_deltas: Array) -> Array:
    """[falls]: whether each fall is adjacent to one with a similar delta in which the other knee leads."""
    knees_forward = body.to_body_axes(body.get_pair_positions("Leg"))[..., 1]
    leads_m = _sum_over_ranges(knees_forward[:, 0] - knees_forward[:, 1], frame_ranges) / np.diff(frame_ranges)[:, 0]
    is_alternating = (leads_m[:-1] * leads_m[1:] < 0) & (np.abs(np.diff(leads_m)) > 2 * MIN_KNEE_LEAD_M)
    is_alternating &= np.diff(frame_ranges.mean(axis=1)) < MAX_STEP_INTERVAL_S * body.frame_rate
    max_neighbor_deltas = MIN_LEAP_RATIO * np.maximum(velocity_deltas, MIN_JUMP_DELTA_M_PER_S)
    is_running_step = np.zeros(len(frame_ranges), bool)
    is_running_step[1:] |= is_alternating & (velocity_deltas[1:] < max_neighbor_deltas[:-1])
    is_running_step[:-1] |= is_alternating & (velocity_deltas[:-1] < max_neighbor_deltas[1:])
    # At either end of the clip, the adjacent step can be missing.
    boundary_distances = np.minimum(frame_ranges[:, 0], body.frame_count - frame_ranges[:, 1])
    return is_running_step | (
        (boundary_distances < MAX_STEP_INTERVAL_S / 2 * body.frame_rate)
        & (np.abs(leads_m) > 2 * MIN_KNEE_LEAD_M)
        & (velocity_deltas < MIN_LEAP_RATIO * MIN_JUMP_DELTA_M_PER_S)
    )


def _sum_over_ranges(values: Array, frame_ranges: Array) -> Array:
    """[ranges]: the sum of `values` over each (start, stop) of `frame_ranges` [ranges, 2]."""
    return np.diff(np.r_[0, values.cumsum()][frame_ranges])[:, 0]

"""Foot strike times in motion capture, and the signal of an accelerometer that is attached to a joint."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from ...core.arrays import Array, compute_norms, find_true_runs, normalize_vectors
from ...core.motion import Motion
from ...core.motion import quaternions as quat
from ...core.motion.skeleton import JOINT, get_joint_pair
from ...core.retarget.looping import trim_motion
from ...core.sensor.features import STANDARD_GRAVITY
from .cmu import DOUBLE_SPEED_SUBJECTS, Clip

SIMULATION_RATE_HZ = 120.0
SENSOR_PLACEMENTS = {  # a joint, and the phone's offset from it in the rest pose, in metres
    "pocket": ("RightUpLeg", (0.0, -0.08, -0.15)),
    "belt": ("Hips", (-0.13, -0.06, 0.0)),
    "chest": ("Spine2", (0.0, -0.12, 0.05)),
    "hand": ("RightForeArm", (-0.3, 0.0, 0.0)),
}
GAIT_DESCRIPTION_PATTERNS = {
    "Walking": r"(slow |fast |normal |brisk )?walk(ing)?( forward)?",
    "Jogging": r"(run|jog|run/jog|jogthrough|runthrough)(, veer \w+)?",
}
MIN_HIP_SPEEDS = {"Walking": 0.7, "Jogging": 2.0}  # m/s; a slower subject is starting, stopping or turning
MIN_STEADY_DURATION_S = 1.0  # about a stride
# A foot is in swing while its speed exceeds both of these.
MIN_SWING_SPEED_RATIO = 0.5  # relative to the hips' speed
MIN_SWING_SPEED = 0.4  # m/s
MIN_SWING_DURATION_S = 0.2
MIN_INITIAL_SWING_DURATION_S = 0.09  # many clips start with a discontinuity, which is not the end of a swing


class LoopedStrides(NamedTuple):
    samples: Array  # [sample_count, 3], m/s² at SIMULATION_RATE_HZ
    left_strike_times: Array  # seconds
    right_strike_times: Array


def is_held_out(clip: Clip) -> bool:
    """Whether the subject of `clip` is reserved for evaluation, and excluded from the sensor and gait models."""
    return clip.subject % 3 == 1 and clip.subject < 80


def iterate_steady_gaits(clips: Mapping[str, Clip], label: str) -> Iterator[tuple[Clip, Motion]]:
    """For each clip whose description is only the gait `label`, its longest run of frames above MIN_HIP_SPEEDS."""
    for clip in clips.values():
        is_match = re.fullmatch(GAIT_DESCRIPTION_PATTERNS[label], clip.description.strip(), re.I)
        if not is_match or clip.subject in DOUBLE_SPEED_SUBJECTS:
            continue
        motion = clip.to_motion()
        speeds = compute_norms(np.gradient(motion.root, axis=0)) * motion.rate
        start_index, stop_index = max(find_true_runs(speeds > MIN_HIP_SPEEDS[label]), key=np.ptp, default=(0, 0))
        if stop_index - start_index >= MIN_STEADY_DURATION_S * motion.rate:
            yield clip, trim_motion(motion, start_index, stop_index)


def upsample_frames(motion: Motion, values: Array, derivative_order: int = 0) -> Array:
    """`values` [frame_count, ...], or their time derivative, at SIMULATION_RATE_HZ."""
    sample_times = np.arange(0, motion.times[-1], 1 / SIMULATION_RATE_HZ)
    return CubicSpline(motion.times, values)(sample_times, derivative_order)


def find_swing_intervals(motion: Motion, side_index: int, joint_name: str = "Foot") -> Array:
    """[swing_count, 2]: the start and end of each swing in seconds; NaN where it lies outside `motion`."""
    positions = motion.positions[:, [JOINT["Hips"], get_joint_pair(joint_name)[side_index]]]
    hip_speeds, joint_speeds = compute_norms(upsample_frames(motion, positions, derivative_order=1)).T
    runs = find_true_runs(joint_speeds > np.maximum(MIN_SWING_SPEED_RATIO * hip_speeds, MIN_SWING_SPEED))
    min_durations_s = np.where(runs[:, 0] == 0, MIN_INITIAL_SWING_DURATION_S, MIN_SWING_DURATION_S)
    runs = runs[np.ptp(runs, axis=1) > min_durations_s * SIMULATION_RATE_HZ]
    return np.where((runs == 0) | (runs == len(joint_speeds)), np.nan, runs / SIMULATION_RATE_HZ)


def find_foot_strikes(motion: Motion, side_index: int) -> Array:
    """The times in seconds at which the left (0) or right (1) foot lands."""
    times = find_swing_intervals(motion, side_index)[:, 1]
    return times[np.isfinite(times)]


def simulate_accelerometer(motion: Motion, has_gravity: bool = True, placement: str = "pocket") -> Array:
    """[sample_count, 3], m/s² at SIMULATION_RATE_HZ, in the axes of an upright Android phone at `placement`."""
    joint_name, offset = SENSOR_PLACEMENTS[placement]
    rotations = quat.make_continuous(motion.world_rotations[:, JOINT[joint_name]])
    positions = motion.positions[:, JOINT[joint_name]] + quat.rotate(rotations, np.array(offset))
    gravity = np.array([0, 0, STANDARD_GRAVITY * has_gravity])
    world_acceleration = upsample_frames(motion, positions, derivative_order=2) + gravity
    world_to_joint = quat.invert(normalize_vectors(upsample_frames(motion, rotations)))
    return quat.rotate(world_to_joint, world_acceleration)[:, [0, 2, 1]] * (1, 1, -1)


def simulate_looped_strides(
    motion: Motion, duration_s: float, has_gravity: bool = True, placement: str = "pocket"
) -> LoopedStrides | None:
    """The whole strides of `motion`, repeated for `duration_s`. None if it has none, or its feet do not alternate."""
    left_times, right_times = (find_foot_strikes(motion, side_index) for side_index in (0, 1))
    leading_times = max(left_times, right_times, key=len)
    if len(leading_times) < 2 or abs(len(left_times) - len(right_times)) > 1:
        return None
    start_s, end_s = leading_times[[0, -1]]
    samples = simulate_accelerometer(motion, has_gravity, placement)
    samples = samples[round(start_s * SIMULATION_RATE_HZ) : round(end_s * SIMULATION_RATE_HZ)]

    def repeat_strikes(times: Array) -> Array:
        loop_starts_s = np.arange(0, duration_s, end_s - start_s)[:, None]
        times = (loop_starts_s + times[(times >= start_s) & (times < end_s)] - start_s).ravel()
        return times[times < duration_s]

    looped_samples = np.resize(samples, (int(duration_s * SIMULATION_RATE_HZ), 3))
    return LoopedStrides(looped_samples, repeat_strikes(left_times), repeat_strikes(right_times))

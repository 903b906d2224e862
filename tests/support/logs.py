"""Accelerometer logs with known ground truth: a phone simulated in the pocket of a synthesized gait.

`activities` is a list of consecutive (label, duration in seconds) pairs.
"""

from itertools import accumulate, pairwise

import numpy as np

from piying.core.motion import Segment, Skeleton
from piying.core.sensor.cadence import CADENCES_HZ
from piying.core.sensor.footstep_planning import compute_sitting_knots
from piying.core.sensor.gait import synthesize_gait
from piying.core.sensor.gait_cycles import GAITS, load_gait_cycles
from piying.core.sensor.settings import GaitSettings
from piying.core.sensor.step_detection import Steps
from piying.models.training.imu_simulation import SIMULATION_RATE_HZ, simulate_accelerometer

LOG_RATE_HZ = 60
NOISE_SIGMA = 0.03  # m/s²
MIXED_ACTIVITIES = [("Standing", 8), ("Walking", 14), ("Jogging", 12), ("Standing", 8), ("Sitting", 10)]


def create_segments(activities):
    boundaries_s = accumulate((duration_s for _, duration_s in activities), initial=0)
    return [
        Segment(start_s, end_s, label)
        for (label, _), (start_s, end_s) in zip(activities, pairwise(boundaries_s), strict=True)
    ]


def generate_steps(activities):
    """Evenly spaced steps at each gait's nominal cadence, starting with the left foot."""
    times, gaits, sequence_ids, sequence_id = [], [], [], 0
    for segment in create_segments(activities):
        if segment.label not in GAITS:
            sequence_id += 1
            continue
        gait = GAITS.index(segment.label)
        time = times[-1] if sequence_ids[-1:] == [sequence_id] else segment.start
        while (time := time + 1 / CADENCES_HZ[gait, 1]) < segment.end:
            times.append(time)
            gaits.append(gait)
            sequence_ids.append(sequence_id)
    is_left = np.arange(len(times)) % 2 == 0
    return Steps(np.array(times), np.array(gaits, int), np.ones(len(times)), is_left, np.array(sequence_ids, int))


def synthesize_activities(activities, skeleton=None, **gait_settings):
    """The `GaitResult` of `generate_steps(activities)`."""
    segments = create_segments(activities)
    duration_s = segments[-1].end
    return synthesize_gait(
        generate_steps(activities),
        compute_sitting_knots(segments, duration_s),
        duration_s,
        skeleton or Skeleton.create_standard(),
        GaitSettings(**gait_settings),
        load_gait_cycles(),
    )


def simulate_log_rows(activities, has_gravity=True):
    """[row_count, 4] at LOG_RATE_HZ: the time in seconds, and x, y and z in m/s²."""
    motion = synthesize_activities(activities, rate=24).motion
    values = simulate_accelerometer(motion, has_gravity)[:: round(SIMULATION_RATE_HZ / LOG_RATE_HZ)]
    values += np.random.default_rng(0).normal(0, NOISE_SIGMA, values.shape)
    return np.c_[np.arange(len(values)) / LOG_RATE_HZ, values]


def write_log(path, activities=MIXED_ACTIVITIES, has_gravity=True):
    header = "Time (s),X (m/s^2),Y (m/s^2),Z (m/s^2)"
    np.savetxt(path, simulate_log_rows(activities, has_gravity), "%.4f", ",", header=header, comments="")
    return path

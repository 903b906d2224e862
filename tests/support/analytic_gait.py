"""A closed-form model of a phone on the right thigh, with textbook kinematics. It uses nothing from gait.npz.

A phase is measured in steps. The right foot strikes at even phases, and the left foot at odd phases.
"""

from typing import NamedTuple

import numpy as np

STANDARD_GRAVITY = 9.80665
POCKET_DISTANCE_M = 0.15  # below the hip joint
IMPACT_DELAY_S, IMPACT_SIGMA_S = 0.03, 0.02
OPPOSITE_IMPACT_RATIO = 0.4  # the other leg's impact is attenuated through the pelvis


class GaitModel(NamedTuple):
    lowest_phase: float  # at which the hips are lowest: double support in walking, mid-stance in jogging
    bounce_m: float
    surge_m: float  # positive if the hips are fastest where they are lowest, as in walking
    max_flexion_phase: float  # of the right hip
    mean_flexion_deg: float
    flexion_amplitude_deg: float
    impact: float  # m/s², upward


GAIT_MODELS = {
    "Walking": GaitModel(0.1, 0.022, 0.012, -0.1, 8, 20, 6),  # an inverted pendulum
    "Jogging": GaitModel(0.35, 0.035, -0.005, -0.3, 15, 25, 12),  # a spring-mass system
}


def simulate_thigh_acceleration(label, times, phases):
    """[len(times), 3], m/s² with gravity: lateral, along the thigh, and forward. `phases` are at the `times`."""
    model = GAIT_MODELS[label]
    step_angles = 2 * np.pi * (phases - model.lowest_phase)
    swing = np.cos(np.pi * (phases - model.max_flexion_phase))
    flexion = np.radians(model.mean_flexion_deg + model.flexion_amplitude_deg * swing)
    positions = np.c_[
        0.02 * np.sin(np.pi * phases),
        -model.bounce_m * np.cos(step_angles) - POCKET_DISTANCE_M * np.cos(flexion),
        model.surge_m * np.sin(step_angles) + POCKET_DISTANCE_M * np.sin(flexion),
    ]
    lateral, vertical, forward = np.gradient(np.gradient(positions, times, axis=0), times, axis=0).T

    step_numbers = np.round(phases)
    delays_s = times - np.interp(step_numbers, phases, times) - IMPACT_DELAY_S
    impacts = model.impact * np.where(step_numbers % 2, OPPOSITE_IMPACT_RATIO, 1)
    vertical = vertical + STANDARD_GRAVITY + impacts * np.exp(-((delays_s / IMPACT_SIGMA_S) ** 2) / 2)
    cosines, sines = np.cos(flexion), np.sin(flexion)
    return np.c_[lateral, vertical * cosines - forward * sines, vertical * sines + forward * cosines]

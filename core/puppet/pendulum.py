"""A hanging part as a linear damped pendulum."""

import numpy as np

from ..arrays import Array
from ..motion.motion import GRAVITY_M_PER_S2

DAMPING_RATIO = 0.3  # friction against the screen stops a part after two or three oscillations
ROD_INERTIA_FACTOR = 1.5  # a uniform rod on an end pivot has the angular frequency sqrt(1.5 g / length)
MAX_PHASE_PER_FRAME_RAD = 2  # a faster oscillation would alias
RESPONSE_TIME_CONSTANT_COUNT = 6  # the impulse response is truncated at exp(-6) of its amplitude


def simulate_pendulum(equilibrium_angles: Array, length_m: float, frame_rate: float) -> Array:
    """[frame_count], radians: the response to `equilibrium_angles`, starting at rest at the first of them."""
    natural_frequency = np.sqrt(ROD_INERTIA_FACTOR * GRAVITY_M_PER_S2 / length_m)
    frequency = min(natural_frequency, MAX_PHASE_PER_FRAME_RAD * frame_rate)
    decay_rate = DAMPING_RATIO * frequency
    damped_frequency = frequency * np.sqrt(1 - DAMPING_RATIO**2)
    times = np.arange(max(2, round(RESPONSE_TIME_CONSTANT_COUNT * frame_rate / decay_rate))) / frame_rate
    impulse_response = np.exp(-decay_rate * times) * np.sin(damped_frequency * times)
    initial_angle = equilibrium_angles[0]
    response = np.convolve(equilibrium_angles - initial_angle, impulse_response / impulse_response.sum())
    return initial_angle + response[: len(equilibrium_angles)]

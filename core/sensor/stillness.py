"""Detects a phone on furniture or in a vehicle, which the model would classify as Sitting or Standing."""

import numpy as np
from scipy.ndimage import percentile_filter

from ..arrays import Array, compute_norms, find_true_runs, normalize_vectors
from .features import SAMPLE_RATE_HZ

BLOCK_S = 1.0
CONTEXT_S = 31.0  # each condition must hold over this duration: a person fidgets, but not continuously
MAX_EXCEPTION_PERCENT = 20  # of the blocks in that time
# Standard deviations within a block, in m/s².
MAX_SENSOR_NOISE = 0.016  # a seated person always exceeds this
MAX_FLAT_DEVIATION = 0.04  # a thigh can be level too, but then rarely has so small a deviation
MIN_ROAD_VIBRATION = 0.1  # vertical
MIN_RIDE_S = 12.0  # a person can shake a leg for less than this
MAX_FLAT_TILT_DEG = 5.0  # of the screen's normal from vertical: a camera bump, and the sensor's offset
MIN_VERTICAL_RATIO = 0.5  # vertical over horizontal: a person sways horizontally, and isotropic vibration gives 0.71


def find_unworn_samples(samples: Array, is_gait: Array) -> Array:
    """A mask [sample_count] for `samples` [sample_count, 3] with gravity. Each run between gaits is tested alone."""
    is_unworn = np.zeros(len(samples), bool)
    for start_index, stop_index in find_true_runs(~is_gait):
        if (sample_count := stop_index - start_index) >= BLOCK_S * SAMPLE_RATE_HZ:
            is_on_furniture, is_in_vehicle = _classify_run(samples[start_index:stop_index])
            is_unworn[start_index:stop_index] = is_on_furniture | (
                is_in_vehicle & (sample_count >= MIN_RIDE_S * SAMPLE_RATE_HZ)
            )
    return is_unworn


def _classify_run(samples: Array) -> tuple[Array, Array]:
    """Masks [sample_count]: on furniture, and in a vehicle."""
    block_size = round(BLOCK_S * SAMPLE_RATE_HZ)
    blocks = samples[: len(samples) // block_size * block_size].reshape(-1, block_size, 3)
    means = blocks.mean(axis=1)
    up, residuals = normalize_vectors(means), blocks - means[:, None]
    total, vertical = compute_norms(residuals.std(axis=1)), np.einsum("bti,bi->bt", residuals, up).std(axis=1)
    vertical_ratio = vertical / np.sqrt(np.maximum(total**2 - vertical**2, 1e-12))
    total, vertical, vertical_ratio, flatness = (
        percentile_filter(measure, percentile, round(CONTEXT_S / BLOCK_S), mode="mirror")
        for measure, percentile in (
            (total, 100 - MAX_EXCEPTION_PERCENT),
            (vertical, MAX_EXCEPTION_PERCENT),
            (vertical_ratio, 50),
            (np.abs(up[:, 2]), 50),
        )
    )
    is_flat = flatness > np.cos(np.radians(MAX_FLAT_TILT_DEG))
    is_on_furniture = total < np.where(is_flat, MAX_FLAT_DEVIATION, MAX_SENSOR_NOISE)
    is_in_vehicle = (vertical > MIN_ROAD_VIBRATION) & (vertical_ratio > MIN_VERTICAL_RATIO)
    block_indices = np.minimum(np.arange(len(samples)) // block_size, len(blocks) - 1)
    return is_on_furniture[block_indices], is_in_vehicle[block_indices]

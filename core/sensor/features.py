"""Acceleration in body axes, invariant to the phone's orientation and to its sign convention."""

import numpy as np
from scipy.signal import fftconvolve

from ..arrays import Array, compute_norms, normalize_vectors

SAMPLE_RATE_HZ = 20.0  # of the models' input
STANDARD_GRAVITY = 9.80665  # m/s²
GRAVITY_SMOOTHING_S = 0.8  # a Gaussian with this sigma leaves about 1% of the slowest stride in the gravity estimate
COMPRESSION_SCALE = 4.0  # m/s²; larger values are compressed, since phones clip impacts at different levels
CHANNEL_COUNT = 8


def split_gravity(windows: Array, has_gravity: bool) -> tuple[Array, Array]:
    """The unit up vector and the linear acceleration, each shaped like `windows` [window_count, sample_count, 3]."""
    tap_offsets = np.arange(-4, 4.001, 1 / (GRAVITY_SMOOTHING_S * SAMPLE_RATE_HZ), np.float32)  # in sigmas
    kernel = np.exp(-(tap_offsets[None, :, None] ** 2) / 2)
    weight_sums = fftconvolve(np.ones_like(windows[:1, :, :1]), kernel, "same", 1)
    low_pass = fftconvolve(windows, kernel, "same", 1) / weight_sums
    acceleration = windows - low_pass
    if has_gravity:
        return normalize_vectors(low_pass), acceleration
    # The ground reaction force only pushes, so the strongest accelerations point up.
    up = normalize_vectors(compute_norms(acceleration)[:, None] ** 2 @ acceleration)
    return np.broadcast_to(up, windows.shape), acceleration


def project_onto_body_axes(up: Array, acceleration: Array) -> Array:
    """[window_count, sample_count, 3]: `acceleration` along `up` and along its two horizontal principal axes.

    The first principal axis is the direction of the thigh's swing. Each is signed so that its skewness is positive.
    """
    vertical = np.einsum("nti,nti->nt", acceleration, up)
    horizontal = acceleration - vertical[..., None] * up
    _, eigenvectors = np.linalg.eigh(horizontal.transpose(0, 2, 1) @ horizontal)
    horizontal = horizontal @ np.ascontiguousarray(eigenvectors[..., :0:-1])
    horizontal *= np.sign(np.einsum("nti,nti->ni", horizontal * horizontal, horizontal))[:, None]
    return np.concatenate([vertical[..., None], horizontal], axis=-1)


def compute_features(windows: Array, has_gravity: bool) -> Array:
    """[window_count, sample_count, CHANNEL_COUNT] from `windows` [window_count, sample_count, 3] in m/s².

    The channels are the three body axes, the total magnitude minus gravity, the horizontal magnitude, and the absolute
    components of the up vector. Only these last three are in the phone's axes.
    """
    up, acceleration = split_gravity(windows, has_gravity)
    body_acceleration = project_onto_body_axes(up, acceleration)
    total_magnitudes = compute_norms(acceleration + STANDARD_GRAVITY * up) - STANDARD_GRAVITY
    horizontal_magnitudes = compute_norms(body_acceleration[..., 1:])
    channels = np.concatenate(
        [body_acceleration, total_magnitudes[..., None], horizontal_magnitudes[..., None]], axis=-1
    )
    return np.concatenate([np.arcsinh(channels / COMPRESSION_SCALE), np.abs(up) * has_gravity], axis=-1)

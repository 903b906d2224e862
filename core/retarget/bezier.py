"""Evaluate a Bézier F-curve on all frames at once.

`spans` is [4, span_count, (frame, value)]: a keyframe, its right handle, the next left handle and the next keyframe.
"""

import numpy as np

from ..arrays import Array


def has_uniform_handle_times(spans: Array) -> bool:
    """Whether the handles are at the thirds of each span, as automatic handles are, to float32 precision."""
    times = spans[..., 0].astype(float)
    uniform_times = np.linspace(times[0], times[3], 4)
    return bool((times[3] > times[0]).all()) and np.allclose(times, uniform_times, rtol=2e-7, atol=1e-5)


def evaluate_bezier_spans(spans: Array, frames: Array) -> Array:
    """The values at `frames`, with constant extrapolation. Requires `has_uniform_handle_times(spans)`."""
    span_count = spans.shape[1]
    keyframe_times = np.r_[spans[0, :, 0], spans[3, -1, 0]]
    fractional_indices = np.interp(frames, keyframe_times, np.arange(span_count + 1))
    span_indices = np.minimum(fractional_indices.astype(int), span_count - 1)
    start, start_handle, end_handle, end = spans[..., 1].take(span_indices, axis=1)
    end_weights = fractional_indices - span_indices
    start_weights = span_indices + 1 - fractional_indices
    start_terms = start_weights**2 * (start_weights * start + 3 * end_weights * start_handle)
    return start_terms + end_weights**2 * (3 * start_weights * end_handle + end_weights * end)

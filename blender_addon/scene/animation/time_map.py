"""A monotonic, piecewise linear map between two time axes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ....core.arrays import Array

MIN_KNOT_SPACING = 1e-6  # closer knots differ only by rounding
COLLINEAR_TOLERANCE = 1e-6  # relative change of slope below which a knot is redundant


@dataclass(frozen=True)
class TimeMap:
    """Maps `inputs` to `outputs`, and extrapolates the first and the last interval. The default is the identity."""

    inputs: tuple[float, ...] = (0.0, 1.0)  # strictly increasing
    outputs: tuple[float, ...] = (0.0, 1.0)  # strictly increasing or strictly decreasing

    @classmethod
    def from_line(cls, input_origin: float, output_origin: float, slope: float) -> Self:
        return cls((input_origin, input_origin + 1), (output_origin, output_origin + slope))

    @classmethod
    def from_knots(cls, inputs: Array, outputs: Array) -> Self:
        """Sort the knots by input, and drop duplicates and those that are collinear with their neighbors."""
        order = np.argsort(inputs)
        order = order[np.diff(inputs[order], prepend=-np.inf) > MIN_KNOT_SPACING]
        inputs, outputs = inputs[order], outputs[order]
        slopes = np.diff(outputs) / np.diff(inputs)
        is_corner = np.r_[True, ~np.isclose(slopes[1:], slopes[:-1], rtol=COLLINEAR_TOLERANCE, atol=0), True]
        return cls(tuple(inputs[is_corner].tolist()), tuple(outputs[is_corner].tolist()))

    @property
    def mean_slope(self) -> float:
        return (self.outputs[-1] - self.outputs[0]) / (self.inputs[-1] - self.inputs[0])

    def map_times(self, times: Array) -> Array:
        inputs, outputs = np.array(self.inputs), np.array(self.outputs)
        slopes = np.diff(outputs) / np.diff(inputs)
        interval_indices = (np.searchsorted(inputs, times) - 1).clip(0, len(inputs) - 2)
        return outputs[interval_indices] + (times - inputs[interval_indices]) * slopes[interval_indices]

    def map_time(self, time: float) -> float:
        return float(self.map_times(np.array([time]))[0])

    def map_range(self, start: float, end: float) -> tuple[float, float]:
        """The mapped bounds in increasing order."""
        bounds = self.map_time(start), self.map_time(end)
        return min(bounds), max(bounds)

    def invert(self) -> Self:
        return self.from_knots(np.array(self.outputs), np.array(self.inputs))

    def compose(self, following: "TimeMap") -> Self:
        """The map that applies `self` and then `following`."""
        inputs = np.r_[self.inputs, self.invert().map_times(np.array(following.inputs))]
        return self.from_knots(inputs, following.map_times(self.map_times(inputs)))


IDENTITY = TimeMap()

"""The factor from a log's values to m/s², and whether they include gravity."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, find_run_boundaries
from ..errors import PiyingError
from .columns import ColumnLayout, create_columns_error
from .features import STANDARD_GRAVITY
from .settings import UNITS, format_setting_name
from .table import Rows

BLOCK_S = 2.0  # over this duration the linear acceleration averages out, and gravity remains
MAX_ACCELERATION_G = 50.0  # more is a corrupt cell
GRAVITY_RANGE_G = (0.65, 1.4)  # of a block's mean
# A swinging phone without gravity can average 1 m/s², but then it varies by more than this multiple of its mean.
MAX_DEVIATION_RATIO = 2.2
MIN_METRIC_DEVIATION = 1.8  # a runner's deviation in g is always smaller, so the unit is m/s²
MAX_METRIC_DEVIATION = 3 * STANDARD_GRAVITY  # m/s²; a larger deviation suggests mg or raw counts
MAX_REST_DEVIATION = 0.04  # a phone with less is static in any unit
PEAK_PERCENTILE = 90  # of the blocks' deviations, which selects the most active part of a log
MIN_COUNTS_PER_G = 20.0
MAX_MAGNETIC_FIELD_UT = 100.0  # non-integer values up to this may be a magnetometer's
MIN_RADIAL_FRACTION = 0.15  # of an accelerometer's variation that is in its magnitude; a magnetometer's is nearly 0
POWER_OF_TWO_TOLERANCE = 0.15  # in octaves; most digital accelerometers have 2^n counts per g


@dataclass(frozen=True)
class AccelerationScale:
    factor: float  # to m/s²
    has_gravity: bool
    has_separate_gravity: bool = False  # `Rows.gravity` is added to `Rows.values`

    def convert_rows(self, rows: Rows) -> tuple[Array, Array]:
        """The values in m/s², and a mask of the valid rows. With gravity, a row of zeros is a sensor failure."""
        values = (rows.values + rows.gravity if self.has_separate_gravity else rows.values) * self.factor
        is_in_range = (np.abs(values) < MAX_ACCELERATION_G * STANDARD_GRAVITY).all(axis=1)
        return values, is_in_range & (values.any(axis=1) | (not self.has_gravity))


def find_scale(times: Array, rows: Rows, layout: ColumnLayout, units: str, log_name: str) -> AccelerationScale:
    """Detect the unit from the magnitude of gravity, or else take it from `units` or from the headings."""
    is_nonzero = rows.values.any(axis=1)
    if not is_nonzero.any():
        raise PiyingError(f"{log_name} holds only zeros.")
    times, values = times[is_nonzero], rows.values[is_nonzero]
    mean_magnitude, deviations = compute_block_statistics(times, values)
    if layout.quantity != "linear":
        if unit := find_gravity_unit(mean_magnitude, deviations, [units] if units else UNITS):
            return AccelerationScale(UNITS[unit], has_gravity=True)
        if not units and (counts_per_g := _find_counts_per_g(times, values, mean_magnitude, deviations)):
            return AccelerationScale(STANDARD_GRAVITY / counts_per_g, has_gravity=True)
    if layout.requires_gravity:
        raise create_columns_error(log_name)
    if rows.gravity.shape[1] and (magnitude := np.median(np.nan_to_num(compute_norms(rows.gravity)))) > 0:
        factor = min(UNITS.values(), key=lambda factor: abs(magnitude * factor - STANDARD_GRAVITY))
        return AccelerationScale(factor, has_gravity=True, has_separate_gravity=True)
    peak_deviation = np.percentile(deviations, PEAK_PERCENTILE)
    is_metric = MIN_METRIC_DEVIATION < peak_deviation < MAX_METRIC_DEVIATION or peak_deviation < MAX_REST_DEVIATION
    if not (units := units or layout.units or ("m/s2" if is_metric else "")):
        raise PiyingError(
            f"{log_name} shows neither gravity nor its unit: set {format_setting_name('Units')} to m/s2, g or mg."
        )
    if mean_magnitude * UNITS[units] > GRAVITY_RANGE_G[0] * STANDARD_GRAVITY:
        raise PiyingError(
            f"{log_name} averages {mean_magnitude:.3g}, which is not gravity in {units}: "
            f"check {format_setting_name('Units')}."
        )
    return AccelerationScale(UNITS[units], has_gravity=False)


def compute_block_statistics(times: Array, values: Array) -> tuple[float, Array]:
    """The median magnitude of the blocks' means, and each block's standard deviation about its mean."""
    boundaries = find_run_boundaries(times // BLOCK_S)
    start_indices, counts = boundaries[:-1], np.diff(boundaries)
    means = np.add.reduceat(values, start_indices) / counts[:, None]
    variances = np.add.reduceat(compute_norms(values - np.repeat(means, counts, axis=0)) ** 2, start_indices) / counts
    return float(np.median(compute_norms(means))), np.sqrt(variances)


def find_gravity_unit(mean_magnitude: float, deviations: Array, units: Iterable[str] = tuple(UNITS)) -> str:
    """The one of `units` in which `mean_magnitude` is gravity, or an empty string."""
    for unit in units:
        is_swinging = unit == "g" and np.median(deviations) > MAX_DEVIATION_RATIO * mean_magnitude
        magnitude_g = mean_magnitude * UNITS[unit] / STANDARD_GRAVITY
        if GRAVITY_RANGE_G[0] < magnitude_g < GRAVITY_RANGE_G[1] and not is_swinging:
            return unit
    return ""


def _find_counts_per_g(times: Array, values: Array, mean_magnitude: float, deviations: Array) -> float | None:
    """The sensitivity of an accelerometer that logs raw counts, or None if `values` are not such a log."""
    deviation = float(np.median(deviations))
    if mean_magnitude < MIN_COUNTS_PER_G or deviation > MAX_DEVIATION_RATIO * mean_magnitude:
        return None
    if mean_magnitude < MAX_MAGNETIC_FIELD_UT and (values % 1).any():
        return None
    _, radial_deviations = compute_block_statistics(times, compute_norms(values)[:, None])
    if np.median(radial_deviations) < MIN_RADIAL_FRACTION * deviation:
        return None
    octaves = float(np.log2(mean_magnitude))
    return 2.0 ** round(octaves) if abs(octaves - round(octaves)) < POWER_OF_TWO_TOLERANCE else mean_magnitude

"""The accelerometer's rows in a table that interleaves several sensors."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..arrays import interpolate_samples
from ..errors import PiyingError
from .headings import ACCELERATION_QUANTITIES, classify_quantity
from .scale import compute_block_statistics, find_gravity_unit
from .table import MIN_ROW_COUNT, Rows

MAX_SENSOR_COUNT = 40
NOMINAL_SAMPLE_RATE_HZ = 50.0  # sets the block length of a check that runs before the timestamps are parsed
MIN_GRAVITY_COVERAGE = 0.9  # the fraction of the rows that must lie in the time range of the gravity rows


def select_accelerometer(rows: Rows, log_name: str, use_gravity_rows: bool = False) -> Rows:
    """Select by the names in `rows.sensor`, and among several candidates the one that measures gravity."""
    row_counts = Counter(rows.sensor[rows.has_values])
    sensors = [sensor for sensor, row_count in row_counts.most_common(MAX_SENSOR_COUNT) if row_count >= MIN_ROW_COUNT]
    if not sensors:
        return rows
    quantities = {sensor: classify_quantity(sensor) for sensor in sensors}
    quantity = next((quantity for quantity in ACCELERATION_QUANTITIES if quantity in quantities.values()), None)
    candidates = [sensor for sensor in sensors if quantities[sensor] == quantity]
    if len(candidates) > 1:
        candidates = [sensor for sensor in candidates if _has_gravity(rows[rows.sensor == sensor])] or candidates
    if not candidates:
        raise PiyingError(f"{log_name} has no accelerometer in its sensor column, only {', '.join(sensors)}.")
    if len(candidates) > 1:
        sensor_list = ", ".join(sorted(candidates))
        raise PiyingError(f"{log_name} mixes {sensor_list} in its sensor column: keep the rows of one accelerometer.")
    selected_rows = rows[rows.sensor == candidates[0]]
    gravity_sensor = next((sensor for sensor in sensors if quantities[sensor] == "gravity"), None)
    if use_gravity_rows and gravity_sensor:
        return attach_gravity(selected_rows, rows[rows.sensor == gravity_sensor])
    return selected_rows


def attach_gravity(rows: Rows, gravity_rows: Rows) -> Rows:
    """`rows` with gravity interpolated at their timestamps, if `gravity_rows` cover them."""
    gravity_rows = gravity_rows[np.isfinite(gravity_rows.timestamps) & gravity_rows.has_values]
    gravity_rows = gravity_rows[np.argsort(gravity_rows.timestamps)]
    timestamps = gravity_rows.timestamps
    if len(timestamps) < 2:
        return rows
    is_covered = (rows.timestamps >= timestamps[0]) & (rows.timestamps <= timestamps[-1])
    if is_covered.mean() < MIN_GRAVITY_COVERAGE:
        return rows
    return replace(rows, gravity=interpolate_samples(np.nan_to_num(rows.timestamps), timestamps, gravity_rows.values))


def _has_gravity(rows: Rows) -> bool:
    values = rows.values[rows.has_values]
    return bool(find_gravity_unit(*compute_block_statistics(np.arange(len(values)) / NOMINAL_SAMPLE_RATE_HZ, values)))

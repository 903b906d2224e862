"""The text of log files whose samples are a known function of time."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from piying.core.sensor.features import SAMPLE_RATE_HZ

STANDARD_GRAVITY = 9.80665
TIMES = np.arange(500) / 50
XYZ_FORMAT = "{x:.4f},{y:.4f},{z:.4f}"
START_DATETIME = datetime(2024, 1, 31, 23, 59, 55)  # the day and the month change during TIMES
START_UNIX_TIME_MS = 1_700_000_000_000
START_UPTIME_NS = 49 * 10**12


def compute_acceleration(times):
    """[len(times), 3], m/s², with gravity mostly along y."""
    return np.c_[3 * np.sin(6 * times), 9.6 + 4 * np.cos(11 * times), 1 + 2 * np.sin(5 * times)]


def format_log(header="time,x,y,z", row_format="{t:.2f}," + XYZ_FORMAT, times=TIMES, scale=1, subtracted=0):
    """A table of `(compute_acceleration(times) - subtracted) * scale`.

    The fields of `row_format` are `x`, `y`, `z`, `index`, and the time as `t` (seconds), `ms`, `ns` or `datetime`.
    """
    values = (compute_acceleration(times) - subtracted) * scale
    rows = [
        row_format.format(
            **dict(zip("xyz", acceleration, strict=True)),
            index=index,
            t=time,
            ms=START_UNIX_TIME_MS + round(time * 1e3),
            ns=START_UPTIME_NS + round(time * 1e9),
            datetime=START_DATETIME + timedelta(seconds=time),
        )
        for index, (time, acceleration) in enumerate(zip(times, values, strict=True))
    ]
    return "\n".join([header, *rows]).lstrip("\n") + "\n"


def assert_expected_samples(log, duration_s=10):
    """`log` is one run of `compute_acceleration`. Resampling distorts two samples at either end."""
    (run,) = log.runs
    expected_samples = compute_acceleration(np.arange(len(run.samples)) / SAMPLE_RATE_HZ)
    assert log.has_gravity
    assert log.duration == pytest.approx(duration_s, abs=0.11)
    assert run.samples[2:-2] == pytest.approx(expected_samples[2:-2], abs=0.25)

from dataclasses import replace

import numpy as np
import pytest
from skeletons import create_walk

from piying.core.errors import PiyingError
from piying.core.motion import Segment
from piying.core.motion.motion_file import read_motion_file, write_motion_file


def test_round_trip_is_lossless(tmp_path):
    expected = replace(create_walk(), gaps=((0.5, 0.75),), segments=(Segment(0, 2, "走", np.float32(0.5)),), start=3.0)
    write_motion_file(expected, tmp_path / "motion.npz", "sensor")
    actual, producer = read_motion_file(tmp_path / "motion.npz")
    assert (producer, actual.rate, actual.start) == ("sensor", 24, 3)
    assert (actual.gaps, actual.segments) == (expected.gaps, expected.segments)
    assert np.array_equal(actual.positions, expected.positions) and np.array_equal(actual.contacts, expected.contacts)


def test_truncated_file_is_rejected(tmp_path):
    write_motion_file(create_walk(), path := tmp_path / "motion.npz", "sensor")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(PiyingError, match="damaged"):
        read_motion_file(path)

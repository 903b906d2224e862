"""Properties of the BVH, log and label parsers. The examples are derived from a fixed seed."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_text import STANDARD_GRAVITY, TIMES, XYZ_FORMAT, assert_expected_samples, compute_acceleration, format_log
from skeletons import create_walk

from piying.core.errors import PiyingError
from piying.core.labels.files import read_labels, write_labels
from piying.core.motion import Segment
from piying.core.motion import quaternions as quat
from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.bvh_writer import write_bvh
from piying.core.sensor.detection import has_log_content
from piying.core.sensor.reader import read_log

# Set PIYING_FUZZ_EXAMPLES to a few thousand for a longer search.
FUZZ_SETTINGS = settings(max_examples=int(os.environ.get("PIYING_FUZZ_EXAMPLES", "25")))
NUMBER_TOKENS = ["", "0", "-1", "1e308", "1e-320", "nan", "inf", "9" * 400]
SYNTAX_TOKENS = ["\0", "\n", '"', ",", ";", "\t", ":", "{", "}", "[", "]"]
BVH_TOKENS = ["ROOT a", "JOINT Hips {", "End Site", "CHANNELS 1 Xposition", "OFFSET 0 0 0", "MOTION"]
LOG_TOKENS = ["#", "x", "25:61:61", "²"]
TOKENS = NUMBER_TOKENS + SYNTAX_TOKENS + BVH_TOKENS + LOG_TOKENS
SHORT_TIMES = TIMES[:60]
LOG_TEXTS = {
    "plain.csv": format_log(times=SHORT_TIMES),
    "headerless.csv": format_log("", "{ns}," + XYZ_FORMAT + ",{index},0", SHORT_TIMES),
    "dates.csv": format_log("date;time;x;y;z", "{datetime:%d/%m/%Y;%H:%M:%S.%f};{x:.2f};{y:.2f};{z:.2f}", SHORT_TIMES),
    "sensors.csv": format_log("t,sensor,x,y,z", "{ms},ACC," + XYZ_FORMAT + "\n{ms},GRAVITY,0,9.8,0", SHORT_TIMES),
    "steps.csv": format_log("x,y,z,dt", XYZ_FORMAT + ",20", SHORT_TIMES),
    "wisdm.txt": format_log("", "33,Walking,{ns}," + XYZ_FORMAT + ";", SHORT_TIMES),
    "records.json": json.dumps([{"sensor": "Accelerometer", "time": t, "x": 1, "y": 9, "z": 2} for t in TIMES[:9]]),
}
LABEL_TEXTS = {
    "labels.csv": "start,end,label,confidence\n0,1.5,Walking,0.9\n1.5,1:00,Sitting,80%\n",
    "labels.json": '[{"start": 0, "end": 1.5, "label": "Walking", "confidence": 0.9}]',
}


def mutate_text(data, content):
    """`content` with a few spans replaced by tokens, and perhaps truncated."""
    for _ in range(data.draw(st.integers(1, 4))):
        start_index = data.draw(st.integers(0, len(content)))
        token = data.draw(st.sampled_from(TOKENS) | st.text(max_size=4))
        content = content[:start_index] + token + content[start_index + data.draw(st.integers(0, 12)) :]
    return content[: data.draw(st.none() | st.integers(0, len(content)))]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@pytest.fixture(scope="module")
def bvh_text(directory):
    write_bvh(create_walk(duration_s=0.17), directory / "walk.bvh")
    return (directory / "walk.bvh").read_text()


@FUZZ_SETTINGS
@given(heading=st.floats(-np.pi, np.pi), x=st.floats(-50, 50), y=st.floats(-50, 50), rate=st.integers(1, 240))
def test_bvh_round_trip_keeps_the_positions_and_rate(directory, heading, x, y, rate):
    walk, rotation = create_walk(duration_s=0.5), quat.from_axis_angle((0, 0, 1), heading)
    rotations = walk.rotations.copy()
    rotations[:, 0] = quat.multiply(rotation, rotations[:, 0])
    motion = replace(walk, rate=rate, root=quat.rotate(rotation, walk.root) + np.array([x, y, 0]), rotations=rotations)
    write_bvh(motion, directory / "round_trip.bvh")
    actual = read_bvh(directory / "round_trip.bvh")
    assert actual.rate == rate
    np.testing.assert_allclose(actual.positions, motion.positions, atol=1e-3)


@FUZZ_SETTINGS
@given(data=st.data())
def test_mutated_bvh_is_finite_or_rejected(directory, bvh_text, data):
    (directory / "mutated.bvh").write_text(mutate_text(data, bvh_text), "utf-8")
    with suppress(PiyingError):
        assert np.isfinite(read_bvh(directory / "mutated.bvh").positions).all()


@FUZZ_SETTINGS
@given(
    order=st.permutations(range(4)),
    separator=st.sampled_from(",;\t|"),
    counts_per_g=st.sampled_from([1, STANDARD_GRAVITY, 1000, 4096]),
    ticks_per_s=st.sampled_from([1, 1e3, 1e6, 1e9]),
    time_heading=st.sampled_from(["time", "aika", "时间"]),
    has_decimal_comma=st.booleans(),
)
def test_log_has_the_same_samples_in_any_layout(
    directory, order, separator, counts_per_g, ticks_per_s, time_heading, has_decimal_comma
):
    header = np.array([time_heading, "x", "y", "z"])[order]
    values = np.c_[TIMES * ticks_per_s, compute_acceleration(TIMES) / STANDARD_GRAVITY * counts_per_g][:, order]
    content = "\n".join(map(separator.join, [header, *np.char.mod("%.4f", values)]))
    (directory / "layout.csv").write_text(
        content.replace(".", ",") if has_decimal_comma and separator != "," else content, "utf-8"
    )
    assert_expected_samples(read_log(directory / "layout.csv"))


@pytest.mark.parametrize("file_name", LOG_TEXTS)
@FUZZ_SETTINGS
@given(data=st.data())
def test_mutated_log_is_finite_or_rejected(directory, file_name, data):
    (directory / file_name).write_text(mutate_text(data, LOG_TEXTS[file_name]), "utf-8")
    has_log_content(directory / file_name)
    with suppress(PiyingError):
        log = read_log(directory / file_name)
        assert np.isfinite(log.duration) and all(np.isfinite(run.samples).all() for run in log.runs)


@pytest.mark.parametrize("file_name", LABEL_TEXTS)
@FUZZ_SETTINGS
@given(
    boundaries_ms=st.lists(st.integers(0, 86_400_000), min_size=2, max_size=6, unique=True).map(sorted),
    label=st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=8),
)
def test_label_round_trip_keeps_the_segments(directory, file_name, boundaries_ms, label):
    expected = tuple(Segment(start / 1000, end / 1000, label, 0.5) for start, end in pairwise(boundaries_ms))
    write_labels(expected, directory / file_name)
    assert read_labels(directory / file_name) == expected


@pytest.mark.parametrize("file_name", LABEL_TEXTS)
@FUZZ_SETTINGS
@given(data=st.data())
def test_mutated_labels_are_valid_or_rejected(directory, file_name, data):
    (directory / file_name).write_text(mutate_text(data, LABEL_TEXTS[file_name]), "utf-8")
    with suppress(PiyingError):
        for segment in read_labels(directory / file_name):
            assert segment.start < segment.end and 0 <= segment.confidence <= 1 and segment.label

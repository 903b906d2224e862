"""Subtraction and overlay of segments, against a per-frame reference. Hypothesis uses conftest.py's seeded profile."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from piying.core.labels.overlay import MIN_SEGMENT_LENGTH, overlay_segments, subtract_segments
from piying.core.motion import Segment

FRAMES = st.integers(-10, 40)
# Unsorted, and possibly overlapping, nested or empty.
ARBITRARY_SEGMENTS = st.lists(st.tuples(FRAMES, FRAMES).map(lambda ends: Segment(*sorted(ends), "")), max_size=6)


@st.composite
def generate_disjoint_segments(draw, label_prefix):
    """Sorted segments with integer bounds and distinct labels, adjacent or separated by gaps."""
    boundaries = sorted(draw(st.sets(FRAMES, max_size=12)))
    return [
        Segment(start, end, f"{label_prefix}{index}", draw(st.floats(0, 1)))
        for index, (start, end) in enumerate(pairwise(boundaries))
        if draw(st.booleans())
    ]


def list_frame_values(segments):
    """(frame, (label, confidence)) for every frame of `segments`, in their order."""
    return [
        (frame, (segment.label, segment.confidence))
        for segment in segments
        for frame in range(segment.start, segment.end)
    ]


def assert_top_segments_take_precedence(base_segments, top_segments):
    expected = sorted(dict(list_frame_values(base_segments + top_segments)).items())
    assert list_frame_values(overlay_segments(base_segments, top_segments)) == expected


def test_overlay_prefers_the_top_segments_on_dense_random_tracks():
    rng = np.random.default_rng(0)

    def generate_segments(label_prefix):
        time_ranges = enumerate(pairwise(np.sort(rng.choice(60, 12, replace=False))))
        return [Segment(*bounds, f"{label_prefix}{index}") for index, bounds in time_ranges if rng.random() < 0.6]

    for _ in range(100):
        assert_top_segments_take_precedence(generate_segments("base"), generate_segments("top"))


@given(base_segments=generate_disjoint_segments("base"), top_segments=generate_disjoint_segments("top"))
def test_overlay_keeps_the_top_segments_intact_and_is_idempotent(base_segments, top_segments):
    assert_top_segments_take_precedence(base_segments, top_segments)
    overlaid = overlay_segments(base_segments, top_segments)
    assert set(top_segments) <= set(overlaid)
    assert overlay_segments(overlaid, top_segments) == overlaid


@given(segments=generate_disjoint_segments("base"), covering_segments=ARBITRARY_SEGMENTS)
def test_subtraction_removes_exactly_the_covered_frames(segments, covering_segments):
    covered_frames = dict(list_frame_values(covering_segments))
    expected = [(frame, values) for frame, values in list_frame_values(segments) if frame not in covered_frames]
    actual = subtract_segments(segments, covering_segments)
    assert list_frame_values(actual) == expected
    assert all(segment.start < segment.end for segment in actual)


@given(cut_frame=st.integers(1, 9))
def test_subtracting_an_empty_segment_splits_at_its_time(cut_frame):
    actual = subtract_segments([Segment(0, 10, "Walking")], [Segment(cut_frame, cut_frame, "")])
    assert actual == [Segment(0, cut_frame, "Walking"), Segment(cut_frame, 10, "Walking")]


@given(rounding_error=st.floats(-MIN_SEGMENT_LENGTH / 2, MIN_SEGMENT_LENGTH / 2))
def test_rounding_error_leaves_no_remainder(rounding_error):
    covering_segment = Segment(1 + rounding_error, 2 - rounding_error, "Jump")
    assert subtract_segments([Segment(1, 2, "Walking")], [covering_segment]) == []

"""Viterbi decoding and merging of segments. Hypothesis uses the seeded profile of conftest.py."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from piying.core.labels.decode import UNKNOWN, decode_segments, find_viterbi_path, merge_segments
from piying.core.motion import Segment

CLASSES = "ABC"
PROBABILITIES = arrays(
    float, st.tuples(st.integers(1, 40), st.just(len(CLASSES))), elements=st.floats(1e-6, 1), fill=st.nothing()
).map(lambda weights: weights / weights.sum(axis=1, keepdims=True))
STEP_RATES = st.sampled_from([1, 10, 24, 29.97])


def compute_path_score(scores, path, switch_cost):
    switch_count = sum(previous != current for previous, current in pairwise(path))
    return scores[range(len(scores)), path].sum() - switch_cost * switch_count


def assert_path_is_optimal(scores, switch_cost):
    all_paths = product(range(scores.shape[1]), repeat=len(scores))
    expected_score = max(compute_path_score(scores, path, switch_cost) for path in all_paths)
    actual_score = compute_path_score(scores, find_viterbi_path(scores, switch_cost), switch_cost)
    assert actual_score == pytest.approx(expected_score)


@pytest.mark.parametrize("seed", range(10))
def test_viterbi_path_matches_exhaustive_search(seed):
    assert_path_is_optimal(np.random.default_rng(seed).normal(size=(6, 3)), switch_cost=0.8)


@given(
    scores=arrays(float, st.tuples(st.integers(1, 5), st.integers(1, 3)), elements=st.integers(-3, 3)),
    switch_cost=st.integers(0, 4),
)
def test_viterbi_path_is_optimal_with_tied_scores(scores, switch_cost):
    assert_path_is_optimal(scores, switch_cost)


def test_short_run_is_dropped_and_low_probability_is_unknown():
    probabilities = [[1, 0, 0]] * 20 + [[0, 1, 0]] * 3 + [[1, 0, 0]] * 17 + [[0, 1, 0]] * 30 + [[0.3, 0.01, 0.4]] * 30
    segments = decode_segments(np.array(probabilities), 10, CLASSES, switch_cost_s=0.3, start=5)
    actual = [(segment.start, segment.end, segment.label) for segment in segments]
    assert actual == [(5, 9, "A"), (9, 12, "B"), (12, 15, "Unknown")]


def test_empty_probabilities_give_no_segments():
    assert decode_segments(np.empty((0, len(CLASSES))), 10, CLASSES, switch_cost_s=0.3) == ()


@given(
    probabilities=PROBABILITIES,
    step_rate=STEP_RATES,
    switch_cost_s=st.floats(0, 0.2),
    min_confidence=st.floats(0, 1),
    start=st.floats(-100, 100),
)
def test_decoded_segments_tile_the_steps(probabilities, step_rate, switch_cost_s, min_confidence, start):
    segments = decode_segments(probabilities, step_rate, CLASSES, switch_cost_s, min_confidence, start)
    assert (segments[0].start, segments[-1].end) == (start, start + len(probabilities) / step_rate)
    assert all(first.end == second.start and first.label != second.label for first, second in pairwise(segments))
    for segment in segments:
        start_index, stop_index = (round((time - start) * step_rate) for time in (segment.start, segment.end))
        assert start_index < stop_index and 0 <= segment.confidence <= 1 + 1e-9
        if segment.label != UNKNOWN:
            expected_confidence = probabilities[start_index:stop_index, CLASSES.index(segment.label)].mean()
            assert segment.confidence == pytest.approx(expected_confidence)
            assert segment.confidence >= min_confidence


@given(
    runs=st.lists(st.tuples(st.sampled_from(CLASSES), st.integers(7, 20)), min_size=1, max_size=6),
    step_rate=STEP_RATES,
)
def test_certain_runs_longer_than_twice_the_switch_cost_are_recovered(runs, step_rate):
    expected_labels = [label for label, step_count in runs for _ in range(step_count)]
    probabilities = np.eye(len(CLASSES))[[CLASSES.index(label) for label in expected_labels]]
    segments = decode_segments(probabilities, step_rate, CLASSES, switch_cost_s=3 / step_rate)
    step_counts = [round((segment.end - segment.start) * step_rate) for segment in segments]
    assert np.repeat([segment.label for segment in segments], step_counts).tolist() == expected_labels


@given(
    rows=st.lists(
        st.tuples(st.integers(0, 1), st.integers(1, 5), st.sampled_from(CLASSES[:2]), st.floats(0, 1)), max_size=10
    )
)
def test_merging_preserves_labels_gaps_and_the_integral_of_the_confidence(rows):
    def list_labeled_times(segments):
        return [(time, segment.label) for segment in segments for time in range(segment.start, segment.end)]

    def integrate_confidence(segments):
        return sum((segment.end - segment.start) * segment.confidence for segment in segments)

    segments, end = [], 0
    for gap, duration, label, confidence in rows:
        start, end = end + gap, end + gap + duration
        segments.append(Segment(start, end, label, confidence))
    merged = merge_segments(segments)
    assert list_labeled_times(merged) == list_labeled_times(segments)
    assert integrate_confidence(merged) == pytest.approx(integrate_confidence(segments))
    assert all(first.end < second.start or first.label != second.label for first, second in pairwise(merged))

"""Viterbi decoding of per-step class probabilities into segments."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ..arrays import Array, find_run_boundaries
from ..motion import Segment

UNKNOWN = "Unknown"
MIN_PROBABILITY = 0.01  # probabilities are clamped to this, so that a single step cannot exclude a class
_ADJACENCY_TOLERANCE_S = 1e-6


def decode_segments(
    probabilities: Array,
    step_rate: float,
    classes: Sequence[str],
    switch_cost_s: float,
    min_confidence: float = 0.5,
    start: float = 0.0,
    end: float | None = None,
) -> tuple[Segment, ...]:
    """Segments that tile `probabilities` [steps, classes], at `step_rate` steps per second from `start`.

    A change of class costs as much as `switch_cost_s` seconds of certain evidence, so a certain run inside another
    class is kept if it lasts twice that long. A segment whose mean probability is below `min_confidence` is `UNKNOWN`.
    `end` overrides the end of the last segment.
    """
    if not len(probabilities):
        return ()
    switch_cost = switch_cost_s * step_rate * -np.log(MIN_PROBABILITY)
    path = find_viterbi_path(np.log(np.maximum(probabilities, MIN_PROBABILITY)), switch_cost)
    boundaries = find_run_boundaries(path)
    start_indices = boundaries[:-1]
    mean_probabilities = np.add.reduceat(probabilities[np.arange(len(path)), path], start_indices) / np.diff(boundaries)
    times = start + boundaries / step_rate
    if end is not None:
        times[-1] = end
    segments = []
    for run_index, (class_index, probability) in enumerate(zip(path[start_indices], mean_probabilities, strict=True)):
        is_confident = probability >= min_confidence
        label, confidence = (classes[class_index], probability) if is_confident else (UNKNOWN, 1 - probability)
        segments.append(Segment(float(times[run_index]), float(times[run_index + 1]), label, float(confidence)))
    return merge_segments(segments)


def merge_segments(segments: Sequence[Segment]) -> tuple[Segment, ...]:
    """Merge adjacent `segments` that have the same label. Their confidences are averaged, weighted by duration."""
    merged: list[Segment] = []
    for segment in segments:
        if merged and merged[-1].label == segment.label and segment.start - merged[-1].end < _ADJACENCY_TOLERANCE_S:
            previous = merged.pop()
            weight = (previous.end - previous.start) / (segment.end - previous.start)
            confidence = weight * previous.confidence + (1 - weight) * segment.confidence
            segment = Segment(previous.start, segment.end, segment.label, confidence)
        merged.append(segment)
    return tuple(merged)


def find_viterbi_path(scores: Array, switch_cost: float) -> Array:
    """[steps]: the class indices that maximize the sum of `scores` [steps, classes], less `switch_cost` per change."""

    def update_totals(previous_totals: list[float], step_scores: list[float]) -> list[float]:
        # With so few classes, lists are faster than arrays, and a conditional expression is faster than `max`.
        switch_total = max(previous_totals) - switch_cost
        return [
            score + (stay_total if stay_total > switch_total else switch_total)
            for stay_total, score in zip(previous_totals, step_scores, strict=True)
        ]

    totals = np.array([*accumulate(scores.tolist(), update_totals)])
    is_switch_cheaper = (totals < totals.max(axis=1, keepdims=True) - switch_cost).tolist()
    path = totals.argmax(axis=1).tolist()
    for step_index in range(len(path) - 2, -1, -1):
        next_class_index = path[step_index + 1]
        if not is_switch_cheaper[step_index][next_class_index]:
            path[step_index] = next_class_index
    return np.array(path)

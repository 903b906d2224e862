"""Interval subtraction and overlay for lists of segments."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

from ..motion import Segment

AnySegment = TypeVar("AnySegment", bound=Segment)
MIN_SEGMENT_LENGTH = 1e-3  # seconds or frames: a shorter remainder is a rounding error


def subtract_segments(segments: Iterable[AnySegment], covering_segments: Iterable[Segment]) -> list[AnySegment]:
    """The parts of `segments` outside all `covering_segments`, which may be unsorted and may overlap."""
    covered_ranges = sorted((segment.start, segment.end) for segment in covering_segments)
    running_max_ends = list(accumulate((end for _, end in covered_ranges), max))
    parts = []
    for segment in segments:
        part_start = segment.start
        for index in range(bisect_right(running_max_ends, part_start), len(covered_ranges)):
            covered_start = covered_ranges[index][0]
            if covered_start >= segment.end:
                break
            parts.append(replace(segment, start=part_start, end=covered_start))
            part_start = running_max_ends[index]
        parts.append(replace(segment, start=part_start))
    return [part for part in parts if part.end - part.start > MIN_SEGMENT_LENGTH]


def overlay_segments(base_segments: Iterable[AnySegment], top_segments: list[AnySegment]) -> list[AnySegment]:
    """All `top_segments`, and the parts of `base_segments` that they do not cover, sorted by start."""
    return sorted([*subtract_segments(base_segments, top_segments), *top_segments], key=lambda segment: segment.start)

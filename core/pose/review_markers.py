"""The times in a capture that the artist should review: cuts, gaps and low-confidence ranges."""

import numpy as np

from ..arrays import Array, find_true_runs, remove_short_runs
from ..motion import Motion
from ..motion.motion import LOW_CONFIDENCE_THRESHOLD

# Hysteresis: a range contains frames below LOW_CONFIDENCE_THRESHOLD, and extends until the confidence reaches this.
RECOVERED_CONFIDENCE_THRESHOLD = 0.6
MIN_LOW_CONFIDENCE_DURATION_S = 0.1  # summed over the frames of a range
MIN_RECOVERY_S = 0.5  # a shorter run of confident frames does not end a range
MAX_CUT_GAP_FRAMES = 1.5  # a shorter gap is a cut
_TOLERANCE = 1e-6  # seconds or frames: absorbs rounding errors


def compute_gap_mask(motion: Motion, times: Array) -> Array:
    """Return which of `times`, in seconds from the first frame, lie in one of `motion.gaps`."""
    is_in_gap = np.zeros(len(times), bool)
    for start, end in motion.gaps:
        is_in_gap |= (times >= start - _TOLERANCE) & (times < end - _TOLERANCE)
    return is_in_gap


def find_low_confidence_ranges(motion: Motion) -> list[tuple[float, float]]:
    """Return sorted, disjoint (start, end) in seconds from the first frame. Add `motion.start` for times in the video.

    No range includes a frame of `motion.gaps`.
    """
    is_present = ~compute_gap_mask(motion, motion.times)
    is_low = (motion.confidence < LOW_CONFIDENCE_THRESHOLD) & is_present
    is_degraded = (motion.confidence < RECOVERED_CONFIDENCE_THRESHOLD) & is_present
    is_recovered = remove_short_runs(~is_degraded[:, None], MIN_RECOVERY_S * motion.rate, keeps_end_runs=True)[:, 0]
    return [
        (start_index / motion.rate, stop_index / motion.rate)
        for start_index, stop_index in find_true_runs(~is_recovered & is_present).tolist()
        if is_low[start_index:stop_index].sum() >= MIN_LOW_CONFIDENCE_DURATION_S * motion.rate - _TOLERANCE
    ]


def find_review_markers(motion: Motion) -> list[tuple[float, str]]:
    """Return a sorted (time in seconds, name) for each cut, each end of a gap and each low-confidence range."""
    markers = [(start, "Unsure") for start, _ in find_low_confidence_ranges(motion)]
    for start, end in motion.gaps:
        has_later_frames = end < motion.duration - _TOLERANCE
        if end - start >= MAX_CUT_GAP_FRAMES / motion.rate:
            markers.append((start, "Nobody in shot"))
            if has_later_frames:
                markers.append((end, "Back in shot"))
        elif start > 0 and has_later_frames:
            markers.append((end, "Cut"))
    return sorted(markers)

"""Whether a tracked person is a body that can be captured. The landmark model returns a skeleton for any crop."""

import numpy as np

from ..arrays import Array, smoothstep
from .keypoints import MAIN_KEYPOINTS, get_keypoint_pairs
from .track import PersonObservations

# The pose confidence rises from 0 to 1 over this range of the mean keypoint confidence.
CONFIDENCE_RAMP_START, CONFIDENCE_RAMP_WIDTH = 0.3, 0.5
MIN_KEYPOINT_COUNT = 4  # with fewer main keypoints inside the frame, the missing ones count as zero confidence
# Legs alone, a face and a cartoon have a mean pose confidence of up to 0.16; a small, blurred flip has 0.33.
MIN_MEAN_CONFIDENCE = 0.22
HIGH_CONFIDENCE, MIN_CONFIDENT_S = 0.7, 2.0  # this duration above this confidence is usable, whatever the mean
MAX_SAMPLE_INTERVAL_S = 0.25  # the longest time that one observation accounts for
MIN_KEYPOINT_CONFIDENCE = 0.5  # for a keypoint to count as located
MIN_BODY_FRACTION = 0.25  # of the observations: with fewer that locate an arm or a hip, the shot is a close-up


def compute_pose_confidence(visibility: Array, keypoint_confidence: Array) -> Array:
    """[n], 0 to 1, from two arrays [n, keypoints]. Only the main keypoints inside the frame count."""
    is_in_frame = visibility[:, MAIN_KEYPOINTS] > 0
    keypoint_counts = np.maximum(is_in_frame.sum(axis=1), MIN_KEYPOINT_COUNT)
    mean_confidence = (keypoint_confidence[:, MAIN_KEYPOINTS] * is_in_frame).sum(axis=1) / keypoint_counts
    return smoothstep((mean_confidence - CONFIDENCE_RAMP_START) / CONFIDENCE_RAMP_WIDTH)


def is_usable(person: PersonObservations) -> bool:
    """Whether `person` has a body below the shoulders, with sufficient confidence for solving."""
    if not len(person.times):
        return False
    has_body = _has_body(person)
    confidence = compute_pose_confidence(person.visibility, person.keypoint_confidence) * has_body
    durations_s = np.diff(person.times, append=person.times[-1]).clip(max=MAX_SAMPLE_INTERVAL_S)
    if durations_s[confidence > HIGH_CONFIDENCE].sum() >= MIN_CONFIDENT_S:
        return True
    return bool(confidence.mean() >= MIN_MEAN_CONFIDENCE and has_body.mean() >= MIN_BODY_FRACTION)


def is_close_up(person: PersonObservations) -> bool:
    """Whether the head is located in most observations, and most of the body is outside the frame."""
    has_head = person.keypoint_confidence[:, get_keypoint_pairs("Ear")].max(axis=1) > MIN_KEYPOINT_CONFIDENCE
    return bool(has_head.mean() > 0.5 > (person.visibility[:, MAIN_KEYPOINTS] > 0).mean())


def _has_body(person: PersonObservations) -> Array:
    """[observations]: whether any main keypoint below the shoulders is located."""
    limb_confidence = person.keypoint_confidence[:, get_keypoint_pairs("Elbow", "Wrist", "Hip", "Knee", "Ankle")]
    return limb_confidence.max(axis=1) > MIN_KEYPOINT_CONFIDENCE

"""Detection of upside-down shots. The lifter itself compensates for a camera roll of up to 90 degrees."""

from collections.abc import Sequence

import numpy as np

from ..arrays import compute_norms, normalize_vectors
from ..video.keypoints import get_keypoint_pairs
from ..video.track import PersonObservations

INVERTED_COSINE = np.cos(np.radians(120))  # of the trunk's angle from the frame's up
MIN_INVERTED_FRACTION = 0.7  # of the observations of everyone in the shot
MAX_TRUNK_SPEED_RAD_PER_S = np.radians(45)  # the trunk's median angular speed; a flip is faster, also in slow motion
TRUNK_SPEED_WINDOW_S = 0.3
MIN_ELBOW_DROP = 0.2  # from the shoulders toward the hips, as a fraction of the trunk's length
MIN_LOWERED_FRACTION = 0.4  # of the inverted observations


def is_upside_down(sequences: Sequence[PersonObservations]) -> bool:
    """Whether the people in `sequences`, all of one shot, are persistently inverted with their arms toward their hips.

    A person who really is inverted has the elbows at or beyond the shoulders: the arms bear weight, or hang.
    """
    is_inverted, has_lowered_arm, angular_speeds = [], [], []
    for sequence in sequences:
        shoulders, hips = (sequence.keypoints[:, get_keypoint_pairs(name)].mean(axis=1) for name in ("Shoulder", "Hip"))
        trunks = hips - shoulders  # +y in an upright person
        elbow_drops = np.einsum(
            "nsa,na->ns",
            sequence.keypoints[:, get_keypoint_pairs("Elbow")] - shoulders[:, None],
            normalize_vectors(trunks),
        )
        angles = np.unwrap(np.arctan2(*trunks.T))
        is_inverted.append(np.cos(angles) < INVERTED_COSINE)
        has_lowered_arm.append(elbow_drops.min(axis=1) > MIN_ELBOW_DROP * compute_norms(trunks))
        angular_speeds.append(
            np.abs(angles - np.interp(sequence.times - TRUNK_SPEED_WINDOW_S, sequence.times, angles))
            / TRUNK_SPEED_WINDOW_S
        )
    inverted_mask = np.concatenate(is_inverted)
    return bool(
        inverted_mask.mean() >= MIN_INVERTED_FRACTION
        and np.concatenate(has_lowered_arm)[inverted_mask].mean() >= MIN_LOWERED_FRACTION
        and np.median(np.concatenate(angular_speeds)) <= MAX_TRUNK_SPEED_RAD_PER_S
    )

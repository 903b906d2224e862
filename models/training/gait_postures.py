"""Fits the sitting and idle offsets of `GaitCycles` to motion capture. Lengths are in leg lengths."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...core.arrays import Array, find_true_runs, interpolate_samples, smoothstep
from ...core.motion import Motion
from ...core.motion import quaternions as quat
from ...core.motion.skeleton import get_joint_pair
from ...core.sensor.gait import mirror_poses
from ...core.sensor.gait_cycles import HEIGHT
from .gait_poses import FORWARD, PHASE_COUNT, compute_heading_positions, create_pose_vectors

SEATED_HEIGHT = 0.52  # of the hip joints above the ankles, on a chair; some clips have a low stool
MIN_SEATED_FRAME_COUNT = 9
# Transitions are aligned where the hips pass these depths: 0 at a clip's highest frame, and 1 at its lowest.
SEATED_DEPTH, MIDDLE_DEPTH, STANDING_DEPTH = 0.9, 0.5, 0.1
TRANSITION_EXTENT = (-0.6, 1.35)  # the two ends, where SEATED_DEPTH is at time 0 and STANDING_DEPTH at time 1
LANDMARK_PHASES = (0, 0.28, 0.58, 0.82, 1)  # of the seated end, the three depths and the standing end
TRANSITION_SIGMA = 2.0  # phase intervals
END_BLEND_FRACTION = 0.15  # of a transition, over which it blends into the exact pose at either end
IDLE_SIGMA_S = 0.3  # removes marker noise
IDLE_AMPLITUDE = 0.4  # relative to the clip's
_PHASES = np.linspace(0, 1, PHASE_COUNT + 1)


def fit_sitting_offsets(motions: Iterable[Motion], standing_pose: Array) -> Array:
    """[2 * PHASE_COUNT + 1, pose_size]: the mean of sitting down, then of standing up, minus `standing_pose`."""
    descents: list[Array] = []
    ascents: list[Array] = []
    for motion in motions:
        heights = motion.root[:, 2]
        depths = (heights.max() - heights) / np.ptp(heights)
        for start_index, stop_index in find_true_runs(depths > SEATED_DEPTH):
            for transitions, seated_index, direction in ((descents, start_index, -1), (ascents, stop_index - 1, 1)):
                reaches_standing = (depths[seated_index::direction] < STANDING_DEPTH).any()
                if stop_index - start_index >= MIN_SEATED_FRAME_COUNT and reaches_standing:
                    transitions.append(_align_transition(motion, depths, seated_index, direction))

    descent, ascent = np.mean(descents, axis=0), np.mean(ascents, axis=0)  # both run from seated to standing
    seated_pose = (descent[0] + ascent[0]) / 2
    descent, ascent = (_compute_transition_offsets(poses, seated_pose, standing_pose) for poses in (descent, ascent))
    offsets = np.concatenate([descent[::-1], ascent[1:]])
    offsets[:, HEIGHT] *= (SEATED_HEIGHT - standing_pose[HEIGHT]) / offsets[PHASE_COUNT, HEIGHT]
    return offsets


def fit_idle_offsets(motion: Motion) -> tuple[Array, float]:
    """The deviation of `motion` from its mean pose, forwards and then backwards so that it loops; and the period."""
    poses = _create_stationary_poses(motion, 0)
    poses = np.concatenate([poses, poses[::-1]])
    offsets = gaussian_filter1d(poses - poses.mean(axis=0), IDLE_SIGMA_S * motion.rate, axis=0, mode="wrap")
    offsets = offsets[::2] * IDLE_AMPLITUDE
    offsets[:, HEIGHT] = 0
    return np.concatenate([offsets, offsets[:1]]), 2 * motion.duration


def _create_stationary_poses(motion: Motion, reference_index: int) -> Array:
    """[frame_count, pose_size], relative to the heading at `reference_index` and to the midpoint of the ankles."""
    x, y, _ = quat.rotate(motion.rotations[reference_index, 0], np.array(FORWARD))
    heading = np.arctan2(x, -y)
    positions = compute_heading_positions(motion, heading)
    return create_pose_vectors(motion, heading, positions[:, 0] - positions[:, get_joint_pair("Foot")].mean(axis=1))


def _align_transition(motion: Motion, depths: Array, seated_index: int, direction: int) -> Array:
    """[PHASE_COUNT + 1, pose_size]: symmetric poses from `seated_index` to standing, in time `direction` (±1)."""
    depths = depths[seated_index::direction]
    middle_offset, standing_offset = np.argmax(depths < MIDDLE_DEPTH), np.argmax(depths < STANDING_DEPTH)
    start_offset, end_offset = (extent * standing_offset for extent in TRANSITION_EXTENT)
    landmark_offsets = np.array([start_offset, 0, middle_offset, standing_offset, end_offset])
    fractional_frames = seated_index + direction * np.interp(_PHASES, LANDMARK_PHASES, landmark_offsets)
    poses = _create_stationary_poses(motion, seated_index)
    poses = interpolate_samples(fractional_frames, np.arange(motion.frames), poses)
    return (poses + mirror_poses(poses)) / 2


def _compute_transition_offsets(poses: Array, seated_pose: Array, standing_pose: Array) -> Array:
    """`poses` minus `standing_pose`, eased, and corrected to run exactly from `seated_pose` to `standing_pose`."""
    weights = smoothstep(_PHASES)[:, None]
    offsets = poses + (1 - weights) * (seated_pose - poses[0]) + weights * (standing_pose - poses[-1]) - standing_pose
    eased_phases = (smoothstep(_PHASES) + _PHASES) / 2
    offsets = interpolate_samples(eased_phases, _PHASES, offsets)
    offsets = gaussian_filter1d(offsets, TRANSITION_SIGMA, axis=0, mode="nearest")
    offsets += (seated_pose - standing_pose - offsets) * (1 - smoothstep(_PHASES / END_BLEND_FRACTION))[:, None]
    return offsets * smoothstep((1 - _PHASES) / END_BLEND_FRACTION)[:, None]

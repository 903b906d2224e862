"""Simulate the tracking of motions: a random camera, tracker noise, cropping, left-right swaps and skipped frames."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import Array, compute_norms, normalize_vectors
from ....core.motion import quaternions as quat
from ....core.pose.body_model import KEYPOINT_OFFSETS, compute_keypoints
from ....core.pose.camera_model import compute_look_at_axes
from ....core.pose.features import LIFTER_FRAME_RATE, WINDOW_FRAME_COUNT, LifterInput
from ....core.video.keypoints import ARM_KEYPOINTS, LEG_KEYPOINTS, MAIN_KEYPOINTS, MIRRORED_KEYPOINTS, TORSO_KEYPOINTS
from .motion_dataset import MotionBatch
from .noise_model import CAMERA_DOWN_AXIS, KEYPOINT_COUNT, TrackerNoiseModel, center_on_torso

# Probabilities per clip.
CLOSE_UP_PROBABILITY = 0.13
LONG_SHOT_PROBABILITY = 0.12
TRACKING_SHOT_PROBABILITY = 0.12  # the camera translates with the person, which is equivalent to a treadmill
EYE_LEVEL_PROBABILITY = 0.7
LEVEL_CAMERA_PROBABILITY = 0.35
CAMERA_SHAKE_PROBABILITY = 0.15
CROPPING_PROBABILITY = 0.15  # of a clip that is not a close-up
SIDE_SWAP_PROBABILITY = 0.2
TRUNCATION_PROBABILITY = 0.15  # the window ends early, as in live capture
TRACKING_GAP_PROBABILITY = 0.12

MIN_CAMERA_CLEARANCE_M = 1.1  # from the hips' trajectory
KEYPOINT_OFFSET_SIGMA_M = 0.007  # clothes and body shape displace the keypoints
CAMERA_SHAKE_SIGMA_M = 0.004  # per frame, of a random walk
OUT_OF_FRAME_ERROR_SCALE = 2.5
# The channels of a simulated keypoint.
_RAY, _DEPTH, _VISIBILITY, _CONFIDENCE = slice(0, 3), 3, 4, 5


class SimulatedTracking(NamedTuple):
    lifter_input: LifterInput
    ground_truth: MotionBatch  # in camera axes
    up_directions: Array  # [clip_count, 3], in camera axes
    is_valid_frame: Array  # [clip_count, WINDOW_FRAME_COUNT]: false after a truncation


def simulate_tracking(
    motions: MotionBatch, noise_model: TrackerNoiseModel, rng: np.random.Generator
) -> SimulatedTracking:
    clip_count = len(motions.positions)
    is_close_up = rng.random(clip_count) < CLOSE_UP_PROBABILITY
    ground_truth, up_directions = _transform_to_random_cameras(motions, is_close_up, rng)
    offset_noise = rng.normal(0, KEYPOINT_OFFSET_SIGMA_M, (clip_count, 1, KEYPOINT_COUNT, 3))
    symmetric_offsets = KEYPOINT_OFFSETS + offset_noise + offset_noise[:, :, MIRRORED_KEYPOINTS] * (-1, 1, 1)
    keypoints = compute_keypoints(ground_truth.positions, ground_truth.rotation_matrices, symmetric_offsets)
    observations = _observe_keypoints(keypoints, is_close_up, noise_model, rng)
    _swap_sides(observations, rng)
    is_observed, frame_counts = _sample_observed_frames(keypoints, rng)
    observations, observation_gaps_s = _interpolate_skipped_frames(observations, is_observed, frame_counts)
    lifter_input = LifterInput(
        normalize_vectors(observations[..., _RAY]),
        observations[..., _DEPTH],
        observations[..., _VISIBILITY],
        observations[..., _CONFIDENCE],
        observation_gaps_s,
        np.broadcast_to(CAMERA_DOWN_AXIS, (clip_count, WINDOW_FRAME_COUNT, 3)),
    )
    return SimulatedTracking(lifter_input, ground_truth, up_directions, np.arange(WINDOW_FRAME_COUNT) < frame_counts)


def _transform_to_random_cameras(
    motions: MotionBatch, is_close_up: Array, rng: np.random.Generator
) -> tuple[MotionBatch, Array]:
    """Return `motions` in the axes of one random camera per clip, and the world's up direction in those axes."""
    root, shape = motions.positions[:, :, 0], (len(motions.positions), 1, 1)
    speed_ratios = rng.uniform(0.8, 1.1, shape) * (rng.random(shape) < TRACKING_SHOT_PROBABILITY)
    linear_trajectories = np.linspace(0, root[:, -1] - root[:, 0], WINDOW_FRAME_COUNT, axis=1)
    camera_translations = (linear_trajectories * speed_ratios * (1, 1, 0)).astype(np.float32)
    start_positions, axes = _sample_cameras(root - camera_translations, is_close_up, rng)
    camera_positions = start_positions[:, None] + camera_translations
    transformed_motions = MotionBatch(
        (motions.positions - camera_positions[:, :, None]) @ axes.swapaxes(1, 2)[:, None],
        axes[:, None, None] @ motions.rotation_matrices,
        motions.root_velocities @ axes.swapaxes(1, 2),
        motions.contacts,
        motions.proportions,
    )
    return transformed_motions, axes[:, :, 2]


def _sample_cameras(root: Array, is_close_up: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return positions [clip_count, 3] and axes [clip_count, 3, 3], as rows, of cameras aimed roughly at `root`."""
    clip_count, centers = len(root), root.mean(axis=1)
    max_distances_m = np.where(rng.random(clip_count) < LONG_SHOT_PROBABILITY, 20, 6)
    close_up_distances_m = rng.uniform(1, 2.5, clip_count)
    distances_m = np.where(is_close_up, close_up_distances_m, np.exp(rng.uniform(np.log(2), np.log(max_distances_m))))
    trajectory_radii_m = compute_norms((root - centers[:, None])[..., :2]).max(axis=1)
    distances_m = np.maximum(distances_m, trajectory_radii_m + MIN_CAMERA_CLEARANCE_M)
    azimuths = rng.uniform(0, 2 * np.pi, clip_count)
    is_eye_level = rng.random(clip_count) < EYE_LEVEL_PROBABILITY
    heights_m = np.where(is_eye_level, rng.normal(1.3, 0.35, clip_count), rng.uniform(0.1, 1.8 + 0.45 * distances_m))
    positions = np.c_[centers[:, :2] + distances_m[:, None] * np.c_[np.cos(azimuths), np.sin(azimuths)], heights_m]
    forward = normalize_vectors(centers - positions)
    forward[rng.random(clip_count) < LEVEL_CAMERA_PROBABILITY, 2] = 0
    axes = compute_look_at_axes(forward, np.array([0, 0, -1.0]))
    pitch_sigmas_deg, yaw_sigmas_deg = np.where(forward[:, 2] == 0, 3, 8), np.full(clip_count, 10)
    roll_sigmas_deg = rng.choice([2, 12, 35], clip_count, p=(0.65, 0.28, 0.07))
    aim_errors = np.radians(rng.normal(0, np.c_[pitch_sigmas_deg, yaw_sigmas_deg, roll_sigmas_deg]))
    return positions.astype(np.float32), (quat.to_matrix(quat.from_rotvec(aim_errors)) @ axes).astype(np.float32)


def _observe_keypoints(
    keypoints: Array, is_close_up: Array, noise_model: TrackerNoiseModel, rng: np.random.Generator
) -> Array:
    """Return the tracker's channels [clip_count, WINDOW_FRAME_COUNT, KEYPOINT_COUNT, 6] in every frame."""
    clip_count = len(keypoints)
    virtual_axes = compute_look_at_axes(keypoints[:, :, TORSO_KEYPOINTS].mean(axis=2), CAMERA_DOWN_AXIS)
    virtual_keypoints = keypoints @ virtual_axes.swapaxes(-1, -2)
    poses = center_on_torso(virtual_keypoints)
    noise = noise_model.sample_noise(poses, rng)
    is_in_frame = _sample_in_frame_mask(poses, is_close_up, rng)
    virtual_keypoints[..., :2] += noise.errors * np.where(is_in_frame, 1, OUT_OF_FRAME_ERROR_SCALE)[..., None]
    shake = rng.normal(0, CAMERA_SHAKE_SIGMA_M, (clip_count, WINDOW_FRAME_COUNT, 1, 3)).cumsum(axis=1)
    shake *= rng.random((clip_count, 1, 1, 1)) < CAMERA_SHAKE_PROBABILITY
    rays = normalize_vectors(virtual_keypoints @ virtual_axes + shake)
    scalars = np.stack([noise.depth, noise.visibility * is_in_frame, noise.keypoint_confidence * is_in_frame], axis=-1)
    return np.concatenate([rays, scalars], axis=-1, dtype=np.float32)


def _sample_in_frame_mask(poses: Array, is_close_up: Array, rng: np.random.Generator) -> Array:
    """Return a mask [clip_count, WINDOW_FRAME_COUNT, KEYPOINT_COUNT] of the keypoints inside one random image border.

    A close-up's border is below the torso.
    """
    clip_count = len(poses)
    random_normals = normalize_vectors(rng.normal(size=(clip_count, 2)) * (1, 2))
    border_normals = np.where(is_close_up[:, None], (0, 1), random_normals)
    close_up_distances_m = rng.uniform(0.05, 0.9, clip_count)
    distances_m = np.where(rng.random(clip_count) < CROPPING_PROBABILITY, rng.uniform(0.3, 1.1, clip_count), np.inf)
    distances_m = np.where(is_close_up, close_up_distances_m, distances_m)
    return np.einsum("tfpa,ta->tfp", poses[..., :2], border_normals) <= distances_m[:, None, None]


def _swap_sides(observations: Array, rng: np.random.Generator) -> None:
    """Exchange the left and right legs or arms for a few frames of some clips, in place."""
    for clip_index in np.flatnonzero(rng.random(len(observations)) < SIDE_SWAP_PROBABILITY):
        for _ in range(rng.integers(1, 3)):
            start_frame = rng.integers(WINDOW_FRAME_COUNT)
            keypoint_indices = (LEG_KEYPOINTS, LEG_KEYPOINTS, ARM_KEYPOINTS)[rng.integers(3)]
            frames = observations[clip_index, start_frame : start_frame + rng.integers(1, 6)]
            frames[:, keypoint_indices] = frames[:, MIRRORED_KEYPOINTS][:, keypoint_indices]
            frames[:, keypoint_indices, _CONFIDENCE] *= rng.uniform(0.7, 1)


def _sample_observed_frames(keypoints: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a mask [clip_count, WINDOW_FRAME_COUNT] of the tracked frames, and each clip's length [clip_count, 1]."""
    shape, frames = (len(keypoints), 1), np.arange(WINDOW_FRAME_COUNT)

    def sample_optional_length(probability: float, low: int, high: int) -> Array:
        return rng.integers(low, high, shape) * (rng.random(shape) < probability)

    speeds = compute_norms(np.gradient(keypoints[:, :, MAIN_KEYPOINTS], axis=1)).max(axis=2) * LIFTER_FRAME_RATE
    adaptive_intervals = np.select([speeds > 3, speeds > 1.2, speeds > 0.35], [1, 2, 3], 4)  # frames, by m/s
    fixed_intervals = rng.choice([0, 1, 2, 3, 6], shape, p=(0.6, 0.17, 0.1, 0.08, 0.05))  # 0 selects the adaptive ones
    phases = (1 / np.where(fixed_intervals, fixed_intervals, adaptive_intervals)).cumsum(axis=1) + rng.random(shape)
    is_observed = np.diff(np.floor(phases), prepend=0) > 0
    gap_starts = rng.integers(8, WINDOW_FRAME_COUNT - 24, shape)
    frame_counts = WINDOW_FRAME_COUNT - sample_optional_length(TRUNCATION_PROBABILITY, 1, 32)
    gap_stops = gap_starts + sample_optional_length(TRACKING_GAP_PROBABILITY, 4, 20)
    is_observed &= ((frames < gap_starts) | (frames >= gap_stops)) & (frames < frame_counts)
    return is_observed | (frames == 0) | (frames == frame_counts - 1), frame_counts


def _interpolate_skipped_frames(observations: Array, is_observed: Array, frame_counts: Array) -> tuple[Array, Array]:
    """Interpolate linearly, as capture does. Also return each frame's time to the nearest observation, in seconds."""
    frames, clip_indices = np.arange(WINDOW_FRAME_COUNT), np.arange(len(observations))[:, None]
    previous_frames = np.maximum.accumulate(np.where(is_observed, frames, 0), axis=1)
    next_frames = np.minimum.accumulate(np.where(is_observed, frames, frame_counts - 1)[:, ::-1], axis=1)[:, ::-1]
    next_frames = np.maximum(next_frames, previous_frames)
    weights = ((frames - previous_frames) / np.maximum(next_frames - previous_frames, 1)).astype(np.float32)
    previous_values, next_values = observations[clip_indices, previous_frames], observations[clip_indices, next_frames]
    gaps_s = np.minimum(frames - previous_frames, np.abs(next_frames - frames)) / LIFTER_FRAME_RATE
    return previous_values + (next_values - previous_values) * weights[..., None, None], gaps_s

"""The lifter's ground-truth motion: random augmented windows of a motion library, on bodies of random proportions."""

from dataclasses import dataclass

import numpy as np

from ....core.arrays import Array, compute_norms, normalize_vectors
from ....core.motion import Motion
from ....core.motion import quaternions as quat
from ....core.motion.motion import compute_catmull_rom_weights
from ....core.motion.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_PARENTS, get_joint_pair
from ....core.pose.body_model import compute_joint_offsets
from ....core.pose.features import LIFTER_FRAME_RATE, WINDOW_FRAME_COUNT
from ....core.som import train_som
from .motion_augmentation import ARM_JOINTS, MotionWindows, augment_windows

# Log ratios to the standard skeleton, of the thigh, shin, upper arm, forearm, clavicle, hip width and trunk.
PROPORTION_MEANS = np.array([-0.02, -0.015, -0.015, 0, 0.02, 0.11, 0.04])
PROPORTION_SIGMAS = np.array([0.04, 0.04, 0.06, 0.05, 0.12, 0.12, 0.05])
LIMB_PROPORTIONS, HEIGHT_PROPORTIONS = [0, 1, 2, 3], [0, 1, 6]
SHARED_LIMB_SIGMA = 0.02
ARM_TRANSFER_PROBABILITY = 0.25
LOG_SPEED_SIGMA = 0.18
SLOW_MOTION_PROBABILITY, SLOW_MOTION_SPEED = 0.06, 0.3
SOM_GRID_SHAPE = (10, 10)
SOM_FRAME_STRIDE = 20


@dataclass(frozen=True, eq=False)
class MotionBatch:
    positions: Array  # [clip_count, WINDOW_FRAME_COUNT, BODY_JOINT_COUNT, 3], metres
    rotation_matrices: Array  # [clip_count, WINDOW_FRAME_COUNT, BODY_JOINT_COUNT, 3, 3], not relative to the parent
    root_velocities: Array  # [clip_count, WINDOW_FRAME_COUNT, 3], metres per second
    contacts: Array  # [clip_count, WINDOW_FRAME_COUNT, 4], bool
    proportions: Array  # [clip_count, 7]


class MotionDataset:
    """The frames of all motions, concatenated. Every attribute has one entry per frame."""

    def __init__(self, motions: list[Motion]) -> None:
        self._root = np.concatenate([motion.root for motion in motions], dtype=np.float32)
        self._rotations = np.concatenate(
            [quat.make_continuous(motion.rotations) for motion in motions], dtype=np.float32
        )
        self._contacts = np.concatenate([motion.contacts for motion in motions])
        frame_counts = np.array([motion.frames for motion in motions])
        self._first_frames = (frame_counts.cumsum() - frame_counts).repeat(frame_counts)
        self._last_frames = (frame_counts.cumsum() - 1).repeat(frame_counts)
        self._frame_rates = np.array([motion.rate for motion in motions]).repeat(frame_counts)
        descriptors = np.concatenate([_compute_pose_descriptors(motion) for motion in motions], dtype=np.float32)
        self._cumulative_weights = _compute_sampling_weights(descriptors).cumsum()

    def sample_batch(self, clip_count: int, rng: np.random.Generator) -> MotionBatch:
        """Return `clip_count` augmented windows, in world axes."""
        windows = self._sample_windows(clip_count, rng)
        recipients = np.flatnonzero(rng.random(clip_count) < ARM_TRANSFER_PROBABILITY)
        donor_arms = self._sample_windows(len(recipients), rng).rotations[:, :, ARM_JOINTS]
        windows.rotations[np.ix_(recipients, np.arange(WINDOW_FRAME_COUNT), np.array(ARM_JOINTS))] = donor_arms
        root, rotations, contacts = augment_windows(windows, rng)
        proportions = _sample_proportions(clip_count, rng)
        offsets = compute_joint_offsets(proportions).astype(np.float32)
        local_matrices = quat.to_matrix(rotations).astype(np.float32)
        positions, matrices = [root], [local_matrices[:, :, 0]]
        for joint, parent in enumerate(JOINT_PARENTS[1:BODY_JOINT_COUNT], 1):
            positions.append(positions[parent] + np.einsum("tfab,tb->tfa", matrices[parent], offsets[:, joint]))
            matrices.append(matrices[parent] @ local_matrices[:, :, joint])
        velocities = np.gradient(root, axis=1) * LIFTER_FRAME_RATE
        return MotionBatch(np.stack(positions, axis=2), np.stack(matrices, axis=2), velocities, contacts, proportions)

    def _sample_windows(self, clip_count: int, rng: np.random.Generator) -> MotionWindows:
        """Resample windows around random frames at random speeds. A short motion is slowed to fill its window."""
        shape = clip_count, 1
        center_frames = np.searchsorted(self._cumulative_weights, rng.uniform(0, self._cumulative_weights[-1], shape))
        first_frames, last_frames = self._first_frames[center_frames], self._last_frames[center_frames]
        speeds = np.exp(rng.normal(0, LOG_SPEED_SIGMA, shape))
        speeds *= np.where(rng.random(shape) < SLOW_MOTION_PROBABILITY, SLOW_MOTION_SPEED, 1)
        strides = speeds * self._frame_rates[center_frames] / LIFTER_FRAME_RATE
        strides = np.minimum(strides, (last_frames - first_frames) / WINDOW_FRAME_COUNT)
        spans = strides * WINDOW_FRAME_COUNT
        start_frames = np.clip(center_frames - spans / 2, first_frames, last_frames - spans)
        fractional_indices = start_frames + strides * np.arange(WINDOW_FRAME_COUNT)
        taps = np.clip(fractional_indices.astype(int) + np.arange(-1, 3)[:, None, None], first_frames, last_frames)
        weights = compute_catmull_rom_weights((fractional_indices % 1).ravel()).reshape(taps.shape).astype(np.float32)
        return MotionWindows(
            np.einsum("ktf,ktf...->tf...", weights, self._root[taps]),
            normalize_vectors(np.einsum("ktf,ktf...->tf...", weights, self._rotations[taps])),
            self._contacts[fractional_indices.round().astype(int)],
        )


def _sample_proportions(clip_count: int, rng: np.random.Generator) -> Array:
    """Return log proportions [clip_count, 7] at a constant height, since one camera cannot measure scale."""
    proportions = rng.normal(PROPORTION_MEANS, PROPORTION_SIGMAS, (clip_count, len(PROPORTION_MEANS)))
    proportions[:, LIMB_PROPORTIONS] += rng.normal(0, SHARED_LIMB_SIGMA, (clip_count, 1))
    return proportions - proportions[:, HEIGHT_PROPORTIONS].mean(axis=1, keepdims=True)


def _compute_pose_descriptors(motion: Motion) -> Array:
    """Return [frame_count, 22]: joint positions relative to the hips and the heading, and the root's speed."""
    positions = motion.positions
    joints = [*get_joint_pair("Hand"), *get_joint_pair("Foot"), *get_joint_pair("Leg"), JOINT["Head"]]
    left_hip, right_hip = positions[:, get_joint_pair("UpLeg")].swapaxes(0, 1)
    lateral = normalize_vectors((left_hip - right_hip) * (1, 1, 0))
    heading_axes = np.stack([lateral, np.cross((0, 0, 1), lateral), np.broadcast_to((0, 0, 1), lateral.shape)], axis=-1)
    relative_positions = (positions[:, joints] - positions[:, :1]) @ heading_axes
    displacements_m = compute_norms(np.gradient(positions[:, 0], axis=0)).clip(0, 0.3)
    return np.c_[relative_positions.reshape(motion.frames, -1), 0.3 * displacements_m * motion.rate]


def _compute_sampling_weights(descriptors: Array) -> Array:
    """Weight each frame by its SOM quantization error, because most of the library is standing and walking."""
    som = train_som(descriptors[::SOM_FRAME_STRIDE], SOM_GRID_SHAPE, epoch_count=8)
    errors = np.concatenate([som.compute_distances(chunk).min(axis=1) for chunk in np.array_split(descriptors, 50)])
    return (errors / np.median(errors)).clip(0.5, 8).astype(float) ** 0.7

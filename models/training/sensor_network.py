"""The default sensor model: its data augmentation, training and export."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.signal import resample_poly
from scipy.spatial.transform import Rotation

from ...core.arrays import Array, compute_norms, find_run_boundaries
from ...core.progress import Progress, ignore_progress
from ...core.sensor.features import CHANNEL_COUNT, SAMPLE_RATE_HZ, STANDARD_GRAVITY, compute_features
from ...core.sensor.log import interpolate_cubic
from .lstm import Batch, SequenceLabeller, export_classifier, train_model
from .sensor_examples import WINDOW_SIZE, Examples, merge_posture_targets

CONVOLUTIONS = ((32, 1), (64, 2), (64, 1), (64, 2), (96, 2))  # the output channel count and stride of each
OUTPUT_STRIDE = 8  # samples per output, the product of those strides
BATCH_SIZE, EXPORT_BATCH_SIZE = 96, 16
LEARNING_RATE, WEIGHT_DECAY = 8e-3, 0.15

# Time warping.
CROP_SIZE = 96  # samples per training input, which leaves room to shift and warp it within WINDOW_SIZE
UPSAMPLING_FACTOR = 4  # windows are stored upsampled, so that warping needs no interpolation, which would blur them
MAX_SPEED_FACTOR = 1.25  # faster or slower than recorded
SPEED_MODULATION = 0.08  # the relative amplitude of a sinusoidal drift in speed
MODULATION_FREQUENCY_RANGE = (0.05, 0.4)  # radians per sample
SPLICE_PROBABILITY = 0.2  # of a change of activity within a crop, which trains the model to locate boundaries
DOWNSAMPLING_PROBABILITY = 0.1
DOWNSAMPLING_RATIO_RANGE = (0.35, 0.75)  # logs at 7 to 15 Hz
MAX_CLOCK_JITTER = 0.3  # in intervals of such a log

# Variation between people, clothing and phones.
FILTER_BASIS_SIZE, FILTER_SIGMA = 5, 0.12  # cosine terms of a random filter's log gain and phase
AXIS_MIXING_SIGMA, LOG_AMPLITUDE_SIGMA = 0.15, 0.18
TILT_SIGMA_RAD = 0.15
SIDEWAYS_PROBABILITY = 0.15  # of any rotation about the screen's normal
# A window with more than this standard deviation, in m/s², keeps its class in any orientation.
MIN_DYNAMIC_DEVIATION, FREE_ROTATION_PROBABILITY, FREE_ROTATION_SIGMA_RAD = 1.5, 0.1, 1.5
MAX_NOISE_SQRT_SIGMA = 0.3  # the square root of the noise's standard deviation in m/s² is uniform up to this
SENSOR_RANGES = (2 * STANDARD_GRAVITY, 8 * STANDARD_GRAVITY)
SIGN_FLIP_PROBABILITY = 0.15  # of each horizontal feature, whose sign is sensitive to noise

# A phone's own linear acceleration differs from the recording minus its mean at low frequencies.
GRAVITY_REMOVAL_PROBABILITY = 0.17
GRAVITY_CUTOFF_RANGE_HZ, GRAVITY_RESIDUAL_SIGMA = (0.7, 1.6), 0.45


class AugmentedBatchSampler:
    """Each call returns a `Batch` of features, from a weighted random sample of `examples` with new augmentations."""

    def __init__(self, examples: Examples, classes: Sequence[str], seed: int) -> None:
        self._examples = examples = examples[np.lexsort((examples.has_gravity, examples.person))]
        upsampled_windows = resample_poly(examples.windows, UPSAMPLING_FACTOR, 1, axis=1, padtype="mean")
        self._upsampled_samples = upsampled_windows.astype(np.float32).reshape(-1, 3)
        self._cumulative_weights = np.r_[0, examples.sampling_weights.cumsum(dtype=float)]
        # Only examples of one group, with the same `person` and `has_gravity`, are spliced together.
        boundaries = np.union1d(find_run_boundaries(examples.person), find_run_boundaries(examples.has_gravity))
        self._group_indices = np.repeat(np.arange(len(boundaries) - 1), np.diff(boundaries))
        self._group_weight_bounds = self._cumulative_weights[boundaries]
        self._classes = classes
        self._rng = np.random.default_rng(seed)

    def __call__(self) -> Batch:
        rng = self._rng
        indices = self._find_example_indices(rng.uniform(0, self._cumulative_weights[-1], BATCH_SIZE))
        windows = self._crop_windows(indices)
        target_mask = np.repeat(self._examples.target_mask[indices, None], CROP_SIZE // OUTPUT_STRIDE, axis=1)
        self._splice_windows(indices, windows, target_mask)
        is_downsampled = rng.random(BATCH_SIZE) < DOWNSAMPLING_PROBABILITY
        windows[is_downsampled] = self._downsample_windows(windows[is_downsampled])
        windows = self._perturb_windows(windows)

        has_recorded_gravity = self._examples.has_gravity[indices]
        loses_gravity = has_recorded_gravity & (rng.random(BATCH_SIZE) < GRAVITY_REMOVAL_PROBABILITY)
        windows[loses_gravity] = self._remove_gravity(windows[loses_gravity])
        target_mask[loses_gravity] = merge_posture_targets(target_mask[loses_gravity], self._classes)
        features = np.empty((BATCH_SIZE, CROP_SIZE, CHANNEL_COUNT), np.float32)
        for has_gravity in (True, False):
            is_selected = (has_recorded_gravity & ~loses_gravity) == has_gravity
            features[is_selected] = compute_features(windows[is_selected], has_gravity)
        features[..., 1:3] *= np.where(rng.random((BATCH_SIZE, 1, 2)) < SIGN_FLIP_PROBABILITY, -1, 1)
        return features, target_mask

    def _find_example_indices(self, cumulative_weights: Array) -> Array:
        return np.searchsorted(self._cumulative_weights, cumulative_weights, side="right") - 1

    def _crop_windows(self, indices: Array) -> Array:
        """[len(indices), CROP_SIZE, 3]: a time-warped crop at a random position in each of those examples."""
        rng, shape = self._rng, (len(indices), 1)
        frequencies, phases = rng.uniform(*MODULATION_FREQUENCY_RANGE, shape), rng.uniform(0, 7, shape)
        modulation = 1 + SPEED_MODULATION * np.sin(np.arange(CROP_SIZE) * frequencies + phases)
        fractional_indices = (MAX_SPEED_FACTOR ** rng.uniform(-1, 1, shape) * modulation).cumsum(axis=1)
        fractional_indices += rng.random(shape) * (WINDOW_SIZE - 1 - fractional_indices[:, -1:])
        window_offsets = indices[:, None] * WINDOW_SIZE * UPSAMPLING_FACTOR
        sample_indices = window_offsets + (fractional_indices * UPSAMPLING_FACTOR).astype(int)
        return self._upsampled_samples.take(sample_indices, axis=0)

    def _splice_windows(self, indices: Array, windows: Array, target_mask: Array) -> None:
        """Overwrite the tail of some `windows`, and of their `target_mask`, with another example of the same group."""
        rng = self._rng
        rows = np.flatnonzero(rng.random(BATCH_SIZE) < SPLICE_PROBABILITY)
        groups = self._group_indices[indices[rows]]
        tail_weights = rng.uniform(self._group_weight_bounds[groups], self._group_weight_bounds[groups + 1])
        tail_indices = self._find_example_indices(tail_weights)
        is_tail = np.arange(CROP_SIZE) >= rng.integers(OUTPUT_STRIDE, CROP_SIZE - OUTPUT_STRIDE, (len(rows), 1))
        windows[rows] = np.where(is_tail[..., None], self._crop_windows(tail_indices), windows[rows])
        is_tail_output = is_tail[:, OUTPUT_STRIDE // 2 :: OUTPUT_STRIDE, None]
        target_mask[rows] = np.where(is_tail_output, self._examples.target_mask[tail_indices, None], target_mask[rows])

    def _downsample_windows(self, windows: Array) -> Array:
        """Drop samples and interpolate them again, as reading a slow log does. Modifies `windows`."""
        rng, sample_indices = self._rng, np.arange(CROP_SIZE)
        for window in windows:  # about ten, each with its own clock
            ratio, jitter = rng.uniform(*DOWNSAMPLING_RATIO_RANGE), rng.uniform(0, MAX_CLOCK_JITTER, CROP_SIZE)
            retained_indices = find_run_boundaries((sample_indices * ratio + jitter) // 1)[:-1]
            fractional_indices = np.interp(sample_indices, retained_indices, np.arange(len(retained_indices)))
            window[:] = interpolate_cubic(fractional_indices, window[retained_indices])
        return windows

    def _perturb_windows(self, windows: Array) -> Array:
        """Apply a random filter, amplitude, orientation, noise level and sensor range to each of `windows`."""
        rng = self._rng
        means = windows.mean(axis=1, keepdims=True)
        acceleration = self._filter_windows(windows - means)
        mixing_matrices = np.eye(3) + rng.normal(0, AXIS_MIXING_SIGMA, (BATCH_SIZE, 3, 3))
        mixing_matrices *= np.exp(rng.normal(0, LOG_AMPLITUDE_SIGMA, (BATCH_SIZE, 1, 1)))
        rotations = self._sample_rotations(compute_norms(acceleration.std(axis=1)) > MIN_DYNAMIC_DEVIATION)
        unit_noise = rng.standard_normal(windows.shape, np.float32)
        noise = unit_noise * rng.uniform(0, MAX_NOISE_SQRT_SIGMA, (BATCH_SIZE, 1, 1)) ** 2
        perturbed = (acceleration @ mixing_matrices + means + noise) @ rotations
        limits = rng.choice(SENSOR_RANGES, (BATCH_SIZE, 1, 1))
        return perturbed.clip(-limits, limits).astype(np.float32)

    def _filter_windows(self, windows: Array) -> Array:
        """Apply a smooth random frequency response, whose detail is concentrated at low frequencies."""
        warped_frequencies = np.linspace(0, 1, CROP_SIZE // 2 + 1)[:, None] ** 0.5
        basis = np.cos(np.pi * np.arange(FILTER_BASIS_SIZE) * warped_frequencies)
        axis_gains, shared_gains, phases = (
            self._rng.normal(0, FILTER_SIGMA, (BATCH_SIZE, FILTER_BASIS_SIZE, axis_count)) for axis_count in (3, 1, 3)
        )
        responses = np.exp(basis @ (axis_gains + shared_gains + 1j * phases))
        return np.fft.irfft(np.fft.rfft(windows, axis=1) * responses, axis=1)

    def _sample_rotations(self, is_dynamic: Array) -> Array:
        """[BATCH_SIZE, 3, 3]. Only windows with `is_dynamic` can get an arbitrary orientation."""
        rng = self._rng
        rotation_vectors = rng.normal(0, TILT_SIGMA_RAD, (BATCH_SIZE, 3))
        is_sideways = rng.random(BATCH_SIZE) < SIDEWAYS_PROBABILITY
        rotation_vectors[:, 2] += is_sideways * rng.uniform(-np.pi, np.pi, BATCH_SIZE)
        is_free = (rng.random(BATCH_SIZE) < FREE_ROTATION_PROBABILITY) & is_dynamic
        rotation_vectors[is_free] = rng.normal(0, FREE_ROTATION_SIGMA_RAD, (is_free.sum(), 3))
        return Rotation.from_rotvec(rotation_vectors).as_matrix()

    def _remove_gravity(self, windows: Array) -> Array:
        """Subtract the mean, and randomize the low frequencies, where the thigh's tilt modulates gravity."""
        rng, window_count = self._rng, len(windows)
        cutoffs_hz = rng.uniform(*GRAVITY_CUTOFF_RANGE_HZ, (window_count, 1))
        low_pass = np.exp(-((np.fft.rfftfreq(CROP_SIZE, 1 / SAMPLE_RATE_HZ) / cutoffs_hz) ** 4))[..., None]
        spectra = np.fft.rfft(windows - windows.mean(axis=1, keepdims=True), axis=1)
        mixing_matrices = rng.normal(0, GRAVITY_RESIDUAL_SIGMA, (window_count, 3, 3))
        return np.fft.irfft(spectra + low_pass * spectra @ mixing_matrices, axis=1)


def train_network(
    examples: Examples, classes: Sequence[str], step_count: int, seed: int = 0, progress: Progress = ignore_progress
) -> SequenceLabeller:
    torch.manual_seed(seed)
    model = SequenceLabeller(CHANNEL_COUNT, len(classes), CONVOLUTIONS)
    sampler = AugmentedBatchSampler(examples, classes, seed)
    train_model(model, sampler, step_count, LEARNING_RATE, WEIGHT_DECAY, progress)
    return model


def export_network(model: SequenceLabeller, classes: Sequence[str], path: Path) -> None:
    input_shape = (EXPORT_BATCH_SIZE, WINDOW_SIZE, CHANNEL_COUNT)
    export_classifier(model, path, input_shape, "sensor", classes=list(classes), reads="features", stride=OUTPUT_STRIDE)

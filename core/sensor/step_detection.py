"""The time, side and intensity of each foot strike, from one accelerometer in a pocket.

A phase is measured in steps: it increases by 1 for each step, and by 2 for each stride.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import (
    Array,
    compute_norms,
    find_run_boundaries,
    find_true_runs,
    interpolate_samples,
    normalize_vectors,
    smoothstep,
)
from ..motion import Segment
from .cadence import estimate_cadence
from .features import SAMPLE_RATE_HZ, split_gravity
from .gait_cycles import DOWNSTAIRS, JOG, UPSTAIRS, WALK, GaitCycles
from .log import SensorLog

GAIT_BY_LABEL = {
    "walking": WALK,
    "jogging": JOG,
    "running": JOG,
    "upstairs": UPSTAIRS,
    "stairs": UPSTAIRS,
    "downstairs": DOWNSTAIRS,
}
NOMINAL_RMS_ACCELERATIONS = np.array([6.0, 12.0, 4.5, 5.5])  # [gait_count], m/s² in a pocket at intensity 1
INTENSITY_SIGMA_S = 0.7  # averages the power over about a stride
TRANSITION_SIGMA_S = 0.5  # smooths the parameters of one gait into those of the next
TRACKING_SIGMA_STEPS = 2.0  # of the first pass, wide enough that the phase never slips by a step
REFINEMENT_SIGMA_STEPS = 0.9  # of the second pass, which still averages out the asymmetry between the legs
REFINEMENT_DAMPING = 0.25  # of the long-term amplitude; limits the correction where the local amplitude is small
MAX_PHASE_RATE_RATIO = 1.5  # between the tracked phase and the estimated cadence, in either direction
BINS_PER_STEP = 16
HARMONICS = np.arange(1, 7)  # of the stride frequency, in an acceleration template
MATCH_WINDOW_S = 20.0  # a phone's orientation in a pocket is constant for about this long
MATCH_RESOLUTION_STEPS = 0.02  # about 10 ms
MIN_SEQUENCE_DURATION_S = 0.8


@dataclass(frozen=True, eq=False)
class Steps:
    times: Array  # [step_count], seconds, of the foot strikes
    gaits: Array  # [step_count], indices into GAITS
    intensities: Array  # [step_count], the RMS acceleration relative to the gait's nominal value
    is_left: Array  # [step_count], bool; alternates within a sequence
    sequence_ids: Array  # [step_count], non-decreasing; equal for steps with no pause between them

    def __getitem__(self, selection: Array | slice) -> "Steps":
        return Steps(*(getattr(self, field.name)[selection] for field in fields(self)))

    @staticmethod
    def concatenate(parts: Sequence["Steps"]) -> "Steps":
        parts = [Steps(*(np.zeros(0, dtype) for dtype in (float, int, float, bool, int))), *parts]
        return Steps(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Steps)))


def detect_steps(log: SensorLog, segments: Sequence[Segment], cycles: GaitCycles, left_pocket: bool = False) -> Steps:
    """The steps in those `segments` whose label is a key of GAIT_BY_LABEL, ignoring case."""
    gait_segments = [segment for segment in segments if segment.label.strip().lower() in GAIT_BY_LABEL]
    if not gait_segments:
        return Steps.concatenate([])
    gait_segments.sort(key=lambda segment: segment.start)
    start_times, end_times = np.array([(segment.start, segment.end) for segment in gait_segments]).T
    segment_gaits = np.array([GAIT_BY_LABEL[segment.label.strip().lower()] for segment in gait_segments])

    sequences: list[Steps] = []
    for run in log.runs:
        times = run.start + np.arange(len(run.samples)) / SAMPLE_RATE_HZ
        segment_indices = np.searchsorted(start_times, times + 0.5 / SAMPLE_RATE_HZ) - 1
        is_gait = (segment_indices >= 0) & (times < end_times[segment_indices] + 1 / SAMPLE_RATE_HZ)
        for start_index, stop_index in find_true_runs(is_gait):
            if stop_index - start_index < MIN_SEQUENCE_DURATION_S * SAMPLE_RATE_HZ:
                continue
            samples = run.samples[start_index:stop_index]
            sample_gaits = segment_gaits[segment_indices[start_index:stop_index]]
            offsets_s, gaits, intensities, is_sensor_leg = _detect_step_sequence(
                samples, sample_gaits, log.has_gravity, cycles
            )
            is_left, sequence_ids = is_sensor_leg == left_pocket, np.full(len(gaits), len(sequences))
            sequences.append(Steps(times[start_index] + offsets_s, gaits, intensities, is_left, sequence_ids))
    return Steps.concatenate(sequences)


def compute_stride_harmonics(values: Array, phases: Array) -> Array:
    """[harmonic_count, axis_count]: the Fourier coefficients of `values` [sample_count, axis_count] over a stride."""
    return np.exp(-1j * np.pi * HARMONICS[:, None] * phases) @ values / len(phases)


def _detect_step_sequence(
    samples: Array, gaits: Array, has_gravity: bool, cycles: GaitCycles
) -> tuple[Array, Array, Array, Array]:
    """For each strike: seconds from the first of `samples`, gait, intensity, and whether its leg carries the phone."""
    (up,), (acceleration,) = split_gravity(samples[None], has_gravity)
    phases = _track_step_phase(up, acceleration, gaits)

    boundaries = find_run_boundaries(gaits)
    strike_phases = np.zeros(len(boundaries) - 1)
    for run_index, (start_index, stop_index) in enumerate(pairwise(boundaries)):
        run, template = slice(start_index, stop_index), cycles.acceleration_templates[gaits[start_index]]
        strike_phases[run_index] = _estimate_strike_phase(
            up[run] if has_gravity else None, acceleration[run], phases[run], template[int(has_gravity)]
        )
    # Each gait keeps its own fractional phase. The runs vote on the integer part, which identifies the leg.
    run_lengths, phase_offsets = np.diff(boundaries), np.unwrap(strike_phases, period=1)
    sensor_leg_parity = np.average((strike_phases - phase_offsets).round() % 2, weights=run_lengths) > 0.5
    phase_offsets = gaussian_filter1d(np.repeat(phase_offsets, run_lengths), TRANSITION_SIGMA_S * SAMPLE_RATE_HZ)
    phases = _limit_phase_rate(phases - phase_offsets, phases)

    step_numbers = np.arange(np.ceil(phases[0]), phases[-1])
    fractional_indices = np.interp(step_numbers, phases, np.arange(len(phases)))
    nearest_indices = fractional_indices.round().astype(int)
    mean_squares = gaussian_filter1d(compute_norms(acceleration) ** 2, INTENSITY_SIGMA_S * SAMPLE_RATE_HZ)
    intensities = np.sqrt(mean_squares) / NOMINAL_RMS_ACCELERATIONS[gaits]
    is_sensor_leg = step_numbers % 2 == sensor_leg_parity
    return fractional_indices / SAMPLE_RATE_HZ, gaits[nearest_indices], intensities[nearest_indices], is_sensor_leg


def _track_step_phase(up: Array, acceleration: Array, gaits: Array) -> Array:
    """[sample_count]: the increasing phase, up to an offset that is constant within each gait."""
    cadences_hz = estimate_cadence(acceleration, np.einsum("ti,ti->t", up, acceleration), gaits)
    carrier_phases = cadences_hz.cumsum() / SAMPLE_RATE_HZ
    amplitudes = _demodulate_steps(acceleration, carrier_phases, TRACKING_SIGMA_STEPS)
    axis_weights = _compute_axis_weights(amplitudes, up, gaits)
    phase_errors = np.unwrap(np.angle((amplitudes * axis_weights).sum(axis=1))) / (2 * np.pi)
    phases = _limit_phase_rate(carrier_phases + phase_errors, carrier_phases)

    local_amplitudes, long_term_amplitudes = (
        (_demodulate_steps(acceleration, phases, sigma_steps) * axis_weights).sum(axis=1)
        for sigma_steps in (REFINEMENT_SIGMA_STEPS, 2 * TRACKING_SIGMA_STEPS)
    )
    in_phase = np.abs(local_amplitudes.real) + REFINEMENT_DAMPING * np.abs(long_term_amplitudes)
    corrections = np.arctan2(local_amplitudes.imag, in_phase) / (2 * np.pi)
    # Near either end the filter is one-sided, and no longer averages out the asymmetry between the legs.
    end_distances = np.minimum(phases - phases[0], phases[-1] - phases)
    correction_weights = smoothstep(end_distances / (2 * REFINEMENT_SIGMA_STEPS))
    return _limit_phase_rate(phases + corrections * correction_weights, carrier_phases)


def _compute_axis_weights(amplitudes: Array, up: Array, gaits: Array) -> Array:
    """[sample_count, 3], complex: the principal component of `amplitudes` in each gait, in phase with `up`."""
    weights = np.zeros_like(amplitudes)
    for gait in np.unique(gaits):
        is_active = gaits == gait
        _, eigenvectors = np.linalg.eigh(amplitudes[is_active].conj().T @ amplitudes[is_active])
        component = eigenvectors[:, -1]
        weights[is_active] = component * np.exp(-1j * np.angle(component @ up[is_active].mean(axis=0)))
    return gaussian_filter1d(weights, TRANSITION_SIGMA_S * SAMPLE_RATE_HZ, axis=0)


def _estimate_strike_phase(up: Array | None, acceleration: Array, phases: Array, template: Array) -> float:
    """The phase in [0, 2) at which the phone's leg strikes: the offset at which the strides best match `template`.

    The match is an orthogonal Procrustes fit: it allows any rotation or reflection that preserves `up`, if given.
    """
    offsets = np.arange(0, 2, MATCH_RESOLUTION_STEPS)
    phase_shifts = np.exp(1j * np.pi * offsets[:, None] * HARMONICS)
    scores = np.zeros(len(offsets))
    window_count = 1 + len(phases) // round(MATCH_WINDOW_S * SAMPLE_RATE_HZ)
    for indices in np.array_split(np.arange(len(phases)), window_count):
        harmonics = compute_stride_harmonics(acceleration[indices], phases[indices])
        covariances = np.einsum("lh,hi,hj->lij", phase_shifts, harmonics, template.conj()).real
        if up is not None:
            mean_up = normalize_vectors(up[indices].mean(axis=0))
            scores += covariances[..., 0] @ mean_up
            covariances = (np.eye(3) - np.outer(mean_up, mean_up)) @ covariances[..., 1:]
        scores += np.linalg.svd(covariances, compute_uv=False).sum(axis=1)
    return float(offsets[scores.argmax()])


def _demodulate_steps(acceleration: Array, phases: Array, sigma_steps: float) -> Array:
    """[sample_count, 3]: the complex amplitude at the step frequency, smoothed over `phases` rather than time."""
    fractional_bins = (phases - phases[0]) * BINS_PER_STEP
    bin_sums = np.zeros((round(fractional_bins[-1]) + 1, 3), complex)
    np.add.at(bin_sums, fractional_bins.round().astype(int), acceleration * np.exp(-2j * np.pi * phases)[:, None])
    smoothed = gaussian_filter1d(bin_sums, sigma_steps * BINS_PER_STEP, axis=0, mode="constant")
    return interpolate_samples(fractional_bins, np.arange(len(bin_sums)), smoothed)


def _limit_phase_rate(phases: Array, reference_phases: Array) -> Array:
    """Clamp the increments of `phases` to within a factor MAX_PHASE_RATE_RATIO of those of `reference_phases`."""
    reference_rates = np.diff(reference_phases)
    rates = np.clip(np.diff(phases), reference_rates / MAX_PHASE_RATE_RATIO, reference_rates * MAX_PHASE_RATE_RATIO)
    return phases[0] + np.r_[0, rates.cumsum()]

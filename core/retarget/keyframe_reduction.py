"""Replace per-frame samples with sparse Bézier keyframes, within a position tolerance at the joints."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from ..arrays import Array, compute_norms
from ..motion.humanoid.trajectory import BoneTrajectories
from .channels import LOCATION, SCALE, RigKinematics, evaluate_channels
from .character import RetargetResult

MAX_SLIDE_M_PER_FRAME = 0.0008  # the maximum slide that reduction may add to a planted joint
MIN_LEVER_ARM_M = 0.1  # a bone that moves no joint, such as a head or a twist bone, moves skin at this radius
IK_SCALE_SENSITIVITY_M = 5.0  # per unit of scale, a nearly straight IK limb's middle joint moves several limb lengths
INITIAL_TOLERANCE_FRACTION = 0.8  # of the joint tolerance, allowed for each curve; lowered where errors accumulate
TOLERANCE_DECAY = 0.75  # lowers a curve's tolerance to this fraction of its error, at a frame where a joint fails
REGULARIZATION_WEIGHT = 1e-4  # biases underdetermined keyframes towards the samples' values and slopes
ENDPOINT_WEIGHT = 1e6  # pins the first and last values, so that a loop closes and consecutive actions join
CONSTANT_CURVE_TOLERANCE = 1e-6  # a curve with a smaller range of values gets a single keyframe


@dataclass(frozen=True, eq=False)
class HermiteCurve:
    """A cubic Hermite spline. As a Bézier curve, its handles are at the thirds of each span."""

    frames: Array  # [keyframes], frame indices from 0
    values: Array  # [keyframes]
    slopes: Array  # [keyframes], per frame


def reduce_keyframes(
    kinematics: RigKinematics, result: RetargetResult, tolerance_m: float
) -> dict[tuple[int, str], list[HermiteCurve]]:
    """Fit a curve to each component of `result.channels`.

    No joint deviates by more than `tolerance_m`, and no planted joint slides by more than `MAX_SLIDE_M_PER_FRAME`.
    """
    frame_count, bones = result.motion.frames, list(result.trajectories)
    # Each component of a channel is one curve, and one row of the arrays [curves, frames] below.
    samples = np.vstack(
        [np.broadcast_to(values, (frame_count, values.shape[1])).T for values in result.channels.values()]
    )
    component_counts = [values.shape[1] for values in result.channels.values()]
    row_bounds = np.cumsum([0, *component_counts])
    rows = {channel: slice(*row_bounds[index : index + 2]) for index, channel in enumerate(result.channels)}
    ancestor_chains = [kinematics.rig.get_ancestor_chain(bone) for bone in bones]
    dependencies = np.array([[bone in chain for chain in ancestor_chains] for bone, _ in rows], np.float32)
    dependencies = dependencies.repeat(component_counts, axis=0)  # [curves, bones]: 1 if the curve moves the bone
    sensitivities = np.repeat(
        [_estimate_sensitivity(kinematics, bones, *channel) for channel in rows], component_counts
    )
    exact_trajectories = evaluate_channels(kinematics, result.channels, bones, frame_count)

    discontinuity_indices = result.motion.discontinuity_indices
    is_keyframe = np.zeros(samples.shape, bool)
    is_keyframe[:, np.r_[0, discontinuity_indices - 1, discontinuity_indices, frame_count - 1]] = True
    tolerances_m = np.full(samples.shape, INITIAL_TOLERANCE_FRACTION * tolerance_m)
    fitted_values, slopes = samples.copy(), np.zeros_like(samples)
    needs_refit = np.ones(len(samples), bool)
    while needs_refit.any():
        fitted_values[needs_refit], slopes[needs_refit] = _fit_splines(samples[needs_refit], is_keyframe[needs_refit])
        errors_m = np.abs(fitted_values - samples) * sensitivities[:, None]
        needs_refit = _insert_keyframes(is_keyframe, errors_m > tolerances_m, errors_m)
        if needs_refit.any():
            continue
        # Every curve is within its tolerance. Where a joint still fails, tighten its largest contributors.
        fitted_channels = {channel: fitted_values[row].T for channel, row in rows.items()}
        fitted_trajectories = evaluate_channels(kinematics, fitted_channels, bones, frame_count)
        violations = _find_violations(result, fitted_trajectories, exact_trajectories, tolerance_m)
        contributions_m = errors_m * (dependencies @ violations.astype(np.float32) > 0)
        is_dominant = contributions_m > TOLERANCE_DECAY * contributions_m.max(axis=0)
        tolerances_m = np.where(is_dominant, contributions_m * TOLERANCE_DECAY, tolerances_m)
        needs_refit = _insert_keyframes(is_keyframe, errors_m > tolerances_m, errors_m)
    curves = [_create_curve(*row) for row in zip(is_keyframe, fitted_values, slopes, strict=True)]
    return {channel: curves[row] for channel, row in rows.items()}


def _find_violations(
    result: RetargetResult, fitted: BoneTrajectories, exact: BoneTrajectories, tolerance_m: float
) -> Array:
    """[bones, frames], bool: where a bone of `result` deviates by more than `tolerance_m`, or slides while planted."""
    violations = []
    for bone in result.trajectories:
        residuals = fitted[bone].positions - exact[bone].positions
        is_violation = compute_norms(residuals) > tolerance_m
        if (contact_mask := result.contact_masks.get(bone)) is not None:
            is_moving = compute_norms(np.diff(residuals, axis=0)) > MAX_SLIDE_M_PER_FRAME
            is_sliding = is_moving & contact_mask[1:] & contact_mask[:-1]
            is_violation |= np.r_[is_sliding, False] | np.r_[False, is_sliding]
        violations.append(is_violation)
    return np.array(violations)


def _estimate_sensitivity(kinematics: RigKinematics, bones: list[int], bone: int, property_name: str) -> float:
    """The maximum displacement of any of `bones`, in metres per unit of the channel `property_name` of `bone`."""
    if property_name == LOCATION:
        return float(kinematics.location_scales[bone])
    if property_name == SCALE:
        return IK_SCALE_SENSITIVITY_M
    rig = kinematics.rig
    moved_bones = [other_bone for other_bone in bones if bone in rig.get_ancestor_chain(other_bone)]
    lever_arm_m = max(MIN_LEVER_ARM_M, compute_norms(rig.heads[moved_bones] - rig.heads[bone]).max())
    radians_per_unit = 2 if kinematics.rotation_modes[bone] == "QUATERNION" else 1
    return lever_arm_m * radians_per_unit


def _fit_splines(samples: Array, is_keyframe: Array) -> tuple[Array, Array]:
    """Fit least-squares Hermite splines to `samples` [curves, frames], with knots where `is_keyframe` is true.

    Returns the fitted values, and the slopes, which are valid at the knots. All curves are concatenated into one
    banded system, whose unknowns are the value and the slope of each knot in turn.
    """
    flat_samples, knots = samples.ravel(), np.flatnonzero(is_keyframe)
    span_indices = is_keyframe.ravel().cumsum() - 1
    span_widths = np.diff(knots, append=len(flat_samples))[span_indices].astype(float)
    t = (np.arange(len(flat_samples)) - knots[span_indices]) / span_widths
    end_value_basis = t * t * (3 - 2 * t)
    bases = (1 - end_value_basis, span_widths * t * (1 - t) ** 2, end_value_basis, span_widths * t * t * (t - 1))
    weights = np.ones(samples.shape)
    weights[:, [0, -1]] = ENDPOINT_WEIGHT

    unknown_count = 2 * len(knots) + 2
    normal_bands, right_hand_side = np.zeros((len(bases), unknown_count)), np.zeros(unknown_count)
    for row, basis in enumerate(bases):
        weighted_basis, unknowns = basis * weights.ravel(), slice(row, row + 2 * len(knots), 2)
        right_hand_side[unknowns] += np.add.reduceat(weighted_basis * flat_samples, knots)
        for column in range(row, len(bases)):
            normal_bands[column - row, unknowns] += np.add.reduceat(weighted_basis * bases[column], knots)
    sample_slopes = np.gradient(samples, axis=1).ravel()[knots] if samples.shape[1] > 1 else 0
    normal_bands[0] += REGULARIZATION_WEIGHT
    right_hand_side[0:-2:2] += REGULARIZATION_WEIGHT * flat_samples[knots]
    right_hand_side[1:-2:2] += REGULARIZATION_WEIGHT * sample_slopes

    coefficients = solveh_banded(normal_bands, right_hand_side, lower=True, check_finite=False)
    fitted_values = sum(basis * coefficients[2 * span_indices + index] for index, basis in enumerate(bases))
    return np.reshape(fitted_values, samples.shape), coefficients[2 * span_indices + 1].reshape(samples.shape)


def _insert_keyframes(is_keyframe: Array, exceeds_tolerance: Array, errors: Array) -> Array:
    """Split each span that `exceeds_tolerance` at the median of its squared `errors`, by updating `is_keyframe`.

    All three are [curves, frames]. Returns a mask [curves] of the curves that got a keyframe.
    """
    knots, flat_exceeds_tolerance = np.flatnonzero(is_keyframe), exceeds_tolerance.ravel()
    span_widths = np.diff(knots, append=is_keyframe.size)
    # The error at a knot also depends on the span that ends there.
    needs_split = (
        np.logical_or.reduceat(flat_exceeds_tolerance, knots) | np.r_[flat_exceeds_tolerance[knots[1:]], False]
    )
    needs_split &= span_widths > 1
    start_indices = knots[needs_split]
    stop_indices = start_indices + span_widths[needs_split]
    cumulative_errors = np.r_[0, (errors.ravel() ** 2).cumsum()]
    median_errors = (cumulative_errors[start_indices] + cumulative_errors[stop_indices]) / 2
    split_indices = np.clip(np.searchsorted(cumulative_errors, median_errors) - 1, start_indices + 1, stop_indices - 1)
    is_inserted = np.zeros(is_keyframe.shape, bool)
    is_inserted.flat[split_indices] = True
    is_keyframe |= is_inserted
    return is_inserted.any(axis=1)


def _create_curve(is_keyframe: Array, values: Array, slopes: Array) -> HermiteCurve:
    frames = np.flatnonzero(is_keyframe) if np.ptp(values) > CONSTANT_CURVE_TOLERANCE else np.array([0])
    return HermiteCurve(frames, values[frames], slopes[frames] * (len(frames) > 1))

"""Extracts steps from motion capture, and fits one gait's cycle to them. Lengths are in leg lengths."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...core.arrays import Array, compute_norms, interpolate_samples, smoothstep
from ...core.motion import Motion
from ...core.motion import quaternions as quat
from ...core.motion.skeleton import JOINT, get_joint_pair
from ...core.sensor.footstep_planning import NOMINAL_STEP_LENGTHS
from ...core.sensor.gait import compute_toe_roll_offsets, mirror_poses
from ...core.sensor.gait_cycles import HEIGHT, JOG, LIFT, PROGRESS, SURGE, SWAY, WALK
from .gait_poses import FORWARD, PHASE_COUNT, STANDING_HEIGHT, UP, compute_heading_positions, create_pose_vectors
from .imu_simulation import SIMULATION_RATE_HZ, find_foot_strikes, find_swing_intervals, upsample_frames

STEP_DURATION_RANGE_S = (0.25, 1.3)
MAX_HIP_YAW_RAD = 0.7  # from the direction of travel; more is a step sideways or backwards
MIN_STAIR_RISE = 0.1
MAX_STAIR_RESIDUAL = 0.6  # in rises; with more, the swing foot did not start two stairs from its target
FLAT_FOOT_PERCENTILE = 12  # of the ankle's speed, below which the foot is flat on the floor
SUBJECT_BALANCE_EXPONENT = 0.75  # 1 would weight all subjects equally, and 0 all steps
JOG_LENGTH_BANDWIDTH = 0.3  # of the Gaussian weight around the nominal step length: most clips are fast runs
RIDGE_PENALTY = 0.003  # leg lengths squared; shrinks the slope by step length where few steps determine it
MID_STANCE_DROP = 0.004  # below STANDING_HEIGHT, at the highest point of a walking step
HEEL_ROLL = 0.05  # a real ankle rolls this far forward after a strike, whereas the synthesized one lands in place
POSE_SIGMA, FOOT_SIGMA = 1.5, 1.0  # phase intervals, for smoothing a cycle
# Ramps, as fractions of the swing. The forward motion ends past 1, so that the foot still moves as it strikes.
PROGRESS_EASE_IN, PROGRESS_EASE_OUT, PROGRESS_END, LIFT_EASE = 0.1, 0.07, 1.02, 0.15
MIN_CLEARANCE = 0.03  # of the foot at mid-swing
_HIP_YAW = 5  # the index of the root's Z rotation in a pose vector
_STRIDE_PHASES = np.linspace(0, 2, 2 * PHASE_COUNT + 1)  # in steps


class RecordedStep(NamedTuple):
    """From a strike of the left foot to the next of the right foot, at SIMULATION_RATE_HZ."""

    length: float
    rise: float
    toe_off_phase: float  # 0 to 1
    poses: Array  # [sample_count, pose_size]
    foot_channels: Array  # [sample_count, 2, 3]: of the stance foot and the swing foot


def extract_steps(motion: Motion) -> Iterator[RecordedStep]:
    """The forward steps of `motion`. Those that start with the right foot are mirrored."""
    strikes = sorted((time, side_index) for side_index in (0, 1) for time in find_foot_strikes(motion, side_index))
    toe_off_times = np.concatenate([find_swing_intervals(motion, side_index, "ToeBase")[:, 0] for side_index in (0, 1)])
    for (start_s, stance_side), (end_s, swing_side) in pairwise(strikes):
        toe_offs_s = toe_off_times[(toe_off_times > start_s) & (toe_off_times < end_s)]
        has_valid_duration = STEP_DURATION_RANGE_S[0] < end_s - start_s < STEP_DURATION_RANGE_S[1]
        if stance_side != swing_side and len(toe_offs_s) and has_valid_duration:
            samples = slice(round(start_s * SIMULATION_RATE_HZ), round(end_s * SIMULATION_RATE_HZ) + 1)
            toe_off_phase = (toe_offs_s[0] - start_s) / (end_s - start_s)
            if step := _extract_step(motion, samples, stance_side, toe_off_phase):
                yield step


def fit_gait_cycle(steps: Sequence[RecordedStep], subjects: Sequence[int], gait: int) -> tuple[float, Array, Array]:
    """The entries for `gait` of `GaitCycles.mean_step_lengths`, `poses` and `foot_curves`.

    The steps are aligned at strike and toe-off, then fitted by a weighted ridge regression on their length.
    """
    lengths = np.array([step.length for step in steps])
    weights = np.bincount(subjects)[list(subjects)] ** -SUBJECT_BALANCE_EXPONENT
    if gait == JOG:
        weights *= np.exp(-(((lengths - NOMINAL_STEP_LENGTHS[gait]) / JOG_LENGTH_BANDWIDTH) ** 2))
    mean_length = float(np.average(lengths, weights=weights))
    toe_off_phase = float(np.median([step.toe_off_phase for step in steps]))
    length_deviations = (lengths - mean_length) * (gait in (WALK, JOG))  # stairs have a fixed length
    design = np.c_[np.ones(len(steps)), length_deviations] * np.sqrt(weights)[:, None]
    normal_matrix = design.T @ design + np.diag((0, RIDGE_PENALTY * weights.sum()))
    regression_matrix = np.linalg.solve(normal_matrix, design.T) * np.sqrt(weights)

    def fit_coefficients(samples_by_step: list[Array]) -> Array:
        """[PHASE_COUNT + 1, 2, ...]: the intercept and the slope at each phase."""
        aligned = []
        for step, samples in zip(steps, samples_by_step, strict=True):
            phases = np.interp(np.linspace(0, 1, PHASE_COUNT + 1), (0, toe_off_phase, 1), (0, step.toe_off_phase, 1))
            aligned.append(interpolate_samples(phases, np.linspace(0, 1, len(samples)), samples))
        return np.einsum("ks,sp...->pk...", regression_matrix, np.array(aligned))

    poses = fit_coefficients([step.poses for step in steps])
    poses[..., SWAY] -= (poses[:1, :, SWAY] + poses[-1:, :, SWAY]) / 2
    if gait == WALK:  # the clips' knees are flexed throughout, but at mid-stance a leg is almost straight
        poses[:, 0, HEIGHT] += STANDING_HEIGHT - MID_STANCE_DROP - poses[:, 0, HEIGHT].max()
        poses[:, 0, SURGE] += HEEL_ROLL
    foot_halves = np.moveaxis(fit_coefficients([step.foot_channels for step in steps]), 2, 0)
    # A jogging foot lifts before the other foot strikes, and a walking foot after.
    foot_curve = _create_foot_curve(foot_halves, swing_start_phase=toe_off_phase + (gait != JOG))
    return mean_length, _close_cycle(np.array([poses, mirror_poses(poses)]), POSE_SIGMA), foot_curve


def _extract_step(motion: Motion, samples: slice, stance_side: int, toe_off_phase: float) -> RecordedStep | None:
    """The step over `samples`, relative to the planted stance foot. None if it is not a regular forward step."""
    sides = (stance_side, 1 - stance_side)
    foot_joints = [get_joint_pair("Foot")[side_index] for side_index in sides]
    swing_positions = upsample_frames(motion, motion.positions[:, foot_joints[1]])[samples]
    x, y, _ = swing_positions[-1] - swing_positions[0]
    heading = np.arctan2(x, -y)
    positions = compute_heading_positions(motion, heading)
    poses = create_pose_vectors(motion, heading, positions[:, 0])
    pitches = np.stack([_compute_foot_pitches(motion, joint_index) for joint_index in foot_joints], axis=1)
    toe_offset = motion.skeleton.offsets[JOINT["LeftToeBase"]] / motion.skeleton.leg_length
    ankles = positions[:, foot_joints] - compute_toe_roll_offsets(pitches, toe_offset) * (1, -1, 1)
    poses, ankles, pitches = (upsample_frames(motion, values)[samples] for values in (poses, ankles, pitches))

    mean_yaw = poses[:, _HIP_YAW].mean()
    if abs(mean_yaw) > MAX_HIP_YAW_RAD:
        return None
    poses[:, _HIP_YAW] -= mean_yaw
    stance_position = ankles[compute_norms(np.diff(ankles[:, 0], axis=0)).argmin(), 0]
    _, length, rise = ankles[-1, 1] - ankles[0, 0]
    phases = np.linspace(0, 1, len(poses))[:, None]
    poses[:, :3] -= stance_position + (phases - 0.5) * (0, length, rise)

    # Each foot is now measured from its own footstep: the swing foot's is one step behind the stance foot's.
    ankles -= stance_position
    ankles[:, 1] += (0, length, rise)
    if abs(rise) > MIN_STAIR_RISE and abs(ankles[0, 1, 2]) > MAX_STAIR_RESIDUAL * abs(rise):
        return None
    progress = ankles[..., 1] / (2 * length)
    foot_channels = np.stack([progress, ankles[..., 2] - 2 * rise * progress, pitches], axis=-1)
    return RecordedStep(length, rise, toe_off_phase, mirror_poses(poses) if stance_side else poses, foot_channels)


def _compute_foot_pitches(motion: Motion, joint_index: int) -> Array:
    """[frame_count], radians, relative to the pitch in the frames where the ankle is slowest."""
    forward, up = (quat.rotate(motion.world_rotations[:, joint_index], np.array(axis)) for axis in (FORWARD, UP))
    pitches = np.arctan2(-forward[:, 2], up[:, 2])
    speeds = compute_norms(np.gradient(motion.positions[:, joint_index], axis=0))
    return pitches - np.median(pitches[speeds <= np.percentile(speeds, FLAT_FOOT_PERCENTILE)])


def _create_foot_curve(halves: Array, swing_start_phase: float) -> Array:
    """[2 * PHASE_COUNT + 1, 2, 3] from `halves` [2, PHASE_COUNT + 1, 2, 3], with the foot exactly static in stance."""
    # Progress is periodic only without its linear trend.
    halves[:, :, 0, PROGRESS] -= np.array([_STRIDE_PHASES[: PHASE_COUNT + 1], _STRIDE_PHASES[PHASE_COUNT:]]) / 2
    curve = _close_cycle(halves, FOOT_SIGMA)
    progress = np.maximum.accumulate(curve[:, 0, PROGRESS] + _STRIDE_PHASES / 2)

    swing_fractions = np.clip((_STRIDE_PHASES - swing_start_phase) / (2 - swing_start_phase), 0, 1)
    increments = np.diff(progress, prepend=0) * smoothstep(swing_fractions / PROGRESS_EASE_IN)
    increments *= smoothstep((PROGRESS_END - swing_fractions) / PROGRESS_EASE_OUT)
    curve[:, 0, PROGRESS], curve[:, 1, PROGRESS] = increments.cumsum() / increments.sum(), 0

    lift_weights = smoothstep(swing_fractions / LIFT_EASE) * smoothstep((1 - swing_fractions) / LIFT_EASE)
    curve[:, :, LIFT] *= lift_weights[:, None]
    min_lifts = MIN_CLEARANCE * np.sin(np.pi * swing_fractions) * (swing_fractions < 1)
    curve[:, 0, LIFT] = np.maximum(curve[:, 0, LIFT], min_lifts)
    return curve


def _close_cycle(halves: Array, sigma: float) -> Array:
    """[2 * PHASE_COUNT + 1, ...]: a smooth periodic curve from `halves` [2, PHASE_COUNT + 1, ...].

    The mismatch at each of the two seams is distributed linearly over both halves.
    """
    ramp = np.linspace(-0.5, 0.5, PHASE_COUNT + 1).reshape(-1, *[1] * (halves.ndim - 2))
    mismatches = np.roll(halves[:, 0], -1, axis=0) - halves[:, -1]
    corrected = halves + (ramp + 0.5) * mismatches[:, None] / 2 - (0.5 - ramp) * mismatches[::-1, None] / 2
    cycle = gaussian_filter1d(np.concatenate(corrected[:, :-1]), sigma, axis=0, mode="wrap")
    return np.concatenate([cycle, cycle[:1]])

"""Gait synthesis: learned cycles are blended along a footstep plan, and the legs are solved to the feet by IK."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, compute_norms, smoothstep
from ..filters import compute_upper_envelope, smooth_with_odd_padding
from ..motion import Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.foot_contacts import solve_leg_ik
from ..motion.inverse_kinematics import compute_hip_drop
from ..motion.skeleton import BODY_JOINT_COUNT, MIRRORED_JOINTS, get_joint_pair
from .footstep_planning import FootstepPlan, plan_footsteps, select_feasible_steps
from .gait_cycles import DOWNSTAIRS, GAITS, HEIGHT, LIFT, PITCH, PROGRESS, SURGE, SWAY, GaitCycles, sample_cycle
from .locomotion_path import LocomotionPath, create_locomotion_path
from .prop_geometry import compute_prop_boxes
from .settings import GaitSettings
from .step_detection import Steps

STEP_WIDTH_RATIOS = np.array([0.85, 0.7, 1.0, 1.0])  # [gait_count], relative to the distance between the hip joints
STANDING_WIDTH_RATIO = 1.15
LENGTH_DEVIATION_RANGE_LEGS = (-0.45, 0.25)  # from the mean step length, within which the linear model is valid
TOE_OUT_RAD = np.radians(6)
PITCH_DEAD_ZONE_RAD = np.radians(3)  # a smaller pitch becomes 0, so that a stance foot is exactly flat
MAX_HEEL_STRIKE_RAD = np.radians(14)  # the foot pitches about the ankle, so more would put the heel below the floor
LANDING_BLEND_STEPS = 0.3  # the blend from one gait's landing pitch to the next gait's stance
TOE_RELEASE_RATE = 3.0  # the toes straighten over the first third of a swing
MAX_LEG_EXTENSION = 0.992  # of the straight leg; beyond it the knee pops
HIP_DROP_RADIUS_S = 0.07  # of the envelope that smooths the hip drop
HIP_DROP_RADIUS_PER_SIGMA = 1.5
SPEED_SMOOTHING_S = 0.07  # the sigma of the Gaussian that smooths the root's arc length
MAX_SWAY_M = 0.025  # keeps the hips over an artist's curve
_X_AXIS, _Z_AXIS = (1.0, 0.0, 0.0), (0.0, 0.0, 1.0)


@dataclass(frozen=True, eq=False)
class GaitResult:
    motion: Motion
    props: Array  # [box_count, 8, 3], metres: treads, landings and seats, each with its top four corners first


class _FootTrajectory(NamedTuple):
    ankle_positions: Array  # [frame_count, 3], metres
    world_rotations: Array  # [frame_count, 4]
    toe_rotations: Array  # [frame_count, 4], relative to the foot
    contacts: Array  # [frame_count, 2], bool: ankle and toe


def synthesize_gait(
    steps: Steps,
    sitting_knots: Array,
    duration_s: float,
    skeleton: Skeleton,
    settings: GaitSettings,
    cycles: GaitCycles,
) -> GaitResult:
    """Animate `skeleton` so that its feet strike at `steps.times`. `sitting_knots` is from `compute_sitting_knots`."""
    times = np.arange(max(1, round(duration_s * settings.rate))) / settings.rate
    leg_length = skeleton.leg_length
    steps = select_feasible_steps(steps, sitting_knots, duration_s)
    plan = plan_footsteps(steps)
    path = create_locomotion_path(settings, leg_length, plan.arc_lengths[-1] * leg_length)
    poses = _blend_poses(plan, sitting_knots, times, cycles)

    # The path starts at the rearmost position of the hips, and the first frame is at height 0.
    start_arc_length = (plan.sample_support_centers(times)[:, 0] + poses[:, SURGE]).min()
    max_arc_length = path.weighted_arc_lengths[-1] / leg_length + start_arc_length
    if path.has_end and plan.arc_lengths[-1] > max_arc_length:
        plan = plan_footsteps(steps, max_arc_length)
        poses = _blend_poses(plan, sitting_knots, times, cycles)
    start_height = plan.heights[int(plan.sample_footstep_indices(times[:1])[0])]
    plan = replace(plan, arc_lengths=plan.arc_lengths - start_arc_length, heights=plan.heights - start_height)

    support_centers = plan.sample_support_centers(times) * leg_length
    motion = _create_body_motion(poses, support_centers, path, skeleton, settings.rate)
    feet = [_compute_foot_trajectory(plan, side_index, times, path, skeleton, cycles) for side_index in (0, 1)]
    motion = _solve_legs(motion, feet)
    if settings.in_place:
        root = motion.root - np.c_[np.zeros_like(times), -support_centers[:, 0], support_centers[:, 1]]
        contacts = motion.contacts & (plan.sample_locomotion_weights(times) == 0)[:, None]
        return GaitResult(replace(motion, root=root, contacts=contacts), np.zeros((0, 8, 3)))
    seat_indices = plan.sample_footstep_indices(sitting_knots[:, 1]).astype(int)
    seated_pose = cycles.standing_pose + sample_cycle(cycles.sitting_offsets, np.array([0.5]))[0]
    return GaitResult(motion, compute_prop_boxes(plan, seat_indices, seated_pose, path, skeleton))


def mirror_poses(poses: Array) -> Array:
    """Exchange left and right in the pose vectors `poses` [..., pose_size]."""
    batch_shape = poses.shape[:-1]
    rotation_vectors = poses[..., 3:].reshape(*batch_shape, BODY_JOINT_COUNT, 3)
    rotation_vectors = rotation_vectors[..., MIRRORED_JOINTS[:BODY_JOINT_COUNT], :] * (1, -1, -1)
    return np.concatenate([poses[..., :3] * (-1, 1, 1), rotation_vectors.reshape(*batch_shape, -1)], axis=-1)


def compute_toe_roll_offsets(pitches: Array, toe_offset: Array) -> Array:
    """[..., 3]: the ankle's displacement when a foot that faces -Y pivots on its toe, `toe_offset` from the ankle."""
    return toe_offset - quat.rotate(quat.from_axis_angle(_X_AXIS, np.maximum(pitches, 0)), toe_offset)


def _blend_poses(plan: FootstepPlan, sitting_knots: Array, times: Array, cycles: GaitCycles) -> Array:
    """[frame_count, pose_size]: the standing pose plus the weighted idle, gait and sitting offsets."""
    footstep_indices = plan.sample_footstep_indices(times)
    locomotion_weights = smoothstep(plan.sample_locomotion_weights(times))[:, None]
    phases = (footstep_indices + (not plan.is_first_left)) % 2 / 2
    swing_midpoints = np.arange(len(plan.gaits)) - 1
    deviations = np.interp(footstep_indices, swing_midpoints, _compute_length_deviations(plan, cycles))[:, None]

    idle_phases = times / cycles.idle_duration_s % 1
    poses = cycles.standing_pose + (1 - locomotion_weights) * sample_cycle(cycles.idle_offsets, idle_phases)
    for gait in range(len(GAITS)):
        weights = np.interp(footstep_indices, swing_midpoints, plan.swing_gaits == gait)[:, None] * locomotion_weights
        is_active = weights[:, 0] > 0
        coefficients = sample_cycle(cycles.poses[gait], phases[is_active])
        poses[is_active] += weights[is_active] * (
            coefficients[:, 0] + deviations[is_active] * coefficients[:, 1] - cycles.standing_pose
        )
    if len(sitting_knots):
        knot_phases = (np.arange(len(sitting_knots))[:, None] + (0, 0.5, 0.5, 1)).ravel()
        poses += sample_cycle(cycles.sitting_offsets, np.interp(times, sitting_knots.ravel(), knot_phases) % 1)
    return poses


def _compute_length_deviations(plan: FootstepPlan, cycles: GaitCycles) -> Array:
    """[footstep_count], leg lengths: the mean length of each swing's two steps, minus that of its gait cycle."""
    step_lengths = (plan.step_lengths + np.roll(plan.step_lengths, 1)) / 2
    return np.clip(step_lengths - cycles.mean_step_lengths[plan.swing_gaits], *LENGTH_DEVIATION_RANGE_LEGS)


def _create_body_motion(
    poses: Array, support_centers: Array, path: LocomotionPath, skeleton: Skeleton, frame_rate: float
) -> Motion:
    """Position `poses` along `path`, before leg IK. `support_centers` [frame_count, 2] is in metres."""
    leg_length, frame_count = skeleton.leg_length, len(poses)
    sway_scale = min(leg_length, MAX_SWAY_M / max(np.abs(poses[:, SWAY]).max(), 1e-9))
    arc_lengths = support_centers[:, 0] + poses[:, SURGE] * leg_length
    arc_lengths = smooth_with_odd_padding(arc_lengths, SPEED_SMOOTHING_S * frame_rate)
    root, headings = path.sample_positions(arc_lengths, poses[:, SWAY] * sway_scale)

    rotations = quat.identity(frame_count, len(skeleton.rest))
    rotations[:, :BODY_JOINT_COUNT] = quat.from_rotvec(poses[:, 3:].reshape(frame_count, -1, 3))
    rotations[:, 0] = quat.multiply(quat.from_axis_angle(_Z_AXIS, headings), rotations[:, 0])

    # HEIGHT is measured from the ankles to the midpoint of the hip joints.
    hip_offsets = quat.rotate(rotations[:, 0], skeleton.offsets[get_joint_pair("UpLeg")].mean(axis=0))
    ankle_height = skeleton.rest[get_joint_pair("Foot"), 2].mean()
    root[:, 2] += support_centers[:, 1] + ankle_height + poses[:, HEIGHT] * leg_length - hip_offsets[:, 2]
    return Motion(skeleton, frame_rate, root, rotations, np.zeros((frame_count, 4), bool), np.ones(frame_count))


def _solve_legs(motion: Motion, feet: list[_FootTrajectory]) -> Motion:
    """Make the left and the right foot of `motion` follow `feet`. Overwrites the toe rotations of `motion`."""
    ankle_positions = np.stack([foot.ankle_positions for foot in feet], axis=1)
    motion.rotations[:, get_joint_pair("ToeBase")] = np.stack([foot.toe_rotations for foot in feet], axis=1)
    motion = _lower_hips(replace(motion, contacts=np.hstack([foot.contacts for foot in feet])), ankle_positions)
    return solve_leg_ik(motion, ankle_positions, np.stack([foot.world_rotations for foot in feet], axis=1))


def _lower_hips(motion: Motion, ankle_positions: Array) -> Motion:
    """Lower the root smoothly, so that neither leg exceeds MAX_LEG_EXTENSION to reach `ankle_positions`."""
    offsets = motion.skeleton.offsets
    hip_positions = motion.root[:, None] + quat.rotate(motion.rotations[:, :1], offsets[get_joint_pair("UpLeg")])
    leg_lengths = compute_norms(offsets[get_joint_pair("Leg")]) + compute_norms(offsets[get_joint_pair("Foot")])
    drops = compute_hip_drop(hip_positions - ankle_positions, MAX_LEG_EXTENSION * leg_lengths)
    radius = max(1, round(HIP_DROP_RADIUS_S * motion.rate))
    drops = compute_upper_envelope(drops, radius, HIP_DROP_RADIUS_PER_SIGMA)
    return replace(motion, root=motion.root - drops[:, None] * _Z_AXIS)


def _compute_foot_trajectory(
    plan: FootstepPlan, side_index: int, times: Array, path: LocomotionPath, skeleton: Skeleton, cycles: GaitCycles
) -> _FootTrajectory:
    """The left (0) or right (1) foot, which strides from each of its footsteps to the one two indices later."""
    outward_sign, parity = 1 - 2 * side_index, int(plan.is_first_left == bool(side_index))
    source_indices = (plan.sample_footstep_indices(times).astype(int) - parity) // 2 * 2 + parity
    target_indices = source_indices + 2
    progress, lifts, pitches = _sample_foot_channels(plan, source_indices, times, cycles)

    footsteps = _compute_footstep_coordinates(plan, skeleton)
    sources, targets = footsteps[source_indices], footsteps[target_indices]
    arc_lengths, heights, lateral_offsets = (sources + progress[:, None] * (targets - sources)).T
    # Where an ascent turns into a descent with no landing, the foot must clear the other foot's stair.
    crest_heights = np.maximum(footsteps[source_indices + 1, 1] - np.maximum(sources[:, 1], targets[:, 1]), 0)
    heights = heights + crest_heights * np.sin(np.pi * progress) / 2

    ankle_positions, headings = path.sample_positions(arc_lengths, outward_sign * lateral_offsets)
    ankle_height = skeleton.rest[get_joint_pair("Foot")[side_index], 2]
    ankle_positions[:, 2] += heights + ankle_height + lifts * skeleton.leg_length
    yaw_rotations = quat.from_axis_angle(_Z_AXIS, headings + outward_sign * TOE_OUT_RAD)
    toe_offset = skeleton.offsets[get_joint_pair("ToeBase")[side_index]]
    ankle_positions += quat.rotate(yaw_rotations, compute_toe_roll_offsets(pitches, toe_offset))

    # The toes stay level while the heel rises. Downstairs they stay level throughout, since they land first.
    toe_weights = 1 - smoothstep(progress * TOE_RELEASE_RATE) * (plan.swing_gaits[target_indices] != DOWNSTAIRS)
    is_planted = (progress == 0) & (lifts == 0)
    return _FootTrajectory(
        ankle_positions,
        world_rotations=quat.multiply(yaw_rotations, quat.from_axis_angle(_X_AXIS, pitches)),
        toe_rotations=quat.from_axis_angle(_X_AXIS, -np.maximum(pitches, 0) * toe_weights),
        contacts=np.c_[is_planted & (pitches <= 0), is_planted & (pitches >= 0)],
    )


def _sample_foot_channels(
    plan: FootstepPlan, source_indices: Array, times: Array, cycles: GaitCycles
) -> tuple[Array, Array, Array]:
    """PROGRESS, LIFT and PITCH, each [frame_count], of the foot that last landed on `source_indices`."""
    target_indices = source_indices + 2
    elapsed_steps = plan.sample_footstep_indices(times) - source_indices
    swing_gaits, deviations = plan.swing_gaits, _compute_length_deviations(plan, cycles)
    channels = np.zeros((len(times), 3))
    for gait in range(len(GAITS)):
        is_active = swing_gaits[target_indices] == gait
        coefficients = sample_cycle(cycles.foot_curves[gait], elapsed_steps[is_active] / 2)
        channels[is_active] = coefficients[:, 0] + deviations[target_indices[is_active], None] * coefficients[:, 1]

    # Each stride starts at the pitch with which the previous stride landed.
    strike_coefficients = cycles.foot_curves[swing_gaits, 0, :, PITCH]
    strike_pitches = strike_coefficients[:, 0] + deviations * strike_coefficients[:, 1]
    discontinuities = strike_pitches[source_indices] - strike_pitches[target_indices]
    pitches = channels[:, PITCH] + discontinuities * (1 - smoothstep(elapsed_steps / LANDING_BLEND_STEPS))
    pitches = pitches - pitches.clip(-PITCH_DEAD_ZONE_RAD, PITCH_DEAD_ZONE_RAD)
    pitches = pitches * smoothstep(2 * plan.sample_locomotion_weights(times))
    pitches = np.where(pitches < 0, MAX_HEEL_STRIKE_RAD * np.tanh(pitches / MAX_HEEL_STRIKE_RAD), pitches)
    return channels[:, PROGRESS], channels[:, LIFT], pitches


def _compute_footstep_coordinates(plan: FootstepPlan, skeleton: Skeleton) -> Array:
    """[footstep_count, 3], metres: arc length, height, and lateral distance from the path."""
    is_at_rest = (plan.step_lengths == 0) | (np.roll(plan.step_lengths, -1) == 0)
    width_ratios = np.where(is_at_rest, STANDING_WIDTH_RATIO, STEP_WIDTH_RATIOS[plan.gaits])
    half_hip_width = np.ptp(skeleton.rest[get_joint_pair("UpLeg"), 0]) / 2
    leg_length = skeleton.leg_length
    return np.c_[plan.arc_lengths * leg_length, plan.heights * leg_length, width_ratios * half_hip_width]

"""The stages that compute a figure's part rotations: pose mapping, foot pinning and secondary motion.

`part_rotations` is [frame_count, part_count], in radians, relative to each part's parent.
"""

import numpy as np

from ..arrays import Array, wrap_angles
from ..motion.motion import GRAVITY_M_PER_S2
from . import guideline
from .figure import SIDES, STANDARD_PART_PARENTS, Figure, Part, get_part_type
from .guideline import ABDOMEN_COLUMN, LEG_COLUMNS, POSE_CHANNELS, STRICT_ROW_MASK, THIGH_COLUMNS, WALK_ROW_INDEX
from .mapping_network import compute_pose_features, load_mapping_network
from .pendulum import simulate_pendulum
from .signals import (
    average_within_runs,
    compute_envelope,
    differentiate,
    interpolate_gaps,
    lerp,
    limit_angular_velocity,
    smooth_gaussian,
)
from .sketch import ProjectedMotion

ROW_BLEND_SIGMA_S = 0.1  # eases each guideline row in and out
SKIP_BRANCH_SIGMA_S = 0.15  # faster movement bypasses the network
LIMIT_SHIFT_DURATION_S = 0.5  # an oscillation that exceeds a limit is shifted inside it over this duration
KNEE_FIGURE_SKIRT_WEIGHT = 0.7  # with knees, the skirt blends by this toward a third of the thighs' mean angle
WAIST_SLIDE_M_PER_LEG_LENGTH = 0.35  # of hip offset

PIN_RELEASE_DURATION_S = 0.25  # a pinned foot's correction fades out over this duration
MIN_PINNED_LEG_COSINE = 0.3  # a leg more than 73 degrees from straight down is not pinned
MAX_PINNED_LEG_SINE = 0.98  # avoids the singularity of arcsin at 1

VELOCITY_SIGMA_S = 0.06  # smooths the root before it is differentiated twice
DRAG_S_PER_M = 0.07  # the tangent of a hanging part's angle per m/s, from friction against the screen
INERTIA_GAIN = 0.8  # the fraction of the root's acceleration that acts on hanging parts
HANGING_LEG_SPREAD_RAD = np.radians(5)  # of each leg from the vertical, at rest
HANGING_LEG_STEP_WEIGHT = 0.3  # the fraction of the actor's step that excites a hanging leg


def compute_row_weights(motion: ProjectedMotion) -> Array:
    """[frame_count, len(GUIDELINE)], 0 to 1."""
    return smooth_gaussian(motion.active_rows, ROW_BLEND_SIGMA_S, motion.frame_rate)


def compute_strict_weights(motion: ProjectedMotion) -> Array:
    """[frame_count], 0 to 1: the total weight of the guideline's strict rows."""
    return (compute_row_weights(motion) @ STRICT_ROW_MASK).clip(0, 1)


def map_pose(motion: ProjectedMotion) -> Array:
    """[frame_count, len(POSE_CHANNELS)]: the base pose plus the network's offsets, or those of a strict row."""
    base_pose, row_weights = guideline.compute_base_pose(motion.bone_angles), compute_row_weights(motion)
    posture_offsets = lerp(
        load_mapping_network()(compute_pose_features(motion)),
        guideline.compute_posture_offsets(base_pose, row_weights, motion.stride_weight),
        compute_strict_weights(motion)[:, None],
    )
    # The skip branch: the network sees single frames, so its offsets are low-passed and the source keeps its timing.
    high_pass = base_pose - smooth_gaussian(base_pose, SKIP_BRANCH_SIGMA_S, motion.frame_rate)
    emphasis = high_pass * (guideline.compute_high_pass_gains(row_weights) - 1)
    walk_weight = row_weights[:, WALK_ROW_INDEX]
    dynamic_offsets = emphasis + guideline.compute_arm_swing_offsets(motion.bone_angles, walk_weight, motion.frame_rate)
    return base_pose + smooth_gaussian(posture_offsets, SKIP_BRANCH_SIGMA_S, motion.frame_rate) + dynamic_offsets


def compute_part_rotations(motion: ProjectedMotion, figure: Figure, pose: Array) -> Array:
    """Fit `pose`, from `map_pose`, to the parts of `figure`, within their rotation limits."""
    target_angles = _compute_target_angles(motion, figure, pose)
    world_angles = np.zeros((motion.frame_count, len(figure.parts)))
    for part_index, part in enumerate(figure.parts):
        parent_angles = world_angles[:, part.parent_index] if part_index else 0
        if part.name not in target_angles:
            world_angles[:, part_index] = parent_angles
            continue
        is_limb = part.name.endswith((".L", ".R"))
        rotations = target_angles[part.name] - parent_angles - (part.rest_angle if is_limb else 0)
        if get_part_type(part.name) == "hand":  # keep the wrist's angle if the forearm was clamped
            forearm = figure.parts[part.parent_index]
            rotations += parent_angles + forearm.rest_angle - target_angles[forearm.name]
        world_angles[:, part_index] = parent_angles + _fit_within_limits(rotations, part, motion.frame_rate)
    world_angles += motion.body_rotation[:, None]
    return figure.to_part_rotations(world_angles)


def compute_waist_slide(motion: ProjectedMotion, figure: Figure) -> Array:
    """[frame_count], metres up the chest: a sliding waist compresses in a crouch, and extends in a jump."""
    return (-WAIST_SLIDE_M_PER_LEG_LENGTH * motion.hip_offset).clip(*figure["abdomen"].slide_limits)


def compute_trailing_angles(root_x: Array, motion: ProjectedMotion) -> Array:
    """[frame_count]: the equilibrium angle of a hanging part under the inertia and drag that `root_x` causes."""
    velocity = differentiate(smooth_gaussian(root_x, VELOCITY_SIGMA_S, motion.frame_rate), motion.frame_rate)
    inertial_angles = np.arctan(INERTIA_GAIN * differentiate(velocity, motion.frame_rate) / GRAVITY_M_PER_S2)
    return -(inertial_angles + np.arctan(DRAG_S_PER_M * velocity)) * motion.facing


def simulate_skirt(
    figure: Figure, part_rotations: Array, trailing_angles: Array, weight: Array, frame_rate: float
) -> Array:
    """Add the abdomen's pendulum motion, scaled by `weight` [frame_count]. The legs keep their world angles."""
    skirt, world_angles = figure["abdomen"], figure.to_world_angles(part_rotations)
    length_m = max(abs(point - skirt.pivot) for point in skirt.hull)
    world_angles[:, figure.part_indices["abdomen"]] += weight * simulate_pendulum(trailing_angles, length_m, frame_rate)
    return figure.clamp_rotations(figure.to_part_rotations(world_angles))


def pin_planted_feet(
    motion: ProjectedMotion, figure: Figure, part_rotations: Array, waist_slide: Array, root_x: Array, is_flat: Array
) -> Array:
    """Rotate each leg so that its sole keeps a constant x while the actor's foot is planted.

    Only frames where `is_flat` is True are pinned: those in which the figure is not changing its facing.
    """
    part_rotations = part_rotations.copy()
    pivot_positions = figure.compute_pivot_positions(part_rotations, waist_slide)
    for side_index, side in enumerate(SIDES):
        leg_index, foot = figure.part_indices[f"leg.{side}"], figure.get_foot(side)
        sole_positions = figure.transform_points(part_rotations, waist_slide, {foot.name: (foot.tip,)})[:, 0]
        leg_vectors = (sole_positions - pivot_positions[:, leg_index]) * 1j  # down + i * forward
        leg_lengths = np.abs(leg_vectors)
        is_upright = leg_vectors.real > MIN_PINNED_LEG_COSINE * leg_lengths
        is_pinned = motion.is_planted[:, side_index] & is_flat & is_upright
        sole_x = root_x * motion.facing + sole_positions.real
        target_forward = leg_vectors.imag + average_within_runs(sole_x, is_pinned) - sole_x
        target_sines = (target_forward / np.maximum(leg_lengths, 1e-9)).clip(-MAX_PINNED_LEG_SINE, MAX_PINNED_LEG_SINE)
        corrections = np.arcsin(target_sines) - np.angle(leg_vectors)
        weights = compute_envelope(is_pinned, PIN_RELEASE_DURATION_S, motion.frame_rate)
        part_rotations[:, leg_index] += interpolate_gaps(corrections * is_pinned, is_pinned) * weights
    return figure.clamp_rotations(part_rotations)


def simulate_hanging_legs(
    motion: ProjectedMotion, figure: Figure, part_rotations: Array, trailing_angles: Array, weight: Array
) -> Array:
    """Blend the legs from their driven angles to straight pendulums, by `weight` [frame_count]."""
    part_rotations, world_angles = part_rotations.copy(), figure.to_world_angles(part_rotations)
    for side, spread in zip(SIDES, (HANGING_LEG_SPREAD_RAD, -HANGING_LEG_SPREAD_RAD), strict=True):
        leg_index = figure.part_indices[f"leg.{side}"]
        driven_angles = wrap_angles(world_angles[:, leg_index] + figure.parts[leg_index].rest_angle)
        equilibrium_angles = trailing_angles + spread + HANGING_LEG_STEP_WEIGHT * driven_angles
        hanging_angles = simulate_pendulum(equilibrium_angles, figure.leg_length, motion.frame_rate)
        part_rotations[:, leg_index] += weight * (hanging_angles - driven_angles)
        if f"shin.{side}" in figure.part_indices:
            part_rotations[:, figure.part_indices[f"shin.{side}"]] *= 1 - weight
    return figure.clamp_rotations(part_rotations)


def simulate_passive_parts(figure: Figure, part_rotations: Array, trailing_angles: Array, frame_rate: float) -> Array:
    """Simulate the headdress and every non-standard part. Upright parts act as springs, hanging ones as pendulums."""
    part_rotations = part_rotations.copy()
    for part_index, part in enumerate(figure.parts):
        if part.name in STANDARD_PART_PARENTS and part.name != "headdress":
            continue
        parent_angles = figure.to_world_angles(part_rotations)[:, part.parent_index]
        downward_cosine = np.cos(part.rest_angle)
        gravity_angles = np.sin(parent_angles) * max(downward_cosine, 0)
        equilibrium_angles = parent_angles + trailing_angles * downward_cosine - gravity_angles
        rotations = simulate_pendulum(equilibrium_angles, abs(part.tip - part.pivot), frame_rate) - parent_angles
        max_rotation = max(np.abs(part.rotation_limits or np.pi).max(), 1e-9)
        part_rotations[:, part_index] = max_rotation * np.tanh(rotations / max_rotation)
    return figure.clamp_rotations(part_rotations)


def _compute_target_angles(motion: ProjectedMotion, figure: Figure, pose: Array) -> dict[str, Array]:
    """The world angles by part name. If `figure` has knees, their flexion moves back from the abdomen to the legs."""
    target_angles = dict(zip(POSE_CHANNELS, pose.T, strict=True))
    knee_half_angles = guideline.compute_knee_half_angles(motion.bone_angles)
    crouch_angles = knee_half_angles.min(axis=1).clip(0)
    for side_index, side in enumerate(SIDES):
        if f"shin.{side}" in figure.part_indices:
            hip_ankle_angles = pose[:, LEG_COLUMNS][:, side_index] + crouch_angles
            target_angles[f"leg.{side}"] = hip_ankle_angles + knee_half_angles[:, side_index]
            target_angles[f"shin.{side}"] = hip_ankle_angles - knee_half_angles[:, side_index]
            skirt_angles = motion.bone_angles[:, THIGH_COLUMNS].mean(axis=1) / 3
            target_angles["abdomen"] = lerp(pose[:, ABDOMEN_COLUMN], skirt_angles, KNEE_FIGURE_SKIRT_WEIGHT)
    return target_angles


def _fit_within_limits(rotations: Array, part: Part, frame_rate: float) -> Array:
    """Clamp `rotations` [frame_count]. Those of a head or a hand are shifted first, which preserves a nod or a wave."""
    if not part.rotation_limits:
        return rotations
    minimum, maximum = part.rotation_limits
    center = np.mean(part.rotation_limits)
    rotations = limit_angular_velocity(wrap_angles(rotations - center) + center, frame_rate)
    if get_part_type(part.name) in ("head", "hand"):
        upper_excess = compute_envelope((rotations - maximum).clip(0), LIMIT_SHIFT_DURATION_S, frame_rate)
        lower_excess = compute_envelope((minimum - rotations).clip(0), LIMIT_SHIFT_DURATION_S, frame_rate)
        rotations = rotations - upper_excess + lower_excess
    return rotations.clip(minimum, maximum)

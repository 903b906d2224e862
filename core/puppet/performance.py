"""Animating a figure from a `ProjectedMotion`: its part rotations, and its root transform on the screen."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import distance_transform_edt

from ..arrays import Array, smoothstep, wrap_angles
from ..filters import smooth_with_odd_padding
from .figure import SIDES, Figure
from .guideline import ACTOR_BONES
from .mapping_network import compute_pose_features
from .part_rotations import (
    compute_part_rotations,
    compute_strict_weights,
    compute_trailing_angles,
    compute_waist_slide,
    map_pose,
    pin_planted_feet,
    simulate_hanging_legs,
    simulate_passive_parts,
    simulate_skirt,
)
from .pose_corrections import PoseCorrection, compute_pose_offsets
from .settings import FADE_OUT_DISTANCE_M, SCREEN_TOP_M, SCREEN_WIDTH_M, Direction
from .signals import apply_hysteresis, lerp
from .sketch import ProjectedMotion

SCREEN_MARGIN_M = 0.8  # fitting keeps the waist this far inside the screen's edges
OFFSCREEN_DISTANCE_M = 1.2  # of the waist outside the edge, before a side entry and after a side exit
HEADROOM_M = 1.15  # fitting keeps the waist this far below the screen's top
MIN_HORIZONTAL_RANGE_M, MIN_JUMP_HEIGHT_M = 0.2, 0.1  # fitting allows at least these
MIN_STRIDE_SCALE = 0.5  # if the root translation is scaled further than this, the feet slide
GLIDE_SIGMA_S = 0.3
MIN_SKIRT_WEIGHT = 0.3  # of the skirt's pendulum motion, at `tradition` 0
BODY_HALF_THICKNESS_M = 0.13  # the waist's height in a lying pose, and the wrists' in a handstand
HANDSTAND_CHEST_COSINE = 0.3  # the hands start to support the figure at a chest tilt of 73 degrees
FULL_FLIGHT_CLEARANCE = 0.15  # in leg lengths: from this ground clearance, the waist follows the actor's hips
POSE_BLEND_DURATION_S = 0.4  # from `Direction.pose`
LIFT_TRANSITION_S, SIDE_TRANSITION_S = 0.5, 1.2
ARM_CROSSING_DEPTH, ARM_CROSSING_DURATION_S = 1.5, 0.3  # hysteresis of a hand's normalized depth past the chest
FLAT_SINE_TOLERANCE = 1e-6  # of the flip angle, below which the figure is parallel to the screen


@dataclass(frozen=True, eq=False)
class PuppetAnimation:
    """Lengths are in metres in the figure's local space, and angles in radians."""

    part_rotations: Array  # [frame_count, part_count], relative to the parent; the chest's, to the vertical
    waist_slide: Array  # [frame_count]: the abdomen's translation up the chest
    root_x: Array  # [frame_count]: the waist, to the right
    waist_height: Array  # [frame_count], above the ground line
    flip_angle: Array  # [frame_count], about the vertical axis: 0 faces right, and pi left
    screen_distance: Array  # [frame_count]: 0 on the screen
    is_arm_crossed: Array  # [frame_count, 2], bool: whether each arm is layered on the opposite side of the body


def play(
    sketch: ProjectedMotion, figure: Figure, direction: Direction, lessons: list[PoseCorrection] | None = None
) -> PuppetAnimation:
    """Animate `figure` from the motion `sketch`, with the pose corrections `lessons`.

    The animation starts from the position, facing and pose in `direction`.
    """
    mirror_sign = direction.facing * sketch.facing[0]
    relative_root_x = (sketch.root_x - sketch.root_x[0]) * mirror_sign
    motion = replace(sketch, facing=sketch.facing * mirror_sign, root_x=relative_root_x)
    flip_angle = _compute_flip_angles(motion, figure.flip_duration_s)
    passive_weight = direction.tradition * (1 - compute_strict_weights(motion))

    # Odd padding preserves both end points, so the end position does not depend on `tradition`.
    stepping_x = motion.root_x * figure.leg_length
    gliding_x = smooth_with_odd_padding(stepping_x, GLIDE_SIGMA_S * motion.frame_rate)
    translation_scale = min(direction.stride, _compute_fit_scale(stepping_x, direction) if direction.fit else 1.0)
    root_x = direction.position + translation_scale * lerp(stepping_x, gliding_x, direction.tradition)
    root_x = _add_side_transitions(root_x, motion, direction)
    trailing_angles = compute_trailing_angles(root_x, motion)

    waist_slide = compute_waist_slide(motion, figure)
    skirt_weight = lerp(MIN_SKIRT_WEIGHT, 1, passive_weight)
    is_flat = (np.abs(np.sin(flip_angle)) < FLAT_SINE_TOLERANCE) & (
        np.diff(motion.facing, prepend=motion.facing[0]) == 0
    )
    # Gliding feet slide anyway, so they keep their full stride.
    stride_scale = lerp(max(translation_scale, MIN_STRIDE_SCALE), 1, np.sqrt(direction.tradition))
    rotations = compute_part_rotations(motion, figure, map_pose(motion))
    rotations = simulate_skirt(figure, rotations, trailing_angles, skirt_weight, motion.frame_rate)
    rotations = pin_planted_feet(motion, figure, rotations, waist_slide, stepping_x * stride_scale, is_flat)
    rotations = simulate_hanging_legs(motion, figure, rotations, trailing_angles, passive_weight)
    rotations = simulate_passive_parts(figure, rotations, trailing_angles, motion.frame_rate)
    rotations = figure.clamp_rotations(rotations + compute_pose_offsets(lessons or [], compute_pose_features(motion)))
    if direction.pose:
        rotations = _blend_from_pose(figure, rotations, direction.pose, motion.times)

    flip_clearance = compute_flip_clearance(figure, rotations, waist_slide, flip_angle)
    standing_height = compute_standing_height(figure, rotations, waist_slide)
    return PuppetAnimation(
        part_rotations=rotations,
        waist_slide=waist_slide,
        root_x=root_x,
        waist_height=standing_height + _compute_jump_height(motion, figure, direction, standing_height, passive_weight),
        flip_angle=flip_angle,
        screen_distance=np.maximum(flip_clearance, _compute_lift_transitions(motion, direction)),
        is_arm_crossed=_detect_crossed_arms(motion),
    )


def create_default_pose(figure: Figure) -> PuppetAnimation:
    """A single frame with the pose of a new puppet."""
    rotations, zeros = figure.clamp_rotations(np.array([[part.default_rotation for part in figure.parts]])), np.zeros(1)
    return PuppetAnimation(
        part_rotations=rotations,
        waist_slide=zeros,
        root_x=zeros,
        waist_height=compute_standing_height(figure, rotations, zeros),
        flip_angle=zeros,
        screen_distance=zeros,
        is_arm_crossed=np.zeros((1, 2), bool),
    )


def compute_standing_height(figure: Figure, part_rotations: Array, waist_slide: Array) -> Array:
    """[frame_count]: the waist height at which the legs or the head touch the ground line. The skirt may pass below."""
    support_names = ("head", "leg.L", "leg.R", *(figure.get_foot(side).name for side in SIDES))
    hulls = {name: figure[name].hull for name in support_names}
    lowest_y = figure.transform_points(part_rotations, waist_slide, hulls).imag.min(axis=1)
    height = np.maximum(-lowest_y, BODY_HALF_THICKNESS_M)
    # The arms are long enough to pass below the ground line, so they support only an inverted figure.
    wrists = {f"forearm.{side}": (figure[f"forearm.{side}"].tip,) for side in SIDES}
    lowest_wrist_y = figure.transform_points(part_rotations, waist_slide, wrists).imag.min(axis=1)
    handstand_height = BODY_HALF_THICKNESS_M - lowest_wrist_y
    handstand_weight = smoothstep(HANDSTAND_CHEST_COSINE - np.cos(part_rotations[:, 0]))
    return height + (handstand_height - height).clip(0) * handstand_weight


def compute_screen_half_width(settings: Direction) -> float:
    """In the figure's local space."""
    return SCREEN_WIDTH_M / 2 / settings.scale


def add_entry_if_offscreen(settings: Direction, screen_distance: float) -> Direction:
    """Give a figure that is not visible an entry: from its present side, or from its `screen_distance`."""
    half_width, center_offset = compute_screen_half_width(settings), settings.position - settings.middle
    if abs(center_offset) > half_width and settings.fit:
        side_sign = 1 if center_offset > 0 else -1
        position = settings.middle + side_sign * (half_width - 2 * SCREEN_MARGIN_M)
        return replace(settings, entry="side", facing=-side_sign, position=position)
    if screen_distance * settings.scale > FADE_OUT_DISTANCE_M / 2 and settings.entry == "none":
        return replace(settings, entry="lift")
    return settings


def compute_flip_clearance(figure: Figure, part_rotations: Array, waist_slide: Array, flip_angle: Array) -> Array:
    """[frame_count]: the minimum screen distance at which no part intersects the screen at `flip_angle`."""
    clearance, is_flipping = np.zeros(len(flip_angle)), np.abs(np.sin(flip_angle)) > FLAT_SINE_TOLERANCE
    hulls = {part.name: part.hull for part in figure.parts}
    hull_points = figure.transform_points(part_rotations[is_flipping], waist_slide[is_flipping], hulls)
    clearance[is_flipping] = (hull_points.real * np.sin(flip_angle[is_flipping, None])).max(axis=1)
    return clearance


def _compute_flip_angles(motion: ProjectedMotion, duration_s: float) -> Array:
    """[frame_count]: a rotation by pi over `duration_s` at each change of facing, shortened to fit the motion."""
    frame_indices, half_duration_frames = np.arange(motion.frame_count), duration_s * motion.frame_rate / 2
    half_turns = np.full(motion.frame_count, float(motion.facing[0] < 0))
    for frame_index in np.flatnonzero(np.diff(motion.facing)):
        # The fractional frame at which the actor faces the audience.
        weight_before, weight_after = motion.profile_weight[frame_index : frame_index + 2] + 1e-9
        center = frame_index + weight_before / (weight_before + weight_after)
        start, end = max(center - half_duration_frames, 0), min(center + half_duration_frames, frame_indices[-1])
        half_turns -= motion.facing[frame_index + 1] * smoothstep((frame_indices - start) / (end - start))
    return np.pi * half_turns


def _compute_fit_scale(relative_x: Array, settings: Direction) -> float:
    """The largest scale of `relative_x`, up to 1, that keeps the waist within the screen's margins."""
    max_offset, center_offset = (
        compute_screen_half_width(settings) - SCREEN_MARGIN_M,
        settings.position - settings.middle,
    )
    available_ranges = np.maximum([max_offset - center_offset, max_offset + center_offset], MIN_HORIZONTAL_RANGE_M)
    required_ranges = [relative_x.max(), -relative_x.min()]
    return float((available_ranges / np.maximum(required_ranges, available_ranges)).min())


def _add_side_transitions(root_x: Array, motion: ProjectedMotion, settings: Direction) -> Array:
    """Blend `root_x` with an offscreen position: behind the figure for an entry, and ahead of it for an exit."""
    times, offscreen_offset = motion.times, compute_screen_half_width(settings) + OFFSCREEN_DISTANCE_M
    duration_s = max(min(SIDE_TRANSITION_S, times[-1] / 2), 1e-9)
    if settings.entry == "side":
        entry_x = settings.middle - motion.facing[0] * offscreen_offset
        root_x = lerp(entry_x, root_x, smoothstep(times / duration_s))
    if settings.exit == "side":
        exit_x = settings.middle + motion.facing[-1] * offscreen_offset
        root_x = lerp(exit_x, root_x, smoothstep(times[::-1] / duration_s))
    return root_x


def _compute_lift_transitions(motion: ProjectedMotion, settings: Direction) -> Array:
    """[frame_count]: the screen distance for "lift" entries and exits, and for frames where the actor is absent."""
    is_present = motion.is_present.copy()
    is_present[0] &= settings.entry != "lift"
    is_present[-1] &= settings.exit != "lift"
    if is_present.all():
        return np.zeros(motion.frame_count)
    time_to_absence_s = distance_transform_edt(is_present) / motion.frame_rate
    return (1 - smoothstep(time_to_absence_s / LIFT_TRANSITION_S)) * FADE_OUT_DISTANCE_M / settings.scale


def _blend_from_pose(figure: Figure, part_rotations: Array, initial_pose: tuple[float, ...], times: Array) -> Array:
    """Offset `part_rotations` so that they start at `initial_pose`. A part without limits takes the shorter arc."""
    offsets = np.array(initial_pose) - part_rotations[0]
    offsets = np.where([part.rotation_limits is None for part in figure.parts], wrap_angles(offsets), offsets)
    weights = 1 - smoothstep(times / POSE_BLEND_DURATION_S)
    return figure.clamp_rotations(part_rotations + offsets * weights[:, None])


def _compute_jump_height(
    motion: ProjectedMotion, figure: Figure, settings: Direction, standing_height: Array, passive_weight: Array
) -> Array:
    """[frame_count], above `standing_height`: it follows the actor's feet near the floor, and the hips in flight."""
    hip_based_height = (figure["abdomen"].pivot.imag + motion.hip_offset * figure.leg_length - standing_height).clip(0)
    flight_weight = smoothstep(motion.ground_clearance / FULL_FLIGHT_CLEARANCE)
    height = lerp(motion.ground_clearance * figure.leg_length, hip_based_height, flight_weight) * (1 - passive_weight)
    if settings.fit:
        max_height = (SCREEN_TOP_M / settings.scale - HEADROOM_M - standing_height).clip(MIN_JUMP_HEIGHT_M)
        height /= max(1.0, (height / max_height).max())
    return height


def _detect_crossed_arms(motion: ProjectedMotion) -> Array:
    """[frame_count, 2]: whether each hand stays on the opposite side of the chest."""
    hand_columns = [ACTOR_BONES.index(f"hand.{side}") for side in SIDES]
    outward_depths = (motion.bone_depths[:, hand_columns] - motion.bone_depths[:, :1]) * (1, -1)
    signs = [
        apply_hysteresis(depths, ARM_CROSSING_DEPTH, ARM_CROSSING_DURATION_S, motion.frame_rate, initial_sign=1)
        for depths in outward_depths.T
    ]
    return np.stack(signs, axis=1) < 0

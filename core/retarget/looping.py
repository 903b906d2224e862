"""Trim a `Motion` to a frame range, and make it loop seamlessly."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, compute_norms
from ..errors import PiyingError
from ..motion import Motion
from ..motion import quaternions as quat
from ..motion.humanoid.geometry import UP
from ..motion.skeleton import BODY_JOINT_COUNT
from .root_motion import compute_complex_heading

MIN_LOOP_DURATION_S = 0.25
MIN_LOOP_FRAME_COUNT = 5
MAX_SEARCH_DURATION_S = 1.2  # each end may move inward by one slow stride, to where the two poses match
MAX_SEARCH_FRACTION = 0.3  # and by at most this fraction of the motion
VELOCITY_WEIGHT_S = 0.1  # joint velocities are compared as displacements over this time
TRIM_COST_M_PER_S = 0.01  # among equally similar poses, prefers those closest to the ends
SEAM_BLEND_DURATION_S = 0.2  # a velocity discontinuity at the seam is distributed over this time on each side
MIN_CYCLE_TRANSLATION_LEGS = 0.25  # a smaller translation per cycle is drift, and is removed
MIN_PADDING_DURATION_S = 1.0  # of repeated cycles on each side, so that later filters have no boundary effects


def trim_motion(motion: Motion, start_index: int, stop_index: int) -> Motion:
    """The frames in the half-open range from `start_index` to `stop_index`, with their segments and gaps."""
    start_s = start_index / motion.rate
    duration_s = (min(stop_index, motion.frames) - start_index) / motion.rate
    segments = (
        replace(segment, start=max(segment.start - start_s, 0), end=min(segment.end - start_s, duration_s))
        for segment in motion.segments
    )
    gaps = (
        (max(gap_start_s - start_s, 0), gap_end_s - start_s)
        for gap_start_s, gap_end_s in motion.gaps
        if start_s < gap_end_s and gap_start_s < start_s + duration_s
    )
    return replace(
        motion.select_frames(np.arange(motion.frames)[start_index:stop_index]),
        gaps=tuple(gaps),
        segments=tuple(segment for segment in segments if segment.end > segment.start),
        start=motion.start + start_s,
    )


def trim_motion_to_span(motion: Motion, span_s: tuple[float, float]) -> Motion:
    """The frames between the two times of `span_s`. Raises `PiyingError` if there are none."""
    start_index, stop_index = (round(min(time_s, motion.duration) * motion.rate) for time_s in span_s)
    if stop_index <= start_index:
        raise PiyingError(f"The range from {span_s[0]:g} s contains no frame of the {motion.duration:.2f} s motion.")
    return trim_motion(motion, start_index, stop_index)


def create_repeated_loop(motion: Motion) -> tuple[Motion, slice]:
    """The best loop in `motion`, repeated; and the frames of the middle cycle, whose last pose equals its first."""
    if motion.frames < max(MIN_LOOP_FRAME_COUNT, MIN_LOOP_DURATION_S * motion.rate):
        raise PiyingError(
            f"A loop needs at least {MIN_LOOP_DURATION_S:g} s and five frames, not {motion.duration:.2f} s."
        )
    first_index, last_index = _find_loop_frames(motion)
    cycle, period = trim_motion(motion, first_index, last_index + 1), last_index - first_index
    cycle_translation = _measure_cycle_translation(cycle)
    cycle = _close_seam(cycle, cycle_translation)

    padding_cycle_count = int(np.ceil(MIN_PADDING_DURATION_S * cycle.rate / period))
    cycle_indices, frame_indices = np.divmod(np.arange((2 * padding_cycle_count + 1) * period + 1), period)
    repeated_motion = replace(cycle, gaps=(), camera=None).select_frames(frame_indices)
    padding_s = padding_cycle_count * period / cycle.rate
    repeated_motion = replace(
        repeated_motion,
        root=repeated_motion.root + (cycle_indices - padding_cycle_count)[:, None] * cycle_translation,
        segments=tuple(
            replace(segment, start=segment.start + padding_s, end=segment.end + padding_s) for segment in cycle.segments
        ),
        start=cycle.start - padding_s,
    )
    return repeated_motion, slice(padding_cycle_count * period, (padding_cycle_count + 1) * period + 1)


def _find_loop_frames(motion: Motion) -> tuple[int, int]:
    """A frame near the start and one near the end with the most similar joint positions and velocities."""
    search_count = int(min(MAX_SEARCH_DURATION_S * motion.rate, MAX_SEARCH_FRACTION * motion.frames)) + 1
    frames = np.r_[:search_count, motion.frames - search_count : motion.frames]
    inverse_yaws = quat.from_axis_angle(UP, -np.angle(compute_complex_heading(motion.rotations[frames, 0])))[:, None]
    positions = motion.positions[:, :BODY_JOINT_COUNT]
    offsets = positions[frames] - motion.root[frames, None]
    displacements = np.gradient(positions, axis=0)[frames] * max(1, round(VELOCITY_WEIGHT_S * motion.rate))
    features = np.hstack([quat.rotate(inverse_yaws, offsets), quat.rotate(inverse_yaws, displacements)])
    pose_distances = compute_norms(features[:search_count, None] - features[None, search_count:]).mean(axis=-1)
    trimmed_durations_s = np.add.outer(np.arange(search_count), np.arange(search_count)[::-1]) / motion.rate
    costs = pose_distances + TRIM_COST_M_PER_S * trimmed_durations_s
    row, column = np.unravel_index(costs.argmin(), costs.shape)
    return int(row), int(frames[search_count + column])


def _measure_cycle_translation(cycle: Motion) -> Array:
    """The root's translation [3] over `cycle`. Its vertical part, then all of it, is zeroed if it is only drift."""
    min_translation = MIN_CYCLE_TRANSLATION_LEGS * cycle.skeleton.leg_length
    translation = cycle.root[-1] - cycle.root[0]
    if abs(translation[2]) <= min_translation:
        translation = translation * (1, 1, 0)
    return translation * (compute_norms(translation) > min_translation)


def _close_seam(cycle: Motion, cycle_translation: Array) -> Motion:
    """Correct `cycle` so that its last frame has the pose and velocity of its first, offset by `cycle_translation`."""
    root, rotations = cycle.root, cycle.rotations
    root_corrections = _compute_seam_corrections(root[:2] + cycle_translation - root[-1], root[-2] - root[-1], cycle)
    rotation_offsets = quat.to_rotvec(quat.multiply(rotations[[0, 1, -2]], quat.invert(rotations[-1])))
    rotation_corrections = quat.from_rotvec(_compute_seam_corrections(rotation_offsets[:2], rotation_offsets[2], cycle))
    return replace(cycle, root=root + root_corrections, rotations=quat.multiply(rotation_corrections, rotations))


def _compute_seam_corrections(first_offsets: Array, penultimate_offset: Array, cycle: Motion) -> Array:
    """Additive corrections [frames, ...] that give the last frame the value and velocity of the first.

    `first_offsets` [2, ...] are the first two frames' values, and `penultimate_offset` the second to last frame's,
    all relative to the last frame's.
    """
    period = cycle.frames - 1
    frames = np.arange(cycle.frames).reshape(-1, *[1] * penultimate_offset.ndim)
    blend_width = min(SEAM_BLEND_DURATION_S * cycle.rate, period / 2)
    half_velocity_jump = (first_offsets[1] - first_offsets[0] + penultimate_offset) / 2

    def compute_ramp(seam_distances: Array) -> Array:
        """A cubic with slope 1 at the seam, and value and slope 0 from `blend_width` on."""
        return seam_distances * (1 - np.minimum(seam_distances / blend_width, 1)) ** 2

    ramps = compute_ramp(frames) + compute_ramp(period - frames)
    return first_offsets[0] * frames / period - half_velocity_jump * ramps

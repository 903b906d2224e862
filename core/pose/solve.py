"""The solve from a `Track` to one `Motion` per person. Time and memory are linear in the track's duration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, find_nearest_indices, interpolate_samples
from ..motion import Camera, Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.skeleton import BODY_JOINT_COUNT
from ..video.track import PersonObservations, Track
from .body_model import build_skeleton
from .camera_model import DEFAULT_FOCAL_MM
from .camera_rotation import estimate_camera_rotations
from .features import LIFTER_FRAME_RATE
from .gravity import refine_up_direction
from .ground_snapping import raise_above_floor, snap_to_ground
from .hand_snapping import has_hand_near_floor, snap_hands
from .hand_support import detect_hand_support, select_up_direction
from .inversion import is_upside_down
from .lift import create_lifter_input, lift_poses
from .rectify import remove_keypoint_outliers, sample_static_weights
from .sequence_splitting import split_into_sequences
from .settings import CaptureSettings
from .shot_solver import PoseSequence, SolvedSequence, average_up_direction, level_up_direction, solve_shot

PRESERVED_FRAME_RATE_RANGE = (23, 61)  # a motion has its video's frame rate in this range, or else LIFTER_FRAME_RATE
RELATIVE_SCALE_RANGE = (0.55, 1.3)  # of a person's size to the first person's
MIN_CAMERA_HEIGHT_M = 0.4  # from a lower camera, the common floor hardly constrains relative sizes
SHOT_BOUNDARY_TOLERANCE_S = 0.15  # a sequence that starts or ends this near to a shot boundary is extended to it
FRAME_ROUNDING_TOLERANCE = 0.05  # frames: a time this little after a frame belongs to that frame

_ShotBounds = tuple[float, float]


def solve_motions(track: Track, people: Sequence[PersonObservations], settings: CaptureSettings) -> list[Motion]:
    """Return a motion for each of `people` with usable observations. All span the whole `track`, in one world."""
    sequences_by_person = [
        sequences for person in people if (sequences := split_into_sequences(person, track, settings.corrections))
    ]
    if not sequences_by_person:
        return []
    person_count = len(sequences_by_person)
    intrinsics = Camera(np.empty((0, 3)), np.empty((0, 4)), settings.focal_mm or DEFAULT_FOCAL_MM, track.size)
    shots = _lift_shots(track, sequences_by_person, intrinsics.focal_mm)

    # Refine the up direction with hand supports, vertical edges and footsteps, then lift again with it as an input.
    standard_skeletons, up_directions = [Skeleton.create_standard()] * person_count, {}
    for bounds, shot in shots.items():
        up = select_up_direction([sequence.hand_support for sequence in shot], average_up_direction(shot))
        up = refine_up_direction(track, bounds, intrinsics.focal_mm, up)
        up_directions[bounds] = up = level_up_direction(shot, standard_skeletons, up)
        shots[bounds] = [replace(sequence, lifter_output=lift_poses(sequence.lifter_input, up)) for sequence in shot]

    all_sequences = [sequence for shot in shots.values() for sequence in shot]
    proportions = [_average_proportions(all_sequences, person_index) for person_index in range(person_count)]
    skeletons = [build_skeleton(person_proportions, has_fingers=False) for person_proportions in proportions]
    solved_shots = [
        solve_shot(shot, skeletons, level_up_direction(shot, skeletons, up_directions[bounds]), settings, intrinsics)
        for bounds, shot in sorted(shots.items())
    ]

    scales = _estimate_relative_scales(solved_shots, person_count) * settings.height / skeletons[0].height
    aligned_sequences, motions = _align_shots(solved_shots, scales), []
    for person_index, scale in enumerate(scales):
        person_sequences = [solved for solved in aligned_sequences if solved.sequence.person_index == person_index]
        skeleton = build_skeleton(proportions[person_index], has_fingers=True)
        motion = _assemble_motion(person_sequences, skeleton, scale, track, settings.foot_lock)
        motions.append(motion.remove_root_translation() if settings.in_place else motion)
    return motions


def _lift_shots(
    track: Track, sequences_by_person: list[list[PersonObservations]], focal_mm: float
) -> dict[_ShotBounds, list[PoseSequence]]:
    """Group the sequences by shot, and run the lifter's coarse pass on each."""
    sequences_by_shot: dict[_ShotBounds, list[tuple[int, PersonObservations]]] = {}
    for person_index, sequences in enumerate(sequences_by_person):
        for observations in sequences:
            bounds = track.find_shot_bounds(observations.times[0])
            sequences_by_shot.setdefault(bounds, []).append((person_index, observations))
    shots = {}
    for bounds, indexed_sequences in sequences_by_shot.items():
        is_inverted = is_upside_down([observations for _, observations in indexed_sequences])
        shots[bounds] = [
            _lift_sequence(track, bounds, person_index, observations, focal_mm, is_inverted)
            for person_index, observations in indexed_sequences
        ]
    return shots


def _lift_sequence(
    track: Track,
    shot_bounds: _ShotBounds,
    person_index: int,
    observations: PersonObservations,
    focal_mm: float,
    is_inverted: bool,
) -> PoseSequence:
    """Lift `observations` at the lifter frames that they span. `is_inverted` marks an upside-down shot."""
    start, end = observations.times[0], observations.times[-1] + 1 / track.frame_rate
    shot_start, shot_end = max(shot_bounds[0], track.start), min(shot_bounds[1], track.end)
    if start - shot_start < SHOT_BOUNDARY_TOLERANCE_S:
        start = shot_start
    if shot_end - end < SHOT_BOUNDARY_TOLERANCE_S:
        end = shot_end
    start_index, stop_index = (_to_frame_index(time - track.start, LIFTER_FRAME_RATE) for time in (start, end))
    times = track.start + np.arange(start_index, max(start_index + 1, stop_index)) / LIFTER_FRAME_RATE

    camera_rotations = estimate_camera_rotations(track, focal_mm, times)
    inliers = remove_keypoint_outliers(observations)
    lifter_input = create_lifter_input(inliers, times, track.size, focal_mm, camera_rotations)
    if is_inverted:
        lifter_input = replace(lifter_input, down_direction=-lifter_input.down_direction)
    lifter_output = lift_poses(lifter_input)
    camera_x_axes = quat.rotate(camera_rotations, np.array([1.0, 0, 0]))
    return PoseSequence(
        person_index=person_index,
        times=times,
        observations=observations,
        camera_rotations=camera_rotations,
        lifter_input=lifter_input,
        static_weights=sample_static_weights(observations, times),
        lifter_output=lifter_output,
        hand_support=detect_hand_support(lifter_input, lifter_output, camera_x_axes),
    )


def _to_frame_index(time_s: float, frame_rate: float) -> int:
    """Return the index of the first frame at or after `time_s`."""
    return int(np.ceil(time_s * frame_rate - FRAME_ROUNDING_TOLERANCE))


def _average_proportions(sequences: list[PoseSequence], person_index: int) -> Array:
    """[7]: the confidence-weighted mean of the lifted proportions over all frames of one person."""
    person_sequences = [sequence for sequence in sequences if sequence.person_index == person_index]
    weights = np.concatenate([sequence.confidence for sequence in person_sequences]) + 1e-6
    proportions = np.concatenate([sequence.lifter_output.proportions for sequence in person_sequences])
    return np.average(proportions, axis=0, weights=weights)


def _estimate_relative_scales(shots: list[list[SolvedSequence]], person_count: int) -> Array:
    """[person_count]: the scales, relative to person 0, that give all people the same camera height."""
    scales = np.ones(person_count)
    for shot in reversed(shots):  # the earliest usable shot takes precedence
        camera_heights = {
            solved.sequence.person_index: solved.motion.camera.position[0, 2] for solved in shot if solved.motion.camera
        }
        for person_index, camera_height in camera_heights.items():
            if 0 in camera_heights and min(camera_height, camera_heights[0]) > MIN_CAMERA_HEIGHT_M:
                scales[person_index] = np.clip(camera_heights[0] / camera_height, *RELATIVE_SCALE_RANGE)
    return scales


def _align_shots(shots: list[list[SolvedSequence]], scales: Array) -> list[SolvedSequence]:
    """Translate each shot horizontally so that its first person starts where the previous shot's ended."""
    aligned_sequences, previous_position = [], np.zeros(3)
    for shot in shots:
        reference_index = shot[0].sequence.person_index
        reference_roots = [solved.motion.root for solved in shot if solved.sequence.person_index == reference_index]
        translation = (previous_position - reference_roots[0][0] * scales[reference_index]) * (1, 1, 0)
        for solved in shot:
            aligned_sequences.append(_translate_sequence(solved, translation / scales[solved.sequence.person_index]))
        previous_position = reference_roots[-1][-1] * scales[reference_index] + translation
    return aligned_sequences


def _translate_sequence(solved: SolvedSequence, translation: Array) -> SolvedSequence:
    motion = solved.motion
    camera = motion.camera and replace(motion.camera, position=motion.camera.position + translation)
    return replace(solved, motion=replace(motion, root=motion.root + translation, camera=camera))


def _assemble_motion(
    solved_sequences: list[SolvedSequence], skeleton: Skeleton, scale: float, track: Track, foot_lock: float
) -> Motion:
    """Place one person's `solved_sequences` on the timeline of `track`, with locked feet, and apply `scale`."""
    min_frame_rate, max_frame_rate = PRESERVED_FRAME_RATE_RANGE
    frame_rate = track.frame_rate if min_frame_rate <= track.frame_rate <= max_frame_rate else LIFTER_FRAME_RATE
    frame_count = max(1, round((track.end - track.start) * frame_rate))
    clips, start_indices, gaps, previous_stop_index = [], [], [], 0
    for solved in sorted(solved_sequences, key=lambda solved: solved.sequence.times[0]):
        start_s = solved.sequence.times[0] - track.start
        start_index = min(frame_count - 1, _to_frame_index(start_s, frame_rate))
        stop_index = min(frame_count, _to_frame_index(start_s + solved.motion.duration, frame_rate))
        times = np.arange(start_index, max(start_index + 1, stop_index)) / frame_rate - start_s
        clips.append(_resample_and_lock_contacts(solved, skeleton, times, frame_rate, foot_lock))
        start_indices.append(start_index)
        if start_index > 0:
            gaps.append((min(previous_stop_index, start_index) / frame_rate, start_index / frame_rate))
        previous_stop_index = start_index + len(times)
    if previous_stop_index < frame_count:
        gaps.append((previous_stop_index / frame_rate, frame_count / frame_rate))

    row_indices, has_data = _map_timeline_frames(start_indices, [clip.frames for clip in clips], frame_count)

    def gather_frames(arrays: list[Array]) -> Array:
        return np.concatenate(arrays)[row_indices]

    cameras = [clip.camera for clip in clips if clip.camera]
    return Motion(
        skeleton=skeleton.scale_by(scale),
        rate=frame_rate,
        root=gather_frames([clip.root for clip in clips]) * scale,
        rotations=gather_frames([clip.rotations for clip in clips]),
        contacts=gather_frames([clip.contacts for clip in clips]),
        confidence=gather_frames([clip.confidence for clip in clips]) * has_data,
        gaps=tuple(gaps),
        camera=replace(
            cameras[0],
            position=gather_frames([camera.position for camera in cameras]) * scale,
            rotation=gather_frames([camera.rotation for camera in cameras]),
        ),
        start=track.start,
    )


def _resample_and_lock_contacts(
    solved: SolvedSequence, skeleton: Skeleton, times: Array, frame_rate: float, foot_lock: float
) -> Motion:
    """Lock feet and hands after resampling at `times`, which would make them slide again. `skeleton` has fingers."""
    motion = solved.motion.sample_at_times(times, frame_rate)
    body_rotations, finger_rotations = np.split(motion.rotations, [BODY_JOINT_COUNT], axis=1)
    ground_heights = interpolate_samples(times, solved.motion.times, solved.ground_heights)
    body_motion = raise_above_floor(replace(motion, rotations=body_rotations))
    snapped_motion = snap_to_ground(body_motion, ground_heights, foot_lock)
    rotations = np.concatenate([snapped_motion.rotations, finger_rotations], axis=1)
    motion = replace(snapped_motion, skeleton=skeleton, rotations=rotations)
    support_mask = solved.sequence.hand_support.mask[find_nearest_indices(times, solved.motion.times)]
    if not (support_mask.any() or has_hand_near_floor(body_motion)):
        return motion
    return snap_hands(motion, support_mask, ground_heights.min(axis=1), foot_lock)


def _map_timeline_frames(start_indices: list[int], clip_lengths: list[int], frame_count: int) -> tuple[Array, Array]:
    """For each timeline frame, return its row in the concatenated clips, and whether a clip covers it.

    A gap repeats the previous clip's last frame, or the first clip's first frame if there is no previous clip.
    """
    lengths = np.array(clip_lengths)
    clip_indices = (np.searchsorted(start_indices, np.arange(frame_count), side="right") - 1).clip(0)
    local_indices = np.arange(frame_count) - np.array(start_indices)[clip_indices]
    clamped_indices = local_indices.clip(0, lengths[clip_indices] - 1)
    return (lengths.cumsum() - lengths)[clip_indices] + clamped_indices, local_indices == clamped_indices

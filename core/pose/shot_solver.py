"""The joint solve of one shot, in which all people share the camera, the up direction and the ground."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, find_true_runs, normalize_vectors, remove_short_runs, smoothstep
from ..motion import Camera, Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.motion import GRAVITY_M_PER_S2
from ..motion.skeleton import CONTACT_JOINTS, JOINT, SIDES, get_joint_pair, to_local_rotations
from ..video.track import PersonObservations
from ..video.usability import compute_pose_confidence
from .camera_model import compute_world_alignment
from .features import LIFTER_FRAME_RATE, LifterInput
from .fingers import solve_hand_poses
from .ground_plane import (
    LEVEL_TOLERANCE_M,
    compute_ground_heights,
    estimate_ground_levels,
    estimate_ground_tilt,
    find_footsteps,
)
from .hand_support import WRIST_HEIGHT_M, HandSupport
from .joint_limits import align_elbow_hinges, clamp_to_joint_limits
from .leg_occlusion import blend_to_standing_legs, compute_leg_occlusion_weights
from .lift import LifterOutput
from .rectify import compute_joint_static_weights, sample_arm_motion_weights, smooth_static_joints
from .reprojection import compute_joint_positions, refit_limbs, refit_root
from .root_trajectory import TrajectoryMeasurements, estimate_camera_translation, solve_root_trajectory
from .rotation_smoothing import smooth_rotations
from .sequence_splitting import compute_correction_mask
from .settings import CaptureSettings, Correction
from .strike_sharpening import detect_strikes, sharpen_strikes

MAX_GROUND_PENETRATION_M = 0.3  # a sole this far below the lowest footstep indicates lower ground
MIN_CONTACT_DURATION_S = 0.06  # except at the ends of a sequence, which may truncate a contact
CONTACT_SIGMA_S = 0.02
CONTACT_BOUNDARY_MARGIN_S = 0.15  # within this time of a sequence's ends, the lifter underestimates contacts
FULL_CONFIDENCE_GAP_S = 0.12  # the confidence falls to 0 between one and two times this gap to the nearest observation
MIN_HIP_HEIGHT_CONFIDENCE = 0.1  # above this, the height of the hips is reliable even if the pose is not
CAMERA_HEIGHT_SIGMA_S = 0.3
_LIMB_MASS_FRACTIONS = {"Arm": 0.03, "ForeArm": 0.02, "Hand": 0.015, "UpLeg": 0.05, "Leg": 0.085, "Foot": 0.04}
_MASS_FRACTIONS = {"Hips": 0.14, "Spine1": 0.14, "Spine2": 0.16, "Head": 0.08} | {
    side + name: fraction for side in SIDES for name, fraction in _LIMB_MASS_FRACTIONS.items()
}


@dataclass(frozen=True, eq=False)
class PoseSequence:
    """One person's lifted poses over a range without cuts or long gaps, at LIFTER_FRAME_RATE."""

    person_index: int
    times: Array  # [frame_count], seconds in the video
    observations: PersonObservations
    camera_rotations: Array  # [frame_count, 4], from `estimate_camera_rotations`
    lifter_input: LifterInput
    static_weights: Array  # [frame_count, keypoint_count], from `sample_static_weights`
    lifter_output: LifterOutput
    hand_support: HandSupport

    @property
    def confidence(self) -> Array:
        """[frame_count], 0 to 1."""
        pose_confidence = compute_pose_confidence(self.lifter_input.visibility, self.lifter_input.keypoint_confidence)
        return pose_confidence * smoothstep(2 - self.lifter_input.observation_gap_s / FULL_CONFIDENCE_GAP_S)


@dataclass(frozen=True, eq=False)
class SolvedSequence:
    """A sequence in world space, before foot locking."""

    sequence: PoseSequence
    motion: Motion
    ground_heights: Array  # [frame_count, 2]: under each foot


def average_up_direction(sequences: list[PoseSequence]) -> Array:
    """[3]: the mean of the lifter's up directions, weighted toward confident frames with visible, planted feet."""
    weighted_sum = np.zeros(3)
    for sequence in sequences:
        # The offsets leave some weight to waist-up and airborne frames, which may be all that there is.
        visibility_weights = 1.05 - compute_leg_occlusion_weights(sequence.lifter_input)
        contact_weights = 0.2 + sequence.lifter_output.contacts.max(axis=1)
        weights = sequence.confidence * (visibility_weights * contact_weights) + 1e-6
        weighted_sum += weights @ sequence.lifter_output.up
    return normalize_vectors(weighted_sum)


def level_up_direction(sequences: list[PoseSequence], skeletons: list[Skeleton], up: Array) -> Array:
    """Tilt `up` so that the footsteps and supporting palms of the first person in `sequences` lie in a level plane."""
    to_world, person_index = compute_world_alignment(sequences[0].camera_rotations[0], up), sequences[0].person_index
    contact_positions = []
    for sequence in sequences:
        if sequence.person_index == person_index:
            rotations, contacts = sequence.lifter_output.world_rotations, sequence.lifter_output.contacts
            solver = _TrajectorySolver(sequence, skeletons[person_index], rotations, contacts, to_world, smoothing=1)
            contact_positions += [solver.footsteps.positions, solver.palm_positions]
    tilt = estimate_ground_tilt(np.concatenate(contact_positions))
    return quat.rotate(quat.invert(quat.multiply(tilt, to_world)), np.array([0, 0, 1.0]))


def solve_shot(
    sequences: list[PoseSequence], skeletons: list[Skeleton], up: Array, settings: CaptureSettings, intrinsics: Camera
) -> list[SolvedSequence]:
    """Solve `sequences` in a world with the floor at z = 0, and the camera above the origin and headed along +Y.

    Every person has the standard size, so the camera height differs between people. Only `focal_mm` and `size` of
    `intrinsics` are used.
    """
    to_world, solved_sequences = compute_world_alignment(sequences[0].camera_rotations[0], up), []
    for person_index in dict.fromkeys(sequence.person_index for sequence in sequences):
        person_sequences = [sequence for sequence in sequences if sequence.person_index == person_index]
        solved_sequences += _solve_person(person_sequences, skeletons[person_index], to_world, settings, intrinsics)
    return solved_sequences


def _solve_person(
    sequences: list[PoseSequence], skeleton: Skeleton, to_world: Array, settings: CaptureSettings, intrinsics: Camera
) -> list[SolvedSequence]:
    """Solve one person's `sequences` of one shot on common ground levels."""
    solvers, finger_rotations = [], []
    for sequence in sequences:
        lifter_output = sequence.lifter_output
        root = refit_root(skeleton, lifter_output.root, lifter_output.world_rotations, sequence.lifter_input)
        sequence = replace(sequence, lifter_output=replace(lifter_output, root=root))
        rotations = _rectify_rotations(sequence, skeleton, settings.smoothing)
        rotations, fingers = solve_hand_poses(
            sequence.observations, sequence.times, rotations, sequence.camera_rotations
        )
        contacts = _compute_contact_probabilities(sequence, settings.corrections)
        solvers.append(_TrajectorySolver(sequence, skeleton, rotations, contacts, to_world, settings.smoothing))
        finger_rotations.append(fingers)

    levels_by_sequence = estimate_ground_levels([solver.footsteps for solver in solvers])
    min_level = np.concatenate(levels_by_sequence).min(initial=np.inf)
    min_sole_height = min(solver.min_sole_height for solver in solvers)
    # A clip that ends at the moment of a landing has no footstep on the floor.
    floor_height = min_level if min_level - min_sole_height < MAX_GROUND_PENETRATION_M else min_sole_height
    gravity = GRAVITY_M_PER_S2 * skeleton.height / settings.height

    solved_sequences = []
    for solver, fingers, levels in zip(solvers, finger_rotations, levels_by_sequence, strict=True):
        solver.correct_camera_height(levels)
        ground_heights = compute_ground_heights(solver.footsteps, levels, len(solver.sequence.times), floor_height)
        motion = solver.solve_motion(fingers, ground_heights, -floor_height, intrinsics, gravity)
        solved_sequences.append(SolvedSequence(solver.sequence, motion, ground_heights - floor_height))
    return solved_sequences


def _rectify_rotations(sequence: PoseSequence, skeleton: Skeleton, smoothing: float) -> Array:
    """Refit the lifter's world rotations to the keypoints, smooth them except in strikes, and align the elbows."""
    root, lifted_rotations = sequence.lifter_output.root, sequence.lifter_output.world_rotations
    refitted_rotations = refit_limbs(skeleton, root, lifted_rotations, sequence.lifter_input)
    strike_weights = detect_strikes(
        compute_joint_positions(skeleton, root, lifted_rotations),
        sample_arm_motion_weights(sequence.observations, sequence.times),
    )
    smoothed_rotations = smooth_rotations(refitted_rotations, sequence.static_weights, smoothing)
    return align_elbow_hinges(sharpen_strikes(smoothed_rotations, refitted_rotations, strike_weights, smoothing))


def _compute_contact_probabilities(sequence: PoseSequence, corrections: tuple[Correction, ...]) -> Array:
    """[frame_count, 4]: the lifter's contact probabilities, overridden by the PLANT and LIFT `corrections`."""
    times, sigma = sequence.times, CONTACT_SIGMA_S * LIFTER_FRAME_RATE
    probabilities = gaussian_filter1d(sequence.lifter_output.contacts, sigma, axis=0, mode="nearest")
    boundary_distances_s = np.minimum(times - times[0], times[-1] - times)
    exponents = 0.5 + 0.5 * smoothstep(boundary_distances_s / CONTACT_BOUNDARY_MARGIN_S)  # a square root at the ends
    probabilities **= exponents[:, None]
    for side_index, side in enumerate(("LEFT", "RIGHT")):
        for action, probability in (("PLANT", 1), ("LIFT", 0)):
            is_corrected = compute_correction_mask(corrections, f"{action}_{side}", times)
            probabilities[is_corrected, 2 * side_index : 2 * side_index + 2] = probability
    return probabilities


class _TrajectorySolver:
    """Solves a sequence's root trajectory: on construction without a ground, to find the footsteps, then with one."""

    def __init__(
        self,
        sequence: PoseSequence,
        skeleton: Skeleton,
        world_rotations: Array,
        contact_probabilities: Array,
        to_world: Array,
        smoothing: float,
    ) -> None:
        """`to_world` converts the axes of the lifter's output and of `world_rotations` to Z-up world axes."""
        self.sequence, self._skeleton, self._to_world, self._smoothing = sequence, skeleton, to_world, smoothing
        occlusion_weights = compute_leg_occlusion_weights(sequence.lifter_input)
        world_rotations = blend_to_standing_legs(quat.multiply(to_world, world_rotations), occlusion_weights)
        self._local_rotations = clamp_to_joint_limits(to_local_rotations(world_rotations))
        joint_offsets, _ = skeleton.compute_world_transforms(np.zeros((len(sequence.times), 3)), self._local_rotations)
        mass_offsets = joint_offsets[:, [JOINT[name] for name in _MASS_FRACTIONS]]
        self._measurements = measurements = TrajectoryMeasurements(
            root=quat.rotate(to_world, sequence.lifter_output.root),
            confidence=sequence.confidence,
            velocity=quat.rotate(to_world, sequence.lifter_output.velocity),
            sole_offsets=joint_offsets[:, CONTACT_JOINTS] - skeleton.rest[CONTACT_JOINTS] * (0, 0, 1),
            contacts=np.maximum(contact_probabilities, occlusion_weights[:, None]),
            center_of_mass_offsets=np.array([*_MASS_FRACTIONS.values()]) @ mass_offsets,
            leg_occlusion_weights=occlusion_weights,
        )
        min_contact_length = MIN_CONTACT_DURATION_S * LIFTER_FRAME_RATE
        self._contacts = remove_short_runs(measurements.contacts > 0.5, min_contact_length, keeps_end_runs=True)
        self._camera_positions = estimate_camera_translation(measurements)

        root = solve_root_trajectory(measurements, self._camera_positions, None, smoothing)
        sole_positions = root[:, None] + measurements.sole_offsets
        unexplained_heights = root[:, 2] - measurements.velocity[:, 2].cumsum() / LIFTER_FRAME_RATE
        self.footsteps = find_footsteps(sole_positions, self._contacts, unexplained_heights)
        palms = root[:, None] + joint_offsets[:, get_joint_pair("Hand")] - (0, 0, WRIST_HEIGHT_M)
        support_runs = find_true_runs(sequence.hand_support.mask)
        self.palm_positions = np.reshape([palms[start:stop].mean(axis=0) for start, stop in support_runs], (-1, 3))
        self.min_sole_height = _find_min_sole_height(sole_positions[..., 2], root[:, 2], measurements.confidence)

    def correct_camera_height(self, levels: Array) -> None:
        """Attribute to camera motion the part of each footstep's offset from `levels` beyond LEVEL_TOLERANCE_M."""
        if not len(levels):
            return
        residuals = self.footsteps.positions[:, 2] - levels
        excess_residuals = residuals - residuals.clip(-LEVEL_TOLERANCE_M, LEVEL_TOLERANCE_M)
        center_frames = self.footsteps.frame_ranges.mean(axis=1)
        order = np.argsort(center_frames)
        corrections = np.interp(np.arange(len(self._camera_positions)), center_frames[order], excess_residuals[order])
        self._camera_positions[:, 2] -= gaussian_filter1d(corrections, CAMERA_HEIGHT_SIGMA_S * LIFTER_FRAME_RATE)

    def solve_motion(
        self, finger_rotations: Array, ground_heights: Array, camera_height: float, intrinsics: Camera, gravity: float
    ) -> Motion:
        """Solve on `ground_heights` [frame_count, 2], which are relative to the camera, then add `camera_height`."""
        camera_offset = np.array([0, 0, camera_height])
        root = camera_offset + solve_root_trajectory(
            self._measurements, self._camera_positions, ground_heights.repeat(2, axis=1), self._smoothing, gravity
        )
        static_weights = compute_joint_static_weights(self.sequence.static_weights)[:, :1] * min(self._smoothing, 1)
        to_blender_camera = quat.from_axis_angle((1, 0, 0), np.pi)
        camera_rotations = quat.multiply(
            quat.multiply(self._to_world, self.sequence.camera_rotations), to_blender_camera
        )
        return Motion(
            skeleton=self._skeleton,
            rate=LIFTER_FRAME_RATE,
            root=smooth_static_joints(root[:, None], static_weights)[:, 0],
            rotations=np.concatenate([self._local_rotations, finger_rotations], axis=1),
            contacts=self._contacts & (self._measurements.leg_occlusion_weights < 0.5)[:, None],
            confidence=self._measurements.confidence,
            camera=replace(intrinsics, position=self._camera_positions + camera_offset, rotation=camera_rotations),
        )


def _find_min_sole_height(sole_heights: Array, hip_heights: Array, confidence: Array) -> float:
    """Return the minimum of `sole_heights` [frame_count, 4] over the reliable frames."""
    is_reliable = confidence >= confidence.max() / 2
    # Motion blur cannot put the hips below the lowest confident sole, so such a frame shows a real descent.
    is_reliable |= (confidence > MIN_HIP_HEIGHT_CONFIDENCE) & (hip_heights < sole_heights[is_reliable].min())
    return float(sole_heights[is_reliable].min())

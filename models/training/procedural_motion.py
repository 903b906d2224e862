"""Motion from keyframed targets: the positions of the hips, wrists and ankles, and the rotation of the trunk."""

from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from ...core.arrays import Array, compute_norms, normalize_vectors
from ...core.labels.body_measurements import STANDARD_SKELETON
from ...core.motion import Motion
from ...core.motion import quaternions as quat
from ...core.motion.foot_contacts import detect_foot_contacts
from ...core.motion.skeleton import BODY_JOINT_COUNT, JOINT, SIDES, to_local_rotations

UP_AXIS = (0, 0, 1)
SIDE_AXIS_SIGNS = (np.array([1, -1, 1]), np.array([-1, -1, 1]))  # per side: (outward, forward, up) to rest pose axes
MIN_KEYFRAME_INTERVAL_S = 0.01
INITIAL_KEYFRAME_TIME_S = -9.0  # earlier than any keyframe, so that every track is defined from here on
PLANTED_ANKLE_MAX_HEIGHT_M = 0.2  # above it, the knee points upward and the foot follows the shin
MIN_LIMB_EXTENSION_M = 0.12
MAX_LIMB_EXTENSION_FRACTION = 0.998  # a fully straight limb has no hinge axis
_TRUNK_JOINTS = [JOINT[name] for name in ("Hips", "Spine", "Spine1", "Spine2")]


class KeyframeTracks:
    """Named tracks of keyframes.

    "heading": yaw in radians. "twist": the yaws of the pelvis and the chest relative to it. "lean": the trunk's forward
    and leftward tilt in radians. "hips", "LeftAnkle" and "RightAnkle": world positions in metres.
    "LeftArm" and "RightArm": the wrist's offset from the shoulder, then the elbow's pole vector, both as
    (outward, forward, up) relative to the heading.
    """

    def __init__(self) -> None:
        self._keyframes: defaultdict[str, list[tuple[float, Array]]] = defaultdict(list)

    def get_last_value(self, track_name: str) -> Array:
        return self._keyframes[track_name][-1][1]

    def add_transition(self, track_name: str, start_s: float, duration_s: float, *values: ArrayLike) -> None:
        """Hold the last value until `start_s`, then pass through `values` at equal intervals over `duration_s`.

        The first transition of a track only sets its value.
        """
        keyframes = self._keyframes[track_name]
        if keyframes:
            last_time_s, last_value = keyframes[-1]
            start_s = max(start_s, last_time_s + MIN_KEYFRAME_INTERVAL_S)
            keyframes.append((start_s, last_value))
        for number, value in enumerate(values, 1):
            keyframes.append((start_s + duration_s * number / len(values), np.array(value, float)))

    def to_motion(self, duration_s: float, frame_rate: float) -> Motion:
        """Interpolate the tracks from time 0, and solve the limbs on the standard skeleton."""
        times = np.arange(0, duration_s, 1 / frame_rate)
        tracks = {name: self._sample_track(name, times) for name in self._keyframes}
        heading_rotations = quat.from_axis_angle(UP_AXIS, tracks["heading"])
        world_rotations = np.repeat(heading_rotations[:, None], BODY_JOINT_COUNT, axis=1)
        chest_weights = np.linspace(0, 1, len(_TRUNK_JOINTS))
        twist_angles = tracks["twist"][:, :1] * (1 - chest_weights) + tracks["twist"][:, 1:] * chest_weights
        twists = quat.from_axis_angle(UP_AXIS, twist_angles)
        lean_vectors = np.pad(tracks["lean"], ((0, 0), (0, 1)))[:, None]
        leans = quat.from_rotvec(lean_vectors * (0.6 + 0.6 * chest_weights[:, None]))  # the chest leans twice as far
        world_rotations[:, _TRUNK_JOINTS] = quat.multiply(heading_rotations[:, None], quat.multiply(leans, twists))
        pelvis_yaws = quat.multiply(heading_rotations, twists[:, 0])
        for side, axis_signs in zip(SIDES, SIDE_AXIS_SIGNS, strict=True):
            world_rotations[:, JOINT[side + "Shoulder"]] = world_rotations[:, JOINT["Spine2"]]
            wrist_offsets, elbow_poles = (
                quat.rotate(heading_rotations, vectors * axis_signs) for vectors in np.split(tracks[side + "Arm"], 2, 1)
            )
            _solve_limb(world_rotations, JOINT[side + "Arm"], wrist_offsets, elbow_poles, np.array([0, 1, 0]))
            knee_poles = quat.rotate(pelvis_yaws, axis_signs * np.array([0.3, 1, 0]))
            _solve_leg(world_rotations, side, tracks["hips"], tracks[side + "Ankle"], knee_poles, pelvis_yaws)
        local_rotations = to_local_rotations(world_rotations)
        positions = STANDARD_SKELETON.compute_world_transforms(tracks["hips"], local_rotations)[0]
        contacts = detect_foot_contacts(positions, frame_rate, STANDARD_SKELETON.leg_length)
        return Motion(STANDARD_SKELETON, frame_rate, tracks["hips"], local_rotations, contacts, np.ones(len(times)))

    def _sample_track(self, track_name: str, times: Array) -> Array:
        keyframes = self._keyframes[track_name]
        keyframe_times, keyframe_values = zip((INITIAL_KEYFRAME_TIME_S, keyframes[0][1]), *keyframes, strict=True)
        clamped_times, values = np.minimum(times, keyframe_times[-1]), np.array(keyframe_values)
        samples = PchipInterpolator(keyframe_times, values)(clamped_times)
        if track_name.endswith("Arm"):  # interpolating the extension separately makes the wrist follow an arc
            extensions = PchipInterpolator(keyframe_times, compute_norms(values[:, :3]))(clamped_times)
            samples[:, :3] = normalize_vectors(samples[:, :3]) * extensions[:, None]
        return samples


def _solve_leg(
    world_rotations: Array, side: str, root_positions: Array, ankle_positions: Array, poles: Array, pelvis_yaws: Array
) -> None:
    """Set one leg in `world_rotations`. `poles` and `pelvis_yaws` orient its knee and foot while it is planted."""
    hip_index = JOINT[side + "UpLeg"]
    hip_offsets = quat.rotate(world_rotations[:, 0], STANDARD_SKELETON.offsets[hip_index])
    ankle_offsets = ankle_positions - root_positions - hip_offsets
    elevations_m = np.maximum(ankle_positions[:, 2:] - PLANTED_ANKLE_MAX_HEIGHT_M, 0)
    _solve_limb(world_rotations, hip_index, ankle_offsets, poles + 3 * elevations_m * UP_AXIS, np.array([0, -1, 0]))
    shin_weights = np.minimum(4 * elevations_m[:, 0], 1)
    foot_rotations = quat.slerp(pelvis_yaws, world_rotations[:, JOINT[side + "Leg"]], shin_weights)
    world_rotations[:, [JOINT[side + "Foot"], JOINT[side + "ToeBase"]]] = foot_rotations[:, None]


def _solve_limb(world_rotations: Array, base_index: int, target_offsets: Array, poles: Array, rest_pole: Array) -> None:
    """Two-bone IK, in place, for joint `base_index` and the two after it.

    The end joint reaches `target_offsets` [frame_count, 3] from the base, and the middle joint points toward `poles`.
    The shipped models' training data depends on this solver, which differs slightly from the one in `core.motion`.
    """
    upper_length, lower_length = compute_norms(STANDARD_SKELETON.offsets[base_index + 1 : base_index + 3])
    max_extension = MAX_LIMB_EXTENSION_FRACTION * (upper_length + lower_length)
    extensions = compute_norms(target_offsets).clip(MIN_LIMB_EXTENSION_M, max_extension)[:, None]
    directions = normalize_vectors(target_offsets)
    hinge_axes = normalize_vectors(np.cross(directions, poles))
    axial_distances = (extensions**2 + upper_length**2 - lower_length**2) / (2 * extensions)
    radial_distances = np.sqrt(upper_length**2 - axial_distances**2)
    middle_offsets = directions * axial_distances + np.cross(hinge_axes, directions) * radial_distances
    rest_direction = normalize_vectors(STANDARD_SKELETON.offsets[base_index + 1])
    rest_basis = np.array([rest_direction, np.cross(rest_direction, rest_pole), rest_pole])
    for joint_indices, bone_directions in (
        ([base_index], normalize_vectors(middle_offsets)),
        ([base_index + 1, base_index + 2], normalize_vectors(directions * extensions - middle_offsets)),
    ):
        bases = np.stack([bone_directions, hinge_axes, np.cross(hinge_axes, bone_directions)], axis=-1)
        world_rotations[:, joint_indices] = quat.from_matrix(bases @ rest_basis)[:, None]

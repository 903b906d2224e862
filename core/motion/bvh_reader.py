"""BVH import of a humanoid as a `Motion`, for any bone names, length unit, up axis, channel order and zero pose."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors
from ..errors import PiyingError
from . import quaternions as quat
from .bvh_parser import BvhNode, parse_bvh
from .humanoid.binding import bind_rig
from .humanoid.geometry import compute_pair_midpoint
from .humanoid.mapping import (
    REQUIRED_JOINTS,
    BoneMap,
    complete_bone_map,
    detect_bone_map,
    is_complete_bone_map,
    validate_bone_map,
)
from .humanoid.motion_extraction import extract_motion, is_standing_pose
from .humanoid.rig import Rig
from .humanoid.trajectory import BoneTrajectories, BoneTrajectory
from .motion import Motion
from .skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair

CALIBRATION_JUMP_DEG = 40  # a larger joint rotation between frames 0 and 1 marks frame 0 as a calibration pose
CALIBRATION_JUMP_RATIO = 4  # provided that it is this many times the rotation between frames 1 and 2
MAX_RELATIVE_FRACTION = 0.5  # position channels under this fraction of a joint's OFFSET are added to it
MAX_NOISE_FRACTION = 0.01  # the same for the hips and their ancestors, whose absolute position may be near the floor
FLOOR_RANGE_LEGS = (-0.08, 0.25)  # height of the lowest joint of a body on the floor, in leg lengths
MIN_HIP_HEIGHT_LEGS = 0.05  # the hips are above this even in a lying pose
MIN_AXIS_COSINE = 0.7  # between the feet-to-head direction and an axis with which it is aligned
MIN_TRAVEL_LEGS = 1  # a body must move this far along an axis for that axis to count as horizontal
MIN_TRAVEL_RATIO = 4  # and this many times as far as along the other candidate axis
MAX_LISTED_PERFORMER_COUNT = 20  # in a message
SAMPLED_FRAME_COUNT = 100  # enough to detect the file's conventions
SKIPPED_ROOTS_WARNING = "{} also has skeletons that are not humanoid, which are not read: {}."
_Y_UP_TO_Z_UP = np.array([np.sqrt(0.5), 0, 0, np.sqrt(0.5)])


@dataclass(frozen=True, eq=False)
class _Performer:
    """One skeleton of a file."""

    name: str  # of its top joint
    nodes: list[BvhNode]
    rig: Rig  # interpreted as Y up until `_is_z_up` has been evaluated
    bone_map: BoneMap

    @property
    def bone_indices(self) -> dict[int, int]:
        """Bone indices by joint index."""
        return {JOINT[joint]: self.rig.bone_indices[bone] for joint, bone in self.bone_map.items() if joint in JOINT}


def read_bvh(path: Path, *, bone_map: BoneMap | None = None, person: int | None = None) -> Motion:
    """`bone_map` names the file's bone for each joint; detection completes a partial one.

    `person` selects one of several skeletons, by its number from 1.
    """
    nodes, values, frame_rate = parse_bvh(path)
    performer = _select_performer(_find_performers(nodes, values, path.name), bone_map or {}, person, path.name)
    relative_bones = _find_relative_bones(performer, values)
    if _is_z_up(performer, values, relative_bones):
        performer = replace(performer, rig=_build_rig(performer.nodes, path.name, quat.identity()))
    binding = bind_rig(performer.rig, performer.bone_map)
    if _has_relative_root(performer, values[: round(frame_rate)], relative_bones):
        relative_bones |= set(performer.rig.get_ancestor_chain(performer.bone_indices[JOINT["Hips"]]))
    bones = [performer.rig.bone_indices[bone] for bone in performer.bone_map.values()]
    trajectories = _compute_trajectories(performer.rig, performer.nodes, values, bones, relative_bones)
    return _replace_calibration_frame(extract_motion(binding, trajectories, frame_rate))


def _find_performers(nodes: list[BvhNode], values: Array, file_name: str) -> list[_Performer]:
    """Return one performer for each ROOT, or for each humanoid if a ROOT groups several."""
    rig = _build_rig(nodes, file_name, _Y_UP_TO_Z_UP)

    def extract_performer(top_bone: int) -> _Performer:
        bones = sorted([*rig.get_ancestor_chain(top_bone), *rig.get_descendants(top_bone)])
        indices = {-1: -1} | {bone: index for index, bone in enumerate(bones)}
        subtree = [replace(nodes[bone], parent_index=indices[nodes[bone].parent_index]) for bone in bones]
        subtree_rig = _build_rig(subtree, file_name, _Y_UP_TO_Z_UP)
        return _Performer(nodes[top_bone].name, subtree, subtree_rig, _detect_bone_map(subtree_rig, subtree, values))

    performers = []
    for root in rig.children[-1]:
        branching_bone = root
        while len(rig.children[branching_bone]) == 1:
            branching_bone = rig.children[branching_bone][0]
        branches = [
            child
            for child in rig.children[branching_bone]
            if len(rig.get_descendants(child)) + 1 >= len(REQUIRED_JOINTS)
        ]
        members = [extract_performer(branch) for branch in branches] if len(branches) > 1 else []
        members = [member for member in members if is_complete_bone_map(member.bone_map)]
        performers += members if len(members) > 1 else [extract_performer(root)]
    return performers


def _select_performer(
    performers: list[_Performer], bone_map: BoneMap, person: int | None, file_name: str
) -> _Performer:
    performers_by_number = {
        number: replace(performer, bone_map=complete_bone_map(bone_map, performer.bone_map))
        for number, performer in enumerate(performers, 1)
    }

    def format_performers(numbers: list[int]) -> str:
        return ", ".join(
            f"{number} ({performers_by_number[number].name})" for number in numbers[:MAX_LISTED_PERFORMER_COUNT]
        )

    if person is not None and person not in performers_by_number:
        raise PiyingError(f"{file_name} has no person {person}, only {format_performers(list(performers_by_number))}.")
    if person is None:
        humanoid_numbers = [
            number
            for number, performer in performers_by_number.items()
            if is_complete_bone_map(performer.bone_map) and set(bone_map.values()) <= set(performer.rig.bone_names)
        ]
        if len(humanoid_numbers) > 1:
            choices = format_performers(humanoid_numbers)
            raise PiyingError(
                f"{file_name} holds {len(humanoid_numbers)} people: choose one of {choices} in Person (--person)."
            )
        person = (
            humanoid_numbers[0]
            if humanoid_numbers
            else max(performers_by_number, key=lambda number: len(performers_by_number[number].nodes))
        )
        if (
            humanoid_numbers
            and not bone_map
            and (skipped_numbers := [number for number in performers_by_number if number != person])
        ):
            logging.getLogger(__name__).warning(
                SKIPPED_ROOTS_WARNING.format(file_name, format_performers(skipped_numbers))
            )
    validate_bone_map(performers_by_number[person].rig, performers_by_number[person].bone_map)
    return performers_by_number[person]


def _build_rig(nodes: list[BvhNode], file_name: str, orientation: Array) -> Rig:
    heads, tails = np.zeros((2, len(nodes), 3))
    for bone, node in enumerate(nodes):
        heads[bone] = node.offset + (heads[node.parent_index] if node.parent_index >= 0 else 0)
        tails[bone] = heads[bone] + node.end_site_offset
        if node.parent_index >= 0 and not nodes[node.parent_index].end_site_offset.any():
            tails[node.parent_index] = heads[bone]
    names = [node.name for node in nodes]
    unique_names = tuple(name if name not in names[:bone] else f"{name}.{bone}" for bone, name in enumerate(names))
    return Rig(
        name=file_name,
        bone_names=unique_names,
        parents=tuple(node.parent_index for node in nodes),
        heads=quat.rotate(orientation, heads),
        tails=quat.rotate(orientation, tails),
        is_deforming=np.ones(len(nodes), bool),
        origin=np.zeros(3),
        orientation=orientation,
    )


def _get_position_columns(node: BvhNode) -> dict[int, int]:
    """Return the column index of each position channel, by axis index."""
    return {"xyz".index(name[0]): column for name, column in node.channel_columns.items() if name[1:] == "position"}


def _has_small_positions(node: BvhNode, values: Array, max_fraction: float) -> bool:
    """Whether the position channels are too small to replace the OFFSET, and so are relative to it."""
    columns = _get_position_columns(node)
    positions = _sample_frames(values)[:, list(columns.values())]
    return bool(np.median(compute_norms(positions)) <= max_fraction * compute_norms(node.offset[list(columns)]))


def _find_relative_bones(performer: _Performer, values: Array) -> set[int]:
    """Find the non-root bones whose position channels add to their OFFSET. The format does not specify it."""
    hips_ancestors = performer.rig.get_ancestor_chain(performer.bone_indices[JOINT["Hips"]])
    return {
        bone
        for bone, node in enumerate(performer.nodes)
        if node.parent_index >= 0
        and _has_small_positions(node, values, MAX_NOISE_FRACTION if bone in hips_ancestors else MAX_RELATIVE_FRACTION)
    }


def _sample_frames(values: Array) -> Array:
    return values[:: len(values) // SAMPLED_FRAME_COUNT + 1]


def _compute_trajectories(
    rig: Rig, nodes: list[BvhNode], values: Array, bones: list[int], relative_bones: set[int]
) -> BoneTrajectories:
    trajectories = {-1: BoneTrajectory(np.zeros((len(values), 3)), quat.identity(len(values)))}
    directions = dict(zip("xyz", quat.to_matrix(rig.orientation).T, strict=True))
    for bone in rig.include_ancestors(bones):
        node = nodes[bone]
        offset, parent = np.tile(node.offset, (len(values), 1)), trajectories[node.parent_index]
        for axis, column in _get_position_columns(node).items():
            offset[:, axis] = values[:, column] + (node.offset[axis] if bone in relative_bones else 0)
        rotation = parent.rotations
        for name, column in node.channel_columns.items():
            if name[1:] == "rotation":
                half_angles = np.radians(values[:, column, None]) / 2
                channel_rotation = np.hstack([np.sin(half_angles) * directions[name[0]], np.cos(half_angles)])
                rotation = quat.multiply(rotation, channel_rotation)
        trajectories[bone] = BoneTrajectory(
            parent.apply_offset(quat.rotate(rig.orientation, offset)).positions, rotation
        )
    return trajectories


def _detect_bone_map(rig: Rig, nodes: list[BvhNode], values: Array) -> BoneMap:
    """Use the zero pose, or frame 0 if that maps more joints: the zero pose may not resemble a body."""
    bones = list(range(len(nodes)))
    relative_bones = {bone for bone in bones if _has_small_positions(nodes[bone], values[:1], MAX_RELATIVE_FRACTION)}
    first_pose = _compute_trajectories(rig, nodes, values[:1], bones, relative_bones)
    heads = np.concatenate([first_pose[bone].positions for bone in bones])
    rotations = np.concatenate([first_pose[bone].rotations for bone in bones])
    tails = heads + quat.rotate(rotations, rig.tails - rig.heads)
    return max(detect_bone_map(rig), detect_bone_map(replace(rig, heads=heads, tails=tails)), key=len)


def _sample_positions(performer: _Performer, values: Array, relative_bones: set[int]) -> dict[int, Array]:
    """Return positions [sampled_frame_count, 3] by joint index, in leg lengths."""
    bones = performer.bone_indices
    trajectories = _compute_trajectories(
        performer.rig, performer.nodes, _sample_frames(values), [*bones.values()], relative_bones
    )
    positions = {joint: trajectories[bone].positions for joint, bone in bones.items()}
    left_leg = np.array([positions[get_joint_pair(name)[0]] for name in ("UpLeg", "Leg", "Foot")])
    leg_length = max(float(np.median(compute_norms(np.diff(left_leg, axis=0)).sum(axis=0))), 1e-12)
    return {joint: position / leg_length for joint, position in positions.items()}


def _is_on_floor(positions: dict[int, Array], up: Array) -> bool:
    """Whether the body rests, in most frames, on the plane through the origin whose normal is `up`."""
    min_heights = np.min([position @ up for position in positions.values()], axis=0)
    is_in_range = (min_heights > FLOOR_RANGE_LEGS[0]) & (min_heights < FLOOR_RANGE_LEGS[1])
    return bool(np.mean(is_in_range & (compute_pair_midpoint(positions, "UpLeg") @ up > MIN_HIP_HEIGHT_LEGS)) > 0.5)


def _has_relative_root(performer: _Performer, values: Array, relative_bones: set[int]) -> bool:
    """Whether the body is on the floor in the frames of `values` only if the root's positions add to its OFFSET."""
    hips_ancestors = set(performer.rig.get_ancestor_chain(performer.bone_indices[JOINT["Hips"]]))
    up = np.array([0.0, 0, 1])
    is_on_floor_if_absolute, is_on_floor_if_relative = (
        _is_on_floor(_sample_positions(performer, values, bones), up)
        for bones in (relative_bones, relative_bones | hips_ancestors)
    )
    return is_on_floor_if_relative and not is_on_floor_if_absolute


def _is_z_up(performer: _Performer, values: Array, relative_bones: set[int]) -> bool:
    """Y up is the convention. Blender writes Z up, and some converters rotate the motion but not the rest pose."""
    y_axis, z_axis = quat.to_matrix(performer.rig.orientation).T[1:]
    positions = _sample_positions(performer, values, relative_bones)
    body_direction = normalize_vectors(positions[JOINT["Head"]] - compute_pair_midpoint(positions, "Foot")).mean(axis=0)
    rest_positions = {joint: performer.rig.heads[bone] for joint, bone in performer.bone_indices.items()}
    is_along_y, is_along_z = (bool(body_direction @ axis > MIN_AXIS_COSINE) for axis in (y_axis, z_axis))
    if not is_standing_pose(rest_positions):
        return is_along_z
    is_rest_z_up = bool(
        normalize_vectors(rest_positions[JOINT["Head"]] - compute_pair_midpoint(rest_positions, "Foot")) @ z_axis
        > MIN_AXIS_COSINE
    )
    if not (is_along_y if is_rest_z_up else is_along_z):
        return is_rest_z_up
    # The body either stands along the other axis or lies down. Decide by floor contact, or else by root motion.
    has_y_floor, has_z_floor = _is_on_floor(positions, y_axis), _is_on_floor(positions, z_axis)
    if has_y_floor or has_z_floor:
        return has_z_floor and (is_rest_z_up or not has_y_floor)
    y_range, z_range = (np.ptp(compute_pair_midpoint(positions, "UpLeg") @ axis) for axis in (y_axis, z_axis))
    return bool(is_along_z and y_range > max(MIN_TRAVEL_LEGS, MIN_TRAVEL_RATIO * z_range))


def _replace_calibration_frame(motion: Motion) -> Motion:
    """Overwrite an initial T-pose frame, which many files have, with frame 1. The frame count is preserved."""
    if motion.frames < 3:
        return motion
    body_rotations = motion.rotations[:3, :BODY_JOINT_COUNT]
    first_step_deg, second_step_deg = np.degrees(quat.compute_angle(body_rotations[:2], body_rotations[1:])).max(axis=1)
    if first_step_deg > max(CALIBRATION_JUMP_DEG, CALIBRATION_JUMP_RATIO * second_step_deg):
        motion.root[0], motion.rotations[0], motion.contacts[0] = motion.root[1], motion.rotations[1], False
    return motion

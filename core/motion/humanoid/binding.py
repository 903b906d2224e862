"""Bind a mapped armature to the standard skeleton: its proportions, rest rotations and floor."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, compute_norms
from ...errors import PiyingError
from .. import quaternions as quat
from ..skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES, JOINT_PARENTS, Skeleton, get_joint_pair
from .geometry import STANDARD_SKELETON, TAIL_JOINTS, UP, compute_pair_midpoint
from .mapping import ARM_JOINTS, COINCIDENCE_TOLERANCE, LEG_JOINTS, ROOT_JOINT, BoneMap, validate_bone_map
from .rest_pose import estimate_body_rotation, estimate_rest_rotations
from .rig import Rig

ANKLE_HEIGHT_RANGE_LEGS = (0.02, 0.35)  # an origin this far below the ankles, in leg lengths, is on the floor
MAX_ORIGIN_DISTANCE_LEGS = 2  # a rest pose further from the origin relies on its pose to be positioned
MIN_BONE_LENGTH_LEGS = 1e-3  # Blender deletes a bone of zero length


@dataclass(frozen=True, eq=False)
class Binding:
    """The correspondence between `rig` and the standard skeleton."""

    rig: Rig
    joint_bones: dict[int, int]  # bone indices by joint index, in joint order
    root_bone: int | None
    skeleton: Skeleton  # the character's proportions in the T-pose, with all of `JOINT_NAMES`
    rest_rotations: Array  # [joints, 4]: from the T-pose to the armature's rest pose, in world axes
    ground_position: Array  # [3]: the point of the floor below the hips in the rest pose
    is_origin_on_floor: bool

    @property
    def body_skeleton(self) -> Skeleton:
        """`skeleton` without the fingers."""
        return Skeleton(self.skeleton.rest[:BODY_JOINT_COUNT], self.skeleton.tips[:BODY_JOINT_COUNT])

    def find_mapped_ancestor(self, joint: int) -> int:
        """The nearest ancestor of `joint` that has a bone, or -1."""
        parent = JOINT_PARENTS[joint]
        return parent if parent in self.joint_bones or parent < 0 else self.find_mapped_ancestor(parent)


def bind_rig(rig: Rig, bone_map: BoneMap) -> Binding:
    """Raises `PiyingError` if `bone_map` is invalid, or maps the two ends of a limb bone to the same position."""
    validate_bone_map(rig, bone_map)
    joint_bones = {JOINT[name]: rig.bone_indices[bone_map[name]] for name in JOINT_NAMES if name in bone_map}
    positions = {joint: rig.heads[bone] for joint, bone in joint_bones.items()}
    _validate_limb_lengths(rig, bone_map, positions)
    leg_joints = get_joint_pair("Leg") + get_joint_pair("Foot")
    leg_length = (
        float(sum(compute_norms(positions[joint] - positions[JOINT_PARENTS[joint]]) for joint in leg_joints)) / 2
    )

    body_rotation = estimate_body_rotation(rig, positions)
    up = quat.rotate(body_rotation, UP)
    ankles_above_origin = float((compute_pair_midpoint(positions, "Foot") - rig.origin) @ up)
    is_origin_on_floor = bool(
        ANKLE_HEIGHT_RANGE_LEGS[0] < ankles_above_origin / leg_length < ANKLE_HEIGHT_RANGE_LEGS[1]
    )
    rest_rotations = estimate_rest_rotations(rig, joint_bones, body_rotation, is_origin_on_floor)

    heads, tips = _compute_t_pose(rest_rotations, positions, leg_length)
    foot_joints = get_joint_pair("Foot") + get_joint_pair("ToeBase")
    standard_foot_heights = STANDARD_SKELETON.rest[foot_joints, 2] * leg_length / STANDARD_SKELETON.leg_length
    sole_z = (heads[foot_joints, 2] - standard_foot_heights).min()
    ankle_z = heads[get_joint_pair("Foot"), 2].mean()
    ankle_height = ankles_above_origin if is_origin_on_floor else ankle_z - sole_z
    floor_offset = (ankle_height - ankle_z) * UP
    skeleton = Skeleton(heads + floor_offset, tips + floor_offset)

    hips_position = positions[JOINT["Hips"]]
    ground_position = hips_position - up * ((hips_position - rig.origin) @ up - ankles_above_origin + ankle_height)
    if compute_norms(ground_position - rig.origin) > MAX_ORIGIN_DISTANCE_LEGS * leg_length:
        ground_position = rig.origin
    root_bone = rig.bone_indices[bone_map[ROOT_JOINT]] if ROOT_JOINT in bone_map else None
    return Binding(rig, joint_bones, root_bone, skeleton, rest_rotations, ground_position, is_origin_on_floor)


def _validate_limb_lengths(rig: Rig, bone_map: BoneMap, positions: dict[int, Array]) -> None:
    """Raise `PiyingError` if the two hip joints, or the ends of a long bone, coincide."""
    tolerance = COINCIDENCE_TOLERANCE * np.ptp(list(positions.values()), axis=0).max()
    long_bones = [
        [joint, TAIL_JOINTS[joint]] for name in (*LEG_JOINTS[:2], *ARM_JOINTS[:2]) for joint in get_joint_pair(name)
    ]
    for first_joint, second_joint in [get_joint_pair("UpLeg"), *long_bones]:
        if compute_norms(positions[first_joint] - positions[second_joint]) <= tolerance:
            first_name, second_name = bone_map[JOINT_NAMES[first_joint]], bone_map[JOINT_NAMES[second_joint]]
            raise PiyingError(f"{rig.name} has {first_name} and {second_name} at the same position.")


def _compute_t_pose(rest_rotations: Array, positions: dict[int, Array], leg_length: float) -> tuple[Array, Array]:
    """The heads and tips [joints, 3] in the T-pose, relative to the hips. Unmapped joints get estimated positions."""
    standard = STANDARD_SKELETON
    scale = leg_length / standard.leg_length
    positions, heads = dict(positions), np.zeros((len(JOINT_NAMES), 3))
    for joint, parent in enumerate(JOINT_PARENTS[1:], 1):
        if joint not in positions:
            descendant = TAIL_JOINTS.get(joint)
            while descendant is not None and descendant not in positions:
                descendant = TAIL_JOINTS.get(descendant)
            if descendant is None:
                offset = quat.rotate(rest_rotations[parent], standard.offsets[joint] * scale)
            else:
                standard_distance = compute_norms(standard.rest[descendant] - standard.rest[parent])
                fraction = compute_norms(standard.offsets[joint]) / standard_distance
                offset = fraction * (positions[descendant] - positions[parent])
            positions[joint] = positions[parent] + offset
        t_pose_offset = quat.rotate(quat.invert(rest_rotations[parent]), positions[joint] - positions[parent])
        heads[joint] = heads[parent] + t_pose_offset
    tips = heads + (standard.tips - standard.rest) * scale
    for joint, tail_joint in TAIL_JOINTS.items():
        if compute_norms(heads[tail_joint] - heads[joint]) > MIN_BONE_LENGTH_LEGS * leg_length:
            tips[joint] = heads[tail_joint]
    return heads, tips

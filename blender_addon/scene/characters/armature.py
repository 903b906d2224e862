"""Reading an armature as a `Character`, and storing its bone map."""

import logging

import bpy

from ....core.format_version import check_format_version
from ....core.motion.humanoid.binding import bind_rig
from ....core.motion.humanoid.mapping import MAPPABLE_JOINTS, BoneMap, detect_bone_map
from ....core.motion.humanoid.rig import Rig
from ....core.retarget import rigify
from ....core.retarget.character import Character, ConstraintTarget
from ..stored_properties import get_stored_bone_map, is_bone_map_registered
from .kinematics import read_kinematics

BONE_MAP_VERSION = 1
MISSING_BONES_WARNING = (
    "{} no longer has the bones that were mapped to {}, so these were detected again: check the Bone Map."
)
_COPY_CONSTRAINT_TYPES = (
    bpy.types.CopyTransformsConstraint,
    bpy.types.CopyRotationConstraint,
    bpy.types.CopyLocationConstraint,
)


def read_character(armature: bpy.types.Object) -> Character:
    kinematics = read_kinematics(armature)
    mappable_rig = _get_mappable_rig(kinematics.rig)
    binding = bind_rig(mappable_rig, _resolve_bone_map(armature, kinematics.rig, mappable_rig))
    constraint_targets = _read_constraint_targets(armature, kinematics.rig)
    return Character(kinematics, binding, constraint_targets, _find_constrained_bones(armature))


def read_mappable_rig(armature: bpy.types.Object) -> Rig:
    """The bones that a bone map can refer to: all of them, or on a Rigify rig those of its metarig."""
    return _get_mappable_rig(read_kinematics(armature).rig)


def read_stored_bone_map(armature: bpy.types.Object) -> BoneMap:
    """The bone map that is stored on `armature`, with the current names of renamed bones. Empty if there is none."""
    if not is_bone_map_registered(armature) or not (stored_map := get_stored_bone_map(armature)).rows:
        return {}
    check_format_version(stored_map.version or BONE_MAP_VERSION, BONE_MAP_VERSION, f"The bone map of {armature.name}")
    return {row.name: row.find_bone_name() for row in stored_map.rows if row.bone}


def store_bone_map(armature: bpy.types.Object, bone_map: BoneMap) -> None:
    """Existing rows are reused, since a library override can insert rows but not remove them."""
    stored_map = get_stored_bone_map(armature)
    stored_map.version = BONE_MAP_VERSION
    for joint in MAPPABLE_JOINTS:
        if (row := stored_map.rows.get(joint)) is None:
            row = stored_map.rows.add()
            row.name = joint
        row.bone = bone_map.get(joint, "")


def _get_mappable_rig(rig: Rig) -> Rig:
    return rigify.extract_inner_rig(rig, rigify.ORIGINAL_PREFIX) if rigify.is_rigify(rig.bone_names) else rig


def _resolve_bone_map(armature: bpy.types.Object, rig: Rig, mappable_rig: Rig) -> BoneMap:
    """The stored map in terms of `mappable_rig`. Detection replaces only the entries whose bones no longer exist."""
    stored_map = read_stored_bone_map(armature)
    if mappable_rig is not rig:
        stored_map = rigify.convert_to_inner_bone_map(mappable_rig, stored_map)
    missing_joints = [joint for joint, bone_name in stored_map.items() if bone_name not in rig.bone_indices]
    if stored_map and not missing_joints:
        return stored_map
    valid_map = {joint: bone_name for joint, bone_name in stored_map.items() if joint not in missing_joints}
    detected_map = detect_bone_map(mappable_rig)
    if not valid_map:
        return detected_map
    logging.getLogger(__name__).warning(MISSING_BONES_WARNING.format(armature.name, ", ".join(missing_joints)))
    unused_map = {joint: bone_name for joint, bone_name in detected_map.items() if bone_name not in valid_map.values()}
    return valid_map | {joint: unused_map[joint] for joint in missing_joints if joint in unused_map}


def _read_constraint_targets(armature: bpy.types.Object, rig: Rig) -> tuple[ConstraintTarget, ...]:
    """The bones of `armature` that its IK and Copy constraints target."""
    return tuple(
        ConstraintTarget(rig.bone_indices[target_name], rig.bone_indices[pose_bone.name], role)
        for pose_bone in armature.pose.bones
        for constraint in pose_bone.constraints
        for target_object, target_name, role in _list_targets(constraint)
        if target_object == armature and target_name in rig.bone_indices
    )


def _list_targets(constraint: bpy.types.Constraint) -> list[tuple[bpy.types.Object | None, str, str]]:
    """The object, the bone name and the `ConstraintTarget` role of each target."""
    if isinstance(constraint, bpy.types.KinematicConstraint):
        return [
            (constraint.target, constraint.subtarget, "TARGET"),
            (constraint.pole_target, constraint.pole_subtarget, "POLE"),
        ]
    if isinstance(constraint, _COPY_CONSTRAINT_TYPES):
        return [(constraint.target, constraint.subtarget, "COPY")]
    return []


def _find_constrained_bones(armature: bpy.types.Object) -> frozenset[str]:
    """The names of the bones that have a constraint or a driven property."""
    drivers = list(armature.animation_data.drivers) if armature.animation_data else []
    driven_paths = {driver.data_path.rpartition(".")[0] for driver in drivers}
    return frozenset(
        pose_bone.name
        for pose_bone in armature.pose.bones
        if pose_bone.constraints or pose_bone.path_from_id() in driven_paths
    )

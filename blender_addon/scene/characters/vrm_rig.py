"""Applying a VRM's humanoid table as a bone map, and its node constraints as Blender constraints."""

import logging
import math
from collections.abc import Iterable
from typing import Any, cast

import bpy

from ....core.motion.humanoid.mapping import REQUIRED_JOINTS, ROOT_JOINT, detect_bone_map
from ....core.retarget.vrm import NODE_INDEX_KEY, NodeConstraint, VrmRig
from ..stored_properties import is_bone_map_registered
from .armature import read_mappable_rig, store_bone_map

Node = bpy.types.PoseBone | bpy.types.Object

_logger = logging.getLogger(__name__)


def apply_vrm_rig(vrm: VrmRig, imported_objects: Iterable[bpy.types.Object]) -> None:
    """`imported_objects` come from a file written by `copy_with_node_indices`."""
    nodes = _pop_node_indices(imported_objects)
    _add_constraints(vrm, nodes)
    _store_humanoid_table(vrm, nodes)


def _pop_node_indices(objects: Iterable[bpy.types.Object]) -> dict[int, Node]:
    """The objects and pose bones by glTF node index. Removes the custom property that holds the index."""
    nodes = {}
    for imported_object in objects:
        pose_bones = list(imported_object.pose.bones) if imported_object.pose else []
        for pose_bone in pose_bones:
            pose_bone.bone.pop(NODE_INDEX_KEY, None)
        object_nodes: list[Node] = [imported_object, *pose_bones]
        for node in object_nodes:
            if (node_index := node.pop(NODE_INDEX_KEY, None)) is not None:
                nodes[node_index] = node
    return nodes


def _store_humanoid_table(vrm: VrmRig, nodes: dict[int, Node]) -> None:
    """Does nothing if a required joint is not a bone."""
    bones = {
        joint: node
        for joint, node_index in vrm.joint_nodes.items()
        if isinstance(node := nodes.get(node_index), bpy.types.PoseBone)
    }
    if not bones.keys() >= set(REQUIRED_JOINTS):
        return
    armature = cast(bpy.types.Object, bones["Hips"].id_data)
    if is_bone_map_registered(armature):
        bone_map = {joint: bone.name for joint, bone in bones.items() if bone.id_data == armature}
        root_name = detect_bone_map(read_mappable_rig(armature)).get(ROOT_JOINT)  # the table has no root
        if root_name and any(bone.name == root_name for bone in bones["Hips"].parent_recursive):
            bone_map[ROOT_JOINT] = root_name
        store_bone_map(armature, bone_map)


def _add_constraints(vrm: VrmRig, nodes: dict[int, Node]) -> None:
    """A constraint's owner must be a bone. So must its source, except that of an aim constraint."""
    skipped_names = []
    for definition in vrm.constraints:
        owner, source = nodes.get(definition.node_index), nodes.get(definition.source_index)
        is_source_supported = isinstance(source, bpy.types.PoseBone) or definition.kind == "aim"
        if isinstance(owner, bpy.types.PoseBone) and source and is_source_supported:
            _add_constraint(owner, source, definition)
        elif owner:
            skipped_names.append(owner.name)
    if skipped_names:
        _logger.warning(f"The VRM constraints of {', '.join(skipped_names)} are skipped: their nodes are not bones.")


def _add_constraint(owner: bpy.types.PoseBone, source: Node, definition: NodeConstraint) -> None:
    """Blender's glTF importer gives each bone its node's axes, so `definition.axis` is also the bone's."""
    axis = definition.axis[-1:]
    constraint: Any  # its class depends on `definition.kind`
    if definition.kind == "aim":
        constraint = owner.constraints.new("DAMPED_TRACK")
        constraint.track_axis = f"TRACK_NEGATIVE_{axis}" if "Negative" in definition.axis else f"TRACK_{axis}"
    else:
        constraint = owner.constraints.new("TRANSFORM" if definition.kind == "roll" else "COPY_ROTATION")
    constraint.name, constraint.influence = f"VRM {definition.kind}", definition.weight
    constraint.target = source.id_data
    if isinstance(source, bpy.types.PoseBone):
        constraint.subtarget = source.name
    if definition.kind == "rotation":
        constraint.owner_space = constraint.target_space = "LOCAL"
    elif definition.kind == "roll":
        constraint.owner_space, constraint.target_space = "LOCAL", "LOCAL_OWNER_ORIENT"
        constraint.map_from = constraint.map_to = "ROTATION"
        constraint.from_rotation_mode, constraint.mix_mode_rot = f"SWING_TWIST_{axis}", "REPLACE"
        for prefix in ("from", "to"):
            setattr(constraint, f"{prefix}_min_{axis.lower()}_rot", -math.pi)
            setattr(constraint, f"{prefix}_max_{axis.lower()}_rot", math.pi)

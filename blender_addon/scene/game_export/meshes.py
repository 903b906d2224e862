"""Temporary copies of a character's meshes, skinned to the export armature."""

from contextlib import ExitStack
from typing import cast

import bpy
from mathutils import Matrix

from ....core.motion import quaternions as quat
from ....core.retarget import rigify
from ....core.retarget.character import Character
from ....core.retarget.export_rig import ExportRig
from ..accessors import get_armature_data, get_mesh_data, require
from .export_armature import ARMATURE_NAME, compose_matrix
from .modifiers import apply_modifiers
from .temporary_blocks import TEMPORARY_NAME, borrow_name


def find_weighted_bones(mesh_object: bpy.types.Object) -> set[str]:
    """The names of the vertex groups that have a positive weight on any vertex."""
    vertices = get_mesh_data(mesh_object).vertices
    group_indices = {element.group for vertex in vertices for element in vertex.groups if element.weight > 0}
    return {group.name for group in mesh_object.vertex_groups if group.index in group_indices}


def add_export_mesh(
    source: bpy.types.Object,
    armature: bpy.types.Object,
    character: Character,
    export_rig: ExportRig,
    export_armature: bpy.types.Object,
    unit_m: float,
    cleanup: ExitStack,
) -> bpy.types.Object:
    """Copy the mesh object `source`, with its other modifiers applied, into the rest pose of `export_armature`."""
    mesh = apply_modifiers(source)
    borrow_name(mesh, get_mesh_data(source).name, bpy.data.meshes, cleanup)
    mesh_object = bpy.data.objects.new(TEMPORARY_NAME, mesh)
    borrow_name(mesh_object, source.name, bpy.data.objects, cleanup)
    for slot, source_slot in zip(mesh_object.material_slots, source.material_slots, strict=False):
        slot.material = source_slot.material
    exported_names = export_rig.kinematics.rig.bone_names
    mesh_to_armature = armature.matrix_world.inverted() @ source.matrix_world
    if any(modifier.type == "ARMATURE" for modifier in source.modifiers):
        _transfer_omitted_weights(mesh_object, armature, exported_names)
    else:  # an attachment that is only parented, such as a hat, is skinned to its bone
        parent_bone = _find_parent_bone(source, armature)
        mesh_object.vertex_groups.clear()
        group = mesh_object.vertex_groups.new(name=_find_nearest_exported_ancestor(parent_bone, exported_names))
        group.add(range(len(mesh.vertices)), 1.0, "REPLACE")
        if parent_bone:
            mesh_to_armature = parent_bone.bone.matrix_local @ parent_bone.matrix.inverted_safe() @ mesh_to_armature
    for group in mesh_object.vertex_groups:
        group.name = export_rig.scale_bones.get(group.name, group.name)
    mesh_to_export = _compute_armature_to_export(armature, character, export_rig, unit_m) @ mesh_to_armature
    mesh.transform(mesh_to_export, shape_keys=True)
    if mesh_to_export.is_negative:
        mesh.flip_normals()
    mesh_object.parent = export_armature
    cast(bpy.types.ArmatureModifier, mesh_object.modifiers.new(ARMATURE_NAME, "ARMATURE")).object = export_armature
    return mesh_object


def _find_parent_bone(descendant: bpy.types.Object, armature: bpy.types.Object) -> bpy.types.PoseBone | None:
    """The bone of `armature` to which `descendant`, or one of its ancestors, is parented."""
    while descendant.parent != armature:
        descendant = require(descendant.parent)
    return armature.pose.bones.get(descendant.parent_bone) if descendant.parent_type == "BONE" else None


def _compute_armature_to_export(
    armature: bpy.types.Object, character: Character, export_rig: ExportRig, unit_m: float
) -> Matrix:
    """The matrix from the rest pose in the space of `armature` to that of `export_rig`, in units of `unit_m`."""
    rig, hips_bone = character.kinematics.rig, export_rig.source_hips_bone
    rotation_matrix = quat.to_matrix(quat.multiply(export_rig.alignment_rotation, rig.orientation))
    linear_part = rotation_matrix * character.kinematics.length_scales[hips_bone] / unit_m
    export_hips = quat.rotate(export_rig.alignment_rotation, rig.heads[hips_bone] - export_rig.source_origin) / unit_m
    local_hips = get_armature_data(armature).bones[rig.bone_names[hips_bone]].head_local[:]
    return compose_matrix(linear_part, export_hips - linear_part @ local_hips)


def _find_nearest_exported_ancestor(pose_bone: bpy.types.PoseBone | None, exported_names: tuple[str, ...]) -> str:
    """`pose_bone` or its nearest ancestor that is exported, itself or as a Rigify deform bone; else the root."""
    ancestor_chain = [pose_bone, *pose_bone.parent_recursive] if pose_bone else []
    for ancestor in ancestor_chain:
        for name in (ancestor.name, ancestor.name.replace(rigify.ORIGINAL_PREFIX, rigify.DEFORM_PREFIX, 1)):
            if name in exported_names:
                return name
    return exported_names[0]


def _transfer_omitted_weights(
    mesh_object: bpy.types.Object, armature: bpy.types.Object, exported_names: tuple[str, ...]
) -> None:
    """Remove the vertex groups of bones that are not exported. A deform bone's weights go to its exported ancestor."""
    pose_bones, groups = armature.pose.bones, mesh_object.vertex_groups
    omitted_names = [group.name for group in groups if group.name in pose_bones and group.name not in exported_names]
    target_names = {
        groups[name].index: _find_nearest_exported_ancestor(pose_bones[name], exported_names)
        for name in omitted_names
        if pose_bones[name].bone.use_deform
    }
    transfers = [
        (vertex.index, target_names[element.group], element.weight)
        for vertex in get_mesh_data(mesh_object).vertices
        for element in vertex.groups
        if element.group in target_names
    ]
    for vertex_index, target_name, weight in transfers:
        (groups.get(target_name) or groups.new(name=target_name)).add([vertex_index], weight, "ADD")
    for name in omitted_names:
        groups.remove(groups[name])

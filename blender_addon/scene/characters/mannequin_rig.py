"""The built-in armature with its mannequin mesh, and keyframing a `Motion` on it without retargeting."""

from typing import cast

import bpy
import numpy as np

from ....core.motion import Motion, Skeleton
from ....core.motion import quaternions as quat
from ....core.motion.mannequin import build_mannequin_mesh
from ..accessors import get_armature_data, get_scene
from ..animation.keyframes import (
    STATIC_VALUE_TOLERANCE,
    assign_new_action,
    get_bone_data_path,
    to_blender_quaternions,
    write_curves,
)
from ..state import edit_armature_bones, get_scene_frame_rate

MANNEQUIN_COLOR = (0.8, 0.45, 0.18, 1.0)
MIN_VERTICAL_BONE_COSINE = 0.7  # a bone within about 45 degrees of vertical has its Z axis forward; others have it up


def add_mannequin_rig(context: bpy.types.Context, skeleton: Skeleton, name: str) -> bpy.types.Object:
    """Add an armature in the rest pose of `skeleton`, and its mannequin, in a new collection. Returns the armature."""
    collection = bpy.data.collections.new(name)
    get_scene(context).collection.children.link(collection)
    rig = bpy.data.objects.new(name, bpy.data.armatures.new(name))
    get_armature_data(rig).display_type, rig.show_in_front = "STICK", True
    collection.objects.link(rig)
    joints = zip(skeleton.names, skeleton.parents, skeleton.rest, skeleton.tips, strict=True)
    with edit_armature_bones(context, rig) as edit_bones:
        for joint_name, parent, head, tail in joints:
            bone = edit_bones.new(joint_name)
            bone.head, bone.tail = head, tail
            is_vertical = abs(bone.vector.normalized().z) > MIN_VERTICAL_BONE_COSINE
            bone.align_roll((0, -1, 0) if is_vertical else (0, 0, 1))
            if parent >= 0:
                bone.parent = edit_bones[skeleton.names[parent]]
    collection.objects.link(_create_mannequin_object(rig, skeleton))
    return rig


def keyframe_mannequin_rig(
    scene: bpy.types.Scene, rig: bpy.types.Object, motion: Motion, name: str, first_frame: int
) -> bpy.types.Action:
    """Assign a new action to a `rig` from `add_mannequin_rig`, with a keyframe on each scene frame."""
    motion = motion.resample(get_scene_frame_rate(scene))
    frames = first_frame + np.arange(motion.frames)
    action, channelbag = assign_new_action(rig, name)
    for joint, bone_name in enumerate(motion.skeleton.names):
        bone_axes = np.array(get_armature_data(rig).bones[bone_name].matrix_local)[:3, :3]
        if joint == 0:
            locations = (motion.root - motion.skeleton.rest[0]) @ bone_axes
            write_curves(channelbag, get_bone_data_path(bone_name, "location"), frames, locations, bone_name)
        rotations = quat.make_continuous(motion.rotations[:, joint])
        bone_rotations = to_blender_quaternions(np.c_[rotations[:, :3] @ bone_axes, rotations[:, 3]])
        is_static = np.ptp(bone_rotations, axis=0).max() < STATIC_VALUE_TOLERANCE  # such as an unobserved finger
        keyframe_count = 1 if is_static else len(frames)
        data_path = get_bone_data_path(bone_name, "rotation_quaternion")
        write_curves(channelbag, data_path, frames[:keyframe_count], bone_rotations[:keyframe_count], bone_name)
    return action


def _create_mannequin_object(rig: bpy.types.Object, skeleton: Skeleton) -> bpy.types.Object:
    joint_vertices, quads = build_mannequin_mesh(skeleton)
    mesh = bpy.data.meshes.new(f"{rig.name} Mannequin")
    mesh.from_pydata(joint_vertices.reshape(-1, 3).tolist(), [], quads.tolist(), shade_flat=False)
    mesh.materials.append(_create_mannequin_material())
    mannequin = bpy.data.objects.new(mesh.name, mesh)
    mannequin.parent = rig
    vertices_per_joint = joint_vertices.shape[1]
    for joint, bone_name in enumerate(skeleton.names):
        vertex_indices = range(joint * vertices_per_joint, (joint + 1) * vertices_per_joint)
        mannequin.vertex_groups.new(name=bone_name).add(vertex_indices, 1.0, "REPLACE")
    cast(bpy.types.ArmatureModifier, mannequin.modifiers.new("Armature", "ARMATURE")).object = rig
    return mannequin


def _create_mannequin_material() -> bpy.types.Material:
    material = bpy.data.materials.new("Mannequin")
    material.diffuse_color = MANNEQUIN_COLOR  # type: ignore[assignment]
    if material.node_tree:  # Blender 5 gives every material a node tree
        shader = next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")
        cast(bpy.types.NodeSocketColor, shader.inputs[0]).default_value = MANNEQUIN_COLOR  # type: ignore[assignment]
    return material

"""The temporary armature of an `ExportRig`, and its clips. Lengths are in file units of `unit_m` meters."""

from contextlib import ExitStack

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ....core.arrays import Array, compute_norms
from ....core.motion import quaternions as quat
from ....core.retarget.channels import LOCATION, Channels
from ....core.retarget.export_rig import ExportRig
from ....core.retarget.scaling import SCALE_THRESHOLD
from ..accessors import get_scene
from ..animation.keyframes import assign_new_action, get_bone_data_path, write_curves
from ..characters.matrices import remove_nonuniform_scale
from ..state import edit_armature_bones
from .temporary_blocks import TEMPORARY_NAME, borrow_name, schedule_removal

ARMATURE_NAME = "Armature"  # Unreal imports an armature with any other name as an additional root bone
MIN_BONE_LENGTH_M = 0.01  # Blender deletes bones of zero length
STATIC_CHANNEL_TOLERANCE = 2e-5  # meters or quaternion units: a channel that varies less gets only two keyframes


def compose_matrix(linear_part: Array, translation: Array) -> Matrix:
    """A 4x4 matrix from `linear_part` [3, 3] and `translation` [3]."""
    return Matrix.Translation(translation.tolist()) @ Matrix(linear_part.tolist()).to_4x4()


def add_export_armature(
    context: bpy.types.Context, export_rig: ExportRig, unit_m: float, cleanup: ExitStack
) -> bpy.types.Object:
    """Create an armature object, in no scene, with the bones of `export_rig`."""
    rig, armature_data = export_rig.kinematics.rig, bpy.data.armatures.new(ARMATURE_NAME)
    schedule_removal(armature_data, bpy.data.armatures, cleanup)
    export_armature = bpy.data.objects.new(TEMPORARY_NAME, armature_data)
    borrow_name(export_armature, ARMATURE_NAME, bpy.data.objects, cleanup)
    scene_objects = get_scene(context).collection.objects  # Edit Mode needs the object in the active scene
    scene_objects.link(export_armature)
    with edit_armature_bones(context, export_armature) as edit_bones:
        for bone, name in enumerate(rig.bone_names):
            length_m = max(MIN_BONE_LENGTH_M, float(compute_norms(rig.tails[bone] - rig.heads[bone])))
            orientation = quat.to_matrix(export_rig.kinematics.rest_orientations[bone])
            edit_bone = edit_bones.new(name)
            edit_bone.tail = Vector((0, length_m / unit_m, 0))
            edit_bone.matrix = compose_matrix(orientation, rig.heads[bone] / unit_m)
            edit_bone.parent = edit_bones[rig.bone_names[rig.parents[bone]]] if bone else None
    scene_objects.unlink(export_armature)
    return export_armature


def add_scale_parent(
    armature: bpy.types.Object, export_armature: bpy.types.Object, unit_m: float, cleanup: ExitStack
) -> list[bpy.types.Object]:
    """If `armature` is mirrored or scaled non-uniformly, parent `export_armature` to an empty with that scale.

    Returns the added objects: that empty, or none.
    """
    world_matrix = np.array(armature.matrix_world)
    uniform_matrix = Matrix(remove_nonuniform_scale(world_matrix, armature.name).tolist())
    scale = np.diag(np.linalg.solve(np.array(uniform_matrix), world_matrix))[:3]
    if np.abs(scale - 1).max() < SCALE_THRESHOLD:
        return []
    parent = bpy.data.objects.new("Scale", None)
    schedule_removal(parent, bpy.data.objects, cleanup)
    location, rotation, _ = uniform_matrix.decompose()
    parent.location, parent.rotation_euler = location / unit_m, rotation.to_euler()
    parent.scale = Vector(scale.tolist())
    export_armature.parent = parent
    export_armature.matrix_basis = Matrix.LocRotScale(parent.location[:], rotation, None).inverted()
    return [parent]


def add_clip(
    export_armature: bpy.types.Object,
    export_rig: ExportRig,
    channels: Channels,
    name: str,
    frame_step: float,
    unit_m: float,
    cleanup: ExitStack,
) -> bpy.types.Action:
    """Keyframe `channels` every `frame_step` frames from 0, as an action on its own NLA track, both named `name`."""
    clip, channelbag = assign_new_action(export_armature, TEMPORARY_NAME)
    borrow_name(clip, name, bpy.data.actions, cleanup)
    for (bone, property_name), values in channels.items():
        indices = np.arange(len(values))
        if np.ptp(values, axis=0).max() <= STATIC_CHANNEL_TOLERANCE:
            indices = np.unique(indices[[0, -1]])
        file_values = values[indices] / (unit_m if property_name == LOCATION else 1)
        bone_name = export_rig.kinematics.rig.bone_names[bone]
        data_path = get_bone_data_path(bone_name, property_name)
        write_curves(channelbag, data_path, indices * frame_step, file_values, bone_name)
    track = export_armature.animation_data.nla_tracks.new()
    track.name = track.strips.new(name, 0, clip).name = name
    export_armature.animation_data.action = None
    return clip

"""Reading an armature's hierarchy, rest pose and channel settings as `RigKinematics`."""

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.errors import PiyingError
from ....core.motion.humanoid.rig import Rig, sort_parents_first
from ....core.retarget import rigify
from ....core.retarget.channels import RigKinematics
from ..accessors import get_armature_data, require
from .matrices import extract_rotations, remove_nonuniform_scale

# The pose scale of a bone whose subtree contains more than this fraction of all bones is the character's size.
MIN_WHOLE_BODY_BONE_FRACTION = 0.6
UNIT_SCALE_TOLERANCE = 1e-4
DUPLICATE_BONE_TOLERANCE = 0.01  # between two heads, as a fraction of the bone's length


def read_kinematics(armature: bpy.types.Object) -> RigKinematics:
    """The bones of `armature` in world space, with parents before their children."""
    if armature.type != "ARMATURE":
        raise PiyingError(f"{armature.name} is not an armature.")
    if armature.mode == "EDIT":
        armature.update_from_editmode()
    if not armature.pose or not armature.pose.bones:
        raise PiyingError(f"{armature.name} has no bones.")
    pose_bones, parents = _sort_bones(list(armature.pose.bones))
    bones = [require(pose_bone.bone) for pose_bone in pose_bones]
    world_matrix = remove_nonuniform_scale(np.array(armature.matrix_world), armature.name)
    object_scale = np.cbrt(np.linalg.det(world_matrix))
    rest_matrices = np.array([bone.matrix_local for bone in bones])
    pose_scales = _compute_whole_body_scales(pose_bones, parents)
    local_heads = _scale_heads(rest_matrices[:, :3, 3], parents, pose_scales)
    lengths = pose_scales[:-1] * [bone.length for bone in bones]
    local_tails = local_heads + rest_matrices[:, :3, 1] * lengths[:, None]
    heads, tails = (points @ world_matrix[:3, :3].T + world_matrix[:3, 3] for points in (local_heads, local_tails))

    def read_flags(property_name: str) -> Array:
        return np.array([getattr(bone, property_name) for bone in bones])

    rig = Rig(
        armature.name,
        tuple(bone.name for bone in bones),
        parents,
        heads,
        tails,
        read_flags("use_deform"),
        world_matrix[:3, 3],
        extract_rotations(world_matrix),
        frozenset(pose_bone.name for pose_bone in pose_bones if _is_driven_helper(armature, pose_bone)),
    )
    return RigKinematics(
        rig,
        rest_orientations=extract_rotations(world_matrix @ rest_matrices),
        location_scales=object_scale * pose_scales[list(parents)],
        length_scales=object_scale * pose_scales[:-1],
        rotation_modes=tuple(pose_bone.rotation_mode for pose_bone in pose_bones),
        is_connected=read_flags("use_connect"),
        is_hinged=~read_flags("use_inherit_rotation"),
        has_local_location=read_flags("use_local_location"),
    )


def _sort_bones(pose_bones: list[bpy.types.PoseBone]) -> tuple[list[bpy.types.PoseBone], tuple[int, ...]]:
    """`pose_bones` with parents first, and the index of each one's parent in that order, or -1."""
    parents = _read_parent_indices(pose_bones)
    order = sort_parents_first(parents)
    sorted_indices = {-1: -1} | {old_index: new_index for new_index, old_index in enumerate(order)}
    return [pose_bones[index] for index in order], tuple(sorted_indices[parents[index]] for index in order)


def _read_parent_indices(pose_bones: list[bpy.types.PoseBone]) -> dict[int, int]:
    bone_indices = {pose_bone.name: index for index, pose_bone in enumerate(pose_bones)}
    is_rigify, parents = rigify.is_rigify(list(bone_indices)), {}
    for index, pose_bone in enumerate(pose_bones):
        if pose_bone.parent:
            parents[index] = bone_indices[pose_bone.parent.name]
        elif is_rigify and any(constraint.type == "ARMATURE" for constraint in pose_bone.constraints):
            # Rigify parents its controls by a constraint, which generated actions switch to the root.
            parents[index] = bone_indices[rigify.ROOT_BONE_NAME]
        else:
            parents[index] = -1
    return parents


def _compute_whole_body_scales(pose_bones: list[bpy.types.PoseBone], parents: tuple[int, ...]) -> Array:
    """[bone_count + 1]: the accumulated pose scales of bones that carry the whole body. Index -1 is the object: 1.

    Importers often leave a mesh in centimeters, and shrink it by the pose scale of the top bone.
    """
    bone_count = len(pose_bones)
    scales, subtree_sizes = np.ones(bone_count + 1), np.ones(bone_count + 1)
    for bone in reversed(range(bone_count)):
        subtree_sizes[parents[bone]] += subtree_sizes[bone]
    for bone, parent in enumerate(parents):
        scales[bone] = scales[parent]
        if subtree_sizes[bone] > MIN_WHOLE_BODY_BONE_FRACTION * bone_count:
            mean_scale = float(np.cbrt(abs(np.prod(pose_bones[bone].scale[:]))))
            if mean_scale and abs(mean_scale - 1) > UNIT_SCALE_TOLERANCE:
                scales[bone] *= mean_scale
    return scales


def _scale_heads(heads: Array, parents: tuple[int, ...], scales: Array) -> Array:
    """`heads` [bone_count, 3], with each offset from the parent's head multiplied by the parent's scale."""
    scaled_heads = heads.copy()
    for bone, parent in enumerate(parents):
        if parent >= 0:
            scaled_heads[bone] = scaled_heads[parent] + (heads[bone] - heads[parent]) * scales[parent]
    return scaled_heads


def _is_driven_helper(armature: bpy.types.Object, pose_bone: bpy.types.PoseBone) -> bool:
    """Whether `pose_bone` only copies another bone's rotation, as the D and twist bones of an MMD model do."""
    constraints = [constraint for constraint in pose_bone.constraints if constraint.enabled and constraint.influence]
    if not constraints or any(getattr(constraint, "target", None) != armature for constraint in constraints):
        return False
    for constraint in constraints:
        if isinstance(constraint, bpy.types.TransformConstraint) and constraint.map_to == "ROTATION":
            return True
    if len(constraints) > 1 or not isinstance(constraints[0], bpy.types.CopyRotationConstraint):
        return False
    bone, target_bone = require(pose_bone.bone), get_armature_data(armature).bones.get(constraints[0].subtarget)
    if target_bone is None or not target_bone.use_deform:
        return False
    return (target_bone.head_local - bone.head_local).length < DUPLICATE_BONE_TOLERANCE * bone.length

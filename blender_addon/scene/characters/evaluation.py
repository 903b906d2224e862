"""Evaluating an animation with Blender's dependency graph, for bones that constraints or drivers move.

It runs in a temporary scene, on a copy of the armature without meshes and with only the required bones.
"""

from contextlib import ExitStack
from typing import NamedTuple, cast

import bpy
import numpy as np

from ....core.arrays import Array, compute_norms
from ....core.errors import PiyingError
from ....core.motion import quaternions as quat
from ....core.motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ....core.retarget.channels import RigKinematics
from ....core.retarget.scaling import ScaledBoneTrajectory, create_trajectory
from ..accessors import ensure_animation_data, get_armature_data, get_scene
from ..animation.keyframes import parse_bone_name
from ..state import edit_armature_bones
from ..temporary_data import copy_as_local, create_temporary_scene, iterate_evaluated
from .dependencies import BoneDependencies, compute_transitive_closure, find_bone_dependencies
from .matrices import extract_rotations, remove_nonuniform_scale

MIN_FRAME_COUNT_FOR_PRUNING = 60  # pruning takes as long as evaluating about this many frames
PROBE_FRAME_COUNT = 9  # frames on which a bone's offset from its parent must be equal to count as rigid
# Above the float32 rounding error of a small bone far from the origin.
RIGID_OFFSET_TOLERANCE_M = 1e-4
RIGID_ROTATION_TOLERANCE_RAD = 5e-3
MIN_BASIS_DETERMINANT = 1e-18  # below it, a bone is scaled to zero and has no defined rotation


class _RigidOffset(NamedTuple):
    translation: Array  # [3], in the frame of the parent's rotation
    rotation: Array  # [4]


class PoseEvaluator:
    """Evaluates `armature` with the action of `slot`, or with its NLA stack if `slot` is None.

    `animated_bones` must contain the names of all bones whose F-curves vary.
    """

    def __init__(
        self,
        armature: bpy.types.Object,
        kinematics: RigKinematics,
        slot: bpy.types.ActionSlot | None,
        animated_bones: set[str],
    ) -> None:
        if get_armature_data(armature).pose_position == "REST":
            raise PiyingError(f"{armature.name} is in Rest Position: switch it to Pose Position.")
        self._armature, self._kinematics, self._slot, self._animated_bones = armature, kinematics, slot, animated_bones

    def evaluate_trajectories(
        self, bones: list[int], frames: Array, candidate_parents: dict[int, int]
    ) -> BoneTrajectories:
        """The trajectories of `bones` at `frames`.

        `candidate_parents` maps some of `bones` to an earlier one to which they may be rigidly attached, as a face bone
        is to the head. Those that are rigid are derived from that parent instead of being evaluated.
        """
        if len(frames) < MIN_FRAME_COUNT_FOR_PRUNING:
            return self._evaluate_frames(bones, frames)
        bone_names, dependencies = self._kinematics.rig.bone_names, find_bone_dependencies(self._armature)
        rigid_offsets = self._find_rigid_offsets(bones, frames, candidate_parents, dependencies)
        free_bones = [bone for bone in bones if bone not in rigid_offsets]
        required_bones = compute_transitive_closure(dependencies, (bone_names[bone] for bone in free_bones))
        trajectories = self._evaluate_frames(free_bones, frames, required_bones)
        if any(isinstance(trajectories.get(candidate_parents[bone]), ScaledBoneTrajectory) for bone in rigid_offsets):
            return trajectories | self._evaluate_frames(list(rigid_offsets), frames)  # scaled between the probe frames
        for bone in (bone for bone in bones if bone in rigid_offsets):
            offset = rigid_offsets[bone]
            attached = trajectories[candidate_parents[bone]].apply_offset(offset.translation)
            trajectories[bone] = BoneTrajectory(attached.positions, quat.multiply(attached.rotations, offset.rotation))
        return trajectories

    def _find_rigid_offsets(
        self, bones: list[int], frames: Array, candidate_parents: dict[int, int], dependencies: BoneDependencies
    ) -> dict[int, _RigidOffset]:
        """The bones with a constant offset on the probe frames, and no animated dependency that the parent lacks."""
        if not candidate_parents:
            return {}
        bone_names = self._kinematics.rig.bone_names
        animated_dependencies = {
            bone: compute_transitive_closure(dependencies, [bone_names[bone]]) & self._animated_bones for bone in bones
        }
        probe_frames = frames[np.linspace(0, len(frames) - 1, PROBE_FRAME_COUNT).astype(int)]
        probes = self._evaluate_frames(bones, probe_frames)
        rigid_offsets = {}
        for bone, parent in candidate_parents.items():
            offset = _measure_rigid_offset(probes[bone], probes[parent])
            if offset and animated_dependencies[bone] <= animated_dependencies[parent]:
                rigid_offsets[bone], animated_dependencies[bone] = offset, animated_dependencies[parent]
        return rigid_offsets

    def _evaluate_frames(
        self, bones: list[int], frames: Array, required_bones: set[str] | None = None
    ) -> BoneTrajectories:
        """If `required_bones` is given, all other bones are removed from the evaluated copy."""
        armature_copy = copy_as_local(self._armature)
        animation = ensure_animation_data(armature_copy)
        if self._slot:
            animation.use_tweak_mode = animation.use_nla = False
            animation.action, animation.action_slot = cast(bpy.types.Action, self._slot.id_data), self._slot
            animation.action_influence, animation.action_blend_type = 1.0, "REPLACE"
        matrices_by_frame = []
        with ExitStack() as cleanup:
            if required_bones:  # registered first, to run last: removing the data also removes its object
                armature_copy.data = armature_data = copy_as_local(get_armature_data(armature_copy))
                cleanup.callback(bpy.data.armatures.remove, armature_data)
            scene = cleanup.enter_context(create_temporary_scene(armature_copy))
            if required_bones:
                _prune_bones(armature_copy, required_bones)
            pose_bones = armature_copy.pose.bones
            pose_indices = [pose_bones.find(self._kinematics.rig.bone_names[bone]) for bone in bones]
            pose_matrices = np.empty((len(pose_bones), 4, 4), np.float32)  # column-major
            for evaluated in iterate_evaluated(scene, armature_copy, frames):
                evaluated.pose.bones.foreach_get("matrix", pose_matrices.ravel())
                object_matrix = remove_nonuniform_scale(np.array(evaluated.matrix_world), self._armature.name)
                matrices_by_frame.append(object_matrix @ pose_matrices[pose_indices].swapaxes(1, 2))
        world_matrices = np.array(matrices_by_frame)
        return {bone: self._decompose_matrices(bone, world_matrices[:, column]) for column, bone in enumerate(bones)}

    def _decompose_matrices(self, bone: int, matrices: Array) -> BoneTrajectory:
        """`matrices` [frame_count, 4, 4] are the world matrices of `bone`."""
        bases = matrices[:, :3, :3] / self._kinematics.length_scales[bone]
        is_collapsed = np.abs(np.linalg.det(bases)) < MIN_BASIS_DETERMINANT
        orientations = extract_rotations(np.where(is_collapsed[:, None, None], np.eye(3), bases))
        scale_matrices = quat.to_matrix(orientations).swapaxes(1, 2) @ bases
        rotations = quat.multiply(orientations, quat.invert(self._kinematics.rest_orientations[bone]))
        return create_trajectory(matrices[:, :3, 3], rotations, scale_matrices)


def _measure_rigid_offset(trajectory: BoneTrajectory, parent: BoneTrajectory) -> _RigidOffset | None:
    """The transform of `trajectory` relative to `parent`. None if it varies, or if either is scaled."""
    if isinstance(trajectory, ScaledBoneTrajectory) or isinstance(parent, ScaledBoneTrajectory):
        return None
    to_parent = quat.invert(parent.rotations)
    translations = quat.rotate(to_parent, trajectory.positions - parent.positions)
    rotations = quat.multiply(to_parent, trajectory.rotations)
    is_constant = (
        compute_norms(translations - translations[0]).max() < RIGID_OFFSET_TOLERANCE_M
        and quat.compute_angle(rotations, rotations[0]).max() < RIGID_ROTATION_TOLERANCE_RAD
    )
    return _RigidOffset(translations[0], rotations[0]) if is_constant else None


def _prune_bones(armature_copy: bpy.types.Object, required_bones: set[str]) -> None:
    """Remove the bones and drivers that are not in `required_bones`."""
    get_armature_data(armature_copy).animation_data_clear()
    for pose_bone in armature_copy.pose.bones:
        pose_bone.custom_shape = None  # otherwise Blender evaluates each widget on each frame
    drivers = armature_copy.animation_data.drivers
    for driver in [driver for driver in drivers if parse_bone_name(driver.data_path) not in required_bones]:
        drivers.remove(driver)
    scene_objects = get_scene(bpy.context).collection.objects  # Edit Mode needs the object in the active scene
    scene_objects.link(armature_copy)
    with edit_armature_bones(bpy.context, armature_copy) as edit_bones:
        for edit_bone in [edit_bone for edit_bone in edit_bones if edit_bone.name not in required_bones]:
            edit_bones.remove(edit_bone)
    scene_objects.unlink(armature_copy)

"""Converting an armature's constraints to `core`'s `Constraint`, with the influences that an action gives them."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.motion.humanoid.rig import Rig
from ....core.retarget.channels import SCALE
from ....core.retarget.rigify_approximation.constraints import UNSUPPORTED_TYPE, Constraint, ConstraintStacks
from ....core.retarget.scaling import SCALE_THRESHOLD
from ..accessors import require
from ..animation.curve_sampling import CurvesByPath, sample_property
from ..animation.keyframes import get_bone_data_path
from ..characters.dependencies import iterate_ik_links
from .drivers import SettingSampler, UnsupportedRigError

# The modeled constraint types, each with the settings that it must have.
_SUPPORTED_SETTINGS: dict[str, dict[str, object]] = {
    "ARMATURE": {"use_bone_envelopes": False},
    "COPY_LOCATION": {
        "use_offset": False,
        **{f"use_{axis}": True for axis in "xyz"},
        **{f"invert_{axis}": False for axis in "xyz"},
    },
    "COPY_ROTATION": {"mix_mode": "REPLACE", "euler_order": "AUTO"},
    "COPY_TRANSFORMS": {"mix_mode": "REPLACE"},
    "DAMPED_TRACK": {"track_axis": "TRACK_Y"},
    "IK": {"chain_count": 2, "use_tail": True, "use_location": True, "use_rotation": False},
    "LIMIT_DISTANCE": {"limit_mode": "LIMITDIST_INSIDE"},
    "LIMIT_ROTATION": {"euler_order": "AUTO", "use_legacy_behavior": True, "owner_space": "LOCAL"},
    "STRETCH_TO": {"keep_axis": "SWING_Y"},
}


class ConstraintReader:
    """Reads the constraints of `armature`, with their influences at `frames`."""

    def __init__(self, armature: bpy.types.Object, rig: Rig, curves: CurvesByPath, frames: Array) -> None:
        self._armature, self._rig, self._curves, self._frames = armature, rig, curves, frames
        self._sampler = SettingSampler(armature, curves, frames)
        self._ik_links = list(iterate_ik_links(armature))

    def read_stacks(self, bones: list[int]) -> ConstraintStacks:
        """The constraints with a nonzero influence, for `bones` and all their dependencies, in evaluation order."""
        stacks, dependencies, pending_bones = {}, {}, set(bones)
        while pending_bones:
            bone = pending_bones.pop()
            stacks[bone] = self._read_stack(self._armature.pose.bones[self._rig.bone_names[bone]])
            target_bones = (target for constraint in stacks[bone] for target in constraint.target_bones)
            dependencies[bone] = {self._rig.parents[bone], *target_bones} - {-1}
            pending_bones |= dependencies[bone] - stacks.keys()
        self._sampler.check_all_sampled({self._rig.bone_names[bone] for bone in stacks})
        try:
            return {bone: stacks[bone] for bone in TopologicalSorter(dependencies).static_order()}
        except CycleError as error:
            raise UnsupportedRigError from error

    def _read_stack(self, pose_bone: bpy.types.PoseBone) -> list[Constraint]:
        """Raises `UnsupportedRigError` unless all local-space constraints precede the others."""
        stack: list[Constraint] = []
        for source in pose_bone.constraints:
            if isinstance(source, bpy.types.ArmatureConstraint):
                stack += [self._read_constraint(pose_bone, source, target) for target in source.targets]
            elif not (isinstance(source, bpy.types.CopyScaleConstraint) and source.target == self._armature):
                stack.append(self._read_constraint(pose_bone, source, source))  # bones have no scale to copy
        stack += [
            self._read_constraint(link.owner, link.constraint, link.constraint)
            for link in self._ik_links
            if link.bone == pose_bone
        ]
        stack = [constraint for constraint in stack if constraint.influence.any()]
        if stack != sorted(stack, key=lambda constraint: not constraint.is_local):
            raise UnsupportedRigError
        return stack

    def _read_constraint(
        self, owner: bpy.types.PoseBone, source: bpy.types.Constraint, target_settings: Any
    ) -> Constraint:
        """`target_settings` has `target` and `subtarget`: it is `source`, or a target of an Armature constraint."""
        is_enabled = self._sampler.sample_setting(source, "mute") < 1
        influence = self._sampler.sample_setting(source, "influence").clip(0, 1) * is_enabled
        if target_settings != source:
            influence = influence * self._sampler.sample_setting(target_settings, "weight")
        unsupported = Constraint(UNSUPPORTED_TYPE, influence)
        required_settings = _SUPPORTED_SETTINGS.get(source.type)
        if not required_settings or any(getattr(source, name) != value for name, value in required_settings.items()):
            return unsupported
        if isinstance(source, bpy.types.LimitRotationConstraint):
            limit = Constraint(source.type, influence, is_local=True, euler_limits=_read_euler_limits(source))
            return limit if _has_euler_rotation(owner) else unsupported
        targets = [(target_settings.target, target_settings.subtarget)]
        if isinstance(source, bpy.types.KinematicConstraint) and source.pole_target:
            targets.append((source.pole_target, source.pole_subtarget))
        bone_indices = self._rig.bone_indices
        has_bone_targets = all(target == self._armature and name in bone_indices for target, name in targets)
        if getattr(source, "head_tail", 0) or not has_bone_targets:
            return unsupported
        constraint = Constraint(source.type, influence, tuple(bone_indices[name] for _, name in targets))
        target_bone = self._armature.pose.bones[target_settings.subtarget]
        return self._apply_settings(constraint, owner, source, target_bone) or unsupported

    def _apply_settings(
        self,
        constraint: Constraint,
        owner: bpy.types.PoseBone,
        source: bpy.types.Constraint,
        target_bone: bpy.types.PoseBone,
    ) -> Constraint | None:
        """`constraint` with the type-specific settings of `source`. None if they are not modeled."""
        spaces = {source.owner_space, source.target_space}
        if isinstance(source, bpy.types.LimitDistanceConstraint):
            is_in_target_space = spaces == {"CUSTOM"} and source.space_subtarget == target_bone.name
            return replace(constraint, max_distance=source.distance) if is_in_target_space else None
        is_local = spaces == {"LOCAL"} and source.type.startswith("COPY") and not target_bone.constraints
        if not is_local and spaces not in ({"WORLD"}, {"POSE"}):
            return None
        if isinstance(source, bpy.types.KinematicConstraint):
            return self._apply_ik_settings(constraint, owner, source)
        if isinstance(source, bpy.types.CopyRotationConstraint):
            signs = _read_axis_values(source, "use_") * np.where(_read_axis_values(source, "invert_"), -1, 1)
            if (signs != 1).any():
                has_same_euler_order = _has_euler_rotation(owner) and owner.rotation_mode == target_bone.rotation_mode
                is_supported = is_local and has_same_euler_order
                return replace(constraint, is_local=True, euler_signs=signs) if is_supported else None
        return replace(constraint, is_local=is_local)

    def _apply_ik_settings(
        self, constraint: Constraint, lower_bone: bpy.types.PoseBone, source: bpy.types.KinematicConstraint
    ) -> Constraint | None:
        """None unless the chain is a ball joint and a hinge, without limits, and with a positive, uniform scale."""
        upper_bone = require(lower_bone.parent)
        is_hinge = _read_axis_values(lower_bone, "lock_ik_").sum() == 2
        is_ball_joint = not _read_axis_values(upper_bone, "lock_ik_").any()
        has_limits = any(_read_axis_values(bone, "use_ik_limit_").any() for bone in (upper_bone, lower_bone))
        scale_curves = self._curves.get(get_bone_data_path(upper_bone.name, SCALE), [])
        scales = sample_property(upper_bone.scale[:], scale_curves, self._frames)
        has_unsupported_scale = np.ptp(scales, axis=1).max() > SCALE_THRESHOLD or scales.min() <= 0
        if not (is_hinge and is_ball_joint) or has_limits or has_unsupported_scale:
            return None
        return replace(
            constraint,
            ik_chain=(self._rig.bone_indices[upper_bone.name], self._rig.bone_indices[lower_bone.name]),
            ik_compliance=source.use_stretch * lower_bone.ik_stretch**2,
            pole_angle=source.pole_angle,
            chain_scale=scales[:, 1],
        )


def _read_euler_limits(source: bpy.types.LimitRotationConstraint) -> Array:
    """[2, 3]: the minimum and maximum angles in radians; infinite on an axis without a limit."""
    bounds = [_read_axis_values(source, "min_"), _read_axis_values(source, "max_")]
    return np.where(_read_axis_values(source, "use_limit_"), bounds, [[-np.inf], [np.inf]])


def _read_axis_values(owner: bpy.types.bpy_struct, prefix: str) -> Array:
    """[3]: the properties of `owner` that are named `prefix` followed by x, y and z."""
    return np.array([getattr(owner, prefix + axis) for axis in "xyz"])


def _has_euler_rotation(pose_bone: bpy.types.PoseBone) -> bool:
    return pose_bone.rotation_mode not in ("QUATERNION", "AXIS_ANGLE")

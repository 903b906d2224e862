"""Which bones of an armature influence which, through parenting, constraints and drivers."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import bpy

from ..animation.keyframes import parse_bone_name

OBJECT_NODE = ""  # stands for the armature object among the bone names, as in the result of `parse_bone_name`
_SUBTARGET_PROPERTIES = ("subtarget", "pole_subtarget", "space_subtarget")

BoneDependencies = dict[str, set[str]]  # by bone name: the bones from which its pose is computed


class IkLink(NamedTuple):
    """A bone that is rotated by an IK or Spline IK constraint on one of its descendants."""

    bone: bpy.types.PoseBone
    owner: bpy.types.PoseBone  # the descendant
    constraint: bpy.types.Constraint


def iterate_ik_links(armature: bpy.types.Object) -> Iterator[IkLink]:
    for owner in armature.pose.bones:
        for constraint in owner.constraints:
            if isinstance(constraint, bpy.types.KinematicConstraint | bpy.types.SplineIKConstraint):
                ancestor_count = constraint.chain_count - getattr(constraint, "use_tail", True)
                for bone in owner.parent_recursive[: ancestor_count if constraint.chain_count else None]:
                    yield IkLink(bone, owner, constraint)


def find_influencing_bones(armature: bpy.types.Object, bone_names: Iterable[str]) -> set[str]:
    """`bone_names`, all bones on which they depend, and `OBJECT_NODE`."""
    return compute_transitive_closure(find_bone_dependencies(armature), bone_names)


def find_bone_dependencies(armature: bpy.types.Object) -> BoneDependencies:
    dependencies: BoneDependencies = {OBJECT_NODE: set()}
    for pose_bone in armature.pose.bones:
        dependencies[pose_bone.name] = {OBJECT_NODE, *_iterate_referenced_bones(pose_bone)}
    for link in iterate_ik_links(armature):
        dependencies[link.bone.name].add(link.owner.name)
    for curve in armature.animation_data.drivers if armature.animation_data else ():
        driven_dependencies = dependencies.get(parse_bone_name(curve.data_path), set())
        for target in (target for variable in curve.driver.variables for target in variable.targets):
            driven_dependencies.update((target.bone_target, parse_bone_name(target.data_path)))
    return dependencies


def compute_transitive_closure(dependencies: BoneDependencies, bone_names: Iterable[str]) -> set[str]:
    visited: set[str] = set()
    frontier = set(bone_names)
    while frontier:
        visited |= frontier
        frontier = {dependency for name in frontier for dependency in dependencies.get(name, ())} - visited
    return visited


def _iterate_referenced_bones(pose_bone: bpy.types.PoseBone) -> Iterator[str]:
    """The names of the parent, the B-Bone handles and the constraint targets of `pose_bone`."""
    bone = pose_bone.bone
    for related_bone in (pose_bone.parent, bone.bbone_custom_handle_start, bone.bbone_custom_handle_end):
        if related_bone:
            yield related_bone.name
    for constraint in pose_bone.constraints:
        for target_settings in (constraint, *getattr(constraint, "targets", ())):
            yield from (getattr(target_settings, name, OBJECT_NODE) for name in _SUBTARGET_PROPERTIES)

"""The bone map that an armature object stores: the bone for each joint of the skeleton."""

from typing import Any, cast

import bpy
from bpy.props import CollectionProperty, FloatVectorProperty, IntProperty, PointerProperty, StringProperty

OVERRIDABLE: Any = {"LIBRARY_OVERRIDABLE"}
POSITION_TOLERANCE = 1e-3  # as a fraction of a bone's length; entering Edit Mode rounds the rest positions


@bpy.app.handlers.persistent
def create_reference_maps(*_: object) -> None:
    """Blender saves an override's map only if its linked reference has the property group. Reading it creates it."""
    for armature in bpy.data.objects:
        if armature.type == "ARMATURE" and armature.override_library and armature.override_library.reference:
            len(get_bone_map_properties(armature.override_library.reference).rows)


def _store_bone_identity(row: Any, _: bpy.types.Context) -> None:
    if row.id_data.override_library:
        create_reference_maps()
    bones = row.id_data.data.bones
    row.bone_index = bones.find(row.bone)
    if row.bone_index >= 0:
        row.bone_head, row.bone_tail = bones[row.bone].head_local, bones[row.bone].tail_local


class BoneMapRow(bpy.types.PropertyGroup):
    """Its name is the joint's. Blender does not update `bone` on a rename, so the bone's rest position is stored."""

    bone: StringProperty(
        name="Bone",
        description="The character's bone for this joint",
        update=_store_bone_identity,
        override=OVERRIDABLE,
    )
    bone_index: IntProperty(default=-1, options={"HIDDEN"}, override=OVERRIDABLE)
    bone_head: FloatVectorProperty(subtype="XYZ", options={"HIDDEN"}, override=OVERRIDABLE)
    bone_tail: FloatVectorProperty(subtype="XYZ", options={"HIDDEN"}, override=OVERRIDABLE)

    def find_bone_name(self) -> str:
        """`bone`, or the current name of that bone if it was renamed."""
        bones = cast(Any, self.id_data).data.bones
        if self.bone in bones or self.bone_index < 0:
            return self.bone
        matches = [
            (abs(index - self.bone_index), bone.name)
            for index, bone in enumerate(bones)
            if (bone.head_local - self.bone_head).length + (bone.tail_local - self.bone_tail).length
            < POSITION_TOLERANCE * bone.length
        ]
        return min(matches)[1] if matches else self.bone


class BoneMapProperties(bpy.types.PropertyGroup):
    version: IntProperty(override=OVERRIDABLE)
    rows: CollectionProperty(type=BoneMapRow, override=OVERRIDABLE | {"USE_INSERTION"})
    active_index: IntProperty(name="Joint", override=OVERRIDABLE)


def get_bone_map_properties(armature: bpy.types.ID) -> BoneMapProperties:
    return cast(Any, armature).piying_map


CLASSES = (BoneMapRow, BoneMapProperties)


def register() -> None:
    cast(Any, bpy.types.Object).piying_map = PointerProperty(type=BoneMapProperties, override=OVERRIDABLE)
    bpy.app.handlers.load_post.append(create_reference_maps)
    bpy.app.handlers.save_pre.append(create_reference_maps)


def unregister() -> None:
    bpy.app.handlers.save_pre.remove(create_reference_maps)
    bpy.app.handlers.load_post.remove(create_reference_maps)
    del cast(Any, bpy.types.Object).piying_map

"""The settings of the Character panel."""

from typing import Any, cast

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, PointerProperty

from ...core.retarget.settings import MAX_TOLERANCE_MM, ROOT_MODES, START_MODES, RetargetSettings
from .bone_map import get_bone_map_properties

# Blender stores these numbers.
_ROOT_MODE_NUMBERS = {"ROOT": 0, "HIPS": 1, "NONE": 2}
_START_MODE_NUMBERS = {"SOURCE": 0, "ORIGIN": 1, "CHARACTER": 2}
ROOT_MODE_ITEMS = [(mode, *texts, _ROOT_MODE_NUMBERS[mode]) for mode, texts in ROOT_MODES.items()]
START_MODE_ITEMS = [(mode, *texts, _START_MODE_NUMBERS[mode]) for mode, texts in START_MODES.items()]


def _is_scene_armature(_: object, candidate: bpy.types.ID) -> bool:
    return isinstance(candidate, bpy.types.Object) and candidate.type == "ARMATURE" and bool(candidate.users_scene)


def _detect_missing_bone_map(properties: Any, _: bpy.types.Context) -> None:
    from ...core.motion.humanoid.mapping import detect_bone_map
    from ..scene.characters.armature import read_mappable_rig, store_bone_map

    armature = properties.character
    is_mappable = armature and armature.type == "ARMATURE" and armature.is_editable and armature.data.bones
    if is_mappable and not get_bone_map_properties(armature).rows:
        store_bone_map(armature, detect_bone_map(read_mappable_rig(armature)))


class RetargetProperties(bpy.types.PropertyGroup):
    character: PointerProperty(
        name="Character",
        description="The armature that captures, logs and retargets are keyed on. If empty, each gets a mannequin",
        type=bpy.types.Object,
        poll=_is_scene_armature,
        update=_detect_missing_bone_map,
    )
    source: PointerProperty(
        name="Source", description="The armature whose action is copied", type=bpy.types.Object, poll=_is_scene_armature
    )
    root: EnumProperty(name="Root Motion", items=ROOT_MODE_ITEMS)
    start: EnumProperty(name="Start", items=START_MODE_ITEMS)
    plant_feet: BoolProperty(
        name="Plant Feet", description="Bend the legs so that planted feet do not slide", default=True
    )
    reduce: BoolProperty(name="Reduce Keys", description="Write few Bézier keys in place of one on every frame")
    tolerance_mm: FloatProperty(
        name="Tolerance (mm)",
        description="The maximum joint displacement of key reduction",
        default=10,
        min=0.1,
        max=MAX_TOLERANCE_MM,
        precision=1,
    )

    def to_settings(self) -> RetargetSettings:
        return RetargetSettings(self.root, self.start, self.plant_feet, self.tolerance_mm * self.reduce)


def get_retarget_properties(context: bpy.types.Context) -> RetargetProperties:
    return cast(Any, context.scene).piying_retarget


CLASSES = (RetargetProperties,)


def register() -> None:
    cast(Any, bpy.types.Scene).piying_retarget = PointerProperty(type=RetargetProperties)


def unregister() -> None:
    del cast(Any, bpy.types.Scene).piying_retarget

"""The Bone Map panel: the character's bone for each joint, and bone map presets."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import StringProperty
from bpy_extras.io_utils import ExportHelper, ImportHelper

from ..properties.bone_map import get_bone_map_properties
from ..properties.retarget import get_retarget_properties
from ..translation import translate_message
from .mixins import SceneOperator, SidebarPanel


def _get_character(context: bpy.types.Context) -> bpy.types.Object:
    return get_retarget_properties(context).character


def _get_default_preset_path(context: bpy.types.Context) -> str:
    directory = bpy.utils.user_resource("SCRIPTS", path="presets/piying", create=True)
    return str(Path(directory) / f"{bpy.path.clean_name(_get_character(context).name)}.json")


class _CharacterOperator(SceneOperator):
    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        character = get_retarget_properties(context).character
        cls.poll_message_set("Choose a character that is not linked from another file")
        return bool(character and character.is_editable)


class PIYING_OT_detect_map(_CharacterOperator):
    """Find the character's bones by their names and shape, and replace the current map"""

    bl_idname = "piying.detect_map"
    bl_label = "Detect"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ...core.motion.humanoid.mapping import detect_bone_map
        from ..scene.characters.armature import read_mappable_rig, store_bone_map

        character = get_retarget_properties(context).character
        store_bone_map(character, detect_bone_map(read_mappable_rig(character)))


class PIYING_OT_save_map(ExportHelper, _CharacterOperator):
    """Save the bone map as a preset, for other characters with these bones and for --bone-map"""

    bl_idname = "piying.save_map"
    bl_label = "Save Preset"
    bl_options = {"INTERNAL"}

    filename_ext = ".json"
    filter_glob: StringProperty(default="*.json", options={"HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> Any:
        self.filepath = _get_default_preset_path(context)
        return ExportHelper.invoke(self, context, event)

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ...core.retarget.presets import save_preset
        from ..scene.characters.armature import read_stored_bone_map

        save_preset(read_stored_bone_map(_get_character(context)), Path(bpy.path.abspath(self.filepath)))


class PIYING_OT_load_map(ImportHelper, _CharacterOperator):
    """Use a saved bone map"""

    bl_idname = "piying.load_map"
    bl_label = "Load Preset"
    bl_options = {"UNDO"}

    filter_glob: StringProperty(default="*.json", options={"HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> Any:
        self.filepath = _get_default_preset_path(context)
        return ImportHelper.invoke(self, context, event)

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ...core.motion.humanoid.mapping import validate_bone_map
        from ...core.retarget.presets import load_preset
        from ..scene.characters.armature import read_mappable_rig, store_bone_map

        character, bone_map = _get_character(context), load_preset(Path(bpy.path.abspath(self.filepath)))
        validate_bone_map(read_mappable_rig(character), bone_map)
        store_bone_map(character, bone_map)


class PIYING_UL_bone_map(bpy.types.UIList):
    def draw_item(  # type: ignore[override]  # Blender passes only as many arguments as are declared
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        data: Any,
        item: Any,
        icon: int,
        active_data: Any,
        active_property: str,
    ) -> None:
        from ...core.motion.humanoid.mapping import REQUIRED_JOINTS

        bone_name, row = item.find_bone_name(), layout.split(factor=0.5)
        row.alert = bone_name not in data.id_data.data.bones if bone_name else item.name in REQUIRED_JOINTS
        row.label(text=item.name, translate=False)
        row.label(text=bone_name.rpartition(":")[2], translate=False)  # a namespace would fill the column


class PIYING_PT_bone_map(SidebarPanel):
    bl_label = "Bone Map"
    bl_parent_id = "PIYING_PT_character"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return get_retarget_properties(context).character is not None

    def draw(self, context: bpy.types.Context) -> None:
        from ...core.motion.humanoid.mapping import REQUIRED_JOINTS

        bone_map_properties, layout = get_bone_map_properties(_get_character(context)), self.layout
        if missing_joints := [
            row.name for row in bone_map_properties.rows if row.name in REQUIRED_JOINTS and not row.bone
        ]:
            layout.label(text=translate_message(f"Missing: {', '.join(missing_joints)}"), icon="ERROR")
        layout.template_list(
            "PIYING_UL_bone_map", "", bone_map_properties, "rows", bone_map_properties, "active_index", rows=8
        )
        if 0 <= bone_map_properties.active_index < len(bone_map_properties.rows):
            layout.prop_search(
                bone_map_properties.rows[bone_map_properties.active_index],
                "bone",
                _get_character(context).data,
                "bones",
                text="",
            )
        row = layout.row(align=True)
        row.operator(PIYING_OT_detect_map.bl_idname)
        row.operator(PIYING_OT_load_map.bl_idname, text="Load...")
        row.operator(PIYING_OT_save_map.bl_idname, text="Save...")


CLASSES = (
    PIYING_OT_detect_map,
    PIYING_OT_save_map,
    PIYING_OT_load_map,
    PIYING_UL_bone_map,
    PIYING_PT_bone_map,
)

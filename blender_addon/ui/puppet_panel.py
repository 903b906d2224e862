"""The Shadow Puppet panel and its subpanels."""

from typing import Any

import bpy

from ..properties.puppet import find_current_puppet, get_puppet_properties
from ..scene.accessors import get_scene, require
from ..scene.puppet.queries import count_pose_corrections, iterate_puppet_strips
from ..translation import translate_message
from .mixins import SidebarPanel
from .puppet_operators import PIYING_OT_drive_puppet
from .puppet_render import PIYING_OT_put_footage_alongside


def _create_split_column(panel: bpy.types.Panel) -> bpy.types.UILayout:
    layout = require(panel.layout)
    layout.use_property_split, layout.use_property_decorate = True, False
    return layout.column()


def _draw_jump_button(layout: bpy.types.UILayout, frame: float, text: str, icon: Any) -> None:
    button = layout.operator("wm.context_set_int", text=text, icon=icon, translate=False)
    button.data_path, button.value = "scene.frame_current", round(frame)


class PIYING_PT_puppet(SidebarPanel):
    bl_label = "Shadow Puppet"
    bl_order = 4

    def draw(self, context: bpy.types.Context) -> None:
        properties, layout = get_puppet_properties(context), _create_split_column(self)
        layout.prop(properties, "figure")
        if properties.figure == "custom":
            layout.prop(properties, "folder")
            layout.operator("piying.export_template", text="Export Template...", icon="EXPORT")
        layout.operator("piying.add_puppet", icon="OUTLINER_OB_ARMATURE")
        if rig := find_current_puppet(context):
            from ..scene.puppet.render_settings import has_stage_settings

            if has_stage_settings(get_scene(context)):
                layout.operator("piying.apply_stage_settings", icon="SCENE")
            layout.separator()
            layout.prop(properties, "current")
            layout.prop(rig, "location", index=0, text="Position")
            layout.row().prop(properties, "facing", expand=True)
            layout.prop(properties, "size")


class _PuppetSubpanel(SidebarPanel):
    bl_parent_id = "PIYING_PT_puppet"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(find_current_puppet(context))


class PIYING_PT_puppet_takes(_PuppetSubpanel):
    bl_label = "Takes"

    def draw(self, context: bpy.types.Context) -> None:
        properties, layout = get_puppet_properties(context), _create_split_column(self)
        rig = require(find_current_puppet(context))
        row = layout.row(align=True)
        row.prop(properties, "tradition")
        row.operator("piying.restyle_take", text="", icon="FILE_REFRESH")
        for property_name in ("entry", "exit", "fit", "sound", "everyone"):
            layout.prop(properties, property_name)
        if not PIYING_OT_drive_puppet.draw_progress(layout):
            layout.operator("piying.drive_puppet", text="Drive from File...", icon="FILE_MOVIE").browse = True
            layout.prop(properties, "actor")
            layout.operator("piying.drive_puppet", text="Drive from Actor", icon="ACTION")
        strip_list = self.layout.column(align=True)
        for strip in sorted(iterate_puppet_strips(rig), key=lambda strip: strip.frame_start):
            row = strip_list.row(align=True)
            _draw_jump_button(row, strip.frame_start, strip.name, "NLA")
            _draw_jump_button(row, strip.frame_end + 1, "", "FF")
        row = self.layout.row(align=True)
        row.operator("piying.teach_puppet", icon="GREASEPENCIL")
        if correction_count := count_pose_corrections(rig):
            row.operator("piying.forget_lessons", text=translate_message(f"Forget {correction_count}"), icon="X")


class PIYING_PT_puppet_play(_PuppetSubpanel):
    bl_label = "Play"

    def draw(self, context: bpy.types.Context) -> None:
        layout = _create_split_column(self)
        row = layout.row(align=True)
        row.operator("piying.hold_prop", text="Left Hand Holds").side = "L"
        row.operator("piying.hold_prop", text="Right Hand Holds").side = "R"
        layout.operator("piying.add_sound", text="Add Sound...", icon="SPEAKER")
        layout.prop(context.scene, "frame_end", text="Last Frame")
        layout.prop(get_puppet_properties(context), "alongside")
        if not PIYING_OT_put_footage_alongside.draw_progress(layout):
            layout.operator("piying.render_play", text="Render Play...", icon="RENDER_ANIMATION")


CLASSES = (PIYING_PT_puppet, PIYING_PT_puppet_takes, PIYING_PT_puppet_play)

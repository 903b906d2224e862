"""The Character panel: retargeting, key reduction, loops and game exports."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty
from bpy_extras.io_utils import ExportHelper

from ...core.errors import PiyingError
from ..conversion.request_types import BvhSource
from ..conversion.sources import read_bvh_source
from ..properties.retarget import get_retarget_properties
from ..scene.accessors import get_frame_range, require
from ..scene.animation.playback import get_playback, has_playback
from .mixins import OperatorResult, SceneOperator, SidebarPanel, report_message


def _find_target_armature(context: bpy.types.Context) -> bpy.types.Object | None:
    """The character, or else the active armature."""
    active_object = context.active_object
    active_armature = active_object if active_object and active_object.type == "ARMATURE" else None
    return get_retarget_properties(context).character or active_armature


class _PlaybackOperator(SceneOperator):
    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Choose a character, or select an armature, that has an action")
        return has_playback(_find_target_armature(context))


class PIYING_OT_retarget(SceneOperator):
    """Key the source's action, or a BVH file, on the character as a new action"""

    bl_idname = "piying.retarget"
    bl_label = "Retarget"

    filepath: StringProperty(name="BVH File", subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"})
    filter_glob: StringProperty(default="*.bvh", options={"HIDDEN"})
    source_bone_map: StringProperty(
        name="Source Bone Map",
        description="The path of a bone map preset for the BVH file. Without one, its bones are detected",
        options={"SKIP_SAVE"},
    )
    person: IntProperty(
        name="Person",
        description="Which skeleton of a BVH file that has several, counted from 1",
        min=0,
        options={"SKIP_SAVE"},
    )
    browse: BoolProperty(options={"SKIP_SAVE", "HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        if self.browse and not self.filepath:
            context.window_manager.fileselect_add(self)
            return {"RUNNING_MODAL"}
        return self.execute(context)

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.performance import perform
        from ..scene.read_action import read_motion

        properties = get_retarget_properties(context)
        if self.filepath:
            path = Path(bpy.path.abspath(self.filepath))
            bone_map_path = Path(bpy.path.abspath(self.source_bone_map)) if self.source_bone_map else None
            bvh_source = BvhSource(path, person=self.person or None, bone_map_path=bone_map_path)
            perform(context, read_bvh_source(bvh_source, with_labels=False), path.stem, properties.character)
            return
        if self.source_bone_map or self.person:
            raise PiyingError("Source Bone Map and Person apply only to a BVH file.")
        source = properties.source or context.active_object
        if not properties.character or not source or (source == properties.character and not properties.source):
            raise PiyingError("Choose a character, and a source armature or a BVH file.")
        motion = read_motion(context, source, fingers=True)
        perform(context, motion, f"{get_playback(source).name} {properties.character.name}", properties.character)


class PIYING_OT_reduce_keys(_PlaybackOperator):
    """Key the playing action again as a new one, with few Bézier keys that stay within the tolerance"""

    bl_idname = "piying.reduce_keys"
    bl_label = "Reduce Action"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.rekeying import rekey_playback

        properties = get_retarget_properties(context)
        settings = replace(
            properties.to_settings(), tolerance_mm=properties.tolerance_mm, plant_feet=False, start="SOURCE"
        )
        rekey_playback(context, require(_find_target_armature(context)), "Reduced", settings)


class PIYING_OT_make_loop(_PlaybackOperator):
    """Make a new action that repeats without a seam, from the preview range or else the whole of the playing action"""

    bl_idname = "piying.make_loop"
    bl_label = "Make Loop"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.rekeying import rekey_playback

        scene = context.scene
        frame_range = (scene.frame_preview_start, scene.frame_preview_end) if scene.use_preview_range else None
        rekey_playback(
            context,
            require(_find_target_armature(context)),
            "Loop",
            replace(get_retarget_properties(context).to_settings(), loop=True),
            frame_range,
        )
        if frame_range:  # the old range would preview a later cycle, far from the start position
            first_frame, last_frame = get_frame_range(require(_find_target_armature(context).animation_data.action))
            scene.frame_preview_start, scene.frame_preview_end = round(first_frame), round(last_frame) - 1


class PIYING_OT_export_character(ExportHelper, _PlaybackOperator):  # type: ignore[misc]  # the stubs of `invoke` differ
    """Write the character's meshes, deform bones and playing action for a game engine"""

    bl_idname = "piying.export_character"
    bl_label = "Export for a Game"
    bl_options = {"PRESET"}

    filter_glob: StringProperty(default="*.glb;*.fbx", options={"HIDDEN"})
    format: EnumProperty(name="Format", items=[(".glb", "glTF (.glb)", "", 0), (".fbx", "FBX (.fbx)", "", 1)])

    @property
    def filename_ext(self) -> str:
        return self.format

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.export import export_character

        path, has_root_motion = (
            Path(bpy.path.abspath(cast(Any, self).filepath)),
            get_retarget_properties(context).root == "ROOT",
        )
        export_character(context, require(_find_target_armature(context)), path, root_motion=has_root_motion)
        report_message(self, "INFO", f"Wrote {path.name}")


class PIYING_PT_character(SidebarPanel):
    bl_label = "Character"
    bl_order = 2

    def draw(self, context: bpy.types.Context) -> None:
        properties, layout = get_retarget_properties(context), self.layout
        layout.use_property_split, layout.use_property_decorate = True, False
        for name in ("character", "root", "start", "plant_feet", "reduce", "tolerance_mm"):
            layout.prop(properties, name)
        layout.separator()
        layout.prop(properties, "source")
        row = layout.row(align=True)
        row.operator(PIYING_OT_retarget.bl_idname, icon="ARMATURE_DATA")
        row.operator(PIYING_OT_retarget.bl_idname, text="From BVH...", icon="FILEBROWSER").browse = True
        row = layout.row(align=True)
        row.operator(PIYING_OT_reduce_keys.bl_idname, icon="IPO_BEZIER")
        row.operator(PIYING_OT_make_loop.bl_idname, icon="FILE_REFRESH")
        layout.operator(PIYING_OT_export_character.bl_idname, text="Export for a Game...", icon="EXPORT")


CLASSES = (
    PIYING_OT_retarget,
    PIYING_OT_reduce_keys,
    PIYING_OT_make_loop,
    PIYING_OT_export_character,
    PIYING_PT_character,
)

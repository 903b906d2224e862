"""Operators that add, drive and correct puppets."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ...core.errors import PiyingError
from ...core.puppet.settings import BUILT_IN_FIGURES
from ..conversion.request_types import LogSource, Source, VideoSource
from ..conversion.sources import create_source
from ..processes.job import Work, call_by_import_path
from ..properties.capture import get_capture_properties
from ..properties.puppet import FIGURE_ITEMS, find_current_puppet, get_puppet_properties
from ..scene.accessors import get_scene, get_view_layer, require
from ..scene.puppet.queries import find_strip_at_frame, list_puppets
from ..scene.state import find_by_uid, select_result
from .mixins import JobOperator, OperatorResult, SceneOperator, report_message
from .panel_requests import create_log_source, create_video_source

if TYPE_CHECKING:
    from ...core.sources import MotionSource

# For successive new puppets: the position in metres right of the screen's center, and the facing.
DEFAULT_PLACEMENTS = ((-1.2, 1), (1.2, -1), (0, 1), (2.2, -1), (-2.2, 1))
_TRANSIENT_OPTIONS = {"SKIP_SAVE", "HIDDEN"}


def _show_puppet(context: bpy.types.Context, rig: bpy.types.Object) -> None:
    """Make `rig` the current puppet, and show the stage in the viewport."""
    from ..scene.puppet.stage import show_stage_in_viewport

    get_puppet_properties(context).last = rig.name
    select_result(context, rig)
    show_stage_in_viewport(context)


def _get_figure_source(context: bpy.types.Context) -> str:
    if not (figure_source := get_puppet_properties(context).get_figure_source()):
        raise PiyingError("Choose the folder of your custom figure.")
    return figure_source


def _create_file_source(context: bpy.types.Context, path: Path) -> Source:
    """The source at `path` with the panels' settings. The Video panel's settings apply only to its own video."""
    source, capture_properties = create_source(path), get_capture_properties(context)
    if isinstance(source, LogSource):
        return create_log_source(context, path)
    if not isinstance(source, VideoSource):
        return source
    if path == Path(bpy.path.abspath(capture_properties.filepath)):
        source = create_video_source(context, capture_properties, path)
    return replace(source, everyone=get_puppet_properties(context).everyone)


def _read_actor_motion(context: bpy.types.Context) -> "MotionSource":
    """The evaluated animation of the panel's actor, or else of a selected armature that is not a puppet."""
    from ...core.sources import MotionSource
    from ..scene.animation.playback import get_playback
    from ..scene.read_action import read_motion

    rigs, selected_objects = list_puppets(get_scene(context)), get_view_layer(context).objects.selected
    armatures = (candidate for candidate in selected_objects if candidate.type == "ARMATURE" and candidate not in rigs)
    actor = get_puppet_properties(context).actor or next(armatures, None)
    if not actor:
        raise PiyingError("Choose an actor, which is an armature with an action, or drive the puppet from a file.")
    return MotionSource(f"{get_playback(actor).name} Take", [read_motion(context, actor)])


class _PuppetOperator(SceneOperator):
    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Add a puppet first")
        return bool(find_current_puppet(context))


class _StripOperator(SceneOperator):
    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Move the playhead into one of the puppet's takes")
        rig = find_current_puppet(context)
        return bool(rig and find_strip_at_frame(rig, get_scene(context).frame_current))


class PIYING_OT_add_puppet(SceneOperator):
    """Put a shadow puppet on the screen, and build the stage if the scene has none"""

    bl_idname = "piying.add_puppet"
    bl_label = "Add Puppet"

    figure: StringProperty(
        name="Figure", description="A figure's name or folder; else the panel's", options=_TRANSIENT_OPTIONS
    )

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ...core.puppet.figure_file import read_figure
        from ..scene.puppet.rig import add_puppet

        figure, textures = read_figure(bpy.path.abspath(self.figure) or _get_figure_source(context))
        position, facing = DEFAULT_PLACEMENTS[len(list_puppets(get_scene(context))) % len(DEFAULT_PLACEMENTS)]
        _show_puppet(context, add_puppet(context, figure, textures, position, facing, scale=1))


class PIYING_OT_drive_puppet(JobOperator, SceneOperator):
    """Animate the puppet from a video, a sensor log, a BVH file or an armature's action, starting at the playhead"""

    bl_idname = "piying.drive_puppet"
    bl_label = "Drive Puppet"

    filepath: StringProperty(name="File", subtype="FILE_PATH", options=_TRANSIENT_OPTIONS)
    browse: BoolProperty(options=_TRANSIENT_OPTIONS)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        if self.browse and not self.filepath:
            context.window_manager.fileselect_add(self)
            return {"RUNNING_MODAL"}
        return self.execute(context)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        """A file is loaded as a job, during which the selection and the current frame may change."""
        rig = find_current_puppet(context)
        self._puppet_uid = rig.session_uid if rig else None
        self._start_frame = get_scene(context).frame_current
        return JobOperator.execute(self, context) if self.filepath else SceneOperator.execute(self, context)

    def apply_changes(self, context: bpy.types.Context) -> None:
        self.apply_result(context, _read_actor_motion(context))

    def create_work(self, context: bpy.types.Context) -> Work:
        source = _create_file_source(context, Path(bpy.path.abspath(self.filepath)))
        return partial(call_by_import_path, "blender_addon.conversion.puppet:load_motion_source", source)

    def apply_result(self, context: bpy.types.Context, source: "MotionSource") -> None:
        from ..scene.puppet.scene_setup import add_driven_puppets, drive_puppet

        properties = get_puppet_properties(context)
        rig = find_by_uid(list_puppets(get_scene(context)), self._puppet_uid)
        if not properties.sound:
            source = replace(source, sound_start_s=None)
        if rig and len(source.motions) == 1:
            drive_puppet(context, rig, source, properties.to_settings(), self._start_frame)
            return
        first_figure = _get_figure_source(context)
        figure_sources = [first_figure, *(name for name in BUILT_IN_FIGURES if name != first_figure)]
        new_rigs = add_driven_puppets(context, source, figure_sources, properties.to_settings(), self._start_frame)
        _show_puppet(context, new_rigs[0])


class PIYING_OT_restyle_take(_StripOperator):
    """Recompute the take at the playhead with the current Tradition value"""

    bl_idname = "piying.restyle_take"
    bl_label = "Restyle Take"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.puppet.strips import restyle_strip

        restyle_strip(context, require(find_current_puppet(context)), get_puppet_properties(context).tradition)


class PIYING_OT_teach_puppet(_StripOperator):
    """Store the puppet's pose on this frame as a correction, and apply it to similar poses in all its takes"""

    bl_idname = "piying.teach_puppet"
    bl_label = "Teach"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.puppet.strips import learn_pose_correction

        learn_pose_correction(context, require(find_current_puppet(context)))


class PIYING_OT_forget_lessons(_PuppetOperator):
    """Remove all of this puppet's pose corrections"""

    bl_idname = "piying.forget_lessons"
    bl_label = "Forget"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.puppet.strips import set_pose_corrections

        set_pose_corrections(context, require(find_current_puppet(context)), [])


class PIYING_OT_hold_prop(_PuppetOperator):
    """Put the selected objects in the puppet's hand, by their origins"""

    bl_idname = "piying.hold_prop"
    bl_label = "Hold Prop"

    side: EnumProperty(name="Hand", items=[("L", "Left", "", 0), ("R", "Right", "", 1)])

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.puppet.scene_setup import attach_props

        selected_objects = list(get_view_layer(context).objects.selected)
        attach_props(context, require(find_current_puppet(context)), self.side, selected_objects)


class PIYING_OT_export_template(SceneOperator):
    """Write a new folder with a figure's parts as PNG files, to paint your own over"""

    bl_idname = "piying.export_template"
    bl_label = "Export Template"
    bl_options = set()

    filepath: StringProperty(name="New Folder", subtype="FILE_PATH", default="my_figure", options={"HIDDEN"})
    figure: EnumProperty(name="Figure", items=FIGURE_ITEMS)
    knees: BoolProperty(name="Knees", description="Cut each leg into a thigh and a shin")

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ...core.puppet.template import write_template

        output_directory = Path(bpy.path.abspath(self.filepath))
        write_template(self.figure, output_directory, self.knees)
        properties = get_puppet_properties(context)
        properties.figure, properties.folder = "custom", str(output_directory)
        report_message(self, "INFO", f"Wrote {output_directory}")


CLASSES = (
    PIYING_OT_add_puppet,
    PIYING_OT_drive_puppet,
    PIYING_OT_restyle_take,
    PIYING_OT_teach_puppet,
    PIYING_OT_forget_lessons,
    PIYING_OT_hold_prop,
    PIYING_OT_export_template,
)

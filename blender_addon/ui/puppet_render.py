"""Operators for a play's sound and render."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import bpy
from bpy.props import BoolProperty, StringProperty
from bpy_extras.io_utils import ExportHelper, ImportHelper

from ...core.errors import PiyingError
from ..processes.job import Work
from ..properties.capture import get_capture_properties
from ..properties.puppet import get_puppet_properties
from ..scene.accessors import get_scene
from ..scene.modal_state import POLL_INTERVAL_S
from ..scene.puppet.queries import check_local, find_screen, find_stage_camera
from .mixins import JobOperator, OperatorResult, SceneOperator, report_error, report_message


def _list_protected_paths(context: bpy.types.Context) -> list[Path]:
    """The Video panel's file, which no data-block refers to until it is captured."""
    return [Path(bpy.path.abspath(get_capture_properties(context).filepath))]


class PIYING_OT_add_sound(SceneOperator, ImportHelper):  # type: ignore[misc]  # the stubs of `invoke` differ
    """Add music or speech to the play, starting at the playhead"""

    bl_idname = "piying.add_sound"
    bl_label = "Add Sound"

    if TYPE_CHECKING:
        filepath: str  # declared by ImportHelper
    filter_sound: BoolProperty(default=True, options={"HIDDEN"})
    filter_movie: BoolProperty(default=True, options={"HIDDEN"})
    filter_folder: BoolProperty(default=True, options={"HIDDEN"})

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.puppet.scene_setup import add_soundtrack

        scene = get_scene(context)
        add_soundtrack(scene, Path(bpy.path.abspath(self.filepath)), scene.frame_current)


class PIYING_OT_apply_stage_settings(SceneOperator):
    """Give the scene the camera, render engine, samples and view transform that Render Play uses"""

    bl_idname = "piying.apply_stage_settings"
    bl_label = "Apply Stage Settings"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Add a puppet first")
        return bool(find_screen(get_scene(context)))

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.puppet.render_settings import apply_stage_settings

        check_local(get_scene(context))
        apply_stage_settings(get_scene(context))


class PIYING_OT_render_play(ExportHelper, bpy.types.Operator):  # type: ignore[misc]  # the stubs of `invoke` differ
    """Render the stage, with its sound, to an .mp4 file. The scene's settings are not changed"""

    bl_idname = "piying.render_play"
    bl_label = "Render Play"
    filename_ext = ".mp4"

    if TYPE_CHECKING:
        filepath: str  # declared by ExportHelper
    filter_glob: StringProperty(default="*.mp4", options={"HIDDEN"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Needs a camera, which Add Puppet makes, and no other render running")
        scene = get_scene(context)
        return bool(scene.camera or find_stage_camera(scene)) and not bpy.app.is_job_running("RENDER")

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        from ..scene.puppet.render import MovieRenderSession, list_footage_spans, render_movie

        scene, output_path = get_scene(context), Path(bpy.path.abspath(self.filepath))
        try:
            if get_puppet_properties(context).alongside:
                list_footage_spans(scene)  # raises for missing footage, before the slow render
            if bpy.app.background or not self.options.is_invoke:
                render_movie(scene, output_path, protected_paths=_list_protected_paths(context))
                return self._finish(context, "EXEC_DEFAULT")
            self._session = MovieRenderSession(scene, output_path, protected_paths=_list_protected_paths(context))
        except PiyingError as error:
            return report_error(self, error)
        self._timer = context.window_manager.event_timer_add(POLL_INTERVAL_S, window=context.window)
        context.window_manager.modal_handler_add(self)
        bpy.ops.render.render("INVOKE_DEFAULT", animation=True)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        if event.type != "TIMER" or bpy.app.is_job_running("RENDER"):
            return {"PASS_THROUGH"}
        try:
            self._session.commit()
        except PiyingError as error:
            report_message(self, "WARNING", str(error))
            return {"CANCELLED"}
        finally:
            self.cancel(context)
        return self._finish(context, "INVOKE_DEFAULT")

    def cancel(self, context: bpy.types.Context) -> None:
        context.window_manager.event_timer_remove(self._timer)
        self._session.close()

    def _finish(self, context: bpy.types.Context, execution_context: str) -> OperatorResult:
        if get_puppet_properties(context).alongside:
            cast(Any, bpy.ops).piying.put_footage_alongside(execution_context, filepath=self.filepath)
        report_message(self, "INFO", f"Wrote {self.filepath}")
        return {"FINISHED"}


class PIYING_OT_put_footage_alongside(JobOperator):
    """Widen a movie of this play to show each take's video beside it"""

    bl_idname = "piying.put_footage_alongside"
    bl_label = "Footage Alongside"
    bl_options = {"INTERNAL"}

    filepath: StringProperty(subtype="FILE_PATH")

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        return self.execute(context)

    def create_work(self, context: bpy.types.Context) -> Work:
        from ...core.puppet.side_by_side import add_footage_side_by_side
        from ..scene.puppet.render import check_movie_path, list_footage_spans

        movie_path = Path(bpy.path.abspath(self.filepath))
        check_movie_path(movie_path, _list_protected_paths(context))
        return partial(add_footage_side_by_side, movie_path, list_footage_spans(get_scene(context)))

    def apply_result(self, context: bpy.types.Context, result: None) -> None:
        report_message(self, "INFO", f"Put the footage in {self.filepath}")


CLASSES = (PIYING_OT_add_sound, PIYING_OT_apply_stage_settings, PIYING_OT_render_play, PIYING_OT_put_footage_alongside)

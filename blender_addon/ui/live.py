"""The Live panel: a webcam poses the rig or the puppet, and a recording is then captured as an action."""

import time
from pathlib import Path
from typing import Any, cast

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

from ...core.errors import PiyingError
from ..properties.capture import get_capture_properties
from ..properties.path_options import STORED_PATH_OPTIONS
from ..properties.puppet import find_current_puppet, get_puppet_properties
from ..properties.retarget import get_retarget_properties
from ..scene.accessors import get_scene
from ..scene.state import roll_back_on_error
from .mixins import OperatorResult, SidebarPanel, is_interactive_call, redraw_sidebars, report_error

UPDATE_INTERVAL_S = 1 / 120
_sessions: list[Any] = []  # the running `LiveSession`, if any


class LiveProperties(bpy.types.PropertyGroup):
    camera: IntProperty(name="Camera", description="Which webcam, from 0", min=0, max=63)
    target: EnumProperty(
        name="Drives",
        items=[
            ("RIG", "Rig", "The chosen character, or else a mannequin", 0),
            ("PUPPET", "Puppet", "The selected shadow puppet", 1),
        ],
    )
    folder: StringProperty(
        name="Takes",
        description="Where Record keeps its videos. If empty, Piying in your Videos folder",
        subtype="DIR_PATH",
        options=STORED_PATH_OPTIONS,
    )

    def create_recording_path(self) -> Path:
        import platformdirs

        directory = Path(bpy.path.abspath(self.folder)) if self.folder else platformdirs.user_videos_path() / "Piying"
        return directory / time.strftime("Take %Y-%m-%d %H.%M.%S.mp4")


def get_live_properties(context: bpy.types.Context) -> LiveProperties:
    return cast(Any, context.scene).piying_live


class PIYING_OT_live(bpy.types.Operator):
    """Follow the webcam in the viewport. Nothing is saved unless you press Record"""

    bl_idname = "piying.live"
    bl_label = "Start"
    _status = ""

    filepath: StringProperty(
        name="Video", description="Play this file in place of the camera", subtype="FILE_PATH", options={"SKIP_SAVE"}
    )
    record: BoolProperty(name="Record", description="Record from the start", options={"SKIP_SAVE"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("A live session is running")
        return not _sessions

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        """From a script, this processes `filepath` to its end. A camera needs a window, in which it can be stopped."""
        try:
            with roll_back_on_error():
                self._start_session(context)
        except (PiyingError, OSError) as error:
            return report_error(self, error)
        self._timer = None
        if self.filepath and not is_interactive_call(self):
            while not _sessions[0].job.is_done:
                _sessions[0].update_pose()
                time.sleep(UPDATE_INTERVAL_S)
            return self._finish_session(context, "EXEC_DEFAULT")
        self._timer = context.window_manager.event_timer_add(UPDATE_INTERVAL_S, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        session = _sessions[0]
        if event.type == "ESC" and event.value == "PRESS":
            session.pose_buffer.request_stop()
            return {"RUNNING_MODAL"}
        if event.type == "TIMER":
            if session.job.is_done:
                return self._finish_session(context, "INVOKE_DEFAULT")
            session.update_pose()
            if session.status != self._status:
                self._status = session.status
                redraw_sidebars(context)
        return {"PASS_THROUGH"}

    def cancel(self, context: bpy.types.Context) -> None:
        """Also called when Blender opens another file or quits: a recording is still finished."""
        _sessions.pop().close()
        if self._timer:
            context.window_manager.event_timer_remove(self._timer)
        redraw_sidebars(context)

    def _start_session(self, context: bpy.types.Context) -> None:
        from ..scene.live import LiveSession

        properties = get_live_properties(context)
        self._drives_puppet = properties.target == "PUPPET"
        rig = find_current_puppet(context) if self._drives_puppet else get_retarget_properties(context).character
        if self._drives_puppet and not rig:
            raise PiyingError("There is no puppet to drive: add one first.")
        if not self.filepath and bpy.app.background:
            raise PiyingError("A webcam needs Blender's window: without one, give a video as filepath.")
        source = Path(bpy.path.abspath(self.filepath)) if self.filepath else properties.camera
        puppet_settings = get_puppet_properties(context).to_settings() if self._drives_puppet else None
        _sessions.append(
            LiveSession(
                context,
                source,
                properties.create_recording_path(),
                get_capture_properties(context).to_settings(get_scene(context)),
                rig,
                puppet_settings,
            )
        )
        if self.record:
            _sessions[0].pose_buffer.start_recording()

    def _finish_session(self, context: bpy.types.Context, execution_context: str) -> OperatorResult:
        try:
            recording_path, error_message = _sessions[0].job.wait_for_result()
        except PiyingError as error:
            recording_path, error_message = None, str(error)
        self.cancel(context)
        if recording_path and self._drives_puppet:
            cast(Any, bpy.ops).piying.drive_puppet(execution_context, True, filepath=str(recording_path))
        elif recording_path:
            capture_properties = get_capture_properties(context)
            capture_properties.filepath, capture_properties.start, capture_properties.end = str(recording_path), 0, 0
            cast(Any, bpy.ops).piying.capture_video(
                execution_context, True, filepath=str(recording_path), from_panel=True
            )
        return report_error(self, PiyingError(error_message)) if error_message else {"FINISHED"}


class PIYING_OT_live_control(bpy.types.Operator):
    """Start recording; or stop, and capture the recording with the full solver"""

    bl_idname = "piying.live_control"
    bl_label = "Record or Stop"
    bl_options = {"INTERNAL"}

    record: BoolProperty(options={"SKIP_SAVE"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(_sessions)

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        if self.record:
            _sessions[0].pose_buffer.start_recording()
        else:
            _sessions[0].pose_buffer.request_stop()
        return {"FINISHED"}


class PIYING_PT_live(SidebarPanel):
    bl_label = "Live"
    bl_order = 5
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        properties, column = get_live_properties(context), self.layout.column()
        column.use_property_split, column.use_property_decorate, column.enabled = True, False, not _sessions
        column.prop(properties, "camera")
        column.row().prop(properties, "target", expand=True)
        column.prop(properties, "folder")
        row = self.layout.row(align=True)
        row.scale_y = 1.4
        if not _sessions:
            row.operator(PIYING_OT_live.bl_idname, icon="OUTLINER_OB_CAMERA")
            return
        is_recording = _sessions[0].pose_buffer.is_recording
        row.operator(
            PIYING_OT_live_control.bl_idname, text="Record", icon="REC", depress=is_recording
        ).record = not is_recording
        row.operator(PIYING_OT_live_control.bl_idname, text="Stop", icon="PAUSE")
        self.layout.label(text=_sessions[0].status)


CLASSES = (LiveProperties, PIYING_OT_live, PIYING_OT_live_control, PIYING_PT_live)


def register() -> None:
    cast(Any, bpy.types.Scene).piying_live = PointerProperty(type=LiveProperties)


def unregister() -> None:
    while _sessions:
        _sessions.pop().close()
    del cast(Any, bpy.types.Scene).piying_live

"""The Sensor Log panel: importing a log as a labelled action, and rebuilding it after edits."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import bpy
from bpy_extras.io_utils import poll_file_object_drop

from ...core.errors import PiyingError
from ...core.retarget.settings import RetargetSettings
from ...core.sensor.settings import LOG_SUFFIXES, GaitSettings
from ..processes.job import Work, call_by_import_path
from ..properties.retarget import get_retarget_properties
from ..properties.sensor import get_sensor_properties
from ..scene.accessors import get_active_action, get_scene, require
from ..scene.state import find_by_uid, get_scene_frame_rate
from .mixins import JobOperator, OperatorResult, SidebarPanel, report_message
from .panel_requests import create_gait_settings, create_log_source

if TYPE_CHECKING:
    from ...core.sensor.gait import GaitResult
    from ...core.sensor.log import SensorLog


def _read_gait_settings(context: bpy.types.Context, settings: RetargetSettings) -> GaitSettings:
    from ..scene.sensor.path_curve import read_curve_points

    properties, gait = get_sensor_properties(context), create_gait_settings(context)
    frame_rate = get_scene_frame_rate(get_scene(context))
    gait = replace(gait, rate=frame_rate, in_place=gait.in_place or settings.root == "NONE")
    if properties.path != "CURVE":
        return gait
    if not properties.curve:
        raise PiyingError("Choose the curve to follow, or another Path.")
    points, is_closed = read_curve_points(properties.curve)
    return replace(gait, curve=points, closed=is_closed, turn_back=properties.ends == "TURN")


def _get_keying_settings(context: bpy.types.Context, settings: RetargetSettings) -> RetargetSettings:
    """A curve or the props fix the motion's world position, and gait synthesis has already planted the feet."""
    properties = get_sensor_properties(context)
    start = "SOURCE" if properties.path == "CURVE" or properties.stairs else settings.start
    return replace(settings, plant_feet=False, start=start)


def _has_log_action(candidate: bpy.types.Object | None) -> bool:
    action = get_active_action(candidate) if candidate and candidate.type == "ARMATURE" else None
    return bool(action and action.get("piying_log"))


def _find_log_rig(context: bpy.types.Context) -> bpy.types.Object | None:
    """An armature that plays a log: the active object or its parent, the character, or the scene's only one."""
    active_object = context.active_object
    for candidate in (
        active_object,
        active_object and active_object.parent,
        get_retarget_properties(context).character,
    ):
        if _has_log_action(candidate):
            return candidate
    log_rigs = list(filter(_has_log_action, context.scene.objects))
    return log_rigs[0] if len(log_rigs) == 1 else None


class PIYING_OT_import_sensor_log(JobOperator):
    """Label a phone's accelerometer log, and key a character that moves in step with it"""

    bl_idname = "piying.import_sensor_log"
    bl_label = "Import Sensor Log"

    filepath: bpy.props.StringProperty(name="Log", subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"})
    filter_glob: bpy.props.StringProperty(default=";".join(f"*{suffix}" for suffix in LOG_SUFFIXES), options={"HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        if self.filepath:  # a dropped file
            return context.window_manager.invoke_props_dialog(
                self, title=Path(self.filepath).name, confirm_text="Import"
            )
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def draw(self, context: bpy.types.Context) -> None:
        _draw_motion_settings(require(self.layout), context)
        header, body = self.layout.panel("piying_reading", default_closed=True)
        header.label(text="Reading")
        if body:
            _draw_reader_settings(body, context)

    def create_work(self, context: bpy.types.Context) -> Work:
        if not self.filepath:
            raise PiyingError("Choose a log to import.")
        character, skeleton = get_retarget_properties(context).character, None
        if character:
            from ..scene.performance import check_character
            from ..scene.read_action import read_character_skeleton

            check_character(character)
            skeleton = read_character_skeleton(character)
        self._character_uid, self._has_props = (
            character and character.session_uid,
            get_sensor_properties(context).stairs,
        )
        self._settings = get_retarget_properties(context).to_settings()
        self._keying_settings = _get_keying_settings(context, self._settings)
        source = create_log_source(context, Path(bpy.path.abspath(self.filepath)))
        return partial(
            call_by_import_path,
            "core.sensor.animate:convert_log",
            source.path,
            source.settings,
            _read_gait_settings(context, self._settings),
            skeleton,
        )

    def apply_result(self, context: bpy.types.Context, result: tuple[SensorLog, GaitResult]) -> None:
        from ...core.sensor.recognise import NO_GRAVITY
        from ..scene.performance import perform
        from ..scene.sensor.sensor_data import complete_log_import

        (log, gait), character = result, find_by_uid(bpy.data.objects, self._character_uid)
        rig = perform(
            context, gait.motion, Path(log.name.partition("/")[0]).stem, character, "SENSOR", self._keying_settings
        )
        complete_log_import(context, rig, log, gait.props if self._has_props else None, self._settings)
        if not log.has_gravity:
            report_message(self, "WARNING", NO_GRAVITY.format(log.name))


class PIYING_OT_rebuild_sensor_motion(JobOperator):
    """Animate the log again as a new action, from the labels and the path as they are now"""

    bl_idname = "piying.rebuild_sensor_motion"
    bl_label = "Rebuild"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Select an armature whose action came from a sensor log")
        return cls.has_result() or _find_log_rig(context) is not None

    def create_work(self, context: bpy.types.Context) -> Work:
        from ...core.sensor.animate import animate_segments
        from ..scene.generated.regeneration import create_proxy
        from ..scene.performance import check_character
        from ..scene.read_action import read_character_skeleton
        from ..scene.sensor.sensor_data import get_keying_matrix, read_log_segments, read_log_settings, read_stored_log

        rig, properties = require(_find_log_rig(context)), get_sensor_properties(context)
        check_character(rig)
        action = require(get_active_action(rig))
        log, settings = (
            read_stored_log(action),
            read_log_settings(action, get_retarget_properties(context).to_settings()),
        )
        self._rig_uid, self._action_uid, self._has_props = rig.session_uid, action.session_uid, properties.stairs
        self._keying_settings = _get_keying_settings(context, settings)
        self._rig_matrix = get_keying_matrix(context, rig, follows_curve=properties.path == "CURVE")
        with create_proxy(rig, self._rig_matrix) as proxy:
            skeleton = read_character_skeleton(proxy)
        return partial(
            animate_segments, log, read_log_segments(action), _read_gait_settings(context, settings), skeleton
        )

    def apply_result(self, context: bpy.types.Context, result: GaitResult) -> None:
        from ..scene.performance import check_character
        from ..scene.sensor.sensor_data import rebuild_log_action

        rig, action = find_by_uid(context.scene.objects, self._rig_uid), find_by_uid(bpy.data.actions, self._action_uid)
        if not rig or not rig.animation_data or not action:
            raise PiyingError("The armature was removed while its motion was being rebuilt.")
        check_character(rig)
        boxes = result.props if self._has_props else None
        if preserved_props := rebuild_log_action(
            context, rig, action, result.motion, boxes, self._keying_settings, self._rig_matrix
        ):
            report_message(
                self, "WARNING", f"{preserved_props.name} is kept as it was, and does not match the new action."
            )


class PIYING_FH_sensor_log(bpy.types.FileHandler):
    bl_label = "Sensor Log"
    bl_import_operator = PIYING_OT_import_sensor_log.bl_idname
    bl_file_extensions = ";".join(LOG_SUFFIXES)

    @classmethod
    def poll_drop(cls, context: bpy.types.Context | None) -> bool:
        return poll_file_object_drop(require(context))


def _draw_motion_settings(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    properties = get_sensor_properties(context)
    layout.use_property_split, layout.use_property_decorate = True, False
    layout.prop(properties, "path")
    if properties.path == "CURVE":
        layout.prop(properties, "curve")
        layout.prop(properties, "ends")
    layout.row().prop(properties, "pocket", expand=True)
    layout.prop(properties, "stairs")


def _draw_reader_settings(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    properties = get_sensor_properties(context)
    layout.use_property_split, layout.use_property_decorate = True, False
    layout.prop(properties, "model")
    if properties.model == "OWN":
        layout.prop(properties, "model_file")
    for name in ("use_activity", "person", "columns", "units", "time_unit", "rate", "start", "end", "longest_gap"):
        layout.prop(properties, name)


class PIYING_PT_sensor(SidebarPanel):
    bl_label = "Sensor Log"
    bl_order = 1

    def draw(self, context: bpy.types.Context) -> None:
        _draw_motion_settings(require(self.layout), context)
        if not PIYING_OT_import_sensor_log.draw_progress(require(self.layout)):
            self.layout.operator(PIYING_OT_import_sensor_log.bl_idname, icon="IMPORT")
        if not PIYING_OT_rebuild_sensor_motion.draw_progress(require(self.layout)):
            self.layout.operator(PIYING_OT_rebuild_sensor_motion.bl_idname, icon="FILE_REFRESH")


class PIYING_PT_sensor_reading(SidebarPanel):
    bl_label = "Reading"
    bl_parent_id = "PIYING_PT_sensor"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        _draw_reader_settings(require(self.layout), context)


CLASSES = (
    PIYING_OT_import_sensor_log,
    PIYING_OT_rebuild_sensor_motion,
    PIYING_FH_sensor_log,
    PIYING_PT_sensor,
    PIYING_PT_sensor_reading,
)


def _draw_import_menu(self: Any, context: bpy.types.Context) -> None:
    self.layout.operator(PIYING_OT_import_sensor_log.bl_idname, text="Sensor Log (Piying)")


def register() -> None:
    cast(Any, bpy.types.TOPBAR_MT_file_import).append(_draw_import_menu)


def unregister() -> None:
    cast(Any, bpy.types.TOPBAR_MT_file_import).remove(_draw_import_menu)

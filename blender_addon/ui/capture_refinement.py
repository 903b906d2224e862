"""The Refine Capture panel: corrections, and solving a capture again from its stored track."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import bpy
from bpy.props import (
    EnumProperty,
    IntProperty,
)

from ...core.errors import PiyingError
from ..processes.job import Work, call_by_import_path
from ..properties.capture import draw_solve_options
from ..properties.capture_data import CORRECTION_ITEMS, CaptureData, get_capture_data
from ..properties.retarget import get_retarget_properties
from ..scene.accessors import get_scene, require
from ..scene.state import find_by_uid
from ..scene.stored_properties import is_capture
from ..translation import translate_message
from .mixins import JobOperator, OperatorResult, SceneOperator, SidebarPanel, report_message

MAX_LISTED_RANGE_COUNT = 12
DEFAULT_CORRECTION_DURATION_S = 0.25


def _find_capture(context: bpy.types.Context) -> tuple[bpy.types.Action | None, bpy.types.NlaStrip | None]:
    """The active armature's capture: its active action, or else that of the NLA strip nearest the playhead."""
    rig, frame = context.active_object, context.scene.frame_current
    animation = rig.animation_data if rig and rig.type == "ARMATURE" else None
    if not animation:
        return None, None
    strips = [strip for track in animation.nla_tracks for strip in track.strips]
    strips.sort(key=lambda strip: max(strip.frame_start - frame, frame - strip.frame_end))
    if animation.use_tweak_mode:
        strips.sort(key=lambda strip: strip.action != animation.action)
    candidates: list[tuple[bpy.types.Action | None, bpy.types.NlaStrip | None]] = [
        (strip.action, strip) for strip in strips
    ]
    if not animation.use_tweak_mode:
        candidates.insert(0, (animation.action, None))
    return next((pair for pair in candidates if pair[0] and pair[0].is_editable and is_capture(pair[0])), (None, None))


def _has_capture(context: bpy.types.Context) -> bool:
    return _find_capture(context)[0] is not None


def _get_captured_action(context: bpy.types.Context) -> bpy.types.Action:
    return require(_find_capture(context)[0])


class _CaptureOperator(SceneOperator):
    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Select an armature that plays a capture")
        return _has_capture(context)


class PIYING_OT_solve_again(JobOperator):
    """Solve the capture again with these settings and corrections. The video is not read"""

    bl_idname = "piying.solve_again"
    bl_label = "Solve Again"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Select an armature that plays a capture")
        return cls.has_result() or _has_capture(context)

    def create_work(self, context: bpy.types.Context) -> Work:
        from ..scene.capture.capture_data import read_capture_settings, read_track

        action = _get_captured_action(context)
        capture_data, track = get_capture_data(action), read_track(action)
        self._rig_uid, self._action_uid = context.active_object.session_uid, action.session_uid
        self._settings = read_capture_settings(action, track.start)
        return partial(
            call_by_import_path,
            "core.pose.capture:solve_track",
            track,
            capture_data.video_name,
            self._settings,
            capture_data.everyone,
        )

    def apply_result(self, context: bpy.types.Context, result: Any) -> None:
        from ..scene.capture.capture_data import update_capture

        rig, action = find_by_uid(bpy.data.objects, self._rig_uid), find_by_uid(bpy.data.actions, self._action_uid)
        if not rig or not action or get_capture_data(action).place >= len(result):
            raise PiyingError("The capture that was being solved no longer exists.")
        properties = get_retarget_properties(context)
        fallback_settings = replace(properties.to_settings(), tolerance_mm=properties.tolerance_mm)  # for version 1
        motion = result[get_capture_data(action).place]
        preserved = update_capture(context, rig, action, motion, self._settings.height, fallback_settings)
        if preserved.action_backup:
            report_message(self, "WARNING", f"Your edited keys are kept in the action {preserved.action_backup.name}.")
        if preserved.previous_camera:
            old_name, new_name = preserved.previous_camera.name, get_capture_data(action).camera.name
            report_message(self, "WARNING", f"{old_name} is kept as it was. {new_name} matches the new solve.")


class PIYING_OT_add_correction(_CaptureOperator):
    """Correct the preview range, or else the next quarter of a second. Then solve again"""

    bl_idname = "piying.add_correction"
    bl_label = "Add Correction"

    kind: EnumProperty(name="Correction", items=CORRECTION_ITEMS)

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.generated.retiming import follow_moved_keyframes
        from ..scene.labels.markers import to_action_frame

        scene, action, strip = get_scene(context), _get_captured_action(context), _find_capture(context)[1]
        follow_moved_keyframes(action)
        frames = (
            scene.frame_current,
            scene.frame_current + round(get_capture_data(action).rate * DEFAULT_CORRECTION_DURATION_S),
        )
        if scene.use_preview_range:
            frames = scene.frame_preview_start, scene.frame_preview_end
        correction = get_capture_data(action).corrections.add()
        correction.kind = self.kind
        action_frames = (round(to_action_frame(strip, frame)) if strip else frame for frame in frames)
        correction.start, correction.end = sorted(action_frames)


class PIYING_OT_preview_low_confidence(_CaptureOperator):
    """Set the preview range to these frames, to check or correct them"""

    bl_idname = "piying.preview_low_confidence"
    bl_label = "Preview Range"
    bl_options = {"UNDO", "INTERNAL"}

    index: IntProperty(min=0)

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.markers import find_scene_range

        scene, action, strip = get_scene(context), _get_captured_action(context), _find_capture(context)[1]
        ranges = get_capture_data(action).low_confidence_ranges
        if self.index >= len(ranges):
            raise PiyingError(f"{action.name} has no low-confidence range number {self.index}.")
        start, stop = ranges[self.index].start, ranges[self.index].end + 1
        if strip:
            start, stop = find_scene_range(require(context.active_object), action, start, stop, scene.frame_current)
        scene.use_preview_range = True
        scene.frame_preview_start, scene.frame_preview_end = round(start), max(round(start), round(stop) - 1)
        scene.frame_set(round(start))


class PIYING_OT_remove_correction(_CaptureOperator):
    """Remove this correction"""

    bl_idname = "piying.remove_correction"
    bl_label = "Remove Correction"
    bl_options = {"UNDO", "INTERNAL"}

    index: IntProperty(min=0)

    def apply_changes(self, context: bpy.types.Context) -> None:
        get_capture_data(_get_captured_action(context)).corrections.remove(self.index)


class PIYING_OT_view_footage(_CaptureOperator):
    """Look through the shot's camera, to see the rig over the footage"""

    bl_idname = "piying.view_footage"
    bl_label = "View Over Footage"
    bl_options = {"INTERNAL"}

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        view, camera = (
            cast(bpy.types.SpaceView3D, context.space_data),
            get_capture_data(_get_captured_action(context)).camera,
        )
        view.use_local_camera = camera != context.scene.camera
        view.camera, view.region_3d.view_perspective = camera, "CAMERA"
        return {"FINISHED"}


class PIYING_PT_take(SidebarPanel):
    bl_label = "Refine Capture"
    bl_order = 0

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return _has_capture(context)

    def draw(self, context: bpy.types.Context) -> None:
        layout, capture_data = require(self.layout), get_capture_data(_get_captured_action(context))
        if capture_data.camera:
            layout.operator(PIYING_OT_view_footage.bl_idname, icon="VIEW_CAMERA")
        _draw_low_confidence_ranges(capture_data, layout)
        draw_solve_options(capture_data, layout)
        if capture_data.version > 1:  # version 1 gets its Character settings when it is solved again
            _draw_retarget_settings(capture_data, layout)
        for index, correction in enumerate(capture_data.corrections):
            column = layout.column(align=True)
            row = column.row(align=True)
            row.prop(correction, "kind", text="")
            row.operator(PIYING_OT_remove_correction.bl_idname, text="", icon="X").index = index
            row = column.row(align=True)
            row.prop(correction, "start", text="From")
            row.prop(correction, "end", text="To")
        layout.operator_menu_enum(PIYING_OT_add_correction.bl_idname, "kind", icon="ADD")
        if not PIYING_OT_solve_again.draw_progress(layout):
            layout.operator(PIYING_OT_solve_again.bl_idname, icon="FILE_REFRESH")


def _draw_low_confidence_ranges(capture_data: CaptureData, layout: bpy.types.UILayout) -> None:
    if not (ranges := capture_data.low_confidence_ranges):
        return
    column = layout.box().column(align=True)
    column.label(text="Low Confidence", icon="ERROR")
    for index, frame_range in enumerate(ranges[:MAX_LISTED_RANGE_COUNT]):
        text = translate_message(f"Frames {frame_range.start}-{frame_range.end}")
        column.operator(PIYING_OT_preview_low_confidence.bl_idname, text=text, icon="PREVIEW_RANGE").index = index
    if len(ranges) > MAX_LISTED_RANGE_COUNT:
        column.label(text=translate_message(f"{len(ranges) - MAX_LISTED_RANGE_COUNT} more, at the Unsure markers"))


def _draw_retarget_settings(capture_data: CaptureData, layout: bpy.types.UILayout) -> None:
    header, body = layout.panel("piying_take_character", default_closed=True)
    header.label(text="Character")
    if body:
        body.use_property_split, body.use_property_decorate = True, False
        body.prop(capture_data, "root_motion")
        body.prop(capture_data, "start_position")
        if not capture_data.mannequin_height:
            body.prop(capture_data, "plant_feet")
        body.prop(capture_data, "tolerance_mm")


CLASSES = (
    PIYING_OT_solve_again,
    PIYING_OT_add_correction,
    PIYING_OT_preview_low_confidence,
    PIYING_OT_remove_correction,
    PIYING_OT_view_footage,
    PIYING_PT_take,
)

"""Capturing a video: the Video panel, the File > Import entry and the drop handler."""

from functools import partial
from pathlib import Path
from typing import Any, cast

import bpy
import bpy.utils.previews
from bpy.props import StringProperty

from ...core.errors import PiyingError
from ...core.video.formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from ..processes.job import Work, call_by_import_path
from ..properties.capture import OPTION_NAMES, CaptureOptions, get_capture_properties
from ..properties.capture_data import get_capture_data
from ..properties.retarget import get_retarget_properties
from ..scene.accessors import require
from ..scene.state import find_by_uid
from ..translation import translate_message
from .mixins import JobOperator, OperatorResult, SidebarPanel, report_message
from .panel_requests import create_video_source

MAX_THUMBNAIL_COUNT = 12
THUMBNAIL_ICON_SCALE = 3.5
PER_VIDEO_OPTION_NAMES = ("start", "end", "person")
_thumbnail_previews: dict[str, Any] = {}  # at most one preview collection, by the path of its video


def _resolve_video_path(stored_path: str) -> Path:
    if not stored_path:
        raise PiyingError("Choose a video first.")
    return Path(bpy.path.abspath(stored_path))


def _clear_thumbnails() -> None:
    while _thumbnail_previews:
        bpy.utils.previews.remove(_thumbnail_previews.popitem()[1])


def _show_thumbnails(path: Path, thumbnails: Any) -> None:
    import numpy as np

    _clear_thumbnails()
    previews = _thumbnail_previews[str(path)] = bpy.utils.previews.new()
    for number, rgb in enumerate(thumbnails[:MAX_THUMBNAIL_COUNT], 1):
        preview: Any = previews.new(str(number))
        preview.image_size = rgb.shape[:2]
        rgba = np.pad(rgb[::-1] / 255, [(0, 0), (0, 0), (0, 1)], constant_values=1)  # bottom row first
        preview.image_pixels_float = rgba.ravel()


class PIYING_OT_capture_video(CaptureOptions, JobOperator):
    """Turn a video of a person into an animated rig, with a camera that matches the shot"""

    bl_idname = "piying.capture_video"
    bl_label = "Capture Video"

    filepath: StringProperty(name="Video", subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"})
    filter_glob: StringProperty(
        default=";".join(f"*{suffix}" for suffix in VIDEO_SUFFIXES + IMAGE_SUFFIXES), options={"HIDDEN"}
    )
    from_panel: bpy.props.BoolProperty(options={"SKIP_SAVE", "HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        properties = get_capture_properties(context)
        # Blender restores the last call's values, but one video's range or person must not apply to the next.
        for name in OPTION_NAMES:
            if not self.properties.is_property_set(name, ghost=False):
                is_reset = not self.from_panel and name in PER_VIDEO_OPTION_NAMES
                setattr(self, name, 0 if is_reset else getattr(properties, name))
        if self.from_panel and properties.filepath:
            self.filepath = properties.filepath
            return self.execute(context)
        if self.filepath:
            return context.window_manager.invoke_props_dialog(
                self, title=Path(self.filepath).name, confirm_text="Capture"
            )
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_options(require(self.layout))
        self.layout.prop(self, "everyone")

    def create_work(self, context: bpy.types.Context) -> Work:
        source = self._source = create_video_source(context, self, _resolve_video_path(self.filepath))
        retarget_properties = get_retarget_properties(context)
        if character := retarget_properties.character:
            from ..scene.performance import check_character

            check_character(character)  # fail before tracking
        self._retarget_settings = retarget_properties.to_settings()
        self._character_uid = character and character.session_uid
        return partial(
            call_by_import_path, "core.pose.capture:run_capture", source.path, source.settings, source.everyone
        )

    def apply_result(self, context: bpy.types.Context, result: Any) -> None:
        from ..scene.capture.capture_data import complete_capture
        from ..scene.performance import perform

        character, rig_name = find_by_uid(bpy.data.objects, self._character_uid), result.video.source.path.stem
        rig = perform(context, result.motions[0], rig_name, character, settings=self._retarget_settings)
        complete_capture(context, rig, result, self._source.settings, self._retarget_settings)
        if self.is_interactive:
            properties = get_capture_properties(context)
            if properties.filepath != self.filepath:
                properties.filepath = self.filepath
            _show_thumbnails(self._source.path, result.track.person_thumbnails)
        other_person_count = len(result.track.people) - len(result.motions)
        summary = translate_message(f"Captured {result.motions[0].duration:.1f} s")
        report_message(self, "INFO", f"{summary}; {other_person_count} more in shot" if other_person_count else summary)
        if ranges := get_capture_data(require(rig.animation_data.action)).low_confidence_ranges:
            range_list = ", ".join(f"{frame_range.start}-{frame_range.end}" for frame_range in ranges)
            report_message(self, "WARNING", f"Low confidence in frames {range_list}: see Refine Capture.")


class PIYING_OT_find_people(JobOperator):
    """Track the video and show a thumbnail of each person. The capture reuses this track"""

    bl_idname = "piying.find_people"
    bl_label = "Find People"
    bl_options = {"INTERNAL"}

    def create_work(self, context: bpy.types.Context) -> Work:
        properties = get_capture_properties(context)
        source = self._source = create_video_source(context, properties, _resolve_video_path(properties.filepath))
        return partial(call_by_import_path, "core.pose.capture:track_people", source.path, source.settings)

    def apply_result(self, context: bpy.types.Context, result: Any) -> None:
        _, track = result
        _show_thumbnails(self._source.path, track.person_thumbnails)


class PIYING_FH_video(bpy.types.FileHandler):
    bl_label = "Capture with Piying"
    bl_import_operator = PIYING_OT_capture_video.bl_idname
    bl_file_extensions = ";".join(VIDEO_SUFFIXES)

    @classmethod
    def poll_drop(cls, context: bpy.types.Context | None) -> bool:
        return bool(context.area and context.area.type == "VIEW_3D")


class PIYING_PT_capture(SidebarPanel):
    bl_label = "Video"
    bl_order = 0

    def draw(self, context: bpy.types.Context) -> None:
        layout, properties = require(self.layout), get_capture_properties(context)
        layout.prop(properties, "filepath", text="")
        properties.draw_options(layout.column())
        if not PIYING_OT_find_people.draw_progress(layout):
            row = layout.row(align=True)
            row.operator(PIYING_OT_find_people.bl_idname, icon="COMMUNITY")
            row.prop(properties, "everyone", toggle=True)
        previews = _thumbnail_previews.get(str(Path(bpy.path.abspath(properties.filepath))), {})
        if len(previews) > 1 and not properties.everyone:
            grid = layout.grid_flow(row_major=True, columns=3, even_columns=True)
            for name, preview in previews.items():
                cell, is_selected = grid.column(align=True), properties.person == int(name)
                cell.template_icon(preview.icon_id, scale=THUMBNAIL_ICON_SCALE)
                button = cell.operator("wm.context_set_int", text=name, depress=is_selected)
                button.data_path, button.value = "scene.piying_capture.person", 0 if is_selected else int(name)
        elif properties.person and not properties.everyone:
            layout.prop(properties, "person")
        if not PIYING_OT_capture_video.draw_progress(layout):
            row = layout.row()
            row.scale_y = 1.4
            row.operator(PIYING_OT_capture_video.bl_idname, icon="OUTLINER_OB_ARMATURE").from_panel = True


def _draw_import_menu(self: Any, context: bpy.types.Context) -> None:
    self.layout.operator(PIYING_OT_capture_video.bl_idname, text="Motion from Video (Piying)")


CLASSES = (PIYING_OT_capture_video, PIYING_OT_find_people, PIYING_FH_video, PIYING_PT_capture)


def register() -> None:
    cast(Any, bpy.types.TOPBAR_MT_file_import).append(_draw_import_menu)


def unregister() -> None:
    cast(Any, bpy.types.TOPBAR_MT_file_import).remove(_draw_import_menu)
    _clear_thumbnails()

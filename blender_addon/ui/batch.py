"""The Batch panel: converts a directory of inputs with the other panels' settings."""

import sys
from functools import partial
from pathlib import Path
from typing import Any, cast

import bpy
from bpy.props import BoolProperty, EnumProperty, PointerProperty, StringProperty

from ...core.errors import PiyingError
from ...core.files import to_valid_unicode
from ..batch.report import BatchReport
from ..batch.settings import COMBINED_FORMATS, FORMATS, REPORT_NAME, BatchSettings
from ..processes.job import Work, call_by_import_path
from ..processes.worker_process import get_blender_executable
from ..properties.path_options import STORED_PATH_OPTIONS
from ..properties.retarget import get_retarget_properties
from ..scene.accessors import require
from ..translation import translate_message
from .mixins import JobOperator, OperatorResult, SidebarPanel, report_message
from .panel_requests import create_templates

MAX_LISTED_FILE_COUNT = 5
FORMAT_NUMBERS = {"bvh": 0, "glb": 1, "fbx": 2, "blend": 3, "mp4": 4, "json": 5, "csv": 6}  # stored in .blend files
_last_reports: list[BatchReport] = []  # at most one


class BatchOptions:
    """Mixin: the properties that the panel stores, and that a script can pass to the operator."""

    folder: StringProperty(
        name="Takes",
        description="A folder of videos, logs and BVH files",
        subtype="DIR_PATH",
        options=STORED_PATH_OPTIONS,
    )
    output: StringProperty(
        name="Output", description="The folder to write to", subtype="DIR_PATH", options=STORED_PATH_OPTIONS
    )
    format: EnumProperty(
        name="Format",
        items=[(name.upper(), f".{name}", FORMATS[name], number) for name, number in FORMAT_NUMBERS.items()],
    )
    puppet: BoolProperty(name="Shadow Puppet", description="A shadow play in each file, in place of a character")
    combine: BoolProperty(name="One File", description="All takes on one character, as actions named after their files")
    character: StringProperty(
        name="Character",
        description="A .blend, .fbx, .glb or .vrm file. Empty takes the Character panel's as saved, or a mannequin",
        subtype="FILE_PATH",
        options=STORED_PATH_OPTIONS,
    )
    recursive: BoolProperty(name="Subfolders", description="Also convert the folders inside")
    force: BoolProperty(name="Replace All", description="Convert everything again, and replace what is there")
    exclude: StringProperty(
        name="Exclude", description="Names or paths to skip, separated by semicolons. * and ? are wildcards"
    )


class BatchProperties(BatchOptions, bpy.types.PropertyGroup):
    pass


def get_batch_properties(context: bpy.types.Context) -> BatchProperties:
    return cast(Any, context.scene).piying_batch


class PIYING_OT_batch(BatchOptions, JobOperator):
    """Convert what is missing or out of date in a folder of takes, in the background. This file is not changed"""

    bl_idname = "piying.batch"
    bl_label = "Convert Folder"
    bl_options = set()

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        return self.execute(context)

    def create_work(self, context: bpy.types.Context) -> Work:
        # An argument that is not given comes from the panel.
        values = {
            name: getattr(
                self if self.properties.is_property_set(name, ghost=False) else get_batch_properties(context), name
            )
            for name in BatchOptions.__annotations__
        }
        settings = _create_settings(values)
        templates = create_templates(context, settings, _resolve_path(values["character"]))
        return partial(call_by_import_path, "blender_addon.batch.run:run_batch", settings, templates)

    def apply_result(self, context: bpy.types.Context, result: BatchReport) -> None:
        _last_reports[:] = [result]
        encoding = sys.stdout.encoding or "utf-8"
        print(result.format_table().encode(encoding, "backslashreplace").decode(encoding))
        if errors := [file.error for file in result.files if file.error]:
            report_message(
                self, "ERROR", "\n".join([f"{_translate_summary(result)}.", *errors[:MAX_LISTED_FILE_COUNT]])
            )
        else:
            report_message(self, "INFO", _translate_summary(result))


def _create_settings(values: dict[str, Any]) -> BatchSettings:
    input_directory, output_directory = _resolve_path(values["folder"]), _resolve_path(values["output"])
    if not input_directory or not output_directory:
        raise PiyingError("Choose a folder of takes, and another for the output.")
    output_format = values["format"].lower()
    is_puppet = values["puppet"] and output_format == "blend"
    is_combined = values["combine"] and output_format in COMBINED_FORMATS and not is_puppet
    return BatchSettings(
        input_directory,
        output_directory,
        output_format,
        puppet=is_puppet,
        combined_stem="takes" if is_combined else "",
        recursive=values["recursive"],
        exclude_patterns=tuple(filter(None, map(str.strip, values["exclude"].split(";")))),
        overwrite=values["force"],
        blender_executable=get_blender_executable(),
    )


def _resolve_path(stored_path: str) -> Path | None:
    if stored_path.startswith("//") and not bpy.data.filepath:
        raise PiyingError(f"{stored_path} is relative to this file, which is not saved yet.")
    return Path(bpy.path.abspath(stored_path)).absolute() if stored_path else None


class PIYING_PT_batch(SidebarPanel):
    bl_label = "Batch"
    bl_order = 6
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        properties, column = get_batch_properties(context), self.layout.column()
        column.use_property_split, column.use_property_decorate = True, False
        for name in ("folder", "recursive", "exclude", "output", "format"):
            column.prop(properties, name)
        output_format = properties.format.lower()
        if output_format == "blend":
            column.prop(properties, "puppet")
        if output_format in (*COMBINED_FORMATS, "bvh") and not (output_format == "blend" and properties.puppet):
            armature = get_retarget_properties(context).character
            placeholder = (
                translate_message(f"{armature.name}, as saved") if armature else translate_message("Mannequin")
            )
            column.prop(properties, "character", placeholder=placeholder)
            if output_format in COMBINED_FORMATS:
                column.prop(properties, "combine")
        column.prop(properties, "force")
        if not PIYING_OT_batch.draw_progress(require(self.layout)):
            row = self.layout.row()
            row.scale_y = 1.4
            row.operator(PIYING_OT_batch.bl_idname, icon="FILE_FOLDER")
            for report in _last_reports:
                _draw_report(self.layout.box(), report)


def _translate_summary(report: BatchReport) -> str:
    return ", ".join(map(translate_message, report.summary.split(", ")))


def _draw_report(layout: bpy.types.UILayout, report: BatchReport) -> None:
    column = layout.column(align=True)
    column.label(text=_translate_summary(report))
    for file in [file for file in report.files if file.error][:MAX_LISTED_FILE_COUNT]:
        column.label(text=to_valid_unicode(file.input_name), icon="ERROR", translate=False)
    uncertain_files = [file for file in report.files if file.low_confidence_ranges and not file.error]
    for file in uncertain_files[:MAX_LISTED_FILE_COUNT]:
        name = to_valid_unicode(file.input_name)
        column.label(text=translate_message(f"Low confidence: {name}"), icon="QUESTION", translate=False)
    buttons = layout.row(align=True)
    buttons.operator("wm.path_open", text="Folder").filepath = str(report.output_directory)
    buttons.operator("wm.path_open", text="Report").filepath = str(report.output_directory / REPORT_NAME)


CLASSES = (BatchProperties, PIYING_OT_batch, PIYING_PT_batch)


def register() -> None:
    cast(Any, bpy.types.Scene).piying_batch = PointerProperty(type=BatchProperties)


def unregister() -> None:
    del cast(Any, bpy.types.Scene).piying_batch
    _last_reports.clear()

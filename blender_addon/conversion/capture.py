"""A video to a keyframed rig."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ...core.errors import PiyingError
from ...core.files import to_valid_unicode
from .output import load_character_skeleton, write_motion
from .request_types import CaptureRequest
from .result import ConversionResult, StageReporter
from .sources import capture_source, get_source_name
from .validation import check_output_path, get_protected_inputs, validate_target

if TYPE_CHECKING:
    import bpy

    from ...core.pose.capture import CaptureResult


def validate_request(request: CaptureRequest) -> None:
    validate_target(request.target)
    settings = request.source.settings
    if settings.best and settings.model_folder:
        from ...core.video.landmark_models import HEAVY_MODEL_NAME

        if not (settings.model_folder / HEAVY_MODEL_NAME).is_file():
            raise PiyingError(f"{settings.model_folder / HEAVY_MODEL_NAME} does not exist.")
    if request.preview_path:
        check_output_path(request.preview_path, (".mp4",), request.overwrite, get_protected_inputs(request))


def run_conversion(request: CaptureRequest, report_stage: StageReporter) -> ConversionResult:
    load_character_skeleton(request)
    captured, result = capture_source(request.source, report_stage)
    if request.output_suffix != ".blend":
        _write_other_people(request, captured)

    def add_scene_objects(context: bpy.types.Context, rig: bpy.types.Object) -> None:
        from ..scene.capture.capture_data import complete_capture

        complete_capture(context, rig, captured, request.source.settings, request.target.settings)

    name = get_source_name(request.source)
    write_motion(request, captured.motions[0], name, request.target.settings, add_scene_objects=add_scene_objects)
    if request.preview_path:
        from ...core.pose.preview import write_preview

        with report_stage(request.preview_path.name) as progress:
            write_preview(captured.video, captured.motions, request.preview_path, progress)
    return result


def _write_other_people(request: CaptureRequest, captured: CaptureResult) -> None:
    """Only a .blend holds several people. In other formats the second goes to OUT_2, and so on."""
    output_path, inputs = request.output_path, get_protected_inputs(request)
    motions_by_path = {
        output_path.with_stem(f"{output_path.stem}_{number}"): motion
        for number, motion in enumerate(captured.motions[1:], 2)
    }
    for path in motions_by_path:
        check_output_path(path, request.output_suffixes, request.overwrite, inputs)
    for path, motion in motions_by_path.items():
        write_motion(replace(request, output_path=path), motion, to_valid_unicode(path.stem), request.target.settings)

"""The conversion layer's sources, targets and requests, built from the panels' properties."""

from dataclasses import replace
from math import inf
from pathlib import Path

import bpy

from ...core.errors import PiyingError
from ...core.pose.settings import CaptureSettings
from ...core.sensor.settings import GaitSettings
from ..batch.settings import SOURCE_KINDS, BatchSettings
from ..conversion.request_types import (
    CaptureRequest,
    LabelRequest,
    LogSource,
    MotionTarget,
    PuppetRequest,
    Request,
    SensorRequest,
    VideoSource,
)
from ..properties.capture import CaptureOptions, get_capture_properties
from ..properties.puppet import get_puppet_properties
from ..properties.retarget import get_retarget_properties
from ..properties.sensor import get_sensor_properties
from ..scene.accessors import get_scene
from ..scene.state import get_scene_frame_rate


def create_video_source(context: bpy.types.Context, options: CaptureOptions, path: Path) -> VideoSource:
    return VideoSource(path, options.to_settings(get_scene(context)), options.everyone)


def create_log_source(context: bpy.types.Context, path: Path) -> LogSource:
    return LogSource(path, get_sensor_properties(context).to_log_settings())


def create_gait_settings(context: bpy.types.Context) -> GaitSettings:
    """Without a frame rate or a curve."""
    properties = get_sensor_properties(context)
    return GaitSettings(in_place=properties.path == "IN_PLACE", left_pocket=properties.pocket == "LEFT")


def create_templates(
    context: bpy.types.Context, settings: BatchSettings, character_path: Path | None
) -> dict[str, Request]:
    """A batch's requests by source kind. They omit the time range, person and curve, which describe only one input.

    Without `character_path`, the character is the Character panel's, from the saved file.
    """
    return {kind: _apply_panels(context, settings.create_template(kind), character_path) for kind in SOURCE_KINDS}


def _apply_panels(context: bpy.types.Context, request: Request, character_path: Path | None) -> Request:
    if isinstance(request, LabelRequest | PuppetRequest):
        if isinstance(request.source, LogSource):
            request = replace(request, source=_create_log_template(context))
        return _apply_puppet_panel(context, request) if isinstance(request, PuppetRequest) else request
    target = _create_target(context, character_path)
    if isinstance(request, CaptureRequest):
        return replace(request, source=_create_video_template(context), target=target)
    if isinstance(request, SensorRequest):
        return replace(request, source=_create_log_template(context), target=target, gait=create_gait_settings(context))
    return replace(request, target=target)


def _create_target(context: bpy.types.Context, character_path: Path | None) -> MotionTarget:
    properties = get_retarget_properties(context)
    settings, armature = properties.to_settings(), None if character_path else properties.character
    if armature and not bpy.data.filepath:
        raise PiyingError(f"Save this file first: the batch reads {armature.name} from it.")
    return MotionTarget(
        frame_rate=get_scene_frame_rate(get_scene(context)),
        character_path=Path(bpy.data.filepath) if armature else character_path,
        armature_name=armature.name if armature else None,
        settings=replace(settings, start="SOURCE") if settings.start == "CHARACTER" else settings,
    )


def _create_video_template(context: bpy.types.Context) -> VideoSource:
    settings = get_capture_properties(context).to_settings(get_scene(context))
    settings = replace(settings, start=0.0, end=None, person=None, sequence_rate=CaptureSettings.sequence_rate)
    return VideoSource(Path(), settings if settings.best else replace(settings, model_folder=None))


def _create_log_template(context: bpy.types.Context) -> LogSource:
    source = create_log_source(context, Path())
    return replace(source, settings=replace(source.settings, start=0.0, end=inf, person=""))


def _apply_puppet_panel(context: bpy.types.Context, request: PuppetRequest) -> PuppetRequest:
    properties = get_puppet_properties(context)
    if not (figure := properties.get_figure_source()):
        raise PiyingError("Choose the Folder of your figure in the Shadow Puppet panel, or another Figure.")
    return replace(
        request,
        figures=(str(Path(figure)),),
        settings=properties.to_settings(),
        side_by_side=properties.alongside and request.output_suffix == ".mp4",
        frame_rate=get_scene_frame_rate(get_scene(context)),
    )

"""An accelerometer log to a keyframed rig."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...core.errors import PiyingError
from ...core.sensor.settings import GaitSettings
from .output import check_output_is_not_linked, create_empty_scene, load_character_skeleton, write_motion
from .request_types import SensorRequest
from .result import ConversionResult, StageReporter
from .sources import get_source_name
from .validation import validate_target

if TYPE_CHECKING:
    import bpy

    from ...core.sensor.gait import GaitResult
    from ...core.sensor.log import SensorLog


def validate_request(request: SensorRequest) -> None:
    validate_target(request.target)
    if request.add_props and request.output_suffix != ".blend":
        raise PiyingError(f"--steps needs a .blend, and {request.output_suffix} holds only the character.")
    if request.target.settings.start == "ORIGIN" and (request.curve_path or request.add_props):
        raise PiyingError("--from-origin would take the character off its curve or steps.")
    if request.curve_path and _is_in_place(request):
        raise PiyingError("--curve cannot be combined with --in-place or --root-motion none.")
    if not request.curve_path and (request.curve_name or request.gait.turn_back):
        raise PiyingError("--curve-name and --turn-back need --curve.")


def run_conversion(request: SensorRequest, report_stage: StageReporter) -> ConversionResult:
    log, gait_result = synthesize_gait(request, report_stage)

    def add_scene_objects(context: bpy.types.Context, rig: bpy.types.Object) -> None:
        from ..scene.sensor.sensor_data import complete_log_import

        _store_panel_settings(context, request)
        complete_log_import(context, rig, log, gait_result.props if request.add_props else None, settings)

    settings = replace(request.target.settings, plant_feet=False)  # the gait was synthesized for these legs
    write_motion(request, gait_result.motion, get_source_name(request.source), settings, "SENSOR", add_scene_objects)
    return ConversionResult()


def synthesize_gait(request: SensorRequest, report_stage: StageReporter) -> tuple[SensorLog, GaitResult]:
    from ...core.labels.files import read_labels
    from ...core.sensor.animate import convert_log

    source, gait, skeleton = request.source, _create_gait_settings(request), load_character_skeleton(request)
    segments = read_labels(request.labels_path) if request.labels_path else None
    with report_stage(source.path.name) as progress:
        return convert_log(source.path, source.settings, gait, skeleton, progress, segments)


def _is_in_place(request: SensorRequest) -> bool:
    return request.gait.in_place or request.target.settings.root == "NONE"


def _create_gait_settings(request: SensorRequest) -> GaitSettings:
    gait = replace(request.gait, rate=request.target.frame_rate or GaitSettings.rate, in_place=_is_in_place(request))
    if not request.curve_path:
        return gait
    context = create_empty_scene(gait.rate)
    from ..scene.sensor.path_curve import append_curve, read_curve_points

    points, is_closed = read_curve_points(append_curve(context, request.curve_path, request.curve_name))
    check_output_is_not_linked(request)
    return replace(gait, curve=points, closed=is_closed)


def _store_panel_settings(context: Any, request: SensorRequest) -> None:
    """Leave the Sensor Log panel set to this request, so that Rebuild gives the same motion."""
    from ..scene.sensor.path_curve import append_curve

    properties = context.scene.piying_sensor
    properties.path = "CURVE" if request.curve_path else "IN_PLACE" if _is_in_place(request) else "STRAIGHT"
    properties.ends = "TURN" if request.gait.turn_back else "STOP"
    properties.pocket = "LEFT" if request.gait.left_pocket else "RIGHT"
    properties.stairs = request.add_props
    if request.curve_path:
        properties.curve = append_curve(context, request.curve_path, request.curve_name)

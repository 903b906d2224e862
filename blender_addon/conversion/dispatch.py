"""The entry points for a request of any type."""

from types import ModuleType

from . import capture, label, puppet, retarget, sensor
from .request_types import CaptureRequest, LabelRequest, PuppetRequest, Request, RetargetRequest, SensorRequest
from .result import ConversionResult, StageReporter, ignore_stage
from .validation import check_blender_available, check_output_path, get_protected_inputs

_MODULES_BY_REQUEST_TYPE: dict[type, ModuleType] = {
    CaptureRequest: capture,
    SensorRequest: sensor,
    RetargetRequest: retarget,
    PuppetRequest: puppet,
    LabelRequest: label,
}


def validate_request(request: Request) -> None:
    """Reject settings that are out of range or contradict each other. The source and the output need not exist."""
    _MODULES_BY_REQUEST_TYPE[type(request)].validate_request(request)


def check_output(request: Request) -> None:
    """Reject an output that has the wrong suffix, is one of the inputs, or exists and must not be overwritten."""
    check_output_path(request.output_path, request.output_suffixes, request.overwrite, get_protected_inputs(request))


def run_conversion(request: Request, report_stage: StageReporter = ignore_stage) -> ConversionResult:
    """Validate `request`, and write its outputs. A request that needs Blender replaces the open file."""
    check_output(request)
    validate_request(request)
    check_blender_available(request)
    result: ConversionResult = _MODULES_BY_REQUEST_TYPE[type(request)].run_conversion(request, report_stage)
    return result

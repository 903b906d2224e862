"""A BVH file's motion onto a character."""

from dataclasses import replace

from .output import write_motion
from .request_types import RetargetRequest
from .result import ConversionResult, StageReporter
from .sources import get_source_name, read_bvh_source
from .validation import validate_target


def validate_request(request: RetargetRequest) -> None:
    validate_target(request.target)


def run_conversion(request: RetargetRequest, report_stage: StageReporter) -> ConversionResult:
    source = request.source
    settings = replace(request.target.settings, span=(source.time_range.start_s, source.time_range.end_s))
    write_motion(request, read_bvh_source(source, with_labels=False), get_source_name(source), settings)
    return ConversionResult()

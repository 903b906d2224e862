"""A video, a sensor log or a BVH file to labelled segments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ...core.errors import PiyingError
from .request_types import LabelRequest, LogSource, Source, VideoSource
from .result import ConversionResult, StageReporter
from .sources import load_motions

if TYPE_CHECKING:
    from ...core.motion import Segment


def validate_request(request: LabelRequest) -> None:
    if isinstance(request.source, VideoSource) and request.source.everyone:
        raise PiyingError("Labels describe one person: --person must be a number, not all.")


def run_conversion(request: LabelRequest, report_stage: StageReporter) -> ConversionResult:
    from ...core.labels.files import write_labels

    segments, result = label_source(request.source, report_stage)
    write_labels(segments, request.get_write_path())
    return result


def label_source(source: Source, report_stage: StageReporter) -> tuple[Sequence[Segment], ConversionResult]:
    """Times are seconds of the video or BVH file. A log's count from its `start`, as `SensorRequest` expects."""
    if isinstance(source, LogSource):
        from ...core.sensor.recognise import label_log

        return label_log(source.path, source.settings), ConversionResult()
    [motion], result = load_motions(source, report_stage)
    segments = [replace(item, start=item.start + motion.start, end=item.end + motion.start) for item in motion.segments]
    return segments, result

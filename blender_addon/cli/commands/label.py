"""Label the actions in a video, a sensor log or a BVH file."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ....core.sensor.settings import LogSettings
from ...conversion.dispatch import check_output, validate_request
from ...conversion.label import label_source
from ...conversion.request_types import BvhSource, LabelRequest, LogSource, VideoSource
from ...conversion.sources import create_source
from ..arguments import add_conversion_arguments, configure_request, print_notes, run_request
from ..progress_bar import show_progress_bar

if TYPE_CHECKING:
    from ....core.motion import Segment

STDIN_ARGUMENT = "-"
STDIN_PATH = Path("/dev/stdin")  # resolves to the file that stdin is redirected from, which OUT must not replace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a file, or - for a sensor's samples as they arrive on stdin")
    add_conversion_arguments(parser, LabelRequest, [VideoSource, LogSource, BvhSource], is_output_required=False)


def run_command(arguments: argparse.Namespace) -> None:
    is_stream = arguments.input == STDIN_ARGUMENT
    source = LogSource(STDIN_PATH) if is_stream else create_source(Path(arguments.input))
    request = LabelRequest(source=source, output_path=arguments.output or Path())
    if is_stream:
        _run_on_stream(configure_request(request, arguments), has_output=arguments.output is not None)
    elif arguments.output:
        run_request(request, arguments)
    else:
        _print_labels(configure_request(request, arguments))


def _print_labels(request: LabelRequest) -> None:
    validate_request(request)
    segments, result = label_source(request.source, show_progress_bar)
    _print_lines("   start      end  confidence  label", *map(_format_segment, segments))
    print_notes(result)


def _run_on_stream(request: LabelRequest, has_output: bool) -> None:
    from ....core.labels.files import write_labels

    assert isinstance(request.source, LogSource)
    if has_output:
        check_output(request)
    segments = _label_stdin(request.source.settings, keep_segments=has_output)
    if has_output:
        write_labels(segments, request.output_path)


def _label_stdin(settings: LogSettings, keep_segments: bool) -> list[Segment]:
    """Print each segment at once. With `keep_segments`, Ctrl-C ends the stream normally, and they are returned."""
    from ....core.labels.decode import merge_segments
    from ....core.sensor.stream import label_stream

    segments: list[Segment] = []
    try:
        for segment in label_stream(sys.stdin, settings):
            is_stdout_open = _print_lines(_format_segment(segment))
            if keep_segments:
                segments[-1:] = merge_segments([*segments[-1:], segment])
            elif not is_stdout_open:
                break
    except KeyboardInterrupt:
        if not segments:
            raise
    return segments


def _print_lines(*lines: str) -> bool:
    """Print and flush. Returns False if the reader has closed the pipe, as `head` does."""
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True


def _format_segment(segment: Segment) -> str:
    return f"{segment.start:8.2f} {segment.end:8.2f} {segment.confidence:11.2f}  {segment.label}"

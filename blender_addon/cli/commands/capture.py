"""Convert a video, or an image sequence named by any one frame, to a keyframed rig."""

import argparse
from pathlib import Path

from ...conversion.request_types import CaptureRequest, VideoSource
from ..arguments import add_conversion_arguments, run_request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="VIDEO")
    add_conversion_arguments(parser, CaptureRequest, [VideoSource])


def run_command(arguments: argparse.Namespace) -> None:
    run_request(CaptureRequest(source=VideoSource(arguments.input), output_path=arguments.output), arguments)

"""Label a phone's accelerometer log, and key a rig that moves in step with it."""

import argparse
from pathlib import Path

from ...conversion.request_types import LogSource, SensorRequest
from ..arguments import add_conversion_arguments, run_request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="LOG", help="a log file, or an app's .zip or directory")
    add_conversion_arguments(parser, SensorRequest, [LogSource])


def run_command(arguments: argparse.Namespace) -> None:
    run_request(SensorRequest(source=LogSource(arguments.input), output_path=arguments.output), arguments)

"""Put the motion of a BVH file on your own character."""

import argparse
from pathlib import Path

from ...conversion.request_types import BvhSource, RetargetRequest
from ..arguments import add_conversion_arguments, run_request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="BVH")
    add_conversion_arguments(parser, RetargetRequest, [BvhSource])


def run_command(arguments: argparse.Namespace) -> None:
    run_request(RetargetRequest(source=BvhSource(arguments.input), output_path=arguments.output), arguments)

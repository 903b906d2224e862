"""Play a video, a sensor log, a BVH file or a character's action as a shadow play."""

import argparse
from pathlib import Path

from ...conversion.request_types import (
    ACTION_SOURCE_SUFFIXES,
    ActionSource,
    BvhSource,
    LogSource,
    PuppetRequest,
    VideoSource,
)
from ...conversion.sources import create_source
from ..arguments import add_conversion_arguments, run_request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="a video, a log, or a .bvh, .blend, .fbx or .glb")
    add_conversion_arguments(parser, PuppetRequest, [VideoSource, LogSource, BvhSource, ActionSource])


def run_command(arguments: argparse.Namespace) -> None:
    path = arguments.input
    source = ActionSource(path) if path.suffix.lower() in ACTION_SOURCE_SUFFIXES else create_source(path)
    run_request(PuppetRequest(source=source, output_path=arguments.output), arguments)

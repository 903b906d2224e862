"""Write a puppet's parts as PNG files with their pivots, to paint your own figure over."""

import argparse
from pathlib import Path

from ....core.puppet.settings import BUILT_IN_FIGURES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="a new directory")
    parser.add_argument("--figure", choices=BUILT_IN_FIGURES, default="warrior", help="the figure to start from")
    parser.add_argument("--knees", action="store_true", help="cut each leg into a thigh and a shin")


def run_command(arguments: argparse.Namespace) -> None:
    from ....core.puppet.template import write_template

    write_template(arguments.figure, arguments.output, arguments.knees)

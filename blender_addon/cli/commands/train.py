"""Train a sensor model on WISDM's raw file, or on your own labelled logs and classes."""

import argparse
import importlib.util
from pathlib import Path

from ....core.errors import PiyingError
from ....core.files import ProtectedInputs
from ....core.sensor.settings import LogSettings
from ...conversion.option_binding import apply_options
from ...conversion.options import LOG_FORMAT_OPTIONS
from ...conversion.validation import check_output_path, expand_input_paths
from ..arguments import add_options, add_output_arguments, get_option_values
from ..progress_bar import show_progress_bar

OUTPUT_SUFFIXES = (".onnx",)
MIN_STEP_COUNT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        type=Path,
        nargs="+",
        metavar="LOGS",
        help="logs or directories; labelled by a .json of the same name, an activity column, or their directory's name",
    )
    add_output_arguments(parser, OUTPUT_SUFFIXES)
    parser.add_argument("--paper", action="store_true", help="train the paper's LSTM, not the default architecture")
    parser.add_argument(
        "--steps", dest="step_count", type=int, metavar="N", help="training steps at most (default: by the logs' size)"
    )
    add_options(parser, ["person", *(option.name for option in LOG_FORMAT_OPTIONS)])


def run_command(arguments: argparse.Namespace) -> None:
    inputs = ProtectedInputs(expand_input_paths(arguments.logs))
    check_output_path(arguments.output, OUTPUT_SUFFIXES, arguments.force, inputs)
    if not all(map(importlib.util.find_spec, ("torch", "onnx"))):
        raise PiyingError("Training needs PyTorch: install piying[torch].")
    if arguments.step_count is not None and arguments.step_count < MIN_STEP_COUNT:
        raise PiyingError(f"--steps must be at least {MIN_STEP_COUNT}, not {arguments.step_count}.")
    settings = apply_options(LogSettings(), get_option_values(arguments))
    from ....models.training.sensor_user_logs import train_on_logs

    with show_progress_bar("Training") as progress:
        summary = train_on_logs(
            arguments.logs, arguments.output, settings, arguments.paper, arguments.step_count, progress
        )
    print(summary)

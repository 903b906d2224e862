"""The command line: `piying ...` from pip, and `blender -b -c piying ...`."""

import argparse
import io
import sys

from ...core.errors import PiyingError
from ...core.files import describe_os_error, to_valid_unicode
from ..processes.job import install_inference_runner
from .commands import batch, capture, label, puppet, retarget, sensor, template, train

COMMANDS = {
    "batch": batch,
    "capture": capture,
    "label": label,
    "puppet": puppet,
    "retarget": retarget,
    "sensor": sensor,
    "template": template,
    "train": train,
}
EXIT_ERROR, EXIT_INTERRUPTED = 1, 130


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    install_inference_runner()
    try:
        arguments = create_parser().parse_args(argv)
        return arguments.run(arguments) or 0
    except SystemExit as exit_request:  # Blender expects the exit code to be returned
        return int(exit_request.code or 0)
    except PiyingError as error:
        print(f"piying: {to_valid_unicode(str(error))}", file=sys.stderr)
    except OSError as error:
        print(f"piying: {to_valid_unicode(describe_os_error(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return EXIT_ERROR


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="piying", description="Video and sensor logs to rigs, labels and puppets.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run_command)
    return parser

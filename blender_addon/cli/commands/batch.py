"""Convert a directory of videos, sensor logs and BVH files. Run again, it does only what is missing or out of date."""

import argparse
from pathlib import Path
from typing import Any

from ....core.errors import PiyingError
from ...batch.inputs import find_inputs
from ...batch.settings import FORMATS, SOURCE_KINDS, BatchSettings
from ...conversion.option_binding import apply_options, find_ineffective_options, get_applicable_option_names
from ...conversion.options import OPTIONS, Option, is_everyone
from ...conversion.request_types import Request
from ...processes.worker_process import get_blender_executable
from ..arguments import add_options, get_option_values
from ..progress_bar import show_progress_bar

EXIT_SOME_FAILED = 3  # 1 is a batch that could not start, and 2 a usage error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="DIRECTORY")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument(
        "--format",
        type=lambda text: text.lower().lstrip("."),
        choices=FORMATS,
        default="bvh",
        help="mp4 is a shadow play, and json and csv are labels (default: bvh)",
    )
    parser.add_argument("--puppet", action="store_true", help="a shadow play in each .blend")
    parser.add_argument(
        "--combine", nargs="?", const="takes", default="", metavar="NAME", help="all on one character, in one file"
    )
    parser.add_argument("--recursive", action="store_true", help="also subdirectories, each to one of the same name")
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="skip the names or paths that match; repeatable",
    )
    parser.add_argument("--force", action="store_true", help="convert everything again, and replace existing outputs")
    parser.add_argument("--jobs", type=int, default=0, metavar="N", help="files at a time (default: one for each core)")
    parser.add_argument("--scheduler", default="", metavar="ADDRESS", help="run on this Dask cluster")
    add_options(parser, [name for name, option in OPTIONS.items() if option.is_batch_option], as_text=True)


def run_command(arguments: argparse.Namespace) -> int:
    from ...batch.report import FAILED
    from ...batch.run import run_batch

    settings = BatchSettings(
        input_directory=arguments.input,
        output_directory=arguments.output,
        format=arguments.format,
        puppet=arguments.puppet,
        combined_stem=arguments.combine,
        recursive=arguments.recursive,
        exclude_patterns=tuple(arguments.exclude),
        overwrite=arguments.force,
        job_count=arguments.jobs,
        scheduler_address=arguments.scheduler,
        blender_executable=get_blender_executable(),
    )
    values = {name: _parse_value(OPTIONS[name], value) for name, value in get_option_values(arguments).items()}
    templates = create_templates(settings, values)
    with show_progress_bar(arguments.input.name) as progress:
        report = run_batch(settings, templates, progress)
    print(report.format_table())
    return EXIT_SOME_FAILED if report.counts[FAILED] else 0


def create_templates(settings: BatchSettings, values: dict[str, Any]) -> dict[str, Request]:
    """By source kind, a request with the options that apply to it. An option that affects no kind is rejected."""
    templates: dict[str, Request] = {}
    effective_names: set[str] = set()
    messages: dict[str, str] = {}
    for kind in SOURCE_KINDS:
        default_template = settings.create_template(kind)
        names = get_applicable_option_names(default_template) & values.keys()
        if kind != "video" and is_everyone(values.get("person", "")):
            names.discard("person")
        try:
            templates[kind] = apply_options(default_template, {name: values[name] for name in names})
        except PiyingError:  # a value may be valid for only some kinds, as a person's name is for logs
            if any(input_file.kind == kind for input_file in find_inputs(settings)):
                raise
            continue
        ineffective_options = find_ineffective_options(templates[kind])
        effective_names |= names - ineffective_options.keys()
        messages |= ineffective_options
    for name in values:
        if name not in effective_names:
            output_description = "a puppet" if settings.puppet else f"--format {settings.format}"
            raise PiyingError(messages.get(name, f"--{name} does not apply to {output_description}."))
    return templates


def _parse_value(option: Option, text: Any) -> Any:
    """Paths become absolute, since a worker on another machine has another working directory."""
    if not option.parse:
        return text
    if isinstance(text, list):
        return [_parse_value(option, entry) for entry in text]
    try:
        value = option.parse(text)
    except ValueError as error:
        raise PiyingError(f"--{option.name} has an invalid {option.parse.__name__} value: {text}.") from error
    if option.choices and value not in option.choices:
        raise PiyingError(f"--{option.name} must be one of {', '.join(option.choices)}, not {text}.")
    if option.built_in_names and value not in option.built_in_names:
        return str(Path(value).absolute())
    return value.absolute() if isinstance(value, Path) else value

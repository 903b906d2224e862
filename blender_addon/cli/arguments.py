"""From the option table to argparse, and from parsed arguments to a request."""

import argparse
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ...core.errors import PiyingError
from ...core.files import to_valid_unicode
from ..conversion.dispatch import run_conversion
from ..conversion.option_binding import apply_options, find_ineffective_options, get_applicable_option_names
from ..conversion.options import OPTION_GROUPS, OPTIONS, Option
from ..conversion.request_types import Request, Source
from ..conversion.result import ConversionResult
from .progress_bar import show_progress_bar

AnyRequest = TypeVar("AnyRequest", bound=Request)


def add_output_arguments(parser: argparse.ArgumentParser, suffixes: Collection[str], required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar="OUT", help=", ".join(suffixes))
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")


def add_conversion_arguments(
    parser: argparse.ArgumentParser,
    request_type: type[Request],
    source_types: Iterable[Callable[[Path], Source]],
    is_output_required: bool = True,
) -> None:
    """Add the output, and every option that applies to `request_type` with any of `source_types`."""
    add_output_arguments(parser, request_type.output_suffixes, is_output_required)
    add_options(parser, get_option_names(request_type, source_types))


def get_option_names(request_type: Any, source_types: Iterable[Callable[[Path], Source]]) -> set[str]:
    requests = (request_type(source=source_type(Path()), output_path=Path()) for source_type in source_types)
    return set().union(*map(get_applicable_option_names, requests))


def add_options(parser: argparse.ArgumentParser, names: Collection[str], as_text: bool = False) -> None:
    """An option that is not given is absent from the namespace. With `as_text`, the caller parses the values."""
    for title, options in OPTION_GROUPS.items():
        group = parser.add_argument_group(title)
        for option in options:
            if option.name in names:
                keywords = _get_argparse_keywords(option, as_text)
                group.add_argument(
                    f"--{option.name}", dest=option.name, default=argparse.SUPPRESS, help=option.help, **keywords
                )


def _get_argparse_keywords(option: Option, as_text: bool) -> dict[str, Any]:
    if not option.parse:
        return {"action": "store_true"}
    keywords: dict[str, Any] = {
        "action": "append" if option.is_repeatable else "store",
        "metavar": option.metavar or "|".join(option.choices or ()),
    }
    return keywords if as_text else keywords | {"type": option.parse, "choices": option.choices}


def get_option_values(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in OPTIONS}


def configure_request(request: AnyRequest, arguments: argparse.Namespace) -> AnyRequest:
    """Apply the options in `arguments` to `request`. One that would have no effect on it is rejected."""
    values, applicable_names = get_option_values(arguments), get_applicable_option_names(request)
    for name in values:
        if name not in applicable_names:
            raise PiyingError(f"--{name} does not apply to {request.source.description}.")
    request = replace(apply_options(request, values), overwrite=arguments.force)
    for message in find_ineffective_options(request).values():
        raise PiyingError(message)
    return request


def run_request(request: Request, arguments: argparse.Namespace) -> None:
    print_notes(run_conversion(configure_request(request, arguments), show_progress_bar))


def print_notes(result: ConversionResult) -> None:
    for note in result.notes:
        print(to_valid_unicode(note), file=sys.stderr)

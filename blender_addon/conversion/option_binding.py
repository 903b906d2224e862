"""Applies option values to a request, and reads them back, through the bindings of `options.py`."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from .options import CAPTURE_ONLY_OPTION_NAMES, OPTIONS
from .request_types import LabelRequest, OutputRequest, PuppetRequest, Request

Component = TypeVar("Component")  # a request, or a dataclass nested in one
OptionValues = Mapping[str, Any]  # by option name

_OPTION_NAMES_BY_FIELD = {
    (binding.owner, binding.field_name): name for name, option in OPTIONS.items() for binding in option.bindings
}
_OUTPUT_FIELD_NAMES = {field.name for field in fields(OutputRequest)}


def get_applicable_option_names(request: Request) -> set[str]:
    """The options that a request of this type, with a source of this type, obeys."""
    owners = set(map(type, _iterate_components(request)))
    names = {name for name, option in OPTIONS.items() if any(binding.owner in owners for binding in option.bindings)}
    if isinstance(request, PuppetRequest | LabelRequest):
        names -= CAPTURE_ONLY_OPTION_NAMES
    return names


def apply_options(component: Component, values: OptionValues) -> Component:
    """A copy of `component` with the fields that `values` are bound to replaced, at any depth."""
    changes = {name: apply_options(child, values) for name, child in _get_children(component).items()}
    for name, value in values.items():
        for binding in OPTIONS[name].bindings:
            if binding.owner is type(component):
                changes[binding.field_name] = binding.convert(value)
    return replace(component, **changes)  # type: ignore[type-var]


def get_changed_settings(request: OutputRequest) -> dict[str, Any]:
    """The values of the fields that differ from their defaults, by option name, or by field name if there is none.

    The source's path and the fields of `OutputRequest` are left out.
    """
    return {
        _OPTION_NAMES_BY_FIELD.get((type(component), field.name), field.name): value
        for component in _iterate_components(request)
        for field in fields(component)
        if field.default is not MISSING and field.name not in _OUTPUT_FIELD_NAMES
        if not is_dataclass(value := getattr(component, field.name)) and value != field.default
    }


def find_ineffective_options(request: Request) -> dict[str, str]:
    """By option name, an error message for each option that is set but whose precondition `request` fails."""
    return {
        name: f"--{name} {precondition.message}."
        for name in get_changed_settings(request)
        if name in OPTIONS and (precondition := OPTIONS[name].precondition) and not precondition.is_satisfied(request)
    }


def get_option_paths(request: OutputRequest) -> dict[str, list[Path]]:
    """By option name, the files and directories that `request` reads besides its source."""
    paths = {}
    for name, value in get_changed_settings(request).items():
        if isinstance(value, Path) and name != "preview":
            paths[name] = [value]
        elif name in OPTIONS and (built_in_names := OPTIONS[name].built_in_names):
            entries = value if OPTIONS[name].is_repeatable else [value]
            paths[name] = [Path(entry) for entry in entries if entry not in built_in_names]
    return paths


def _get_children(component: Any) -> dict[str, Any]:
    values = {field.name: getattr(component, field.name) for field in fields(component)}
    return {name: value for name, value in values.items() if is_dataclass(value)}


def _iterate_components(component: Any) -> Iterator[Any]:
    yield component
    for child in _get_children(component).values():
        yield from _iterate_components(child)

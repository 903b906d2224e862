"""Interface translations. Blender translates constant strings; `translate_message` handles formatted ones."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import bpy
from bpy.app import translations

# LOCALE.json maps each English template, with {} for each value, to a format string.
CATALOG_DIRECTORY = Path(__file__).with_name("locale")


@cache
def load_catalog(locale: str) -> dict[str, str]:
    path = CATALOG_DIRECTORY / f"{locale}.json"
    return json.loads(path.read_bytes()) if path.is_file() else {}


@cache
def _compile_patterns(locale: str) -> list[tuple[re.Pattern[str], str]]:
    """A pattern and a format string for each template that has values, the longest and most specific first."""
    catalog = load_catalog(locale)
    templates = sorted((template for template in catalog if "{}" in template), key=len, reverse=True)
    return [
        (re.compile("(.*?)".join(map(re.escape, template.split("{}")))), catalog[template]) for template in templates
    ]


def translate_message(message: str) -> str:
    """Translate a formatted English `message` to the user's locale. `core` formats its messages in English only."""
    preferences = bpy.context.preferences
    if not preferences or not preferences.view.use_translate_reports:
        return message
    return "\n".join(translate_line(line, translations.locale) for line in message.split("\n"))


def translate_line(line: str, locale: str) -> str:
    if line in load_catalog(locale):
        return load_catalog(locale)[line]
    for pattern, format_string in _compile_patterns(locale):
        if match := pattern.fullmatch(line):
            # A value of several words may be a nested message.
            values = (translate_line(value, locale) if " " in value else value for value in match.groups())
            return format_string.format(*values)
    return line


def register() -> None:
    all_contexts: Any = translations.contexts
    contexts = all_contexts.default, all_contexts.operator_default
    tables = {
        path.stem: {
            (context, english_text): translated_text
            for english_text, translated_text in load_catalog(path.stem).items()
            for context in contexts
        }
        for path in CATALOG_DIRECTORY.glob("*.json")
    }
    translations.register(__name__, tables)


def unregister() -> None:
    translations.unregister(__name__)

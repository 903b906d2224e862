"""The `bpy` wheel cannot switch its language, so these tests pass or patch the locale."""

import re
from types import SimpleNamespace

import bpy
import pytest
from interface_strings import list_interface_strings, list_source_templates

from piying.blender_addon import translation
from piying.blender_addon.translation import load_catalog, translate_line, translate_message

LOCALE = "zh_HANS"
RUNTIME_TEMPLATES = {"{} done", "{} failed", "{} up to date"}  # a batch's summary composes them from status names


def test_every_interface_string_has_a_translation_with_the_same_values(context):
    catalog = load_catalog(LOCALE)
    assert [text for text in list_interface_strings() if text not in catalog] == []
    for template, format_string in catalog.items():
        values = [f"<{index}>" for index in range(template.count("{}"))]
        assert sorted(re.findall(r"<\d+>", format_string.format(*values))) == values, template


def test_catalog_has_no_unused_entry(context):
    used_templates = {*list_interface_strings(), *list_source_templates(), *RUNTIME_TEMPLATES}
    assert [template for template in load_catalog(LOCALE) if template not in used_templates] == []


def test_no_message_matches_the_template_of_another():
    for template, format_string in load_catalog(LOCALE).items():
        values = [f"{{值{index}}}" for index in range(template.count("{}"))]
        assert translate_line(template.format(*values), LOCALE) == format_string.format(*values)


def test_translated_operator_error_keeps_the_file_name(context, tmp_path):
    (path := tmp_path / "my take.mp4").touch()
    with pytest.raises(RuntimeError) as error:
        bpy.ops.piying.capture_video(filepath=str(path))
    assert translate_line(str(error.value).removeprefix("Error: ").strip(), LOCALE).endswith("my take.mp4 是空的。")


@pytest.mark.parametrize(
    ("locale", "translates_reports", "expected"),
    [(LOCALE, True, "a.mp4 是空的。"), (LOCALE, False, "a.mp4 is empty."), ("en_US", True, "a.mp4 is empty.")],
)
def test_messages_follow_the_locale_and_the_preference(context, monkeypatch, locale, translates_reports, expected):
    monkeypatch.setattr(translation, "translations", SimpleNamespace(locale=locale))
    monkeypatch.setattr(context.preferences.view, "use_translate_reports", translates_reports)
    assert translate_message("a.mp4 is empty.") == expected

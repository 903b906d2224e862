"""Reading and validating figure.json and its images, and exporting a template."""

import json
import shutil

import numpy as np
import pytest

from piying.core.errors import PiyingError
from piying.core.puppet.figure import Figure
from piying.core.puppet.figure_file import BUILT_IN_FIGURES_DIRECTORY, read_figure
from piying.core.puppet.template import write_template
from piying.core.puppet.textures import write_png


@pytest.fixture
def figure_directory(tmp_path):
    return shutil.copytree(BUILT_IN_FIGURES_DIRECTORY / "warrior", tmp_path / "皮影 custom")


def edit_manifest(directory, edit_parts):
    """`edit_parts` mutates a dict of the part entries by name."""
    manifest = json.loads((directory / "figure.json").read_text())
    parts = {part["name"]: part for part in manifest["parts"]}
    edit_parts(parts)
    (directory / "figure.json").write_text(json.dumps({**manifest, "parts": list(parts.values())}))


@pytest.mark.parametrize(("name", "part_count"), [("warrior", 12), ("civil", 11), ("nine", 9)])
def test_built_in_figure_round_trips_and_has_perforated_saturated_textures(name, part_count):
    figure, textures = read_figure(name)
    assert len(figure.parts) == part_count and Figure.from_json(figure.to_json()) == figure
    pixels = textures[figure.part_indices["abdomen"]].pixels
    is_opaque_in_middle_row = pixels[len(pixels) // 2, :, 3] > 127
    assert np.count_nonzero(np.diff(is_opaque_in_middle_row)) > 12
    assert np.ptp(pixels[pixels[..., 3] == 255, :3], axis=1).mean() > 80


def test_template_reads_back_as_the_same_figure_and_is_not_overwritten(tmp_path):
    write_template("nine", tmp_path / "custom")
    for actual, expected in zip(read_figure(tmp_path / "custom")[0].parts, read_figure("nine")[0].parts, strict=True):
        assert actual.hull == pytest.approx(expected.hull) and actual.pivot == pytest.approx(expected.pivot)
    with pytest.raises(PiyingError, match="exists already"):
        write_template("nine", tmp_path / "custom")


def test_parts_are_accepted_in_any_order_and_letter_case_with_extra_parts(figure_directory):
    def add_part_and_reverse(parts):
        parts["beard"] = {**parts["hand.L"], "name": "beard", "parent": "Forearm.l"}
        for name in list(parts)[::-1]:
            parts[name] = {**parts.pop(name), "name": name.upper()}

    edit_manifest(figure_directory, add_part_and_reverse)
    figure = read_figure(figure_directory / "figure.json")[0]
    assert len(figure.parts) == 13 and all(part.parent_index < index for index, part in enumerate(figure.parts))


@pytest.mark.parametrize(
    ("edit_parts", "message"),
    [
        (lambda parts: parts.pop("forearm.L"), "has no forearm.L"),
        (lambda parts: parts["head"].pop("pivot"), 'part head: "pivot" must be two numbers'),
        (lambda parts: parts["head"].update(pivot=[float("nan"), 3]), 'part head: "pivot" must be two numbers'),
        (lambda parts: parts["head"].update(pivot=[5, 5]), "part head: its pivot lies outside the image"),
        (lambda parts: parts["head"].update(tip=parts["head"]["pivot"]), "part head: its tip is on its pivot"),
        (lambda parts: parts["head"].update(limits=[30, -30]), 'part head: "limits" must be'),
        (lambda parts: parts["head"].update(limit=[0, 1]), 'part head: "limit" is none of'),
        (lambda parts: parts["head"].update(image="missing.png"), "part head: .*missing.png does not exist"),
        (lambda parts: parts["head"].update(image="figure.json"), "part head: figure.json is not a PNG"),
        (lambda parts: parts["head"].update(parent="abdomen"), "part head: its parent must be chest"),
        (lambda parts: parts["leg.L"].update(tip=[400, 0]), "part leg.L: its tip, the sole, must be below"),
        (lambda parts: parts.update(duplicate=parts["head"]), "part head: it is listed twice"),
        (lambda parts: parts.update(tail={"name": "tail"}), 'part tail: it needs a "parent"'),
        (lambda parts: parts.update(tail={"name": "tail", "parent": "tail"}), "part tail: its parent tail is missing"),
        (lambda parts: parts.update(tail=3), 'part number 13 has no "name"'),
    ],
)
def test_invalid_part_error_names_the_part_and_the_cause(figure_directory, edit_parts, message):
    edit_manifest(figure_directory, edit_parts)
    with pytest.raises(PiyingError, match=message):
        read_figure(figure_directory)


@pytest.mark.parametrize(
    ("shape", "value", "message"),
    [((9, 9), 0, "is blank"), ((9, 9), 255, "has no transparent"), ((1, 5000), 0, "is past the limit")],
)
def test_invalid_image_error_names_the_part_and_the_cause(figure_directory, shape, value, message):
    write_png(figure_directory / "head.png", np.full((*shape, 4), value, np.uint8))
    with pytest.raises(PiyingError, match=f"part head: head.png {message}"):
        read_figure(figure_directory)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not valid JSON"), ("[]", "no list"), ('{"version": 2, "parts": []}', "version")]
)
def test_invalid_manifest_error_names_the_cause(figure_directory, text, message):
    (figure_directory / "figure.json").write_text(text)
    with pytest.raises(PiyingError, match=message):
        read_figure(figure_directory)

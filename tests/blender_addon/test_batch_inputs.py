"""Which files a batch reads, and how it names their outputs."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import write_log

from piying.blender_addon.batch.inputs import InputFile, assign_output_names, find_inputs
from piying.blender_addon.batch.settings import BatchSettings
from piying.core.errors import PiyingError
from piying.core.labels.files import write_labels
from piying.core.motion import Segment


def find_kinds(directory, **options):
    entries = find_inputs(BatchSettings(directory, directory / "output", "bvh", **options))
    return {entry.name: entry.kind for entry in entries}


COLLIDING_STEMS = ("a", "A", "a.mp4", "a.csv", "a_2", "a.mp4 (2)", "piying-report", "b/a")
FILE_NAMES = st.sampled_from([stem + suffix for stem in COLLIDING_STEMS for suffix in (".mp4", ".MP4", ".csv")])


@settings(max_examples=300)
@given(st.lists(FILE_NAMES, min_size=5, max_size=12, unique=True), st.booleans())
def test_output_names_stay_unique_as_inputs_are_added(file_names, reserve_numbered_names):
    inputs = [InputFile(name, Path(name), "video") for name in file_names]
    previous_names = assign_output_names(inputs[:4], ".json")
    names = assign_output_names(inputs, ".json", previous_names, reserve_numbered_names)
    assert len({name.lower() for name in names.values()} - {"piying-report.json"}) == len(file_names)
    if reserve_numbered_names:
        assert not {name.replace(".json", "_2.json") for name in names.values()} & set(names.values())
    else:
        assert previous_names.items() <= names.items()


def test_notes_and_label_files_are_ignored_but_a_broken_log_is_an_input(tmp_path):
    write_log(tmp_path / "walk.txt", [("Walking", 4)])
    (tmp_path / "truncated.csv").write_text("time,x,y,z\n0.00,0.1,9.")
    (tmp_path / "notes.txt").write_text("Takes 1, 2 and 3 were shot at 25 fps.\nTake 2 is best.\n")
    for name in ("walk.json", "labels.csv"):
        write_labels([Segment(0, 4, "Walking")], tmp_path / name)
    expected = {"walk.txt": "log", "truncated.csv": "log", "notes.txt": "", "walk.json": "", "labels.csv": ""}
    assert find_kinds(tmp_path) == expected


@pytest.mark.parametrize(
    ("pattern", "expected_names"),
    [
        ("*_ng.MP4", {"a.mp4", "take[1].mp4", "day 2/a.mp4"}),
        ("a.mp4", {"b_NG.mp4", "take[1].mp4", "day 2/c_ng.mp4"}),
        ("day 2/a.mp4", {"a.mp4", "b_NG.mp4", "take[1].mp4", "day 2/c_ng.mp4"}),
        ("day 2/", {"a.mp4", "b_NG.mp4", "take[1].mp4"}),
        ("take[1].mp4", {"a.mp4", "b_NG.mp4", "day 2/a.mp4", "day 2/c_ng.mp4"}),
    ],
)
def test_exclude_patterns_match_names_paths_and_directories(tmp_path, pattern, expected_names):
    (tmp_path / "day 2").mkdir()
    for name in ("a.mp4", "b_NG.mp4", "take[1].mp4", "day 2/a.mp4", "day 2/c_ng.mp4"):
        (tmp_path / name).touch()
    kinds = find_kinds(tmp_path, recursive=True, exclude_patterns=(pattern,))
    assert {name for name, kind in kinds.items() if kind} == expected_names


def test_excluding_every_input_is_rejected(tmp_path):
    (tmp_path / "a.mp4").touch()
    with pytest.raises(PiyingError, match="that is not excluded"):
        find_kinds(tmp_path, exclude_patterns=("*",))

"""A batch's record of its outputs, and its cache keys."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from piying.blender_addon.batch.cache_keys import serialize_settings
from piying.blender_addon.batch.output_database import open_output_database
from piying.blender_addon.cli import main
from piying.blender_addon.conversion.option_binding import apply_options
from piying.blender_addon.conversion.request_types import CaptureRequest, VideoSource
from piying.blender_addon.conversion.result import ConversionResult, LowConfidenceRange
from piying.core.errors import PiyingError

# For each case: the arguments of a batch that version 0.1.0 ran, and the rows that it recorded.
VERSION1_BATCHES = json.loads((Path(__file__).parents[1] / "data" / "batch_database_v1.json").read_text())


def create_file_with_signature(path, signature, content=b""):
    size, modification_time_ns = map(int, signature.split())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.ljust(size))
    os.utime(path, ns=(modification_time_ns,) * 2)


def restore_version1_batch(case, input_directory, output_directory):
    """The files have the recorded sizes and times, but placeholder contents: converting one would fail."""
    for name, signature in VERSION1_BATCHES["inputs"].items():
        create_file_with_signature(input_directory / name, signature, b"time,x,y,z\n0,0,9.8,0\n")
    (output_directory / ".piying-batch").mkdir(parents=True)
    with closing(sqlite3.connect(output_directory / ".piying-batch" / "ledger.sqlite")) as connection, connection:
        connection.executescript(
            "PRAGMA user_version = 1; CREATE TABLE made (output, input, origin, stamp, recipe, lead)"
        )
        for output_name, input_name, signature, cache_key, is_primary in case["rows"]:
            create_file_with_signature(output_directory / output_name, signature)
            names = map(os.fsencode, (output_name, input_name, input_directory / input_name))
            connection.execute("INSERT INTO made VALUES (?, ?, ?, ?, ?, ?)", (*names, signature, cache_key, is_primary))


def run_batch(tmp_path, arguments):
    main(["batch", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--jobs=1", *arguments])
    files = json.loads((tmp_path / "out" / "piying-report.json").read_text())["files"]
    return {file["input"] for file in files if file["status"] == "up to date"}


@pytest.mark.skipif(sys.platform == "win32", reason="version 1 keys contain the name of the platform's Path class")
@pytest.mark.parametrize("case_name", VERSION1_BATCHES["cases"])
def test_outputs_of_version_1_stay_up_to_date(case_name, tmp_path):
    case = VERSION1_BATCHES["cases"][case_name]
    restore_version1_batch(case, tmp_path / "in", tmp_path / "out")
    # Version 1 ignored the time range when it labelled a video or a BVH file.
    expected_names = {"log.csv"} if case_name == "label_range" else {"jump.mp4", "log.csv", "walk.bvh"}
    for _ in ("before migration", "after migration"):
        assert run_batch(tmp_path, case["arguments"]) == expected_names


def test_outputs_of_version_1_are_out_of_date_under_other_options(tmp_path):
    restore_version1_batch(VERSION1_BATCHES["cases"]["default"], tmp_path / "in", tmp_path / "out")
    assert run_batch(tmp_path, ["--fps=12"]) == set()


def test_settings_are_serialized_by_option_name_without_defaults_or_paths():
    request = CaptureRequest(source=VideoSource(Path("a.mp4")), output_path=Path("a.bvh"), overwrite=True)
    request = apply_options(request, {"height": 2, "smoothing": 1.0, "from-origin": True, "fps": 25.0})
    expected = '{"command": "capture", "options": {"fps": 25.0, "from-origin": "ORIGIN", "height": 2.0}}'
    assert serialize_settings(request) == serialize_settings(replace(request, output_path=Path("b.bvh"))) == expected


def test_interruption_between_recording_and_moving_leaves_the_old_output_current_for_its_own_key(tmp_path):
    result = ConversionResult(("A note.",), (LowConfidenceRange(1.0, 2.5),))
    with open_output_database(tmp_path) as database:
        (staged_path := database.staging_root / "walk.bvh").write_text("old")
        database.publish_outputs("walk.mp4", Path("walk.mp4"), "first", {"walk.bvh": staged_path}, result)
        with pytest.raises(PiyingError):  # the staged file is gone, so the move fails
            database.publish_outputs("walk.mp4", Path("walk.mp4"), "second", {"walk.bvh": staged_path}, result)
    with open_output_database(tmp_path) as database:
        assert database.find_current_outputs("walk.bvh", "first") == ["walk.bvh"]
        assert database.find_current_outputs("walk.bvh", "second") == []
        assert not database.is_externally_modified("walk.bvh")
        assert database.get_conversion_result("first") == result


def test_newer_database_is_rejected(tmp_path):
    (tmp_path / ".piying-batch").mkdir()
    with closing(sqlite3.connect(tmp_path / ".piying-batch" / "ledger.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(PiyingError, match="newer Piying"), open_output_database(tmp_path):
        pass

"""A batch's report, as a table and as JSON."""

import json
from pathlib import Path

from piying.blender_addon.batch.report import DONE, BatchReport, FileReport
from piying.blender_addon.conversion.result import LowConfidenceRange


def create_report(files):
    return BatchReport(Path("in"), Path("out"), "bvh", 1.5, files, ["notes.txt"])


def test_table_aligns_wide_characters_and_replaces_control_codes():
    files = [FileReport(name, "bvh", DONE) for name in ("走路.bvh", "a\x1b\n\udcff.bvh")]
    lines = create_report(files).format_table().splitlines()
    assert [line.split("done")[0] for line in lines[1:3]] == ["走路.bvh  ", "a???.bvh  "]


def test_json_has_the_documented_keys(tmp_path):
    file = FileReport("a.mp4", "video", DONE, ["a.bvh"], None, 1.0, None, ["A note."], [LowConfidenceRange(2.0, 3.5)])
    create_report([file]).write_json(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == {
        "version": 1,
        "counts": {"done": 1, "up to date": 0, "failed": 0},
        "folder": "in",
        "output": "out",
        "format": "bvh",
        "seconds": 1.5,
        "ignored": ["notes.txt"],
        "files": [
            {
                "input": "a.mp4",
                "kind": "video",
                "status": "done",
                "outputs": ["a.bvh"],
                "action": None,
                "seconds": 1.0,
                "error": None,
                "notes": ["A note."],
                "low_confidence": [{"start": 2.0, "end": 3.5, "rig": 1}],
            }
        ],
    }

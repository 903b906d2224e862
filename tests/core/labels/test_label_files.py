"""Label files, as Piying writes them and as spreadsheets and users save them."""

import csv
import json

import numpy as np
import pytest

from piying.core.errors import PiyingError
from piying.core.labels.files import read_labels, write_labels
from piying.core.motion import Segment

SEGMENTS = (Segment(0, 1.5, "Walking", 0.97), Segment(1.5, 62.25, "Jump", 0.5))


@pytest.mark.parametrize("suffix", [".json", ".csv", ".CSV"])
def test_round_trip_preserves_labels_with_special_characters(tmp_path, suffix):
    rng = np.random.default_rng(0)
    labels = ["".join(rng.choice(list("=+-@'\",;#|a走1"), rng.integers(1, 6))) for _ in range(300)]
    boundaries = rng.integers(1, 5000, 301).cumsum() / 1000
    segments = tuple(Segment(*boundaries[index : index + 2], label, 0.25) for index, label in enumerate(labels))
    write_labels(segments, tmp_path / f"labels{suffix}")
    assert read_labels(tmp_path / f"labels{suffix}") == segments


def test_json_file_is_a_list_of_objects(tmp_path):
    write_labels(SEGMENTS[:1], tmp_path / "labels.json")
    expected = [{"start": 0, "end": 1.5, "label": "Walking", "confidence": 0.97}]
    assert json.loads((tmp_path / "labels.json").read_text()) == expected


@pytest.mark.parametrize("label", ["=1+1", "+A1", "-2", "@SUM(A1)"])
def test_label_that_resembles_a_formula_is_escaped_in_csv(tmp_path, label):
    write_labels([Segment(0, 1, label)], tmp_path / "labels.csv")
    assert next(csv.DictReader((tmp_path / "labels.csv").read_text().splitlines()))["label"] == f"'{label}"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffStart;End;Label;Confidence\r\n0;1,5;Walking;0,97\r\n;;;\r\n1,5;62,25;Jump;0,5\r\n",
        "Take 3\n\nLABEL\tnote\tStart (s)\tend_time\tconfidence\nJump\t\t1.5\t62.25\t50%\nWalking\tok\t0\t1.5\t97%",
        'start, end, label, confidence\n0:00, 0:01.5, "Walking", .97\n00:00:01.500, 00:01:02.250, Jump , 5e-1\n',
    ],
)
def test_csv_dialects_headers_and_time_formats_are_parsed(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.csv") == SEGMENTS


@pytest.mark.parametrize("end", ["1,200.5", "1.200,5", "1\xa0200,5", "20:00.5"])
def test_time_with_a_thousands_separator_or_minutes_is_parsed(tmp_path, end):
    (tmp_path / "labels.csv").write_bytes(f"start;end;label\n0;{end};Walking".encode())
    assert read_labels(tmp_path / "labels.csv")[0].end == 1200.5


@pytest.mark.parametrize(
    ("file_name", "text", "expected_cause"),
    [
        ("a.csv", "", "empty"),
        ("a.txt", "start,end,label", "must end in"),
        ("a.csv", "0,1,Walking", "no row names the columns"),
        ("a.csv", "start (frames),end (frames),label\n0,24,Walking", "in seconds"),
        ("a.csv", "start,end,label\n0,soon,Walking", "end of line 2 is 'soon'"),
        ("a.csv", "start,end,label\n#VALUE!,1,Walking", "start of line 2"),
        ("a.csv", "start,end,label\n0,1e99,Walking", "not a number up to"),
        ("a.csv", "start,end,label\n2,1,Walking", "not after its start"),
        ("a.csv", "start,end,label\n0,1", "line 2 has no label"),
        ("a.csv", "start,end,label\n0,5,1,5,Walking", "more cells"),
        ("a.csv", "start,end,label\n0,2,Walking\n1,3,Jump", "line 3 starts before line 2 ends"),
        ("a.csv", "start,end,label\n" + "0,1,a\n" * 20_001, "past the limit"),
        ("a.json", '{"start": 0}', "not a list"),
        ("a.json", '[{"start": NaN, "end": 1, "label": "a"}]', "start of item 1"),
        ("a.json", '[{"start": 0, "end"', "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_error_for_an_invalid_file_names_the_file_and_the_cause(tmp_path, file_name, text, expected_cause):
    (tmp_path / file_name).write_text(text)
    with pytest.raises(PiyingError, match=f"{file_name}.*{expected_cause}"):
        read_labels(tmp_path / file_name)


@pytest.mark.parametrize(
    ("other_time_suffix", "end", "expected_end"),
    [("2.5", "1,300", 1300), ("2,5", "1,300", 1.3), ("2,5", "1.300", 1300), ("2.5", "1.300", 1.3), ("2", "1.300", 1.3)],
)
def test_ambiguous_separator_is_resolved_by_the_other_numbers(tmp_path, other_time_suffix, end, expected_end):
    (tmp_path / "a.csv").write_text(f'start,end,label\n0,"{end}",Walking\n"200{other_time_suffix}",3000,Sitting\n')
    assert read_labels(tmp_path / "a.csv")[0].end == expected_end


def test_ambiguous_comma_without_other_decimal_marks_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_text('start,end,label\n0,"1,300",Walking\n')
    with pytest.raises(PiyingError, match=r"end of line 2 is 1,300.*write 1\.300 or 1300"):
        read_labels(tmp_path / "a.csv")

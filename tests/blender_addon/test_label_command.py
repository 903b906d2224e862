"""`piying label`, on each kind of input."""

import json
import signal
import subprocess
import sys

import pytest
from synthetic_motions import create_jump
from videos import SAMPLE_VIDEO

from piying.blender_addon.cli import main
from piying.core.labels.files import read_labels
from piying.core.motion.bvh_writer import write_bvh

STATIC_LOG_LINES = ["time,x,y,z\n", *(f"{index / 20},0.3,9.8,0.4\n" for index in range(200))]


@pytest.fixture
def bvh_path(tmp_path):
    write_bvh(create_jump(), tmp_path / "take.BVH")
    return str(tmp_path / "take.BVH")


def start_stream_labelling(*options):
    command = [sys.executable, "-m", "piying", "label", "-", *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    saved_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    process = subprocess.Popen(command, text=True, **pipes)
    signal.signal(signal.SIGINT, saved_handler)
    process.stdin.writelines(STATIC_LOG_LINES)
    process.stdin.flush()
    return process


def test_labels_of_a_bvh_file_are_printed(bvh_path, capsys):
    assert main(["label", bvh_path]) == 0
    last_column = [line.split()[-1] for line in capsys.readouterr().out.splitlines()]
    assert last_column == ["label", "Standing", "Jump", "Standing"]


def test_existing_output_is_replaced_only_with_force(bvh_path, tmp_path, capsys):
    output_path = tmp_path / "take.json"
    output_path.write_text("user content")
    assert main(["label", bvh_path, "-o", str(output_path)]) == 1
    assert output_path.read_text() == "user content" and "--force" in capsys.readouterr().err
    assert main(["label", bvh_path, "-o", str(output_path), "--force"]) == 0
    jump = json.loads(output_path.read_text())[1]
    assert jump["label"] == "Jump" and jump["start"] < 1.7 and jump["end"] > 2.3


def test_wisdm_log_is_labelled_jogging(shared, tmp_path):
    log_path = shared / "sensor" / "wisdm" / "v1.1_head.csv"
    assert main(["label", str(log_path), "--person", "33", "--end", "20", "-o", str(tmp_path / "log.csv")]) == 0
    longest_segment = max(read_labels(tmp_path / "log.csv"), key=lambda segment: segment.end - segment.start)
    assert longest_segment.label == "Jogging"


def test_sample_video_is_labelled_walking(tmp_path):
    assert main(["label", str(SAMPLE_VIDEO), "-o", str(tmp_path / "labels.json")]) == 0
    assert "Walking" in {segment.label for segment in read_labels(tmp_path / "labels.json")}


@pytest.mark.parametrize("file_name", ["missing.bvh", "missing.csv", "missing.mp4"])
def test_error_names_a_missing_input(file_name, tmp_path, capsys):
    assert main(["label", str(tmp_path / file_name)]) == 1
    assert file_name in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_stream_is_labelled_before_it_ends_and_saved_on_sigint(tmp_path):
    with start_stream_labelling("-o", str(tmp_path / "live.json")) as process:
        rows = [process.stdout.readline().split() for _ in range(2)]
        assert float(rows[0][0]) == 0 and rows[0][1] == rows[1][0]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert read_labels(tmp_path / "live.json")[0].label == rows[0][3]


def test_closed_stdout_ends_the_stream_without_an_error():
    with start_stream_labelling() as process:
        process.stdout.close()
        assert process.wait(60) == 0
        assert process.stderr.read() == ""

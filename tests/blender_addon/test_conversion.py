"""The rules that all conversions share: inputs are protected, options are obeyed or rejected, errors are sentences."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import bpy
import cv2
import numpy as np
import pytest
import synthetic_motions
from characters import build_character
from logs import write_log
from skeletons import create_bones, create_walk
from videos import DATA_DIRECTORY, read_clip_frames, write_video

from piying.blender_addon.cli import main
from piying.blender_addon.conversion.dispatch import run_conversion
from piying.blender_addon.conversion.options import OPTIONS
from piying.blender_addon.conversion.output import get_portable_path
from piying.blender_addon.conversion.request_types import BvhSource, MotionTarget, RetargetRequest, TimeRange
from piying.blender_addon.conversion.result import LowConfidenceRange
from piying.blender_addon.conversion.sources import describe_confidence
from piying.core.labels.files import read_labels
from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.bvh_writer import write_bvh
from piying.core.retarget.presets import save_preset

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file names and limits")


def run_command(command_line):
    return main(command_line.split())


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bvh(synthetic_motions.create_jump(), tmp_path / "jump.bvh")


def test_every_binding_names_an_existing_field():
    for option in OPTIONS.values():
        for binding in option.bindings:
            assert binding.field_name in {field.name for field in fields(binding.owner)}, option.name


def test_request_runs_without_the_command_line():
    source = BvhSource(Path("jump.bvh"), TimeRange(1, 3))
    run_conversion(RetargetRequest(source=source, output_path=Path("part.bvh"), target=MotionTarget(frame_rate=10)))
    motion = read_bvh(Path("part.bvh"))
    assert (motion.frames, motion.rate) == (20, pytest.approx(10))


@pytest.mark.parametrize("force_flag", ["", "--force"])
@pytest.mark.parametrize(
    ("command_line", "input_name", "output_name"),
    [
        ("label a.csv -o {}", "a.csv", "a.csv"),
        ("label a.csv -o {}", "a.csv", "new/../a.csv"),
        ("label recording -o {}", "recording/Accelerometer.csv", "recording/Accelerometer.csv"),
        ("label jump.bvh --source-bone-map map.json -o {}", "map.json", "map.json"),
        ("label a.csv --model mine.onnx -o {}", "mine.onnx", "link.json"),
        ("retarget b.bvh --start 1 -o {}", "b.bvh", "b.bvh"),
        ("retarget jump.bvh --character hero.blend -o {}", "hero.blend", "hero.blend"),
        ("retarget jump.bvh --character hero.glb --bone-map map.json -o {}", "map.json", "link.bvh"),
        ("sensor a.csv --curve set.blend -o {}", "set.blend", "set.blend"),
        ("sensor a.csv --labels a.json -o {}", "a.json", "link.bvh"),
        ("capture a.mp4 -o a.bvh --preview {}", "a.mp4", "a.mp4"),
        ("capture a.mp4 --character hero.fbx -o {}", "hero.fbx", "link.fbx"),
        ("puppet a.mp4 -o {}", "a.mp4", "a.mp4"),
        ("puppet jump.bvh --sound music.mp4 -o {}", "music.mp4", "music.mp4"),
        ("puppet jump.bvh --figure mine -o {}", "mine/head.png", "link.mp4"),
        ("train logs -o {}", "logs/Walking/a.csv", "link.onnx"),
    ],
)
def test_no_output_replaces_an_input(command_line, input_name, output_name, force_flag, capsys):
    Path(input_name).parent.mkdir(parents=True, exist_ok=True)
    Path(input_name).write_text("original")
    if output_name.startswith("link"):
        os.link(input_name, output_name)
    assert run_command(f"{command_line.format(output_name)} {force_flag}") == 1
    message = capsys.readouterr().err
    assert "would replace the input" in message and "--force" not in message
    assert Path(input_name).read_text() == "original"


@posix_only
def test_output_does_not_replace_the_file_that_stdin_is_redirected_from():
    expected_bytes = write_log(Path("a.csv"), [("Walking", 5)]).read_bytes()
    with Path("a.csv").open() as log_file:
        command = [sys.executable, "-P", "-m", "piying", "label", "-", "-o", "a.csv", "--force"]
        assert subprocess.run(command, stdin=log_file, check=False).returncode == 1
    assert Path("a.csv").read_bytes() == expected_bytes


def test_output_does_not_replace_a_library_of_the_character_file(context, tmp_path, capsys):
    bpy.data.materials.new("Skin").use_fake_user = True
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "library.blend"), copy=True)
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (_, linked):
        linked.materials = ["Skin"]
    build_character(create_bones()[0])["skin"] = linked.materials[0]
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "hero.blend"))
    assert run_command("retarget jump.bvh --character hero.blend -o library.blend --force") == 1
    assert "would replace the input library.blend" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("label a.mp4 --units g", "--units does not apply to a video"),
        ("label a.mp4 --source-bone-map a.json", "--source-bone-map does not apply to a video"),
        ("label a.mp4 --person all", "must be a number, not all"),
        ("label jump.bvh --model paper", "--model does not apply to a BVH file"),
        ("label jump.bvh --person Ann", "must be a number"),
        ("label a.csv --use-activity --model paper", "--model has no effect"),
        ("puppet a.csv -o o.blend --action Run", "--action does not apply to a sensor log"),
        ("puppet a.glb -o o.blend --person 2", "--person does not apply to a character's action"),
        ("puppet a.mp4 -o o.blend --longest-gap 5", "--longest-gap does not apply to a video"),
        ("puppet a.mp4 -o o.blend --figure civil --figure nine", "only with --person all"),
        ("capture a.mp4 -o o.bvh --sequence-fps 30", "only to an image sequence"),
        ("capture a.mp4 -o o.bvh --model-folder models", "needs --quality best"),
        ("capture a.mp4 -o o.bvh --model-folder models --quality best", "pose_landmark_heavy.tflite does not exist"),
        ("retarget jump.bvh -o o.glb --tolerance 5", "needs a .blend"),
        ("sensor a.csv -o o.bvh --labels a.json --use-activity", "no effect with --labels"),
        ("sensor a.csv -o o.bvh --curve a.blend --root-motion none", "--curve cannot be combined"),
    ],
)
def test_option_without_effect_is_rejected(command_line, expected_message, capsys):
    assert run_command(command_line) == 1 and expected_message in capsys.readouterr().err


@pytest.mark.parametrize("source_path", [Path("jump.bvh"), DATA_DIRECTORY / "jump.mp4"])
def test_label_obeys_the_time_range_and_keeps_source_times(source_path):
    assert main(["label", str(source_path), "--start", "0.5", "--end", "1.5", "-o", "labels.json"]) == 0
    segments = read_labels(Path("labels.json"))
    assert (segments[0].start, segments[-1].end) == pytest.approx((0.5, 1.5), abs=0.05)


def test_label_obeys_person_on_video(capsys):
    assert main(["label", str(DATA_DIRECTORY / "jump.mp4"), "--end", "1.5", "--person", "7"]) == 1
    assert "no person 7" in capsys.readouterr().err


def test_puppet_obeys_the_time_range_of_a_bvh():
    assert run_command("puppet jump.bvh --start 1 --end 2.5 --fps 24 -o play.blend") == 0
    bpy.ops.wm.open_mainfile(filepath=str(Path("play.blend").absolute()))
    assert bpy.context.scene.frame_end == 36


def test_source_bone_map_reaches_the_reader():
    write_bvh(create_walk(2), Path("walk.bvh"))
    body_names = ("Shoulder", "Arm", "ForeArm", "Hand")
    sides = (("Left", "Right"), ("Right", "Left"))
    save_preset({f"{side}{name}": f"{other}{name}" for side, other in sides for name in body_names}, Path("map.json"))
    assert run_command("retarget walk.bvh -o plain.bvh") == 0
    assert run_command("retarget walk.bvh --source-bone-map map.json -o mapped.bvh") == 0
    assert not np.allclose(read_bvh(Path("plain.bvh")).rotations, read_bvh(Path("mapped.bvh")).rotations, atol=0.05)


def test_low_confidence_is_described_as_ranges_in_video_time():
    confidence = np.ones(96)
    confidence[24:48] = confidence[84:] = 0.1
    result = describe_confidence("kata.mp4", [replace(create_walk(4), confidence=confidence, start=10.0)])
    assert result.low_confidence_ranges == (LowConfidenceRange(11, 12), LowConfidenceRange(13.5, 14))
    assert result.notes == ("kata.mp4 has low confidence at 11.00-12.00 s, 13.50-14.00 s: review the poses there.",)


def test_low_confidence_ranges_reach_the_terminal_and_every_batch_report(capsys):
    Path("in").mkdir()
    frames = read_clip_frames("jump")[:60]
    frames[20:40] = [cv2.blur(frame, (38, 38)) for frame in frames[20:40]]  # out of focus from 0.67 to 1.33 s
    write_video(Path("in/blurred.mp4"), frames)
    assert run_command("capture in/blurred.mp4 -o blurred.bvh") == 0
    [note] = [line for line in capsys.readouterr().err.splitlines() if "low confidence" in line]
    for expected_status in ("done", "up to date"):
        assert run_command("batch in -o out") == 0
        [file] = json.loads(Path("out/piying-report.json").read_text())["files"]
        assert file["status"] == expected_status and note in file["notes"] and note in capsys.readouterr().out
        [time_range] = file["low_confidence"]
        assert 0.4 < time_range["start"] < 1 < time_range["end"] < 1.6


@pytest.mark.parametrize(
    ("command_line", "blend_name"),
    [
        ("capture shot/in/jump.mp4 -o shot/jump.blend", "jump.blend"),
        ("batch shot/in -o shot/out --format blend", "out/jump.blend"),
    ],
)
def test_footage_is_found_after_the_project_directory_moves(command_line, blend_name, tmp_path):
    Path("shot/in").mkdir(parents=True)
    shutil.copy(DATA_DIRECTORY / "jump.mp4", "shot/in")
    assert run_command(f"{command_line} --end 1") == 0
    moved_directory = (tmp_path / "shot").rename(tmp_path / "moved")
    bpy.ops.wm.open_mainfile(filepath=str(moved_directory / blend_name))
    [image] = [image for image in bpy.data.images if image.source == "MOVIE"]
    assert Path(bpy.path.abspath(image.filepath)).resolve() == moved_directory / "in" / "jump.mp4"


def test_path_stays_absolute_if_a_symbolic_link_would_change_its_meaning(tmp_path):
    (tmp_path / "deep" / "output").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "output")
    assert Path(get_portable_path(tmp_path / "jump.bvh", tmp_path / "deep" / "output")[2:]) == Path("../../jump.bvh")
    assert get_portable_path(tmp_path / "jump.bvh", tmp_path / "link") == str(tmp_path / "jump.bvh")


@pytest.mark.parametrize(
    "command_line",
    ["retarget jump.bvh -o {}.blend", "label {}.csv", "template -o {}", "batch . -o {}", "puppet {} -o a.mp4"],
)
def test_overlong_name_is_one_sentence(command_line, capsys):
    assert run_command(command_line.format("a" * 300)) == 1
    assert capsys.readouterr().err.count("\n") == 1


@posix_only
@pytest.mark.parametrize("output_name", ["out.blend", "out.bvh", "out.glb"])
def test_full_disk_is_one_sentence_and_keeps_the_old_file(output_name, capsys):
    import resource

    Path(output_name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))  # a write past this size fails, as on a full disk
    try:
        exit_code = run_command(f"retarget jump.bvh -o {output_name} --force")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert exit_code == 1 and capsys.readouterr().err.splitlines()[-1].startswith(f"piying: {output_name} ")
    assert Path(output_name).read_text() == "old" and len(list(Path().iterdir())) == 2


@posix_only
def test_names_that_are_not_utf8_are_converted():
    stem = os.fsdecode(b"caf\xe9")
    Path("in").mkdir()
    shutil.copy("jump.bvh", f"in/{stem}.bvh")
    shutil.copy(DATA_DIRECTORY / "jump.mp4", f"in/{stem}.mp4")
    write_log(Path(f"in/{stem}.csv"), [("Walking", 5)])
    assert run_command(f"retarget in/{stem}.bvh -o {stem}.glb") == 0
    assert run_command(f"sensor in/{stem}.csv -o {stem}.blend") == 0
    assert run_command(f"puppet in/{stem}.mp4 --end 1 -o {stem}.blend --force") == 0
    assert run_command(f"capture in/{stem}.mp4 --end 1 -o {stem}.blend --force") == 0
    assert run_command(f"batch in -o out --format blend --combine {stem} --exclude *.mp4 --jobs 1") == 0
    bpy.ops.wm.open_mainfile(filepath=str(Path(f"out/{stem}.blend").absolute()))
    assert sorted(bpy.data.actions.keys()) == ["caf\ufffd.bvh", "caf\ufffd.csv"]

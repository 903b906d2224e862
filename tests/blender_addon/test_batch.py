"""`piying batch` and its operator, with real workers."""

import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import bpy
import numpy as np
import pytest
from characters import build_character, evaluate_bone_matrices
from logs import write_log
from skeletons import create_bones, create_walk
from videos import DATA_DIRECTORY

from piying.blender_addon.batch.output_database import open_output_database
from piying.blender_addon.batch.settings import BatchSettings
from piying.blender_addon.cli import main
from piying.blender_addon.cli.commands import batch as batch_command
from piying.blender_addon.processes.job import Job
from piying.blender_addon.scene.puppet.queries import list_puppets
from piying.blender_addon.ui import panel_requests
from piying.core.labels.files import read_labels
from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.bvh_writer import write_bvh
from piying.core.video.reader import open_video

DOCS = Path(__file__).parents[2] / "docs" / "batch.md"
WALK = [("Standing", 4), ("Walking", 6)]
COMMAND = [sys.executable, "-P", "-m", "piying", "batch"]


@pytest.fixture
def input_directory(tmp_path):
    (directory := tmp_path / "my 镜头").mkdir()
    write_bvh(create_walk(1), directory / "short.bvh")
    write_bvh(create_walk(2), directory / "walk.bvh")
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def run_batch(directory, output_directory, *arguments):
    return main(["batch", str(directory), "-o", str(output_directory), *map(str, arguments)])


def read_report(output_directory):
    return json.loads((output_directory / "piying-report.json").read_text())


def get_report_column(output_directory, key="status"):
    return {row["input"]: row[key] for row in read_report(output_directory)["files"]}


def list_outputs(output_directory):
    return {path.name for path in output_directory.glob("[!.]*")} - {"piying-report.json"}


def read_clip_durations(path):
    """Seconds by name, from a .glb's own JSON."""
    data = path.read_bytes()
    document = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])
    return {a["name"]: document["accessors"][a["samplers"][0]["input"]]["max"][0] for a in document["animations"]}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def write_long_motions(directory, count):
    write_bvh(create_walk(60), directory / "long0.bvh")
    for number in range(1, count):
        shutil.copy(directory / "long0.bvh", directory / f"long{number}.bvh")


def save_hero(context, path):
    hero = build_character(create_bones(leg_scale=0.7)[0])
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return hero


def test_mixed_inputs_match_the_single_file_commands_despite_a_failure(
    input_directory, output_directory, tmp_path, capsys
):
    shutil.copy(DATA_DIRECTORY / "jump.mp4", input_directory / "-jump.MP4")
    write_log(input_directory / "Walk.csv", WALK)
    (input_directory / "broken.mov").write_text("not a film")
    (input_directory / "notes.md").write_text("take 2 is best")
    (input_directory / "._walk.bvh").write_text("macOS leaves these")
    assert run_batch(input_directory, output_directory, "--height", 1.5, "--fps", 25) == 3
    assert list_outputs(output_directory) == {"-jump.bvh", "short.bvh", "walk.bvh.bvh", "Walk.csv.bvh"}
    table, report = capsys.readouterr().out, read_report(output_directory)
    assert re.search(r"broken.mov +failed .*not a video", table) and "4 done, 1 failed" in table
    assert (report["version"], report["ignored"]) == (1, ["notes.md"])
    assert report["counts"] == {"done": 4, "up to date": 0, "failed": 1}
    for name, arguments in {"-jump.MP4": ["capture", "--height=1.5"], "Walk.csv": ["sensor"]}.items():
        assert (
            main([*arguments, str(input_directory / name), "--fps=25", "--force", "-o", str(tmp_path / "one.bvh")]) == 0
        )
        expected, actual = (
            read_bvh(tmp_path / "one.bvh"),
            read_bvh(output_directory / get_report_column(output_directory, "outputs")[name][0]),
        )
        assert actual.rate == pytest.approx(25) and np.allclose(expected.positions, actual.positions, atol=1e-3)
    (input_directory / "broken.mov").unlink()
    assert run_batch(input_directory, output_directory, "--height", 1.6, "--fps", 25) == 0
    assert [name for name, status in get_report_column(output_directory).items() if status == "done"] == ["-jump.MP4"]


def test_second_run_converts_only_missing_or_outdated_outputs(input_directory, output_directory):
    shutil.copy(input_directory / "short.bvh", input_directory / "same.bvh")
    assert run_batch(input_directory, output_directory, "--jobs", 1) == 0
    modification_time_ns = (output_directory / "same.bvh").stat().st_mtime_ns
    (output_directory / "short.bvh").unlink()
    write_bvh(create_walk(3), input_directory / "walk.bvh")
    shutil.copy(input_directory / "short.bvh", input_directory / "same.BVH")
    assert run_batch(input_directory, output_directory, "--jobs", 1) == 0
    assert get_report_column(output_directory) == {
        "same.BVH": "done",
        "same.bvh": "up to date",
        "short.bvh": "done",
        "walk.bvh": "done",
    }
    assert (output_directory / "same.bvh").stat().st_mtime_ns == modification_time_ns and read_bvh(
        output_directory / "walk.bvh"
    ).frames == 72
    assert list_outputs(output_directory) == {"same.BVH.bvh", "same.bvh", "short.bvh", "walk.bvh"}
    assert run_batch(input_directory.rename(input_directory.with_name("moved")), output_directory) == 0
    assert set(get_report_column(output_directory).values()) == {"up to date"}


def test_user_files_and_outputs_of_other_inputs_are_replaced_only_with_force(
    input_directory, output_directory, tmp_path
):
    output_directory.mkdir()
    (output_directory / "short.bvh").write_text("mine")
    assert (
        run_batch(input_directory, output_directory) == 3
        and "--force" in get_report_column(output_directory, "error")["short.bvh"]
    )
    (other_directory := tmp_path / "other").mkdir()
    write_bvh(create_walk(1), other_directory / "walk.bvh")
    assert run_batch(other_directory, output_directory) == 3 and read_bvh(output_directory / "walk.bvh").frames == 48
    (output_directory / "walk.bvh").write_text("edited")
    assert (
        run_batch(input_directory, output_directory) == 3
        and get_report_column(output_directory)["walk.bvh"] == "up to date"
        and get_report_column(output_directory, "notes")["walk.bvh"]
    )
    assert (
        run_batch(input_directory, output_directory, "--fps", 30) == 3
        and get_report_column(output_directory)["walk.bvh"] == "failed"
    )
    assert [(output_directory / name).read_text() for name in ("short.bvh", "walk.bvh")] == ["mine", "edited"]
    assert (
        run_batch(input_directory, output_directory, "--force") == 0
        and read_bvh(output_directory / "short.bvh").frames == 24
    )


def test_killed_batch_leaves_complete_files_and_no_workers_and_resumes(input_directory, output_directory):
    psutil = pytest.importorskip("psutil")
    write_long_motions(input_directory, 6)
    with subprocess.Popen([*COMMAND, input_directory, "-o", output_directory, "--jobs=1"]) as batch_process:
        wait_until(lambda: list_outputs(output_directory))
        workers = psutil.Process(batch_process.pid).children()
        batch_process.kill()
    finished_names = list_outputs(output_directory)
    assert (
        workers
        and len(finished_names) < 8
        and all(read_bvh(output_directory / name).frames == 1440 for name in finished_names)
    )
    wait_until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    assert run_batch(input_directory, output_directory, "--jobs", 1) == 0
    assert {
        name for name, status in get_report_column(output_directory).items() if status == "up to date"
    } == finished_names
    assert len(list_outputs(output_directory)) == 8 and not (output_directory / ".piying-batch" / "scratch").exists()


def test_worker_crash_fails_only_its_own_file(input_directory, output_directory):
    psutil = pytest.importorskip("psutil")
    with subprocess.Popen([*COMMAND, input_directory, "-o", output_directory, "--jobs=1"]) as batch_process:
        wait_until(psutil.Process(batch_process.pid).children)[0].kill()
    assert batch_process.returncode == 3 and get_report_column(output_directory) == {
        "short.bvh": "failed",
        "walk.bvh": "done",
    }


def test_labelling_subdirectories_and_recordings_needs_no_bpy(input_directory, tmp_path):
    (recording_directory := input_directory / "day 2" / "run.1").mkdir(parents=True)
    write_log(recording_directory / "TotalAcceleration.csv", WALK)
    (recording_directory / "Metadata.csv").write_text("version\n3\n")
    (input_directory / "short.bvh").rename(input_directory / "piying-report.bvh")
    (stub_directory := tmp_path / "no bpy").mkdir()
    (stub_directory / "bpy.py").write_text("raise ImportError")
    output_directory = input_directory / "labels"
    for status in ("done", "up to date"):
        command = [*COMMAND, input_directory, "-o", output_directory, "--format=.CSV", "--recursive", "--jobs=1"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(stub_directory)}, check=True)
        assert get_report_column(output_directory) == dict.fromkeys(
            ["day 2/run.1", "piying-report.bvh", "walk.bvh"], status
        )
    assert read_labels(output_directory / "day 2" / "run.1.csv")[-1].label == "Walking"


def test_combine_keys_all_inputs_on_one_character_and_converts_only_changed_ones(
    context, input_directory, output_directory, tmp_path
):
    save_hero(context, tmp_path / "hero.blend")
    write_log(input_directory / "walk.csv", WALK)
    (input_directory / "empty.bvh").touch()
    arguments = ["--format=blend", "--combine=all", "--character", tmp_path / "hero.blend", "--fps=24", "--jobs=1"]
    assert run_batch(input_directory, output_directory, *arguments) == 3 and list_outputs(output_directory) == {
        "all.blend"
    }
    shutil.copy(input_directory / "short.bvh", input_directory / "empty.bvh")
    assert run_batch(input_directory, output_directory, *arguments) == 0
    assert [name for name, seconds in get_report_column(output_directory, "seconds").items() if seconds] == [
        "empty.bvh"
    ]
    assert run_batch(input_directory, output_directory, *arguments) == 0 and set(
        get_report_column(output_directory).values()
    ) == {"up to date"}
    bpy.ops.wm.open_mainfile(filepath=str(output_directory / "all.blend"))
    [hero] = [item for item in bpy.data.objects if item.type == "ARMATURE"]
    lengths = {action.name: action.frame_range[1] for action in bpy.data.actions}
    assert lengths == pytest.approx({"empty": 24, "short": 24, "walk.bvh": 48, "walk.csv": 240}, abs=1)
    assert set(lengths) == set(get_report_column(output_directory, "action").values())
    hero.animation_data.action = bpy.data.actions["walk.bvh"]
    start, end = evaluate_bone_matrices(hero, [create_bones()[1]["Hips"]], [1, 48])[:, 0, 1, 3]
    assert hero.name == "Hero" and start - end == pytest.approx(0.8 * 47 / 24 * 0.7, rel=0.1)


def test_motion_that_cannot_be_keyed_is_omitted_and_fails_on_every_run(input_directory, output_directory):
    for _ in range(2):
        assert run_batch(input_directory, output_directory, "--format=glb", "--combine", "--start=1.5", "--jobs=1") == 3
        assert get_report_column(output_directory) == {"short.bvh": "failed", "walk.bvh": "done"} and set(
            read_clip_durations(output_directory / "takes.glb")
        ) == {"walk"}


def test_puppet_batch_writes_blend_files_and_movies(input_directory, output_directory):
    (input_directory / "walk.bvh").unlink()
    assert run_batch(input_directory, output_directory, "--format=blend", "--puppet", "--figure=nine") == 0
    bpy.ops.wm.open_mainfile(filepath=str(output_directory / "short.blend"))
    assert [sum(bone.use_deform for bone in rig.data.bones) for rig in list_puppets(bpy.context.scene)] == [9]
    assert run_batch(input_directory, output_directory, "--format=mp4", "--size=36", "--fps=2", "--alongside") == 0
    assert open_video(output_directory / "short.mp4").size[1] == 36


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--format=bvh --puppet", "blend or mp4"),
        ("--format=bvh --combine", "combined"),
        ("--format=glb --combine=../up", "plain name"),
        ("--format=json --height=2", "does not apply"),
        ("--character=nobody.fbx", "does not exist"),
        ("--armature=Hero", "need --character"),
        ("--fps=0", "from 1 to 240"),
        ("--fps=fast", "invalid float"),
        ("--jobs=-1", "1 or more"),
        ("--jobs=2 --scheduler=tcp://127.0.0.1:0", "does not apply"),
        ("--tolerance=5", "needs a .blend"),
        ("--sequence-fps=30", "image sequence"),
        ("--format=blend --puppet --alongside", ".mp4"),
        ("--format=glb --combine --loop --root-motion=sideways", "one of root, hips, none"),
    ],
)
def test_invalid_settings_are_rejected_before_anything_is_written(
    input_directory, output_directory, capsys, arguments, expected_message
):
    assert run_batch(input_directory, output_directory, *arguments.split()) == 1
    assert expected_message in capsys.readouterr().err and not output_directory.exists()


def test_unusable_directories_are_rejected(input_directory, output_directory, tmp_path, capsys):
    for directory, output, expected_message in [
        (input_directory, input_directory, "its own directory"),
        (output_directory, input_directory, "does not exist"),
        (tmp_path, output_directory, "--recursive"),
        (input_directory, input_directory / "walk.bvh", "cannot be used"),
    ]:
        assert run_batch(directory, output) == 1 and expected_message in capsys.readouterr().err
    with open_output_database(output_directory):
        assert run_batch(input_directory, output_directory) == 1 and "Another batch" in capsys.readouterr().err


def test_operator_uses_the_panel_settings_and_leaves_the_open_file_unchanged(
    context, input_directory, output_directory, tmp_path, monkeypatch
):
    from piying.blender_addon.ui.batch import PIYING_OT_batch

    context.scene.piying_retarget.character = build_character(create_bones(leg_scale=0.7)[0])
    properties = context.scene.piying_batch
    properties.folder, properties.output = str(input_directory), str(output_directory)
    with pytest.raises(RuntimeError, match="Save this file first"):
        bpy.ops.piying.batch()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "open.blend"))
    properties.output, context.scene.render.fps = "//out", 12
    unsaved = bpy.data.objects.new("Unsaved", None)
    (input_directory / "short.bvh").write_text("HIERARCHY")
    work = PIYING_OT_batch.create_work  # as after a click, the batch is pickled and run by a child process
    monkeypatch.setattr(
        PIYING_OT_batch, "create_work", lambda *args: lambda progress: Job(work(*args)).wait_for_result()
    )
    with pytest.raises(RuntimeError, match="1 done, 1 failed"):
        bpy.ops.piying.batch()
    motion = read_bvh(output_directory / "walk.bvh")
    assert motion.frames == 24 and motion.root[0, 1] - motion.root[-1, 1] == pytest.approx(0.8 * 23 / 12 * 0.7, rel=0.1)
    assert unsaved.name == "Unsaved" and not bpy.data.actions and bpy.data.filepath == str(tmp_path / "open.blend")


def test_panels_and_command_line_build_the_same_requests(context, tmp_path):
    scene = context.scene
    video, log, keying, puppet = scene.piying_capture, scene.piying_sensor, scene.piying_retarget, scene.piying_puppet
    video.height, video.focal_mm, video.in_place, video.smoothing, video.quality = 1.5, 50, True, 0, "BEST"
    log.units, log.time_unit, log.rate, log.longest_gap, log.columns, log.use_activity = "g", "ms", 50, 3, "1,2,3", True
    log.path, log.pocket = "IN_PLACE", "LEFT"
    video.start, video.person, log.end, log.person = 1, 2, 9, "Ann"  # these describe one input, and are not used
    keying.root, keying.start, keying.plant_feet, keying.reduce, keying.tolerance_mm = "HIPS", "ORIGIN", False, True, 8
    puppet.tradition, puppet.entry, puppet.fit, puppet.figure, puppet.alongside = 0, "lift", False, "civil", True
    log_values = {
        "units": "g",
        "time-unit": "ms",
        "rate": 50,
        "longest-gap": 3,
        "columns": "1,2,3",
        "use-activity": True,
    }
    motion_values = {"height": 1.5, "focal-length": 50, "in-place": True, "smoothing": 0, "quality": "best", "fps": 24}
    motion_values |= {"left-pocket": True, "root-motion": "hips", "from-origin": True, "no-foot-planting": True}
    puppet_values = {"tradition": 0, "entry": "lift", "no-fit": True, "figure": ["civil"], "alongside": True, "fps": 24}
    for output_format, values in {"json": {}, "blend": motion_values | {"tolerance": 8}, "mp4": puppet_values}.items():
        settings = BatchSettings(tmp_path, tmp_path / "output", output_format)
        expected = batch_command.create_templates(settings, log_values | values)
        assert panel_requests.create_templates(context, settings, None) == expected


def test_notes_and_excluded_files_are_ignored_but_a_broken_log_fails(input_directory, output_directory):
    (input_directory / "notes.txt").write_text("Take 2 is best.")
    assert run_batch(input_directory, output_directory, "--exclude", "SHORT*", "--jobs=1") == 0
    assert read_report(output_directory)["ignored"] == ["notes.txt", "short.bvh"]
    (input_directory / "broken.txt").write_text("time,x,y,z\n0.00,0.1,9.")
    assert run_batch(input_directory, output_directory, "--exclude", "SHORT*", "--jobs=1") == 3
    assert get_report_column(output_directory) == {"broken.txt": "failed", "walk.bvh": "up to date"}


def test_force_replaces_no_input_through_a_linked_directory_or_as_the_report(input_directory, output_directory, capsys):
    (input_directory / "day 2").mkdir()
    source_path = (input_directory / "short.bvh").rename(input_directory / "day 2" / "short.bvh")
    expected_bytes = source_path.read_bytes()
    output_directory.mkdir()
    (output_directory / "day 2").symlink_to(source_path.parent)
    assert run_batch(input_directory, output_directory, "--recursive", "--force", "--fps=12", "--jobs=1") == 3
    assert "would replace the input" in get_report_column(output_directory, "error")["day 2/short.bvh"]
    assert source_path.read_bytes() == expected_bytes
    report_path = output_directory / "piying-report.json"
    assert run_batch(input_directory, output_directory, "--force", "--source-bone-map", report_path) == 1
    assert "would replace the input" in capsys.readouterr().err


def test_table_is_printed_in_a_code_page_without_chinese(input_directory, output_directory):
    (input_directory / "short.bvh").rename(input_directory / "走路.bvh")
    command = [*COMMAND, input_directory, "-o", output_directory, "--jobs=1"]
    completed = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert rb"\u8d70\u8def.bvh" in completed.stdout


def test_interrupting_a_batch_stops_its_running_dask_task(input_directory, output_directory):
    distributed, psutil = pytest.importorskip("distributed"), pytest.importorskip("psutil")
    (input_directory / "short.bvh").unlink()
    (input_directory / "walk.bvh").unlink()
    write_bvh(create_walk(60), input_directory / "long.bvh")  # rendering it takes minutes
    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp://",
        "processes": False,
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **cluster_options) as cluster:
        command = [*COMMAND, input_directory, "-o", output_directory, "--format=mp4", "--size=2000"]
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # SIG_IGN would be inherited
        with subprocess.Popen([*command, "--scheduler", cluster.scheduler_address]) as batch_process:
            signal.signal(signal.SIGINT, previous_handler)
            wait_until(lambda: list(output_directory.glob(".piying-batch/scratch/*")))
            worker = max(psutil.Process().children(), key=lambda child: child.create_time())
            assert worker.pid != batch_process.pid
            batch_process.send_signal(signal.SIGINT)
        assert batch_process.returncode == 130
        wait_until(lambda: not worker.is_running())
    assert not list_outputs(output_directory)


def test_documented_script_runs(context, input_directory, output_directory, monkeypatch):
    [script] = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.S)
    monkeypatch.setattr(
        sys, "argv", ["blender", "-b", "-P", "convert.py", "--", str(input_directory), str(output_directory)]
    )
    exec(script, {"__name__": "__main__"})
    assert read_clip_durations(output_directory / "takes.glb") == pytest.approx({"short": 1, "walk": 2}, abs=0.07)


def test_dask_cluster_finishes_the_batch_after_a_worker_is_killed(input_directory, output_directory, tmp_path):
    distributed = pytest.importorskip("distributed")
    write_long_motions(input_directory, 6)
    (input_directory / "broken.bvh").write_text("HIERARCHY")
    cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **cluster_options) as cluster:
        address, scheduler = cluster.scheduler_address, cluster.scheduler
        start = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1", "--no-nanny"]
        start += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        workers = {name: subprocess.Popen([*start, f"--name={name}"]) for name in ("killed", "surviving")}
        try:
            wait_until(lambda: len(scheduler.workers) == 2)
            killed_worker = scheduler.workers[scheduler.aliases["killed"]]
            with subprocess.Popen(
                [*COMMAND, input_directory, "-o", output_directory, "--scheduler", address]
            ) as batch_process:
                wait_until(
                    lambda: (
                        len(killed_worker.processing) > 1
                        and len(list(output_directory.glob(".piying-batch/scratch/*"))) >= 2
                    )
                )
                workers["killed"].send_signal(signal.SIGKILL)
            assert len(scheduler.workers) == 1
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()
    assert batch_process.returncode == 3
    assert [name for name, status in get_report_column(output_directory).items() if status != "done"] == ["broken.bvh"]
    assert [read_bvh(output_directory / f"long{number}.bvh").frames for number in range(6)] == [1440] * 6
    assert (
        run_batch(input_directory, output_directory) == 3 and "done" not in get_report_column(output_directory).values()
    )

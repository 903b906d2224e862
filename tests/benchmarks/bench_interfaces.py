"""Time every feature through the panel, the command line and Python: `python bench_interfaces.py CLIP [FEATURE...]`.

CLIP is a video of a person. Each cell is a new process with a cold cache: its duration and its peak memory.
The command line's duration includes the startup of Python and Blender, and writing the file. Requires ffmpeg and Linux.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench_capture import create_looped_video
from timing import exit_immediately, measure_process

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))


class Script(NamedTuple):
    """Python source, which reads the variable `input_path`. Only `timed_source` is timed, with its imports."""

    setup_source: str
    timed_source: str


class Feature(NamedTuple):
    inputs: dict[str, str]  # file names, by their title in the table
    panel: Script  # calls the button's operator
    command: str | None  # the arguments of `piying`, with {} for the input
    python: Script | None


SCRIPT_TEMPLATE = """import os, sys, time
from pathlib import Path
input_path = Path(sys.argv[1])
{setup_source}
start_time = time.perf_counter()
{timed_source}
Path("duration.txt").write_text(str(time.perf_counter() - start_time))
os._exit(0)
"""
START_BLENDER = """import bpy, piying
bpy.ops.wm.read_homefile(use_empty=True)
piying.register()
operators = bpy.ops.piying
bpy.context.scene.render.fps = 30
"""
LOAD_CHARACTER = """from piying.blender_addon.scene.character_file import load_character
character = bpy.context.scene.piying_retarget.character = load_character(Path("{}.blend"))
"""
LOAD_GAME_RIG = START_BLENDER + LOAD_CHARACTER.format("game")
LOAD_RIGIFY = START_BLENDER + LOAD_CHARACTER.format("rigify")
RETARGET_OPERATOR = "operators.retarget(filepath=str(input_path))\n"
EXPORT_OPERATOR = "operators.export_character(filepath='out.glb')\n"
PUPPET_OPERATORS = "operators.add_puppet()\noperators.drive_puppet(filepath=str(input_path))\n"
RETARGET = """from piying.core.motion.bvh_reader import read_bvh
from piying.blender_addon.scene.performance import perform
perform(bpy.context, read_bvh(input_path), "Take", character)
"""
EXPORT = """from piying.blender_addon.scene.export import export_character
export_character(bpy.context, character, Path("out.glb"))
"""
CAPTURE = """from piying.core.pose.capture import capture_video
capture_video(input_path)
"""
LOAD_MOTION = """from piying.core.sources import load_motion
motion = load_motion(input_path)
"""
ANIMATE_PUPPET = """from piying.core.puppet import figure_file, performance, settings, sketch
performance.play(sketch.sketch(motion), figure_file.read_figure("warrior")[0], settings.Direction())
"""
RENDER = """from piying.blender_addon.scene.puppet.render import render_movie
render_movie(bpy.context.scene, Path("out.mp4"))
"""
RUN_BATCH = """from piying.blender_addon.batch.run import run_batch
from piying.blender_addon.batch.settings import SOURCE_KINDS, BatchSettings
settings = BatchSettings(input_path, Path("out"), "bvh")
run_batch(settings, {kind: settings.create_template(kind) for kind in SOURCE_KINDS})
"""

VIDEOS = {"6 s": "6.mp4", "10 min": "600.mp4"}
LOGS = {"1 min": "1.txt", "100 min": "100.txt"}
MOTIONS = {"6 s": "6.bvh", "10 min": "600.bvh"}
SHORT_MOTIONS = {"1 s": "1.bvh", "6 s": "6.bvh"}
DIRECTORIES = {"3 files": "3", "300 files": "300"}
FEATURES = {
    "Enable the add-on, or `--help`": Feature(
        {"": ""}, Script("import bpy", "import piying; piying.register()"), "--help", None
    ),
    "Capture": Feature(
        VIDEOS,
        Script(START_BLENDER, "operators.capture_video(filepath=str(input_path))"),
        "capture {} -o out.bvh",
        Script("", CAPTURE),
    ),
    "Sensor log to keyframes": Feature(
        LOGS,
        Script(START_BLENDER, "operators.import_sensor_log(filepath=str(input_path))"),
        "sensor {} -o out.bvh",
        Script("", LOAD_MOTION),
    ),
    "Label a motion": Feature(
        MOTIONS,
        Script(LOAD_GAME_RIG + RETARGET_OPERATOR, "operators.label_action()"),
        "label {}",
        Script("", LOAD_MOTION),
    ),
    "Label a Rigify action": Feature(
        MOTIONS, Script(LOAD_RIGIFY + RETARGET_OPERATOR, "operators.label_action()"), None, None
    ),
    "Retarget": Feature(
        MOTIONS,
        Script(LOAD_GAME_RIG, RETARGET_OPERATOR),
        "retarget {} --character game.blend -o out.blend",
        Script(LOAD_GAME_RIG, RETARGET),
    ),
    "Retarget to Rigify": Feature(
        MOTIONS,
        Script(LOAD_RIGIFY, RETARGET_OPERATOR),
        "retarget {} --character rigify.blend -o out.blend",
        Script(LOAD_RIGIFY, RETARGET),
    ),
    "Export glTF": Feature(
        MOTIONS,
        Script(LOAD_GAME_RIG + RETARGET_OPERATOR, EXPORT_OPERATOR),
        "retarget {} --character game.blend -o out.glb",
        Script(LOAD_GAME_RIG + RETARGET_OPERATOR, EXPORT),
    ),
    "Export glTF from Rigify": Feature(
        MOTIONS,
        Script(LOAD_RIGIFY + RETARGET_OPERATOR, EXPORT_OPERATOR),
        "retarget {} --character rigify.blend -o out.glb",
        Script(LOAD_RIGIFY + RETARGET_OPERATOR, EXPORT),
    ),
    "Puppet": Feature(
        MOTIONS,
        Script(START_BLENDER, PUPPET_OPERATORS),
        "puppet {} -o out.blend",
        Script("", LOAD_MOTION + ANIMATE_PUPPET),
    ),
    "Render a play, 720p": Feature(
        SHORT_MOTIONS,
        Script(START_BLENDER + PUPPET_OPERATORS, "operators.render_play(filepath='out.mp4')"),
        "puppet {} -o out.mp4",
        Script(START_BLENDER + PUPPET_OPERATORS, RENDER),
    ),
    "Batch of logs and BVH": Feature(
        DIRECTORIES,
        Script(START_BLENDER, "operators.batch(folder=str(input_path), output='out', format='BVH')"),
        "batch {} -o out",
        Script("", RUN_BATCH),
    ),
}


def create_inputs():
    """Write the input files. Call it in a subprocess: children inherit their parent's peak memory."""
    import bpy
    from bench_labels import create_long_motion
    from bench_retarget import build_game_character
    from bench_sensor import ROWS_PER_MINUTE, write_wisdm_log
    from characters import generate_rigify

    from piying.core.motion.bvh_writer import write_bvh

    motion = create_long_motion(10)
    for duration_s in (1, 6, 600):
        write_bvh(motion.sample_at_times(motion.times[: duration_s * 30], 30), Path(f"{duration_s}.bvh"))
    for duration_min in (1, 100):
        write_wisdm_log(Path(f"{duration_min}.txt"), duration_min * ROWS_PER_MINUTE)
    for file_count in (3, 300):
        Path(str(file_count)).mkdir()
        for index in range(file_count):
            source_path = Path(("6.bvh", "1.txt")[index % 2])
            shutil.copy(source_path, f"{file_count}/{index}{source_path.suffix}")
    generate_rigify(Path("rigify.blend").absolute())
    build_game_character()
    bpy.ops.wm.save_as_mainfile(filepath=str(Path("game.blend").absolute()))
    exit_immediately()


def measure_cell(invocation, input_name):
    """Run a `Script` or a command on `input_name`, and return the table's cell."""
    if invocation is None:
        return ""
    for output_path in Path().glob("out*"):
        if output_path.is_dir():
            shutil.rmtree(output_path)
        else:
            output_path.unlink()
    with tempfile.TemporaryDirectory() as cache_directory:
        if isinstance(invocation, Script):
            command = [sys.executable, "-c", SCRIPT_TEMPLATE.format(**invocation._asdict()), input_name]
            _, memory_mb = measure_process(command, PIYING_CACHE=cache_directory)
            duration_s = float(Path("duration.txt").read_text())
        else:
            command = [sys.executable, "-m", "piying", *invocation.format(input_name).split()]
            duration_s, memory_mb = measure_process(command, PIYING_CACHE=cache_directory)
    return f"{duration_s:.{2 if duration_s < 1 else 1}f} s, {memory_mb:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=lambda text: Path(text).absolute())
    parser.add_argument("features", nargs="*", help="only these, by their titles in the table")
    arguments, benchmark_directory = parser.parse_args(), Path(__file__).absolute().parent
    features = {title: FEATURES[title] for title in arguments.features or FEATURES}
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        command = [sys.executable, "-c", "import bench_interfaces; bench_interfaces.create_inputs()"]
        environment = os.environ | {"PYTHONPATH": str(benchmark_directory)}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        for duration_s in (6, 600) if "Capture" in features else ():
            create_looped_video(arguments.clip, directory, duration_s, 720).rename(f"{duration_s}.mp4")
        print("| Feature | Input | Panel | Command line | Python |\n|---|---|---|---|---|")
        for title, (inputs, *invocations) in features.items():
            for input_title, input_name in inputs.items():
                cells = [measure_cell(invocation, input_name) for invocation in invocations]
                print("|", " | ".join([title, input_title, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

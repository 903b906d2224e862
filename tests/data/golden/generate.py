"""Write the golden files into the current directory. README.md says how to run it."""

import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

import bpy
import cv2
import snapshots
from logs import write_log

import piying
from piying.blender_addon.cli import main
from piying.core.labels.files import write_labels
from piying.core.motion import Segment

SAMPLE_VIDEO = Path(__file__).parents[1] / "sample.mp4"
ACTIVITIES = [("Walking", 8), ("Sitting", 6)]
FIGURE_SCALE = 4  # the custom figure's images are this many times smaller than the template's
BODY_BONES = ["Hips", "Head", "LeftHand", "RightFoot"]
PUPPET_BONES = ["root", "head", "socket.L", "socket.R", "leg.L"]
PANEL_VALUES = {
    "piying_capture": {
        "filepath": "//sample.mp4", "start": 0.5, "end": 3.0, "quality": "BEST", "model_folder": "//models/",
        "person": 2, "everyone": True, "height": 1.5, "focal_mm": 50.0, "in_place": True, "smoothing": 2.0,
        "foot_lock": 0.5,
    },
    "piying_sensor": {
        "path": "IN_PLACE", "ends": "TURN", "pocket": "LEFT", "stairs": True, "model": "OWN",
        "model_file": "//default.onnx", "use_activity": True, "person": "7", "columns": "1,2,3,4", "units": "mg",
        "time_unit": "us", "rate": 50.0, "start": 1.0, "end": 12.0, "longest_gap": 5.0,
    },
    "piying_retarget": {"root": "NONE", "start": "CHARACTER", "plant_feet": False, "reduce": True, "tolerance_mm": 4.0},
    "piying_puppet": {
        "figure": "custom", "folder": "//figure/", "tradition": 0.75, "entry": "side", "exit": "lift", "fit": False,
        "sound": False, "everyone": True, "alongside": True,
    },
    "piying_live": {"camera": 3, "target": "PUPPET", "folder": "//recordings/"},
    "piying_batch": {
        "folder": "//batch/inputs/", "output": "//batch/outputs/", "format": "GLB", "puppet": True, "combine": True,
        "character": "//hero.fbx", "recursive": True, "force": True,
    },
}  # fmt: skip


def write_json(path, content):
    """One line for each entry of the top two levels."""
    sections = (
        f" {json.dumps(section)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n }"
        for section, entries in content.items()
    )
    Path(path).write_text("{\n" + ",\n".join(sections) + "\n}\n")


def run_command(command_line, expected_exit_code=0):
    assert main(command_line.split()) == expected_exit_code, command_line


def write_interface():
    names = snapshots.PUBLIC_CALLABLES
    class_names = [name for name in names if dataclasses.is_dataclass(snapshots.import_name(name))]
    interface = {
        "properties": snapshots.describe_properties(),
        "operators": snapshots.describe_operators(),
        "commands": {command: snapshots.list_command_flags(command) for command in snapshots.COMMANDS},
        "parameters": {name: snapshots.describe_parameters(name) for name in names},
        "field_defaults": {name: snapshots.describe_field_defaults(name) for name in class_names},
    }
    write_json("interface.json", interface)


def write_figure():
    run_command("template -o figure --figure nine --knees")
    Path("figure/guide.png").unlink()
    for path in Path("figure").glob("*.png"):
        scale = 1 / FIGURE_SCALE
        pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        cv2.imwrite(str(path), cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST))
    manifest = json.loads(Path("figure/figure.json").read_text())
    for part in manifest["parts"]:
        part |= {key: [value / FIGURE_SCALE for value in part[key]] for key in ("pivot", "tip", "slide") if key in part}
    Path("figure/figure.json").write_text(json.dumps(manifest) + "\n")


def write_models():
    for label in ("Walking", "Jogging"):
        Path("training", label).mkdir(parents=True)
        write_log(Path("training", label, "log.csv"), [(label, 60)])
    run_command("train training -o default.onnx --steps 60")
    run_command("train training -o paper.onnx --paper --steps 150")
    shutil.rmtree("training")


def write_batch():
    Path("batch/inputs").mkdir(parents=True)
    write_log(Path("batch/inputs/walk.csv"), [("Walking", 6)])
    Path("batch/inputs/broken.bvh").write_text("HIERARCHY\n")
    Path("batch/inputs/notes.md").write_text("Not an input.\n")
    run_command("batch batch/inputs -o batch/outputs --format json --jobs 1", 3)
    run_command("batch batch/inputs -o batch/outputs --format blend --combine --fps 12 --jobs 1", 3)
    Path("batch/outputs/takes.blend").unlink()


def write_blend():
    bpy.ops.wm.read_homefile(use_empty=True)
    scene, operators = bpy.context.scene, bpy.ops.piying
    name = "blender_{}_{}".format(*bpy.app.version)
    scene.frame_start = 11
    operators.capture_video(filepath=str(Path("sample.mp4").resolve()), end=2.5, height=1.68, smoothing=1.5)
    capture_rig = bpy.context.object
    for kind, frame in (("PLANT_RIGHT", 20), ("BRIDGE", 40)):
        scene.frame_set(frame)
        operators.add_correction(kind=kind)
    operators.solve_again()
    scene.frame_set(20)
    operators.add_segment(label="Stroll 散步")
    labels = capture_rig.animation_data.action.piying_labels
    labels.active_index = 0
    operators.remove_segment()

    scene.piying_sensor.stairs = True
    operators.import_sensor_log(filepath=str(write_log(Path("outing.csv").resolve(), ACTIVITIES)))
    log_rig = bpy.context.object
    log_rig.animation_data.action.piying_labels.segments[0].label = "Upstairs"
    scene.piying_retarget.character = log_rig
    log_rig.piying_map.rows["LeftToeBase"].bone = ""
    log_rig.piying_map.active_index = 2
    operators.save_map(filepath="bone_map.json")

    operators.add_puppet(figure=str(Path("figure").resolve()))
    puppet, puppet_panel = bpy.context.object, scene.piying_puppet
    scene.frame_set(11)
    puppet_panel.tradition, puppet_panel.entry = 0.0, "lift"
    operators.drive_puppet(filepath=str(Path("sample.mp4").resolve()))
    scene.frame_set(101)
    puppet_panel.tradition, puppet_panel.entry, puppet_panel.actor = 0.5, "none", capture_rig
    operators.drive_puppet()
    scene.frame_set(60)
    puppet.pose.bones["head"].rotation_euler.z += 0.3
    operators.teach_puppet()

    bpy.ops.curve.primitive_bezier_circle_add(radius=3)
    scene.piying_sensor.curve, scene.piying_retarget.source = bpy.context.object, capture_rig
    for group_name, values in PANEL_VALUES.items():
        for property_name, value in values.items():
            setattr(getattr(scene, group_name), property_name, value)
    bpy.context.view_layer.objects.active = capture_rig
    poses = {
        armature.name: {"bones": bones, "frames": frames}
        | {"positions": snapshots.sample_bone_positions(armature, bones, frames)}
        for armature, bones, frames in (
            (capture_rig, BODY_BONES, [11, 30, 50, 70]),
            (log_rig, BODY_BONES, [11, 100, 330]),
            (puppet, PUPPET_BONES, [11, 40, 60, 90, 110, 150]),
        )
    }
    scene.frame_set(60)
    bpy.data.objects.remove(bpy.data.objects["Scenery"])  # its packed images are a third of the file
    bpy.data.orphans_purge(do_recursive=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(f"{name}.blend").resolve()), compress=True)
    write_json(f"{name}.json", snapshots.read_file_values() | {"poses": poses})


def write_small_files():
    segments = [Segment(0, 1.25, "Walking", 0.75), Segment(2, 3.5, 'Bow, "deep" 鞠躬', 1.0)]
    for suffix in ("json", "csv"):
        write_labels(segments, Path(f"labels.{suffix}"))
    shutil.copy(min(Path(os.environ["PIYING_CACHE"]).glob("*.track"), key=os.path.getsize), "sample.track")


if __name__ == "__main__":
    shutil.copy(SAMPLE_VIDEO, "sample.mp4")
    piying.register()
    for step in sys.argv[1:]:
        globals()[f"write_{step}"]()
    sys.stdout.flush()
    os._exit(0)  # bpy 4.5 can hang while Python shuts down

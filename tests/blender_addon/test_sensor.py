"""Animating a sensor log through the operators and the commands."""

from dataclasses import replace

import bpy
import numpy as np
import pytest
from logs import MIXED_ACTIVITIES, write_log

from piying.blender_addon.cli import main
from piying.blender_addon.scene.characters.mannequin_rig import add_mannequin_rig
from piying.blender_addon.scene.labels.segments import read_segments, store_segments
from piying.core.labels.files import write_labels
from piying.core.motion import Segment, Skeleton
from piying.core.motion.bvh_reader import read_bvh
from piying.core.sensor.recognise import label_log
from piying.core.sensor.settings import LogSettings

WALK_ACTIVITIES = [("Walking", 15)]


def sample_bone_positions(rig, bone, frames):
    positions = []
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        positions.append(rig.matrix_world @ rig.pose.bones[bone].head)
    return np.array(positions)


def add_circle(context):
    bpy.ops.curve.primitive_bezier_circle_add(radius=1, location=(5, 2, 0))
    context.object.scale, context.object.data.bevel_depth = (2, 2, 2), 0.3
    context.view_layer.update()
    return context.object


def measure_circle_error(rig, center=(5, 2)):
    return np.abs(
        np.linalg.norm(sample_bone_positions(rig, "Hips", range(1, 350, 7))[:, :2] - center, axis=1) - 2
    ).max()


def test_operator_keys_a_rig_with_a_marker_for_each_segment(context, tmp_path):
    assert bpy.ops.piying.import_sensor_log(filepath=str(write_log(tmp_path / "outing.csv"))) == {"FINISHED"}
    rig, labels = context.object, [label for label, _ in MIXED_ACTIVITIES]
    assert [(segment.label, segment.origin) for segment in read_segments(rig.animation_data.action)] == [
        (label, "SENSOR") for label in labels
    ]
    assert [marker.name for marker in sorted(context.scene.timeline_markers, key=lambda marker: marker.frame)] == labels
    assert context.scene.frame_end == pytest.approx(52 * 24, abs=3)
    start_position, end_position = sample_bone_positions(rig, "Hips", (1, context.scene.frame_end))
    assert end_position[1] < -30 and end_position[2] < start_position[2] - 0.3


def test_scaled_character_follows_the_curve_without_foot_slide(context, tmp_path):
    character = add_mannequin_rig(context, Skeleton.create_standard(), "Child")
    character.scale, character.location, character.rotation_euler.z = (0.7,) * 3, (-3, 1, 0), 1
    properties = context.scene.piying_sensor
    context.scene.piying_retarget.character, properties.path, properties.curve = character, "CURVE", add_circle(context)
    bpy.ops.piying.import_sensor_log(filepath=str(write_log(tmp_path / "walk.csv", WALK_ACTIVITIES)))
    assert measure_circle_error(character) < 0.05
    toe_positions = sample_bone_positions(character, "LeftToeBase", range(100, 200))
    is_planted = toe_positions[:, 2] < toe_positions[:, 2].min() + 1e-4
    assert (
        is_planted.mean() > 0.35
        and np.linalg.norm(np.diff(toe_positions, axis=0), axis=1)[is_planted[1:] & is_planted[:-1]].max() < 1e-3
    )


def test_rebuild_follows_corrected_labels_and_a_moved_curve_without_the_file(context, tmp_path):
    path, properties = write_log(tmp_path / "walk.csv", WALK_ACTIVITIES), context.scene.piying_sensor
    properties.path, properties.curve, properties.stairs = "CURVE", add_circle(context), True
    bpy.ops.piying.import_sensor_log(filepath=str(path))
    path.unlink()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "saved.blend"))
    rig = bpy.data.objects["walk"]
    original_action = rig.animation_data.action
    store_segments(
        original_action,
        [replace(segment, label="Upstairs", origin="USER") for segment in read_segments(original_action)],
    )
    bpy.context.scene.piying_sensor.curve.location = (0, 0, 0)
    bpy.context.view_layer.update()
    for _ in range(2):
        assert bpy.ops.piying.rebuild_sensor_motion() == {"FINISHED"}
    assert measure_circle_error(rig, (0, 0)) < 0.05 and sample_bone_positions(rig, "Hips", [350])[0, 2] > 4
    assert [(segment.label, segment.origin) for segment in read_segments(rig.animation_data.action)] == [
        ("Upstairs", "USER")
    ]
    assert original_action.use_fake_user and [item.name for item in bpy.data.objects if "Steps" in item.name] == [
        "walk Steps"
    ]


def test_rejected_log_leaves_the_scene_unchanged(context, tmp_path):
    (tmp_path / "spin.csv").write_text("t,wx,wy,wz\n" + "".join(f"{index / 50},0.1,0.2,0.3\n" for index in range(99)))
    with pytest.raises(RuntimeError, match=r"spin\.csv is from a gyroscope"):
        bpy.ops.piying.import_sensor_log(filepath=str(tmp_path / "spin.csv"))
    assert not bpy.data.objects and not bpy.data.actions and not bpy.ops.piying.rebuild_sensor_motion.poll()


def test_command_writes_a_bvh_from_corrected_labels(tmp_path):
    log, labels, output_path = (
        write_log(tmp_path / "walk.csv", WALK_ACTIVITIES),
        tmp_path / "walk.json",
        tmp_path / "walk.bvh",
    )
    write_labels([Segment(0, 8, "Walking"), Segment(8, 15, "Sitting")], labels)
    assert main(["sensor", str(log), "-o", str(output_path), "--labels", str(labels), "--fps", "25"]) == 0
    motion = read_bvh(output_path)
    assert (motion.rate, motion.duration) == pytest.approx((25, 15), abs=0.1)
    assert np.ptp(motion.root[:, 1]) > 6 and motion.root[-1, 2] < 0.65
    assert main(["sensor", str(log), "-o", str(output_path)]) == 1


def test_command_follows_a_curve_from_a_blend_file(context, tmp_path):
    circle = add_circle(context)
    bpy.ops.object.empty_add(location=(1, 1, 0))
    circle.parent = context.object
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "set.blend"), copy=True)
    log, output_path = write_log(tmp_path / "walk.csv", WALK_ACTIVITIES), tmp_path / "out.blend"
    assert main(["sensor", str(log), "-o", str(output_path), "--curve", str(tmp_path / "set.blend")]) == 0
    bpy.ops.wm.open_mainfile(filepath=str(output_path))
    assert measure_circle_error(bpy.data.objects["walk"], (6, 3)) < 0.05
    assert (
        bpy.ops.piying.rebuild_sensor_motion() == {"FINISHED"}
        and measure_circle_error(bpy.data.objects["walk"], (6, 3)) < 0.05
    )


@pytest.mark.parametrize("paper", [False, True])
def test_model_trained_on_custom_classes_labels_a_new_log(tmp_path, capsys, paper):
    pytest.importorskip("torch")
    for name, activity in (("Strolling", "Walking"), ("Resting", "Sitting")):
        (tmp_path / "logs" / name).mkdir(parents=True)
        write_log(tmp_path / "logs" / name / "one.csv", [(activity, 60)])
    model = tmp_path / "我的.onnx"
    options = ["--steps", "150", "--paper"] if paper else ["--steps", "60"]
    assert main(["train", str(tmp_path / "logs"), "-o", str(model), *options]) == 0
    assert "classifies Resting, Strolling" in capsys.readouterr().out
    segments = label_log(
        write_log(tmp_path / "new.csv", [("Sitting", 12), ("Walking", 15)]), LogSettings(model=str(model))
    )
    assert (segments[0].label, segments[-1].label) == ("Resting", "Strolling")

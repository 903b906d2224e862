"""Files that Piying 0.1.0 wrote open whole, and can be solved, rebuilt and restyled. See data/golden/README.md."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import bpy
import numpy as np
import pytest
import snapshots
from logs import write_log

from piying.blender_addon.cli import main
from piying.core.labels.files import read_labels, write_labels
from piying.core.motion import Segment
from piying.core.motion.motion_file import read_motion_file
from piying.core.puppet.figure_file import read_figure
from piying.core.sensor.recognise import label_log
from piying.core.sensor.settings import LogSettings
from piying.core.video.track import Track

GOLDEN = Path(__file__).parent / "data" / "golden"
BLEND_VERSIONS = [version for version in ((4, 5), (5, 2)) if version <= bpy.app.version[:2]]


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def assert_contains(actual, expected, path=""):
    """`actual` equals `expected`, except that its dictionaries may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}/{key} is missing"
            assert_contains(actual[key], value, f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}/{index}")
    else:
        assert actual == (pytest.approx(expected, abs=1e-5) if isinstance(expected, float) else expected), path


@pytest.fixture(params=BLEND_VERSIONS, ids=lambda version: "blender_{}_{}".format(*version))
def expected(request, context, tmp_path):
    """Opens a copy of a golden .blend file, without its video, and gives the values that 0.1.0 read from it."""
    path = GOLDEN / "blender_{}_{}.blend".format(*request.param)
    bpy.ops.wm.open_mainfile(filepath=str(shutil.copy(path, tmp_path)))
    return read_json(path.with_suffix(".json"))


def activate_object(name):
    item = bpy.context.view_layer.objects.active = bpy.data.objects[name]
    return item


def reset_panels(*group_names):
    for group_name in group_names:
        bpy.context.scene.property_unset(group_name)


def measure_pose_errors(name, expected):
    """Distances [frames, bones] in metres from the recorded bone positions of the armature `name`."""
    pose = expected["poses"][name]
    actual_positions = snapshots.sample_bone_positions(bpy.data.objects[name], pose["bones"], pose["frames"])
    return np.linalg.norm(np.subtract(actual_positions, pose["positions"]), axis=-1)


def list_user_segments(action):
    return [(item.label, item.start, item.end) for item in action.piying_labels.segments if item.origin == "USER"]


def test_no_property_is_removed_and_no_default_or_enum_number_changes(context):
    assert_contains(snapshots.describe_properties(), read_json(GOLDEN / "interface.json")["properties"])


def test_blend_file_opens_with_every_stored_value_and_pose(expected):
    for name in expected["poses"]:
        assert measure_pose_errors(name, expected).max() < 1e-3, name
    del expected["poses"]
    assert_contains(snapshots.read_file_values(), expected)


def test_capture_is_solved_again_with_its_settings_corrections_and_labels(expected):
    rig, action_names = activate_object("sample"), set(bpy.data.actions.keys())
    assert bpy.ops.piying.solve_again() == {"FINISHED"}
    action = rig.animation_data.action
    assert set(bpy.data.actions.keys()) == action_names, "unedited keys must still match their stored checksum"
    assert measure_pose_errors("sample", expected).mean() < 0.1
    assert list_user_segments(action) == [("Stroll 散步", 20, 44)]
    assert min(segment.start for segment in action.piying_labels.segments) == 20  # frames 11 to 20 were removed
    stored_names = ("height", "smoothing", "corrections", "first_frame", "camera", "video_name")
    expected_values = {name: expected["captures"]["sample"][name] for name in stored_names}
    assert_contains(snapshots.read_stored_values(action.piying_take), expected_values)


def test_log_is_rebuilt_from_its_samples_and_edited_labels(expected):
    reset_panels("piying_retarget", "piying_sensor")
    rig = activate_object("outing")
    rig.piying_map.rows["LeftToeBase"].bone = "LeftToeBase"
    assert bpy.ops.piying.rebuild_sensor_motion() == {"FINISHED"}
    assert list_user_segments(rig.animation_data.action) == [("Upstairs", 11, 193)]
    assert tuple(rig.animation_data.action.frame_range) == pytest.approx((11, 346), abs=1)
    first_hips, last_hips = np.array(snapshots.sample_bone_positions(rig, ["Hips"], [11, 190]))[:, 0]
    assert last_hips[2] - first_hips[2] > 1.5  # about 14 steps, which now climb


def test_puppet_take_is_restyled_and_restored(expected):
    activate_object("figure")
    for tradition, is_original in ((1.0, False), (0.0, True)):
        bpy.context.scene.frame_set(60)
        bpy.context.scene.piying_puppet.tradition = tradition
        assert bpy.ops.piying.restyle_take() == {"FINISHED"}
        assert (measure_pose_errors("figure", expected).max() < 1e-3) == is_original


def test_puppet_lesson_applies_to_a_new_take_and_can_be_forgotten(expected):
    rig, scene = activate_object("figure"), bpy.context.scene
    reset_panels("piying_puppet")
    scene.piying_puppet.actor, scene.piying_puppet.tradition = bpy.data.objects["sample"], 0
    scene.frame_set(211)
    assert bpy.ops.piying.drive_puppet() == {"FINISHED"}

    def read_head_angles():
        return np.array([scene.frame_set(frame) or rig.pose.bones["head"].rotation_euler.z for frame in (60, 260)])

    taught_angles = read_head_angles()
    assert bpy.ops.piying.forget_lessons() == {"FINISHED"}
    old_take_offset, new_take_offset = taught_angles - read_head_angles()
    assert old_take_offset == pytest.approx(0.3, abs=0.01) and new_take_offset > 0.15


def test_puppet_take_is_not_mistaken_for_a_capture(expected):
    activate_object("figure")
    assert not bpy.ops.piying.solve_again.poll() and not bpy.ops.piying.add_correction.poll()


def test_bone_map_preset_loads_and_saves_unchanged(expected, tmp_path):
    rows = bpy.context.scene.piying_retarget.character.piying_map.rows
    rows["LeftToeBase"].bone, rows["Neck"].bone = "LeftToeBase", ""
    assert bpy.ops.piying.load_map(filepath=str(GOLDEN / "bone_map.json")) == {"FINISHED"}
    assert (rows["LeftToeBase"].bone, rows["Neck"].bone) == ("", "Neck")
    bpy.ops.piying.save_map(filepath=str(tmp_path / "saved.json"))
    assert_contains(read_json(tmp_path / "saved.json"), read_json(GOLDEN / "bone_map.json"))


@pytest.mark.parametrize("file_name", ["labels.json", "labels.csv"])
def test_label_file_is_read_and_written_unchanged(file_name, tmp_path):
    segments = [Segment(0, 1.25, "Walking", 0.75), Segment(2, 3.5, 'Bow, "deep" 鞠躬', 1.0)]
    assert list(read_labels(GOLDEN / file_name)) == segments
    write_labels(segments, tmp_path / file_name)
    actual_lines, expected_lines = (
        (directory / file_name).read_text(encoding="utf-8-sig").splitlines() for directory in (tmp_path, GOLDEN)
    )
    assert actual_lines == expected_lines


def test_track_is_read_and_written_with_every_array(tmp_path):
    track = Track.from_bytes((GOLDEN / "sample.track").read_bytes())
    (tmp_path / "saved.track").write_bytes(track.to_bytes())
    with np.load(GOLDEN / "sample.track") as expected_arrays, np.load(tmp_path / "saved.track") as actual_arrays:
        for key in set(expected_arrays) - {"version"}:
            np.testing.assert_array_equal(actual_arrays[key], expected_arrays[key], key)


def test_custom_figure_is_read():
    figure, textures = read_figure(GOLDEN / "figure")
    assert (figure.name, figure.flip_duration_s, len(figure.parts), len(textures)) == ("figure", 0.3, 11, 11)
    assert np.degrees(figure["shin.L"].rotation_limits) == pytest.approx((-140, 5))
    assert figure["abdomen"].slide_limits == pytest.approx((-0.04, 0.08))
    assert (figure["forearm.R"].layer, np.degrees(figure["forearm.R"].default_rotation)) == pytest.approx((5, 50))


@pytest.mark.parametrize("model_name", ["default.onnx", "paper.onnx"])
@pytest.mark.parametrize("label", ["Walking", "Jogging"])
def test_user_trained_model_labels_a_log(model_name, label, tmp_path):
    log_path = write_log(tmp_path / "log.csv", [(label, 12)])
    segments = label_log(log_path, LogSettings(model=str(GOLDEN / model_name)))
    assert sum(segment.end - segment.start for segment in segments if segment.label == label) > 10


def test_intermediate_motion_is_read():
    [path] = (GOLDEN / "batch/outputs/.piying-batch/takes").iterdir()
    motion, command = read_motion_file(path)
    assert (command, motion.rate, motion.start, motion.gaps) == ("sensor", 12, 0, ())
    [segment] = motion.segments
    assert (segment.start, segment.end, segment.label, round(segment.confidence, 3)) == (0, 6, "Walking", 0.965)
    with np.load(path) as arrays:
        for name in ("root", "rotations", "contacts", "confidence"):
            np.testing.assert_array_equal(getattr(motion, name), arrays[name], name)
        np.testing.assert_array_equal(motion.skeleton.rest, arrays["rest"])


@pytest.mark.parametrize("is_edited", [False, True])
def test_batch_database_tells_its_own_output_from_an_edited_one(is_edited, tmp_path):
    inputs, outputs = (shutil.copytree(GOLDEN / "batch" / name, tmp_path / name) for name in ("inputs", "outputs"))
    output_path = outputs / "walk.json"
    with closing(sqlite3.connect(outputs / ".piying-batch/ledger.sqlite")) as database, database:
        [(signature,)] = database.execute("SELECT stamp FROM made WHERE output = ?", (b"walk.json",))
        database.execute("UPDATE made SET origin = ? WHERE input = ?", (os.fsencode(inputs / "walk.csv"), b"walk.csv"))
    if is_edited:
        output_path.write_text("[]")
    else:
        os.utime(output_path, ns=(int(signature.split()[1]),) * 2)  # Git does not keep modification times
    assert main(["batch", str(inputs), "-o", str(outputs), "--format", "json", "--jobs", "1"]) == 3
    report, golden_report = (read_json(path / "piying-report.json") for path in (outputs, GOLDEN / "batch/outputs"))
    statuses = {row["input"]: row["status"] for row in report["files"]}
    assert statuses == {"broken.bvh": "failed", "walk.csv": "failed" if is_edited else "done"}
    assert (output_path.read_text() == "[]") == is_edited
    assert report["version"] == 1 and report["ignored"] == golden_report["ignored"]
    assert report.keys() >= golden_report.keys() and report["counts"].keys() >= golden_report["counts"].keys()
    assert report["files"][0].keys() >= golden_report["files"][0].keys()

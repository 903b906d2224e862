"""A second log and Rebuild keep the artist's work; overridden characters accept logs and captures."""

import os

import bpy
import numpy as np
import pytest
from logs import write_log
from scene_data import capture_sample, get_curves, get_joint_position, list_data_blocks, move_keyframes
from videos import DATA_DIRECTORY

from piying.blender_addon.scene.animation.keyframes import assign_new_action
from piying.blender_addon.scene.characters.mannequin_rig import add_mannequin_rig
from piying.blender_addon.scene.labels.segments import read_segments
from piying.blender_addon.scene.state import roll_back_on_error
from piying.core.errors import PiyingError
from piying.core.motion import Skeleton

operators = bpy.ops.piying


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("logs") / "seat.csv", [("Walking", 6), ("Sitting", 6)])


@pytest.fixture
def rig(context, log_path):
    context.scene.piying_sensor.stairs = True
    operators.import_sensor_log(filepath=str(log_path))
    return context.object


def read_vertex_positions(name):
    return np.array([vertex.co for vertex in bpy.data.objects[name].data.vertices])


def relabel_as_stairs(rig):
    rig.animation_data.action.piying_labels.segments[0].label = "Upstairs"


def test_a_second_log_keeps_the_props_of_the_first(context, rig, tmp_path):
    expected = read_vertex_positions("seat Steps")
    context.scene.piying_retarget.character = rig
    operators.import_sensor_log(filepath=str(write_log(tmp_path / "walk.csv", [("Walking", 6)])))
    relabel_as_stairs(rig)
    operators.rebuild_sensor_motion()
    assert (
        np.array_equal(read_vertex_positions("seat Steps"), expected)
        and len(read_vertex_positions("seat Steps.001")) > 8
    )


def test_rebuild_replaces_an_unchanged_prop_mesh_and_keeps_its_object(context, rig):
    prop_object = bpy.data.objects["seat Steps"]
    prop_object.modifiers.new("Bevel", "BEVEL")
    relabel_as_stairs(rig)
    operators.rebuild_sensor_motion()
    assert len(read_vertex_positions("seat Steps")) > 8 and "seat Steps.001" not in bpy.data.objects
    context.scene.piying_sensor.stairs = False
    operators.rebuild_sensor_motion()
    assert prop_object.modifiers.keys() == ["Bevel"]


def test_rebuild_removes_unchanged_props_after_a_reload(context, rig, tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "saved.blend"))
    bpy.context.scene.piying_sensor.stairs = False
    operators.rebuild_sensor_motion()
    assert "seat Steps" not in bpy.data.objects


def test_rebuild_keeps_edited_props(rig):
    bpy.data.objects["seat Steps"].data.vertices[0].co.z += 1
    expected = read_vertex_positions("seat Steps")
    operators.rebuild_sensor_motion()
    assert "seat Steps.001" not in bpy.data.objects  # the generated geometry has not changed
    relabel_as_stairs(rig)
    operators.rebuild_sensor_motion()
    assert (
        np.array_equal(read_vertex_positions("seat Steps"), expected)
        and len(read_vertex_positions("seat Steps.001")) > 8
    )


def test_rebuild_keeps_settings_timing_and_added_data(context, rig):
    previous_action, scene = rig.animation_data.action, context.scene
    previous_action.pose_markers.new("Cue").frame = 125
    rig.location.x = 3
    expected, boundary_frame = get_joint_position(rig, 101), read_segments(previous_action)[0].end
    move_keyframes(get_curves(previous_action), lambda frame: frame + 100)
    scene.piying_retarget.root, scene.render.fps = "NONE", 48
    operators.rebuild_sensor_motion()
    action = rig.animation_data.action
    assert action != previous_action and previous_action.use_fake_user and action.frame_range[0] == 101
    assert (read_segments(action)[0].end, action.pose_markers["Cue"].frame) == (99 + 2 * boundary_frame, 149)
    assert get_joint_position(rig, 301) == pytest.approx(expected, abs=0.05)


def test_rebuild_in_tweak_mode_is_rejected(rig):
    animation = rig.animation_data
    animation.nla_tracks.active = track = animation.nla_tracks.new()
    track.strips.new("Strip", 1, animation.action).select = True
    animation.use_tweak_mode, expected_blocks = True, list_data_blocks()
    with pytest.raises(RuntimeError, match="leave Tweak Mode"):
        operators.rebuild_sensor_motion()
    assert list_data_blocks() == expected_blocks


def test_a_log_name_that_is_not_utf_8_is_imported(context, tmp_path):
    operators.import_sensor_log(filepath=str(write_log(tmp_path / os.fsdecode(b"caf\xe9.csv"), [("Walking", 6)])))
    assert context.object.name == "caf\ufffd"


def test_a_version_1_log_is_rebuilt_and_keeps_its_props(context):
    bpy.ops.wm.open_mainfile(filepath=str(DATA_DIRECTORY / "golden" / "blender_4_5.blend"))
    bpy.context.view_layer.objects.active = rig = bpy.data.objects["outing"]
    expected_vertices, expected_segments = (
        read_vertex_positions("outing Steps"),
        read_segments(rig.animation_data.action),
    )
    assert operators.rebuild_sensor_motion() == {"FINISHED"}
    assert np.array_equal(read_vertex_positions("outing Steps"), expected_vertices)
    assert read_segments(rig.animation_data.action) == expected_segments


def test_a_failure_restores_the_action_and_the_scene(context, rig):
    scene, action = context.scene, rig.animation_data.action

    def get_state():
        marker_names, hips_position = scene.timeline_markers.keys(), get_joint_position(rig, 50).tolist()
        return list_data_blocks(), scene.frame_end, marker_names, hips_position

    expected = get_state()
    with pytest.raises(PiyingError), roll_back_on_error():
        assign_new_action(rig, "Unfinished")
        scene.frame_end += 10
        scene.timeline_markers.new("Unsure")
        raise PiyingError("Failed.")
    assert rig.animation_data.action == action and not action.use_fake_user
    assert get_state() == expected


@pytest.fixture
def linked_collection(context, tmp_path):
    add_mannequin_rig(context, Skeleton.create_standard(1.5), "Hero")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "library.blend"))
    bpy.ops.wm.read_homefile(use_empty=True)
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (_, linked):
        linked.collections = ["Hero"]
    bpy.context.scene.collection.children.link(linked.collections[0])
    return linked.collections[0]


def test_a_linked_character_is_rejected(linked_collection, log_path):
    bpy.context.scene.piying_retarget.character = linked_collection.objects["Hero"]
    expected_blocks = list_data_blocks()
    for run_operator in (capture_sample, lambda: operators.import_sensor_log(filepath=str(log_path))):
        with pytest.raises(RuntimeError, match="make a library override"):
            run_operator()
    assert list_data_blocks() == expected_blocks


def test_an_overridden_character_accepts_captures_and_logs(linked_collection, log_path):
    scene = bpy.context.scene
    override = linked_collection.override_hierarchy_create(scene, bpy.context.view_layer, do_fully_editable=True)
    scene.piying_retarget.character, scene.piying_sensor.stairs = override.objects["Hero"], True
    rig, action = capture_sample()
    action.piying_take.in_place = True
    operators.solve_again()
    assert get_joint_position(rig, 30)[:2] == pytest.approx((0, 0), abs=0.05)
    operators.import_sensor_log(filepath=str(log_path))
    relabel_as_stairs(rig)
    operators.rebuild_sensor_motion()
    assert get_joint_position(rig, 120)[2] > 1.2
    assert sorted(scene.collection.objects.keys()) == ["sample Camera", "seat Steps"]

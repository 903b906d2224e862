"""The Labels panel's operators, on real actions."""

import json
from dataclasses import replace

import bpy
import numpy as np
import pytest
from synthetic_motions import create_bow, create_jump, create_wave

from piying.blender_addon.scene.animation.keyframes import assign_new_action
from piying.blender_addon.scene.labels.markers import read_scene_segments
from piying.blender_addon.scene.labels.segments import read_segments, store_segments
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.read_action import read_motion
from piying.core.motion import Segment

ops = bpy.ops.piying
SEGMENTS = (Segment(0, 1, "Standing"), Segment(1, 3, "Bow"), Segment(3, 4, "Standing"))


def list_spans(action):
    return [(segment.start, segment.end, segment.label) for segment in read_segments(action)]


def list_labels(action):
    return [segment.label for segment in read_segments(action)]


def sample_head_positions(rig, frames):
    positions = []
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        positions.append(np.array(rig.pose.bones["Head"].tail))
    return np.array(positions)


@pytest.fixture
def rig(context):
    return perform(context, replace(create_bow(), segments=SEGMENTS), "Take")


@pytest.fixture
def action(rig):
    return rig.animation_data.action


@pytest.mark.parametrize("file_format", ["fbx", "gltf"])
def test_imported_action_is_labelled(context, tmp_path, file_format):
    perform(context, create_jump(), "Take")
    path = str(tmp_path / f"take.{file_format.replace('gltf', 'glb')}")
    getattr(bpy.ops.export_scene, file_format)(filepath=path)
    bpy.ops.wm.read_homefile(use_empty=True)
    getattr(bpy.ops.import_scene, file_format)(filepath=path)
    bpy.context.view_layer.objects.active = next(item for item in bpy.data.objects if item.type == "ARMATURE")
    for _ in range(2):
        assert ops.label_action() == {"FINISHED"}
    markers = sorted(bpy.context.scene.timeline_markers, key=lambda marker: marker.frame)
    assert [marker.name for marker in markers] == ["Standing", "Jump", "Standing"]


def test_non_humanoid_armature_is_rejected(context):
    bpy.ops.object.armature_add()
    context.object.pose.bones[0].keyframe_insert("location")
    with pytest.raises(RuntimeError, match="Armature"):
        ops.label_action()
    assert not context.scene.timeline_markers


def test_label_all_actions_skips_actions_without_bones(context):
    rig = perform(context, create_jump(), "Jump")
    perform(context, create_wave(), "Wave", rig)
    bpy.ops.object.empty_add()
    context.object.keyframe_insert("location")
    ops.label_all_actions()
    actual_labels = {action.name: list_labels(action)[1:2] for action in bpy.data.actions}
    assert actual_labels == {"Jump": ["Jump"], "Wave": ["Wave"], "EmptyAction": []}


def test_edits_survive_retargeting_and_labelling_until_replaced(context, rig, action):
    action.piying_labels.segments[1].label = "Greeting"
    retargeted_action = perform(context, read_motion(context, rig), "Copy").animation_data.action
    ops.label_action()
    assert (25, 73, "Greeting") in list_spans(retargeted_action)
    ops.label_action(replace_all=True)
    assert list_labels(retargeted_action) == ["Standing", "Bow", "Standing"]


def test_segments_can_be_split_merged_added_and_removed(context, action):
    context.scene.frame_set(40)
    ops.split_segment()
    assert list_spans(action)[1:3] == [(25, 40, "Bow"), (40, 73, "Bow")]
    ops.merge_segments()
    assert list_spans(action)[2:] == [(40, 97, "Bow")]
    ops.add_segment(label="Pause")
    assert list_spans(action)[2:] == [(40, 64, "Pause"), (64, 97, "Bow")]
    ops.remove_segment()
    assert list_labels(action) == ["Standing", "Bow", "Bow"]
    with pytest.raises(RuntimeError, match="not inside a segment"):
        ops.split_segment()
    with pytest.raises(RuntimeError, match="to merge with"):
        ops.merge_segments(index=2)


def test_jump_preview_and_split_map_frames_through_a_scaled_strip(context, rig, action):
    rig.animation_data.action = None
    rig.animation_data.nla_tracks.new().strips.new("Take", 101, action).scale = 2
    scene = context.scene
    ops.jump_to_segment(index=2)
    assert scene.frame_current == 245
    ops.preview_segment(index=1)
    assert (scene.use_preview_range, scene.frame_preview_start, scene.frame_preview_end) == (True, 149, 244)
    scene.frame_set(201)
    ops.split_segment()
    assert list_spans(action)[1:3] == [(25, 51, "Bow"), (51, 73, "Bow")]


def test_each_new_action_plays_its_segment(rig, action):
    expected_positions = sample_head_positions(rig, range(25, 74))
    ops.split_action(into="ACTIONS")
    clip = bpy.data.actions["Take 002 Bow"]
    assert len(bpy.data.actions) == 4 and rig.animation_data.action == action
    assert tuple(clip.frame_range) == tuple(clip.curve_frame_range) == (1, 49)
    assert list_spans(clip) == [(1, 49, "Bow")]
    rig.animation_data.action = clip
    assert sample_head_positions(rig, range(1, 50)) == pytest.approx(expected_positions, abs=1e-6)


@pytest.mark.parametrize("is_cyclic", [False, True])
def test_sparse_curves_keep_their_shape_when_split(rig, is_cyclic):
    action, curves = assign_new_action(rig, "Sparse")
    curve = curves.fcurves.new("location")
    for frame, value in zip((0, 7, 19, 30, 44, 60), (0, 1, 3, 7, -2, 5), strict=True):
        curve.keyframe_points.insert(frame, value)
    if is_cyclic:
        curve.modifiers.new("CYCLES")
        action.use_frame_range, action.frame_range = True, (0, 120)
    start = 70 if is_cyclic else 10
    store_segments(action, [Segment(start, start + 25, "Part")])
    ops.split_action(into="ACTIONS")
    (split_curve,) = bpy.data.actions["Sparse 001 Part"].layers[0].strips[0].channelbags[0].fcurves
    expected = [curve.evaluate(start + offset) for offset in range(26)]
    assert [split_curve.evaluate(1 + offset) for offset in range(26)] == pytest.approx(expected, abs=1e-4)


def test_split_strips_reproduce_the_action(rig):
    expected_positions = sample_head_positions(rig, range(1, 97))
    ops.split_action(into="STRIPS")
    strips = rig.animation_data.nla_tracks[0].strips
    assert [(strip.name, strip.frame_start, strip.frame_end) for strip in strips] == [
        ("001 Standing", 1, 25),
        ("002 Bow", 25, 73),
        ("003 Standing", 73, 96),
    ]
    assert sample_head_positions(rig, range(1, 97)) == pytest.approx(expected_positions, abs=1e-6)
    assert [segment.start for segment in read_scene_segments(rig)] == [1, 25, 73]


def test_labels_are_exported_in_seconds_and_imported_as_edits(action, tmp_path):
    path = tmp_path / "take.json"
    ops.export_labels(filepath=str(path))
    assert json.loads(path.read_text())[1] == {"start": 1, "end": 3, "label": "Bow", "confidence": 1}
    (tmp_path / "edited.csv").write_text("start,end,label\n2,3.5,Rise\n")
    ops.import_labels(filepath=str(tmp_path / "edited.csv"), keep=True)
    assert list_spans(action)[1:] == [(25, 49, "Bow"), (49, 85, "Rise"), (85, 97, "Standing")]
    ops.import_labels(filepath=str(path), keep=False)
    assert list_labels(action) == ["Standing", "Bow", "Standing"]
    assert {segment.origin for segment in read_segments(action)} == {"USER"}


def test_invalid_label_file_leaves_the_labels_unchanged(action, tmp_path):
    (tmp_path / "bad.csv").write_text("start,end,label\n0,1,Fine\n2,x,Broken\n")
    with pytest.raises(RuntimeError, match=r"bad\.csv.*line 3"):
        ops.import_labels(filepath=str(tmp_path / "bad.csv"))
    assert list_labels(action) == ["Standing", "Bow", "Standing"]

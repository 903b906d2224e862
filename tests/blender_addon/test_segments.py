"""Labels on an action: their storage, the user's edits and the timeline markers."""

import bpy
import pytest

from piying.blender_addon.scene.animation.keyframes import assign_new_action
from piying.blender_addon.scene.labels import segment_edits
from piying.blender_addon.scene.labels.markers import read_scene_segments
from piying.blender_addon.scene.labels.segments import read_segments, store_predicted_segments, store_segments
from piying.core.errors import PiyingError
from piying.core.motion import Segment

SEGMENTS = (Segment(0, 1, "Walking", 0.5), Segment(1, 2, "Jump", 0.75), Segment(2, 4, "Standing"))
EXPECTED_FRAME_SEGMENTS = [(1, 25, "Walking"), (25, 49, "Jump"), (49, 97, "Standing")]


def to_tuples(segments):
    return [(segment.start, segment.end, segment.label) for segment in segments]


def get_markers():
    bpy.context.view_layer.update()
    return sorted((marker.frame, marker.name) for marker in bpy.context.scene.timeline_markers)


@pytest.fixture
def rig(context):
    bpy.ops.object.armature_add()
    action, channelbag = assign_new_action(context.object, "Routine")
    curve = channelbag.fcurves.new("location")
    for frame in (1, 97):
        curve.keyframe_points.insert(frame, 0)
    store_segments(action, SEGMENTS, 1, 24)
    return context.object


@pytest.fixture
def action(rig):
    return rig.animation_data.action


@pytest.fixture
def strip(rig, action):
    rig.animation_data.action = None
    return rig.animation_data.nla_tracks.new().strips.new("Routine", 101, action)


def test_segments_are_read_in_seconds_or_frames(action):
    assert to_tuples(read_segments(action, 1, 24)) == to_tuples(SEGMENTS)
    assert to_tuples(read_segments(action)) == EXPECTED_FRAME_SEGMENTS
    assert [segment.confidence for segment in read_segments(action)] == [0.5, 0.75, 1]


def test_segments_survive_rename_duplicate_save_and_append(action, tmp_path):
    action.name = "Renamed"
    assert to_tuples(read_segments(action.copy())) == EXPECTED_FRAME_SEGMENTS
    path = str(tmp_path / "saved.blend")
    bpy.ops.wm.save_as_mainfile(filepath=path)
    bpy.ops.wm.open_mainfile(filepath=path)
    assert get_markers() == [(1, "Walking"), (25, "Jump"), (49, "Standing")]
    bpy.ops.wm.read_homefile(use_empty=True)
    with bpy.data.libraries.load(path) as (_, appended):
        appended.actions = ["Renamed"]
    assert to_tuples(read_segments(bpy.data.actions["Renamed"])) == EXPECTED_FRAME_SEGMENTS


def test_labels_of_a_linked_action_are_read_only(action, tmp_path):
    path = str(tmp_path / "saved.blend")
    bpy.ops.wm.save_as_mainfile(filepath=path)
    bpy.ops.wm.read_homefile(use_empty=True)
    with bpy.data.libraries.load(path, link=True) as (_, linked):
        linked.actions = ["Routine"]
    assert to_tuples(read_segments(linked.actions[0])) == EXPECTED_FRAME_SEGMENTS
    with pytest.raises(PiyingError, match="Routine is linked"):
        store_segments(linked.actions[0], ())


def test_labels_of_a_newer_version_are_not_overwritten(action):
    action.piying_labels.version = 99
    with pytest.raises(PiyingError, match="newer Piying"):
        store_segments(action, ())
    assert len(action.piying_labels.segments) == 3


def test_segments_keep_their_origin_when_stored_on_another_action(action):
    action.piying_labels.segments[1].label = "Hop"
    other_action = bpy.data.actions.new("Other")
    store_segments(other_action, read_segments(action, 1, 24), 11, 48)
    actual = [(segment.start, segment.origin) for segment in read_segments(other_action)]
    assert actual == [(11, "MODEL"), (59, "USER"), (107, "MODEL")]


def test_relabeling_keeps_user_markers_and_adds_no_duplicates(context, action):
    for frame, name in ((1, "Walking"), (30, "Cue")):
        context.scene.timeline_markers.new(name, frame=frame)
    for _ in range(2):
        store_predicted_segments(action, [Segment(0, 4, "Jogging")], 1, 24)
    assert get_markers() == [(1, "Jogging"), (1, "Walking"), (30, "Cue")]


def test_markers_follow_the_active_object_and_its_action(context, rig, action):
    bpy.ops.mesh.primitive_cube_add()
    assert get_markers() == []
    context.object.parent = rig
    assert len(get_markers()) == 3
    other_action, _ = assign_new_action(rig, "Other")
    assert get_markers() == []
    store_segments(other_action, [Segment(5, 9, "Bow")])
    assert get_markers() == [(5, "Bow")]
    rig.animation_data.action = action
    assert len(get_markers()) == 3


def test_markers_follow_a_moved_scaled_or_muted_strip(rig, strip):
    assert get_markers() == [(101, "Walking"), (125, "Jump"), (149, "Standing")]
    strip.frame_start_ui = 201
    strip.scale = 2
    assert get_markers() == [(201, "Walking"), (249, "Jump"), (297, "Standing")]
    rig.animation_data.nla_tracks[0].mute = True
    assert get_markers() == []


def test_a_strip_trims_reverses_and_repeats_its_labels(rig, strip):
    strip.action_frame_start, strip.action_frame_end = 13, 37
    strip.use_reverse, strip.repeat = True, 1.5
    assert to_tuples(read_scene_segments(rig)) == [(101, 113, "Jump"), (113, 125, "Walking"), (125, 137, "Jump")]


def test_relabeling_keeps_user_and_sensor_segments_unless_replace_all(action):
    store_segments(action, SEGMENTS[2:], 1, 24, "SENSOR")
    store_predicted_segments(action, SEGMENTS[:2], 1, 24)
    action.piying_labels.segments[1].label = "Hop"
    segment_edits.remove_segment(action, 0)
    store_predicted_segments(action, [Segment(0, 5, "Fight")], 1, 24)
    assert to_tuples(read_segments(action)) == [(25, 49, "Hop"), (49, 97, "Standing"), (97, 121, "Fight")]
    store_predicted_segments(action, [Segment(0, 5, "Fight")], 1, 24, replace_all=True)
    assert to_tuples(read_segments(action)) == [(1, 121, "Fight")]


@pytest.mark.parametrize(
    ("boundary", "frame", "expected_starts"),
    [
        ("start", 20, [1, 20, 49]),
        ("start", 30, [1, 30, 49]),
        ("start", -50, [1, 2, 49]),
        ("start", 80, [1, 48, 49]),
        ("end", 60, [1, 25, 60]),
        ("end", 0, [1, 25, 26]),
        ("end", 500, [1, 25, 96]),
    ],
)
def test_moving_a_boundary_moves_the_neighbors_and_empties_no_segment(action, boundary, frame, expected_starts):
    setattr(action.piying_labels.segments[1], boundary, frame)
    segments = read_segments(action)
    assert [segment.start for segment in segments] == expected_starts
    assert [segment.end for segment in segments] == [*expected_starts[1:], 97]
    assert [frame for frame, _ in get_markers()] == expected_starts

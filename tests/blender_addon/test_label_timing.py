"""Labels follow keyframes that are moved or scaled in time, and no other edit of the curves."""

import json

import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import write_log
from scene_data import get_curves, move_keyframes

from piying.blender_addon.scene.animation.keyframes import assign_new_action, write_curves
from piying.blender_addon.scene.animation.time_map import TimeMap
from piying.blender_addon.scene.labels.segments import read_segments, store_segments
from piying.core.motion import Segment

ORIGINAL_BOUNDS = [(1, 25), (25, 73), (73, 101)]


@pytest.fixture
def action(context):
    bpy.ops.object.armature_add()
    action, channelbag = assign_new_action(context.object, "Routine")
    for data_path in ("location", "rotation_euler"):
        values = np.random.default_rng(len(data_path)).random((100, 3))
        write_curves(channelbag, data_path, np.arange(1, 101), values)
    store_segments(action, [Segment(*bounds, "Part") for bounds in ORIGINAL_BOUNDS])
    return action


def get_bounds(action):
    return [(segment.start, segment.end) for segment in read_segments(action)]


def get_markers():
    bpy.context.view_layer.update()
    return sorted((marker.frame, marker.name) for marker in bpy.context.scene.timeline_markers)


def export_bounds(path):
    bpy.ops.piying.export_labels(filepath=str(path))
    return [(record["start"], record["end"]) for record in json.loads(path.read_text())]


@pytest.mark.parametrize(
    ("map_frame", "expected"),
    [
        (lambda frame: frame + 100, [(101, 125), (125, 173), (173, 201)]),
        (lambda frame: 1 + (frame - 1) / 2, [(1, 13), (13, 37), (37, 51)]),
        (lambda frame: round(1 + (frame - 1) * 4 / 3), [(1, 33), (33, 97), (97, 134)]),
        (lambda frame: frame + 20 * (frame > 50), [(1, 25), (25, 93), (93, 121)]),
        (lambda frame: 101 - frame, [(0, 28), (28, 76), (76, 100)]),
    ],
    ids=["moved", "scaled", "snapped", "second_half_moved", "mirrored"],
)
def test_labels_and_markers_follow_retimed_keyframes(action, map_frame, expected):
    move_keyframes(get_curves(action), map_frame)
    assert [frame for frame, _ in get_markers()] == [start for start, _ in expected]
    assert get_bounds(action) == expected


def test_exported_times_do_not_change_when_the_keyframes_move(action, tmp_path):
    expected = export_bounds(tmp_path / "labels.json")
    move_keyframes(get_curves(action), lambda frame: frame + 100)
    assert export_bounds(tmp_path / "labels.json") == expected


def test_trimming_moves_no_label_and_exports_no_negative_time(action, tmp_path):
    for curve in get_curves(action):
        for _ in range(48):
            curve.keyframe_points.remove(curve.keyframe_points[0])
        curve.keyframe_points.insert(300, 0)
    assert get_bounds(action) == ORIGINAL_BOUNDS
    assert export_bounds(tmp_path / "labels.json") == [(0, 1), (1, 2.1667)]


def test_offsetting_a_few_curves_moves_no_label(action):
    move_keyframes(get_curves(action)[:2], lambda frame: frame + 5)
    assert get_bounds(action) == ORIGINAL_BOUNDS


def test_labels_follow_moved_keyframes_whose_values_also_changed(action):
    for keyframe in (keyframe for curve in get_curves(action) for keyframe in curve.keyframe_points):
        keyframe.co = keyframe.co.x + 10, keyframe.co.y + 2
    assert get_bounds(action) == [(start + 10, end + 10) for start, end in ORIGINAL_BOUNDS]


def test_a_label_marker_that_the_artist_renamed_is_kept(context, action):
    context.scene.timeline_markers["Part"].name = "Cue"
    move_keyframes(get_curves(action), lambda frame: frame + 100)
    assert get_markers() == [(1, "Cue"), (101, "Part"), (125, "Part"), (173, "Part")]


def test_export_replaces_a_label_file_but_no_sensor_log(action, tmp_path):
    for _ in range(2):
        assert bpy.ops.piying.export_labels(filepath=str(tmp_path / "labels.csv")) == {"FINISHED"}
    path = write_log(tmp_path / "walk.csv", [("Walking", 3)])
    expected = path.read_bytes()
    with pytest.raises(RuntimeError, match=r"would replace the input walk\.csv"):
        bpy.ops.piying.export_labels(filepath=str(path))
    assert path.read_bytes() == expected


KNOT_INCREMENTS = st.lists(st.tuples(st.integers(1, 50), st.integers(1, 50)), min_size=2, max_size=6)


@given(KNOT_INCREMENTS, KNOT_INCREMENTS, st.sampled_from([1, -1]))
def test_time_maps_compose_and_invert(first_increments, second_increments, sign):
    first_map = TimeMap.from_knots(*(np.cumsum(first_increments, axis=0) * (1.0, sign)).T)
    second_map = TimeMap.from_knots(*np.cumsum(second_increments, axis=0, dtype=float).T)
    times = np.linspace(-100, 400, 21)
    assert first_map.invert().map_times(first_map.map_times(times)) == pytest.approx(times, abs=1e-6)
    assert first_map.compose(second_map).map_times(times) == pytest.approx(
        second_map.map_times(first_map.map_times(times)), abs=1e-3
    )

"""Bulk keyframe access, and the checksums that .blend files store."""

import bpy
import numpy as np
import pytest

from piying.blender_addon.scene.animation.keyframes import (
    assign_new_action,
    create_curve,
    read_keyframes,
    read_uniform_keyframes,
    write_curves,
    write_keyframes,
)
from piying.blender_addon.scene.generated.ownership import has_edited_keys, read_record, record_generated_keys


@pytest.fixture
def channelbag(context):
    """Three curves of four keyframes. The second has manual handles; the others have automatic ones."""
    channelbag = assign_new_action(bpy.data.objects.new("Empty", None), "Action")[1]
    write_curves(channelbag, "location", np.arange(1, 5), np.arange(12).reshape(4, 3) / 8)
    for keyframe in channelbag.fcurves[1].keyframe_points:
        frame, value = keyframe.co
        keyframe.interpolation = "BEZIER"
        keyframe.handle_left_type = keyframe.handle_right_type = "FREE"
        keyframe.handle_left, keyframe.handle_right = (frame - 0.25, value), (frame + 0.25, value + 1)
    return channelbag


def assert_copies_are_exact(channelbag, read_function):
    for source in list(channelbag.fcurves):
        source.update()
        curve = create_curve(channelbag, "scale", source.array_index)
        write_keyframes(curve, read_function(source))
        np.testing.assert_equal(read_keyframes(curve), read_keyframes(source))


def test_keyframe_checksums_have_their_stored_values(channelbag):
    action = channelbag.id_data
    record_generated_keys(action)
    expected = {"location[0]": 3943657064, "location[1]": 2136456068, "location[2]": 891223901}
    assert read_record(action)["curves"] == expected
    assert not has_edited_keys(action)


def test_a_uniform_curve_is_copied_exactly_by_the_fast_reader(channelbag):
    assert_copies_are_exact(channelbag, read_uniform_keyframes)


def test_a_curve_whose_first_keyframe_has_default_attributes_is_copied_exactly(channelbag):
    keyframe = channelbag.fcurves[0].keyframe_points[2]
    keyframe.type, keyframe.easing, keyframe.handle_left_type, keyframe.back = "BREAKDOWN", "EASE_IN", "VECTOR", 2
    assert_copies_are_exact(channelbag, read_keyframes)

"""Retargeting, labelling, splitting and export use the evaluated NLA stack, also of a linked_armature character."""

import re
from dataclasses import replace

import bpy
import numpy as np
import pytest
from characters import (
    EvaluatedAnimation,
    build_character,
    evaluate_bone_positions,
    evaluate_skin_vertices,
    get_fcurves,
    import_game_file,
    list_data_blocks,
    measure_point_distance,
)
from skeletons import create_bones, create_walk

from piying.blender_addon.scene.animation.playback import get_playback
from piying.blender_addon.scene.character_file import load_character
from piying.blender_addon.scene.export import export_character
from piying.blender_addon.scene.labels.action_splitting import split_into_actions
from piying.blender_addon.scene.labels.classification import label_action
from piying.blender_addon.scene.labels.segments import read_segments
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.read_action import read_motion
from piying.core.errors import PiyingError
from piying.core.labels.recognise import label_motion
from piying.core.motion import Segment
from piying.core.motion.bvh_writer import write_bvh
from piying.core.retarget.presets import save_preset

BONES, BONE_MAP = create_bones("unreal", has_extra_bones=True)
JOINT_NAMES = ["LeftHand", "RightFoot", "Head"]
BONE_NAMES = [BONE_MAP[name] for name in JOINT_NAMES]
CLOTH_BONE_NAME = next(name for name in BONES if name.startswith("Cloth"))


@pytest.fixture
def armature(context):
    """A character whose active action "Walk" has 72 frames and two labels."""
    segments = (Segment(0, 1, "First"), Segment(1, 3, "Second"))
    return perform(context, replace(create_walk(3), segments=segments), "Walk", build_character(BONES))


def push_down_action(armature, start_frame=1):
    animation = armature.animation_data
    strip = animation.nla_tracks.new().strips.new("Strip", start_frame, animation.action)
    animation.action = None
    return strip


def keyframe_rotation(armature, bone_name, keyframes):
    bone = armature.pose.bones[bone_name]
    for frame, value in keyframes:
        bone.rotation_quaternion = (1, value, 0, 0)
        bone.keyframe_insert("rotation_quaternion", frame=frame)


def add_combine_layer(armature):
    animation = armature.animation_data
    push_down_action(armature)
    keyframe_rotation(armature, BONE_MAP["LeftArm"], [(20, 0), (40, 0.5)])
    animation.action_blend_type, animation.action_influence = "COMBINE", 0.8


def add_combine_strip(armature):
    add_combine_layer(armature)
    push_down_action(armature, 20).blend_type = "COMBINE"


def split_into_strips(armature):
    assert bpy.ops.piying.split_action(into="STRIPS") == {"FINISHED"}


def retime_strip(armature):
    strip = push_down_action(armature, 11)
    strip.scale, strip.use_reverse = 2, True


def solo_base_track(armature):
    add_combine_layer(armature)
    armature.animation_data.nla_tracks[0].is_solo = True


def enter_tweak_mode(armature):
    strip, animation = push_down_action(armature, 11), armature.animation_data
    animation.nla_tracks.active, strip.select = animation.nla_tracks[0], True
    animation.use_tweak_mode = True
    assert animation.action == strip.action


STACKS = [
    (add_combine_layer, 1, 72),
    (add_combine_strip, 1, 72),
    (split_into_strips, 1, 72),
    (retime_strip, 11, 153),
    (solo_base_track, 1, 72),
    (enter_tweak_mode, 11, 82),
]


def evaluate_positions(armature, frames, bone_names=BONE_NAMES):
    return evaluate_bone_positions(armature, bone_names, frames)


@pytest.mark.parametrize(("create_stack", "first_frame", "last_frame"), STACKS)
def test_retarget_and_export_match_the_evaluated_stack(
    context, armature, tmp_path, create_stack, first_frame, last_frame
):
    create_stack(armature)
    frame_count, is_tweaking = last_frame - first_frame + 1, armature.animation_data.use_tweak_mode
    expected = evaluate_positions(armature, range(first_frame, last_frame + 1))
    assert np.ptp(expected[..., 1], axis=0).min() > 2
    assert bpy.ops.piying.export_character(filepath=str(tmp_path / "walk.glb")) == {"FINISHED"}
    properties = context.scene.piying_retarget
    properties.source, properties.character, properties.plant_feet = armature, build_character(BONES, seed=1), False
    assert bpy.ops.piying.retarget() == {"FINISHED"}
    action = properties.character.animation_data.action
    assert (action.name, tuple(action.frame_range)) == ("Walk Hero.001", (1, frame_count))
    assert {segment.label for segment in read_segments(action)} == {"First", "Second"}
    assert evaluate_positions(properties.character, range(1, frame_count + 1)) == pytest.approx(expected, abs=2e-3)
    assert armature.animation_data.use_tweak_mode == is_tweaking
    imported_armature, imported_first_frame = import_game_file(tmp_path / "walk.glb")
    assert evaluate_positions(
        imported_armature, range(imported_first_frame, imported_first_frame + frame_count)
    ) == pytest.approx(expected, abs=1e-4)


def test_action_that_replaces_its_strips_is_read_from_its_curves(context, armature):
    push_down_action(armature)
    action = perform(context, create_walk(1), "Short", armature).animation_data.action
    assert get_playback(armature).action == action
    assert read_motion(context, armature).frames == 24


def test_explicit_action_is_read_without_its_layers(context, armature):
    expected = read_motion(context, armature).positions
    add_combine_layer(armature)
    assert read_motion(context, armature, bpy.data.actions["Walk"]).positions == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("create_stack", [add_combine_layer, add_combine_strip])
def test_layer_is_labelled_from_the_whole_stack(context, armature, create_stack):
    expected = {segment.label for segment in label_motion(read_motion(context, armature))}
    create_stack(armature)
    layer = get_playback(armature).actions[-1]
    assert {segment.label for segment in label_motion(read_motion(context, armature, layer))} != expected
    label_action(context, armature, layer)
    assert {segment.label for segment in read_segments(layer)} == expected


def test_split_actions_include_the_nla_layers(armature):
    add_combine_strip(armature)
    expected = evaluate_positions(armature, range(25, 73))
    clip = split_into_actions(bpy.data.actions["Walk"], 1, armature)[1]
    assert len(bpy.data.actions) == 4
    animation = armature.animation_data
    animation.use_nla, animation.action, animation.action_slot = False, clip, clip.slots[0]
    assert evaluate_positions(armature, range(1, 49)) == pytest.approx(expected, abs=1e-4)


def test_splitting_a_layer_into_strips_preserves_the_animation(context, armature):
    add_combine_layer(armature)
    expected = evaluate_positions(armature, range(1, 73))
    label_action(context, armature, armature.animation_data.action)
    split_into_strips(armature)
    assert evaluate_positions(armature, range(1, 73)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("create_stack", [None, add_combine_layer, split_into_strips, solo_base_track])
def test_reduce_keeps_unmapped_bones_and_the_stack(context, armature, create_stack):
    keyframe_rotation(armature, CLOTH_BONE_NAME, [(1, 0), (30, 0.6), (72, -0.3)])
    if create_stack:
        create_stack(armature)
    bone_names, animation = (
        [*BONE_NAMES, armature.pose.bones[CLOTH_BONE_NAME].children[0].name],
        armature.animation_data,
    )
    expected = evaluate_positions(armature, range(1, 73), bone_names)
    context.scene.piying_retarget.tolerance_mm = 1
    assert bpy.ops.piying.reduce_keys() == {"FINISHED"}
    assert get_playback(armature).action.name == "Walk Reduced"
    assert evaluate_positions(armature, range(1, 73), bone_names) == pytest.approx(expected, abs=3e-3)
    if create_stack is add_combine_layer:
        animation.action = None
        assert evaluate_positions(armature, range(1, 73), bone_names) == pytest.approx(expected, abs=1e-5)


def test_loop_keeps_unmapped_bones_in_phase(context, armature):
    keyframe_rotation(
        armature, CLOTH_BONE_NAME, [(frame, 0.3 * np.sin(2 * np.pi * (frame - 1) / 24)) for frame in range(1, 73)]
    )

    def sample_hand_and_cloth(frames):
        hand, hips = evaluate_positions(armature, frames, [BONE_MAP["LeftHand"], BONE_MAP["Hips"]]).swapaxes(0, 1)
        curve = [
            fcurve for fcurve in get_fcurves(armature.animation_data.action) if CLOTH_BONE_NAME in fcurve.data_path
        ][1]
        return np.c_[hand - hips, [curve.evaluate(frame) for frame in frames]]

    expected, scene = sample_hand_and_cloth(range(1, 25)), context.scene
    scene.use_preview_range, scene.frame_preview_start, scene.frame_preview_end = True, 20, 52
    assert bpy.ops.piying.make_loop() == {"FINISHED"}
    assert measure_point_distance(sample_hand_and_cloth(range(40, 64)), expected) < 0.02  # a 1-frame shift gives 0.07


@pytest.mark.parametrize("operator_name", ["reduce_keys", "make_loop"])
def test_rekeying_in_tweak_mode_is_rejected_without_changes(armature, operator_name):
    enter_tweak_mode(armature)
    with pytest.raises(RuntimeError, match="leave Tweak Mode first"):
        getattr(bpy.ops.piying, operator_name)()
    assert armature.animation_data.use_tweak_mode
    assert bpy.data.actions.keys() == ["Walk"]


def link_character(context, armature, path, is_overridden):
    """Save `armature` with a constraint and a modifier as a library, and link it into an empty file."""
    armature.pose.bones[BONE_MAP["Head"]].constraints.new("LIMIT_SCALE")
    armature.children[0].modifiers.new("Mirror", "MIRROR").use_mirror_vertex_groups = False
    armature.children[0].modifiers.move(1, 0)
    collection = bpy.data.collections.new("Character")
    context.scene.collection.children.link(collection)
    for scene_object in list(context.scene.objects):
        collection.objects.link(scene_object)
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
    bpy.ops.wm.read_homefile(use_empty=True)
    with bpy.data.libraries.load(str(path), link=True) as (_, linked_data):
        linked_data.collections = ["Character"]
    collection = linked_data.collections[0]
    context.scene.collection.children.link(collection)
    if is_overridden:
        collection = collection.override_hierarchy_create(context.scene, context.view_layer, do_fully_editable=True)
        context.scene.collection.children.unlink(linked_data.collections[0])
    context.view_layer.update()
    context.view_layer.objects.active = collection.all_objects["Hero"]
    return collection.all_objects["Hero"]


@pytest.mark.parametrize("is_overridden", [False, True])
def test_linked_character_is_read_split_and_exported(context, armature, tmp_path, is_overridden):
    linked_armature = link_character(context, armature, tmp_path / "library.blend", is_overridden)
    expected_skin, data_blocks = evaluate_skin_vertices(linked_armature, 30), list_data_blocks()
    assert bpy.ops.piying.export_character(filepath=str(tmp_path / "walk.glb")) == {"FINISHED"}
    assert list_data_blocks() == data_blocks
    assert read_motion(context, linked_armature).frames == 72
    assert bpy.ops.piying.split_action(into="ACTIONS") == {"FINISHED"}
    imported_armature, imported_first_frame = import_game_file(tmp_path / "walk.glb")
    assert (imported_armature.name, imported_armature.children[0].name) == ("Armature", "Skin")
    assert (
        measure_point_distance(evaluate_skin_vertices(imported_armature, imported_first_frame + 29), expected_skin)
        < 1e-3
    )


@pytest.mark.parametrize(
    ("operator_name", "options"), [("reduce_keys", {}), ("make_loop", {}), ("split_action", {"into": "STRIPS"})]
)
@pytest.mark.parametrize("is_overridden", [False, True])
def test_keyframing_a_linked_character_requires_an_override(
    context, armature, tmp_path, is_overridden, operator_name, options
):
    linked_armature = link_character(context, armature, tmp_path / "library.blend", is_overridden)
    operator, data_blocks = getattr(bpy.ops.piying, operator_name), list_data_blocks()
    if not is_overridden:
        with pytest.raises(RuntimeError, match="make a library override"):
            operator(**options)
        assert list_data_blocks() == data_blocks
        return
    assert operator(**options) == {"FINISHED"}
    expected = evaluate_positions(linked_armature, [5, 20])
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert evaluate_positions(bpy.data.objects["Hero", None], [5, 20]) == pytest.approx(expected, abs=1e-5)


def test_export_does_not_replace_the_character_file(context, armature, tmp_path):
    export_character(context, armature, path := tmp_path / "hero.glb")
    content = path.read_bytes()
    with pytest.raises(PiyingError, match=r"would replace the input hero\.glb"):
        export_character(context, load_character(path), path)
    assert path.read_bytes() == content


def test_retarget_operator_applies_a_source_bone_map(context, armature, tmp_path):
    path = tmp_path / "walk.bvh"
    write_bvh(create_walk(1), path)
    opposite_sides = {"Left": "Right", "Right": "Left"}
    path.write_text(re.sub("(?<=JOINT )(Left|Right)", lambda match: opposite_sides[match[0]], path.read_text()))
    swapped_map = {
        side + joint: opposite_side + joint
        for side, opposite_side in opposite_sides.items()
        for joint in ("Shoulder", "Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot", "ToeBase")
    }
    save_preset(swapped_map, tmp_path / "map.json")
    context.scene.piying_retarget.character, context.scene.piying_retarget.plant_feet = armature, False
    bpy.ops.piying.retarget(filepath=str(path), source_bone_map=str(tmp_path / "map.json"))
    assert EvaluatedAnimation(armature, BONE_MAP, 24).measure_limb_error_deg(create_walk(1)) < 0.1
    with pytest.raises(RuntimeError, match="only to a BVH file"):
        bpy.ops.piying.retarget(source_bone_map=str(tmp_path / "map.json"))
    with pytest.raises(RuntimeError, match=r"missing\.json does not exist"):
        bpy.ops.piying.retarget(filepath=str(path), source_bone_map=str(tmp_path / "missing.json"))

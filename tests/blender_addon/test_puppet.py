"""The puppet's rig, strips and render in Blender, through its operators."""

import wave
from dataclasses import replace

import av
import bpy
import numpy as np
import pytest
from puppets import animate_figure, compute_screen_positions, create_planted_walk, load_figure
from synthetic_motions import (
    create_bow,
    create_flip,
    create_sitting_motion,
    create_standing_motion,
    create_turn,
    create_wave,
)

import piying
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.puppet.queries import iterate_puppet_strips, list_puppets
from piying.blender_addon.scene.puppet.render_settings import compute_stage_settings, set_render_height
from piying.blender_addon.scene.puppet.rig import read_part_rotations
from piying.blender_addon.scene.puppet.scene_setup import drive_puppet
from piying.core.arrays import wrap_angles
from piying.core.motion.bvh_writer import write_bvh
from piying.core.puppet.settings import Direction
from piying.core.sources import MotionSource

FIRST_PUPPET_X_M = -1.2


@pytest.fixture
def rig(context):
    assert bpy.ops.piying.add_puppet() == {"FINISHED"}
    return context.object


def add_strip(rig, motion, frame=1, **settings):
    drive_puppet(bpy.context, rig, MotionSource("Take", [motion]), Direction(**settings), frame)


def read_rotations(rig, frame):
    bpy.context.scene.frame_set(frame)
    return read_part_rotations(bpy.context, rig, load_figure())


def read_bone_position(rig, bone_name, frame=None):
    """The world position of the bone's head, by default at the current frame."""
    if frame:
        bpy.context.scene.frame_set(frame)
    bpy.context.view_layer.update()
    return np.array(rig.matrix_world @ rig.pose.bones[bone_name].head)


def read_part_vertices(rig):
    mesh_object = next(child for child in rig.children if child.find_armature())
    evaluated = mesh_object.evaluated_get(bpy.context.evaluated_depsgraph_get())
    return np.array([evaluated.matrix_world @ vertex.co for vertex in evaluated.data.vertices])


def render_frame(frame, output_path):
    scene = bpy.context.scene
    scene.frame_set(frame)
    scene.render.filepath = str(output_path)
    bpy.ops.render.render(write_still=True)
    with av.open(output_path) as container:
        return next(container.decode()).to_ndarray(format="rgb24").astype(float)


def test_add_puppet_creates_a_flat_twelve_part_figure_on_the_ground_line(rig):
    assert sum(bone.use_deform for bone in rig.data.bones) == 12
    control_names = [bone.name for bone in rig.data.collections["Rods"].bones]
    assert control_names == ["root", "rod.collar", "rod.hand.L", "rod.hand.R"]
    vertices = read_part_vertices(rig)
    assert np.abs(vertices[:, 1]).max() < 0.01 and vertices[:, 2].min() == pytest.approx(0, abs=1e-4)


def test_stage_is_built_in_front_of_existing_meshes(context):
    bpy.ops.mesh.primitive_cube_add()
    bpy.ops.piying.add_puppet()
    assert read_bone_position(context.object, "root")[1] < -1


def test_manual_pose_follows_the_ik_target_within_the_rotation_limits(rig):
    figure, rod = load_figure(), rig.pose.bones["rod.hand.L"]
    rod.location = (0.3, 0.9, 0)
    assert read_bone_position(rig, "hand.L") == pytest.approx(read_bone_position(rig, "rod.hand.L"), abs=2e-3)
    rod.location, rig.pose.bones["head"].rotation_euler.z = (0.1, 0.5, 0), 2
    rotations = read_part_rotations(bpy.context, rig, figure)
    assert figure.clamp_rotations(rotations) == pytest.approx(rotations, abs=1e-4)
    assert rotations[figure.part_indices["head"]] == pytest.approx(np.radians(30), abs=1e-4)


@pytest.mark.parametrize("create_motion", [create_planted_walk, create_flip, create_wave, create_turn])
def test_evaluated_rig_matches_the_computed_animation(rig, create_motion):
    add_strip(rig, create_motion(), tradition=0, fit=False)
    expected, parts = animate_figure(create_motion(), fit=False), load_figure().parts
    expected_pivots = compute_screen_positions(expected, {part.name: (part.pivot,) for part in parts})
    for index in range(0, 72, 4):
        assert np.abs(wrap_angles(read_rotations(rig, index + 1) - expected.part_rotations[index])).max() < 2e-3
        heads = np.array([read_bone_position(rig, part.name) for part in parts])
        assert heads[:, 0] - FIRST_PUPPET_X_M + 1j * heads[:, 2] == pytest.approx(expected_pivots[index], abs=5e-3)
        assert read_part_vertices(rig)[:, 1].max() < 0.02 or expected.screen_distance[index]


@pytest.mark.parametrize(("figure_name", "expected_waist_slide_m"), [("warrior", 0), ("nine", 0.08)])
def test_evaluated_joints_stay_connected_except_for_the_waist_slide(context, figure_name, expected_waist_slide_m):
    bpy.ops.piying.add_puppet(figure=figure_name)
    rig = context.object
    add_strip(rig, create_sitting_motion())
    context.scene.frame_set(49)
    separations = {}
    for bone in (rig.pose.bones[part.name] for part in load_figure(figure_name).parts[1:]):
        pivot_on_parent = bone.parent.matrix @ bone.parent.bone.matrix_local.inverted() @ bone.bone.head_local
        separations[bone.name] = (bone.head - pivot_on_parent).xz.length
    assert separations == pytest.approx(dict.fromkeys(separations, 0) | {"abdomen": expected_waist_slide_m}, abs=1e-4)


def test_consecutive_strips_continue_the_position_facing_and_pose_of_a_mirrored_puppet(rig, context):
    properties = context.scene.piying_puppet
    properties.facing, properties.size, rig.location.x = "LEFT", 0.8, 1.5
    walk = create_planted_walk(duration_s=2)
    for frame, motion in ((1, walk), (49, create_turn()), (145, walk)):
        add_strip(rig, motion, frame)
    assert len(rig.animation_data.nla_tracks) == 1 and compute_stage_settings(context.scene)["frame_end"] == 192
    x = {frame: read_bone_position(rig, "root", frame)[0] for frame in (1, 48, 49, 144, 145, 192, 250)}
    assert x[48] == pytest.approx(x[49]) and x[144] == pytest.approx(x[145]) and x[192] == x[250]
    assert x[48] < x[1] - 1 and x[192] > x[145] + 1  # to the left, and to the right after the turn
    assert read_rotations(rig, 49) == pytest.approx(read_rotations(rig, 48), abs=2e-3)
    first_action = next(iterate_puppet_strips(rig)).action
    assert [segment.stored_label for segment in first_action.piying_labels.segments] == ["Walking"]


def test_overlapping_strip_overrides_the_earlier_one_and_keeps_the_active_action(rig):
    add_strip(rig, create_planted_walk())
    expected_position = read_bone_position(rig, "root", 30)
    rig.pose.bones["head"].keyframe_insert("rotation_euler")
    active_action = rig.animation_data.action
    add_strip(rig, create_standing_motion(), 30)
    assert read_bone_position(rig, "root", 60) == pytest.approx(expected_position, abs=1e-5)
    assert rig.animation_data.action == active_action


def test_strip_after_a_side_exit_starts_with_an_entry(rig):
    add_strip(rig, create_standing_motion(), exit="side")
    add_strip(rig, create_standing_motion(), 97)
    assert read_bone_position(rig, "root", 97)[0] == pytest.approx(read_bone_position(rig, "root", 96)[0], abs=1e-4)
    assert abs(read_bone_position(rig, "root", 150)[0]) < 2.3


def test_drive_from_an_armature_and_from_a_bvh_file_agree(rig, context, tmp_path):
    context.scene.piying_puppet.actor = perform(context, create_bow(), "Actor")
    assert bpy.ops.piying.drive_puppet() == {"FINISHED"}
    assert np.degrees(read_rotations(rig, 49)[0]) < -40
    write_bvh(create_bow(60.0), tmp_path / "bow.bvh")
    context.scene.frame_set(101)
    assert bpy.ops.piying.drive_puppet(filepath=str(tmp_path / "bow.bvh")) == {"FINISHED"}
    assert [(strip.frame_start, strip.frame_end) for strip in iterate_puppet_strips(rig)] == [(1, 96), (101, 196)]
    assert read_rotations(rig, 149) == pytest.approx(read_rotations(rig, 49), abs=0.05)


def test_invalid_input_creates_no_data_blocks(context, tmp_path):
    operators = bpy.ops.piying
    for operator, arguments, message in (
        (operators.add_puppet, {"figure": str(tmp_path)}, "figure.json does not exist"),
        (operators.drive_puppet, {}, "Choose an actor"),
        (operators.drive_puppet, {"filepath": str(tmp_path / "missing.bvh")}, "does not exist"),
        (operators.add_sound, {"filepath": str(tmp_path / "missing.wav")}, "missing.wav does not exist"),
        (operators.add_sound, {"filepath": __file__}, "has no sound"),
    ):
        with pytest.raises(RuntimeError, match=message):
            operator(**arguments)
    assert not bpy.data.objects and not bpy.data.actions and not bpy.data.sounds


def test_pose_correction_applies_to_every_strip_is_saved_and_can_be_removed(rig, context, tmp_path):
    add_strip(rig, create_bow())
    add_strip(rig, create_bow(), 101)
    standing_rotations, uncorrected_rotations = read_rotations(rig, 20), read_rotations(rig, 49)
    with pytest.raises(RuntimeError, match="pose of Warrior is unchanged"):
        bpy.ops.piying.teach_puppet()
    rig.pose.bones["rod.hand.L"].location.y += 0.25
    rig.pose.bones["head"].rotation_euler.z += 0.3
    corrected_rotations = read_part_rotations(context, rig, load_figure())
    assert np.abs(corrected_rotations - uncorrected_rotations).max() > 0.29
    bpy.ops.piying.teach_puppet()
    for frame, expected in ((49, corrected_rotations), (149, corrected_rotations), (20, standing_rotations)):
        assert read_rotations(rig, frame) == pytest.approx(expected, abs=0.02)

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "play.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "play.blend"))
    (rig,) = list_puppets(bpy.context.scene)
    add_strip(rig, create_bow(), 201)
    assert read_rotations(rig, 249) == pytest.approx(corrected_rotations, abs=0.02)
    bpy.ops.piying.forget_lessons()
    assert read_rotations(rig, 149) == pytest.approx(uncorrected_rotations, abs=0.01)


def test_restyled_strip_matches_an_animation_computed_with_that_tradition(rig, context):
    add_strip(rig, create_planted_walk(), tradition=0, fit=False)
    context.scene.piying_puppet.tradition = 1
    bpy.ops.piying.restyle_take()
    expected = animate_figure(create_planted_walk(), tradition=1, fit=False)
    assert read_rotations(rig, 25) == pytest.approx(expected.part_rotations[24], abs=2e-3)


def test_prop_follows_the_hand_socket(rig, context):
    add_strip(rig, create_wave())
    bpy.ops.mesh.primitive_cube_add(size=0.1, location=(3, 3, 3))
    prop = context.object
    bpy.ops.piying.hold_prop(side="R")
    palm_position = read_bone_position(rig, "socket.R", 49)
    assert np.array(prop.matrix_world.translation) == pytest.approx(palm_position, abs=0.01) and palm_position[2] > 1.6


def test_saved_file_renders_in_color_without_the_add_on_and_blurs_away_from_the_screen(rig, tmp_path):
    add_strip(rig, create_standing_motion(), exit="lift")
    set_render_height(bpy.context.scene, 90)
    bpy.ops.piying.apply_stage_settings()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "play.blend"))
    piying.unregister()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "play.blend"))
    background, sharp, blurred = (render_frame(frame, tmp_path / "frame.png")[20:80, 15:75] for frame in (96, 1, 88))
    assert background[10:, 10:, 0].min() > 190 and (background[..., 0] > background[..., 2]).all()  # bright and warm
    red, green = sharp[..., 0], sharp[..., 1]
    assert (red > 2 * green).sum() > 10 and (green > red).sum() > 3
    sharp_area, blurred_area = ((np.abs(image - background).max(-1) > 8).sum() for image in (sharp, blurred))
    assert blurred_area > sharp_area
    sharp_gradient, blurred_gradient = (np.abs(np.diff(image - background, axis=1)).max() for image in (sharp, blurred))
    assert blurred_gradient < 0.7 * sharp_gradient


def test_operators_build_and_render_a_90_second_play_with_two_puppets_and_sound(rig, context, tmp_path):
    scene, properties = context.scene, context.scene.piying_puppet
    properties.figure = "civil"
    bpy.ops.piying.add_puppet()
    write_bvh(replace(create_planted_walk(duration_s=30, speed=0.3), segments=()), tmp_path / "walk.bvh")
    for puppet_name in ("Warrior", "Lady"):
        properties.current = puppet_name
        for frame in (1, 721, 1441):
            bpy.ops.wm.context_set_int(data_path="scene.frame_current", value=frame)
            bpy.ops.piying.drive_puppet(filepath=str(tmp_path / "walk.bvh"))
    with wave.open(str(tmp_path / "tone.wav"), "wb") as sound_file:
        sound_file.setparams((1, 2, 8000, 0, "NONE", ""))
        sound_file.writeframes((9000 * np.sin(np.arange(90 * 8000) / 3)).astype("<i2").tobytes())
    scene.frame_set(1)
    bpy.ops.piying.add_sound(filepath=str(tmp_path / "tone.wav"))
    puppets = list_puppets(scene)
    assert scene.frame_end == 90 * 24 and [len(list(iterate_puppet_strips(puppet))) for puppet in puppets] == [3, 3]
    for frame in (720, 1440, 2160):
        assert all(abs(read_bone_position(puppet, "root", frame)[0]) < 2.8 for puppet in puppets)

    set_render_height(scene, 36)
    scene.frame_start, scene.frame_end, expected_filepath = 1000, 1011, scene.render.filepath
    bpy.ops.piying.render_play(filepath=str(tmp_path / "act #1 {two}.mp4"))
    with av.open(tmp_path / "act #1 {two}.mp4") as movie:
        assert movie.streams.video[0].frames == 12
        assert np.concatenate([frame.to_ndarray() for frame in movie.decode(audio=0)], axis=1).std() > 0.05
    assert (scene.render.filepath, scene.render.image_settings.file_format) == (expected_filepath, "PNG")

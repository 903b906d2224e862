"""The puppet's operators keep the artist's scene settings, keyframes, layers and files."""

import os
import shutil
import sys

import av
import bpy
import numpy as np
import pytest
from puppets import create_planted_walk
from synthetic_motions import create_bow, create_standing_motion
from videos import SAMPLE_VIDEO

from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.puppet.queries import iterate_puppet_strips, list_puppets
from piying.blender_addon.scene.puppet.render import check_movie_path
from piying.blender_addon.scene.puppet.render_settings import (
    compute_stage_settings,
    has_stage_settings,
    set_render_height,
)
from piying.blender_addon.scene.puppet.scene_setup import drive_puppet
from piying.core.errors import PiyingError
from piying.core.puppet.settings import Direction
from piying.core.sources import MotionSource

SETTING_GROUPS = ("", "render", "render.image_settings", "render.ffmpeg", "cycles", "eevee", "view_settings")


def add_puppet():
    assert bpy.ops.piying.add_puppet(figure="nine") == {"FINISHED"}
    return bpy.context.object


def add_strip(rig, motion, frame=1, footage_path=None):
    drive_puppet(
        bpy.context, rig, MotionSource("Take", [motion], footage_path), Direction(tradition=0, fit=False), frame
    )
    return next(strip for strip in iterate_puppet_strips(rig) if strip.frame_start == frame)


@pytest.fixture
def rig(context):
    return add_puppet()


def read_scene_settings(scene):
    groups = {path: scene.path_resolve(path) if path else scene for path in SETTING_GROUPS}
    return {
        (path, definition.identifier): repr(getattr(group, definition.identifier))
        for path, group in groups.items()
        for definition in group.bl_rna.properties
        if not definition.is_readonly and not getattr(definition, "is_deprecated", False)
    }


def list_curves(action):
    return action.layers[0].strips[0].channelbags[0].fcurves


def find_curve(action, bone_name):
    return list_curves(action).find(f'pose.bones["{bone_name}"].rotation_euler', index=2)


def read_angle(rig, bone_name, frame):
    bpy.context.scene.frame_set(frame)
    return rig.pose.bones[bone_name].rotation_euler.z


def read_root_x(rig, frame):
    bpy.context.scene.frame_set(frame)
    return rig.pose.bones["root"].location.x


def restyle_strip(frame, tradition):
    bpy.context.scene.frame_set(frame)
    bpy.context.scene.piying_puppet.tradition = tradition
    assert bpy.ops.piying.restyle_take() == {"FINISHED"}


def add_additive_key(rig, bone_name, data_path, index, value):
    bone = rig.pose.bones[bone_name]
    getattr(bone, data_path)[index] = value
    bone.keyframe_insert(data_path, index=index)
    for curve in list_curves(rig.animation_data.action):
        curve.keyframe_points[0].co.y = value
    rig.animation_data.action_blend_type = "ADD"


def render_frames(path):
    assert bpy.ops.piying.render_play(filepath=str(path)) == {"FINISHED"}
    with av.open(path) as movie:
        return np.array([frame.to_ndarray(format="rgb24") for frame in movie.decode(video=0)], float)


def test_add_puppet_and_render_play_change_no_scene_setting(context, tmp_path):
    scene = context.scene
    bpy.ops.object.camera_add(location=(0, 30, 0))
    scene.camera, scene.world = context.object, bpy.data.worlds.new("Night")
    scene.render.engine, scene.cycles.samples = "CYCLES", 512
    scene.render.resolution_x, scene.render.resolution_y = 36, 64
    scene.view_settings.look, scene.view_settings.exposure = "AgX - Punchy", -4
    scene.render.image_settings.file_format, scene.render.image_settings.color_depth = "OPEN_EXR", "32"
    expected = read_scene_settings(scene)
    add_strip(add_puppet(), create_standing_motion(0.25))
    assert read_scene_settings(scene) == expected
    frames = render_frames(tmp_path / "play.mp4")
    assert read_scene_settings(scene) == expected
    assert frames.shape == (6, 36, 64, 3)
    red, _, blue = np.median(frames, axis=(0, 1, 2))
    assert red > 190 and red > blue + 40  # the lit screen, at the stage's exposure


def test_add_puppet_applies_the_stage_settings_to_an_unused_scene(rig, context):
    scene = context.scene
    assert (scene.render.engine, scene.cycles.samples, scene.view_settings.view_transform) == ("CYCLES", 1, "Standard")
    assert not has_stage_settings(scene) and list(bpy.data.scenes) == [scene]
    add_strip(rig, create_standing_motion(1))
    scene.render.resolution_percentage, scene.view_settings.exposure = 25, 1
    overrides = compute_stage_settings(scene)
    assert (overrides["frame_end"], overrides["cycles.samples"]) == (24, 4)
    assert "view_settings.exposure" not in overrides


@pytest.mark.parametrize("content", ["object", "render_setting", "sequencer_strip"])
def test_add_puppet_keeps_the_settings_of_a_scene_with_content(context, content):
    scene = context.scene
    if content == "object":
        bpy.ops.object.empty_add()
    elif content == "render_setting":
        scene.eevee.taa_render_samples = 32
    else:
        scene.sequence_editor_create().strips.new_movie("Footage", str(SAMPLE_VIDEO), 1, 1)
    expected = read_scene_settings(scene)
    add_puppet()
    scene.camera = None  # a scene without a camera gets the stage's
    assert read_scene_settings(scene) == expected and has_stage_settings(scene)


def test_setting_changed_after_add_puppet_is_used_for_the_play(context):
    scene = context.scene
    bpy.ops.object.empty_add()
    add_puppet()
    assert compute_stage_settings(scene)["cycles.samples"] == 1
    bpy.ops.object.camera_add()
    scene.camera, scene.cycles.samples, scene.render.resolution_y = context.object, 16, 1920
    assert bpy.ops.piying.apply_stage_settings() == {"FINISHED"}
    assert (scene.camera, scene.cycles.samples, scene.render.resolution_y) == (context.object, 16, 1920)
    assert (scene.render.engine, scene.view_settings.view_transform) == ("CYCLES", "Standard")
    assert compute_stage_settings(scene) == {}


def test_stage_does_not_light_the_artists_objects(context, tmp_path):
    scene = context.scene
    bpy.ops.mesh.primitive_cube_add()
    bpy.ops.object.camera_add(location=(0, -3, 0), rotation=(np.pi / 2, 0, 0))
    scene.camera, scene.render.engine, scene.cycles.samples = context.object, "CYCLES", 4
    set_render_height(scene, 18)
    add_puppet()
    bpy.data.objects["Lamp"].location.y = 2
    scene.render.filepath = str(tmp_path / "still.png")
    bpy.ops.render.render(write_still=True)
    with av.open(scene.render.filepath) as still:
        assert next(still.decode()).to_ndarray(format="rgb24").max() <= 2


@pytest.mark.parametrize("reference_type", ["strip", "capture", "symlink"])
def test_render_play_does_not_replace_an_input(rig, reference_type, tmp_path):
    output_path = video_path = shutil.copy(SAMPLE_VIDEO, tmp_path / "take.mp4")
    if reference_type == "capture":
        bpy.data.images.load(str(video_path)).use_fake_user = True
    else:
        add_strip(rig, create_standing_motion(0.25), footage_path=video_path)
    if reference_type == "symlink":
        (output_path := tmp_path / "link.mp4").symlink_to(video_path)
    with pytest.raises(RuntimeError, match=r"would replace the input take\.mp4"):
        bpy.ops.piying.render_play(filepath=str(output_path))
    assert video_path.read_bytes() == SAMPLE_VIDEO.read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows file names that are not valid Unicode")
def test_footage_with_a_latin_1_name_drives_a_strip_and_is_protected(rig, tmp_path):
    video_path = shutil.copy(SAMPLE_VIDEO, tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    drive_puppet(
        bpy.context,
        rig,
        MotionSource(video_path.stem, [create_standing_motion(0.25)], video_path),
        Direction(),
        1,
    )
    assert next(iterate_puppet_strips(rig)).name == "caf\ufffd"
    with pytest.raises(PiyingError, match="would replace the input"):
        check_movie_path(video_path)


def test_finished_render_is_kept_when_the_old_file_cannot_be_replaced(rig, context, tmp_path):
    set_render_height(context.scene, 36)
    context.scene.frame_end = 2
    (tmp_path / "play.mp4").mkdir()  # like a file that a player has open on Windows, it cannot be replaced
    with pytest.raises(RuntimeError, match=r"saved as play \(2\)\.mp4"):
        bpy.ops.piying.render_play(filepath=str(tmp_path / "play.mp4"))
    with av.open(tmp_path / "play (2).mp4") as movie:
        assert movie.streams.video[0].frames == 2


def test_keyframe_edits_are_preserved_by_restyle_teach_drive_and_forget(rig):
    action = add_strip(rig, create_planted_walk()).action
    head_curve, leg_curve, locked_curve = (find_curve(action, name) for name in ("head", "leg.L", "leg.R"))
    expected_leg_angle = leg_curve.keyframe_points[9].co.y + 0.2
    leg_curve.keyframe_points[9].co.y, leg_curve.keyframe_points[9].interpolation = expected_leg_angle, "CONSTANT"
    leg_curve.keyframe_points.remove(leg_curve.keyframe_points[30])
    head_curve.modifiers.new("LIMITS")
    locked_curve.lock, expected_locked_angle = True, locked_curve.evaluate(20)
    action.pose_markers.new("Gong")
    restyle_strip(10, 1)
    assert locked_curve.evaluate(20) == expected_locked_angle
    restyle_strip(50, 0)
    rig.pose.bones["head"].rotation_euler.z += 0.2
    bpy.ops.piying.teach_puppet()
    add_strip(rig, create_standing_motion(1), 73)
    bpy.ops.piying.forget_lessons()
    assert next(iterate_puppet_strips(rig)).action == action and action.pose_markers.keys() == ["Gong"]
    assert read_angle(rig, "leg.L", 10) == pytest.approx(expected_leg_angle, abs=1e-4)
    assert (leg_curve.keyframe_points[9].interpolation, len(leg_curve.keyframe_points)) == ("CONSTANT", 71)
    assert len(head_curve.modifiers) == 1


def test_keyframes_that_were_moved_in_time_are_restyled_at_their_new_frames(rig):
    strip = add_strip(rig, create_planted_walk())
    restyle_strip(10, 1)
    expected_angles = [find_curve(strip.action, "leg.L").evaluate(frame) for frame in range(1, 73)]
    restyle_strip(10, 0)
    for curve in list_curves(strip.action):
        for keyframe in curve.keyframe_points:
            keyframe.co.x += 12
        curve.update()
    restyle_strip(20, 1)
    actual_angles = [find_curve(strip.action, "leg.L").evaluate(frame + 12) for frame in range(1, 73)]
    assert actual_angles == pytest.approx(expected_angles, abs=1e-4)


@pytest.mark.parametrize("is_tweaking", [False, True])
def test_pose_keyed_into_the_strip_is_applied_once_by_teach(rig, is_tweaking):
    strip = add_strip(rig, create_bow())
    add_strip(rig, create_bow(), 101)
    keyframe = find_curve(strip.action, "head").keyframe_points[48]
    keyframe.co.y = expected_angle = keyframe.co.y + 0.2
    if is_tweaking:
        enter_tweak_mode(rig)
    assert read_angle(rig, "head", 49) == pytest.approx(expected_angle)
    bpy.ops.piying.teach_puppet()
    rig.animation_data.use_tweak_mode = False
    assert [read_angle(rig, "head", frame) for frame in (49, 149)] == pytest.approx([expected_angle] * 2, abs=0.01)
    bpy.ops.piying.forget_lessons()
    assert find_curve(bpy.data.actions["Take edited"], "head").evaluate(49) == pytest.approx(expected_angle)


def enter_tweak_mode(rig):
    animation = rig.animation_data
    track = animation.nla_tracks.active = animation.nla_tracks[0]
    for index, strip in enumerate(track.strips):
        strip.select = index == 0
    animation.use_tweak_mode = True
    assert animation.use_tweak_mode


def test_tweak_mode_allows_restyling_and_rejects_driving(rig, context):
    add_strip(rig, create_planted_walk())
    original_angle = read_angle(rig, "leg.L", 10)
    enter_tweak_mode(rig)
    restyle_strip(10, 1)
    assert abs(read_angle(rig, "leg.L", 10) - original_angle) > 0.05
    context.scene.piying_puppet.actor = perform(context, create_bow(), "Actor")
    with pytest.raises(RuntimeError, match="press Tab in the NLA editor"):
        bpy.ops.piying.drive_puppet()


def test_additive_layer_is_applied_once_and_is_rejected_by_teach(rig):
    add_strip(rig, create_standing_motion(1))
    add_additive_key(rig, "root", "location", 0, 0.5)
    add_strip(rig, create_standing_motion(1), 25)
    assert [read_root_x(rig, frame) for frame in (24, 25)] == pytest.approx([0.5, 0.5], abs=1e-3)
    add_additive_key(rig, "head", "rotation_euler", 2, 0.2)
    with pytest.raises(RuntimeError, match="mute it before you teach"):
        bpy.ops.piying.teach_puppet()


def test_first_puppet_strip_does_not_override_the_artists_earlier_strip(rig):
    for frame in (1, 20):
        rig.pose.bones["root"].location.x = frame / 20
        rig.pose.bones["root"].keyframe_insert("location", index=0, frame=frame)
    animation = rig.animation_data
    animation.nla_tracks.new().strips.new("Entrance", 1, animation.action)
    animation.action = None
    add_strip(rig, create_standing_motion(1), 21)
    assert [read_root_x(rig, frame) for frame in (1, 30)] == pytest.approx([0.05, 1], abs=1e-3)


def test_restyling_leaves_a_duplicate_puppet_unchanged(rig, context):
    add_strip(rig, create_planted_walk())
    context.scene.collection.objects.link(duplicate := rig.copy())
    expected_angle = read_angle(duplicate, "leg.L", 10)
    restyle_strip(10, 1)
    assert read_angle(duplicate, "leg.L", 10) == expected_angle != pytest.approx(read_angle(rig, "leg.L", 10), abs=0.05)


def test_drive_from_actor_plays_its_nla_strips_and_layers(rig, context):
    actor = context.scene.piying_puppet.actor = perform(context, create_planted_walk(duration_s=2), "Walk")
    animation = actor.animation_data
    animation.nla_tracks.new().strips.new("Walk", 1, animation.action)
    animation.action = None
    for frame, has_layer in ((1, False), (101, True)):
        if has_layer:
            animation.action_blend_type = "COMBINE"
            actor.pose.bones["Head"].keyframe_insert("rotation_quaternion", frame=1)
        context.scene.frame_set(frame)
        assert bpy.ops.piying.drive_puppet() == {"FINISHED"}
        assert read_root_x(rig, frame + 47) - read_root_x(rig, frame) > 1


@pytest.mark.parametrize("is_overridden", [False, True])
def test_linked_puppet_is_rejected_and_a_local_one_can_join_its_stage(rig, is_overridden, tmp_path):
    add_strip(rig, create_standing_motion(1))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "library.blend"))
    bpy.ops.wm.read_homefile(use_empty=True)
    scene = bpy.context.scene
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (_, linked_data):
        linked_data.collections = ["Shadow Play"]
    scene.collection.children.link(linked_data.collections[0])
    if is_overridden:
        linked_data.collections[0].override_hierarchy_create(scene, bpy.context.view_layer, do_fully_editable=True)
        scene.collection.children.unlink(linked_data.collections[0])
    scene.piying_puppet.actor = perform(bpy.context, create_bow(), "Actor")
    operators = bpy.ops.piying
    for operator in (operators.drive_puppet, operators.restyle_take, operators.teach_puppet, operators.forget_lessons):
        with pytest.raises(RuntimeError, match="is linked from another file"):
            operator()
    local_rig = add_puppet()
    assert operators.drive_puppet() == {"FINISHED"}
    assert len(list_puppets(scene)) == 2 and len(list(iterate_puppet_strips(local_rig))) == 1

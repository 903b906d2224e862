"""Solve Again replaces only generated, unchanged data, and keeps a capture's settings and timing."""

import os
import shutil
import zlib
from dataclasses import replace

import av
import bpy
import numpy as np
import pytest
from panel_drawing import draw_panel
from scene_data import capture_sample, get_curves, get_joint_position, list_data_blocks, move_keyframes
from synthetic_motions import create_bow
from videos import DATA_DIRECTORY, SAMPLE_VIDEO, read_clip_frames

from piying.blender_addon.scene.capture.capture_data import read_capture_settings, read_track, update_capture
from piying.blender_addon.scene.characters.mannequin_rig import add_mannequin_rig
from piying.blender_addon.scene.labels.segment_edits import add_segment
from piying.blender_addon.scene.labels.segments import read_segments
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.ui.capture_refinement import PIYING_PT_take
from piying.core.motion import Skeleton
from piying.core.pose.capture import solve_track
from piying.core.retarget.settings import RetargetSettings

operators = bpy.ops.piying


@pytest.fixture
def scene(context):
    context.scene.render.fps = 30
    return context.scene


def solve_again():
    assert operators.solve_again() == {"FINISHED"}


def get_user_labels(action):
    return [(segment.start, segment.end) for segment in read_segments(action) if segment.origin == "USER"]


def get_correction_times(action):
    return [(correction.start + correction.end) / 2 for correction in read_capture_settings(action, 0).corrections]


def add_label_and_correction(scene, action):
    add_segment(action, 11, 31, "Custom")
    scene.frame_set(21)
    operators.add_correction(kind="PLANT_LEFT")


def test_data_added_to_the_action_survives_without_a_backup(scene):
    rig, action = capture_sample()
    action.pose_markers.new("Footstep").frame = 7
    action["note"], action.use_frame_range, action.frame_range = "approved", True, (5, 20)
    action.asset_mark()
    curve = get_curves(action)[0]
    curve.modifiers.new("NOISE").strength = 0.25
    curve.extrapolation, curve.mute, curve.lock, curve.group.name = "LINEAR", True, True, "Pelvis"
    rig.pose.bones["Head"].keyframe_insert("scale", frame=3)
    bpy.ops.mesh.primitive_cube_add()
    cube, bpy.context.view_layer.objects.active = bpy.context.object, rig
    cube.animation_data_create().action = action
    cube.animation_data.action_slot = action.slots.new("OBJECT", "Cube")
    for frame in (1, 11):
        cube.location.x = frame
        cube.keyframe_insert("location", frame=frame)
    expected_blocks, old_value = list_data_blocks(), get_curves(action)[4].evaluate(20)
    action.piying_take.smoothing = 4
    solve_again()
    assert list_data_blocks() == expected_blocks and rig.animation_data.action == action
    assert get_curves(action)[4].evaluate(20) != old_value
    assert [(marker.name, marker.frame) for marker in action.pose_markers] == [("Footstep", 7)]
    assert (action["note"], action.frame_range[:]) == ("approved", (5, 20)) and action.asset_data
    curve = get_curves(action)[0]
    assert (curve.extrapolation, curve.mute, curve.lock, curve.group.name) == ("LINEAR", True, True, "Pelvis")
    assert [modifier.strength for modifier in curve.modifiers] == [0.25]
    assert get_curves(action).find('pose.bones["Head"].scale')
    scene.frame_set(11)
    assert cube.location.x == 11


def test_each_keyframe_attribute_counts_as_an_edit(scene):
    action = capture_sample()[1]
    edits = {
        "interpolation": "CONSTANT",
        "type": "BREAKDOWN",
        "easing": "EASE_IN",
        "handle_left_type": "FREE",
        "back": 3,
    }
    for name, value in edits.items():
        setattr(get_curves(action)[1].keyframe_points[5], name, value)
        solve_again()
        backup = bpy.data.actions["sample edited"]
        assert backup.use_fake_user and getattr(get_curves(backup)[1].keyframe_points[5], name) == value
        bpy.data.actions.remove(backup)
    get_curves(action)[1].keyframe_points[5].select_control_point ^= True
    solve_again()
    assert "sample edited" not in bpy.data.actions


def test_an_unchanged_camera_is_updated_and_an_edited_one_is_kept(scene):
    capture_data, camera = capture_sample()[1].piying_take, scene.camera
    capture_data.focal_mm = 40
    solve_again()
    assert (capture_data.camera, camera.data.lens) == (camera, 40)
    camera.location, camera.data.lens, capture_data.focal_mm = (1, 2, 3), 85, 50
    solve_again()
    assert (scene.camera, camera.location[:], camera.data.lens) == (camera, (1, 2, 3), 85)
    assert capture_data.camera.data.lens == 50 and capture_data.camera.data.background_images[0].image


def test_edited_camera_keyframes_are_kept(scene):
    capture_data, camera = capture_sample(in_place=True)[1].piying_take, scene.camera
    camera_action, capture_data.smoothing = camera.animation_data.action, 2
    solve_again()
    assert capture_data.camera == camera and camera.animation_data.action == camera_action
    get_curves(camera_action)[0].keyframe_points[3].co.y, capture_data.smoothing = 9, 3
    solve_again()
    assert capture_data.camera != camera and get_curves(camera.animation_data.action)[0].keyframe_points[3].co.y == 9


def test_a_capture_keeps_the_artists_resolution(scene):
    scene.render.resolution_x, scene.render.resolution_y = 2048, 858
    capture_sample()
    assert (scene.render.resolution_x, scene.render.resolution_y) == (2048, 858)


@pytest.mark.parametrize("has_character", [False, True])
def test_a_capture_keeps_its_character_settings_and_the_rigs_new_position(context, scene, has_character):
    retarget_properties = scene.piying_retarget
    retarget_properties.character = (
        add_mannequin_rig(context, Skeleton.create_standard(1.3), "Elf") if has_character else None
    )
    retarget_properties.start = "ORIGIN"
    rig, action = capture_sample()
    rig.location.x, rig.rotation_euler.z = 5, 1
    expected = get_joint_position(rig, 40, "LeftFoot")
    retarget_properties.start, retarget_properties.root, retarget_properties.reduce = "SOURCE", "NONE", True
    solve_again()
    assert get_joint_position(rig, 40, "LeftFoot") == pytest.approx(expected, abs=1e-3)
    assert len(get_curves(action)[0].keyframe_points) == 45
    action.piying_take.root_motion = "NONE"
    solve_again()
    assert get_joint_position(rig, 40)[:2] == pytest.approx((5, 0), abs=0.1)


def test_changing_the_height_gives_the_same_result_as_a_new_capture(scene):
    expected_rig, expected_action = capture_sample(height=1.2)
    rig, action = capture_sample()
    action.piying_take.height = 1.2
    for _ in range(2):
        solve_again()
        assert get_joint_position(rig, 40, "Head") == pytest.approx(
            get_joint_position(expected_rig, 40, "Head"), abs=0.01
        )
    assert action.piying_take.camera.location[:] == pytest.approx(expected_action.piying_take.camera.location, abs=0.01)


def test_keyframes_annotations_and_footage_keep_their_time_at_a_new_frame_rate(scene):
    rig, action = capture_sample()
    add_label_and_correction(scene, action)
    action.pose_markers.new("Footstep").frame = 11
    expected_times, expected_position = get_correction_times(action), get_joint_position(rig, 41)
    operators.split_action(into="STRIPS")
    scene.render.fps = 60
    solve_again()
    assert action.frame_range[:] == (1, 90) and "sample edited" not in bpy.data.actions
    assert get_user_labels(action) == [(21, 61)] and action.pose_markers[0].frame == 21
    assert action.piying_take.corrections[0].start == 41
    assert get_correction_times(action) == pytest.approx(expected_times, abs=1e-6)
    strips = rig.animation_data.nla_tracks[0].strips
    assert [(strip.frame_start, strip.action_frame_start) for strip in strips] == [(1, 1), (21, 21), (61, 61)]
    assert get_joint_position(rig, 81) == pytest.approx(expected_position, abs=0.05)
    for frame in (1, 2, 41, 90):
        scene.frame_set(frame)
        image_user = scene.camera.data.background_images[0].image_user
        assert (image_user.frame_duration, frame - 1 + image_user.frame_offset) == (90, (frame - 1) // 2)


@pytest.mark.parametrize(
    ("offset", "scale", "frame_rate"), [(100, 1, 30), (-20, 2, 30), (0, 2, 60), (100, -1, 30)], ids=str
)
def test_labels_corrections_and_new_keyframes_follow_moved_keyframes(scene, offset, scale, frame_rate):
    rig, action = capture_sample()
    add_label_and_correction(scene, action)
    solve_again()
    expected_times, expected_position = get_correction_times(action), get_joint_position(rig, 41)

    def map_frame(frame):
        return 1 + offset + (frame - 1) * scale

    move_keyframes(get_curves(action), map_frame)
    scene.render.fps = frame_rate
    for _ in range(2):
        assert get_user_labels(action) == [tuple(sorted((map_frame(11), map_frame(31))))]
        assert get_correction_times(action) == pytest.approx(expected_times, abs=1e-6)
        assert get_joint_position(rig, map_frame(41)) == pytest.approx(expected_position, abs=0.01)
        solve_again()


def test_solving_in_tweak_mode_works_and_corrections_use_action_frames(scene):
    rig, action = capture_sample()
    animation = rig.animation_data
    track = animation.nla_tracks.new()
    track.strips.new("Strip", 101, action).select = True
    animation.action, animation.nla_tracks.active = None, track
    animation.use_tweak_mode = True
    scene.frame_set(111)
    operators.add_correction(kind="PLANT_LEFT")
    action.piying_take.in_place = True
    solve_again()
    assert action.piying_take.corrections[0].start == 11 and animation.use_tweak_mode
    assert get_joint_position(rig, 140)[:2] == pytest.approx((0, 0), abs=0.05)
    scene.piying_retarget.character, expected_blocks = rig, list_data_blocks()
    with pytest.raises(RuntimeError, match="leave Tweak Mode"):
        capture_sample()
    assert list_data_blocks() == expected_blocks


def test_low_confidence_ranges_are_listed_and_edited_markers_are_kept(context, scene):
    rig, action = capture_sample()
    [motion] = solve_track(read_track(action), "sample", read_capture_settings(action, 0))
    confidence = np.ones(motion.frames)
    confidence[3:9] = confidence[30:40] = 0
    update_capture(context, rig, action, replace(motion, confidence=confidence), 1.75, RetargetSettings())
    assert {"Frames 4-9", "Frames 31-40"} <= set(draw_panel(PIYING_PT_take).texts)
    operators.preview_low_confidence(index=1)
    assert (scene.frame_preview_start, scene.frame_preview_end) == (31, 40)
    scene.timeline_markers["Unsure"].name = "Fix the knee"
    solve_again()
    assert [marker.name for marker in scene.timeline_markers if marker.piying_take] == ["Fix the knee"]
    assert "Low Confidence" not in draw_panel(PIYING_PT_take).texts


def test_a_capture_stores_no_thumbnails(scene):
    action = capture_sample(DATA_DIRECTORY / "crossing.mp4")[1]
    track = read_track(action)
    assert len(track.people) == 2 and track.person_thumbnails.size == 0


def test_a_puppets_strip_is_not_a_capture(context):
    context.scene.piying_puppet.actor = perform(context, create_bow(), "Actor")
    operators.add_puppet()
    operators.drive_puppet()
    assert context.active_object.animation_data.nla_tracks
    assert not operators.solve_again.poll() and not PIYING_PT_take.poll(context)


def test_a_file_name_that_is_not_utf_8_is_captured(scene, tmp_path):
    action = capture_sample(shutil.copy(SAMPLE_VIDEO, tmp_path / os.fsdecode(b"caf\xe9.mp4")))[1]
    solve_again()
    assert action.name == "caf\ufffd" and scene.camera.data.background_images[0].image.size[:] == (960, 540)


def test_anamorphic_footage_is_shown_unsqueezed(scene, tmp_path):
    with av.open(tmp_path / "anamorphic.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast"}, width=480, height=540)
        stream.codec_context.sample_aspect_ratio = 2
        for rgb in read_clip_frames("sample")[:15]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb[:, ::2]), "rgb24")))
        container.mux(stream.encode())
    capture_sample(tmp_path / "anamorphic.mp4")
    image = scene.camera.data.background_images[0].image
    assert (np.array(image.size) * image.display_aspect).tolist() == [960, 540]


def open_version_1_capture():
    bpy.ops.wm.open_mainfile(filepath=str(DATA_DIRECTORY / "golden" / "blender_4_5.blend"))
    return bpy.data.objects["sample"], bpy.data.actions["sample"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_version_1_capture_is_solved_with_its_inferred_settings(context, is_edited):
    rig, action = open_version_1_capture()
    expected = get_joint_position(rig, 60)
    if is_edited:
        for keyframe in get_curves(action)[0].keyframe_points:
            keyframe.interpolation = "CONSTANT"
    retarget_properties = bpy.context.scene.piying_retarget
    retarget_properties.root, retarget_properties.start = "NONE", "ORIGIN"
    solve_again()
    assert ("sample edited" in bpy.data.actions) == is_edited
    assert get_joint_position(rig, 60) == pytest.approx(expected, abs=0.15) and rig.scale[:] == (1, 1, 1)
    assert all(
        read_track(backup).person_thumbnails.size == 0
        for backup in bpy.data.actions
        if backup.name.startswith("sample ed")
    )
    assert read_track(action).person_thumbnails.size == 0


def test_in_place_can_be_toggled_in_a_version_1_capture(context):
    rig, action = open_version_1_capture()
    expected, retarget_properties = get_joint_position(rig, 60), bpy.context.scene.piying_retarget
    retarget_properties.root, retarget_properties.start = "NONE", "ORIGIN"
    for is_in_place in (True, False):
        action.piying_take.in_place = is_in_place
        solve_again()
    assert get_joint_position(rig, 60) == pytest.approx(expected, abs=0.15)


def test_saving_removes_the_thumbnails_of_a_version_1_capture(context, tmp_path):
    thumbnails = read_track(open_version_1_capture()[1]).person_thumbnails
    assert thumbnails.size
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "saved.blend"))
    assert thumbnails.tobytes() not in zlib.decompress(bpy.data.actions["sample"].piying_take.track)
    solve_again()

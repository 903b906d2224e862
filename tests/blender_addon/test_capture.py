"""Capturing a video through the operator and the command."""

import subprocess
import sys
import time
from functools import partial

import av
import bpy
import cv2
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from videos import DATA_DIRECTORY, SAMPLE_VIDEO, decode_frame_index, embed_frame_indices, read_clip_frames, write_video

from piying.blender_addon import cli
from piying.blender_addon.processes.job import Job, call_by_import_path
from piying.blender_addon.scene.characters.mannequin_rig import add_mannequin_rig
from piying.core.errors import PiyingError
from piying.core.files import get_cache_directory
from piying.core.motion import Skeleton
from piying.core.pose.capture import track_people
from piying.core.pose.settings import CaptureSettings
from piying.core.video.keypoints import KEYPOINT_INDEX


def capture_video(path=SAMPLE_VIDEO, **options):
    assert bpy.ops.piying.capture_video(filepath=str(path), **options) == {"FINISHED"}
    return bpy.context.object


def count_data_blocks():
    return {kind: len(getattr(bpy.data, kind)) for kind in ("objects", "actions", "collections", "images", "cameras")}


def get_joint_position(rig, name, frame):
    bpy.context.scene.frame_set(frame)
    return rig.matrix_world @ rig.pose.bones[name].head


def render_background_frame_indices(scene, frames, directory):
    """The index of the video frame that the camera's background shows at job of `frames`, read from a render."""
    camera, frame_indices = scene.camera, []
    viewer_scene = bpy.data.scenes.new("Viewer")
    viewer_scene.render.engine, viewer_scene.cycles.samples, viewer_scene.cycles.use_denoising = "CYCLES", 1, False
    viewer_scene.render.resolution_x, viewer_scene.render.resolution_y = 32, 32
    viewer_scene.view_settings.view_transform, viewer_scene.render.filepath = (
        "Standard",
        str(directory / "background.png"),
    )
    viewer_scene.camera = bpy.data.objects.new("Viewer", bpy.data.cameras.new("Viewer"))
    viewer_scene.world = bpy.data.worlds.new("Screen")
    viewer_scene.world.use_nodes = True
    viewer_scene.world.cycles.sampling_method = "NONE"  # an importance map would take most of each render
    nodes, links = viewer_scene.world.node_tree.nodes, viewer_scene.world.node_tree.links
    texture = nodes.new("ShaderNodeTexImage")
    links.new(nodes.new("ShaderNodeTexCoord").outputs["Window"], texture.inputs["Vector"])
    links.new(texture.outputs["Color"], nodes["Background"].inputs["Color"])
    for frame in frames:
        scene.frame_set(frame)
        background = camera.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.background_images[0]
        texture.image = background.image.original
        for name in ("frame_start", "frame_duration", "frame_offset"):
            setattr(texture.image_user, name, getattr(background.image_user, name))
        viewer_scene.frame_set(frame)
        bpy.ops.render.render(scene=viewer_scene.name, write_still=True)
        frame_indices.append(decode_frame_index(cv2.imread(viewer_scene.render.filepath) / 255))
    return frame_indices


@pytest.mark.parametrize(("resolution", "has_small_character"), [(None, False), ((1000, 1600), False), (None, True)])
def test_joints_project_onto_the_tracked_keypoints(context, resolution, has_small_character):
    scene = context.scene
    if has_small_character:
        scene.piying_retarget.character, scene.piying_retarget.start = (
            add_mannequin_rig(context, Skeleton.create_standard(1), "Elf"),
            "ORIGIN",
        )
    if resolution:  # the artist's camera and resolution stay, and the shot's camera fits the footage to them
        scene.camera = artist_camera = bpy.data.objects.new("Own", bpy.data.cameras.new("Own"))
        scene.render.resolution_x, scene.render.resolution_y = resolution
    rig, camera = capture_video(), bpy.data.objects["sample Camera"]
    assert scene.camera == (artist_camera if resolution else camera)
    [person] = track_people(SAMPLE_VIDEO, CaptureSettings())[1].people
    for frame in (13, 37, 61):
        sample_index = np.abs(person.times - (frame - 1) / 24).argmin()
        for bone, keypoint in (("LeftFoot", "LeftAnkle"), ("RightHand", "RightWrist"), ("RightArm", "RightShoulder")):
            x, y, _ = world_to_camera_view(scene, camera, get_joint_position(rig, bone, frame))
            frame_height_px = 960 * scene.render.resolution_y / scene.render.resolution_x
            assert (x * 960, 270 + (0.5 - y) * frame_height_px) == pytest.approx(
                person.keypoints[sample_index, KEYPOINT_INDEX[keypoint]], abs=20
            )


@pytest.mark.parametrize(
    ("frame_rate", "scene_frame_rate", "start_s"),
    [(60, 24, 0), (60, 29.97, 0.5), (10, 24, 0), ("variable", 24, 0), ("images", 24, 0.5)],
)
def test_background_footage_is_synchronized_with_the_keyframes(
    context, tmp_path, frame_rate, scene_frame_rate, start_s
):
    scene = context.scene
    scene.render.fps, scene.render.fps_base = round(scene_frame_rate), round(scene_frame_rate) / scene_frame_rate
    scene.frame_start = 11
    if frame_rate == "variable":
        times = np.r_[np.arange(30) / 60, 0.5 + np.arange(10) / 15, 7 / 6 + np.arange(10) / 30]
    else:
        times = np.arange(0, 1.5, 1 / (24 if frame_rate == "images" else frame_rate))
    frames = embed_frame_indices([read_clip_frames("sample")[int(time * 30)][:, :640] for time in times])
    if frame_rate == "images":
        paths = [tmp_path / f"shot_{number}.png" for number in range(7, 7 + len(frames))]
        assert all(cv2.imwrite(str(path), frame[..., ::-1]) for path, frame in zip(paths, frames, strict=True))
    else:
        paths = [
            write_video(tmp_path / "numbered.mp4", frames, 60 if frame_rate == "variable" else frame_rate, times=times)
        ]
    first_frame, last_frame = capture_video(paths[-1], start=start_s).animation_data.action.frame_range
    assert (first_frame, (last_frame - first_frame + 1) / scene_frame_rate) == pytest.approx(
        (11, 1.5 - start_s), abs=1 / scene_frame_rate
    )
    checked_frames = np.linspace(11, last_frame, 7).astype(int)
    expected_indices = np.searchsorted(times, start_s + (checked_frames - 11) / scene_frame_rate + 1e-3) - 1
    assert render_background_frame_indices(scene, checked_frames.tolist(), tmp_path) == expected_indices.tolist()


def test_sound_is_trimmed_to_the_captured_range(context, tmp_path):
    capture_video(
        write_video(tmp_path / "beep.mp4", read_clip_frames("sample")[:60], tone_start_s=1.0), start=0.3, end=1.8
    )
    context.scene.frame_end = 48
    bpy.ops.sound.mixdown(filepath=str(tmp_path / "mix.wav"), container="WAV", codec="PCM", format="S16")
    with av.open(tmp_path / "mix.wav") as mix:
        frames = list(mix.decode(audio=0))
    tone_indices = np.flatnonzero(np.abs(np.concatenate([frame.to_ndarray()[0, ::2] for frame in frames])) > 3000)
    assert tone_indices[[0, -1]] / frames[0].sample_rate == pytest.approx([0.7, 1.5], abs=0.03)


@pytest.mark.parametrize("mode", ["POSE", "EDIT"])
def test_mode_and_selection_are_preserved_and_a_failure_adds_no_data(context, tmp_path, mode):
    bpy.ops.object.armature_add()
    artist_armature = context.object
    bpy.ops.object.mode_set(mode=mode)
    expected_counts = count_data_blocks()
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(RuntimeError, match=r"empty\.mp4 is empty"):
        capture_video(tmp_path / "empty.mp4")
    assert count_data_blocks() == expected_counts
    capture_video()
    assert (context.object, artist_armature.mode, context.selected_objects) == (
        artist_armature,
        mode,
        [artist_armature],
    )
    assert bpy.data.objects["sample"].animation_data.action


def test_job_reports_progress_and_errors_and_can_be_cancelled(tmp_path):
    def start_job(path):
        return Job(partial(call_by_import_path, "core.pose.capture:capture_video", path))

    finished_job = start_job(write_video(tmp_path / "a.mp4", read_clip_frames("sample")[:15]))
    assert (finished_job.wait_for_result().frames, finished_job.progress_fraction) == (15, 1)
    with pytest.raises(PiyingError, match="does not exist"):
        (failed_job := start_job(tmp_path / "missing.mp4")).wait_for_result()
    cancelled_job = start_job(write_video(tmp_path / "b.mp4", read_clip_frames("sample")))
    while not cancelled_job.progress_fraction and not cancelled_job.is_done:
        time.sleep(0.01)
    assert not cancelled_job.is_done
    expected_cache_entries = set(get_cache_directory().iterdir())
    for job in (cancelled_job, failed_job, finished_job):
        job.close()
    assert cancelled_job.is_done and set(get_cache_directory().iterdir()) == expected_cache_entries


def test_solve_again_needs_no_video_and_preserves_layers_and_labels(context, tmp_path):
    path = write_video(tmp_path / "take.mp4", read_clip_frames("sample"))
    rig = capture_video(path)
    animation, action = rig.animation_data, rig.animation_data.action
    action.piying_labels.segments[0].label = "Stroll"
    context.scene.frame_set(20)
    bpy.ops.piying.add_correction(kind="PLANT_LEFT")
    animation.nla_tracks.new().strips.new("Capture", 1, action)
    animation.action, animation.action_blend_type = None, "ADD"
    rig.pose.bones["Hips"].location = (0, 0.5, 0)
    rig.pose.bones["Hips"].keyframe_insert("location", frame=1)
    layer, height = animation.action.name, get_joint_position(rig, "Hips", 40).z
    path.unlink()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "saved.blend"))
    rig, expected_counts = bpy.data.objects["take"], count_data_blocks()
    strip = rig.animation_data.nla_tracks[0].strips[0]
    strip.action.piying_take.in_place = True
    assert bpy.ops.piying.solve_again() == {"FINISHED"}
    assert (rig.animation_data.action.name, rig.animation_data.action_blend_type) == (layer, "ADD")
    assert tuple(get_joint_position(rig, "Hips", 40)) == pytest.approx((0, 0, height), abs=0.05)
    assert [(correction.kind, correction.start) for correction in strip.action.piying_take.corrections] == [
        ("PLANT_LEFT", 20)
    ]
    assert (strip.action.name, strip.action.piying_labels.segments[0].label) == ("take", "Stroll")
    expected_counts["actions"] += 1  # the camera now has the root translation
    assert count_data_blocks() == expected_counts
    strip.action.layers[0].strips[0].channelbags[0].fcurves[0].keyframe_points[0].co.y += 1
    bpy.ops.piying.solve_again()
    assert bpy.data.actions["take edited"].use_fake_user


def test_each_person_gets_a_rig_and_each_cut_a_marker(context, tmp_path):
    capture_video(DATA_DIRECTORY / "crossing.mp4", everyone=True)
    assert len([item for item in bpy.data.objects if item.type == "ARMATURE" and item.animation_data.action]) == 2
    capture_video(
        write_video(
            tmp_path / "cut.mp4",
            read_clip_frames("sample")[:30] + [frame[:, ::-1, ::-1] for frame in read_clip_frames("pan")[:30]],
        )
    )
    bpy.ops.piying.solve_again()
    assert [marker.frame for marker in context.scene.timeline_markers if marker.name == "Cut"] == [25]


def test_command_writes_each_format_and_overwrites_only_with_force(tmp_path, capsys):
    def run_capture(output_name, *options):
        return cli.main(["capture", str(DATA_DIRECTORY / "crossing.mp4"), "-o", str(tmp_path / output_name), *options])

    assert run_capture("a.BVH", "--person", "all", "--preview", str(tmp_path / "a.mp4")) == run_capture("a.blend") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.BVH", "a.blend", "a.mp4", "a_2.BVH"]
    with av.open(tmp_path / "a.mp4") as preview:
        assert preview.streams.video[0].frames == len(read_clip_frames("crossing"))
    expected_bytes = (tmp_path / "a.BVH").read_bytes()
    assert run_capture("a.BVH") == run_capture("a.BVH", "--force", "--height", "175") == run_capture("a.obj") == 1
    assert (tmp_path / "a.BVH").read_bytes() == expected_bytes
    assert "height in metres must be from 0.5 to 2.5, not 175" in capsys.readouterr().err
    playback_script = f"""import bpy, os
bpy.ops.wm.open_mainfile(filepath={str(tmp_path / "a.blend")!r})
bpy.context.scene.frame_set(bpy.context.scene.frame_end)
os._exit(abs(bpy.data.objects["crossing"].pose.bones["Hips"].head.x) < 2)"""
    assert subprocess.run([sys.executable, "-c", playback_script], check=False).returncode == 0

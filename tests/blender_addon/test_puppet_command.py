"""`piying puppet` and `piying template`."""

from pathlib import Path

import av
import bpy
import numpy as np
import pytest
from logs import write_log
from puppets import create_planted_walk
from synthetic_motions import create_jump

from piying.blender_addon.cli import main
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.puppet.queries import list_puppets
from piying.core.motion.bvh_writer import write_bvh
from piying.core.video.reader import open_video

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


def load_puppets(blend_path):
    bpy.ops.wm.open_mainfile(filepath=str(blend_path))
    return list_puppets(bpy.context.scene)


def read_root_x(rig, frame):
    bpy.context.scene.frame_set(frame)
    return (rig.matrix_world @ rig.pose.bones["root"].head).x


def write_video_with_tone(output_path):
    """Copy punch.mp4, with an audio stream that is silent for 1 s and then has a tone for 1 s."""
    sample_rate = 8000
    with av.open(DATA_DIRECTORY / "punch.mp4") as source, av.open(output_path, "w") as target:
        video_stream = target.add_stream_from_template(source.streams.video[0])
        audio_stream = target.add_stream("flac", sample_rate, layout="mono")
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = video_stream
                target.mux(packet)
        times = np.arange(sample_rate * 2) / sample_rate
        audio_frame = av.AudioFrame.from_ndarray(np.int16([9000 * np.sin(2800 * times) * (times > 1)]), "s16", "mono")
        audio_frame.sample_rate, audio_frame.pts = sample_rate, 0
        target.mux(audio_stream.encode(audio_frame) + audio_stream.encode())


def test_bvh_walk_on_a_template_figure_is_centered_on_the_screen(tmp_path):
    bvh_path, figure_directory, blend_path = tmp_path / "walk.bvh", tmp_path / "custom", tmp_path / "play.blend"
    write_bvh(create_planted_walk(120.0, 4), bvh_path)
    assert run_command("template", "-o", figure_directory, "--knees") == 0
    assert run_command("puppet", bvh_path, "--figure", figure_directory, "-o", blend_path) == 0
    (rig,), scene = load_puppets(blend_path), bpy.context.scene
    assert sum(bone.use_deform for bone in rig.data.bones) == 14
    assert (scene.render.fps, scene.frame_end) == (30, 120)
    assert read_root_x(rig, 1) < -1 and read_root_x(rig, 120) == pytest.approx(-read_root_x(rig, 1), abs=0.01)


def test_named_action_of_a_blend_file_drives_the_puppet(context, tmp_path):
    perform(context, create_jump(), "Jump")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "actor.blend"))
    assert run_command("puppet", tmp_path / "actor.blend", "--action", "Jump", "-o", tmp_path / "play.blend") == 0
    (rig,) = load_puppets(tmp_path / "play.blend")
    bpy.context.scene.frame_set(49)
    assert rig.pose.bones["rod.collar"].location.y > 0.25


def test_sensor_log_drives_the_puppet_for_its_whole_duration(tmp_path):
    write_log(tmp_path / "log.csv", [("Walking", 10)])
    assert run_command("puppet", tmp_path / "log.csv", "-o", tmp_path / "play.blend") == 0
    (rig,), scene = load_puppets(tmp_path / "play.blend"), bpy.context.scene
    assert scene.frame_end / scene.render.fps == pytest.approx(10, abs=0.1)
    assert read_root_x(rig, scene.frame_end) - read_root_x(rig, 1) > 3


def test_two_approaching_people_become_two_approaching_puppets(tmp_path):
    assert run_command("puppet", DATA_DIRECTORY / "crossing.mp4", "--person", "all", "-o", tmp_path / "play.blend") == 0
    left, right = sorted(load_puppets(tmp_path / "play.blend"), key=lambda rig: rig.location.x)
    assert left.scale.x > 0 > right.scale.x
    assert read_root_x(right, 30) - read_root_x(left, 30) < read_root_x(right, 1) - read_root_x(left, 1) - 1


def test_side_by_side_movie_has_the_duration_frames_and_audio_of_the_time_range(tmp_path):
    footage_path, movie_path = tmp_path / "clip.mkv", tmp_path / "play.mp4"
    write_video_with_tone(footage_path)
    options = ("--start", 0.5, "--end", 1.5, "--size", 36, "--alongside")
    assert run_command("puppet", footage_path, *options, "-o", movie_path) == 0
    movie, render_width_px = open_video(movie_path), 64
    assert movie.duration == pytest.approx(1, abs=0.02)
    actual_panel = next(movie.read_frames()).to_rgb(max(movie.size))[:, :-render_width_px]
    expected_panel = next(open_video(footage_path).read_frames(0.5)).to_rgb(64)
    assert actual_panel.mean(axis=(0, 1)) == pytest.approx(expected_panel.mean(axis=(0, 1)), abs=6)
    with av.open(movie_path) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    tone_start_s = (np.abs(samples) > 0.05).argmax() / 48000
    assert tone_start_s == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "play.avi"), "must end in .blend, .mp4"),
        (("-o", "play.mp4", "--alongside"), "needs a video"),
        (("-o", "play.mp4", "--tradition", "2"), "from 0 to 1"),
        (("-o", "play.mp4", "--figure", "dragon"), "dragon is neither"),
    ],
)
def test_invalid_option_is_rejected_before_the_input_is_read(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_command("puppet", "missing.bvh", *arguments) == 1 and message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

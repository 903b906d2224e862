"""A puppet strip finds its footage after files are moved."""

import shutil
from pathlib import Path

import av
import bpy
import pytest
from synthetic_motions import create_standing_motion
from videos import SAMPLE_VIDEO

from piying.blender_addon.conversion.output import save_blend
from piying.blender_addon.conversion.request_types import OutputRequest
from piying.blender_addon.scene.puppet.queries import STRIP_DATA_KEY, iterate_scene_strips
from piying.blender_addon.scene.puppet.render import list_footage_spans
from piying.blender_addon.scene.puppet.render_settings import set_render_height
from piying.blender_addon.scene.puppet.scene_setup import add_driven_puppets
from piying.core.puppet.settings import Direction
from piying.core.sources import MotionSource


@pytest.fixture
def footage_path(context, tmp_path):
    for name in ("footage", "scenes"):
        (tmp_path / "project" / name).mkdir(parents=True)
    return shutil.copy(SAMPLE_VIDEO, tmp_path / "project/footage/clip.mp4")


def add_puppet_from_footage(footage_path):
    source = MotionSource("clip", [create_standing_motion(2 / 24)], footage_path, sound_start_s=0.0)
    add_driven_puppets(bpy.context, source, ["nine"], Direction(), 1)


def get_footage_path():
    (span,) = list_footage_spans(bpy.context.scene)
    return span.path


@pytest.mark.parametrize("save_method", ["after_drive", "before_drive", "conversion"])
def test_footage_and_its_sound_are_found_after_the_project_directory_moves(footage_path, save_method, tmp_path):
    blend_path = tmp_path / "project/scenes/play.blend"
    if save_method == "before_drive":
        bpy.ops.wm.save_as_mainfile(filepath=str(blend_path))
    add_puppet_from_footage(footage_path)
    if save_method == "conversion":
        save_blend(OutputRequest(output_path=blend_path))
    else:
        bpy.ops.wm.save_as_mainfile(filepath=str(blend_path))
    moved_directory = (tmp_path / "project").rename(tmp_path / "moved")
    bpy.ops.wm.open_mainfile(filepath=str(moved_directory / "scenes/play.blend"))
    assert get_footage_path().samefile(moved_directory / "footage/clip.mp4")
    assert Path(bpy.path.abspath(bpy.data.sounds[0].filepath)).samefile(moved_directory / "footage/clip.mp4")


def test_strip_with_only_an_absolute_path_renders_side_by_side(footage_path, context, tmp_path):
    add_puppet_from_footage(footage_path)
    del next(iterate_scene_strips(context.scene)).action[STRIP_DATA_KEY]["footage_clip"]
    set_render_height(context.scene, 36)
    context.scene.piying_puppet.alongside = True
    assert bpy.ops.piying.render_play(filepath=str(tmp_path / "play.mp4")) == {"FINISHED"}
    with av.open(tmp_path / "play.mp4") as movie:
        assert next(movie.decode(video=0)).width > context.scene.render.resolution_x


def test_absolute_path_is_used_when_only_the_blend_file_moves(footage_path, tmp_path):
    add_puppet_from_footage(footage_path)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "project/scenes/play.blend"))
    bpy.ops.wm.open_mainfile(filepath=shutil.move(str(tmp_path / "project/scenes/play.blend"), str(tmp_path)))
    assert get_footage_path() == footage_path

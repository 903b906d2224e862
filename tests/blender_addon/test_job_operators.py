"""Operators with a background job, as after a click. Without a window, the tests deliver the timers and events."""

import errno
import os
import time
from types import SimpleNamespace

import bpy
import pytest
from logs import write_log
from panel_drawing import draw_panel
from scene_data import capture_sample, get_joint_position, list_data_blocks
from videos import DATA_DIRECTORY

from piying.blender_addon.ui import mixins
from piying.blender_addon.ui.capture import PIYING_PT_capture
from piying.blender_addon.ui.sensor import PIYING_PT_sensor

TIMEOUT_S = 120


@pytest.fixture
def interactive(context, monkeypatch):
    """Blender runs every operator as from a script while it has no window."""
    monkeypatch.setattr(mixins, "is_interactive_call", lambda operator: True)
    yield
    mixins.cancel_jobs()


def finish_job():
    deadline = time.monotonic() + TIMEOUT_S
    while mixins.poll_jobs():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    operator = bpy.context.window.modal_operators[0]
    assert operator.modal(bpy.context, SimpleNamespace(type="MOUSEMOVE")) == {"PASS_THROUGH"}
    return operator.modal(bpy.context, SimpleNamespace(type="TIMER"))


def test_job_is_not_modal_shows_progress_and_can_be_cancelled(context, interactive, tmp_path):
    path = str(write_log(tmp_path / "walk.csv", [("Walking", 6)]))
    assert not bpy.ops.piying.cancel_jobs.poll()
    bpy.ops.piying.import_sensor_log(filepath=path)
    assert not context.window.modal_operators  # any modal operator suspends autosave
    assert "piying.cancel_jobs" in draw_panel(PIYING_PT_sensor).operators
    with pytest.raises(RuntimeError, match="still running"):
        bpy.ops.piying.import_sensor_log(filepath=path)
    bpy.ops.piying.cancel_jobs()
    assert "piying.import_sensor_log" in draw_panel(PIYING_PT_sensor).operators
    assert not bpy.app.timers.is_registered(mixins.poll_jobs) and not bpy.data.objects


def test_opening_a_file_cancels_the_job(interactive, tmp_path):
    bpy.ops.piying.import_sensor_log(filepath=str(write_log(tmp_path / "walk.csv", [("Walking", 6)])))
    bpy.ops.wm.read_homefile(use_empty=True)
    assert not mixins.has_running_jobs()


def test_result_is_applied_after_the_selection_changed(context, monkeypatch):
    rig, action = capture_sample()
    action.piying_take.in_place = True
    monkeypatch.setattr(mixins, "is_interactive_call", lambda operator: True)
    bpy.ops.piying.solve_again()
    context.view_layer.objects.active = None
    assert finish_job() == {"FINISHED"}
    assert get_joint_position(rig, 30)[:2] == pytest.approx((0, 0), abs=0.05)


def test_panel_offers_each_person_after_a_capture(context, interactive):
    bpy.ops.piying.capture_video(filepath=str(DATA_DIRECTORY / "crossing.mp4"), end=1.5)
    context.scene.piying_retarget.root = "NONE"  # too late for this capture
    assert finish_job() == {"FINISHED"}
    assert context.object.animation_data.action.piying_take.root_motion == "ROOT"
    assert draw_panel(PIYING_PT_capture).operators.count("wm.context_set_int") == 2


def test_full_disk_is_reported_in_one_sentence(interactive, monkeypatch, tmp_path):
    def raise_disk_full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    path, expected_blocks = write_log(tmp_path / "walk.csv", [("Walking", 6)]), list_data_blocks()
    monkeypatch.setattr(os, "mkdir", raise_disk_full)
    with pytest.raises(RuntimeError, match=r"^Error: [^\n]*No space left on device\.\n$"):
        bpy.ops.piying.import_sensor_log(filepath=str(path))
    assert list_data_blocks() == expected_blocks and not mixins.has_running_jobs()

"""Live sessions, with a video file in place of the webcam."""

import time
from types import SimpleNamespace

import bpy
import numpy as np
import pytest
from panel_drawing import draw_panel
from videos import DATA_DIRECTORY, SAMPLE_VIDEO

from piying.blender_addon.scene.live import LiveSession
from piying.blender_addon.ui import live
from piying.core.pose.settings import CaptureSettings
from piying.core.puppet.settings import Direction

TIMEOUT_S = 120


@pytest.mark.parametrize("drives_puppet", [False, True])
def test_rig_follows_the_video_and_is_restored_on_close(context, tmp_path, drives_puppet):
    if drives_puppet:
        bpy.ops.piying.add_puppet()
    puppet, expected_objects = context.object, set(bpy.data.objects)
    expected_pose = puppet and [bone.matrix_basis.copy() for bone in puppet.pose.bones]
    puppet_settings = Direction() if drives_puppet else None
    session = LiveSession(context, SAMPLE_VIDEO, tmp_path / "take.mp4", CaptureSettings(), puppet, puppet_settings)
    rig, centroids = puppet or bpy.data.objects["Live"], []
    while not session.job.is_done:
        session.update_pose()
        context.view_layer.update()
        centroids.append(np.mean([bone.head for bone in rig.pose.bones if bone.bone.use_deform], axis=0))
        time.sleep(0.02)
    assert session.job.wait_for_result() == (None, "")
    session.close()
    assert centroids[-1][0] - centroids[0][0] > 0.4
    assert set(bpy.data.objects) == expected_objects and not bpy.data.actions and not list(tmp_path.iterdir())
    assert not puppet or [bone.matrix_basis for bone in puppet.pose.bones] == expected_pose


def test_recording_is_captured_as_a_labelled_action(context, tmp_path):
    context.scene.piying_live.folder = str(tmp_path)
    assert bpy.ops.piying.live(filepath=str(DATA_DIRECTORY / "jump.mp4"), record=True) == {"FINISHED"}
    [recording_path], action = tmp_path.iterdir(), context.object.animation_data.action
    assert action.name == recording_path.stem
    assert action.frame_range[1] == pytest.approx(2.9 * 24, abs=2)
    assert "Jump" in [segment.label for segment in action.piying_labels.segments]


def test_escape_stops_a_modal_puppet_session(context, monkeypatch):
    bpy.ops.piying.add_puppet()
    context.scene.piying_live.target = "PUPPET"
    monkeypatch.setattr(live, "is_interactive_call", lambda operator: True)
    assert bpy.ops.piying.live(filepath=str(SAMPLE_VIDEO)) == {"RUNNING_MODAL"}
    operator = context.window.modal_operators[0]
    assert draw_panel(live.PIYING_PT_live).operators == ["piying.live_control"] * 2
    assert operator.modal(context, SimpleNamespace(type="MOUSEMOVE")) == {"PASS_THROUGH"}
    assert operator.modal(context, SimpleNamespace(type="ESC", value="PRESS")) == {"RUNNING_MODAL"}
    deadline = time.monotonic() + TIMEOUT_S
    while (result := operator.modal(context, SimpleNamespace(type="TIMER"))) == {"PASS_THROUGH"}:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert result == {"FINISHED"}
    assert draw_panel(live.PIYING_PT_live).operators == ["piying.live"] and not bpy.data.actions

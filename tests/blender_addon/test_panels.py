"""`draw` and `invoke` of the registered classes. Only a window has layouts and dialogs, so these are recorded."""

from dataclasses import replace
from types import SimpleNamespace

import bpy
import pytest
from interface_strings import list_registered_classes
from panel_drawing import draw_panel
from scene_data import capture_sample
from synthetic_motions import create_bow

from piying.blender_addon.scene.performance import perform
from piying.blender_addon.ui import bone_map, capture, label_operators, retarget, sensor
from piying.core.motion import Segment

PANEL_CLASSES = [cls for cls in list_registered_classes() if issubclass(cls, bpy.types.Panel | bpy.types.Menu)]


def draw_visible_panels(context):
    """Return the layouts by class name. `RecordingLayout` fails on an unknown property, operator or icon."""
    return {cls.__name__: draw_panel(cls) for cls in PANEL_CLASSES if not hasattr(cls, "poll") or cls.poll(context)}


def invoke_operator(monkeypatch, operator_class, **properties):
    """Call `invoke` on a real operator. Return what it started, and the values of its properties afterwards."""
    outcome = SimpleNamespace(started=[], properties={})

    def record(name):
        return lambda *_, **keywords: outcome.started.append(name) or {"RUNNING_MODAL"}

    def execute(operator, context):
        monkeypatch.setattr(operator_class, "execute", record("execute"))
        window_manager = SimpleNamespace(fileselect_add=record("file browser"), invoke_props_dialog=record("dialog"))
        members = {name: getattr(context, name) for name in ("scene", "view_layer", "active_object", "blend_data")}
        assert operator.invoke(SimpleNamespace(window_manager=window_manager, **members), None) == {"RUNNING_MODAL"}
        outcome.properties = operator.as_keywords()
        return {"CANCELLED"}

    monkeypatch.setattr(operator_class, "execute", execute)
    getattr(bpy.ops.piying, operator_class.bl_idname.partition(".")[2])(**properties)
    return outcome


def test_empty_scene_shows_the_main_panels_only(context):
    layouts = draw_visible_panels(context)
    assert "piying.capture_video" in layouts["PIYING_PT_capture"].operators
    assert "Select an animated armature" in layouts["PIYING_PT_labels"].texts
    assert not {"PIYING_PT_take", "PIYING_PT_bone_map"} & layouts.keys()


def test_every_panel_draws_with_a_capture_a_character_and_a_puppet(context):
    rig, _ = capture_sample()
    scene = bpy.context.scene
    bpy.ops.piying.add_correction(kind="PLANT_LEFT")
    bpy.ops.piying.add_puppet()
    scene.piying_puppet.actor = scene.piying_retarget.character = rig
    bpy.ops.piying.drive_puppet()
    bpy.context.view_layer.objects.active = rig
    scene.piying_capture.quality, scene.piying_sensor.path, scene.piying_sensor.model = "BEST", "CURVE", "OWN"
    scene.piying_batch.format = "BLEND"
    layouts = draw_visible_panels(bpy.context)
    assert layouts.keys() == {cls.__name__ for cls in PANEL_CLASSES}
    assert "piying.remove_correction" in layouts["PIYING_PT_take"].operators
    shown_properties = {name for layout in layouts.values() for name in layout.properties}
    assert {"model_folder", "curve", "model_file", "puppet", "label"} <= shown_properties


@pytest.mark.parametrize(
    ("properties", "expected_step", "expected_start_s"),
    [({"from_panel": True}, "execute", 2), ({"filepath": "dropped.mp4"}, "dialog", 0), ({}, "file browser", 0)],
)
def test_capture_takes_the_panel_range_only_for_the_panel_video(
    context, monkeypatch, properties, expected_step, expected_start_s
):
    panel = context.scene.piying_capture
    panel.filepath, panel.start, panel.height = "panel.mp4", 2, 1.5
    outcome = invoke_operator(monkeypatch, capture.PIYING_OT_capture_video, **properties)
    assert outcome.started == [expected_step]
    assert (outcome.properties["start"], outcome.properties["height"]) == (expected_start_s, 1.5)


@pytest.mark.parametrize(
    ("operator_class", "properties", "expected_step"),
    [
        (sensor.PIYING_OT_import_sensor_log, {}, "file browser"),
        (sensor.PIYING_OT_import_sensor_log, {"filepath": "dropped.csv"}, "dialog"),
        (retarget.PIYING_OT_retarget, {"browse": True}, "file browser"),
        (retarget.PIYING_OT_retarget, {}, "execute"),
    ],
)
def test_invoke_asks_for_a_file_only_if_it_needs_one(context, monkeypatch, operator_class, properties, expected_step):
    assert invoke_operator(monkeypatch, operator_class, **properties).started == [expected_step]


@pytest.mark.parametrize("operator_class", [label_operators.PIYING_OT_export_labels, bone_map.PIYING_OT_save_map])
def test_file_browser_proposes_a_safe_file_name(context, monkeypatch, operator_class):
    rig = perform(context, replace(create_bow(), segments=(Segment(0, 4, "Bow"),)), "Take 1/2")
    context.scene.piying_retarget.character = rig
    outcome = invoke_operator(monkeypatch, operator_class)
    assert outcome.started == ["file browser"]
    assert bpy.path.basename(outcome.properties["filepath"]) == "Take_1_2.json"

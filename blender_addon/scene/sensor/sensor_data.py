"""An action that was generated from a sensor log. It stores the log and its settings, for Rebuild."""

import uuid
from dataclasses import replace

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.files import to_valid_unicode
from ....core.format_version import check_format_version
from ....core.motion import Motion, Segment
from ....core.retarget.settings import RetargetSettings
from ....core.sensor.log import SampleRun, SensorLog
from ..accessors import get_active_action, get_scene, require
from ..animation.time_map import IDENTITY
from ..characters.character_keyframes import keyframe_character
from ..generated.ownership import get_generated_channelbag, record_generated_curves
from ..generated.regeneration import create_proxy, get_world_matrix, map_segments, regenerate_keys
from ..generated.retiming import get_timeline, store_anchors
from ..labels.segments import read_segments
from ..state import extend_frame_range, get_scene_frame_rate, select_result
from ..stored_properties import get_stored_labels
from .prop_objects import BOX_VERTEX_COUNT, add_props, update_props

LOG_KEY = "piying_log"  # a custom property of the action
VERSION = 1


def complete_log_import(
    context: bpy.types.Context, rig: bpy.types.Object, log: SensorLog, boxes: Array | None, settings: RetargetSettings
) -> None:
    """Store `log` and the Character `settings` on the active action of `rig`, and add `boxes` as props."""
    scene, action = get_scene(context), require(get_active_action(rig))
    action[LOG_KEY] = {
        "version": VERSION,
        "id": uuid.uuid4().hex,
        "name": to_valid_unicode(log.name),
        "has_gravity": log.has_gravity,
        "first_frame": scene.frame_start,
        "rate": get_scene_frame_rate(scene),
        "starts": [run.start for run in log.runs],
        "counts": [len(run.samples) for run in log.runs],
        "samples": np.concatenate([run.samples for run in log.runs]).astype(np.float32).ravel(),
        "retarget": {"root": settings.root, "start": settings.start, "tolerance_mm": settings.tolerance_mm},
        "rig_matrix": get_world_matrix(context, rig).tolist(),
    }
    record_generated_curves(action)
    store_anchors(action, IDENTITY)
    if boxes is not None and len(boxes):
        add_props(context, rig, action[LOG_KEY]["id"], action.name, boxes)


def read_stored_log(action: bpy.types.Action) -> SensorLog:
    record = action[LOG_KEY]
    check_format_version(record.get("version"), VERSION, f"The log of {action.name}")
    samples = np.array(record["samples"], np.float32).reshape(-1, 3)
    samples_by_run = np.split(samples, np.cumsum(record["counts"])[:-1])
    runs = tuple(map(SampleRun, record["starts"], samples_by_run))
    return SensorLog(record["name"], runs, bool(record["has_gravity"]))


def read_log_segments(action: bpy.types.Action) -> list[Segment]:
    """The current labels of `action`, in seconds of its log."""
    record = action[LOG_KEY]
    to_seconds = get_timeline(action, record["first_frame"], record["rate"]).invert()
    segments = map_segments(read_segments(action), to_seconds)
    return [Segment(segment.start, segment.end, segment.label, segment.confidence) for segment in segments]


def read_log_settings(action: bpy.types.Action, default: RetargetSettings) -> RetargetSettings:
    """The Character settings with which `action` was generated; `default` for an action that does not store them."""
    if not (record := action[LOG_KEY].get("retarget")):
        return default
    return RetargetSettings(record["root"], record["start"], tolerance_mm=record["tolerance_mm"])


def get_keying_matrix(context: bpy.types.Context, rig: bpy.types.Object, follows_curve: bool) -> Array:
    """The world matrix [16] for which to rebuild the active action of `rig`.

    That is the one at import, so that a later move of `rig` is preserved; if `follows_curve`, the current one.
    """
    stored_matrix = require(get_active_action(rig))[LOG_KEY].get("rig_matrix")
    return np.array(stored_matrix) if stored_matrix and not follows_curve else get_world_matrix(context, rig)


def rebuild_log_action(
    context: bpy.types.Context,
    rig: bpy.types.Object,
    previous_action: bpy.types.Action,
    motion: Motion,
    boxes: Array | None,
    settings: RetargetSettings,
    rig_matrix: Array,
) -> bpy.types.Object | None:
    """Assign to `rig` a copy of `previous_action` with the keyframes of `motion`, and update the props to `boxes`.

    Returns the previous prop object if it had edits and was kept.
    """
    scene, animation = get_scene(context), rig.animation_data
    with create_proxy(rig, rig_matrix) as proxy:
        source = keyframe_character(scene, proxy, motion, "Piying source", replace(settings, plant_feet=False))[0]
        action = require(previous_action.copy())
        action.asset_clear()
        record = action[LOG_KEY]
        regenerate_keys(scene, action, source, record["first_frame"], record["rate"])
    record["rate"], record["rig_matrix"] = get_scene_frame_rate(scene), rig_matrix.tolist()
    for replaced_action in filter(None, (previous_action, animation.action)):
        replaced_action.use_fake_user = True
    animation.action, action.use_fake_user = action, False
    animation.action_slot = get_generated_channelbag(action).slot
    get_stored_labels(action).notify_changed()
    extend_frame_range(scene, action)
    if rig.visible_get():
        select_result(context, rig)
    boxes = np.empty((0, BOX_VERTEX_COUNT, 3)) if boxes is None else boxes
    return update_props(context, rig, record.get("id", ""), rig.name, boxes)

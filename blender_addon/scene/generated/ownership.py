"""The ownership rule: Piying replaces only what it generated, and only while a checksum proves it unchanged.

Data-blocks are updated in place, so whatever Piying does not write is never touched: F-curve settings and modifiers,
groups, other curves and slots, pose markers, custom properties, asset data and the data-block's users. For what it does
write, it records a checksum. Where the checksum differs or is missing, the artist's version is kept.
"""

import json
from collections.abc import Iterable
from typing import Any

import bpy

from ....core.format_version import check_format_version
from ..accessors import require
from ..animation.keyframes import (
    POINT_ATTRIBUTES,
    Keyframes,
    create_curve,
    ensure_channelbag,
    get_group_name,
    iterate_channelbags,
    read_keyframes,
    read_uniform_keyframes,
    write_keyframes,
)
from ..animation.time_map import IDENTITY, TimeMap
from ..stored_properties import get_marker_properties
from .checksums import RECORD_KEY, compute_keyframe_checksum

VERSION = 1


def read_json_property(block: bpy.types.ID, key: str, supported_version: int) -> dict[str, Any]:
    """Parse the custom property `key` of `block`, and check its format version. Empty if it does not exist."""
    if (text := block.get(key)) is None:
        return {}
    record = json.loads(text)
    check_format_version(record.get("version"), supported_version, block.name)
    return record


def read_record(block: bpy.types.ID) -> dict[str, Any]:
    """The JSON record of the generated parts of `block`. Empty if there is none."""
    return read_json_property(block, RECORD_KEY, VERSION)


def update_record(block: bpy.types.ID, **entries: Any) -> None:
    block[RECORD_KEY] = json.dumps(read_record(block) | entries | {"version": VERSION})


def is_unchanged(block: bpy.types.ID, entry: str, checksum: int) -> bool:
    """Whether `block` is editable, and its record has `checksum` under `entry`."""
    return block.is_editable and read_record(block).get(entry) == checksum


def record_generated_keys(action: bpy.types.Action, curves: Iterable[bpy.types.FCurve] | None = None) -> None:
    """Record the checksums of the newly generated `curves`: by default, of all curves in the generated slot."""
    channelbag = require(get_generated_channelbag(action))
    curves = channelbag.fcurves if curves is None else curves
    checksums = {_get_curve_key(curve): compute_keyframe_checksum(read_uniform_keyframes(curve)) for curve in curves}
    update_record(action, slot=channelbag.slot_handle, curves=checksums)


def record_generated_curves(action: bpy.types.Action) -> None:
    """Record the generated curves without checksums, for an action that is always kept. They count as edited."""
    channelbag = require(get_generated_channelbag(action))
    update_record(action, slot=channelbag.slot_handle, curves=dict.fromkeys(_index_curves(channelbag)))


def get_generated_channelbag(action: bpy.types.Action) -> bpy.types.ActionChannelbag | None:
    """The channelbag of the generated slot; without a record, of the first slot. None if it was deleted."""
    slot_handle = read_record(action).get("slot")
    return next((bag for bag in iterate_channelbags(action) if slot_handle in (None, bag.slot_handle)), None)


def has_edited_keys(action: bpy.types.Action) -> bool:
    """Whether a generated curve was edited or deleted. True if `action` has no record."""
    checksums, curves = read_record(action).get("curves"), _index_curves(get_generated_channelbag(action))
    return checksums is None or any(
        key not in curves or compute_keyframe_checksum(read_keyframes(curves[key])) != checksum
        for key, checksum in checksums.items()
    )


def would_lose_edits(action: bpy.types.Action, source: bpy.types.Action) -> bool:
    """Whether `replace_generated_keys(action, source)` would overwrite or delete anything that the artist made."""
    if has_edited_keys(action):
        return True
    curves = _index_curves(get_generated_channelbag(action))
    generated_keys = read_record(action)["curves"].keys()
    source_keys = _index_curves(get_generated_channelbag(source)).keys()
    overwrites_user_curve = bool((curves.keys() - generated_keys) & source_keys)
    deletes_modifiers = any(curves[key].modifiers for key in generated_keys - source_keys)
    return overwrites_user_curve or deletes_modifiers


def back_up_action(action: bpy.types.Action) -> bpy.types.Action:
    """Create a copy named "NAME edited", with a fake user."""
    backup = require(action.copy())
    backup.asset_clear()
    backup.name, backup.use_fake_user = f"{action.name} edited", True
    return backup


def replace_generated_keys(action: bpy.types.Action, source: bpy.types.Action, time_map: TimeMap = IDENTITY) -> None:
    """Copy the newly generated keyframes of `source` into `action`, at frames mapped by `time_map`, and record them.

    If `would_lose_edits(action, source)`, call `back_up_action(action)` first.
    """
    channelbag = _ensure_generated_channelbag(action)
    source_curves = _index_curves(get_generated_channelbag(source))
    generated_keys = read_record(action).get("curves", {})
    for key, curve in _index_curves(channelbag).items():
        is_obsolete = key in generated_keys and key not in source_curves
        needs_recreation = key in source_curves and bool(curve.sampled_points)  # a baked curve takes no keyframes
        if is_obsolete or needs_recreation:
            channelbag.fcurves.remove(curve)
    curves = _index_curves(channelbag)
    for key, source_curve in source_curves.items():
        if key not in curves:
            group_name = get_group_name(source_curve)
            curves[key] = create_curve(channelbag, source_curve.data_path, source_curve.array_index, group_name)
        write_keyframes(curves[key], retime_keyframes(read_uniform_keyframes(source_curve), time_map))
    record_generated_keys(action, [curves[key] for key in source_curves])
    action.update_tag()


def retime_keyframes(keyframes: Keyframes, time_map: TimeMap) -> Keyframes:
    """Map the frames of `keyframes` by `time_map`, in place. If it reverses time, the result is reordered."""
    if time_map == IDENTITY:
        return keyframes
    for name in POINT_ATTRIBUTES:
        keyframes[name][:, 0] = time_map.map_times(keyframes[name][:, 0])
    if time_map.mean_slope > 0:
        return keyframes
    swapped_handles = {"handle_left": keyframes["handle_right"], "handle_right": keyframes["handle_left"]}
    return {name: values[::-1] for name, values in (keyframes | swapped_handles).items()}


def add_generated_marker(scene: bpy.types.Scene, name: str, frame: int) -> bpy.types.TimelineMarker:
    marker = scene.timeline_markers.new(name, frame=frame)
    marker.select = False
    record_generated_marker(marker)
    return marker


def record_generated_marker(marker: bpy.types.TimelineMarker) -> None:
    get_marker_properties(marker).piying_generated = _get_marker_signature(marker)


def is_marker_unchanged(marker: bpy.types.TimelineMarker) -> bool:
    """False if the artist moved or renamed `marker`, or bound a camera to it. Version 1 markers have no signature."""
    return not marker.camera and get_marker_properties(marker).piying_generated in ("", _get_marker_signature(marker))


def _ensure_generated_channelbag(action: bpy.types.Action) -> bpy.types.ActionChannelbag:
    """The generated channelbag. If the artist deleted it, create one: in the only slot of an empty action, if any."""
    if channelbag := get_generated_channelbag(action):
        return channelbag
    can_reuse_slot = len(action.slots) == 1 and action.is_empty
    slot = action.slots[0] if can_reuse_slot else action.slots.new("OBJECT", action.name)
    channelbag = ensure_channelbag(action, slot)
    update_record(action, slot=channelbag.slot_handle)
    return channelbag


def _get_marker_signature(marker: bpy.types.TimelineMarker) -> str:
    return f"{marker.frame} {marker.name}"


def _get_curve_key(curve: bpy.types.FCurve) -> str:
    return f"{curve.data_path}[{curve.array_index}]"


def _index_curves(channelbag: bpy.types.ActionChannelbag | None) -> dict[str, bpy.types.FCurve]:
    return {_get_curve_key(curve): curve for curve in channelbag.fcurves} if channelbag else {}

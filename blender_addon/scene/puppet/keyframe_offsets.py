"""Updating a strip's animation by offsetting its keyframes, which preserves the artist's edits to them."""

import bpy
import numpy as np

from ....core.arrays import Array
from ..animation.keyframes import get_bone_data_path, iterate_channelbags, read_keyframe_attribute
from ..generated.ownership import back_up_action
from .rig import BoneChannels

EDIT_TOLERANCE = 1e-3  # metres or radians: a keyframe further than this from its generated value was edited


def offset_keyframes(
    action: bpy.types.Action,
    slot: bpy.types.ActionSlot | None,
    frames: Array,
    old_channels: BoneChannels,
    new_channels: BoneChannels,
    corrected_index: int | None = None,
) -> None:
    """Add `new_channels - old_channels`, sampled at `frames`, to the keyframes of `slot`. Locked curves are skipped.

    A pose correction from `frames[corrected_index]` includes the edits keyed there, so those are not added again. A
    backup of `action` keeps them, since removing the correction also removes them.
    """
    order = np.argsort(frames)
    curve_offsets, has_absorbed_edits = [], False
    for channel, curve in _find_unlocked_curves(action, slot, new_channels).items():
        old_values, differences = old_channels[channel], new_channels[channel] - old_channels[channel]
        key_frames, key_values = read_keyframe_attribute(curve, "co").T
        offsets = np.interp(key_frames, frames[order], differences[order])
        if corrected_index is not None and abs(differences[corrected_index]) > EDIT_TOLERANCE:
            edits = key_values - np.interp(key_frames, frames[order], old_values[order])
            absorbed_edit = np.interp(frames[corrected_index], key_frames, edits)
            if abs(absorbed_edit) > EDIT_TOLERANCE:
                weights = (offsets / differences[corrected_index]).clip(0, 1) * (np.abs(edits) > EDIT_TOLERANCE)
                offsets, has_absorbed_edits = offsets - weights * absorbed_edit, True
        curve_offsets.append((curve, offsets))
    if has_absorbed_edits:
        back_up_action(action)
    for curve, offsets in curve_offsets:
        for attribute_name in ("co", "handle_left", "handle_right"):
            points = read_keyframe_attribute(curve, attribute_name)
            points[:, 1] += offsets
            curve.keyframe_points.foreach_set(attribute_name, points.ravel())
        curve.update()
    action.update_tag()


def _find_unlocked_curves(
    action: bpy.types.Action, slot: bpy.types.ActionSlot | None, channels: BoneChannels
) -> dict[tuple[str, str, int], bpy.types.FCurve]:
    return {
        (bone_name, property_name, array_index): curve
        for channelbag in iterate_channelbags(action)
        if channelbag.slot == slot
        for bone_name, property_name, array_index in channels
        if (curve := channelbag.fcurves.find(get_bone_data_path(bone_name, property_name), index=array_index))
        and curve.keyframe_points
        and not (curve.lock or (curve.group and curve.group.lock))
    }

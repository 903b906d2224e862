"""Creating slotted actions, and reading and writing their keyframes in bulk."""

import re
from collections.abc import Iterator
from functools import cache
from typing import cast

import bpy
import numpy as np

from ....core.arrays import Array
from ..accessors import ensure_animation_data, iterate_keyframe_strips, require

Keyframes = dict[str, Array]  # by attribute name: [keyframe_count, 2] for a point, else [keyframe_count]

STATIC_VALUE_TOLERANCE = 1e-6  # a channel whose values vary by less gets a single keyframe
POINT_ATTRIBUTES = ("co", "handle_left", "handle_right")
HANDLE_ATTRIBUTES = ("handle_left", "handle_right")
MANUAL_HANDLE_TYPES = ("FREE", "ALIGNED")  # Blender computes the positions of the other types
_ENUM_ATTRIBUTES = ("interpolation", "easing", "type", "handle_left_type", "handle_right_type")
_SCALAR_ATTRIBUTES = ("back", "amplitude", "period")
_BONE_PATH_PATTERN = re.compile(r'pose\.bones\["((?:[^"\\]|\\.)*)"\]')


def get_bone_data_path(bone_name: str, property_name: str) -> str:
    return f'pose.bones["{bpy.utils.escape_identifier(bone_name)}"].{property_name}'


def parse_bone_name(data_path: str) -> str:
    """The name of the pose bone at the start of `data_path`, or "" if there is none."""
    match = _BONE_PATH_PATTERN.match(data_path)
    return bpy.utils.unescape_identifier(match[1]) if match else ""


def to_blender_quaternions(quaternions: Array) -> Array:
    """Reorder `quaternions` [..., 4] from (x, y, z, w) to Blender's (w, x, y, z)."""
    return np.roll(quaternions, 1, axis=-1)


@cache
def get_enum_value(attribute: str, identifier: str) -> int:
    """The number that `foreach_get` and `foreach_set` use for the item `identifier` of a keyframe's `attribute`."""
    definition = cast(bpy.types.EnumProperty, bpy.types.Keyframe.bl_rna.properties[attribute])
    return definition.enum_items[identifier].value


def iterate_channelbags(action: bpy.types.Action) -> Iterator[bpy.types.ActionChannelbag]:
    return (channelbag for strip in iterate_keyframe_strips(action) for channelbag in strip.channelbags)


def iterate_curves(action: bpy.types.Action) -> Iterator[bpy.types.FCurve]:
    """The F-curves of all slots. Stored checksums depend on this order."""
    return (curve for channelbag in iterate_channelbags(action) for curve in channelbag.fcurves)


def ensure_channelbag(action: bpy.types.Action, slot: bpy.types.ActionSlot) -> bpy.types.ActionChannelbag:
    """The channelbag of `slot`. Creates it, and the action's layer and strip, if they do not exist."""
    layer = action.layers[0] if action.layers else action.layers.new("Layer")
    strip = layer.strips[0] if layer.strips else layer.strips.new(type="KEYFRAME")
    return require(cast(bpy.types.ActionKeyframeStrip, strip).channelbag(slot, ensure=True))


def assign_new_action(owner: bpy.types.ID, name: str) -> tuple[bpy.types.Action, bpy.types.ActionChannelbag]:
    """Assign a new, empty action to `owner`. Its previous action gets a fake user, and so stays in the file."""
    animation = ensure_animation_data(owner)
    if animation.action:
        animation.action.use_fake_user = True
    action = bpy.data.actions.new(name)
    slot = action.slots.new(owner.id_type, owner.name)
    channelbag = ensure_channelbag(action, slot)
    animation.action, animation.action_slot = action, slot
    return action, channelbag


def create_curve(
    channelbag: bpy.types.ActionChannelbag, data_path: str, array_index: int, group_name: str = ""
) -> bpy.types.FCurve:
    """Add an F-curve without keyframes. The group `group_name` is created if necessary."""
    curve = channelbag.fcurves.new(data_path, index=array_index)
    if group_name:
        curve.group = channelbag.groups.get(group_name) or channelbag.groups.new(group_name)
    return curve


def get_group_name(curve: bpy.types.FCurve) -> str:
    return curve.group.name if curve.group else ""


def create_similar_curve(channelbag: bpy.types.ActionChannelbag, source: bpy.types.FCurve) -> bpy.types.FCurve:
    """Add an F-curve without keyframes that has the channel, group, mute flag and extrapolation of `source`."""
    curve = create_curve(channelbag, source.data_path, source.array_index, get_group_name(source))
    curve.mute, curve.extrapolation = source.mute, source.extrapolation
    return curve


def write_curves(
    channelbag: bpy.types.ActionChannelbag,
    data_path: str,
    frames: Array,
    values: Array,
    group_name: str = "",
    interpolation: str = "LINEAR",
) -> None:
    """Add an F-curve for each component of `values`, [frame_count] or [frame_count, component_count], at `frames`."""
    for array_index, component in enumerate(values.reshape(len(frames), -1).T):
        curve = create_curve(channelbag, data_path, array_index, group_name)
        write_keyframes(curve, create_keyframes(frames, component, interpolation))


def create_keyframes(frames: Array, values: Array, interpolation: str = "LINEAR") -> Keyframes:
    """Keyframes with `values` [frame_count] at `frames`. Their other attributes are left to Blender's defaults."""
    points = np.empty((len(frames), 2), np.float32)
    points[:, 0], points[:, 1] = frames, values
    interpolations = np.full(len(frames), get_enum_value("interpolation", interpolation), np.int32)
    return {"co": points, "interpolation": interpolations}


def read_keyframe_attribute(curve: bpy.types.FCurve, name: str) -> Array:
    """[keyframe_count, 2] for a point or a handle, else [keyframe_count]. Enums are read as their numbers."""
    keyframe_count = len(curve.keyframe_points)
    shape = (keyframe_count, 2) if name in POINT_ATTRIBUTES else keyframe_count
    values = np.empty(shape, np.int32 if name in _ENUM_ATTRIBUTES else np.float32)
    curve.keyframe_points.foreach_get(name, values.reshape(-1))
    return values


def read_keyframes(curve: bpy.types.FCurve) -> Keyframes:
    """Every keyframe attribute except the selection. Stored checksums depend on the order of the entries."""
    names = (*_ENUM_ATTRIBUTES, *_SCALAR_ATTRIBUTES, *POINT_ATTRIBUTES)
    return {name: read_keyframe_attribute(curve, name) for name in names}


def read_uniform_keyframes(curve: bpy.types.FCurve) -> Keyframes:
    """A faster `read_keyframes` for a curve whose keyframes differ only in their points, as generated ones do.

    Handles that Blender computes are not read, but set to the keyframe's point; `write_keyframes` computes them again.
    """
    keyframe_count = len(curve.keyframe_points)
    if keyframe_count < 2:  # Blender does not compute the handles of a single keyframe
        return read_keyframes(curve)
    keyframes = {
        name: np.full(keyframe_count, _read_first_value(curve, name))
        for name in (*_ENUM_ATTRIBUTES, *_SCALAR_ATTRIBUTES)
    }
    keyframes["co"] = read_keyframe_attribute(curve, "co")
    for name in HANDLE_ATTRIBUTES:
        is_manual = getattr(curve.keyframe_points[0], f"{name}_type") in MANUAL_HANDLE_TYPES
        keyframes[name] = read_keyframe_attribute(curve, name) if is_manual else keyframes["co"].copy()
    return keyframes


def write_keyframes(curve: bpy.types.FCurve, keyframes: Keyframes) -> None:
    """Replace the keyframes of `curve`. Its settings and modifiers are not changed."""
    curve.keyframe_points.clear()
    curve.keyframe_points.add(len(keyframes["co"]))
    for name, values in keyframes.items():
        # Setting an enum is slow, so it is skipped if the new keyframes have its values by default.
        if not (name in _ENUM_ATTRIBUTES and len(values) and (values == _read_first_value(curve, name)).all()):
            curve.keyframe_points.foreach_set(name, values.ravel())
    curve.update()


def _read_first_value(curve: bpy.types.FCurve, name: str) -> np.int32 | np.float32:
    """The enum or scalar attribute `name` of the first keyframe, as `read_keyframe_attribute` represents it."""
    value = getattr(curve.keyframe_points[0], name)
    return np.int32(get_enum_value(name, value)) if name in _ENUM_ATTRIBUTES else np.float32(value)

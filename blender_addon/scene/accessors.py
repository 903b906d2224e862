"""Typed access to Blender data that its stubs declare as optional, or as a wide union. Imports no numpy."""

from collections.abc import Iterator
from typing import TypeVar, cast

import bpy
from mathutils import Vector

Value = TypeVar("Value")


def require(value: Value | None) -> Value:
    """Narrow the type of a `value` that cannot be None at the call site."""
    assert value is not None
    return value


def get_scene(context: bpy.types.Context) -> bpy.types.Scene:
    return require(context.scene)


def get_view_layer(context: bpy.types.Context) -> bpy.types.ViewLayer:
    return require(context.view_layer)


def get_armature_data(armature: bpy.types.Object) -> bpy.types.Armature:
    return cast(bpy.types.Armature, armature.data)


def get_mesh_data(mesh_object: bpy.types.Object) -> bpy.types.Mesh:
    return cast(bpy.types.Mesh, mesh_object.data)


def get_camera_data(camera: bpy.types.Object) -> bpy.types.Camera:
    return cast(bpy.types.Camera, camera.data)


def get_animation_data(owner: bpy.types.ID) -> bpy.types.AnimData | None:
    """None also if the type of `owner` cannot be animated."""
    return getattr(owner, "animation_data", None)


def ensure_animation_data(owner: bpy.types.ID) -> bpy.types.AnimData:
    return get_animation_data(owner) or require(owner.animation_data_create())


def get_active_action(owner: bpy.types.ID) -> bpy.types.Action | None:
    animation = get_animation_data(owner)
    return animation.action if animation else None


def get_frame_range(action: bpy.types.Action) -> tuple[float, float]:
    """The first and the last frame: the manual range if it is enabled, else that of the keyframes."""
    return action.frame_range[0], action.frame_range[1]


def set_frame_range(action: bpy.types.Action, first_frame: float, last_frame: float) -> None:
    action.frame_range = Vector((first_frame, last_frame))


def iterate_keyframe_strips(action: bpy.types.Action) -> Iterator[bpy.types.ActionKeyframeStrip]:
    return (cast(bpy.types.ActionKeyframeStrip, strip) for layer in action.layers for strip in layer.strips)

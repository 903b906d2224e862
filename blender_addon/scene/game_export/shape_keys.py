"""Baking the animation of shape keys, keyframed or driven, for an export."""

import bpy
import numpy as np

from ....core.arrays import Array
from ..accessors import ensure_animation_data, get_mesh_data, require
from ..animation.keyframes import ensure_channelbag, write_curves
from ..temporary_data import create_temporary_scene, iterate_evaluated


def sample_shape_keys(mesh_objects: list[bpy.types.Object], frames: Array) -> dict[bpy.types.Object, Array]:
    """For each of `mesh_objects` with animated shape keys, their values [frame_count, shape_key_count] at `frames`."""
    animated_keys = {
        mesh_object: shape_keys
        for mesh_object in mesh_objects
        if (shape_keys := get_mesh_data(mesh_object).shape_keys) and shape_keys.animation_data
    }
    if not animated_keys:
        return {}
    # New objects for the same meshes, so that no modifier is evaluated.
    proxies = [bpy.data.objects.new("Piying shape keys", mesh_object.data) for mesh_object in animated_keys]
    values = {
        mesh_object: np.empty((len(frames), len(shape_keys.key_blocks)), np.float32)
        for mesh_object, shape_keys in animated_keys.items()
    }
    with create_temporary_scene(*proxies) as scene:
        for frame_index, _ in enumerate(iterate_evaluated(scene, proxies[0], frames)):
            for mesh_object, shape_keys in animated_keys.items():
                evaluated_keys = shape_keys.evaluated_get(require(scene.view_layers[0].depsgraph))
                evaluated_keys.key_blocks.foreach_get("value", values[mesh_object][frame_index])
    return values


def keyframe_shape_keys(shape_keys: bpy.types.Key, action: bpy.types.Action, values: Array, frame_step: float) -> None:
    """Keyframe `values` [frame_count, shape_key_count] every `frame_step` frames from 0, in a new slot of `action`."""
    slot = action.slots.new("KEY", shape_keys.name)
    channelbag = ensure_channelbag(action, slot)
    for key_block, key_values in zip(shape_keys.key_blocks[1:], values.T[1:], strict=True):
        indices = np.arange(len(key_values)) if np.ptp(key_values) else np.unique([0, len(key_values) - 1])
        write_curves(channelbag, key_block.path_from_id("value"), indices * frame_step, key_values[indices])
    animation = ensure_animation_data(shape_keys)
    animation.action, animation.action_slot = action, slot

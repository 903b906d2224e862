"""Temporary copies and scenes, for evaluating animation without changing the frame of the artist's scene."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy

from ...core.arrays import Array
from .accessors import require
from .state import DataBlock


def copy_as_local(block: DataBlock) -> DataBlock:
    """A fully editable copy of `block`, even if that is linked or a library override."""
    block_copy = require(block.copy())
    return block_copy.make_local(clear_liboverride=True) if block_copy.override_library else block_copy


@contextmanager
def create_temporary_scene(*objects: bpy.types.Object) -> Iterator[bpy.types.Scene]:
    """Yield a scene that contains only `objects`. The scene and `objects` are removed on exit."""
    scene = bpy.data.scenes.new("Piying scratch")  # an exported glTF file contains this name
    try:
        for scene_object in objects:
            scene_object.hide_viewport = scene_object.hide_select = False
            scene.collection.objects.link(scene_object)
        yield scene
    finally:
        bpy.data.batch_remove([scene, *objects])


def iterate_evaluated(
    scene: bpy.types.Scene, scene_object: bpy.types.Object, frames: Array
) -> Iterator[bpy.types.Object]:
    """Yield the evaluated `scene_object` at each of `frames`. `scene` comes from `create_temporary_scene`."""
    view_layer = scene.view_layers[0]
    for frame in frames:
        scene.frame_current, scene.frame_subframe = int(frame // 1), frame % 1
        view_layer.update()
        yield scene_object.evaluated_get(require(view_layer.depsgraph))

"""Copying a mesh with its modifiers applied and its shape keys preserved."""

from contextlib import ExitStack
from typing import NamedTuple

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.errors import PiyingError
from ..accessors import get_mesh_data, require
from ..temporary_data import copy_as_local, create_temporary_scene

# A shape key can change what a Mirror or Weld modifier merges. It is then evaluated at a lower value and extrapolated.
SHAPE_KEY_VALUES = (1.0, 1e-2, 1e-3)


class _Geometry(NamedTuple):
    positions: Array  # [vertex_count, 3]
    corner_vertices: Array  # [corner_count]: the vertex index of each face corner


def apply_modifiers(source: bpy.types.Object) -> bpy.types.Mesh:
    """A new mesh from `source`, with all modifiers but Armature applied to its basis and to each shape key."""
    mesh = copy_as_local(get_mesh_data(source))
    if mesh.shape_keys:
        mesh.shape_keys.animation_data_clear()
    if all(modifier.type == "ARMATURE" or not modifier.show_viewport for modifier in source.modifiers):
        return mesh
    with ExitStack() as cleanup:
        cleanup.callback(bpy.data.meshes.remove, mesh)
        source_copy = copy_as_local(source)
        view_layer = cleanup.enter_context(create_temporary_scene(source_copy)).view_layers[0]
        source_copy.data, source_copy.show_only_shape_key = mesh, False
        for modifier in [modifier for modifier in source_copy.modifiers if modifier.type == "ARMATURE"]:
            source_copy.modifiers.remove(modifier)
        key_blocks = list(mesh.shape_keys.key_blocks) if mesh.shape_keys else []
        for key_block in key_blocks:
            mesh.shape_keys.use_relative = True
            key_block.slider_min, key_block.slider_max, key_block.value, key_block.mute = 0, 1, 0, False
        basis = _evaluate_geometry(source_copy, view_layer)
        shapes = [basis.positions] + [
            basis.positions + _evaluate_offsets(source.name, source_copy, view_layer, key_block, basis)
            for key_block in key_blocks[1:]
        ]
        evaluated = _evaluate_object(source_copy, view_layer)
        result = bpy.data.meshes.new_from_object(
            evaluated, preserve_all_data_layers=True, depsgraph=view_layer.depsgraph
        )
        if key_blocks:
            source_copy.data = result
            _add_shape_keys(source_copy, require(get_mesh_data(source).shape_keys), shapes)
    return result


def _evaluate_object(mesh_object: bpy.types.Object, view_layer: bpy.types.ViewLayer) -> bpy.types.Object:
    view_layer.update()
    return mesh_object.evaluated_get(require(view_layer.depsgraph))


def _evaluate_geometry(mesh_object: bpy.types.Object, view_layer: bpy.types.ViewLayer) -> _Geometry:
    mesh = get_mesh_data(_evaluate_object(mesh_object, view_layer))
    positions, corner_vertices = np.empty((len(mesh.vertices), 3), np.float32), np.empty(len(mesh.loops), np.int32)
    mesh.vertices.foreach_get("co", positions.ravel())
    mesh.loops.foreach_get("vertex_index", corner_vertices)
    return _Geometry(positions, corner_vertices)


def _evaluate_offsets(
    source_name: str,
    source_copy: bpy.types.Object,
    view_layer: bpy.types.ViewLayer,
    key_block: bpy.types.ShapeKey,
    basis: _Geometry,
) -> Array:
    """[vertex_count, 3]: the displacement of each vertex of `basis` by `key_block`."""
    for value in SHAPE_KEY_VALUES:
        key_block.value = value
        positions, corner_vertices = _evaluate_geometry(source_copy, view_layer)
        key_block.value = 0
        if len(positions) == len(basis.positions) and np.array_equal(corner_vertices, basis.corner_vertices):
            return (positions - basis.positions) / value
    raise PiyingError(
        f"The modifiers of {source_name} give its shape key {key_block.name} a different topology:"
        " disable the one that depends on the shape, such as Decimate or Remesh."
    )


def _add_shape_keys(mesh_object: bpy.types.Object, source_keys: bpy.types.Key, shapes: list[Array]) -> None:
    """Add a shape key with the settings of each of `source_keys`, and the vertex positions of each of `shapes`."""
    mesh_object.shape_key_clear()
    for source_block, positions in zip(source_keys.key_blocks, shapes, strict=True):
        key_block = mesh_object.shape_key_add(name=source_block.name, from_mix=False)
        key_block.data.foreach_set("co", positions.ravel())
        for name in ("slider_min", "slider_max", "value", "mute"):
            setattr(key_block, name, getattr(source_block, name))

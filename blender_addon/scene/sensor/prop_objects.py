"""The stairs and seats of a sensor log: one mesh object for each log."""

import bpy
import numpy as np

from ....core.arrays import Array
from ..accessors import get_mesh_data, get_scene
from ..generated.checksums import compute_checksum, compute_mesh_checksum, compute_property_checksum
from ..generated.ownership import is_unchanged, read_record, update_record
from ..state import get_editable_collection

RIG_KEY = "piying_props_of"  # a custom property of the object
PROP_COLOR = (0.45, 0.45, 0.48, 1.0)
VERTEX_TOLERANCE_M = 1e-4
BOX_VERTEX_COUNT = 8
_BOX_FACES = np.array([(0, 1, 2, 3), (7, 6, 5, 4), (0, 4, 5, 1), (1, 5, 6, 2), (2, 6, 7, 3), (3, 7, 4, 0)])


def add_props(context: bpy.types.Context, rig: bpy.types.Object, log_id: str, name: str, boxes: Array) -> None:
    """Add an object made of `boxes` [box_count, 8, 3] to the collection of `rig`."""
    mesh, material = bpy.data.meshes.new(f"{name} Steps"), bpy.data.materials.new("Steps")
    material.diffuse_color = PROP_COLOR  # type: ignore[assignment]
    mesh.materials.append(material)
    prop_object = bpy.data.objects.new(mesh.name, mesh)
    prop_object[RIG_KEY] = rig
    get_editable_collection(get_scene(context), rig).objects.link(prop_object)
    _write_boxes(prop_object, boxes)
    update_record(prop_object, log_id=log_id, object=compute_property_checksum(prop_object))


def update_props(
    context: bpy.types.Context, rig: bpy.types.Object, log_id: str, name: str, boxes: Array
) -> bpy.types.Object | None:
    """Replace the props of the log `log_id` by `boxes`. Returns the previous object if it had edits and was kept."""
    prop_object = _find_prop_object(get_scene(context), rig, log_id)
    if prop_object and _is_generated_from(prop_object, boxes):
        return None
    if prop_object and _is_mesh_replaceable(prop_object):
        if len(boxes):
            _write_boxes(prop_object, boxes)
            return None
        if is_unchanged(prop_object, "object", compute_property_checksum(prop_object)) and not prop_object.children:
            bpy.data.batch_remove([prop_object, get_mesh_data(prop_object)])
            return None
    if len(boxes):
        add_props(context, rig, log_id, name, boxes)
        if prop_object and prop_object.is_editable:
            update_record(prop_object, log_id=None)
    return prop_object


def _find_prop_object(scene: bpy.types.Scene, rig: bpy.types.Object, log_id: str) -> bpy.types.Object | None:
    """The `log_id` of version 1, which recorded none, is ""."""
    candidates = (item for item in scene.objects if item.get(RIG_KEY) == rig and item.type == "MESH")
    return next((candidate for candidate in candidates if read_record(candidate).get("log_id", "") == log_id), None)


def _is_mesh_replaceable(prop_object: bpy.types.Object) -> bool:
    mesh = get_mesh_data(prop_object)
    return mesh.users == 1 and is_unchanged(prop_object, "mesh", compute_mesh_checksum(mesh))


def _is_generated_from(prop_object: bpy.types.Object, boxes: Array) -> bool:
    if record := read_record(prop_object):
        return record["boxes"] == _compute_box_checksum(boxes)
    coordinates = np.array([vertex.co for vertex in get_mesh_data(prop_object).vertices]).ravel()  # version 1
    return coordinates.size == boxes.size and np.allclose(coordinates, boxes.ravel(), atol=VERTEX_TOLERANCE_M)


def _compute_box_checksum(boxes: Array) -> int:
    return compute_checksum([np.round(boxes / VERTEX_TOLERANCE_M).astype(np.int64)])


def _write_boxes(prop_object: bpy.types.Object, boxes: Array) -> None:
    mesh, faces = get_mesh_data(prop_object), _BOX_FACES + BOX_VERTEX_COUNT * np.arange(len(boxes))[:, None, None]
    mesh.clear_geometry()
    mesh.from_pydata(boxes.reshape(-1, 3).tolist(), [], faces.reshape(-1, 4).tolist())
    update_record(prop_object, boxes=_compute_box_checksum(boxes), mesh=compute_mesh_checksum(mesh))

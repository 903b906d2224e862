"""CRC-32 checksums of Blender data. They are stored in .blend files, so their values must never change."""

import json
import zlib
from collections.abc import Iterable
from typing import Any

import bpy
import numpy as np

from ..accessors import get_animation_data
from ..animation.keyframes import HANDLE_ATTRIBUTES, MANUAL_HANDLE_TYPES, Keyframes, get_enum_value

RECORD_KEY = "piying_generated"  # the custom property in which `ownership.py` stores checksums
_MANUAL_HANDLE_VALUES = [get_enum_value("handle_left_type", identifier) for identifier in MANUAL_HANDLE_TYPES]
_SESSION_PROPERTIES = ("tag", "use_extra_user")


def compute_checksum(arrays: Iterable[Any]) -> int:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).tobytes(), checksum)
    return checksum


def compute_keyframe_checksum(keyframes: Keyframes) -> int:
    """Covers a result of `read_keyframes`, except the positions of automatic and vector handles."""
    manual_handles = {
        name: keyframes[name][np.isin(keyframes[f"{name}_type"], _MANUAL_HANDLE_VALUES)] for name in HANDLE_ATTRIBUTES
    }
    return compute_checksum((keyframes | manual_handles).values())


def compute_property_checksum(block: bpy.types.ID) -> int:
    """Covers the writable properties of `block`, its custom property names, and the sizes of its collections."""
    values: list[Any] = [sorted(set(block.keys()) - {RECORD_KEY}), bool(get_animation_data(block))]
    for definition in block.bl_rna.properties:
        if definition.is_runtime or definition.identifier in _SESSION_PROPERTIES:
            continue
        value = getattr(block, definition.identifier)
        if definition.type == "COLLECTION":
            values.append(len(value))
        elif definition.type == "POINTER":
            values.append(not definition.is_readonly and value is not None)
        elif not definition.is_readonly and definition.identifier != "dimensions":  # derived from the geometry
            values.append(np.array(value).tolist() if getattr(definition, "is_array", False) else value)
    return zlib.crc32(json.dumps(values, default=sorted).encode())


def compute_mesh_checksum(mesh: bpy.types.Mesh) -> int:
    """Covers the geometry, the attribute names, and whether `mesh` has shape keys or weights, or is in Edit Mode."""
    positions, corner_vertices = np.empty(3 * len(mesh.vertices), np.float32), np.empty(len(mesh.loops), np.int32)
    mesh.vertices.foreach_get("co", positions)
    mesh.loops.foreach_get("vertex_index", corner_vertices)
    face_settings = np.array([(face.material_index, face.use_smooth) for face in mesh.polygons], np.int32)
    attribute_names = sorted(attribute.name for attribute in mesh.attributes if not attribute.name.startswith("."))
    has_weights = any(vertex.groups for vertex in mesh.vertices)
    summary = np.array([len(mesh.edges), mesh.is_editmode, bool(mesh.shape_keys), has_weights], np.int32)
    return compute_checksum([positions, corner_vertices, face_settings, np.array(attribute_names), summary])

"""Meshes and materials for translucent parts.

A part only tints the light behind it, so a render has no noise. Each part has two sets of faces: sharp ones that follow
its outlines, and a larger blurred quad that exists only away from the screen. The screen distance crossfades them.
"""

from typing import Any, NamedTuple

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.puppet.settings import FADE_OUT_DISTANCE_M
from ....core.puppet.textures import PartTexture, encode_png
from .nodes import NodeTreeBuilder, create_material

# Distances from the screen.
BLUR_START_M, BLUR_END_M = 0.06, 0.8
FADE_START_M = 0.3
FADE_EXPONENT = 1.5
TEXTURE_GAMMA = 2.2
LAYER_SPACING_M = 0.0005
BLURRED_LAYER_OFFSET = 1 / 3  # in layers, so that a part's sharp and blurred faces are not coplanar
PACKED_PNG_COMPRESSION_LEVEL = 1  # the fastest
WHITE = (1, 1, 1, 1)
VIEWPORT_COLOR = (0.5, 0.12, 0.03)
# These names are stored in .blend files.
BLUR_MODIFIER_NAME = "Blur off the gauze"
_BLUR_NODE_GROUP_KEY = "piying_sheets"  # a custom property of the screen
_BLURRED_FACE_ATTRIBUTE = "blurred"


class MeshPart(NamedTuple):
    texture: PartTexture
    layer: float  # higher is nearer the audience
    bone_name: str = ""


class _Face(NamedTuple):
    vertices: Array  # [vertex_count, 3]
    uvs: Array  # [vertex_count, 2]
    material_index: int
    is_blurred: bool
    bone_name: str


def create_part_object(
    name: str, parts: list[MeshPart], screen: bpy.types.Object, rig: bpy.types.Object | None = None
) -> bpy.types.Object:
    """One unlinked mesh object with `parts` in its XZ plane. With `rig`, each part is bound rigidly to its bone."""
    mesh = bpy.data.meshes.new(name)
    material_indices: dict[str, int] = {}
    faces: list[_Face] = []
    for part in parts:
        blurred = part.texture.create_blurred_copy()
        quad = blurred.top_left + np.array([0, 1j * blurred.diagonal.imag, blurred.diagonal, blurred.diagonal.real])
        for texture, polygons, is_blurred in ((part.texture, part.texture.outlines, False), (blurred, [quad], True)):
            if texture.name not in material_indices:
                material_indices[texture.name] = len(material_indices)
                mesh.materials.append(_create_part_material(f"{name} {texture.name}", texture, screen, is_blurred))
            y = -(part.layer + is_blurred * BLURRED_LAYER_OFFSET) * LAYER_SPACING_M
            for polygon in polygons:
                vertices = np.c_[polygon.real, np.full(len(polygon), y), polygon.imag]
                uvs = _compute_uvs(polygon, texture)
                faces.append(_Face(vertices, uvs, material_indices[texture.name], is_blurred, part.bone_name))
    face_vertex_indices = _write_faces(mesh, faces)

    mesh_object = bpy.data.objects.new(name, mesh)
    if rig:
        vertex_groups = mesh_object.vertex_groups
        for face, vertex_indices in zip(faces, face_vertex_indices, strict=True):
            group = vertex_groups.get(face.bone_name) or vertex_groups.new(name=face.bone_name)
            group.add(vertex_indices, 1.0, "REPLACE")
        armature_modifier: Any = mesh_object.modifiers.new("Armature", "ARMATURE")
        armature_modifier.object = rig
    nodes_modifier: Any = mesh_object.modifiers.new(BLUR_MODIFIER_NAME, "NODES")
    nodes_modifier.node_group = _ensure_blur_node_group(screen)
    return mesh_object


def _compute_uvs(polygon: Array, texture: PartTexture) -> Array:
    offsets = polygon - texture.top_left
    return np.c_[offsets.real / texture.diagonal.real, 1 - offsets.imag / texture.diagonal.imag]


def _write_faces(mesh: Any, faces: list[_Face]) -> list[range]:
    """Fill the empty `mesh` with `faces`, which share no vertices. Return each face's vertex indices."""
    boundaries = np.cumsum([0, *(len(face.vertices) for face in faces)]).tolist()
    face_vertex_indices = list(map(range, boundaries, boundaries[1:]))
    mesh.from_pydata(np.concatenate([face.vertices for face in faces]).tolist(), [], face_vertex_indices)
    uvs = np.concatenate([face.uvs for face in faces]).astype(np.float32)
    mesh.uv_layers.new().uv.foreach_set("vector", uvs.ravel())
    mesh.polygons.foreach_set("material_index", [face.material_index for face in faces])
    blurred_attribute = mesh.attributes.new(_BLURRED_FACE_ATTRIBUTE, "BOOLEAN", "FACE")
    blurred_attribute.data.foreach_set("value", [face.is_blurred for face in faces])
    return face_vertex_indices


def _create_part_material(
    name: str, texture: PartTexture, screen: bpy.types.Object, is_blurred: bool
) -> bpy.types.Material:
    transmittance = texture.compute_transmittance()
    transmittance[..., 3] *= not is_blurred  # hides the blurred faces in Solid view
    png = encode_png(transmittance, PACKED_PNG_COMPRESSION_LEVEL)
    material, builder = create_material(name)
    material.surface_render_method, material.use_transparency_overlap = "BLENDED", True
    material.diffuse_color = (*VIEWPORT_COLOR, not is_blurred)
    screen_position = builder.add_node("ShaderNodeTexCoord", object=screen).outputs["Object"]
    screen_distance = builder.add_math("MULTIPLY", builder.extract_y(screen_position), -1)
    # The texture is linearized after filtering. In the other order, EEVEE's mipmaps wash out finely perforated areas.
    image = _create_packed_image(name, png, "Non-Color")
    image_node = builder.add_node("ShaderNodeTexImage", image=image, extension="EXTEND")
    # An exponent of 0 gives white, so the exponent also crossfades the sharp and the blurred faces.
    near_exponent, far_exponent = (0, TEXTURE_GAMMA) if is_blurred else (TEXTURE_GAMMA, 0)
    exponent = builder.add_map_range(screen_distance, BLUR_START_M, BLUR_END_M, near_exponent, far_exponent)
    tint = builder.add_node("ShaderNodeGamma", {0: image_node, 1: exponent})
    if is_blurred:
        linear_opacity = builder.add_map_range(screen_distance, FADE_START_M, FADE_OUT_DISTANCE_M, 1, 0)
        opacity = builder.add_math("POWER", linear_opacity, FADE_EXPONENT)
        tint = builder.add_node("ShaderNodeMixRGB", {0: opacity, 1: WHITE, 2: tint})
    else:
        solid_view_image = _create_packed_image(f"{name} solid", png, "sRGB")
        image_node = builder.add_node("ShaderNodeTexImage", image=solid_view_image, label="For Solid view")
    builder.add_node("ShaderNodeOutputMaterial", {0: builder.add_node("ShaderNodeBsdfTransparent", {0: tint})})
    builder.tree.nodes.active = image_node  # Solid view shows the active image node
    return material


def _create_packed_image(name: str, png: bytes, color_space: Any) -> bpy.types.Image:
    image = bpy.data.images.new(name, 1, 1, alpha=True)
    image.pack(data=png, data_len=len(png))
    image.source, image.colorspace_settings.name = "FILE", color_space
    image.alpha_mode = "CHANNEL_PACKED"  # the color is the transmittance; only Solid view uses the alpha
    return image


def _ensure_blur_node_group(screen: bpy.types.Object) -> bpy.types.NodeTree:
    """Geometry nodes that delete the blurred faces while the whole object is within BLUR_START_M of `screen`."""
    if existing_tree := screen.get(_BLUR_NODE_GROUP_KEY):
        return existing_tree
    tree: Any = bpy.data.node_groups.new(BLUR_MODIFIER_NAME, "GeometryNodeTree")
    screen[_BLUR_NODE_GROUP_KEY] = tree
    for socket_direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=socket_direction, socket_type="NodeSocketGeometry")
    builder = NodeTreeBuilder(tree)
    geometry = builder.add_node("NodeGroupInput")
    vertex_y = builder.extract_y(builder.add_node("GeometryNodeInputPosition"))
    min_y = builder.add_node("GeometryNodeAttributeStatistic", {0: geometry, "Attribute": vertex_y}).outputs["Min"]
    screen_info = builder.add_node("GeometryNodeObjectInfo", {0: screen}, transform_space="RELATIVE")
    max_distance = builder.add_math("SUBTRACT", builder.extract_y(screen_info.outputs["Location"]), min_y)
    is_on_screen = builder.add_math("LESS_THAN", max_distance, BLUR_START_M)
    is_blurred = builder.add_node("GeometryNodeInputNamedAttribute", {0: _BLURRED_FACE_ATTRIBUTE}, data_type="BOOLEAN")
    selection = builder.add_math("MULTIPLY", is_on_screen, is_blurred)
    remaining_geometry = builder.add_node("GeometryNodeDeleteGeometry", {0: geometry, 1: selection}, domain="FACE")
    builder.add_node("NodeGroupOutput", {0: remaining_geometry})
    return tree

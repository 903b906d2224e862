"""A skinned glTF avatar as a colored point cloud, which NumPy can pose and render in milliseconds."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ....core.arrays import Array, compute_norms, normalize_vectors
from ....core.motion import Skeleton
from ....core.motion import quaternions as quat
from ....core.motion.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES

_COMPONENT_DTYPES = {5120: np.int8, 5121: np.uint8, 5122: np.int16, 5123: np.uint16, 5125: np.uint32, 5126: np.float32}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_GLB_HEADER_BYTES, _CHUNK_HEADER_BYTES = 12, 8
_Y_UP_TO_Z_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
_RENDERED_NODE_NAMES = ("H_DDS_HighRes", "h_wig", "h_L_eye", "h_R_eye")  # the VALID library's body, hair and eyes


@dataclass(frozen=True, eq=False)
class Avatar:
    skeleton: Skeleton
    points: Array  # [point_count, 3], in the rest pose
    normals: Array  # [point_count, 3]
    colors: Array  # [point_count, 3], RGB from 0 to 255
    skin_weights: Array  # [point_count, BODY_JOINT_COUNT]

    def apply_pose(self, joint_positions: Array, joint_matrices: Array) -> tuple[Array, Array]:
        """Return the skinned points and normals for world positions [joint_count, 3] and rotation matrices."""
        translations = joint_positions - np.einsum("jab,jb->ja", joint_matrices, self.skeleton.rest)
        transforms = self.skin_weights @ np.c_[joint_matrices.reshape(-1, 9), translations].astype(np.float32)
        point_matrices, point_translations = transforms[:, :9].reshape(-1, 3, 3), transforms[:, 9:]
        points = np.einsum("pab,pb->pa", point_matrices, self.points) + point_translations
        return points, np.einsum("pab,pb->pa", point_matrices, self.normals)


class _Mesh(NamedTuple):
    triangles: Array  # [triangle_count, 3, attribute_count]: position, normal, UV and skin weights of each corner
    texture: Array  # BGR


class _GlbFile:
    """The subset of binary glTF that the VALID avatars use."""

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        json_start = _GLB_HEADER_BYTES + _CHUNK_HEADER_BYTES
        json_stop = json_start + struct.unpack_from("<I", content, _GLB_HEADER_BYTES)[0]
        self._document = json.loads(content[json_start:json_stop])
        self._buffer = content[json_stop + _CHUNK_HEADER_BYTES :]
        self.nodes = self._document["nodes"]
        self._parents = {child: index for index, node in enumerate(self.nodes) for child in node.get("children", [])}

    def compute_world_matrix(self, node_index: int) -> Array:
        """Return the node's transform [4, 4], with Z up."""
        node, matrix = self.nodes[node_index], np.eye(4)
        matrix[:3, :3] = quat.to_matrix(np.array(node.get("rotation", (0, 0, 0, 1)))) * node.get("scale", 1)
        matrix[:3, 3] = node.get("translation", 0)
        if node_index in self._parents:
            return self.compute_world_matrix(self._parents[node_index]) @ matrix
        return _Y_UP_TO_Z_UP @ matrix

    def read_mesh(self, node: dict[str, Any]) -> _Mesh:
        """Read the mesh of `node` in its rest pose, with skin weights for the standard body joints."""
        primitive = self._document["meshes"][node["mesh"]]["primitives"][0]
        skin = self._document["skins"][node["skin"]]
        attributes = {name: self._read_accessor(index) for name, index in primitive["attributes"].items()}
        inverse_bind_matrices = self._read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).swapaxes(1, 2)
        joint_matrices = (
            np.array([self.compute_world_matrix(index) for index in skin["joints"]]) @ inverse_bind_matrices
        )
        weights = attributes["WEIGHTS_0"] / attributes["WEIGHTS_0"].sum(axis=1, keepdims=True)
        transforms = np.einsum("vk,vkab->vab", weights, joint_matrices[attributes["JOINTS_0"], :3])
        positions = np.einsum("vab,vb->va", transforms[..., :3], attributes["POSITION"]) + transforms[..., 3]
        normals = normalize_vectors(np.einsum("vab,vb->va", transforms[..., :3], attributes["NORMAL"]))
        one_hot_body_joints = np.eye(BODY_JOINT_COUNT)[[self._find_body_joint(index) for index in skin["joints"]]]
        body_weights = np.einsum("vk,vkj->vj", weights, one_hot_body_joints[attributes["JOINTS_0"]])
        vertices = np.c_[positions, normals, attributes["TEXCOORD_0"], body_weights].astype(np.float32)
        vertex_indices = self._read_accessor(primitive["indices"]).reshape(-1, 3)
        return _Mesh(vertices[vertex_indices], self._read_base_color_texture(primitive["material"]))

    def _find_body_joint(self, node_index: int) -> int:
        """Return the standard body joint of the node or of its nearest ancestor that has one; by default, the hips."""
        joint_index = JOINT.get(self.nodes[node_index]["name"], BODY_JOINT_COUNT)
        if joint_index < BODY_JOINT_COUNT:
            return joint_index
        return self._find_body_joint(self._parents[node_index]) if node_index in self._parents else JOINT["Hips"]

    def _read_accessor(self, accessor_index: int) -> Array:
        accessor = self._document["accessors"][accessor_index]
        view = self._document["bufferViews"][accessor["bufferView"]]
        dtype = np.dtype(_COMPONENT_DTYPES[accessor["componentType"]])
        component_count = _COMPONENT_COUNTS[accessor["type"]]
        offset = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        strides = view.get("byteStride", component_count * dtype.itemsize), dtype.itemsize
        return np.ndarray((accessor["count"], component_count), dtype, self._buffer, offset, strides)

    def _read_base_color_texture(self, material_index: int) -> Array:
        material = self._document["materials"][material_index]
        texture = self._document["textures"][material["pbrMetallicRoughness"]["baseColorTexture"]["index"]]
        image = self._document["images"][texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]]
        view = self._document["bufferViews"][image["bufferView"]]
        encoded_image = np.frombuffer(self._buffer, np.uint8, view["byteLength"], view.get("byteOffset", 0))
        return cv2.imdecode(encoded_image, cv2.IMREAD_COLOR)


def load_avatar(path: Path, point_count: int) -> Avatar:
    """Sample about `point_count` points uniformly over the surface of the avatar in a .glb file."""
    glb = _GlbFile(path)
    meshes = [glb.read_mesh(node) for node in glb.nodes if node["name"] in _RENDERED_NODE_NAMES]
    node_indices = {node["name"]: index for index, node in enumerate(glb.nodes)}
    joints = np.array([glb.compute_world_matrix(node_indices[name])[:3, 3] for name in JOINT_NAMES[:BODY_JOINT_COUNT]])
    standard_skeleton = Skeleton.create_standard()
    skeleton = Skeleton(joints, joints + standard_skeleton.tips - standard_skeleton.rest)
    return Avatar(skeleton, *_sample_surfaces(meshes, point_count))


def _sample_surfaces(meshes: list[_Mesh], point_count: int) -> list[Array]:
    """Return the points, normals, colors and skin weights."""
    mesh_edges = [mesh.triangles[:, 1:, :3] - mesh.triangles[:, :1, :3] for mesh in meshes]
    mesh_areas = [compute_norms(np.cross(edges[:, 0], edges[:, 1])).astype(float) for edges in mesh_edges]  # doubled
    area_per_point = sum(areas.sum() for areas in mesh_areas) / point_count
    rng, point_clouds = np.random.default_rng(0), []
    for (triangles, texture), areas in zip(meshes, mesh_areas, strict=True):
        triangle_indices = np.searchsorted(areas.cumsum(), np.arange(0, areas.sum() - area_per_point, area_per_point))
        barycentric_weights = rng.dirichlet(np.ones(3), len(triangle_indices)).astype(np.float32)
        attributes = np.einsum("pc,pcd->pd", barycentric_weights, triangles[triangle_indices])
        points, normals, uvs, skin_weights = np.split(attributes, [3, 6, 8], axis=1)
        columns, rows = (uvs % 1 * (np.array(texture.shape[1::-1]) - 1)).astype(int).T
        point_clouds.append((points, normalize_vectors(normals), texture[rows, columns, ::-1], skin_weights))
    return [np.concatenate(arrays) for arrays in zip(*point_clouds, strict=True)]

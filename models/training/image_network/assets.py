"""Decoding of the packed avatars and panoramas in `synthetic/` of the data directory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

POSITION_STEP_M = 0.0005
UV_STEP_PX = 0.25
HAIR_START_PX = 512  # the texture atlas holds the hair from this column on


@dataclass(frozen=True)
class Avatars:
    """Skinned meshes in the T-pose, zero-padded to the largest vertex count and face count."""

    joint_names: list[str]
    parent_indices: list[int]
    joint_positions: np.ndarray  # [avatars, joints, 3], meters
    vertices: np.ndarray  # [avatars, vertices, 16]: position, normal, uv, 4 joint indices, 4 joint weights
    faces: np.ndarray  # [avatars, faces, 3], int32
    textures: np.ndarray  # [avatars, 512, 640, 4], uint8: RGB, and local contrast with 128 as neutral
    skin_colors: np.ndarray  # [avatars, 3], 0 to 1


def load_avatars(path: Path) -> Avatars:
    with np.load(path) as archive:
        joint_names = archive["names"].tolist()
        indices = range(int(archive["count"]))
        joint_positions = np.stack([archive[f"{index}/rest"] for index in indices])
        meshes = [_decode_mesh(archive, index) for index in indices]
        textures = np.stack([_decode_texture(archive[f"{index}/texture"]) for index in indices])
        parent_indices = archive["parents"].tolist()
    vertices, faces = (_stack_padded(arrays) for arrays in zip(*meshes, strict=True))
    head_positions = joint_positions[:, joint_names.index("Head")]
    skin_colors = np.array(list(map(_measure_skin_color, vertices, textures, head_positions)), np.float32)
    return Avatars(joint_names, parent_indices, joint_positions, vertices, faces, textures, skin_colors)


def load_panoramas(path: Path) -> np.ndarray:
    """[panoramas, 320, 1024, 4], uint8 RGBA."""
    with np.load(path) as archive:
        images = [cv2.imdecode(archive[name], cv2.IMREAD_COLOR) for name in archive.files]
    return np.stack([cv2.cvtColor(image, cv2.COLOR_BGR2RGBA) for image in images])


def _decode_mesh(archive: Mapping[str, np.ndarray], index: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of one avatar. Positions, uvs and faces are stored as integer differences."""
    positions, uvs, faces = (np.cumsum(archive[f"{index}/{key}"].T, 0, np.int64) for key in ("xyz", "uv", "faces"))
    weights = archive[f"{index}/weights"].T.astype(float)
    columns = (
        positions * POSITION_STEP_M,
        _compute_vertex_normals(positions, faces),
        uvs * UV_STEP_PX,
        archive[f"{index}/joints"].T,
        weights / weights.sum(axis=1, keepdims=True),
    )
    return np.hstack(columns).astype(np.float32), faces.astype(np.int32)


def _compute_vertex_normals(positions: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Area-weighted normals. Vertices at equal integer `positions` share one, so uv seams stay smooth."""
    keys = np.ravel_multi_index(tuple((positions - positions.min(axis=0)).T), tuple(np.ptp(positions, axis=0) + 1))
    groups = np.unique(keys, return_inverse=True)[1]
    first, second, third = positions[faces.T]
    face_normals = np.cross(second - first, third - first).repeat(3, axis=0)
    sums = np.stack([np.bincount(groups[faces].ravel(), axis, len(positions)) for axis in face_normals.T], axis=1)
    return sums[groups] / (np.linalg.norm(sums[groups], axis=1, keepdims=True) + 1e-9)


def _decode_texture(encoded: np.ndarray) -> np.ndarray:
    """The contrast channel keeps the seams and folds of a garment when the renderer replaces its color."""
    rgb = cv2.cvtColor(cv2.imdecode(encoded, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    brightness = rgb.mean(axis=2, dtype=np.float32) + 8
    contrast = np.clip(brightness / cv2.blur(brightness, (15, 15)), 0.5, 1.5)
    return np.dstack([rgb, (128 * contrast).astype(np.uint8)])


def _measure_skin_color(vertices: np.ndarray, texture: np.ndarray, head_position: np.ndarray) -> np.ndarray:
    """The median color of the lower face."""
    _, backward, upward = (vertices[:, :3] - head_position).T
    columns, rows = vertices[:, 6:8].astype(int).T
    is_face = (backward < -0.05) & (upward > -0.03) & (upward < 0.07) & (columns < HAIR_START_PX)
    return np.median(texture[rows[is_face], columns[is_face], :3], axis=0) / 255


def _stack_padded(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    row_count = max(map(len, arrays))
    return np.stack([np.pad(array, ((0, row_count - len(array)), (0, 0))) for array in arrays])

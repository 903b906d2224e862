"""The mapping network: a self-organising map with a linear output, from 2.5D pose features to pose offsets."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..files import MODEL_DIRECTORY
from ..format_version import check_format_version
from ..som import SelfOrganizingMap, train_som
from .sketch import MAX_DEPTH, ProjectedMotion

FORMAT_VERSION = 1
MODEL_PATH = MODEL_DIRECTORY / "puppet_map.npz"
DEPTH_WEIGHT = 0.25  # depth is less discriminative than the angles
KERNEL_WIDTH_SCALE = 0.6  # a narrower kernel separates rare poses, such as a bow, from their neighbours
RIDGE_PENALTY = 1.0  # shrinks each unit's output as much as one training frame with a zero target


def compute_pose_features(projected_motion: ProjectedMotion) -> Array:
    """[frame_count, 37]: 12 cosines and 12 sines of the bone angles, 12 depths, and the stride weight.

    The column order is stored data, in `PoseCorrection.pose_features`.
    """
    angles = projected_motion.bone_angles
    depths = projected_motion.bone_depths * DEPTH_WEIGHT / MAX_DEPTH
    return np.c_[np.cos(angles), np.sin(angles), depths, projected_motion.stride_weight]


@dataclass(frozen=True, eq=False)
class MappingNetwork:
    som: SelfOrganizingMap
    outputs: Array  # [unit_count, len(POSE_CHANNELS)], radians: each unit's offset to the base pose

    def __call__(self, pose_features: Array) -> Array:
        return self.som.compute_activations(pose_features) @ self.outputs

    def save(self, path: Path) -> None:
        np.savez_compressed(
            path, version=FORMAT_VERSION, units=self.som.units, width=self.som.width, outputs=self.outputs
        )


def train_mapping_network(pose_features: Array, target_offsets: Array, grid_shape: tuple[int, int]) -> MappingNetwork:
    """Train the map on `pose_features`, then fit its outputs to `target_offsets` by ridge regression."""
    som = train_som(pose_features, grid_shape)
    som = SelfOrganizingMap(som.units, som.width * KERNEL_WIDTH_SCALE)
    activations = som.compute_activations(pose_features)
    normal_matrix = activations.T @ activations + RIDGE_PENALTY * np.eye(len(som.units))
    outputs = np.linalg.solve(normal_matrix, activations.T @ target_offsets)
    return MappingNetwork(som, outputs.astype(np.float32))


@cache
def load_mapping_network() -> MappingNetwork:
    arrays = np.load(MODEL_PATH)
    check_format_version(int(arrays["version"]), FORMAT_VERSION, MODEL_PATH.name)
    return MappingNetwork(SelfOrganizingMap(arrays["units"], float(arrays["width"])), arrays["outputs"])

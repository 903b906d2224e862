"""The artist's pose corrections, interpolated over pose features with Gaussian radial basis functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..som import SelfOrganizingMap

CORRECTION_KERNEL_WIDTH = 0.13  # RMS feature distance; halves the weight when every bone differs by 15 degrees
DUPLICATE_POSE_THRESHOLD = 0.35  # in kernel widths: a new correction replaces any that is this close


@dataclass(frozen=True)
class PoseCorrection:
    """Rotation offsets that apply in full at `pose_features`, and decay with the distance from it."""

    pose_features: list[float]  # [37], from `compute_pose_features`
    rotation_offsets: list[float]  # [part_count], radians

    def to_dict(self) -> dict[str, list[float]]:
        """Serialize with the keys of format version 1."""
        return {"pose": self.pose_features, "turns": self.rotation_offsets}

    @classmethod
    def from_dict(cls, record: Mapping[str, list[float]]) -> Self:
        return cls(pose_features=record["pose"], rotation_offsets=record["turns"])


def add_pose_correction(corrections: list[PoseCorrection], new_correction: PoseCorrection) -> list[PoseCorrection]:
    """A new list with `new_correction`, and without the `corrections` at nearly the same pose."""

    def is_distinct(correction: PoseCorrection) -> bool:
        distance = np.sqrt(np.mean(np.subtract(correction.pose_features, new_correction.pose_features) ** 2))
        return bool(distance > DUPLICATE_POSE_THRESHOLD * CORRECTION_KERNEL_WIDTH)

    return [*filter(is_distinct, corrections), new_correction]


def compute_pose_offsets(corrections: list[PoseCorrection], pose_features: Array) -> Array | float:
    """[frame_count, part_count], radians: exact at each correction's pose, and 0 far from all of them."""
    if not corrections:
        return 0.0
    centers = np.array([correction.pose_features for correction in corrections])
    som = SelfOrganizingMap(centers, CORRECTION_KERNEL_WIDTH)

    def evaluate_kernels(features: Array) -> Array:
        return np.exp(-som.compute_distances(features) / (2 * som.width**2))

    rotation_offsets = np.array([correction.rotation_offsets for correction in corrections])
    return evaluate_kernels(pose_features) @ np.linalg.solve(evaluate_kernels(centers), rotation_offsets)

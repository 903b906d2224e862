"""A flat figure: a tree of rigid parts that rotate about pivots.

A point is a complex number x + iy, in metres. The figure faces +x, with its soles at y = 0 and its waist at x = 0.
Angles are in radians, counterclockwise: a positive angle swings a hanging limb forward, and tilts an upright part back.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Array

SIDES = ("L", "R")  # the actor's; a figure that faces right has its right side toward the audience
STANDARD_PART_PARENTS = {"chest": "", "head": "chest", "abdomen": "chest", "headdress": "head"} | {
    f"{part_type}.{side}": parent_template.format(side)
    for side in SIDES
    for part_type, parent_template in (
        ("upper_arm", "chest"),
        ("forearm", "upper_arm.{}"),
        ("hand", "forearm.{}"),
        ("leg", "abdomen"),
        ("shin", "leg.{}"),
    )
}
OPTIONAL_PART_TYPES = ("headdress", "hand", "shin")


def get_part_type(part_name: str) -> str:
    """`part_name` without its side suffix."""
    return part_name.partition(".")[0]


@dataclass(frozen=True)
class Part:
    """One rigid part. Its points are in the rest pose, which is the pose in which the figure was drawn."""

    name: str
    parent_index: int  # less than the part's own index; -1 for the chest
    pivot: complex
    tip: complex  # the distal end: the next joint, the fingertips or the sole
    hull: tuple[complex, ...]  # the convex hull of the outline
    rotation_limits: tuple[float, float] | None = None  # relative to the parent, from the rest pose
    slide_limits: tuple[float, float] = (0, 0)  # metres up the chest; nonzero only for the abdomen
    layer: float = 0  # higher is nearer the audience
    default_rotation: float = 0  # in a new puppet

    @property
    def rest_angle(self) -> float:
        """The angle from straight down to the line from `pivot` to `tip`."""
        return float(np.angle((self.tip - self.pivot) * 1j))

    def to_dict(self) -> dict[str, Any]:
        """Serialize with the keys of format version 1. Points are strings, since JSON has no complex numbers."""
        return {
            "name": self.name,
            "parent": self.parent_index,
            "pivot": str(self.pivot),
            "tip": str(self.tip),
            "hull": list(map(str, self.hull)),
            "limits": self.rotation_limits,
            "slide": self.slide_limits,
            "layer": self.layer,
            "pose": self.default_rotation,
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            name=record["name"],
            parent_index=record["parent"],
            pivot=complex(record["pivot"]),
            tip=complex(record["tip"]),
            hull=tuple(map(complex, record["hull"])),
            rotation_limits=record["limits"] and tuple(record["limits"]),
            slide_limits=tuple(record["slide"]),
            layer=record["layer"],
            default_rotation=record["pose"],
        )


@dataclass(frozen=True)
class Figure:
    """Part rotations are relative to the parent, and world angles to the screen. Both are 0 in the rest pose."""

    name: str
    flip_duration_s: float  # of a change of facing
    parts: tuple[Part, ...]  # the chest first

    @cached_property
    def part_indices(self) -> dict[str, int]:
        return {part.name: index for index, part in enumerate(self.parts)}

    def __getitem__(self, part_name: str) -> Part:
        return self.parts[self.part_indices[part_name]]

    def get_foot(self, side: str) -> Part:
        """The part that ends in the sole: the shin, or the leg of a figure without knees."""
        return self[f"shin.{side}" if f"shin.{side}" in self.part_indices else f"leg.{side}"]

    @property
    def leg_length(self) -> float:
        """The mean distance from hip to sole, in metres."""
        return sum(abs(self.get_foot(side).tip - self[f"leg.{side}"].pivot) for side in SIDES) / 2

    @cached_property
    def _ancestor_matrix(self) -> Array:
        """[part_count, part_count]: element (i, j) is 1 if part i is part j or one of its ancestors, else 0."""
        matrix = np.eye(len(self.parts))
        for index, part in enumerate(self.parts[1:], 1):
            matrix[:, index] += matrix[:, part.parent_index]
        return matrix

    def to_world_angles(self, part_rotations: Array) -> Array:
        """[..., part_count]: accumulate `part_rotations` down the hierarchy."""
        return part_rotations @ self._ancestor_matrix

    def to_part_rotations(self, world_angles: Array) -> Array:
        """The inverse of `to_world_angles`."""
        part_rotations = world_angles.copy()
        part_rotations[..., 1:] -= world_angles[..., [part.parent_index for part in self.parts[1:]]]
        return part_rotations

    def clamp_rotations(self, part_rotations: Array) -> Array:
        limits = np.array([part.rotation_limits or (-np.inf, np.inf) for part in self.parts])
        return part_rotations.clip(*limits.T)

    def compute_pivot_positions(self, part_rotations: Array, waist_slide: Array) -> Array:
        """[frame_count, part_count]: forward kinematics, with the origin at the waist point of the chest."""
        world_rotations = np.exp(1j * self.to_world_angles(part_rotations))
        parent_indices = [max(part.parent_index, 0) for part in self.parts]
        rest_pivots = np.array([part.pivot for part in self.parts])
        rest_offsets = rest_pivots - rest_pivots[parent_indices]
        rest_offsets[0] = rest_pivots[0] - self["abdomen"].pivot
        is_abdomen = np.arange(len(self.parts)) == self.part_indices["abdomen"]
        local_offsets = rest_offsets + 1j * waist_slide[:, None] * is_abdomen
        return (local_offsets * world_rotations[:, parent_indices]) @ self._ancestor_matrix

    def transform_points(
        self, part_rotations: Array, waist_slide: Array, points_by_part: Mapping[str, tuple[complex, ...]]
    ) -> Array:
        """[frame_count, point_count]: the posed rest points, with the origin of `compute_pivot_positions`."""
        indices = [self.part_indices[name] for name, points in points_by_part.items() for _ in points]
        offsets = np.array([point - self[name].pivot for name, points in points_by_part.items() for point in points])
        pivot_positions = self.compute_pivot_positions(part_rotations, waist_slide)
        world_rotations = np.exp(1j * self.to_world_angles(part_rotations))
        return pivot_positions[:, indices] + offsets * world_rotations[:, indices]

    def to_json(self) -> str:
        """Serialize with the keys of format version 1."""
        part_records = [part.to_dict() for part in self.parts]
        return json.dumps({"name": self.name, "turn_seconds": self.flip_duration_s, "parts": part_records})

    @classmethod
    def from_json(cls, text: str) -> Self:
        record = json.loads(text)
        return cls(record["name"], record["turn_seconds"], tuple(map(Part.from_dict, record["parts"])))

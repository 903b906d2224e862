"""The mannequin mesh of a skeleton: one rigid, tapered capsule for each bone."""

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors
from .skeleton import SIDES, STANDARD_HEIGHT_M, Skeleton

RING_COUNT = 10
RING_VERTEX_COUNT = 12
# Half-width and half-depth in meters at the standard height, and the ratio of the thickness at the tip to the head.
_PART_DIMENSIONS = {
    "Hips": (0.155, 0.105, 0.85),
    "Spine": (0.125, 0.088, 1.0),
    "Spine1": (0.132, 0.095, 1.15),
    "Spine2": (0.15, 0.112, 1.0),
    "Neck": (0.046, 0.046, 0.9),
    "Head": (0.066, 0.085, 1.25),
    "Shoulder": (0.04, 0.04, 1.3),
    "Arm": (0.05, 0.05, 0.72),
    "ForeArm": (0.041, 0.041, 0.62),
    "Hand": (0.036, 0.017, 1.25),
    "UpLeg": (0.085, 0.088, 0.62),
    "Leg": (0.06, 0.062, 0.58),
    "Foot": (0.04, 0.046, 0.75),
    "ToeBase": (0.042, 0.022, 0.9),
}
_FINGER_DIMENSIONS = (0.0095, 0.0095, 0.9)
# The distances by which a part extends beyond its bone's head and tip.
_OVERHANGS_M = {"Hips": (0.14, 0.04), "Spine2": (0.07, 0.005), "Head": (0.05, 0.0), "Foot": (0.07, 0.03)}
_DEFAULT_OVERHANG_FRACTION = 0.6  # of the half-depth
_FINGERLESS_HAND_EXTENSION_M = 0.07
_HEEL_OFFSET_M = np.array([0, 0.01, -0.035])  # from the ankle to the head of the foot part, so that the sole is level
_MIN_LATERAL_COSINE = 0.6  # between a bone and the X axis: above it, X cannot be the part's width axis


def build_mannequin_mesh(skeleton: Skeleton) -> tuple[Array, Array]:
    """Return rest vertices [joint_count, RING_COUNT * RING_VERTEX_COUNT, 3], and quads [n, 4] of flat indices."""
    parts = [_build_part_vertices(skeleton, joint) for joint in range(len(skeleton.names))]
    indices = np.arange(len(parts) * RING_COUNT * RING_VERTEX_COUNT).reshape(-1, RING_COUNT, RING_VERTEX_COUNT)
    next_indices = np.roll(indices, -1, axis=2)
    quads = np.stack([indices[:, :-1], next_indices[:, :-1], next_indices[:, 1:], indices[:, 1:]], axis=-1)
    return np.array(parts), quads.reshape(-1, 4)


def _build_part_vertices(skeleton: Skeleton, joint: int) -> Array:
    """[RING_COUNT * RING_VERTEX_COUNT, 3]: elliptical rings along the bone, with a superelliptic profile."""
    scale, name = skeleton.height / STANDARD_HEIGHT_M, skeleton.names[joint]
    part_type = name.removeprefix(SIDES[0]).removeprefix(SIDES[1])
    half_width, half_depth, taper = _PART_DIMENSIONS.get(part_type, _FINGER_DIMENSIONS)
    default_overhang = _DEFAULT_OVERHANG_FRACTION * half_depth
    head_overhang, tip_overhang = _OVERHANGS_M.get(part_type, (default_overhang, default_overhang))
    if part_type == "Hand" and f"{name}Index1" not in skeleton.names:
        tip_overhang += _FINGERLESS_HAND_EXTENSION_M
    head = skeleton.rest[joint] + _HEEL_OFFSET_M * scale * (part_type == "Foot")
    bone = skeleton.tips[joint] - head

    axis = normalize_vectors(bone)
    is_lateral = abs(axis[0]) > _MIN_LATERAL_COSINE
    width_axis = normalize_vectors(np.cross(axis, (0, 0, 1))) if is_lateral else np.array([1.0, 0, 0])
    angles = np.linspace(0, 2 * np.pi, RING_VERTEX_COUNT, endpoint=False)[:, None]
    ring = half_width * np.cos(angles) * width_axis + half_depth * np.sin(angles) * np.cross(axis, width_axis)

    fractions = (1 - np.cos(np.linspace(0, np.pi, RING_COUNT)))[:, None, None] / 2  # denser near both ends
    ring_scales = np.abs(1 - np.abs(2 * fractions - 1) ** 3) ** 0.5 * (1 + (taper - 1) * fractions) * scale
    part_length = compute_norms(bone) + (head_overhang + tip_overhang) * scale
    ring_centers = head + axis * (fractions * part_length - head_overhang * scale)
    return (ring_centers + ring_scales * ring).reshape(-1, 3)

"""Random bodies: an avatar with random proportions in a perturbed library pose, on or above the floor."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .assets import Avatars
from .keypoints import BODY_JOINTS, JOINT_INDEX, KEYPOINTS, SIDES, get_joint_pairs
from .pose_library import PoseLibrary
from .tensor_math import (
    convert_to_matrices,
    make_vector,
    multiply_matrices,
    pack_affine,
    sample_log_normal,
    sample_mask,
    sample_uniform,
    transform_vectors,
)

# Joint groups that take their rotations from a second pose, with the probability of each.
_MIXED_GROUPS = (
    *(([JOINT_INDEX[side + name] for name in ("Shoulder", "Arm", "ForeArm", "Hand")], 0.13) for side in SIDES),
    (get_joint_pairs("UpLeg", "Leg", "Foot"), 0.08),
    ([JOINT_INDEX[name] for name in ("Spine", "Spine1", "Spine2", "Neck", "Head")], 0.08),
)
# Standard deviations about X, Y and Z in radians: for every pose, and in addition for a fifth of them.
_ROTATION_NOISE = {
    "Neck": ((0.08, 0.05, 0.12), (0.12, 0.1, 0.15)),
    "Head": ((0.08, 0.05, 0.12), (0.12, 0.1, 0.15)),
    "Arm": ((0.04, 0.04, 0.04), (0.35, 0.35, 0.35)),
    "ForeArm": ((0.15, 0.02, 0.05), (0, 0, 0.1)),
    "Hand": ((0.45, 0.2, 0.1), (0, 0.2, 0)),
    "UpLeg": ((0.03, 0.02, 0.04), (0.3, 0.2, 0.25)),
    "Leg": ((0.04, 0.01, 0.03), (0.05, 0, 0)),
    "Foot": ((0.1, 0.05, 0.08), (0.15, 0.1, 0.15)),
}
_DEFAULT_ROTATION_NOISE = ((0.025, 0.02, 0.02), (0.12, 0.1, 0.12))
# Per limb joint: the axis of its bone, and the median length factor that gives the avatars average proportions.
_LIMB_LENGTHS = {"Arm": (0, 1.12), "ForeArm": (0, 1.06), "UpLeg": (2, 1.05), "Leg": (2, 1.0)}
KEYPOINT_CLEARANCE_M = 0.04  # of the lowest keypoint above the floor


class Bodies(NamedTuple):
    avatar_indices: Tensor  # [count]
    skinning_matrices: Tensor  # [count, joints, 3, 4]: from the T-pose to the world
    keypoints: Tensor  # [count, keypoints, 3], meters, world
    keypoint_rotations: Tensor  # [count, keypoints, 3, 3]: the world rotation of each keypoint's joint


class BodySampler:
    """Construct it and call it with the same default device."""

    def __init__(self, avatars: Avatars, library: PoseLibrary) -> None:
        self._parent_indices = avatars.parent_indices
        self._rest_positions = torch.tensor(avatars.joint_positions)
        self._poses = torch.tensor(library.rotation_vectors)
        self._pose_probabilities = torch.tensor(library.probabilities)
        self._keypoint_joints = [avatars.joint_names.index(keypoint.joint) for keypoint in KEYPOINTS]
        self._keypoint_offsets = torch.tensor([keypoint.offset_m for keypoint in KEYPOINTS])
        base_names = [name.removeprefix("Left").removeprefix("Right") for name in BODY_JOINTS]
        self._rotation_noise = torch.tensor([_ROTATION_NOISE.get(n, _DEFAULT_ROTATION_NOISE) for n in base_names])

    def sample_bodies(self, count: int) -> Bodies:
        avatar_indices = torch.randint(len(self._rest_positions), (count,))
        rest_positions = self._rest_positions[avatar_indices]
        local_rotations = torch.cat([self._sample_body_rotations(count), _sample_finger_rotations(count)], dim=1)
        scales = _sample_bone_scales(count, len(self._parent_indices))
        rotations, positions = local_rotations.clone(), torch.zeros_like(rest_positions)
        for joint, parent in enumerate(self._parent_indices[1:], start=1):
            offsets = (rest_positions[:, joint] - rest_positions[:, parent]) * scales[:, parent]
            positions[:, joint] = positions[:, parent] + transform_vectors(rotations[:, parent], offsets)
            rotations[:, joint] = multiply_matrices(rotations[:, parent], local_rotations[:, joint])
        keypoint_rotations = rotations[:, self._keypoint_joints]
        keypoints = positions[:, self._keypoint_joints] + transform_vectors(keypoint_rotations, self._keypoint_offsets)
        heights = KEYPOINT_CLEARANCE_M + sample_uniform(0, 1.2, count) * sample_mask(0.2, count)
        translations = (heights - keypoints[..., 2].amin(1))[:, None, None] * make_vector(0, 0, 1)
        matrices = pack_affine(rotations * scales.unsqueeze(-2), rest_positions, positions + translations)
        return Bodies(avatar_indices, matrices, keypoints + translations, keypoint_rotations)

    def _sample_body_rotations(self, count: int) -> Tensor:
        indices = torch.multinomial(self._pose_probabilities, 2 * count, replacement=True)
        poses, donor_poses = self._poses[indices].chunk(2)
        for joints, probability in _MIXED_GROUPS:
            poses[:, joints] = donor_poses[:, joints].where(sample_mask(probability, count, 1, 1), poses[:, joints])
        sigmas = self._rotation_noise[:, 0] + self._rotation_noise[:, 1] * sample_mask(0.2, count, 1, 1)
        noise = convert_to_matrices(sigmas * torch.randn(sigmas.shape))
        rotations = multiply_matrices(convert_to_matrices(poses), noise)
        tilts = torch.randn(count, 3) * make_vector(1.2, 0.8, 0) * sample_mask(0.05, count, 1)
        headings = sample_uniform(-math.pi, math.pi, count, 1) * make_vector(0, 0, 1)
        for rotation_vectors in (tilts, headings):
            rotations[:, 0] = multiply_matrices(convert_to_matrices(rotation_vectors), rotations[:, 0])
        return rotations


def _sample_finger_rotations(count: int) -> Tensor:
    """[count, 30, 3, 3]: from flat hands to fists, ordered by side, finger (thumb first) and phalanx."""
    curls = sample_uniform(-0.1, 1.5, count, 2, 1) + 0.12 * torch.randn(count, 2, 5)
    angles = curls.clamp(0, 1.4) * make_vector(0.3, 1, 1, 1, 1) * make_vector(1, -1)[:, None]
    return convert_to_matrices(angles.flatten(1).repeat_interleave(3, dim=1)[..., None] * make_vector(0, 1, 0))


def _sample_bone_scales(count: int, joint_count: int) -> Tensor:
    """[count, joints, 3], along the axes of the T-pose."""
    scales = torch.ones(count, joint_count, 3)
    girths = 1.02 * sample_log_normal(0.11, count, 1, 1)
    trunk_scales = girths ** make_vector(0.7, 1.3, 0) * sample_log_normal(0.05, count, 1, 3)
    scales[:, : JOINT_INDEX["Neck"]] = trunk_scales
    scales[:, JOINT_INDEX["Head"]] = sample_log_normal(0.05, count, 1)
    for name, (axis, median_length) in _LIMB_LENGTHS.items():
        limb_scales = (girths * sample_log_normal(0.08, count, 1, 1)).repeat(1, 1, 3)
        limb_scales[..., axis] = median_length * sample_log_normal(0.04, count, 1)
        scales[:, get_joint_pairs(name)] = limb_scales
    return scales

"""Aim the bones of a trunk that has fewer bones than the standard skeleton."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from ..arrays import Array, compute_norms
from ..motion import Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.humanoid.geometry import aim_rotation
from ..motion.skeleton import JOINT, JOINT_PARENTS, get_joint_pair

HIPS, NECK, HEAD = JOINT["Hips"], JOINT["Neck"], JOINT["Head"]
MIN_CHORD_LEGS = 0.01  # a shorter chord, in leg lengths, has no reliable direction
MIN_HEIGHT_DIFFERENCE = 1e-9  # prevents division by zero where joints coincide


def aim_trunk_bones(motion: Motion, skeleton: Skeleton, mapped_joints: Collection[int]) -> Array:
    """World rotations [frames, HEAD, 4] of the joints below the head, for a rig that has only `mapped_joints`.

    Each spine bone keeps its twist, and points along the chord of the source's spine between the same relative heights.
    """
    rotations = motion.world_rotations[:, :HEAD].copy()
    if all(joint in mapped_joints for joint in range(HEAD)):
        return rotations
    top_joint = NECK if NECK in mapped_joints else HEAD
    chain = [joint for joint in range(HIPS + 1, top_joint) if joint in mapped_joints] or [HIPS]
    source_heights = _compute_relative_heights(motion.skeleton, top_joint)
    target_heights = _compute_relative_heights(skeleton, top_joint)
    for joint, next_joint in pairwise([*chain, top_joint]):
        overlaps = np.diff(source_heights.clip(target_heights[joint], target_heights[next_joint]))
        weights = overlaps / np.maximum(np.diff(source_heights), MIN_HEIGHT_DIFFERENCE)
        offsets = motion.skeleton.offsets[1 : top_joint + 1] * weights[:, None]
        if compute_norms(rest_chord := offsets.sum(axis=0)) > MIN_CHORD_LEGS * motion.skeleton.leg_length:
            chords = quat.rotate(motion.world_rotations[:, :top_joint], offsets).sum(axis=1)
            rotations[:, joint] = aim_rotation(rotations[:, joint], rest_chord, chords)
    for joint in range(HEAD):
        if joint not in mapped_joints:
            rotations[:, joint] = rotations[:, JOINT_PARENTS[joint]]
    return rotations


def _compute_relative_heights(skeleton: Skeleton, top_joint: int) -> Array:
    """[top_joint + 1], non-decreasing: the trunk's joints at rest, from 0 at the hip joints to 1 at `top_joint`."""
    hip_height = skeleton.rest[get_joint_pair("UpLeg"), 2].mean()
    heights = np.maximum.accumulate(skeleton.rest[: top_joint + 1, 2]) - hip_height
    return heights / max(heights[-1], MIN_HEIGHT_DIFFERENCE)

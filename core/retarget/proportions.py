"""Fit a `Motion` to a skeleton with different proportions."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, compute_norms, normalize_vectors
from ..motion import Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.foot_contacts import plant_feet
from ..motion.humanoid.geometry import UP
from ..motion.skeleton import get_joint_pair, to_local_rotations
from .trunk import HEAD, aim_trunk_bones

HIP_HEIGHT_SIGMA_S = 0.1  # smooths the correction of the hips' height when the supporting foot changes


def fit_proportions(
    motion: Motion, skeleton: Skeleton, plants_feet: bool = True, mapped_joints: Collection[int] | None = None
) -> Motion:
    """Transfer `motion` to `skeleton`, preserving limb directions and scaling the root translation by leg length.

    `mapped_joints` are the joints for which the target has bones; by default, all.
    """
    source = motion.skeleton
    joint_count = min(len(skeleton.rest), len(source.rest))
    target = Skeleton(skeleton.rest[:joint_count], skeleton.tips[:joint_count])
    world_rotations = motion.world_rotations[:, :joint_count].copy()
    if mapped_joints is not None:
        world_rotations[:, :HEAD] = aim_trunk_bones(motion, target, mapped_joints)
    for joint_name, tail_name in (("Arm", "ForeArm"), ("ForeArm", "Hand"), ("UpLeg", "Leg"), ("Leg", "Foot")):
        joints, tail_joints = get_joint_pair(joint_name), get_joint_pair(tail_name)
        swings = quat.from_two_vectors(target.offsets[tail_joints], source.offsets[tail_joints])
        world_rotations[:, joints] = quat.multiply(world_rotations[:, joints], swings)

    scale = target.leg_length / source.leg_length
    hip_joints, ankle_joints = get_joint_pair("UpLeg"), get_joint_pair("Foot")
    ankle_offset = (0, 0, target.rest[ankle_joints, 2].mean() - scale * source.rest[ankle_joints, 2].mean())
    hip_centers = motion.positions[:, hip_joints].mean(axis=1) * scale + ankle_offset
    root_positions = hip_centers - quat.rotate(world_rotations[:, 0], target.offsets[hip_joints].mean(axis=0))
    camera = motion.camera and replace(motion.camera, position=motion.camera.position * scale + ankle_offset)
    fitted_motion = replace(
        motion, skeleton=target, root=root_positions, rotations=to_local_rotations(world_rotations), camera=camera
    )
    if not plants_feet or not motion.contacts.any():
        return fitted_motion
    grounded_motion = _match_contact_heights(fitted_motion, scale * source.compute_contact_heights(motion.positions))
    return _clamp_toes_to_floor(plant_feet(grounded_motion))


def _match_contact_heights(motion: Motion, target_heights: Array) -> Motion:
    """Shift the root vertically, so that on average the planted joints are at `target_heights` [frames, 4]."""
    contact_frames = np.flatnonzero(motion.contacts.any(axis=1))
    heights = motion.skeleton.compute_contact_heights(motion.positions)
    error_sums = ((heights - target_heights) * motion.contacts).sum(axis=1)
    mean_errors = error_sums[contact_frames] / motion.contacts[contact_frames].sum(axis=1)
    height_errors = np.interp(np.arange(motion.frames), contact_frames, mean_errors)
    corrections = gaussian_filter1d(height_errors, HIP_HEIGHT_SIGMA_S * motion.rate, mode="nearest")
    return replace(motion, root=motion.root - corrections[:, None] * UP)


def _clamp_toes_to_floor(motion: Motion) -> Motion:
    """Rotate the toes upward where their tips would penetrate the floor, as they do when the heel lifts."""
    skeleton, toe_joints = motion.skeleton, get_joint_pair("ToeBase")
    rest_vectors = skeleton.tips[toe_joints] - skeleton.rest[toe_joints]
    toe_lengths = compute_norms(rest_vectors)
    toe_rotations = motion.world_rotations[:, toe_joints]
    toe_vectors = quat.rotate(toe_rotations, rest_vectors)
    joint_heights = motion.positions[:, toe_joints, 2] - skeleton.rest[toe_joints, 2]
    # A toe more than its length below z = 0 is on a lower floor, and is not clamped.
    min_z = np.where(joint_heights > -toe_lengths, rest_vectors[:, 2] - joint_heights.clip(0), -np.inf)
    clamped_z = np.maximum(toe_vectors[..., 2], min_z)[..., None]
    horizontal_lengths = np.sqrt(np.maximum(toe_lengths[:, None] ** 2 - clamped_z**2, 0))
    clamped_vectors = normalize_vectors(toe_vectors * (1, 1, 0)) * horizontal_lengths + clamped_z * UP
    clamped_rotations = quat.multiply(quat.from_two_vectors(toe_vectors, clamped_vectors), toe_rotations)
    foot_rotations = motion.world_rotations[:, get_joint_pair("Foot")]
    rotations = motion.rotations.copy()
    rotations[:, toe_joints] = quat.multiply(quat.invert(foot_rotations), clamped_rotations)
    return replace(motion, rotations=rotations)

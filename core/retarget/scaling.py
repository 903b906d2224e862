"""Animated bone scale, as the local translation, rotation and scale channels that game formats store."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms
from ..motion import quaternions as quat
from ..motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from .channels import LOCATION, SCALE, Channels, RigKinematics
from .rotation_modes import encode_rotations

SCALE_THRESHOLD = 1e-3  # a smaller deviation from the identity moves the skin of a limb by under 0.5 mm
SHEAR_THRESHOLD = 0.01  # a smaller shear moves the skin of a hand or foot by under 2 mm
MIN_SCALE = 1e-4  # a bone scaled to zero is exported with this, so that its matrix has an inverse


@dataclass(frozen=True, eq=False)
class ScaledBoneTrajectory(BoneTrajectory):
    """The trajectory of a bone that has a scale other than 1."""

    scale_matrices: Array  # [frames, 3, 3], in the bone's local axes: scale on the diagonal, inherited shear off it


def create_trajectory(positions: Array, rotations: Array, scale_matrices: Array) -> BoneTrajectory:
    """A `ScaledBoneTrajectory`, unless all `scale_matrices` are within `SCALE_THRESHOLD` of the identity."""
    if np.abs(scale_matrices - np.eye(3)).max() < SCALE_THRESHOLD:
        return BoneTrajectory(positions, rotations)
    is_collapsed = np.abs(scale_matrices) < MIN_SCALE * np.eye(3)
    return ScaledBoneTrajectory(positions, rotations, np.where(is_collapsed, MIN_SCALE, scale_matrices))


def find_shearing_bones(kinematics: RigKinematics, trajectories: BoneTrajectories) -> set[int]:
    """The bones whose non-uniform scale a child cannot cancel with its own rotation and scale."""
    shearing_bones, trajectories = set(), dict(trajectories)
    for bone in sorted(trajectories, reverse=True):
        if not isinstance(trajectories[bone], ScaledBoneTrajectory):
            continue
        inverse_basis = np.linalg.inv(_compute_basis(kinematics, trajectories, bone))
        for child in kinematics.rig.children[bone]:
            axes = inverse_basis @ _compute_basis(kinematics, trajectories, child)
            axes /= np.linalg.norm(axes, axis=1, keepdims=True)
            if np.abs(axes.swapaxes(1, 2) @ axes - np.eye(3)).max() > SHEAR_THRESHOLD:
                shearing_bones.add(bone)
                trajectories[bone] = BoneTrajectory(trajectories[bone].positions, trajectories[bone].rotations)
                break
    return shearing_bones


def solve_scaled_channels(kinematics: RigKinematics, trajectories: BoneTrajectories) -> Channels:
    """The channels of the scaled bones and their descendants, for a rig in metres with quaternion rotations."""
    rig, rest_bases = kinematics.rig, quat.to_matrix(kinematics.rest_orientations)
    exported_bases: dict[int, Array] = {}
    channels: Channels = {}
    for bone, parent in enumerate(rig.parents):
        if not isinstance(trajectories[bone], ScaledBoneTrajectory) and parent not in exported_bases:
            continue
        inherited_basis, inherited_position = rest_bases[bone], rig.heads[bone]
        if parent >= 0:
            parent_basis = exported_bases.get(parent)
            if parent_basis is None:
                parent_basis = _compute_basis(kinematics, trajectories, parent)
            parent_deformation = parent_basis @ rest_bases[parent].T
            inherited_basis = parent_deformation @ rest_bases[bone]
            rest_offset = rig.heads[bone] - rig.heads[parent]
            inherited_position = trajectories[parent].positions + parent_deformation @ rest_offset
        inverse_basis = np.linalg.inv(inherited_basis)
        local_basis = inverse_basis @ _compute_basis(kinematics, trajectories, bone)
        rotations = orthonormalize_bases(local_basis)
        scales = (rotations * local_basis).sum(axis=1)
        exported_bases[bone] = inherited_basis @ (rotations * scales[:, None])
        offsets = trajectories[bone].positions - inherited_position
        channels[bone, LOCATION] = (inverse_basis @ offsets[..., None])[..., 0]
        channels[bone, "rotation_quaternion"] = encode_rotations(quat.from_matrix(rotations), "QUATERNION")
        channels[bone, SCALE] = scales
    return channels


def orthonormalize_bases(bases: Array) -> Array:
    """Rotation matrices from `bases` [..., 3, 3] with any scale. The Y axis, along the bone, keeps its direction."""
    y_axes = bases[..., 1] / compute_norms(bases[..., 1])[..., None]
    z_axes = np.cross(bases[..., 0], y_axes)
    z_axes /= compute_norms(z_axes)[..., None]
    return np.stack([np.cross(y_axes, z_axes), y_axes, z_axes], axis=-1)


def _compute_basis(kinematics: RigKinematics, trajectories: BoneTrajectories, bone: int) -> Array:
    """[frames, 3, 3]: the axes of `bone` in world space, as columns."""
    trajectory = trajectories[bone]
    rotations = quat.to_matrix(quat.multiply(trajectory.rotations, kinematics.rest_orientations[bone]))
    return rotations @ trajectory.scale_matrices if isinstance(trajectory, ScaledBoneTrajectory) else rotations

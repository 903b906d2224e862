"""Evaluate the constraints of a Rigify body for all frames at once.

The result is approximate: bones do not inherit scale, and IK is solved analytically where Blender iterates.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, compute_norms, normalize_vectors
from ...motion import quaternions as quat
from ...motion.humanoid.geometry import aim_rotation, compute_upright_rotation
from ...motion.humanoid.rig import Rig
from ...motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ...motion.inverse_kinematics import solve_two_bone_ik
from ..channels import LOCATION, POSITION_TOLERANCE_M, Channels, RigKinematics, evaluate_bone
from ..ik_stretch import compute_stretch_scales
from ..rotation_modes import decode_rotations, encode_rotations

UNSUPPORTED_TYPE = "UNKNOWN"
MIN_IK_EXTENSION = 0.15  # of a limb's length: a closer target bends it beyond the range of a knee or elbow
MAX_OUT_OF_PLANE_DEG = 5  # a target this far from a limb's plane rolls it by about half that angle
MAX_EULER_ANGLE_DEG = 90  # beyond this, Blender may decompose a rotation into other angles than its channels have


@dataclass(frozen=True, eq=False)
class Constraint:
    constraint_type: str  # Blender's `Constraint.type`, or `UNSUPPORTED_TYPE`
    influence: Array  # [frames or 1, 1]
    target_bones: tuple[int, ...] = ()  # for IK: the target, then the optional pole target
    is_local: bool = False  # it reads and writes channels, and precedes all world-space constraints
    euler_signs: Array | None = None  # [3], for COPY_ROTATION per Euler axis: 1, -1, or 0 for an axis not copied
    euler_limits: Array | None = None  # [2, 3], for LIMIT_ROTATION: the minimum and maximum angles, in radians
    max_distance: float = 0.0  # for LIMIT_DISTANCE, in the units of the owner's location channel
    ik_chain: tuple[int, ...] = ()  # for IK: the upper and lower bone. Both have the constraint in their stack
    ik_compliance: float = 0.0  # for IK: the solver's weight for scaling, relative to 1 for rotation
    pole_angle: float = 0.0  # radians
    chain_scale: Array | float = 1.0  # for IK, [frames or 1]: the uniform scale channel of the upper bone


ConstraintStacks = dict[int, list[Constraint]]  # by owner bone; each bone comes after its parent and its targets


def evaluate_constraint_stacks(
    kinematics: RigKinematics, channels: Channels, stacks: ConstraintStacks, frame_count: int
) -> tuple[BoneTrajectories, Array]:
    """The trajectories of the bones in `stacks`, and a mask [frames] of the frames that Blender must evaluate."""
    channels, is_unreliable = dict(channels), np.zeros(frame_count, bool)
    trajectories: BoneTrajectories = {}
    for bone, stack in stacks.items():
        for constraint in stack:
            is_unreliable |= _find_unsupported_frames(kinematics, channels, bone, constraint)
            if constraint.is_local:
                channels |= _apply_local_constraint(kinematics, channels, bone, constraint)
        trajectory = evaluate_bone(kinematics, channels, bone, trajectories)
        for constraint in stack:
            if constraint.is_local or constraint.constraint_type == UNSUPPORTED_TYPE:
                continue
            if constraint.constraint_type == "IK" and bone == constraint.ik_chain[0]:
                is_unreliable |= _find_ill_posed_ik_frames(kinematics.rig, trajectory, constraint, trajectories)
            constrained = _apply_world_constraint(kinematics, bone, trajectory, constraint, trajectories)
            trajectory = _blend_trajectories(trajectory, constrained, constraint.influence)
        trajectories[bone] = trajectory
    return {bone: trajectory.broadcast_frames(frame_count) for bone, trajectory in trajectories.items()}, is_unreliable


def _find_unsupported_frames(kinematics: RigKinematics, channels: Channels, bone: int, constraint: Constraint) -> Array:
    """[frames or 1], bool: where the type, influence or input angles of `constraint` are not modelled."""
    influence = constraint.influence[:, 0]
    if constraint.constraint_type == UNSUPPORTED_TYPE:
        return influence > 0
    if constraint.euler_signs is not None or constraint.euler_limits is not None:
        input_bone = constraint.target_bones[0] if constraint.target_bones else bone
        max_angles = np.abs(channels[input_bone, "rotation_euler"]).max(axis=1)
        return (influence < 1) | (max_angles > np.radians(MAX_EULER_ANGLE_DEG))
    # In a blend of FK and IK, a connected bone stays at its parent's tail, whose position depends on the stretch.
    is_blend_unsupported = kinematics.is_connected[bone] or constraint.constraint_type in ("IK", "ARMATURE")
    return (influence > 0) & (influence < 1) & is_blend_unsupported


def _find_ill_posed_ik_frames(
    rig: Rig, upper: BoneTrajectory, constraint: Constraint, trajectories: BoneTrajectories
) -> Array:
    """Where IK depends on the solver's iterations: the limb is folded, or has no pole and a target off its plane."""
    rest_vectors = _get_chain_vectors(rig, constraint)
    target_offsets = trajectories[constraint.target_bones[0]].positions - upper.positions
    is_folded = compute_norms(target_offsets) < MIN_IK_EXTENSION * compute_norms(rest_vectors).sum()
    if len(constraint.target_bones) > 1:
        return is_folded
    hinge_axes = quat.rotate(upper.rotations, normalize_vectors(np.cross(*rest_vectors)))
    out_of_plane_sines = np.abs((hinge_axes * normalize_vectors(target_offsets)).sum(axis=1))
    return is_folded | (out_of_plane_sines > np.sin(np.radians(MAX_OUT_OF_PLANE_DEG)))


def _get_chain_vectors(rig: Rig, constraint: Constraint) -> Array:
    """[2, 3]: the rest vectors of the upper and lower bone of an IK `constraint`."""
    upper_bone, lower_bone = constraint.ik_chain
    return np.diff([rig.heads[upper_bone], rig.heads[lower_bone], rig.tails[lower_bone]], axis=0)


def _apply_local_constraint(
    kinematics: RigKinematics, channels: Channels, bone: int, constraint: Constraint
) -> Channels:
    """The channels of `bone` that `constraint` changes."""
    rotation_channel = bone, kinematics.get_rotation_property(bone)
    if constraint.euler_limits is not None:
        return {rotation_channel: channels[rotation_channel].clip(*constraint.euler_limits)}
    if constraint.euler_signs is not None:
        copied_angles = channels[constraint.target_bones[0], "rotation_euler"] * constraint.euler_signs
        return {rotation_channel: np.where(constraint.euler_signs, copied_angles, channels[rotation_channel])}
    owner = _read_local_transforms(kinematics, channels, bone)
    target = _read_local_transforms(kinematics, channels, constraint.target_bones[0])
    constrained = _copy_transforms(constraint.constraint_type, owner, target)
    blended = _blend_trajectories(owner, constrained, constraint.influence)
    rotation_values = encode_rotations(blended.rotations, kinematics.rotation_modes[bone])
    return {(bone, LOCATION): blended.positions, rotation_channel: rotation_values}


def _read_local_transforms(kinematics: RigKinematics, channels: Channels, bone: int) -> BoneTrajectory:
    """The location and rotation channels of `bone`, as a trajectory in its local space."""
    rotation_values = channels[bone, kinematics.get_rotation_property(bone)]
    return BoneTrajectory(channels[bone, LOCATION], decode_rotations(rotation_values, kinematics.rotation_modes[bone]))


def _apply_world_constraint(
    kinematics: RigKinematics, bone: int, owner: BoneTrajectory, constraint: Constraint, trajectories: BoneTrajectories
) -> BoneTrajectory:
    """The trajectory `owner` of `bone` after `constraint`, at full influence."""
    rig, target_bone = kinematics.rig, constraint.target_bones[0]
    target = trajectories[target_bone]
    match constraint.constraint_type:
        case "IK":
            return _apply_ik(kinematics, bone, owner, constraint, trajectories)
        case "ARMATURE":
            positions = target.apply_offset(owner.positions - rig.heads[target_bone]).positions
            return BoneTrajectory(positions, quat.multiply(target.rotations, owner.rotations))
        case "LIMIT_DISTANCE":
            offsets = owner.positions - target.positions
            distances = np.minimum(compute_norms(offsets), constraint.max_distance * kinematics.location_scales[bone])
            return BoneTrajectory(target.positions + normalize_vectors(offsets) * distances[:, None], owner.rotations)
        case "DAMPED_TRACK" | "STRETCH_TO":
            return _aim_at_positions(owner, rig.tails[bone] - rig.heads[bone], target.positions)
    orientations = kinematics.rest_orientations
    rest_alignment = quat.multiply(orientations[target_bone], quat.invert(orientations[bone]))
    # A connected bone stays at its parent's tail. A target that rests there gives that tail's position after stretch.
    rest_distance = compute_norms(rig.heads[target_bone] - rig.heads[bone])
    keeps_position = kinematics.is_connected[bone] and rest_distance > POSITION_TOLERANCE_M
    positions = owner.positions if keeps_position else target.positions
    aligned_target = BoneTrajectory(positions, quat.multiply(target.rotations, rest_alignment))
    return _copy_transforms(constraint.constraint_type, owner, aligned_target)


def _apply_ik(
    kinematics: RigKinematics, bone: int, owner: BoneTrajectory, constraint: Constraint, trajectories: BoneTrajectories
) -> BoneTrajectory:
    """Solve `bone`, the upper or the lower bone of a limb that bends in its rest plane."""
    upper_bone, lower_bone = constraint.ik_chain
    upper_vector, lower_vector = _get_chain_vectors(kinematics.rig, constraint)
    base_positions = owner.positions if bone == upper_bone else trajectories[upper_bone].positions
    target_offsets, *pole_offsets = (
        trajectories[target_bone].positions - base_positions for target_bone in constraint.target_bones
    )
    unscaled_distances = compute_norms(target_offsets) / constraint.chain_scale
    stretch_scales = compute_stretch_scales(upper_vector, lower_vector, unscaled_distances, constraint.ik_compliance)
    scales = (constraint.chain_scale * stretch_scales)[:, None]
    if bone == lower_bone:
        stretched = BoneTrajectory(base_positions + (owner.positions - base_positions) * scales, owner.rotations)
        return _aim_at_positions(stretched, lower_vector, base_positions + target_offsets)
    rest_space_targets = quat.rotate(quat.invert(owner.rotations), target_offsets / scales)
    hinge_axis = np.cross(upper_vector, lower_vector)
    upper_rotations = solve_two_bone_ik(upper_vector, lower_vector, hinge_axis, rest_space_targets)[0]
    rotations = quat.multiply(owner.rotations, upper_rotations)
    if pole_offsets:  # roll the limb about the line to the target, until its pole axis faces the pole target
        local_pole_axis = np.array([np.cos(constraint.pole_angle), 0, np.sin(constraint.pole_angle)])
        pole_axes = quat.rotate(rotations, quat.rotate(kinematics.rest_orientations[bone], local_pole_axis))
        roll_axes, pole_axes, target_pole_axes = np.broadcast_arrays(target_offsets, pole_axes, pole_offsets[0])
        target_orientations = compute_upright_rotation(roll_axes, target_pole_axes)
        rolls = quat.multiply(target_orientations, quat.invert(compute_upright_rotation(roll_axes, pole_axes)))
        rotations = quat.multiply(rolls, rotations)
    return BoneTrajectory(owner.positions, rotations)


def _aim_at_positions(owner: BoneTrajectory, rest_direction: Array, target_positions: Array) -> BoneTrajectory:
    """Swing a bone that points along `rest_direction` in the rest pose, so that it points at `target_positions`."""
    rotations = aim_rotation(owner.rotations, rest_direction, target_positions - owner.positions)
    return BoneTrajectory(owner.positions, rotations)


def _copy_transforms(constraint_type: str, owner: BoneTrajectory, target: BoneTrajectory) -> BoneTrajectory:
    """Apply COPY_LOCATION, COPY_ROTATION or COPY_TRANSFORMS."""
    return BoneTrajectory(
        owner.positions if constraint_type == "COPY_ROTATION" else target.positions,
        owner.rotations if constraint_type == "COPY_LOCATION" else target.rotations,
    )


def _blend_trajectories(start: BoneTrajectory, end: BoneTrajectory, weights: Array) -> BoneTrajectory:
    """Interpolate from `start` to `end` by `weights` [frames or 1, 1]."""
    if (weights == 1).all():
        return end
    positions = start.positions + weights * (end.positions - start.positions)
    start_rotations, end_rotations, weights = np.broadcast_arrays(start.rotations, end.rotations, weights)
    rotations, is_partial = np.where(weights == 1, end_rotations, start_rotations), weights[:, 0] % 1 > 0
    if is_partial.any():
        rotations[is_partial] = quat.slerp(
            start_rotations[is_partial], end_rotations[is_partial], weights[is_partial, 0]
        )
    return BoneTrajectory(positions, rotations)

"""Retarget a `Motion` to the animation channels of a character's bones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..motion import Motion
from ..motion.humanoid.binding import Binding
from ..motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ..motion.skeleton import CONTACT_JOINTS
from . import rigify
from .bone_trajectories import compute_body_trajectories, move_connected_ancestors
from .channels import Channels, RigKinematics, solve_channels
from .limbs import compute_pole_trajectory, get_limbs
from .motion_preparation import prepare_motion
from .settings import RetargetSettings

CONTACT_POSITION_TOLERANCE_M = 1e-4  # a bone that stays this close to a foot joint shares its contacts


@dataclass(frozen=True)
class ConstraintTarget:
    """The target bone of a constraint on `owner_bone`. It must be keyframed too, or it overrides the owner's pose."""

    bone: int
    owner_bone: int
    role: str  # "COPY"; or "TARGET" or "POLE" of an IK chain that ends at the tail of `owner_bone`


@dataclass(frozen=True, eq=False)
class Character:
    kinematics: RigKinematics
    binding: Binding  # of `kinematics.rig`, or on Rigify of the result of `rigify.extract_inner_rig`
    constraint_targets: tuple[ConstraintTarget, ...] = ()
    constrained_bone_names: frozenset[str] = frozenset()  # the bones that have constraints or drivers

    @property
    def is_rigify(self) -> bool:
        return self.binding.rig is not self.kinematics.rig


@dataclass(frozen=True, eq=False)
class RetargetResult:
    motion: Motion  # with the character's proportions
    kinematics: RigKinematics  # the bone indices below refer to this, which on Rigify is not the character's
    trajectories: BoneTrajectories  # of the bones to keyframe
    channels: Channels
    contact_masks: dict[int, Array]  # by bone: [frames], bool, whether its head is planted
    rest_bones: list[int]  # other bones, which must be reset to the rest pose


def retarget_motion(
    motion: Motion,
    character: Character,
    settings: RetargetSettings,
    frame_rate: float,
    ik_compliances: Mapping[str, float] | None = None,
) -> RetargetResult:
    """Compute the channels that play `motion` on `character`. For `ik_compliances`, see `rigify.compute_ik_scales`."""
    binding, kinematics = character.binding, character.kinematics
    rest_placement = BoneTrajectory(binding.ground_position, binding.rest_rotations[0])
    motion, root_trajectory = prepare_motion(
        motion, binding.skeleton, settings, frame_rate, rest_placement, binding.joint_bones.keys()
    )
    unconstrained_bone_names = set(binding.rig.bone_names) - character.constrained_bone_names
    body_trajectories = compute_body_trajectories(binding, motion, root_trajectory, unconstrained_bone_names)
    scale_channels: Channels = {}
    if character.is_rigify:
        kinematics = kinematics.reparent_bones(rigify.find_constraint_parents(kinematics.rig, binding))
        scale_channels = rigify.compute_ik_scales(kinematics.rig, binding, body_trajectories, ik_compliances or {})
        trajectories = rigify.compute_control_trajectories(kinematics.rig, binding, body_trajectories)
        rest_bones = rigify.find_controls_to_reset(kinematics.rig, list(trajectories))
    else:
        trajectories = move_connected_ancestors(kinematics, binding.joint_bones[0], body_trajectories)
        trajectories = _add_constraint_targets(character, trajectories)
        rest_bones = [bone for bone in kinematics.rig.include_ancestors(trajectories) if bone not in trajectories]
    foot_contacts = [
        (body_trajectories[binding.joint_bones[joint]].positions, motion.contacts[:, column])
        for column, joint in enumerate(CONTACT_JOINTS)
        if joint in binding.joint_bones
    ]
    contact_masks = {
        bone: contact_mask
        for bone, trajectory in trajectories.items()
        for foot_positions, contact_mask in foot_contacts
        if np.allclose(trajectory.positions, foot_positions, atol=CONTACT_POSITION_TOLERANCE_M, rtol=0)
    }
    channels = solve_channels(kinematics, trajectories) | scale_channels
    return RetargetResult(motion, kinematics, trajectories, channels, contact_masks, rest_bones)


def _add_constraint_targets(character: Character, body_trajectories: BoneTrajectories) -> BoneTrajectories:
    """`body_trajectories`, with those of the constraint targets that the bones follow directly or transitively."""
    rig, trajectories = character.kinematics.rig, dict(body_trajectories)
    limbs_by_lower_bone = {limb.lower_bone: limb for limb in get_limbs(character.binding)}
    while pending_targets := [
        target
        for target in character.constraint_targets
        if target.owner_bone in trajectories and target.bone not in trajectories
    ]:
        target = pending_targets[0]
        bone, source_bone = target.bone, target.owner_bone
        limb = limbs_by_lower_bone.get(target.owner_bone)
        if target.role == "POLE" and limb:
            trajectories[bone] = compute_pole_trajectory(character.binding, body_trajectories, limb, rig.heads[bone])
            continue
        if target.role == "TARGET" and limb:
            source_bone = limb.end_bone
        elif target.role == "COPY" and limb:
            limbs_by_lower_bone[bone] = limb  # a separate IK chain that the limb copies
        trajectories[bone] = trajectories[source_bone].apply_offset(rig.heads[bone] - rig.heads[source_bone])
    return trajectories

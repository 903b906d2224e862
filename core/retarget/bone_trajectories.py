"""Compute the trajectories of a character's bones from a `Motion` that already has its proportions."""

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors
from ..motion import Motion
from ..motion import quaternions as quat
from ..motion.humanoid.binding import Binding
from ..motion.humanoid.bone_names import TWIST_TOKENS, parse_bone_names
from ..motion.humanoid.geometry import UP
from ..motion.humanoid.rig import Rig
from ..motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ..motion.skeleton import JOINT
from .channels import RigKinematics
from .limbs import get_limbs

UPPER_TWIST_FRACTION = 0.5  # of an upper arm's or thigh's twist, cancelled by a twist bone at the shoulder or hip


def compute_body_trajectories(
    binding: Binding, motion: Motion, root_trajectory: BoneTrajectory | None, unconstrained_bone_names: set[str]
) -> BoneTrajectories:
    """The trajectories of the mapped bones, the bones between them, and the twist bones.

    The root bone follows `root_trajectory`. Only the twist bones in `unconstrained_bone_names` are rotated.
    """
    rig = binding.rig
    joint_bones = {joint: bone for joint, bone in binding.joint_bones.items() if joint < len(motion.skeleton.rest)}
    mapped_rotations = {
        bone: quat.multiply(motion.world_rotations[:, joint], quat.invert(binding.rest_rotations[joint]))
        for joint, bone in joint_bones.items()
    }
    hips_bone = joint_bones[0]
    trajectories = {hips_bone: BoneTrajectory(motion.root, mapped_rotations[hips_bone])}
    trajectories |= _compute_center_trajectories(binding, trajectories[hips_bone], unconstrained_bone_names)
    if binding.root_bone is not None and root_trajectory:
        trajectories[binding.root_bone] = _compute_root_bone_trajectory(binding, binding.root_bone, root_trajectory)
    twist_rotations = _compute_twist_rotations(binding, mapped_rotations, unconstrained_bone_names)

    def attach_bone(bone: int, parent_bone: int, rotations: Array) -> None:
        positions = trajectories[parent_bone].apply_offset(rig.heads[bone] - rig.heads[parent_bone]).positions
        trajectories[bone] = BoneTrajectory(positions, rotations)

    for joint, bone in list(joint_bones.items())[1:]:
        start_bone, ancestors = joint_bones[binding.find_mapped_ancestor(joint)], rig.get_ancestor_chain(bone)
        inner_bones = ancestors[ancestors.index(start_bone) + 1 : -1] if start_bone in ancestors else []
        if any(inner_bone in mapped_rotations or inner_bone in trajectories for inner_bone in inner_bones):
            inner_bones = []
        chain, is_trunk = [start_bone, *inner_bones, bone], joint <= JOINT["Head"]
        for index, inner_bone in enumerate(inner_bones, 1):
            rotations = twist_rotations.pop(inner_bone, mapped_rotations[start_bone])
            if is_trunk:  # distribute the bend over the extra bones of the spine and neck
                rotations = quat.slerp(mapped_rotations[start_bone], mapped_rotations[bone], index / (len(chain) - 1))
            attach_bone(inner_bone, chain[index - 1], rotations)
        twist_rotations.pop(bone, None)
        attach_bone(bone, chain[-2], mapped_rotations[bone])
        if inner_bones and start_bone != hips_bone and is_trunk and joint != JOINT["Neck"]:
            trajectories |= _aim_chain(rig, trajectories, chain)
    for bone, rotations in twist_rotations.items():
        attach_bone(bone, max(trajectories.keys() & rig.get_ancestor_chain(bone)), rotations)
    return trajectories


def move_connected_ancestors(
    kinematics: RigKinematics, hips_bone: int, trajectories: BoneTrajectories
) -> BoneTrajectories:
    """Add the translation of a connected `hips_bone` to its ancestors, because Blender ignores its location."""
    rig, trajectories, bone = kinematics.rig, dict(trajectories), hips_bone
    for parent in reversed(rig.get_ancestor_chain(hips_bone)[:-1]):
        if kinematics.is_connected[bone]:
            frame_count = len(trajectories[bone].rotations)
            rotations = trajectories[parent].rotations if parent in trajectories else quat.identity(frame_count)
            pivot = BoneTrajectory(trajectories[bone].positions, rotations)
            trajectories[parent] = pivot.apply_offset(rig.heads[parent] - rig.heads[bone])
        if parent not in trajectories:
            break
        bone = parent
    return trajectories


def _aim_chain(rig: Rig, trajectories: BoneTrajectories, chain: list[int]) -> BoneTrajectories:
    """Rotate a bent `chain` about its first bone, so that its chord has the direction of the unbent chain."""
    first, last = trajectories[chain[0]], trajectories[chain[-1]]
    unbent_chords = quat.rotate(first.rotations, rig.heads[chain[-1]] - rig.heads[chain[0]])
    swings = quat.from_two_vectors(last.positions - first.positions, unbent_chords)
    return {
        bone: BoneTrajectory(
            first.positions + quat.rotate(swings, trajectories[bone].positions - first.positions),
            last.rotations if bone == chain[-1] else quat.multiply(swings, trajectories[bone].rotations),
        )
        for bone in chain
    }


def _compute_center_trajectories(
    binding: Binding, hips: BoneTrajectory, unconstrained_bone_names: set[str]
) -> BoneTrajectories:
    """Trajectories for the hips' ancestors inside the body, such as a centre of gravity that also parents the spine."""
    rig, hips_bone = binding.rig, binding.joint_bones[0]
    helper_bones = set(rig.include_ancestors(binding.joint_bones.values())) - set(binding.joint_bones.values())
    # A constrained helper may cancel an ancestor's rotation, as MMD's waist-cancel bones do.
    is_translation_only = any(rig.bone_names[bone] not in unconstrained_bone_names for bone in helper_bones)
    center = BoneTrajectory(hips.positions, quat.identity(len(hips.positions))) if is_translation_only else hips
    leg_length = binding.skeleton.leg_length
    trajectories = {}
    for bone in rig.get_ancestor_chain(hips_bone)[:-1]:
        offset = rig.heads[bone] - rig.heads[hips_bone]
        hips_distance, ground_distance = compute_norms(offset), compute_norms(rig.heads[bone] - binding.ground_position)
        is_inside_body = hips_distance < leg_length / 2 or hips_distance < min(ground_distance, leg_length)
        if bone != binding.root_bone and is_inside_body:
            trajectories[bone] = center.apply_offset(offset)
    return trajectories


def _compute_root_bone_trajectory(binding: Binding, root_bone: int, root_trajectory: BoneTrajectory) -> BoneTrajectory:
    """`root_bone` keeps its rest height but not its horizontal offset, so that it can start exactly at the origin."""
    body_rotation = binding.rest_rotations[0]
    up = quat.rotate(body_rotation, UP)
    rest_height = (binding.rig.heads[root_bone] - binding.ground_position) @ up
    rotations = quat.multiply(root_trajectory.rotations, quat.invert(body_rotation))
    return BoneTrajectory(root_trajectory.positions, rotations).apply_offset(up * rest_height)


def _compute_twist_rotations(
    binding: Binding, mapped_rotations: dict[int, Array], unconstrained_bone_names: set[str]
) -> dict[int, Array]:
    """Rotations [frames, 4] by twist bone. Each gets a fraction of its limb bone's twist, by its position along it."""
    rig, twist_rotations = binding.rig, {}
    twist_bones = {
        bone
        for bone, name in enumerate(parse_bone_names(rig.bone_names))
        if name.tokens & TWIST_TOKENS and rig.bone_names[bone] in unconstrained_bone_names
    }
    for limb in get_limbs(binding):
        trunk_bone = binding.joint_bones[binding.find_mapped_ancestor(limb.upper_joint)]
        # An upper bone's skin is untwisted at the trunk. A lower bone's skin follows the hand or foot at its tail.
        for bone, tail_bone, reference_bone in (
            (limb.upper_bone, limb.lower_bone, trunk_bone),
            (limb.lower_bone, limb.end_bone, limb.end_bone),
        ):
            segment_bones = set(rig.get_descendants(bone)) - {tail_bone, *rig.get_descendants(tail_bone)}
            if not limb.is_arm:  # rotating an ancestor of the foot would move it
                segment_bones -= set(rig.get_ancestor_chain(tail_bone))
            bone_vector = rig.heads[tail_bone] - rig.heads[bone]
            axis = normalize_vectors(bone_vector)
            relative_rotations = quat.multiply(quat.invert(mapped_rotations[bone]), mapped_rotations[reference_bone])
            twist_angles = _measure_twist_angles(relative_rotations, axis)
            for twist_bone in sorted(segment_bones & twist_bones):
                offset = rig.heads[twist_bone] - rig.heads[bone]
                length_fraction = np.clip(offset @ bone_vector / (bone_vector @ bone_vector), 0, 1)
                weight = length_fraction if bone == limb.lower_bone else (1 - length_fraction) * UPPER_TWIST_FRACTION
                twists = quat.from_axis_angle(axis, twist_angles * weight)
                twist_rotations[twist_bone] = quat.multiply(mapped_rotations[bone], twists)
    return twist_rotations


def _measure_twist_angles(rotations: Array, axis: Array) -> Array:
    """The twist [frames] of `rotations` about the unit `axis`, in radians.

    It is computed from the sine, so it is continuous where the angle wraps. It tends to zero as the swing approaches
    180 degrees, where the twist is undefined.
    """
    axial_parts, scalar_parts = rotations[:, :3] @ axis, rotations[:, 3]
    return 2 * np.arcsin(2 * axial_parts * scalar_parts / np.sqrt(2 + 2 * (scalar_parts**2 - axial_parts**2).clip(0)))

"""Estimate the rotations from the standard T-pose to an armature's rest pose. Bone rolls are never used."""

import numpy as np

from ...arrays import Array, normalize_vectors, smoothstep
from .. import quaternions as quat
from ..skeleton import FINGER_NAMES, JOINT, JOINT_NAMES, JOINT_PARENTS, SIDES, get_joint_pair
from .geometry import (
    FORWARD,
    STANDARD_SKELETON,
    TAIL_JOINTS,
    UP,
    aim_rotation,
    compute_pair_midpoint,
    compute_upright_rotation,
)
from .mapping import ARM_JOINTS, LEG_JOINTS
from .rig import Rig

MAX_AXIS_SNAP_DEG = 25  # a body within this angle of an axis is assumed to be modelled upright along it
MIN_HINGE_BEND_DEG = 8  # a knee or elbow that is bent by more than this determines its hinge axis
MAX_LATERAL_BEND_DEG = 15  # the extra bend required sideways, where knock knees and carrying angles occur
MIN_HINGE_ROLL_COSINE = -0.5  # a bend further from the expected direction is a digitigrade leg's, and sets no axis
MAX_KNUCKLE_ARCH_DEG = 15  # the row of knuckles tilts by up to this with the palm facing down
MAX_FLAT_FOOT_LEAN_DEG = 60  # on a floor, the foot of a leg that leans less than this is flat
MAX_FLAT_FOOT_LEAN_WITHOUT_FLOOR_DEG = 15  # beyond it the foot rotates with the shin, as in CMU's spread legs
MIN_TAIL_ALIGNMENT_COSINE = 0.99  # a tail that points at the child's head shows that the rig's tails are reliable
MIN_FOOT_FORWARD_COSINE = 0.2  # a foot that points less forward, as on tiptoe, has no measurable splay
MIN_HAND_ALIGNMENT_COSINE = 0.5  # a hand's tail is ignored if it deviates further from the forearm's direction


def estimate_body_rotation(rig: Rig, joint_positions: dict[int, Array]) -> Array:
    """The rotation [4] of the whole body. Its up axis snaps to an axis of the armature object, or to world Z."""
    hip_center = compute_pair_midpoint(joint_positions, "UpLeg")
    trunk_vector = joint_positions[JOINT["Head"]] - hip_center
    leg_vector = hip_center - compute_pair_midpoint(joint_positions, "Foot")
    up = normalize_vectors(trunk_vector + leg_vector if trunk_vector @ leg_vector > 0 else trunk_vector)
    object_axes = quat.to_matrix(rig.orientation).T
    min_cosine = np.cos(np.radians(MAX_AXIS_SNAP_DEG))
    snapped_up = next((axis for axis in (*object_axes, *-object_axes, UP) if axis @ up > min_cosine), up)
    left_hip, right_hip = get_joint_pair("UpLeg")
    return compute_upright_rotation(snapped_up, joint_positions[left_hip] - joint_positions[right_hip])


def estimate_rest_rotations(
    rig: Rig, joint_bones: dict[int, int], body_rotation: Array, is_origin_on_floor: bool
) -> Array:
    """World rotations [joints, 4] from the T-pose to the rest pose. The trunk has `body_rotation`."""
    rotations = np.tile(body_rotation, (len(JOINT_NAMES), 1))
    positions = {joint: rig.heads[bone] for joint, bone in joint_bones.items()}
    max_lean_deg = MAX_FLAT_FOOT_LEAN_DEG if is_origin_on_floor else MAX_FLAT_FOOT_LEAN_WITHOUT_FLOOR_DEG
    for side in SIDES:
        _set_leg_rotations(rotations, positions, side, _get_tail_vector(rig, joint_bones, side + "Foot"), max_lean_deg)
        _set_arm_rotations(rotations, positions, side, _get_tail_vector(rig, joint_bones, side + "Hand"))
        _set_finger_rotations(rotations, positions, side)
    return rotations


def _get_tail_vector(rig: Rig, joint_bones: dict[int, int], joint_name: str) -> Array:
    """The vector from the head to the tail of a hand or foot bone. Zero if its parent's tail is unreliable."""
    joint = JOINT[joint_name]
    bone, parent_bone = joint_bones[joint], joint_bones[JOINT_PARENTS[joint]]
    tail_direction = normalize_vectors(rig.tails[parent_bone] - rig.heads[parent_bone])
    child_direction = normalize_vectors(rig.heads[bone] - rig.heads[parent_bone])
    return (rig.tails[bone] - rig.heads[bone]) * (tail_direction @ child_direction > MIN_TAIL_ALIGNMENT_COSINE)


def _measure_signed_angle(axis: Array, from_vector: Array, to_vector: Array) -> float:
    """Radians from `from_vector` to `to_vector` about the unit `axis`."""
    sine = np.cross(from_vector, to_vector) @ axis
    cosine: Array = from_vector @ to_vector - (from_vector @ axis) * (to_vector @ axis)
    return float(np.arctan2(sine, cosine))


def _set_limb_rotations(rotations: Array, positions: dict[int, Array], upper_joint: int, flexion: Array) -> None:
    """Set `rotations` of a limb's two long bones. `flexion` is the direction in which it bends in the T-pose."""
    lower_joint = TAIL_JOINTS[upper_joint]
    end_joint = TAIL_JOINTS[lower_joint]
    upper_direction = normalize_vectors(positions[lower_joint] - positions[upper_joint])
    lower_direction = normalize_vectors(positions[end_joint] - positions[lower_joint])
    rotation = aim_rotation(rotations[0], STANDARD_SKELETON.offsets[lower_joint], upper_direction)
    roll = _measure_signed_angle(upper_direction, quat.rotate(rotation, flexion), lower_direction)
    bend_deg = np.degrees(np.arccos(np.clip(upper_direction @ lower_direction, -1, 1)))
    hinge_bend_deg = max(bend_deg * np.cos(roll) ** 3, bend_deg - MAX_LATERAL_BEND_DEG)
    hinge_bend_deg *= np.cos(roll) > MIN_HINGE_ROLL_COSINE
    roll_weight = smoothstep(np.array(hinge_bend_deg / MIN_HINGE_BEND_DEG - 1))
    rotations[upper_joint] = quat.multiply(quat.from_axis_angle(upper_direction, roll * roll_weight), rotation)
    rotations[lower_joint] = aim_rotation(rotations[upper_joint], STANDARD_SKELETON.offsets[end_joint], lower_direction)


def _set_leg_rotations(
    rotations: Array, positions: dict[int, Array], side: str, foot_tail_vector: Array, max_lean_deg: float
) -> None:
    """Set `rotations` of one leg. The foot's splay is part of the pose; its pitch belongs to the foot or shoe."""
    thigh, shin, foot, toe = (JOINT[side + name] for name in (*LEG_JOINTS, "ToeBase"))
    _set_limb_rotations(rotations, positions, thigh, -FORWARD)
    lean_cosine = normalize_vectors(positions[thigh] - positions[foot]) @ quat.rotate(rotations[0], UP)
    is_foot_flat = np.degrees(np.arccos(np.clip(lean_cosine, -1, 1))) < max_lean_deg
    sole_rotation = rotations[0] if is_foot_flat else rotations[shin]
    foot_vector = positions[toe] - positions[foot] if toe in positions else foot_tail_vector
    foot_direction = quat.rotate(quat.invert(sole_rotation), normalize_vectors(foot_vector))
    has_splay = foot_direction @ FORWARD > MIN_FOOT_FORWARD_COSINE
    splay = _measure_signed_angle(UP, FORWARD, foot_direction) if has_splay else 0.0
    rotations[[foot, toe]] = quat.multiply(sole_rotation, quat.from_axis_angle(UP, splay))


def _set_arm_rotations(rotations: Array, positions: dict[int, Array], side: str, hand_tail_vector: Array) -> None:
    """Set `rotations` of one arm. The hand is oriented by its knuckles, or else by `hand_tail_vector`."""
    upper_arm, forearm, hand = (JOINT[side + name] for name in ARM_JOINTS)
    _set_limb_rotations(rotations, positions, upper_arm, FORWARD)
    knuckles = [joint for finger in FINGER_NAMES[1:] if (joint := JOINT[f"{side}Hand{finger}1"]) in positions]
    forearm_direction = normalize_vectors(positions[hand] - positions[forearm])
    rotation = rotations[forearm]
    if knuckles:
        central_knuckle = knuckles[:2][-1]
        hand_direction = normalize_vectors(positions[central_knuckle] - positions[hand])
        # A single chain represents all the fingers, so it continues the forearm's direction.
        standard_direction = STANDARD_SKELETON.offsets[central_knuckle if len(knuckles) > 1 else hand]
        rotation = aim_rotation(rotation, standard_direction, hand_direction)
        standard_row = quat.rotate(rotation, STANDARD_SKELETON.rest[knuckles[0]] - STANDARD_SKELETON.rest[knuckles[-1]])
        roll = _measure_signed_angle(hand_direction, standard_row, positions[knuckles[0]] - positions[knuckles[-1]])
        roll_weight = smoothstep(np.degrees(abs(roll)) / MAX_KNUCKLE_ARCH_DEG - 1)
        rotation = quat.multiply(quat.from_axis_angle(hand_direction, roll * roll_weight), rotation)
    elif normalize_vectors(hand_tail_vector) @ forearm_direction > MIN_HAND_ALIGNMENT_COSINE:
        rotation = aim_rotation(rotation, STANDARD_SKELETON.offsets[hand], hand_tail_vector)
    rotations[hand] = rotation


def _set_finger_rotations(rotations: Array, positions: dict[int, Array], side: str) -> None:
    for joint in (JOINT[f"{side}Hand{finger}{number}"] for finger in FINGER_NAMES for number in (1, 2, 3)):
        rotations[joint] = rotations[JOINT_PARENTS[joint]]
        if joint in positions and TAIL_JOINTS.get(joint) in positions:
            tail_joint = TAIL_JOINTS[joint]
            bone_vector = positions[tail_joint] - positions[joint]
            rotations[joint] = aim_rotation(rotations[joint], STANDARD_SKELETON.offsets[tail_joint], bone_vector)

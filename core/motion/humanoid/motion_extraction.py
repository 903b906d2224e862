"""Extract a `Motion` from the bone trajectories of a bound armature."""

from dataclasses import replace

import numpy as np

from ...arrays import Array, compute_norms, normalize_vectors
from .. import quaternions as quat
from ..foot_contacts import detect_foot_contacts
from ..motion import Motion
from ..skeleton import (
    BODY_JOINT_COUNT,
    CONTACT_JOINTS,
    JOINT,
    JOINT_NAMES,
    SIDES,
    Skeleton,
    get_joint_pair,
    to_local_rotations,
)
from .binding import Binding, bind_rig
from .geometry import STANDARD_SKELETON, TAIL_JOINTS, UP, aim_rotation, compute_pair_midpoint, compute_upright_rotation
from .trajectory import BoneTrajectories

LEG_LENGTH_RANGE_M = (0.2, 1.6)  # a leg length in this range is taken to be in metres
LEG_LENGTH_RANGE_CM = (55, 120)  # and in this range, in centimetres
MIN_AIMED_BONE_LENGTH_LEGS = 0.01  # a shorter bone has no reliable direction
FLOOR_PERCENTILE = 5  # of the height of the lowest contact joint, over the frames
MAX_FLOOR_OFFSET_LEGS = 0.1  # a clip whose estimated floor is this close to z = 0 is not shifted
NEUTRAL_FRAME_FRACTION = 0.3  # the mean of this fraction of the frames, the most upright, replaces a missing rest pose
FLAT_FOOT_FRAME_FRACTION = 0.1  # a foot is assumed to be flat in this fraction of the frames, where it is lowest
MIN_STANDING_LEG_COSINE = 0.5  # between each leg and the trunk
MIN_STANDING_SHOULDER_COSINE = 0.8  # between the line of the shoulders and the line of the hip joints


def extract_motion(binding: Binding, trajectories: BoneTrajectories, frame_rate: float) -> Motion:
    """`trajectories` must have every mapped body bone. The motion has fingers if it also has finger bones."""
    rig = binding.rig
    joint_bones = {joint: bone for joint, bone in binding.joint_bones.items() if bone in trajectories}
    joint_count = len(JOINT_NAMES) if max(joint_bones) >= BODY_JOINT_COUNT else BODY_JOINT_COUNT
    if not is_standing_pose({joint: rig.heads[bone] for joint, bone in joint_bones.items()}):
        binding = _bind_to_neutral_pose(binding, joint_bones, trajectories)
    skeleton = Skeleton(binding.skeleton.rest[:joint_count], binding.skeleton.tips[:joint_count])
    world_rotations = _compute_world_rotations(skeleton, binding.rest_rotations, joint_bones, trajectories)

    hip_joints = get_joint_pair("UpLeg")
    hip_positions = {joint: trajectories[joint_bones[joint]].positions for joint in hip_joints}
    hip_center_offsets = quat.rotate(world_rotations[:, 0], skeleton.offsets[hip_joints].mean(axis=0))
    meters_per_unit = _infer_meters_per_unit(skeleton.leg_length)
    root_positions = (compute_pair_midpoint(hip_positions, "UpLeg") - hip_center_offsets) * meters_per_unit
    skeleton = skeleton.scale_by(meters_per_unit)
    rotations = to_local_rotations(world_rotations)

    positions, _ = skeleton.compute_world_transforms(root_positions, rotations[:, : max(CONTACT_JOINTS) + 1])
    floor_height = np.percentile(skeleton.compute_contact_heights(positions).min(axis=1), FLOOR_PERCENTILE)
    if binding.is_origin_on_floor:
        root_positions[:, 2] -= rig.origin[2] * meters_per_unit
    elif abs(floor_height) > MAX_FLOOR_OFFSET_LEGS * skeleton.leg_length:
        root_positions[:, 2] -= floor_height
    contacts = detect_foot_contacts(positions, frame_rate, skeleton.leg_length)
    return Motion(skeleton, frame_rate, root_positions, rotations, contacts, np.ones(len(root_positions)))


def is_standing_pose(joint_positions: dict[int, Array]) -> bool:
    """Whether `joint_positions` form a standing body. With all angles zero, many BVH skeletons collapse to a line."""

    def compute_direction(to_joint: int, from_joint: int) -> Array:
        return normalize_vectors(joint_positions[to_joint] - joint_positions[from_joint])

    up = normalize_vectors(joint_positions[JOINT["Head"]] - compute_pair_midpoint(joint_positions, "UpLeg"))
    leg_cosine = min(compute_direction(JOINT[side + "UpLeg"], JOINT[side + "Foot"]) @ up for side in SIDES)
    shoulder_cosine = compute_direction(*get_joint_pair("UpLeg")) @ compute_direction(*get_joint_pair("Arm"))
    return bool(leg_cosine > MIN_STANDING_LEG_COSINE and shoulder_cosine > MIN_STANDING_SHOULDER_COSINE)


def _compute_world_rotations(
    skeleton: Skeleton, rest_rotations: Array, joint_bones: dict[int, int], trajectories: BoneTrajectories
) -> Array:
    """[frames, joints, 4], from the T-pose. A joint that is not in `joint_bones` has its parent's rotation."""
    min_bone_length = MIN_AIMED_BONE_LENGTH_LEGS * skeleton.leg_length
    world_rotations: list[Array] = []
    for joint, parent in enumerate(skeleton.parents):
        if joint not in joint_bones:
            world_rotations.append(world_rotations[parent])
            continue
        trajectory = trajectories[joint_bones[joint]]
        rotations = quat.multiply(trajectory.rotations, rest_rotations[joint])
        tail_joint = TAIL_JOINTS.get(joint, -1)
        is_aimable = tail_joint in joint_bones and 0 < joint < BODY_JOINT_COUNT
        if is_aimable and compute_norms(skeleton.offsets[tail_joint]) > min_bone_length:
            # Unmapped bones between the two joints may also rotate, so aim at the actual position of `tail_joint`.
            bone_vectors = trajectories[joint_bones[tail_joint]].positions - trajectory.positions
            rotations = aim_rotation(rotations, skeleton.offsets[tail_joint], bone_vectors)
        world_rotations.append(rotations)
    return np.stack(world_rotations, axis=1)


def _infer_meters_per_unit(leg_length: float) -> float:
    """Metres or centimetres if `leg_length` is plausible in them; otherwise the scale to the standard leg length."""
    if LEG_LENGTH_RANGE_M[0] <= leg_length <= LEG_LENGTH_RANGE_M[1]:
        return 1.0
    if LEG_LENGTH_RANGE_CM[0] <= leg_length <= LEG_LENGTH_RANGE_CM[1]:
        return 0.01
    return STANDARD_SKELETON.leg_length / leg_length


def _average_rotations(rotations: Array) -> Array:
    """The chordal mean [4] of `rotations` [frames, 4]: the principal eigenvector of their outer products."""
    return np.linalg.eigh(rotations.T @ rotations)[1][:, -1]


def _select_lowest_frames(scores: Array, fraction: float) -> Array:
    """The indices of the `fraction` of the frames with the lowest `scores`; at least one."""
    return np.argsort(scores)[: max(1, round(fraction * len(scores)))]


def _bind_to_neutral_pose(binding: Binding, joint_bones: dict[int, int], trajectories: BoneTrajectories) -> Binding:
    """Bind to the clip's mean upright pose, with each foot as it is when flat on the floor."""
    rig, hips_bone = binding.rig, joint_bones[0]
    positions = {joint: trajectories[bone].positions for joint, bone in joint_bones.items()}
    head_positions = positions[JOINT["Head"]]
    negated_heights = (compute_pair_midpoint(positions, "Foot") - head_positions)[:, 2]
    upright_frames = _select_lowest_frames(negated_heights, NEUTRAL_FRAME_FRACTION)
    left_hip, right_hip = get_joint_pair("UpLeg")
    body_rotations = compute_upright_rotation(
        (head_positions - compute_pair_midpoint(positions, "UpLeg"))[upright_frames],
        (positions[left_hip] - positions[right_hip])[upright_frames],
    )
    hips_rotations = quat.multiply(quat.invert(body_rotations), trajectories[hips_bone].rotations[upright_frames])
    neutral_rotations = {0: _average_rotations(hips_rotations)}  # by joint, relative to the rig's rest pose
    heads, tails = rig.heads.copy(), rig.tails.copy()
    for joint, bone in list(joint_bones.items())[1:]:
        parent, frames = binding.find_mapped_ancestor(joint), upright_frames
        if joint in CONTACT_JOINTS:
            foot_joint = joint if joint in get_joint_pair("Foot") else parent
            foot_heights = (positions[foot_joint] + positions.get(TAIL_JOINTS[foot_joint], 0))[:, 2]
            frames = _select_lowest_frames(foot_heights, FLAT_FOOT_FRAME_FRACTION)
        to_parent_space = quat.invert(trajectories[joint_bones[parent]].rotations[frames])
        bone_rotations = trajectories[bone].rotations[frames]
        mean_offset = quat.rotate(to_parent_space, (positions[joint] - positions[parent])[frames]).mean(axis=0)
        heads[bone] = heads[joint_bones[parent]] + quat.rotate(neutral_rotations[parent], mean_offset)
        mean_local_rotation = _average_rotations(quat.multiply(to_parent_space, bone_rotations))
        neutral_rotations[joint] = quat.multiply(neutral_rotations[parent], mean_local_rotation)
        if joint in get_joint_pair("Foot"):
            sole_normal = quat.rotate(quat.invert(bone_rotations), UP).mean(axis=0)
            neutral_rotations[joint] = aim_rotation(neutral_rotations[joint], sole_normal, UP)
        tails[bone] = heads[bone] + quat.rotate(neutral_rotations[joint], rig.tails[bone] - rig.heads[bone])
    for joint, bone in binding.joint_bones.items():  # fingers without trajectories still orient the hand
        if joint not in joint_bones and (hand_joint := binding.find_mapped_ancestor(joint)) in joint_bones:
            hand_bone = joint_bones[hand_joint]
            offset = quat.rotate(neutral_rotations[hand_joint], rig.heads[bone] - rig.heads[hand_bone])
            heads[bone] = heads[hand_bone] + offset

    neutral_rig = replace(rig, heads=heads, tails=tails, origin=heads[hips_bone], orientation=quat.identity())
    bone_map = {JOINT_NAMES[joint]: rig.bone_names[bone] for joint, bone in binding.joint_bones.items()}
    neutral_binding = bind_rig(neutral_rig, bone_map)
    rest_rotations = neutral_binding.rest_rotations.copy()
    for joint, rotation in neutral_rotations.items():
        rest_rotations[joint] = quat.multiply(quat.invert(rotation), rest_rotations[joint])
    return replace(neutral_binding, rig=rig, rest_rotations=rest_rotations)

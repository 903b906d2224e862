"""Synthetic skeletons in the naming conventions of other tools, and a synthetic walk. No bpy."""

from dataclasses import replace

import numpy as np

from piying.core.motion import Motion, Skeleton
from piying.core.motion import quaternions as quat
from piying.core.motion.foot_contacts import solve_leg_ik
from piying.core.motion.humanoid.rig import Rig
from piying.core.motion.skeleton import JOINT, JOINT_NAMES, JOINT_PARENTS, SIDES, get_joint_pair

BODY_PARTS = "Hips Spine Spine1 Spine2 Neck Head Shoulder Arm ForeArm Hand UpLeg Leg Foot ToeBase".split()  # noqa: SIM905
# By convention: the format of a bone name, and the names of `BODY_PARTS`.
CONVENTIONS = {
    "mixamo": ("mixamorig1:{Side}{}", " ".join(BODY_PARTS)),
    "unreal": (
        "{}_{s}",
        "pelvis spine_01 spine_02 spine_03 neck_01 head clavicle upperarm lowerarm hand thigh calf foot ball",
    ),
    "vroid": (
        "J_Bip_{S}_{}",
        "Hips Spine Chest UpperChest Neck Head Shoulder UpperArm LowerArm Hand UpperLeg LowerLeg Foot ToeBase",
    ),
    "creator": (
        "CC_Base_{S}_{}",
        "Hip Waist Spine01 Spine02 NeckTwist01 Head Clavicle Upperarm Forearm Hand Thigh Calf Foot ToeBase",
    ),
    "cmu": (
        "{s}{}",
        "root lowerback upperback thorax lowerneck head clavicle humerus radius wrist femur tibia foot toes",
    ),
    "biped": (
        "Bip01 {S} {}",
        "Pelvis Spine Spine1 Spine2 Neck Head Clavicle UpperArm Forearm Hand Thigh Calf Foot Toe0",
    ),
    "daz": (
        "{s}{}",
        "Hip AbdomenLower AbdomenUpper Chest Neck Head Collar ShldrBend ForearmBend Hand ThighBend Shin Foot Toe",
    ),
    "smpl": ("{S}_{}", "Pelvis Spine1 Spine2 Spine3 Neck Head Collar Shoulder Elbow Wrist Hip Knee Ankle Foot"),
    "mmd": ("{}.{S}", "腰 上半身 上半身2 上半身3 首 頭 肩 腕 ひじ 手首 足 ひざ 足首 つま先"),
}
ANKLE_HEIGHT_M = 0.08  # of the standard skeleton
LEG_LENGTH_M = 0.84
WALK_SPEED_M_PER_S = 0.8
STANCE_FRACTION = 0.6  # of a stride


def format_bone_name(convention, joint_name):
    """The bone name of `joint_name` in `convention`. The convention "numbers" gives shuffled numeric names."""
    if convention == "numbers":
        return f"Bone.{JOINT[joint_name] * 37 % 101:03}"
    name_format, part_names = CONVENTIONS[convention]
    side = next((side for side in SIDES if joint_name.startswith(side)), "")
    part = joint_name.removeprefix(side)
    part_name = dict(zip(BODY_PARTS, part_names.split(), strict=True)).get(part, part)
    return name_format.format(part_name, Side=side, S=side[:1], s=side[:1].lower()).strip("._").replace("  ", " ")


def _compute_rest_pose(leg_scale, arm_drop_deg, has_fingers):
    """Heads and tails [joints, 3], with the arms lowered by `arm_drop_deg` and the elbows bent by half of that."""
    standard = Skeleton.create_standard(has_fingers=has_fingers)

    def scale_legs(positions):
        return positions + np.clip(positions[:, 2:] - ANKLE_HEIGHT_M, 0, LEG_LENGTH_M) * (0, 0, leg_scale - 1)

    skeleton = Skeleton(scale_legs(standard.rest), scale_legs(standard.tips))
    rotations = quat.identity(len(skeleton.rest))
    for sign, side in zip((1, -1), SIDES, strict=True):
        rotations[JOINT[side + "Arm"]] = quat.from_axis_angle((0, 1, 0), sign * np.radians(arm_drop_deg))
        rotations[JOINT[side + "ForeArm"]] = quat.from_axis_angle((0, 0, 1), -sign * np.radians(arm_drop_deg / 2))
    heads, world_rotations = skeleton.compute_world_transforms(skeleton.rest[0], rotations)
    return heads, heads + quat.rotate(world_rotations, skeleton.tips - skeleton.rest)


def create_bones(
    convention="mixamo", leg_scale=1.0, arm_drop_deg=0.0, has_root=False, has_extra_bones=False, has_fingers=True
):
    """A rest pose as {name: (parent, head, tail)}, with parents first, and its expected bone map.

    `has_extra_bones` adds the unmapped bones of real rigs: more spine bones, twist bones, eyes, cloth and leaf bones.
    """
    heads, tails = _compute_rest_pose(leg_scale, arm_drop_deg, has_fingers)
    bone_map = {joint_name: format_bone_name(convention, joint_name) for joint_name in JOINT_NAMES[: len(heads)]}
    root_name = "Origin" if has_root else None
    bones = {root_name: (None, np.zeros(3), np.array([0, 0.3, 0]))} if has_root else {}

    def add_extra_bone(stem, parent, head, tail):
        name = f"{stem} {len(bones)}" if convention != "numbers" else f"Bone.{200 + len(bones)}"
        bones[name] = (parent, np.array(head, float), np.array(tail, float))
        return name

    for joint, name in enumerate(bone_map.values()):
        parent_joint, part = JOINT_PARENTS[joint], JOINT_NAMES[joint].removeprefix("Left").removeprefix("Right")
        parent = bone_map[JOINT_NAMES[parent_joint]] if joint else root_name
        if has_extra_bones and part in ("Spine1", "Spine2", "ForeArm", "Hand", "Leg"):
            midpoint = (heads[parent_joint] + heads[joint]) / 2
            extra_name = add_extra_bone("Back" if "Spine" in part else "Twist", parent, midpoint, heads[joint])
            parent = parent if part == "Hand" else extra_name  # only the forearm's twist bone is outside the chain
        bones[name] = (parent, heads[joint], tails[joint])
        if has_extra_bones and part in ("Head", "ToeBase"):
            add_extra_bone("End", name, tails[joint], 2 * tails[joint] - heads[joint])
    for sign in (1, -1, 0) if has_extra_bones else ():
        if sign:
            eye_position = heads[JOINT["Head"]] + (sign * 0.03, -0.08, 0.07)
            add_extra_bone("Eye", bone_map["Head"], eye_position, eye_position - (0, 0.02, 0))
        parent, offset = bone_map["Hips"], np.array([sign * 0.04, 0.05 * (sign == 0), -0.13 * leg_scale])
        for index in range(1, 5):
            parent = add_extra_bone("Cloth", parent, heads[0] + index * offset, heads[0] + (index + 1) * offset)
    return bones, bone_map | ({"Root": root_name} if has_root else {})


def create_rig(bones, orientation=None):
    """A `Rig` named "Body" from {name: (parent, head, tail)}, rotated by the quaternion `orientation`."""
    orientation = quat.identity() if orientation is None else orientation
    names = tuple(bones)
    parent_names, heads, tails = zip(*bones.values(), strict=True)
    parents = tuple(names.index(parent) if parent else -1 for parent in parent_names)
    heads, tails = quat.rotate(orientation, np.array([heads, tails]))
    return Rig("Body", names, parents, heads, tails, np.ones(len(names), bool), np.zeros(3), orientation)


def create_walk(duration_s=2.0, frame_rate=24.0, trunk_revolutions=0.0):
    """A walk along -Y at 0.8 m/s, with one stride per second and exact contacts.

    The spine also yaws through `trunk_revolutions` over the clip.
    """
    skeleton, times = Skeleton.create_standard(), np.arange(round(duration_s * frame_rate)) / frame_rate
    swing = np.sin(2 * np.pi * times)
    rotations = quat.identity(len(times), len(skeleton.rest))
    rotations[:, 0] = quat.from_axis_angle((0, 0, 1), 0.1 * swing)
    trunk_yaws = 2 * np.pi * trunk_revolutions * times / duration_s - 0.2 * swing
    rotations[:, JOINT["Spine"]] = quat.from_axis_angle((0, 0, 1), trunk_yaws)
    rotations[:, JOINT["Spine2"]] = quat.from_axis_angle((1, 0, 0), 0.15 + 0.05 * swing)
    rotations[:, JOINT["Head"]] = quat.from_axis_angle((0, 0, 1), 0.3 * swing)
    rotations[:, get_joint_pair("Leg")] = quat.from_axis_angle((1, 0, 0), 0.3)
    for sign, side in zip((1, -1), SIDES, strict=True):
        arm_drop = quat.from_axis_angle((0, 1, 0), sign * 1.3)
        rotations[:, JOINT[side + "Arm"]] = quat.multiply(quat.from_axis_angle((1, 0, 0), sign * 0.5 * swing), arm_drop)
        rotations[:, JOINT[side + "ForeArm"]] = quat.from_axis_angle((0, 0, 1), -sign * 0.7 + 0.3 * swing)
        rotations[:, JOINT[side + "Hand"]] = quat.from_axis_angle((1, 0, 0), 0.8 * swing)
    root_positions = np.c_[0.02 * swing, -WALK_SPEED_M_PER_S * times, 0.91 + 0.01 * np.cos(4 * np.pi * times)]

    phase_offsets = (0, 0.5)  # of the left and right foot
    stride_indices, phases = np.divmod(times[:, None] + phase_offsets, 1)
    swing_progress = np.clip((phases - STANCE_FRACTION) / (1 - STANCE_FRACTION), 0, 1)
    forward_strides = (
        stride_indices - phase_offsets + STANCE_FRACTION / 2 + swing_progress**2 * (3 - 2 * swing_progress)
    )
    ankle_x = np.broadcast_to((0.09, -0.09), phases.shape)
    ankle_z = ANKLE_HEIGHT_M + 0.08 * np.sin(np.pi * swing_progress) ** 2
    ankle_positions = np.stack([ankle_x, -WALK_SPEED_M_PER_S * forward_strides, ankle_z], axis=-1)
    contacts = np.repeat(phases <= STANCE_FRACTION, 2, axis=1)
    motion = Motion(skeleton, frame_rate, root_positions, rotations, contacts, np.ones(len(times)))
    return replace(solve_leg_ik(motion, ankle_positions, quat.identity(len(times), 2)), contacts=contacts)

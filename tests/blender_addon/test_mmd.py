"""MMD rigs as mmd_tools builds them, and other trunks with few bones."""

from dataclasses import replace
from itertools import product

import bpy
import numpy as np
import pytest
from characters import EvaluatedAnimation, build_character, evaluate_bone_positions, get_fcurves
from skeletons import create_bones, create_walk

from piying.blender_addon.scene.characters.armature import store_bone_map
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.read_action import read_motion
from piying.blender_addon.scene.state import edit_armature_bones
from piying.core.arrays import compute_norms, normalize_vectors
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import JOINT
from piying.core.retarget.settings import RetargetSettings

NO_FOOT_PLANTING = RetargetSettings(plant_feet=False)
ENGLISH_NAMES = {
    "全ての親": "master",
    "センター": "center",
    "グルーブ": "groove",
    "腰": "waist",
    "下半身": "lower body",
    "上半身": "upper body",
    "首": "neck",
    "頭": "head",
    "肩": "shoulder",
    "肩P": "shoulderP",
    "肩C": "shoulderC",
    "腕": "arm",
    "腕捩": "arm twist",
    "ひじ": "elbow",
    "手首": "wrist",
    "腰キャンセル": "waist cancel",
    "足": "leg",
    "ひざ": "knee",
    "足首": "ankle",
    "足D": "legD",
    "ひざD": "kneeD",
    "足首D": "ankleD",
    "足ＩＫ": "leg IK",
    "つま先ＩＫ": "toe IK",
}
# By Japanese bone name: the parent, head and tail.
TRUNK = {
    "全ての親": (None, (0, 0, 0), (0, 0, 0.1)),
    "センター": ("全ての親", (0, 0, 0.6), (0, 0, 0.5)),
    "グルーブ": ("センター", (0, 0, 0.62), (0, 0, 0.7)),
    "腰": ("グルーブ", (0, 0.02, 0.97), (0, 0, 1.05)),
    "下半身": ("腰", (0, 0, 1.05), (0, 0, 0.9)),
    "上半身": ("腰", (0, 0, 1.05), (0, 0, 1.47)),
    "首": ("上半身", (0, 0, 1.47), (0, 0, 1.56)),
    "頭": ("首", (0, 0, 1.56), (0, 0, 1.75)),
}
HIP, KNEE, ANKLE, TOE = (0.09, 0, 0.9), (0.09, -0.015, 0.5), (0.09, 0, 0.08), (0.09, -0.15, 0)
LEFT_SIDE = {
    "肩P": ("上半身", (0.03, 0, 1.42), (0.03, 0, 1.46)),
    "肩": ("肩P", (0.03, 0, 1.42), (0.17, 0, 1.42)),
    "肩C": ("肩", (0.17, 0, 1.42), (0.17, 0, 1.46)),
    "腕": ("肩C", (0.17, 0, 1.42), (0.38, 0.01, 1.22)),
    "腕捩": ("腕", (0.275, 0.005, 1.32), (0.38, 0.01, 1.22)),
    "ひじ": ("腕捩", (0.38, 0.01, 1.22), (0.57, 0, 1.04)),
    "手首": ("ひじ", (0.57, 0, 1.04), (0.64, 0, 0.97)),
    "腰キャンセル": ("下半身", HIP, (0.09, 0, 0.95)),
    "足": ("腰キャンセル", HIP, KNEE),
    "ひざ": ("足", KNEE, ANKLE),
    "足首": ("ひざ", ANKLE, TOE),
    "足D": ("腰キャンセル", HIP, KNEE),
    "ひざD": ("足D", KNEE, ANKLE),
    "足首D": ("ひざD", ANKLE, TOE),
    "足ＩＫ": ("全ての親", ANKLE, (0.09, 0.1, 0.08)),
    "つま先ＩＫ": ("足ＩＫ", TOE, (0.09, -0.15, -0.08)),
}
SKINNED_LIMBS = {"Arm": "腕", "ForeArm": "ひじ", "Hand": "手首", "UpLeg": "足D", "Leg": "ひざD", "Foot": "足首D"}


def build_mmd_rig(is_english):
    """A rig with leg and toe IK, knee limits and additional-rotation constraints; and its skinned limbs as a map."""

    def get_name(stem, side=""):
        return stem and (ENGLISH_NAMES[stem] if is_english else stem) + (f".{side}" if stem in LEFT_SIDE else "")

    bones = {
        get_name(stem, side): (get_name(parent, side), np.multiply(head, (sign, 1, 1)), np.multiply(tail, (sign, 1, 1)))
        for side, sign in (("L", 1), ("R", -1))
        for stem, (parent, head, tail) in (TRUNK | LEFT_SIDE).items()
    }
    armature = build_character(bones)
    with edit_armature_bones(bpy.context, armature) as edit_bones:
        for bone in edit_bones:
            bone.roll = 0
    for side in "LR":
        pose_bones = {stem: armature.pose.bones[get_name(stem, side)] for stem in ENGLISH_NAMES}
        for stem, target, chain_count in (("ひざ", "足ＩＫ", 2), ("足首", "つま先ＩＫ", 1)):
            constraint = pose_bones[stem].constraints.new("IK")
            constraint.target, constraint.subtarget = armature, pose_bones[target].name
            constraint.chain_count = chain_count
        knee = pose_bones["ひざ"]
        knee.use_ik_limit_x = knee.use_ik_limit_y = knee.use_ik_limit_z = True
        knee.ik_min_x = knee.ik_min_y = knee.ik_max_y = knee.ik_min_z = knee.ik_max_z = 0
        additional_rotations = {
            "足D": ("足", 1),
            "ひざD": ("ひざ", 1),
            "足首D": ("足首", 1),
            "腰キャンセル": ("腰", -1),
            "肩C": ("肩P", -1),
        }
        for stem, (target, factor) in additional_rotations.items():
            constraint = pose_bones[stem].constraints.new("TRANSFORM")
            constraint.target, constraint.subtarget = armature, pose_bones[target].name
            constraint.owner_space, constraint.target_space = "LOCAL", "LOCAL_OWNER_ORIENT"
            constraint.map_from = constraint.map_to = "ROTATION"
            constraint.from_rotation_mode = constraint.to_euler_order = "XYZ"
            for (bound, angle), axis in product((("min", -np.pi), ("max", np.pi)), "xyz"):
                setattr(constraint, f"from_{bound}_{axis}_rot", angle)
                setattr(constraint, f"to_{bound}_{axis}_rot", factor * angle)
    limb_map = {
        side + joint: get_name(stem, side[0]) for side in ("Left", "Right") for joint, stem in SKINNED_LIMBS.items()
    }
    return armature, limb_map


@pytest.mark.parametrize("is_english", [False, True])
def test_skinned_bones_of_an_mmd_rig_follow_the_motion(context, is_english):
    armature, limb_map = build_mmd_rig(is_english)
    walk = create_walk()
    rotations = walk.rotations.copy()
    rotations[:, 0] = quat.multiply(quat.from_axis_angle((0, 0, 1), np.linspace(0, 2.5, walk.frames)), rotations[:, 0])
    walk = replace(walk, rotations=rotations)
    action = perform(context, walk, "Walk", armature, settings=NO_FOOT_PLANTING).animation_data.action
    animation = EvaluatedAnimation(armature, limb_map, walk.frames)
    assert animation.measure_limb_error_deg(walk) < 1
    assert animation.measure_excess_rotation_deg(walk) < 1
    foot_joints = [JOINT["LeftFoot"], JOINT["RightFoot"]]
    foot_errors = quat.compute_angle(
        read_motion(context, armature).world_rotations[:, foot_joints], walk.world_rotations[:, foot_joints]
    )
    assert np.degrees(foot_errors).max() < 1
    translated_bone_names = {
        curve.group.name
        for curve in get_fcurves(action)
        if "location" in curve.data_path and len(curve.keyframe_points) > 1
    }
    assert translated_bone_names & {"センター", "center"}


def test_planted_feet_of_an_mmd_rig_do_not_slide(context):
    (armature, limb_map), walk = build_mmd_rig(False), create_walk()
    perform(context, walk, "Walk", armature)
    ankle_positions = EvaluatedAnimation(armature, limb_map, walk.frames).get_positions(["LeftFoot", "RightFoot"])
    ankle_contact_mask = (walk.contacts[1:] & walk.contacts[:-1])[:, ::2]
    assert compute_norms(np.diff(ankle_positions, axis=0))[ankle_contact_mask].max() < 1e-3


@pytest.mark.parametrize(
    "missing_joints", [("Spine1",), ("Spine1", "Spine2"), ("Spine1", "Spine2", "Neck"), ("Spine", "Spine1", "Spine2")]
)
def test_trunk_with_fewer_bones_matches_the_source_direction(context, missing_joints):
    bones, bone_map = create_bones("unreal", has_fingers=False)
    for joint in missing_joints:
        name = bone_map.pop(joint)
        new_parent = bones.pop(name)[0]
        bones = {key: (new_parent if parent == name else parent, *ends) for key, (parent, *ends) in bones.items()}
    if "Spine2" not in bone_map and "Spine" in bone_map:
        bone_map["Spine2"] = bone_map.pop("Spine")
    armature, walk = build_character(bones), create_walk(0.5)
    store_bone_map(armature, bone_map)
    rotations = walk.rotations.copy()
    rotations[:, 1:4] = quat.from_axis_angle((1, 0, 0), np.radians([5, 25, 40]))
    walk = replace(walk, rotations=rotations)
    top_joint = "Neck" if "Neck" in bone_map else "Head"
    expected = normalize_vectors(walk.positions[5, JOINT[top_joint]] - walk.positions[5, 0])

    def measure_trunk_direction():
        hips_position, top_position = evaluate_bone_positions(armature, [bone_map["Hips"], bone_map[top_joint]], [6])[0]
        return normalize_vectors(top_position - hips_position)

    perform(context, walk, "Bend", armature, settings=NO_FOOT_PLANTING)
    actual = measure_trunk_direction()
    assert np.degrees(np.arccos(min(actual @ expected, 1))) < 1.5
    perform(context, read_motion(context, armature), "Again", armature, settings=NO_FOOT_PLANTING)
    assert measure_trunk_direction() == pytest.approx(actual, abs=1e-4)

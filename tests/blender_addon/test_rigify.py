"""Retargeting onto a generated Rigify rig, and exporting it."""

import bpy
import numpy as np
import pytest
from characters import (
    LIMBS,
    EvaluatedAnimation,
    ensure_rigify_file,
    evaluate_bone_positions,
    get_fcurves,
    import_game_file,
)
from skeletons import create_walk

from piying.blender_addon.scene.character_file import load_character
from piying.blender_addon.scene.characters.armature import read_mappable_rig
from piying.blender_addon.scene.export import export_character
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.read_action import read_motion
from piying.core.arrays import compute_norms
from piying.core.errors import PiyingError
from piying.core.motion import quaternions as quat
from piying.core.motion.humanoid.mapping import detect_bone_map
from piying.core.motion.skeleton import JOINT
from piying.core.retarget.settings import RetargetSettings

NO_FOOT_PLANTING = RetargetSettings(plant_feet=False)


@pytest.fixture
def rig(context, tmp_path_factory):
    return load_character(ensure_rigify_file(tmp_path_factory))


def evaluate_deform_bones(rig, motion):
    bone_map = {joint: bone.replace("ORG-", "DEF-") for joint, bone in detect_bone_map(read_mappable_rig(rig)).items()}
    return EvaluatedAnimation(rig, bone_map, motion.frames)


def test_keyframed_controls_move_the_deform_bones_regardless_of_the_previous_pose(context, rig):
    walk = create_walk(2.5, trunk_revolutions=1)
    context.scene.piying_retarget.character = rig
    rig.piying_map.rows["LeftArm"].bone, rig.piying_map.rows["LeftLeg"].bone = "upper_arm_fk.L", "DEF-shin.L"
    rig.pose.bones["chest"].rotation_quaternion = (1, 0.3, 0, 0)
    rig.pose.bones["shin_tweak.L"].location.x = 0.1
    rig.pose.bones["root"].scale = (0.8, 0.8, 0.8)
    action = perform(context, walk, "Walk", rig, settings=NO_FOOT_PLANTING).animation_data.action
    deform_bones = evaluate_deform_bones(rig, walk)
    assert deform_bones.measure_limb_error_deg(walk) < 0.1
    assert deform_bones.measure_excess_rotation_deg(walk) < 10  # Rigify distributes twist along its deform bones
    original_bones = EvaluatedAnimation(rig, detect_bone_map(read_mappable_rig(rig)), walk.frames)
    assert original_bones.measure_excess_rotation_deg(walk) < 0.1
    data_paths = [curve.data_path for curve in get_fcurves(action)]
    assert not [path for path in data_paths if any(prefix in path for prefix in ("DEF-", "ORG-", "MCH-"))]
    errors_deg = np.degrees(quat.compute_angle(read_motion(context, rig).world_rotations, walk.world_rotations))
    assert errors_deg[:, JOINT["Spine2"] :].max() < 0.1


@pytest.mark.parametrize("tolerance_mm", [0, 10])
def test_ik_matches_fk_and_feet_stay_planted_in_both(context, rig, tolerance_mm):
    walk, settings = create_walk(1.5), RetargetSettings(tolerance_mm=tolerance_mm)
    action = perform(context, walk, "Walk", rig, settings=settings).animation_data.action
    fk = evaluate_deform_bones(rig, walk)
    for curve in get_fcurves(action):
        curve.mute = curve.data_path.endswith('["IK_FK"]') or "foot_fk" in curve.data_path
    for bone_name in ("thigh_parent.L", "thigh_parent.R", "upper_arm_parent.L", "upper_arm_parent.R"):
        rig.pose.bones[bone_name]["IK_FK"] = 0.0
    rig.update_tag()
    ik = evaluate_deform_bones(rig, walk)
    assert max(fk.measure_foot_slide_mm(walk), ik.measure_foot_slide_mm(walk)) < 1
    _, middle_joints, end_joints = zip(*LIMBS, strict=True)
    end_errors_m = compute_norms(ik.get_positions(end_joints) - fk.get_positions(end_joints))
    middle_errors_m = compute_norms(ik.get_positions(middle_joints) - fk.get_positions(middle_joints))
    assert end_errors_m.max() < 0.001 + 2 * tolerance_mm / 1000
    assert middle_errors_m.max() < 0.012 + 2 * tolerance_mm / 1000  # Blender's IK solver is iterative


def test_metarig_is_rejected_only_if_it_has_a_generated_rig(context, rig):
    metarig, walk = bpy.data.objects["metarig"], create_walk(1)
    metarig.data["rigify_target_rig"] = rig
    with pytest.raises(PiyingError, match=r"metarig is a metarig.*choose rig"):
        perform(context, walk, "Walk", metarig)
    del metarig.data["rigify_target_rig"]
    perform(context, walk, "Walk", metarig, settings=NO_FOOT_PLANTING)
    assert evaluate_deform_bones(metarig, walk).measure_limb_error_deg(walk) < 0.1


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_export_contains_only_the_deform_bones_in_one_hierarchy(context, rig, tmp_path, suffix):
    perform(context, create_walk(2.5), "Walk", rig)
    for frame, jaw_rotation_x in ((10, 0), (12, 0.3), (14, 0)):  # facial keyframes that sparse sampling would miss
        rig.pose.bones["jaw_master"].rotation_quaternion = (1, jaw_rotation_x, 0, 0)
        rig.keyframe_insert('pose.bones["jaw_master"].rotation_quaternion', frame=frame)
    deform_names = [bone.name for bone in rig.data.bones if bone.use_deform]
    frame_offsets = np.array([0, 11, 25, 40, 59])
    expected = evaluate_bone_positions(rig, deform_names, (frame_offsets + 1).tolist())
    initial_counts = len(rig.data.bones), len(bpy.data.armatures), len(bpy.data.scenes)
    export_character(context, rig, tmp_path / f"walk{suffix}")
    assert (len(rig.data.bones), len(bpy.data.armatures), len(bpy.data.scenes)) == initial_counts

    imported_armature, first_frame = import_game_file(tmp_path / f"walk{suffix}")
    bones = imported_armature.data.bones
    assert sorted(bones.keys()) == sorted([*deform_names, "root"])
    assert [bone.name for bone in bones["root"].children] == ["DEF-spine"]
    assert bones["DEF-upper_arm.L"].parent.name == "DEF-shoulder.L"
    actual = evaluate_bone_positions(imported_armature, deform_names, (frame_offsets + first_frame).tolist())
    assert compute_norms(actual - expected).max() < 1e-3

    short_walk = create_walk(0.5)
    perform(context, short_walk, "Short", imported_armature, settings=NO_FOOT_PLANTING)
    assert evaluate_deform_bones(imported_armature, short_walk).measure_limb_error_deg(short_walk) < 2

"""Retargeting onto armatures, checked on Blender's evaluated pose."""

from dataclasses import replace
from math import radians

import bpy
import numpy as np
import pytest
from characters import (
    FOOT_JOINTS,
    EvaluatedAnimation,
    build_character,
    count_keyframes,
    evaluate_bone_positions,
    get_fcurves,
)
from mathutils import Euler, Matrix
from skeletons import create_bones, create_walk

from piying.blender_addon.scene.animation.curve_sampling import sample_property
from piying.blender_addon.scene.animation.keyframes import assign_new_action, write_curves
from piying.blender_addon.scene.character_file import find_character_meshes, load_character
from piying.blender_addon.scene.characters.armature import read_mappable_rig
from piying.blender_addon.scene.labels.segments import read_segments
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.read_action import read_character_skeleton, read_motion
from piying.blender_addon.scene.state import edit_armature_bones
from piying.core.arrays import compute_norms
from piying.core.errors import PiyingError
from piying.core.motion import Segment
from piying.core.motion import quaternions as quat
from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.bvh_writer import write_bvh
from piying.core.motion.humanoid.mapping import detect_bone_map
from piying.core.motion.skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair
from piying.core.retarget.settings import RetargetSettings

NO_FOOT_PLANTING = RetargetSettings(plant_feet=False)
ROTATION_MODES = ("QUATERNION", "XYZ", "ZXY", "YZX", "AXIS_ANGLE")
FBX_IMPORT_MATRIX = Matrix.LocRotScale((2, 1, 0), Euler((radians(90), 0, radians(90))), (0.01, 0.01, 0.01))


def build_a_pose_rig():
    bones, bone_map = create_bones(leg_scale=0.7, arm_drop_deg=50)
    return build_character(bones, FBX_IMPORT_MATRIX, rotation_modes=ROTATION_MODES), bone_map


def build_unnamed_rig():
    bones, bone_map = create_bones("numbers", leg_scale=1.3, arm_drop_deg=30, has_root=True, has_extra_bones=True)
    return build_character(bones, Matrix.Rotation(2.0, 4, "Z")), bone_map


def build_rig_with_connected_hips():
    bones, bone_map = create_bones("unreal", has_root=True, has_extra_bones=True)
    return build_character(bones, connected_bone_names=["pelvis", "foot_l"], rotation_modes=ROTATION_MODES), bone_map


def build_rig_with_disabled_inheritance():
    bones, bone_map = create_bones("vroid", has_root=True)
    armature = build_character(bones)
    for joint in ("Head", "LeftArm", "RightLeg"):
        armature.data.bones[bone_map[joint]].use_inherit_rotation = False
    armature.data.bones[bone_map["Hips"]].use_local_location = False
    return armature, bone_map


def build_biped_rig():
    """The 3ds Max hierarchy: the thighs are children of the spine, and the clavicles of the neck."""
    bones, bone_map = create_bones("biped")
    for side in ("Left", "Right"):
        for joint, parent in (("UpLeg", "Spine"), ("Shoulder", "Neck")):
            bones[bone_map[side + joint]] = (bone_map[parent], *bones[bone_map[side + joint]][1:])
    return build_character(bones), bone_map


def build_posed_rig():
    armature, bone_map = build_unnamed_rig()
    rng = np.random.default_rng(0)
    for bone in armature.pose.bones:
        bone.location, bone.rotation_quaternion = rng.normal(0, 0.1, 3), rng.normal(size=4)
    armature.pose.bones["Origin"].scale = (0.5, 0.5, 0.5)
    armature.pose.bones[bone_map["LeftLeg"]].scale = (1, 2, 1)
    return armature, bone_map


def build_rig_with_feet_parented_to_root():
    bones, bone_map = create_bones("unreal", leg_scale=0.8, has_root=True)
    for foot in ("foot_l", "foot_r"):
        bones[foot] = ("Origin", *bones[foot][1:])
    return build_character(bones), bone_map


RIG_BUILDERS = [
    build_a_pose_rig,
    build_unnamed_rig,
    build_rig_with_connected_hips,
    build_rig_with_disabled_inheritance,
    build_biped_rig,
    build_posed_rig,
    build_rig_with_feet_parented_to_root,
]


def assert_retarget_matches_motion(context, armature, bone_map, motion):
    perform(context, motion, "Unplanted", armature, settings=NO_FOOT_PLANTING)
    animation = EvaluatedAnimation(armature, bone_map, motion.frames)
    assert animation.measure_limb_error_deg(motion) < 0.1
    assert animation.measure_excess_rotation_deg(motion) < 0.1
    perform(context, motion, "Planted", armature)
    animation = EvaluatedAnimation(armature, bone_map, motion.frames)
    assert animation.measure_foot_slide_mm(motion) < 0.1
    scale = read_character_skeleton(armature).leg_length / motion.skeleton.leg_length
    hip_centers = animation.get_positions(["LeftUpLeg", "RightUpLeg"]).mean(axis=1)
    expected_hip_centers = motion.positions[:, get_joint_pair("UpLeg")].mean(axis=1) * scale
    assert hip_centers[:, :2] == pytest.approx(expected_hip_centers[:, :2], abs=1e-3)
    assert -0.02 < animation.get_positions(FOOT_JOINTS)[..., 2].min() < 0.05
    extracted_foot_positions = read_motion(context, armature).positions[:, JOINT["LeftFoot"]]
    assert extracted_foot_positions == pytest.approx(animation.get_positions(["LeftFoot"])[:, 0], abs=1e-3)


@pytest.mark.parametrize("build_rig", RIG_BUILDERS)
def test_synthetic_rig_reproduces_the_motion(context, build_rig):
    assert_retarget_matches_motion(context, *build_rig(), create_walk(trunk_revolutions=1))


@pytest.mark.parametrize(
    "file_name",
    [
        "rigs/def_names_with_actions.glb",
        "rigs/mixamo.fbx",
        "rigs/unreal_names.glb",
        "rigs/vrm0.vrm",
        "avatars/AIAN_F_1_Casual.glb",
    ],
)
def test_real_character_reproduces_a_mocap_clip(context, shared, file_name):
    armature = load_character(shared / file_name)
    context.scene.render.fps = 24
    bpy.data.batch_remove(find_character_meshes(armature))
    motion = read_bvh(shared / "mocap/bvh/walk.bvh").resample(24)
    assert_retarget_matches_motion(context, armature, detect_bone_map(read_mappable_rig(armature)), motion)


def test_ik_legs_follow_their_keyframed_targets(context):
    bones, bone_map = create_bones("unreal", has_root=True)
    for side in "lr":
        _, knee, ankle = bones[f"calf_{side}"]
        knee -= (0, 0.03, 0)
        bones[f"thigh_{side}"][2][:] = knee
        bones[f"ik_{side}"] = ("Origin", ankle, ankle + (0, 0.1, 0))
        bones[f"pole_{side}"] = ("Origin", knee - (0, 0.5, 0), knee - (0, 0.6, 0))
    armature = build_character(bones)
    with edit_armature_bones(context, armature) as edit_bones:
        for bone in edit_bones:
            bone.roll = 0
    for side in "lr":
        ik = armature.pose.bones[f"calf_{side}"].constraints.new("IK")
        ik.target = ik.pole_target = armature
        ik.subtarget, ik.pole_subtarget, ik.chain_count, ik.pole_angle = f"ik_{side}", f"pole_{side}", 2, radians(-90)
    walk = create_walk()
    perform(context, walk, "Walk", armature)
    animation = EvaluatedAnimation(armature, bone_map, walk.frames)
    assert animation.measure_limb_error_deg(walk) < 2
    assert animation.measure_foot_slide_mm(walk) < 1


def test_limb_overridden_by_a_constraint_is_rejected_without_changes(context):
    armature, bone_map = build_a_pose_rig()
    first_action = perform(context, create_walk(), "First", armature).animation_data.action
    armature.pose.bones[bone_map["LeftArm"]].constraints.new("DAMPED_TRACK").target = bpy.data.objects.new("Lamp", None)
    armature.pose.bones[bone_map["LeftArm"]].constraints[0].target.location = (0, 0, 9)
    with pytest.raises(PiyingError, match="override mixamorig1:LeftArm"):
        perform(context, create_walk(), "Second", armature)
    assert list(bpy.data.actions) == [first_action] == [armature.animation_data.action]
    assert len(bpy.data.scenes) == 1


def test_twist_and_extra_spine_bones_get_half_of_the_rotation(context):
    armature, bone_map = build_rig_with_connected_hips()
    walk = create_walk()
    perform(context, walk, "Walk", armature)
    context.scene.frame_set(7)  # the hand is twisted by 0.8 radians
    bones = armature.pose.bones
    twist_bone = next(bone for bone in bones[bone_map["LeftForeArm"]].children if bone.name.startswith("Twist"))
    assert twist_bone.matrix_basis.to_quaternion().angle == pytest.approx(0.4, abs=0.02)
    assert bones[bone_map["Spine2"]].parent.matrix_basis.to_quaternion().angle == pytest.approx(0.1, abs=1e-3)


def test_finger_directions_transfer_between_rest_poses(context):
    source = build_character(create_bones(arm_drop_deg=45)[0])
    perform(context, create_walk(), "Walk", source)
    source.pose.bones["mixamorig1:LeftHandIndex2"].rotation_quaternion = Euler((0.9, 0, 0)).to_quaternion()
    target, bone_map = build_unnamed_rig()
    perform(context, read_motion(context, source, fingers=True), "Walk", target)
    context.scene.frame_set(5)
    finger_vector = target.matrix_world @ target.pose.bones[bone_map["LeftHandIndex2"]].vector
    assert finger_vector.angle(source.pose.bones["mixamorig1:LeftHandIndex2"].vector) < 1e-3


@pytest.mark.parametrize(("root_mode", "root_factor", "hips_factor"), [("ROOT", 1, 1), ("HIPS", 0, 1), ("NONE", 0, 0)])
def test_root_mode_selects_the_translated_bones(context, root_mode, root_factor, hips_factor):
    armature = build_character(create_bones("unreal", has_root=True)[0])
    perform(context, create_walk(), "Walk", armature, settings=RetargetSettings(root=root_mode))
    translations = np.diff(evaluate_bone_positions(armature, ["Origin", "pelvis"], [1, 25]), axis=0)[0]
    assert translations == pytest.approx(np.outer([root_factor, hips_factor], (0, -0.8, 0)), abs=0.02)


def test_character_start_uses_the_object_position_and_heading(context):
    armature = build_character(create_bones("unreal")[0])
    armature.location, armature.rotation_euler.z = (5, 3, 2), radians(90)
    context.view_layer.update()
    perform(context, create_walk(), "Walk", armature, settings=RetargetSettings(start="CHARACTER"))
    hips_positions = evaluate_bone_positions(armature, ["pelvis"], [1, 25])[:, 0]
    assert hips_positions == pytest.approx(np.array([[5, 3, 2.92], [5.8, 3, 2.92]]), abs=0.05)


@pytest.mark.parametrize("scale", [(-1, 1, 1), (1, 1.2, 0.8)])
def test_feet_stay_planted_with_negative_or_nonuniform_object_scale(context, scale):
    bones, bone_map = create_bones()
    armature, walk = build_character(bones), create_walk()
    armature.scale = scale
    context.view_layer.update()
    perform(context, walk, "Walk", armature)
    assert EvaluatedAnimation(armature, bone_map, walk.frames).measure_foot_slide_mm(walk) < 0.1


@pytest.mark.parametrize("build_rig", [build_a_pose_rig, build_rig_with_connected_hips])
@pytest.mark.parametrize("tolerance_mm", [1, 10])
def test_keyframe_reduction_respects_tolerance_and_contacts(context, build_rig, tolerance_mm):
    (armature, bone_map), walk = build_rig(), create_walk(3)
    dense_keyframe_count = count_keyframes(perform(context, walk, "Dense", armature).animation_data.action)
    exact = EvaluatedAnimation(armature, bone_map, walk.frames)
    settings = RetargetSettings(tolerance_mm=tolerance_mm)
    action = perform(context, walk, "Reduced", armature, settings=settings).animation_data.action
    reduced = EvaluatedAnimation(armature, bone_map, walk.frames)
    errors_m = compute_norms(reduced.get_positions(exact.joint_names) - exact.get_positions(exact.joint_names))
    assert errors_m.max() <= tolerance_mm / 1000 + 1e-5
    assert reduced.measure_foot_slide_mm(walk) < 1
    assert count_keyframes(action) < 0.6 * dense_keyframe_count
    interpolations = {keyframe.interpolation for curve in get_fcurves(action) for keyframe in curve.keyframe_points}
    assert interpolations <= {"BEZIER", "CONSTANT"}


@pytest.mark.parametrize("is_reduced", [False, True])
def test_loop_accumulates_root_translation_across_cycles(context, is_reduced):
    armature, bone_map = build_unnamed_rig()
    perform(context, create_walk(4), "Walk", armature)
    scene = context.scene
    scene.piying_retarget.character, scene.piying_retarget.reduce = armature, is_reduced
    scene.use_preview_range, scene.frame_preview_start, scene.frame_preview_end = True, 20, 52
    assert bpy.ops.piying.make_loop() == {"FINISHED"}
    assert tuple(armature.animation_data.action.frame_range) == (1, 25)
    positions = EvaluatedAnimation(armature, bone_map, 72).get_positions(list(bone_map)[:BODY_JOINT_COUNT])
    two_cycle_translation = np.broadcast_to((0, -1.6 * 1.3, 0), (24, BODY_JOINT_COUNT, 3))  # the legs are scaled by 1.3
    assert positions[48:] - positions[:24] == pytest.approx(two_cycle_translation, abs=2e-3)


@pytest.mark.parametrize("mode", ["OBJECT", "POSE", "EDIT"])
def test_operator_preserves_actions_rest_pose_mode_and_frame(context, tmp_path, mode):
    armature, bone_map = build_a_pose_rig()
    existing_action = perform(context, create_walk(1), "walk", armature).animation_data.action
    keyframe_count = count_keyframes(existing_action)
    rest_matrices = np.array([bone.matrix_local for bone in armature.data.bones])
    write_bvh(create_walk(), tmp_path / "walk.bvh")
    context.scene.piying_retarget.character = armature
    context.scene.frame_set(9)
    bpy.ops.object.mode_set(mode=mode)
    assert bpy.ops.piying.retarget(filepath=str(tmp_path / "walk.bvh")) == {"FINISHED"}
    assert (armature.mode, context.scene.frame_current) == (mode, 9)
    bpy.ops.object.mode_set(mode="OBJECT")
    assert (existing_action.name, existing_action.use_fake_user, count_keyframes(existing_action)) == (
        "walk",
        True,
        keyframe_count,
    )
    assert np.array([bone.matrix_local for bone in armature.data.bones]) == pytest.approx(rest_matrices, abs=1e-3)
    assert EvaluatedAnimation(armature, bone_map, 48).measure_limb_error_deg(create_walk()) < 10


def test_retarget_from_an_armature_copies_motion_and_labels(context):
    source = perform(context, replace(create_walk(), segments=(Segment(0.5, 1.5, "Walking"),)), "Walk")
    target, bone_map = build_unnamed_rig()
    properties = context.scene.piying_retarget
    properties.source, properties.character, properties.plant_feet = source, target, False
    assert bpy.ops.piying.retarget() == {"FINISHED"}
    assert EvaluatedAnimation(target, bone_map, 48).measure_limb_error_deg(create_walk()) < 0.1
    [segment] = read_segments(target.animation_data.action)
    assert (segment.start, segment.end, segment.label) == (13, 37, "Walking")


def test_object_location_keyframes_are_read_as_root_translation(context):
    armature = perform(context, create_walk().remove_root_translation(), "Walk")
    for frame in (1, 48):
        armature.location.x = frame - 1
        armature.keyframe_insert("location", frame=frame)
    assert read_motion(context, armature).root[[0, -1], 0] == pytest.approx((0, 47), abs=1e-4)


@pytest.mark.parametrize("handle_type", ["AUTO_CLAMPED", "AUTO", "VECTOR", "FREE"])
@pytest.mark.parametrize(("first_frame", "max_error"), [(-20, 1e-4), (17_000, 2e-3)])  # frames are float32
def test_bezier_sampling_matches_fcurve_evaluate(context, handle_type, first_frame, max_error):
    channelbag, rng = assign_new_action(context.scene, "Keys")[1], np.random.default_rng(0)
    write_curves(
        channelbag, "gravity", first_frame + rng.integers(1, 12, 30).cumsum(), rng.normal(size=30), "", "BEZIER"
    )
    curve, frames = channelbag.fcurves[0], first_frame + np.arange(-5, 300, 0.5)
    for point in curve.keyframe_points:
        point.handle_left_type = point.handle_right_type = handle_type
        point.handle_right.x += 0.3
    curve.update()
    expected = [curve.evaluate(frame) for frame in frames]
    assert sample_property([0], [curve], frames)[:, 0] == pytest.approx(expected, abs=max_error)


def test_bvh_imported_by_blender_matches_read_bvh(context, shared):
    path = shared / "mocap" / "bvh" / "run.bvh"
    bpy.ops.import_anim.bvh(filepath=str(path), update_scene_fps=True)
    actual, expected = read_motion(context, context.object), read_bvh(path)
    assert (
        np.degrees(quat.compute_angle(actual.world_rotations, expected.world_rotations[:, :BODY_JOINT_COUNT])).max() < 1
    )
    assert actual.positions == pytest.approx(expected.positions[:, :BODY_JOINT_COUNT], abs=0.01)


def test_corrected_bone_map_is_restored_from_a_preset_and_used(context, tmp_path):
    armature, bone_map = build_unnamed_rig()
    context.scene.piying_retarget.character = armature
    rows = armature.piying_map.rows
    assert {row.name: row.bone for row in rows} == bone_map
    rows["Root"].bone = ""
    bpy.ops.piying.save_map(filepath=str(tmp_path / "map.json"))
    bpy.ops.piying.detect_map()
    assert rows["Root"].bone == "Origin"
    bpy.ops.piying.load_map(filepath=str(tmp_path / "map.json"))
    perform(context, create_walk(), "Walk", armature)
    assert evaluate_bone_positions(armature, ["Origin"], [40])[0, 0] == pytest.approx(0, abs=1e-6)


def test_non_humanoid_armature_is_rejected(context, tmp_path):
    context.scene.piying_retarget.character = build_character({"Arm": (None, np.zeros(3), np.ones(3))})
    write_bvh(create_walk(), tmp_path / "walk.bvh")
    with pytest.raises(RuntimeError, match=r"Hero cannot be mapped.*Hips, Head, LeftUpLeg"):
        bpy.ops.piying.retarget(filepath=str(tmp_path / "walk.bvh"))
    assert not bpy.data.actions

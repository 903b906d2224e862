"""The approximation of Rigify's constraints matches Blender, and falls back to it for what it does not model."""

from dataclasses import dataclass

import bpy
import numpy as np
import pytest
from characters import ensure_rigify_file, get_fcurves, key_controls
from mathutils import Matrix, Vector
from skeletons import create_walk

from piying.blender_addon.scene.character_file import load_character
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.read_action import read_motion
from piying.blender_addon.scene.rigify_approximation.sampling import MIN_FRAME_COUNT_FOR_APPROXIMATION
from piying.core.arrays import compute_norms
from piying.core.labels.recognise import label_motion
from piying.core.motion import Motion
from piying.core.motion import quaternions as quat

PULSE_KEYFRAMES = [(200, 0), (201, 1), (203, 1), (204, 0)]  # between two of the uniformly spaced validation frames


@pytest.fixture
def rig(context, tmp_path_factory):
    return load_character(ensure_rigify_file(tmp_path_factory))


@dataclass(frozen=True)
class Comparison:
    approximate_motion: Motion
    exact_motion: Motion
    approximated_fraction: float  # of the frames: those that Blender did not evaluate


def compare_with_exact_motion(rig):
    """Read the animation of `rig` approximately and exactly, and assert that the two motions match."""
    context, evaluation_count = bpy.context, 0

    def count_evaluation(scene, depsgraph):
        nonlocal evaluation_count
        evaluation_count += scene != context.scene

    bpy.app.handlers.depsgraph_update_post.append(count_evaluation)
    approximate_motion = read_motion(context, rig, rough=True)
    bpy.app.handlers.depsgraph_update_post.remove(count_evaluation)
    exact_motion = read_motion(context, rig)
    assert np.degrees(quat.compute_angle(approximate_motion.world_rotations, exact_motion.world_rotations)).max() < 3
    assert compute_norms(approximate_motion.root - exact_motion.root).max() < 1e-3
    return Comparison(approximate_motion, exact_motion, 1 - evaluation_count / approximate_motion.frames)


def insert_keyframes(owner, property_name, keyframes, index=-1):
    for frame, value in keyframes:
        if index < 0:
            setattr(owner, property_name, value)
        else:
            getattr(owner, property_name)[index] = value
        owner.keyframe_insert(property_name, index=index, frame=frame)


@pytest.mark.parametrize("ik_fk", [0, 1])
def test_retargeted_walk_is_approximated_and_gets_the_same_labels(context, rig, ik_fk):
    rig.location, rig.rotation_euler.z, rig.pose.bones["root"].scale = (1, 2, 0), 1, (0.8, 0.8, 0.8)
    context.view_layer.update()
    action = perform(context, create_walk(25, trunk_revolutions=3), "Walk", rig).animation_data.action
    for curve in get_fcurves(action):
        if curve.data_path.endswith('["IK_FK"]'):
            curve.keyframe_points[0].co.y = ik_fk
    comparison = compare_with_exact_motion(rig)
    assert comparison.approximated_fraction > 0.8
    expected_labels = [segment.label for segment in label_motion(comparison.exact_motion)]
    assert [segment.label for segment in label_motion(comparison.approximate_motion)] == expected_labels


@pytest.mark.parametrize(
    "switches",
    [
        {"IK_FK": 1, "FK_limb_follow": 0.5},
        {"IK_FK": 0},
        {"pole_vector": 1, "IK_Stretch": 0, "IK_parent": 2, "torso_parent": 0},
        {"IK_FK": PULSE_KEYFRAMES},
        {"IK_FK": [(100, 0), (110, 1)], "IK_parent": [(20, 1), (80, 4)], "head_follow": [(1, 0), (400, 1)]},
    ],
    ids=str,
)
def test_sparse_control_keyframes_are_approximated(rig, switches):
    key_controls(rig, MIN_FRAME_COUNT_FOR_APPROXIMATION, switches)
    assert compare_with_exact_motion(rig).approximated_fraction > 0.8


def test_only_unsupported_frames_are_evaluated_by_blender(context, rig):
    key_controls(rig, MIN_FRAME_COUNT_FOR_APPROXIMATION, {})
    prop_object = bpy.data.objects.new("Prop", None)
    context.scene.collection.objects.link(prop_object)
    constraint = rig.pose.bones["hand_ik.L"].constraints.new("COPY_LOCATION")
    constraint.target = prop_object
    insert_keyframes(constraint, "influence", PULSE_KEYFRAMES)
    insert_keyframes(rig.pose.bones["foot_heel_ik.R"], "rotation_euler", [(310, 2.5), (314, 4)], index=0)
    insert_keyframes(rig.pose.bones["upper_arm_ik.R"], "rotation_euler", [(405, 0.5)], index=2)
    hand, shoulder = rig.pose.bones["hand_ik.R"], rig.pose.bones["upper_arm_ik.R"]
    context.scene.frame_set(455)
    hand.matrix = Matrix.Translation(shoulder.head + Vector((0, -0.03, 0)))
    hand.keyframe_insert("location")
    assert compare_with_exact_motion(rig).approximated_fraction > 0.7


@pytest.mark.parametrize("feature", ["scale", "object", "setting", "driver", "stiffness"])
def test_unsupported_feature_falls_back_to_exact_evaluation(rig, feature):
    key_controls(rig, MIN_FRAME_COUNT_FOR_APPROXIMATION, {})
    bones = rig.pose.bones
    if feature == "scale":
        insert_keyframes(bones["torso"], "scale", [(frame, 1 + value) for frame, value in PULSE_KEYFRAMES], index=2)
    elif feature == "object":
        insert_keyframes(rig, "rotation_euler", PULSE_KEYFRAMES, index=2)
    elif feature == "setting":
        insert_keyframes(bones["MCH-thigh_ik_swing.L"].constraints[0], "head_tail", PULSE_KEYFRAMES)
    elif feature == "driver":
        bones["spine_fk"].driver_add("location", 0).driver.expression = "0.2 * (frame == 202)"
    else:  # only the validation frames detect this
        bones["MCH-shin_ik.L"].ik_stiffness_x = 0.99
    assert compare_with_exact_motion(rig).approximated_fraction < 0.01

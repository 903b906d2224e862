"""Blender evaluates a keyframed mannequin, and an imported BVH file, to the joint positions of the motion."""

import bpy
import numpy as np
import pytest

from piying.blender_addon.scene.performance import perform
from piying.core.arrays import normalize_vectors
from piying.core.motion import Motion, Skeleton
from piying.core.motion.bvh_writer import write_bvh

FRAME_COUNT = 5


@pytest.fixture
def random_motion():
    skeleton, generator = Skeleton.create_standard(has_fingers=True), np.random.default_rng(0)
    root = generator.normal(size=(FRAME_COUNT, 3))
    rotations = normalize_vectors(generator.normal(size=(FRAME_COUNT, len(skeleton.names), 4)))
    return Motion(skeleton, 24, root, rotations, np.zeros((FRAME_COUNT, 4), bool), np.ones(FRAME_COUNT))


def evaluate_joint_positions(rig, joint_names):
    """[FRAME_COUNT, joint_count, 3], from frame 1."""
    positions = []
    for frame in range(1, FRAME_COUNT + 1):
        bpy.context.scene.frame_set(frame)
        positions.append([rig.matrix_world @ rig.pose.bones[name].head for name in joint_names])
    return np.array(positions)


def test_keyframed_mannequin_has_the_joint_positions_of_the_motion(context, random_motion):
    rig = perform(context, random_motion, 'A "quoted" name')
    actual = evaluate_joint_positions(rig, random_motion.skeleton.names)
    assert actual == pytest.approx(random_motion.positions, abs=1e-4)


def test_blender_imports_a_written_bvh_with_the_same_joint_positions(context, random_motion, tmp_path):
    write_bvh(random_motion, tmp_path / "motion.bvh")
    bpy.ops.import_anim.bvh(filepath=str(tmp_path / "motion.bvh"))
    actual = evaluate_joint_positions(context.object, random_motion.skeleton.names)
    assert actual == pytest.approx(random_motion.positions, abs=1e-4)

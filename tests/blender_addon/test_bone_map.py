"""The bone map that is stored on an armature."""

import bpy
import pytest
from characters import build_character
from mmd_bones import build_mmd_bones
from skeletons import create_bones

from piying.blender_addon.scene.characters.armature import read_character, read_stored_bone_map
from piying.core.motion.skeleton import JOINT_NAMES


def get_bound_map(armature):
    binding = read_character(armature).binding
    return {JOINT_NAMES[joint]: binding.rig.bone_names[bone] for joint, bone in binding.joint_bones.items()}


@pytest.fixture
def corrected_character(context):
    """A character whose map has two corrections that detection would not make."""
    bones, expected_map = create_bones(has_fingers=False)
    armature = context.scene.piying_retarget.character = build_character(bones)
    rows = armature.piying_map.rows
    rows["Spine"].bone, rows["Spine1"].bone = expected_map.pop("Spine1"), ""
    return armature, expected_map | {"Spine": rows["Spine"].bone}


@pytest.mark.parametrize("joint", ["Head", "Spine"])
def test_renaming_a_bone_keeps_the_corrected_map(corrected_character, joint):
    armature, expected_map = corrected_character
    armature.data.bones[expected_map[joint]].name = "Renamed"
    assert read_stored_bone_map(armature) == get_bound_map(armature) == expected_map | {joint: "Renamed"}


def test_renaming_every_bone_keeps_the_corrected_map(corrected_character):
    armature, expected_map = corrected_character
    for bone in list(armature.data.bones):
        bone.name += "_new"
    assert get_bound_map(armature) == {joint: bone + "_new" for joint, bone in expected_map.items()}


def test_map_without_stored_bone_indices_detects_only_the_renamed_bone(corrected_character, caplog):
    armature, expected_map = corrected_character
    armature.piying_map.rows["Head"].property_unset("bone_index")
    armature.data.bones[expected_map["Head"]].name = "Skull"
    assert get_bound_map(armature) == expected_map | {"Head": "Skull"}
    assert "mapped to Head" in caplog.text


@pytest.mark.parametrize("has_library_map", [False, True])
def test_overridden_character_has_an_editable_map_that_is_saved(context, tmp_path, has_library_map):
    bones, expected_map = create_bones(has_fingers=False)
    armature = build_character(bones)
    if has_library_map:
        context.scene.piying_retarget.character = armature
    bpy.data.libraries.write(str(tmp_path / "library.blend"), {armature})
    bpy.ops.wm.read_homefile(use_empty=True)
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True, create_liboverrides=True) as (_, linked):
        linked.objects = ["Hero"]
    override = next(scene_object for scene_object in bpy.data.objects if scene_object.override_library)
    bpy.context.scene.collection.objects.link(override)
    bpy.context.scene.piying_retarget.character = override
    assert read_stored_bone_map(override) == expected_map
    bpy.ops.piying.detect_map()
    override.piying_map.rows["Spine1"].bone = ""
    del expected_map["Spine1"]
    for _ in range(3):
        bpy.context.scene.piying_retarget.character.location.x += 1
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
        assert read_stored_bone_map(bpy.context.scene.piying_retarget.character) == expected_map


@pytest.mark.parametrize("constraint_type", ["TRANSFORM", "COPY_ROTATION"])
def test_constrained_duplicates_of_the_legs_are_not_mapped(context, constraint_type):
    bones, expected_map, drivers = build_mmd_bones("pmx_english")
    armature = build_character(bones)
    for name, driver_name in drivers.items():
        constraint = armature.pose.bones[name].constraints.new(constraint_type)
        constraint.target, constraint.subtarget = armature, driver_name
        if constraint_type == "TRANSFORM":
            constraint.map_from = constraint.map_to = "ROTATION"
        armature.data.bones[name].name = f"{driver_name}.001"  # so that only the constraint distinguishes them
    del expected_map["Root"]
    assert get_bound_map(armature) == expected_map

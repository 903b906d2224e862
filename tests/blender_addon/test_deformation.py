"""Every deform bone and the skinned mesh follow the motion, in the scene and in exports."""

import bpy
import numpy as np
import pytest
from characters import (
    add_skin,
    build_character,
    create_full_body_motion,
    ensure_rigify_file,
    evaluate_bone_positions,
    evaluate_skin_vertices,
    get_fcurves,
    import_game_file,
    measure_point_distance,
)
from skeletons import create_bones, create_walk

from piying.blender_addon.scene.character_file import find_character_meshes, load_character
from piying.blender_addon.scene.characters.armature import read_character
from piying.blender_addon.scene.characters.character_keyframes import keyframe_character
from piying.blender_addon.scene.export import export_character
from piying.blender_addon.scene.performance import perform
from piying.core.arrays import compute_norms
from piying.core.motion import quaternions as quat
from piying.core.retarget import rigify
from piying.core.retarget.settings import RetargetSettings

SUFFIXES = [".glb", ".fbx"]
FRAME = 12  # the last frame, where the shoulders and fingers are rotated most


@pytest.fixture(scope="module")
def rigify_path(tmp_path_factory):
    return ensure_rigify_file(tmp_path_factory)


def keyframe_full_body_motion(context, armature, tolerance_mm=0):
    settings = RetargetSettings(tolerance_mm=tolerance_mm)
    context.scene.render.fps = 24
    return keyframe_character(context.scene, armature, create_full_body_motion(), "Walk", settings)[1]


def measure_deform_bone_errors(armature, motion):
    """By deform bone, the distance in metres from its head to where a rigid link to its mapped ancestor puts it."""
    character = read_character(armature)
    rig, binding = character.kinematics.rig, character.binding
    deform_rig = rigify.extract_inner_rig(rig, rigify.DEFORM_PREFIX) if character.is_rigify else rig
    joints_by_bone_name = {
        binding.rig.bone_names[bone].replace("ORG-", "DEF-"): joint for joint, bone in binding.joint_bones.items()
    }
    names = [name for name in deform_rig.bone_names if armature.data.bones[name].use_deform]
    joint_positions, joint_rotations = motion.positions[FRAME - 1], motion.world_rotations[FRAME - 1]
    errors = {}
    for name, actual in zip(names, evaluate_bone_positions(armature, names, [FRAME])[0], strict=True):
        chain = [deform_rig.bone_names[bone] for bone in deform_rig.get_ancestor_chain(deform_rig.bone_indices[name])]
        if mapped_names := [ancestor for ancestor in chain if ancestor in joints_by_bone_name]:
            joint = joints_by_bone_name[mapped_names[-1]]
            offset = rig.heads[rig.bone_indices[name]] - rig.heads[rig.bone_indices[mapped_names[-1]]]
            rotation = quat.multiply(joint_rotations[joint], quat.invert(binding.rest_rotations[joint]))
            errors[name] = compute_norms(joint_positions[joint] + quat.rotate(rotation, offset) - actual)
    return errors


def measure_export_error(context, armature, path, frame=FRAME):
    """The maximum distance between the skin in the scene and in the export, in metres."""
    expected = evaluate_skin_vertices(armature, frame)
    export_character(context, armature, path)
    imported_armature, first_frame = import_game_file(path)
    return measure_point_distance(evaluate_skin_vertices(imported_armature, first_frame + frame - 1), expected)


def switch_to_ik(armature):
    for curve in get_fcurves(armature.animation_data.action):
        if curve.data_path.endswith('["IK_FK"]'):
            curve.keyframe_points[0].co.y = 0


@pytest.mark.parametrize(
    ("is_ik", "tolerance_mm", "max_error_m"), [(False, 0, 0.001), (False, 5, 0.006), (True, 0, 0.011)]
)
def test_every_rigify_deform_bone_follows_its_joint(context, rigify_path, is_ik, tolerance_mm, max_error_m):
    armature = load_character(rigify_path)
    motion = keyframe_full_body_motion(context, armature, tolerance_mm)
    if is_ik:
        switch_to_ik(armature)
    errors = measure_deform_bone_errors(armature, motion)
    assert len(errors) == sum(bone.use_deform for bone in armature.data.bones)
    assert {name: round(error, 4) for name, error in errors.items() if error > max_error_m} == {}
    paths = {curve.data_path for curve in get_fcurves(armature.animation_data.action) if len(curve.keyframe_points) > 1}
    assert not [path for path in paths if path.endswith("location") and ('"f_' in path or "thumb" in path)]


@pytest.mark.parametrize(("is_ik", "suffix"), [(False, ".glb"), (True, ".fbx")])
def test_rigify_skin_is_exported(context, rigify_path, tmp_path, is_ik, suffix):
    armature = load_character(rigify_path)
    add_skin(armature)
    for bone in armature.data.bones:
        bone.bbone_segments = 1  # neither format has bendy bones
    keyframe_full_body_motion(context, armature)
    if is_ik:
        switch_to_ik(armature)
    assert measure_export_error(context, armature, tmp_path / f"walk{suffix}") < 0.002


@pytest.mark.parametrize(
    "file_name",
    [
        "rigs/def_names_with_actions.glb",
        "rigs/mixamo.fbx",
        "rigs/unreal_names.glb",
        "rigs/vrm0.vrm",
        "avatars/White_F_1_Busi.glb",
    ],
)
def test_every_deform_bone_of_a_real_character_follows_its_joint(context, shared, tmp_path, file_name):
    armature = load_character(shared / file_name)
    errors = measure_deform_bone_errors(armature, keyframe_full_body_motion(context, armature))
    assert {name: round(error, 4) for name, error in errors.items() if error > 0.001} == {}
    assert measure_export_error(context, armature, tmp_path / "walk.glb") < 0.001


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("inherit_scale", ["FULL", "NONE", "ALIGNED"])
def test_bone_scale_is_exported(context, tmp_path, suffix, inherit_scale):
    bones, bone_map = create_bones("unreal")
    armature = perform(context, create_walk(3), "Walk", build_character(bones))
    for bone in armature.data.bones:
        bone.inherit_scale = inherit_scale
    for joint, scale in (("LeftArm", (0.8, 1.5, 0.7)), ("Head", (2, 2, 2)), ("RightHand", (0, 0, 0))):
        bone = armature.pose.bones[bone_map[joint]]
        for frame in (FRAME - 1, FRAME + 1, FRAME):
            bone.scale = scale if frame == FRAME else (1, 1, 1)
            bone.keyframe_insert("scale", frame=frame)
    assert measure_export_error(context, armature, tmp_path / f"walk{suffix}") < 0.001


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_modifiers_are_applied_to_shape_keys(context, tmp_path, suffix):
    armature = perform(context, create_walk(0.5), "Walk", build_character(create_bones("unreal")[0]))
    [skin] = find_character_meshes(armature)
    skin.data.vertices[0].co.x = 0  # merged by the mirror, except in the shape key that moves it
    skin.shape_key_add(name="Basis")
    skin.shape_key_add(name="Smile").data[7].co.z += 0.2
    skin.shape_key_add(name="Split", from_mix=False).data[0].co.x += 0.01
    skin.data.shape_keys.key_blocks["Split"].value = 0
    skin.modifiers.new("Mirror", "MIRROR").use_mirror_vertex_groups = False
    skin.modifiers.new("Subdivision", "SUBSURF").levels = 1
    skin.modifiers.move(0, 2)
    expected = {}
    for value in (1, 0):
        skin.data.shape_keys.key_blocks["Smile"].value = value
        expected[value] = evaluate_skin_vertices(armature, FRAME)
    export_character(context, armature, tmp_path / f"walk{suffix}")
    assert (len(skin.modifiers), len(bpy.data.meshes), len(bpy.data.shape_keys)) == (3, 1, 1)
    imported_armature, first_frame = import_game_file(tmp_path / f"walk{suffix}")
    shape_keys = find_character_meshes(imported_armature)[0].data.shape_keys
    shape_keys.animation_data_clear()
    assert shape_keys.key_blocks.keys() == ["Basis", "Smile", "Split"]
    for value, positions in expected.items():
        shape_keys.key_blocks["Smile"].value = value
        assert (
            measure_point_distance(evaluate_skin_vertices(imported_armature, first_frame + FRAME - 1), positions) < 1e-3
        )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_keyed_and_driven_shape_keys_are_exported(context, tmp_path, suffix):
    bones, bone_map = create_bones("unreal")
    armature = perform(context, create_walk(0.5), "Walk", build_character(bones))
    [skin] = find_character_meshes(armature)
    skin.shape_key_add(name="Basis")
    keyed_block, driven_block = (skin.shape_key_add(name=name, from_mix=False) for name in ("Keyed", "Driven"))
    keyed_block.data[7].co.z += 0.3
    driven_block.data[20].co.y += 0.3
    for frame, value in ((1, 0), (FRAME, 1)):
        keyed_block.value = value
        keyed_block.keyframe_insert("value", frame=frame)
    driver = driven_block.driver_add("value").driver
    driver.type, variable = "AVERAGE", driver.variables.new()
    variable.type = "ROTATION_DIFF"
    for target, joint in zip(variable.targets, ("LeftHand", "LeftForeArm"), strict=True):
        target.id, target.bone_target = armature, bone_map[joint]
    driven_block.slider_max = 4
    context.scene.frame_set(1)
    expected = {frame: evaluate_skin_vertices(armature, frame) for frame in (8, 2)}
    export_character(context, armature, tmp_path / f"walk{suffix}")
    assert context.scene.frame_current == 2
    imported_armature, first_frame = import_game_file(tmp_path / f"walk{suffix}")
    for key_block in find_character_meshes(imported_armature)[0].data.shape_keys.key_blocks:
        key_block.slider_max = 4
    for frame, positions in expected.items():
        assert (
            measure_point_distance(evaluate_skin_vertices(imported_armature, first_frame + frame - 1), positions) < 1e-3
        )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("scale", [(-1, 1, 1), (1, 1.2, 0.8)])
def test_negative_or_nonuniform_object_scale_is_exported(context, tmp_path, suffix, scale):
    armature = build_character(create_bones("unreal")[0])
    armature.location, armature.rotation_euler.z, armature.scale = (1, 2, 0), 0.5, scale
    context.view_layer.update()
    perform(context, create_walk(0.5), "Walk", armature)
    assert measure_export_error(context, armature, tmp_path / f"walk{suffix}") < 0.001


def test_fbx_is_in_centimetres_without_node_scale(context, tmp_path):
    bones, bone_map = create_bones("unreal")
    export_character(context, perform(context, create_walk(0.5), "Walk", build_character(bones)), tmp_path / "walk.fbx")
    from io_scene_fbx import parse_fbx  # importable once the export has enabled the add-on

    def read_properties(element):
        [properties] = [child for child in element.elems if child.id == b"Properties70"]
        return {child.props[0]: child.props[4:] for child in properties.elems}

    sections = {element.id: element for element in parse_fbx.parse(str(tmp_path / "walk.fbx"))[0].elems}
    assert read_properties(sections[b"GlobalSettings"])[b"UnitScaleFactor"] == pytest.approx([1])
    models = [element for element in sections[b"Objects"].elems if element.id == b"Model"]
    nodes = {model.props[1].partition(b"\0")[0].decode(): read_properties(model) for model in models}
    assert np.array([node.get(b"Lcl Scaling", [1, 1, 1]) for node in nodes.values()]) == pytest.approx(1, abs=1e-4)
    assert np.linalg.norm(nodes[bone_map["LeftFoot"]][b"Lcl Translation"]) == pytest.approx(42, abs=0.01)

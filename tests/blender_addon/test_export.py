"""FBX and glTF export, and the `retarget` command."""

import bpy
import numpy as np
import pytest
from characters import (
    EvaluatedAnimation,
    build_character,
    evaluate_bone_matrices,
    evaluate_bone_positions,
    evaluate_skin_vertices,
    import_game_file,
    list_data_blocks,
    measure_point_distance,
)
from mathutils import Euler, Matrix
from skeletons import create_bones, create_walk

from piying.blender_addon.cli import main
from piying.blender_addon.scene.character_file import load_character
from piying.blender_addon.scene.export import FILE_UNITS_M, export_character
from piying.blender_addon.scene.performance import perform
from piying.core.arrays import compute_norms
from piying.core.motion import quaternions as quat
from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.bvh_writer import write_bvh
from piying.core.retarget.presets import save_preset
from piying.core.retarget.root_motion import transform_motion

SUFFIXES = [".glb", ".fbx"]


def reimport_file(path, frame_rate=24):
    """The armature of `path`, imported into an empty file, and the frames of its action."""
    armature, first_frame = import_game_file(path, frame_rate)
    return armature, range(first_frame, round(armature.animation_data.action.frame_range[1]) + 1)


def assert_export_matches_scene(context, armature, path):
    """Export and reimport the 12 frames of `armature`, and compare its bones and skin."""
    bone_names, data_blocks = armature.data.bones.keys(), list_data_blocks()
    expected_positions = evaluate_bone_positions(armature, bone_names, range(1, 13))
    expected_skin = evaluate_skin_vertices(armature, 7)
    export_character(context, armature, path)
    assert list_data_blocks() == data_blocks
    imported_armature, frames = reimport_file(path)
    exported_names = [name for name in bone_names if name in imported_armature.data.bones]
    assert len(frames) == 12
    assert len([bone for bone in imported_armature.data.bones if not bone.parent]) == 1
    assert not [name for name in exported_names if "end" in name.lower() or "leaf" in name]
    actual_positions = evaluate_bone_positions(imported_armature, exported_names, frames)
    exported_indices = [bone_names.index(name) for name in exported_names]
    assert compute_norms(actual_positions - expected_positions[:, exported_indices]).max() < 1e-4
    assert measure_point_distance(evaluate_skin_vertices(imported_armature, frames[6]), expected_skin) < 1e-3


@pytest.fixture
def arguments(context, tmp_path):
    """The command line for a BVH of a walk towards +X from (3, 2), and a .blend of a character with short legs."""
    walk = transform_motion(create_walk(), quat.from_axis_angle((0, 0, 1), np.pi / 2), np.array([3.0, 2, 0]))
    write_bvh(walk, tmp_path / "walk.bvh")
    bones, _ = create_bones("unreal", leg_scale=0.5, arm_drop_deg=40)
    perform(context, create_walk(0.5), "Existing", build_character(bones))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "hero.blend"), copy=True)
    return ["retarget", str(tmp_path / "walk.bvh"), "--character", str(tmp_path / "hero.blend")]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_omits_leaf_bones_and_skins_bone_parented_meshes(context, tmp_path, suffix):
    bones, bone_map = create_bones(arm_drop_deg=40, has_extra_bones=True)
    armature = build_character(bones, Matrix.LocRotScale((1, 2, 0), Euler((np.pi / 2, 0, 1)), (0.01, 0.01, 0.01)))
    armature.name = "Armature"
    bpy.ops.mesh.primitive_cone_add(vertices=3, location=(1, 2, 2), radius1=0.1, depth=0.2)
    hat = context.object
    hat.modifiers.new("Mirror", "MIRROR").use_axis = (False, False, True)
    world_matrix = hat.matrix_world.copy()
    hat.parent, hat.parent_type, hat.parent_bone = armature, "BONE", bone_map["Head"]
    context.view_layer.update()
    hat.matrix_world = world_matrix
    assert_export_matches_scene(
        context, perform(context, create_walk(0.5), "Walk", armature), tmp_path / f"walk{suffix}"
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("file_name", ["def_names_with_actions.glb", "mixamo.fbx", "unreal_names.glb", "vrm0.vrm"])
def test_real_character_matches_after_export_and_import(context, shared, tmp_path, file_name, suffix):
    armature = load_character(shared / "rigs" / file_name)
    context.scene.render.fps = 24
    assert_export_matches_scene(
        context, perform(context, create_walk(0.5), "Walk", armature), tmp_path / f"walk{suffix}"
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_action_is_exported_with_its_name_and_length(context, tmp_path, suffix):
    rig = perform(context, create_walk(0.5), "Short")
    perform(context, create_walk(1), "Long", rig)
    perform(context, create_walk(1), "Excluded", rig)
    export_character(context, rig, tmp_path / f"all{suffix}", [bpy.data.actions["Short"], bpy.data.actions["Long"]])
    reimport_file(tmp_path / f"all{suffix}")
    frame_spans = {action.name.split("|")[-1]: round(np.ptp(action.frame_range)) for action in bpy.data.actions}
    assert frame_spans == {"Short": 11, "Long": 23}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_root_bone_has_translation_and_yaw_at_the_requested_frame_rate(arguments, tmp_path, suffix):
    assert main([*arguments, "--fps", "30", "-o", str(tmp_path / f"a{suffix}")]) == 0
    imported_armature, frames = reimport_file(tmp_path / f"a{suffix}", 30)
    assert (len(frames), bpy.context.scene.render.fps) == (60, 30)
    root_matrices = evaluate_bone_matrices(imported_armature, ["root"], [frames[0], frames[30]])[:, 0]
    assert root_matrices[:, :3, 3] == pytest.approx(np.array([[1.5, 1, 0], [1.9, 1, 0]]), abs=0.02)
    assert root_matrices[1, :3, 0] / FILE_UNITS_M[suffix] == pytest.approx((0, 1, 0), abs=0.05)
    assert main([*arguments, "--from-origin", "--force", "-o", str(tmp_path / f"a{suffix}")]) == 0
    imported_armature, frames = reimport_file(tmp_path / f"a{suffix}")
    root_matrices = evaluate_bone_matrices(imported_armature, ["root"], [frames[0], frames[24]])[:, 0]
    assert root_matrices[0] / (*[FILE_UNITS_M[suffix]] * 3, 1) == pytest.approx(np.eye(4), abs=1e-3)
    assert root_matrices[1, :3, 3] == pytest.approx((0, -0.4, 0), abs=0.03)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fractional_frame_rate_preserves_the_duration(arguments, tmp_path, suffix):
    assert main([*arguments, "--fps", "29.97", "-o", str(tmp_path / f"a{suffix}")]) == 0
    action, render = reimport_file(tmp_path / f"a{suffix}")[0].animation_data.action, bpy.context.scene.render
    assert render.fps / render.fps_base == pytest.approx(29.97 if suffix == ".fbx" else 24, abs=1e-3)
    # Blender's FBX importer converts times to frames with `fps` alone, and ignores `fps_base`.
    assert np.ptp(action.frame_range) / render.fps == pytest.approx(59 / 29.97, abs=1e-4)


def test_blend_output_keeps_existing_actions(arguments, tmp_path):
    bone_map = create_bones("unreal")[1]
    save_preset(bone_map, tmp_path / "map.json")
    options = ["--bone-map", str(tmp_path / "map.json"), "--no-foot-planting", "--tolerance", "2"]
    assert main([*arguments, *options, "-o", str(tmp_path / "a.blend")]) == 0
    armature, frames = reimport_file(tmp_path / "a.blend")
    assert bpy.data.actions.keys() == ["Existing", "walk"]
    animation = EvaluatedAnimation(armature, bone_map, len(frames))
    assert animation.measure_limb_error_deg(read_bvh(tmp_path / "walk.bvh")) < 2


def test_bvh_output_has_the_character_proportions_and_requested_range(arguments, tmp_path):
    assert main([*arguments, "--start", "0.5", "--end", "1.5", "-o", str(tmp_path / "a.bvh")]) == 0
    motion = read_bvh(tmp_path / "a.bvh")
    assert (motion.frames, motion.skeleton.leg_length) == (24, pytest.approx(0.42, abs=1e-4))


@pytest.mark.parametrize("file_name", ["a.blend", "a.fbx", "a.glb", "a.vrm", "a.obj"])
def test_invalid_character_file_gives_a_one_line_error_and_no_output(arguments, tmp_path, capsys, file_name):
    (tmp_path / file_name).write_bytes(b"glTF and then nonsense" * 9)
    assert main([*arguments[:3], str(tmp_path / file_name), "-o", str(tmp_path / "out.glb")]) == 1
    message = capsys.readouterr().err
    assert message.startswith(f"piying: {file_name} ")
    assert message.count("\n") == 1
    assert not (tmp_path / "out.glb").exists()


def test_error_for_an_unknown_armature_lists_the_available_names(arguments, tmp_path, capsys):
    assert main([*arguments, "--armature", "Villain", "-o", str(tmp_path / "out.glb")]) == 1
    assert "no armature named Villain, only Hero" in capsys.readouterr().err

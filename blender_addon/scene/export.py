"""Exporting a character and its actions as an FBX or glTF file for a game engine. The scene is left unchanged."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import bpy

from ...core.errors import PiyingError
from ...core.files import ProtectedInputs, write_atomically
from ...core.retarget.export_rig import create_export_rig
from .accessors import get_mesh_data, get_scene, require
from .animation.curve_sampling import get_playback_frames
from .animation.playback import get_playback, has_playback
from .character_file import find_character_meshes, get_input_paths, run_file_operator
from .characters.armature import read_character
from .characters.sampling import sample_bone_trajectories
from .game_export.export_armature import add_clip, add_export_armature, add_scale_parent
from .game_export.meshes import add_export_mesh, find_weighted_bones
from .game_export.shape_keys import keyframe_shape_keys, sample_shape_keys
from .state import enter_object_mode, get_scene_frame_rate
from .temporary_data import create_temporary_scene

# FBX is written in centimeters, with UnitScaleFactor 1, so its size does not depend on Unreal's Convert Scene Unit.
FILE_UNITS_M = {".fbx": 0.01, ".glb": 1.0}
GAME_FORMATS = tuple(FILE_UNITS_M)


def export_character(
    context: bpy.types.Context,
    armature: bpy.types.Object,
    path: Path,
    actions: Sequence[bpy.types.Action] = (),
    root_motion: bool = True,
) -> None:
    """Write the meshes, the deform bones and a clip for each of `actions`; by default, one of the viewport playback.

    A character without a root bone is given one. If `root_motion`, that bone has the ground translation and heading.
    """
    suffix = path.suffix.lower()
    if suffix not in GAME_FORMATS:
        raise PiyingError(f"{path.name} must end in {' or '.join(GAME_FORMATS)}.")
    ProtectedInputs(get_input_paths(armature)).check_output(path)
    if not actions and not has_playback(armature):
        raise PiyingError(f"{armature.name} has no action to export.")
    playbacks = [get_playback(armature, action) for action in actions] or [get_playback(armature)]
    frame_rate, unit_m = get_scene_frame_rate(get_scene(context)), FILE_UNITS_M[suffix]
    # The glTF exporter mistimes a frame rate such as 29.97, so it gets a whole one, and keyframes between its frames.
    file_frame_rate = round(frame_rate) if suffix == ".glb" else frame_rate
    frame_step = file_frame_rate / frame_rate
    with enter_object_mode(context), ExitStack() as cleanup:
        character = read_character(armature)
        meshes = [mesh for mesh in find_character_meshes(armature) if not mesh.hide_render]
        export_rig = create_export_rig(character, {name for mesh in meshes for name in find_weighted_bones(mesh)})
        bones = [bone for bone in dict.fromkeys([*export_rig.source_bones, export_rig.source_hips_bone]) if bone >= 0]
        clip_frames = [get_playback_frames(playback) for playback in playbacks]
        clip_trajectories = [
            sample_bone_trajectories(armature, character, playback, bones, frames, export_rig.source_parents)
            for playback, frames in zip(playbacks, clip_frames, strict=True)
        ]
        shape_key_values = {} if actions else sample_shape_keys(meshes, clip_frames[0])
        export_rig = export_rig.add_scale_bones(clip_trajectories, frame_rate)
        export_armature = add_export_armature(context, export_rig, unit_m, cleanup)
        export_meshes = {
            mesh: add_export_mesh(mesh, armature, character, export_rig, export_armature, unit_m, cleanup)
            for mesh in meshes
        }
        for playback, trajectories in zip(playbacks, clip_trajectories, strict=True):
            channels = export_rig.compute_channels(trajectories, frame_rate, root_motion)
            clip = add_clip(export_armature, export_rig, channels, playback.name, frame_step, unit_m, cleanup)
            for mesh, values in shape_key_values.items():
                keyframe_shape_keys(require(get_mesh_data(export_meshes[mesh]).shape_keys), clip, values, frame_step)
        scale_parents = add_scale_parent(armature, export_armature, unit_m, cleanup)
        export_objects = export_armature, *export_meshes.values(), *scale_parents
        with create_temporary_scene(*export_objects) as scene, write_atomically(path) as temporary_path:
            scene.render.fps, scene.render.fps_base = round(frame_rate), round(frame_rate) / file_frame_rate
            scene.frame_start, scene.frame_end = 0, max(map(len, clip_frames)) - 1
            scene.unit_settings.system, scene.unit_settings.scale_length = "METRIC", unit_m
            scene.view_layers[0].update()  # Blender 4.5's glTF exporter reads world matrices without evaluating them
            _write_file(context, scene, temporary_path)


def _write_file(context: bpy.types.Context, scene: bpy.types.Scene, path: Path) -> None:
    error_prefix = f"{path.name} cannot be written"
    with ExitStack() as cleanup:
        if window := context.window:  # the glTF exporter uses the window's scene, and ignores a context override
            cleanup.callback(setattr, window, "view_layer", window.view_layer)
            cleanup.callback(setattr, window, "scene", window.scene)
            window.scene = scene
        cleanup.enter_context(context.temp_override(scene=scene, view_layer=scene.view_layers[0]))
        if path.suffix.lower() == ".glb":
            run_file_operator(
                "export_scene.gltf",
                error_prefix,
                filepath=str(path),
                export_format="GLB",
                use_active_scene=True,
                export_anim_single_armature=False,
                export_force_sampling=False,
            )
        else:
            run_file_operator(
                "export_scene.fbx",
                error_prefix,
                filepath=str(path),
                apply_scale_options="FBX_SCALE_ALL",
                add_leaf_bones=False,
                use_mesh_modifiers=False,
                mesh_smooth_type="FACE",
                bake_anim_use_all_actions=False,
                bake_anim_simplify_factor=0,
                path_mode="COPY",
                embed_textures=True,
            )

"""The output scene, and writing a motion in the format that the output's suffix names."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import PiyingError
from ...core.files import ProtectedInputs, write_atomically
from ...core.retarget.settings import RetargetSettings
from .request_types import CombineRequest, MotionRequest, OutputRequest

if TYPE_CHECKING:
    import bpy

    from ...core.motion import Motion, Skeleton

DEFAULT_FRAME_RATE = 24.0
ZSTD_FOOTER_MAGIC = (0x8F92EAB1).to_bytes(4, "little")  # ends the seek table, which Blender writes last
# The collections of `bpy.data` whose data-blocks refer to an external file.
_EXTERNAL_FILE_COLLECTIONS = ("images", "sounds", "movieclips", "fonts", "cache_files", "volumes", "libraries")


def create_empty_scene(frame_rate: float = DEFAULT_FRAME_RATE) -> bpy.types.Context:
    """Start a new file, with the add-on's properties registered."""
    import bpy

    from ..properties import register_properties

    bpy.ops.wm.read_homefile(use_empty=True)
    register_properties()
    _set_frame_rate(bpy.context.scene, frame_rate)
    return bpy.context


def create_output_scene(
    request: MotionRequest | CombineRequest, source_frame_rate: float = DEFAULT_FRAME_RATE
) -> tuple[bpy.types.Context, bpy.types.Object | None]:
    """Start a new file at the target's frame rate, and return the target's character in it, if there is one."""
    import bpy

    from ..scene.character_file import load_character

    target = request.target
    frame_rate = target.frame_rate or source_frame_rate
    context = create_empty_scene(frame_rate)
    if not target.character_path:
        return context, None
    character = load_character(target.character_path, target.armature_name, target.bone_map_path)
    check_output_is_not_linked(request)
    # The actions of a .blend are in frames, so another frame rate would change their speed.
    keeps_actions = bpy.data.actions and target.character_path.suffix.lower() == request.output_suffix == ".blend"
    if target.frame_rate or not keeps_actions:
        _set_frame_rate(context.scene, frame_rate)
    return context, character


def check_output_is_not_linked(request: OutputRequest) -> None:
    """The libraries, sounds and textures that the open file refers to are inputs too."""
    import bpy

    ProtectedInputs(map(Path, bpy.utils.blend_paths(absolute=True))).check_output(request.output_path)


def load_character_skeleton(request: MotionRequest) -> Skeleton | None:
    """The proportions of the target's character. Raises for an unusable one, so call it before the slow work."""
    if not request.target.character_path:
        return None
    from ..scene.read_action import read_character_skeleton

    character = create_output_scene(request)[1]
    assert character
    return read_character_skeleton(character)


def write_motion(
    request: MotionRequest,
    motion: Motion,
    name: str,
    settings: RetargetSettings,
    label_origin: str = "MODEL",
    add_scene_objects: Callable[[bpy.types.Context, bpy.types.Object], None] | None = None,
) -> None:
    """`add_scene_objects` is called with the rig if the output is a .blend, to add such things as the footage."""
    if request.output_suffix == ".bvh":
        from ...core.motion.bvh_writer import write_bvh
        from ...core.retarget.motion_preparation import prepare_motion

        frame_rate = request.target.frame_rate or motion.rate
        write_bvh(
            prepare_motion(motion, load_character_skeleton(request), settings, frame_rate)[0], request.get_write_path()
        )
        return
    context, character = create_output_scene(request, motion.rate)
    rig = key_motion(context, request, motion, name, character, label_origin, settings)
    if add_scene_objects and request.output_suffix == ".blend":
        add_scene_objects(context, rig)
    save_rig(context, request, rig)


def key_motion(
    context: bpy.types.Context,
    request: OutputRequest,
    motion: Motion,
    name: str,
    character: bpy.types.Object | None,
    label_origin: str,
    settings: RetargetSettings,
) -> bpy.types.Object:
    from ..scene.performance import perform

    if request.output_suffix != ".blend":  # an export samples every frame, so keyframe reduction only adds error
        settings = replace(settings, tolerance_mm=0)
    return perform(context, motion, name, character, label_origin, settings)


def save_rig(
    context: bpy.types.Context,
    request: MotionRequest | CombineRequest,
    rig: bpy.types.Object,
    actions: Sequence[bpy.types.Action] = (),
) -> None:
    """Save the whole file as a .blend, or export `rig` with `actions`, by default its own."""
    from ..scene.export import export_character

    if request.output_suffix == ".blend":
        save_blend(request)
    else:
        has_root_motion = request.target.settings.root == "ROOT"
        export_character(context, rig, request.get_write_path(), actions, root_motion=has_root_motion)


def save_blend(request: OutputRequest) -> None:
    from ..scene.character_file import run_file_operator

    _make_paths_relative(request.output_path.parent)
    with write_atomically(request.get_write_path()) as temporary_path:
        run_file_operator(
            "wm.save_as_mainfile",
            f"{request.output_path} cannot be written",
            filepath=os.path.realpath(temporary_path),
            copy=True,
            compress=True,
            relative_remap=False,
        )
        if not _has_zstd_footer(temporary_path):  # Blender 4.5 reports no write error for a compressed file
            raise PiyingError(f"{request.output_path} cannot be written: it was truncated, so the disk may be full.")


def _has_zstd_footer(blend_path: Path) -> bool:
    with blend_path.open("rb") as blend_file:
        blend_file.seek(max(blend_path.stat().st_size - len(ZSTD_FOOTER_MAGIC), 0))
        return blend_file.read() == ZSTD_FOOTER_MAGIC


def get_portable_path(path: Path, blend_directory: Path) -> str:
    """`path` in Blender's `//` notation, so that it moves with a .blend in `blend_directory`.

    It stays absolute if the two share only the root, or if the relative path would depend on whether the .blend is
    opened through a symbolic link.
    """
    real_path, real_directory = Path(os.path.realpath(path)), Path(os.path.realpath(blend_directory))
    if real_path.parts[:2] != real_directory.parts[:2]:
        return str(path)
    relative_path = os.path.relpath(real_path, real_directory)
    path_as_opened = os.path.normpath(blend_directory.absolute() / relative_path)
    return f"//{relative_path}" if Path(os.path.realpath(path_as_opened)) == real_path else str(path)


def _make_paths_relative(blend_directory: Path) -> None:
    """Blender would make them relative to the temporary directory in which the file is written."""
    import bpy

    for collection_name in _EXTERNAL_FILE_COLLECTIONS:
        property_name = "filepath_raw" if collection_name == "images" else "filepath"  # which reloads no pixels
        for data_block in getattr(bpy.data, collection_name):
            path = getattr(data_block, property_name)
            if not data_block.library and not path.startswith("//") and Path(path).is_absolute():
                setattr(data_block, property_name, get_portable_path(Path(path), blend_directory))


def _set_frame_rate(scene: Any, frame_rate: float) -> None:
    scene.render.fps, scene.render.fps_base = round(frame_rate), round(frame_rate) / frame_rate
    scene.frame_end = scene.frame_start

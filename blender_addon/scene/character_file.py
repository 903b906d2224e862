"""Loading a character from a file, and running Blender's import and export operators."""

import io
import operator
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import addon_utils
import bpy

from ...core.errors import PiyingError
from ...core.files import check_input_file
from ...core.motion.humanoid.mapping import validate_bone_map
from ...core.retarget.presets import load_preset
from ...core.retarget.vrm import copy_with_node_indices, read_vrm
from .accessors import get_armature_data, get_mesh_data, get_scene
from .characters.armature import read_character, read_mappable_rig, store_bone_map
from .characters.vrm_rig import apply_vrm_rig

MAX_FILE_SIZE_BYTES = 4_000_000_000
_IMPORT_OPERATORS = {
    ".fbx": "import_scene.fbx",
    ".glb": "import_scene.gltf",
    ".gltf": "import_scene.gltf",
    ".vrm": "import_scene.gltf",
}
_ADDON_NAMES = {"fbx": "io_scene_fbx", "gltf": "io_scene_gltf2"}  # by the last part of an operator's name
_source_paths: dict[int, Path] = {}  # by the armature's session_uid; not saved, so that a .blend reveals no path


def load_character(path: Path, armature_name: str | None = None, preset: Path | None = None) -> bpy.types.Object:
    """Open the .blend file `path`, or import another format into the scene. Returns its humanoid armature.

    Of several, that is `armature_name`, or else the humanoid that deforms the most vertices. `preset` is a bone map.
    """
    check_input_file(path, MAX_FILE_SIZE_BYTES)
    bone_map = load_preset(preset) if preset else None
    existing_objects = _load_file(path)
    scene_objects = get_scene(bpy.context).objects
    armatures = [item for item in scene_objects if item.type == "ARMATURE" and item not in existing_objects]
    candidates = [armature for armature in armatures if armature_name in (None, armature.name)]
    if not candidates:
        available_names = ", ".join(armature.name for armature in armatures)
        detail = f" named {armature_name}, only {available_names}" if armatures else ""
        raise PiyingError(f"{path.name} has no armature{detail}.")
    errors = []
    for armature in sorted(candidates, key=_count_vertices_and_bones, reverse=True):
        try:
            if bone_map is not None:
                validate_bone_map(read_mappable_rig(armature), bone_map)
                store_bone_map(armature, bone_map)
            read_character(armature)
        except PiyingError as error:
            errors.append(error)
        else:
            _source_paths[armature.session_uid] = path.absolute()
            return armature
    raise PiyingError(f"In {path.name}, {errors[0]}")


def get_input_paths(armature: bpy.types.Object) -> list[Path]:
    """The open .blend file, its libraries, and the file from which `load_character` imported `armature`."""
    blend_paths = (bpy.data.filepath, *(library.filepath for library in bpy.data.libraries))
    paths = [Path(bpy.path.abspath(path)) for path in blend_paths if path]
    return [*paths, _source_paths[armature.session_uid]] if armature.session_uid in _source_paths else paths


def find_character_meshes(armature: bpy.types.Object) -> list[bpy.types.Object]:
    """The mesh objects that `armature` deforms, and its descendants that no armature deforms, except bone widgets."""
    widgets = {pose_bone.custom_shape for pose_bone in armature.pose.bones}
    descendants = set(armature.children_recursive)

    def is_character_mesh(mesh_object: bpy.types.Object) -> bool:
        deforming_armatures = [
            modifier.object for modifier in mesh_object.modifiers if isinstance(modifier, bpy.types.ArmatureModifier)
        ]
        if deforming_armatures:
            return armature in deforming_armatures
        return mesh_object in descendants and mesh_object not in widgets

    return [item for item in bpy.data.objects if item.type == "MESH" and item.users_scene and is_character_mesh(item)]


def run_file_operator(operator_name: str, error_prefix: str, **options: Any) -> None:
    """Call `bpy.ops.<operator_name>` with its console output discarded, and enable its add-on if necessary.

    If it fails, raises a `PiyingError` of `error_prefix` and Blender's message.
    """
    if (addon_name := _ADDON_NAMES.get(operator_name.rpartition(".")[2])) and not addon_utils.check(addon_name)[1]:
        addon_utils.enable(addon_name)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            status = operator.attrgetter(operator_name)(bpy.ops)(**options)
    except RuntimeError as error:
        lines = [line for line in str(error).strip().splitlines() if not line.startswith("Location:")]
        raise PiyingError(f"{error_prefix}: {lines[-1].removeprefix('Error: ').rstrip('.')}.") from error
    if "FINISHED" not in status:
        raise PiyingError(f"{error_prefix}.")


def _load_file(path: Path) -> set[bpy.types.Object]:
    """Open or import `path`. Returns the objects that do not come from it."""
    suffix, error_prefix = path.suffix.lower(), f"{path.name} cannot be read"
    if suffix == ".blend":
        filepath = str(path.absolute())
        run_file_operator("wm.open_mainfile", error_prefix, filepath=filepath, load_ui=False, use_scripts=False)
        run_file_operator("file.make_paths_absolute", error_prefix)  # the result may be saved in another directory
        return set()
    existing_objects = set(bpy.data.objects)
    if suffix in (".vrm", ".glb") and (vrm := read_vrm(path)):
        with tempfile.TemporaryDirectory(prefix="piying-") as directory:
            indexed_path = Path(directory) / "character.glb"
            copy_with_node_indices(path, indexed_path)
            # A VRM's rest pose is that of its nodes, whatever pose its meshes were bound in.
            options = {"bone_heuristic": "BLENDER", "guess_original_bind_pose": False}
            run_file_operator("import_scene.gltf", error_prefix, filepath=str(indexed_path), **options)
        apply_vrm_rig(vrm, set(bpy.data.objects) - existing_objects)
    elif suffix in _IMPORT_OPERATORS:
        run_file_operator(_IMPORT_OPERATORS[suffix], error_prefix, filepath=str(path.absolute()))
    else:
        raise PiyingError(f"{path.name} must end in .blend, {', '.join(_IMPORT_OPERATORS)}.")
    return existing_objects


def _count_vertices_and_bones(armature: bpy.types.Object) -> tuple[int, int]:
    vertex_count = sum(len(get_mesh_data(mesh_object).vertices) for mesh_object in find_character_meshes(armature))
    return vertex_count, len(get_armature_data(armature).bones)

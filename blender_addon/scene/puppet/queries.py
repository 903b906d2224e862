"""Finding the stage, the puppets and their NLA strips in a scene. Imports no numpy."""

from collections.abc import Iterator
from typing import Any

import bpy

from ....core.errors import PiyingError
from ....core.format_version import check_format_version
from ..accessors import require

FORMAT_VERSION = 1
# Custom property keys, which are stored in .blend files.
SCREEN_KEY = "piying_gauze"  # on the screen object
PUPPET_KEY = "piying_puppet"  # on a puppet's armature object
STRIP_DATA_KEY = "piying_take"  # on the action of a puppet's strip


def find_screen(scene: bpy.types.Scene) -> bpy.types.Object | None:
    return next((scene_object for scene_object in scene.objects if scene_object.get(SCREEN_KEY)), None)


def find_stage_camera(scene: bpy.types.Scene) -> bpy.types.Object | None:
    screen = find_screen(scene)
    cameras = (scene_object for scene_object in scene.objects if scene_object.type == "CAMERA")
    return next((camera for camera in cameras if screen and camera.parent == screen), None)


def list_puppets(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    return [scene_object for scene_object in scene.objects if scene_object.get(PUPPET_KEY)]


def find_puppet(
    scene: bpy.types.Scene, active_object: bpy.types.Object | None, preferred_name: str
) -> bpy.types.Object | None:
    """The first puppet among `active_object`, its parent, the one named `preferred_name`, and all those in `scene`."""
    rigs = list_puppets(scene)
    # A local and a linked object can have the same name.
    named_rigs = sorted((rig for rig in rigs if rig.name == preferred_name), key=lambda rig: not rig.is_editable)
    candidates = (active_object, active_object and active_object.parent, *named_rigs, *rigs)
    return next((candidate for candidate in candidates if candidate in rigs), None)


def iterate_puppet_strips(rig: bpy.types.Object) -> Iterator[bpy.types.NlaStrip]:
    """The strips that Drive created, from the bottom track up."""
    for track in rig.animation_data.nla_tracks if rig.animation_data else ():
        yield from (strip for strip in track.strips if strip.action and is_puppet_action(strip.action))


def iterate_scene_strips(scene: bpy.types.Scene) -> Iterator[bpy.types.NlaStrip]:
    return (strip for rig in list_puppets(scene) for strip in iterate_puppet_strips(rig))


def get_strip_action(strip: bpy.types.NlaStrip) -> bpy.types.Action:
    """The action of a `strip` from `iterate_puppet_strips`."""
    return require(strip.action)


def is_puppet_action(action: bpy.types.Action) -> bool:
    """Before Blender 5.0, a capture's `Action.piying_take` is stored under the same key, so the content decides."""
    return "sketch" in action.get(STRIP_DATA_KEY, ())


def find_strip_at_frame(rig: bpy.types.Object, frame: float) -> bpy.types.NlaStrip | None:
    """The topmost unmuted puppet strip that contains `frame`."""
    strips = reversed(list(iterate_puppet_strips(rig)))
    return next((strip for strip in strips if strip.frame_start <= frame <= strip.frame_end and not strip.mute), None)


def count_pose_corrections(rig: bpy.types.Object) -> int:
    return len(rig[PUPPET_KEY].get("lessons", ()))


def get_stored_data(data_block: bpy.types.ID, key: str) -> Any:
    """The custom property group `data_block[key]`, after checking its format version."""
    check_format_version(data_block[key].get("version"), FORMAT_VERSION, data_block.name)
    return data_block[key]


def check_local(data_block: bpy.types.ID) -> None:
    """Blender does not save changes to linked data, nor most changes to a library override."""
    if not data_block.is_editable or data_block.override_library:
        raise PiyingError(f"{data_block.name} is linked from another file: make it local first.")

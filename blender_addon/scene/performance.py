"""Keyframing a `Motion` from any source in the scene, on a character or on a new mannequin."""

from dataclasses import replace

import bpy

from ...core.files import to_valid_unicode
from ...core.motion import Motion
from ...core.retarget.settings import RetargetSettings
from .accessors import get_scene
from .characters.armature import read_character
from .characters.character_keyframes import check_keyable, keyframe_character
from .characters.mannequin_rig import add_mannequin_rig, keyframe_mannequin_rig
from .labels.segments import store_segments
from .state import extend_frame_range, get_scene_frame_rate, select_result
from .stored_properties import read_panel_retarget_settings


def perform(
    context: bpy.types.Context,
    motion: Motion,
    name: str,
    character: bpy.types.Object | None = None,
    origin: str = "MODEL",
    settings: RetargetSettings | None = None,
) -> bpy.types.Object:
    """`apply_motion` for scripts: `settings` default to those of the Character panel."""
    settings = settings or read_panel_retarget_settings(get_scene(context))
    return apply_motion(context, motion, name, settings, character, origin)


def apply_motion(
    context: bpy.types.Context,
    motion: Motion,
    name: str,
    settings: RetargetSettings,
    character: bpy.types.Object | None = None,
    origin: str = "MODEL",
) -> bpy.types.Object:
    """Keyframe `motion` as a new action `name` on `character`, or else on a new mannequin. Returns the armature.

    The action starts at the scene's first frame, and the scene is lengthened to contain it. `origin` is stored with
    each of `motion.segments` that has none.
    """
    scene, name = get_scene(context), to_valid_unicode(name)
    rig = character or add_mannequin_rig(context, motion.skeleton, name)
    if not character:
        settings = replace(settings, plant_feet=False)  # the mannequin has the proportions of the motion
    if character or settings != RetargetSettings(plant_feet=False):
        action, motion = keyframe_character(scene, rig, motion, name, settings)
    else:
        action = keyframe_mannequin_rig(scene, rig, motion, name, scene.frame_start)
    store_segments(action, motion.segments, scene.frame_start, get_scene_frame_rate(scene), origin)
    extend_frame_range(scene, action)
    if rig.visible_get():
        select_result(context, rig)
    return rig


def check_character(armature: bpy.types.Object) -> None:
    """Raise, before any slow work, the `PiyingError` that `apply_motion` would raise for `armature`."""
    check_keyable(armature)
    read_character(armature)

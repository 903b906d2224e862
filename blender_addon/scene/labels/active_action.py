"""The object and the action whose labels are displayed. Imports no numpy, since handlers and panels call it."""

import bpy

from ..accessors import get_scene, get_view_layer
from ..animation.playback import get_playing_actions, get_playing_strips
from ..stored_properties import get_stored_labels


def find_labeled_object(active_object: bpy.types.Object | None) -> bpy.types.Object | None:
    """`active_object` or its armature: the first that plays an action with labels."""
    for candidate in (active_object, find_armature(active_object)):
        if candidate and any(get_stored_labels(action).segments for action in get_playing_actions(candidate)):
            return candidate
    return None


def find_armature(scene_object: bpy.types.Object | None) -> bpy.types.Object | None:
    """`scene_object` if it is an armature, else the armature that deforms it or is its ancestor."""
    while scene_object and scene_object.type != "ARMATURE":
        scene_object = scene_object.find_armature() or scene_object.parent
    return scene_object


def find_nearest_strip(owner: bpy.types.Object, frame: float) -> bpy.types.NlaStrip | None:
    """The strip whose labels the sidebar lists: the tweaked one, else the top one nearest to `frame`.

    None if `owner` has an active action outside Tweak Mode.
    """
    animation = owner.animation_data
    if not animation or (animation.action and not animation.use_tweak_mode):
        return None
    strips = [strip for track in reversed(get_playing_strips(animation)) for strip in track]
    if animation.use_tweak_mode:
        strips = [strip for strip in strips if strip.action == animation.action]

    def compute_distance(strip: bpy.types.NlaStrip) -> float:
        """The half frame assigns a shared boundary to the strip that starts there."""
        return max(strip.frame_start - frame, frame + 0.5 - strip.frame_end, 0)

    return min(strips, key=compute_distance, default=None)


def get_active_object_and_action(context: bpy.types.Context) -> tuple[bpy.types.Object | None, bpy.types.Action | None]:
    """The object and the action that the Labels panel edits."""
    active_object = get_view_layer(context).objects.active
    owner = find_labeled_object(active_object) or find_armature(active_object)
    if not owner or not owner.animation_data:
        return owner, None
    strip = find_nearest_strip(owner, get_scene(context).frame_current)
    return owner, strip.action if strip else owner.animation_data.action

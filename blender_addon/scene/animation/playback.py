"""What an object plays in the viewport: one action, or its NLA stack. Imports no numpy."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import bpy

from ....core.errors import PiyingError
from ..accessors import get_frame_range, iterate_keyframe_strips

ChannelKey = tuple[str, int]  # an F-curve's data path and array index
StripsByTrack = list[list[bpy.types.NlaStrip]]  # lowest track first


@dataclass(frozen=True)
class Playback:
    """An animation to sample. Frames are the scene's, which for a single action are also the action's."""

    name: str  # of the action, or of the lowest action that contributes to the NLA stack
    first_frame: float
    last_frame: float
    action: bpy.types.Action | None  # None if Blender must evaluate the NLA stack
    actions: tuple[bpy.types.Action, ...]  # all that contribute, lowest first
    strips: tuple[bpy.types.NlaStrip, ...] = ()  # all that contribute, lowest track first
    layer_count: int = 1  # contributing tracks, plus the active action


def has_playback(owner: bpy.types.Object | None) -> bool:
    """Whether `owner` has an active action or an unmuted NLA strip. Fast enough for `poll`."""
    return bool(owner and get_playing_actions(owner))


def get_playback(armature: bpy.types.Object, action: bpy.types.Action | None = None) -> Playback:
    """`action` by itself or, by default, what `armature` plays in the viewport."""
    animation = armature.animation_data
    if not action and animation:
        if tracks := _find_contributing_strips(animation):
            return _get_stack_playback(animation, tracks)
        action = animation.action
    if not action:
        raise PiyingError(f"{armature.name} has no action to read.")
    return Playback(action.name, *get_frame_range(action), action, (action,))


def get_playing_actions(owner: bpy.types.Object) -> list[bpy.types.Action]:
    """The actions of the unmuted NLA strips of `owner`, followed by its active action."""
    animation = owner.animation_data
    if not animation:
        return []
    strip_actions = [strip.action for strips in get_playing_strips(animation) for strip in strips]
    return [action for action in (*strip_actions, animation.action) if action]


def get_playing_strips(animation: bpy.types.AnimData) -> StripsByTrack:
    """The unmuted action strips of the solo track, or else of each unmuted track. Meta strips are flattened."""
    tracks = list(animation.nla_tracks) if animation.use_nla else []
    playing_tracks = [track for track in tracks if track.is_solo] or [track for track in tracks if not track.mute]
    return [list(_iterate_action_strips(track.strips)) for track in playing_tracks]


def get_channel_keys(action: bpy.types.Action | None, slot: bpy.types.ActionSlot | None) -> set[ChannelKey]:
    """The channels that the unmuted F-curves of `slot` animate."""
    if not action or not slot:
        return set()
    channelbags = (strip.channelbag(slot) for strip in iterate_keyframe_strips(action))
    curves = (curve for channelbag in channelbags if channelbag for curve in channelbag.fcurves)
    return {(curve.data_path, curve.array_index) for curve in curves if is_curve_enabled(curve)}


def get_strip_paths(animation: bpy.types.AnimData) -> set[str]:
    """The data paths that the unmuted NLA strips animate."""
    slots = {(strip.action, strip.action_slot) for strips in get_playing_strips(animation) for strip in strips}
    return {data_path for action, slot in slots for data_path, _ in get_channel_keys(action, slot)}


def is_curve_enabled(curve: bpy.types.FCurve) -> bool:
    return not (curve.mute or (curve.group and curve.group.mute) or curve.is_empty)


def get_top_layer(animation: bpy.types.AnimData) -> tuple[bpy.types.Action | None, bpy.types.ActionSlot | None]:
    """The action and slot that Blender evaluates above the NLA tracks. Tweak Mode and solo disable them."""
    if animation.use_tweak_mode or any(track.is_solo for track in animation.nla_tracks):
        return None, None
    return animation.action, animation.action_slot


def is_top_layer_opaque(animation: bpy.types.AnimData) -> bool:
    """Whether the active action replaces the NLA tracks' values of its channels on every frame."""
    settings = animation.action_blend_type, animation.action_extrapolation, animation.action_influence
    return settings == ("REPLACE", "HOLD", 1)


def set_strip_influence(strip: bpy.types.NlaStrip, influence: float) -> None:
    """Blender evaluates a strip's influence only from an F-curve, which it creates with the current value."""
    if influence < 1:
        strip.influence = influence
        strip.use_animated_influence = True


def _iterate_action_strips(strips: Iterable[bpy.types.NlaStrip]) -> Iterator[bpy.types.NlaStrip]:
    for strip in strips:
        if not strip.mute:
            yield from [strip] if strip.action else _iterate_action_strips(strip.strips)


def _find_contributing_strips(animation: bpy.types.AnimData) -> StripsByTrack:
    """The unmuted strips, except those whose channels higher layers replace on every frame."""
    tracks = [strips for strips in get_playing_strips(animation) if strips]
    if not tracks:
        return []
    get_cached_keys = cache(get_channel_keys)
    replaced_keys = get_channel_keys(*get_top_layer(animation)) if is_top_layer_opaque(animation) else set()
    if animation.use_tweak_mode:  # Blender disables the tracks above the tweaked one
        tweaked_indices = [index for index, strips in enumerate(tracks) if any(strip.active for strip in strips)]
        tracks = tracks[: max(tweaked_indices, default=len(tracks)) + 1]
    contributing_tracks: StripsByTrack = []
    for strips in reversed(tracks):
        contributing_tracks.append(
            [strip for strip in strips if get_cached_keys(strip.action, strip.action_slot) - replaced_keys]
        )
        if len(strips) == 1 and _is_strip_opaque(strips[0]):
            replaced_keys |= get_cached_keys(strips[0].action, strips[0].action_slot)
    return [strips for strips in reversed(contributing_tracks) if strips]


def _is_strip_opaque(strip: bpy.types.NlaStrip) -> bool:
    is_blended = strip.blend_in or strip.blend_out or strip.use_animated_influence
    return (strip.blend_type, strip.extrapolation) == ("REPLACE", "HOLD") and not is_blended


def _get_stack_playback(animation: bpy.types.AnimData, tracks: StripsByTrack) -> Playback:
    strips, layer_count = tuple(strip for track in tracks for strip in track), len(tracks)
    actions = [strip.action for strip in strips if strip.action]
    boundary_frames = [frame for strip in strips for frame in (strip.frame_start, strip.frame_end)]
    top_action, top_slot = get_top_layer(animation)
    if top_action and get_channel_keys(top_action, top_slot) and animation.action_influence:
        actions.append(top_action)
        boundary_frames.extend(get_frame_range(top_action))
        layer_count += 1
    unique_actions = tuple(dict.fromkeys(actions))
    first_frame, last_frame = min(boundary_frames), max(boundary_frames)
    return Playback(actions[0].name, first_frame, last_frame, None, unique_actions, strips, layer_count)

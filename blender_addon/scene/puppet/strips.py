"""A puppet's NLA strips. Each action stores its `ProjectedMotion`, so it can be recomputed without its source."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import cast

import bpy
import numpy as np

from ....core.arrays import Array, wrap_angles
from ....core.errors import PiyingError
from ....core.files import to_valid_unicode
from ....core.motion import Segment
from ....core.puppet.mapping_network import compute_pose_features
from ....core.puppet.performance import add_entry_if_offscreen, play
from ....core.puppet.pose_corrections import PoseCorrection, add_pose_correction
from ....core.puppet.settings import Direction
from ....core.puppet.sketch import ProjectedMotion
from ..accessors import ensure_animation_data, get_scene, require
from ..animation.keyframes import get_bone_data_path, write_curves
from ..animation.playback import get_channel_keys, get_top_layer
from ..generated.retiming import get_timeline, read_retiming, store_anchors
from ..labels.segments import store_segments
from .keyframe_offsets import offset_keyframes
from .queries import (
    FORMAT_VERSION,
    PUPPET_KEY,
    STRIP_DATA_KEY,
    check_local,
    find_strip_at_frame,
    get_stored_data,
    get_strip_action,
    is_puppet_action,
    iterate_puppet_strips,
    list_puppets,
)
from .rig import ROOT_BONE, BoneChannels, compute_bone_channels, get_figure, read_part_rotations

MAX_FRAME = 1_048_574  # Blender's limit
MIN_CORRECTION_RAD = np.radians(0.5)
MIN_RIG_SCALE = 0.01
_LOOP_TOLERANCE_FRAMES = 1e-6  # keeps a strip's last frame from wrapping to its first


def add_puppet_strip(
    context: bpy.types.Context,
    rig: bpy.types.Object,
    name: str,
    projected_motion: ProjectedMotion,
    segments: tuple[Segment, ...],
    settings: Direction,
    start_frame: int,
) -> bpy.types.NlaStrip:
    """Add a strip that continues from the position, facing and pose of `rig` at `start_frame`."""
    check_local(rig)
    scene, figure, frame_count = get_scene(context), get_figure(rig), projected_motion.frame_count
    animation_data = ensure_animation_data(rig)
    _check_not_tweaking(rig)
    if start_frame + frame_count > MAX_FRAME:
        raise PiyingError(f"{name} would end past Blender's last frame, {MAX_FRAME}.")
    with _mute_blending_layers(animation_data):  # they also add to the new strip, so they must not be baked into it
        settings = _read_initial_state(context, rig, settings, start_frame)
    channels = compute_bone_channels(figure, play(projected_motion, figure, settings, get_pose_corrections(rig)))

    action = _create_action(rig, name, channels, start_frame + np.arange(frame_count))
    action[STRIP_DATA_KEY] = {
        "version": FORMAT_VERSION,
        "sketch": projected_motion.to_bytes(),
        "direction": settings.to_json(),
        "frame": start_frame,
    }
    store_segments(action, segments, start_frame, projected_motion.frame_rate)
    store_anchors(action, read_retiming(action))
    strip = _insert_strip(rig, action, start_frame, start_frame + max(frame_count - 1, 1))
    scene.frame_end = max(scene.frame_end, start_frame + frame_count - 1)
    scene.frame_set(scene.frame_current)
    return strip


def get_pose_corrections(rig: bpy.types.Object) -> list[PoseCorrection]:
    records = get_stored_data(rig, PUPPET_KEY)["lessons"].to_dict()
    return [PoseCorrection.from_dict(record) for record in records.values()]


def learn_pose_correction(context: bpy.types.Context, rig: bpy.types.Object) -> None:
    """Store the evaluated pose of `rig` as the correction for the actor's pose at the current frame."""
    figure, strip = get_figure(rig), _get_current_strip(context, rig)
    _check_strips_editable(rig, list(iterate_puppet_strips(rig)))
    _check_no_blending_layer(rig, strip)
    action = get_strip_action(strip)
    projected_motion, settings = _read_strip_data(action)
    action_frame = _to_action_frame(strip, get_scene(context).frame_current)
    frame_index = int(np.abs(_get_action_frames(action, projected_motion) - action_frame).argmin())

    target_rotations, corrections = read_part_rotations(context, rig, figure), get_pose_corrections(rig)
    generated_rotations = play(projected_motion, figure, settings, corrections).part_rotations[frame_index]
    if np.abs(wrap_angles(target_rotations - generated_rotations)).max() < MIN_CORRECTION_RAD:
        raise PiyingError(f"The pose of {rig.name} is unchanged: move a rod or rotate a part, then press Teach.")
    uncorrected_rotations = play(projected_motion, figure, replace(settings, pose=())).part_rotations[frame_index]
    correction = PoseCorrection(
        pose_features=compute_pose_features(projected_motion)[frame_index].tolist(),
        rotation_offsets=wrap_angles(target_rotations - uncorrected_rotations).tolist(),
    )
    set_pose_corrections(context, rig, add_pose_correction(corrections, correction), (strip, frame_index))


def set_pose_corrections(
    context: bpy.types.Context,
    rig: bpy.types.Object,
    corrections: list[PoseCorrection],
    corrected_sample: tuple[bpy.types.NlaStrip, int] | None = None,
) -> None:
    """Replace the corrections of `rig`, and update all its strips.

    `corrected_sample` is the strip and the frame index at which a new correction was posed.
    """
    strips = list(iterate_puppet_strips(rig))
    _check_strips_editable(rig, strips)
    _make_single_user(rig, set(map(get_strip_action, strips)))
    corrected_indices = {get_strip_action(corrected_sample[0]): corrected_sample[1]} if corrected_sample else {}
    for action in set(map(get_strip_action, strips)):
        _update_action(rig, action, _read_strip_data(action)[1], corrections, corrected_indices.get(action))
    rig[PUPPET_KEY]["lessons"] = {str(index): correction.to_dict() for index, correction in enumerate(corrections)}
    _evaluate_current_frame(get_scene(context))


def restyle_strip(context: bpy.types.Context, rig: bpy.types.Object, stylization_weight: float) -> None:
    """Recompute the strip at the current frame, with `stylization_weight` as its `Direction.tradition`."""
    strip = _get_current_strip(context, rig)
    _check_strips_editable(rig, [strip])
    _make_single_user(rig, {get_strip_action(strip)})
    action = get_strip_action(strip)  # it may now be a copy
    settings = replace(_read_strip_data(action)[1], tradition=stylization_weight)
    _update_action(rig, action, settings, get_pose_corrections(rig))
    _evaluate_current_frame(get_scene(context))


def _evaluate_current_frame(scene: bpy.types.Scene) -> None:
    scene.frame_set(scene.frame_current)


def _check_strips_editable(rig: bpy.types.Object, strips: list[bpy.types.NlaStrip]) -> None:
    """Raise before any of `strips` is changed, if one of them is linked or has an unsupported format version."""
    check_local(rig)
    for action in map(get_strip_action, strips):
        check_local(action)
        get_stored_data(action, STRIP_DATA_KEY)


def _make_single_user(rig: bpy.types.Object, actions: set[bpy.types.Action]) -> None:
    """Give `rig` a copy of each of `actions` that another puppet also uses, since corrections belong to one puppet."""
    other_rigs = (other_rig for scene in bpy.data.scenes for other_rig in list_puppets(scene) if other_rig != rig)
    shared_actions = actions & {strip.action for other_rig in other_rigs for strip in iterate_puppet_strips(other_rig)}
    if shared_actions:
        _check_not_tweaking(rig)
    copies = {action: action.copy() for action in shared_actions}
    for strip in iterate_puppet_strips(rig):
        if strip.action in copies:
            strip.action, strip.action_slot_handle = copies[get_strip_action(strip)], strip.action_slot_handle


def _check_not_tweaking(rig: bpy.types.Object) -> None:
    if rig.animation_data.use_tweak_mode:
        raise PiyingError(f"A strip of {rig.name} is being edited: press Tab in the NLA editor first.")


def _find_blending_strips(animation_data: bpy.types.AnimData) -> list[bpy.types.NlaStrip]:
    """The artist's unmuted strips that combine with the strips below them, instead of replacing them."""
    return [
        strip
        for track in animation_data.nla_tracks
        if not track.mute
        for strip in track.strips
        if not strip.mute and strip.blend_type != "REPLACE" and strip.action and not is_puppet_action(strip.action)
    ]


def _check_no_blending_layer(rig: bpy.types.Object, puppet_strip: bpy.types.NlaStrip) -> None:
    """A layer's offset would become part of the correction, and then be applied twice."""
    animation_data = require(rig.animation_data)
    layers = [(strip.action, strip.action_slot) for strip in _find_blending_strips(animation_data)]
    if animation_data.action_blend_type != "REPLACE" and animation_data.action_influence:
        layers.append(get_top_layer(animation_data))
    root_path_prefix = get_bone_data_path(ROOT_BONE, "")
    strip_channels = get_channel_keys(puppet_strip.action, puppet_strip.action_slot)
    pose_channels = {channel for channel in strip_channels if not channel[0].startswith(root_path_prefix)}
    for action, slot in layers:
        if pose_channels & get_channel_keys(action, slot):
            raise PiyingError(f"The layer {action.name} adds to the pose of {rig.name}: mute it before you teach.")


@contextmanager
def _mute_blending_layers(animation_data: bpy.types.AnimData) -> Iterator[None]:
    with ExitStack() as cleanup:
        for strip in _find_blending_strips(animation_data):
            cleanup.callback(setattr, strip, "mute", False)
            strip.mute = True
        if animation_data.action_blend_type != "REPLACE":
            cleanup.callback(setattr, animation_data, "action_influence", animation_data.action_influence)
            animation_data.action_influence = 0
        yield


def _to_action_frame(strip: bpy.types.NlaStrip, scene_frame: float) -> float:
    """Map `scene_frame` through the scale, repetition and reversal of `strip`."""
    period = strip.action_frame_end - strip.action_frame_start + _LOOP_TOLERANCE_FRAMES
    offset = (scene_frame - strip.frame_start) / strip.scale % period
    return strip.action_frame_end - offset if strip.use_reverse else strip.action_frame_start + offset


def _get_action_frames(action: bpy.types.Action, projected_motion: ProjectedMotion) -> Array:
    """[frame_count]: the action frame of each frame of `projected_motion`, after any retiming of the keyframes."""
    timeline = get_timeline(action, action[STRIP_DATA_KEY]["frame"], projected_motion.frame_rate)
    return timeline.map_times(projected_motion.times)


def _get_current_strip(context: bpy.types.Context, rig: bpy.types.Object) -> bpy.types.NlaStrip:
    frame = get_scene(context).frame_current
    if not (strip := find_strip_at_frame(rig, frame)):
        raise PiyingError(f"{rig.name} has no take at frame {frame}.")
    return strip


def _read_strip_data(action: bpy.types.Action) -> tuple[ProjectedMotion, Direction]:
    strip_data = get_stored_data(action, STRIP_DATA_KEY)
    return ProjectedMotion.from_bytes(strip_data["sketch"]), Direction.from_json(strip_data["direction"])


def _read_initial_state(
    context: bpy.types.Context, rig: bpy.types.Object, settings: Direction, frame: int
) -> Direction:
    """`settings` with the state of `rig` at `frame`. The pose is included only if an earlier strip exists."""
    if min(map(abs, rig.scale[:])) < MIN_RIG_SCALE:
        raise PiyingError(f"The scale of {rig.name} is nearly zero.")
    scene = get_scene(context)
    has_earlier_strip = any(strip.frame_start < frame for strip in iterate_puppet_strips(rig))
    saved_frame = scene.frame_current
    scene.frame_set(frame)
    root_bone = rig.pose.bones[ROOT_BONE]
    screen_distance = root_bone.location.z
    settings = replace(
        settings,
        facing=1 if np.cos(root_bone.rotation_euler.y) >= 0 else -1,
        position=root_bone.location.x,
        middle=-rig.location.x / rig.scale.x,
        scale=abs(rig.scale.x),
        pose=tuple(read_part_rotations(context, rig, get_figure(rig)).tolist()) if has_earlier_strip else (),
    )
    scene.frame_set(saved_frame)
    return add_entry_if_offscreen(settings, screen_distance)


def _create_action(rig: bpy.types.Object, name: str, channels: BoneChannels, frames: Array) -> bpy.types.Action:
    """A new action with a curve for each of `channels`. It is not assigned to `rig`."""
    action = bpy.data.actions.new(to_valid_unicode(name))
    slot = action.slots.new(rig.id_type, rig.name)
    keyframe_strip = cast(bpy.types.ActionKeyframeStrip, action.layers.new("Layer").strips.new(type="KEYFRAME"))
    channelbag = require(keyframe_strip.channelbag(slot, ensure=True))
    # `write_curves` creates a scalar's curve at index 0, so each is moved to its index, with index 0 written last.
    for channel in sorted(channels, key=lambda channel: -channel[2]):
        bone_name, property_name, array_index = channel
        data_path = get_bone_data_path(bone_name, property_name)
        write_curves(channelbag, data_path, frames, channels[channel], bone_name)
        channelbag.fcurves.find(data_path).array_index = array_index
    return action


def _insert_strip(
    rig: bpy.types.Object, action: bpy.types.Action, start_frame: int, end_frame: int
) -> bpy.types.NlaStrip:
    """Use the top track that has a puppet strip if the range is free there, and otherwise a new track just above it."""
    tracks, puppet_strips = rig.animation_data.nla_tracks, list(iterate_puppet_strips(rig))
    track = next((track for track in tracks if puppet_strips and puppet_strips[-1] in list(track.strips)), None)
    if (
        not track
        or track.lock
        or track.mute
        or any(strip.frame_start < end_frame and strip.frame_end > start_frame for strip in track.strips)
    ):
        track = tracks.new(prev=track)
        track.name = "Takes"
    lower_strips = [strip for lower_track in tracks[: list(tracks).index(track) + 1] for strip in lower_track.strips]
    new_strip = track.strips.new(action.name, start_frame, action)
    new_strip.name, new_strip.action_slot = action.name, action.slots[0]
    # A strip that extrapolates its pose overrides the strips below it.
    if len(track.strips) == 1 and any(strip.frame_end > end_frame for strip in lower_strips):
        new_strip.extrapolation = "NOTHING"
    else:
        new_strip.extrapolation = "HOLD_FORWARD" if lower_strips else "HOLD"
    return new_strip


def _update_action(
    rig: bpy.types.Object,
    action: bpy.types.Action,
    settings: Direction,
    corrections: list[PoseCorrection],
    corrected_index: int | None = None,
) -> None:
    """Offset the keyframes by the change from the stored settings and corrections to `settings` and `corrections`."""
    figure, (projected_motion, old_settings) = get_figure(rig), _read_strip_data(action)
    old_channels = compute_bone_channels(
        figure, play(projected_motion, figure, old_settings, get_pose_corrections(rig))
    )
    new_channels = compute_bone_channels(figure, play(projected_motion, figure, settings, corrections))
    slot = next(strip.action_slot for strip in iterate_puppet_strips(rig) if strip.action == action)
    frames = _get_action_frames(action, projected_motion)
    offset_keyframes(action, slot, frames, old_channels, new_channels, corrected_index)
    store_anchors(action, read_retiming(action))
    action[STRIP_DATA_KEY]["direction"] = settings.to_json()

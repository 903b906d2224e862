"""Splitting an action into one action or one NLA strip for each segment."""

import math
from collections.abc import Iterable
from dataclasses import replace

import bpy
import numpy as np

from ....core.errors import PiyingError
from ..accessors import get_frame_range, require, set_frame_range
from ..animation.keyframes import (
    HANDLE_ATTRIBUTES,
    POINT_ATTRIBUTES,
    Keyframes,
    create_keyframes,
    create_similar_curve,
    ensure_channelbag,
    get_enum_value,
    iterate_channelbags,
    read_keyframe_attribute,
    read_keyframes,
    write_keyframes,
)
from ..animation.nla_layers import bake_nla_stack, find_layered_frames
from ..animation.playback import set_strip_influence
from .segments import StoredSegment, read_segments, store_segments

MAX_NAME_PREFIX_LENGTH = 30  # Blender 4.5 truncates names at 63 bytes, and the number and label must fit
_INTERPOLATIONS_WITHOUT_HANDLES = [get_enum_value("interpolation", name) for name in ("CONSTANT", "LINEAR")]
_AUTOMATIC_HANDLE_TYPES = [get_enum_value("handle_left_type", name) for name in ("AUTO", "AUTO_CLAMPED")]


def split_into_actions(
    action: bpy.types.Action, first_frame: int, owner: bpy.types.Object | None = None
) -> list[bpy.types.Action]:
    """Create an action for each segment, which starts at `first_frame` and has the values of that part of `action`.

    If `owner` plays `action` among other NLA layers, these are baked in.
    """
    if owner and (layered := find_layered_frames(owner, action)):
        segments = _read_trimmed_segments(action, layered.action_frames[0], layered.action_frames[-1])
        with bake_nla_stack(owner, layered, action) as channelbag:
            return _create_clips(action, segments, [channelbag], first_frame)
    segments = _read_trimmed_segments(action, *get_frame_range(action))
    return _create_clips(action, segments, iterate_channelbags(action), first_frame)


def split_into_strips(owner: bpy.types.Object, action: bpy.types.Action) -> list[bpy.types.NlaStrip]:
    """Move the active `action` to a new NLA track, as a strip for each segment. No keyframe is copied."""
    animation = require(owner.animation_data)
    if animation.action != action or animation.use_tweak_mode:
        raise PiyingError(f"{action.name} is in the NLA already: make it the active action to cut it into strips.")
    if not owner.is_editable:
        raise PiyingError(f"{owner.name} is linked from another file: make a library override of it first.")
    layered = find_layered_frames(owner, action)
    segments = _read_trimmed_segments(action, *(layered.action_frames[[0, -1]] if layered else get_frame_range(action)))
    track = animation.nla_tracks.new()
    track.name = action.name
    for number, segment in enumerate(segments, 1):
        strip = track.strips.new(segment.label, math.ceil(segment.start), action)
        strip.use_sync_length = False
        strip.action_slot = animation.action_slot
        strip.action_frame_start, strip.action_frame_end = segment.start, segment.end
        strip.frame_start_ui = segment.start
        strip.name, strip.blend_type = f"{number:03} {segment.label}", animation.action_blend_type
        strip.extrapolation = "HOLD" if number == 1 else "HOLD_FORWARD"
        set_strip_influence(strip, animation.action_influence if layered else 1)
    if action.is_editable:
        action.use_fake_user = True
    animation.action, animation.use_nla = None, True
    return list(track.strips)


def _read_trimmed_segments(action: bpy.types.Action, first_frame: float, last_frame: float) -> list[StoredSegment]:
    """The segments, trimmed to `first_frame` and `last_frame`. Each ends on the frame on which the next begins."""
    trimmed_segments = (
        replace(segment, start=max(segment.start, first_frame), end=min(segment.end, last_frame))
        for segment in read_segments(action)
    )
    if segments := [segment for segment in trimmed_segments if segment.end > segment.start]:
        return segments
    raise PiyingError(f"{action.name} has no labelled frames to split: label it first.")


def _create_clips(
    action: bpy.types.Action,
    segments: list[StoredSegment],
    channelbags: Iterable[bpy.types.ActionChannelbag],
    first_frame: int,
) -> list[bpy.types.Action]:
    splitters_by_slot = [
        (require(channelbag.slot), [_CurveSplitter(curve, segments) for curve in channelbag.fcurves])
        for channelbag in channelbags
    ]
    clips = []
    for segment_index, segment in enumerate(segments):
        clip = bpy.data.actions.new(f"{action.name[:MAX_NAME_PREFIX_LENGTH]} {segment_index + 1:03} {segment.label}")
        frame_offset = first_frame - segment.start
        for slot, splitters in splitters_by_slot:
            clip_slot = clip.slots.new(slot.target_id_type, slot.name_display)  # type: ignore[arg-type]
            channelbag = ensure_channelbag(clip, clip_slot)
            for splitter in splitters:
                splitter.copy_segment(channelbag, segment_index, frame_offset)
        clip.use_fake_user = clip.use_frame_range = True
        set_frame_range(clip, first_frame, segment.end + frame_offset)
        store_segments(clip, [replace(segment, start=first_frame, end=segment.end + frame_offset)])
        clips.append(clip)
    return clips


class _CurveSplitter:
    """Reads the keyframes of one F-curve once, and copies those of each segment."""

    def __init__(self, curve: bpy.types.FCurve, segments: list[StoredSegment]) -> None:
        self._curve = curve
        if curve.modifiers:  # their effect can be copied only as sampled values
            frames = np.arange(np.floor(segments[0].start), np.ceil(segments[-1].end) + 1, dtype=np.float32)
            self._keyframes = create_keyframes(frames, np.array([curve.evaluate(frame) for frame in frames]))
        else:
            self._keyframes = _read_keyframes_for_splitting(curve)
        # If no keyframe lies on a segment's boundary, the nearest one outside is included to keep the curve's shape.
        keyframe_frames = self._keyframes["co"][:, 0]
        self._start_frames = [segment.start for segment in segments]
        self._start_indices = (np.searchsorted(keyframe_frames, self._start_frames, "right") - 1).clip(0)
        self._stop_indices = np.searchsorted(keyframe_frames, [segment.end for segment in segments]) + 1

    def copy_segment(self, channelbag: bpy.types.ActionChannelbag, segment_index: int, frame_offset: float) -> None:
        """Add a curve to `channelbag` with the keyframes of one segment, shifted by `frame_offset`."""
        indices = slice(self._start_indices[segment_index], self._stop_indices[segment_index])
        keyframes = {name: values[indices] for name, values in self._keyframes.items()}
        if len(keyframes["co"]) == 1:  # a constant value, whose keyframe may lie far outside the segment
            frame_offset += self._start_frames[segment_index] - keyframes["co"][0, 0]
        for name in keyframes.keys() & POINT_ATTRIBUTES:
            keyframes[name] = keyframes[name] + np.array([frame_offset, 0], np.float32)
        write_keyframes(create_similar_curve(channelbag, self._curve), keyframes)


def _read_keyframes_for_splitting(curve: bpy.types.FCurve) -> Keyframes:
    """Only the attributes that affect the curve's values. Automatic handles become aligned ones."""
    keyframes = {name: read_keyframe_attribute(curve, name) for name in ("co", "interpolation")}
    if np.isin(keyframes["interpolation"], _INTERPOLATIONS_WITHOUT_HANDLES).all():
        return keyframes
    keyframes = read_keyframes(curve)
    for name in HANDLE_ATTRIBUTES:  # an automatic handle depends on keyframes outside the segment
        handle_types = keyframes[f"{name}_type"]
        handle_types[np.isin(handle_types, _AUTOMATIC_HANDLE_TYPES)] = get_enum_value(f"{name}_type", "ALIGNED")
    return keyframes

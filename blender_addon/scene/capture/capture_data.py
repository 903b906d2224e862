"""A capture in the scene. Its action stores the track, settings and corrections, to be solved again without video."""

import math
import uuid
from dataclasses import dataclass, replace
from pathlib import PurePath

import bpy
import numpy as np

from ....core.files import to_valid_unicode
from ....core.format_version import check_format_version
from ....core.motion import Motion
from ....core.pose.capture import CaptureResult
from ....core.pose.review_markers import find_low_confidence_ranges, find_review_markers
from ....core.pose.settings import CaptureSettings, Correction
from ....core.retarget.character import retarget_motion
from ....core.retarget.settings import RetargetSettings
from ....core.video.track import Track
from ..accessors import get_active_action, get_armature_data, get_camera_data, get_scene, require
from ..animation.time_map import TimeMap
from ..characters.armature import read_character
from ..characters.character_keyframes import keyframe_character
from ..generated.ownership import (
    add_generated_marker,
    back_up_action,
    is_marker_unchanged,
    record_generated_keys,
    would_lose_edits,
)
from ..generated.regeneration import create_proxy, get_world_matrix, map_segments, regenerate_keys
from ..generated.retiming import SAME_RATE_TOLERANCE, get_timeline
from ..labels.segments import check_editable, store_predicted_segments
from ..performance import apply_motion
from ..state import extend_frame_range, get_scene_frame_rate, select_result
from ..stored_properties import StoredCapture, get_marker_properties, get_stored_capture
from .footage import add_footage, retime_footage
from .migration import (
    infer_mannequin_height,
    infer_retarget_settings,
    pack_track,
    record_unchanged_keyframes,
    remove_stored_thumbnails,
    unpack_track,
)
from .shot_camera import update_camera

CAPTURE_VERSION = 2
LEG_LENGTH_TOLERANCE_M = 1e-3
REST_POSITION_TOLERANCE_M = 1e-5  # bones store their heads as float32


@dataclass(frozen=True)
class PreservedEdits:
    """Where Solve Again kept what the artist had edited."""

    action_backup: bpy.types.Action | None  # a copy of the action with its edited keyframes
    previous_camera: bpy.types.Object | None  # an edited camera, in addition to which a new one was added


def complete_capture(
    context: bpy.types.Context,
    first_rig: bpy.types.Object,
    result: CaptureResult,
    settings: CaptureSettings,
    retarget_settings: RetargetSettings,
) -> None:
    """Add the footage, the markers, and a mannequin for each further person, and store the capture on each action.

    `first_rig` already plays `result.motions[0]`.
    """
    scene, video_path = get_scene(context), result.video.source.path
    rigs = [first_rig] + [
        apply_motion(context, motion, f"{video_path.stem} {number}", retarget_settings)
        for number, motion in enumerate(result.motions[1:], 2)
    ]
    packed_track = pack_track(result.track)
    camera_motion = _fit_camera_to_rig(first_rig, result.motions[0], retarget_settings)
    camera = add_footage(scene, first_rig, camera_motion, result.video)
    for person_index, (rig, motion) in enumerate(zip(rigs, result.motions, strict=True)):
        action = require(get_active_action(rig))
        capture = get_stored_capture(action)
        capture.version, capture.video_name = CAPTURE_VERSION, to_valid_unicode(video_path.name)
        capture.track, capture.has_thumbnails = packed_track, False
        capture.first_frame, capture.rate, capture.camera = scene.frame_start, get_scene_frame_rate(scene), camera
        capture.everyone, capture.place = len(rigs) > 1, person_index
        capture.rig_matrix = get_world_matrix(context, rig).tolist()
        capture.mannequin_height = settings.height if _is_mannequin_for(rig, motion) else 0
        capture.store_settings(settings)
        capture.store_retarget_settings(retarget_settings)
        record_generated_keys(action)
        _mark_review_frames(scene, capture, motion, get_timeline(action, capture.first_frame, capture.rate))
    if first_rig.visible_get():
        select_result(context, first_rig)


def read_capture_settings(action: bpy.types.Action, track_start_s: float) -> CaptureSettings:
    """The current settings and corrections of a capture whose track begins at `track_start_s` in the video."""
    capture = get_stored_capture(action)
    to_seconds = get_timeline(action, capture.first_frame, capture.rate).invert()
    corrections = []
    for item in capture.corrections:  # the range is inclusive, so it extends half a frame past each bound
        start_s, end_s = to_seconds.map_range(item.start - 0.5, item.end + 0.5)
        corrections.append(Correction(item.kind, track_start_s + start_s, track_start_s + end_s))
    return CaptureSettings(corrections=tuple(corrections), **capture.get_solve_options())


def read_track(action: bpy.types.Action) -> Track:
    capture = get_stored_capture(action)
    check_format_version(capture.version, CAPTURE_VERSION, f"The capture in {action.name}")
    return unpack_track(capture.track)


def update_capture(
    context: bpy.types.Context,
    rig: bpy.types.Object,
    action: bpy.types.Action,
    motion: Motion,
    height: float,
    fallback_settings: RetargetSettings,
) -> PreservedEdits:
    """Replace the generated keyframes of `action` and its camera by `motion`, which was solved for `height`.

    `fallback_settings` are used only to migrate a capture of version 1: see `infer_retarget_settings`.
    """
    scene, capture = get_scene(context), get_stored_capture(action)
    check_editable(action)
    remove_stored_thumbnails()
    if capture.version == 1:
        _migrate_capture(context, rig, action, motion, height, fallback_settings)
    scale = height / capture.mannequin_height if capture.mannequin_height and rig.is_editable else 1.0
    rig_matrix = (np.reshape(capture.rig_matrix, (4, 4)) @ np.diag([scale, scale, scale, 1])).ravel()
    settings, old_timeline = capture.get_retarget_settings(), TimeMap.from_line(0, capture.first_frame, capture.rate)
    with create_proxy(rig, rig_matrix) as proxy:
        if capture.mannequin_height:  # with the motion's own proportions, Foot Locking has already planted the feet
            settings = replace(settings, plant_feet=capture.foot_lock == 1 and not _has_same_leg_length(proxy, motion))
        source = keyframe_character(scene, proxy, motion, "Piying source", settings)[0]
        camera_motion = _fit_camera_to_rig(proxy, motion, settings)
        backup = back_up_action(action) if would_lose_edits(action, source) else None
        timeline = regenerate_keys(scene, action, source, capture.first_frame, capture.rate)
    if not math.isclose(capture.rate, get_scene_frame_rate(scene), rel_tol=SAME_RATE_TOLERANCE):
        extend_frame_range(scene, action)
    capture.rate, capture.rig_matrix = get_scene_frame_rate(scene), rig_matrix.tolist()
    if scale != 1:
        rig.scale, capture.mannequin_height = rig.scale * scale, height
    store_predicted_segments(action, map_segments(motion.segments, timeline), first_frame=0, frame_rate=1)
    _mark_review_frames(scene, capture, motion, timeline)
    previous_camera = capture.camera
    if previous_camera and previous_camera.type == "CAMERA" and capture.place == 0:
        capture.camera = update_camera(scene, previous_camera, camera_motion, timeline)
        retime_footage(get_camera_data(capture.camera), old_timeline, timeline)
    return PreservedEdits(backup, previous_camera if capture.camera != previous_camera else None)


def _migrate_capture(
    context: bpy.types.Context,
    rig: bpy.types.Object,
    action: bpy.types.Action,
    motion: Motion,
    height: float,
    fallback_settings: RetargetSettings,
) -> None:
    """Infer and store what version 2 adds to a capture of version 1."""
    capture = get_stored_capture(action)
    mannequin_height = infer_mannequin_height(rig, motion, height, PurePath(capture.video_name).stem)
    rig_matrix = np.eye(4).ravel() if mannequin_height else get_world_matrix(context, rig)
    with create_proxy(rig, rig_matrix) as proxy:
        capture.store_retarget_settings(infer_retarget_settings(context, proxy, action, motion, fallback_settings))
    record_unchanged_keyframes(action, capture.fingerprint)
    if capture.camera and (camera_action := get_active_action(capture.camera)):
        record_unchanged_keyframes(camera_action, capture.camera_fingerprint)
    capture.version = CAPTURE_VERSION
    capture.rig_matrix, capture.mannequin_height = rig_matrix.tolist(), mannequin_height


def _is_mannequin_for(rig: bpy.types.Object, motion: Motion) -> bool:
    """Whether `rig` has exactly the joints and the rest pose of `motion`."""
    bones, skeleton = get_armature_data(rig).bones, motion.skeleton
    if set(bones.keys()) != set(skeleton.names):
        return False
    heads = [bones[name].head_local[:] for name in skeleton.names]
    return np.allclose(heads, skeleton.rest, atol=REST_POSITION_TOLERANCE_M)


def _has_same_leg_length(rig: bpy.types.Object, motion: Motion) -> bool:
    return abs(read_character(rig).binding.skeleton.leg_length - motion.skeleton.leg_length) < LEG_LENGTH_TOLERANCE_M


def _fit_camera_to_rig(rig: bpy.types.Object, motion: Motion, settings: RetargetSettings) -> Motion:
    """`motion`, with its camera transformed as the size of `rig` and `settings` transform the performer."""
    if settings.root != "NONE" and settings.start == "SOURCE" and _has_same_leg_length(rig, motion):
        return motion
    settings = replace(settings, loop=False, plant_feet=False)
    return retarget_motion(motion, read_character(rig), settings, motion.rate).motion


def _mark_review_frames(scene: bpy.types.Scene, capture: StoredCapture, motion: Motion, timeline: TimeMap) -> None:
    """Replace the low-confidence ranges of `capture`, and those of its markers that the artist has not changed."""
    markers = scene.timeline_markers
    capture.fingerprint = capture.fingerprint or uuid.uuid4().hex
    for marker in [marker for marker in markers if get_marker_properties(marker).piying_take == capture.fingerprint]:
        if is_marker_unchanged(marker):
            markers.remove(marker)
    for time_s, name in find_review_markers(motion):
        marker = add_generated_marker(scene, name, round(timeline.map_time(time_s)))
        get_marker_properties(marker).piying_take = capture.fingerprint
    capture.low_confidence_ranges.clear()
    for start, stop in sorted(timeline.map_range(*bounds) for bounds in find_low_confidence_ranges(motion)):
        frame_range = capture.low_confidence_ranges.add()
        frame_range.start, frame_range.end = round(start), max(round(start), round(stop) - 1)

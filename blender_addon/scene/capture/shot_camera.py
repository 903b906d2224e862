"""The transform and the focal length of the camera that matches a shot."""

from typing import NamedTuple

import bpy
import numpy as np

from ....core.arrays import Array
from ....core.motion import Motion
from ....core.motion import quaternions as quat
from ..accessors import get_active_action, get_camera_data, require
from ..animation.keyframes import STATIC_VALUE_TOLERANCE, assign_new_action, to_blender_quaternions, write_curves
from ..animation.time_map import TimeMap
from ..generated.checksums import compute_checksum
from ..generated.ownership import (
    has_edited_keys,
    is_unchanged,
    read_record,
    record_generated_keys,
    replace_generated_keys,
    update_record,
)
from ..state import get_editable_collection, get_scene_frame_rate

# A camera without a record is not replaced while it is this close to the solved one.
POSITION_TOLERANCE_M = 0.02
QUATERNION_TOLERANCE = 0.004  # about half a degree
FOCAL_LENGTH_TOLERANCE_MM = 0.01
FRAME_DECIMALS = 3  # removes the rounding error of the conversion from seconds


class _Shot(NamedTuple):
    """A stored checksum depends on the order of these fields."""

    frames: Array  # [frame_count]
    positions: Array  # [frame_count, 3], meters
    rotations: Array  # [frame_count, 4], (w, x, y, z)
    focal_mm: float


def add_camera(scene: bpy.types.Scene, data: bpy.types.Camera, neighbor: bpy.types.Object) -> bpy.types.Object:
    """Add a camera object to the collection of `neighbor`."""
    camera = bpy.data.objects.new(data.name, data)
    camera.rotation_mode = "QUATERNION"
    get_editable_collection(scene, neighbor).objects.link(camera)
    return camera


def keyframe_camera(scene: bpy.types.Scene, camera: bpy.types.Object, motion: Motion, timeline: TimeMap) -> None:
    """Set `camera` to `motion.camera`, with keyframes only if that moves. `timeline` maps seconds to frames."""
    shot = _sample_shot(scene, motion, timeline)
    get_camera_data(camera).lens = shot.focal_mm
    camera.location, camera.rotation_quaternion = shot.positions[0], shot.rotations[0]
    if action := get_active_action(camera):
        temporary_object = bpy.data.objects.new(camera.name, None)
        source = _assign_shot_action(temporary_object, camera.name, shot)
        replace_generated_keys(action, source)
        bpy.data.batch_remove([temporary_object, source])
    elif max(np.ptp(shot.positions, axis=0).max(), np.ptp(shot.rotations, axis=0).max()) > STATIC_VALUE_TOLERANCE:
        record_generated_keys(_assign_shot_action(camera, camera.name, shot))
    update_record(camera, shot=compute_checksum(shot), camera=_compute_camera_checksum(camera))


def update_camera(
    scene: bpy.types.Scene, camera: bpy.types.Object, motion: Motion, timeline: TimeMap
) -> bpy.types.Object:
    """The camera for a new solve: `camera`, updated in place, or a new one if the artist has edited `camera`."""
    shot, action, record = _sample_shot(scene, motion, timeline), get_active_action(camera), read_record(camera)
    if record.get("shot") == compute_checksum(shot):
        return camera
    if record:
        is_replaceable = is_unchanged(camera, "camera", _compute_camera_checksum(camera))
    else:  # version 1 of a capture has a checksum only for the keyframes
        has_same_lens = abs(get_camera_data(camera).lens - shot.focal_mm) < FOCAL_LENGTH_TOLERANCE_MM
        has_same_position = np.abs(shot.positions - camera.location[:]).max() < POSITION_TOLERANCE_M
        has_same_rotation = np.abs(shot.rotations - camera.rotation_quaternion[:]).max() < QUATERNION_TOLERANCE
        if has_same_lens and has_same_position and has_same_rotation and not action:
            return camera
        is_replaceable = has_same_lens and action is not None
    if not is_replaceable or (action and has_edited_keys(action)):
        data = require(get_camera_data(camera).copy())
        if footage_action := get_active_action(data):
            data.animation_data.action = footage_action.copy()
        camera = add_camera(scene, data, camera)
    keyframe_camera(scene, camera, motion, timeline)
    return camera


def _sample_shot(scene: bpy.types.Scene, motion: Motion, timeline: TimeMap) -> _Shot:
    motion = motion.resample(get_scene_frame_rate(scene))
    camera, frames = require(motion.camera), timeline.map_times(motion.times).round(FRAME_DECIMALS)
    rotations = to_blender_quaternions(quat.make_continuous(camera.rotation))
    return _Shot(frames, camera.position, rotations, camera.focal_mm)


def _assign_shot_action(owner: bpy.types.Object, name: str, shot: _Shot) -> bpy.types.Action:
    action, channelbag = assign_new_action(owner, name)
    write_curves(channelbag, "location", shot.frames, shot.positions)
    write_curves(channelbag, "rotation_quaternion", shot.frames, shot.rotations)
    return action


def _compute_camera_checksum(camera: bpy.types.Object) -> int:
    """Covers the values that `keyframe_camera` sets, except those that keyframes override."""
    transform = [] if get_active_action(camera) else [camera.location[:], camera.rotation_quaternion[:]]
    return compute_checksum([get_camera_data(camera).lens, camera.rotation_mode, *transform])

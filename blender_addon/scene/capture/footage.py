"""A video in the scene: a matching camera, the frames as that camera's background image, and the audio."""

from pathlib import Path
from typing import cast

import bpy
import numpy as np
from mathutils import Vector

from ....core.arrays import Array
from ....core.files import to_valid_unicode
from ....core.motion import Motion
from ....core.pose.camera_model import SENSOR_WIDTH_MM
from ....core.video.reader import Video
from ..accessors import get_active_action, get_camera_data
from ..animation.keyframes import assign_new_action, iterate_channelbags, read_keyframes, write_curves, write_keyframes
from ..animation.time_map import TimeMap
from ..generated.ownership import read_record, update_record
from ..state import get_scene_frame_rate
from .shot_camera import add_camera, keyframe_camera

SAME_TIMING_TOLERANCE_FRAMES = 0.01
FLOOR_MARGIN_FRAMES = 1e-3  # keeps a rounding error from selecting the previous frame
TIMESTAMP_MARGIN_FRAMES = 0.25  # a video frame that is this late still has the movie frame number before its timestamp
# Blender's factory settings
_STARTUP_CAMERA_LOCATION = (7.3589, -6.9258, 4.9583)
_STARTUP_CAMERA_ROTATION = (1.1093, 0, 0.8149)
_STARTUP_FOCAL_LENGTH_MM = 50
_STARTUP_RESOLUTION = (1920, 1080)
_STARTUP_TOLERANCE = 1e-3  # the values above are rounded
_FRAME_OFFSET_PATH = "background_images[0].image_user.frame_offset"


def add_footage(scene: bpy.types.Scene, rig: bpy.types.Object, motion: Motion, video: Video) -> bpy.types.Object:
    """Add a camera that matches `motion.camera` and shows `video`, in the collection of `rig`, and the audio.

    It becomes the scene's camera, unless the artist has set one up.
    """
    first_frame, frame_rate, render = scene.frame_start, get_scene_frame_rate(scene), scene.render
    data = bpy.data.cameras.new(f"{to_valid_unicode(video.source.path.stem)} Camera")
    camera = add_camera(scene, data, rig)
    timeline = TimeMap.from_line(0, first_frame, frame_rate)
    keyframe_camera(scene, camera, motion, timeline)
    frame_count = max(1, round(motion.duration * frame_rate))
    _add_background(data, video, first_frame, motion.start + np.arange(frame_count) / frame_rate)
    update_record(data, timeline=[timeline.inputs, timeline.outputs])
    if not scene.camera or _is_startup_camera(scene.camera):
        scene.camera = camera
        if (render.resolution_x, render.resolution_y) == _STARTUP_RESOLUTION:
            render.resolution_x, render.resolution_y = video.size
    # The background is fitted into the render's aspect ratio, so the sensor must be fitted along the same axis.
    width, height = video.size
    is_wider_than_render = width / height >= render.resolution_x / render.resolution_y
    data.sensor_width, data.sensor_height = np.array(video.size) * SENSOR_WIDTH_MM / max(video.size)
    data.sensor_fit = "HORIZONTAL" if is_wider_than_render else "VERTICAL"
    if video.audio_start is not None:
        add_sound_strip(scene, video.source.path, first_frame, motion.start - video.audio_start, frame_count)
    return camera


def retime_footage(data: bpy.types.Camera, default_timeline: TimeMap, timeline: TimeMap) -> None:
    """Show the background of `data` at the frames to which `timeline` maps its seconds, unless the artist moved it.

    `default_timeline` is its current timing if `data` has no record of one.
    """
    knots = read_record(data).get("timeline")
    old_timeline = TimeMap(*map(tuple, knots)) if knots else default_timeline
    if not data.is_editable or not data.background_images:
        return
    image_user = data.background_images[0].image_user
    old_frames = image_user.frame_start + np.arange(image_user.frame_duration)
    frame_map = old_timeline.invert().compose(timeline)
    is_current = np.allclose(frame_map.map_times(old_frames), old_frames, atol=SAME_TIMING_TOLERANCE_FRAMES, rtol=0)
    is_moved = np.abs(old_frames[[0, -1]] - old_timeline.map_time(0)).min() > 1
    if is_current or is_moved:
        return
    if curve := _find_offset_curve(data):
        offsets = np.array([curve.evaluate(frame) for frame in old_frames.tolist()]).round()
    else:
        offsets = np.array(image_user.frame_offset)
    movie_frames = np.arange(len(old_frames)) + offsets
    first_frame, stop_frame = map(round, frame_map.map_range(old_frames[0], old_frames[-1] + 1))
    new_frames = np.arange(first_frame, max(stop_frame, first_frame + 1))
    fractional_indices = frame_map.invert().map_times(new_frames) - old_frames[0]
    old_indices = np.floor(fractional_indices + FLOOR_MARGIN_FRAMES).clip(0, len(old_frames) - 1).astype(int)
    _keyframe_movie_frames(data, first_frame, movie_frames[old_indices])
    update_record(data, timeline=[timeline.inputs, timeline.outputs])


def add_sound_strip(
    scene: bpy.types.Scene, path: Path, first_frame: int, skipped_s: float, frame_count: int
) -> bpy.types.Strip:
    """Add a strip on a free channel that plays `path` from `skipped_s` at `first_frame`, for at most `frame_count`."""
    strips, frame_rate = (scene.sequence_editor or scene.sequence_editor_create()).strips, get_scene_frame_rate(scene)
    channel = max((strip.channel for strip in strips), default=0) + 1
    skipped_frames = round(skipped_s * frame_rate)
    strip = strips.new_sound(to_valid_unicode(path.stem), str(path), channel, first_frame - skipped_frames)
    cast(bpy.types.SoundStrip, strip).sound_offset = skipped_frames / frame_rate - skipped_s
    start_property, end_property = "left_handle", "right_handle"
    if not hasattr(strip, start_property):  # older versions of Blender
        start_property, end_property = "frame_final_start", "frame_final_end"
    setattr(strip, start_property, max(getattr(strip, start_property), first_frame))
    setattr(strip, end_property, min(getattr(strip, end_property), first_frame + frame_count))
    return strip


def _is_startup_camera(camera: bpy.types.Object) -> bool:
    if camera.type != "CAMERA" or camera.animation_data or camera.constraints or camera.parent:
        return False
    actual = (*camera.location[:], *camera.rotation_euler[:], get_camera_data(camera).lens)
    expected = (*_STARTUP_CAMERA_LOCATION, *_STARTUP_CAMERA_ROTATION, _STARTUP_FOCAL_LENGTH_MM)
    return np.allclose(actual, expected, atol=_STARTUP_TOLERANCE)


def _add_background(data: bpy.types.Camera, video: Video, first_frame: int, times: Array) -> None:
    """Show the frames of `video` at `times`, in seconds, on consecutive scene frames from `first_frame`."""
    source, movie_frames = video.source, video.find_frame_indices(times)
    image = bpy.data.images.load(str(source.files[0]))
    image.name = to_valid_unicode(source.files[0].name)
    image.display_aspect = Vector(np.array(video.pixel_aspect) / min(video.pixel_aspect))
    if not source.sequence_options:
        image.source = "MOVIE"
        # Blender numbers a movie's frames at a constant frame rate, which only a movie clip exposes.
        clip = bpy.data.movieclips.load(str(source.path))
        movie_frames = np.ceil(video.times[movie_frames] * clip.fps - TIMESTAMP_MARGIN_FRAMES)
        bpy.data.movieclips.remove(clip)
    elif len(source.files) > 1:
        image.source = "SEQUENCE"
        movie_frames += int(dict(source.sequence_options)["start_number"]) - 1
    data.show_background_images = True
    background = data.background_images.new()
    background.image, background.alpha, background.frame_method = image, 1.0, "FIT"
    background.use_flip_x, background.use_flip_y = video.display_flip
    background.image_user.use_auto_refresh = True
    _keyframe_movie_frames(data, first_frame, movie_frames)


def _keyframe_movie_frames(data: bpy.types.Camera, first_frame: int, movie_frames: Array) -> None:
    """Blender advances a movie by one frame for each scene frame, so keyframe the offset that shows `movie_frames`."""
    image_user, offsets = data.background_images[0].image_user, movie_frames - np.arange(len(movie_frames))
    image_user.frame_start, image_user.frame_duration = first_frame, len(offsets)
    image_user.frame_offset = int(offsets[0])
    change_indices = np.flatnonzero(np.diff(offsets, prepend=np.inf))
    frames, values = first_frame + change_indices, offsets[change_indices]
    if curve := _find_offset_curve(data):  # the new keyframes take the attributes of its first one
        keyframes = {name: np.repeat(array[:1], len(frames), axis=0) for name, array in read_keyframes(curve).items()}
        write_keyframes(curve, keyframes | {"co": np.c_[frames, values].astype(np.float32)})
    elif len(frames) > 1:
        action = get_active_action(data)
        channelbag = next(iterate_channelbags(action), None) if action else None
        channelbag = channelbag or assign_new_action(data, f"{data.name.removesuffix(' Camera')} Footage")[1]
        write_curves(channelbag, _FRAME_OFFSET_PATH, frames, values, interpolation="CONSTANT")


def _find_offset_curve(data: bpy.types.Camera) -> bpy.types.FCurve | None:
    if not (action := get_active_action(data)):
        return None
    curves = (channelbag.fcurves.find(_FRAME_OFFSET_PATH) for channelbag in iterate_channelbags(action))
    return next((curve for curve in curves if curve and curve.keyframe_points), None)

"""Keyframing a motion again into the action that was generated from it, for Solve Again and Rebuild."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import bpy
import numpy as np
from mathutils import Matrix

from ....core.arrays import Array
from ....core.errors import PiyingError
from ....core.motion import Segment
from ..accessors import get_active_action, get_view_layer
from ..animation.time_map import TimeMap
from ..state import get_scene_frame_rate
from ..temporary_data import copy_as_local
from .ownership import replace_generated_keys
from .retiming import convert_frame_rate, store_anchors


def get_world_matrix(context: bpy.types.Context, rig: bpy.types.Object) -> Array:
    """The evaluated world matrix of `rig`: [16], row-major."""
    get_view_layer(context).update()
    return np.array(rig.matrix_world).ravel()


@contextmanager
def create_proxy(rig: bpy.types.Object, world_matrix: Array) -> Iterator[bpy.types.Object]:
    """Yield a temporary copy of `rig` at `world_matrix` [16], in no scene. Its active action is removed with it.

    Keyframing the copy does not change the NLA stack or Tweak Mode of `rig`, and does not cancel a later move of `rig`.
    """
    if rig.mode == "EDIT":
        rig.update_from_editmode()
    proxy = copy_as_local(rig)
    try:
        if animation := proxy.animation_data:
            animation.use_tweak_mode = False
            animation.action, animation.use_nla = None, False
        proxy.parent = None
        proxy.constraints.clear()
        proxy.matrix_world = Matrix(np.reshape(world_matrix, (4, 4)).tolist())
        yield proxy
    except PiyingError as error:
        raise PiyingError(str(error).replace(proxy.name, rig.name)) from error
    finally:
        action = get_active_action(proxy)
        bpy.data.batch_remove([proxy, action] if action else [proxy])


def regenerate_keys(
    scene: bpy.types.Scene, action: bpy.types.Action, source: bpy.types.Action, first_frame: float, frame_rate: float
) -> TimeMap:
    """Copy the keyframes of `source` into `action`, with the artist's retiming. Returns the map from seconds to frames.

    `action` was generated from `first_frame` at `frame_rate`; `source` from the scene's first frame at its frame rate.
    """
    scene_frame_rate = get_scene_frame_rate(scene)
    retiming = convert_frame_rate(action, first_frame, frame_rate, scene_frame_rate)
    replace_generated_keys(action, source, TimeMap.from_line(scene.frame_start, first_frame, 1).compose(retiming))
    store_anchors(action, retiming)
    return TimeMap.from_line(0, first_frame, scene_frame_rate).compose(retiming)


def map_segments(segments: tuple[Segment, ...], time_map: TimeMap) -> tuple[Segment, ...]:
    """`segments` with their bounds mapped by `time_map`, sorted by start."""
    bounds = (time_map.map_range(segment.start, segment.end) for segment in segments)
    mapped_segments = (
        replace(segment, start=start, end=end) for segment, (start, end) in zip(segments, bounds, strict=True)
    )
    return tuple(sorted(mapped_segments, key=lambda segment: segment.start))

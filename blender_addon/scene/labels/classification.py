"""Running the action classifier on one action, or on all actions of the file."""

from dataclasses import replace

import bpy
import numpy as np

from ....core.arrays import find_true_runs
from ....core.errors import PiyingError
from ....core.labels.overlay import overlay_segments
from ....core.labels.recognise import label_motion
from ....core.motion import Segment
from ..accessors import get_armature_data, get_scene
from ..animation.keyframes import get_bone_data_path, iterate_curves
from ..animation.nla_layers import LayeredFrames, find_layered_frames
from ..animation.playback import get_playing_actions
from ..characters.armature import read_character
from ..read_action import read_motion, sample_motion
from ..state import get_scene_frame_rate
from .segments import check_editable, store_predicted_segments

MIN_MATCHING_BONE_FRACTION = 0.5  # of an action's keyed bones that an armature must have to play it


def label_action(
    context: bpy.types.Context, armature: bpy.types.Object, action: bpy.types.Action, replace_all: bool = False
) -> None:
    """Label `action` as `armature` plays it. User and sensor segments are preserved unless `replace_all`."""
    check_editable(action)
    frame_rate, first_frame = get_scene_frame_rate(get_scene(context)), action.frame_range[0]
    layered = find_layered_frames(armature, action)
    segments: list[Segment] = []
    if not layered or np.isnan(layered.scene_frames).any():
        segments = list(label_motion(read_motion(context, armature, action, rough=True)))
    if layered:
        segments = overlay_segments(segments, _label_layered_frames(armature, layered, first_frame, frame_rate))
    store_predicted_segments(action, segments, first_frame, frame_rate, replace_all)


def label_every_action(
    context: bpy.types.Context, preferred_armature: bpy.types.Object | None, replace_all: bool = False
) -> tuple[int, list[str]]:
    """Label each action that animates bones. Returns the number labeled, and an error message for each other one.

    An action is played on the armature that has most of its bones; of equals, on one that already plays it, and then on
    `preferred_armature`.
    """
    armatures = [candidate for candidate in bpy.data.objects if candidate.type == "ARMATURE"]
    armatures.sort(key=lambda armature: armature != preferred_armature)
    bone_paths = {
        armature: {get_bone_data_path(bone.name, "") for bone in get_armature_data(armature).bones}
        for armature in armatures
    }
    playing_actions = {armature: set(get_playing_actions(armature)) for armature in armatures}
    labeled_count, error_messages = 0, []
    for action in bpy.data.actions:
        if not (keyed_paths := _find_keyed_bone_paths(action)):
            continue
        scores = {
            armature: (len(keyed_paths & bone_paths[armature]), action in playing_actions[armature])
            for armature in armatures
        }
        best_armature = max(scores, key=scores.__getitem__, default=None)
        try:
            if not best_armature or scores[best_armature][0] < MIN_MATCHING_BONE_FRACTION * len(keyed_paths):
                raise PiyingError("No armature in the file has its bones.")
            label_action(context, best_armature, action, replace_all)
            labeled_count += 1
        except PiyingError as error:
            error_messages.append(f"{action.name}: {error}")
    return labeled_count, error_messages


def _label_layered_frames(
    armature: bpy.types.Object, layered: LayeredFrames, first_frame: float, frame_rate: float
) -> list[Segment]:
    """The labels of the whole NLA stack where it plays the action, in seconds from the action's `first_frame`."""
    character, segments = read_character(armature), []
    for start_index, stop_index in find_true_runs(~np.isnan(layered.scene_frames)):
        scene_frames = layered.scene_frames[start_index:stop_index]
        motion = sample_motion(armature, character, layered.playback, scene_frames, frame_rate)
        offset_s = (layered.action_frames[start_index] - first_frame) / frame_rate
        segments += [
            replace(segment, start=segment.start + offset_s, end=segment.end + offset_s)
            for segment in label_motion(motion)
        ]
    return segments


def _find_keyed_bone_paths(action: bpy.types.Action) -> set[str]:
    """The data paths of the bones that `action` animates, each with a trailing period."""
    data_paths = (curve.data_path for curve in iterate_curves(action))
    return {data_path.rpartition(".")[0] + "." for data_path in data_paths if data_path.startswith("pose.bones[")}

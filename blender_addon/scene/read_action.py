"""Reading the animation of any humanoid armature as a `Motion`."""

from dataclasses import replace

import bpy

from ...core.arrays import Array
from ...core.motion import Motion, Segment, Skeleton
from ...core.motion.humanoid.motion_extraction import extract_motion
from ...core.motion.humanoid.trajectory import BoneTrajectories
from ...core.motion.skeleton import BODY_JOINT_COUNT
from ...core.retarget.character import Character
from .accessors import get_scene
from .animation.curve_sampling import get_playback_frames
from .animation.playback import Playback, get_playback
from .characters.armature import read_character
from .characters.sampling import sample_bone_trajectories
from .labels.markers import read_scene_segments
from .labels.segments import read_segments
from .rigify_approximation.sampling import approximate_bone_trajectories
from .state import get_scene_frame_rate


def read_motion(
    context: bpy.types.Context,
    armature: bpy.types.Object,
    action: bpy.types.Action | None = None,
    fingers: bool = False,
    rough: bool = False,
) -> Motion:
    """`action` by itself or, by default, what plays in the viewport, NLA included: in world space, with its labels.

    With `rough`, a long action on a Rigify rig is read several times as fast, with errors of up to a few degrees.
    """
    character, playback = read_character(armature), get_playback(armature, action)
    frames, frame_rate = get_playback_frames(playback), get_scene_frame_rate(get_scene(context))
    motion = sample_motion(armature, character, playback, frames, frame_rate, has_fingers=fingers, approximate=rough)
    return replace(motion, segments=_read_playback_segments(armature, playback, frame_rate))


def sample_motion(
    armature: bpy.types.Object,
    character: Character,
    playback: Playback,
    frames: Array,
    frame_rate: float,
    has_fingers: bool = False,
    approximate: bool = False,
) -> Motion:
    """A motion without labels whose poses are those of `playback` at `frames`."""
    binding, armature_indices = character.binding, character.kinematics.rig.bone_indices
    # On a Rigify rig, `binding.rig` is a subset of the armature's bones, with its own indices.
    mapped_bones = [bone for joint, bone in binding.joint_bones.items() if has_fingers or joint < BODY_JOINT_COUNT]
    armature_bones = [armature_indices[binding.rig.bone_names[bone]] for bone in mapped_bones]

    def to_motion(trajectories: BoneTrajectories) -> Motion:
        mapped_trajectories = dict(zip(mapped_bones, (trajectories[bone] for bone in armature_bones), strict=True))
        return extract_motion(binding, mapped_trajectories, frame_rate)

    trajectories = None
    if approximate:
        trajectories = approximate_bone_trajectories(armature, character, playback, armature_bones, frames, to_motion)
    return to_motion(trajectories or sample_bone_trajectories(armature, character, playback, armature_bones, frames))


def read_character_skeleton(armature: bpy.types.Object) -> Skeleton:
    """The proportions of `armature`. Retargeting a motion with this skeleton does not scale its root translation."""
    return read_character(armature).binding.body_skeleton


def _read_playback_segments(armature: bpy.types.Object, playback: Playback, frame_rate: float) -> tuple[Segment, ...]:
    """The labels, in seconds from `playback.first_frame`."""
    if playback.action:
        return read_segments(playback.action, playback.first_frame, frame_rate)
    first_frame, stop_frame = playback.first_frame, playback.last_frame + 1
    return tuple(
        replace(
            segment,
            start=(max(segment.start, first_frame) - first_frame) / frame_rate,
            end=(min(segment.end, stop_frame) - first_frame) / frame_rate,
        )
        for segment in read_scene_segments(armature)
        if segment.end > first_frame and segment.start < stop_frame
    )

"""A live session in the scene: its child process, and the rig or puppet that it poses. Nothing is keyframed."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bpy

from ...core.live.shared_pose_buffer import SharedPoseBuffer
from ...core.motion import Motion, Skeleton
from ...core.pose.settings import CaptureSettings
from ...core.puppet.live import LivePuppetAnimator
from ...core.puppet.settings import Direction
from ...core.retarget.character import retarget_motion
from ...core.retarget.settings import RetargetSettings
from ..processes.job import Job, call_by_import_path
from .accessors import get_armature_data, get_mesh_data
from .characters.armature import read_character
from .characters.mannequin_rig import add_mannequin_rig
from .puppet.rig import get_figure, set_pose
from .puppet.strips import get_pose_corrections
from .state import find_by_uid

# The arguments are the rig, the last second of motion, and the seconds since the previous call.
PoseWriter = Callable[[bpy.types.Object, Motion, float], None]

POSE_TIMEOUT_S = 0.5  # without a new pose for this long, the person counts as lost
RECORDING_CLOSE_TIMEOUT_S = 5.0
RECORDING_POLL_INTERVAL_S = 0.01
_POSE_PROPERTIES = ("location", "rotation_quaternion", "rotation_euler", "rotation_axis_angle")


class LiveSession:
    """Poses `rig` from the camera index or video file `source`.

    If `rig` is None, a temporary mannequin is added. If `puppet_settings` are given, `rig` is a puppet.
    """

    def __init__(
        self,
        context: bpy.types.Context,
        source: int | Path,
        recording_path: Path,
        settings: CaptureSettings,
        rig: bpy.types.Object | None,
        puppet_settings: Direction | None,
    ) -> None:
        self._is_user_rig = rig is not None
        rig = rig or add_mannequin_rig(context, Skeleton.create_standard(settings.height), "Live")
        self._write_pose = (
            _create_puppet_pose_writer(rig, puppet_settings) if puppet_settings else _create_character_pose_writer(rig)
        )
        self._rig_uid = rig.session_uid  # an undo would invalidate a reference
        self._saved_pose = {
            (bone.name, name): tuple(getattr(bone, name)) for bone in rig.pose.bones for name in _POSE_PROPERTIES
        }
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="piying-", ignore_cleanup_errors=True)
        self.pose_buffer = SharedPoseBuffer(Path(self._temporary_directory.name) / "poses")
        arguments = source, self.pose_buffer.path, recording_path, settings
        self.job = Job(partial(call_by_import_path, "core.live.session:run_session", *arguments))
        self._shown_pose_count, self._last_update_time_s = 0, time.monotonic()

    @property
    def status(self) -> str:
        if time.monotonic() - self._last_update_time_s > POSE_TIMEOUT_S or not self._shown_pose_count:
            return "Looking for someone"
        return "Recording" if self.pose_buffer.is_recording else "Following"

    def update_pose(self) -> None:
        """Apply the newest pose, if there is one. Stops the session if the rig was deleted."""
        self.pose_buffer.send_heartbeat()
        if not (rig := find_by_uid(bpy.data.objects, self._rig_uid)):
            self.pose_buffer.request_stop()
        elif self.pose_buffer.pose_count > self._shown_pose_count:
            time_s, self._shown_pose_count = time.monotonic(), self.pose_buffer.pose_count
            self._write_pose(rig, self.pose_buffer.read_recent_motion(), time_s - self._last_update_time_s)
            self._last_update_time_s = time_s

    def close(self) -> None:
        """Stop the child process, and restore the pose of the user's rig or remove the temporary mannequin."""
        self.pose_buffer.request_stop()
        deadline = time.monotonic() + RECORDING_CLOSE_TIMEOUT_S
        while self.pose_buffer.is_recording and not self.job.is_done and time.monotonic() < deadline:
            time.sleep(RECORDING_POLL_INTERVAL_S)
        self.job.close()
        self._temporary_directory.cleanup()
        if (rig := find_by_uid(bpy.data.objects, self._rig_uid)) and self._is_user_rig:
            for (bone_name, property_name), value in self._saved_pose.items():
                if bone_name in rig.pose.bones:
                    setattr(rig.pose.bones[bone_name], property_name, value)
        elif rig:
            _remove_mannequin_rig(rig)


def _remove_mannequin_rig(rig: bpy.types.Object) -> None:
    """Remove what `add_mannequin_rig` added, except materials and collections that the artist has since used."""
    mannequins = [child for child in rig.children if child.name.startswith(rig.name)]
    meshes = [get_mesh_data(mannequin) for mannequin in mannequins]
    materials = [material for mesh in meshes for material in mesh.materials if material and material.users == 1]
    collections = [
        collection
        for collection in rig.users_collection
        if set(collection.all_objects) == {rig, *mannequins} and not collection.is_embedded_data
    ]
    bpy.data.batch_remove([rig, get_armature_data(rig), *mannequins, *meshes, *materials, *collections])


def _create_puppet_pose_writer(rig: bpy.types.Object, puppet_settings: Direction) -> PoseWriter:
    figure = get_figure(rig)
    animator = LivePuppetAnimator(figure, puppet_settings, get_pose_corrections(rig))

    def write_pose(rig: bpy.types.Object, recent_motion: Motion, elapsed_s: float) -> None:
        set_pose(rig, figure, animator.compute_next_frame(recent_motion, elapsed_s))

    return write_pose


def _create_character_pose_writer(rig: bpy.types.Object) -> PoseWriter:
    character, settings = read_character(rig), RetargetSettings(root="HIPS", plant_feet=False)
    bone_names = character.kinematics.rig.bone_names

    def write_pose(rig: bpy.types.Object, recent_motion: Motion, elapsed_s: float) -> None:
        last_frames = recent_motion.sample_at_times(recent_motion.times[-2:], recent_motion.rate)
        result = retarget_motion(last_frames, character, settings, recent_motion.rate)
        for (bone, property_name), values in result.channels.items():
            setattr(rig.pose.bones[bone_names[bone]], property_name, values[-1])

    return write_pose

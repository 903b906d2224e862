"""Convert between world-space bone trajectories and Blender's local animation channels."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms
from ..motion import quaternions as quat
from ..motion.humanoid.rig import Rig
from ..motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from .rotation_modes import decode_rotations, encode_rotations

LOCATION = "location"
SCALE = "scale"
POSITION_TOLERANCE_M = 2e-5  # a bone that stays this close to its inherited position needs no location keyframes
Channels = dict[tuple[int, str], Array]  # [frames or 1, components], by bone index and pose bone property name


@dataclass(frozen=True, eq=False)
class RigKinematics:
    """The bone settings that determine how channels transform each bone of `rig`."""

    rig: Rig
    rest_orientations: Array  # [bones, 4]: each bone's local axes in world space, in the rest pose
    location_scales: Array  # [bones]: metres per unit of the location channel
    length_scales: Array  # [bones]: metres per unit of the bone's length
    rotation_modes: tuple[str, ...]  # `PoseBone.rotation_mode`
    is_connected: Array  # [bones], bool: the location channel is ignored
    is_hinged: Array  # [bones], bool: the bone does not inherit its parent's rotation
    has_local_location: Array  # [bones], bool: the location channel is in the bone's axes, not its parent's

    def get_rotation_property(self, bone: int) -> str:
        """The name of the pose bone property that holds the rotation of `bone`."""
        property_names = {"QUATERNION": "rotation_quaternion", "AXIS_ANGLE": "rotation_axis_angle"}
        return property_names.get(self.rotation_modes[bone], "rotation_euler")

    def reparent_bones(self, new_parents: dict[int, int]) -> "RigKinematics":
        """A copy in which the bones in `new_parents` have those parents. All bones get new indices."""
        rig = self.rig.reparent_bones(dict(enumerate(self.rig.parents)) | new_parents)
        order = [self.rig.bone_indices[name] for name in rig.bone_names]
        return RigKinematics(
            rig,
            self.rest_orientations[order],
            self.location_scales[order],
            self.length_scales[order],
            tuple(self.rotation_modes[bone] for bone in order),
            self.is_connected[order],
            self.is_hinged[order],
            self.has_local_location[order],
        )

    def compute_rest_trajectory(self, bone: int, trajectories: BoneTrajectories) -> BoneTrajectory:
        """The trajectory of `bone` with identity channels. `trajectories` must have its parent's."""
        parent = self.rig.parents[bone]
        if parent < 0:
            return BoneTrajectory(self.rig.heads[bone][None], quat.identity(1))
        inherited = trajectories[parent].apply_offset(self.rig.heads[bone] - self.rig.heads[parent])
        return BoneTrajectory(inherited.positions, quat.identity(1)) if self.is_hinged[bone] else inherited

    def compute_location_orientations(
        self, bone: int, rest_trajectory: BoneTrajectory, trajectories: BoneTrajectories
    ) -> Array:
        """The rotations [..., 4] from the axes of the location channel of `bone` to world axes."""
        parent = self.rig.parents[bone]
        if self.has_local_location[bone]:
            parent_rotations = rest_trajectory.rotations if parent < 0 else trajectories[parent].rotations
            return quat.multiply(parent_rotations, self.rest_orientations[bone])
        if parent < 0:
            return self.rig.orientation
        return quat.multiply(trajectories[parent].rotations, self.rest_orientations[parent])


def evaluate_channels(
    kinematics: RigKinematics, channels: Channels, bones: Iterable[int], frame_count: int
) -> BoneTrajectories:
    """Forward kinematics for `bones` and their ancestors, as in Blender without constraints or scale."""
    trajectories: BoneTrajectories = {}
    for bone in kinematics.rig.include_ancestors(bones):
        trajectories[bone] = evaluate_bone(kinematics, channels, bone, trajectories)
    return {bone: trajectory.broadcast_frames(frame_count) for bone, trajectory in trajectories.items()}


def evaluate_bone(
    kinematics: RigKinematics, channels: Channels, bone: int, trajectories: BoneTrajectories
) -> BoneTrajectory:
    """The trajectory of `bone`, given its parent's in `trajectories`. A constant result may have a single frame."""
    rest_trajectory = kinematics.compute_rest_trajectory(bone, trajectories)
    positions, rotations = rest_trajectory.positions, rest_trajectory.rotations
    locations = channels.get((bone, LOCATION))
    if locations is not None and not kinematics.is_connected[bone] and locations.any():
        orientations = kinematics.compute_location_orientations(bone, rest_trajectory, trajectories)
        positions = positions + quat.rotate(orientations, locations * kinematics.location_scales[bone])
    rotation_values = channels.get((bone, kinematics.get_rotation_property(bone)))
    if rotation_values is not None:
        local_rotations = decode_rotations(rotation_values, kinematics.rotation_modes[bone])
        if local_rotations[:, :3].any():
            rotations = quat.multiply(rotations, _change_basis(local_rotations, kinematics.rest_orientations[bone]))
    return BoneTrajectory(positions, rotations)


def solve_channels(kinematics: RigKinematics, target_trajectories: BoneTrajectories) -> Channels:
    """The channels that produce `target_trajectories`, if all other bones have identity channels."""
    trajectories: BoneTrajectories = {}
    channels: Channels = {}
    for bone in kinematics.rig.include_ancestors(target_trajectories):
        rest_trajectory = trajectories[bone] = kinematics.compute_rest_trajectory(bone, trajectories)
        if bone not in target_trajectories:
            continue
        positions, rotations = target_trajectories[bone].positions, target_trajectories[bone].rotations
        offsets = positions - rest_trajectory.positions
        if kinematics.is_connected[bone] or compute_norms(offsets).max() < POSITION_TOLERANCE_M:
            positions = rest_trajectory.positions
        else:
            orientations = kinematics.compute_location_orientations(bone, rest_trajectory, trajectories)
            local_offsets = quat.rotate(quat.invert(orientations), offsets)
            channels[bone, LOCATION] = local_offsets / kinematics.location_scales[bone]
        relative_rotations = quat.multiply(quat.invert(rest_trajectory.rotations), rotations)
        local_rotations = _change_basis(relative_rotations, quat.invert(kinematics.rest_orientations[bone]))
        rotation_values = encode_rotations(local_rotations, kinematics.rotation_modes[bone])
        channels[bone, kinematics.get_rotation_property(bone)] = rotation_values
        trajectories[bone] = BoneTrajectory(positions, rotations)
    return channels


def _change_basis(rotations: Array, orientation: Array) -> Array:
    """Conjugate `rotations` [frames, 4] by `orientation` [4], which rotates their axes by it."""
    return np.c_[rotations[:, :3] @ quat.to_matrix(orientation).T, rotations[:, 3]]

"""The rig of a game export: only deform bones, under one root, upright at the origin, in metres."""

from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from ..arrays import Array
from ..motion import quaternions as quat
from ..motion.humanoid.bone_names import CONTROL_TOKENS, END_TOKENS, LEAF_TOKENS, parse_bone_names
from ..motion.humanoid.geometry import TAIL_JOINTS
from ..motion.humanoid.rig import Rig
from ..motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ..motion.skeleton import BODY_JOINT_COUNT
from . import rigify
from .channels import LOCATION, Channels, RigKinematics, solve_channels
from .character import Character
from .root_motion import compute_root_trajectory
from .scaling import ScaledBoneTrajectory, find_shearing_bones, solve_scaled_channels

ROOT_NAME = "root"
ROOT_LENGTH_M = 0.2
MAX_STEM_BYTES = 54  # so that a suffix fits in Blender's limit of 63 bytes for a bone name


@dataclass(frozen=True, eq=False)
class ExportRig:
    """An export skeleton, and its correspondence to the source character's bones."""

    kinematics: RigKinematics  # bone 0 is the root
    source_bones: list[int]  # for each bone, its index in the source rig; -1 for an added root
    source_hips_bone: int
    # A source rest position maps to `alignment_rotation` applied to (position - `source_origin`).
    alignment_rotation: Array  # [4]
    source_origin: Array  # [3]
    scale_bones: dict[str, str] = field(default_factory=dict)  # by bone name, the leaf that gets its scale and skin

    @property
    def source_parents(self) -> dict[int, int]:
        """The parent of each exported bone, both as source bone indices. Children of an added root are omitted."""
        pairs = zip(self.source_bones[1:], self.kinematics.rig.parents[1:], strict=True)
        return {bone: self.source_bones[parent] for bone, parent in pairs if self.source_bones[parent] >= 0}

    def compute_channels(
        self, source_trajectories: BoneTrajectories, frame_rate: float, has_root_motion: bool
    ) -> Channels:
        """The channels of all bones. With `has_root_motion`, an added root gets the translation and yaw."""
        trajectories = self._convert_trajectories(source_trajectories, frame_rate, has_root_motion)
        frame_count = len(trajectories[0].positions)
        channels = {(bone, LOCATION): np.zeros((frame_count, 3)) for bone in trajectories}
        channels |= solve_channels(self.kinematics, trajectories)
        return channels | solve_scaled_channels(self.kinematics, trajectories)

    def add_scale_bones(self, clips: list[BoneTrajectories], frame_rate: float) -> "ExportRig":
        """A copy with a leaf bone for the scale and skin of each bone whose scale would shear a child in `clips`."""
        shearing_bones: set[int] = set()
        for clip in clips:
            if any(isinstance(trajectory, ScaledBoneTrajectory) for trajectory in clip.values()):
                trajectories = self._convert_trajectories(clip, frame_rate, has_root_motion=False)
                shearing_bones |= find_shearing_bones(self.kinematics, trajectories)
        rig, scaled_bones = self.kinematics.rig, sorted(shearing_bones)
        names, scale_bones = list(rig.bone_names), {}
        for bone in scaled_bones:
            stem = rig.bone_names[bone].encode()[:MAX_STEM_BYTES].decode(errors="ignore")
            names.append(next(name for index in count() if (name := f"{stem}_scale{index or ''}") not in names))
            scale_bones[names[bone]] = names[-1]
        order = [*range(len(rig.bone_names)), *scaled_bones]
        rig = replace(
            rig,
            bone_names=tuple(names),
            parents=(*rig.parents, *scaled_bones),
            heads=rig.heads[order],
            tails=rig.tails[order],
            is_deforming=rig.is_deforming[order],
        )
        return replace(
            self,
            kinematics=_create_kinematics(rig, self.kinematics.rest_orientations[order]),
            source_bones=[self.source_bones[bone] for bone in order],
            scale_bones=scale_bones,
        )

    def _convert_trajectories(
        self, source_trajectories: BoneTrajectories, frame_rate: float, has_root_motion: bool
    ) -> BoneTrajectories:
        """`source_trajectories` by the bone indices of this rig, and relative to its rest pose."""
        inverse_alignment = quat.invert(self.alignment_rotation)
        aligned_trajectories = {
            bone: replace(trajectory, rotations=quat.multiply(trajectory.rotations, inverse_alignment))
            for bone, trajectory in source_trajectories.items()
        }
        hips = aligned_trajectories[self.source_hips_bone]
        if has_root_motion:
            aligned_trajectories[-1] = compute_root_trajectory(hips, frame_rate, np.array([], int))
        else:
            frame_count = len(hips.positions)
            aligned_trajectories[-1] = BoneTrajectory(np.zeros((frame_count, 3)), quat.identity(frame_count))
        trajectories = {bone: aligned_trajectories[source_bone] for bone, source_bone in enumerate(self.source_bones)}
        for name in self.scale_bones:  # only the leaf keeps the scale
            bone = self.kinematics.rig.bone_indices[name]
            trajectories[bone] = BoneTrajectory(trajectories[bone].positions, trajectories[bone].rotations)
        return trajectories


def create_export_rig(character: Character, skinned_bone_names: set[str]) -> ExportRig:
    """`skinned_bone_names` are the bones for which a mesh has vertex weights."""
    source_rig, binding = character.kinematics.rig, character.binding
    if character.is_rigify:
        rig, root_bone, joint_bones = rigify.extract_inner_rig(source_rig, rigify.DEFORM_PREFIX), 0, {}
    else:
        rig, joint_bones = source_rig, binding.joint_bones
        root_bone = -1 if binding.root_bone is None else binding.root_bone
    exported_bones = _select_exported_bones(rig, root_bone, joint_bones, skinned_bone_names)
    parents = {
        bone: max(exported_bones.intersection(rig.get_ancestor_chain(bone)[:-1]), default=root_bone)
        for bone in sorted(exported_bones)
    }
    rig = rig.reparent_bones(parents if root_bone < 0 else {root_bone: -1} | parents)
    source_bones = [source_rig.bone_indices[name] for name in rig.bone_names]

    hips_bone, body_rotation = binding.joint_bones[0], binding.rest_rotations[0]
    alignment_rotation = quat.invert(body_rotation)
    floor_below_hips = binding.rig.heads[hips_bone] - quat.rotate(body_rotation, binding.skeleton.rest[0])
    source_origin = source_rig.origin if binding.is_origin_on_floor else floor_below_hips
    rig = replace(
        rig,
        heads=quat.rotate(alignment_rotation, rig.heads - source_origin),
        tails=quat.rotate(alignment_rotation, rig.tails - source_origin),
    )
    rest_orientations = quat.multiply(alignment_rotation, character.kinematics.rest_orientations[source_bones])
    if root_bone < 0:
        rig, source_bones = _add_root_bone(rig), [-1, *source_bones]
        rest_orientations = np.vstack([quat.identity(), rest_orientations])
    source_hips_bone = source_rig.bone_indices[binding.rig.bone_names[hips_bone]]
    kinematics = _create_kinematics(rig, rest_orientations)
    return ExportRig(kinematics, source_bones, source_hips_bone, alignment_rotation, source_origin)


def _select_exported_bones(
    rig: Rig, root_bone: int, joint_bones: dict[int, int], skinned_bone_names: set[str]
) -> set[int]:
    """The mapped and the deform bones, except `root_bone`, unskinned controls, and bones that only mark a tail."""
    parsed_names, mapped_bones = parse_bone_names(rig.bone_names), set(joint_bones.values())
    distal_finger_bones = {
        bone for joint, bone in joint_bones.items() if joint >= BODY_JOINT_COUNT and joint not in TAIL_JOINTS
    }
    exported_bones: set[int] = set()
    for bone in reversed(range(len(rig.bone_names))):
        tokens, is_unskinned = parsed_names[bone].tokens, rig.bone_names[bone] not in skinned_bone_names
        is_chain_end = tokens & END_TOKENS or rig.parents[bone] in distal_finger_bones
        is_marker = tokens & LEAF_TOKENS or (is_unskinned and is_chain_end)
        is_control = is_unskinned and tokens & CONTROL_TOKENS
        is_redundant = is_control or (is_marker and exported_bones.isdisjoint(rig.get_descendants(bone)))
        if bone != root_bone and (bone in mapped_bones or (rig.is_deforming[bone] and not is_redundant)):
            exported_bones.add(bone)
    return exported_bones


def _create_kinematics(rig: Rig, rest_orientations: Array) -> RigKinematics:
    """Kinematics in metres, with quaternion rotations and Blender's default inheritance."""
    bone_count = len(rig.bone_names)
    return RigKinematics(
        rig,
        rest_orientations,
        location_scales=np.ones(bone_count),
        length_scales=np.ones(bone_count),
        rotation_modes=("QUATERNION",) * bone_count,
        is_connected=np.zeros(bone_count, bool),
        is_hinged=np.zeros(bone_count, bool),
        has_local_location=np.ones(bone_count, bool),
    )


def _add_root_bone(rig: Rig) -> Rig:
    """A copy with a new bone 0 at the origin, as the parent of all top-level bones."""
    name = ROOT_NAME
    while name in rig.bone_names:
        name += "_motion"
    return replace(
        rig,
        bone_names=(name, *rig.bone_names),
        parents=(-1, *(parent + 1 for parent in rig.parents)),
        heads=np.vstack([np.zeros(3), rig.heads]),
        tails=np.vstack([(0, ROOT_LENGTH_M, 0), rig.tails]),
        is_deforming=np.r_[True, rig.is_deforming],
    )

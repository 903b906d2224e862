"""Load the CMU motion capture clips, and convert them to `Motion`s."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array, compute_norms
from ...core.motion import Motion, Skeleton
from ...core.motion import quaternions as quat
from ...core.motion.foot_contacts import detect_foot_contacts
from ...core.motion.skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair, to_local_rotations
from ...core.pose.joint_limits import align_elbow_hinges

ARCHIVE_FRAME_RATE = 24.0
DOUBLE_SPEED_SUBJECTS = (75, 87, 88, 90, 143)  # recorded at half the frame rate, as gravity in their jumps shows
ROTATION_STEPS_PER_RAD = 500  # the archive stores quantized differences between frames
ROOT_STEPS_PER_UNIT = 1000
ARCHIVE_ELBOW_FLEXIONS_DEG = (0, 20, 110, 180)  # the archive's elbows stop 20 degrees short of straight
CORRECTED_ELBOW_FLEXIONS_DEG = (0, 6, 110, 180)
ELBOW_AXIS_ROLL_DEG = -30  # of the archive's elbow hinge, relative to the standard skeleton's
GROUND_PERCENTILE = 10  # of the lowest sole's height over a clip


@dataclass(frozen=True, eq=False)
class Clip:
    name: str  # subject and trial, such as "07_01"
    description: str
    root_positions: Array  # [frame_count, 3]: the midpoint of the hip joints, in leg lengths, Z up
    rotation_vectors: Array  # [frame_count, 19, 3]: local rotations of the archive's joints, Z up
    joint_indices: tuple[int, ...]  # the standard skeleton's index of each of the archive's joints

    @property
    def subject(self) -> int:
        return int(self.name.split("_")[0])

    @property
    def frame_rate(self) -> float:
        return ARCHIVE_FRAME_RATE / 2 if self.subject in DOUBLE_SPEED_SUBJECTS else ARCHIVE_FRAME_RATE

    @property
    def frame_count(self) -> int:
        return len(self.root_positions)

    @property
    def duration_s(self) -> float:
        return self.frame_count / self.frame_rate

    def select_frames(self, frames: slice) -> "Clip":
        return replace(self, root_positions=self.root_positions[frames], rotation_vectors=self.rotation_vectors[frames])

    def to_motion(self, skeleton: Skeleton | None = None) -> Motion:
        """Retarget to `skeleton`: the root translation is scaled by its leg length, and the ground is at height 0."""
        skeleton = skeleton or Skeleton.create_standard()
        world_rotations = skeleton.compute_world_transforms(self.root_positions, self._compute_local_rotations())[1]
        arm_joints = get_joint_pair("Arm") + get_joint_pair("ForeArm")
        elbow_roll = quat.from_axis_angle((1, 0, 0), np.radians(ELBOW_AXIS_ROLL_DEG))
        world_rotations[:, arm_joints] = quat.multiply(world_rotations[:, arm_joints], elbow_roll)
        world_rotations = align_elbow_hinges(world_rotations)
        hip_midpoint_offset = skeleton.offsets[JOINT["LeftUpLeg"]] * (0, 1, 1)
        root = self.root_positions * skeleton.leg_length - quat.rotate(world_rotations[:, 0], hip_midpoint_offset)
        local_rotations = to_local_rotations(world_rotations)
        positions = skeleton.compute_world_transforms(root, local_rotations)[0]
        sole_heights = skeleton.compute_contact_heights(positions).min(axis=1)
        root[:, 2] -= np.percentile(sole_heights, GROUND_PERCENTILE)
        contacts = detect_foot_contacts(positions, self.frame_rate, skeleton.leg_length)
        return Motion(skeleton, self.frame_rate, root, local_rotations, contacts, np.ones(self.frame_count))

    def _compute_local_rotations(self) -> Array:
        """Return quaternions [frame_count, BODY_JOINT_COUNT, 4], with the archive's elbow errors corrected."""
        vectors = self.rotation_vectors.astype(float)
        elbows = [self.joint_indices.index(joint) for joint in get_joint_pair("ForeArm")]
        # Some clips store an elbow bending backward throughout: a fifth of all frames with a flexed arm.
        is_reversed = vectors[:, elbows, 2].mean(axis=0) * (-1, 1) < 0
        vectors[:, elbows, 1:] *= np.where(is_reversed, -1, 1)[:, None]
        flexions = compute_norms(vectors[:, elbows])[..., None]
        corrected_flexions = np.interp(
            flexions, *np.radians([ARCHIVE_ELBOW_FLEXIONS_DEG, CORRECTED_ELBOW_FLEXIONS_DEG])
        )
        vectors[:, elbows] *= corrected_flexions / np.maximum(flexions, 1e-6)
        rotations = quat.identity(self.frame_count, BODY_JOINT_COUNT)
        rotations[:, self.joint_indices] = quat.from_rotvec(vectors)
        rotations[:, [JOINT["Spine"], JOINT["Spine1"]]] = quat.from_rotvec(vectors[:, 1:2] / 2)  # one archive joint
        return rotations


def load_clips(archive_path: Path) -> dict[str, Clip]:
    """Return every clip of `cmu.npz`, by name."""
    archive = np.load(archive_path)
    quantized_rotations = np.moveaxis(archive["rotation_steps"].cumsum(-1, dtype=np.float32), -1, 0)
    rotation_vectors = _convert_to_z_up(quantized_rotations / ROTATION_STEPS_PER_RAD)
    root = _convert_to_z_up(np.moveaxis(archive["root_steps"].cumsum(-1), -1, 0) / ROOT_STEPS_PER_UNIT)
    rest_positions = dict(
        zip(map(str, archive["joints"]), _convert_to_z_up(archive["rest"]).astype(float), strict=True)
    )
    hip, knee, ankle = (rest_positions[name] for name in ("LeftUpLeg", "LeftLeg", "LeftFoot"))
    leg_length = compute_norms(knee - hip) + compute_norms(ankle - knee)
    hip_midpoints = (root + quat.rotate(quat.from_rotvec(rotation_vectors[:, 0]), hip * (0, 1, 1))) / leg_length
    joint_indices, clip_starts = tuple(JOINT[name] for name in rest_positions), archive["frames"].cumsum()[:-1]
    return {
        str(name): Clip(str(name), str(description), clip_positions, clip_rotations, joint_indices)
        for name, description, clip_positions, clip_rotations in zip(
            archive["clip"],
            archive["description"],
            np.split(hip_midpoints, clip_starts),
            np.split(rotation_vectors, clip_starts),
            strict=True,
        )
    }


def _convert_to_z_up(vectors: Array) -> Array:
    return vectors[..., [0, 2, 1]] * np.array([1, -1, 1], np.float32)

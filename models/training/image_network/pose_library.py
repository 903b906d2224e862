"""The training poses: recorded, keyframed and procedural, with the probability of drawing each."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from .keypoints import BODY_JOINTS, JOINT_INDEX, get_joint_pairs
from .procedural_poses import MOVEMENTS, generate_poses

SOURCE_PROBABILITIES = {"cmu": 0.55, "mesh2motion": 0.14, "rocketbox": 0.07, "procedural": 0.24}
POSE_COUNT_PER_MOVEMENT = 8000
PACKED_ROTATION_STEP_RAD = 0.025
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_MIRRORED_JOINTS = [
    JOINT_INDEX[name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left")]
    for name in BODY_JOINTS
]


@dataclass(frozen=True)
class PoseLibrary:
    rotation_vectors: np.ndarray  # [poses, body joints, 3], local, radians
    probabilities: np.ndarray  # [poses], with a sum of 1


def load_pose_library(data_directory: Path, rng: np.random.Generator) -> PoseLibrary:
    with np.load(data_directory / "synthetic" / "poses.npz") as archive:
        cmu_poses = archive["rotation_vectors"].T.reshape(-1, len(BODY_JOINTS), 3) * PACKED_ROTATION_STEP_RAD
    procedural_poses = [generate_poses(keys, POSE_COUNT_PER_MOVEMENT, rng) for keys in MOVEMENTS.values()]
    sources = {
        "cmu": _adapt_cmu_posture(cmu_poses),
        "mesh2motion": _read_bvh_archive(data_directory / "mocap" / "mesh2motion.zip"),
        "rocketbox": _read_bvh_archive(data_directory / "mocap" / "rocketbox.zip"),
        "procedural": np.concatenate(procedural_poses),
    }
    weights = {name: np.ones(len(poses)) for name, poses in sources.items()}
    weights["mesh2motion"] = _compute_rarity_weights(sources["mesh2motion"])
    poses = np.concatenate(list(sources.values()))
    probabilities = np.concatenate([SOURCE_PROBABILITIES[name] * w / w.sum() for name, w in weights.items()])
    return PoseLibrary(np.concatenate([poses, mirror_poses(poses)]).astype(np.float32), np.tile(probabilities / 2, 2))


def mirror_poses(poses: np.ndarray) -> np.ndarray:
    return poses[:, _MIRRORED_JOINTS] * (1, -1, -1)


def parse_bvh_poses(text: str) -> np.ndarray:
    """[frames, body joints, 3] from a Y-up BVH whose joints have the names in `BODY_JOINTS` and rest in a T-pose."""
    hierarchy, motion = text.split("MOTION")
    values = np.loadtxt(motion.strip().splitlines()[2:], ndmin=2)
    poses = np.zeros((len(values), len(BODY_JOINTS), 3))
    joint_name, column = "", 0
    for keyword, *fields in filter(None, map(str.split, hierarchy.splitlines())):
        if keyword in ("ROOT", "JOINT"):
            joint_name = fields[0]
        elif keyword == "CHANNELS":
            column += int(fields[0])
            axes = "".join(channel[0] for channel in fields[-3:])
            rotations = Rotation.from_euler(axes, values[:, column - 3 : column], degrees=True)
            poses[:, JOINT_INDEX[joint_name]] = rotations.as_rotvec() @ _Y_UP_TO_Z_UP.T
    return poses


def _read_bvh_archive(path: Path) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".bvh"))
        return np.concatenate([parse_bvh_poses(archive.read(name).decode()) for name in names])


def _adapt_cmu_posture(poses: np.ndarray) -> np.ndarray:
    """Lean the trunk forward by 0.1 rad: the avatars' shoulders rest behind their hips."""
    offsets = np.zeros(poses.shape[1:])
    offsets[JOINT_INDEX["Spine"], 0] = 0.1
    offsets[[JOINT_INDEX["Neck"], *get_joint_pairs("Shoulder")], 0] = -0.1
    return poses + offsets


def _compute_rarity_weights(poses: np.ndarray) -> np.ndarray:
    """Weights that rise with the tilt of the pelvis and the flexion of the hips, since most clips are upright."""
    tilt = 1 - Rotation.from_rotvec(poses[:, 0]).apply((0, 0, 1))[:, 2].clip(0, 1)
    hip_angle = np.linalg.norm(poses[:, get_joint_pairs("UpLeg")], axis=2).max(axis=1)
    return 0.3 + 3 * tilt + hip_angle**2

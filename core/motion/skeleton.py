"""The standard humanoid skeleton: Mixamo's joint names, in a T-pose on z = 0, facing -Y with its left side at +X."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms
from . import quaternions

SIDES = ("Left", "Right")
FINGER_NAMES = ("Thumb", "Index", "Middle", "Ring", "Pinky")
STANDARD_HEIGHT_M = 1.75

_Position = tuple[float, float, float]
# The parent's name, the joint names, and the position of each joint followed by the tip of the last one, in meters.
_Chain = tuple[str, tuple[str, ...], list[_Position]]


def _create_finger_chain(name: str, base: _Position, direction: _Position, bone_lengths: tuple[float, ...]) -> _Chain:
    positions = np.array(base) + np.cumsum([0, *bone_lengths])[:, None] * np.array(direction)
    return "Hand", tuple(f"Hand{name}{number}" for number in (1, 2, 3)), [tuple(position) for position in positions]


_TRUNK: _Chain = (
    "",
    ("Hips", "Spine", "Spine1", "Spine2", "Neck", "Head"),
    [(0, 0, z) for z in (0.97, 1.06, 1.16, 1.27, 1.49, 1.58, STANDARD_HEIGHT_M)],
)
_LEFT_LIMBS: list[_Chain] = [
    (
        "Spine2",
        ("Shoulder", "Arm", "ForeArm", "Hand"),
        [(0.03, 0, 1.44), (0.175, 0, 1.425), (0.465, 0, 1.425), (0.72, 0, 1.425), (0.81, 0, 1.425)],
    ),
    (
        "Hips",
        ("UpLeg", "Leg", "Foot", "ToeBase"),
        [(0.09, 0, 0.92), (0.09, 0, 0.5), (0.09, 0, 0.08), (0.09, -0.135, 0.025), (0.09, -0.2, 0.025)],
    ),
]
_LEFT_FINGERS = [
    _create_finger_chain("Thumb", (0.745, -0.025, 1.413), (0.72, -0.64, -0.27), (0.04, 0.032, 0.027)),
    _create_finger_chain("Index", (0.81, -0.028, 1.425), (1, 0, 0), (0.042, 0.025, 0.022)),
    _create_finger_chain("Middle", (0.812, -0.006, 1.425), (1, 0, 0), (0.046, 0.028, 0.023)),
    _create_finger_chain("Ring", (0.808, 0.014, 1.425), (1, 0, 0), (0.042, 0.027, 0.022)),
    _create_finger_chain("Pinky", (0.8, 0.033, 1.425), (1, 0, 0), (0.033, 0.02, 0.02)),
]


def _build_standard_joints() -> tuple[tuple[str, ...], tuple[int, ...], Array, Array]:
    """Return the names, parent indices, heads and tips of all joints. The right side mirrors the left."""
    names: list[str] = []
    parents: list[int] = []
    heads, tips = [], []
    bilateral_chains = [(side, chain) for group in (_LEFT_LIMBS, _LEFT_FINGERS) for side in SIDES for chain in group]
    for side, (parent_name, joint_names, left_positions) in [("", _TRUNK), *bilateral_chains]:
        positions = np.array(left_positions, float) * (-1 if side == "Right" else 1, 1, 1)
        parent = names.index(parent_name if parent_name in names else side + parent_name) if parent_name else -1
        parents += [parent, *range(len(names), len(names) + len(joint_names) - 1)]
        names += [side + name for name in joint_names]
        heads.append(positions[:-1])
        tips.append(positions[1:])
    return tuple(names), tuple(parents), np.concatenate(heads), np.concatenate(tips)


JOINT_NAMES, JOINT_PARENTS, _STANDARD_HEADS, _STANDARD_TIPS = _build_standard_joints()  # parents precede children
JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}
BODY_JOINT_COUNT = JOINT["LeftHandThumb1"]  # the joint count of a skeleton without fingers
MIRRORED_JOINTS = tuple(
    JOINT[name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left")] for name in JOINT_NAMES
)
CONTACT_JOINTS = [JOINT[name] for name in ("LeftFoot", "LeftToeBase", "RightFoot", "RightToeBase")]


def get_joint_pair(name: str) -> list[int]:
    """Return the left and right joint indices for a `name` without a side, such as "Foot"."""
    return [JOINT[side + name] for side in SIDES]


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A body's proportions. At rest, all joint axes equal the world axes, palms face down and soles lie on z = 0."""

    rest: Array  # [joint_count, 3], meters: the rest position of each joint
    tips: Array  # [joint_count, 3], meters: the rest position of the end of each joint's bone

    @classmethod
    def create_standard(cls, height: float = STANDARD_HEIGHT_M, has_fingers: bool = False) -> "Skeleton":
        joint_count = len(JOINT_NAMES) if has_fingers else BODY_JOINT_COUNT
        return cls(_STANDARD_HEADS[:joint_count], _STANDARD_TIPS[:joint_count]).scale_by(height / STANDARD_HEIGHT_M)

    def scale_by(self, factor: float) -> "Skeleton":
        return Skeleton(self.rest * factor, self.tips * factor)

    @property
    def names(self) -> tuple[str, ...]:
        return JOINT_NAMES[: len(self.rest)]

    @property
    def parents(self) -> tuple[int, ...]:
        return JOINT_PARENTS[: len(self.rest)]

    @property
    def offsets(self) -> Array:
        """[joint_count, 3]: each joint's rest position relative to its parent; zero for the hips."""
        return self.rest - self.rest[np.maximum(self.parents, 0)]

    @property
    def height(self) -> float:
        return float(self.tips[JOINT["Head"], 2])

    @property
    def leg_length(self) -> float:
        """Meters from the hip joint to the ankle, averaged over both legs."""
        return float(compute_norms(self.offsets[get_joint_pair("Leg") + get_joint_pair("Foot")]).sum() / 2)

    def compute_world_transforms(self, root: Array, rotations: Array) -> tuple[Array, Array]:
        """Forward kinematics from the hip position `root` [..., 3] and the local `rotations` [..., joint_count, 4].

        Return the world positions [..., joint_count, 3] and the world rotations [..., joint_count, 4].
        """
        local_rotations, offsets = np.moveaxis(rotations, -2, 0), self.offsets
        positions, world_rotations = [root], [local_rotations[0]]
        for joint, parent in enumerate(JOINT_PARENTS[1 : len(local_rotations)], 1):
            positions.append(positions[parent] + quaternions.rotate(world_rotations[parent], offsets[joint]))
            world_rotations.append(quaternions.multiply(world_rotations[parent], local_rotations[joint]))
        return np.stack(positions, axis=-2), np.stack(world_rotations, axis=-2)

    def compute_contact_heights(self, positions: Array) -> Array:
        """[..., 4]: the heights of CONTACT_JOINTS above their rest heights, from `positions` [..., joint_count, 3]."""
        return positions[..., CONTACT_JOINTS, 2] - self.rest[CONTACT_JOINTS, 2]


def to_local_rotations(world_rotations: Array) -> Array:
    """Convert `world_rotations` [..., joint_count, 4] to rotations relative to each joint's parent."""
    parent_rotations = world_rotations[..., JOINT_PARENTS[: world_rotations.shape[-2]], :]
    local_rotations = quaternions.multiply(quaternions.invert(parent_rotations), world_rotations)
    local_rotations[..., 0, :] = world_rotations[..., 0, :]
    return local_rotations

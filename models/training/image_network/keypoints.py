"""The joints of the avatars and the keypoints of the network.

World axes: X is the avatar's left, -Y its forward direction and Z up. A zero rotation is the T-pose.
"""

from typing import NamedTuple

SIDES = ("Left", "Right")
_LIMB_JOINTS = ("Shoulder", "Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot", "ToeBase")
BODY_JOINTS = ("Hips", "Spine", "Spine1", "Spine2", "Neck", "Head", *(s + n for s in SIDES for n in _LIMB_JOINTS))
JOINT_INDEX = {name: index for index, name in enumerate(BODY_JOINTS)}


class Keypoint(NamedTuple):
    name: str
    joint: str  # the avatar joint that it moves with
    parent: str  # the keypoint at the other end of its segment
    offset_m: tuple[float, float, float] = (0, 0, 0)  # from `joint`, in the T-pose


def _list_keypoints() -> tuple[Keypoint, ...]:
    per_side = [
        (
            Keypoint(f"{side}Ear", "Head", "Head", (sign * 0.07, 0, 0.05)),
            Keypoint(f"{side}Shoulder", f"{side}Arm", "Chest"),
            Keypoint(f"{side}Elbow", f"{side}ForeArm", f"{side}Shoulder"),
            Keypoint(f"{side}Wrist", f"{side}Hand", f"{side}Elbow"),
            Keypoint(f"{side}Pinky", f"{side}HandPinky1", f"{side}Wrist"),
            Keypoint(f"{side}Index", f"{side}HandIndex1", f"{side}Wrist"),
            Keypoint(f"{side}Hip", f"{side}UpLeg", "Pelvis"),
            Keypoint(f"{side}Knee", f"{side}Leg", f"{side}Hip"),
            Keypoint(f"{side}Ankle", f"{side}Foot", f"{side}Knee"),
            Keypoint(f"{side}Heel", f"{side}Foot", f"{side}Ankle", (0, 0.04, -0.05)),
            Keypoint(f"{side}Toe", f"{side}ToeBase", f"{side}Ankle", (0, -0.06, 0)),
        )
        for side, sign in zip(SIDES, (1, -1), strict=True)
    ]
    return (
        Keypoint("Nose", "Head", "Head", (0, -0.1, 0.03)),
        *(keypoint for pair in zip(*per_side, strict=True) for keypoint in pair),
        Keypoint("Pelvis", "Hips", "Pelvis"),
        Keypoint("Chest", "Spine2", "Pelvis"),
        Keypoint("Neck", "Neck", "Chest"),
        Keypoint("Head", "Head", "Neck"),
    )


KEYPOINTS = _list_keypoints()  # the first 23 are the tracker's keypoints, in its order
KEYPOINT_INDEX = {keypoint.name: index for index, keypoint in enumerate(KEYPOINTS)}
PARENT_INDICES = [KEYPOINT_INDEX[keypoint.parent] for keypoint in KEYPOINTS]
CROP_SIZE_PX = 224
CROP_MARGIN = 1.25  # the side of a crop, over the longer side of the keypoints' bounding box


def get_joint_pairs(*names: str) -> list[int]:
    """The indices of the left and the right joint of each name, such as "ForeArm"."""
    return [JOINT_INDEX[side + name] for name in names for side in SIDES]


def get_keypoint_pairs(*names: str) -> list[int]:
    """The indices of the left and the right keypoint of each name, such as "Knee"."""
    return [KEYPOINT_INDEX[side + name] for name in names for side in SIDES]

"""The parametric body: bone proportions, and the attachment of the tracker's keypoints to the skeleton."""

import numpy as np

from ..arrays import Array
from ..motion.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_PARENTS, SIDES, Skeleton, get_joint_pair
from ..video.keypoints import KEYPOINT_NAMES

# For each proportion parameter: the joints whose offsets it scales, and a mask of the scaled axes.
_PROPORTIONS = (
    (get_joint_pair("Leg"), (1, 1, 1)),  # thigh length
    (get_joint_pair("Foot"), (1, 1, 1)),  # shin length
    (get_joint_pair("ForeArm"), (1, 1, 1)),  # upper arm length
    (get_joint_pair("Hand"), (1, 1, 1)),  # forearm length
    (get_joint_pair("Arm"), (1, 0, 0)),  # shoulder width
    (get_joint_pair("UpLeg"), (1, 0, 0)),  # hip width
    ([JOINT[name] for name in ("Spine", "Spine1", "Spine2", "Neck")] + get_joint_pair("Shoulder"), (0, 0, 1)),  # trunk
)

# For each keypoint of the left side: its anchor joint, the joint whose rotation it follows, and its rest offset from
# the anchor in meters. Fitted to the tracker's output on rendered people, then shrunk toward the joints, which agrees
# better with real footage.
_KEYPOINT_ATTACHMENTS = {
    "Nose": ("Head", "Head", (0, -0.091, 0.027)),
    "Ear": ("Head", "Head", (0.052, -0.017, 0.049)),
    "Shoulder": ("Arm", "Shoulder", (-0.005, -0.005, 0.004)),
    "Elbow": ("ForeArm", "Arm", (-0.005, -0.005, 0)),
    "Wrist": ("Hand", "ForeArm", (0.005, 0, 0)),
    "Pinky": ("Hand", "Hand", (0.085, 0.012, 0)),
    "Index": ("Hand", "Hand", (0.092, -0.022, 0)),
    "Hip": ("UpLeg", "Hips", (0.002, 0, -0.004)),
    "Knee": ("Leg", "UpLeg", (0.002, 0.004, 0.008)),
    "Ankle": ("Foot", "Leg", (0, -0.004, 0.012)),
    "Heel": ("Foot", "Foot", (-0.005, 0.037, -0.04)),
    "Toe": ("Foot", "Foot", (-0.005, -0.172, -0.058)),
}


def _build_proportion_masks() -> Array:
    masks = np.zeros((len(_PROPORTIONS), BODY_JOINT_COUNT, 3), np.float32)
    for mask, (joints, axes) in zip(masks, _PROPORTIONS, strict=True):
        mask[joints] = axes
    return masks


def _build_ancestor_matrix() -> Array:
    matrix = np.eye(BODY_JOINT_COUNT, dtype=np.float32)
    for joint in range(1, BODY_JOINT_COUNT):
        matrix[joint] += matrix[JOINT_PARENTS[joint]]
    return matrix


def _resolve_attachment(keypoint_name: str) -> tuple[int, int, Array]:
    """Return the anchor joint, the rotation joint and the rest offset of a keypoint on either side."""
    side = next((side for side in SIDES if keypoint_name.startswith(side)), "")
    *joint_names, offset = _KEYPOINT_ATTACHMENTS[keypoint_name.removeprefix(side)]
    anchor_joint, rotation_joint = (JOINT[name] if name in JOINT else JOINT[f"{side}{name}"] for name in joint_names)
    return anchor_joint, rotation_joint, np.array(offset) * (-1 if side == "Right" else 1, 1, 1)


PROPORTION_MASKS = _build_proportion_masks()  # [proportion_count, joint_count, 3]
ANCESTOR_MATRIX = _build_ancestor_matrix()  # [i, j] is 1 if joint j is joint i or one of its ancestors
KEYPOINT_JOINTS, _KEYPOINT_ROTATION_JOINTS, KEYPOINT_OFFSETS = map(
    np.array, zip(*map(_resolve_attachment, KEYPOINT_NAMES), strict=True)
)


def compute_keypoints(positions: Array, rotation_matrices: Array, offsets: Array = KEYPOINT_OFFSETS) -> Array:
    """[..., keypoint_count, 3] from the joints' world `positions` [..., 3] and `rotation_matrices` [..., 3, 3]."""
    keypoint_matrices = rotation_matrices[..., _KEYPOINT_ROTATION_JOINTS, :, :]
    rotated_offsets = np.einsum("...ab,...b->...a", keypoint_matrices, offsets.astype(rotation_matrices.dtype))
    return positions[..., KEYPOINT_JOINTS, :] + rotated_offsets


def compute_joint_offsets(proportions: Array) -> Array:
    """[..., joint_count, 3]: the standard skeleton's offsets, scaled by the log factors `proportions` [..., 7]."""
    return Skeleton.create_standard().offsets * np.exp(np.tensordot(proportions, PROPORTION_MASKS, 1))


def build_skeleton(proportions: Array, has_fingers: bool) -> Skeleton:
    """Build a skeleton with `proportions` [7] and its soles on z = 0. Its height is close to the standard height."""
    standard = Skeleton.create_standard(has_fingers=has_fingers)
    offset_changes = compute_joint_offsets(proportions) - standard.offsets[:BODY_JOINT_COUNT]
    head_shifts = np.zeros_like(standard.rest)
    head_shifts[:BODY_JOINT_COUNT] = ANCESTOR_MATRIX @ offset_changes
    head_shifts[:BODY_JOINT_COUNT, 2] -= head_shifts[JOINT["LeftFoot"], 2]
    tip_shifts = head_shifts.copy()
    for joint, parent in enumerate(standard.parents[1:], 1):
        if joint >= BODY_JOINT_COUNT:  # fingers move rigidly with the hand
            head_shifts[joint] = tip_shifts[joint] = head_shifts[parent]
        elif (standard.tips[parent] == standard.rest[joint]).all():  # connected bones stay connected
            tip_shifts[parent] = head_shifts[joint]
    return Skeleton(standard.rest + head_shifts, standard.tips + tip_shifts)

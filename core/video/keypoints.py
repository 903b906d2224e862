"""The subset of the landmark model's keypoints that is stored in a `Track`. Their order is part of that format."""

_BILATERAL_NAMES = ("Ear", "Shoulder", "Elbow", "Wrist", "Pinky", "Index", "Hip", "Knee", "Ankle", "Heel", "Toe")
KEYPOINT_NAMES = ("Nose", *(side + name for name in _BILATERAL_NAMES for side in ("Left", "Right")))
KEYPOINT_INDEX = {name: index for index, name in enumerate(KEYPOINT_NAMES)}
# The permutation that swaps left and right.
MIRRORED_KEYPOINTS = [0, *(index + (1 if index % 2 else -1) for index in range(1, len(KEYPOINT_NAMES)))]


def get_keypoint_pairs(*names: str) -> list[int]:
    """The left and the right keypoint index for each of `names`, such as "Knee"."""
    return [KEYPOINT_INDEX[side + name] for name in names for side in ("Left", "Right")]


TORSO_KEYPOINTS = get_keypoint_pairs("Shoulder", "Hip")
ARM_KEYPOINTS = get_keypoint_pairs("Elbow", "Wrist", "Pinky", "Index")
LEG_KEYPOINTS = get_keypoint_pairs("Knee", "Ankle", "Heel", "Toe")
MAIN_KEYPOINTS = get_keypoint_pairs("Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle")  # the paper's twelve joints
_CONNECTED_NAMES = (("Shoulder", "Elbow"), ("Elbow", "Wrist"), ("Shoulder", "Hip"), ("Hip", "Knee"), ("Knee", "Ankle"))
KEYPOINT_CONNECTIONS = [
    (KEYPOINT_INDEX[side + proximal_name], KEYPOINT_INDEX[side + distal_name])
    for proximal_name, distal_name in _CONNECTED_NAMES
    for side in ("Left", "Right")
]

"""Detect limbs and fingers from an armature's hierarchy and rest positions alone, without bone names."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ...arrays import Array, compute_norms, normalize_vectors
from ..skeleton import FINGER_NAMES, SIDES
from .rig import Rig

MAX_PAIR_LENGTH_DIFFERENCE = 0.15  # between the two chains of a symmetric pair, as a fraction of the longer one
MAX_BRANCH_COUNT = 12  # only the longest branches of a bone are compared: skirts and hair can have hundreds
MIN_LIMB_BONE_COUNT = 3
MIN_FINGER_COUNT = 3

MIN_LEG_VERTICALITY = 0.6  # the vertical extent of a leg chain, as a fraction of its length
# These three are fractions of a leg chain's vertical extent.
MAX_ANKLE_HEIGHT = 0.2  # the ankle is the first joint below this
MIN_HIP_HEIGHT = 0.8  # the hip joint is the last joint above this
MIN_TOE_DISTANCE = 0.05  # from the ankle
MIN_TOE_OFFSET_LEGS = 0.05  # toes with a smaller forward offset do not indicate the facing direction

MAX_ARM_BONE_COUNT = 12  # limits the search over triples of bones in a chain
MIN_ARM_HEIGHT_LEGS = 0.15  # of the start of an arm chain, above the hip joints
MIN_ARM_BONE_LENGTH_LEGS = 0.05
MIN_ARM_LENGTH_LEGS = 0.3  # shorter pairs are ears or breasts
NOMINAL_ARM_LENGTH_LEGS = 0.63  # shoulder to wrist, in an adult
NOMINAL_UPPER_ARM_TO_FOREARM_RATIO = 1.1
MIN_SHOULDER_OFFSET_LEGS = 0.12  # a joint closer to the midplane is penalised as a likely clavicle
FINGER_BONUS = 0.5  # subtracted from the cost of an arm whose last bone has fingers
HIP_TILT_COST = 5.0  # multiplies the sine of the tilt of the line between the hip joints

# An armature can be oriented along any axis. Of candidates with equal cost, the first is selected.
_UP_CANDIDATES = np.array([[0.0, 0, 1], [0, 1, 0], [0, -1, 0], [1, 0, 0], [-1, 0, 0], [0, 0, -1]])

_ChainPair = tuple[list[int], list[int]]


def find_limbs_by_topology(rig: Rig, is_candidate: Array) -> dict[str, int]:
    """Bone indices by joint name, for the legs and arms among the bones in the mask `is_candidate` [bones]."""
    chain_pairs = list(_iterate_symmetric_chains(rig, is_candidate))
    fits = (_fit_limbs(rig, chain_pairs, up) for up in _UP_CANDIDATES)
    _, limb_bones = min(fits, key=lambda fit: (fit[0], not fit[1]))
    return limb_bones


def find_fingers_by_topology(rig: Rig, hand_bone: int, is_candidate: Array) -> dict[str, list[int]]:
    """The bone chains below `hand_bone`, by finger name. Empty unless there are three to five."""
    leaves = [bone for bone in rig.get_descendants(hand_bone) if not rig.children[bone]]
    paths = [
        [bone for bone in rig.get_ancestor_chain(leaf) if bone > hand_bone and is_candidate[bone]] for leaf in leaves
    ]
    unshared_paths = [[bone for bone in path if sum(bone in other_path for other_path in paths) == 1] for path in paths]
    chains = [chain for chain in unshared_paths if len(chain) >= 2]
    if not MIN_FINGER_COUNT <= len(chains) <= len(FINGER_NAMES):
        return {}
    thumb = min(chains, key=lambda chain: compute_norms(rig.heads[chain[1]] - rig.heads[hand_bone]))
    chains.sort(key=lambda chain: compute_norms(rig.heads[chain[1]] - rig.heads[thumb[1]]))
    return dict(zip(FINGER_NAMES, chains, strict=False))


def _find_longest_paths(rig: Rig, is_candidate: Array) -> tuple[Array, list[int]]:
    """For each bone, the length of the longest path to a candidate descendant, and the child on that path or -1."""
    path_lengths, next_bones = np.zeros(len(rig.bone_names)), [-1] * len(rig.bone_names)
    for bone in reversed(range(len(rig.bone_names))):
        for child in rig.children[bone]:
            if is_candidate[child] or next_bones[child] >= 0:
                path_length = path_lengths[child] + compute_norms(rig.heads[child] - rig.heads[bone])
                if path_length >= path_lengths[bone]:
                    path_lengths[bone], next_bones[bone] = path_length, child
    return path_lengths, next_bones


def _iterate_symmetric_chains(rig: Rig, is_candidate: Array) -> Iterator[_ChainPair]:
    """Pairs of chains of similar length that start at siblings, with at least `MIN_LIMB_BONE_COUNT` bones each."""
    path_lengths, next_bones = _find_longest_paths(rig, is_candidate)

    def get_longest_chain(first_bone: int) -> list[int]:
        bones = [first_bone]
        while next_bones[bones[-1]] >= 0:
            bones.append(next_bones[bones[-1]])
        return [bone for bone in bones if is_candidate[bone]]

    for siblings in rig.children:
        branches = sorted(siblings, key=lambda bone: -path_lengths[bone])[:MAX_BRANCH_COUNT]
        for longer, shorter in combinations(branches, 2):
            if path_lengths[longer] - path_lengths[shorter] < MAX_PAIR_LENGTH_DIFFERENCE * path_lengths[longer]:
                pair = get_longest_chain(longer), get_longest_chain(shorter)
                if min(map(len, pair)) >= MIN_LIMB_BONE_COUNT:
                    yield pair


def _fit_limbs(rig: Rig, chain_pairs: list[_ChainPair], up: Array) -> tuple[float, dict[str, int]]:
    """The cost of the best limbs for the axis `up`, and their bones by joint name. Without arms the cost is inf."""
    heights = rig.heads @ up
    leg_candidates = [
        (pair, legs) for pair in chain_pairs if all(legs := [_find_leg_bones(rig, chain, heights) for chain in pair])
    ]
    if not leg_candidates:
        return np.inf, {}
    # The legs are the pair with the lowest ankles.
    leg_chains, legs = min(leg_candidates, key=lambda candidate: max(heights[leg[2]] for leg in candidate[1]))
    left = normalize_vectors(rig.heads[legs[0][0]] - rig.heads[legs[1][0]])  # assuming that `legs[0]` is the left leg
    toe_offset = sum(_get_foot_vector(rig, chain, leg[2]) for chain, leg in zip(leg_chains, legs, strict=True))
    leg_length = float(compute_norms(np.diff(rig.heads[legs[0][:3]], axis=0)).sum())
    forward_offset = toe_offset @ np.cross(left, up)
    # The toes point forward. If they indicate no direction, the left side is +X.
    side_sign = forward_offset if abs(forward_offset) > MIN_TOE_OFFSET_LEGS * leg_length else left[0]
    if side_sign < 0:
        legs, left = legs[::-1], -left
    leg_bones = {
        side + joint_name: bone
        for side, leg in zip(SIDES, legs, strict=True)
        for joint_name, bone in zip(("UpLeg", "Leg", "Foot", "ToeBase"), leg, strict=False)
    }
    hip_center = rig.heads[[legs[0][0], legs[1][0]]].mean(axis=0)
    min_arm_height = hip_center @ up + MIN_ARM_HEIGHT_LEGS * leg_length
    upper_pairs = [pair for pair in chain_pairs if min(heights[chain[0]] for chain in pair) >= min_arm_height]
    arm_cost, arm_bones = _fit_arms(rig, upper_pairs, (rig.heads - hip_center) @ left, leg_length)
    return arm_cost + HIP_TILT_COST * abs(float(left @ up)), leg_bones | arm_bones


def _get_foot_vector(rig: Rig, chain: list[int], ankle_bone: int) -> Array:
    """The vector from the ankle to the end of `chain`."""
    return (rig.tails[ankle_bone] if chain[-1] == ankle_bone else rig.heads[chain[-1]]) - rig.heads[ankle_bone]


def _find_leg_bones(rig: Rig, chain: list[int], heights: Array) -> list[int]:
    """The bones at the hip, knee, ankle and optionally toe. Empty if `chain` does not descend as a leg does."""
    vertical_extent = heights[chain[0]] - heights[chain].min()
    if vertical_extent <= MIN_LEG_VERTICALITY * compute_norms(np.diff(rig.heads[chain], axis=0)).sum():
        return []
    relative_heights = (heights[chain] - heights[chain].min()) / vertical_extent
    ankle_index = int(np.argmax(relative_heights < MAX_ANKLE_HEIGHT))
    hip_index = int(np.flatnonzero(relative_heights[:ankle_index] > MIN_HIP_HEIGHT)[-1])
    if ankle_index - hip_index < 2:
        return []
    middle_height = (relative_heights[hip_index] + relative_heights[ankle_index]) / 2
    knee_index = hip_index + 1 + int(np.abs(relative_heights[hip_index + 1 : ankle_index] - middle_height).argmin())
    toe_bones = [
        bone
        for bone in chain[ankle_index + 1 :]
        if compute_norms(rig.heads[bone] - rig.heads[chain[ankle_index]]) > MIN_TOE_DISTANCE * vertical_extent
    ]
    return [chain[hip_index], chain[knee_index], chain[ankle_index], *toe_bones[:1]]


def _fit_arms(
    rig: Rig, chain_pairs: list[_ChainPair], lateral_offsets: Array, leg_length: float
) -> tuple[float, dict[str, int]]:
    """The cost of the best pair of arms, and its bones by joint name. `lateral_offsets` [bones] increase leftward."""
    best_cost, best_bones = np.inf, {}
    for pair in chain_pairs:
        left_chain, right_chain = sorted(pair, key=lambda chain: -lateral_offsets[chain[-1]])
        left_cost, left_bones = _fit_arm(rig, left_chain, lateral_offsets, leg_length)
        right_cost, right_bones = _fit_arm(rig, right_chain, -lateral_offsets, leg_length)
        if left_cost + right_cost < best_cost:
            best_cost = left_cost + right_cost
            best_bones = {
                side + joint_name: bone
                for side, bones in zip(SIDES, (left_bones, right_bones), strict=True)
                for joint_name, bone in zip(("Arm", "ForeArm", "Hand"), bones, strict=True)
            }
    return best_cost, best_bones


def _fit_arm(rig: Rig, chain: list[int], outward_offsets: Array, leg_length: float) -> tuple[float, tuple[int, ...]]:
    """The lowest cost of three bones of `chain` as the shoulder, elbow and wrist, and those bones."""
    has_fingers = {bone: _has_fingers(rig, bone) for bone in chain[:MAX_ARM_BONE_COUNT]}

    def compute_cost(bones: tuple[int, ...]) -> float:
        shoulder_bone, _, wrist_bone = bones
        upper_length, forearm_length = compute_norms(np.diff(rig.heads[list(bones)], axis=0))
        arm_length = upper_length + forearm_length
        has_short_bone = min(upper_length, forearm_length) < MIN_ARM_BONE_LENGTH_LEGS * leg_length
        if has_short_bone or arm_length < MIN_ARM_LENGTH_LEGS * leg_length:
            return np.inf
        ratio_cost = abs(np.log(upper_length / forearm_length / NOMINAL_UPPER_ARM_TO_FOREARM_RATIO))
        length_cost = abs(np.log(arm_length / leg_length / NOMINAL_ARM_LENGTH_LEGS))
        long_hand_cost = max(0, compute_norms(rig.heads[chain[-1]] - rig.heads[wrist_bone]) / forearm_length - 1)
        clavicle_cost = max(0, 1 - outward_offsets[shoulder_bone] / (MIN_SHOULDER_OFFSET_LEGS * leg_length))
        return ratio_cost + length_cost + long_hand_cost + clavicle_cost - FINGER_BONUS * has_fingers[wrist_bone]

    return min((compute_cost(bones), bones) for bones in combinations(chain[:MAX_ARM_BONE_COUNT], 3))


def _has_fingers(rig: Rig, bone: int) -> bool:
    return sum(bool(rig.children[child]) for child in rig.children[bone]) >= MIN_FINGER_COUNT

"""Map an armature's bones to the standard joints: by name where the names are recognised, otherwise by topology."""

from itertools import product

import numpy as np

from ...arrays import Array, compute_norms
from ...errors import PiyingError
from ..skeleton import JOINT_NAMES, SIDES
from .bone_names import (
    CONTROL_TOKENS,
    END_TOKENS,
    FINGER_KEYWORDS,
    HIPS_KEYWORDS,
    LIMB_KEYWORDS,
    PROXY_TOKENS,
    SPINE_KEYWORDS,
    ParsedBoneName,
    parse_bone_names,
)
from .rig import Rig
from .topology import find_fingers_by_topology, find_limbs_by_topology

BoneMap = dict[str, str]  # bone names by joint name; the keys are among `MAPPABLE_JOINTS`
ROOT_JOINT = "Root"  # the key of the bone on the floor that can receive the root motion
MAPPABLE_JOINTS = (ROOT_JOINT, *JOINT_NAMES)
LEG_JOINTS = ("UpLeg", "Leg", "Foot")
ARM_JOINTS = ("Arm", "ForeArm", "Hand")
REQUIRED_JOINTS = ("Hips", "Head", *(side + joint for side in SIDES for joint in LEG_JOINTS + ARM_JOINTS))

COINCIDENCE_TOLERANCE = 1e-4  # heads closer than this fraction of the rig's extent are at the same position
POSITION_EPSILON_M = 1e-6
FINGER_BONE_COUNT = 3
LEAF_LENGTH_WEIGHT = 0.9  # importers give a leaf bone its parent's length, so the parent must rank first
_RIGIFY_HEAD_SUFFIX = "spine.006"  # Rigify numbers its neck and head as parts of the spine

_JointBones = dict[str, int]  # bone indices by joint name


def detect_bone_map(rig: Rig) -> BoneMap:
    """A map of the joints that can be detected. It may be incomplete: see `validate_bone_map`."""
    parsed_names = parse_bone_names(rig.bone_names)
    bone_maps = []
    for is_candidate in _get_candidate_masks(rig, parsed_names):
        bone_maps.append(_BoneMapper(rig, parsed_names, is_candidate).map_bones())
        if is_complete_bone_map(bone_maps[-1]):
            return bone_maps[-1]
    return bone_maps[0]


def is_complete_bone_map(bone_map: BoneMap) -> bool:
    return all(joint in bone_map for joint in REQUIRED_JOINTS)


def complete_bone_map(partial_map: BoneMap, detected_map: BoneMap) -> BoneMap:
    """Fill the missing joints of `partial_map` from `detected_map`, unless it already has all `REQUIRED_JOINTS`."""
    if is_complete_bone_map(partial_map):
        return partial_map
    return {joint: bone for joint, bone in detected_map.items() if bone not in partial_map.values()} | partial_map


def validate_bone_map(rig: Rig, bone_map: BoneMap) -> None:
    """Raise `PiyingError` if `bone_map` names an unknown bone, lacks a required joint, or uses a bone twice."""
    if unknown_bones := [bone for bone in bone_map.values() if bone not in rig.bone_indices]:
        raise PiyingError(f"{rig.name} lacks bones that its bone map names: {', '.join(unknown_bones)}.")
    if missing_joints := [joint for joint in REQUIRED_JOINTS if joint not in bone_map]:
        raise PiyingError(
            f"{rig.name} cannot be mapped as a humanoid: no bone was found for {', '.join(missing_joints)}."
        )
    for bone in bone_map.values():
        if len(joints := [joint for joint in bone_map if bone_map[joint] == bone]) > 1:
            raise PiyingError(f"{rig.name} has the one bone {bone} mapped to {' and '.join(joints)}.")


def _get_candidate_masks(rig: Rig, parsed_names: list[ParsedBoneName]) -> list[Array]:
    """Masks [bones] of the bones that may be mapped, in order of preference. No mask includes a control bone."""
    is_body = np.array([not name.tokens & (CONTROL_TOKENS | PROXY_TOKENS) for name in parsed_names], bool)
    is_deforming = is_body & rig.is_deforming
    if is_deforming.sum() < len(REQUIRED_JOINTS):
        is_deforming = is_body
    is_driven = np.array([name in rig.driven_bone_names for name in rig.bone_names], bool)
    if not is_driven.any():
        return [is_deforming]
    # If only the driven bones deform the mesh, as MMD's D bones may, the bones that drive them are mapped.
    return [is_deforming & ~is_driven, is_body & ~is_driven, is_deforming]


def _has_both_sides(joint_bones: _JointBones, *joint_names: str) -> bool:
    return all(side + name in joint_bones for side in SIDES for name in joint_names)


class _BoneMapper:
    """Detects a bone map among the bones of `rig` that are in the mask `is_candidate` [bones]."""

    def __init__(self, rig: Rig, parsed_names: list[ParsedBoneName], is_candidate: Array) -> None:
        self._rig = rig
        self._parsed_names = parsed_names
        self._is_candidate = is_candidate

    def map_bones(self) -> BoneMap:
        joint_bones = self._find_limbs()
        joint_bones |= self._find_trunk(joint_bones)
        for side in SIDES:
            joint_bones |= self._find_clavicle(joint_bones, side)
            if side + "Hand" in joint_bones:
                joint_bones |= self._find_fingers(joint_bones[side + "Hand"], side)
        return {joint: self._rig.bone_names[joint_bones[joint]] for joint in MAPPABLE_JOINTS if joint in joint_bones}

    def _find_by_keywords(self, keywords: tuple[str, ...], side: str = "") -> list[int]:
        """The candidate bones on `side` that have one of `keywords`, sorted by keyword and then by index."""
        bones = [
            bone
            for bone, name in enumerate(self._parsed_names)
            if name.keyword in keywords and name.side == side and self._is_candidate[bone]
        ]
        return sorted(bones, key=lambda bone: keywords.index(self._parsed_names[bone].keyword))

    def _measure_distance(self, bone: int, position: Array) -> Array:
        return compute_norms(self._rig.heads[bone] - position)

    def _compute_midpoint(self, joint_bones: _JointBones, joint_name: str) -> Array:
        return self._rig.heads[[joint_bones[side + joint_name] for side in SIDES]].mean(axis=0)

    def _find_branch_bone(self, joint_bones: _JointBones, joint_name: str) -> int:
        """The lowest common ancestor of the left and right bones of `joint_name`, or -1."""
        return self._rig.find_common_ancestor(*(joint_bones.get(side + joint_name, -1) for side in SIDES))

    def _find_limbs(self) -> _JointBones:
        """The limbs by name. A pair of limbs with an unnamed joint is replaced by the pair from topology."""
        joint_bones: _JointBones = {}
        for side, limb in product(SIDES, (LEG_JOINTS, ARM_JOINTS)):
            for joint, bones in self._rank_limb_bones(side, limb).items():
                if unused_bones := [bone for bone in bones if bone not in joint_bones.values()]:
                    joint_bones[side + joint] = unused_bones[0]
        incomplete_limbs = [limb for limb in (LEG_JOINTS, ARM_JOINTS) if not _has_both_sides(joint_bones, *limb)]
        topology_bones = find_limbs_by_topology(self._rig, self._is_candidate) if incomplete_limbs else {}
        for limb in incomplete_limbs:
            if "Left" + limb[0] in topology_bones:
                optional_joint = "ToeBase" if limb is LEG_JOINTS else "Shoulder"
                joints = [side + joint for side in SIDES for joint in (*limb, optional_joint)]
                joint_bones = {joint: bone for joint, bone in joint_bones.items() if joint not in joints}
                joint_bones |= {joint: topology_bones[joint] for joint in joints if joint in topology_bones}
        return joint_bones

    def _rank_limb_bones(self, side: str, limb: tuple[str, str, str]) -> dict[str, list[int]]:
        """For each joint of `limb`, the bones with its keywords, best first. Helpers outside its chain rank last."""
        rig, parsed_names = self._rig, self._parsed_names
        upper_joint, lower_joint, end_joint = limb
        matches = {joint: self._find_by_keywords(keywords, side) for joint, keywords in LIMB_KEYWORDS.items()}
        matches[upper_joint] = [bone for bone in matches[upper_joint] if not self._is_link_bone(bone)]
        end_bones = self._rank_end_bones(matches[end_joint], set(matches[lower_joint]))
        chain = rig.get_ancestor_chain(end_bones[0]) if end_bones else []
        if any(parsed_names[bone].keyword != "leg" and bone in chain for bone in matches["Leg"]):
            # Above a "knee", the thigh is the "leg", and a "hip" is a part of the pelvis.
            matches["UpLeg"].sort(key=lambda bone: parsed_names[bone].keyword == "hip")
        rankings = {end_joint: end_bones}
        for joint in (upper_joint, lower_joint):
            rankings[joint] = sorted(matches[joint], key=lambda bone: bone not in chain)
        if end_joint == "Hand":
            rankings["Shoulder"] = [bone for bone in matches["Shoulder"] if bone in chain or len(chain) < len(limb)]
        elif end_bones:
            foot_bone = end_bones[0]
            toe_bones = [  # excludes a duplicate of the foot bone
                bone
                for bone in matches["ToeBase"]
                if self._measure_distance(bone, rig.heads[foot_bone]) > POSITION_EPSILON_M
            ]
            rankings["ToeBase"] = sorted(toe_bones, key=lambda bone: foot_bone not in rig.get_ancestor_chain(bone))
        return rankings

    def _rank_end_bones(self, end_bones: list[int], lower_bones: set[int]) -> list[int]:
        """Rank the `end_bones` that match a hand or foot, preferring the descendants of `lower_bones`."""
        rig = self._rig
        attached_bones = [bone for bone in end_bones if not lower_bones.isdisjoint(rig.get_ancestor_chain(bone))]
        bones = attached_bones or end_bones
        # A "wrist" is the joint only if it is an ancestor of the "hand".
        ancestors = [bone for bone in bones if all(bone in rig.get_ancestor_chain(other_bone) for other_bone in bones)]
        return ancestors or sorted(
            bones, key=lambda bone: (-len(rig.get_descendants(bone)), len(self._parsed_names[bone].tokens))
        )

    def _is_link_bone(self, bone: int) -> bool:
        """Whether `bone` starts at the same position as the other side's bone of that name, as CMU's LHipJoint does."""
        heads, name = self._rig.heads, self._parsed_names[bone]
        tolerance = COINCIDENCE_TOLERANCE * np.ptp(heads, axis=0).max()
        return any(
            other_name.keyword == name.keyword
            and other_name.side not in ("", name.side)
            and self._measure_distance(other_bone, heads[bone]) <= tolerance
            for other_bone, other_name in enumerate(self._parsed_names)
        )

    def _find_trunk(self, limb_bones: _JointBones) -> _JointBones:
        """The root, hips, spine, neck and head. For these the hierarchy is more reliable than the names."""
        chest_bone = self._find_branch_bone(limb_bones, "Arm")
        rigify_head_bones = [
            bone
            for bone, name in enumerate(self._rig.bone_names)
            if self._is_candidate[bone] and name.endswith(_RIGIFY_HEAD_SUFFIX)
        ]
        rankings = {
            "Hips": self._rank_hips_bones(limb_bones),
            "Head": self._find_by_keywords(("head",))
            or rigify_head_bones
            or self._rank_head_bones_by_topology(limb_bones, chest_bone),
        }
        joint_bones = {joint: bones[0] for joint, bones in rankings.items() if bones}
        if len(joint_bones) < len(rankings):
            return joint_bones
        hips_bone, head_bone = joint_bones["Hips"], joint_bones["Head"]
        spine_bones = self._find_spine(hips_bone, chest_bone, head_bone, bool(rigify_head_bones))
        return joint_bones | spine_bones | self._find_root(limb_bones, hips_bone)

    def _is_closer_to_feet(self, limb_bones: _JointBones, bone: int) -> bool:
        """Whether `bone` is closer to the ankles than to the hip joints. False unless both legs are mapped."""
        if not _has_both_sides(limb_bones, *LEG_JOINTS):
            return False
        ankle_distance = self._measure_distance(bone, self._compute_midpoint(limb_bones, "Foot"))
        return bool(ankle_distance < self._measure_distance(bone, self._compute_midpoint(limb_bones, "UpLeg")))

    def _rank_hips_bones(self, limb_bones: _JointBones) -> list[int]:
        pelvis_bone = self._find_branch_bone(limb_bones, "UpLeg")
        named_bones = self._find_by_keywords(HIPS_KEYWORDS)
        named_ancestors = [bone for bone in self._rig.get_ancestor_chain(pelvis_bone)[::-1] if bone in named_bones]
        is_pelvis_valid = pelvis_bone >= 0 and not self._is_closer_to_feet(limb_bones, pelvis_bone)
        topology_bones = [pelvis_bone] if is_pelvis_valid else []
        return [*named_ancestors, *topology_bones, *named_bones, *self._find_by_keywords(SPINE_KEYWORDS)]

    def _rank_head_bones_by_topology(self, limb_bones: _JointBones, chest_bone: int) -> list[int]:
        """On the chain from `chest_bone` to the highest bone: the bones that branch, or else the longest one."""
        if chest_bone < 0 or not _has_both_sides(limb_bones, "UpLeg"):
            return []
        rig = self._rig
        shoulder_center = self._compute_midpoint(limb_bones, "Arm")
        up = shoulder_center - self._compute_midpoint(limb_bones, "UpLeg")
        arm_bones = {
            bone for bone in rig.include_ancestors(limb_bones[side + "Arm"] for side in SIDES) if bone > chest_bone
        }
        upper_bones = [
            bone
            for bone in rig.get_descendants(chest_bone)
            if self._is_candidate[bone] and arm_bones.isdisjoint(rig.get_ancestor_chain(bone))
        ]
        if not upper_bones:
            return []
        top_bone = max(upper_bones, key=lambda bone: (rig.heads[bone] - shoulder_center) @ up)
        chain = [bone for bone in rig.get_ancestor_chain(top_bone) if bone in upper_bones]
        if branch_bones := [bone for bone in chain if len(rig.children[bone]) > 1]:
            return branch_bones
        bone_lengths = compute_norms(np.diff([*rig.heads[chain], rig.tails[top_bone]], axis=0))
        bone_lengths[-1] *= LEAF_LENGTH_WEIGHT
        return [chain[1 + int(bone_lengths[1:].argmax())]] if len(chain) > 1 else chain

    def _find_spine(self, hips_bone: int, chest_bone: int, head_bone: int, has_rigify_names: bool) -> _JointBones:
        """The neck and up to three spine joints, among the bones between `hips_bone` and `head_bone`."""
        hips_chain = self._rig.get_ancestor_chain(hips_bone)
        head_ancestors = self._rig.get_ancestor_chain(head_bone)[:-1]
        chain = [bone for bone in head_ancestors if self._is_candidate[bone] and bone not in hips_chain]
        neck_bones = [bone for bone in chain if "neck" in self._parsed_names[bone].tokens]
        if not neck_bones and chest_bone in chain:
            neck_bones = chain[chain.index(chest_bone) + 1 :]
        elif not neck_bones and has_rigify_names:
            neck_bones = chain[-2:]
        joint_bones = {"Neck": neck_bones[0]} if neck_bones else {}
        spine_bones = chain[: chain.index(neck_bones[0])] if neck_bones else chain
        if spine_bones:
            joint_bones["Spine2"] = spine_bones[-1]
        if len(spine_bones) > 1:
            joint_bones["Spine"] = spine_bones[0]
        if len(spine_bones) > 2:
            joint_bones["Spine1"] = spine_bones[len(spine_bones) // 2]
        return joint_bones

    def _find_root(self, limb_bones: _JointBones, hips_bone: int) -> _JointBones:
        """An ancestor of `hips_bone` near the floor or at the origin, preferably one named "root"."""
        root_bones = [
            bone
            for bone in self._rig.get_ancestor_chain(hips_bone)[:-1]
            if self._is_closer_to_feet(limb_bones, bone)
            or self._measure_distance(bone, self._rig.origin) < POSITION_EPSILON_M
        ]
        root_bones.sort(key=lambda bone: self._parsed_names[bone].keyword != "root")
        return {ROOT_JOINT: root_bones[0]} if root_bones else {}

    def _find_clavicle(self, joint_bones: _JointBones, side: str) -> _JointBones:
        """The first bone between the chest and the arm on `side`, unless that side's clavicle is already mapped."""
        if side + "Shoulder" in joint_bones or not _has_both_sides(joint_bones, "Arm"):
            return {}
        chest_bone = self._find_branch_bone(joint_bones, "Arm")
        arm_ancestors = self._rig.get_ancestor_chain(joint_bones[side + "Arm"])[:-1]
        bones = [bone for bone in arm_ancestors if bone > chest_bone and self._is_candidate[bone]]
        return {side + "Shoulder": bones[0]} if bones and bones[0] not in joint_bones.values() else {}

    def _find_fingers(self, hand_bone: int, side: str) -> _JointBones:
        """The finger bones below `hand_bone`. A bone that matches several fingers is omitted."""
        rig, parsed_names = self._rig, self._parsed_names
        descendants = [bone for bone in sorted(rig.get_descendants(hand_bone)) if self._is_candidate[bone]]
        chains = {
            finger: [bone for bone in descendants if parsed_names[bone].tokens & keywords]
            for finger, keywords in FINGER_KEYWORDS.items()
        }
        if not any(chains.values()):
            chains = find_fingers_by_topology(rig, hand_bone, self._is_candidate)
        joint_bones = {}
        for finger, chain in chains.items():
            has_metacarpal = False
            if finger != "Thumb" and len(chain) > FINGER_BONE_COUNT:
                wrist_distance, first_bone_length = compute_norms(np.diff(rig.heads[[hand_bone, *chain[:2]]], axis=0))
                has_metacarpal = wrist_distance < first_bone_length
            phalanges = [bone for bone in chain[int(has_metacarpal) :] if not parsed_names[bone].tokens & END_TOKENS]
            for number, bone in enumerate(phalanges[:FINGER_BONE_COUNT], 1):
                joint_bones[f"{side}Hand{finger}{number}"] = bone
        return {joint: bone for joint, bone in joint_bones.items() if list(joint_bones.values()).count(bone) == 1}

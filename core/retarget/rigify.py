"""Generated Rigify rigs: extract the metarig's hierarchy, and compute the controls that animate it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import normalize_vectors
from ..motion.humanoid.binding import Binding
from ..motion.humanoid.geometry import aim_rotation
from ..motion.humanoid.mapping import BoneMap
from ..motion.humanoid.rig import Rig
from ..motion.humanoid.trajectory import BoneTrajectories, BoneTrajectory
from ..motion.skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair
from .channels import SCALE, Channels
from .ik_stretch import compute_solver_scales
from .limbs import compute_pole_trajectory, get_limbs

ORIGINAL_PREFIX = "ORG-"
DEFORM_PREFIX = "DEF-"
MECHANISM_PREFIX = "MCH-"
ROOT_BONE_NAME = "root"
# Keyframed once in every action. The limbs use FK; the IK controls and poles are parented to the root and match them.
SWITCH_VALUES = {
    "IK_FK": 1.0,
    "pole_vector": 1.0,
    "IK_parent": 1.0,
    "pole_parent": 1.0,
    "torso_parent": 1.0,
    "FK_limb_follow": 0.0,
    "neck_follow": 1.0,
    "head_follow": 1.0,
}
_SIDE_AND_NUMBER_PATTERN = re.compile(r"([._-][LlRr])?(\.\d+)?$")
_BODY_CONTROL_PATTERN = re.compile(r"tweak|_ik\b|^hips$|^chest$|^torso_pivot$|_ik_pivot")


def is_rigify(bone_names: Sequence[str]) -> bool:
    return ROOT_BONE_NAME in bone_names and all(
        any(name.startswith(prefix) for name in bone_names)
        for prefix in (ORIGINAL_PREFIX, DEFORM_PREFIX, MECHANISM_PREFIX)
    )


def extract_inner_rig(rig: Rig, prefix: str) -> Rig:
    """The root and the bones with `prefix`, `ORIGINAL_PREFIX` or `DEFORM_PREFIX`, in the metarig's hierarchy."""
    root_bone = rig.bone_indices[ROOT_BONE_NAME]

    def find_corresponding_bone(bone: int, target_prefix: str) -> int | None:
        name = rig.bone_names[bone]
        if not name.startswith((ORIGINAL_PREFIX, DEFORM_PREFIX)):
            return None
        return rig.bone_indices.get(target_prefix + name[len(target_prefix) :])

    def find_parent(bone: int) -> int:
        ancestors = rig.get_ancestor_chain(bone)[::-1]
        # The spine's original bones are parented to controls, but its deform bones to each other.
        if (deform_bone := find_corresponding_bone(bone, DEFORM_PREFIX)) is not None:
            deform_parent = rig.parents[deform_bone]
            if find_corresponding_bone(deform_parent, DEFORM_PREFIX) == deform_parent:
                ancestors.insert(0, deform_parent)
        candidates = (find_corresponding_bone(ancestor, prefix) for ancestor in ancestors)
        return next((candidate for candidate in candidates if candidate not in (None, bone)), root_bone)

    parents = {bone: find_parent(bone) for bone, name in enumerate(rig.bone_names) if name.startswith(prefix)}
    inner_rig = rig.reparent_bones({root_bone: -1} | parents)
    return replace(inner_rig, is_deforming=np.array(inner_rig.bone_names) != ROOT_BONE_NAME)


def convert_to_inner_bone_map(inner_rig: Rig, bone_map: BoneMap) -> BoneMap:
    """Replace the deform bones and FK controls in `bone_map` with the original bones of `inner_rig`."""
    inner_map = {}
    for joint, name in bone_map.items():
        original_name = ORIGINAL_PREFIX + name.removeprefix(DEFORM_PREFIX).replace("_fk", "")
        inner_map[joint] = original_name if original_name in inner_rig.bone_indices else name
    return inner_map


def find_constraint_parents(rig: Rig, binding: Binding) -> dict[int, int]:
    """For the original and deform bones of the shoulders and limbs, the FK control that each is constrained to.

    Other controls are children of these bones: an arm's of the original shoulder, the fingers' of the deform hand.
    """
    parents = {}
    for bone in (bone for joint, bone in binding.joint_bones.items() if JOINT["Head"] < joint < BODY_JOINT_COUNT):
        name = binding.rig.bone_names[bone].removeprefix(ORIGINAL_PREFIX)
        control = rig.bone_indices.get(_derive_control_name(name, "_fk"), rig.bone_indices.get(name))
        for prefix in (ORIGINAL_PREFIX, DEFORM_PREFIX):
            owner_bone = rig.bone_indices.get(prefix + name)
            if control is not None and owner_bone is not None and owner_bone not in rig.get_ancestor_chain(control):
                parents[owner_bone] = control
    return parents


def compute_control_trajectories(rig: Rig, binding: Binding, inner_trajectories: BoneTrajectories) -> BoneTrajectories:
    """The trajectories of the controls of the full `rig` that reproduce `inner_trajectories` on `binding.rig`."""
    inner_rig = binding.rig
    controls: BoneTrajectories = {}

    def attach_control(inner_bone: int, *control_names: str) -> int | None:
        """Attach the first existing control of `control_names` rigidly to `inner_bone`, and return its index."""
        control = next((rig.bone_indices[name] for name in control_names if name in rig.bone_indices), None)
        if control is not None:
            offset = rig.heads[control] - inner_rig.heads[inner_bone]
            controls[control] = inner_trajectories[inner_bone].apply_offset(offset)
        return control

    neck_bone, head_bone = binding.joint_bones.get(JOINT["Neck"]), binding.joint_bones[JOINT["Head"]]
    torso_control = rig.bone_indices.get("torso")
    neck_and_head_bones = (
        {head_bone} if neck_bone is None else {head_bone, neck_bone, *inner_rig.get_descendants(neck_bone)}
    )
    for bone in sorted(inner_trajectories.keys() - neck_and_head_bones):
        name = inner_rig.bone_names[bone].removeprefix(ORIGINAL_PREFIX)
        control = attach_control(bone, _derive_control_name(name, "_fk"), name, "tweak_" + name)
        # The torso control is the spine's pivot, so it follows the first bone whose control is its grandchild.
        is_next_to_pivot = control is not None and torso_control in rig.get_ancestor_chain(control)[-3:-2]
        if is_next_to_pivot and torso_control not in controls:
            attach_control(bone, "torso")
    if torso_control not in controls:
        attach_control(binding.joint_bones[0], "torso")

    head_control = attach_control(head_bone, "head")
    neck_control = None if neck_bone is None else attach_control(neck_bone, "neck")
    if neck_bone is not None and neck_control is not None and head_control is not None:
        # One control spans all the neck's bones, so it is aimed along their chord.
        rest_chord = inner_rig.heads[head_bone] - inner_rig.heads[neck_bone]
        chords = inner_trajectories[head_bone].positions - inner_trajectories[neck_bone].positions
        neck = controls[neck_control]
        neck = controls[neck_control] = BoneTrajectory(neck.positions, aim_rotation(neck.rotations, rest_chord, chords))
        head_positions = neck.apply_offset(rig.heads[head_control] - rig.heads[neck_control]).positions
        controls[head_control] = BoneTrajectory(head_positions, controls[head_control].rotations)

    for limb in get_limbs(binding):
        attach_control(limb.end_bone, _derive_control_name(inner_rig.bone_names[limb.end_bone], "_ik"))
        pole_name = _derive_control_name(inner_rig.bone_names[limb.upper_bone], "_ik_target")
        if (pole := rig.bone_indices.get(pole_name)) is not None:
            controls[pole] = compute_pole_trajectory(binding, inner_trajectories, limb, rig.heads[pole])
    for toe_bone in (binding.joint_bones[joint] for joint in get_joint_pair("ToeBase") if joint in binding.joint_bones):
        attach_control(toe_bone, _derive_control_name(inner_rig.bone_names[toe_bone], "_ik"))
    return controls


def compute_ik_scales(
    rig: Rig, binding: Binding, inner_trajectories: BoneTrajectories, ik_compliances: Mapping[str, float]
) -> Channels:
    """Scale channels for the upper IK controls, which cancel the squash that Blender's IK adds as a limb bends.

    `ik_compliances` has the `compliance` of `compute_solver_scales`, by the name of an IK chain's upper bone.
    """
    channels = {}
    for limb in get_limbs(binding):
        control_name = _derive_control_name(binding.rig.bone_names[limb.upper_bone], "_ik")
        if compliance := ik_compliances.get(control_name):
            bones = [limb.upper_bone, limb.lower_bone, limb.end_bone]
            bone_vectors = np.diff([inner_trajectories[bone].positions for bone in bones], axis=0)
            upper_directions, lower_directions = normalize_vectors(bone_vectors)
            bend_angles = np.arccos((upper_directions * lower_directions).sum(axis=1).clip(-1, 1))
            upper_vector, lower_vector = np.diff(binding.rig.heads[bones], axis=0)
            solver_scales = compute_solver_scales(upper_vector, lower_vector, bend_angles, compliance)
            channels[rig.bone_indices[control_name], SCALE] = np.outer(1 / solver_scales, np.ones(3))
    return channels


def find_controls_to_reset(rig: Rig, animated_controls: list[int]) -> list[int]:
    """The controls outside `animated_controls` that would deform the body if another action had left them posed."""
    names = {name for name in rig.bone_names if _BODY_CONTROL_PATTERN.search(name)}
    names |= {_derive_control_name(rig.bone_names[bone], "_master") for bone in animated_controls}
    bones = {rig.bone_indices[name] for name in names if name in rig.bone_indices}
    bones = bones.union(rig.include_ancestors(animated_controls)).difference(animated_controls)
    internal_prefixes = (ORIGINAL_PREFIX, DEFORM_PREFIX, MECHANISM_PREFIX, "VIS_")
    return sorted(bone for bone in bones if not rig.bone_names[bone].startswith(internal_prefixes))


def _derive_control_name(bone_name: str, suffix: str) -> str:
    """Name a control as Rigify does: "ORG-foot.L" and "_ik" give "foot_ik.L"."""
    base_name = bone_name.removeprefix(ORIGINAL_PREFIX)
    return _SIDE_AND_NUMBER_PATTERN.sub(lambda match: suffix + match[0], base_name, count=1)

"""Bone map detection and binding."""

from dataclasses import replace

import numpy as np
import pytest
from mmd_bones import NAMINGS, build_mmd_bones
from skeletons import CONVENTIONS, create_bones, create_rig

from piying.core.arrays import normalize_vectors
from piying.core.errors import PiyingError
from piying.core.motion import Skeleton
from piying.core.motion import quaternions as quat
from piying.core.motion.humanoid.binding import bind_rig
from piying.core.motion.humanoid.mapping import detect_bone_map


@pytest.mark.parametrize("convention", [*CONVENTIONS, "numbers"])
@pytest.mark.parametrize("has_extra_bones", [False, True])
def test_every_naming_convention_is_mapped(convention, has_extra_bones):
    bones, expected_map = create_bones(
        convention, arm_drop_deg=45, has_root=has_extra_bones, has_extra_bones=has_extra_bones
    )
    assert detect_bone_map(create_rig(bones)) == expected_map


@pytest.mark.parametrize("seed", range(20))
def test_topology_maps_unnamed_bones_in_any_proportions_and_orientation(seed):
    rng = np.random.default_rng(seed)
    has_root, has_extra_bones, has_fingers = rng.random(3) < 0.5
    bones, expected_map = create_bones(
        "numbers", rng.uniform(0.6, 1.4), rng.uniform(0, 80), has_root, has_extra_bones, has_fingers
    )
    tilt = quat.from_axis_angle((1, 0, 0), np.pi / 2 * (seed % 3 - 1))
    assert (
        detect_bone_map(create_rig(bones, quat.multiply(tilt, quat.from_axis_angle((0, 0, 1), rng.uniform(0, 6.3)))))
        == expected_map
    )


@pytest.mark.parametrize("prefix", ["R_", "Left Twix|", "control_ik_", "hero01_"])
def test_common_prefix_is_ignored(prefix):
    bones, expected_map = create_bones("unreal")
    rig = create_rig({prefix + name: (parent and prefix + parent, *ends) for name, (parent, *ends) in bones.items()})
    assert detect_bone_map(rig) == {joint: prefix + bone for joint, bone in expected_map.items()}


def test_helper_bones_with_joint_names_are_not_mapped():
    bones, expected_map = create_bones(has_root=True)
    helper_parents = {
        "Wrist": "ForeArm",
        "Knee": "UpLeg",
        "Ankle": "Leg",
        "Elbow": "Arm",
        "Hip": "UpLeg",
        "WeaponHand": "",
    }
    for side in ("Left", "Right"):
        for keyword, joint in helper_parents.items():
            parent = expected_map.get(side + joint, "Origin")
            bones[f"mixamorig1:{side}{keyword}"] = (parent, bones[parent][2], bones[parent][2] + 0.05)
    assert detect_bone_map(create_rig(bones)) == expected_map


def test_cmu_bvh_skeleton_is_mapped():
    bones, expected_map = create_bones(has_fingers=False)
    names = {bone: joint for joint, bone in expected_map.items()}
    names |= {expected_map["Spine"]: "LowerBack", expected_map["Spine1"]: "Spine", expected_map["Spine2"]: "Spine1"}
    cmu_bones = {}
    for name, (parent, head, tail) in bones.items():
        parent = names.get(parent)
        if link := {"LeftUpLeg": "LHipJoint", "RightUpLeg": "RHipJoint", "Head": "Neck1"}.get(names[name]):
            cmu_bones[link], parent = (parent, cmu_bones[parent][1], head), link
        cmu_bones[names[name]] = (parent, head, tail)
    assert detect_bone_map(create_rig(cmu_bones)) == {joint: names[bone] for joint, bone in expected_map.items()}


@pytest.mark.parametrize("seed", range(5))
def test_any_rest_pose_in_any_orientation_gives_the_same_proportions(seed):
    rng = np.random.default_rng(seed)
    bones, expected_map = create_bones(arm_drop_deg=rng.uniform(0, 80))
    binding = bind_rig(create_rig(bones, normalize_vectors(rng.normal(size=4))), expected_map)
    assert binding.skeleton.rest == pytest.approx(Skeleton.create_standard(has_fingers=True).rest, abs=1e-6)


@pytest.mark.parametrize("convention", ["mixamo", "numbers"])
def test_error_names_the_missing_joints(convention):
    bones, expected_map = create_bones(convention, has_fingers=False)
    rig = create_rig(
        {
            name: bone
            for name, bone in bones.items()
            if name not in (expected_map["LeftForeArm"], expected_map["LeftHand"])
        }
    )
    with pytest.raises(PiyingError, match=r"Body cannot be mapped.*LeftForeArm, LeftHand"):
        bind_rig(rig, detect_bone_map(rig))


def test_bone_mapped_to_two_joints_is_rejected():
    bones, expected_map = create_bones()
    with pytest.raises(PiyingError, match="mapped to Neck and Head"):
        bind_rig(create_rig(bones), expected_map | {"Neck": expected_map["Head"]})


@pytest.mark.parametrize("naming", NAMINGS)
def test_mmd_models_map_to_their_fk_bones(naming):
    bones, expected_map, drivers = build_mmd_bones(naming)
    assert detect_bone_map(create_rig(bones)) == expected_map
    assert detect_bone_map(replace(create_rig(bones), driven_bone_names=frozenset(drivers))) == expected_map


@pytest.mark.parametrize("naming", NAMINGS)
def test_driver_bones_are_mapped_when_only_the_driven_bones_deform(naming):
    bones, expected_map, drivers = build_mmd_bones(naming)
    deforms = np.array([name not in drivers.values() for name in bones])
    assert (
        detect_bone_map(replace(create_rig(bones), is_deforming=deforms, driven_bone_names=frozenset(drivers)))
        == expected_map
    )


@pytest.mark.parametrize(
    ("link_name", "thigh_name", "shin_name"),
    [("{letter}HipJoint", "{side}Hip", "{side}Knee"), ("__UpLeg_{letter}", "UpLeg_{letter}", "LoLeg_{letter}")],
)
def test_link_bone_with_a_thigh_keyword_is_not_mapped(link_name, thigh_name, shin_name):
    bones, expected_map = create_bones(has_fingers=False)
    names, links = {name: name for name in bones}, {}
    for side in ("Left", "Right"):
        link, thigh, shin = (name.format(side=side, letter=side[0]) for name in (link_name, thigh_name, shin_name))
        names |= {expected_map[side + "UpLeg"]: thigh, expected_map[side + "Leg"]: shin}
        links[thigh] = link
    linked_bones = {}
    for name, (parent, head, tail) in bones.items():
        parent = names.get(parent)
        if link := links.get(names[name]):
            linked_bones[link], parent = (parent, linked_bones[parent][1], head), link
        linked_bones[names[name]] = (parent, head, tail)
    assert detect_bone_map(create_rig(linked_bones)) == {joint: names[bone] for joint, bone in expected_map.items()}

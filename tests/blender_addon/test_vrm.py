"""VRM humanoid tables and node constraints. Expected rotations follow the VRMC_node_constraint specification."""

import json
import struct

import bpy
import numpy as np
import pytest
from characters import (
    build_character,
    create_full_body_motion,
    evaluate_bone_matrices,
    evaluate_skin_vertices,
    import_game_file,
    measure_point_distance,
)
from scipy.spatial.transform import Rotation
from skeletons import create_bones

import piying
from piying.blender_addon.scene.character_file import load_character
from piying.blender_addon.scene.characters.armature import read_stored_bone_map
from piying.blender_addon.scene.export import export_character
from piying.blender_addon.scene.performance import perform
from piying.core.errors import PiyingError

BONES, BONE_MAP = create_bones("numbers")
HUMANOID_NAMES = {"Spine1": "chest", "Spine2": "upperChest"} | {
    side + joint: side.lower() + name
    for side in ("Left", "Right")
    for joint, name in {
        "Arm": "UpperArm",
        "ForeArm": "LowerArm",
        "UpLeg": "UpperLeg",
        "Leg": "LowerLeg",
        "ToeBase": "Toes",
        "HandThumb1": "ThumbMetacarpal",
        "HandThumb2": "ThumbProximal",
        "HandThumb3": "ThumbDistal",
        "HandPinky1": "LittleProximal",
    }.items()
}
TABLE_JOINTS = [joint for joint in BONE_MAP if not joint[-1].isdigit() or joint in HUMANOID_NAMES]
# By helper bone: its parent joint, the kind of constraint, its source joint, its axis and its weight.
CONSTRAINTS = {
    "Sleeve": ("LeftShoulder", "aim", "LeftForeArm", "PositiveX", 1),
    "Skirt": ("Hips", "aim", "RightLeg", "NegativeZ", 0.6),
    "Cuff": ("LeftForeArm", "roll", "LeftHand", "Y", 0.5),
    "Pad": ("RightShoulder", "roll", "RightArm", "X", 1),
    "Copy": ("Spine2", "rotation", "LeftArm", None, 0.7),
}


def write_vrm(path, version, constraints=CONSTRAINTS):
    """Write a character with numeric bone names and random bone axes. Returns its glTF document."""
    bones = dict(BONES)
    for index, (name, (parent, *_)) in enumerate(constraints.items()):
        head = BONES[BONE_MAP[parent]][2] + (0, 0.01 * index, 0)
        bones[name] = (BONE_MAP[parent], head, head + (0.05, 0.02, -0.03))
    build_character(bones)
    bpy.ops.export_scene.gltf(filepath=str(path.with_suffix(".glb")))
    content = path.with_suffix(".glb").read_bytes()
    json_size = struct.unpack_from("<I", content, 12)[0]
    document = json.loads(content[20 : 20 + json_size])
    indices = {node["name"]: index for index, node in enumerate(document["nodes"])}
    table = {
        HUMANOID_NAMES.get(joint, joint[0].lower() + joint[1:]): indices[BONE_MAP[joint]] for joint in TABLE_JOINTS
    }
    if version == 0:
        version_0_thumb_names = {"ThumbMetacarpal": "ThumbProximal", "ThumbProximal": "ThumbIntermediate"}
        version_0_names = {
            side + new: side + old for new, old in version_0_thumb_names.items() for side in ("left", "right")
        }
        rows = [{"bone": version_0_names.get(name, name), "node": index} for name, index in table.items()]
        document["extensions"] = {"VRM": {"humanoid": {"humanBones": rows}}}
        for node in document["nodes"]:
            node["name"] = "Node"
    else:
        rows = {name: {"node": index} for name, index in table.items()}
        document["extensions"] = {"VRMC_vrm": {"specVersion": "1.0", "humanoid": {"humanBones": rows}}}
        for name, (_, kind, source, axis, weight) in constraints.items():
            definition = {"source": indices[BONE_MAP[source]], "weight": weight}
            if axis:
                definition[f"{kind}Axis"] = axis
            extension = {"constraint": {kind: definition}}
            document["nodes"][indices[name]]["extensions"] = {"VRMC_node_constraint": extension}
    chunk = json.dumps(document).encode()
    chunk += b" " * (-len(chunk) % 4)
    header = struct.pack("<4sIII4s", b"glTF", 2, len(content) - json_size + len(chunk), len(chunk), b"JSON")
    path.write_bytes(header + chunk + content[20 + json_size :])
    bpy.ops.wm.read_homefile(use_empty=True)
    return document


@pytest.mark.parametrize("version", [0, 1])
def test_bone_map_comes_from_the_humanoid_table(context, tmp_path, version):
    write_vrm(tmp_path / "hero.vrm", version)
    armature = load_character(tmp_path / "hero.vrm")
    heads = {joint: armature.data.bones[name].head_local for joint, name in read_stored_bone_map(armature).items()}
    assert sorted(heads) == sorted(TABLE_JOINTS)
    expected = [BONES[BONE_MAP[joint]][1] for joint in heads]
    assert np.array(list(heads.values())) == pytest.approx(np.array(expected), abs=1e-4)
    assert not [key for bone in (*armature.pose.bones, *armature.data.bones) for key in bone.keys()]  # noqa: SIM118


def compute_shortest_rotation(from_vector, to_vector):
    return Rotation.align_vectors([to_vector], [from_vector])[0]


def test_node_constraints_evaluate_without_the_add_on_and_are_exported(context, tmp_path):
    document = write_vrm(tmp_path / "hero.vrm", 1)
    rest_rotations = {
        node["name"]: Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))) for node in document["nodes"]
    }
    perform(context, create_full_body_motion(), "Walk", load_character(tmp_path / "hero.vrm"))
    export_character(context, context.object, tmp_path / "walk.glb")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "walk.blend"))
    piying.unregister()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "walk.blend"), use_scripts=False)
    armature, frame = context.object, 8
    bone_names = armature.data.bones.keys()
    matrices = dict(zip(bone_names, evaluate_bone_matrices(armature, bone_names, [frame])[0], strict=True))
    world_rotations = {name: Rotation.from_matrix(matrix[:3, :3]) for name, matrix in matrices.items()}
    for name, (parent_joint, kind, source_joint, axis_name, weight) in CONSTRAINTS.items():
        source = BONE_MAP[source_joint]
        unconstrained = world_rotations[BONE_MAP[parent_joint]] * rest_rotations[name]
        delta = (world_rotations[BONES[source][0]] * rest_rotations[source]).inv() * world_rotations[source]
        axis = axis_name and np.eye(3)["XYZ".index(axis_name[-1])] * (-1 if "Negative" in axis_name else 1)
        if kind == "aim":
            source_offset = (matrices[source] - matrices[name])[:3, 3]
            delta = compute_shortest_rotation(axis, unconstrained.inv().apply(source_offset))
        elif kind == "roll":
            to_owner_axes = rest_rotations[name].inv() * rest_rotations[source]
            delta = to_owner_axes * delta * to_owner_axes.inv()
            delta = compute_shortest_rotation(axis, delta.apply(axis)).inv() * delta
        assert np.degrees(delta.magnitude()) > 5, name
        assert np.degrees(((unconstrained * delta**weight).inv() * world_rotations[name]).magnitude()) < 0.1, name
    expected_skin = evaluate_skin_vertices(armature, frame)
    piying.register()
    imported_armature, first_frame = import_game_file(tmp_path / "walk.glb")
    assert (
        measure_point_distance(evaluate_skin_vertices(imported_armature, first_frame + frame - 1), expected_skin) < 1e-4
    )


def test_invalid_node_constraint_is_rejected(context, tmp_path):
    write_vrm(tmp_path / "hero.vrm", 1, {"Sleeve": ("LeftShoulder", "aim", "LeftForeArm", "Sideways", 1)})
    with pytest.raises(PiyingError, match=r"hero\.vrm cannot be read.*axis 'Sideways'"):
        load_character(tmp_path / "hero.vrm")
    assert not bpy.data.objects

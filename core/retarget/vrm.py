"""Read the humanoid table and the node constraints of a VRM 0.x or 1.0 file."""

import json
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import PiyingError
from ..motion.skeleton import FINGER_NAMES, SIDES

NODE_INDEX_KEY = "piying_node_index"  # in a node's `extras`, which Blender imports as a custom property
_GLB_HEADER = struct.Struct("<4sIII4s")  # magic, version, file size, size of the first chunk, its type
_LIMB_BONES = {
    "Shoulder": "Shoulder",
    "Arm": "UpperArm",
    "ForeArm": "LowerArm",
    "Hand": "Hand",
    "UpLeg": "UpperLeg",
    "Leg": "LowerLeg",
    "Foot": "Foot",
    "ToeBase": "Toes",
}
_SPINE_JOINTS_BY_COUNT = ((), ("Spine2",), ("Spine", "Spine2"), ("Spine", "Spine1", "Spine2"))
_AXES = {
    "aim": tuple(sign + axis for sign in ("Positive", "Negative") for axis in "XYZ"),
    "roll": ("X", "Y", "Z"),
    "rotation": ("",),
}


@dataclass(frozen=True)
class NodeConstraint:
    """One VRMC_node_constraint."""

    kind: str  # "aim", "roll" or "rotation"
    node_index: int
    source_index: int
    axis: str  # one of _AXES[kind], in the node's local axes
    weight: float


@dataclass(frozen=True)
class VrmRig:
    joint_nodes: dict[str, int]  # node index by joint name
    constraints: tuple[NodeConstraint, ...]


def read_vrm(path: Path) -> VrmRig | None:
    """None if `path` is not a binary glTF file with a VRM extension."""
    try:
        with path.open("rb") as file:
            document = _read_json_chunk(file)
        extensions = document.get("extensions", {})
        if "VRMC_vrm" in extensions:
            table = {name: bone["node"] for name, bone in extensions["VRMC_vrm"]["humanoid"]["humanBones"].items()}
        elif "VRM" in extensions:
            table = {bone.get("bone"): bone.get("node") for bone in extensions["VRM"]["humanoid"]["humanBones"]}
        else:
            return None
        return VrmRig(_map_joints(table, "VRMC_vrm" in extensions), _read_constraints(document["nodes"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise PiyingError(f"{path.name} cannot be read: its glTF or VRM data is invalid ({error}).") from error


def copy_with_node_indices(path: Path, output_path: Path) -> None:
    """Copy a binary glTF file, adding NODE_INDEX_KEY to each node, because node names need not be unique."""
    with path.open("rb") as file, output_path.open("wb") as output_file:
        document = _read_json_chunk(file)
        for index, node in enumerate(document["nodes"]):
            extras = node.get("extras")
            node["extras"] = (extras if isinstance(extras, dict) else {}) | {NODE_INDEX_KEY: index}
        chunk = json.dumps(document).encode()
        chunk += b" " * (-len(chunk) % 4)  # glTF chunks are aligned to 4 bytes
        file_size = _GLB_HEADER.size + len(chunk) + path.stat().st_size - file.tell()
        output_file.write(_GLB_HEADER.pack(b"glTF", 2, file_size, len(chunk), b"JSON") + chunk)
        shutil.copyfileobj(file, output_file)


def _read_json_chunk(file: BinaryIO) -> dict[str, Any]:
    """Empty if `file` does not start with a binary glTF header."""
    magic, _, _, chunk_size, chunk_type = _GLB_HEADER.unpack(file.read(_GLB_HEADER.size).ljust(_GLB_HEADER.size))
    return json.loads(file.read(chunk_size)) if (magic, chunk_type) == (b"glTF", b"JSON") else {}


def _map_joints(table: dict[str, Any], is_version_1: bool) -> dict[str, int]:
    """Convert `table`, which has node indices by VRM bone name, to node indices by joint name."""
    table = {name: index for name, index in table.items() if isinstance(index, int) and index >= 0}
    names = {"Hips": "hips", "Neck": "neck", "Head": "head"}
    spine = [name for name in ("spine", "chest", "upperChest") if name in table]
    names |= zip(_SPINE_JOINTS_BY_COUNT[len(spine)], spine, strict=True)
    for side in SIDES:
        names |= {side + joint: side.lower() + name for joint, name in _LIMB_BONES.items()}
        for finger in FINGER_NAMES:
            has_metacarpal = is_version_1 and finger == "Thumb"
            phalanges = (
                ("Metacarpal", "Proximal", "Distal") if has_metacarpal else ("Proximal", "Intermediate", "Distal")
            )
            for number, phalanx in enumerate(phalanges, 1):
                names[f"{side}Hand{finger}{number}"] = side.lower() + finger.replace("Pinky", "Little") + phalanx
    return {joint: table[name] for joint, name in names.items() if name in table}


def _read_constraints(nodes: list[dict[str, Any]]) -> tuple[NodeConstraint, ...]:
    constraints = []
    for index, node in enumerate(nodes):
        definitions = node.get("extensions", {}).get("VRMC_node_constraint", {}).get("constraint", {})
        for kind in _AXES.keys() & definitions.keys():
            definition = definitions[kind]
            source_index, axis = definition["source"], definition.get(f"{kind}Axis", "")
            if axis not in _AXES[kind] or source_index == index or source_index not in range(len(nodes)):
                raise ValueError(f"node {index}: source {source_index}, axis {axis!r}")
            constraints.append(NodeConstraint(kind, index, source_index, axis, float(definition.get("weight", 1))))
    return tuple(constraints)

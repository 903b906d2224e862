"""Read and write bone maps as JSON files."""

import json
from pathlib import Path

from ..errors import PiyingError
from ..files import check_input_file, write_atomically
from ..format_version import check_format_version
from ..motion.humanoid.mapping import MAPPABLE_JOINTS, BoneMap

FORMAT_VERSION = 1
MAX_FILE_SIZE_BYTES = 1_000_000


def save_preset(bone_map: BoneMap, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        text = json.dumps({"version": FORMAT_VERSION, "bones": bone_map}, indent=2, ensure_ascii=False)
        temporary_path.write_text(text + "\n", encoding="utf-8")


def load_preset(path: Path) -> BoneMap:
    """Joint names are matched without case or surrounding spaces. A null or empty bone name leaves a joint unmapped."""
    check_input_file(path, MAX_FILE_SIZE_BYTES)
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise PiyingError(f"{path.name} cannot be read as JSON: {error}.") from error
    bones = document.get("bones") if isinstance(document, dict) else None
    if not isinstance(bones, dict) or not all(isinstance(bone, str | None) for bone in bones.values()):
        raise PiyingError(f'{path.name} is not a bone map: it needs "bones", with a bone\'s name for each joint.')
    check_format_version(document.get("version"), FORMAT_VERSION, path.name)
    canonical_names = {joint.lower(): joint for joint in MAPPABLE_JOINTS}
    if unknown_joints := [joint for joint in bones if joint.strip().lower() not in canonical_names]:
        raise PiyingError(f"{path.name} names joints that Piying does not have: {', '.join(unknown_joints)}.")
    return {canonical_names[joint.strip().lower()]: bone for joint, bone in bones.items() if bone}

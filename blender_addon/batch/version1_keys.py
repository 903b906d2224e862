"""Recognizes the cache keys in a version 1 output database, so that its outputs stay up to date.

Version 1 hashed the `repr` of each command's parsed arguments. This module rebuilds those from requests.
"""

from collections.abc import Mapping
from math import inf
from pathlib import Path
from typing import Any

from ..conversion.option_binding import get_changed_settings, get_option_paths
from ..conversion.options import OPTIONS
from ..conversion.request_types import Request
from .cache_keys import COMMAND_NAMES, compute_digest, compute_file_signature

_MODEL_CHECKSUMS = [2520289542, 1006560769, 4221674344, 3145754609, 652914376, 528544061, 1498286271]
_Arguments = dict[str, Any]
_OUTPUT: _Arguments = {"output": Path(), "force": False}
_KEYING: _Arguments = _OUTPUT | {
    "fps": None,
    "character": None,
    "armature": None,
    "bone_map": None,
    "root_motion": "root",
}
_KEYING |= {"from_origin": False, "no_foot_planting": False, "tolerance": 0, "loop": False}
_LOG: _Arguments = _OUTPUT | {
    "person": "",
    "columns": "",
    "units": "",
    "time_unit": "",
    "rate": 0.0,
    "model": "default",
}
_LOG |= {"use_activity": False, "log_start": 0.0, "log_end": inf, "longest_gap": inf}
_VIDEO: _Arguments = {"video": Path(), "person": None, "preview": None, "start": 0.0, "end": None, "height": 1.75}
_VIDEO |= {"focal_length": None, "in_place": False, "smoothing": 1.0, "foot_lock": 1.0, "quality": "fast"}
_VIDEO |= {"model_folder": None, "sequence_fps": 24.0}
_GAIT: _Arguments = {
    "log": Path(),
    "labels": None,
    "in_place": False,
    "curve": None,
    "curve_name": None,
    "turn_back": False,
}
_GAIT |= {"left_pocket": False, "steps": False}
_PUPPET: _Arguments = {
    "input": Path(),
    "figure": None,
    "tradition": 0.25,
    "entry": "none",
    "exit": "none",
    "no_fit": False,
}
_PUPPET |= {"alongside": False, "sound": None, "fps": None, "size": 720, "action": None}
_DEFAULT_ARGUMENTS: dict[str, _Arguments] = {
    "retarget": {**_KEYING, "motion": Path(), "start": 0, "end": inf},
    "capture": {**_KEYING, **_VIDEO},
    "sensor": {**_KEYING, **_LOG, **_GAIT},
    "puppet": {**_LOG, **_PUPPET},
    "label": {**_LOG, "input": "."},
}
_PATH_OPTION_ORDER = ("character", "bone-map", "model-folder", "curve", "sound", "model", "figure")
# These defaults were the integer 0, but the float 0.0 if the option was given.
_EXPLICIT_ZERO_VARIANTS = ((), ("tolerance",), ("start",), ("tolerance", "start"))
# By command and source kind, the options that version 1 accepted but ignored: such an output must be converted again.
_IGNORED_OPTIONS = {
    ("label", "video"): {"start", "end", "person"},
    ("label", "bvh"): {"start", "end"},
    ("puppet", "bvh"): {"start", "end"},
}


def compute_version1_settings_keys(templates: Mapping[str, Request], kind: str) -> list[str]:
    """The keys that version 1 may have given the settings of `templates[kind]`: none, or one for each variant."""
    command = COMMAND_NAMES[type(templates[kind])]
    changed_option_names = get_changed_settings(templates[kind]).keys()
    if changed_option_names & {"source-bone-map", *_IGNORED_OPTIONS.get((command, kind), ())}:
        return []
    # All the source kinds of one command shared its arguments.
    siblings = [template for template in templates.values() if COMMAND_NAMES[type(template)] == command]
    settings = {name: value for template in siblings for name, value in get_changed_settings(template).items()}
    paths = {name: paths for template in siblings for name, paths in get_option_paths(template).items()}
    if "video" in templates and get_changed_settings(templates["video"]).get("person") is True:
        settings["person"] = "all"
    arguments = _create_arguments(command, settings)
    signatures = [compute_file_signature(path) for name in _PATH_OPTION_ORDER for path in paths.get(name, ())]
    keys = []
    for names in _EXPLICIT_ZERO_VARIANTS:
        variant = arguments | {name: float(arguments[name]) for name in names if name in arguments}
        keys.append(compute_digest((command, sorted(variant.items()), signatures, _MODEL_CHECKSUMS)))
    return keys


def _create_arguments(command: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    arguments = dict(_DEFAULT_ARGUMENTS[command])
    for name, value in settings.items():
        key = name.replace("-", "_")
        key = f"log_{key}" if f"log_{key}" in arguments else key
        if key in arguments:
            arguments[key] = _convert_value(command, name, value)
    return arguments


def _convert_value(command: str, option_name: str, value: Any) -> Any:
    """From the value of a request's field, which is not the default, to that of the parsed argument."""
    match option_name:
        case "quality":
            return "best"
        case "root-motion":
            return value.lower()
        case "figure":
            return list(value)
        case "person":
            return value if command == "capture" else str(value)
    return value if OPTIONS[option_name].parse else True

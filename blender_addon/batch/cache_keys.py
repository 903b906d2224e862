"""An output's cache key is a hash of all that it depends on. Changing any formula here makes outputs out of date."""

import hashlib
import json
import zlib
from pathlib import Path

from ...core.files import MODEL_DIRECTORY
from ..conversion.option_binding import get_changed_settings, get_option_paths
from ..conversion.request_types import (
    CaptureRequest,
    LabelRequest,
    PuppetRequest,
    Request,
    RetargetRequest,
    SensorRequest,
)

COMMAND_NAMES: dict[type, str] = {
    CaptureRequest: "capture",
    SensorRequest: "sensor",
    RetargetRequest: "retarget",
    PuppetRequest: "puppet",
    LabelRequest: "label",
}


def compute_digest(value: object) -> str:
    """`value` must consist of built-in types, whose `repr` is stable."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def compute_file_signature(path: Path) -> str:
    """Changes when the file does, or any file directly in the directory. "" for a missing or empty file."""
    if path.is_dir():
        files = [file for file in sorted(path.glob("[!.]*")) if file.is_file()]
        return compute_digest([(file.name, compute_file_signature(file)) for file in files])
    return f"{status.st_size} {status.st_mtime_ns}" if path.is_file() and (status := path.stat()).st_size else ""


def compute_model_checksums() -> list[int]:
    return [
        zlib.crc32(path.read_bytes()) for path in sorted(MODEL_DIRECTORY.glob("*")) if path.suffix in (".onnx", ".npz")
    ]


def serialize_settings(template: Request) -> str:
    """JSON by option name. Defaults are left out, so that a new option changes no existing key."""
    settings = {
        name: float(value) if type(value) is int else value for name, value in get_changed_settings(template).items()
    }
    return json.dumps({"command": COMMAND_NAMES[type(template)], "options": settings}, sort_keys=True, default=str)


def compute_settings_key(template: Request, model_checksums: list[int]) -> str:
    option_paths = sorted(get_option_paths(template).items())
    signatures = [compute_file_signature(path) for _, paths in option_paths for path in paths]
    return compute_digest((serialize_settings(template), signatures, model_checksums))


def compute_output_key(input_name: str, input_signature: str, output_name: str, settings_key: str) -> str:
    return compute_digest((input_name, input_signature, output_name, settings_key))


def compute_combined_key(output_name: str, keys_by_action: dict[str, str], settings_key: str) -> str:
    return compute_digest((output_name, list(keys_by_action.items()), settings_key))

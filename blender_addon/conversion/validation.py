"""The checks that all conversions share. They run before the slow work, and load no file."""

import importlib.util
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ...core.errors import PiyingError
from ...core.files import ProtectedInputs
from ...core.sensor.settings import LOG_SUFFIXES
from .option_binding import get_option_paths
from .request_types import MotionTarget, OutputRequest, PuppetRequest, Request

FRAME_RATE_RANGE = (1, 240)
BLENDER_OUTPUT_SUFFIXES = (".blend", ".fbx", ".glb")
# What is read from a directory: a recording's tables, a figure's manifest and textures, a model.
_READ_SUFFIXES = (*LOG_SUFFIXES, ".json", ".png", ".tflite")


def check_range(option_name: str, value: float | None, minimum: float, maximum: float) -> None:
    if value is not None and not minimum <= value <= maximum:
        raise PiyingError(f"--{option_name} must be from {minimum} to {maximum}, not {value:g}.")


def validate_target(target: MotionTarget) -> None:
    if not target.character_path and (target.armature_name or target.bone_map_path):
        raise PiyingError("--armature and --bone-map need --character.")
    check_range("fps", target.frame_rate, *FRAME_RATE_RANGE)


def expand_input_paths(paths: Iterable[Path]) -> Iterator[Path]:
    """`paths`, and the files that may be read from those that are directories."""
    for path in paths:
        yield path
        for directory, _, file_names in os.walk(path):
            yield from (Path(directory, name) for name in file_names if name.lower().endswith(_READ_SUFFIXES))


def get_protected_inputs(request: Request) -> ProtectedInputs:
    option_paths = [path for paths in get_option_paths(request).values() for path in paths]
    return ProtectedInputs(expand_input_paths([request.source.path, *option_paths]))


def check_output_path(path: Path, suffixes: Collection[str], overwrite: bool, inputs: ProtectedInputs) -> None:
    inputs.check_output(path)
    if path.suffix.lower() not in suffixes:
        raise PiyingError(f"{path.name} must end in {', '.join(suffixes)}.")
    try:
        real_path = Path(os.path.realpath(path))  # `missing/../name` exists once its directory has been created
        real_path.stat()
    except FileNotFoundError:
        return
    except OSError as error:
        raise PiyingError(f"{path} cannot be written: {error.strerror}.") from error
    if real_path.is_dir():
        raise PiyingError(f"{path.name} is a directory, not a file.")
    if not overwrite:
        raise PiyingError(f"{path} exists already: pass --force to replace it.")


def needs_blender(request: OutputRequest) -> bool:
    reads_blender_file = {"character", "curve"} & get_option_paths(request).keys()
    return bool(
        isinstance(request, PuppetRequest) or request.output_suffix in BLENDER_OUTPUT_SUFFIXES or reads_blender_file
    )


def check_blender_available(request: OutputRequest) -> None:
    if needs_blender(request) and not importlib.util.find_spec("bpy"):
        is_bvh = request.output_suffix == ".bvh"
        task = "Reading a character or a curve" if is_bvh else f"Writing {request.output_suffix}"
        raise PiyingError(f"{task} needs Blender: install piying[blender], or run `blender -b -c piying`.")

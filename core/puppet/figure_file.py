"""A figure on disk: a directory with figure.json and a PNG for each part. Coordinates are canvas pixels, y down."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import PiyingError
from ..files import check_input_file
from ..format_version import check_format_version
from .figure import OPTIONAL_PART_TYPES, SIDES, STANDARD_PART_PARENTS, Figure, Part, get_part_type
from .settings import BUILT_IN_FIGURES
from .textures import PartTexture, crop_texture, read_png

FORMAT_VERSION = 1
MANIFEST_NAME = "figure.json"
BUILT_IN_FIGURES_DIRECTORY = Path(__file__).with_name("figures")
PART_KEYS = ("name", "image", "offset", "pivot", "tip", "parent", "limits", "slide", "layer", "pose")
NECK_HEIGHT_M = 1.52  # every figure is scaled to this distance from sole to neck
DEFAULT_FLIP_DURATION_S = 0.3
MIN_FLIP_DURATION_S, MAX_FLIP_DURATION_S = 0.05, 3
MAX_PART_COUNT = 40
MAX_MANIFEST_SIZE_BYTES = 1_000_000
MAX_PIVOT_DISTANCE_M = 0.03  # outside the outline of either part that the pivot joins
MIN_PART_LENGTH_M = 0.01
MAX_SLIDE_M = 0.3
MAX_ROTATION_DEG = 180
MAX_NUMBER_MAGNITUDE = 1e6  # also rejects NaN and infinity
MAX_BONE_NAME_BYTES = 63  # Blender's limit
CONTROL_BONE_TYPES = ("root", "rod", "grip", "socket")
_STANDARD_NAMES_BY_LOWERCASE = {name.lower(): name for name in STANDARD_PART_PARENTS}

PartEntry = dict[str, Any]  # one element of the manifest's "parts"


def read_figure(source: str | Path) -> tuple[Figure, list[PartTexture]]:
    """Read a figure and a texture for each part. `source` is a built-in name, a directory, or a figure.json."""
    manifest_path = find_manifest_path(source)
    manifest, directory = read_manifest(manifest_path), manifest_path.parent
    try:
        parts, textures = _read_parts(_sort_entries(_normalize_entries(manifest["parts"])), directory)
        flip_duration_s = _read_flip_duration(manifest)
    except PiyingError as error:
        raise PiyingError(f"{directory.name}/{manifest_path.name}: {error}") from error
    figure = Figure(str(manifest.get("name", directory.name)), flip_duration_s, tuple(parts))
    # Put the lowest point of the feet's outlines at y = 0.
    offset = -1j * min(point.imag for side in SIDES for point in figure.get_foot(side).hull)
    figure = replace(figure, parts=tuple(_translate_part(part, offset) for part in parts))
    return figure, [replace(texture, top_left=texture.top_left + offset) for texture in textures]


def find_manifest_path(source: str | Path) -> Path:
    path = BUILT_IN_FIGURES_DIRECTORY / source if source in BUILT_IN_FIGURES else Path(source)
    if not path.exists():
        raise PiyingError(f"{source} is neither a figure's folder nor one of {', '.join(BUILT_IN_FIGURES)}.")
    return path / MANIFEST_NAME if path.is_dir() else path


def read_manifest(path: Path) -> dict[str, Any]:
    """Parse figure.json, and check its version and part count. The part entries are not validated."""
    check_input_file(path, MAX_MANIFEST_SIZE_BYTES)
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise PiyingError(f"{path.name} is not valid JSON: {error}.") from error
    if not isinstance(manifest, dict) or not isinstance(manifest.get("parts"), list):
        raise PiyingError(f'{path.name} has no list of "parts".')
    check_format_version(manifest.get("version"), FORMAT_VERSION, path.name)
    if len(manifest["parts"]) > MAX_PART_COUNT:
        raise PiyingError(f"{path.name} has {len(manifest['parts'])} parts, past the limit of {MAX_PART_COUNT}.")
    return manifest


def write_manifest(directory: Path, name: str, flip_duration_s: float, entries: list[PartEntry]) -> None:
    """Write one line for each part, which is easier to edit than indented JSON."""
    header = json.dumps({"version": FORMAT_VERSION, "name": name, "turn_seconds": flip_duration_s}).removesuffix("}")
    part_lines = ",\n".join(f"  {json.dumps(entry)}" for entry in entries)
    (directory / MANIFEST_NAME).write_text(f'{header}, "parts": [\n{part_lines}\n]}}\n')


def _read_flip_duration(manifest: dict[str, Any]) -> float:
    duration_s = manifest.get("turn_seconds", DEFAULT_FLIP_DURATION_S)
    if not isinstance(duration_s, int | float) or not MIN_FLIP_DURATION_S <= duration_s <= MAX_FLIP_DURATION_S:
        raise PiyingError(f"turn_seconds must be a number from {MIN_FLIP_DURATION_S} to {MAX_FLIP_DURATION_S}.")
    return duration_s


def _normalize_entries(raw_entries: list[Any]) -> dict[str, PartEntry]:
    """Index the entries by name, each with a normalized "name" and an explicit "parent"."""
    entries: dict[str, PartEntry] = {}
    for part_number, raw_entry in enumerate(raw_entries, 1):
        raw_name = raw_entry.get("name") if isinstance(raw_entry, dict) else None
        if not isinstance(raw_name, str) or not raw_name.strip():
            raise PiyingError(f'part number {part_number} has no "name".')
        name = _normalize_name(raw_name)
        parent_name = _normalize_name(raw_entry.get("parent", STANDARD_PART_PARENTS.get(name, "")))
        entry = {**raw_entry, "name": name, "parent": parent_name}
        if name in entries:
            raise _create_part_error(entry, "it is listed twice")
        _check_entry(entry)
        entries[name] = entry
    required_names = (name for name in STANDARD_PART_PARENTS if get_part_type(name) not in OPTIONAL_PART_TYPES)
    if missing_names := [name for name in required_names if name not in entries]:
        raise PiyingError(f"the figure has no {', '.join(missing_names)}.")
    return entries


def _normalize_name(raw_name: Any) -> str:
    """Standard part names are case-insensitive."""
    name = str(raw_name).strip()
    return _STANDARD_NAMES_BY_LOWERCASE.get(name.lower(), name)


def _check_entry(entry: PartEntry) -> None:
    name = entry["name"]
    if unknown_keys := sorted(set(entry) - set(PART_KEYS)):
        raise _create_part_error(entry, f'"{unknown_keys[0]}" is none of {", ".join(PART_KEYS)}')
    if name not in STANDARD_PART_PARENTS and not entry["parent"]:
        raise _create_part_error(entry, f'it needs a "parent", or one of the names {", ".join(STANDARD_PART_PARENTS)}')
    if entry["parent"] != STANDARD_PART_PARENTS.get(name, entry["parent"]):
        raise _create_part_error(entry, f"its parent must be {STANDARD_PART_PARENTS[name] or 'left out'}")
    if len(name.encode()) > MAX_BONE_NAME_BYTES or get_part_type(name) in CONTROL_BONE_TYPES:
        raise _create_part_error(entry, "its name is too long for a bone, or is that of a control")


def _sort_entries(entries: dict[str, PartEntry]) -> dict[str, PartEntry]:
    """Sort `entries` topologically, starting with the chest."""
    sorted_entries = {"chest": entries["chest"]}
    for _ in entries:
        sorted_entries |= {name: entry for name, entry in entries.items() if entry["parent"] in sorted_entries}
    for name, entry in entries.items():
        if name not in sorted_entries:
            raise _create_part_error(
                entry, f"its parent {entry['parent']} is missing, or is not a descendant of the chest"
            )
    return sorted_entries


def _compute_canvas_transform(entries: dict[str, PartEntry]) -> tuple[float, complex]:
    """The pixel size in metres, and the canvas point of the origin: below the waist, at the height of the soles."""
    foot_entries = [entries.get(f"shin.{side}") or entries[f"leg.{side}"] for side in SIDES]
    neck, waist = _read_point(entries["chest"], "pivot"), _read_point(entries["abdomen"], "pivot")
    for entry in foot_entries:
        if not _read_point(entry, "tip").imag < min(_read_point(entry, "pivot").imag, neck.imag - 1):
            raise _create_part_error(
                entry, "its tip, the sole, must be below its pivot and the neck (y counts down from the top)"
            )
    sole_y = min(_read_point(entry, "tip").imag for entry in foot_entries)
    return NECK_HEIGHT_M / (neck.imag - sole_y), complex(waist.real, sole_y)


def _read_parts(entries: dict[str, PartEntry], directory: Path) -> tuple[list[Part], list[PartTexture]]:
    pixel_size_m, origin = _compute_canvas_transform(entries)
    parts: list[Part] = []
    textures: list[PartTexture] = []
    for part_index, entry in enumerate(entries.values()):
        part, texture = _read_part(entry, list(entries), directory, pixel_size_m, origin)
        parts.append(part)
        textures.append(texture)
        for joined_index in {part_index, max(part.parent_index, 0)}:
            if textures[joined_index].compute_signed_distance(part.pivot) > MAX_PIVOT_DISTANCE_M:
                raise _create_part_error(entry, f"its pivot lies outside the image of {parts[joined_index].name}")
    return parts, textures


def _read_part(
    entry: PartEntry, part_names: list[str], directory: Path, pixel_size_m: float, origin: complex
) -> tuple[Part, PartTexture]:
    pivot, tip, top_left = ((_read_point(entry, key) - origin) * pixel_size_m for key in ("pivot", "tip", "offset"))
    if abs(tip - pivot) < MIN_PART_LENGTH_M:
        raise _create_part_error(entry, "its tip is on its pivot")
    image_path = directory / str(entry.get("image", f"{entry['name']}.png"))
    try:
        texture = crop_texture(image_path.stem, read_png(image_path), top_left, pixel_size_m)
    except PiyingError as error:
        raise _create_part_error(entry, str(error).rstrip(".")) from error
    limits_deg = _read_range(entry, "limits", MAX_ROTATION_DEG)
    slide_px = _read_range(entry, "slide", round(MAX_SLIDE_M / pixel_size_m))
    if slide_px and entry["name"] != "abdomen":
        raise _create_part_error(entry, "only the abdomen can slide")
    if limits_deg and not entry["parent"]:
        raise _create_part_error(entry, 'it rotates freely on its rod, so it cannot have "limits"')
    part = Part(
        name=entry["name"],
        parent_index=part_names.index(entry["parent"]) if entry["parent"] else -1,
        pivot=pivot,
        tip=tip,
        hull=texture.compute_convex_hull(),
        rotation_limits=limits_deg and (float(np.radians(limits_deg[0])), float(np.radians(limits_deg[1]))),
        slide_limits=(slide_px[0] * pixel_size_m, slide_px[1] * pixel_size_m) if slide_px else (0, 0),
        layer=_read_numbers(entry, "layer", 1, default=0)[0],
        default_rotation=float(np.radians(_read_numbers(entry, "pose", 1, default=0)[0])),
    )
    return part, texture


def _translate_part(part: Part, offset: complex) -> Part:
    hull = tuple(point + offset for point in part.hull)
    return replace(part, pivot=part.pivot + offset, tip=part.tip + offset, hull=hull)


def _read_point(entry: PartEntry, key: str) -> complex:
    """In pixels, with y up."""
    x, y = _read_numbers(entry, key, 2, default=[0, 0] if key == "offset" else None)
    return complex(x, -y)


def _read_range(entry: PartEntry, key: str, max_magnitude: float) -> tuple[float, float] | None:
    if key not in entry:
        return None
    minimum, maximum = _read_numbers(entry, key, 2)
    if not -max_magnitude <= minimum <= 0 <= maximum <= max_magnitude:
        raise _create_part_error(
            entry, f'"{key}" must be [from, to], on either side of 0 and within {max_magnitude} of it'
        )
    return minimum, maximum


def _read_numbers(entry: PartEntry, key: str, count: int, default: Any = None) -> list[float]:
    """`entry[key]` must be a scalar if `count` is 1, and otherwise a list of `count` numbers."""
    value = entry.get(key, default)
    numbers = [value] if count == 1 else value
    is_valid = (
        isinstance(numbers, list)
        and len(numbers) == count
        and all(type(number) in (int, float) and abs(number) < MAX_NUMBER_MAGNITUDE for number in numbers)
    )
    if not is_valid:
        raise _create_part_error(
            entry, f'"{key}" must be {"a number" if count == 1 else "two numbers, such as [10, 20]"}'
        )
    return numbers


def _create_part_error(entry: PartEntry, cause: str) -> PiyingError:
    return PiyingError(f"part {entry['name']}: {cause}.")

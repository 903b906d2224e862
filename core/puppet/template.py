"""Exporting a figure for an artist to paint over. Each part's image covers the whole canvas, like an exported layer."""

from pathlib import Path

import cv2
import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from ..files import write_atomically
from .figure import SIDES, get_part_type
from .figure_file import PartEntry, find_manifest_path, read_figure, read_manifest, write_manifest
from .textures import read_png, write_png

GUIDE_IMAGE_NAME = "guide.png"
KNEE_POSITION_FRACTION = 0.42  # of the leg's length, from the hip
KNEE_OVERLAP_FRACTION = 0.07  # of the leg's length: how far the thigh and the shin each extend past the knee
KNEE_ASPECT_RATIO = 2.2  # width over height of the elliptical overlap
KNEE_LIMITS_DEG = (-140, 5)
SHIN_LAYER_SCALE = 0.8  # of the leg's layer, so that the two are not coplanar
GUIDE_CONTRAST_DIVISOR = 3
GUIDE_MARKER_COLOR, GUIDE_TEXT_COLOR = (220, 0, 0, 255), (0, 0, 160, 255)


def write_template(source: str, output_directory: Path, knees: bool = False) -> None:
    """Write the built-in figure `source` to the new `output_directory`, with a guide image that marks the pivots.

    `knees` splits each leg into a thigh and a shin.
    """
    if output_directory.exists():
        raise PiyingError(f"{output_directory} exists already: name a new folder for the template.")
    figure, manifest_path = read_figure(source)[0], find_manifest_path(source)
    entries = {entry["name"]: entry for entry in read_manifest(manifest_path)["parts"]}
    images = {name: read_png(manifest_path.parent / entry.pop("image")) for name, entry in entries.items()}
    offsets = {name: entry.pop("offset")[::-1] for name, entry in entries.items()}  # row, column
    canvas_shape = np.max([np.add(offsets[name], image.shape[:2]) for name, image in images.items()], axis=0)
    for name, image in images.items():
        trailing_padding = canvas_shape - offsets[name] - image.shape[:2]
        images[name] = np.pad(image, [*zip(offsets[name], trailing_padding, strict=True), (0, 0)])
    for side in SIDES if knees else ():
        leg_name, shin_name = f"leg.{side}", f"shin.{side}"
        entries[shin_name], images[shin_name] = _split_leg(entries[leg_name], images[leg_name], shin_name)
    with write_atomically(output_directory) as temporary_directory:
        temporary_directory.mkdir()
        write_manifest(temporary_directory, output_directory.name, figure.flip_duration_s, list(entries.values()))
        write_png(temporary_directory / GUIDE_IMAGE_NAME, _draw_guide(entries, images))
        for name, image in images.items():
            write_png(temporary_directory / f"{name}.png", image)


def _split_leg(leg_entry: PartEntry, leg_image: Array, shin_name: str) -> tuple[PartEntry, Array]:
    """Shorten `leg_entry` and `leg_image` to the thigh, in place. Return the shin's entry and image."""
    hip_x, hip_y = leg_entry["pivot"]
    leg_length_px = leg_entry["tip"][1] - hip_y
    knee_y = round(hip_y + KNEE_POSITION_FRACTION * leg_length_px)
    overlap_px = KNEE_OVERLAP_FRACTION * leg_length_px
    rows, columns = np.indices(leg_image.shape[:2])
    normalized_y = (rows - knee_y) / overlap_px
    is_outside_overlap = np.hypot(normalized_y, (columns - hip_x) / (KNEE_ASPECT_RATIO * overlap_px)) > 1
    shin_image = leg_image.copy()
    shin_image[(normalized_y < 0) & is_outside_overlap] = 0
    leg_image[(normalized_y > 0) & is_outside_overlap] = 0
    shin_entry = {
        "name": shin_name,
        "pivot": [hip_x, knee_y],
        "tip": leg_entry["tip"],
        "limits": list(KNEE_LIMITS_DEG),
        "layer": leg_entry["layer"] * SHIN_LAYER_SCALE,
    }
    leg_entry["tip"] = [hip_x, knee_y]
    return shin_entry, shin_image


def _draw_guide(entries: dict[str, PartEntry], images: dict[str, Array]) -> Array:
    """A light gray composite of `images`, with a labelled cross at each pivot."""
    darkness = np.max([image[..., 3] // 255 * (255 - image[..., :3].min(axis=-1)) for image in images.values()], axis=0)
    guide_image = cv2.cvtColor(255 - darkness // GUIDE_CONTRAST_DIVISOR, cv2.COLOR_GRAY2RGBA)
    part_types_by_pivot: dict[tuple[int, int], list[str]] = {}
    for name, entry in entries.items():
        part_types_by_pivot.setdefault(tuple(entry["pivot"]), []).append(get_part_type(name))
    for (x, y), part_types in part_types_by_pivot.items():
        label = ", ".join(dict.fromkeys(part_types))
        cv2.drawMarker(guide_image, (x, y), GUIDE_MARKER_COLOR, cv2.MARKER_CROSS, markerSize=16, thickness=2)
        cv2.putText(guide_image, label, (x + 12, y + 5), cv2.FONT_HERSHEY_SIMPLEX, 0.55, GUIDE_TEXT_COLOR, thickness=1)
    return guide_image

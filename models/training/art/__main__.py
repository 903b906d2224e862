"""Regenerate the textures and manifests of the shipped figures: `python -m piying.models.training.art`."""

from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ....core.puppet.figure_file import BUILT_IN_FIGURES_DIRECTORY, write_manifest
from ....core.puppet.textures import write_png
from . import boxer, lady, warrior
from .border import draw_border
from .canvas import TEXTURE_PX_PER_CM, Canvas

Point = tuple[float, float]  # centimetres from the ground below the figure, Y up

TOP_LEFT_CM = (-100, 255)  # the origin of a manifest's pixel coordinates
NECK, WAIST, SHOULDER, ELBOW, WRIST = (0, 152), (0, 108), (1, 142), (1, 109), (1, 79)
ARM_POSES_DEG = {"R": (-52, 50, 25), "L": (62, 55, 35)}  # upper arm, forearm and hand


class PartDefinition(NamedTuple):
    name: str
    canvas: Canvas
    pivot: Point
    tip: Point
    manifest_fields: dict[str, Any]  # the other keys of the part in figure.json


def _define_parts(
    figure_module: ModuleType, hip_height_cm: float, leg_pose_deg: float, has_hands: bool = True, **abdomen_fields: Any
) -> list[PartDefinition]:
    """Draw the parts that all figures have. Without `has_hands`, each forearm's texture includes the hand."""
    abdomen_fields = {"layer": -1, "limits": [-50, 105], **abdomen_fields}
    parts = [
        PartDefinition("chest", figure_module.draw_chest(), NECK, WAIST, {"layer": 0}),
        PartDefinition("head", figure_module.draw_head(), NECK, (0, 183), {"layer": 1, "limits": [-35, 30]}),
        PartDefinition("abdomen", figure_module.draw_abdomen(), WAIST, (0, hip_height_cm), abdomen_fields),
    ]
    for side, layer_sign in (("R", 1), ("L", -1)):
        arm_parts = [
            PartDefinition("upper_arm", figure_module.draw_upper_arm(), SHOULDER, ELBOW, {}),
            PartDefinition("forearm", figure_module.draw_forearm(), ELBOW, WRIST if has_hands else (1, 72), {}),
        ]
        if has_hands:
            arm_parts.append(PartDefinition("hand", warrior.draw_hand(), WRIST, (1, 61), {"limits": [-60, 60]}))
        for index, part in enumerate(arm_parts):
            fields = {"layer": layer_sign * (4 + index), "pose": ARM_POSES_DEG[side][index], **part.manifest_fields}
            parts.append(part._replace(name=f"{part.name}.{side}", manifest_fields=fields))
        fields = {"layer": 3 * layer_sign, "limits": [-110, 125], "pose": -layer_sign * leg_pose_deg}
        parts.append(PartDefinition(f"leg.{side}", figure_module.draw_leg(), (1, hip_height_cm), (1, 0), fields))
    return parts


def _convert_to_pixels(x: float, y: float) -> list[int]:
    left, top = TOP_LEFT_CM
    return [round((x - left) * TEXTURE_PX_PER_CM), round((top - y) * TEXTURE_PX_PER_CM)]


def _write_figure(directory: Path, name: str, turn_duration_s: float, parts: list[PartDefinition]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    entries = []
    for part in parts:
        image_name = f"{part.name.partition('.')[0]}.png"
        write_png(directory / image_name, part.canvas.render_texture())
        entries.append(
            {
                "name": part.name,
                "image": image_name,
                "offset": _convert_to_pixels(part.pivot[0] + part.canvas.left, part.pivot[1] + part.canvas.top),
                "pivot": _convert_to_pixels(*part.pivot),
                "tip": _convert_to_pixels(*part.tip),
                **part.manifest_fields,
            }
        )
    write_manifest(directory, name, turn_duration_s, entries)


def write_figures(output_directory: Path) -> None:
    headdress_fields = {"layer": 2, "limits": [-7, 7]}
    headdress = PartDefinition("headdress", warrior.draw_headdress(), (-1, 183), (-1, 205), headdress_fields)
    warrior_parts = [*_define_parts(warrior, hip_height_cm=68, leg_pose_deg=15), headdress]
    lady_parts = _define_parts(lady, hip_height_cm=56, leg_pose_deg=8)
    boxer_parts = _define_parts(boxer, hip_height_cm=58, leg_pose_deg=15, has_hands=False, slide=[-16, 32])
    _write_figure(output_directory / "warrior", "Warrior", 0.3, warrior_parts)
    _write_figure(output_directory / "civil", "Lady", 0.7, lady_parts)
    _write_figure(output_directory / "nine", "Boxer", 0.3, boxer_parts)
    write_png(output_directory / "border.png", draw_border().render_texture())


if __name__ == "__main__":
    write_figures(BUILT_IN_FIGURES_DIRECTORY)

"""Hole patterns and ornaments that the figures share. Lengths are in centimetres."""

from itertools import pairwise

import numpy as np

from ....core.arrays import Array, normalize_vectors
from .canvas import (
    AMBER,
    BLACK,
    PALE,
    RED,
    TRANSPARENT,
    YELLOW,
    Canvas,
    Color,
    compute_right_normals,
    create_circle,
    outline_stroke,
    polar_to_cartesian,
    resample_polyline,
    sample_path,
)

_FRET_CELL_CM = 0.85
_FRET_TILE = np.array([list(row) for row in ("#######.", "#.....#.", "#.###.#.", "#.#...#.", "#.######", "#.......")])


def _compute_cell_coordinates(x: Array, y: Array, width: float, height: float) -> tuple[Array, Array]:
    """Return coordinates relative to the cell's center, in a grid whose rows are offset by half a cell."""
    return (x + np.floor(y / height) * width / 2) % width - width / 2, y % height - height / 2


def mask_scales(x: Array, y: Array) -> Array:
    """Scale armour: a crescent-shaped hole under each plate."""
    u, v = _compute_cell_coordinates(x, y, 4.6, 3.0)
    return (np.hypot(u, v - 1.1) < 2.3) & (np.hypot(u, v - 2.15) > 2.2) & (np.abs(u) < 1.95)


def mask_coins(x: Array, y: Array) -> Array:
    """Overlapping rings of radius 3 cm: everything is a hole but the rings and their centers."""
    u, v = np.abs(x % 6 - 3), np.abs(y % 6 - 3)
    center_distances = np.array([np.hypot(u, v), np.hypot(3 - u, 3 - v)])
    return ((np.abs(center_distances - 3) > 0.42) & (center_distances > 0.75)).all(axis=0)


def mask_snowflakes(x: Array, y: Array) -> Array:
    """Six elliptical holes around each point of a hexagonal grid."""
    u, v = _compute_cell_coordinates(x, y, 5.6, 4.85)
    radius, angle = np.hypot(u, v), np.arctan2(v, u) % (np.pi / 3) - np.pi / 6
    return np.hypot((radius - 1.55) / 0.9, radius * angle / 0.47) < 1


def mask_frets(x: Array, y: Array) -> Array:
    """The key fret, or meander: _FRET_TILE repeated."""
    row_count, column_count = _FRET_TILE.shape
    rows, columns = np.floor(-y / _FRET_CELL_CM).astype(int), np.floor(x / _FRET_CELL_CM).astype(int)
    return _FRET_TILE[rows % row_count, columns % column_count] == "."


def draw_joint_wheel(canvas: Canvas, x: float, y: float, radius: float) -> None:
    """Draw a spoked wheel around a pivot. It stays translucent where two parts overlap."""
    canvas.draw_region(create_circle(x, y, radius), AMBER)
    canvas.draw_disc(x, y, radius - 1.1, TRANSPARENT)
    for angle_deg in range(0, 360, 45):
        canvas.draw_stroke(polar_to_cartesian(x, y, np.array([0, radius - 0.9]), angle_deg), AMBER, 0.65)
    canvas.draw_disc(x, y, 1.3, AMBER)
    canvas.draw_disc(x, y, 0.7, BLACK)


def draw_flower(canvas: Canvas, x: float, y: float, radius: float, color: Color, petal_count: int = 6) -> None:
    angles_deg = np.arange(0, 360, 2)
    outline_radii = radius * (0.72 + 0.28 * np.abs(np.cos(np.radians(angles_deg) * petal_count / 2)) ** 0.7)
    canvas.draw_region(polar_to_cartesian(x, y, outline_radii, angles_deg), color)
    for angle_deg in np.arange(petal_count) * 360 / petal_count:
        slit = polar_to_cartesian(x, y, radius * np.array([0.32, 0.78]), angle_deg)
        canvas.draw_stroke(slit, TRANSPARENT, 0, 0.17 * radius, 0.24 * radius, 0)
    canvas.draw_disc(x, y, 0.24 * radius, RED if color == YELLOW else YELLOW)


def draw_medallion(canvas: Canvas, x: float, y: float, radius: float, ring_color: Color, flower_color: Color) -> None:
    """Draw a flower on a transparent background, inside a perforated ring."""
    canvas.draw_region(create_circle(x, y, radius), TRANSPARENT, hem_color=ring_color)
    draw_flower(canvas, x, y, radius - 2.5, flower_color, 8)


def draw_spiral(
    canvas: Canvas, x: float, y: float, radius: float, color: Color, start_angle_deg: float = 0, sign: int = 1
) -> None:
    """Draw an inward spiral, counterclockwise if `sign` is 1 and clockwise if it is -1."""
    fractions = np.linspace(0, 1, 60)
    polyline = polar_to_cartesian(x, y, radius * (1 - 0.88 * fractions), start_angle_deg + sign * 560 * fractions)
    canvas.draw_stroke(polyline, color, 0.2, 0.3 * radius, 0.45)


def draw_cloud(canvas: Canvas, x: float, y: float, radius: float, color: Color) -> None:
    """Draw a ruyi cloud: three lobes, each with a transparent spiral."""
    for x_offset, y_offset, sign in ((0, -0.45, 1), (-0.8, 0.1, -1), (0.8, 0.1, 1)):
        lobe_x, lobe_y = x + x_offset * radius, y + y_offset * radius
        canvas.draw_region(create_circle(lobe_x, lobe_y, 0.72 * radius), color)
        draw_spiral(canvas, lobe_x, lobe_y, 0.5 * radius, TRANSPARENT, 90, sign)


def draw_pompom(canvas: Canvas, x: float, y: float, radius: float, color: Color) -> None:
    canvas.draw_region(create_circle(x, y, radius), color)
    for angle_deg in range(0, 360, 40):
        slit = polar_to_cartesian(x, y, radius * np.array([0.3, 0.78]), angle_deg)
        canvas.draw_stroke(slit, TRANSPARENT, 0.1, 0.16 * radius)


def draw_pearls(canvas: Canvas, path: str, radius: float, color: Color = PALE) -> None:
    for x, y in resample_polyline(sample_path(path), 1.9 * radius):
        canvas.draw_region(create_circle(x, y, radius), color)


def draw_fringe(canvas: Canvas, path: str, tassel_length: float, *colors: Color, spacing: float = 2.4) -> None:
    """Draw pointed tassels on the right-hand side of `path`, cycling through `colors`."""
    polyline = resample_polyline(sample_path(path), spacing)
    tip_offsets = compute_right_normals(polyline) * tassel_length
    for index, (point, tip_offset) in enumerate(zip(polyline, tip_offsets, strict=True)):
        tassel = outline_stroke(np.array([point, point + tip_offset]), spacing, spacing * 1.1, spacing, 0.3)
        canvas.draw_region(tassel, colors[index % len(colors)])


def draw_plume(canvas: Canvas, path: str, color: Color) -> None:
    """Draw a pheasant's tail feather with black bars, whose shaft follows `path`."""
    shaft = resample_polyline(sample_path(path), 0.7)
    tangents = normalize_vectors(np.gradient(shaft, axis=0))
    half_widths = np.interp(np.linspace(0, 1, len(shaft)), [0, 0.2, 0.7, 1], [0.7, 2.0, 1.7, 0.3])
    for index, (point, tangent, half_width) in enumerate(zip(shaft, tangents, half_widths, strict=True)):
        for sign in (-1, 1):
            barb_tip = point + half_width * (sign * tangent[::-1] * (1, -1) + 1.2 * tangent)
            canvas.draw_stroke(np.array([point, barb_tip]), BLACK if index % 7 < 2 else color, 0.9, 0.3)
    canvas.draw_stroke(shaft, BLACK, 0.7, 0.3)


def draw_face(canvas: Canvas, brow_path: str) -> None:
    """Draw a hero's face, transparent but for its outline and features. The origin is the neck's pivot."""
    canvas.draw_region("-5.5,13! -5,3 -4.4,-2 0,-4.6 4.2,-2 4.4,3 5.5,8!", PALE)
    profile = (
        "12.4,32.4! 15.9,27 15.9,22.6 17.2,19 19.3,15.4! 18,14.3 16,13.9! 16.1,13 16.9,12.1! 15.3,11.1! "
        "16,10.1! 14.6,9 14.5,6.8 12,5 6,6.2 0.5,10 -2.5,16!"
    )
    canvas.fill_polygon(profile + " -3,30!", TRANSPARENT)
    for segment in pairwise(resample_polyline(sample_path(profile), 0.4)):
        canvas.draw_stroke(np.array(segment), BLACK, 0.85)
        canvas.draw_disc(segment[0][0], segment[0][1], 0.42, BLACK)
    canvas.draw_stroke("16.3,14.2 15,14.7 15.3,15.9", BLACK, 0.6, 0.3)
    canvas.fill_polygon("17,12.2! 15.6,12.5 12.6,11.6! 14.4,10 16.1,9.9! 15.6,11.1!", RED)
    canvas.draw_stroke(brow_path, BLACK, 0.5, 1.5, 1.3, 0.5)
    canvas.draw_stroke("13.8,20.6 11.2,22.2 7,22.5 1,24", BLACK, 0.4, 1.0, 0.8, 0.4)
    canvas.draw_stroke("13.8,20.6 10.5,19.9 7,20.9 4,23", BLACK, 0.35, 0.55, 0.35)
    canvas.draw_disc(10.3, 21.2, 1.2, BLACK)
    canvas.fill_polygon(
        "12.6,32.6! 6,30.4 2.4,27 1.8,20 3,12.5! -0.6,16 -3,13 -6,9! -10,13 -11.6,20 -11,26.6! 0,31", BLACK
    )
    for strand in ("-6.4,12 -10.4,17 -10,24", "-6.2,15 -8.4,19 -8.2,26", "0.2,19 0,25 1.6,28.6"):
        canvas.draw_stroke(strand, TRANSPARENT, 0.1, 0.45, 0.1)
    canvas.draw_region("-1,22 -3.4,23.4 -5.4,21 -4.4,16.6 -2,14.6 -0.9,17", PALE)
    draw_spiral(canvas, -3, 19.8, 1.5, RED, -70)
    canvas.draw_disc(0, 0, 0.7, BLACK)


def draw_hand(canvas: Canvas, y: float = 0) -> None:
    """Draw a hand with long, hyperextended fingers, which hangs from a wrist at (0, `y`)."""
    digits = (  # each path and its width
        ("2,-4 5.4,-7.4 6.8,-11 8.8,-12.8", 2.6),
        ("-2.4,-7 -4.6,-12 -7.6,-15.6", 2.0),
        ("-1,-8 -2.2,-14 -4.6,-19", 2.1),
        ("0.6,-8 0.4,-15 -1.4,-21", 2.2),
        ("2,-7 2.8,-14 2,-20.4", 2.2),
    )
    wrist = np.array([0, y])
    palm = sample_path("0,3 2.7,0.6 3.5,-5 3,-9.6 -0.6,-10 -3.6,-8 -2.9,0.4", is_closed=True) + wrist
    canvas.draw_region(palm, AMBER)
    for path, width in digits:
        canvas.draw_region(outline_stroke(sample_path(path) + wrist, width, width, 0.9 * width, 0.8), AMBER)
    canvas.fill_polygon((palm - (0, y - 4.4)) * (0.8, 0.82) + (0, y - 4.4), AMBER)
    draw_spiral(canvas, 0, y - 5.6, 1.8, TRANSPARENT)
    canvas.draw_disc(0, y, 0.7, BLACK)

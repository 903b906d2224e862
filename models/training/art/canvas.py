"""A raster canvas for the texture of one puppet part. Coordinates are in centimetres with Y up; figures face +X.

A path is a string of control points, "x,y x,y! ...". A spline passes through each, with a corner at those marked "!".
"""

from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np
from scipy.interpolate import CubicSpline

from ....core.arrays import Array, compute_norms, interpolate_samples, normalize_vectors

Color = tuple[int, int, int, int]  # sRGB of the transmitted light, and alpha
HolePattern = Callable[[Array, Array], Array]  # maps x and y to a mask that is true where the part is perforated

TRANSPARENT: Color = (0, 0, 0, 0)
PALE: Color = (250, 220, 156, 255)
AMBER: Color = (238, 178, 88, 255)
YELLOW: Color = (246, 180, 36, 255)
RED: Color = (204, 32, 20, 255)
GREEN: Color = (30, 128, 84, 255)
BLUE: Color = (24, 100, 146, 255)
BLACK: Color = (36, 20, 16, 255)

CANVAS_PX_PER_CM = 12  # supersampled
TEXTURE_PX_PER_CM = 4
EDGE_TINT = (0.55, 0.4, 0.3)  # RGB factors: cut leather has a brown edge
OUTLINE_WIDTH_CM = 0.45  # of the black line around every region
HEM_WIDTH_CM = 2.9
HEM_HOLE_SPACING_CM = 2.0
HEM_HOLE_RADIUS_CM = 0.52
PATTERN_MARGIN_CM = 0.3  # unperforated, inside a region's outline or hem
ANTIALIASING_SIGMA_PX = 0.45  # prevents flicker in renders with one sample per pixel
MOTTLING_SIGMA_CM = 2.5  # the scale of the leather's variation in tone
MOTTLING_GAMMA_DEVIATION = 0.11
QUANTIZATION_STEP = 5  # of 255: fewer levels make smaller PNG files
SAMPLES_PER_CONTROL_POINT = 16
STROKE_SAMPLE_SPACING_CM = 0.15


def sample_path(path: str, is_closed: bool = False) -> Array:
    """Return a dense polyline [point_count, 2] along `path`."""
    tokens = path.split()
    control_points = np.array([token.rstrip("!").split(",") for token in tokens], float)
    corner_indices = [index for index, token in enumerate(tokens) if token.endswith("!")]
    if is_closed:
        start_index = corner_indices[0] if corner_indices else 0
        control_points = np.roll(control_points, -start_index, axis=0)[[*range(len(control_points)), 0]]
        corner_indices = [index - start_index for index in corner_indices]
    boundary_condition = "periodic" if is_closed and not corner_indices else "natural"
    polylines = []
    for first_index, last_index in pairwise(sorted({0, *corner_indices, len(control_points) - 1})):
        span_points = control_points[first_index : last_index + 1]
        knots = np.r_[0, np.cumsum(compute_norms(np.diff(span_points, axis=0)) ** 0.5)]  # centripetal parameterization
        spline = CubicSpline(knots, span_points, bc_type=boundary_condition)
        polylines.append(spline(np.linspace(0, knots[-1], SAMPLES_PER_CONTROL_POINT * len(span_points))))
    return np.concatenate(polylines)


def resample_polyline(polyline: Array, spacing: float) -> Array:
    """Return evenly spaced points about `spacing` apart, including both ends of `polyline`."""
    arc_lengths = np.r_[0, np.cumsum(compute_norms(np.diff(polyline, axis=0)))]
    point_count = max(2, round(arc_lengths[-1] / spacing) + 1)
    return interpolate_samples(np.linspace(0, arc_lengths[-1], point_count), arc_lengths, polyline)


def compute_right_normals(polyline: Array) -> Array:
    """Return unit normals [point_count, 2] that point to the right of the direction of `polyline`."""
    return normalize_vectors(np.gradient(polyline, axis=0))[:, ::-1] * (1, -1)


def polar_to_cartesian(x: float, y: float, radius: Array | float, angle_deg: Array | float) -> Array:
    """Return the points [..., 2] at `radius` and `angle_deg` from the center (`x`, `y`)."""
    angle = np.radians(angle_deg)
    return np.stack([x + radius * np.cos(angle), y + radius * np.sin(angle)], axis=-1)


def create_circle(x: float, y: float, radius: float) -> Array:
    return polar_to_cartesian(x, y, radius, np.arange(0, 360, 6))


def outline_stroke(path: str | Array, *widths: float) -> Array:
    """Return the polygon of a stroke along `path`, whose width is interpolated through `widths`."""
    polyline = resample_polyline(sample_path(path) if isinstance(path, str) else path, STROKE_SAMPLE_SPACING_CM)
    half_widths = np.interp(np.linspace(0, 1, len(polyline)), np.linspace(0, 1, len(widths)), widths) / 2
    offsets = compute_right_normals(polyline) * half_widths[:, None]
    return np.concatenate([polyline + offsets, (polyline - offsets)[::-1]])


class Canvas:
    """The RGBA raster of one part. The origin is the part's pivot."""

    def __init__(self, left: int, bottom: int, right: int, top: int) -> None:
        self.left, self.top = left, top
        self.pixels = np.zeros(((top - bottom) * CANVAS_PX_PER_CM, (right - left) * CANVAS_PX_PER_CM, 4), np.uint8)

    def fill_polygon(self, outline: str | Array, color: Color) -> None:
        cv2.fillPoly(self.pixels, [self._convert_to_pixels(outline)], color)

    def draw_region(
        self, outline: str | Array, color: Color, pattern: HolePattern | None = None, hem_color: Color | None = None
    ) -> None:
        """Fill `outline` inside a black line, and perforate it with `pattern`.

        `hem_color` adds a border with a row of holes.
        """
        polygon = self._convert_to_pixels(outline)
        view_origin = np.maximum(polygon.min(axis=0) - 2, 0)
        view = self.pixels[view_origin[1] : polygon[:, 1].max() + 3, view_origin[0] : polygon[:, 0].max() + 3]
        mask = cv2.fillPoly(np.zeros(view.shape[:2], np.uint8), [polygon - view_origin], 1)
        edge_distances_cm = cv2.distanceTransform(mask, cv2.DIST_L2, 5) / CANVAS_PX_PER_CM
        view[edge_distances_cm > 0] = BLACK
        view[edge_distances_cm > OUTLINE_WIDTH_CM] = hem_color or color
        if hem_color:
            view[edge_distances_cm > HEM_WIDTH_CM - OUTLINE_WIDTH_CM] = BLACK
            view[edge_distances_cm > HEM_WIDTH_CM] = color
            inner_mask = np.uint8(edge_distances_cm > HEM_WIDTH_CM / 2)
            for contour in cv2.findContours(inner_mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
                hem_centerline = self._convert_to_cm(contour[:, 0] + view_origin)
                for x, y in resample_polyline(hem_centerline, HEM_HOLE_SPACING_CM)[1:]:
                    self.draw_disc(x, y, HEM_HOLE_RADIUS_CM, TRANSPARENT)
        if pattern:
            border_width_cm = HEM_WIDTH_CM if hem_color else OUTLINE_WIDTH_CM
            rows, columns = np.nonzero(edge_distances_cm > border_width_cm + PATTERN_MARGIN_CM)
            is_hole = pattern(*self._convert_to_cm(np.c_[columns, rows] + view_origin).T)
            view[rows[is_hole], columns[is_hole]] = TRANSPARENT

    def draw_stroke(self, path: str | Array, color: Color, *widths: float) -> None:
        """Draw a line along `path`, whose width is interpolated through `widths`."""
        self.fill_polygon(outline_stroke(path, *widths), color)

    def draw_disc(self, x: float, y: float, radius: float, color: Color) -> None:
        self.fill_polygon(create_circle(x, y, radius), color)

    def render_texture(self) -> Array:
        """Return 8-bit RGBA at TEXTURE_PX_PER_CM, with tinted edges and the uneven tone of leather."""
        texture_size = np.array(self.pixels.shape[1::-1]) * TEXTURE_PX_PER_CM // CANVAS_PX_PER_CM
        pixels = self.pixels.astype(np.float32) / 255
        pixels[cv2.erode(self.pixels[..., 3], np.ones((3, 3), np.uint8)) == 0, :3] *= EDGE_TINT
        premultiplied = cv2.resize(pixels, texture_size, interpolation=cv2.INTER_AREA)
        premultiplied = cv2.GaussianBlur(premultiplied, (3, 3), ANTIALIASING_SIGMA_PX)
        white_noise = np.random.default_rng(0).normal(size=premultiplied.shape[:2])
        mottling = cv2.GaussianBlur(white_noise, (0, 0), MOTTLING_SIGMA_CM * TEXTURE_PX_PER_CM)
        colors = (premultiplied[..., :3] / np.maximum(premultiplied[..., 3:], 1e-3)).clip(0, 1)
        colors **= (1 + MOTTLING_GAMMA_DEVIATION * mottling / mottling.std())[..., None]
        levels = np.round(np.dstack([colors, premultiplied[..., 3]]) * (255 // QUANTIZATION_STEP))
        return (levels * QUANTIZATION_STEP).astype(np.uint8)

    def _convert_to_pixels(self, outline: str | Array) -> Array:
        points = sample_path(outline, is_closed=True) if isinstance(outline, str) else outline
        return np.round((points - (self.left, self.top)) * (1, -1) * CANVAS_PX_PER_CM).astype(np.int32)

    def _convert_to_cm(self, pixel_coordinates: Array) -> Array:
        return pixel_coordinates * (1, -1) / CANVAS_PX_PER_CM + (self.left, self.top)

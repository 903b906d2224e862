"""A part's texture: its outline, its transmittance, and a blurred copy for when it is away from the screen."""

import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from ..files import check_input_file

MAX_PNG_SIZE_BYTES = 100_000_000
MAX_TEXTURE_SIZE_PX = 4096  # width or height
ALPHA_THRESHOLD = 16  # of 255: a lower alpha is treated as eraser residue, and ignored
OUTLINE_MARGIN_PX = 2  # the outline is dilated by this, so that it contains the antialiased edge
BLUR_SIGMA_M = 0.022  # of a part that is far from the screen
PNG_FILE_COMPRESSION_LEVEL = 7
_PNG_SIZE_FIELDS = slice(16, 24)  # width and height in the IHDR chunk

ROD_PIXEL_SIZE_M = 0.004
ROD_LENGTH_M = 2.6
ROD_TEXTURE_HALF_WIDTH_M = 0.08
ROD_TOP_HALF_WIDTH_M = 0.005  # of the shadow's Gaussian profile
ROD_WIDENING_PER_M = 0.009
ROD_TOP_ALPHA = 0.65
ROD_ALPHA_FALLOFF_EXPONENT = 0.6
ROD_END_FADE_M = 0.5
ROD_COLOR = (50, 26, 12)


@dataclass(frozen=True, eq=False)
class PartTexture:
    """An image in the figure's plane. Points are complex numbers, in metres."""

    name: str
    pixels: Array  # [row_count, column_count, 4], uint8 RGBA, top row first
    top_left: complex
    pixel_size_m: float

    @property
    def diagonal(self) -> complex:
        """The vector from the top left corner to the bottom right corner."""
        return complex(self.pixels.shape[1], -self.pixels.shape[0]) * self.pixel_size_m

    @cached_property
    def outlines(self) -> list[Array]:
        """A counterclockwise polygon around each opaque region. Holes have no polygon."""
        kernel = np.ones((2 * OUTLINE_MARGIN_PX + 1,) * 2, np.uint8)
        mask = cv2.dilate(np.uint8(self.pixels[..., 3] >= ALPHA_THRESHOLD), kernel)
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        polygons_px = (cv2.approxPolyDP(contour, OUTLINE_MARGIN_PX / 2, closed=True)[:, 0] for contour in contours)
        return [self.top_left + (polygon + 0.5) @ (1, -1j) * self.pixel_size_m for polygon in polygons_px]

    def compute_convex_hull(self) -> tuple[complex, ...]:
        points = np.concatenate(self.outlines)
        hull_indices = cv2.convexHull(_to_opencv_points(points), returnPoints=False).ravel()
        return tuple(map(complex, points[hull_indices]))

    def compute_signed_distance(self, point: complex) -> float:
        """The distance from `point` to the nearest outline, in metres; negative inside it."""
        polygons = map(_to_opencv_points, self.outlines)
        return -max(cv2.pointPolygonTest(polygon, (point.real, point.imag), True) for polygon in polygons)

    def compute_transmittance(self) -> Array:
        """uint8 RGBA: the color composited over white, with the alpha unchanged."""
        *color_channels, alpha = cv2.split(self.pixels)
        return cv2.merge([*(~cv2.multiply(~channel, alpha, scale=1 / 255) for channel in color_channels), alpha])

    def create_blurred_copy(self) -> "PartTexture":
        """The transmittance, padded by 3 sigma, downsampled to about 2 pixels per sigma, and blurred."""
        downsampling = max(1, round(BLUR_SIGMA_M / 2 / self.pixel_size_m))
        margin_px = round(3 * BLUR_SIGMA_M / self.pixel_size_m)
        # The padded size must be a multiple of `downsampling`.
        bottom_px, right_px = (margin_px + -(size + 2 * margin_px) % downsampling for size in self.pixels.shape[:2])
        padded = cv2.copyMakeBorder(
            self.compute_transmittance(),
            *(margin_px, bottom_px, margin_px, right_px),
            cv2.BORDER_CONSTANT,
            value=(255,) * 4,
        )
        downsampled = cv2.resize(padded, None, fx=1 / downsampling, fy=1 / downsampling, interpolation=cv2.INTER_AREA)
        blurred = cv2.GaussianBlur(downsampled, (0, 0), BLUR_SIGMA_M / self.pixel_size_m / downsampling)
        blurred[..., 3] = 255
        top_left = self.top_left + (-1 + 1j) * margin_px * self.pixel_size_m
        return PartTexture(f"{self.name} blurred", blurred, top_left, downsampling * self.pixel_size_m)


def crop_texture(name: str, pixels: Array, top_left: complex, pixel_size_m: float) -> PartTexture:
    """Crop `pixels` to the bounding box of its opaque pixels, plus a transparent margin for the outline."""
    x, y, width, height = cv2.boundingRect(np.uint8(pixels[..., 3] >= ALPHA_THRESHOLD))
    margin_px = 2 * OUTLINE_MARGIN_PX
    cropped = np.pad(pixels[y : y + height, x : x + width], [(margin_px, margin_px), (margin_px, margin_px), (0, 0)])
    return PartTexture(name, cropped, top_left + complex(x - margin_px, margin_px - y) * pixel_size_m, pixel_size_m)


def create_rod_texture() -> PartTexture:
    """A rod's shadow, extending down from the origin. It widens and fades as the rod slants away from the screen."""
    distances, lateral_offsets = np.meshgrid(
        np.arange(0, ROD_LENGTH_M, ROD_PIXEL_SIZE_M),
        np.arange(-ROD_TEXTURE_HALF_WIDTH_M, ROD_TEXTURE_HALF_WIDTH_M, ROD_PIXEL_SIZE_M),
        indexing="ij",
    )
    half_widths = ROD_TOP_HALF_WIDTH_M + ROD_WIDENING_PER_M * distances
    peak_alpha = ROD_TOP_ALPHA * (ROD_TOP_HALF_WIDTH_M / half_widths) ** ROD_ALPHA_FALLOFF_EXPONENT
    end_fade = np.minimum(1, (ROD_LENGTH_M - distances) / ROD_END_FADE_M)
    alpha = peak_alpha * np.exp(-((lateral_offsets / half_widths) ** 2)) * end_fade
    pixels = np.dstack([np.broadcast_to(ROD_COLOR, (*alpha.shape, 3)), 255 * alpha]).astype(np.uint8)
    return crop_texture("rod", pixels, complex(-ROD_TEXTURE_HALF_WIDTH_M - ROD_PIXEL_SIZE_M / 2), ROD_PIXEL_SIZE_M)


def read_png(path: Path) -> Array:
    """[row_count, column_count, 4], uint8 RGBA. The image must have both transparent and opaque pixels."""
    check_input_file(path, MAX_PNG_SIZE_BYTES)
    data = path.read_bytes()
    if not data.startswith(b"\x89PNG") or len(data) < _PNG_SIZE_FIELDS.stop:
        raise PiyingError(f"{path.name} is not a PNG file.")
    if max(struct.unpack(">II", data[_PNG_SIZE_FIELDS])) > MAX_TEXTURE_SIZE_PX:
        raise PiyingError(f"{path.name} is past the limit of {MAX_TEXTURE_SIZE_PX} pixels a side.")
    bgra = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgra is None:
        raise PiyingError(f"{path.name} is damaged.")
    max_value = np.iinfo(bgra.dtype).max
    if bgra.shape[2:] != (4,) or bgra[..., 3].min() == max_value:
        raise PiyingError(f"{path.name} has no transparent background.")
    pixels = cv2.cvtColor(cv2.convertScaleAbs(bgra, alpha=255 / max_value), cv2.COLOR_BGRA2RGBA)
    if pixels[..., 3].max() < ALPHA_THRESHOLD:
        raise PiyingError(f"{path.name} is blank.")
    return pixels


def encode_png(pixels: Array, compression_level: int) -> bytes:
    bgra = cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA)
    return cv2.imencode(".png", bgra, [cv2.IMWRITE_PNG_COMPRESSION, compression_level])[1].tobytes()


def write_png(path: Path, pixels: Array) -> None:
    path.write_bytes(encode_png(pixels, PNG_FILE_COMPRESSION_LEVEL))


def _to_opencv_points(points: Array) -> Array:
    return np.c_[points.real, points.imag].astype(np.float32)

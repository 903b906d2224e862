"""The decoration of the stage's screen: branches of plum blossom, clouds, and a perforated rail at the ground line."""

import numpy as np

from ....core.arrays import Array
from .canvas import (
    AMBER,
    BLACK,
    CANVAS_PX_PER_CM,
    GREEN,
    RED,
    TRANSPARENT,
    YELLOW,
    Canvas,
    outline_stroke,
    resample_polyline,
    sample_path,
)
from .motifs import draw_cloud, draw_flower, mask_coins, mask_frets

LEFT_CM, BOTTOM_CM, RIGHT_CM, TOP_CM = -304, -32, 304, 312
BRANCH_OFFSET_CM = (LEFT_CM, -6)
BLOSSOM_SPACING_CM = 9
RAIL_BACKING_COLOR = (170, 96, 30, 255)  # fills the rail's holes, which would show the puppeteers' hands
BRANCHES = (  # each path, relative to BRANCH_OFFSET_CM, and its width
    ("0,268 22,272 40,286 68,284 96,296 132,292", 7.0),
    ("20,272 30,256 48,248 56,230", 3.6),
    ("66,284 82,270 104,268", 2.8),
    ("38,285 44,298 60,306", 2.6),
    ("0,250 12,238 14,218 24,204", 3.4),
)


def draw_border() -> Canvas:
    """Draw the whole screen. The origin is the center of the ground line."""
    canvas = Canvas(LEFT_CM, BOTTOM_CM, RIGHT_CM, TOP_CM)
    for path, width in BRANCHES:
        canvas.draw_region(outline_stroke(sample_path(path) + BRANCH_OFFSET_CM, width, 0.7 * width, 1), BLACK)
    rng = np.random.default_rng(3)
    for path, _ in BRANCHES:
        for index, point in enumerate(resample_polyline(sample_path(path) + BRANCH_OFFSET_CM, BLOSSOM_SPACING_CM)[1:]):
            x, y = point + rng.normal(0, 1.6, 2) + (0, 4.5 * (-1) ** index)
            if rng.random() < 0.7:
                draw_flower(canvas, x, y, rng.uniform(3.6, 5.6), RED if rng.random() < 0.75 else AMBER, 5)
            else:
                canvas.draw_disc(x, y, 1.7, RED)
    for x, y, radius in ((268, 276, 10), (222, 288, 7), (278, 246, 6)):
        tail = sample_path("0,-0.6 -1.6,-0.9 -2.8,-0.4 -4.4,-0.7") * radius + (x, y)
        canvas.draw_region(outline_stroke(tail, 0.9 * radius, 0.5 * radius, 0.3), AMBER)
        draw_cloud(canvas, x, y, radius, GREEN if radius > 8 else YELLOW)
    canvas.fill_polygon(_create_band(0, BOTTOM_CM), BLACK)
    canvas.draw_region(_create_band(-2.4, -9.6), RED, mask_coins)
    canvas.draw_region(_create_band(-11.6, -25.4), BLACK, lambda x, y: mask_frets(x / 2.2, (y + 13) / 2.2))
    rail = canvas.pixels[TOP_CM * CANVAS_PX_PER_CM :]
    rail[(rail == TRANSPARENT).all(axis=-1)] = RAIL_BACKING_COLOR
    return canvas


def _create_band(top: float, bottom: float) -> Array:
    """Return a rectangle that is wider than the canvas, so that its side outlines are clipped."""
    return np.array([(-310, top), (310, top), (310, bottom), (-310, bottom)])

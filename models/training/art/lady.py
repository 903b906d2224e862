"""The civil figure: a lady with flowers and a phoenix pin in her hair, wide sleeves and a pleated skirt."""

import numpy as np

from . import motifs
from .canvas import (
    AMBER,
    BLACK,
    BLUE,
    GREEN,
    PALE,
    RED,
    TRANSPARENT,
    YELLOW,
    Canvas,
    outline_stroke,
    polar_to_cartesian,
)
from .motifs import (
    draw_cloud,
    draw_flower,
    draw_fringe,
    draw_joint_wheel,
    draw_medallion,
    draw_pearls,
    draw_spiral,
    mask_coins,
    mask_frets,
    mask_snowflakes,
)


def draw_head() -> Canvas:
    canvas = Canvas(-34, -10, 34, 64)
    canvas.draw_region("-9,34 -19,35 -23,26 -20,15 -12,11 -8,20", BLACK)
    canvas.draw_region("4,40 5,51 -2,58 -11,55 -13,46 -8,38", BLACK)
    motifs.draw_face(canvas, "14.4,24.4 11.4,26.8 6.4,27.4 1.6,25")
    canvas.fill_polygon("14.4,30.4! 13,38 4,42 -7,40 -13,32 -11,24! 0,30 8,31", BLACK)
    for x, y, radius in ((-3.6, 49.0, 5.6), (-16.6, 23, 4.4)):
        canvas.draw_stroke(
            polar_to_cartesian(x, y, np.linspace(radius, 0.6, 80), np.linspace(0, 800, 80)), TRANSPARENT, 0.2, 0.55, 0.3
        )
    for strand in ("11,33 3,35 -6,31", "10,36 2,38 -8,34"):
        canvas.draw_stroke(strand, TRANSPARENT, 0.1, 0.5, 0.1)
    for tail, color in (("13,43 9,52 11,60", GREEN), ("13,43 6,48 3,55", RED), ("13,43 14,52 19,58", BLUE)):
        canvas.draw_region(outline_stroke(tail, 1, 2.4, 4, 0.4), color)
    canvas.draw_region(outline_stroke("9,40 16,42.4 20,47 23,50 27.6,48", 2, 5.4, 2.6, 3.4, 0.3), YELLOW)
    canvas.draw_disc(23.4, 50, 0.55, BLACK)
    draw_spiral(canvas, 15, 42.4, 1.9, TRANSPARENT)
    draw_pearls(canvas, "27,46.4 27,36", 1.05)
    draw_fringe(canvas, "26,35 28,35", 6, RED, spacing=2)
    draw_pearls(canvas, "-25,31 -26,13", 1.05)
    draw_fringe(canvas, "-27,12 -25,12", 8, RED, spacing=2)
    for x, y, radius, color in (
        (-22, 34, 4.4, GREEN),
        (-13.6, 38.4, 6.4, RED),
        (-4, 40.4, 3.8, YELLOW),
        (4, 41, 3.4, RED),
    ):
        draw_flower(canvas, x, y, radius, color)
    draw_flower(canvas, -12, 13, 3.8, RED)
    draw_pearls(canvas, "-2.6,13.6 -2.6,9.4", 1.1, GREEN)
    return canvas


def draw_chest() -> Canvas:
    canvas = Canvas(-22, -52, 24, 7)
    canvas.draw_region(
        "-5.6,1! -13,-5 -14.6,-16 -11,-41! 0,-49 11,-41! 14,-29 17,-18 13,-6 5.6,0!", RED, mask_snowflakes
    )
    draw_fringe(canvas, "-16,-10 -9,-16 1,-18 11,-16 17.6,-10", 5, YELLOW, GREEN)
    for x, y in ((-11.4, -9), (12.6, -9.4), (-4.6, -13.6), (6.4, -13.6)):
        draw_cloud(canvas, x, y, 4, GREEN)
    canvas.draw_region("-5.6,2! -14,-5! 0,-11 14.4,-6! 5.6,1! 0,-1", YELLOW, mask_coins)
    canvas.draw_region(outline_stroke("-6.6,2.6 -3,-0.6 3,-1 6.6,1.4", 3.6), BLUE)
    canvas.draw_region(outline_stroke("-12.4,-35.4 0,-37 12.8,-35.4", 5.4), BLACK)
    draw_pearls(canvas, "-10,-35.7 0,-37 10.4,-35.7", 1.4, TRANSPARENT)
    draw_joint_wheel(canvas, 1, -10, 4.6)
    draw_joint_wheel(canvas, 0, -44, 5)
    return canvas


def draw_abdomen() -> Canvas:
    canvas = Canvas(-42, -96, 36, 8)
    for index in range(10):
        top_x, hem_x = (index - 4.5) * 2.8, (index - 4.5) * 5.8 - 2
        pleat = f"{top_x},-16 {0.7 * top_x + 0.3 * hem_x:.1f},-50 {hem_x},{-87 + 0.006 * hem_x**2:.1f}"
        canvas.draw_region(outline_stroke(pleat, 3.2, 4.2, 6.2), (GREEN, AMBER)[index % 2])
        canvas.draw_stroke(pleat, TRANSPARENT, 0, 0.5, 1.2, 0)
    canvas.draw_region(outline_stroke("-30.6,-80 -16,-85.4 -2,-87 13,-85.4 27.4,-81", 8), BLUE, mask_frets)
    draw_fringe(canvas, "-2,-72 3,-76 8,-72", 6, RED, YELLOW)
    canvas.draw_region("-2.6,-30! -4,-69! 3,-77! 10,-69! 7,-30!", RED, mask_coins, YELLOW)
    canvas.draw_region(
        "-11,2! -16,-14 -23,-35! -11,-41 1,-42 12,-40 21.6,-34! 15.6,-14 11,2! 0,-1", RED, mask_snowflakes, BLUE
    )
    draw_medallion(canvas, 1, -24, 10, GREEN, YELLOW)
    canvas.draw_region(outline_stroke("-11,-1 -22,-12 -26,-32 -34,-48 -36,-64", 1.4, 3, 2, 4.4, 0.4), YELLOW)
    draw_flower(canvas, -12, -2, 4, GREEN)
    draw_joint_wheel(canvas, 0, 0, 5)
    draw_joint_wheel(canvas, 1, -52, 3.6)
    return canvas


def draw_upper_arm() -> Canvas:
    canvas = Canvas(-12, -40, 12, 7)
    canvas.draw_region("0,5 5,2 6.6,-8 7.6,-16! -7.6,-16! -6.6,-8 -5,2", PALE, mask_coins)
    canvas.draw_region("-7.4,-14! -9,-24 -7,-33 0,-37.6 7,-33 8.4,-24 7.4,-14! 0,-16", RED, mask_snowflakes)
    draw_joint_wheel(canvas, 0, 0, 4.6)
    draw_joint_wheel(canvas, 0, -33, 4.4)
    return canvas


def draw_forearm() -> Canvas:
    canvas = Canvas(-34, -44, 10, 7)
    canvas.draw_region("4,-25! 3.4,-32! -6,-33 -16,-38 -30,-40! -25,-33 -22,-24!", PALE)
    for fold in ("-2,-29.6 -13,-32 -25,-37.6", "-8,-28.4 -16,-29.6 -22,-32.6"):
        canvas.draw_stroke(fold, TRANSPARENT, 0.1, 1.1, 0.1)
    canvas.draw_region("0,4.8 5.4,1.6 6.6,-12 5.6,-25! -9,-26 -24,-25! -19,-13 -6.6,0", RED, mask_snowflakes)
    draw_medallion(canvas, -5, -14, 7, GREEN, YELLOW)
    canvas.draw_region(outline_stroke("-24.6,-24 -9,-25.4 6,-24.4", 4.4), BLUE)
    draw_pearls(canvas, "-22,-24.3 -9,-25.4 4,-24.6", 1.2, TRANSPARENT)
    draw_joint_wheel(canvas, 0, 0, 4.4)
    canvas.draw_disc(0, -30, 0.7, BLACK)
    return canvas


def draw_leg() -> Canvas:
    canvas = Canvas(-11, -58, 20, 6)
    canvas.draw_region("0,3.8 4,1 6,-16 6.6,-36! -6.6,-36! -6,-16 -4,1", PALE, mask_coins)
    canvas.draw_region("-4,-47! -4.6,-56! 10,-56! 14,-53.6 15.6,-49! 11,-51.4 4,-47!", RED)
    canvas.draw_region("-6.6,-35! -7.6,-47.6! 0,-49 7.6,-47.6! 6.6,-35!", GREEN, mask_snowflakes)
    canvas.draw_stroke("-4.6,-55.4 10,-55.4", BLACK, 1.2)
    draw_flower(canvas, 7, -51.6, 2.8, YELLOW)
    draw_joint_wheel(canvas, 0, 0, 3.6)
    return canvas

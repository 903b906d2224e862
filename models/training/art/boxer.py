"""The nine-part figure: a boxer in a soft cap and a short jacket. Each forearm's texture includes the hand."""

from . import motifs
from .canvas import AMBER, BLACK, BLUE, GREEN, PALE, RED, TRANSPARENT, YELLOW, Canvas, outline_stroke
from .motifs import (
    draw_cloud,
    draw_flower,
    draw_fringe,
    draw_joint_wheel,
    draw_medallion,
    draw_pearls,
    draw_pompom,
    draw_spiral,
    mask_coins,
    mask_frets,
    mask_snowflakes,
)


def draw_head() -> Canvas:
    canvas = Canvas(-42, -7, 26, 62)
    canvas.draw_region(outline_stroke("-12,28 -22,25 -28,14 -37,8", 1.6, 4.4, 3, 0.4), RED)
    canvas.draw_region(outline_stroke("-12,27 -18,19 -19,8 -25,0", 1.6, 4, 3, 0.4), GREEN)
    motifs.draw_face(canvas, "14.6,24 11,25.2 6,27.2 1.4,30")
    canvas.draw_region("12,33! 14,43 8,51 -4,52.6 -16,48 -20,39 -12.6,28!", BLUE, mask_coins, YELLOW)
    draw_pompom(canvas, -4, 55, 4, RED)
    canvas.draw_region(outline_stroke("13,35 17,43 19,54", 2, 6, 3.6, 0.3), RED)
    canvas.draw_stroke("14.6,38 17,43 18.4,50", TRANSPARENT, 0.2, 1.6, 0.2)
    canvas.draw_region(outline_stroke("14.6,33.4 2,32.4 -13,27.6", 4.6), RED)
    draw_pearls(canvas, "12.6,33.3 2,32.4 -11,28.3", 1.3, TRANSPARENT)
    draw_flower(canvas, -7, 30, 5.2, YELLOW)
    return canvas


def draw_chest() -> Canvas:
    canvas = Canvas(-20, -52, 22, 7)
    canvas.draw_region(
        "-6,1! -14,-4 -17,-14 -13,-42! 0,-49.6 13.6,-42! 16,-29 18.6,-17 15,-6 6,0!", BLUE, mask_snowflakes, YELLOW
    )
    canvas.draw_region(outline_stroke("-7,2.6 -2,-3 8,-9 12,-18 9,-34", 4.2), RED)
    draw_pearls(canvas, "-5.6,0.8 -2,-3 8,-9 12,-18 9.4,-32", 1.1, TRANSPARENT)
    canvas.draw_region(outline_stroke("-14.4,-36 0,-37.6 15,-36", 6.4), RED, mask_frets)
    draw_joint_wheel(canvas, 1, -10, 4.6)
    draw_joint_wheel(canvas, 0, -44, 5.4)
    return canvas


def draw_abdomen() -> Canvas:
    canvas = Canvas(-30, -64, 30, 10)
    canvas.draw_region("-15,-28! -17,-44 -10,-55 1,-57 12,-55 18,-44 16,-28!", RED, mask_snowflakes)
    draw_fringe(canvas, "-24,-32 -12,-37.6 0,-39 13,-37.6 24,-32", 5, GREEN, YELLOW)
    canvas.draw_region(
        "-12,5! -17,-12 -25,-32! -12,-38 0,-39.4 13,-38 25,-32! 17,-12 12,5! 0,3", BLUE, mask_snowflakes, YELLOW
    )
    draw_medallion(canvas, -4, -22, 9.4, RED, YELLOW)
    draw_fringe(canvas, "18,-44 22,-43", 9, RED, spacing=2)
    canvas.draw_region(outline_stroke("9,-2 14,-20 20,-44", 3, 4.4, 6), GREEN, mask_coins)
    draw_flower(canvas, 10, -3, 4, RED)
    draw_joint_wheel(canvas, 0, 0, 5.4)
    draw_joint_wheel(canvas, 1, -50, 4.4)
    return canvas


def draw_upper_arm() -> Canvas:
    canvas = Canvas(-11, -40, 11, 7)
    canvas.draw_region("0,5 5,2 7,-8 8,-17! -8,-17! -7,-8 -5,2", PALE, mask_coins)
    canvas.draw_region("-7.8,-15! -8.6,-24 -6.6,-33 0,-37.6 6.6,-33 8.2,-24 7.8,-15!", BLUE, mask_snowflakes)
    draw_cloud(canvas, 0, -17, 4.8, YELLOW)
    draw_joint_wheel(canvas, 0, 0, 4.6)
    draw_joint_wheel(canvas, 0, -33, 4.4)
    return canvas


def draw_forearm() -> Canvas:
    canvas = Canvas(-12, -53, 11, 7)
    motifs.draw_hand(canvas, -30)
    canvas.draw_region("0,4.8 5,2 7,-8 4.6,-20! -4.8,-20! -9,-12 -5.4,1.6", BLUE, mask_snowflakes)
    canvas.draw_region("-5,-19! -3.6,-29! 3.6,-29! 5,-19!", RED)
    draw_spiral(canvas, 0, -23.6, 2.6, TRANSPARENT)
    draw_joint_wheel(canvas, 0, 0, 4.4)
    return canvas


def draw_leg() -> Canvas:
    canvas = Canvas(-12, -60, 22, 7)
    canvas.draw_region("0,4.6 6,1 9.4,-12 6,-25! -6,-25! -9.4,-12 -6,1", RED, mask_snowflakes)
    canvas.draw_region("-6,-24! -5,-36 -4.4,-47! 4.6,-47! 5.4,-36 6,-24!", AMBER, mask_frets)
    canvas.draw_region("-4.8,-45! -6.2,-55! 13,-55! 16.6,-53 18,-49! 12,-50.6 5,-45!", BLACK)
    draw_spiral(canvas, -0.6, -50.4, 2.8, TRANSPARENT)
    draw_spiral(canvas, 7, -51.8, 2, TRANSPARENT, 160, -1)
    canvas.draw_region("-6.4,-54.6! -6,-58! 12,-58! 16,-54.6!", PALE)
    draw_joint_wheel(canvas, 0, 0, 4.4)
    return canvas

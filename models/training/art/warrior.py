"""The warrior: a young general in scale armour, with pennants on his back and pheasant plumes on his helmet."""

import numpy as np

from ....core.arrays import Array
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
    Color,
    create_circle,
    outline_stroke,
    polar_to_cartesian,
    sample_path,
)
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
    mask_scales,
    mask_snowflakes,
)


def draw_head() -> Canvas:
    canvas = Canvas(-16, -7, 22, 40)
    motifs.draw_face(canvas, "14.6,24 11,25.6 6,27 1,29.4")
    return canvas


def draw_headdress() -> Canvas:
    canvas = Canvas(-92, -28, 30, 66)
    motifs.draw_plume(canvas, "4,14 3,36 -10,54 -34,60 -60,53 -78,37", AMBER)
    motifs.draw_plume(canvas, "0,14 -5,33 -20,46 -42,47 -62,37 -71,22", RED)
    draw_fringe(canvas, "-22,-15 -17,-18 -11,-18", 5, RED, YELLOW)
    canvas.draw_region("-9,-1! -10.4,-9 -9.4,-18.5! -17,-18.5 -24,-14! -18,-7 -15,3!", GREEN, mask_scales)
    canvas.draw_region("-12,5! -19,6 -25,11 -26,18! -21,14.5 -16,16 -10,12!", RED)
    draw_spiral(canvas, -18, 10.4, 3.2, TRANSPARENT, 200)
    canvas.draw_region(outline_stroke("-2,20 -2.6,28 -3,36", 1.8, 1.4, 3.4, 0.3), YELLOW)
    draw_pompom(canvas, -2.4, 24, 3.6, RED)
    for x, y, radius, color in (
        (22, 13, 3.6, RED),
        (18, 21, 3, GREEN),
        (10.5, 24.5, 3.4, RED),
        (-11, 21.5, 2.8, GREEN),
    ):
        canvas.draw_stroke(np.array([(x / 2, 8), (x, y)]), BLACK, 0.7)
        draw_pompom(canvas, x, y, radius, color)
    canvas.draw_region("13,4! 12,14 4,21 -6,20 -13.6,12 -15,-1!", BLUE, mask_snowflakes, YELLOW)
    canvas.draw_region("15,2! 18.4,8 16.4,16.5! 13,13 9,18! 6,13 1,14.5! 0.6,8 -2,1!", RED)
    draw_flower(canvas, 10, 9, 4.6, YELLOW)
    canvas.draw_region(outline_stroke("16.4,2.8 7,2.4 -4,-0.4 -15.6,-4", 4.6), YELLOW)
    draw_pearls(canvas, "14.6,2.8 7,2.4 -4,-0.4 -14,-3.5", 1.35, TRANSPARENT)
    draw_flower(canvas, -7, -1.4, 4.8, RED)
    return canvas


def _draw_pennant(canvas: Canvas, angle_deg: float, pole_length: float, color: Color, fringe_color: Color) -> None:
    pole_base = np.array([-11.0, -24.0])
    pole_direction = polar_to_cartesian(0, 0, 1, angle_deg)
    pole_axes = np.array([pole_direction, (-pole_direction[1], pole_direction[0])])

    def format_path(*points: tuple[float, float]) -> str:
        """`points` are relative to the top of the pole, in `pole_axes`."""
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pole_base + np.add(points, (pole_length, 0)) @ pole_axes)

    top, tip, bottom = format_path((0, 0)), format_path((-5, 21)), format_path((-29, 0))
    draw_fringe(canvas, f"{format_path((-1, 1), (-2, 11))} {tip}", 3.2, fringe_color)
    draw_fringe(canvas, f"{tip} {format_path((-16, 11), (-26, 2))}", 3.2, fringe_color)
    canvas.draw_region(f"{top}! {format_path((-1.4, 11))} {tip}! {format_path((-16, 11))} {bottom}!", color)
    x, y = pole_base + (pole_length - 9.4, 7) @ pole_axes
    draw_flower(canvas, x, y, 5.2, YELLOW if fringe_color == YELLOW else PALE, 8)
    for axial_offset, lateral_offset, radius in ((pole_length - 18.4, 3.8, 2.4), (pole_length - 5.6, 15, 2)):
        x, y = pole_base + np.array([axial_offset, lateral_offset]) @ pole_axes
        draw_spiral(canvas, x, y, radius, TRANSPARENT, angle_deg)
    canvas.draw_stroke(np.array([pole_base, pole_base + (pole_length + 2) * pole_direction]), BLACK, 1.0)
    spearhead = pole_base + np.outer([pole_length + 1, pole_length + 8], pole_direction)
    canvas.draw_region(outline_stroke(spearhead, 1.2, 3, 1.8, 0.3), YELLOW)


def draw_chest() -> Canvas:
    """The origin is the neck."""
    canvas = Canvas(-80, -54, 26, 38)
    for angle_deg, pole_length, color, fringe_color in (
        (116, 54, RED, YELLOW),
        (139, 54, GREEN, RED),
        (162, 50, YELLOW, GREEN),
    ):
        _draw_pennant(canvas, angle_deg, pole_length, color, fringe_color)
    body = "-6,1! -14,-4 -17.6,-14 -15,-28 -13,-42! -7,-47 0,-49.6 7,-47 13.6,-42! 16.6,-29 19.6,-17 15.6,-6 6,0!"
    canvas.draw_region(body, RED, mask_scales, YELLOW)
    draw_medallion(canvas, 10.6, -23, 7.6, GREEN, YELLOW)
    for x, y in ((-13, -10), (14, -10.4), (-5, -14), (5.4, -13.6)):
        draw_cloud(canvas, x, y, 3.8, GREEN)
    canvas.draw_region("-6.4,2! -15.6,-5! -9,-10 0,-11.4 10,-10 16.4,-6! 6.4,1! 0,-1", YELLOW, mask_coins)
    canvas.draw_region(outline_stroke("-7.6,2.6 -3,-1 3,-1.6 7.8,1", 3.6), RED)
    canvas.draw_region(outline_stroke("-13.8,-36 0,-37.6 14.6,-36", 6.4), BLACK, mask_frets)
    draw_joint_wheel(canvas, 1, -10, 4.6)
    draw_joint_wheel(canvas, 0, -44, 5.4)
    return canvas


def draw_abdomen() -> Canvas:
    """The origin is the waist."""
    canvas = Canvas(-40, -74, 38, 8)
    canvas.draw_region("-10,-8! -15,-30 -16,-52! 0,-54 16,-52! 15,-30 10,-8!", AMBER, mask_coins)
    draw_fringe(canvas, "-31,-49 -20,-55 -7,-56", 7, GREEN, YELLOW, RED)
    draw_fringe(canvas, "8,-56 20,-55 30,-49", 7, RED, YELLOW, GREEN)
    canvas.draw_region("-12,-4! -19,-20 -24,-36 -33,-49! -20,-55.6 -6,-56.6! -4,-30 -2,-4!", GREEN, mask_scales, RED)
    canvas.draw_region("12,-4! 19,-20 23.4,-36 32,-49! 20,-55.6 7,-56.6! 5,-30 3,-4!", GREEN, mask_scales, RED)
    draw_cloud(canvas, -17, -46, 4.4, YELLOW)
    draw_cloud(canvas, 17.4, -46, 4.4, YELLOW)
    draw_fringe(canvas, "-4,-56 1,-61 6,-56", 7, RED)
    canvas.draw_region("-5.6,-12! -6.4,-36 -7,-53! 1,-62.4! 9,-53! 8.4,-36 7.6,-12!", RED, mask_snowflakes, YELLOW)
    canvas.draw_region(
        "-12,1! -17.4,-7 -20.6,-17! -12,-20 1,-24! 13,-20 21,-17! 17.6,-7 12.4,1! 0,-1", BLUE, mask_coins, YELLOW
    )
    _draw_belt_mask(canvas, 1.4, -14.6)
    draw_joint_wheel(canvas, 0, 0, 5.4)
    draw_joint_wheel(canvas, 1, -40, 4.4)
    return canvas


def _draw_belt_mask(canvas: Canvas, x: float, y: float) -> None:
    """Draw the beast mask on the belt: mane, eyes, brows, mouth, fangs and nostrils."""
    for index, angle_deg in enumerate(range(0, 360, 20)):
        canvas.draw_region(
            outline_stroke(polar_to_cartesian(x, y, np.array([5, 10.6]), angle_deg), 2, 3.2, 0.3),
            (RED, GREEN)[index % 2],
        )
    canvas.draw_region(create_circle(x, y, 7.4), YELLOW)
    for x_sign in (-1, 1):

        def transform_path(path: str, x_sign: int = x_sign) -> Array:
            return sample_path(path) * (x_sign, 1) + (x, y)

        canvas.draw_region(outline_stroke(transform_path("0.8,0.2 3,1 6,2.6"), 0.8, 3, 0.8), TRANSPARENT)
        canvas.draw_disc(x + 3 * x_sign, y + 1.1, 0.8, BLACK)
        canvas.draw_stroke(transform_path("0.3,1.6 2.6,3.6 5.4,5"), BLACK, 0.5, 1.5, 0.4)
        canvas.draw_stroke(transform_path("0,-3.6 2.6,-4 5.6,-2"), RED, 2.2, 2, 0.6)
        canvas.draw_stroke(transform_path("3,-3 2.4,-6"), TRANSPARENT, 1.3, 0.1)
        draw_spiral(canvas, x + 1.2 * x_sign, y - 1.5, 1.1, BLACK, 90, -x_sign)
    canvas.draw_stroke(np.array([(x, y + 2.6), (x, y + 6.6)]), RED, 0.2, 1.4, 0.2)


def draw_upper_arm() -> Canvas:
    canvas = Canvas(-14, -40, 14, 9)
    canvas.draw_region("-6,-8! -8.6,-20 -7.6,-30 -4,-36 0,-37.6 4,-36 7,-30 7.6,-20 6,-8!", RED, mask_snowflakes)
    draw_fringe(canvas, "-9.4,-20 0,-23 9.4,-20", 4, GREEN, YELLOW)
    canvas.draw_region("0,5 5,2 8,-8 11,-19.6! 0,-23.4 -11,-19.6! -8,-8 -5,2", PALE, mask_coins)
    canvas.draw_region(outline_stroke("-11,-18.6 0,-22 11,-18.6", 3.6), YELLOW)
    draw_pearls(canvas, "-9.2,-19.3 0,-22 9.2,-19.3", 1, TRANSPARENT)
    draw_joint_wheel(canvas, 0, 0, 4.6)
    draw_joint_wheel(canvas, 0, -33, 4.4)
    return canvas


def draw_forearm() -> Canvas:
    canvas = Canvas(-14, -35, 11, 7)
    canvas.draw_region("0,4.8 5,2 7,-7 6,-15 4.4,-21! -4.6,-21! -10.4,-19.6! -9.6,-10 -5.4,1.6", RED, mask_snowflakes)
    canvas.draw_region("-4.8,-19! -3.8,-26 -3,-31 0,-32.6 3,-31 3.8,-26 4.8,-19!", GREEN)
    canvas.draw_region(outline_stroke("-10.8,-19 -3,-20.4 5.4,-19.6", 3.4), YELLOW)
    draw_pearls(canvas, "-9,-19.4 -3,-20.4 4,-19.8", 1, TRANSPARENT)
    draw_spiral(canvas, 0, -25, 2.3, TRANSPARENT)
    draw_joint_wheel(canvas, 0, 0, 4.4)
    canvas.draw_disc(0, -30, 0.7, BLACK)
    return canvas


def draw_hand() -> Canvas:
    canvas = Canvas(-10, -23, 11, 5)
    motifs.draw_hand(canvas)
    return canvas


def draw_leg() -> Canvas:
    canvas = Canvas(-14, -70, 24, 7)
    canvas.draw_region("0,4.6 5,2 7,-8 8,-18! -8,-18! -7,-8 -5,2", PALE, mask_coins)
    canvas.draw_region("-7.8,-15! -10.4,-27 -9,-36 -5.6,-41! 5.6,-41! 9.6,-35 10.4,-26 7.8,-15!", RED, mask_snowflakes)
    boot = "-6.6,-39! -5.6,-48 -5.2,-56 -7,-63.6! 15,-63.6! 19,-61 20.4,-56.4! 15,-58.6 8,-56.6 5.2,-51 7.6,-38!"
    canvas.draw_region(boot, BLACK)
    canvas.draw_region(outline_stroke("-7.4,-40.4 0,-41.4 8.4,-39.4", 4), YELLOW)
    draw_pearls(canvas, "-5.6,-40.7 0,-41.4 6.6,-39.9", 1.1, TRANSPARENT)
    draw_flower(canvas, 0, -48.6, 3.9, GREEN)
    draw_spiral(canvas, -1.6, -58.4, 3, TRANSPARENT, 20)
    draw_spiral(canvas, 6.4, -60, 2.3, TRANSPARENT, 160, -1)
    canvas.draw_stroke("9.4,-61 14,-61.2 17.6,-59.6", TRANSPARENT, 0.8, 0.2)
    canvas.draw_region("-7.2,-63.2! -6.6,-68! 12,-68! 16,-66.4 18.6,-62! 14,-63.2!", PALE)
    canvas.draw_stroke("-5.4,-65.6 5,-65.7 14,-65.2", RED, 0.7)
    draw_joint_wheel(canvas, 0, 0, 4.4)
    return canvas

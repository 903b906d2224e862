"""Animating a puppet frame by frame from a live motion."""

import numpy as np

from ..arrays import smoothstep
from ..motion import Motion
from .figure import Figure
from .performance import SCREEN_MARGIN_M, PuppetAnimation, compute_flip_clearance, compute_screen_half_width, play
from .pose_corrections import PoseCorrection
from .settings import Direction
from .sketch import sketch


class LivePuppetAnimator:
    """Keeps the figure's position and facing between frames. `screen_axis` is the camera's right, as x + iy."""

    def __init__(
        self,
        figure: Figure,
        settings: Direction,
        corrections: list[PoseCorrection] | None = None,
        screen_axis: complex = 1,
    ) -> None:
        self._figure = figure
        self._settings = settings
        self._corrections = corrections
        self._screen_axis = screen_axis
        self._facing = settings.facing
        self._root_x = settings.position
        self._flip_fraction = float(settings.facing < 0)  # 0 faces right, and 1 left

    def compute_next_frame(self, recent_motion: Motion, elapsed_s: float) -> PuppetAnimation:
        """One frame, from about the last second of motion. `elapsed_s` is the time since the previous call."""
        figure, settings = self._figure, self._settings
        projected_motion = sketch(recent_motion, self._screen_axis, self._facing)
        window_settings = Direction(settings.tradition, fit=False, facing=int(projected_motion.facing[0]))
        animation = play(projected_motion, figure, window_settings, self._corrections)

        previous_x = np.interp(recent_motion.times[-1] - elapsed_s, recent_motion.times, animation.root_x)
        root_x = self._root_x + (animation.root_x[-1] - previous_x)
        max_offset = compute_screen_half_width(settings) - SCREEN_MARGIN_M
        self._root_x = float(np.clip(root_x, settings.middle - max_offset, settings.middle + max_offset))
        self._facing = int(projected_motion.facing[-1])
        flip_fraction = self._flip_fraction - self._facing * elapsed_s / figure.flip_duration_s
        self._flip_fraction = float(np.clip(flip_fraction, 0, 1))

        part_rotations, waist_slide = animation.part_rotations[-1:], animation.waist_slide[-1:]
        flip_angle = np.pi * smoothstep(np.array([self._flip_fraction]))
        return PuppetAnimation(
            part_rotations=part_rotations,
            waist_slide=waist_slide,
            root_x=np.array([self._root_x]),
            waist_height=animation.waist_height[-1:],
            flip_angle=flip_angle,
            screen_distance=compute_flip_clearance(figure, part_rotations, waist_slide, flip_angle),
            is_arm_crossed=animation.is_arm_crossed[-1:],
        )

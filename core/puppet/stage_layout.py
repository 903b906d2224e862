"""Placing the puppets of several actors, whose motions share one floor, on one screen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..motion import Motion
from .figure import Figure
from .performance import SCREEN_MARGIN_M
from .settings import SCREEN_WIDTH_M, Direction
from .sketch import MIN_ABSENCE_S, ProjectedMotion, estimate_screen_axis, sketch

MIN_FIGURE_SCALE = 0.8  # fitting scales the figures down to this, and then shortens their strides


@dataclass(frozen=True, eq=False)
class PuppetPlacement:
    projected_motion: ProjectedMotion
    delay_s: float  # after the start of the earliest motion
    position_m: float  # initial, to the right of the screen's center
    settings: Direction


def compute_stage_layout(
    motions: Sequence[Motion], figures: Sequence[Figure], settings: Direction
) -> list[PuppetPlacement]:
    """Give all `motions` one screen axis and one scale, and center the range of their trajectories on the screen."""
    screen_axis = estimate_screen_axis(motions)
    projected_motions = [sketch(motion, screen_axis, in_company=len(motions) > 1) for motion in motions]
    figure_leg_length = min(figure.leg_length for figure in figures)
    mean_actor_leg_length = np.mean([motion.skeleton.leg_length for motion in motions])
    actor_scales = [motion.skeleton.leg_length / mean_actor_leg_length for motion in motions]
    trajectories = [
        projected_motion.root_x * actor_scale * figure_leg_length
        for projected_motion, actor_scale in zip(projected_motions, actor_scales, strict=True)
    ]
    min_x = min(trajectory.min() for trajectory in trajectories)
    max_x = max(trajectory.max() for trajectory in trajectories)
    figure_scale, stride_scale = _compute_fit_scales(max_x - min_x) if settings.fit else (1.0, 1.0)
    start_s = min(motion.start for motion in motions)
    end_s = max(motion.start + motion.duration for motion in motions)

    placements = []
    for index, (motion, figure) in enumerate(zip(motions, figures, strict=True)):
        delay_s = motion.start - start_s
        puppet_settings = replace(
            settings,
            stride=float(stride_scale * actor_scales[index] * figure_leg_length / figure.leg_length),
            facing=int(projected_motions[index].facing[0]),
            scale=figure_scale,
            entry="lift" if delay_s >= MIN_ABSENCE_S else settings.entry,
            exit="lift" if end_s - motion.start - motion.duration >= MIN_ABSENCE_S else settings.exit,
        )
        position_m = float((trajectories[index][0] - (min_x + max_x) / 2) * stride_scale * figure_scale)
        placements.append(PuppetPlacement(projected_motions[index], delay_s, position_m, puppet_settings))
    return placements


def _compute_fit_scales(range_m: float) -> tuple[float, float]:
    """The figure scale and the stride scale at which trajectories that span `range_m` fit on the screen."""
    figure_scale = float(np.clip(SCREEN_WIDTH_M / (range_m + 2 * SCREEN_MARGIN_M), MIN_FIGURE_SCALE, 1))
    return figure_scale, min(1.0, (SCREEN_WIDTH_M / figure_scale - 2 * SCREEN_MARGIN_M) / max(range_m, 1e-9))

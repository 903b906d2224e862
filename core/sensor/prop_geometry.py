"""Boxes that support the character: a tread under each footstep off the ground plane, and a seat for each sitting."""

import numpy as np

from ..arrays import Array
from ..motion import Skeleton
from ..motion.skeleton import get_joint_pair
from .footstep_planning import STEP_RISES, FootstepPlan
from .gait_cycles import HEIGHT, SURGE
from .locomotion_path import LocomotionPath

# All in leg lengths.
HEEL_OFFSET = 0.085  # from the back edge of a tread to the ankle
LANDING_DEPTH = 0.9  # the extent of the first tread behind its footstep, and of the last in front of its footstep
TREAD_WIDTH = 1.2
SEAT_DEPTH, SEAT_WIDTH = 0.42, 0.55
SEAT_BELOW_HIPS = 0.105
HEIGHT_TOLERANCE = 1e-6  # a footstep this near height 0 is on the ground plane


def compute_prop_boxes(
    plan: FootstepPlan, seat_indices: Array, seated_pose: Array, path: LocomotionPath, skeleton: Skeleton
) -> Array:
    """[box_count, 8, 3], metres, top corners first. `seat_indices` are the footsteps at which the character sits."""
    extents = np.r_[_compute_tread_extents(plan), _compute_seat_extents(plan, seat_indices, seated_pose, skeleton)]
    backs, fronts, tops, bottoms, widths = extents.T * skeleton.leg_length
    corners = [
        path.sample_positions(arc_lengths, sign * widths / 2)[0]
        for arc_lengths, sign in ((backs, 1), (backs, -1), (fronts, -1), (fronts, 1))
    ]
    vertices = [corner + heights[:, None] * (0, 0, 1) for heights in (tops, bottoms) for corner in corners]
    return np.stack(vertices, axis=1)


def _compute_tread_extents(plan: FootstepPlan) -> Array:
    """[tread_count, 5]: back and front arc length, top and bottom height, and width."""
    arc_lengths, footstep_indices = np.unique(plan.arc_lengths, return_index=True)
    tops = plan.heights[footstep_indices]
    edges = np.r_[arc_lengths[0] - LANDING_DEPTH, arc_lengths[1:] - HEEL_OFFSET, arc_lengths[-1] + LANDING_DEPTH]
    extents = np.c_[edges[:-1], edges[1:], tops, tops - STEP_RISES.max(), np.full(len(tops), TREAD_WIDTH)]
    # A footstep on the ground plane also gets a tread if its neighbour is off it.
    needs_tread = np.convolve(np.abs(tops) > HEIGHT_TOLERANCE, (1, 1, 1))[1:-1] > 0
    return extents[needs_tread]


def _compute_seat_extents(plan: FootstepPlan, seat_indices: Array, seated_pose: Array, skeleton: Skeleton) -> Array:
    """[seat_count, 5], with the columns of `_compute_tread_extents`."""
    seat_indices = np.unique(seat_indices)
    centers, bottoms = plan.arc_lengths[seat_indices] + seated_pose[SURGE], plan.heights[seat_indices]
    ankle_height = skeleton.rest[get_joint_pair("Foot"), 2].mean() / skeleton.leg_length
    tops = bottoms + seated_pose[HEIGHT] + ankle_height - SEAT_BELOW_HIPS
    return np.c_[centers - SEAT_DEPTH / 2, centers + SEAT_DEPTH / 2, tops, bottoms, np.full(len(tops), SEAT_WIDTH)]

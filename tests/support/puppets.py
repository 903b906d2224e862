"""Synthetic motions for the puppet, and measurements of a `PuppetAnimation`. `figure` defaults to the warrior."""

from dataclasses import replace
from functools import cache

import numpy as np
from synthetic_motions import X, Z, create_standing_motion, rotate_joints

from piying.core.motion import Segment
from piying.core.motion import quaternions as quat
from piying.core.motion.foot_contacts import solve_leg_ik
from piying.core.motion.skeleton import get_joint_pair
from piying.core.puppet.figure_file import read_figure
from piying.core.puppet.performance import play
from piying.core.puppet.settings import Direction
from piying.core.puppet.sketch import get_or_compute_segments, sketch

ARM_SWING_DEG = 20
HIP_DROP_M = 0.07
STANCE_DURATION_S, SWING_DURATION_S = 0.6, 0.4
FOOT_LIFT_M = 0.1


@cache
def load_figure(name="warrior"):
    return read_figure(name)[0]


def create_planted_walk(frame_rate=24.0, duration_s=3.0, speed=1.0):
    """A walk along -Y at `speed` m/s and one stride per second. Each foot is exactly static during its stance."""
    motion = create_standing_motion(duration_s, frame_rate)
    times = motion.times
    arm_angles_deg = ARM_SWING_DEG * np.cos(2 * np.pi * times) * np.sign(speed)
    motion = rotate_joints(motion, LeftArm=(X, arm_angles_deg), RightArm=(X, -arm_angles_deg))
    root = motion.root - np.c_[np.zeros_like(times), speed * times, np.full_like(times, HIP_DROP_M)]
    stride_counts, phases = np.divmod(times[:, None] + np.array([0, 0.5]), 1)
    swing_fractions = ((phases - STANCE_DURATION_S) / SWING_DURATION_S).clip(0, 1)
    initial_offsets = np.array([0.3, -0.2])  # in strides: centers each stance under the hips
    ankles = np.tile(motion.skeleton.rest[get_joint_pair("Foot")], (motion.frames, 1, 1))
    ankles[..., 1] -= speed * (stride_counts + initial_offsets + (1 - np.cos(np.pi * swing_fractions)) / 2)
    ankles[..., 2] += FOOT_LIFT_M * np.sin(np.pi * swing_fractions) ** 2
    contacts = np.repeat(swing_fractions == 0, 2, axis=1)
    motion = replace(motion, root=root, contacts=contacts, segments=(Segment(0, duration_s, "Walking"),))
    return solve_leg_ik(motion, ankles, quat.identity(motion.frames, 2))


def rotate_about_vertical(motion, angle_deg):
    """Rotate the whole of `motion`, including its root trajectory, about the world's Z axis."""
    root = quat.rotate(quat.from_axis_angle(Z, np.radians(angle_deg)), motion.root)
    return replace(rotate_joints(motion, Hips=(Z, angle_deg)), root=root)


def project_motion(motion, **options):
    return sketch(replace(motion, segments=get_or_compute_segments(motion)), **options)


def animate_figure(motion, figure=None, **settings):
    """`settings` are fields of `Direction`, with `tradition` defaulting to 0."""
    return play(project_motion(motion), figure or load_figure(), Direction(**{"tradition": 0, **settings}))


def compute_part_angles_deg(animation, part_name, figure=None):
    """[frame_count]: the part's world angle."""
    figure = figure or load_figure()
    return np.degrees(figure.to_world_angles(animation.part_rotations)[:, figure.part_indices[part_name]])


def compute_screen_positions(animation, points_by_part, figure=None):
    """[frame_count, point_count], x + iy in metres, with the ground line at y = 0."""
    points = (figure or load_figure()).transform_points(animation.part_rotations, animation.waist_slide, points_by_part)
    x = animation.root_x[:, None] + points.real * np.cos(animation.flip_angle)[:, None]
    return x + 1j * (points.imag + animation.waist_height[:, None])


def compute_tip_positions(animation, part_name, figure=None):
    tip = (figure or load_figure())[part_name].tip
    return compute_screen_positions(animation, {part_name: (tip,)}, figure)[:, 0]


def compute_sole_heights(animation, figure=None):
    """[frame_count]: the height of the lowest point of either foot."""
    hulls = {foot.name: foot.hull for foot in map((figure or load_figure()).get_foot, "LR")}
    return compute_screen_positions(animation, hulls, figure).imag.min(axis=1)


def count_flips(animation):
    """The number of changes of facing."""
    return int(np.count_nonzero(np.diff(np.cos(animation.flip_angle) > 0)))

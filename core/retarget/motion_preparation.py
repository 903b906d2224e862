"""Apply `RetargetSettings` to a `Motion`: range, frame rate, loop, proportions, root motion and start."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..motion import Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.humanoid.geometry import UP
from ..motion.humanoid.trajectory import BoneTrajectory
from .looping import create_repeated_loop, trim_motion, trim_motion_to_span
from .proportions import fit_proportions
from .root_motion import compute_complex_heading, compute_root_trajectory, transform_motion
from .settings import RetargetSettings


def prepare_motion(
    motion: Motion,
    skeleton: Skeleton | None,
    settings: RetargetSettings,
    frame_rate: float,
    rest_placement: BoneTrajectory | None = None,
    mapped_joints: Collection[int] | None = None,
) -> tuple[Motion, BoneTrajectory | None]:
    """The motion with `settings` applied, and the root bone's trajectory if `settings.root` is "ROOT".

    With `skeleton`, the motion is fitted to its proportions; see `fit_proportions` for `mapped_joints`.
    `rest_placement` is the character's ground position [3] and rotation [4] in its rest pose.
    """
    if settings.span:
        motion = trim_motion_to_span(motion, settings.span)
    motion = motion.resample(frame_rate)
    motion, output_frames = create_repeated_loop(motion) if settings.loop else (motion, slice(0, motion.frames))
    if skeleton or settings.loop:
        motion = fit_proportions(motion, skeleton or motion.skeleton, settings.plant_feet, mapped_joints)
    hips = BoneTrajectory(motion.root, motion.rotations[:, 0])
    root = compute_root_trajectory(hips, frame_rate, motion.discontinuity_indices)
    root = BoneTrajectory(root.positions[output_frames], root.rotations[output_frames])
    motion = trim_motion(motion, output_frames.start, output_frames.stop)
    if settings.root == "NONE":
        motion = transform_motion(motion, quat.identity(), -root.positions)
        motion = replace(motion, contacts=np.zeros_like(motion.contacts))
        root = BoneTrajectory(np.zeros_like(root.positions), root.rotations)
    if settings.start != "SOURCE":
        origin = BoneTrajectory(np.zeros(3), quat.identity())
        start = rest_placement if rest_placement and settings.start == "CHARACTER" else origin
        motion, root = _align_first_frame(motion, root, start)
    return motion, root if settings.root == "ROOT" else None


def _align_first_frame(motion: Motion, root: BoneTrajectory, start: BoneTrajectory) -> tuple[Motion, BoneTrajectory]:
    """Transform `motion` and `root` rigidly, so that `root` begins with the position and yaw of `start`."""
    start_yaw = quat.from_axis_angle(UP, np.angle(compute_complex_heading(start.rotations)))
    rotation = quat.multiply(start_yaw, quat.invert(root.rotations[0]))
    translation = start.positions - quat.rotate(rotation, root.positions[0])
    root = BoneTrajectory(quat.rotate(rotation, root.positions) + translation, quat.multiply(rotation, root.rotations))
    return transform_motion(motion, rotation, translation), root

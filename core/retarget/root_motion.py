"""Extract root motion from the hips, and transform a `Motion` rigidly."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array
from ..filters import smooth_with_odd_padding
from ..motion import Motion
from ..motion import quaternions as quat
from ..motion.humanoid.geometry import UP
from ..motion.humanoid.trajectory import BoneTrajectory

ROOT_SMOOTHING_SIGMA_S = 0.2  # the root gets the low-pass component; faster sway stays on the hips


def compute_complex_heading(rotations: Array) -> Array:
    """Complex numbers whose argument is the yaw of `rotations` [..., 4]. The magnitude tends to zero upside down."""
    return (rotations[..., 3] + 1j * rotations[..., 2]) ** 2


def compute_root_trajectory(hips: BoneTrajectory, frame_rate: float, discontinuity_indices: Array) -> BoneTrajectory:
    """The smoothed floor projection and yaw of `hips`. It is exactly below them at each end of a continuous run."""
    sigma_frames = ROOT_SMOOTHING_SIGMA_S * frame_rate
    positions = [
        smooth_with_odd_padding(run, sigma_frames) * (1, 1, 0)
        for run in np.split(hips.positions, discontinuity_indices)
    ]
    yaws = [
        np.angle(gaussian_filter1d(run, sigma_frames, mode="nearest"))
        for run in np.split(compute_complex_heading(hips.rotations), discontinuity_indices)
    ]
    return BoneTrajectory(np.concatenate(positions), quat.from_axis_angle(UP, np.concatenate(yaws)))


def transform_motion(motion: Motion, rotation: Array, translation: Array) -> Motion:
    """Rotate `motion` and its camera about the origin by `rotation` [4], then add `translation` [3] or [frames, 3]."""
    rotations = motion.rotations.copy()
    rotations[:, 0] = quat.multiply(rotation, rotations[:, 0])
    if camera := motion.camera:
        camera = replace(
            camera,
            position=quat.rotate(rotation, camera.position) + translation,
            rotation=quat.multiply(rotation, camera.rotation),
        )
    return replace(motion, root=quat.rotate(rotation, motion.root) + translation, rotations=rotations, camera=camera)

"""Animation cycles fitted to motion capture: gaits, sitting down and standing up, and idling.

Lengths are in leg lengths. A gait cycle is one stride: two steps, from one strike of the left foot to the next.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..files import MODEL_DIRECTORY
from ..format_version import check_format_version

GAITS = ("Walking", "Jogging", "Upstairs", "Downstairs")
WALK, JOG, UPSTAIRS, DOWNSTAIRS = range(4)
FORMAT_VERSION = 1
GAIT_CYCLES_PATH = MODEL_DIRECTORY / "gait.npz"
# A pose vector is the hips' offset to the left, forward and up, followed by each joint's rotation vector.
SWAY, SURGE, HEIGHT = range(3)
# A foot's channels: the fraction of the distance to its next footstep, its height above the line between the two
# footsteps, and its pitch in radians (positive with the toes down).
PROGRESS, LIFT, PITCH = range(3)
_FIELD_BY_STORED_KEY = {
    "step_length": "mean_step_lengths",
    "poses": "poses",
    "feet": "foot_curves",
    "stand": "standing_pose",
    "sit": "sitting_offsets",
    "idle": "idle_offsets",
    "idle_s": "idle_duration_s",
    "felt": "acceleration_templates",
}


@dataclass(frozen=True, eq=False)
class GaitCycles:
    mean_step_lengths: Array  # [gait_count], in the training clips
    poses: Array  # [gait_count, phase_count, 2, pose_size]: at the mean step length, and the derivative by that length
    foot_curves: Array  # [gait_count, phase_count, 2, 3]: the same for the channels of the left foot
    standing_pose: Array  # [pose_size]
    sitting_offsets: Array  # [phase_count, pose_size], added to `standing_pose`; fully seated at phase 0.5
    idle_offsets: Array  # [phase_count, pose_size], added while no step is in progress
    idle_duration_s: float  # the period of `idle_offsets`
    # [gait_count, 2, harmonic_count, 3], complex: the upward, forward and lateral acceleration in a pocket, over a
    # stride that starts with a strike of that pocket's leg. Axis 1 is indexed by `has_gravity`.
    acceleration_templates: Array


@cache
def load_gait_cycles() -> GaitCycles:
    with np.load(GAIT_CYCLES_PATH) as archive:
        check_format_version(int(archive["version"]), FORMAT_VERSION, GAIT_CYCLES_PATH.name)
        return GaitCycles(**{field_name: archive[key] for key, field_name in _FIELD_BY_STORED_KEY.items()})


def save_gait_cycles(cycles: GaitCycles, path: Path) -> None:
    arrays = {key: getattr(cycles, field_name) for key, field_name in _FIELD_BY_STORED_KEY.items()}
    np.savez_compressed(path, version=FORMAT_VERSION, **arrays)


def sample_cycle(cycle: Array, phases: Array) -> Array:
    """Interpolate `cycle` [phase_count, ...] linearly at `phases` in [0, 1]. Its last row is at phase 1."""
    fractional_indices = phases * (len(cycle) - 1)
    lower_indices = np.minimum(fractional_indices.astype(int), len(cycle) - 2)
    weights = (fractional_indices - lower_indices).reshape(-1, *[1] * (cycle.ndim - 1))
    return cycle[lower_indices] + weights * np.diff(cycle, axis=0)[lower_indices]

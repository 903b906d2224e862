"""The world-space transform of a bone over time."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from .. import quaternions as quat


@dataclass(frozen=True, eq=False)
class BoneTrajectory:
    """The position and rotation of one bone on each frame. A constant array may have a single frame."""

    positions: Array  # [frames, 3], metres: the bone's head
    rotations: Array  # [frames, 4], relative to the rest pose, in world axes

    def apply_offset(self, offset: Array) -> "BoneTrajectory":
        """The trajectory of a rigidly attached bone, whose head is at `offset` [3] from this one's in the rest pose."""
        return BoneTrajectory(self.positions + quat.rotate(self.rotations, offset), self.rotations)

    def broadcast_frames(self, frame_count: int) -> "BoneTrajectory":
        """Repeat single-frame `positions` or `rotations` to `frame_count` frames, as read-only views."""
        return BoneTrajectory(
            np.broadcast_to(self.positions, (frame_count, 3)), np.broadcast_to(self.rotations, (frame_count, 4))
        )


BoneTrajectories = dict[int, BoneTrajectory]  # by bone index

"""A memory-mapped file between two processes: poses from the live session to Blender, and commands back."""

import time
from pathlib import Path

import numpy as np

from ..arrays import Array, interpolate_samples, normalize_vectors
from ..motion import Motion, Skeleton
from ..motion.skeleton import BODY_JOINT_COUNT

RING_CAPACITY = 128  # poses; a reader uses only the newer half, so the writer never overwrites what it reads
OUTPUT_FRAME_RATE, RECENT_DURATION_S = 30.0, 1.0  # of `read_recent_motion`
HEARTBEAT_TIMEOUT_S = 30.0  # without a heartbeat from Blender for this long, the session stops
_POSE_DTYPE = np.dtype(
    [("time", float), ("root", float, 3), ("rotations", float, (BODY_JOINT_COUNT, 4)), ("contacts", float, 4)]
)
_BUFFER_DTYPE = np.dtype(
    [
        ("pose_count", int),
        ("heartbeat_time", float),
        ("is_recording", bool),
        ("is_stop_requested", bool),
        ("poses", _POSE_DTYPE, RING_CAPACITY),
    ],
    align=True,
)


class SharedPoseBuffer:
    """A lock-free ring buffer. `pose_count` is incremented after each write, so a reader sees only complete poses."""

    def __init__(self, path: Path) -> None:
        """Map the file at `path`, creating it if it does not exist."""
        self.path = path
        self._memory = np.memmap(path, _BUFFER_DTYPE, "r+" if path.exists() else "w+", shape=1)
        self.send_heartbeat()

    def send_heartbeat(self) -> None:
        self._memory["heartbeat_time"] = time.monotonic()

    def start_recording(self) -> None:
        self._memory["is_recording"] = True

    def request_stop(self) -> None:
        self._memory["is_stop_requested"] = True

    @property
    def is_recording(self) -> bool:
        return bool(self._memory["is_recording"][0])

    @property
    def is_stopped(self) -> bool:
        has_timed_out = time.monotonic() - self._memory["heartbeat_time"][0] > HEARTBEAT_TIMEOUT_S
        return bool(self._memory["is_stop_requested"][0] or has_timed_out)

    @property
    def pose_count(self) -> int:
        """The total number of published poses."""
        return int(self._memory["pose_count"][0])

    def publish_pose(self, capture_time: float, root: Array, rotations: Array, contacts: Array) -> None:
        """Append a pose: `root` [3], local `rotations` [joints, 4] and `contacts` [4]."""
        if self.pose_count:  # keep the quaternion signs continuous, for interpolation
            previous_rotations = self._memory["poses"]["rotations"][0, (self.pose_count - 1) % RING_CAPACITY]
            rotations = rotations * np.where((rotations * previous_rotations).sum(axis=1, keepdims=True) < 0, -1, 1)
        self._memory["poses"][0, self.pose_count % RING_CAPACITY] = capture_time, root, rotations, contacts
        self._memory["pose_count"] += 1

    def read_recent_motion(self) -> Motion:
        """The last `RECENT_DURATION_S`. Its `start` is its first frame's capture time, from `time.monotonic`."""
        pose_count = self.pose_count
        indices = np.arange(max(0, pose_count - RING_CAPACITY // 2), pose_count) % RING_CAPACITY
        poses = np.array(self._memory["poses"][0, indices])
        times = poses["time"][-1] - np.arange(round(RECENT_DURATION_S * OUTPUT_FRAME_RATE))[::-1] / OUTPUT_FRAME_RATE
        root, rotations, contacts = (
            interpolate_samples(times, poses["time"], poses[name]) for name in ("root", "rotations", "contacts")
        )
        return Motion(
            skeleton=Skeleton.create_standard(),
            rate=OUTPUT_FRAME_RATE,
            root=root,
            rotations=normalize_vectors(rotations),
            contacts=contacts > 0.5,
            confidence=np.ones(len(times)),
            start=times[0],
        )

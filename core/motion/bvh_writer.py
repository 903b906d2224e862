"""BVH export of a `Motion`: Y up, facing +Z, in meters."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Array
from ..files import write_atomically
from .motion import Motion
from .skeleton import Skeleton

# Gimbal lock occurs at 90 degrees about the middle axis, so that is the axis about which the joint rotates least.
_ARM_EULER_ORDER = "ZXY"
_BODY_EULER_ORDER = "YZX"


def write_bvh(motion: Motion, path: Path) -> None:
    hierarchy_lines, joint_order = _format_hierarchy(motion.skeleton, joint=0, depth=0)
    channels = [_to_y_up(motion.root)]
    for joint in joint_order:
        quaternions = motion.rotations[:, joint]
        rotations = Rotation.from_quat(np.c_[_to_y_up(quaternions[:, :3]), quaternions[:, 3]])
        angles = rotations.as_euler(_get_euler_order(motion.skeleton.names[joint]), suppress_warnings=True)
        channels.append(np.degrees(np.unwrap(angles, axis=0)))
    motion_lines = ["MOTION", f"Frames: {motion.frames}", f"Frame Time: {1 / motion.rate:.10f}"]
    header = "\n".join(["HIERARCHY", *hierarchy_lines, *motion_lines])
    with write_atomically(path) as temporary_path:
        np.savetxt(temporary_path, np.hstack(channels), fmt="%.5f", header=header, comments="")


def _to_y_up(vectors: Array) -> Array:
    return vectors[..., [0, 2, 1]] * (1, 1, -1)


def _get_euler_order(joint_name: str) -> str:
    return _ARM_EULER_ORDER if "Arm" in joint_name or "Hand" in joint_name else _BODY_EULER_ORDER


def _format_offset(offset: Array) -> str:
    return "OFFSET " + " ".join(f"{value + 0:.6f}" for value in _to_y_up(offset))  # adding 0 converts -0.0 to 0.0


def _format_hierarchy(skeleton: Skeleton, joint: int, depth: int) -> tuple[list[str], list[int]]:
    """Return the lines of `joint` and its descendants, and their joint indices in channel order."""
    name, indent = skeleton.names[joint], "\t" * depth
    channels = [f"{axis}rotation" for axis in _get_euler_order(name)]
    if joint == 0:
        channels = [f"{axis}position" for axis in "XYZ"] + channels
    lines = [
        f"{indent}{'JOINT' if joint else 'ROOT'} {name}",
        indent + "{",
        f"{indent}\t{_format_offset(skeleton.offsets[joint])}",
        f"{indent}\tCHANNELS {len(channels)} {' '.join(channels)}",
    ]
    joint_order = [joint]
    children = [child for child, parent in enumerate(skeleton.parents) if parent == joint]
    for child in children:
        child_lines, child_order = _format_hierarchy(skeleton, child, depth + 1)
        lines += child_lines
        joint_order += child_order
    if not children:
        tip_offset = _format_offset(skeleton.tips[joint] - skeleton.rest[joint])
        lines += [f"{indent}\t{line}" for line in ("End Site", "{", f"\t{tip_offset}", "}")]
    return [*lines, indent + "}"], joint_order

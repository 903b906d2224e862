"""Parsing of BVH text into its hierarchy, channel values and frame rate."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from ..files import check_input_file

MAX_FILE_SIZE_BYTES = 500_000_000  # an hour of a body with fingers, at 60 frames per second
MAX_JOINT_COUNT = 2000
MAX_MAGNITUDE = 1e12  # of an offset or a channel value, in any unit
FRAME_RATE_RANGE = (1, 2000)  # frames per second
INTEGER_RATE_TOLERANCE = 5e-4  # relative: covers a Frame Time that was rounded to a few digits
CHANNEL_NAMES = {axis + quantity for axis in "xyz" for quantity in ("position", "rotation", "scale")}
_MOTION_HEADER_PATTERN = re.compile(
    r"^[ \t]*MOTION\s+Frames\s*:\s*(\d{1,18})\s+Frame\s+Time\s*:\s*(\S+)", re.I | re.MULTILINE
)
_STATEMENT_PATTERN = re.compile(
    r"(?P<joint>\b(?:ROOT|JOINT)[ \t]+[^{\r\n]+)|(?P<end>\bEnd\s+Site)|(?P<close>})"
    r"|\bOFFSET(?P<offset>(?:\s+[^\s}]+){3})|\bCHANNELS\s+\d+(?P<channels>(?:\s+[XYZ][a-z]+)*)",
    re.IGNORECASE,
)


@dataclass
class BvhNode:
    name: str
    parent_index: int
    offset: Array = field(default_factory=lambda: np.zeros(3))
    end_site_offset: Array = field(default_factory=lambda: np.zeros(3))
    channel_columns: dict[str, int] = field(default_factory=dict)  # by channel name, such as "xrotation"


def parse_bvh(path: Path) -> tuple[list[BvhNode], Array, float]:
    """Return the nodes (parents first), the channel values [frame_count, channel_count], and the frame rate."""
    check_input_file(path, MAX_FILE_SIZE_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise PiyingError(f"{path.name} cannot be read: {error.strerror}.") from error
    if not (header := _MOTION_HEADER_PATTERN.search(text)):
        raise PiyingError(f"{path.name} is not a BVH file in UTF-8: it has no MOTION, Frames and Frame Time lines.")
    nodes = _parse_hierarchy(text[: header.start()], path.name)
    channel_count = sum(len(node.channel_columns) for node in nodes)
    values = _parse_frames(text[header.end() :], int(header[1]), channel_count, path.name)
    return nodes, values, _parse_frame_rate(header[2], path.name)


def _parse_hierarchy(text: str, file_name: str) -> list[BvhNode]:
    nodes: list[BvhNode] = []
    node_stack: list[int] = [-1]
    is_end_site, channel_count = False, 0
    try:
        for match in _STATEMENT_PATTERN.finditer(text):
            if match["joint"]:
                nodes.append(BvhNode(match["joint"].split(maxsplit=1)[1].strip(), node_stack[-1]))
                node_stack.append(len(nodes) - 1)
                if len(nodes) > MAX_JOINT_COUNT:
                    raise PiyingError(f"{file_name} has more joints than the limit of {MAX_JOINT_COUNT:,}.")
            elif match["offset"]:
                offset = _parse_offset(match["offset"])
                setattr(nodes[node_stack[-1]], "end_site_offset" if is_end_site else "offset", offset)
            elif match["channels"] is not None:
                channels, node = match["channels"].lower().split(), nodes[node_stack[-1]]
                if node.channel_columns or len(CHANNEL_NAMES.intersection(channels)) < len(channels):
                    raise ValueError(channels)
                node.channel_columns = {channel: channel_count + index for index, channel in enumerate(channels)}
                channel_count += len(channels)
            elif match["close"] and not is_end_site:
                node_stack.pop()
            else:
                is_end_site = bool(match["end"])
    except (ValueError, IndexError) as error:
        line_number, statement = text.count("\n", 0, match.start()) + 1, " ".join(match[0][:100].split())
        raise PiyingError(f"{file_name} has a broken hierarchy at line {line_number}: {statement}") from error
    if not nodes or node_stack != [-1]:
        raise PiyingError(f"{file_name} has a broken hierarchy: it has no ROOT, or its braces do not match.")
    return nodes


def _parse_offset(text: str) -> Array:
    offset = np.array(text.split(), float)
    if not (np.abs(offset) < MAX_MAGNITUDE).all():
        raise ValueError(offset)
    return offset


def _parse_frames(text: str, frame_count: int, channel_count: int, file_name: str) -> Array:
    if not re.search(r"^[^#\n]*\d", text, re.MULTILINE):
        raise PiyingError(f"{file_name} has no frames.")
    try:
        values = np.loadtxt(text.splitlines(), ndmin=2)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise PiyingError(f"{file_name} is cut off or damaged in its frames: {cause}.") from error
    if values.shape[1] != channel_count:
        raise PiyingError(f"{file_name} has {values.shape[1]} numbers a frame for {channel_count} channels.")
    if len(values) < frame_count - 1:  # some exporters count one too many
        raise PiyingError(f"{file_name} is cut off: it has {len(values)} of its {frame_count} frames.")
    if not (is_valid := (values.min(axis=1) > -MAX_MAGNITUDE) & (values.max(axis=1) < MAX_MAGNITUDE)).all():
        raise PiyingError(f"{file_name} has a value that is not a number in frame {is_valid.argmin() + 1}.")
    return values


def _parse_frame_rate(frame_time: str, file_name: str) -> float:
    try:
        frame_time_s = float(frame_time)
    except ValueError:
        frame_time_s = 0.0
    max_time_s, min_time_s = (1 / frame_rate for frame_rate in FRAME_RATE_RANGE)
    if not min_time_s <= frame_time_s <= max_time_s:
        raise PiyingError(f"{file_name} has a Frame Time of {frame_time}: it must be from {min_time_s} to 1 second.")
    integer_rate = round(1 / frame_time_s)  # 0.016667 means 60, but 29.97 is not rounded
    return float(integer_rate) if abs(integer_rate * frame_time_s - 1) < INTEGER_RATE_TOLERANCE else 1 / frame_time_s

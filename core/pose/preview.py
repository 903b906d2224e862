"""A preview video that overlays the captured skeletons on the footage, for review without Blender."""

from pathlib import Path

import cv2
import numpy as np

from ..arrays import Array
from ..files import write_atomically
from ..motion import Camera, Motion
from ..motion import quaternions as quat
from ..motion.motion import LOW_CONFIDENCE_THRESHOLD
from ..motion.skeleton import CONTACT_JOINTS
from ..progress import Progress, ignore_progress
from ..video.reader import Video
from ..video.writer import VideoWriter
from .camera_model import BLENDER_CAMERA_AXIS_SIGNS, project_points
from .review_markers import compute_gap_mask

MAX_SIDE_PX = 960
_SIDE_PX_PER_LINE_WIDTH = 480
_MAX_COORDINATE_PX = 1e5  # keeps the fixed-point coordinates of off-screen joints within int32
_FRACTION_BITS = 4  # of OpenCV's fixed-point subpixel coordinates
# RGB
_LEFT_COLOR = (255, 140, 30)
_RIGHT_COLOR = (40, 190, 255)
_CENTER_COLOR = (255, 255, 255)
_LOW_CONFIDENCE_COLOR = (255, 40, 40)
_OUTLINE_COLOR = (0, 0, 0)


def write_preview(video: Video, motions: list[Motion], path: Path, progress: Progress = ignore_progress) -> None:
    """Write an H.264 video at the frame rate of `motions`, with each skeleton, its foot contacts and its label."""
    first_motion, side_px = motions[0], min(MAX_SIDE_PX, max(video.size))
    previous_frame, background = None, np.empty(0)
    with (
        write_atomically(path) as temporary_path,
        VideoWriter(temporary_path, first_motion.rate, {"preset": "veryfast"}) as writer,
    ):
        for frame_index, frame in enumerate(video.read_frames_at(first_motion.start + first_motion.times)):
            if frame is not previous_frame:
                previous_frame, background = frame, frame.to_rgb(side_px)
            image = background.copy()
            for person_number, motion in enumerate(motions, 1):
                draw_motion(image, motion, frame_index, f"{person_number}: " if len(motions) > 1 else "")
            writer.write_image(image)
            progress(frame_index / first_motion.frames)


def draw_motion(image: Array, motion: Motion, frame_index: int, label_prefix: str = "") -> None:
    """Draw one frame of `motion` on `image`, an RGB frame of its footage at any resolution."""
    time = frame_index / motion.rate
    if not motion.camera or compute_gap_mask(motion, np.array([time]))[0]:
        return
    pixels = _project_bones(motion, motion.camera, frame_index, (image.shape[1], image.shape[0]))
    polylines = ((pixels - 0.5) * 2**_FRACTION_BITS).astype(np.int32, order="C")  # OpenCV requires C order
    line_width = max(1, round(max(image.shape) / _SIDE_PX_PER_LINE_WIDTH))
    for name, polyline in zip(motion.skeleton.names, polylines, strict=True):
        color = _LEFT_COLOR if name.startswith("Left") else _RIGHT_COLOR if name.startswith("Right") else _CENTER_COLOR
        cv2.polylines(image, [polyline], False, color, 1 if "Hand" in name else line_width, cv2.LINE_AA, _FRACTION_BITS)
    for center in polylines[CONTACT_JOINTS, 1][motion.contacts[frame_index]].tolist():
        radius = 2 * line_width << _FRACTION_BITS
        cv2.circle(image, center, radius, _CENTER_COLOR, cv2.FILLED, cv2.LINE_AA, _FRACTION_BITS)

    label = next((segment.label for segment in motion.segments if segment.start <= time < segment.end), "")
    is_low_confidence = motion.confidence[frame_index] < LOW_CONFIDENCE_THRESHOLD
    color = _LOW_CONFIDENCE_COLOR if is_low_confidence else _CENTER_COLOR
    _draw_label(image, label_prefix + label, pixels.min(axis=(0, 1)), color, line_width)


def _project_bones(motion: Motion, camera: Camera, frame_index: int, size: tuple[int, int]) -> Array:
    """[joint_count, 3, 2]: the pixel coordinates of each joint's parent, the joint itself and its tip."""
    skeleton, heads = motion.skeleton, motion.positions[frame_index]
    tips = heads + quat.rotate(motion.world_rotations[frame_index], skeleton.tips - skeleton.rest)
    world_points = np.stack([heads[np.maximum(skeleton.parents, 0)], heads, tips], axis=1)
    camera_points = quat.rotate(quat.invert(camera.rotation[frame_index]), world_points - camera.position[frame_index])
    pixels = project_points(camera_points * BLENDER_CAMERA_AXIS_SIGNS, size, camera.focal_mm)
    return pixels.clip(-_MAX_COORDINATE_PX, _MAX_COORDINATE_PX)


def _draw_label(image: Array, text: str, top_left: Array, color: tuple[int, int, int], line_width: int) -> None:
    """Draw outlined `text` above the `top_left` corner of a bounding box, within the top and left image borders."""
    origin = (top_left.clip((4, 24 * line_width), None).astype(int) - (0, 5 * line_width)).tolist()
    font_scale = 0.2 + 0.2 * line_width
    for stroke_color, thickness in ((_OUTLINE_COLOR, line_width + 2), (color, line_width)):
        cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, stroke_color, thickness, cv2.LINE_AA)

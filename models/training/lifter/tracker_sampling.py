"""Run the pose landmarker on rendered avatars, and record its outputs together with the ground truth."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from ....core.arrays import Array
from ....core.motion import Camera, Motion, Skeleton
from ....core.motion import quaternions as quat
from ....core.motion.skeleton import JOINT
from ....core.pose.camera_model import BLENDER_CAMERA_AXIS_SIGNS, project_points, unproject_pixels
from ....core.video.frame import DecodedFrame
from ....core.video.landmark_models import CropBox, PoseEstimate, PoseLandmarker
from ..cmu import Clip, load_clips
from .avatar import load_avatar
from .render import Room, create_look_at_camera, render_frames

FRAME_RATE = 15.0
FRAME_SIZE = (288, 288)
AVATAR_POINT_COUNT = 90_000
ROOM_COUNT = 12
FOCAL_MM_PER_M = 14  # of camera distance: keeps the avatar's size in the image constant
INITIAL_CROP_FRACTION = 0.85  # of the frame's width
MIN_PRESENCE = 0.5
HELD_OUT_SUBJECTS = (2, 7, 13, 16)  # 2 punches, 7 walks, 13 and 16 jump
HELD_OUT_SUBJECT_STRIDE = 17  # its multiples are held out too


class TrackerSamples(NamedTuple):
    """Arrays [clip_count, frame_count, ...], in camera axes and metres."""

    joint_positions: Array  # ground truth
    joint_matrices: Array  # ground truth world rotations
    rays: Array  # the tracker's keypoints, at depth 1
    depth: Array
    visibility: Array
    keypoint_confidence: Array
    presence: Array


def is_held_out(clip: Clip) -> bool:
    """Return whether the subject of `clip` is reserved for evaluation."""
    return clip.subject in HELD_OUT_SUBJECTS or clip.subject % HELD_OUT_SUBJECT_STRIDE == 0


def sample_tracker_outputs(data_directory: Path, clip_count: int, frame_count: int, seed: int) -> TrackerSamples:
    """Render and track `clip_count` random excerpts of the training subjects, each of `frame_count` frames."""
    rng, landmarker = np.random.default_rng(seed), PoseLandmarker(is_full_precision=True)
    avatars = [load_avatar(path, AVATAR_POINT_COUNT) for path in sorted((data_directory / "avatars").glob("*.glb"))]
    clips = [
        clip
        for clip in load_clips(data_directory / "mocap" / "cmu.npz").values()
        if not is_held_out(clip) and clip.duration_s > (frame_count + 3) / FRAME_RATE
    ]
    # Long clips with varied poses are sampled most often.
    weights = np.array([clip.rotation_vectors.std(axis=0).mean() * clip.frame_count**0.5 for clip in clips], float)
    rooms, samples = [Room.generate_random(rng) for _ in range(ROOM_COUNT)], []
    for clip_index in range(clip_count):
        avatar = avatars[clip_index % len(avatars)]
        clip = clips[rng.choice(len(clips), p=weights / weights.sum())]
        motion = _sample_excerpt(clip, avatar.skeleton, frame_count, rng)
        camera = _sample_camera(motion, rng)
        camera_axes = quat.to_matrix(camera.rotation) * BLENDER_CAMERA_AXIS_SIGNS
        joint_positions = (motion.positions - camera.position[0]) @ camera_axes
        hips_px, head_px = project_points(joint_positions[0, [0, JOINT["Head"]]], FRAME_SIZE, camera.focal_mm)
        box = replace(CropBox.from_alignment_points(hips_px, head_px), side=INITIAL_CROP_FRACTION * FRAME_SIZE[0])
        images = list(render_frames([(avatar, motion)], camera, rooms[rng.integers(len(rooms))]))
        poses = _track_images(landmarker, images, box, mirror_phase=clip_index)
        samples.append(
            TrackerSamples(
                joint_positions=joint_positions,
                joint_matrices=camera_axes.swapaxes(1, 2)[:, None] @ quat.to_matrix(motion.world_rotations),
                rays=unproject_pixels(np.array([pose.keypoints for pose in poses]), FRAME_SIZE, camera.focal_mm),
                depth=np.array([pose.depth for pose in poses]),
                visibility=np.array([pose.visibility for pose in poses]),
                keypoint_confidence=np.array([pose.keypoint_confidence for pose in poses]),
                presence=np.array([pose.presence for pose in poses]),
            )
        )
    return TrackerSamples(*(np.array(arrays, np.float32) for arrays in zip(*samples, strict=True)))


def _sample_excerpt(clip: Clip, skeleton: Skeleton, frame_count: int, rng: np.random.Generator) -> Motion:
    """Return `frame_count` consecutive frames at FRAME_RATE, centered on the origin."""
    source_frame_count = int((frame_count + 1) / FRAME_RATE * clip.frame_rate) + 1
    start_frame = rng.integers(clip.frame_count - source_frame_count + 1)
    excerpt = clip.select_frames(slice(start_frame, start_frame + source_frame_count))
    motion = excerpt.to_motion(skeleton).resample(FRAME_RATE).select_frames(slice(frame_count))
    return replace(motion, root=motion.root - motion.root.mean(axis=0) * (1, 1, 0))


def _sample_camera(motion: Motion, rng: np.random.Generator) -> Camera:
    """Return a camera at a random position that pans to follow the hips."""
    distance_m = rng.uniform(2.3, 5.5) + np.abs(motion.root[:, :2]).max() / 2
    azimuth, height_m = rng.uniform(0, 2 * np.pi), rng.uniform(0.5, 2.8)
    position = np.array([distance_m * np.cos(azimuth), distance_m * np.sin(azimuth), height_m])
    return create_look_at_camera(position, motion.root, distance_m * FOCAL_MM_PER_M, FRAME_SIZE)


def _track_images(
    landmarker: PoseLandmarker, images: list[Array], box: CropBox, mirror_phase: int
) -> list[PoseEstimate]:
    """Track from the initial `box`, mirroring alternate crops. The first image is inferred twice, to refine `box`."""
    poses = []
    for index, image in enumerate(images):
        frame = DecodedFrame(0, av.VideoFrame.from_ndarray(image, "rgb24"), np.eye(3), FRAME_SIZE)
        for _ in range(2 if index == 0 else 1):
            pose = landmarker.infer_landmarks(frame, box, is_mirrored=(mirror_phase + index) % 2 == 1)
            if pose.presence > MIN_PRESENCE:
                box = pose.box
        poses.append(pose)
    return poses

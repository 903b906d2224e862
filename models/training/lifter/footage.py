"""Render the test clips and their ground truth: `python -m piying.models.training.lifter.footage DATA DIRECTORY`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....core.arrays import Array
from ....core.motion import Motion
from ....core.motion import quaternions as quat
from ....core.motion.foot_contacts import plant_feet
from ....core.video.writer import VideoWriter
from ..cmu import Clip, load_clips
from .avatar import Avatar, load_avatar
from .render import Actor, Room, create_look_at_camera, render_frames

FRAME_RATE = 30.0
FRAME_SIZE = (960, 540)
AVATAR_POINT_COUNT = 500_000
CODEC_OPTIONS = {"crf": "21", "preset": "veryfast"}
DEFAULT_CAMERA_TARGET = (0, 0, 0.95)  # hip height


def prepare_motion(
    clip: Clip,
    avatar: Avatar,
    time_range_s: tuple[float, float],
    heading_deg: float | None = None,
    center: tuple[float, float] = (0, 0),
) -> Motion:
    """Retarget `time_range_s` of `clip` to `avatar`, with its mean position at `center`.

    `heading_deg` sets the direction of its root translation, counterclockwise from +X.
    """
    motion = plant_feet(clip.to_motion(avatar.skeleton).resample(FRAME_RATE))
    motion = motion.select_frames(slice(*(round(time * FRAME_RATE) for time in time_range_s)))
    dx, dy = motion.root[-1, :2] - motion.root[0, :2]
    yaw = quat.from_axis_angle((0, 0, 1), 0 if heading_deg is None else np.radians(heading_deg) - np.arctan2(dy, dx))
    rotations = motion.rotations.copy()
    rotations[:, 0] = quat.multiply(yaw, rotations[:, 0])
    centered_root = motion.root - motion.root.mean(axis=0) * (1, 1, 0)
    return replace(motion, root=quat.rotate(yaw, centered_root) + (*center, 0), rotations=rotations)


def render_test_clip(
    video_path: Path,
    actors: list[Actor],
    camera_position: tuple[float, float, float],
    camera_targets: Array | None = None,
    focal_mm: float = 28,
) -> None:
    """Write a video, and beside it an .npz file of `joints` [person_count, frame_count, 22, 3] and `heights`."""
    frame_count = min(motion.frames for _, motion in actors)
    if camera_targets is None:
        camera_targets = np.tile(DEFAULT_CAMERA_TARGET, (frame_count, 1))
    camera = create_look_at_camera(np.array(camera_position), camera_targets, focal_mm, FRAME_SIZE)
    with VideoWriter(video_path, FRAME_RATE, CODEC_OPTIONS, FRAME_SIZE) as writer:
        for image in render_frames(actors, camera, Room.generate_random(np.random.default_rng(3))):
            writer.write_image(image)
    joints = np.array([motion.positions[:frame_count] for _, motion in actors], np.float32)
    heights = [avatar.skeleton.height for avatar, _ in actors]
    np.savez_compressed(video_path.with_suffix(".npz"), joints=joints, heights=heights, rate=FRAME_RATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains mocap/cmu.npz and avatars/")
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    clips, output_directory = load_clips(arguments.data / "mocap" / "cmu.npz"), arguments.output_directory
    woman = load_avatar(arguments.data / "avatars" / "AIAN_F_1_Casual.glb", AVATAR_POINT_COUNT)
    man = load_avatar(arguments.data / "avatars" / "Black_M_2_Milit.glb", AVATAR_POINT_COUNT)

    # Every clip's subject is held out of the lifter's training.
    walk = prepare_motion(clips["07_04"], woman, (0, 3.7), heading_deg=-20)
    render_test_clip(output_directory / "sample.mp4", [(woman, walk)], (0, -4.2, 1.3))
    walk = prepare_motion(clips["07_01"], man, (0, 2.6), heading_deg=0)
    pan_targets = np.linspace(walk.root[0], walk.root[-1], walk.frames)
    render_test_clip(output_directory / "pan.mp4", [(man, walk)], (0, -4, 1.4), pan_targets, focal_mm=32)
    crossing_actors = [
        (woman, prepare_motion(clips["02_01"], woman, (0, 2.6), heading_deg=180, center=(0, -0.4))),
        (man, prepare_motion(clips["07_01"], man, (0, 2.6), heading_deg=0, center=(0, 0.6))),
    ]
    render_test_clip(output_directory / "crossing.mp4", crossing_actors, (0, -4.6, 1.4))
    for file_name, clip_name, avatar, time_range_s, camera_position in (
        ("punch.mp4", "02_05", man, (0.5, 4.5), (2.2, -2.8, 1.3)),
        ("boxing.mp4", "13_17", woman, (7.5, 11.5), (2.2, -2.8, 1.3)),
        ("jabs.mp4", "13_18", woman, (9.5, 13.5), (2.2, -2.8, 1.3)),
        ("jump.mp4", "13_39", woman, (0, 2.9), (2.2, -3.6, 1.3)),
    ):
        motion = prepare_motion(clips[clip_name], avatar, time_range_s)
        render_test_clip(output_directory / file_name, [(avatar, motion)], camera_position)


if __name__ == "__main__":
    main()

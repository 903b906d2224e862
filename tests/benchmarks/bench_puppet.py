"""Time the puppet's mapping, baking, pose correction and rendering: `python tests/benchmarks/bench_puppet.py`."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import bpy
from bench_labels import FRAME_RATE, create_long_motion, reset_scene
from timing import exit_immediately, measure_duration

import piying
from piying.blender_addon.scene.puppet.render import render_movie
from piying.blender_addon.scene.puppet.render_settings import set_render_height
from piying.blender_addon.scene.puppet.scene_setup import drive_puppet
from piying.core.puppet.figure_file import read_figure
from piying.core.puppet.live import LivePuppetAnimator
from piying.core.puppet.settings import Direction
from piying.core.sources import MotionSource

LIVE_POSE_COUNT = 50
PLAYBACK_FRAME_COUNT = 100
RENDER_FRAME_COUNT = 6


def create_puppet_scene():
    reset_scene()
    bpy.ops.piying.add_puppet()


def drive_active_puppet(motion):
    drive_puppet(bpy.context, bpy.context.object, MotionSource("Take", [motion]), Direction(), 1)


def compute_live_poses(animator, motion):
    for _ in range(LIVE_POSE_COUNT):
        animator.compute_next_frame(replace(motion), 1 / FRAME_RATE)  # the copy has no cached positions


def evaluate_frames(scene):
    for frame in range(PLAYBACK_FRAME_COUNT):
        scene.frame_set(frame)


def main():
    piying.register()
    measure_duration("Add a stage and a puppet", create_puppet_scene)
    short_motion = create_long_motion(1).select_frames(slice(FRAME_RATE))
    drive_active_puppet(short_motion)  # loads the models
    for duration_min in (10, 1):
        create_puppet_scene()
        motion = create_long_motion(duration_min)
        measure_duration(f"Label, map and bake {duration_min} min at 30 fps", partial(drive_active_puppet, motion))
        bpy.context.object.pose.bones["head"].rotation_euler.z += 0.2
        measure_duration("  Teach", bpy.ops.piying.teach_puppet)
    animator = LivePuppetAnimator(read_figure("warrior")[0], Direction())
    measure_duration("One live pose", partial(compute_live_poses, animator, short_motion), LIVE_POSE_COUNT)
    scene = bpy.context.scene
    measure_duration("Evaluate one frame", partial(evaluate_frames, scene), PLAYBACK_FRAME_COUNT)
    scene.frame_end = RENDER_FRAME_COUNT
    with tempfile.TemporaryDirectory() as directory:
        for height_px in (720, 1080):
            set_render_height(scene, height_px)
            render_frames = partial(render_movie, scene, Path(directory, f"{height_px}.mp4"))
            measure_duration(f"Render one frame at {height_px}p, Cycles", render_frames, RENDER_FRAME_COUNT)


if __name__ == "__main__":
    main()
    exit_immediately()

"""Measure how much of a punch's speed capture preserves: `python bench_strikes.py DATA DIRECTORY`.

It renders held-out boxers into DIRECTORY, once. The time ranges, avatars and views differ from the test clips'.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from bench_accuracy import NO_HOG3D, patch_pose_functions

from piying.core.motion import quaternions as quat
from piying.core.pose.capture import capture_video
from piying.core.pose.settings import CaptureSettings
from piying.models.training.cmu import load_clips
from piying.models.training.lifter.avatar import load_avatar
from piying.models.training.lifter.footage import AVATAR_POINT_COUNT, prepare_motion, render_test_clip

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from pose_metrics import compute_pose_error_mm, compute_punch_speed_ratios

VIEW_AZIMUTHS_DEG = {
    "Front": (0,),
    "Front quarter": (45, -45),
    "Side": (90, -90),
    "Back quarter": (135, -135),
    "Back": (180,),
}
START_TIMES_S = {"13_17": (0, 13, 18, 23, 28, 33), "13_18": (0, 5, 15, 20), "17_10": (0, 4, 9, 14, 19)}  # by CMU clip
DURATION_S = 4
CAMERA_DISTANCE_M, CAMERA_HEIGHT_M = 3.6, 1.3
PATCHES_BY_ROW = {
    "All stages": {},
    "No HOG3D": NO_HOG3D,
    "Strikes by speed alone": {
        "shot_solver.sample_arm_motion_weights": lambda observations, times: np.ones((len(times), 2))
    },
}


def render_missing_videos(data_directory, video_directory):
    """Yield the view and the path of each video."""
    clips = load_clips(data_directory / "mocap" / "cmu.npz")
    avatar_paths = sorted((data_directory / "avatars").glob("*.glb"))
    cameras = [(view, azimuth_deg) for view, azimuths_deg in VIEW_AZIMUTHS_DEG.items() for azimuth_deg in azimuths_deg]
    for index, ((view, azimuth_deg), clip_name) in enumerate(product(cameras, START_TIMES_S)):
        path = video_directory / f"{clip_name}_{azimuth_deg}.mp4"
        if not path.exists():
            camera_index, start_times_s = index // len(START_TIMES_S), START_TIMES_S[clip_name]
            start_s = start_times_s[camera_index % len(start_times_s)]
            avatar = load_avatar(avatar_paths[(3 * index + 1) % len(avatar_paths)], AVATAR_POINT_COUNT)
            motion = prepare_motion(clips[clip_name], avatar, (start_s, start_s + DURATION_S))
            forward_x, forward_y, _ = quat.rotate(motion.rotations[:, 0], np.array([0, -1.0, 0])).mean(axis=0)
            azimuth = np.arctan2(forward_y, forward_x) + np.radians(azimuth_deg)
            position = CAMERA_DISTANCE_M * np.cos(azimuth), CAMERA_DISTANCE_M * np.sin(azimuth), CAMERA_HEIGHT_M
            render_test_clip(path, [(avatar, motion)], position)
        yield view, path


def main(data_directory, video_directory):
    video_directory.mkdir(parents=True, exist_ok=True)
    videos = list(render_missing_videos(data_directory, video_directory))
    for title, patches in PATCHES_BY_ROW.items():
        ratios_by_view, pose_errors_mm = {view: [] for view in VIEW_AZIMUTHS_DEG}, []
        for view, path in videos:
            ground_truth = np.load(path.with_suffix(".npz"))
            with patch_pose_functions(patches):
                motion = capture_video(path, CaptureSettings(height=float(ground_truth["heights"][0])))
            ratios_by_view[view] += compute_punch_speed_ratios(motion.positions, ground_truth["joints"][0])
            pose_errors_mm.append(compute_pose_error_mm(motion.positions, ground_truth["joints"][0]))
        all_ratios = np.concatenate([*ratios_by_view.values()])
        low, median, high = np.percentile(all_ratios, (10, 50, 90))
        print(
            f"{title}: mean {all_ratios.mean():.0%} of {len(all_ratios)}, median {median:.0%}, {low:.0%} to {high:.0%}"
        )
        for view, ratios in ratios_by_view.items():
            print(f"  {view} {np.mean(ratios):.0%} of {len(ratios)}")
        print(f"  pose {np.mean(pose_errors_mm):.1f} mm", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Check labels against those that the clips' names imply: `python tests/benchmarks/bench_label_checks.py DATA`.

A clip passes if it gets every expected label. A clip with none passes if it gets only Standing and Unknown.
"""

import sys
from fnmatch import fnmatch
from pathlib import Path

import bpy
from timing import exit_immediately

import piying
from piying.blender_addon.scene.labels.segments import read_segments
from piying.core.pose.capture import capture_video

EXPECTED_ACTION_LABELS = {  # by action name; the first matching pattern applies
    "Walk_*": {"Walking"},
    "Jog_*": {"Jogging"},
    "Sprint_*": {"Jogging"},
    "Sitting_*": {"Sitting"},
    "Driving_*": {"Sitting"},
    "Idle*": {"Standing"},
    "Jump_*": {"Jump"},
    "Punch_*": {"Fight"},
    "Sword_Attack*": {"Fight"},
    "Roll*": {"Flip"},
    "*": set(),
}
EMPTY_ACTIONS = ("Sit", "Walk")  # these contain only the T-pose
EXPECTED_VIDEO_LABELS = {
    "clips/backflip.mp4": {"Flip"},
    "clips/gainer.MOV": {"Flip"},
    "clips/double_cork.mp4": {"Flip"},
    "clips/park_walk_and_flip.mp4": {"Flip"},
    "clips/walk_side.mp4": {"Walking"},
    "clips/walk_away_follow_camera.mp4": {"Walking"},
    "clips/sprint_panning_camera.mp4": {"Jogging"},
    "clips/sit_stand_arms.mp4": {"Sitting", "Turn"},
    "clips/squats_portrait_5fps.mp4": set(),
    "clips/dance_room.mp4": set(),
    "clips/upper_body_sign_book.mkv": set(),
    "capture/lab_jump_a/video.mp4": {"Jump"},
    "capture/lab_jump_b/video.mp4": {"Jump"},
    "capture/lab_squat/video.mp4": set(),
    "capture/lab_walk/video.mp4": {"Walking"},
    "capture/room_walk_a/video.*": {"Walking"},
    "capture/room_walk_b/video.*": {"Walking"},
}


def check_labels(name, segments, expected_labels):
    """Print and return whether the clip passes."""
    actual_labels = {segment.label for segment in segments}
    is_correct = expected_labels <= actual_labels if expected_labels else actual_labels <= {"Standing", "Unknown"}
    print("pass" if is_correct else "FAIL", name, *(segment.label for segment in segments))
    return is_correct


def get_expected_labels(action_name):
    return next(labels for pattern, labels in EXPECTED_ACTION_LABELS.items() if fnmatch(action_name, pattern))


def main(data_directory):
    bpy.ops.wm.read_homefile(use_empty=True)
    piying.register()
    bpy.ops.import_scene.gltf(filepath=str(data_directory / "rigs" / "def_names_with_actions.glb"))
    bpy.ops.piying.label_all_actions()
    results = [
        check_labels(action.name, read_segments(action), get_expected_labels(action.name))
        for action in bpy.data.actions
        if action.name not in EMPTY_ACTIONS
    ]
    print(f"{sum(results)} of {len(results)} game actions")
    results = [
        check_labels(pattern, capture_video(next(data_directory.glob(pattern))).segments, expected_labels)
        for pattern, expected_labels in EXPECTED_VIDEO_LABELS.items()
    ]
    print(f"{sum(results)} of {len(results)} videos")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    exit_immediately()

"""Measure capture's accuracy, with and without each stage: `python bench_accuracy.py DATA [SCORER.py] [ROW...]`.

docs/accuracy.md describes DATA. Each result is scored from its BVH file by motion_metrics.py, or by a SCORER.py that
defines `read_motion(path)` and `score(times, positions, reference_times, reference_positions)`.
"""

import argparse
import io
import runpy
import sys
import tempfile
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import av
import cv2
import numpy as np
from motion_metrics import compute_metrics, load_trajectories

from piying.core.arrays import compute_norms
from piying.core.motion.bvh_writer import write_bvh
from piying.core.pose.capture import capture_video
from piying.core.pose.settings import CaptureSettings
from piying.core.video.frame import DecodedFrame
from piying.core.video.keypoints import KEYPOINT_INDEX
from piying.core.video.landmark_models import CropBox, PoseLandmarker

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from pose_metrics import compute_punch_speed_ratios, compute_root_displacement
from videos import DATA_DIRECTORY, create_static_frames, load_ground_truth, write_video

METRIC_NAMES = ("pose_mm", "limb_deg", "world_mm", "jitter", "slide_mm", "speed_pct")
LAB_CASES = ("lab_walk", "lab_squat")
# Replacements that disable a stage, by the name that they patch in `piying.core.pose`.
NO_HOG3D = {
    "rectify.compute_static_weights": lambda observations: np.zeros_like(observations.keypoint_confidence),
    "shot_solver.sample_arm_motion_weights": lambda observations, times: np.zeros((len(times), 2)),
}
NO_REPROJECTION = {
    "shot_solver.refit_limbs": lambda skeleton, root, rotations, lifter_input: rotations,
    "shot_solver.refit_root": lambda skeleton, root, rotations, lifter_input: root,
}
NO_TRAJECTORY = {"shot_solver.solve_root_trajectory": lambda measurements, *_: measurements.root}
NO_VERTICAL_EDGES = {"solve.refine_up_direction": lambda track, shot_bounds, focal_mm, initial_up: initial_up}
LSP_LIMBS = {  # the indices of each limb's ends in Leeds Sports Pose, on the right and then on the left
    ("Hip", "Knee"): ((2, 1), (3, 4)),
    ("Knee", "Ankle"): ((1, 0), (4, 5)),
    ("Shoulder", "Elbow"): ((8, 7), (9, 10)),
    ("Elbow", "Wrist"): ((7, 6), (10, 11)),
}


def create_configurations(heavy_model_directory):
    """Return the fields of `CaptureSettings` and the patches, by row name."""
    heavy_settings = {"best": True, "model_folder": heavy_model_directory}
    return {
        "Fast": ({}, {}),
        "Best": ({"best": True}, {}),
        **({"Best, heavy model": (heavy_settings, {})} if heavy_model_directory else {}),
        "No HOG3D": ({}, NO_HOG3D),
        "No upright edges": ({}, NO_VERTICAL_EDGES),
        "No refit": ({}, NO_REPROJECTION),
        "No foot locking": ({"foot_lock": 0}, {}),
        "No smoothing": ({"smoothing": 0}, {}),
        "No solve": ({"foot_lock": 0, "smoothing": 0}, NO_HOG3D | NO_REPROJECTION | NO_TRAJECTORY),
    }


@contextmanager
def patch_pose_functions(patches):
    with ExitStack() as stack:
        for name, replacement in patches.items():
            stack.enter_context(patch(f"piying.core.pose.{name}", replacement))
        yield


def capture_test_clip(name):
    """Return the captured joint positions of a rendered clip, and its ground truth."""
    ground_truth, height = load_ground_truth(name)
    return capture_video(DATA_DIRECTORY / f"{name}.mp4", CaptureSettings(height=height)).positions, ground_truth


def compute_jump_height(positions):
    return positions[:, 0, 2].max() - positions[0, 0, 2]


def print_test_clip_results():
    for name, measure in (("jump", compute_jump_height), ("pan", compute_root_displacement)):
        actual, expected = capture_test_clip(name)
        print(f"{name}: {measure(actual) / measure(expected):.0%} of the ground truth")
    for name in ("punch", "boxing", "jabs"):
        print(f"{name}, mean punch speed: {np.mean(compute_punch_speed_ratios(*capture_test_clip(name))):.0%}")
    for title, patches in (("with", {}), ("without", NO_HOG3D)):
        with patch_pose_functions(patches), tempfile.TemporaryDirectory() as directory:
            positions = capture_video(write_video(Path(directory, "static.mp4"), create_static_frames())).positions
        displacement_mm = 1e3 * compute_norms(np.diff(positions, axis=0)).mean()
        print(f"static person, {title} HOG3D: {displacement_mm:.2f} mm per frame")


def score_file(result_path, case_directory, scorer):
    paths = result_path, case_directory / "reference.npz"
    if scorer:
        metrics = scorer["score"](*(array for path in paths for array in scorer["read_motion"](path)))
    else:
        metrics = compute_metrics(*map(load_trajectories, paths))
    return np.array([metrics[name] for name in METRIC_NAMES])


def score_captures(case_directories, scorer, settings, patches):
    """Capture each case's video, and return the metrics by case name."""
    scores = {}
    with patch_pose_functions(patches), tempfile.TemporaryDirectory() as temporary_directory:
        result_path = Path(temporary_directory, "result.bvh")
        for directory in case_directories:
            write_bvh(capture_video(next(directory.glob("video.*")), CaptureSettings(**settings)), result_path)
            scores[directory.name] = score_file(result_path, directory, scorer)
    return scores


def score_stored_results(case_directories, scorer):
    """Return the metrics of other programs' results, by file stem and then by case name."""
    scores = {}
    for directory in case_directories:
        for path in sorted(set(directory.glob("*.npz")) - {directory / "reference.npz"}):
            scores.setdefault(path.stem, {})[directory.name] = score_file(path, directory, scorer)
    return scores


def print_row(title, values):
    print(f"| {title} |", *(f"{value:.1f} |" for value in values), flush=True)


def print_scores(title, scores, show_cases):
    for case_name in scores if show_cases else ():
        print_row(case_name, scores[case_name])
    print_row(f"{title}, {len(scores)} takes", np.mean([*scores.values()], axis=0))
    if set(LAB_CASES) < scores.keys():
        print_row(f"{title}, lab", np.mean([scores[case_name] for case_name in LAB_CASES], axis=0))


def estimate_keypoints(landmarker, bgr_image):
    """The image is already a crop, so no detector runs: keep the best of four rotations, then refine its box."""
    height, width = np.array(bgr_image.shape[:2]) // 2 * 2
    frame = DecodedFrame(0, av.VideoFrame.from_ndarray(bgr_image[:height, :width], "bgr24"), np.eye(3), (width, height))
    boxes = [CropBox(width / 2, height / 2, max(width, height), quadrant * np.pi / 2) for quadrant in range(4)]
    initial_pose = max((landmarker.infer_landmarks(frame, box) for box in boxes), key=lambda pose: pose.quality)
    refined_pose = landmarker.infer_landmarks(frame, initial_pose.box)
    return max(initial_pose, refined_pose, key=lambda pose: pose.quality).keypoints


def compute_pcp(data_directory):
    """Return the strict PCP of each of LSP_LIMBS: both ends must be within half of the limb's length."""
    archive, landmarker, is_correct = zipfile.ZipFile(data_directory / "lsp_test.zip"), PoseLandmarker(), []
    image_names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
    annotations = np.load(io.BytesIO(archive.read("joints.npy")))[..., :2]
    keypoint_indices = np.array(
        [[KEYPOINT_INDEX[side + end] for end in limb] for limb in LSP_LIMBS for side in ("Right", "Left")]
    )
    annotation_indices = np.array([*LSP_LIMBS.values()]).reshape(-1, 2)
    for image_name, annotation in zip(image_names, annotations, strict=True):
        image = cv2.imdecode(np.frombuffer(archive.read(image_name), np.uint8), cv2.IMREAD_COLOR)
        actual_ends, expected_ends = (
            estimate_keypoints(landmarker, image)[keypoint_indices],
            annotation[annotation_indices],
        )
        limb_lengths = compute_norms(expected_ends[:, 0] - expected_ends[:, 1])
        is_correct.append(compute_norms(actual_ends - expected_ends).max(axis=1) <= limb_lengths / 2)
    return np.mean(is_correct, axis=0).reshape(-1, 2).mean(axis=1)


def print_pcp(data_directory):
    scores = compute_pcp(data_directory)
    limb_scores = (f"{'-'.join(limb)} {score:.3f}" for limb, score in zip(LSP_LIMBS, scores, strict=True))
    print(f"PCP {scores.mean():.3f}:", *limb_scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help="only these, such as Fast, Stored, Rendered or PCP")
    parser.add_argument("--takes", default="capture", help="the subdirectory of DATA to score (default: capture)")
    parser.add_argument("--heavy", type=Path, help="the directory of the heavy model")
    parser.add_argument("--cases", action="store_true", help="print each case too")
    arguments = parser.parse_intermixed_args()
    has_scorer = arguments.rows and arguments.rows[0].endswith(".py")
    scorer = runpy.run_path(arguments.rows.pop(0)) if has_scorer else None
    configurations = create_configurations(arguments.heavy)
    all_rows = {*configurations, "Stored", "Rendered", "PCP"}
    selected_rows = set(arguments.rows) or all_rows
    if unknown_rows := selected_rows - all_rows:
        parser.error(f"unknown rows: {', '.join(sorted(unknown_rows))}")
    takes_directory = arguments.data / arguments.takes
    case_directories = sorted(path.parent for path in takes_directory.glob("*/reference.npz"))
    if not case_directories and selected_rows - {"Rendered", "PCP"}:
        parser.error(f"{takes_directory} has no CASE/reference.npz: docs/accuracy.md describes the layout")
    print("| |", *(f"{name} |" for name in METRIC_NAMES))
    for title, (settings, patches) in configurations.items():
        if title in selected_rows:
            print_scores(title, score_captures(case_directories, scorer, settings, patches), arguments.cases)
    if "Stored" in selected_rows:
        for title, scores in score_stored_results(case_directories, scorer).items():
            print_scores(title, scores, arguments.cases)
    if "Rendered" in selected_rows:
        print_test_clip_results()
    if "PCP" in selected_rows:
        print_pcp(arguments.data)


if __name__ == "__main__":
    main()

"""Measure the activation ranges of the landmark models, for quantizing their backbones to 8-bit integers.

`python -m piying.models.training.calibrate DIRECTORY` samples the videos in DIRECTORY and writes models/ranges.json.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ...core.arrays import Array
from ...core.video.landmark_models import (
    ACTIVATION_RANGES_PATH,
    HAND_MODEL_PATH,
    POSE_MODEL_PATH,
    CropBox,
    HandLandmarker,
    PersonDetector,
    PoseLandmarker,
)
from ...core.video.pose_tracker import compute_hand_box
from ...core.video.quantization import ModelGraph
from ...core.video.reader import open_video
from ...core.video.tracklet import NOMINAL_CROP_SIZE_M

# Quantizing the first layers loses too much precision, and quantizing those after the backbone saves little time.
QUANTIZED_LAYERS = {POSE_MODEL_PATH: slice(4, 69), HAND_MODEL_PATH: slice(3, -8)}
FRAMES_PER_VIDEO = 6
MIN_SCORE = 0.5  # of a person's detection and of a hand's presence
MINIMUM_PERCENTILE, MAXIMUM_PERCENTILE = 20, 80  # over the crops: clipping rare extremes gives finer quantization


def collect_crops(video_directory: Path) -> dict[Path, list[Array]]:
    """Return calibration inputs for each landmark model, by the model's path."""
    detector = PersonDetector()
    pose_landmarker, hand_landmarker = PoseLandmarker(is_full_precision=True), HandLandmarker(is_full_precision=True)
    hand_size_px = hand_landmarker.input_size_px
    crops: dict[Path, list[Array]] = {POSE_MODEL_PATH: [], HAND_MODEL_PATH: []}
    for video in map(open_video, sorted(video_directory.iterdir())):
        frame_box = CropBox(video.size[0] / 2, video.size[1] / 2, max(video.size))
        for time in np.linspace(0, video.times[-1], FRAMES_PER_VIDEO, endpoint=False):
            frame = next(video.read_frames(time))
            for detected_box in detector.detect_people(frame, frame_box, MIN_SCORE)[:1]:
                refined_box = pose_landmarker.infer_landmarks(frame, detected_box).box
                pose = pose_landmarker.infer_landmarks(frame, refined_box)
                crops[POSE_MODEL_PATH].append(pose.crop)
                hand_box = compute_hand_box(pose, "Left", pose.box.side / NOMINAL_CROP_SIZE_M)
                if hand_landmarker.infer_landmarks(frame, hand_box)[0] > MIN_SCORE:
                    crop_to_frame = hand_box.compute_crop_to_frame(hand_size_px)
                    crops[HAND_MODEL_PATH].append(frame.extract_crop(crop_to_frame, (hand_size_px, hand_size_px)))
    return crops


def measure_activation_ranges(model_path: Path, crops: list[Array]) -> dict[int, list[float]]:
    """Return [minimum, maximum] by tensor index, for the quantized layers' outputs and for their input."""
    graph, layers = ModelGraph(model_path.read_bytes()), QUANTIZED_LAYERS[model_path]
    tensor_indices = graph.get_activation_indices()[layers.start - 1 : layers.stop]
    graph.prune_to_outputs(tensor_indices)
    interpreter = Interpreter(model_content=graph.to_bytes())
    interpreter.allocate_tensors()
    extrema = []
    for crop in crops:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], crop[None])
        interpreter.invoke()
        extrema.append([(values.min(), values.max()) for values in map(interpreter.get_tensor, tensor_indices)])
    minima, maxima = np.array(extrema, float).T
    lower_bounds = np.minimum(np.percentile(minima, MINIMUM_PERCENTILE, axis=1), 0)
    upper_bounds = np.percentile(maxima, MAXIMUM_PERCENTILE, axis=1)
    return dict(zip(tensor_indices, np.c_[lower_bounds, upper_bounds].round(2).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains only videos of people")
    crops_by_model = collect_crops(parser.parse_args().directory)
    ranges = {path.name: measure_activation_ranges(path, crops) for path, crops in crops_by_model.items()}
    ACTIVATION_RANGES_PATH.write_text(json.dumps(ranges) + "\n")


if __name__ == "__main__":
    main()

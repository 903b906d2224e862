"""Google's BlazePose and hand models, run in LiteRT. An instance must be used by one thread at a time.

LiteRT is imported only when a model is constructed. Blender's own process must never load it: on Windows, Blender
preloads a C++ runtime that is older than the one that LiteRT is linked with.
"""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from ..arrays import Array
from ..errors import PiyingError
from ..files import MODEL_DIRECTORY
from ..windows_runtime import load_windows_runtime
from .frame import DecodedFrame
from .keypoints import MIRRORED_KEYPOINTS

DETECTOR_MODEL_PATH = MODEL_DIRECTORY / "pose_detection.tflite"
POSE_MODEL_PATH = MODEL_DIRECTORY / "pose_landmark_full.tflite"
HAND_MODEL_PATH = MODEL_DIRECTORY / "hand_landmark_full.tflite"
ACTIVATION_RANGES_PATH = MODEL_DIRECTORY / "ranges.json"
HEAVY_MODEL_NAME = "pose_landmark_heavy.tflite"
CROP_SCALE = 1.15  # of the circle around the body; about 5% more accurate than MediaPipe's 1.25

_KEYPOINT_LANDMARKS = [0, 7, 8, *range(11, 21), *range(23, 33)]  # BlazePose's index for each of KEYPOINT_NAMES
_ALIGNMENT_LANDMARKS = [33, 34]  # the hips' center and the top of the circle, which define the next crop
_REFINED_LANDMARKS = np.array(_KEYPOINT_LANDMARKS + _ALIGNMENT_LANDMARKS)
_HEATMAP_WINDOW = np.arange(-3, 4)  # offsets of the heatmap cells that refine a landmark
_SEGMENTATION_OUTPUT = b"Identity_2"  # the person mask is unused, and takes a quarter of the inference time

_ANCHOR_LAYERS = ((28, 2), (14, 2), (7, 6))  # the detector's (grid size, anchors per cell)
_DETECTION_POINTS = [0, 2, 3]  # of a detection's six (x, y) pairs: the face's center, then the alignment points
_SUPPRESSION_DISTANCE = 0.6  # in face widths: detections whose faces are nearer are merged


@dataclass(frozen=True)
class CropBox:
    """A square region of a frame, rotated so that the body in it is upright."""

    x: float  # of the center, pixels
    y: float
    side: float  # pixels
    angle: float = 0.0  # radians, clockwise on screen

    @classmethod
    def from_alignment_points(cls, center: Array, top: Array) -> Self:
        """The box around the circle with `center` whose top is at `top`. Both are [2], in pixels."""
        dx, dy = (top - center).tolist()
        return cls(float(center[0]), float(center[1]), 2 * CROP_SCALE * np.hypot(dx, dy), np.arctan2(dx, -dy))

    @property
    def center(self) -> Array:
        return np.array([self.x, self.y])

    def compute_crop_to_frame(self, crop_size_px: int, is_mirrored: bool = False) -> Array:
        """[3, 3]: the affine transform from a crop of this box, `crop_size_px` wide, to frame coordinates."""
        cos = np.cos(self.angle) * self.side / crop_size_px
        sin = np.sin(self.angle) * self.side / crop_size_px
        linear = np.array([[-cos, -sin], [-sin, cos]] if is_mirrored else [[cos, -sin], [sin, cos]])
        matrix = np.eye(3)
        matrix[:2, :2], matrix[:2, 2] = linear, self.center - linear.sum(axis=1) * crop_size_px / 2
        return matrix


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """The landmark model's output for one crop."""

    presence: float  # the probability that the crop contains a person
    keypoints: Array  # [keypoints, 2], frame pixels
    depth: Array  # [keypoints], meters behind the hips: the model's approximate estimate
    visibility: Array  # [keypoints], 0 to 1: inside the frame and not occluded
    keypoint_confidence: Array  # [keypoints], 0 to 1: the heatmap's peak near the keypoint
    box: CropBox  # the crop that fits this pose
    crop: Array  # [256, 256, 3], RGB from 0 to 1: the model's input
    crop_to_frame: Array  # [3, 3], for `crop`

    @property
    def quality(self) -> float:
        """0 to 1: a score for comparing two estimates of one person."""
        return self.presence * float(self.keypoint_confidence.mean())

    def swap_sides(self) -> Self:
        """A copy in which the left and right keypoints are exchanged."""
        return replace(
            self,
            keypoints=self.keypoints[MIRRORED_KEYPOINTS],
            depth=self.depth[MIRRORED_KEYPOINTS],
            visibility=self.visibility[MIRRORED_KEYPOINTS],
            keypoint_confidence=self.keypoint_confidence[MIRRORED_KEYPOINTS],
        )


class _LiteRTModel:
    """An interpreter whose input is one square RGB image."""

    def __init__(self, model: bytes, thread_count: int) -> None:
        load_windows_runtime()
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_content=model, num_threads=thread_count)
        self._interpreter.allocate_tensors()
        input_details = self._interpreter.get_input_details()[0]
        self._input_index, self.input_size_px = input_details["index"], int(input_details["shape"][1])
        self._output_indices = {output["name"]: output["index"] for output in self._interpreter.get_output_details()}

    def _extract_input(self, frame: DecodedFrame, box: CropBox, is_mirrored: bool = False) -> tuple[Array, Array]:
        """The crop of `box` at the model's input size, and its transform [3, 3] to frame coordinates."""
        crop_to_frame = box.compute_crop_to_frame(self.input_size_px, is_mirrored)
        return frame.extract_crop(crop_to_frame, (self.input_size_px, self.input_size_px)), crop_to_frame

    def _run_inference(self, image: Array, *output_names: str) -> list[Array]:
        self._interpreter.set_tensor(self._input_index, image[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(self._output_indices[name])[0] for name in output_names]


class PersonDetector(_LiteRTModel):
    """Detects people whose faces span at least a few percent of the crop."""

    def __init__(self, thread_count: int = 1) -> None:
        super().__init__(_read_model(DETECTOR_MODEL_PATH), thread_count)
        anchor_layers = []
        for grid_size, anchor_count in _ANCHOR_LAYERS:
            cell_centers = (np.indices((grid_size, grid_size))[::-1].reshape(2, -1).T + 0.5) / grid_size
            anchor_layers.append(cell_centers.repeat(anchor_count, axis=0))
        self._anchors = np.concatenate(anchor_layers)

    def detect_people(self, frame: DecodedFrame, box: CropBox, min_score: float) -> list[CropBox]:
        """A crop for each person in `box`, by decreasing score, after weighted non-maximum suppression."""
        crop, crop_to_frame = self._extract_input(frame, box)
        regressions, logits = self._run_inference(crop * 2 - 1, "Identity", "Identity_1")
        scores = _compute_sigmoid(logits[:, 0])
        anchor_indices = np.flatnonzero(scores > min_score)
        anchor_indices = anchor_indices[np.argsort(-scores[anchor_indices])]
        scores, face_widths = scores[anchor_indices], regressions[anchor_indices, 2]
        offsets = regressions[anchor_indices].reshape(-1, 6, 2)[:, _DETECTION_POINTS]
        points = offsets + self._anchors[anchor_indices, None] * self.input_size_px
        boxes, is_unassigned = [], np.ones(len(anchor_indices), bool)
        while is_unassigned.any():
            best_index = is_unassigned.argmax()
            face_distances = np.abs(points[:, 0] - points[best_index, 0]).max(axis=1)
            is_same_person = is_unassigned & (face_distances <= _SUPPRESSION_DISTANCE * abs(face_widths[best_index]))
            alignment_points = np.average(points[is_same_person, 1:], axis=0, weights=scores[is_same_person])
            boxes.append(CropBox.from_alignment_points(*apply_affine(crop_to_frame, alignment_points)))
            is_unassigned &= ~is_same_person
        return boxes


class PoseLandmarker(_LiteRTModel):
    def __init__(
        self, model_path: Path = POSE_MODEL_PATH, thread_count: int = 1, is_full_precision: bool = False
    ) -> None:
        super().__init__(_load_optimized_model(model_path, is_full_precision, _SEGMENTATION_OUTPUT), thread_count)

    def infer_landmarks(self, frame: DecodedFrame, box: CropBox, is_mirrored: bool = False) -> PoseEstimate:
        """The pose in `box`. `is_mirrored` flips the model's input only: the result is that of the unmirrored frame."""
        crop, crop_to_frame = self._extract_input(frame, box, is_mirrored)
        landmarks, presence, heatmaps, world_landmarks = self._run_inference(
            crop, "Identity", "Identity_1", "Identity_3", "Identity_4"
        )
        landmarks = landmarks.reshape(-1, 5)  # x, y, z, and the logits of visibility and presence
        crop_points, confidence = self._refine_landmarks(landmarks[_REFINED_LANDMARKS, :2], heatmaps)
        frame_points = apply_affine(crop_to_frame, crop_points)
        keypoints, alignment_points = frame_points[:-2], frame_points[-2:]
        is_in_frame = ((keypoints >= 0) & (keypoints <= frame.size)).all(axis=1)
        pose = PoseEstimate(
            presence=float(presence[0]),
            keypoints=keypoints,
            depth=world_landmarks.reshape(-1, 3)[_KEYPOINT_LANDMARKS, 2],
            visibility=_compute_sigmoid(landmarks[_KEYPOINT_LANDMARKS, 3]) * is_in_frame,
            keypoint_confidence=confidence[:-2] * is_in_frame,
            box=CropBox.from_alignment_points(*alignment_points),
            crop=crop,
            crop_to_frame=crop_to_frame,
        )
        return pose.swap_sides() if is_mirrored else pose

    def _refine_landmarks(self, crop_points: Array, heatmaps: Array) -> tuple[Array, Array]:
        """Move `crop_points` [n, 2] toward the local centroids of their heatmaps. Also return the local peaks [n]."""
        heatmap_size = len(heatmaps)
        cell_size_px = self.input_size_px / heatmap_size
        cells = np.round(crop_points / cell_size_px).astype(int)[..., None] + _HEATMAP_WINDOW  # [n, (x, y), window]
        x, y = cells[:, 0, None, :], cells[:, 1, :, None]
        is_inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < heatmap_size)
        logits = heatmaps[y % heatmap_size, x % heatmap_size, _REFINED_LANDMARKS[:, None, None]]
        probabilities = _compute_sigmoid(logits) * is_inside
        peaks, totals = probabilities.max(axis=(1, 2)), probabilities.sum(axis=(1, 2)) + 1e-9
        moments = np.stack([(probabilities * x).sum(axis=(1, 2)), (probabilities * y).sum(axis=(1, 2))], axis=1)
        centroids = moments / totals[:, None] * cell_size_px
        weights = np.clip(peaks * 4 - 1, 0, 1)  # 0 up to a peak of 0.25, and 1 from 0.5
        return crop_points + (centroids - crop_points) * weights[:, None], peaks


class HandLandmarker(_LiteRTModel):
    def __init__(self, thread_count: int = 1, is_full_precision: bool = False) -> None:
        super().__init__(_load_optimized_model(HAND_MODEL_PATH, is_full_precision), thread_count)

    def infer_landmarks(self, frame: DecodedFrame, box: CropBox) -> tuple[float, Array, Array]:
        """The probability of a hand, and its landmarks in frame pixels [21, 2] and in camera-axis meters [21, 3]."""
        crop, crop_to_frame = self._extract_input(frame, box)
        crop_landmarks, presence, landmarks_m = self._run_inference(crop, "Identity", "Identity_1", "Identity_3")
        landmarks_m = landmarks_m.reshape(-1, 3)
        # Undo the crop's rotation, without its scale.
        landmarks_m[:, :2] = landmarks_m[:, :2] @ crop_to_frame[:2, :2].T * (self.input_size_px / box.side)
        return float(presence[0]), apply_affine(crop_to_frame, crop_landmarks.reshape(-1, 3)[:, :2]), landmarks_m


def apply_affine(matrix: Array, points: Array) -> Array:
    """Transform `points` [..., 2] by the affine `matrix` [3, 3]."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def _compute_sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _read_model(path: Path) -> bytes:
    if not path.is_file():
        raise PiyingError(f"The model {path} is missing: install Piying again, or run `python build.py models`.")
    return path.read_bytes()


@cache
def _load_optimized_model(path: Path, is_full_precision: bool, unused_output_name: bytes = b"") -> bytes:
    """The model at `path` without the output `unused_output_name`, and quantized unless `is_full_precision`."""
    from .quantization import ModelGraph  # imports LiteRT

    graph = ModelGraph(_read_model(path))
    if not is_full_precision:
        activation_ranges = json.loads(ACTIVATION_RANGES_PATH.read_text())[path.name]
        graph.quantize_operators({int(index): value_range for index, value_range in activation_ranges.items()})
    graph.prune_to_outputs(graph.get_output_indices(excluded_name=unused_output_name))
    return graph.to_bytes()

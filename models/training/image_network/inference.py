"""From an image and a rough box to keypoints in pixels. The ONNX path needs only NumPy and OpenCV."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from .keypoints import CROP_MARGIN, CROP_SIZE_PX

PEAK_RADIUS_CELLS = 4  # a position is the mean of the heatmap within this distance of its peak
MAX_PASS_COUNT = 3
BOX_TOLERANCE = 0.12  # of the side: a crop whose edges are this close to those of the fitted box is final
_OUTPUT_NAMES = ("heatmaps", "depths", "log_errors", "rotations", "up", "log_crop_side", "presence_logit")

# From a crop [1, 3, size, size] to the fields of `network.Outputs`.
Model = Callable[[np.ndarray], Mapping[str, np.ndarray]]


class Box(NamedTuple):
    """An upright square, in pixels from the top left corner of the image."""

    left: float
    top: float
    side: float

    @classmethod
    def from_keypoints(cls, positions: np.ndarray) -> Self:
        lower, upper = positions.min(axis=0), positions.max(axis=0)
        side = max(CROP_MARGIN * float((upper - lower).max()), 1.0)
        left, top = (lower + upper - side) / 2
        return cls(float(left), float(top), side)


class Estimate(NamedTuple):
    positions: np.ndarray  # [keypoints, 2], pixels
    depths_m: np.ndarray  # [keypoints], behind the midpoint of the hips
    confidences: np.ndarray  # [keypoints], 0 to 1: the heatmap's mass around the position
    expected_errors_m: np.ndarray  # [keypoints, 2]: of the position and of the depth
    up: np.ndarray  # [3], in the axes of a camera aimed at the crop
    pixels_per_meter: float  # at the hips
    presence: float  # 0 to 1


def load_model(path: Path) -> Model:
    """An `.onnx` file runs in OpenCV; any other is a training run's weights, and runs in torch. Not thread-safe."""
    if path.suffix != ".onnx":
        return _load_torch_model(path)
    network = cv2.dnn.readNetFromONNX(np.fromfile(path, np.uint8))

    def run_network(crop: np.ndarray) -> dict[str, np.ndarray]:
        network.setInput(crop)
        return dict(zip(_OUTPUT_NAMES, network.forward(_OUTPUT_NAMES), strict=True))

    return run_network


def estimate_pose(model: Model, image: np.ndarray, box: Box) -> Estimate:
    """The person in `box` of the uint8 RGB `image`. The box is refitted to the keypoints until it agrees with them."""
    for _ in range(MAX_PASS_COUNT):
        estimate = decode_outputs(model(extract_crop(image, box)), box)
        fitted_box = Box.from_keypoints(estimate.positions)
        left_shift, top_shift, growth = np.subtract(fitted_box, box)
        if np.abs([left_shift, top_shift, left_shift + growth, top_shift + growth]).max() < BOX_TOLERANCE * box.side:
            break
        box = fitted_box
    return estimate


def extract_crop(image: np.ndarray, box: Box) -> np.ndarray:
    """[1, 3, size, size] from 0 to 1; black outside `image`. A large box is supersampled against aliasing."""
    size = CROP_SIZE_PX * max(1, round(box.side / CROP_SIZE_PX))
    step = box.side / size
    offset = (step - 1) / 2  # OpenCV's coordinates are those of pixel centers
    matrix = np.array([[step, 0, box.left + offset], [0, step, box.top + offset]])
    crop = cv2.warpAffine(image, matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    crop = cv2.resize(crop, (CROP_SIZE_PX, CROP_SIZE_PX), interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(crop.transpose(2, 0, 1)[None], np.float32) / 255


def decode_heatmaps(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions [keypoints, 2] from 0 to 1 and confidences [keypoints], from `logits` [keypoints, size, size]."""
    size = logits.shape[-1]
    probabilities = np.exp(logits - logits.max(axis=(1, 2), keepdims=True))
    probabilities /= probabilities.sum(axis=(1, 2), keepdims=True)
    peaks = np.array([cv2.GaussianBlur(heatmap, (5, 5), 0).argmax() for heatmap in probabilities])
    near_rows, near_columns = (
        abs(np.arange(size) - peak[:, None]) <= PEAK_RADIUS_CELLS for peak in divmod(peaks, size)
    )
    probabilities *= near_rows[:, :, None] & near_columns[:, None, :]
    masses = probabilities.sum(axis=(1, 2))
    marginals = np.stack([probabilities.sum(axis=1), probabilities.sum(axis=2)], axis=1) / masses[:, None, None]
    return marginals @ (np.arange(size) + 0.5) / size, masses


def decode_outputs(outputs: Mapping[str, np.ndarray], box: Box) -> Estimate:
    positions, confidences = decode_heatmaps(outputs["heatmaps"][0])
    crop_side_m = float(np.exp(outputs["log_crop_side"].item()))
    return Estimate(
        positions=positions * box.side + (box.left, box.top),
        depths_m=outputs["depths"][0] * crop_side_m,
        confidences=confidences,
        expected_errors_m=np.exp(outputs["log_errors"][0]) * crop_side_m,
        up=outputs["up"][0] / np.linalg.norm(outputs["up"]),
        pixels_per_meter=box.side / crop_side_m,
        presence=float(0.5 + 0.5 * np.tanh(outputs["presence_logit"].item() / 2)),
    )


def _load_torch_model(path: Path) -> Model:
    import torch

    from .export import load_network

    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = load_network(path).to(device).requires_grad_(False)

    def run_network(crop: np.ndarray) -> dict[str, np.ndarray]:
        outputs = network(torch.from_numpy(crop).to(device))
        return {name: tensor.cpu().numpy() for name, tensor in outputs._asdict().items()}

    return run_network

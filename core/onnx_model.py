"""Piying's trained sequence models: ONNX files that OpenCV's DNN module runs on overlapping windows."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .arrays import Array, interpolate_samples
from .errors import PiyingError
from .files import check_input_file
from .format_version import check_format_version

FORMAT_VERSION = 1
MAX_MODEL_SIZE_BYTES = 100_000_000
_DOC_STRING_FIELD = 6  # the field number in ONNX's ModelProto
_VARINT_WIRE_TYPE = 0
_LENGTH_DELIMITED_WIRE_TYPE = 2
_MAX_VARINT_SIZE_BYTES = 10


class OnnxModel:
    """Call it with windows [window_count, step_count, channel_count]. It is not thread-safe."""

    metadata: dict[str, Any]  # the JSON that training stored; always has "version", "kind" and the input "shape"

    def __init__(self, path: Path) -> None:
        model_bytes = path.read_bytes()
        try:
            self.metadata = json.loads(_read_doc_string(model_bytes))
            check_format_version(self.metadata["version"], FORMAT_VERSION, path.name)
            self._net = cv2.dnn.readNetFromONNX(np.frombuffer(model_bytes, np.uint8))
        except (ValueError, LookupError, TypeError, cv2.error) as error:
            raise PiyingError(f"{path.name} is not a model that Piying trained, or is damaged.") from error

    def __call__(self, windows: Array) -> Array:
        # OpenCV 4 fixes an LSTM's batch size when it loads the file, so the last batch is padded.
        batch = np.zeros(self.metadata["shape"], np.float32)
        outputs = []
        for start_index in range(0, len(windows), len(batch)):
            batch_windows = windows[start_index : start_index + len(batch)]
            batch[: len(batch_windows)] = batch_windows
            self._net.setInput(batch)
            outputs.append(self._net.forward()[: len(batch_windows)].copy())
        return np.concatenate(outputs)


def load_onnx_model(path: Path, kind: str) -> OnnxModel:
    """Load a model whose metadata names `kind`. The result is cached until the file's modification time changes."""
    check_input_file(path, MAX_MODEL_SIZE_BYTES)
    model = _load_cached_model(path.resolve(), path.stat().st_mtime_ns)
    if model.metadata.get("kind") != kind:
        raise PiyingError(f"{path.name} is a {model.metadata.get('kind')} model, not a {kind} model.")
    return model


def predict_per_frame(model: OnnxModel, features: Array, requested_frames: Array | None = None) -> Array:
    """[frame_count, class_count] from `features` [frame_count, channel_count], for a model with a "stride" in frames.

    With the mask `requested_frames`, which must select at least one frame, only the selected rows are valid.
    """
    window_length, stride = model.metadata["shape"][1], model.metadata["stride"]
    padding = max(window_length - len(features), -len(features) % stride)
    padded_features = np.pad(features, ((0, padding), (0, 0)))
    window_starts = compute_window_starts(len(padded_features), window_length, window_length // 2)
    frame_indices = window_starts[:, None] + np.arange(window_length)
    if requested_frames is None:
        is_needed = np.ones(len(window_starts), bool)
    else:
        is_needed = np.isin(frame_indices, np.flatnonzero(requested_frames)).any(axis=1)
    predictions = model(padded_features[frame_indices[is_needed]])
    window_outputs = np.zeros((len(window_starts), *predictions.shape[1:]))
    window_outputs[is_needed] = predictions
    step_outputs = average_overlapping_windows(window_outputs, window_starts // stride)
    return interpolate_samples(np.arange(len(features)), np.arange(len(step_outputs)) * stride, step_outputs)


def compute_window_starts(step_count: int, window_length: int, hop_length: int) -> Array:
    """Return the start indices of windows that cover `step_count` steps, which must be at least `window_length`."""
    return np.unique(np.r_[np.arange(0, step_count - window_length, hop_length), step_count - window_length])


def average_overlapping_windows(outputs: Array, window_starts: Array) -> Array:
    """[step_count, class_count]: overlap-add `outputs` [window_count, window_length, class_count] with triangles."""
    offsets = np.arange(outputs.shape[1])
    step_indices = (window_starts[:, None] + offsets).ravel()
    weights = np.tile(np.minimum(offsets, offsets[::-1]) + 1.0, len(window_starts))
    sums = [np.bincount(step_indices, weights * column) for column in outputs.reshape(len(step_indices), -1).T]
    return np.stack(sums, axis=1) / np.bincount(step_indices, weights)[:, None]


@lru_cache(maxsize=8)
def _load_cached_model(path: Path, modification_time_ns: int) -> OnnxModel:
    """`modification_time_ns` is only a part of the cache key."""
    return OnnxModel(path)


def _read_doc_string(message: bytes) -> bytes:
    """Scan the top-level fields of the protobuf `message` for `doc_string`, which OpenCV does not expose."""
    offset = 0

    def read_varint() -> int:
        nonlocal offset
        start_offset = offset
        while message[offset] & 0x80 and offset - start_offset < _MAX_VARINT_SIZE_BYTES - 1:
            offset += 1
        offset += 1
        return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(message[start_offset:offset]))

    while True:
        field_number, wire_type = divmod(read_varint(), 8)
        value = read_varint()
        if wire_type not in (_VARINT_WIRE_TYPE, _LENGTH_DELIMITED_WIRE_TYPE):
            raise ValueError("not an ONNX model")
        if field_number == _DOC_STRING_FIELD:
            return message[offset : offset + value]
        if wire_type == _LENGTH_DELIMITED_WIRE_TYPE:
            offset += value

"""Export a torch model to the ONNX format that `core.onnx_model` loads."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch

from ...core.files import write_atomically
from ...core.onnx_model import FORMAT_VERSION


def export_onnx_model(model: torch.nn.Module, path: Path, shape: tuple[int, ...], kind: str, **metadata: Any) -> None:
    """Write `model` for inputs of `shape` [batch, steps, channels], with `metadata` as JSON in its doc string."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but OpenCV 4 reads only its LSTMs
        torch.onnx.export(model, (torch.zeros(shape),), buffer, dynamo=False, opset_version=13)
    onnx_model = onnx.load_from_string(buffer.getvalue())
    onnx_model.doc_string = json.dumps({"version": FORMAT_VERSION, "kind": kind, "shape": shape, **metadata})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(onnx_model.SerializeToString())

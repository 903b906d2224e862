"""Export to ONNX with 8-bit weights, in operators that OpenCV 4.11 and 5 both run."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from .keypoints import CROP_SIZE_PX, KEYPOINTS
from .network import ImageNetwork, Outputs

INPUT_SHAPE = (1, 3, CROP_SIZE_PX, CROP_SIZE_PX)
FORMAT_VERSION = 1


def load_network(weights_path: Path) -> ImageNetwork:
    network = ImageNetwork()
    network.load_state_dict(torch.load(weights_path, map_location="cpu"))
    return network.eval()


def export_network(network: ImageNetwork, output_path: Path) -> None:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but it folds the shapes for OpenCV 4
        names = {"input_names": ["image"], "output_names": list(Outputs._fields)}
        torch.onnx.export(network, (torch.zeros(INPUT_SHAPE),), buffer, dynamo=False, opset_version=20, **names)
    model = onnx.load_from_string(buffer.getvalue())
    _quantize_matrices(model.graph)
    keypoint_names = [keypoint.name for keypoint in KEYPOINTS]
    metadata = {"version": FORMAT_VERSION, "kind": "image", "shape": INPUT_SHAPE, "keypoints": keypoint_names}
    model.doc_string = json.dumps(metadata)
    onnx.checker.check_model(model)
    output_path.write_bytes(model.SerializeToString())


def _quantize_matrices(graph: onnx.GraphProto) -> None:
    """Store each constant MatMul matrix as int8 with a scale per column. The arithmetic stays in float32."""
    matrix_names = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in matrix_names and len(tensor.dims) == 2]:
        name, matrix = tensor.name, numpy_helper.to_array(tensor)
        scales = np.abs(matrix).max(axis=0).clip(1e-12, None) / np.float32(127)
        inputs = {
            f"{name}_int8": np.round(matrix / scales).astype(np.int8),
            f"{name}_scale": scales.astype(np.float32),
            f"{name}_zero": np.zeros(len(scales), np.int8),
        }
        graph.initializer.remove(tensor)
        graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in inputs.items())
        graph.node.insert(0, helper.make_node("DequantizeLinear", list(inputs), [name], f"{name}_dequantize", axis=1))

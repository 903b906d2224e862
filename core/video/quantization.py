"""Load-time optimization of a LiteRT model: pruning of unused operators, and 8-bit quantization of its backbone."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..arrays import Array

_OP, _TYPE = schema.BuiltinOperator, schema.TensorType
_OUTPUT_CHANNEL_AXES = {_OP.CONV_2D: 0, _OP.DEPTHWISE_CONV_2D: 3}  # of the filter, for the operators that have one
_SCALE_PRESERVING_OPERATORS = (_OP.PAD, _OP.MAX_POOL_2D, _OP.RESIZE_BILINEAR)
_INITIAL_BUFFER_SIZE_BYTES = 1 << 23
_MAX_WEIGHT, _MAX_BIAS = 127, 2**30  # quantized magnitudes; a bias leaves headroom in the 32-bit accumulator


class ModelGraph:
    """A mutable copy of a single-subgraph model. Tensors are identified by their index in the subgraph."""

    def __init__(self, model: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(model, 0)
        self._model.signatureDefs = self._model.metadata = self._model.metadataBuffer = None
        self._subgraph = self._model.subgraphs[0]

    def prune_to_outputs(self, output_indices: list[int]) -> None:
        """Make `output_indices` the only outputs, and remove the operators and tensors that they do not depend on."""
        self._subgraph.outputs = output_indices
        required_indices, required_operators = set(output_indices), []
        for operator in reversed(self._subgraph.operators):
            if required_indices.intersection(operator.outputs):
                required_indices.update(operator.inputs)
                required_operators.append(operator)
        self._subgraph.operators = required_operators[::-1]
        for index, tensor in enumerate(self._subgraph.tensors):
            if index not in required_indices:
                self._model.buffers[tensor.buffer].data = None
                self._subgraph.tensors[index] = schema.TensorT(shape=[1])  # a placeholder preserves the other indices

    def get_output_indices(self, excluded_name: bytes = b"") -> list[int]:
        return [int(index) for index in self._subgraph.outputs if self._subgraph.tensors[index].name != excluded_name]

    def get_activation_indices(self) -> list[int]:
        """The output of each operator in execution order, except those that convert float16 weights."""
        return [
            int(operator.outputs[0])
            for operator in self._subgraph.operators
            if self._get_builtin_code(operator) != _OP.DEQUANTIZE
        ]

    def quantize_operators(self, activation_ranges: dict[int, list[float]]) -> None:
        """Convert each operator to int8 whose input and output have a [minimum, maximum] in `activation_ranges`."""
        tensors, operators = self._subgraph.tensors, []
        float16_indices = {
            operator.outputs[0]: operator.inputs[0]
            for operator in self._subgraph.operators
            if self._get_builtin_code(operator) == _OP.DEQUANTIZE
        }
        int8_indices: dict[int, int] = {}  # by the index of the corresponding float32 tensor
        for operator in self._subgraph.operators:
            code, output_index = self._get_builtin_code(operator), int(operator.outputs[0])
            if output_index not in activation_ranges or int(operator.inputs[0]) not in activation_ranges:
                operators.append(operator)
                continue
            input_indices = [int(index) for index in operator.inputs]
            activation_count = 2 if code == _OP.ADD else 1
            for slot, index in enumerate(input_indices[:activation_count]):
                if index not in int8_indices:
                    int8_indices[index] = self._add_activation_tensor(index, activation_ranges[index])
                    operators.append(self._create_conversion_operator(_OP.QUANTIZE, index, int8_indices[index]))
                input_indices[slot] = int8_indices[index]
            int8_output_index = self._add_activation_tensor(output_index, activation_ranges[output_index])
            int8_indices[output_index] = int8_output_index
            input_quantization = tensors[input_indices[0]].quantization
            if code in _SCALE_PRESERVING_OPERATORS:
                tensors[int8_output_index].quantization = input_quantization
            if code in _OUTPUT_CHANNEL_AXES:
                weights, bias = (self._read_float16_tensor(float16_indices[index]) for index in input_indices[1:])
                input_scale = input_quantization.scale[0]
                input_indices[1:] = self._add_filter_tensors(weights, bias, _OUTPUT_CHANNEL_AXES[code], input_scale)
            operator.inputs, operator.outputs = input_indices, [int8_output_index]
            # `prune_to_outputs` removes this conversion if no float operator reads the output.
            operators += [operator, self._create_conversion_operator(_OP.DEQUANTIZE, int8_output_index, output_index)]
        self._subgraph.operators = operators

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder(_INITIAL_BUFFER_SIZE_BYTES)
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _get_builtin_code(self, operator: schema.OperatorT) -> int:
        operator_code = self._model.operatorCodes[operator.opcodeIndex]
        return max(operator_code.builtinCode, operator_code.deprecatedBuiltinCode)

    def _read_float16_tensor(self, index: int) -> Array:
        tensor = self._subgraph.tensors[index]
        return self._model.buffers[tensor.buffer].data.view(np.float16).astype(np.float32).reshape(tensor.shape)

    def _create_conversion_operator(self, code: int, input_index: int, output_index: int) -> schema.OperatorT:
        operator_codes = self._model.operatorCodes
        operator_codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=2))
        return schema.OperatorT(opcodeIndex=len(operator_codes) - 1, inputs=[input_index], outputs=[output_index])

    def _add_activation_tensor(self, float_index: int, value_range: list[float]) -> int:
        """Add an int8 tensor with the shape of `float_index` that maps `value_range` to -128 through 127."""
        minimum, maximum = value_range
        scale = (maximum - minimum) / 255
        zero_point = round(-128 - minimum / scale)
        return self._add_tensor(self._subgraph.tensors[float_index].shape, _TYPE.INT8, np.array([scale]), zero_point)

    def _add_filter_tensors(self, weights: Array, bias: Array, channel_axis: int, input_scale: float) -> list[int]:
        """Add int8 weights with one scale for each output channel, and their int32 bias. Return both indices."""
        other_axes = tuple(axis for axis in range(weights.ndim) if axis != channel_axis)
        max_weights = np.abs(weights).max(axis=other_axes, keepdims=True)
        # A channel whose weights are near zero needs a coarser scale, or its bias would overflow.
        min_scales = np.abs(bias).reshape(max_weights.shape) / input_scale / _MAX_BIAS + 1e-9
        scales = np.maximum(max_weights / _MAX_WEIGHT, min_scales)
        bias_scales = scales.ravel() * input_scale
        int8_weights = np.round(weights / scales).astype(np.int8)
        int32_bias = np.round(bias / bias_scales).astype(np.int32)
        return [
            self._add_tensor(weights.shape, _TYPE.INT8, scales.ravel(), channel_axis=channel_axis, values=int8_weights),
            self._add_tensor(bias.shape, _TYPE.INT32, bias_scales, values=int32_bias),
        ]

    def _add_tensor(
        self,
        shape: tuple[int, ...],
        tensor_type: int,
        scales: Array,
        zero_point: int = 0,
        channel_axis: int = 0,
        values: Array | None = None,
    ) -> int:
        """Add a quantized tensor, which is constant if it has `values`, and return its index."""
        self._model.buffers.append(schema.BufferT(data=None if values is None else values.ravel().view(np.uint8)))
        quantization = schema.QuantizationParametersT(
            scale=scales.astype(np.float32),
            zeroPoint=np.full(len(scales), zero_point, np.int64),
            quantizedDimension=channel_axis,
        )
        self._subgraph.tensors.append(
            schema.TensorT(
                shape=np.array(shape, np.int32),
                type=tensor_type,
                buffer=len(self._model.buffers) - 1,
                name="",
                quantization=quantization,
            )
        )
        return len(self._subgraph.tensors) - 1

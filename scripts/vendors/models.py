"""ONNX models with the layers of well-known ones. A layer that only repeats another's kernels is left out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import onnx
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"


class Builder:
    """Collects a graph whose floats have one type."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []

    def input(self, *shape: int | str, dtype: DTypeLike | None = None) -> str:
        name = f"input{len(self.inputs)}"
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.random(shape, np.float32).astype(self.dtype))

    def apply(self, op: str, *inputs: str, outputs: int = 1, domain: str = "", **attributes: object) -> str:
        name = f"{op}{len(self.nodes)}"
        results = [name] + [f"{name}.{i}" for i in range(1, outputs)]
        node = helper.make_node(op, inputs, results, name, domain=domain)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return name

    def model(self, *outputs: str) -> onnx.ModelProto:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "model", self.inputs, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(MICROSOFT, 1)])


def resnet50(b: Builder, batch: int) -> onnx.ModelProto:
    def convolve(x: str, inputs: int, outputs: int, size: int, stride: int = 1) -> str:
        weight, bias = b.weight(outputs, inputs, size, size), b.weight(outputs)
        return b.apply("Conv", x, weight, bias, strides=[stride] * 2, pads=[size // 2] * 4)

    x = b.apply("Relu", convolve(b.input(batch, 3, 224, 224), 3, 64, 7, 2))
    x = b.apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for width, first_stride in (64, 1), (128, 2), (256, 2), (512, 2):
        for stride in first_stride, 1:
            y = b.apply("Relu", convolve(x, channels, width, 1))
            y = b.apply("Relu", convolve(y, width, width, 3, stride))
            if channels != 4 * width:
                x = convolve(x, channels, 4 * width, 1, stride)
            channels = 4 * width
            x = b.apply("Relu", b.apply("Add", x, convolve(y, width, channels, 1)))
    x = b.apply("Flatten", b.apply("GlobalAveragePool", x))
    return b.model(b.apply("Gemm", x, b.weight(1000, channels), b.weight(1000), transB=1))


def bert(b: Builder, batch: int) -> onnx.ModelProto:
    width, heads, length = 768, 12, 128

    def linear(x: str, inputs: int, outputs: int) -> str:
        return b.apply("Add", b.apply("MatMul", x, b.weight(inputs, outputs)), b.weight(outputs))

    def normalise(x: str, residual: str) -> str:
        return b.apply("LayerNormalization", b.apply("Add", x, residual), b.weight(width), b.weight(width))

    def project(x: str, *order: int) -> str:
        shape = b.constant(np.array([0, 0, heads, -1]))
        return b.apply("Transpose", b.apply("Reshape", linear(x, width, width), shape), perm=order)

    words = b.apply("Gather", b.weight(1000, width), b.input(batch, length, dtype=np.int64))
    x = normalise(words, b.weight(length, width))
    scores = b.apply("MatMul", project(x, 0, 2, 1, 3), project(x, 0, 2, 3, 1))
    scores = b.apply("Mul", scores, b.constant(np.array(0.125, b.dtype)))
    weights = b.apply("Softmax", b.apply("Add", scores, b.input(batch, 1, 1, length)))
    y = b.apply("Transpose", b.apply("MatMul", weights, project(x, 0, 2, 1, 3)), perm=[0, 2, 1, 3])
    y = b.apply("Reshape", y, b.constant(np.array([0, 0, width])))
    x = normalise(linear(y, width, width), x)
    y = b.apply("Gelu", linear(x, width, 4 * width))
    return b.model(normalise(linear(y, 4 * width, width), x))


def decoder(b: Builder, tokens: int) -> onnx.ModelProto:
    """A layer of Llama 3.2 1B with 4-bit weights, as ONNX Runtime GenAI exports it."""
    width, hidden, heads, kv_heads, head, block, past = 2048, 8192, 32, 8, 64, 32, 1024

    def linear(x: str, inputs: int, outputs: int) -> str:
        codes = b.constant(b.random.integers(0, 256, (outputs, inputs // block, block // 2), np.uint8))
        scales = b.weight(outputs * inputs // block)
        return b.apply("MatMulNBits", x, codes, scales, domain=MICROSOFT, K=inputs, N=outputs, bits=4, block_size=block)

    def normalise(x: str) -> str:
        return b.apply("SimplifiedLayerNormalization", x, b.weight(width))

    x = b.input(1, tokens, width)
    y = normalise(x)
    projections = [linear(y, width, count * head) for count in (heads, kv_heads, kv_heads)]
    caches = [b.input(1, kv_heads, past, head) for _ in range(2)]
    lengths = b.input(1, dtype=np.int32), b.constant(np.array(past + tokens, np.int32))
    angles = [b.weight(2 * past, head // 2) for _ in range(2)]
    attended = b.apply(
        "GroupQueryAttention",
        *projections,
        *caches,
        *lengths,
        *angles,
        outputs=3,
        domain=MICROSOFT,
        num_heads=heads,
        kv_num_heads=kv_heads,
        do_rotary=1,
    )
    x = b.apply("Add", x, linear(attended, width, width))
    y = normalise(x)
    gate = linear(y, width, hidden)
    y = b.apply("Mul", b.apply("Mul", gate, b.apply("Sigmoid", gate)), linear(y, width, hidden))
    return b.model(b.apply("Add", x, linear(y, hidden, width)), f"{attended}.1", f"{attended}.2")


MODELS: dict[str, Callable[[Builder], onnx.ModelProto]] = {
    "resnet50": lambda b: resnet50(b, 1),
    "resnet50-b16": lambda b: resnet50(b, 16),
    "bert": lambda b: bert(b, 1),
    "bert-b16": lambda b: bert(b, 16),
    "prompt": lambda b: decoder(b, 512),
    "token": lambda b: decoder(b, 1),
}

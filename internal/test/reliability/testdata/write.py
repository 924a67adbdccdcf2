"""Write the small models that the reliability tests run."""

from pathlib import Path

import numpy as np
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

import onnx
from onnx import TensorProto, numpy_helper

HERE = Path(__file__).parent
WIDTH = 8
random = np.random.default_rng(0)


def weight(name: str, *shape: int) -> TensorProto:
    return numpy_helper.from_array(random.standard_normal(shape, np.float32), name)


def save(name: str, graph: onnx.GraphProto) -> None:
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 17)]), HERE / name)


# Embedding, self-attention and normalisation, for any batch and length.
encoder = [
    make_node("Gather", ["table", "ids"], ["x"]),
    make_node("MatMul", ["x", "projection"], ["q"]),
    make_node("Transpose", ["x"], ["k"], perm=[0, 2, 1]),
    make_node("MatMul", ["q", "k"], ["scores"]),
    make_node("Softmax", ["scores"], ["weights"]),
    make_node("MatMul", ["weights", "x"], ["mixed"]),
    make_node("LayerNormalization", ["mixed", "scale"], ["y"]),
]
ids = make_tensor_value_info("ids", TensorProto.INT64, ["batch", "length"])
y = make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "length", WIDTH])
weights = [weight("table", 16, WIDTH), weight("projection", WIDTH, WIDTH), weight("scale", WIDTH)]
save("encoder.onnx", make_graph(encoder, "encoder", [ids], [y], weights))


def scalar(name: str, element: int) -> onnx.ValueInfoProto:
    return make_tensor_value_info(name, element, [])


# The sum of the numbers below "turns", one turn at a time.
body = make_graph(
    [make_node("Identity", ["going"], ["still"]), make_node("Add", ["sum", "turn"], ["next"])],
    "body",
    [scalar("turn", TensorProto.INT64), scalar("going", TensorProto.BOOL), scalar("sum", TensorProto.INT64)],
    [scalar("still", TensorProto.BOOL), scalar("next", TensorProto.INT64)],
)
loop = make_node("Loop", ["turns", "", "zero"], ["y"], body=body)
zero = numpy_helper.from_array(np.array(0, np.int64), "zero")
ports = [scalar("turns", TensorProto.INT64)], [scalar("y", TensorProto.INT64)]
save("loop.onnx", make_graph([loop], "loop", *ports, [zero]))

# A bilinear Resize and two layers. Float arithmetic on its shape makes a variant for each image size.
# The tests write weights.bin.
resizing = [
    make_node("Shape", ["image"], ["shape"]),
    make_node("Cast", ["shape"], ["float_shape"], to=TensorProto.FLOAT),
    make_node("Mul", ["float_shape", "scales"], ["float_sizes"]),
    make_node("Cast", ["float_sizes"], ["sizes"], to=TensorProto.INT64),
    make_node("Resize", ["image", "", "", "sizes"], ["larger"], mode="linear"),
    make_node("ReduceMean", ["larger"], ["mean"], axes=[2, 3], keepdims=0),
    make_node("MatMul", ["mean", "ones"], ["hidden"]),
    make_node("MatMul", ["hidden", "large"], ["y"]),
]
large = TensorProto(name="large", data_type=TensorProto.FLOAT, dims=[256, 2048], data_location=TensorProto.EXTERNAL)
large.external_data.add(key="location", value="weights.bin")
weights = [
    numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "scales"),
    numpy_helper.from_array(np.ones((2, 256), np.float32), "ones"),
    large,
]
image = make_tensor_value_info("image", TensorProto.FLOAT, [1, 2, "height", "width"])
y = make_tensor_value_info("y", TensorProto.FLOAT, [1, 2048])
save("resize.onnx", make_graph(resizing, "resize", [image], [y], weights))

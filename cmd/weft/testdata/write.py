"""Write the small models that the command line is tested on."""

from pathlib import Path

import numpy as np

import onnx
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).parent
X, COUNTS, Y = "a", "a=b/ü: 1", 'say "y" \\N & <b>'


def model(nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(X, TensorProto.FLOAT, ["rows", 2]),
        helper.make_tensor_value_info(COUNTS, TensorProto.INT64, ["rows", 1]),
    ]
    outputs = [helper.make_tensor_value_info(Y, TensorProto.FLOAT, ["rows", 2])]
    weights = [numpy_helper.from_array(np.array([10, 20], np.float32), "w")]
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("acme", 1)])


AFFINE = [
    helper.make_node("Cast", [COUNTS], ["factor"], to=TensorProto.FLOAT),
    helper.make_node("Mul", [X, "factor"], ["scaled"]),
    helper.make_node("Add", ["scaled", "w"], [Y], name='add"]; evil -> node'),
]
FOREIGN = [
    helper.make_node("Frobnicate", [X], ["t"], domain="acme"),
    helper.make_node("Twiddle", ["t", COUNTS], [Y], domain="acme"),
]

data = HERE / "affine" / "test_data_set_0"
data.mkdir(parents=True, exist_ok=True)
(HERE / "affine" / "weights.bin").unlink(missing_ok=True)
path = data.parent / "model.onnx"
onnx.save(model(AFFINE), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
onnx.save(model(FOREIGN), HERE / "foreign.onnx")
x, counts = np.array([[1, 2], [3, 4]], np.float32), np.array([[2], [3]], np.int64)
onnx.save_tensor(numpy_helper.from_array(x), data / "input_0.pb")
onnx.save_tensor(numpy_helper.from_array(counts), data / "input_1.pb")
onnx.save_tensor(numpy_helper.from_array((x * counts + [10, 20]).astype(np.float32)), data / "output_0.pb")

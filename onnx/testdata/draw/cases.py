"""Random nodes, and the case folders that hold them with their right values."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import DTypeLike, NDArray

import onnx
from onnx import helper, numpy_helper

Array = NDArray[Any]
MICROSOFT, ML = "com.microsoft", "ai.onnx.ml"
random = np.random.RandomState(0)


@dataclass
class Given:
    """An input of the model, with a symbolic size on its first axes. Other arrays become constants."""

    array: Array
    symbolic: int = 1


@dataclass
class Node:
    """One operator with its inputs. Its right values are `want`, or else ONNX Runtime's."""

    operator: str
    inputs: Sequence[Any]  # each is a Given, an Array or None
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    domain: str = MICROSOFT
    opset: int = 21
    want: list[Array] | None = None
    tolerance: float = 1e-4


FAMILIES: dict[str, Callable[[], Node]] = {}


def family(draw: Callable[[], Node]) -> Callable[[], Node]:
    """Register a function that draws a node."""
    FAMILIES[draw.__name__] = draw
    return draw


def pick(*choices: Any) -> Any:  # noqa: ANN401 (the choices may differ in type)
    return choices[random.randint(len(choices))]


def maybe(choice: object) -> Any:  # noqa: ANN401
    return pick(choice, None)


def floats(*shape: int) -> Array:
    return np.asarray(random.standard_normal(shape), np.float32)


def scales(*shape: int) -> Array:
    return np.asarray(random.uniform(0.01, 0.04, shape), np.float32)


def integers(dtype: DTypeLike, *shape: int) -> Array:
    return np.asarray(random.randint(0, 256, shape)).astype(dtype)


def below(limit: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
    return np.asarray(random.randint(0, limit, shape)).astype(dtype)


def model_of(nodes: Sequence[Node]) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Return a model with the nodes side by side, and its inputs."""
    graph, feeds = helper.make_graph([], "g", [], []), {}
    for n, node in enumerate(nodes):
        names = ["" if x is None else f"x{n}_{slot}" for slot, x in enumerate(node.inputs)]
        for name, x in zip(names, node.inputs, strict=True):
            if isinstance(x, Given):
                shape = [f"{name}_{axis}" if axis < x.symbolic else size for axis, size in enumerate(x.array.shape)]
                graph.input.append(
                    helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.array.dtype), shape)
                )
                feeds[name] = x.array
            elif x is not None:
                graph.initializer.append(numpy_helper.from_array(x, name))
        outputs = [f"{node.operator}{n}_{slot}" for slot in range(node.outputs)]
        attributes = {key: a for key, a in node.attributes.items() if a is not None}
        graph.node.append(helper.make_node(node.operator, names, outputs, domain=node.domain, **attributes))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        if node.operator == "MultiHeadAttention":  # The type of its scores cannot be inferred.
            graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    versions = {"": nodes[0].opset, MICROSOFT: 1, ML: 5 if nodes[0].operator == "TreeEnsemble" else 4}
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def run(model: onnx.ModelProto, feeds: dict[str, Array]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Without this, products of bytes saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds))


def right_values(node: Node) -> list[Array]:
    return node.want or run(*model_of([node]))


def standard(operator: str, *inputs: Array | None, **attributes: object) -> Array:
    """Return ONNX Runtime's result of a standard operator."""
    return right_values(Node(operator, inputs, attributes, domain=""))[0]


def write(
    folder: Path, model: onnx.ModelProto, inputs: Sequence[Array], outputs: Sequence[Array], tolerance: float
) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    for role, tensors in ("input", inputs), ("output", outputs):
        for slot, x in enumerate(tensors):
            (data / f"{role}_{slot}.pb").write_bytes(numpy_helper.from_array(x).SerializeToString())
    onnx.save(model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": 1e-4, "atol": tolerance}))


def record(folder: Path, nodes: Sequence[Node]) -> None:
    outputs = [y for node in nodes for y in right_values(node)]
    model, feeds = model_of(nodes)
    write(folder, model, list(feeds.values()), outputs, max(node.tolerance for node in nodes))

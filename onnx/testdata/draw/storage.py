"""Types that are only stored, sparse constants, and sequences at a model's edge."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from cases import Array, Given, Node, family, floats, integers, pick, write

import onnx
from onnx import helper, numpy_helper

FLOAT8 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz


def cast(x: Array, dtype: type, saturate: int = 1) -> Node:
    """Return a Cast with the values of ml_dtypes, which never saturates."""
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    top = float(ml_dtypes.finfo(dtype).max) if saturate and dtype in FLOAT8 else np.inf
    want: Array = np.clip(x.astype(np.float32), -top, top).astype(dtype)
    return Node("Cast", [Given(x)], {"to": to, "saturate": saturate}, domain="", opset=25, want=[want], tolerance=0)


def casts() -> list[Node]:
    """Return casts from every code of each type, and to it from every value and every tie between two."""
    nodes = [cast(integers(dtype, 7), np.float32) for dtype in (ml_dtypes.int2, ml_dtypes.uint2)]
    nodes.append(cast(np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e8m0fnu), np.float32))
    for dtype in (*FLOAT8, ml_dtypes.float4_e2m1fn):
        codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
        values = np.sort(codes.astype(np.float32)[np.isfinite(codes)])
        ties = (values[1:] + values[:-1]) / 2
        x = np.concatenate([values[::5], ties, ties[::3] * 1.001, values[[0, -1]] * 1.2, [np.inf]], dtype=np.float32)
        nodes += [cast(codes, np.float32), cast(x, dtype), cast(x[-3:], dtype, saturate=0)]
    return nodes


@family
def small_weights() -> Node:
    dtype, block = pick(*FLOAT8, ml_dtypes.float4_e2m1fn, ml_dtypes.int2), pick(0, 4)
    x = floats(3, 7).clip(-2, 1).astype(dtype)
    scale = np.exp2(floats(3, 2) if block else floats(7)).astype(pick(np.float32, ml_dtypes.float8_e8m0fnu))
    want = x.astype(np.float32) * (scale.repeat(4, 1)[:, :7] if block else scale).astype(np.float32)
    attributes = {"block_size": block, "output_dtype": onnx.TensorProto.FLOAT}
    return Node("DequantizeLinear", [pick(x, Given(x)), scale], attributes, domain="", opset=25, want=[want])


def parse(text: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> g {text}')


def sparse(root: Path) -> None:
    model = parse("(float[n,3] x) => (float[] y) { p = MatMul(x, w)  y = Add(p, b) }")
    w, b, x = np.diag(floats(3))[:, ::-1], np.array([0, 5, 0], np.float32), floats(2, 3)
    for name, dense, indices in ("w", w, np.argwhere(w)), ("b", b, np.flatnonzero(b)):
        values = numpy_helper.from_array(dense[dense != 0], name)
        model.graph.sparse_initializer.append(
            helper.make_sparse_tensor(values, numpy_helper.from_array(indices), dense.shape)
        )
    write(root / "sparse_constants", model, [x], [x @ w + b], 1e-5)


def zip_map(root: Path) -> None:
    model = parse("""(float[n,2] x) => (seq(map(int64, float)) chances) {
        p = Softmax(x)  z = ai.onnx.ml.ZipMap<classlabels_int64s=[7,-3]>(p)  chances = Identity(z) }""")
    x = floats(3, 2)
    write(root / "zip_map", model, [x], [np.exp(x) / np.exp(x).sum(1, keepdims=True)], 1e-6)


def sequences(root: Path) -> None:
    model = parse("""(seq(float[n]) parts, float[2] x) => (seq(float[?]) longer, float[?] joined) {
        longer = SequenceInsert(parts, x)  joined = ConcatFromSequence<axis=0>(longer) }""")
    for k, sizes in enumerate([(3, 1), (), (2, 2), (4,)]):
        parts, x = [floats(size) for size in sizes], floats(2)
        data = root / "sequence_ports" / f"test_data_set_{k}"
        data.mkdir(parents=True)
        files: dict[str, Any] = {
            "input_0": numpy_helper.from_list(parts),
            "input_1": numpy_helper.from_array(x),
            "output_0": numpy_helper.from_list([*parts, x]),
            "output_1": numpy_helper.from_array(np.concatenate([*parts, x])),
        }
        for name, proto in files.items():
            (data / f"{name}.pb").write_bytes(proto.SerializeToString())
    onnx.save(model, root / "sequence_ports" / "model.onnx")

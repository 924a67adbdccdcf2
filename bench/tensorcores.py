"""Time float32, --precision float16 and int8 on a GPU's tensor cores, each beside a peer, and check the answers.

    python tensorcores.py --weft ./weft
    python tensorcores.py --weft ./weft --only int8

Row              weft runs                                 The peer                            The answer must match
*-float32        a float32 export with symbolic sizes      PyTorch in strict float32           PyTorch, within 1e-5
*-float16        that file with --precision float16        weft on the float16 export          PyTorch, within 5e-3
int8-MxKxN       MatMulInteger of two row-major inputs     torch._int_mm, in its best layout   exactly
int8-resnet50    ONNX Runtime's QDQ form, at batch 64      weft on the float16 export          ONNX Runtime, within 2e-2

Times, `speed` and `error` are as in compare.py.
"""

import argparse
import copy
import json
import logging
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import compare
import numpy as np
import onnxruntime
import quantised
import torch
import workloads
from onnxruntime.quantization import QuantFormat, QuantType
from workloads import Built, Formula, Inputs

import onnx


@dataclass(frozen=True)
class Row:
    name: str
    peer_ms: float
    weft_ms: float
    error: float
    tolerance: float


def save_inputs(folder: Path, inputs: Inputs) -> None:
    for i, x in enumerate(inputs):
        np.save(folder / f"x{i}", x.cpu().numpy())


def export(folder: Path, module: torch.nn.Module, inputs: Inputs, symbolic: tuple[str, ...]) -> Path:
    """Writes a model and its inputs to a new folder."""
    folder.mkdir()
    names = [f"x{i}" for i in range(len(inputs))]
    axes = dict.fromkeys(names, dict(enumerate(symbolic)))
    file = folder / "model.onnx"
    torch.onnx.export(module, inputs, file, input_names=names, dynamic_axes=axes, opset_version=17, dynamo=False)
    save_inputs(folder, inputs)
    return folder


def on_gpu(built: Built, dtype: torch.dtype) -> Built:
    module, inputs = built
    moved = tuple(x.to("cuda", dtype if x.is_floating_point() else x.dtype) for x in inputs)
    return copy.deepcopy(module).eval().to("cuda", dtype), moved


def weft_ms(args: argparse.Namespace, folder: Path, *options: str) -> float:
    line = [args.weft, "bench", str(folder / "model.onnx"), "--json", "--out", str(folder), "--device", "cuda"]
    for file in sorted(folder.glob("x*.npy")):
        line += ["-i", f"{file.stem}={file}"]
    return float(json.loads(subprocess.check_output([*line, *options], timeout=120))["median_ms"])


def output_of(folder: Path) -> np.ndarray:
    return np.asarray(np.load(folder / "output_0.npy"), np.float64)


def distance(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def floats(args: argparse.Namespace, root: Path, build: Callable[[], Built], axes: tuple[str, ...]) -> Iterator[Row]:
    built = build()
    module, inputs = on_gpu(built, torch.float32)
    single = export(root / "float32", module, inputs, axes)
    peer_ms = min(compare.pytorch_timer(module, inputs, peer == "compiled", 1.0)() for peer in args.peers.split(","))
    time = weft_ms(args, single)
    yield Row("-float32", peer_ms, time, compare.weft_error(single, module, inputs), 1e-5)

    half = export(root / "float16", *on_gpu(built, torch.float16), axes)
    time = weft_ms(args, single, "--precision", "float16")
    yield Row("-float16", weft_ms(args, half), time, compare.weft_error(single, module, inputs), 5e-3)


def int8_product(args: argparse.Namespace, folder: Path, rows: int, depth: int, columns: int) -> Iterator[Row]:
    a = torch.randint(-128, 128, (rows, depth), dtype=torch.int8, device="cuda")
    b = torch.randint(-128, 128, (depth, columns), dtype=torch.int8, device="cuda")
    describe = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMulInteger", ["x0", "x1"], ["y"])],
        "product",
        [describe("x0", onnx.TensorProto.INT8, a.shape), describe("x1", onnx.TensorProto.INT8, b.shape)],
        [describe("y", onnx.TensorProto.INT32, [rows, columns])],
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), folder / "model.onnx")
    save_inputs(folder, (a, b))
    layouts = (b, b.t().contiguous().t())
    peer_ms = min(compare.pytorch_timer(Formula(torch._int_mm), (a, x), False, 0.3)() for x in layouts)
    time = weft_ms(args, folder)
    yield Row("", peer_ms, time, distance(output_of(folder), (a.double() @ b.double()).cpu().numpy()), 0)


def int8_resnet(args: argparse.Namespace, root: Path) -> Iterator[Row]:
    checked = 4  # images, which also calibrate the model
    built = workloads.vision("resnet50", 64)
    half = export(root / "float16", *on_gpu(built, torch.float16), ("batch",))
    module, (images,) = on_gpu(built, torch.float32)
    folder = export(root / "int8", module, (images[:checked],), ("batch",))
    quantised.static(QuantFormat.QDQ, QuantType.QUInt8)(folder / "model.onnx")
    options = onnxruntime.SessionOptions()  # Its fused integer kernels saturate on processors without VNNI.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    want = session.run(None, {"x0": images[:checked].cpu().numpy()})[0]
    del session  # Its threads spin.
    save_inputs(folder, (images,))
    time = weft_ms(args, folder)
    yield Row("", weft_ms(args, half), time, distance(output_of(folder)[:checked], want), quantised.TOLERANCE)


SUITE: dict[str, Callable[[argparse.Namespace, Path], Iterator[Row]]] = {
    "resnet50-b32": partial(floats, build=partial(workloads.vision, "resnet50", 32), axes=("batch",)),
    "bert-b32": partial(floats, build=partial(workloads.text, 768, 12, 32), axes=("batch", "length")),
    "int8-4096x4096x4096": partial(int8_product, rows=4096, depth=4096, columns=4096),
    "int8-3000x1000x5000": partial(int8_product, rows=3000, depth=1000, columns=5000),
    "int8-1001x3080x776": partial(int8_product, rows=1001, depth=3080, columns=776),
    "int8-resnet50-b64": int8_resnet,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", required=True, help="the weft binary")
    parser.add_argument("--only", default="", help="row names or their beginnings, separated by commas")
    parser.add_argument("--peers", default="eager", help="for float32: eager, compiled (30 s a model) or both")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False

    print(torch.cuda.get_device_name(), "(times in ms)")
    wrong = 0
    for name, measure in SUITE.items():
        if not name.startswith(tuple(args.only.split(","))):
            continue
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            for row in measure(args, Path(folder)):
                right = row.error <= row.tolerance
                wrong += not right
                times = f"peer {row.peer_ms:<9.4g}  weft {row.weft_ms:<9.4g}  speed {row.peer_ms / row.weft_ms:<7.3g}"
                print(f"{name + row.name:22}{times}  error {row.error:<9.3g}", "" if right else "WRONG", flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    raise SystemExit(main())

"""Time decoding with a float16 model of Llama 3.2 1B's sizes, and random weights.

    python llama.py models/llama-1b --device cuda

The graph is in the form that ONNX Runtime's model builder writes. A step reads every weight but the
embeddings once, so those bytes over the time of a step are the bandwidth that decoding reaches.
"""

import argparse
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from check import run_weft
from numpy.typing import NDArray

import onnx
from onnx import TensorProto, helper

LAYERS, WIDTH, INNER, HEADS, KEY_HEADS, HEAD, VOCABULARY, POSITIONS = 16, 2048, 8192, 32, 8, 64, 128256, 2048
MICROSOFT = "com.microsoft"


class Builder:
    def __init__(self, data: BinaryIO) -> None:
        self.data, self.random = data, np.random.default_rng(0)
        self.noise = (0.02 * self.random.standard_normal(1_000_003)).astype(np.float16)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: NDArray[Any]) -> str:
        tensor = TensorProto(name=f"w{len(self.constants)}", dims=values.shape, data_type=TensorProto.FLOAT16)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in ("location", "weights.bin"), ("offset", str(self.data.tell())):
            tensor.external_data.add(key=key, value=value)
        self.data.write(values.astype(np.float16, copy=False).data)
        self.constants.append(tensor)
        return str(tensor.name)

    def weights(self, *shape: int) -> str:
        return self.constant(np.resize(np.roll(self.noise, self.random.integers(self.noise.size)), shape))

    def add(self, operator: str, *inputs: str, also: tuple[str, ...] = (), **attributes: object) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name, *also], name, **dict[str, Any](attributes)))
        return name

    def normalize(self, x: str) -> str:
        return self.add("SimplifiedLayerNormalization", x, self.constant(np.ones(WIDTH)))

    def project(self, x: str, depth: int, width: int) -> str:
        return self.add("MatMul", x, self.weights(depth, width))


def build(b: Builder) -> onnx.ModelProto:
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "length"])]
    inputs.append(helper.make_tensor_value_info("attention_mask", TensorProto.INT64, ["batch", "total"]))
    outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)]
    angles = np.outer(np.arange(POSITIONS), 5e5 ** -(np.arange(0, HEAD, 2) / HEAD))
    rotation, one = (b.constant(np.cos(angles)), b.constant(np.sin(angles))), b.add("Constant", value_ints=[1])
    lengths = b.add("Cast", b.add("Sub", b.add("ReduceSum", "attention_mask", one), one), to=TensorProto.INT32)
    total = b.add("Cast", b.add("Shape", "attention_mask", start=1), to=TensorProto.INT32)
    x = b.add("Gather", b.weights(VOCABULARY, WIDTH), "input_ids")
    for layer in range(LAYERS):
        past, present = ([f"{kind}.{layer}.key", f"{kind}.{layer}.value"] for kind in ("past_key_values", "present"))
        shape: list[str | int] = ["batch", KEY_HEADS, "past", HEAD]
        inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape) for name in past]
        outputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT16, None) for name in present]
        packed = b.project(b.normalize(x), WIDTH, (HEADS + 2 * KEY_HEADS) * HEAD)
        options: dict[str, Any] = {"domain": MICROSOFT, "num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1}
        y = b.add("GroupQueryAttention", packed, "", "", *past, lengths, total, *rotation, also=(*present,), **options)
        x = b.add("Add", x, b.project(y, WIDTH, WIDTH))
        y = b.normalize(x)
        gate, up = b.project(y, WIDTH, INNER), b.project(y, WIDTH, INNER)
        x = b.add("Add", x, b.project(b.add("Mul", b.add("Mul", gate, b.add("Sigmoid", gate)), up), INNER, WIDTH))
    logits = b.project(b.normalize(x), WIDTH, VOCABULARY)
    b.nodes.append(helper.make_node("Cast", [logits], ["logits"], to=TensorProto.FLOAT))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph(b.nodes, "llama", inputs, outputs, b.constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the model is kept; it takes 3 GB")
    parser.add_argument("--program", type=Path, help="this folder's Go program, already built")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tokens", type=int, default=200)
    args = parser.parse_args()
    model, weights = args.folder.resolve() / "model.onnx", args.folder / "weights.bin"
    if not model.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        with weights.open("wb") as data:
            model.write_bytes(build(Builder(data)).SerializeToString())
    job = {"model": str(model), "device": args.device, "prompt": list(range(1, 33)), "tokens": args.tokens}
    ms, gigabytes = run_weft(args.program, job)["token_ms"], (weights.stat().st_size - 2 * VOCABULARY * WIDTH) / 1e9
    print(f"{ms:.3f} ms a token, {1e3 / ms:.0f} tokens/s, {gigabytes:.2f} GB a token, {gigabytes / ms:.2f} TB/s")


if __name__ == "__main__":
    main()

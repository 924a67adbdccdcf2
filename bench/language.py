"""Time language models of Llama's sizes, and products with quantised weights.

    python language.py --weft ./weft --device cuda

The weights are random, and take 8 GB in a temporary folder.
"""

import argparse
import json
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import onnx
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(1)
VOCABULARY, HEADS, KEY_HEADS, POSITIONS = 128_256, 32, 8, 8192


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    feed_forward: int

    def layer_matrices(self) -> Iterator[tuple[str, str, int, int]]:
        """Yields transformers' name, llama.cpp's, the rows and the columns."""
        keys = self.width // HEADS * KEY_HEADS
        yield "self_attn.q_proj", "attn_q", self.width, self.width
        yield "self_attn.k_proj", "attn_k", keys, self.width
        yield "self_attn.v_proj", "attn_v", keys, self.width
        yield "self_attn.o_proj", "attn_output", self.width, self.width
        yield "mlp.gate_proj", "ffn_gate", self.feed_forward, self.width
        yield "mlp.up_proj", "ffn_up", self.feed_forward, self.width
        yield "mlp.down_proj", "ffn_down", self.width, self.feed_forward


@dataclass(frozen=True)
class Stored:
    """A type of GGUF, with some random blocks of it."""

    number: int
    block_elements: int
    blocks: np.ndarray

    def size(self, shape: tuple[int, ...]) -> int:
        return int(np.prod(shape)) // self.block_elements * int(self.blocks[0].nbytes)

    def write(self, file: BinaryIO, shape: tuple[int, ...]) -> None:
        """Repeats the blocks from random places, since drawing gigabytes would take a minute."""
        left = self.size(shape)
        while left > 0:
            part = self.blocks[RANDOM.integers(len(self.blocks) // 2) :].reshape(-1).view(np.uint8)[:left]
            file.write(part.data)
            left -= len(part)


def quantised(number: int, elements: int, block_bytes: int, scale_at: int, scale: float) -> Stored:
    blocks = RANDOM.integers(256, size=((8 << 20) // block_bytes, block_bytes), dtype=np.uint8)
    blocks[:, scale_at : scale_at + 2] = RANDOM.normal(0, scale, (len(blocks), 1)).astype(np.float16).view(np.uint8)
    return Stored(number, elements, blocks)


ONES = Stored(0, 1, np.ones((1 << 16, 1), np.float32))
F16 = Stored(1, 1, RANDOM.normal(0, 0.02, (4 << 20, 1)).astype(np.float16))
Q4_0 = quantised(2, 32, 18, scale_at=0, scale=4e-3)
Q6_K = quantised(14, 256, 210, scale_at=208, scale=2e-5)

Tensors = dict[str, tuple[Stored, tuple[int, ...]]]


def write_safetensors(folder: Path, sizes: Sizes) -> Path:
    tensors: Tensors = {"model.embed_tokens": (F16, (VOCABULARY, sizes.width)), "model.norm": (ONES, (sizes.width,))}
    for layer in range(sizes.layers):
        for norm in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"model.layers.{layer}.{norm}"] = ONES, (sizes.width,)
        for name, _, rows, columns in sizes.layer_matrices():
            tensors[f"model.layers.{layer}.{name}"] = F16, (rows, columns)
    header, offset = {}, 0
    for name, (stored, shape) in tensors.items():
        end = offset + stored.size(shape)
        header[name + ".weight"] = {
            "dtype": "F16" if stored is F16 else "F32",
            "shape": shape,
            "data_offsets": [offset, end],
        }
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for stored, shape in tensors.values():
            stored.write(file, shape)
    config = {
        "model_type": "llama",
        "num_hidden_layers": sizes.layers,
        "num_attention_heads": HEADS,
        "max_position_embeddings": POSITIONS,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_gguf(path: Path, sizes: Sizes) -> Path:
    """As llama-quantize does for Q4_0, it keeps the output layer in Q6_K."""
    table = (VOCABULARY, sizes.width)
    tensors: Tensors = {"token_embd": (Q4_0, table), "output": (Q6_K, table), "output_norm": (ONES, (sizes.width,))}
    for layer in range(sizes.layers):
        for norm in ("attn_norm", "ffn_norm"):
            tensors[f"blk.{layer}.{norm}"] = ONES, (sizes.width,)
        for _, name, rows, columns in sizes.layer_matrices():
            tensors[f"blk.{layer}.{name}"] = Q4_0, (rows, columns)
    integers = {
        "block_count": sizes.layers,
        "embedding_length": sizes.width,
        "context_length": POSITIONS,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KEY_HEADS,
    }

    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    version, uint32_tag, text_tag, alignment = 3, 4, 8, 32
    header = b"GGUF" + struct.pack("<IQQ", version, len(tensors), 1 + len(integers))
    header += text("general.architecture") + struct.pack("<I", text_tag) + text("llama")
    for key, value in integers.items():
        header += text("llama." + key) + struct.pack("<II", uint32_tag, value)
    offset = 0
    for name, (stored, shape) in tensors.items():
        header += text(name + ".weight") + struct.pack(
            f"<I{len(shape)}QIQ", len(shape), *shape[::-1], stored.number, offset
        )
        offset += stored.size(shape)
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % alignment))
        for stored, shape in tensors.values():
            stored.write(file, shape)
    return path


def write_product(path: Path, bits: int, floats: type[np.floating[Any]]) -> int:
    """Writes a MatMulNBits of 8192 by 28672, and returns the bytes of its weights."""
    depth, columns, block = 8192, 28672, 32
    codes = np.resize(
        RANDOM.integers(256, size=1_000_003, dtype=np.uint8), (columns, depth // block, block * bits // 8)
    )
    scales = np.resize(RANDOM.normal(0, 1e-3, 10_007).astype(floats), columns * depth // block)
    node = helper.make_node(
        "MatMulNBits",
        ["x", "codes", "scales"],
        ["y"],
        domain="com.microsoft",
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
    )
    kind = helper.np_dtype_to_tensor_dtype(scales.dtype)
    x = helper.make_tensor_value_info("x", kind, ["rows", depth])
    y = helper.make_tensor_value_info("y", kind, ["rows", columns])
    weights = [numpy_helper.from_array(codes, "codes"), numpy_helper.from_array(scales, "scales")]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(helper.make_graph([node], "product", [x], [y], weights), opset_imports=opsets), path)
    return codes.nbytes + scales.nbytes


def bench(flags: argparse.Namespace, model: Path, *options: str) -> dict[str, Any]:
    command = [flags.weft, "bench", str(model), "--device", flags.device, "--json", *options]
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def time_model(flags: argparse.Namespace, name: str, model: Path) -> None:
    for run in flags.runs.split(","):
        batch, prompt = run.split("x")
        report = bench(flags, model, "--batch", batch, "--prompt-tokens", prompt, "--new-tokens", "128")
        rates = f"{report['prompt_tokens_per_s']:9.0f} read {report['new_tokens_per_s']:7.0f} made"
        print(f"{name:8} {batch:>3} prompts of {prompt:>4}  {rates} a second", flush=True)


def time_products(flags: argparse.Namespace, path: Path) -> None:
    for bits, floats, counts in ((4, np.float16, (1, 8, 32)), (8, np.float16, (1, 32)), (4, np.float32, (1,))):
        size = write_product(path, bits, floats)
        for rows in counts:
            report = bench(flags, path, "--dim", f"rows={rows}", "--runs", "500", "--profile")
            run = 1e3 * report["median_ms"]
            kernels = sum(kernel["us"] for kernel in report["profile"])
            times = f"a run {run:6.1f} us, its kernels {kernels:6.1f} us, which is {size / kernels / 1e3:4.0f} GB/s"
            print(f"{bits}-bit weights, {floats.__name__}, {rows:2} rows: {times}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", default="weft")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", default="1b,8b,products")
    parser.add_argument("--runs", default="1x128,1x2048,32x128", help="each is sequences x tokens of their prompts")
    flags = parser.parse_args()
    for name in flags.only.split(","):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            if name == "1b":
                time_model(flags, "1B F16", write_safetensors(folder, Sizes(16, 2048, 8192)))
            elif name == "8b":
                time_model(flags, "8B Q4_0", write_gguf(folder / "model.gguf", Sizes(32, 4096, 14336)))
            else:
                time_products(flags, folder / "product.onnx")


if __name__ == "__main__":
    main()

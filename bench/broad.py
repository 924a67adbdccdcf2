"""Time weft beside ONNX Runtime on the processor, on more kinds of model than compare.py has.

    python broad.py --weft ./weft --threads 2 --rounds 3

Both run the same file, and `error` is |got - want| / |want| against ONNX Runtime's outputs.
Times and `speed` are as in compare.py. `--models DIR` keeps the exported models for the next time.
"""

import argparse
import statistics
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import compare
import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
import workloads
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import Tensor, nn
from workloads import Built, Inputs

import onnx


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        def stage(before: int, after: int) -> nn.Module:
            first, second = nn.Conv2d(before, after, 3, padding=1), nn.Conv2d(after, after, 3, padding=1)
            return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

        super().__init__()
        self.down = nn.ModuleList(stage(a, b) for a, b in zip((3, *widths), widths, strict=False))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in widths[-2::-1])
        self.up = nn.ModuleList(stage(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped: list[Tensor] = []
        for stage in self.down:
            x = stage(F.max_pool2d(x, 2) if skipped else x)
            skipped.append(x)
        for grow, stage, skip in zip(self.grow, self.up, skipped[-2::-1], strict=True):
            x = stage(torch.cat([skip, grow(x)], 1))
        return torch.as_tensor(self.head(x))


class Recurrent(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, layers)

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.lstm(x)[0])


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.split = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.join = nn.Linear(width, width)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), up, nn.GELU("tanh"), down)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = (part.reshape(1, self.heads, 1, -1) for part in self.split(x).chunk(3, -1))
        keys, values = torch.cat([keys, k], 2), torch.cat([values, v], 2)
        x = x + self.join(F.scaled_dot_product_attention(q, keys, values).reshape(x.shape))
        return x + self.feed(x), keys, values


class Decoder(nn.Module):
    """One step of GPT-2 small: a token and the cache in, logits and the longer cache out."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50257, 768), nn.Embedding(1024, 768)
        self.layers = nn.ModuleList(DecoderLayer(768, 12) for _ in range(12))
        self.head = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 50257, bias=False))

    def forward(self, token: Tensor, position: Tensor, *past: Tensor) -> Inputs:
        x, present = self.tokens(token) + self.positions(position), []
        for layer, keys, values in zip(self.layers, past[::2], past[1::2], strict=True):
            x, *cache = layer(x, keys, values)
            present += cache
        return self.head(x), *present


def decoder() -> Built:
    past = (torch.randn(1, 12, 128, 64) for _ in range(24))
    return Decoder(), (torch.tensor([[464]]), torch.tensor([[128]]), *past)


def short_text() -> Built:
    return workloads.Encoder(384, 6), (torch.randint(1000, 30000, (1, 12)), torch.ones(1, 12).long())


def to_int8(model: Path) -> None:
    quantize_dynamic(onnx.load(model), model)


def to_int4(model: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, model)


@dataclass(frozen=True)
class Model:
    build: Callable[[], Built]
    quantize: Callable[[Path], None] | None = None
    tolerance: float = 1e-4


MODELS = {
    "vit-b16": Model(lambda: workloads.vision("vit_b_16", 1)),
    "efficientnet-b0": Model(lambda: workloads.vision("efficientnet_b0", 1)),
    "unet": Model(lambda: (UNet((32, 64, 128, 256)), (torch.randn(1, 3, 256, 256),))),
    "lstm": Model(lambda: (Recurrent(256, 2), (torch.randn(128, 1, 256),))),
    # Activations are rounded to 8 bits in each layer, so a last-place difference can move one by a whole step.
    "minilm-int8": Model(lambda: workloads.text(384, 6, 1), to_int8, 2e-2),
    "minilm-12": Model(short_text),
    "gpt2-decode": Model(decoder),
    "gpt2-decode-4bit": Model(decoder, to_int4),
}


def export(model: Model, folder: Path) -> None:
    torch.manual_seed(0)
    module, inputs = model.build()
    folder.mkdir(parents=True, exist_ok=True)
    names, file = [f"x{i}" for i in range(len(inputs))], folder / "exported.onnx"
    torch.onnx.export(module.eval(), inputs, file, input_names=names, opset_version=17, dynamo=False)
    for name, x in zip(names, inputs, strict=True):
        np.save(folder / name, x.numpy())
    if model.quantize:
        model.quantize(file)
    file.rename(folder / "model.onnx")


def measure(args: argparse.Namespace, folder: Path) -> dict[str, float]:
    feed = {f"x{i}": np.load(folder / f"x{i}.npy") for i in range(len(list(folder.glob("x*.npy"))))}
    inputs = tuple(map(torch.from_numpy, feed.values()))
    peer = compare.onnxruntime_timer(folder / "model.onnx", inputs, args.threads, seconds=1.0)
    rounds = [(peer(), compare.weft_ms(args, folder)) for _ in range(args.rounds)]
    errors = []
    exact = onnxruntime.SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")  # Without VNNI its quickest sums saturate.
    for i, want in enumerate(onnxruntime.InferenceSession(folder / "model.onnx", exact).run(None, feed)):
        got = np.load(folder / f"output_{i}.npy")
        errors.append(np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf)
    return {
        "onnxruntime": statistics.median(theirs for theirs, _ in rounds),
        "weft": statistics.median(ours for _, ours in rounds),
        "speed": statistics.median(theirs / ours for theirs, ours in rounds),
        "error": float(np.max(np.array(errors))),
    }


def main(description: str | None, models: dict[str, Model]) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", required=True, help="the weft binary")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", help="model names, separated by commas")
    parser.add_argument("--rounds", type=int, default=1, help="times to alternate the contestants")
    parser.add_argument("--models", type=Path, help="keep the exported models here")
    parser.set_defaults(device="cpu")
    parser.set_defaults(quick=False)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    print(f"{args.threads} threads (times in ms)")
    speeds, wrong = [], False
    for name in args.only.split(",") if args.only else models:
        with tempfile.TemporaryDirectory() as temporary:
            folder = (args.models or Path(temporary)) / name
            if not (folder / "model.onnx").exists():
                export(models[name], folder)
            row = measure(args, folder)
        right = row["error"] <= models[name].tolerance
        print(f"{name:25}" + "  ".join(f"{k} {v:<9.4g}" for k, v in row.items()), "" if right else "WRONG", flush=True)
        speeds.append(row["speed"])
        wrong |= not right
    print(f"geometric mean speed {statistics.geometric_mean(speeds):.2f}")
    return int(wrong)


if __name__ == "__main__":
    raise SystemExit(main(__doc__, MODELS))

"""Time training steps in weft beside PyTorch, from the same weights and batch, and compare the losses.

    go build -o train ./bench/train
    python bench/train.py --weft ./train --device cuda
    python bench/train.py --weft ./train --device cpu --threads 2 --precisions float32

A step is the forward pass, the backward pass and the optimiser, with the batch on the device. PyTorch uses autocast
for bfloat16, no TF32, its fused optimisers and channels last. On a GPU its step is replayed from a CUDA graph, as
it is (`eager`) and with torch.compile on each block (`compiled`). `speed` is eager's median time over weft's.
Memory is the peak that each has allocated, in megabytes.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from compare import median_ms
from safetensors.torch import load_file
from torch import Tensor, nn

HEAD_SIZE = 64
TOLERANCE = {"float32": 1e-3, "bfloat16": 3e-2}
Weights = dict[str, Tensor]


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = (part.unflatten(-1, (-1, HEAD_SIZE)).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """GPT's block without a mask, and BERT's with one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = Attention(width)
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None:
            x = x + self.attention(self.norm1(x), None)
            return x + self.down(F.gelu(self.up(self.norm2(x))))
        x = self.norm1(x + self.attention(x, mask))
        return self.norm2(x + self.down(F.gelu(self.up(x))))


class Transformer(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        words, width = weights["words.weight"].shape
        self.words = nn.Embedding(words, width)
        self.positions = nn.Parameter(torch.empty_like(weights["positions"]))
        self.layers = nn.ModuleList(Block(width) for name in weights if name.endswith("norm1.weight"))
        self.norm = nn.LayerNorm(width)


class NextTokenLoss(nn.Module):
    def forward(self, x: Tensor, table: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(F.linear(x, table).flatten(0, 1), labels.flatten())


class GPT(Transformer):
    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.head = NextTokenLoss()

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.words(ids) + self.positions
        for layer in self.layers:
            x = layer(x, None)
        return self.head(self.norm(x), self.words.weight, labels)


class BERT(Transformer):
    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.pooler = nn.Linear(self.words.embedding_dim, self.words.embedding_dim)
        self.classifier = nn.Linear(self.words.embedding_dim, 2)

    def forward(self, ids: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.positions)
        for layer in self.layers:
            x = layer(x, mask[:, None, None, :])
        return F.cross_entropy(self.classifier(self.pooler(x[:, 0]).tanh()), labels)


def resnet(weights: Weights) -> nn.Module:
    from torchvision.models.resnet import Bottleneck, ResNet

    class Classifier(ResNet):
        def forward(self, images: Tensor, labels: Tensor) -> Tensor:
            return F.cross_entropy(super().forward(images), labels)

    firsts = [name for name in weights if name.endswith(".conv1.weight")]
    return Classifier(Bottleneck, [sum(name.startswith(f"layer{stage}") for name in firsts) for stage in "1234"])


NETWORKS: dict[str, Callable[[Weights], nn.Module]] = {"gpt": GPT, "bert": BERT, "resnet": resnet}


def prepare(name: str, file: Path, device: str) -> tuple[nn.Module, torch.optim.Optimizer, list[Tensor]]:
    weights = load_file(file)
    batch = [weights.pop(key).to(device) for key in sorted(weights) if key.startswith("input")]
    batch = [x.long() if x.dtype == torch.int32 else x for x in batch]
    with torch.device(device):
        model = NETWORKS[name.split("-")[0]](weights).to(device)
    missing, unexpected = model.load_state_dict(weights, strict=False)
    assert not unexpected and all(key.endswith("num_batches_tracked") for key in missing), (missing, unexpected)
    if isinstance(model, Transformer):
        capturable = device == "cuda"
        return model, torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=capturable), batch
    model = model.to(memory_format=torch.channels_last)
    batch[0] = batch[0].contiguous(memory_format=torch.channels_last)
    return model, torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4, fused=True), batch


def pytorch(args: argparse.Namespace, name: str, precision: str, file: Path, compiled: bool) -> dict:
    device = "cpu" if args.device == "cpu" else "cuda"
    model, optimiser, batch = prepare(name, file, device)
    if compiled:
        torch.compiler.reset()
        for module in model.modules():
            if type(module).__name__ in ("Block", "NextTokenLoss", "Bottleneck"):
                module.compile(dynamic=False)

    def step() -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16", cache_enabled=False):
            loss = model(*batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach()

    if device == "cpu":
        return {"losses": [step().item() for _ in range(3)], "median_ms": median_ms(step, args.seconds)}
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        losses = [step().item() for _ in range(2)]
        torch.cuda.reset_peak_memory_stats()  # cuDNN's search for its fastest kernels is over.
        losses.append(step().item())
    megabytes = torch.cuda.max_memory_allocated() / 1e6
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return {"losses": losses, "median_ms": median_ms(replay, args.seconds), "megabytes": megabytes}


def measure(args: argparse.Namespace, name: str, precision: str, file: Path) -> dict[str, dict]:
    line = [args.weft, "-network", name, "-precision", precision, "-save", str(file)]
    line += ["-device", args.device, "-threads", str(args.threads)]
    row = {"weft": json.loads(subprocess.check_output(line, timeout=600))}
    for peer in args.peers.split(","):
        row[peer] = pytorch(args, name, precision, file, peer == "compiled")
        torch.cuda.empty_cache()
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", required=True, help="the binary of bench/train")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or vulkan")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", help="networks, separated by commas")
    parser.add_argument("--precisions", default="bfloat16,float32")
    parser.add_argument("--peers", default="eager,compiled")
    parser.add_argument("--seconds", type=float, default=1.0, help="for which each of PyTorch's steps is timed")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = 64  # A ResNet's blocks have many shapes.

    names = args.only.split(",") if args.only else [name + "-small" * (args.device == "cpu") for name in NETWORKS]
    all_agree = True
    for name in names:
        for precision in args.precisions.split(","):
            with tempfile.TemporaryDirectory() as folder:
                row = measure(args, name, precision, Path(folder) / "start.safetensors")
            peer = row.get("eager") or row["compiled"]
            pairs = zip(row["weft"]["losses"], peer["losses"], strict=True)
            error = max(abs(got - want) / max(want, 1) for got, want in pairs)
            agrees = error <= TOLERANCE[precision]
            all_agree = all_agree and agrees
            figures = [f"{who} {each['median_ms']:.2f} ms" for who, each in row.items()]
            figures += [f"{who} {each['megabytes']:.0f} MB" for who, each in row.items() if "megabytes" in each]
            figures += [f"speed {peer['median_ms'] / row['weft']['median_ms']:.2f}", f"error {error:.1e}"]
            print(f"{name:13}{precision:9}", "  ".join(figures), "" if agrees else "WRONG", flush=True)
    return int(not all_agree)


if __name__ == "__main__":
    raise SystemExit(main())

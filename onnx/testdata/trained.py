"""Export two small models to trained/, each with two batches and PyTorch's losses over four steps of SGD."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(11, 8)
        self.positions = nn.Parameter(torch.randn(12, 8))
        self.norm = nn.LayerNorm(8)
        self.qkv = nn.Linear(8, 24)
        self.up = nn.Linear(8, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.words(ids) + self.positions[: ids.shape[1]]
        batch, length = ids.shape
        q, k, v = (part.view(batch, length, 2, 4).transpose(1, 2) for part in self.qkv(self.norm(x)).split(8, -1))
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(batch, length, 8)
        return self.head(F.gelu(self.up(x)).mean(1))


class Convolutions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(2, 4, 3, stride=2, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.second = nn.Conv2d(4, 4, 3, padding=1, groups=2)
        self.head = nn.Linear(4, 3)
        for statistic in self.norm.buffers():
            statistic += torch.rand(statistic.shape).to(statistic.dtype)

    def forward(self, images: Tensor) -> Tensor:
        x = F.max_pool2d(self.norm(self.first(images).relu()), 2)
        return self.head(self.second(F.interpolate(x, scale_factor=2.0)).tanh().mean((2, 3)))


def write(name: str, model: nn.Module, inputs: list[Tensor], axes: dict[int, str]) -> None:
    folder = Path(__file__).parent / "trained"
    folder.mkdir(exist_ok=True)
    for parameter in model.parameters():  # The exporter would merge weights that are equal.
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.eval()
    torch.onnx.export(
        model, (inputs[0],), folder / f"{name}.onnx", input_names=["x"], output_names=["logits"],
        dynamic_axes={"x": axes}, opset_version=17, dynamo=False,
    )  # fmt: skip
    labels = [torch.randint(3, (len(x),)) for x in inputs]
    optimiser = torch.optim.SGD([p for key, p in model.named_parameters() if key != "head.bias"], 0.1)
    losses = []
    for step in range(4):
        loss = F.cross_entropy(model(inputs[step % 2]), labels[step % 2])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    tensors = {"losses": torch.tensor(losses), "x0": inputs[0], "x1": inputs[1]}
    save_file(tensors | {"labels0": labels[0], "labels1": labels[1]}, folder / f"{name}.safetensors")


torch.manual_seed(0)
write("encoder", Encoder(), [torch.randint(11, (3, 5)), torch.randint(11, (2, 12))], {0: "batch", 1: "length"})
write("convolutions", Convolutions(), [torch.randn(3, 2, 8, 8), torch.randn(2, 2, 8, 8)], {0: "batch"})

"""Train small networks in PyTorch, and write their first weights, batches, losses and last weights for nn_test.go."""

from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

BATCHES = 6


class Attention(nn.Module):
    """Four heads of queries, and two of keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(16, 32, bias=False)
        self.out = nn.Linear(16, 16, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (part.unflatten(-1, (-1, 4)).transpose(1, 2) for part in self.qkv(x).split([16, 8, 8], -1))
        sees = mask[:, None, None, :] & torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
        return self.out(F.scaled_dot_product_attention(q, k, v, sees, enable_gqa=True).transpose(1, 2).flatten(2))


class Adapted(nn.Linear):
    def __init__(self) -> None:
        super().__init__(16, 16)
        self.requires_grad_(False)
        self.lora_A = nn.Linear(16, 2, bias=False)
        self.lora_B = nn.Linear(2, 16, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + self.lora_B(self.lora_A(x)) * (3 / 2)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(13, 16)
        self.first = nn.LayerNorm(16)
        self.attention = Attention()
        self.second = nn.RMSNorm(16, 1e-5)
        self.mix = Adapted()

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.words(ids)
        x = x + self.attention(self.first(x), labels >= 0)
        logits = F.linear(F.gelu(self.mix(self.second(x))), self.words.weight)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


class Convolutions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(2, 4, 3, stride=2, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4, momentum=0.2)
        self.second = nn.Conv2d(4, 2, 2, dilation=2, groups=2)
        self.head = nn.Linear(8, 3)

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        y = self.head(self.second(self.norm(self.first(images)).relu()).flatten(1))
        return F.binary_cross_entropy_with_logits(y, targets) + F.mse_loss(y, targets) + F.l1_loss(y, targets)


def texts(number: int) -> tuple[Tensor, Tensor]:
    ids, labels = torch.randint(13, (2, 2 + number % 2, 7 + number % 3))
    labels[0, -2:] = -100
    return ids, labels


def pictures(number: int) -> tuple[Tensor, Tensor]:
    return torch.randn(3 + number % 2, 2, 7, 7), torch.rand(3 + number % 2, 3)


def write(
    name: str, model: nn.Module, batch: Callable[[int], tuple[Tensor, Tensor]], optimiser: torch.optim.Optimizer,
    accumulate: int = 1, clip: float = torch.inf,
) -> None:  # fmt: skip
    def weights(prefix: str) -> dict[str, Tensor]:
        return {prefix + key: x.clone() for key, x in model.state_dict().items() if x.is_floating_point()}

    tensors = weights("first/")
    losses = []
    for number in range(BATCHES):
        tensors[f"x{number}"], tensors[f"y{number}"] = (x.clone() for x in batch(number))
        loss = model(tensors[f"x{number}"], tensors[f"y{number}"])
        losses.append(loss.item())
        (loss / accumulate).backward()
        if (number + 1) % accumulate == 0:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
            for group in optimiser.param_groups:
                group["lr"] = 0.03 / (1 + number)
            optimiser.step()
            optimiser.zero_grad()
    with torch.no_grad():
        losses.append(model.eval()(tensors["x0"], tensors["y0"]).item())
    tensors |= weights("last/") | {"losses": torch.tensor(losses)}
    save_file(tensors, Path(__file__).parent / f"{name}.safetensors")


torch.manual_seed(0)
transformer = Transformer()
groups: list[dict] = [{"params": [p for p in transformer.parameters() if p.dim() == rank]} for rank in (1, 2)]
groups[0]["weight_decay"] = 0
write("transformer", transformer, texts, torch.optim.AdamW(groups, betas=(0.8, 0.95), weight_decay=0.1), 2, 4.0)
convolutions = Convolutions()
sgd = torch.optim.SGD(convolutions.parameters(), momentum=0.9, weight_decay=0.01, nesterov=True)
write("convolutions", convolutions, pictures, sgd)

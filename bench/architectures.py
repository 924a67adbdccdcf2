"""Time weft beside its peers on the processor, on architectures that no schedule was tuned for.

    python architectures.py --weft ./weft --threads 2 --rounds 5

The options and the columns are those of compare.py. Once a schedule has been tuned for one of these, replace it.
"""

import compare
import torch
import workloads
from workloads import Built, Workload


class Encoder(torch.nn.Module):
    """A text encoder of transformers, with seeded weights."""

    def __init__(self, kind: str, settings: dict[str, int]) -> None:
        from transformers import AutoConfig, AutoModel

        super().__init__()
        self.model = AutoModel.from_config(AutoConfig.for_model(kind, **settings))
        for parameter in self.parameters():  # Zero biases and unit scales could be optimised away.
            if parameter.dim() == 1:
                parameter.data += 0.05 * torch.randn_like(parameter)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.model(input_ids=ids).last_hidden_state)


def text(kind: str, batch: int, length: int, **settings: int) -> Workload:
    def build() -> Built:
        return Encoder(kind, settings), (torch.randint(1000, 30000, (batch, length)),)

    return Workload(build, symbolic=("batch", "length"))


def vision(name: str, batch: int, *symbolic: str) -> Workload:
    return Workload(lambda: workloads.vision(name, batch), symbolic=symbolic)


SUITE = {
    "squeezenet1_1": vision("squeezenet1_1", 1),
    "mnasnet1_0": vision("mnasnet1_0", 1),
    "resnet18": vision("resnet18", 3, "batch"),
    "efficientnet_v2_s": vision("efficientnet_v2_s", 1),
    "regnet_x_1_6gf": vision("regnet_x_1_6gf", 2, "batch"),
    "vit_b_32": vision("vit_b_32", 1),
    "distilbert": text("distilbert", 1, 90),
    "electra-small": text("electra", 4, 50),
    "mpnet": text("mpnet", 2, 37, num_hidden_layers=6),
    "squeezebert": text("squeezebert", 1, 100, num_hidden_layers=6),
}

if __name__ == "__main__":
    torch.backends.mha.set_fastpath_enabled(False)  # It cannot be exported.
    workloads.CPU = SUITE
    raise SystemExit(compare.main())

"""Writes a sharded checkpoint as transformers does, and files with types that weft lacks."""

from pathlib import Path

import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

HERE = Path(__file__).parent

tensors = {"a": torch.arange(4.0), "b": torch.tensor([7, -8]), "c": torch.tensor([0.5, 2], dtype=torch.bfloat16)}
save_torch_state_dict(tensors, HERE / "sharded", max_shard_size=20)
save_file({"a": torch.ones(2), "w": torch.ones(2).to(torch.float8_e4m3fn)}, HERE / "float8.safetensors")
save_file({"z": torch.ones(2, dtype=torch.complex64)}, HERE / "complex.safetensors")

"""Writes checkpoints with random weights at the sizes of all-MiniLM-L6-v2 and Llama 3.2 1B, for a machine with no hub.

    python bench/serve/write_models.py FOLDER...

Each folder holds a model's other files: those of MiniLM, or any chat model's tokenizer, which then gets Llama's config.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np

Shapes = dict[str, list[int]]

LLAMA = {
    "architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu", "hidden_size": 2048,
    "intermediate_size": 8192, "num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8,
    "head_dim": 64, "vocab_size": 128256, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0, "tie_word_embeddings": True, "eos_token_id": 128009,
}  # fmt: skip


def bert_shapes(config: dict) -> Shapes:
    width, inner = config["hidden_size"], config["intermediate_size"]
    shapes = {
        "embeddings.word_embeddings.weight": [config["vocab_size"], width],
        "embeddings.position_embeddings.weight": [config["max_position_embeddings"], width],
        "embeddings.token_type_embeddings.weight": [config["type_vocab_size"], width],
        "embeddings.LayerNorm.weight": [width],
        "embeddings.LayerNorm.bias": [width],
    }
    parts = {f"attention.self.{name}": [width, width] for name in ("query", "key", "value")}
    parts |= {"attention.output.dense": [width, width], "attention.output.LayerNorm": [width]}
    parts |= {"intermediate.dense": [inner, width], "output.dense": [width, inner], "output.LayerNorm": [width]}
    for layer in range(config["num_hidden_layers"]):
        for name, shape in parts.items():
            shapes[f"encoder.layer.{layer}.{name}.weight"] = shape
            shapes[f"encoder.layer.{layer}.{name}.bias"] = shape[:1]
    return shapes


def llama_shapes(config: dict) -> Shapes:
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    shapes = {"model.embed_tokens.weight": [config["vocab_size"], width], "model.norm.weight": [width]}
    parts = {"input_layernorm": [width], "post_attention_layernorm": [width]}
    parts |= {"self_attn.q_proj": [width, width], "self_attn.o_proj": [width, width]}
    parts |= {"self_attn.k_proj": [keys, width], "self_attn.v_proj": [keys, width]}
    parts |= {"mlp.gate_proj": [inner, width], "mlp.up_proj": [inner, width], "mlp.down_proj": [width, inner]}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in parts.items()}
    return shapes


def write_weights(path: Path, shapes: Shapes, dtype: str, known_tokens: int) -> None:
    """Tokens that the tokenizer lacks get zeros, so that they are never the likeliest, and each token has a text."""
    # Repeating a little noise is much quicker than drawing it all.
    noise: np.ndarray = np.random.default_rng(1).standard_normal(1_000_003, np.float32) * 0.02
    one: np.ndarray = np.ones(1, np.float32)
    if dtype == "BF16":
        noise, one = ((x.view(np.uint32) >> 16).astype(np.uint16) for x in (noise, one))
    header, offset = {}, 0
    for name, shape in shapes.items():
        size = math.prod(shape) * noise.itemsize
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            values = np.resize(one if name.lower().endswith("norm.weight") else noise, shape)
            if name == "model.embed_tokens.weight":
                values[known_tokens:] = 0
            file.write(values.data)


def write_model(folder: Path) -> None:
    weights, config_file = folder / "model.safetensors", folder / "config.json"
    if weights.exists():
        sys.exit(f"{folder} has weights already")
    known_tokens = len(json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"])
    if not config_file.exists():
        config_file.write_text(json.dumps(LLAMA))
    config = json.loads(config_file.read_text())
    if config["model_type"] == "bert":
        write_weights(weights, bert_shapes(config), "F32", known_tokens)
    else:
        write_weights(weights, llama_shapes(config), "BF16", known_tokens)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        write_model(Path(argument))

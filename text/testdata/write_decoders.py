"""Writes the right values for the tests of decoders: transformers' greedy continuations.

With no argument it writes tiny checkpoints with random weights, and decoders.json, beside itself. With a folder it
writes there a decoders.json for published models:

    python text/testdata/write_decoders.py /tmp/cases
    go test ./text -run Decoders -v -cases /tmp/cases
"""

import json
import pathlib
import runpy
import shutil
import sys
from typing import Any

import gguf
import tokenizers
import torch
import transformers

HERE = pathlib.Path(__file__).parent
PROMPTS = ["the cat", "a dog sat on the mat and then ran"]
TOKENS = ["<|im_start|>", "<|im_end|>", *"abcdefghijklmnopqrstuvwxyz", "Ġ", "Ċ", "th", "the"]
MERGES = [("t", "h"), ("th", "e")]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant\n"
)
COMMON: dict[str, Any] = {"vocab_size": len(TOKENS), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
LLAMA = COMMON | {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 96,
}
Case = dict[str, Any]


def tiny_tokenizer() -> transformers.PreTrainedTokenizerFast:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({token: i for i, token in enumerate(TOKENS)}, MERGES))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(TOKENS[:2])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE)


def case(
    name: str, model: torch.nn.Module, tokenizer: transformers.PreTrainedTokenizerFast, prompts: list[str]
) -> Case:
    def continued(ids: list[int]) -> Case:
        stop = model.generation_config.eos_token_id
        made = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=50, eos_token_id=stop)
        return {"Text": tokenizer.backend_tokenizer.decode(made[0, len(ids) :].tolist())}

    runs = [{"Prompt": prompt} | continued(tokenizer(prompt).input_ids) for prompt in prompts]
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": prompts[0]}]
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        runs.append({"Prompt": prompts[0], "IsChat": True} | continued(ids))
    with torch.no_grad():
        logits = model(torch.tensor([tokenizer(prompts[-1]).input_ids])).logits[0, -1, :32]
    return {"Model": name, "Runs": runs, "LogitsOf": prompts[-1], "Logits": logits.tolist()}


def random_model(kind: str, settings: dict[str, Any]) -> torch.nn.Module:
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **settings))
    for name, weight in model.named_parameters():
        is_scale = ("norm" in name or "ln_" in name) and name.endswith("weight") and kind != "gemma3_text"
        torch.nn.init.normal_(weight, mean=float(is_scale), std=0.25)
        if weight.shape == (len(TOKENS), 32):
            weight.data[:2] *= 0.1  # The special tokens seldom end a text.
    return model.to(torch.bfloat16)


def checkpoint(kind: str, settings: dict[str, Any], early: dict[str, Any] | None = None) -> Case:
    """early has keys of config.json as transformers wrote them before its release 5."""
    folder = HERE / kind
    shutil.rmtree(folder, ignore_errors=True)
    random_model(kind, settings).save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tiny_tokenizer().backend_tokenizer.to_str())
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    if early:
        config = json.loads((folder / "config.json").read_text())
        kept = {key: value for key, value in config.items() if key not in ("rope_parameters", "layer_types")}
        (folder / "config.json").write_text(json.dumps(kept | early, indent=2))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return case(f"testdata/{kind}", model, tiny_tokenizer(), PROMPTS)


def gguf_file(kind: str, architecture: str, settings: dict[str, Any], types: list[str]) -> Case:
    """The weights are random, so their order does not matter here. transformers reads the file for the right values."""
    path = HERE / f"{architecture}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    keys = {
        "name": "tiny",
        "block_count": 2,
        "context_length": 96,
        "embedding_length": 32,
        "feed_forward_length": 32,
        "head_count": 4,
        "head_count_kv": 2,
        "key_length": 8,
        "layer_norm_rms_eps": 1e-3,
        "rope_freq_base": 500.0,
        "vocab_size": len(TOKENS),
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "gpt-2",
        "token_list": TOKENS,
        "token_types": [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.NORMAL] * (len(TOKENS) - 2),
        "token_merges": [" ".join(pair) for pair in MERGES],
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": 1,
        "chat_template": TEMPLATE,
    }
    for key, value in (keys | ({"sliding_window": 5} if "sliding_window" in settings else {})).items():
        getattr(writer, "add_" + key)(value)
    names = gguf.get_tensor_name_map(next(a for a, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture), 2)
    for i, (name, weight) in enumerate(random_model(kind, settings).float().named_parameters()):
        stored = gguf.GGMLQuantizationType[types[i % len(types)] if weight.dim() == 2 else "F32"]
        values = weight.detach().numpy() + float(kind == "gemma3_text" and "norm" in name)
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    # transformers takes neither the size of the heads nor Gemma's scale of attention from the file.
    told = {"qwen3": {"head_dim": 8}, "gemma3_text": {"head_dim": 8, "query_pre_attn_scalar": 8}}.get(kind, {})
    config = transformers.AutoConfig.from_pretrained(HERE, gguf_file=path.name, **told)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        HERE, gguf_file=path.name, config=config, dtype=torch.float32
    )
    return case(f"testdata/{path.name}", model, tiny_tokenizer(), PROMPTS)


def exported(source: Case) -> Case:
    """Writes a repository that has only ONNX, of an architecture that weft does not know."""
    original, folder = HERE.parent / source["Model"], HERE / "onnx-decoder"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "config.json").write_text((original / "config.json").read_text().replace('"llama"', '"novel"'))
    export = runpy.run_path(str(HERE / "../../examples/pretrained/export.py"))
    export["decoder"](transformers.AutoModelForCausalLM.from_pretrained(original, dtype=torch.float32), folder)
    return source | {"Model": "testdata/onnx-decoder"}


def tiny_cases() -> list[Case]:
    torch.manual_seed(1)
    scaling = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    window = {"sliding_window": 5}
    gemma = LLAMA | window | {"head_dim": 8}
    linear = {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_theta": 900.0, "rope_local_base_freq": 50.0}
    cases = [
        checkpoint("llama", LLAMA, {"rope_theta": 30.0, "rope_scaling": scaling | {"rope_type": "llama3"}}),
        checkpoint("gpt2", COMMON | {"n_embd": 32, "n_inner": 32, "n_layer": 2, "n_head": 4, "n_positions": 96}),
        checkpoint("mistral", LLAMA | window),
        checkpoint("qwen2", LLAMA | window | {"use_sliding_window": True, "max_window_layers": 1}),
        checkpoint("qwen3", LLAMA | {"head_dim": 4, "tie_word_embeddings": True}),
        checkpoint("gemma3_text", gemma | {"query_pre_attn_scalar": 5}, linear | {"sliding_window_pattern": 2}),
        checkpoint("phi3", LLAMA | window),
        gguf_file("llama", "llama", LLAMA, ["Q4_1", "Q4_0", "Q8_0", "Q5_0", "Q5_1", "F16", "BF16"]),
        gguf_file("qwen2", "qwen2", LLAMA | {"tie_word_embeddings": True}, ["Q4_0"]),
        gguf_file("qwen3", "qwen3", LLAMA | {"head_dim": 8}, ["Q8_0"]),
        gguf_file("gemma3_text", "gemma3", gemma, ["Q4_0"]),
        gguf_file("phi3", "phi3", LLAMA, ["Q4_0"]),
    ]
    return [*cases, exported(cases[0])]


def published_cases() -> list[Case]:
    prompts = ["What is the capital of France? Tell me about it.", "Café déjà vu costs $5. " * 70 + "In short,"]
    cases = []
    for name in ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        cases.append(case("hf://" + name, model, transformers.AutoTokenizer.from_pretrained(name), prompts))
    return cases


target = pathlib.Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
target.mkdir(parents=True, exist_ok=True)
all_cases = published_cases() if len(sys.argv) > 1 else tiny_cases()
(target / "decoders.json").write_text(
    "[\n" + ",\n".join(json.dumps(c, ensure_ascii=False) for c in all_cases) + "\n]\n"
)

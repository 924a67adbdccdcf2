"""Writes the right values for the tests of encoders, with sentence-transformers and transformers.

With no argument it writes tiny checkpoints with random weights, and encoders.json, beside itself. With a folder it
writes there an encoders.json for published models:

    python text/testdata/write_encoders.py /tmp/cases
    go test ./text -run Encoders -v -cases /tmp/cases
"""

import json
import pathlib
import shutil
import sys
from typing import Any

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer, models

HERE = pathlib.Path(__file__).parent
TEXTS = [
    "Café déjà vu costs $5.",
    "",
    "The cat sat on the mat, and the dog didn't. " * 3,
    "A [PAD] <pad> cat",
    "我能吞下玻璃 Съешь ещё 👍",
    "What a dull, dreadful film.",
]
QUERY = "Where is the cat?"
WORDS = (
    "[UNK] [PAD] [CLS] [SEP] [MASK] . , ? $ ' a the cat dog sat on mat and cafe cost ##s didn t what film is".split()
)
SIZES: dict[str, Any] = {"vocab_size": len(WORDS), "max_position_embeddings": 64, "pad_token_id": 1}
BERT = SIZES | {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
MODERN = BERT | {"local_attention": 8, "bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
Case = dict[str, Any]


def save(name: str, kind: str, settings: dict[str, Any], labels: int = 0, shard: str = "1GB") -> pathlib.Path:
    dtype = settings.pop("dtype", torch.float32)
    config = transformers.AutoConfig.for_model(kind, num_labels=max(labels, 1), **settings)
    model = (transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel).from_config(config)
    for weight_name, weight in model.named_parameters():
        is_scale = "norm" in weight_name.lower() and weight_name.endswith("weight")
        torch.nn.init.normal_(weight, mean=float(is_scale), std=0.3)
    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    inputs = ["input_ids", "attention_mask"] + ["token_type_ids"] * (kind == "bert")
    tokenizer = {"tokenizer_class": "BertTokenizer", "model_max_length": 60, "model_input_names": inputs}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    if kind == "modernbert":  # transformers reads no vocab.txt for it.
        transformers.BertTokenizer.from_pretrained(folder).backend_tokenizer.save(str(folder / "tokenizer.json"), False)
        (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer | {"pad_token": "[PAD]"}))
        (folder / "vocab.txt").unlink()
    return folder


def add_modules(folder: pathlib.Path, modes: list[str]) -> None:
    """Adds pooling, in the form of the early releases, a dense layer and normalisation."""
    names = ["Transformer", "Pooling", "Dense", "Normalize"]
    paths = ["", "1_Pooling", "2_Dense", "3_Normalize"]
    modules = [
        {"idx": i, "name": str(i), "path": paths[i], "type": "sentence_transformers.models." + names[i]}
        for i in range(4)
    ]
    for path in paths[1:3]:
        (folder / path).mkdir()
    models.Dense(16 * len(modes), 5).save(str(folder / "2_Dense"))
    files = {
        "modules.json": modules,
        "1_Pooling/config.json": {"word_embedding_dimension": 16} | {"pooling_mode_" + mode: True for mode in modes},
        "sentence_bert_config.json": {"max_seq_length": 20},
        "config_sentence_transformers.json": {"prompts": {"query": "what "}, "default_prompt_name": "query"},
    }
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))


def export(source: pathlib.Path, name: str, output: str) -> str:
    """Writes a repository that has only ONNX, of an architecture that weft does not know."""
    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*"))
    (folder / "config.json").write_text(
        json.dumps(json.loads((source / "config.json").read_text()) | {"model_type": "novel"})
    )
    auto = transformers.AutoModelForSequenceClassification if output == "logits" else transformers.AutoModel
    model = auto.from_pretrained(source, attn_implementation="eager", dtype=torch.float32)
    inputs = ["input_ids", "attention_mask", "token_type_ids"]

    class Wrapper(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *given: torch.Tensor) -> torch.Tensor:
            return self.model(**dict(zip(inputs, given, strict=True)))[output]

    (folder / "onnx").mkdir()
    ones = tuple(torch.ones(2, 5, dtype=torch.int64) for _ in inputs)
    axes = {name: {0: "batch", 1: "length"} for name in inputs}
    names: Case = {"input_names": inputs, "output_names": [output], "dynamic_axes": axes}
    torch.onnx.export(Wrapper().eval(), ones, folder / "onnx/model.onnx", dynamo=False, **names)
    return "testdata/" + name


def case(source: pathlib.Path | str, texts: list[str] = TEXTS) -> Case:
    name = f"testdata/{source.name}" if isinstance(source, pathlib.Path) else f"hf://{source}"
    config = transformers.AutoConfig.from_pretrained(source)
    common: Case = {"Model": name, "Texts": texts}
    options: Case = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}
    if not config.architectures[0].endswith("ForSequenceClassification"):
        embedder = SentenceTransformer(str(source), **options)
        return common | {"MaxTokens": embedder.max_seq_length, "Vectors": embedder.encode(texts).tolist()}
    if config.num_labels == 1:
        scores = CrossEncoder(str(source), **options).predict([(QUERY, text) for text in texts])
        return common | {"Query": QUERY, "Scores": scores.tolist()}
    classify = transformers.pipeline(
        "text-classification", str(source), dtype=torch.float32, top_k=None, truncation=True
    )
    return common | {"Labels": [{one["label"]: one["score"] for one in found} for found in classify(texts)]}


def tiny_cases() -> list[Case]:
    torch.manual_seed(1)
    distil = SIZES | {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "id2label": {0: "no", 1: "yes"}}
    several = {"problem_type": "multi_label_classification", "hidden_act": "gelu_new", "dtype": torch.bfloat16}
    pooled = save("xlm-roberta", "xlm-roberta", BERT | {"type_vocab_size": 1, "dtype": torch.float16})
    add_modules(
        pooled, ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"]
    )
    folders = [
        save("bert", "bert", dict(BERT), shard="12KB"),
        save("bert-reranker", "bert", dict(BERT), labels=1),
        save("roberta-classifier", "roberta", BERT | several, labels=3),
        pooled,
        save("distilbert-classifier", "distilbert", distil, labels=2),
        save("mpnet", "mpnet", dict(BERT)),
        save("modernbert", "modernbert", dict(MODERN)),
        save("modernbert-reranker", "modernbert", MODERN | {"classifier_pooling": "mean"}, labels=1),
    ]
    cases = [case(folder) for folder in folders]
    cases.append(cases[0] | {"Model": export(folders[0], "onnx", "last_hidden_state")})
    cases.append(cases[1] | {"Model": export(folders[1], "onnx-reranker", "logits")})
    return cases


def published_cases() -> list[Case]:
    texts = [*TEXTS, "A sentence that is said again and again. " * 70]
    embedders = ["all-MiniLM-L6-v2", "all-mpnet-base-v2", "paraphrase-multilingual-MiniLM-L12-v2"]
    names = ["sentence-transformers/" + name for name in embedders] + [
        "intfloat/e5-small-v2",
        "FacebookAI/roberta-base",
        "answerdotai/ModernBERT-base",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ]
    cases = [case(name, texts) for name in names]
    # This repository has only ONNX, and no modules.json to ask for vectors of length 1, or for a shorter limit.
    exported = {"Model": "hf://Xenova/all-MiniLM-L6-v2", "AnyLength": True, "MaxTokens": 512}
    return [*cases, case(names[0]) | exported]


target = pathlib.Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
target.mkdir(parents=True, exist_ok=True)
all_cases = published_cases() if len(sys.argv) > 1 else tiny_cases()
(target / "encoders.json").write_text(
    "[\n" + ",\n".join(json.dumps(c, ensure_ascii=False) for c in all_cases) + "\n]\n"
)

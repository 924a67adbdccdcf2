"""Write training.json: the losses of transformers over three steps of SGD, for each small model here.

They are found without dropout, and again with a fixed function in its place, whose probability differs by place.
"""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers

HERE = Path(__file__).parent
DECODERS = ["gpt2", "llama", "mistral", "qwen2", "qwen3", "gemma3_text", "phi3"]
CLASSIFIERS = ["bert-reranker", "distilbert-classifier", "roberta-classifier", "modernbert-reranker"]
ENCODERS = ["mpnet", "modernbert"]
RATE = 0.01
TOKENS = 21
LENGTHS = [TOKENS, 9]
DROPOUT_KEYS = """attention_dropout classifier_dropout hidden_dropout_prob attention_probs_dropout_prob dropout
    seq_classif_dropout embedding_dropout mlp_dropout resid_pdrop embd_pdrop attn_pdrop""".split()


def probabilities(name: str) -> dict[str, float]:
    """Return another one for each key of dropout that the model has a number for."""
    config = transformers.AutoConfig.from_pretrained(HERE / name)
    return {key: (4 + i) / 16 for i, key in enumerate(DROPOUT_KEYS) if getattr(config, key, None) is not None}


def stand_in(x: torch.Tensor, p: float, training: bool, inplace: bool = False) -> torch.Tensor:
    return x + p * x.sin() if training else x


def losses(name: str, ids: torch.Tensor, dropout: dict[str, float]) -> list[float]:
    """The loss is the cross-entropy of the next token for a decoder, and otherwise the mean sine of the results."""
    kind = transformers.AutoModel
    if name in DECODERS:
        kind = transformers.AutoModelForCausalLM
    elif name in CLASSIFIERS:
        kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(HERE / name, dtype=torch.float32, attn_implementation="eager", **dropout)
    model.train(bool(dropout))
    mask = torch.arange(TOKENS) < torch.tensor(LENGTHS)[:, None]
    optimiser = torch.optim.SGD(model.parameters(), RATE)
    found = []
    for _ in range(3):
        if name in DECODERS:
            loss = F.cross_entropy(model(ids[:, :-1]).logits.flatten(0, 1), ids[:, 1:].flatten())
        elif name in CLASSIFIERS:
            loss = model(ids, attention_mask=mask).logits.sin().mean()
        else:
            loss = model(ids, attention_mask=mask).last_hidden_state[:, : min(LENGTHS)].sin().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        found.append(round(loss.item(), 6))
    return found


torch.manual_seed(0)
tokens = torch.randint(5, 26, (len(LENGTHS), TOKENS))
F.dropout = stand_in
results = {name: losses(name, tokens, {}) for name in DECODERS + CLASSIFIERS + ENCODERS}
case = {"rate": RATE, "ids": tokens.flatten().tolist(), "lengths": LENGTHS, "losses": results}
case["probabilities"] = {name: probabilities(name) for name in results}
case["lossesWithDropout"] = {name: losses(name, tokens, probabilities(name)) for name in results}
(HERE / "training.json").write_text(json.dumps(case) + "\n")

"""Write training.json: the losses of transformers over three steps of SGD, for each small model here."""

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


def losses(name: str, ids: torch.Tensor) -> list[float]:
    """The loss is the cross-entropy of the next token for a decoder, and otherwise the mean sine of the results."""
    kind = transformers.AutoModel
    if name in DECODERS:
        kind = transformers.AutoModelForCausalLM
    elif name in CLASSIFIERS:
        kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(HERE / name, dtype=torch.float32, attn_implementation="eager").eval()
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
results = {name: losses(name, tokens) for name in DECODERS + CLASSIFIERS + ENCODERS}
case = {"rate": RATE, "ids": tokens.flatten().tolist(), "lengths": LENGTHS, "losses": results}
(HERE / "training.json").write_text(json.dumps(case) + "\n")

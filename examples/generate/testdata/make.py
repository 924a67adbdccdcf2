"""Train a tiny tokenizer of SmolLM2's kind, and record how Hugging Face's library encodes some texts with it."""

import json
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

TEXTS = ["It's 2026, IT'S   42 €", "naïve café\n\n\tsoft\u00adhyphen\u00a0 ", "日本語のテキスト 🙂", " [a] 1 [b]"]

tokenizer = Tokenizer(models.BPE())
splitters = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splitters)
alphabet = pre_tokenizers.ByteLevel.alphabet()
tokenizer.train_from_iterator(
    TEXTS, trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet, special_tokens=["<end>"])
)
folder = Path(__file__).parent
tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
(folder / "ids.json").write_text(json.dumps({text: tokenizer.encode(text).ids for text in TEXTS}))

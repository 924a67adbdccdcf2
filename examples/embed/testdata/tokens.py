"""Write tokens.json: what Hugging Face's own tokenizer makes of some texts."""

import json
from pathlib import Path

from tokenizers import Tokenizer

TEXTS = [
    "The cat sits on the mat.",
    "Don't stop: it's $5.50 (50% off) + more_than ^ `a` | b ~ c",
    "Café déjà vu, naïve façade, ÅNGSTRÖM",
    "Cafe\u0301 de\u0301ja\u0300",
    "Straße Œuvre Łódź İstanbul ıslak",
    "Привет, мир! Йод и ёж",
    "Καλημέρα ΚΟΣΜΟΣ",
    "你好，世界。東京タワー がぎぐ",
    "안녕하세요 세계",
    "مَرْحَبًا بالعالم",
    "שָׁלוֹם עולם",
    "नमस्ते दुनिया",
    "สวัสดีชาวโลก",
    "Tiếng Việt rất đẹp",
    "I ❤️ Go 🚀 “quoted” — dash…",
    "tab\there\u00a0nbsp zero\u200bwidth \x00nul \ufffd soft\u00adhyphen",
    "ﬁne ＦＵＬＬ ½ x²",
    "a" * 120 + " b",
    "",
    "   ",
]

tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")
tokenizer.no_padding()
rows = [json.dumps({"text": text, "tokens": tokenizer.encode(text).tokens}, ensure_ascii=False) for text in TEXTS]
Path(__file__).with_suffix(".json").write_text("[\n" + ",\n".join(rows) + "\n]\n", encoding="utf-8")

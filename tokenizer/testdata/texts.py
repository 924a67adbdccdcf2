"""Seeded texts in many scripts, with all that tokenizers get wrong."""

import random

SENTENCES = [
    "The quick brown fox doesn't jump; we'll see, they've said. I'M sure it's 12345.67!",
    "Café déjà vu costs $5. Ångström, naïve façade, Straße, İstanbul, ǅ, ŉ, ſ",
    "Cafe\u0301 de\u0301ja\u0300 a\u0323\u0302 o\u0302\u0323 q\u0307\u0323 \u0344\u0334",
    "Съешь же ещё этих мягких булок. ΟΔΟΣ Οδυσσεύς ᾈ",
    "我能吞下玻璃而不伤身体。𠀀 東京タワーへ行きます、ｶﾞｷﾞ ＡＢＣ１２３",
    "다람쥐 헌 쳇바퀴에 타고파 \u1112\u1161\u11ab\u1100\u1173\u11af",
    "नमस्ते दुनिया क्षत्रिय क़ मैं ১২৩ வணக்கம் สวัสดีครับ น้ำ ಕೋ",
    "مرحبا بالعالم ٱلْحَمْدُ ﷺ ١٢٣ שָׁלוֹם עוֹלָם",
    "👩‍👩‍👧‍👦 👍🏽 🇩🇪🇫🇷 ❤️ ©️ 1️⃣ 🫨 ½ ² Ⅷ ﬁ ㍿ … “so” — «so» ™",
    "def f(x):\n\treturn x**2  # aaaaaa ------ ...... 0000000\r\n\n\n    y = a_b['c']",
    "https://example.com/a?b=c&d=e me@example.com do not ##ing ▁ Ġ <0x41> </w>",
]
SPACES = [*" " * 12, "", "", "", "  ", "    ", "\n", "\n\n", " \n ", "\t", "\r\n", "\xa0", "\u3000", "\u2003", "\x85"]
ODDITIES = "\x00\x01\x0b\x1c\x7f\xad\u200b\u200d\u200e\u2028\ufeff\ufffd\ue000\u0301\u0323\u0600\U000e0001\U0010fffd"
WORDS = " ".join(SENTENCES).split(" ")


def any_character(rng: random.Random) -> str:
    code = rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x10000, 0x20000, 0x110000]))
    return "?" if 0xD800 <= code < 0xE000 else chr(code)


def mixed_texts(count: int, tokens: list[str], most_parts: int = 30, seed: int = 1) -> list[str]:
    """Some of the texts have one of tokens typed in them."""
    rng = random.Random(seed)

    def part() -> str:
        kind = rng.random()
        if kind < 0.7:
            word = rng.choice(WORDS)
            return rng.choice([word, word, word, word.upper(), word[rng.randrange(len(word) + 1) :]])
        if kind < 0.85:
            return "".join(any_character(rng) for _ in range(rng.randint(1, 4)))
        return rng.choice(tokens if kind < 0.93 and tokens else ODDITIES)

    def text() -> str:
        return "".join(rng.choice(SPACES) + part() for _ in range(rng.randint(1, most_parts))) + rng.choice(SPACES)

    return ["", " "] + [text().removeprefix(" ") for _ in range(count - 2)]

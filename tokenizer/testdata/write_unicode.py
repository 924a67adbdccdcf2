"""Writes ../unicode.txt by asking Hugging Face's tokenizers about every character.

That library takes its character classes from five others, of different Unicode versions. None agrees with Go's.
"""

import pathlib
from collections.abc import Iterable

import tokenizers
from tokenizers import normalizers, pre_tokenizers

CHARACTERS = [chr(c) for c in range(0x110000) if not 0xD800 <= c < 0xE000]
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn".split()
EVERYTHING = "".join(CHARACTERS)


def removed_by(normalizer: normalizers.Normalizer, text: str = EVERYTHING) -> set[str]:
    return set(text) - set(normalizer.normalize_str(text))


def matched_by(pattern: str) -> set[str]:
    return set(normalizers.Replace(tokenizers.Regex(f"[^{pattern}]+"), "").normalize_str(EVERYTHING))


def cut_out_by(splitter: pre_tokenizers.PreTokenizer, characters: list[str]) -> set[str]:
    """The characters that do not stay in one word with the letters around them."""
    words = splitter.pre_tokenize_str("a" + "a".join(characters) + "a")
    return set(characters) - {c for word, _ in words if len(word) > 1 for c in word}


def is_normalised(c: str) -> bool:
    """Whether a character decomposes, or has a combining class: it then moves past a mark of class 240 or 1."""
    probe = "\u0345" + c + "\u0334"
    return bool(normalizers.NFKD().normalize_str(probe) != probe)


def ranges(characters: Iterable[str]) -> str:
    runs: list[list[int]] = []
    for c in sorted(map(ord, characters)):
        if runs and runs[-1][1] == c - 1:
            runs[-1][1] = c
        else:
            runs.append([c, c])
    return " ".join(f"{a:x}" if a == b else f"{a:x}-{b:x}" for a, b in runs)


def main() -> None:
    classes = {name: matched_by(rf"\p{{{name}}}") for name in CATEGORIES}
    classes |= {letter: matched_by("\\" + letter) for letter in "sd"}
    assigned = [c for c in CHARACTERS if c not in classes["Co"] and (c < "\U00020000" or c not in classes["Cn"])]
    known = "".join(assigned)
    clean = normalizers.BertNormalizer(True, False, False, False)
    unaccent = normalizers.BertNormalizer(False, False, True, False)
    whole = [c for c in assigned if normalizers.NFD().normalize_str(c) == c]
    classes["control"] = removed_by(clean) - cut_out_by(pre_tokenizers.WhitespaceSplit(), assigned)
    classes["control"] |= {c for c in "\v\f\x85" if not clean.normalize_str(c)}
    classes["nonspacing"] = removed_by(unaccent, "".join(whole))
    classes["mark"] = removed_by(normalizers.StripAccents(), known)
    classes["punctuation"] = cut_out_by(pre_tokenizers.Punctuation(), assigned)
    classes["numeric"] = cut_out_by(pre_tokenizers.Digits(True), assigned)
    classes["word"] = set(CHARACTERS) - cut_out_by(pre_tokenizers.Whitespace(), CHARACTERS)
    classes["normalised"] = set(filter(is_normalised, assigned))

    lines = [f"# Written by testdata/write_unicode.py from tokenizers {tokenizers.__version__}. Do not edit."]
    lines += [f"{name} {ranges(members)}" for name, members in classes.items()]
    lower = {c: normalizers.Lowercase().normalize_str(c) for c in assigned}
    pairs = [f"{ord(c):x}-{ord(small):x}" for c, small in lower.items() if small != c and len(small) == 1]
    assert [c for c, small in lower.items() if len(small) != 1] == ["\u0130"]
    lines.append("lowercase " + " ".join(pairs))
    (pathlib.Path(__file__).parent.parent / "unicode.txt").write_text("\n".join(lines) + "\n")


main()

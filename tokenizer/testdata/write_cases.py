"""Writes the tests' right values, with Hugging Face's tokenizers and SentencePiece.

With no argument it trains tiny tokenizers, and writes the files beside it. With a folder it writes many more cases
there, also for published tokenizers, and prints the library's speed on one thread:

    python tokenizer/testdata/write_cases.py /tmp/cases
    go test ./tokenizer -run Cases -bench Cases -cases /tmp/cases
"""

import base64
import gzip
import io
import json
import os
import pathlib
import random
import sys
import tempfile
import time
from typing import Any

import gguf
import sentencepiece
from huggingface_hub import hf_hub_download
from sentencepiece import sentencepiece_model_pb2
from texts import SENTENCES, mixed_texts
from tokenizers import Tokenizer, models, trainers

os.environ["TOKENIZERS_PARALLELISM"] = "false"
HERE = pathlib.Path(__file__).parent
PUBLISHED = [
    "google-bert/bert-base-cased",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
CORPUS = SENTENCES * 3
SPECIAL = ["<unk>", "<s>", "</s>"]
Json = dict[str, Any]

LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
CASED = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t)?|\P{L}|\s+(?!\S)"
NESTED = r" ?[^(\s|[.,!?…。，、।۔،])]+|(\d\S)+$|[\u4e00-\u9fa5\-]"


def step(kind: str, **fields: object) -> Json:
    return {"type": kind, **fields}


def split(pattern: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return step("Split", pattern={"Regex": pattern}, behavior=behavior, invert=invert)


def replace(old: str, new: str, kind: str = "String") -> Json:
    return step("Replace", pattern={kind: old}, content=new)


def byte_level(prefix: bool = False, regex: bool = True) -> Json:
    return step("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


def metaspace(scheme: str = "always", splits: bool = True) -> Json:
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=splits)


def bert(lowercase: bool, accents: bool | None = None) -> Json:
    return step(
        "BertNormalizer", clean_text=True, handle_chinese_chars=True, strip_accents=accents, lowercase=lowercase
    )


def added(content: str, *flags: str) -> Json:
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    return {"id": 0, "content": content} | {name: name in flags for name in names}


def template() -> Json:
    def items(*names: str) -> list[Json]:
        return [
            {"Sequence" if len(n) == 1 else "SpecialToken": {"id": n, "type_id": i // 2}} for i, n in enumerate(names)
        ]

    tokens = {n: {"id": n, "ids": [i], "tokens": [n]} for i, n in enumerate(SPECIAL)}
    return step(
        "TemplateProcessing", single=items("<s>", "A"), pair=items("<s>", "A", "B", "</s>"), special_tokens=tokens
    )


def tokenizer_file(model: Json, **parts: object) -> Json:
    """A list of steps becomes a Sequence."""
    lists = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers", "post_processor": "processors"}
    file: Json = {"version": "1.0", "added_tokens": [added(token, "special") for token in SPECIAL], "model": model}
    for name, part in parts.items():
        is_sequence = isinstance(part, list) and name != "added_tokens"
        file[name] = {"type": "Sequence", lists.get(name, "decoders"): part} if is_sequence else part
    return file


def load(file: Json) -> Tokenizer:
    return Tokenizer.from_str(json.dumps(file))


def train(model: object, trainer: object, pre_tokenizer: Json) -> Json:
    tokenizer = load(tokenizer_file(step("BPE", vocab={}, merges=[]), pre_tokenizer=pre_tokenizer, added_tokens=[]))
    tokenizer.model = model
    tokenizer.train_from_iterator(CORPUS, trainer)
    trained: Json = json.loads(tokenizer.to_str())["model"]
    return trained


def train_sentencepiece(**options: object) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, hard_vocab_limit=False, minloglevel=2, **options
    )
    return model.getvalue()


def tiny_charsmap() -> str:
    rules = ["FF21\t41", "FB01\t66 69", "65 301\tE9", "1\t", "200B\t", "A0\t20", "A\t20", "BD\t31 2044 32", "A9\t63"]
    with tempfile.NamedTemporaryFile("w") as table:
        print(*rules, sep="\n", file=table, flush=True)
        model = sentencepiece_model_pb2.ModelProto.FromString(train_sentencepiece(normalization_rule_tsv=table.name))
    return base64.b64encode(model.normalizer_spec.precompiled_charsmap).decode()


def tiny_tokenizers() -> dict[str, Json]:
    common: Json = {"special_tokens": SPECIAL, "vocab_size": 480, "show_progress": False}
    words, spaces = step("BertPreTokenizer"), step("WhitespaceSplit")
    wordpiece = train(models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(**common), words)
    wordlevel = train(models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer(**common), words)
    unigram = train(models.Unigram(), trainers.UnigramTrainer(unk_token="<unk>", **common), metaspace())
    bpe = train(models.BPE(unk_token="<unk>"), trainers.BpeTrainer(**common), metaspace())
    suffixed = train(models.BPE(unk_token="<unk>"), trainers.BpeTrainer(end_of_word_suffix="</w>", **common), spaces)
    prefixed = train(models.BPE(), trainers.BpeTrainer(continuing_subword_prefix="##", **common), spaces)
    alphabet = [*map(chr, [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x144)])]
    bytewise = train(models.BPE(), trainers.BpeTrainer(initial_alphabet=alphabet, **common), byte_level())

    byte_tokens = [f"<0x{b:02X}>" for b in range(0xF0)]  # Some characters stay unknown.
    vocab = bpe["vocab"] | {token: len(bpe["vocab"]) + i for i, token in enumerate(byte_tokens)}
    fallback = bpe | {"vocab": vocab, "byte_fallback": True, "fuse_unk": True}
    unigram_bytes = unigram | {"vocab": unigram["vocab"] + [[t, -20.0] for t in byte_tokens], "byte_fallback": True}
    llama = [replace("▁", " "), step("ByteFallback"), step("Fuse"), step("Strip", content=" ", start=1, stop=0)]
    ends: Json = {"cls": ["<s>", 1], "sep": ["</s>", 2]}
    join = step("WordPiece", prefix="##", cleanup=True)
    flagged = [added(token, "special") for token in SPECIAL] + [
        added("<mask>", "special", "lstrip"),
        added("<end>", "special", "rstrip"),
        added("fox", "single_word"),
        added("CAFÉ", "normalized"),
        added("   "),
        added("<ma"),
    ]
    new = tokenizer_file
    files = {
        "bert": new(
            wordpiece,
            normalizer=bert(True),
            pre_tokenizer=words,
            post_processor=step("BertProcessing", **ends),
            decoder=join,
        ),
        "bert-cased": new(wordpiece | {"max_input_chars_per_word": 5}, normalizer=bert(False), pre_tokenizer=words),
        "added": new(wordpiece, normalizer=bert(True, False), pre_tokenizer=words, decoder=join, added_tokens=flagged),
        "wordlevel": new(wordlevel, pre_tokenizer=step("Whitespace"), normalizer=step("Nmt")),
        "gpt2": new(bytewise, pre_tokenizer=byte_level(), decoder=byte_level()),
        "roberta": new(
            bytewise,
            pre_tokenizer=byte_level(prefix=True),
            post_processor=step("RobertaProcessing", trim_offsets=True, add_prefix_space=True, **ends),
            decoder=byte_level(),
            added_tokens=flagged,
        ),
        "llama3": new(
            bytewise | {"ignore_merges": True},
            pre_tokenizer=[split(LLAMA3), byte_level(regex=False)],
            post_processor=[byte_level(), template()],
            decoder=byte_level(),
        ),
        "llama2": new(fallback, normalizer=[step("Prepend", prepend="▁"), replace(" ", "▁")], decoder=llama),
        "mistral": new(fallback, pre_tokenizer=metaspace("first", False), decoder=[*llama, replace("a b", "-")]),
        "suffixed": new(suffixed, pre_tokenizer=spaces, decoder=step("BPEDecoder", suffix="</w>")),
        "prefixed": new(prefixed, pre_tokenizer=spaces, decoder=join),
        "t5": new(
            unigram,
            normalizer=[step("Precompiled", precompiled_charsmap=tiny_charsmap()), replace(" {2,}", " ", "Regex")],
            pre_tokenizer=metaspace(),
            post_processor=template(),
            decoder=metaspace(),
        ),
        "unigram-bytes": new(
            unigram_bytes, pre_tokenizer=metaspace("never"), decoder=[step("ByteFallback"), metaspace()]
        ),
    }
    strip = step("Strip", strip_left=True, strip_right=True)
    for normalizer in [*map(step, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "ByteLevel"]), strip]:
        files[normalizer["type"]] = new(bytewise, normalizer=normalizer, pre_tokenizer=byte_level(regex=False))
    splitters = [split(CASED), split(NESTED), split(r"\p{L}+", "Removed", True), split("[aeo]", "MergedWithNext", True)]
    splitters += [step("Digits", individual_digits=alone) for alone in (False, True)]
    splitters += [step("CharDelimiterSplit", delimiter="e")]
    for behavior in ["Removed", "Isolated", "Contiguous", "MergedWithPrevious", "MergedWithNext"]:
        splitters.append(step("Punctuation", behavior=behavior))
    for i, splitter in enumerate(splitters):
        files[f"{splitter['type']}-{i}"] = new(wordlevel, pre_tokenizer=splitter)
    return files


def cases_of(tokenizer: Tokenizer, texts: list[str]) -> list[Json]:
    """Every text alone; some also in pairs, truncated or bare, and random ids to decode."""
    rng = random.Random(2)
    tokenizer.no_padding()

    def decoded(ids: list[int]) -> Json:
        return {"IDs": ids, "Decoded": tokenizer.decode(ids), "DecodedAll": tokenizer.decode(ids, False)}

    def case(given: list[str], limit: int = 0, bare: bool = False) -> Json:
        tokenizer.no_truncation()
        if limit:
            tokenizer.enable_truncation(limit)
        e = tokenizer.encode(*given, add_special_tokens=not bare)
        return {"Texts": given, "Limit": limit, "Bare": bare, "TypeIDs": e.type_ids, "Offsets": e.offsets} | decoded(
            e.ids
        )

    cases = [case([text]) for text in texts]
    for text in texts[::4]:
        cases.append(case([text, rng.choice(texts)], rng.choice([0, rng.randint(5, 60)]), rng.random() < 0.2))
        cases.append(case([text], rng.randint(3, 20), rng.random() < 0.2))
        cases.append(decoded([rng.randrange(tokenizer.get_vocab_size() + 2) for _ in range(12)]))
    return cases


def write_json(path: pathlib.Path, value: object) -> None:
    path.write_bytes(gzip.compress(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(), mtime=0))


def typed_tokens(tokenizer: Tokenizer) -> list[str]:
    return [token.content for token in tokenizer.get_added_tokens_decoder().values()]


def write_tiny(folder: pathlib.Path, count: int) -> dict[str, Json]:
    files = tiny_tokenizers()
    suites = []
    for name, file in files.items():
        texts = mixed_texts(count, typed_tokens(load(file)), most_parts=12)
        suites.append({"Name": name, "File": file, "Cases": cases_of(load(file), texts)})
    write_json(folder / "tiny.json.gz", suites)
    return files


def write_published(folder: pathlib.Path) -> None:
    for name in PUBLISHED:
        path = hf_hub_download(name, "tokenizer.json")
        tokenizer = Tokenizer.from_file(path)
        texts = mixed_texts(10_000, typed_tokens(tokenizer))
        start = time.process_time()
        for text in texts:
            tokenizer.encode(text)
        print(f"{name}: {len(''.join(texts).encode()) / (time.process_time() - start) / 1e6:.2f} MB/s", flush=True)
        # Every assigned character, next to a letter and to a mark.
        codes = [c for c in [*range(0x20000), *range(0xE0000, 0xE0200)] if not 0xD800 <= c < 0xF900]
        texts += [
            " ".join(f"a{chr(c)}\u0301 ª{chr(c)}1" for c in codes[i : i + 256]) for i in range(0, len(codes), 256)
        ]
        suite = {"Name": name, "Path": path, "Timed": 10_000, "Cases": cases_of(tokenizer, texts)}
        write_json(folder / (name.split("/")[1] + ".json.gz"), [suite])


def write_gguf(name: str, tokens: list[str], types: list[int], **keys: Any) -> None:  # noqa: ANN401
    writer = gguf.GGUFWriter(HERE / name, "llama")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    for key, value in keys.items():
        getattr(writer, "add_" + key)(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def write_ggufs(llama3: Json) -> None:
    model = llama3["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    merges = [" ".join(pair) for pair in model["merges"]]
    types = [gguf.TokenType.CONTROL if token in SPECIAL else gguf.TokenType.NORMAL for token in tokens]
    chat = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    keys = {"tokenizer_model": "gpt2", "tokenizer_pre": "llama-bpe", "token_merges": merges, "chat_template": chat}
    write_gguf("llama3.gguf", tokens, types, **keys)
    texts = mixed_texts(30, SPECIAL, most_parts=12)
    cases = [{"Texts": [text], "IDs": load(llama3).encode(text).ids} for text in texts]
    for case in cases:
        case["Decoded"] = load(llama3).decode(case["IDs"])
    suites = [{"Name": "llama3.gguf", "Path": "testdata/llama3.gguf", "Cases": cases}]

    options = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
    proto = train_sentencepiece(model_type="bpe", vocab_size=700, allow_whitespace_only_pieces=True, **options)
    pieces = sentencepiece_model_pb2.ModelProto.FromString(proto).pieces
    scores = [p.score for p in pieces]
    write_gguf(
        "llama2.gguf", [p.piece for p in pieces], [p.type for p in pieces], tokenizer_model="llama", token_scores=scores
    )
    spm = sentencepiece.SentencePieceProcessor(model_proto=proto)
    texts = mixed_texts(30, [], most_parts=12)
    cases = [{"Texts": [t], "IDs": spm.encode(t, add_bos=True), "Decoded": spm.decode(spm.encode(t))} for t in texts]
    suites.append({"Name": "llama2.gguf", "Path": "testdata/llama2.gguf", "Cases": cases})
    write_json(HERE / "gguf.json.gz", suites)


if len(sys.argv) > 1:
    target = pathlib.Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    write_tiny(target, 400)
    write_published(target)
else:
    write_ggufs(write_tiny(HERE, 20)["llama3"])

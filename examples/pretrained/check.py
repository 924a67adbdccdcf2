"""Check pretrained models on weft against ONNX Runtime, and time both.

    python check.py models --only minilm,gpt2

Models that the folder lacks are exported into it first. Each is loaded once and run at every size.
`error` is |got - want| / |want|, for the worst output. A language model must also give the same
tokens by greedy decoding. Times are medians, with inputs and outputs on the host.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import InferenceSession

Feed = dict[str, NDArray[Any]]
TOKENS = 50
PROMPT = "The three primary colours are"
random = np.random.default_rng(0)


def text(batch: int, length: int) -> Feed:
    mask = np.arange(length) < random.integers(length // 2, length + 1, (batch, 1))
    ids = random.integers(1000, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def image(batch: int, height: int = 224, width: int = 224) -> Feed:
    return {"pixel_values": random.standard_normal((batch, 3, height, width), np.float32)}


def speech(length: int) -> Feed:
    return {"features": random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32), **text(1, length)}


def phonemes(length: int) -> Feed:
    noiseless = np.array([0, 1, 0], np.float32)
    return {"input": random.integers(3, 100, (1, length)), "input_lengths": np.array([length]), "scales": noiseless}


SENTENCES = [text(batch, length) for batch in (1, 5) for length in (7, 64, 128)]
TOLERANCE = 1e-4  # for float32
# The inputs of each model. A language model has none here, as it decodes.
CHECKS: dict[str, list[Feed]] = {
    "minilm": SENTENCES,
    "minilm-int8": SENTENCES[:3],
    "resnet50": [image(1), image(3)],
    "resnet50-dynamo": [image(1), image(3)],
    "bert": [text(1, 128), text(3, 20)],
    "bert-dynamo": [text(1, 128), text(3, 20)],
    "vit": [image(1), image(2)],
    "detr": [image(1, 480, 640), image(1, 250, 333)],
    "gpt2": [],
    "smollm2": [],
    "smollm2-4bit": [],
    "whisper-tiny": [speech(4), speech(17)],
    "piper": [phonemes(20), phonemes(61)],
}
# In a model that quantises as it runs, one rounding that falls the other way changes all that follows,
# and ONNX Runtime differs from itself by 0.1 with its optimiser off. Such a model may differ by what
# quantising costs: the distance of ONNX Runtime's result from that of the float model named here.
FLOAT_FORMS = {"minilm-int8": "minilm"}


def distance(got: list[NDArray[Any]], want: list[NDArray[Any]]) -> float:
    pairs = zip(got, want, strict=True)
    return float(
        np.max([np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else np.inf for a, b in pairs])
    )


def timed(session: InferenceSession, feed: Feed) -> tuple[Any, float]:
    start = time.perf_counter()
    return session.run(None, feed), 1e3 * (time.perf_counter() - start)


def decoding_feed(session: InferenceSession, ids: list[int]) -> Feed:
    past = {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in session.get_inputs()[1:]}
    return {"input_ids": np.array([ids]), **past}


def decode(session: InferenceSession, prompt: list[int]) -> tuple[list[int], float]:
    feed, tokens, times = decoding_feed(session, prompt), [], []
    for _ in range(TOKENS):
        (logits, *present), ms = timed(session, feed)
        tokens.append(int(logits[0, -1].argmax()))
        times.append(ms)
        feed.update(zip(feed, [np.array([tokens[-1:]]), *present], strict=True))
    return tokens, statistics.median(times)


def open_session(args: argparse.Namespace, name: str) -> InferenceSession:
    model = args.folder / name / "model.onnx"
    if not model.exists():
        import export

        export.export(name, model.parent)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.add_session_config_entry("session.x64quantprecision", "1")  # Else 8-bit sums can saturate on AVX2.
    return InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_weft(program: Path | None, job: dict[str, Any]) -> dict[str, Any]:
    command = [str(program.resolve())] if program else ["go", "run", "."]
    return dict(json.loads(subprocess.check_output(command, input=json.dumps(job).encode(), cwd=Path(__file__).parent)))


def check(args: argparse.Namespace, name: str, scratch: Path) -> bool:
    model, session = args.folder / name / "model.onnx", open_session(args, name)
    tolerance, feeds = TOLERANCE, CHECKS[name]
    prompt: list[int] = []
    if not feeds:
        import tokenizers

        prompt = tokenizers.Tokenizer.from_file(str(model.parent / "tokenizer.json")).encode(PROMPT).ids
        feeds = [decoding_feed(session, prompt), decoding_feed(session, prompt * 4)]
        tokens, token_ms = decode(session, prompt)
    feeds = [{x.name: feed[x.name] for x in session.get_inputs()} for feed in feeds]
    theirs = [[timed(session, feed) for _ in range(args.runs)] for feed in feeds]
    del session  # Its threads spin, and would slow weft.

    for i, feed in enumerate(feeds):
        for k, x in enumerate(feed.values()):
            np.save(scratch / f"input_{i}_{k}", x)
    job: dict[str, Any] = {
        "model": str(model.resolve()),
        "folder": str(scratch),
        "feeds": len(feeds),
        "runs": args.runs,
    }
    job |= {"prompt": prompt, "tokens": TOKENS, "device": args.device, "threads": args.threads}
    ours = run_weft(args.program, job)

    right = True
    for i, (feed, runs) in enumerate(zip(feeds, theirs, strict=True)):
        want = runs[0][0]
        error = distance([np.load(scratch / f"output_{i}_{k}.npy") for k in range(len(want))], want)
        if name in FLOAT_FORMS:
            tolerance = distance(want, open_session(args, FLOAT_FORMS[name]).run(None, feed))
        right &= error <= tolerance
        times = f"weft {ours['ms'][i]:.1f} ms, ONNX Runtime {statistics.median(ms for _, ms in runs):.1f} ms"
        print(f"{name:16}{next(iter(feed.values())).shape!s:20}error {error:.1e}  {times}", flush=True)
    if prompt:
        right &= ours["tokens"] == tokens
        speeds = f"weft {1e3 / ours['token_ms']:.1f}, ONNX Runtime {1e3 / token_ms:.1f} tokens/s"
        print(f"{name:16}{'the same' if ours['tokens'] == tokens else 'OTHER'} {TOKENS} tokens  {speeds}", flush=True)
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--only", help="model names, separated by commas")
    parser.add_argument("--program", type=Path, help="this folder's Go program, already built")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=7, help="runs at each size")
    args = parser.parse_args()
    failed = []
    for name in args.only.split(",") if args.only else CHECKS:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                right = check(args, name, Path(scratch))
            except subprocess.CalledProcessError:
                right = False
        if not right:
            failed.append(name)
    print(f"wrong: {', '.join(failed)}" if failed else "all agree")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())

"""Check pretrained models on weft against ONNX Runtime, and time both.

    python check.py models --only minilm,gpt2

Models that the folder lacks are exported into it first. Each is loaded once and run at every size.
`error` is |got - want| / |want|, for the worst output; for Kokoro, of its spectrum. A language model must
also give the same tokens by greedy decoding. Times are medians, with inputs and outputs on the host.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import InferenceSession

Feed = dict[str, NDArray[Any]]
TOKENS = 50
HEAD_SIZE = 64  # of each language model here; not all their files say it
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


def utterance(*ids: int) -> Feed:
    source = np.random.default_rng(0).uniform(-1, 1, (1, 22, 20000)).astype(np.float32)
    return {"input_ids": np.array([[0, *ids, 0]]), "speed": np.ones(1, np.float32), "source": source}


def photograph(height: int, width: int) -> Feed:
    return {"image": random.random((3, height, width), np.float32)}


def digits(count: int) -> Feed:
    return {"pixels": random.integers(0, 17, (count, 64)).astype(np.float32)}


HELLO = (50, 83, 54, 156, 57, 135)  # in Kokoro's phonemes
UTTERANCES = [utterance(*HELLO), utterance(*HELLO, 16, 65, 156, 87, 158, 54, 46)]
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
    "kokoro": UTTERANCES,
    "kokoro-int8": UTTERANCES,
    "kokoro-given-source": UTTERANCES,
    "mask-rcnn": [photograph(120, 160), photograph(150, 131)],
    "smollm2-genai": [],
    "smollm2-genai-float": [],
    "resnet50-qoperator": [image(1), image(3)],
    "resnet50-qdq": [image(1), image(3)],
    "bert-optimized-int8": [text(1, 128), text(3, 20)],
    "lightgbm": [digits(1), digits(1000)],
}
# In a model that quantises as it runs, one rounding that falls the other way changes all that follows,
# and ONNX Runtime differs from itself by 0.1 with its optimiser off. Such a model may differ by what
# quantising costs: the distance of ONNX Runtime's result from that of the float model named here.
FLOAT_FORMS = {
    "minilm-int8": "minilm",
    "resnet50-qoperator": "resnet50",
    "resnet50-qdq": "resnet50",
    "bert-optimized-int8": "bert",
    "smollm2-genai": "smollm2-genai-float",
}
TOLERANCES = {
    # Kokoro feeds the phase of rounding noise to its vocoder. A change of 1e-5 in the voice moves ONNX Runtime's
    # own spectrogram by 0.04, and by 0.09 in int8. A wrong phase in one bin moves it by 0.38.
    "kokoro": 0.15,
    "kokoro-int8": 0.15,
}


def spectrogram(waveform: NDArray[Any]) -> NDArray[Any]:
    frames = np.lib.stride_tricks.sliding_window_view(waveform[0], 1024)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(1024)))


def comparable(name: str, output: NDArray[Any] | list[dict[int, float]]) -> NDArray[Any]:
    """Return an output in the form that is compared."""
    if isinstance(output, list):  # A ZipMap gives a dictionary for each sample.
        return np.array([list(row.values()) for row in output])
    if name == "kokoro":
        return spectrogram(output)
    if name == "kokoro-int8":  # A phoneme may round to another length, so time is averaged out.
        return np.asarray(spectrogram(output).mean(axis=0))
    return output


def distance(got: list[NDArray[Any]], want: list[NDArray[Any]]) -> float:
    pairs = zip(got, want, strict=True)
    return float(
        np.max([np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else np.inf for a, b in pairs])
    )


def timed(session: InferenceSession, feed: Feed) -> tuple[Any, float]:
    start = time.perf_counter()
    return session.run(None, feed), 1e3 * (time.perf_counter() - start)


def decoding_feed(session: InferenceSession, ids: list[int], present: Sequence[NDArray[Any]] = ()) -> Feed:
    cached = [x for x in session.get_inputs() if x.name.startswith("past_key_values")]
    present = present or [np.zeros((1, x.shape[1], 0, HEAD_SIZE), np.float32) for x in cached]
    seen = present[0].shape[2]
    feed = {
        "input_ids": np.array([ids]),
        "attention_mask": np.ones((1, seen + len(ids)), np.int64),
        "position_ids": np.arange(seen, seen + len(ids))[None],
        **{port.name: x for port, x in zip(cached, present, strict=True)},
    }
    return taken_by(session, feed)


def taken_by(session: InferenceSession, feed: Feed) -> Feed:
    return {x.name: feed[x.name] for x in session.get_inputs()}


def decode(session: InferenceSession, prompt: list[int]) -> tuple[list[int], float]:
    feed, tokens, times = decoding_feed(session, prompt), [], []
    for _ in range(TOKENS):
        (logits, *present), ms = timed(session, feed)
        tokens.append(int(logits[0, -1].argmax()))
        times.append(ms)
        feed = decoding_feed(session, tokens[-1:], present)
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
    tolerance, feeds = TOLERANCES.get(name, TOLERANCE), CHECKS[name]
    prompt: list[int] = []
    if not feeds:
        import tokenizers

        prompt = tokenizers.Tokenizer.from_file(str(model.parent / "tokenizer.json")).encode(PROMPT).ids
        feeds = [decoding_feed(session, prompt), decoding_feed(session, prompt * 4)]
        tokens, token_ms = decode(session, prompt)
    if name.startswith("kokoro"):  # A voice has a style for each count of phonemes.
        styles = np.fromfile(model.parent / "voice.bin", np.float32).reshape(-1, 1, 256)
        feeds = [feed | {"style": styles[feed["input_ids"].size - 2]} for feed in feeds]
    feeds = [taken_by(session, feed) for feed in feeds]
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
        want = [comparable(name, output) for output in runs[0][0]]
        got = [comparable(name, np.load(scratch / f"output_{i}_{k}.npy")) for k in range(len(want))]
        error = distance(got, want)
        if name in FLOAT_FORMS:
            tolerance = distance(want, open_session(args, FLOAT_FORMS[name]).run(None, feed))
        right &= error <= tolerance
        times = f"weft {ours['ms'][i]:.1f} ms, ONNX Runtime {statistics.median(ms for _, ms in runs):.1f} ms"
        print(f"{name:20}{next(iter(feed.values())).shape!s:20}error {error:.1e}  {times}", flush=True)
    if prompt:
        right &= ours["tokens"] == tokens
        speeds = f"weft {1e3 / ours['token_ms']:.1f}, ONNX Runtime {1e3 / token_ms:.1f} tokens/s"
        print(f"{name:20}{'the same' if ours['tokens'] == tokens else 'OTHER'} {TOKENS} tokens  {speeds}", flush=True)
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

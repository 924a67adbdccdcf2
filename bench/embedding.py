"""Time the embedding of 1,000 texts of mixed lengths beside sentence-transformers on ONNX Runtime.

    python embedding.py --weft ./weft --threads 2

Both take texts and give vectors, on the processor. weft's time is that of a whole `weft embed`, less that of one
with a single text, which loads the model. The peer needs `pip install sentence-transformers[onnx]`.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import time
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from sentence_transformers import SentenceTransformer


def draw_texts(count: int) -> list[str]:
    """Returns runs of 3 to 150 words of Python's manual. Short ones are likelier, as among queries and passages."""
    words = re.findall(r"\b[A-Za-z]+\b[,.]?", " ".join(topics.values()))
    draw = random.Random(0)
    starts = [draw.randrange(len(words) - 150) for _ in range(count)]
    return [" ".join(words[start : start + round(3 * 50 ** draw.random())]) for start in starts]


def weft_embed(args: argparse.Namespace, texts: list[str]) -> tuple[list[list[float]], float]:
    command = [args.weft, "embed", "hf://" + args.model, "--json", "--device", "cpu", "--threads", str(args.threads)]
    lines = "".join(json.dumps(text) + "\n" for text in texts)
    start = time.perf_counter()
    output = subprocess.check_output(command, input=lines, text=True)
    seconds = time.perf_counter() - start
    return [json.loads(line) for line in output.splitlines()], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", required=True, help="the weft binary")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="times to alternate the contestants")
    args = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    settings = {"session_options": options, "provider": "CPUExecutionProvider"}
    peer = SentenceTransformer(args.model, backend="onnx", device="cpu", model_kwargs=settings)
    texts = draw_texts(1000)
    peer.encode(texts[:64])
    weft_embed(args, texts[:1])

    speeds = []
    for _ in range(args.rounds):
        start = time.perf_counter()
        want = peer.encode(texts)
        theirs = time.perf_counter() - start
        got, whole = weft_embed(args, texts)
        ours = whole - weft_embed(args, texts[:1])[1]
        speeds.append(theirs / ours)
        print(f"sentence-transformers {theirs:.2f} s; weft {ours:.2f} s; error {np.abs(got - want).max():.1e}")
    print(f"speed {statistics.median(speeds):.2f}")


if __name__ == "__main__":
    main()

"""Compare the time from opening a model to its first result, and the peak memory, with ONNX Runtime's.

    python startup.py --weft ./weft FOLDER

FOLDER holds model.onnx and the inputs x0.npy, x1.npy..., as `broad.py --models` leaves them. Each round is a new
process. weft's memory is that of its whole process; ONNX Runtime's leaves out Python and the imports. Linux only.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

PEER = """
import json, pathlib, re, sys, time, numpy, onnxruntime
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
folder, options = pathlib.Path(sys.argv[1]), onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
feed = {file.stem: numpy.load(file) for file in folder.glob("x*.npy")}
before, start = peak(), time.perf_counter()
onnxruntime.InferenceSession(folder / "model.onnx", options).run(None, feed)
print(json.dumps({"first_result_ms": 1e3 * (time.perf_counter() - start), "peak_mib": peak() - before}))
"""


def peer(args: argparse.Namespace) -> tuple[float, float]:
    row = json.loads(subprocess.check_output([sys.executable, "-c", PEER, args.folder, args.threads]))
    return row["first_result_ms"], row["peak_mib"]


def weft(args: argparse.Namespace) -> tuple[float, float]:
    line = [args.weft, "bench", args.folder / "model.onnx", "--json", "--runs", "1"]
    line += ["--device", "cpu", "--threads", args.threads]
    for file in args.folder.glob("x*.npy"):
        line += ["-i", f"{file.stem}={file}"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        usage = os.wait4(process.pid, 0)[2]
        return json.loads(process.communicate()[0])["first_result_ms"], usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weft", required=True, help="the weft binary")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=5, help="times to alternate the contestants")
    args = parser.parse_args()
    rounds = [(peer(args), weft(args)) for _ in range(args.rounds)]
    for name, rows in zip(("onnxruntime", "weft"), zip(*rounds, strict=True), strict=True):
        time, memory = map(statistics.median, zip(*rows, strict=True))
        print(f"{name:12} first result {time:.0f} ms, peak memory {memory:.0f} MiB")


if __name__ == "__main__":
    main()

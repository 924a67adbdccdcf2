"""Run the node tests of the installed onnx package, and fail unless exactly the known ones fail.

    python node_tests.py ./weft cpu
"""

import re
import subprocess
import sys
from pathlib import Path

import onnx

PASSING = 1453
# A failure is known if its line from `weft verify` matches one of these.
KNOWN = {
    "refused: strings are out of scope": r"not supported: .*type string",
    "refused: 8-, 4- and 2-bit types that weft lacks": r"not supported: .*type (float[48]|u?int2)",
    "refused: a sequence is no input or output": r"not supported: .*type sequence",
    "refused: out of scope": r"not supported: operator (ai.onnx.ml.|TfIdfVectorizer|ImageDecoder)",
    "refused: the optimisers of ai.onnx.preview.training": r"not supported: operator ai.onnx.preview.training",
    "refused: RoiAlign's mode max": r"test_roialign_mode_max: .*not supported",
    "it expects numpy's random numbers": r"test_(bernoulli\w*|training_dropout(_default)?(_mask)?): .*element",
    "it expects rounding noise of 2e-7 where weft gives 0": r"test_dft_inverse(_opset19)?: .*want 1.9\d*e-07",
    "it expects int8 to wrap, where the specification saturates": r"test_qlinearmatmul_.D_int8_float..: .*is -128",
}


def main(weft: str, device: str) -> int:
    tests = Path(onnx.__file__).parent / "backend/test/data/node"
    run = subprocess.run([weft, "verify", "--device", device, tests], stdout=subprocess.PIPE, text=True, check=False)
    failures = [line for line in run.stdout.splitlines() if line.startswith("FAIL")]
    for reason, pattern in KNOWN.items():
        others = [line for line in failures if not re.search(pattern, line)]
        print(f"{len(failures) - len(others):4} {reason}")
        failures = others
    summary = run.stdout.splitlines()[-1:]
    print(*failures, *summary, f"expected {PASSING} to pass", sep="\n")
    return 0 if not failures and "".join(summary).startswith(f"{PASSING} passed") else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Run the node tests of the installed onnx package, and fail unless exactly the known ones fail.

    python node_tests.py ./weft cpu

Those that pass must then pass with the sizes of each input, in turn, made symbolic.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

PASSING = 1616
# A failure is known if its line from `weft verify` matches one of these.
KNOWN = {
    "refused: strings are out of scope": r"not supported: .*type string",
    "refused: image files are out of scope": r"not supported: operator ImageDecoder",
    "refused: the optimisers of ai.onnx.preview.training": r"not supported: operator ai.onnx.preview.training",
    "refused: RoiAlign's mode max": r"test_roialign_mode_max: .*not supported",
    "it expects numpy's random numbers": r"test_(bernoulli\w*|training_dropout(_default)?(_mask)?): .*element",
    "it expects rounding noise of 2e-7 where weft gives 0": r"test_dft_inverse(_opset19)?: .*want 1.9\d*e-07",
    "it spaces corners by a fractional size, unlike PyTorch and ONNX Runtime": (
        r"test_resize_downsample_scales_(cubic|linear)_align_corners: .*element 1 "
    ),
    "it counts indices in the inferred shape, unlike PyTorch and ONNX Runtime": (
        r"test_maxunpool_export_with_output_shape: .*element 5 "
    ),
    "it expects int8 to wrap, where the specification saturates": r"test_qlinearmatmul_.D_int8_float..: .*is -128",
}


def passes_with_symbols(weft: str, device: str, tests: list[Path]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        for test in tests:
            for k in range(len(onnx.load(test / "model.onnx").graph.input)):
                model, folder = onnx.load(test / "model.onnx"), Path(scratch, f"{test.name}.{k}")
                for axis, dim in enumerate(dims := model.graph.input[k].type.tensor_type.shape.dim):
                    dim.dim_param = f"n{axis}"
                if dims:
                    shutil.copytree(test, folder)
                    onnx.save(model, folder / "model.onnx")
        return subprocess.run([weft, "verify", "--device", device, scratch], check=False).returncode == 0


def main(weft: str, device: str) -> int:
    tests = Path(onnx.__file__).parent / "backend/test/data/node"
    run = subprocess.run([weft, "verify", "--device", device, tests], stdout=subprocess.PIPE, text=True, check=False)
    failures = [line for line in run.stdout.splitlines() if line.startswith("FAIL")]
    failed = set(re.findall(r"node.(test_\w+)", "\n".join(failures)))
    for reason, pattern in KNOWN.items():
        others = [line for line in failures if not re.search(pattern, line)]
        print(f"{len(failures) - len(others):4} {reason}")
        failures = others
    summary = run.stdout.splitlines()[-1:]
    print(*failures, *summary, f"expected {PASSING} to pass", sep="\n")
    plain = [test for test in sorted(tests.iterdir()) if test.name not in failed and "expanded" not in test.name]
    as_known = not failures and "".join(summary).startswith(f"{PASSING} passed")
    return 0 if as_known and passes_with_symbols(weft, device, plain) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

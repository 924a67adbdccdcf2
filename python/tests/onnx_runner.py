"""Drives weft with ONNX's own test runner: every case that needs no download.

A case must pass, be refused as unsupported, or be one of the known failures below.
"""

import sys
import unittest
import warnings
from fnmatch import fnmatch
from typing import Any

import onnx.backend.test
import weft.backend

LEAST_PASSED = 1747

KNOWN_FAILURES = [
    "test_bernoulli*",  # These expect numpy's random numbers.
    "test_training_dropout*",
    "test_qlinearmatmul_?D_int8_*",  # These expect int8 to wrap; the specification says to saturate.
    "test_dft_inverse*",  # These expect rounding noise where weft gives 0.
    "test_loop16_seq_none*",  # The runner cannot compare a sequence that holds a scalar.
    "test_maxunpool_export_with_output_shape*",  # These three differ from PyTorch and ONNX Runtime.
    "test_resize_downsample_scales_*_align_corners*",
]


class Tally(unittest.TestResult):
    passed = unsupported = 0

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed += 1

    def addError(self, test: unittest.TestCase, err: Any) -> None:  # noqa: ANN401
        if isinstance(err[1], weft.Error) and err[1].status == weft.Status.UNSUPPORTED:
            self.unsupported += 1
        else:
            super().addError(test, err)


def main(device: str) -> int:
    with warnings.catch_warnings(action="ignore"):
        groups = onnx.backend.test.BackendTest(weft.backend.Backend, __name__).test_cases
    del groups["OnnxBackendRealModelTest"]
    loader = unittest.TestLoader()
    loader.testNamePatterns = ["*_" + device]
    result = Tally()
    unittest.TestSuite(map(loader.loadTestsFromTestCase, groups.values())).run(result)
    failed = {test.id().rpartition(".")[2]: trace for test, trace in result.errors + result.failures}
    surprises = [name for name in failed if not any(fnmatch(name, known) for known in KNOWN_FAILURES)]
    for name in surprises:
        print(name, failed[name])
    print(f"{result.passed} passed, {result.unsupported} unsupported, {len(failed)} failed ({len(surprises)} anew)")
    return 1 if surprises or result.passed < LEAST_PASSED else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else "cpu"))

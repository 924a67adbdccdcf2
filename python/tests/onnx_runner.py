"""Drives weft with ONNX's own test runner: every case that needs no download.

A case must pass or be refused as unsupported. A wrong answer, or any other error, fails.
"""

import sys
import unittest
import warnings
from typing import Any

import onnx.backend.test
import weft.backend

LEAST_PASSED = 1400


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
    wrong = result.errors + result.failures
    for test, trace in wrong:
        print(test.id(), trace)
    print(f"{result.passed} passed, {result.unsupported} unsupported, {len(wrong)} failed")
    return 1 if wrong or result.passed < LEAST_PASSED else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else "cpu"))

"""Tests the installed package, and through it the C library. It needs a GLSL compiler on PATH."""

import ctypes
import multiprocessing
import re
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import weft
import weft.backend
from weft import _library

import onnx

ROOT = Path(__file__).parents[2]
DIGIT, SQUARES = ROOT / "examples/digit/digit.onnx", ROOT / "capi/example/squares.comp"
IMAGES = np.random.default_rng(1).random((5, 1, 28, 28), np.float32)


def open_in_child() -> None:
    try:
        weft.Device()
    except weft.Error as error:
        sys.exit(0 if "spawn" in str(error) else 1)
    sys.exit(1)


class WeftTest(unittest.TestCase):
    def setUp(self) -> None:
        self.device = self.enterContext(weft.Device())
        self.model = self.enterContext(weft.Model(self.device, DIGIT))

    @contextmanager
    def fails(self, status: weft.Status, words: str) -> Iterator[None]:
        with self.assertRaisesRegex(weft.Error, words) as caught:
            yield
        self.assertEqual(caught.exception.status, status)

    def test_a_seed_repeats_the_sequence_of_runs(self) -> None:
        def draws(seed: int | None) -> list[bytes]:
            with weft.Model(self.device, ROOT / "onnx/testdata/corners/noise.onnx", seed=seed) as model:
                return [model.run({"x": np.ones(8, np.float32)})["chosen"].tobytes() for _ in range(2)]

        self.assertEqual(draws(0), draws(0))
        self.assertEqual(len({*draws(0), *draws(1), *draws(None), *draws(None)}), 8)
        with self.fails(weft.Status.INVALID, "seed is -1"):
            draws(-1)

    def test_less_precision_moves_results_a_little(self) -> None:
        inputs = {"image": np.random.default_rng(0).random((2, 1, 28, 28), np.float32)}
        (exact,) = self.model.run(inputs).values()
        with weft.Model(self.device, DIGIT, precision="float16") as model:
            (rounded,) = model.run(inputs).values()
        self.assertEqual(rounded.dtype, np.float32)
        self.assertFalse(np.array_equal(rounded, exact))
        np.testing.assert_allclose(rounded, exact, atol=0.01 * np.abs(exact).max())
        with self.fails(weft.Status.INVALID, 'the precision is "half"'):
            weft.Model(self.device, DIGIT, precision="half")

    def test_model_agrees_with_onnx_runtime_in_any_layout(self) -> None:
        self.assertIn(self.device.adapter, weft.adapters())
        self.assertEqual(self.model.inputs, [weft.Port("image", np.dtype(np.float32), (None, 1, 28, 28), False)])
        session = onnxruntime.InferenceSession(DIGIT)
        for images in IMAGES, IMAGES[::2], np.asfortranarray(IMAGES), IMAGES.astype(">f4"):
            (want,) = session.run(None, {"image": np.ascontiguousarray(images, np.float32)})
            np.testing.assert_allclose(self.model.run({"image": images})["probabilities"], want, atol=1e-5)

    def test_threads_have_their_own_results_and_errors(self) -> None:
        def work(n: int) -> bytes:
            with self.fails(weft.Status.INVALID, f"other{n}\\b"):
                self.model.run({"image": IMAGES, f"other{n}": IMAGES})
            return self.model.run({"image": IMAGES[: 1 + n % 5]})["probabilities"].tobytes()

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(work, range(40))), [work(n) for n in range(40)])

    def test_failures_have_a_status_and_a_reason(self) -> None:
        with self.fails(weft.Status.INVALID, "float64"):
            self.model.run({"image": IMAGES.astype(np.float64)})
        with self.fails(weft.Status.UNSUPPORTED, "complex64"):
            self.model.run({"image": IMAGES.astype(np.complex64)})
        with self.fails(weft.Status.NOT_FOUND, "absent é.onnx"):
            weft.Model(self.device, "absent é.onnx")
        with self.fails(weft.Status.INVALID, "squares.comp"):
            weft.Model(self.device, SQUARES)
        with self.fails(weft.Status.NOT_FOUND, "cpu:9"):
            weft.Device("cpu:9")
        with self.fails(weft.Status.INVALID, "outside"):
            weft.Buffer(self.device, 4).write(IMAGES)
        with self.fails(weft.Status.INVALID, "SPIR-V"):
            weft.Kernel(self.device, b"text")

    def test_stale_handles_and_null_pointers_are_errors(self) -> None:
        self.device.close()
        self.assertEqual(self.model.run({"image": IMAGES})["probabilities"].shape, (5, 10))
        with self.fails(weft.Status.BAD_HANDLE, "no open device"):
            weft.Model(self.device, DIGIT)
        with self.fails(weft.Status.BAD_HANDLE, "no open object"):
            _library.call("close", self.device._handle)
        with self.fails(weft.Status.BAD_HANDLE, "no open buffer"):
            _library.call("buffer_read", self.model._handle, 0, None, 0)
        with self.fails(weft.Status.INVALID, "NULL"):
            _library.call("model_run", self.model._handle, None, 0, None)
        sizes, result = (ctypes.c_int64 * 1)(4), _library.Handle(7)
        for kind, rank, nbytes in (1, 1, 16), (1, -1, 0), (1, 1, 0), (257, 1, 0), (0, 1, 0):
            with self.fails(weft.Status.INVALID, 'input "image"'):
                tensor = _library.Tensor(b"image", kind, rank, sizes, None, nbytes)
                _library.call("model_run", self.model._handle, tensor, 1, result)
            self.assertEqual(result.value, 0)

    def test_kernel_works_on_buffers_and_arrays(self) -> None:
        numbers = np.arange(8, dtype=np.float32)
        with weft.Kernel(self.device, SQUARES) as kernel, weft.Buffer(self.device, numbers.nbytes) as buffer:
            buffer.write(numbers)
            kernel.dispatch([2], {"0": buffer})
            kernel.dispatch([1, 1, 1], {"0": numbers})
            self.assertEqual(buffer.read(np.float32).tolist(), [0, 1, 4, 9, 16, 25, 36, 49])
            self.assertEqual(numbers.tolist(), [0, 1, 4, 9, 4, 5, 6, 7])
            for unwritable in numbers[::2], np.frombuffer(bytes(16), np.float32):
                with self.fails(weft.Status.INVALID, "writable"):
                    kernel.dispatch([1], {"0": unwritable})

    def test_kernel_checks_types_and_lengths(self) -> None:
        result = np.zeros(4, np.uint32)
        with weft.Kernel(self.device, ROOT / "shader/testdata/features/affine.glslang.spv") as kernel:
            kernel.dispatch([1], {"from": np.arange(4), "to": result, "push": np.array([10])})
            self.assertEqual(result.tolist(), [10, 13, 16, 19])
            for message, wrong in {
                "cannot be float64": {"to": np.zeros(4)},
                "uint32 cannot hold": {"from": np.full(4, 0.5)},
                "too short": {"push": np.zeros(1, np.uint16)},
            }.items():
                with self.fails(weft.Status.INVALID, message):
                    kernel.dispatch([1], {"from": np.arange(4), "to": result, "push": np.array([10])} | wrong)

    def test_kernel_takes_textures_and_samplers(self) -> None:
        larger = np.array([[[0], [255]]], np.uint8)
        smaller = np.zeros((1, 1, 2))
        with weft.Kernel(self.device, ROOT / "shader/testdata/textures/halve.glslang.spv") as kernel:
            kernel.dispatch([1], {"larger": larger, "larger.sampler": "linear", "smaller": smaller})
            self.assertEqual(smaller.tolist(), [[[0.5, 0]]])
            with weft.Buffer(self.device, 4) as buffer:
                encoded = weft.Texture(buffer, "bgra8_srgb", width=1)
                kernel.dispatch([1], {"larger": larger, "larger.sampler": "linear", "smaller": encoded})
                self.assertEqual(buffer.read(np.uint8).tolist(), [0, 0, 188, 255])

    def test_kernel_takes_the_lengths_of_arrays(self) -> None:
        path = ROOT / "shader/testdata/textures/arrays.slang.spv"
        for source in (path, path.read_bytes()):
            with weft.Kernel(self.device, source, lengths={"tables": 3}) as kernel:
                with self.fails(weft.Status.INVALID, "nothing is bound"):
                    kernel.dispatch([1], {"tables[2]": np.zeros(3, np.uint32)})
                with self.fails(weft.Status.INVALID, "is no binding"):
                    kernel.dispatch([1], {"tables[3]": np.zeros(3, np.uint32)})

    def test_kernel_takes_compiler_flags(self) -> None:
        source = ROOT / "shader/testdata/hlsl/flags.hlsl"
        result = np.zeros(2, np.float32)
        with weft.Kernel(self.device, source, flags=["-Zpr"], enable_16bit_types=True) as kernel:
            kernel.dispatch([1], {"t0": np.arange(4.0), "t1": np.array([5, 6], np.float16), "u0": result})
        self.assertEqual(result.tolist(), [1, 6])

    def test_outputs_outlive_inputs_and_the_model(self) -> None:
        values = np.arange(3, dtype=np.int64)
        (same,) = weft.backend.run_node(onnx.helper.make_node("Identity", ["x"], ["y"]), [values])
        values[:] = 0
        self.assertEqual(same.tolist(), [0, 1, 2])

    @unittest.skipUnless(sys.platform == "linux", "needs fork")
    def test_a_forked_child_is_refused(self) -> None:
        child = multiprocessing.get_context("fork").Process(target=open_in_child)
        child.start()
        child.join()
        self.assertEqual(child.exitcode, 0)

    def test_the_manual(self) -> None:
        snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/c-and-python.md").read_text(), re.DOTALL)
        self.assertTrue(snippets)
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "manual.py")
            script.write_text("\n".join(snippets))
            subprocess.run([sys.executable, script], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    unittest.main()

"""Triton's own client, by HTTP and by gRPC. The right values are numpy's, and those of weft run."""

import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.grpc
import tritonclient.http
from programs import DIGIT, HEADERS, KEY, Server, digit_case, serving
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import onnx

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()


def extremes(name: str) -> np.ndarray:
    if name == "bool":
        return np.array([[True, False, True], [False, False, True]])
    limits: Any = np.finfo(name) if name.startswith("float") else np.iinfo(name)
    return np.array([[limits.min, 1, 2], [3, 0, limits.max]], name)


def write_transposer(path: Path) -> None:
    """The model transposes an input of each type."""
    inputs, outputs, nodes = [], [], []
    for name in TYPES:
        element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))
        inputs.append(onnx.helper.make_tensor_value_info(name, element, ["rows", 3]))
        outputs.append(onnx.helper.make_tensor_value_info(f"{name}.T", element, [3, "rows"]))
        nodes.append(onnx.helper.make_node("Transpose", [name], [f"{name}.T"]))
    graph = onnx.helper.make_graph(nodes, "transposer", inputs, outputs)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)]), path)


def triton_input(protocol: Any, name: str, x: np.ndarray, **options: bool) -> Any:  # noqa: ANN401
    return protocol.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, **options)


class Triton(unittest.TestCase):
    server: Server
    images: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def setUpClass(cls) -> None:
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        write_transposer(folder / "model.onnx")
        cls.images, cls.probabilities = digit_case()
        models = [f"digit={DIGIT}", f"types={folder}", "--batch=digit=16"]
        cls.server = cls.enterClassContext(serving(*models, WEFT_API_KEY=KEY))

    def check_triton(self, protocol: Any) -> Any:  # noqa: ANN401
        client = self.enterContext(protocol.InferenceServerClient(self.server.address))
        self.assertTrue(client.is_server_live() and client.is_server_ready() and client.is_model_ready("digit", "1"))

        image = triton_input(protocol, "image", self.images)
        result = client.infer("digit", [image], model_version="1", headers=HEADERS)
        np.testing.assert_array_equal(result.as_numpy("probabilities"), self.probabilities)
        for rows in (2, 0):
            inputs = [triton_input(protocol, name, extremes(name)[:rows]) for name in TYPES]
            result = client.infer("types", inputs, headers=HEADERS)
            for name in TYPES:
                np.testing.assert_array_equal(result.as_numpy(f"{name}.T"), extremes(name)[:rows].T, name)

        with self.assertRaisesRegex(InferenceServerException, "API key"):
            client.infer("digit", [image])
        with self.assertRaisesRegex(InferenceServerException, "no model"):
            client.infer("other", [image], headers=HEADERS)
        with self.assertRaisesRegex(InferenceServerException, "not supported"):
            client.infer("digit", [image], sequence_id=5, headers=HEADERS)
        with self.assertRaisesRegex(InferenceServerException, r"takes 3136 bytes, but the data has 200704"):
            client.infer("digit", [image.set_shape([1, 1, 28, 28])], headers=HEADERS)
        huge = triton_input(protocol, "image", np.zeros((11000, 1, 28, 28), np.float32))
        with self.assertRaisesRegex(InferenceServerException, "larger than the limit"):
            client.infer("digit", [huge], headers=HEADERS)
        return client

    def test_triton_http(self) -> None:
        http = tritonclient.http
        client = self.check_triton(http)
        self.assertIn("binary_tensor_data", client.get_server_metadata(HEADERS)["extensions"])
        described = client.get_model_metadata("digit", headers=HEADERS)["inputs"]
        self.assertEqual(described, [{"name": "image", "datatype": "FP32", "shape": [-1, 1, 28, 28]}])
        for compression in (None, "gzip", "deflate"):
            inputs = [triton_input(http, name, extremes(name), binary_data=name == "float16") for name in TYPES]
            outputs = [http.InferRequestedOutput(f"{name}.T", binary_data=name == "int8") for name in TYPES[::-1]]
            result = client.infer(
                "types", inputs, outputs=outputs, headers=HEADERS, request_compression_algorithm=compression
            )
            for name in TYPES:
                np.testing.assert_array_equal(result.as_numpy(f"{name}.T"), extremes(name).T, strict=True)

    def test_triton_grpc(self) -> None:
        client = self.check_triton(tritonclient.grpc)
        self.assertEqual(client.get_server_metadata(HEADERS).name, "weft")
        self.assertEqual(client.get_model_metadata("digit", headers=HEADERS).outputs[0].shape, [-1, 10])
        with self.assertRaisesRegex(InferenceServerException, "UNIMPLEMENTED"):
            client.load_model("digit", HEADERS)

        def classify(row: int) -> np.ndarray:
            image = triton_input(tritonclient.grpc, "image", self.images[row : row + 1])
            result = client.infer("digit", [image], headers=HEADERS, compression_algorithm="gzip")
            return result.as_numpy("probabilities")[0]

        with ThreadPoolExecutor(32) as pool:
            np.testing.assert_allclose(list(pool.map(classify, range(64))), self.probabilities, atol=1e-6)

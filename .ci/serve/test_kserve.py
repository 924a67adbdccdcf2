"""KServe's own client, by HTTP and by gRPC. The right values are those of weft run."""

import asyncio
import unittest

import kserve
import numpy as np
from programs import DIGIT, HEADERS, KEY, digit_case, serving


class KServe(unittest.TestCase):
    def setUp(self) -> None:
        self.images, self.probabilities = digit_case()
        self.server = self.enterContext(serving(f"digit={DIGIT}", WEFT_API_KEY=KEY))

    def kserve_requests(self) -> list[kserve.InferRequest]:
        """Returns one request with raw data, and one with a list of numbers."""
        shape = list(self.images.shape)
        raw = kserve.InferInput("image", shape, "FP32")
        raw.set_data_from_numpy(self.images, binary_data=True)
        listed = kserve.InferInput("image", shape, "FP32", data=self.images.ravel().tolist())
        return [kserve.InferRequest("digit", [image], request_id="42") for image in (raw, listed)]

    def check_kserve(self, response: kserve.InferResponse) -> None:
        self.assertEqual(response.id, "42")
        np.testing.assert_array_equal(response.outputs[0].as_numpy(), self.probabilities)

    def test_kserve_http(self) -> None:
        async def check() -> None:
            url = f"http://{self.server.address}"
            client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
            self.assertTrue(await client.is_server_live(url) and await client.is_server_ready(url))
            self.assertTrue(await client.is_model_ready(url, "digit"))
            for request in self.kserve_requests():
                self.check_kserve(await client.infer(url, request, "digit", headers=dict(HEADERS)))
            await client.close()

        asyncio.run(check())

    def test_kserve_grpc(self) -> None:
        async def check() -> None:
            async with kserve.InferenceGRPCClient(self.server.address) as client:
                self.assertTrue(await client.is_server_live() and await client.is_server_ready())
                self.assertTrue(await client.is_model_ready("digit"))
                for request in self.kserve_requests():
                    self.check_kserve(await client.infer(request, headers=list(HEADERS.items())))

        asyncio.run(check())

"""OpenAI's own client, which here checks each answer against its types.

The right values are those of weft's commands, and those of transformers that the library's tests keep.
"""

import json
import unittest
from typing import Any

import numpy as np
import openai
from programs import KEY, TEXT_MODELS, Server, output_of, serving

TEXTS = ["Café déjà vu costs $5.", "The cat sat on the mat.", "我能吞下玻璃 👍"]
QUESTION: Any = [{"role": "user", "content": "the cat"}]
LLAMA = next(c for c in json.loads((TEXT_MODELS / "decoders.json").read_text()) if c["Model"] == "testdata/llama")


def library(command: str, model: str, *arguments: str) -> list:
    lines = output_of("weft", command, TEXT_MODELS / model, *arguments).splitlines()
    return [[float(number) for number in line.split()] for line in lines]


class OpenAI(unittest.TestCase):
    server: Server
    client: openai.OpenAI

    @classmethod
    def setUpClass(cls) -> None:
        models = [f"{name}={TEXT_MODELS / name}" for name in ("bert", "bert-reranker", "llama")]
        cls.server = cls.enterClassContext(serving(*models, "--cache-mib=1", WEFT_API_KEY=KEY))
        url = f"http://{cls.server.address}/v1"
        cls.client = cls.enterClassContext(openai.OpenAI(base_url=url, api_key=KEY, _strict_response_validation=True))

    def test_models(self) -> None:
        self.assertEqual([model.id for model in self.client.models.list()], ["bert", "bert-reranker", "llama"])
        self.assertEqual(self.client.models.retrieve("llama").id, "llama")

    def test_embeddings(self) -> None:
        wanted = np.array(library("embed", "bert", *TEXTS), np.float32)
        answer = self.client.embeddings.create(model="bert", input=TEXTS, encoding_format="float")
        np.testing.assert_allclose([entry.embedding for entry in answer.data], wanted, atol=1e-5)
        self.assertEqual(answer.usage.prompt_tokens, sum(map(len, library("tokenize", "bert", *TEXTS))))
        # By default it asks for base64, which its own types do not allow.
        with openai.OpenAI(base_url=self.client.base_url, api_key=KEY) as usual:
            answer = usual.embeddings.create(model="bert", input=TEXTS)
        np.testing.assert_allclose([entry.embedding for entry in answer.data], wanted, atol=1e-5)

    def test_rerank(self) -> None:
        wanted = np.ravel(library("rerank", "bert-reranker", "--query=Where is the cat?", *TEXTS))
        body = {"model": "bert-reranker", "query": "Where is the cat?", "documents": TEXTS}
        answer: Any = self.client.post("/rerank", body=body, cast_to=object)
        self.assertEqual([result["index"] for result in answer["results"]], np.argsort(wanted)[::-1].tolist())
        scores = [result["relevance_score"] for result in answer["results"]]
        np.testing.assert_allclose(scores, sorted(wanted, reverse=True), atol=1e-5)

    def test_completions(self) -> None:
        runs = [run for run in LLAMA["Runs"] if not run.get("IsChat")]
        answer = self.client.completions.create(model="llama", prompt=[run["Prompt"] for run in runs], max_tokens=50)
        self.assertEqual([choice.text for choice in answer.choices], [run["Text"] for run in runs])
        # Its types have no room for a chunk that does not finish the text.
        with openai.OpenAI(base_url=self.client.base_url, api_key=KEY) as usual:
            chunks = usual.completions.create(model="llama", prompt=runs[0]["Prompt"], max_tokens=50, stream=True)
            self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), runs[0]["Text"])

    def test_log_probabilities(self) -> None:
        logits = np.array(LLAMA["Logits"])
        wanted = np.sort(logits - np.log(np.exp(logits).sum()))[::-1]
        answer: Any = self.client.completions.create(model="llama", prompt=LLAMA["LogitsOf"], max_tokens=1, logprobs=5)
        given = answer.choices[0].logprobs
        np.testing.assert_allclose(sorted(given.top_logprobs[0].values(), reverse=True), wanted[:5], atol=1e-4)
        self.assertAlmostEqual(given.token_logprobs[0], wanted[0], delta=1e-4)

    def test_chat(self) -> None:
        wanted = next(run["Text"] for run in LLAMA["Runs"] if run.get("IsChat"))
        request: Any = {"model": "llama", "messages": QUESTION, "max_tokens": 50, "logprobs": True, "top_logprobs": 2}
        answer = self.client.chat.completions.create(**request)
        with self.client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
            streamed = stream.until_done().current_completion_snapshot
        for whole in (answer, streamed):
            choice: Any = whole.choices[0]
            self.assertEqual((choice.message.role, choice.message.content), ("assistant", wanted))
            self.assertEqual(choice.finish_reason, "length")
            self.assertEqual(len(choice.logprobs.content), 50)
            for token in choice.logprobs.content:
                self.assertEqual(token.token, token.top_logprobs[0].token)
                self.assertEqual(bytes(token.bytes), token.token.encode())
            self.assertEqual(whole.usage and whole.usage.completion_tokens, 50)

    def test_sampling(self) -> None:
        flags = ["--prompt=the cat", "--max-tokens=20", "--temperature=1.5", "--top-p=0.9", "--seed=7"]
        answer: Any = self.client.chat.completions.create(
            model="llama", messages=QUESTION, max_tokens=20, temperature=1.5, top_p=0.9, seed=7, n=2
        )
        first, second = (choice.message for choice in answer.choices)
        self.assertEqual(first.content, output_of("weft", "generate", TEXT_MODELS / "llama", *flags))
        self.assertNotEqual(first.content, second.content)
        # An answer goes back as the client holds it.
        self.client.chat.completions.create(model="llama", messages=[*QUESTION, first, *QUESTION], max_tokens=1)

    def test_errors(self) -> None:
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="other").models.list()
        with self.assertRaises(openai.NotFoundError):
            self.client.embeddings.create(model="other", input="a")
        with self.assertRaises(openai.BadRequestError) as refused:
            self.client.chat.completions.create(model="llama", messages=QUESTION, logit_bias={"5": 9}, stream=True)
        self.assertEqual(refused.exception.param, "logit_bias")
        with self.assertRaises(openai.BadRequestError) as refused:
            self.client.embeddings.create(model="bert", input="a " * 100)
        self.assertEqual(refused.exception.code, "context_length_exceeded")

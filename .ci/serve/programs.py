"""Starts the programs that the tests of weft serve talk to, each on a port of loopback."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TEXT_MODELS = ROOT / "text/testdata"
DIGIT = ROOT / "examples/digit/digit.onnx"
KEY = "sesame"
HEADERS = {"authorization": f"Bearer {KEY}"}

os.environ["no_proxy"] = "127.0.0.1," + os.environ.get("no_proxy", "")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def digit_case() -> tuple[np.ndarray, np.ndarray]:
    """Returns images, and what the library makes of them with DIGIT."""
    images = np.random.default_rng(1).random((64, 1, 28, 28), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/images.npy", images)
        output_of("weft", "run", DIGIT, "-i", f"image={folder}/images.npy", "--out", folder)
        return images, np.load(f"{folder}/output_0.npy")


@dataclass
class Program:
    process: subprocess.Popen
    log: Path

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + 180
        while not is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.process.args!r} did not get there:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.1)


@contextlib.contextmanager
def running(*command: str | Path, **environment: str) -> Iterator[Program]:
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment)
        try:
            yield Program(process, Path(log.name))
        finally:
            process.kill()
            process.wait()


@dataclass
class Server(Program):
    address: str

    def metric(self, name: str) -> float:
        """Adds up the series that start with name."""
        with urllib.request.urlopen(f"http://{self.address}/metrics") as answer:
            lines = answer.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


@contextlib.contextmanager
def serving(*arguments: str, **environment: str) -> Iterator[Server]:
    with running("weft", "serve", *arguments, "--listen=127.0.0.1:0", "--warm-up=1s", **environment) as weft:
        weft.wait_until(lambda: '"msg":"ready"' in weft.log.read_text())
        first = json.loads(weft.log.read_text().splitlines()[0])
        yield Server(weft.process, weft.log, first["address"])

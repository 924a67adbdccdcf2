"""A replica that stops under load behind nginx, and one that gets ten times what it can serve."""

import json
import os
import signal
import socket
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import ROOT, TEXT_MODELS, free_port, output_of, running, serving


def load(address: str, *flags: str) -> dict:
    return json.loads(output_of("weft-load", f"-url=http://{address}", *flags))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def nginx_config(port: int, replicas: list[str]) -> str:
    addresses = {"127.0.0.1:8000;": f"127.0.0.1:{port};"}
    addresses |= {f"127.0.0.1:{8001 + i};": f"{address};" for i, address in enumerate(replicas)}
    site = (ROOT / "deploy/nginx.conf").read_text()
    for example, actual in addresses.items():
        assert example in site
        site = site.replace(example, actual)
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    user = "user root root;" if os.geteuid() == 0 else ""  # The default group may not exist.
    return f"{user} daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}\n{site}\n}}"


class Load(unittest.TestCase):
    def test_no_request_fails_as_a_replica_drains(self) -> None:
        arguments = [f"bert={TEXT_MODELS}/bert", f"llama={TEXT_MODELS}/llama", "--cache-mib=1", "--drain-delay=1s"]
        leaving, staying = (self.enterContext(serving(*arguments, "--threads=1")) for _ in range(2))
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        port = free_port()
        (folder / "nginx.conf").write_text(nginx_config(port, [leaving.address, staying.address]))
        nginx = self.enterContext(running("nginx", "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"))
        nginx.wait_until(lambda: is_listening(port))

        has_left = threading.Event()

        def outcomes_of_load(*flags: str) -> set[str]:
            """The load goes on until the replica has gone, however slow the machine is, and for one more round."""
            outcomes: set[str] = set()
            is_last = False
            while not is_last:
                is_last = has_left.is_set()
                report = load(f"127.0.0.1:{port}", "-clients=16", "-words=4", "-warm-up=0s", "-duration=3s", *flags)
                outcomes.update(report["outcomes"])
            return outcomes

        with ThreadPoolExecutor() as pool:
            loads = [pool.submit(outcomes_of_load, "-model=bert")]
            loads += [pool.submit(outcomes_of_load, "-model=llama", "-chat-tokens=30")]
            try:
                leaving.wait_until(lambda: leaving.metric("weft_output_tokens_total") > 300)
                leaving.process.send_signal(signal.SIGTERM)
                self.assertEqual(leaving.process.wait(60), 0)
            finally:
                has_left.set()
        for one in loads:
            self.assertEqual(one.result(), {"200"})
        # nginx's second try must hide no request that the replica had begun.
        self.assertNotIn("prematurely closed", nginx.log.read_text())
        self.assertNotIn('"status":499', leaving.log.read_text())

    def test_overload_is_refused(self) -> None:
        queue = 16
        model = "minilm=hf://sentence-transformers/all-MiniLM-L6-v2"
        server = self.enterContext(serving(model, f"--max-queue={queue}", "--threads=1"))
        full = load(server.address, "-model=minilm", f"-clients={queue}", "-warm-up=2s", "-duration=3s")
        memory, lengths = [], []
        with ThreadPoolExecutor() as pool:
            flood = pool.submit(
                load, server.address, "-model=minilm", f"-rate={10 * full['requests_per_s']}", "-duration=12s"
            )
            while not flood.done():
                memory.append(server.metric("process_resident_memory_bytes") / 2**20)
                lengths.append(server.metric("weft_queue_length"))
                time.sleep(0.2)
        over = flood.result()
        early, late = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
        print(f"\nat its limit: {full}\nten times that: {over}\nresident: {early:.0f} MiB, then {late:.0f} MiB")

        self.assertEqual(sorted(over["outcomes"]), ["200", "429"])
        self.assertEqual(max(lengths), queue)
        self.assertLess(late, early * 1.2)
        # By Little's law a request waits about one queue's worth of work, however slow the machine is.
        self.assertLess(over["latency_ms"]["p99"] / 1000, 5 * queue / over["requests_per_s"])

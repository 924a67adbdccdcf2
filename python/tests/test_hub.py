"""Checks on a local server that weft and huggingface_hub each use the cache that the other wrote."""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

AFFINE = Path(__file__).parents[2] / "cmd/weft/testdata/affine"
COMMIT = "c" * 40

# Both libraries read the environment once, so each use is a process of its own.
LOAD = "import sys, weft; assert weft.Model(weft.Device('cpu'), sys.argv[1]).outputs"
DOWNLOAD = """
import huggingface_hub as hub
for name in "model.onnx", "weights.bin":
    hub.hf_hub_download("owner/repo", name, revision="refs/pr/1")
scan = hub.scan_cache_dir()
assert not scan.warnings and [repo.nb_files for repo in scan.repos] == [2], scan
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self) -> None:
        self.data = (AFFINE / self.path.rpartition("/")[2]).read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", '"' + hashlib.sha1(b"blob %d\0" % len(self.data) + self.data).hexdigest() + '"')
        self.send_header("Content-Length", str(len(self.data)))
        self.end_headers()

    def do_GET(self) -> None:
        self.do_HEAD()
        self.wfile.write(self.data)

    def log_message(self, format: str, *args: object) -> None:
        pass


class HubTest(unittest.TestCase):
    def setUp(self) -> None:
        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Hub))
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        self.environment = {name: os.environ[name] for name in os.environ if not name.startswith(("HF_", "HUGGING"))}
        self.environment["HF_HOME"] = self.enterContext(tempfile.TemporaryDirectory())
        self.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        self.environment["HF_HUB_DISABLE_TELEMETRY"] = "1"

    def python(self, *arguments: str, offline: bool) -> None:
        environment = self.environment | {"HF_HUB_OFFLINE": str(int(offline))}
        subprocess.run([sys.executable, "-c", *arguments], env=environment, check=True)

    def test_weft_uses_their_download(self) -> None:
        self.python(DOWNLOAD, offline=False)
        self.python(LOAD, "hf://owner/repo@refs/pr/1/model.onnx", offline=True)

    def test_they_use_wefts_download(self) -> None:
        self.python(LOAD, "https://huggingface.co/owner/repo/blob/refs%2Fpr%2F1/model.onnx", offline=False)
        self.python(DOWNLOAD, offline=True)


if __name__ == "__main__":
    unittest.main()

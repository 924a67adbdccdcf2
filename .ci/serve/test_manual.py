"""The commands that open docs/serving.md, on a port of their own."""

import contextlib
import json
import re
import shlex
import unittest

from programs import ROOT, output_of, serving


class Manual(unittest.TestCase):
    def test_commands(self) -> None:
        page = (ROOT / "docs/serving.md").read_text()
        # The commands of the later sections have placeholders, such as NAME.
        opening = page.partition("\n## ")[0]
        start, requests = re.findall(r"^```console\n(.*?)^```", opening, re.DOTALL | re.MULTILINE)
        with contextlib.chdir(ROOT), serving(*shlex.split(start.removeprefix("weft serve"))) as server:
            for line in requests.replace("127.0.0.1:8000", server.address).splitlines():
                self.assertNotIn("error", json.loads(output_of(*shlex.split(line), "--silent", "--fail")))

"""Runs the commands of the README and of docs/ on the last commit, as a reader would.

Each page starts in a clone, but for getting started, which starts in an empty folder and gets weft from that clone.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
MODULE = "github.com/weft/weft"


def script_of(blocks: list[tuple[str, str]]) -> str:
    """Returns a page's commands, with those that write its files in between."""
    script = (ROOT / ".ci/manual_commands.sh").read_text()
    for language, text in blocks:
        if language == "sh":
            script += text
        elif language == "json":
            script += f"printf %s {shlex.quote(text)} >case.json; weft verify case.json\n"
        elif named := re.match(r"// (\S+/main\.go|\S+\.hlsl)\n", text):
            script += f"mkdir -p {Path(named[1]).parent}; printf %s {shlex.quote(text)} >{named[1]}\n"
    return script


def run_page(page: Path, folder: Path, environment: dict[str, str]) -> None:
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    command = ["bash", "-c", script_of(blocks)]
    done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)
    expected = [line for language, text in blocks if language == "text" for line in text.splitlines()]
    missing = [line for line in expected if line.removesuffix("...") not in done.stdout]
    if done.returncode or missing:
        sys.exit(f"{done.stdout}{done.stderr}{page.name}: status {done.returncode}, missing output {missing}")
    print(f"{page.name}: passed", flush=True)


def main(scratch: Path) -> None:
    clone, empty, programs = scratch / "weft", scratch / "empty", scratch / "bin"
    empty.mkdir()
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    subprocess.run(["git", "-C", clone, "checkout", "--quiet", "-B", "main"], check=True)
    np.save(clone / "image.npy", np.zeros((1, 1, 28, 28), np.float32))
    np.save(clone / "values.npy", np.arange(256, dtype=np.float32))
    environment = os.environ | {
        "CGO_ENABLED": "1",
        "GOBIN": str(programs),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "GONOPROXY": MODULE,
        "GONOSUMDB": MODULE,
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{clone.as_uri()}.insteadOf",
        "GIT_CONFIG_VALUE_0": f"https://{MODULE}",
    }
    first = clone / "docs/getting-started.md"
    run_page(first, empty, environment)  # It installs the command, which the others use.
    for page in [clone / "README.md", *sorted(set(clone.glob("docs/*.md")) - {first})]:
        run_page(page, clone, environment)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))

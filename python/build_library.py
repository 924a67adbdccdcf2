"""Builds libweft from the Go source above this folder, and puts it into the wheel."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LibraryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root).parent
        if not shutil.which("go") or not (source / "capi").is_dir():
            raise RuntimeError("building weft needs Go, a C compiler, and the whole repository around python/")
        self.scratch = tempfile.TemporaryDirectory()
        library = Path(self.scratch.name, "libweft.bin")
        command = ["go", "build", "-buildmode=c-shared", "-ldflags=-s", "-o", str(library), "./capi"]
        subprocess.run(command, cwd=source, env=os.environ | {"CGO_ENABLED": "1"}, check=True)

        build_data["force_include"] |= {str(library): "weft/libweft.bin", str(source / "LICENSE"): "weft/LICENSE"}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()

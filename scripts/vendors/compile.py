"""Compile the kernels of ResNet-50, BERT and a 4-bit decoder for GPUs that this machine lacks.

    scripts/vendors/fetch.sh /tmp/mesa --intel
    python scripts/vendors/compile.py --weft ./weft --mesa /tmp/mesa

Mesa's real drivers compile for pretended cards, and nothing runs. It fails if a kernel spills registers
or takes over two seconds. For Apple, SPIRV-Cross writes the Metal that MoltenVK would, and that must
have no unoptimised function.
"""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from models import MODELS, Builder

import onnx

MOST_SECONDS = 2.0


@dataclass(frozen=True)
class Card:
    driver: str
    shim: str
    environment: dict[str, str] = field(default_factory=dict)
    disable: str = ""  # A pretended card cannot be probed, so this tells weft what it would find.


CARDS = {
    "renoir": Card("radeon", "amdgpu", {"AMDGPU_GPU_ID": "renoir"}, "fma"),
    "navi31": Card("radeon", "amdgpu", {"AMDGPU_GPU_ID": "navi31"}),
    "tigerlake": Card("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": "tgl"}),
    "arc": Card("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": "dg2"}),
    # Any driver will do to get the SPIR-V, given what MoltenVK lacks.
    "apple": Card("radeon", "amdgpu", {"AMDGPU_GPU_ID": "navi31"}, "no-contraction,matrices,float64,shared-views"),
}


class Mesa:
    """The folder that fetch.sh has filled. Its programs and drivers need its own C library."""

    def __init__(self, folder: Path) -> None:
        self.root = folder.resolve() / "root"
        self.libraries = self.root / "usr/lib/x86_64-linux-gnu"
        self.loader = [str(self.libraries / "ld-linux-x86-64.so.2"), "--library-path", str(self.libraries)]

    def compile(self, weft: str, card: Card, model: Path, dump: Path) -> None:
        environment = {
            "VK_DRIVER_FILES": str(self.root / f"usr/share/vulkan/icd.d/{card.driver}_icd.json"),
            "VK_LOADER_LAYERS_DISABLE": "~all~",
            "MESA_SHADER_CACHE_DISABLE": "true",
            "WEFT_VULKAN_LOADER": str(self.libraries / "libvulkan.so.1"),
            "WEFT_VULKAN_DISABLE": f"probes,{card.disable}",
            "WEFT_VULKAN_DUMP": str(dump),
            "XDG_CACHE_HOME": str(dump),
            "GOMAXPROCS": "1",  # Kernels that compile side by side would seem slower.
        }
        shim = ["--preload", str(self.libraries / f"lib{card.shim}_noop_drm_shim.so")]
        command = [*self.loader, *shim, weft, "inspect", str(model), "--device", "vulkan", "--kernels"]
        result = subprocess.run(command, env=os.environ | environment | card.environment, capture_output=True)
        if result.returncode != 0:
            raise SystemExit(result.stderr.decode())

    def metal(self, module: Path) -> str:
        command = [*self.loader, str(self.root / "usr/bin/spirv-cross"), "--msl", "--msl-version", "30000", str(module)]
        return subprocess.check_output(command, text=True)


def faults_of(report: Path) -> list[str]:
    kernel = json.loads(report.read_text())
    spills = {name: count for name, count in kernel["statistics"].items() if "spill" in name.lower()}
    faults = [f"{name}: {count}" for name, count in spills.items() if count and "SGPR" not in name]
    if not spills:
        faults.append("the driver does not count its spills")
    if kernel["seconds"] > MOST_SECONDS:
        faults.append(f"{kernel['seconds']:.1f} s")
    return faults


def check(mesa: Mesa, weft: str, card: str, model: Path, dump: Path) -> bool:
    mesa.compile(weft, CARDS[card], model, dump)
    reports = sorted(dump.glob("*.json"))
    kernels = [json.loads(report.read_text()) for report in reports]
    slowest = max(kernel["seconds"] for kernel in kernels)
    print(f"{card:10} {model.stem:22} {len(kernels):3} kernels, the slowest in {slowest:.2f} s", flush=True)
    passed = True
    for report, kernel in zip(reports, kernels, strict=True):
        if card == "apple":
            faults = ["an unoptimised function"] * ("optnone" in mesa.metal(report.with_suffix(".spv")))
        else:
            faults = faults_of(report)
        if faults:
            print(f"  FAIL {kernel['name']} ({report.stem}): {', '.join(faults)}")
            passed = False
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", required=True, help="the weft binary")
    parser.add_argument("--mesa", required=True, type=Path, help="the folder that fetch.sh has filled")
    parser.add_argument("--cards", nargs="+", choices=CARDS, default=list(CARDS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--types", nargs="+", choices=["float16", "float32"], default=["float16", "float32"])
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the models, and each kernel's SPIR-V")
    args = parser.parse_args()
    mesa, passed = Mesa(args.mesa), True
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        for name in args.models:
            for dtype in args.types:
                model = folder / f"{name}-{dtype}.onnx"
                onnx.save(MODELS[name](Builder(dtype)), model)
                for card in args.cards:
                    passed &= check(mesa, os.path.abspath(args.weft), card, model, folder / card / model.stem)
    return int(not passed)


if __name__ == "__main__":
    raise SystemExit(main())

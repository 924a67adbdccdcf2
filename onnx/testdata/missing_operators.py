"""List the operators that ONNX Runtime's CPU provider runs and weft lacks, and fail unless docs/onnx.md names each.

python missing_operators.py ./weft
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from onnxruntime.capi import _pybind_state as runtime

import onnx
from onnx import helper

MANUAL = Path(__file__).parents[2] / "docs/onnx.md"


def cpu_operators() -> list[tuple[str, str]]:
    """Return the domain and name of each schema that has a kernel for the processor."""
    kernels = {(k.domain, k.op_name) for k in runtime.get_all_opkernel_def() if k.provider == "CPUExecutionProvider"}
    return sorted(kernels & {(schema.domain, schema.name) for schema in runtime.get_all_operator_schema()})


def refused(weft: str, operators: list[tuple[str, str]]) -> set[str]:
    """Return the full names of those operators that `weft inspect` calls unsupported."""
    nodes = [helper.make_node(name, [], [f"y{i}"], domain=domain) for i, (domain, name) in enumerate(operators)]
    graph = helper.make_graph(nodes, "all", [], [onnx.ValueInfoProto(name="y0")])
    opsets = [helper.make_opsetid(domain, 1 if domain else 21) for domain in {domain for domain, _ in operators}]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "all.onnx")
        onnx.save(helper.make_model(graph, opset_imports=opsets), path)
        report = subprocess.run([weft, "inspect", path], capture_output=True, text=True, check=False).stdout
    return set(re.findall(r"operator ([\w.]+) \(", report))


def main(weft: str) -> int:
    operators = cpu_operators()
    missing = refused(weft, operators)
    section = MANUAL.read_text().partition("### What ONNX Runtime has and weft lacks")[2].partition("\n#")[0]
    documented = set(re.findall(r"`([\w.]+)`", section))
    undocumented = []
    for name in sorted(missing):
        domain, _, operator = name.rpartition(".")
        print(name)
        if operator not in documented and (domain not in documented or domain in ("com.microsoft", "ai.onnx.ml")):
            undocumented.append(name)
    print(f"weft lacks {len(missing)} of {len(operators)}; docs/onnx.md does not name {undocumented}")
    return 1 if undocumented or not missing else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

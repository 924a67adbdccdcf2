"""Draw nodes with random attributes and inputs, and write them as cases with ONNX Runtime's values.

python draw/main.py                          # rewrite `drawn`, the few that go test runs
python draw/main.py FOLDER 50 [FAMILY...]    # 50 cases of each family, for `weft verify FOLDER`
"""

import importlib
import shutil
import sys
import zlib
from pathlib import Path

import storage
from cases import FAMILIES, Node, random, record, right_values

for module in "attention", "classical", "fused", "quantised":
    importlib.import_module(module)

SEARCHED = 40  # draws, among which the kept ones are to show every operator of a family
KEPT = 2  # draws of a family that has one operator


def runnable(name: str, count: int) -> list[Node]:
    """Return those of count draws that ONNX Runtime does not refuse."""
    random.seed(zlib.crc32(name.encode()))
    nodes, refusals = [], []
    for _ in range(count):
        try:
            node = FAMILIES[name]()
            node.want = right_values(node)
            nodes.append(node)
        except Exception as refusal:  # noqa: BLE001 (its errors have no common class)
            refusals.append(str(refusal)[-200:])
    if refusals:
        print(f"{name}: ONNX Runtime refuses {len(refusals)} of {count}: {refusals[0]}")
    return nodes


def main(arguments: list[str]) -> None:
    if arguments:
        for name in arguments[2:] or FAMILIES:
            for n, node in enumerate(runnable(name, int(arguments[1]))):
                record(Path(arguments[0], f"{name}_{n}"), [node])
        return
    root = Path(__file__).parent.parent / "drawn"
    shutil.rmtree(root, ignore_errors=True)
    record(root / "small_casts", storage.casts())
    for by_hand in storage.sparse, storage.zip_map, storage.sequences:
        by_hand(root)
    for name in FAMILIES:
        nodes = runnable(name, SEARCHED)
        each = list({node.operator: node for node in nodes}.values())
        record(root / name, each if len(each) > 1 else nodes[:KEPT])


if __name__ == "__main__":
    main(sys.argv[1:])

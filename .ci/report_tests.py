"""Summarise `go test -json` from standard input. Any skip but for want of hardware is a failure."""

import json
import re
import sys
from collections import Counter, defaultdict

ABSENT_HARDWARE = re.compile(r": needs a (GPU|processor with (AVX-VNNI|AVX-512|NEON with dot products))")


def main() -> int:
    output: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    counts: Counter[str] = Counter(passed=0, failed=0, skipped=0)
    for line in sys.stdin:
        event = json.loads(line)
        action, package, test = event["Action"], event.get("Package", ""), event.get("Test", "")
        if action == "build-output":
            print(event["Output"], end="")
        elif action == "output":
            output[package, test].append(event["Output"])
        elif action in ("pass", "fail", "skip"):
            text = "".join(output.pop((package, test), []))
            if action == "fail" or (action == "skip" and test and not ABSENT_HARDWARE.search(text)):
                counts["failed"] += 1
                print(f"FAILED {package} {test}\n{text}", flush=True)
            elif action == "skip" and test:
                counts["skipped"] += 1
                print(f"skipped for absent hardware: {package} {test}")
            elif test:
                counts["passed"] += 1
            elif action == "pass":
                print(f"ok {package} {event['Elapsed']:.1f}s", flush=True)
    for lines in output.values():  # Tests that a crash or a time-out cut short.
        print("".join(lines), end="")
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    raise SystemExit(main())

"""Holds the package to api/python.txt. With --record it adds what is new to that file."""

import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import weft
import weft.backend

RECORD = Path(__file__).parents[2] / "api/python.txt"


def parameters(name: str, function: Callable[..., object]) -> Iterator[str]:
    """A line for each parameter, so that an optional one may be added at the end."""
    found = inspect.signature(function).parameters.values()
    required = [p.name for p in found if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name}({', '.join(required)})"
    for position, p in enumerate(found):
        if p.name not in required:
            yield f"{name} parameter {position} is {p.replace(annotation=p.empty)}"


def features(name: str, value: object) -> Iterator[str]:
    if inspect.isroutine(value):
        yield from parameters(name, value)
    elif not inspect.isclass(value):
        yield f"{name} = {value:d}" if isinstance(value, int) else f"{name} = {value!r}"
    else:
        yield f"{name} class"
        for own in (c for c in value.__mro__ if c.__module__.startswith("weft")):
            yield from (f"{name}.{field}" for field in inspect.get_annotations(own) if field[0] != "_")
            for member in [*vars(own), *getattr(own, "__members__", [])]:
                if member[0] != "_" or member in ("__init__", "__enter__"):
                    yield from features(f"{name}.{member}", getattr(value, member))


def main() -> None:
    public = {f"{m.__name__}.{name}": getattr(m, name) for m in (weft, weft.backend) for name in m.__all__}
    present = {line for name, value in public.items() for line in features(name, value)}
    recorded = set(RECORD.read_text().splitlines())
    assert recorded <= present, f"these are gone or different; see docs/contributing.md: {sorted(recorded - present)}"
    if "--record" in sys.argv:
        RECORD.write_text("".join(f"{line}\n" for line in sorted(present)))
    else:
        assert present <= recorded, f"if users may rely on these, give --record: {sorted(present - recorded)}"


if __name__ == "__main__":
    main()

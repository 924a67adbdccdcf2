"""Print correctly rounded float64 values of the elementary functions, from mpmath.

python float64.py 36 > float64.txt
"""

import math
import random
import sys
from collections.abc import Callable

import mpmath  # type: ignore[import-untyped,import-not-found,unused-ignore]

Draw = Callable[[], float]


def within(low: float, high: float) -> Draw:
    return lambda: random.uniform(low, high)


def scaled(low: int, high: int, offset: float = 0) -> Draw:
    return lambda: offset + 2 ** random.uniform(low, high)


def near_multiple() -> float:
    return random.randrange(1, 2 ** random.randrange(2, 40)) * math.pi / 2


ARGUMENTS = {
    "exp exp2 expm1 sinh cosh sigmoid": [within(-1, 1), within(-700, 709)],
    "expm1 tanh erf": [within(-6, 6), scaled(-60, 2)],
    "log log2 log1p asinh rsqrt": [scaled(-1074, 1023), within(0, 3)],
    "sin cos tan": [within(-9, 9), scaled(0, 1023), near_multiple],
    "asin acos atanh log1p": [within(-1, 1), scaled(-52, 0, -1)],
    "atan": [within(-3, 3), scaled(-60, 60)],
    "acosh": [scaled(-52, 3, 1), scaled(0, 1023)],
}
OTHERS = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "pow": mpmath.power,
}


def show(name: str, *args: float) -> None:
    function = OTHERS.get(name) or getattr(mpmath, name)
    print(name, *args, float(function(*map(mpmath.mpf, args))))


def main(count: int) -> None:
    random.seed(1)
    mpmath.mp.prec = 200
    for i in range(count):
        for names, draws in ARGUMENTS.items():
            for name in names.split():
                show(name, draws[i % len(draws)]())
        base = [within(0.5, 2), scaled(-1000, 1000)][i % 2]()
        show("pow", base, random.uniform(-700, 700) / math.log(base))
        show("atan2", random.gauss(), random.gauss())


if __name__ == "__main__":
    main(int(sys.argv[1]))

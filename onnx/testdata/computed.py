"""Write `computed`, cases as generate.py's, whose sizes, ranks and lengths depend on data."""

# The models read best with each node on one line.
# ruff: noqa: E501

import shutil
from pathlib import Path

import numpy as np
from generate import Array, f, i64, parse, random, record

ROOT = Path(__file__).parent / "computed"
ROWS = 7
CONSTANTS = {
    "half": np.float32(0.5),
    "zero": i64(0),
    "one": i64(1),
    "yes": np.array(True),
    "first": i64([0]),
    "second": i64([1]),
    "last": i64([-1]),
    "three": i64([3]),
}


def f32(values: object) -> Array:
    return np.array(values, np.float32)


def found(name: str, outputs: str, nodes: str, *counts: int, **constants: Array) -> None:
    """Write a case whose nodes see `kept`, the `count` rows that score over a half. Each data set keeps so many."""
    text = f"""(float[n,3] rows, float[n] score) => ({outputs}) {{
        keep = Greater(score, half)  kept = Compress<axis=0>(rows, keep)  shape = Shape(kept)  count = Gather(shape, zero)
        {nodes} }}"""
    used = {key: np.asarray(x) for key, x in CONSTANTS.items() if key in text}
    sets = [[f(ROWS, 3), random.permutation(f32(np.arange(ROWS) < count))] for count in counts]
    record(ROOT / name, parse(text, 21, **used, **constants), *sets)


def resizing() -> None:
    found(
        "resize_found_rows",
        "float[] up, float[] back, float[] soft, float[] fitted, float[] zoomed, float[] ties",
        """up = Resize<mode="linear">(kept, "", enlarge)
        back = Resize<mode="linear">(up, "", shrink)
        soft = Resize<mode="linear", antialias=1>(up, "", "", square)
        fitted = Resize<mode="cubic", keep_aspect_ratio_policy="not_larger">(kept, "", "", square)
        number = Cast<to=1>(count)  scales = Mul(number, steps)  zoomed = Resize<mode="linear">(rows, "", scales)
        ties = Resize<nearest_mode="round_prefer_ceil">(kept, "", "", square)""",
        2,
        6,
        enlarge=f32([30, 1]),
        shrink=f32([1 / 30, 1]),
        square=i64([4, 4]),
        steps=f32([0.3, 0.75]),
    )


def long_axis() -> None:
    """ONNX Runtime's coordinates are float32, which is too coarse here. The oracle interpolates in float64."""
    ports = "(float[n] few, int64[k] at) => (float[] y)"
    tiled = "x = Tile(few, copies)"
    constants = {"copies": i64([100_000]), "scale": f32([1.7])}
    text = f"""{ports} {{ {tiled}  long = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, "", scale)
        y = Gather(long, at) }}"""
    oracle = f"""{ports} {{ {tiled}  o = Cast<to=11>(at)  s = Cast<to=11>(scale)  p = Div(o, s)  whole = Floor(p)
        rest = Sub(p, whole)  t = Cast<to=1>(rest)  i = Cast<to=7>(whole)  j = Add(i, one)
        a = Gather(x, i)  b = Gather(x, j)  rise = Sub(b, a)  part = Mul(rise, t)  y = Add(a, part) }}"""
    inputs = [f(3), np.arange(500_000, 500_020)]
    record(
        ROOT / "resize_long_axis",
        parse(text, 21, **constants),
        inputs,
        oracle=parse(oracle, 21, one=i64(1), **constants),
    )


def broadcasting() -> None:
    found(
        "broadcast_found_one",
        "float[] difference, float[] spread, float[] product, float[] dots",
        """difference = Sub(rows, kept)  whole = Shape(rows)  spread = Expand(kept, whole)
        left = Unsqueeze(rows, second)  right = Unsqueeze(kept, last)  product = MatMul(left, right)
        dots = Einsum<equation="ij,ij->i">(rows, kept)""",
        ROWS,
        1,
        ROWS,
    )
    found(
        "reshape_by_found_shape",
        "float[] y",
        """size = Sub(shape, two)  head = Gather(size, first)  target = Concat<axis=0>(head, three)  y = Reshape(rows, target)""",
        1,
        2,
        two=i64(2),
    )
    found(
        "pool_found_rows",
        "float[] most, float[] mean",
        """columns = Transpose(kept)  image = Unsqueeze(columns, first)
        most = MaxPool<kernel_shape=[5], strides=[2]>(image)  mean = AveragePool<kernel_shape=[5], strides=[2], ceil_mode=1>(image)""",
        6,
        4,
        2,
    )


def ranks() -> None:
    found(
        "rank_by_count",
        "float[] squeezed, float[] chosen, float[] summed",
        """squeezed = Squeeze(kept)  single = Equal(count, one)
        chosen = If(single)<then_branch = a () => (float[] p) { p = Squeeze(kept, first) },
                            else_branch = b () => (float[] q) { q = Identity(kept) }>
        odd = Mod(count, two)  axes = Unsqueeze(odd, first)  summed = ReduceSum<keepdims=0>(rows, axes)""",
        2,
        1,
        0,
        1,
        two=i64(2),
    )
    found(
        "squeeze_in_each_turn",
        "float[] sums",
        """sums = Loop(count, yes)<body = turn (int64 i, bool go) => (bool again, float[] sum) {
            again = Identity(go)  limit = Gather(rows, i)  top = Gather(limit, zero)  column = Gather<axis=1>(rows, zero)
            over = GreaterOrEqual(column, top)  at = NonZero(over)  list = Squeeze(at)  picked = Gather(rows, list)
            table = Reshape(picked, wide)  sum = ReduceSum<keepdims=0>(table, first) }>""",
        ROWS,
        2,
        wide=i64([-1, 3]),
    )
    found(
        "axes_in_each_turn",
        "float[] total",
        """total = Loop(count, yes, half)<body = turn (int64 i, bool go, float before) => (bool again, float after) {
            again = Identity(go)  odd = Mod(i, two)  axes = Unsqueeze(odd, first)  sums = ReduceSum(rows, axes)
            most = ReduceMax<keepdims=0>(sums)  after = Add(before, most) }>""",
        3,
        0,
        two=i64(2),
    )


def sequences() -> None:
    found(
        "sequence_of_found_rows",
        "float[] tall, float[] wide, float[] stack, int64[] length, float[] item, float[] rest",
        """none = SequenceEmpty<dtype=1>()
        talls, wides = Loop(count, yes, none, none)<body = turn (int64 i, bool go, seq(float[]) a, seq(float[]) b) => (bool again, seq(float[]) c, seq(float[]) d) {
            again = Identity(go)  row = Gather(kept, i)  times = Add(i, second)  size = Concat<axis=0>(times, three)
            copies = Expand(row, size)  c = SequenceInsert(a, copies)  turned = Transpose(copies)  d = SequenceInsert(b, turned, zero) }>
        tall = ConcatFromSequence<axis=0>(talls)  wide = ConcatFromSequence<axis=1>(wides)
        list = SplitToSequence<keepdims=0>(kept)  stack = ConcatFromSequence<axis=1, new_axis=1>(list)
        length = SequenceLength(talls)  item = SequenceAt(wides, one)
        fewer = SequenceErase(talls, one)  rest = ConcatFromSequence<axis=0>(fewer)""",
        2,
        5,
    )
    found(
        "sequence_grown_on_condition",
        "float[] y",
        """start = SplitToSequence(rows)  head = SequenceAt(start, count)  begun = SequenceConstruct(head)
        list = Loop(count, yes, begun)<body = turn (int64 i, bool go, seq(float[]) a) => (bool again, seq(float[]) b) {
            again = Identity(go)  at = Unsqueeze(i, first)  row = Gather(kept, at)  most = ReduceMax<keepdims=0>(row)  high = Greater(most, half)
            b = If(high)<then_branch = t () => (seq(float[]) p) { p = SequenceInsert(a, row) },
                         else_branch = e () => (seq(float[]) q) { q = Identity(a) }> }>
        doubled = SequenceMap(list)<body = each (float[] x) => (float[] z) { z = Add(x, x) }>
        y = ConcatFromSequence<axis=0>(doubled)""",
        6,
        0,
    )


def unique() -> None:
    rows = np.zeros((6, 70), np.int64)
    rows[[1, 4], 69] = 1
    rows[2, 0] = -1
    text = "(int64[n,w] x) => (int64[] y, int64[] at, int64[] back, int64[] count) { y, at, back, count = Unique<axis=0>(x) }"
    record(ROOT / "unique_wide_rows", parse(text), [rows], [rows[:, -2:]])


def phase() -> None:
    """PyTorch's export of `angle`. The oracle gives +π for a bin that is real but for rounding, as PyTorch does."""
    text = """(float[1,n,1] x) => (float[] y) {{ z = DFT<onesided=1>(x)  re = Gather<axis=2>(z, zero)  im = Gather<axis=2>(z, one)
        slope = Div(im, re)  angle = Atan(slope)  up = {above}  left = Less(re, none)  more = Add(angle, pi)  less = Sub(angle, pi)
        turned = Where(up, more, less)  y = Where(left, turned, angle) }}"""
    constants = {"zero": i64(0), "one": i64(1), "none": f32(0), "pi": f32(np.pi)}
    model = parse(text.format(above="Greater(im, none)"), 21, **constants)
    oracle = parse(text.format(above="Greater(im, tiny)"), 21, tiny=f32(-1e-5), **constants)
    record(ROOT / "phase_of_real_bins", model, [f32([-3, -1, -2, 0.5]).reshape(1, 4, 1)], oracle=oracle)


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    for family in resizing, long_axis, broadcasting, ranks, sequences, unique, phase:
        family()

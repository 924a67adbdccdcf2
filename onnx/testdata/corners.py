"""Write `corners`, cases as generate.py's, for rare attributes and versions that ONNX's node tests leave out."""

# The models read best with each node on one line.
# ruff: noqa: E501

import shutil
from pathlib import Path

import numpy as np
from generate import Array, f, i64, parse, record

ROOT = Path(__file__).parent / "corners"


def case(name: str, opset: int, text: str, *sets: list[Array], **constants: Array) -> None:
    record(ROOT / name, parse(text, opset, **constants), *sets)


def f32(values: object) -> Array:
    return np.array(values, np.float32)


def attention() -> None:
    ports = "(float[1,2,3,4] q, float[1,2,3,4] k, float[1,2,3,4] v, {mask}) => (float[] y)"
    qkv = [f(1, 2, 3, 4) for _ in range(3)]

    # ONNX Runtime 1.24 lets hidden keys through a soft cap, so the oracle is the same attention written out.
    written_out = """{ t = Transpose<perm=[0,1,3,2]>(k)  d = MatMul(q, t)  s = Mul(d, quarter)  h = Tanh(s)  c = Add(h, h)
        a = Add(c, m)  b = Add(a, future)  p = Softmax(b)  y = MatMul(p, v) }"""
    masked, future = ports.format(mask="float[3,3] m"), f32(np.triu(np.full((3, 3), -np.inf), 1))
    record(
        ROOT / "attention_capped_and_masked",
        parse(masked + "{ y = Attention<softcap=2.0, is_causal=1>(q, k, v, m) }", 23),
        [*qkv, f32([[0, 0, 0], [-np.inf, 0, 0], [0, np.finfo(np.float32).min, 0]])],
        oracle=parse(masked + written_out, 23, quarter=f32(0.25), future=future),
    )
    narrow = ports.format(mask="float[3,1] m")
    record(
        ROOT / "attention_mask_broadcast_over_keys",
        parse(narrow + "{ y = Attention(q, k, v, m) }", 23),
        [*qkv, f(3, 1)],
        oracle=parse(narrow + "{ w = Expand(m, square)  y = Attention(q, k, v, w) }", 23, square=i64([3, 3])),
    )
    case(
        "causal_cross_attention",
        21,
        """(float[1,m,8] q, float[1,n,8] k) => (float[] y) {
        y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, k) }""",
        [f(1, 3, 8), f(1, 2, 8)],
        [f(1, 1, 8), f(1, 5, 8)],
    )


def attention_sight() -> None:
    """Queries that see no key, causal attention to a cache of fixed length, and windows."""
    q, k = f(2, 2, 3, 4), f(2, 1, 5, 4)
    padded_left = np.arange(5) >= i64([2, 5]).reshape(2, 1, 1, 1) + np.zeros((3, 1))
    case(
        "attention_blind_rows",
        24,
        """(float[b,2,m,4] q, float[b,1,n,4] k, bool[b,1,m,n] mask, int64[b] lengths)
        => (float[] masked, float[] causal, float[] weights, float[] cached) {
        masked = Attention(q, k, k, mask)
        causal, all_k, all_v, weights = Attention<is_causal=1, qk_matmul_output_mode=3>(q, k, k, mask)
        cached = Attention<is_causal=1>(q, k, k, , , , lengths) }""",
        [q, k, padded_left, i64([4, 2])],
    )
    # The oracle is of opset 24, which has no windows, so it is given them as masks.
    ports = "(float[2,2,3,4] q, float[2,1,5,4] k, int64[2] lengths) => (float[] around, float[] behind, float[] cached)"
    lengths = i64([5, 2])
    distances = np.arange(3)[:, None] - np.arange(5)
    shifted = distances + lengths.reshape(2, 1, 1, 1) - 3
    windows = """{ around = Attention<left_window_size=1, right_window_size=2>(q, k, k)
        behind = Attention<left_window_size=1, is_causal=1>(q, k, k)
        cached = Attention<left_window_size=1, is_causal=1>(q, k, k, , , , lengths) }"""
    masks = "{ around = Attention(q, k, k, a)  behind = Attention(q, k, k, b)  cached = Attention(q, k, k, c) }"
    oracle = parse(
        ports + masks,
        24,
        a=np.isin(distances, [-2, -1, 0, 1]),
        b=np.isin(distances, [0, 1]),
        c=np.isin(shifted, [0, 1]),
    )
    record(ROOT / "attention_windows", parse(ports + windows, 25), [q, k, lengths], oracle=oracle)


def idle_loop() -> None:
    """The sum of the column and the row would take 160 GB, but the loop takes no turn."""
    case(
        "loop_idle_outer_sum",
        21,
        """(int64 turns, float[1] x) => (float[] y) {
        row = Expand(x, wide)  column = Transpose(row)
        last = Loop(turns, "", row) <body = b (int64 i, bool c, float[] s) => (bool again, float[] t) {
            again = Identity(c)  square = Add(column, row)  t = MatMul(s, square) }>
        y = ReduceMax(last) }""",
        [i64(0), f(1)],
        wide=i64([1, 200_000]),
    )


def unknown_sizes() -> None:
    """Sizes that an operator fixes, but that the model leaves open."""
    case(
        "open_sizes",
        23,
        """(float[?,?,?,?] x, float[?,?,?,?] grid, float[?,?,?] boxes, float[?,?,?] scores, float[?,?,?] cos, float[?,?,?] sin)
        => (float[] sampled, int64[] kept, float[] rotated, float[] placed) {
        sampled = GridSample(x, grid)  kept = NonMaxSuppression(boxes, scores, most)  rotated = RotaryEmbedding(x, cos, sin)
        theta = Transpose<perm=[0,2,1]>(cos)  size = Shape(x)  placed = AffineGrid(theta, size) }""",
        [f(1, 2, 3, 4), f(1, 2, 2, 2), f(1, 5, 4), f(1, 1, 5), f(1, 3, 2), f(1, 3, 2)],
        most=i64([3]),
    )


def images() -> None:
    case(
        "unpooling_odd_sizes",
        21,
        """(float[1,2,h,w] x) => (float[] y, float[] z) {
        s = Shape(x)  p, at = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)  y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, at, s)
        q, where = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x)  sums = CumSum(q, last)
        z = MaxUnpool<kernel_shape=[3,3], strides=[2,2]>(sums, where, s) }""",
        [f(1, 2, 5, 7)],
        [f(1, 2, 8, 6)],
        last=i64(-1),
    )
    case(
        "resize_opset10",
        10,
        "(float[1,1,5,8] x) => (float[] y) { y = Resize(x, by) }",
        [f(1, 1, 5, 8)],
        by=f32([1, 1, 1.5, 0.6]),
    )
    case(
        "regions_without_area",
        16,
        "(float[1,2,6,6] x, float[4,4] r, int64[4] b) => (float[] y) { y = RoiAlign<output_height=2, output_width=2>(x, r, b) }",
        [f(1, 2, 6, 6), f32([[1, 1, 4, 5], [2, 2, 2, 2], [1, 3, 4, 3], [0, 0, 0, 0]]), i64([0] * 4)],
    )


def attributes() -> None:
    case(
        "activations_with_zeros",
        21,
        """(float[5] x) => (float[] a, float[] b, float[] c) {
        a = com.microsoft.QuickGelu<alpha=0.0>(x)  b = HardSigmoid<alpha=0.0, beta=0.0>(x)  c = Selu<alpha=0.0, gamma=0.0>(x) }""",
        [f(5)],
    )
    signed_sum = "(int8[3] a, int8[3] b) => (int8[] y) {{ y = com.microsoft.QLinearAdd(a, one, z, b, one, z, one{}) }}"
    constants = {"one": f32(1), "z": np.array(0, np.int8)}
    record(
        ROOT / "signed_sum_without_zero_point",
        parse(signed_sum.format(""), 21, **constants),
        [np.array([-5, 3, 100], np.int8), np.array([2, -9, 100], np.int8)],
        oracle=parse(signed_sum.format(", z"), 21, **constants),
    )
    case(
        "rnn_with_default_activations",
        14,
        """(float[3,1,2] x) => (float[] y) { y = RNN<hidden_size=2, activations=["Tanh", "Tanh"]>(x, w, r) }""",
        [f(3, 1, 2)],
        w=f(1, 2, 2),
        r=f(1, 2, 2),
    )
    case(
        "range_in_huge_steps",
        21,
        "() => (int64[] y) { y = Range(start, limit, delta) }",
        [],
        start=i64(0),
        limit=i64(2**62),
        delta=i64(2**60 + 1),
    )


def control() -> None:
    case(
        "only_sizes_of_control_flow",
        21,
        """(float[3] x) => (int64[] turns, int64[] length) {
        last, each = Loop(, go, x) <body = b (int64 i, bool c, float[3] v) => (bool again, float[3] next, float[3] o) {
            next = Add(v, v)  o = Neg(v)  s = ReduceSum<keepdims=0>(next)  again = Less(s, limit) }>
        turns = Shape(each)  total = ReduceSum<keepdims=0>(x)  small = Less(total, limit)
        r = If(small) <then_branch = t () => (float[] a) { a = Concat<axis=0>(x, x) }, else_branch = e () => (float[] n) { n = Neg(x) }>
        length = Shape(r) }""",
        [f32([1, 2, 3])],
        [f32([100, 2, 3])],
        go=np.array(True),
        limit=f32(100),
    )
    # The numbers differ from ONNX Runtime's, so the outputs count the different ones.
    case(
        "fresh_random_numbers",
        21,
        """(float[2] x) => (int64[] unrolled, int64[] repeated, int64[] called) {
        few = Loop(three, go) <body = b (int64 i, bool c) => (bool again, float[2] r) { again = Identity(c)  r = RandomUniform<shape=[2]>() }>
        many = Loop(twenty, go) <body = b (int64 i, bool c) => (bool again, float[2] r) { again = Identity(c)  r = RandomUniform<shape=[2]>() }>
        one = local.Noisy(x)  other = local.Noisy(x)  both = Concat<axis=0>(one, other)
        u = Unique(few)  v = Unique(many)  w = Unique(both)  unrolled = Size(u)  repeated = Size(v)  called = Size(w) }
        <domain: "local", opset_import: ["": 21]> Noisy (x) => (y) { y = RandomUniformLike(x) }""",
        [f(2)],
        go=np.array(True),
        three=i64(3),
        twenty=i64(20),
    )


def as_pytorch_too() -> None:
    """PyTorch gives these results too, where ONNX's reference or exact arithmetic would not."""
    line = f32(np.arange(100)).reshape(1, 1, 100)
    nearest = 'Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">'
    case(
        "resize_by_inexact_scales",
        21,
        f"""(float[1,1,100] x) => (float[] a, float[] b, float[] c) {{
        a = {nearest}(x, "", tenth)  b = {nearest}(x, "", more)  c = Resize<mode="linear">(x, "", hardly) }}""",
        [line],
        tenth=f32([1, 1, 0.1]),
        more=f32([1, 1, 1.2]),
        hardly=f32([1, 1, 1.005]),
    )
    case(
        "crop_by_scales",
        21,
        """(float[1,1,7] x) => (float[] y) { y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(x, roi, by) }""",
        [line[..., :7]],
        roi=f32([0, 0, 0, 1, 1, 0.5]),
        by=f32([1, 1, 0.5]),
    )
    case(
        "unpooling_given_indices",
        21,
        "(float[1,1,2,2] x, int64[1,1,2,2] at) => (float[] y) { y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(x, at, shape) }",
        [f(1, 1, 2, 2), i64([[[[5, 7], [13, 15]]]])],
        shape=i64([1, 1, 5, 5]),
    )
    case(
        "causal_with_spare_keys",
        21,
        """(float[1,m,8] q, float[1,n,8] k) => (float[] y) {
        y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, k) }""",
        [f(1, 3, 8), f(1, 5, 8)],
        [f(1, 4, 8), f(1, 4, 8)],
    )
    case(
        "range_counted_by_the_run",
        21,
        """(float[2,40] x) => (int64[] count) { first = ReduceMin<keepdims=0>(x)  step = ReduceMax<keepdims=0>(x)
        r = Range(first, one, step)  count = Size(r) }""",
        *(
            [f32([[first] * 40, [1 / n] * 40])]
            for first, n in [(0, 49), (0, 25), (0, 10), (-0.1, 10), (-0.1, 30), (-0.1, 70)]
        ),
        one=f32(1),
    )


def wrapping_sizes() -> None:
    case(
        "hashes_of_sizes",
        21,
        """(float[n] x) => (int64[] narrow, int64[] wide, int64[] found) {
        s = Shape(x)  i = Cast<to=6>(s)  square = Mul(i, i)  big = Mul(square, million)  narrow = Cast<to=7>(big)
        once = Mul(s, k)  twice = Mul(once, k)  wide = Mod(twice, prime)
        at = NonZero(x)  count = Size(at)  c = Cast<to=6>(count)  m = Mul(c, k32)  found = Cast<to=7>(m) }""",
        [f(3)],
        [f(50)],
        [f(2)],
        million=np.array(10**6, np.int32),
        k=i64(1103515245),
        k32=np.array(1103515245, np.int32),
        prime=i64(1009),
    )
    case(
        "powers_of_sizes",
        21,
        """(uint8[n] x) => (int64[] rest) {
        s = Shape(x)  two = Mul(s, s)  four = Mul(two, two)  eight = Mul(four, four)  rest = Mod(eight, prime) }""",
        *[[np.zeros(n, np.uint8)] for n in (3, 301, 255, 4)],
        prime=i64(1009),
    )


def caches() -> None:
    """Decoders whose heads have a symbolic size, as ONNX Runtime GenAI exports them."""
    past, present = "float[batch,2,past,size]", "float[batch,2,total,size]"
    ids = i64([[3, 1, 4]])
    case(
        "decoder_open_head",
        21,
        f"""(int64[batch,n] ids, {past} past_k, {past} past_v) => (float[] y, {present} k, {present} v) {{
        x = Gather(table, ids)  ns = Shape<start=1>(ids)  ps = Shape<start=2, end=3>(past_k)  ts = Add(ns, ps)
        less = Sub(ts, ones)  bs = Shape<end=1>(ids)  each = Expand(less, bs)  lengths = Cast<to=6>(each)  total = Cast<to=6>(ts)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(x, , , past_k, past_v, lengths, total) }}""",
        [ids, f(1, 2, 0, 16), f(1, 2, 0, 16)],
        table=f(10, 128) / 2,
        ones=i64([1]),
    )
    case(
        "decoder_all_open",
        21,
        """(int64[b,n] ids, float[?,?,?,?] past_k, float[?,?,?,?] past_v) => (float[] y, float[] k, float[] v) {
        x = Gather(table, ids)  h = Reshape(x, heads)  q = Transpose<perm=[0,2,1,3]>(h)  w = Tanh(q)
        k = Concat<axis=2>(past_k, q)  v = Concat<axis=2>(past_v, w)
        t = Transpose<perm=[0,1,3,2]>(k)  d = MatMul(q, t)  e = Softmax(d)  y = MatMul(e, v) }""",
        [ids, f(1, 2, 1, 16), f(1, 2, 1, 16)],
        table=f(10, 32) / 2,
        heads=i64([0, 0, 2, 16]),
    )


def activation_order() -> None:
    """With g_idx, ONNX Runtime's processor kernel drops packed zero points. The oracle has the same ones as floats."""
    random = np.random.default_rng(0)
    node = "com.microsoft.MatMulNBits<K=64, N=3, bits=4, block_size=16>"
    text = f"""(float[2,64] x) => (float[] even, float[] uneven) {{
        even = {node}(x, codes, scales, zeros, whole)  uneven = {node}(x, codes, scales, zeros, drawn) }}"""
    zeros = random.integers(16, size=(3, 4), dtype=np.uint8)
    shared: dict[str, Array] = {
        "codes": random.integers(256, size=(3, 4, 8), dtype=np.uint8),
        "scales": f32(random.random((3, 4)) / 8),
        "whole": random.permutation(64).astype(np.int32) // 16,
        "drawn": random.integers(4, size=64, dtype=np.int32),
    }
    record(
        ROOT / "nbits_packed_zeros_and_order",
        parse(text, 21, zeros=zeros[:, ::2] | zeros[:, 1::2] << 4, **shared),
        [f32(random.random((2, 64)))],
        oracle=parse(text, 21, zeros=f32(zeros), **shared),
    )


def cache_layouts() -> None:
    """Models for the cache's own tests."""
    ragged = parse(
        """(float[b,n,128] x, int32[b] last, float[b,2,past,16] past_k, float[b,2,past,16] past_v)
        => (float[] y, float[b,2,all,16] k, float[b,2,all,16] v) {
        ns = Shape<start=1, end=2>(x)  ps = Shape<start=2, end=3>(past_k)  ts = Add(ns, ps)  total = Cast<to=6>(ts)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(x, , , past_k, past_v, last, total) }""",
        21,
    )
    (ROOT / "ragged_batch.onnx").write_bytes(ragged.SerializeToString())
    # Bloom joins the batch and the heads in one axis, and keeps its keys' length last.
    joined = parse(
        """(float[batch,n,6] x, float[rows,3,past] past_k, float[past,batch,6] past_v)
        => (float[] keys, float[] values, float[rows,3,all] k, float[all,batch,6] v) {
        t = Transpose<perm=[0,2,1]>(x)  n = Shape<start=2>(t)  s = Concat<axis=0>(heads, n)  new_k = Reshape(t, s)
        new_v = Transpose<perm=[1,0,2]>(x)  k = Concat<axis=2>(past_k, new_k)  v = Concat<axis=0>(past_v, new_v)
        keys = Neg(k)  values = Neg(v) }""",
        21,
        heads=i64([-1, 3]),
    )
    (ROOT / "joined_heads.onnx").write_bytes(joined.SerializeToString())


def fading_cache() -> None:
    """A decoder that appends to one cache, and rewrites the other."""
    model = parse(
        """(int64[b,n] ids, float[b,past,2] past_k, float[b,past,2] past_v) => (float[] y, float[b,all,2] k, float[b,all,2] v) {
        x = Gather(table, ids)  k = Concat<axis=1>(past_k, x)  faded = Mul(past_v, half)  v = Concat<axis=1>(faded, x)  y = Add(k, v) }""",
        21,
        table=f32([[1, 2], [3, 4], [5, 6]]),
        half=f32(0.5),
    )
    (ROOT / "cache_fading.onnx").write_bytes(model.SerializeToString())


def swapping_cache() -> None:
    """A decoder whose two caches change places at each step."""
    model = parse(
        """(int64[b,n] ids, float[b,past,2] past_k, float[b,past,2] past_v) => (float[] y, float[b,all,2] k, float[b,all,2] v) {
        x = Gather(table, ids)  k = Concat<axis=1>(past_v, x)  minus = Neg(x)  v = Concat<axis=1>(past_k, minus)  y = Sub(k, v) }""",
        21,
        table=f32([[1, 2], [3, 4], [5, 6]]),
    )
    (ROOT / "cache_swapping.onnx").write_bytes(model.SerializeToString())


def cache_kinds() -> None:
    """Decoders with sinks, normalised queries and keys, and a window, for each kind of cache."""
    constants = {"sinks": f32([1, -1, 0, 2]), "norm": f32(np.linspace(0.5, 2, 16)), "scale": f32([0.01])}
    for name, elem, scale, attributes in (
        ("whole", "float", "", ""),
        ("sliding", "float", "", ", sliding_window_cache=1"),
        ("float8", "float8e4m3fn", "scale", ', k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR"'),
    ):
        model = parse(
            f"""(float[b,n,128] x, int32[b] last, {elem}[b,2,past,16] past_k, {elem}[b,2,past,16] past_v)
            => (float[] y, {elem}[b,2,all,16] k, {elem}[b,2,all,16] v) {{
            ns = Shape<start=1, end=2>(x)  ps = Shape<start=2, end=3>(past_k)  ts = Add(ns, ps)  total = Cast<to=6>(ts)
            y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, local_window_size=3{attributes}>(
                x, , , past_k, past_v, last, total, , , , , sinks, {scale}, {scale}, norm, norm) }}""",
            21,
            **constants,
        )
        (ROOT / f"cache_{name}.onnx").write_bytes(model.SerializeToString())
    appended = parse(
        """(float[b,n,128] x, int32[b] last, float8e4m3fn[b,2,past,16] past_k, float8e4m3fn[b,2,past,16] past_v)
        => (float[] y, float8e4m3fn[b,2,all,16] k, float8e4m3fn[b,2,all,16] v) {
        heads = Reshape(x, shape)  new = Cast<to=17>(heads)  k = Concat<axis=2>(past_k, new)  v = Concat<axis=2>(past_v, new)
        y = Cast<to=1>(k) }""",
        21,
        shape=i64([0, 2, -1, 16]),
    )
    (ROOT / "cache_appended.onnx").write_bytes(appended.SerializeToString())


def transforms() -> None:
    """Lengths with small factors, with a middling one, and prime. ONNX Runtime's are less exact than numpy's."""
    for length in 360, 2 * 131, 257:
        folder = ROOT / f"fourier_{length}"
        model = parse(
            f"""(float[2,{length - 3},1] x, float[1,{length},2] z) => (float[] half, float[] back, float[] real) {{
            half = DFT<onesided=1>(x, length)  back = DFT<inverse=1>(z)  real = DFT<inverse=1, onesided=1>(half, length) }}""",
            length=i64(length),
        )
        x, z = f(2, length - 3, 1), f(1, length, 2)
        half = np.fft.rfft(x[..., 0].astype(np.float64), length)
        back = np.fft.ifft(z[..., 0].astype(np.float64) + 1j * z[..., 1])
        outputs = [np.stack([y.real, y.imag], -1) for y in (half, back)] + [np.fft.irfft(half, length)[..., None]]
        given = parse(
            "(float[2,?,1] x, float[1,?,2] z) => (float[] a, float[] b, float[] c) {}",
            21,
            **dict(zip("abc", map(f32, outputs), strict=True)),
        )
        record(folder, model, [x, z], oracle=given)


def long_windows() -> None:
    case(
        "pooling_long_windows",
        21,
        """(float[1,3,h,w] x) => (float[] a, float[] b, int64[] at, float[] c, float[] d, int64[] where) {
        a = AveragePool<kernel_shape=[9,11], pads=[4,5,4,5]>(x)
        b, at = MaxPool<kernel_shape=[13,13], pads=[6,6,6,6], strides=[2,1]>(x)
        c = AveragePool<kernel_shape=[40,30], pads=[20,25,39,3], strides=[7,3], count_include_pad=1>(x)
        d, where = MaxPool<kernel_shape=[21,2], dilations=[2,1], pads=[20,0,20,0]>(x) }""",
        [f(1, 3, 7, 6)],
        [f(1, 3, 2, 9)],
    )


def boxes() -> None:
    corner = f(2, 90, 2)
    found = np.concatenate([corner, corner + 2 + f(2, 90, 2) / 2], -1)
    scores = np.round(f(2, 3, 90), 1)
    scores[0, 1] = -5
    case(
        "suppression_by_class",
        21,
        """(float[2,n,4] boxes, float[2,3,n] scores) => (int64[] few, int64[] all, int64[] none) {
        few = NonMaxSuppression(boxes, scores, four, overlap, least)
        all = NonMaxSuppression<center_point_box=1>(boxes, scores, many, overlap)
        none = NonMaxSuppression(boxes, scores, many, overlap, high) }""",
        [found, scores],
        [found[:, :1].copy(), scores[..., :1].copy()],
        four=i64([4]),
        many=i64([1000]),
        overlap=f32([0.3]),
        least=f32([0.2]),
        high=f32([9]),
    )


def invariants() -> None:
    """The loop carries weights unchanged, and does work that is the same in every turn, some of which would fail."""
    case(
        "loop_invariants",
        21,
        """(float[t,9] x, float[9,9] given, int64[2,1] rows) => (float[] last, float[] same, float[] each) {
        w = MatMul(left, right)  shape = Shape(x)  count = Gather(shape, zero)
        same, last, also, each = Loop(count, go, w, start, given) <body = b (int64 i, bool c, float[9,9] u, float[9] h, float[9,9] v)
            => (bool again, float[9,9] u2, float[9] next, float[9,9] v2, float[2,1,9] picked) {
            again = Identity(c)  u2 = Identity(u)  v2 = Identity(v)  both = MatMul(u, v)  turned = Transpose(both)
            now = Gather(x, i)  old = MatMul(h, turned)  new = MatMul(now, u)  sum = Add(old, new)  next = Tanh(sum)
            picked = Gather(given, rows) }> }""",
        [f(3, 9), f(9, 9) / 3, i64([[1], [8]])],
        [f(0, 9), f(9, 9), i64([[1], [100]])],
        left=f(9, 2) / 2,
        right=f(2, 9) / 2,
        start=f(9),
        zero=i64(0),
        go=np.array(True),
    )


def recurrences() -> None:
    """A GPU does the narrow layers in one kernel each, and the wide ones step by step."""
    case(
        "recurrent_layers",
        21,
        """(float[t,b,5] x, int32[b] lengths) => (float[] a, float[] c, float[] g, float[] r, float[] wide, float[] wider) {
        a, last, c = LSTM<hidden_size=6, direction="bidirectional">(x, w4, r4, b4, lengths)
        g = GRU<hidden_size=7>(x, w3, r3)
        r = RNN<hidden_size=3, direction="bidirectional", activations=["Tanh", "Relu"]>(x, w1, r1)
        w = MatMul(left, right)  s = Sin(w)  u = Mul(s, small)  first = Slice(u, zeros, five, twos)
        wide = RNN<hidden_size=200>(x, first, u)
        four = Concat<axis=1>(u, u, u, u)  firsts = Concat<axis=1>(first, first, first, first)
        all, wider = LSTM<hidden_size=200>(x, firsts, four) }""",
        [f(3, 2, 5), np.array([2, 3], np.int32)],
        [f(1, 1, 5), np.array([1], np.int32)],
        **{
            f"{name}{gates}": f(sides, gates * hidden, width) / 2
            for gates, sides, hidden in [(4, 2, 6), (3, 1, 7), (1, 2, 3)]
            for name, width in [("w", 5), ("r", hidden)]
        },
        b4=f(2, 48),
        left=f(1, 200, 2),
        right=f(2, 200),
        small=f32(0.05),
        zeros=i64([0]),
        five=i64([5]),
        twos=i64([2]),
    )


def noise() -> None:
    """A model for tests of its own, since its outputs are not fixed. The If makes a variant for short inputs."""
    model = parse(
        """(float[n] x) => (int32[] class, float[] dropped, float[] seeded, float[] unrolled, float[] repeated, float[] chosen) {
        class = Multinomial(logits)  dropped = Dropout(x, half, go)  seeded = RandomNormal<shape=[4], seed=7.0>()
        unrolled = Loop(three, go) <body = b (int64 i, bool c) => (bool again, float[2] r) { again = Identity(c)  r = RandomUniform<shape=[2]>() }>
        repeated = Loop(twenty, go) <body = b (int64 i, bool c) => (bool again, float[2] r) { again = Identity(c)  r = RandomUniform<shape=[2]>() }>
        n = Size(x)  short = Less(n, twenty)
        chosen = If(short) <then_branch = t () => (float[] a) { a = RandomUniformLike(x) }, else_branch = e () => (float[] z) { z = RandomNormalLike(x) }> }""",
        logits=np.log(f32([[0.7, 0.2, 0.05, 0.05]])),
        half=f32(0.5),
        go=np.array(True),
        three=i64(3),
        twenty=i64(20),
    )
    (ROOT / "noise.onnx").write_bytes(model.SerializeToString())
    coarse = parse("() => (float16[] y) { y = RandomUniform<shape=[50000], dtype=10>() }", 21)
    (ROOT / "coarse_noise.onnx").write_bytes(coarse.SerializeToString())


def open_transform() -> None:
    """A model for tests of its own, since its signals are long."""
    model = parse("(float[items, length, 2] x) => (float[items, length, 2] y) { y = DFT<axis=1>(x) }", 17)
    (ROOT / "fourier.onnx").write_bytes(model.SerializeToString())


def open_orderings() -> None:
    """Models whose time and memory are measured as their inputs grow."""
    texts = {
        "maximum": "(float[length] x) => (float[] y) { y = ReduceMax(x) }",
        "top_50": "(float[length] x) => (float[] y, int64[] i) { y, i = TopK(x, fifty) }",
        "sort": "(float[length] x) => (float[] y, int64[] i) { k = Shape(x)  y, i = TopK(x, k) }",
        "scatter_add": """(float[slots, width] table, int64[length, 1] at, float[length, width] x) => (float[] y) {
            y = ScatterND<reduction="add">(table, at, x) }""",
    }
    for name, text in texts.items():
        constants = {"fifty": i64([50])} if "fifty" in text else {}
        (ROOT / f"{name}.onnx").write_bytes(parse(text, 17, **constants).SerializeToString())


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    for family in attention, unknown_sizes, images, attributes, control, as_pytorch_too, wrapping_sizes, caches, noise:
        family()
    for family in (
        transforms,
        long_windows,
        boxes,
        invariants,
        recurrences,
        cache_layouts,
        cache_kinds,
        fading_cache,
        swapping_cache,
        activation_order,
        attention_sight,
        idle_loop,
        open_transform,
        open_orderings,
    ):
        family()

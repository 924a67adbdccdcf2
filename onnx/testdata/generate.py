"""Write `models`, small models in ONNX's test layout with ONNX Runtime's outputs, and `refused`.

They cover what ONNX's node tests do not: symbolic sizes, control flow on the device, rewrites, and
com.microsoft operators. Each is given in ONNX's text syntax, with the inputs of its data sets.
"""

# The models read best with each node on one line.
# ruff: noqa: E501

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import onnx

Array = NDArray[Any]
ROOT = Path(__file__).parent / "models"
random = np.random.default_rng(0)


def f(*shape: int) -> Array:
    return np.asarray(random.standard_normal(shape), np.float32)


def i32(values: object) -> Array:
    return np.array(values, np.int32)


def i64(values: object) -> Array:
    return np.array(values, np.int64)


def u8(*shape: int) -> Array:
    return random.integers(0, 256, shape, np.uint8)


def parse(text: str, opset: int = 21, **constants: Array) -> onnx.ModelProto:
    opsets = f'["": {opset}, "com.microsoft": 1, "local": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> g {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, key) for key, x in constants.items())
    return model


def case(name: str, text: str, *sets: list[Array], **constants: Array) -> None:
    record(ROOT / name, parse(text, 21, **constants), *sets)


def record(root: Path, model: onnx.ModelProto, *sets: list[Array], oracle: onnx.ModelProto | None = None) -> None:
    """Write a case. Its outputs are those of the oracle, if there is one, and else the model's own."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession((oracle or model).SerializeToString(), options)
    for k, inputs in enumerate(sets):
        folder = root / f"test_data_set_{k}"
        folder.mkdir(parents=True)
        outputs = session.run(None, {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)})
        for role, tensors in ("input", inputs), ("output", outputs):
            for slot, x in enumerate(tensors):
                optional = role == "input" and model.graph.input[slot].type.HasField("optional_type")
                proto = onnx.numpy_helper.from_optional(x) if optional else onnx.numpy_helper.from_array(x)
                (folder / f"{role}_{slot}.pb").write_bytes(proto.SerializeToString())
    onnx.save(model, root / "model.onnx")
    (root / "data.json").write_text(json.dumps({"rtol": 1e-4, "atol": 2e-5}))


def sizes() -> None:
    case(
        "shape_arithmetic",
        """(float[b,n,6] x) => (float[] y, float[] z, int64[] r) {
        s = Shape(x)  n = Gather(s, one)  b = Shape<end=1>(x)  nv = Unsqueeze(n, zeros)
        t = Concat<axis=0>(b, nv, tail)  h = Reshape(x, t)  p = Slice(table, zeros, nv)  y = Add(h, p)
        half = Div(nv, twos)  back = Neg(half)  z = Slice(x, back, far, ones)  r = Range(one, n, one) }""",
        [f(1, 5, 6)],
        [f(2, 8, 6)],
        [f(3, 2, 6)],
        [f(1, 1, 6)],
        one=i64(1),
        zeros=i64([0]),
        ones=i64([1]),
        twos=i64([2]),
        tail=i64([-1, 3]),
        far=i64([2**63 - 1]),
        table=f(8, 2, 3),
    )
    case(
        "sizes_of_one_name_differ",
        "(float[n] a, float[n] b) => (float[] y) { y = Concat<axis=0>(a, b) }",
        [f(2), f(2)],
        [f(3), f(1)],
        [f(0), f(4)],
    )
    case("unknown_rank", "(float[] x) => (float[] y) { y = Softmax(x) }", [f(3)], [f(2, 3)], [f(4)])
    case(
        "float_arithmetic_on_sizes",
        """(float[n] x) => (float[] y) {
        n = Shape(x)  c = Cast<to=1>(n)  m = Mul(c, part)  k = Cast<to=7>(m)  y, at = TopK(x, k) }""",
        [f(5)],
        [f(9)],
        part=np.array(0.7, np.float32),
    )
    case(
        "sizes_from_data",
        """(float[2,n] x) => (float[] y) {
        p = Greater(x, zero)  c = Cast<to=7>(p)  n = ReduceSum<keepdims=0>(c)  v = Unsqueeze(n, zeros)
        t = Concat<axis=0>(v, rest)  r = Range(start, n, step)  q = Cast<to=1>(r)  e = Tile(q, twos)  y = Reshape(e, t) }""",
        [f(2, 5)],
        [f(2, 9)],
        zero=np.array(0, np.float32),
        zeros=i64([0]),
        rest=i64([-1]),
        start=i64(0),
        step=i64(1),
        twos=i64([2]),
    )
    case(
        "resize_any_size",
        """(float[1,2,h,w] x) => (float[] near, float[] smooth) {
        near = Resize(x, , twice)  smooth = Resize<mode="linear">(x, , uneven) }""",
        [f(1, 2, 3, 4)],
        [f(1, 2, 5, 2)],
        twice=np.array([1, 1, 2, 3], np.float32),
        uneven=np.array([1, 1, 1.5, 2], np.float32),
    )
    case(
        "boxes_of_any_count",
        """(float[1,n,4] boxes, float[1,2,n] scores) => (int64[] y) {
        y = NonMaxSuppression(boxes, scores, most, overlap, least) }""",
        [f(1, 30, 4), f(1, 2, 30)],
        [f(1, 7, 4), f(1, 2, 7)],
        [f(1, 3, 4), f(1, 2, 3) - 9],
        most=i64([6]),
        overlap=np.array([0.1], np.float32),
        least=np.array([-1], np.float32),
    )


def control() -> None:
    case(
        "branch_on_size",
        """(float[n,2] x) => (float[] y) {
        n = Shape<end=1>(x)  c = Equal(n, ones)
        y = If(c) <then_branch = t () => (float[] a) { a = Squeeze(x, zeros) }, else_branch = e () => (float[] b) { b = Neg(x) }> }""",
        [f(3, 2)],
        [f(1, 2)],
        [f(4, 2)],
        ones=i64([1]),
        zeros=i64([0]),
    )
    case(
        "branch_on_data",
        """(float[n,2] x) => (float[] y) {
        s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)
        r = If(c) <then_branch = t () => (float[] a) { a = Concat<axis=0>(x, x) }, else_branch = e () => (float[] b) { b = Neg(x) }>
        y = Relu(r) }""",
        [f(3, 2) + 3],
        [f(3, 2) - 3],
        [f(1, 2) + 3],
        zero=np.array(0, np.float32),
    )
    case(
        "loop_that_grows",
        """(float[n] x, int64 most) => (float[] y, float[] sums) {
        y, sums = Loop(most, go, x) <body = b (int64 i, bool c, float[] v) => (bool again, float[] next, float s) {
            a = Abs(v)  s = ReduceSum<keepdims=0>(a)  e = Unsqueeze(s, zeros)  next = Concat<axis=0>(v, e)  again = Less(s, limit) }> }""",
        [f(2), i64(3)],
        [f(3), i64(100)],
        go=np.array(True),
        zeros=i64([0]),
        limit=np.array(200, np.float32),
    )
    case(
        "scan_any_length",
        """(float[2] start, float[2,n] x) => (float[] last, float[] y) {
        last, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1],
            body = b (float[2] s, float[2] v) => (float[2] next, float[2] o) { m = Add(s, v)  next = Tanh(m)  o = Neg(m) }> }""",
        [f(2), f(2, 5)],
        [f(2), f(2, 1)],
    )
    case(
        "sequence_in_loop",
        """(float[3,2] x, int64 turns) => (float[] y) {
        parts = SplitToSequence(x)  none = SequenceEmpty()
        all = Loop(turns, go, none) <body = b (int64 i, bool c, seq(float[]) s) => (bool again, seq(float[]) next) {
            p = SequenceAt(parts, i)  next = SequenceInsert(s, p, front)  again = Identity(c) }>
        y = ConcatFromSequence<axis=1>(all) }""",
        [f(3, 2), i64(3)],
        [f(3, 2), i64(2)],
        go=np.array(True),
        front=i64(0),
    )
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    case(
        "local_functions",
        f"""(float[n] x) => (float[] y) {{ y = local.Twice<slope=0.5>(x) }}
        {header} Twice <slope> (x) => (y) {{ h = local.Leak<a: float = @slope>(x)  y = local.Leak(h) }}
        {header} Leak <a: float = 0.25> (x) => (y) {{ y = LeakyRelu<alpha: float = @a>(x) }}""",
        [f(9)],
    )
    case(
        "optional_input",
        "(optional(float[2]) x) => (float[] y) { v = OptionalGetElement(x)  y = Neg(v) }",
        [np.ones(2, np.float32)],
    )


def rewrites() -> None:
    qkv, dots = (
        "float[b,2,n,4] q, float[b,2,n,4] k, float[b,2,n,4] v",
        "t = Transpose<perm=[0,1,3,2]>(k)  d = MatMul(q, t)",
    )
    half, zero, lowest = (np.array(x, np.float32) for x in (0.5, 0, -np.inf))
    mask = random.random((2, 1, 5, 5)) < 0.7
    mask[0, 0, 2] = False
    case(
        "attention_masked_whole",
        f"""({qkv}, bool[b,1,n,n] m) => (float[] y) {{
        {dots}  s = Mul(d, half)  w = Where(m, s, lowest)  p = Softmax(w)  bad = IsNaN(p)  g = Where(bad, zero, p)  y = MatMul(g, v) }}""",
        [f(2, 2, 5, 4), f(2, 2, 5, 4), f(2, 2, 5, 4), mask],
        half=half,
        zero=zero,
        lowest=lowest,
    )
    case(
        "attention_lookalikes",
        f"""({qkv}) => (float[] across, float[] wider) {{
        {dots}  p = Softmax<axis=2>(d)  across = MatMul(p, v)  s = Add(d, many)  r = Softmax(s)  wider = MatMul(r, v) }}""",
        [f(1, 2, 3, 4), f(1, 2, 3, 4), f(1, 2, 3, 4)],
        many=f(2, 1, 1, 1, 3),
    )
    numbers = {"two": 2, "one": 1, "half": 0.5, "root": 2**0.5, "small": 1e-3}
    constants = {key: np.array(x, np.float32) for key, x in numbers.items()} | {"last": i64([-1]), "first": i64([0])}
    deviation = "q = Pow(d, two)  v = ReduceMean(q, last)  e = Add(v, small)  r = Sqrt(e)"
    for name, body in {
        "layer_norm_written_out": f"m = ReduceMean(x, last)  d = Sub(x, m)  {deviation}  y = Div(d, r)",
        "layer_norm_lookalike": f"m = ReduceMean(x, first)  d = Sub(x, m)  {deviation}  y = Div(d, r)",
        "rms_norm_written_out": f"d = Identity(x)  {deviation}  i = Div(one, r)  y = Mul(d, i)",
        "gelu_written_out": "d = Div(x, root)  e = Erf(d)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)",
        "gelu_lookalike": "d = Div(x, two)  e = Erf(d)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)",
    }.items():
        case(name, f"(float[n,6] x) => (float[] y) {{ {body} }}", [f(6, 6)], **constants)
    case(
        "batch_norm_after_convolution",
        """(float[n,4,5,5] x) => (float[] y) {
        c = Conv<group=2, pads=[1,1,1,1]>(x, w, b)  y = BatchNormalization(c, scale, bias, mean, variance) }""",
        [f(2, 4, 5, 5)],
        w=f(6, 2, 3, 3),
        b=f(6),
        scale=f(6),
        bias=f(6),
        mean=f(6),
        variance=np.exp(f(6)),
    )


def decoders() -> None:
    """Two models of one attention layer with a cache, whose rows for the last token do not depend on the steps taken."""
    past = "float[b,2,p,16] past_k, float[b,2,p,16] past_v"
    ports = f"(int64[b,n] ids, {past}) => (float[] y, float[] k, float[] v)"
    ids, none = i64([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]]), f(2, 2, 0, 16)
    sets = [ids, none, none], [ids[:, :1], f(2, 2, 3, 16), f(2, 2, 3, 16)]
    start = "x = Gather(table, ids)  ns = Shape<start=1>(ids)  ps = Shape<start=2, end=3>(past_k)  ts = Add(ns, ps)"
    case(
        "decoder",
        f"""{ports} {{ {start}
        h = Reshape(x, heads)  q = Transpose<perm=[0,2,1,3]>(h)  w = Tanh(q)
        k = Concat<axis=2>(past_k, q)  v = Concat<axis=2>(past_v, w)  t = Transpose<perm=[0,1,3,2]>(k)  d = MatMul(q, t)
        s = Concat<axis=0>(ns, ts)  all = Expand(lowest, s)  p = Squeeze(ps)  after = Add(p, one)  m = Trilu(all, after)
        a = Add(d, m)  e = Softmax(a)  y = MatMul(e, v) }}""",
        *sets,
        table=f(10, 32) / 2,
        heads=i64([0, 0, 2, 16]),
        lowest=np.array(-1e9, np.float32),
        one=i64(1),
    )
    angles = f(12, 8)
    case(
        "decoder_group_query",
        f"""{ports} {{ {start}
        less = Sub(ts, ones)  bs = Shape<end=1>(ids)  each = Expand(less, bs)  lengths = Cast<to=6>(each)  total = Cast<to=6>(ts)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(x, , , past_k, past_v, lengths, total, cos, sin) }}""",
        *sets,
        table=f(10, 128) / 2,
        ones=i64([1]),
        cos=np.cos(angles),
        sin=np.sin(angles),
    )


def microsoft() -> None:
    case(
        "group_query_shared_buffer",
        """(float[2,1,32] q, float[2,1,8] nk, float[2,1,8] nv, float[2,1,7,8] pk, float[2,1,7,8] pv, int32[2] n, int32[1] total)
        => (float[] y) { y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=1, local_window_size=3, softcap=2.0>(q, nk, nv, pk, pv, n, total) }""",
        [f(2, 1, 32), f(2, 1, 8), f(2, 1, 8), f(2, 1, 7, 8), f(2, 1, 7, 8), i32([4, 1]), i32([5])],
    )
    case(
        "multi_head_attention",
        """(float[2,3,8] q, float[2,3,8] k, float[2,3,8] v, int32[2,5] mask, float[1,2,3,5] extra, float[2,2,2,4] pk, float[2,2,2,4] pv)
        => (float[] y, float[] nk, float[] nv) { y, nk, nv = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, bias, mask, extra, pk, pv) }""",
        [
            f(2, 3, 8),
            f(2, 3, 8),
            f(2, 3, 8),
            i32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]]),
            f(1, 2, 3, 5),
            f(2, 2, 2, 4),
            f(2, 2, 2, 4),
        ],
        bias=f(24),
    )
    case(
        "projected_attention",
        """(float[2,3,8] x, int32[2] lengths, float[2,2,2,2,4] past) => (float[] y, float[] z, float[] present) {
        y = com.microsoft.Attention<num_heads=2>(x, w, b, lengths)
        z, present = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, b, , past) }""",
        [f(2, 3, 8), i32([3, 2]), f(2, 2, 2, 2, 4)],
        w=f(8, 24) / 3,
        b=f(24),
    )
    case(
        "microsoft_rotary",
        """(float[2,3,16] x, int64[2,3] at, int64[1] first) => (float[] y, float[] z) {
        y = com.microsoft.RotaryEmbedding(x, at, cos, sin)
        z = com.microsoft.RotaryEmbedding<interleaved=1, num_heads=1, rotary_embedding_dim=8>(x, first, cos, sin) }""",
        [f(2, 3, 16), i64([[0, 1, 2], [5, 3, 4]]), i64([2])],
        cos=f(6, 4),
        sin=f(6, 4),
    )
    case(
        "microsoft_norms",
        """(float[2,3,8] x, float[2,3,8] skip, int32[2,3] ids, int32[2,3] mask)
        => (float[] a, float[] sum, float[] b, float[] c, float[] d, int32[] lengths) {
        a, , , sum = com.microsoft.SkipLayerNormalization<epsilon=0.01>(x, skip, gamma, beta, bias)
        b = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.01>(x, skip, gamma, bias)
        c = SimplifiedLayerNormalization(x, gamma)
        d, lengths = com.microsoft.EmbedLayerNormalization(ids, mask, words, places, kinds, gamma, beta, mask) }""",
        [f(2, 3, 8), f(2, 3, 8), i32([[0, 4, 2], [3, 1, 1]]), i32([[1, 1, 0], [1, 0, 0]])],
        gamma=f(8),
        beta=f(8),
        bias=f(8),
        words=f(5, 8),
        places=f(4, 8),
        kinds=f(2, 8),
    )
    case(
        "microsoft_activations",
        """(float[3,8] x) => (float[] a, float[] b, float[] c, float[] d, float[] e) {
        a = com.microsoft.Gelu(x)  b = com.microsoft.BiasGelu(x, bias)  c = com.microsoft.FastGelu(x, bias)
        d = com.microsoft.QuickGelu(x)  e = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(x, x) }""",
        [f(3, 8)],
        bias=f(8),
    )
    product = "com.microsoft.MatMulNBits<K=40, N=5, block_size=16"
    case(
        "packed_weights",
        f"""(float[1,n,40] x) => (float[] a, float[] b, float[] c, float[] d) {{
        a = {product}, bits=4>(x, four, scales)  b = {product}, bits=4>(x, four, scales, zeros, , bias)
        c = {product}, bits=8>(x, eight, scales)  d = com.microsoft.DynamicQuantizeMatMul(x, whole, scale, zero, bias) }}""",
        [f(1, 1, 40)],
        [f(1, 6, 40)],
        four=u8(5, 3, 8),
        eight=u8(5, 3, 16),
        scales=f(15) / 100,
        zeros=u8(10),
        bias=f(5),
        whole=u8(40, 5),
        scale=np.array(0.01, np.float32),
        zero=u8(),
    )


def exported() -> None:
    """A tiny BERT, as each of PyTorch's exporters writes it."""
    import torch
    import transformers

    class Encoder(transformers.BertModel):
        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            return super().forward(ids, mask).last_hidden_state

    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=20,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=12,
        initializer_range=0.5,
    )
    shapes = (1, 3), (3, 12), (2, 5)
    sets = [[random.integers(0, 20, shape), i64(np.arange(shape[1]) < np.full(shape, 2))] for shape in shapes]
    axes = {name: {0: "batch", 1: "length"} for name in ("ids", "mask")}
    exporters: dict[str, dict[str, Any]] = {
        "bert_torchscript": {"dynamo": False, "dynamic_axes": axes, "opset_version": 14},
        "bert_dynamo": {"dynamo": True, "dynamic_shapes": axes},
    }
    for name, options in exporters.items():
        with tempfile.TemporaryDirectory() as folder:
            path, inputs = Path(folder) / "model.onnx", tuple(map(torch.from_numpy, sets[-1]))
            torch.onnx.export(Encoder(config).eval(), inputs, path, input_names=list(axes), **options)
            model = onnx.load(path)
        for node in model.graph.node:
            del node.metadata_props[:]  # They hold this machine's paths.
        record(ROOT / name, model, *sets)


def long_masks() -> None:
    """Masks long enough for attention to skip blocks, and inputs for which that would be wrong."""
    q, k, v = f(1, 1, 200, 2), f(1, 1, 200, 2), f(1, 1, 200, 2)

    def spoilt(x: Array, value: float) -> Array:
        x = x.copy()
        x[0, 0, -1, 0] = value
        return x

    case(
        "attention_causal_exported",
        """(float[1,1,n,2] q, float[1,1,n,2] k, float[1,1,n,2] v) => (float[] y) {
        n = Shape<start=2, end=3>(q)  square = Concat<axis=0>(n, n)  ones = Expand(one, square)
        past = Trilu<upper=0>(ones)  future = Equal(past, zero)  mask = Where(future, lowest, zero)
        kt = Transpose<perm=[0,1,3,2]>(k)  a = Mul(q, scale)  b = Mul(kt, scale)  dots = MatMul(a, b)
        scores = Add(dots, mask)  p = Softmax(scores)  y = MatMul(p, v) }""",
        [q, k, v],
        [q, k, spoilt(v, np.inf)],
        [q, spoilt(k, np.nan), v],
        [f(1, 1, 3, 2), f(1, 1, 3, 2), f(1, 1, 3, 2)],
        one=np.array(1, np.float32),
        zero=np.array(0, np.float32),
        lowest=np.array(-np.inf, np.float32),
        scale=np.array(0.8, np.float32),
    )
    case(
        "attention_finite_band",
        """(float[1,2,200,2] q, float[1,1,200,2] k, float[1,1,200,2] v, int64[2] band) => (float[] y) {
        i = Range(first, count, step)  rows = Unsqueeze(i, ones)  distance = Sub(rows, i)
        near = Gather(band, first)  far = Gather(band, step)
        a = GreaterOrEqual(distance, near)  b = Less(distance, far)  seen = And(a, b)  mask = Where(seen, zero, low)
        kt = Transpose<perm=[0,1,3,2]>(k)  dots = MatMul(q, kt)  scores = Add(dots, mask)  p = Softmax(scores)
        y = MatMul(p, v) }""",
        [f(1, 2, 200, 2), k, v, i64([0, 20])],
        [np.round(2 * f(1, 2, 200, 2)), np.round(2 * k), v, i64([70, 199])],  # The first rows are masked whole.
        [np.sign(f(1, 2, 200, 2)), spoilt(k, 1e5), v, i64([0, 199])],  # One key outweighs the mask.
        first=i64(0),
        count=i64(200),
        step=i64(1),
        ones=i64([1]),
        zero=np.array(0, np.float32),
        low=np.array(-65504, np.float32),
    )


def concatenations() -> None:
    """Pieces that are computed in their places, one of which has another reader."""
    random = np.random.default_rng(1)
    x, wa, wb, wc, wd = (
        np.asarray(random.standard_normal(shape) / 2, np.float32)
        for shape in [(2, 3, 5, 6), (8, 3, 3, 3), (5, 3, 1, 1), (4, 13, 3, 3), (4, 8, 3, 3)]
    )
    case(
        "concatenation_in_place",
        """(float[n,3,h,6] x) => (float[] y) {
        a = Conv<pads=[1,1,1,1]>(x, wa)  r = Relu(a)  b = Conv(x, wb)  joined = Concat<axis=1>(r, b)
        c = Conv(joined, wc)  d = Conv(r, wd)  y = Add(c, d) }""",
        [x],
        wa=wa,
        wb=wb,
        wc=wc,
        wd=wd,
    )


def refused() -> None:
    header = '<domain: "local", opset_import: ["local": 1]>'
    (ROOT.parent / "refused").mkdir(exist_ok=True)
    for name, text in {
        "unsupported": """(float[2] x, string[1] words) => (float[] y) {
            a = local.Mystery(x)  b = local.Mystery(a)  c = ImageDecoder(b)  y = Cast<to=14>(c) }""",
        "unknown_attribute": "(float[2] x) => (float[] y) { y = com.microsoft.Gelu<novelty=1>(x) }",
        "future_function": """(float[2] x) => (float[] y) { y = local.F(x) }
            <domain: "local", opset_import: ["": 99]> F (x) => (y) { y = Neg(x) }""",
        "mixed_types": "(float[1,1,2,2] x, uint8[1,8,1,1] offsets) => (float[] y) { y = DeformConv(x, x, offsets) }",
        "float8_sum": "(float[2] x) => (float[] y) { a = Cast<to=17>(x)  b = Add(a, a)  y = Cast<to=1>(b) }",
        "after_variant": """(float[1,1,n,n] x, float[1,4] boxes, int64[1] items, float[1,1,1] w) => (float[] y, float[] z) {
            shape = Shape(x)  real = Cast<to=1>(shape)  twice = Mul(real, real)  whole = Cast<to=7>(twice)
            large = Resize(x, "", "", whole)  y = RoiAlign<mode="max">(large, boxes, items)
            z = RNN<hidden_size=1, activations=["Novel"]>(w, w, w) }""",
        "cycle": "(float[2] x) => (float[] y) { a = Add(x, y)  y = Neg(a) }",
        "undefined": "(float[2] x) => (float[] y) { y = Add(x, ghost) }",
        "misshapen": "(float[2,3] x) => (float[] y) { y = MatMul(x, x) }",
        "recursive": f"(float[2] x) => (float[] y) {{ y = local.F(x) }} {header} F (x) => (y) {{ y = local.F(x) }}",
    }.items():
        onnx.save(parse(text), ROOT.parent / "refused" / f"{name}.onnx")


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    for family in sizes, control, rewrites, decoders, microsoft, exported, long_masks, concatenations, refused:
        family()

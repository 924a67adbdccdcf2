"""The operators of ONNX Runtime's quantiser, and those with packed weights."""

import ml_dtypes
import numpy as np
from cases import Array, Given, Node, below, family, floats, integers, maybe, pick, random, right_values, scales
from numpy.typing import DTypeLike


def byte_type() -> DTypeLike:
    return pick(np.uint8, np.int8)


def quantisation(dtype: DTypeLike) -> list[Array]:
    """Return a scale, and a zero point near the middle of the type."""
    middle = 128 if dtype == np.uint8 else 0
    return [scales(), np.array(middle + random.randint(-20, 20)).astype(dtype)]


def quantised(dtype: DTypeLike, *shape: int) -> list[Given | Array]:
    return [Given(integers(dtype, *shape)), *quantisation(dtype)]


@family
def qlinear_activations() -> Node:
    t = byte_type()
    operator, attributes = pick(("QLinearSigmoid", {}), ("QLinearLeakyRelu", {"alpha": maybe(0.3)}))
    return Node(operator, [*quantised(t, 3, 9), scales(), maybe(quantisation(t)[1])], attributes)


@family
def qlinear_softmax() -> Node:
    t = byte_type()
    output = [np.array(pick(1 / 256, 1 / 255, 0.007), np.float32), np.array(np.iinfo(t).min, t)]
    return Node(
        "QLinearSoftmax", [*quantised(t, 2, 3, 4), *output], {"axis": pick(1, -1, 0, None), "opset": pick(11, 13)}
    )


@family
def qlinear_pairs() -> Node:
    t = byte_type()
    a, b, output = quantised(t, 2, 3, 4), quantised(t, 2, pick(1, 3), 4), quantisation(t)
    return pick(
        Node("QLinearMul", [*a, *b, *output]),
        Node("QLinearWhere", [below(2, 3, 4, dtype=bool), *a, *b, *output]),
        Node("QLinearConcat", [*output, *a, *b, a[0], *output], {"axis": pick(1, -2)}),
    )


@family
def qlinear_pooling() -> Node:
    t = byte_type()
    inputs, layout = [*quantised(t, 2, 5, 6, 4), *quantisation(t)], {"channels_last": pick(0, 1)}
    window = {
        "kernel_shape": [3, 2],
        "strides": maybe([2, 2]),
        "ceil_mode": pick(0, 1),
        **pick({"pads": [1, 0, 1, 1]}, {"auto_pad": "SAME_UPPER"}, {}),
    }
    window["count_include_pad"] = 0 if window["ceil_mode"] else pick(0, 1)
    return pick(
        Node("QLinearGlobalAveragePool", inputs, layout),
        Node("QLinearAveragePool", inputs, layout | window),
        Node(
            "NhwcMaxPool", inputs[:1], {"kernel_shape": [2, 3], "strides": maybe([2, 1]), "pads": maybe([1, 1, 0, 1])}
        ),
    )


def weight_bytes(dtype: DTypeLike, *shape: int) -> Array:
    """Return weights of 7 bits, with which no processor's products saturate."""
    return (below(128, *shape) + (64 if dtype == np.uint8 else -64)).astype(dtype)


@family
def qlinear_convolution() -> Node:
    t = byte_type()
    weights = [weight_bytes(np.int8, 6, 2, 2, 2), scales(*pick((), (6,))) / 8, np.array(0, np.int8)]
    inputs = [*quantised(t, 2, 4, 4, 4), *weights, *quantisation(t), maybe(below(900, 6, dtype=np.int32))]
    return Node("QLinearConv", inputs, {"channels_last": pick(0, 1), "group": 2, "pads": maybe([1, 0, 0, 1])})


@family
def qgemm() -> Node:
    t, flip_a, flip_b, columns = byte_type(), pick(0, 1), pick(0, 1), pick((), (5,))
    u = byte_type() if t == np.uint8 else np.int8
    weights = [
        weight_bytes(u, *((5, 7) if flip_b else (7, 5))),
        scales(*columns) / 4,
        np.full(columns, quantisation(u)[1]),
    ]
    bias = maybe(below(2000, *pick((5,), (3, 5), (3, 1), ()), dtype=np.int32))
    inputs = [*quantised(t, *((7, 3) if flip_a else (3, 7))), *weights, bias, *pick(quantisation(t), [])]
    return Node("QGemm", inputs, {"transA": flip_a, "transB": flip_b, "alpha": maybe(0.5)})


@family
def integer_product() -> Node:
    return Node("MatMulInteger16", [Given(integers(np.int16, 3, 4) * 100), integers(np.int16, 4, 2) - 99])


@family
def integer_arithmetic() -> Node:
    """ONNX Runtime has schemas for these, but no kernels."""
    t = byte_type()
    x, y = integers(t, 2, 3, 5), integers(t, 3, 1)
    scale, zero = quantisation(t)
    other_scale, other_zero = quantisation(t)
    axes, keeps = pick((1,), (-1, 0)), pick(True, False)
    reduced = {"axes": axes, "keepdims": int(keeps)}
    centred = x.astype(np.int32) - zero
    steps = np.rint((centred * scale).mean(axes, keepdims=keeps) / other_scale) + other_zero
    mean = steps.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).astype(t)
    total = x.sum(axes, np.uint32 if t == np.uint8 else np.int32, keepdims=keeps)
    return pick(
        Node("MulInteger", [Given(x), zero, y, other_zero], want=[centred * (y.astype(np.int32) - other_zero)]),
        Node("ReduceSumInteger", [Given(x)], reduced, want=[total]),
        Node("QLinearReduceMean", [Given(x), scale, zero, other_scale, other_zero], reduced, want=[mean]),
    )


@family
def quantised_attention() -> Node:
    t, columns, past = byte_type(), pick((), (24,)), pick(0, 2)
    scale, zero = quantisation(np.uint8)
    masks = [np.array([3 + past, 2]), np.array([3 + past, 3, 1, 0]), np.arange(3 + past) < [[9], [2]]]
    inputs = [Given(integers(np.uint8, 2, 3, 6), 2), weight_bytes(t, 6, 24), floats(24), scale, scales(*columns) / 2]
    optional = [maybe(Given(pick(*masks).astype(np.int32))), zero, np.full(columns, quantisation(t)[1])]
    attributes = {"num_heads": 2, "unidirectional": pick(0, 1), "do_rotary": maybe(0), "scale": maybe(0.3)}
    return Node("QAttention", [*inputs, *optional, floats(2, 2, 2, past, 4) if past else None], attributes, 2)


@family
def quantised_embedding() -> Node:
    t, segments = byte_type(), pick(True, False)
    tables = [
        integers(t, 9, 8),
        integers(t, 5, 8),
        integers(t, 2, 8) if segments else None,
        integers(t, 8),
        integers(t, 8),
    ]
    ids = [Given(below(9, 2, 3, dtype=np.int32), 2), Given(below(2, 2, 3, dtype=np.int32), 2) if segments else None]
    mask = maybe(np.array([[1, 1, 0], [1, 1, 1]], np.int32))
    parameters = [None if table is None else quantisation(t)[part] for part in range(2) for table in tables]
    return Node("QEmbedLayerNormalization", [*ids, *tables, mask, *parameters], {"epsilon": maybe(1e-3)}, 2)


@family
def quantised_lstm() -> Node:
    t, direction = byte_type(), pick("forward", "reverse", "bidirectional")
    d = 2 if direction == "bidirectional" else 1
    grid = pick((d,), (d, 16))
    zeros = np.full(grid, 128 if t == np.uint8 else 0, t)
    states = [maybe(floats(d, 2, 4)), maybe(floats(d, 2, 4)), maybe(floats(d, 12))]
    inputs = [
        Given(floats(3, 2, 5)),
        weight_bytes(t, d, 5, 16),
        weight_bytes(t, d, 4, 16),
        maybe(floats(d, 32)),
        None,
        *states,
    ]
    parameters = [scales(*grid) / 2, zeros, scales(*grid) / 2, zeros]
    return Node("DynamicQuantizeLSTM", [*inputs, *parameters], {"hidden_size": 4, "direction": direction}, 3)


@family
def gather_block_quantised() -> Node:
    bits, real = pick(2, 4, 8), pick(np.float32, np.float16)
    ids = Given(below(6, 2, 3, dtype=pick(np.int32, np.int64)) - 2)
    if pick(True, False):
        inputs = [
            integers(np.uint8, 4, 6 * bits),
            ids,
            scales(4, 3).astype(real),
            maybe(integers(np.uint8, 4, -(-3 * bits // 8))),
        ]
        return Node(
            "GatherBlockQuantized",
            inputs,
            {"bits": bits, "block_size": 16},
            tolerance=1e-4 if real == np.float32 else 4e-3,
        )
    t, axis = pick(ml_dtypes.int4, ml_dtypes.uint4), pick(0, 1, -1)
    shape, grid = [5, 4, 5], [5, 4, 5]
    shape[axis], grid[axis] = 21, 2
    inputs = [integers(t, *shape), ids, scales(*grid), maybe(integers(t, *grid))]
    return Node(
        "GatherBlockQuantized", inputs, {"block_size": 16, "quantize_axis": axis, "gather_axis": pick(0, 1, -1)}
    )


@family
def matmul_bnb4() -> Node:
    n, k = pick((5, 32), (3, 21))
    attributes = {"K": k, "N": n, "block_size": 16, "quant_type": pick(0, 1), "training_mode": maybe(0)}
    return Node(
        "MatMulBnb4",
        [Given(floats(2, 3, k)), integers(np.uint8, (n * k + 1) // 2), floats(-(-n * k // 16))],
        attributes,
    )


@family
def matmul_nbits() -> Node:
    bits, k = pick(2, 4, 4, 8), pick(48, 48, 40)
    zeros = pick(None, integers(np.uint8, 5, -(-3 * bits // 8)), floats(5, 3) + 2)
    groups = (
        pick(None, below(3, k, dtype=np.int32), random.permutation(k).astype(np.int32) // 16)
        if bits == 4 and k == 48
        else None
    )
    if groups is not None and zeros is not None and zeros.dtype == np.uint8:
        zeros = None  # ONNX Runtime's processor kernel drops them; corners.py has this case.
    inputs = [Given(floats(2, k)), integers(np.uint8, 5, 3, 2 * bits), scales(5, 3), zeros, groups, maybe(floats(5))]
    return Node(
        "MatMulNBits",
        inputs,
        {"K": k, "N": 5, "bits": bits, "block_size": 16, "weight_prepacked": maybe(0), "accuracy_level": maybe(1)},
    )


@family
def two_bits_by_bytes() -> Node:
    """The activations are whole numbers up to 127 in each block, so that rounding them to int8 changes nothing."""
    x = below(127, pick(1, 5), 64, dtype=np.float32)
    x[:, ::16] = -127
    inputs = [Given(x), integers(np.uint8, 5, 2, 8), scales(5, 2), maybe(integers(np.uint8, 5, 1))]
    return Node("MatMulNBits", inputs, {"K": 64, "N": 5, "bits": 2, "block_size": 32, "accuracy_level": 4})


def routing() -> tuple[list[Given], dict[str, object], int]:
    """Return a mixture's tokens and router, its attributes, and how many times wider its first layer is."""
    tokens, activation = pick(1, 3, 21), pick("relu", "gelu", "silu", "identity", "swiglu", "swiglu")
    attributes: dict[str, object] = {
        "k": pick(1, 2),
        "activation_type": activation,
        "normalize_routing_weights": pick(0, 1),
    }
    if activation == "swiglu":
        attributes |= {
            "swiglu_fusion": 1,
            "activation_alpha": maybe(1.7),
            "activation_beta": maybe(1.0),
            "swiglu_limit": maybe(1.0),
        }
    return [Given(floats(tokens, 32)), Given(floats(tokens, 3))], attributes, 2 if activation == "swiglu" else 1


@family
def experts() -> Node:
    inputs, attributes, wider = routing()
    layers = [floats(3, 4 * wider, 32) / 4, maybe(floats(3, 4 * wider)), floats(3, 32, 4), maybe(floats(3, 32))]
    return Node("MoE", [*inputs, *layers], attributes)


def gated_experts(is_concatenated: bool) -> Node:
    """ONNX Runtime's processor kernel has SwiGLU only with interleaved rows, so it is given the weights that way."""
    inputs = [Given(floats(21, 32)), Given(floats(21, 3))]
    gate, linear = ([floats(3, 4, 32) / 4, floats(3, 4)] for _ in range(2))
    down = [floats(3, 32, 4), floats(3, 32)]
    pairs = list(zip(gate, linear, strict=True))
    interleaved = [np.stack(pair, 2).reshape(3, 8, *pair[0].shape[2:]) for pair in pairs]
    attributes: dict[str, object] = {"k": 2, "activation_type": "swiglu"}
    attributes |= pick({"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 1.0}, {})
    want = right_values(Node("MoE", [*inputs, *interleaved, *down], attributes | {"swiglu_fusion": 1}))
    if is_concatenated:
        up = [np.concatenate(pair, 1) for pair in pairs]
        return Node("MoE", [*inputs, *up, *down], attributes | {"swiglu_fusion": 2}, want=want)
    return Node("MoE", [*inputs, *gate, *down, *linear], attributes, want=want)


@family
def experts_concatenated() -> Node:
    return gated_experts(is_concatenated=True)


@family
def experts_of_three_layers() -> Node:
    return gated_experts(is_concatenated=False)


@family
def quantised_experts() -> Node:
    inputs, attributes, wider = routing()
    bits, blocks = pick(2, 4, 8), pick((), (2,))
    layers, zeros = [], []
    for rows in 32 * wider, 32:
        layers += [
            integers(np.uint8, 3, rows, 4 * bits),
            scales(3, rows, *blocks) * 16 / 2**bits,
            maybe(floats(3, rows)),
        ]
        zeros.append(integers(np.uint8, 3, rows, -(-2 * bits // 8)) if blocks and bits > 2 and pick(0, 1) else None)
    shares = maybe(Given(abs(floats(*inputs[1].array.shape))))
    attributes |= {"expert_weight_bits": bits, "block_size": 16 if blocks else None, "quant_type": maybe("int")}
    return Node("QMoE", [*inputs, *layers, None, None, None, *zeros, None, shares], attributes, tolerance=1e-3)

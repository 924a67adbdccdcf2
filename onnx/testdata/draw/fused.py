"""The operators of ONNX Runtime's optimisers and of converters. Those that it runs only on a GPU are written out."""

import numpy as np
from cases import Array, Given, Node, below, family, floats, maybe, pick, random, standard

TO_FIRST, TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def silu(x: Array) -> Array:
    return x * standard("Sigmoid", x)


@family
def fused_convolution() -> Node:
    activation, parameters = pick(
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.0]),
        ("HardSigmoid", [0.3, 0.4]),
        (None, None),
    )
    inputs = [Given(floats(2, 4, 4, 3)), floats(6, 2, 3, 3), maybe(floats(6)), maybe(floats(2, 6, 4, 3))]
    return Node(
        "FusedConv", inputs, {"activation": activation, "activation_params": parameters, "group": 2, "pads": [1] * 4}
    )


@family
def channels_last_convolution() -> Node:
    x, w, b, z = floats(2, 5, 4, 3), floats(6, 3, 2, 3), maybe(floats(6)), floats(2, 2, 2, 6)
    y = standard("Conv", x.transpose(TO_FIRST), w, b, strides=[2, 1]).transpose(TO_LAST)
    return pick(
        Node("NhwcConv", [Given(x), w.transpose(TO_LAST), b], {"strides": [2, 1]}, want=[y]),
        Node(
            "NhwcFusedConv", [Given(x), w, b, z], {"strides": [2, 1], "activation": "Relu"}, want=[np.maximum(y + z, 0)]
        ),
    )


@family
def fused_gemm() -> Node:
    activation, names = pick(
        *[(name, []) for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")],
        *[(name, ["alpha"]) for name in ("LeakyRelu", "Elu", "ThresholdedRelu")],
        *[(name, ["alpha", "beta"]) for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")],
        ("Selu", ["alpha", "gamma"]),
    )
    attributes = {"activation": activation, "transB": 1, "alpha": 0.5, "beta": 2.0}
    attributes |= {f"activation_{name}": random.uniform(0.2, 2) for name in names}
    return Node("FusedGemm", [Given(floats(3, 4)), floats(5, 4), maybe(floats(5))], attributes)


@family
def fused_matmul() -> Node:
    flags = {name: pick(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    return Node("FusedMatMul", [Given(floats(3, 3, 3, 3)), floats(3, 3, 3, 3)], {"alpha": 0.5, **flags})


@family
def matmul_variants() -> Node:
    a, b, vector = floats(2, 4, 3), floats(4, 5), floats(4)
    attributes = {"transA": 1, "alpha": 0.5}
    y = a.swapaxes(1, 2) @ b / 2
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.3}
    return pick(
        Node("TransposeMatMul", [Given(a), b], attributes),
        Node("FusedMatMulActivation", [Given(a), b], attributes | leaky, want=[np.where(y < 0, 0.3 * y, y)]),
        # ONNX Runtime gives another result where a transposed matrix meets a vector.
        Node("FusedMatMul", [Given(a), vector], attributes, want=[a.swapaxes(1, 2) @ vector / 2]),
    )


@family
def embeddings() -> Node:
    table, ids, angles = floats(5, 3), below(5, 2, 3), floats(2, 3, 4) * 9
    q, turned_q, k, turned_k = (floats(2, heads, 3, 4).astype(np.float16) for heads in (2, 2, 1, 1))
    cos, sin = (wave(angles).astype(np.float16)[:, None] for wave in (np.cos, np.sin))
    rotated = [q * cos + turned_q * sin, k * cos + turned_k * sin]
    states = [Given(x) for x in (angles, q, turned_q, k, turned_k)]
    return pick(
        Node("TorchEmbedding", [table, Given(ids), np.array(1)], want=[table[ids]]),
        Node("GemmaRotaryEmbedding", states, outputs=2, want=rotated, tolerance=4e-3),
    )


@family
def group_norm() -> Node:
    x, skip, bias, gamma, beta = (
        floats(2, 6, 3, 2),
        floats(2, 6, *pick((1, 1), (3, 2))),
        floats(6),
        floats(6),
        floats(6),
    )
    has_skip, activation, is_last = pick(0, 1), pick(0, 1), pick(0, 1)
    total = x + skip + bias[:, None, None] if has_skip else x
    y = standard("GroupNormalization", total, gamma, beta, num_groups=3, epsilon=1e-3)
    x, skip, total, y = (a.transpose(TO_LAST) if is_last else a for a in (x, skip, total, silu(y) if activation else y))
    attributes = {"groups": 3, "epsilon": 1e-3, "activation": activation, "channels_last": is_last}
    if has_skip:
        return Node(
            "SkipGroupNorm", [Given(x), gamma, beta, pick(skip, skip.squeeze()), bias], attributes, 2, want=[y, total]
        )
    return Node("GroupNorm", [Given(x), gamma, beta], attributes, want=[y])


@family
def biased() -> Node:
    x, bias, other, w = floats(2, 3, 8), floats(8), floats(2, 3, 8), floats(8, 8)
    inner = pick(0, 1)
    mask = other[:, :1] if inner else other[:1]
    return pick(
        Node("BiasAdd", [Given(x), bias, other], want=[x + bias + other]),
        Node("BiasSplitGelu", [Given(x), bias], want=[(x + bias)[..., :4] * standard("Gelu", (x + bias)[..., 4:])]),
        Node("GemmFastGelu", [Given(x), w, bias], want=[standard("Gelu", x @ w + bias, approximate="tanh")]),
        Node(
            "BiasSoftmax",
            [Given(x), mask],
            {"axis": 2, "is_inner_broadcast": inner},
            want=[standard("Softmax", x + mask)],
        ),
    )


@family
def gates() -> Node:
    x = Given(floats(2, 3, 8))
    return pick(
        Node("EngramGate", [Given(floats(2, 3, 2, 8)), floats(2, 3, 2, 8), x, floats(2, 8), floats(2, 8)]),
        Node("GatedAdd", [x, floats(2, 3, 8), floats(2, 3, 1)]),
        Node("GatedRMSNorm", [x, floats(4), floats(2, 3, 8)], {"epsilon": maybe(0.1)}),
        Node("LinearAttentionGate", [x, floats(8), floats(8), floats(2, 3, 8)], outputs=2),
    )


@family
def rearranging() -> Node:
    x = Given(floats(3, 5, 4))
    return pick(
        Node("ExpandDims", [x, np.array(pick(0, 2, -1), np.int32)]),
        Node("GatherND", [x, below(3, 4, 2, dtype=np.int32)]),
        Node("Pad", [x, np.array([[0, 1, 2, 0, -1, 1]]), floats(1)], {"mode": pick("constant", "edge", "reflect")}),
        Node("Trilu", [x, maybe(np.array(1))], {"upper": pick(0, 1)}),
        Node("UnfoldTensor", [x], {"size": 2, "step": maybe(2), "dim": pick(None, 0, 1)}),
        Node("Range", [np.array(2), np.array(9), maybe(np.array(3))]),
        Node("Unique", [Given(below(4, 9, dtype=np.float32))], outputs=3),
    )


@family
def converters() -> Node:
    boxes = random.uniform(-0.2, 1.2, (3, 4)).astype(np.float32)
    crops = [
        Given(floats(2, 2, 5, 4)),
        Given(boxes),
        Given(below(2, 3, dtype=np.int32)),
        np.array([pick(1, 3), 4], np.int32),
    ]
    return pick(
        Node("CDist", [Given(floats(3, 5)), floats(4, 5)], {"metric": pick("euclidean", "sqeuclidean")}),
        Node("Inverse", [Given(floats(2, 4, 4) + np.eye(4, dtype=np.float32)[::-1] * 4)]),
        Node("CropAndResize", crops, {"mode": pick("bilinear", "nearest"), "extrapolation_value": 7.0}),
        Node(
            "ConvTransposeWithDynamicPads",
            [Given(floats(1, 2, 3, 3)), floats(2, 3, 3, 3), below(2, 4), floats(3)],
            {"strides": [2, 1]},
        ),
    )


@family
def relative_position_bias() -> Node:
    table, both_ways = floats(2, 16), pick(0, 1)
    ahead = np.arange(24) - np.arange(24)[:, None]
    # These are the buckets that T5Attention of Hugging Face's transformers gives to the distances from 0 up.
    one_side = np.array([0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6] + [7] * 12)
    behind = np.array([*range(9), 9, 10, 11, 12, 13, 14] + [15] * 9)
    buckets = one_side[abs(ahead)] + 8 * (ahead > 0) if both_ways else behind[np.maximum(-ahead, 0)]
    inputs = [table.reshape(16, 2), np.array([24]), np.array([24])]
    return Node(
        "RelativePositionBias",
        inputs,
        {"max_distance": 16, "is_bidirectional": both_ways},
        want=[table[None][:, :, buckets]],
    )


@family
def dropped_from_onnx() -> Node:
    x, pair = Given(floats(2, 3, 5, 6)), {"alpha": 0.7, "beta": 1.5}
    operator, extra, attributes = pick(
        *[(name, [], pair) for name in ("Affine", "ScaledTanh", "ParametricSoftplus")],
        ("Scale", [], {"scale": 0.3}),
        ("ImageScaler", [], {"scale": 0.3, "bias": [1.0, -2.0, 3.0]}),
        ("Crop", [], {"border": [2, 1, 1, 0], "scale": maybe([2, 3])}),
        ("DynamicSlice", [np.array([1, -4]), np.array([9, -1]), np.array([0, 3])], {}),
    )
    return Node(operator, [x, *extra], attributes, domain="", opset=8)


@family
def opset_6() -> Node:
    x, y, slopes = floats(2, 3, 4, 3), floats(3, 4), floats(3)
    return pick(
        Node("Sub", [Given(x), y], {"broadcast": 1, "axis": 1}, domain="", opset=6, want=[x - y[..., None]]),
        Node("Less", [Given(x), y.T], {"broadcast": 1}, domain="", opset=6, want=[x < y.T]),
        Node("PRelu", [Given(x), slopes], domain="", opset=6, want=[np.where(x < 0, x * slopes[:, None, None], x)]),
    )


@family
def pool_too_short() -> Node:
    attributes = {"kernel_shape": [5], "strides": [2], "ceil_mode": pick(0, 1)}
    return Node(
        pick("MaxPool", "AveragePool", "LpPool"), [Given(floats(1, 2, pick(3, 4, 5)), 3)], attributes, domain=""
    )


@family
def opset_28() -> Node:
    x, y = floats(2, 3, 4, 6), floats(2, 3, 4, 6)
    blocks = x.reshape(2, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(2, 12, 2, 3)
    a, b = np.array([-7, 7, -7, 100], np.int8), np.array([1, 9, -1, 2], np.int8)
    ends = [Given(np.array(n, np.float16), 0) for n in (1000, 1010, 0.75)]
    return pick(
        Node("SwiGLU", [Given(x), y], {"alpha": 2.0}, domain="", opset=28, want=[silu(2 * x) / 2 * y]),
        Node("SpaceToDepth", [Given(x)], {"blocksize": 2, "mode": "CRD"}, domain="", opset=28, want=[blocks]),
        Node("Mod", [Given(x), y], domain="", opset=28, want=[np.mod(x, y)]),
        Node("BitShift", [Given(a), b], {"direction": "RIGHT"}, domain="", opset=28, want=[a >> b]),
        Node("Range", ends, domain="", opset=28, want=[np.arange(1000, 1010, 0.75).astype(np.float16)]),
    )


@family
def columns_to_image() -> Node:
    """The window slides along several axes of the input at once."""
    return Node("Col2Im", [Given(floats(1, 5, 5), 0), np.array([5, 5]), np.array([1, 5])], domain="")

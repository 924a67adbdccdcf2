"""Attention, and the layers that stand in for it."""

from typing import Any

import ml_dtypes
import numpy as np
from cases import MICROSOFT, Array, Given, Node, below, family, floats, integers, maybe, pick, right_values, scales


@family
def attention_masks() -> Node:
    ends_and_starts = np.array([4, 3, 1, 0])
    mask = pick(
        ends_and_starts,
        ends_and_starts[:2],
        below(2, 2, 4) | np.eye(2, 4, dtype=int),
        below(2, 2, 4, 4) | np.eye(4, dtype=int),
    )
    inputs = [Given(floats(2, 4, 6)), floats(6, 24), floats(24), Given(mask.astype(np.int32))]
    return Node("Attention", inputs, {"num_heads": 2, "do_rotary": maybe(0), "past_present_share_buffer": maybe(0)})


@family
def attention_scores() -> Node:
    inputs = [
        Given(floats(2, 3, 8)),
        floats(2, 3, 8),
        floats(2, 3, 8),
        None,
        maybe(np.array([5, 2], np.int32)),
        maybe(floats(1, 2, 3, 5)),
    ]
    return Node(
        "MultiHeadAttention",
        [*inputs, floats(2, 2, 2, 4), floats(2, 2, 2, 4)],
        {"num_heads": 2, "scale": maybe(0.3)},
        4,
    )


@family
def multimodal_rotation() -> Node:
    x, partial = pick(floats(2, 3, 24), floats(2, 2, 3, 12)), pick(0, 1)
    attributes = {
        "mrope_section": [2, 1, 1] if partial else [3, 2, 1],
        "mrope_layout": pick(0, 1),
        "interleaved": pick(0, 1),
        "scale": maybe(0.5),
    }
    attributes |= {"rotary_embedding_dim": 8 if partial else None, "num_heads": 2}
    pairs = 4 if partial else 6
    return Node("MRotaryEmbedding", [Given(x), below(7, 3, 2, 3), floats(7, pairs), floats(7, pairs)], attributes)


@family
def linear_attention() -> Node:
    rule, length = pick("linear", "gated", "delta", "gated_delta"), pick(1, 4)
    queries, keys, states = pick((2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4))
    tokens = [Given(floats(2, length, width) / 2, 2) for width in (queries * 4, keys * 4, states * 3)]
    decay = -abs(floats(2, length, states * pick(1, 4))) if "gated" in rule else None
    rate = abs(floats(2, length, pick(1, states))) / 2 if "delta" in rule else None
    attributes = {"q_num_heads": queries, "kv_num_heads": states, "update_rule": rule, "scale": maybe(0.4)}
    return Node("LinearAttention", [*tokens, maybe(floats(2, states, 4, 3)), decay, rate], attributes, 2)


@family
def causal_convolution() -> Node:
    length, dilation, is_last = pick(1, 5), pick(1, 2), pick(0, 1)
    x, state = (floats(2, n, 2, 3) if is_last else floats(2, 6, n) for n in (length, 2 * dilation))
    attributes = {"activation": pick("none", "silu", None), "dilation": dilation, "channels_last": is_last}
    return Node(
        "CausalConvWithState", [Given(x, 3), floats(6, 1, 3), maybe(floats(6)), maybe(state)], attributes, 2, MICROSOFT
    )


def group_query_inputs(capacity: int, past: list[int], length: int) -> tuple[list[Any], dict[str, Any]]:
    """Return all 16 inputs of a GroupQueryAttention, and its attributes."""
    total = max(past) + length
    new = [Given(floats(len(past), length, width), 2) for width in (64, 32, 32)]
    cache = [Given(floats(len(past), 2, capacity, 16), 3) for _ in range(2)]
    lengths = [Given(np.array(past, np.int32) + length - 1), np.array(total, np.int32)]
    rotates = pick(0, 1)
    angles = [floats(total, 8), floats(total, 8)] if rotates else [None, None]
    bias = maybe(floats(pick(1, len(past)), pick(1, 4), length, total))
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": rotates, "softcap": maybe(2.0)}
    attributes |= {"causal": maybe(1), "sliding_window_cache": maybe(0), "k_quant_type": maybe("NONE")}
    return [*new, *cache, *lengths, *angles, None, bias, maybe(floats(4)), *[None] * 4], attributes


def with_tails(node: Node, held: list[int], tails: list[Array]) -> Node:
    """Give a node its right values, with the tails after each item's held tokens: ONNX Runtime leaves anything."""
    node.want = right_values(node)
    for side in 1, 2:
        for item, count in enumerate(held):
            node.want[side][item, :, count:] = tails[side - 1][item, :, count:]
    return node


@family
def group_query() -> Node:
    past, length = pick(([0], 3), ([2], 3), ([4, 2], 1))
    inputs, attributes = group_query_inputs(max(past) + length + pick(0, 2), past, length)
    attributes |= pick({"local_window_size": 2}, {"causal": 0}, {"smooth_softmax": 1}, {})
    attributes["qk_output"] = shows = pick(0, 0, 1, 2)
    node = Node("GroupQueryAttention", inputs, attributes, 4 if shows else 3)
    return with_tails(node, [n + length for n in past], [cache.array for cache in inputs[3:5]])


@family
def group_query_sliding() -> Node:
    past, length, held = pick(([2], 1, [3]), ([5], 1, [3]), ([6], 2, [5]), ([9], 6, [3]), ([9, 4], 1, [4, 5]))
    inputs, attributes = group_query_inputs(5, past, length)
    node = Node("GroupQueryAttention", inputs, attributes | {"local_window_size": 3, "sliding_window_cache": 1}, 3)
    return with_tails(node, held, [np.zeros_like(inputs[3].array)] * 2)


@family
def group_query_quantised() -> Node:
    bits, kind = pick(8, 4), pick("PER_TENSOR", "PER_CHANNEL")
    inputs, attributes = group_query_inputs(2, [2], pick(1, 3))
    inputs[3:5] = [Given(integers(np.int8 if bits == 8 else np.uint8, 1, 2, 2, 2 * bits), 3) for _ in range(2)]
    inputs[12:14] = [scales(*((1,) if kind == "PER_TENSOR" else (1, 2, 1, 16))) * 2 ** (8 - bits) for _ in range(2)]
    attributes |= {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    return Node("GroupQueryAttention", inputs, attributes, 3)


@family
def group_query_float8() -> Node:
    """ONNX Runtime's processor kernel lacks this cache, so it is given the numbers that the codes stand for."""
    length, kind = pick(1, 3), pick("PER_TENSOR", "PER_CHANNEL")
    inputs, attributes = group_query_inputs(2, [2], length)
    inputs[7:9] = None, None  # The keys are rounded here, so they must not be rotated afterwards.
    attributes["do_rotary"] = 0
    decoded, presents = list(inputs), []
    largest = float(ml_dtypes.finfo(ml_dtypes.float8_e4m3fn).max)
    for side in range(2):
        scale = scales(*((1,) if kind == "PER_TENSOR" else (1, 2, 1, 16))) / 4
        new = inputs[1 + side].array.reshape(1, length, 2, 16).swapaxes(1, 2)
        steps = np.concatenate([inputs[3 + side].array, new], 2) / scale
        codes = steps.clip(-largest, largest).astype(ml_dtypes.float8_e4m3fn)
        numbers = codes.astype(np.float32) * scale
        decoded[1 + side] = numbers[:, :, 2:].swapaxes(1, 2).reshape(1, length, 32)
        decoded[3 + side] = numbers[:, :, :2]
        inputs[3 + side] = Given(codes[:, :, :2], 3)
        inputs[12 + side] = scale
        presents.append(codes)
    y = right_values(Node("GroupQueryAttention", decoded, attributes, 3))[0]
    attributes |= {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": 8}
    return Node("GroupQueryAttention", inputs, attributes, 3, want=[y, *presents])


@family
def group_query_normalised() -> Node:
    """ONNX Runtime's processor kernel lacks the normalisation, so it is given queries and keys that have had it."""
    inputs, attributes = group_query_inputs(2, [2], 3)
    weights, before = [floats(16), floats(16)], list(inputs)
    for slot, weight in enumerate(weights):
        heads = inputs[slot].array.reshape(1, 3, -1, 16)
        normalised = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 0.01) * weight
        before[slot] = Given(normalised.reshape(1, 3, -1))
    want = right_values(Node("GroupQueryAttention", before, attributes, 3))
    return Node("GroupQueryAttention", [*inputs[:14], *weights], attributes | {"qk_norm_epsilon": 0.01}, 3, want=want)


@family
def group_query_half_sinks() -> Node:
    """In float16, with heads of 64, a GPU uses its tensor cores."""
    length = pick(5, 9)
    new = [Given(floats(1, length, width).astype(np.float16), 2) for width in (128, 64, 64)]
    cache = [Given(floats(1, 1, 3, 64).astype(np.float16), 3) for _ in range(2)]
    lengths = [Given(np.array([length + 2], np.int32)), np.array(length + 3, np.int32)]
    inputs = [*new, *cache, *lengths, *[None] * 4, floats(2).astype(np.float16)]
    attributes = {"num_heads": 2, "kv_num_heads": 1, "local_window_size": maybe(4)}
    return Node("GroupQueryAttention", inputs, attributes, 3, tolerance=4e-3)

"""Attention, and the layers that stand in for it."""

import numpy as np
from cases import MICROSOFT, Given, Node, below, family, floats, maybe, pick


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

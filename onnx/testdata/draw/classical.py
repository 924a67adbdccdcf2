"""The operators of ai.onnx.ml."""

from typing import Any

import numpy as np
from cases import ML, Array, Given, Node, below, family, floats, maybe, pick, random
from numpy.typing import DTypeLike
from onnx.numpy_helper import from_array

TRANSFORMS = "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"
MODES = "LEQ", "LT", "GTE", "GT", "EQ", "NEQ"


def reals(count: int) -> list[float]:
    return list(map(float, floats(count)))


def samples(*types: DTypeLike, missing: bool = False) -> Array:
    """Return rows of four features. They are halves, so that they often equal a threshold."""
    x = (below(9, 11, 4) / 2 - 2).astype(pick(np.float32, *types))
    if missing and x.dtype.kind == "f":
        x[below(6, *x.shape) == 0] = np.nan
    return x


def node(operator: str, x: Array, attributes: dict[str, Any], outputs: int = 1) -> Node:
    return Node(operator, [Given(x)], attributes, outputs, ML)


@family
def preprocessing() -> Node:
    x, width = samples(np.int64), pick(1, 4)
    return pick(
        node("Scaler", x, {"offset": reals(width), "scale": reals(width)}),
        node("Normalizer", pick(x, x[0], x * 0), {"norm": pick("MAX", "L1", "L2")}),
        node("Binarizer", samples(), {"threshold": maybe(0.5)}),
        node(
            "Imputer",
            samples(missing=True),
            {"imputed_value_floats": reals(width), "replaced_value_float": pick(np.nan, 0.5)},
        ),
        node("Imputer", below(3, 5, 4), {"imputed_value_int64s": [7, 8, 9, 10][:width], "replaced_value_int64": 1}),
        node("OneHotEncoder", x, {"cats_int64s": [1, -1, 0]}),
        Node("ArrayFeatureExtractor", [Given(pick(x, x[0])), below(4, *pick((3,), (2, 2)))], domain=ML),
        Node("FeatureVectorizer", [Given(x), x[:, :2], x], {"inputdimensions": [4, 3, 2]}, domain=ML),
    )


@family
def label_encoder() -> Node:
    count = pick(1, 2, 7)
    keys = [int(key) for key in random.permutation(9)[:count] - 4]
    values = pick(
        {"values_int64s": list(range(count)), "default_int64": maybe(9)},
        {"values_floats": reals(count), "default_float": maybe(2.5)},
    )
    if pick(True, False):
        return node("LabelEncoder", below(9, 5, 4) - 4, {"keys_int64s": keys, **values})
    return node(
        "LabelEncoder", samples(missing=True), {"keys_floats": [key / 2 for key in keys[1:]] + [np.nan], **values}
    )


@family
def linear_models() -> Node:
    count, x = pick(1, 2, 3), samples(np.int64)
    attributes = {"coefficients": reals(4 * count), "intercepts": reals(count), "post_transform": pick(*TRANSFORMS)}
    return pick(
        node("LinearRegressor", samples(), {**attributes, "targets": count}),
        node("LinearClassifier", x, {**attributes, "classlabels_ints": [5, 3, 8][: max(count, 2)]}, 2),
    )


def kernel(vectors: int) -> dict[str, Any]:
    kind = pick("LINEAR", "POLY", "RBF", "SIGMOID")
    return {"kernel_type": kind, "kernel_params": [0.2, 0.5, pick(2.0, 3.0)], "support_vectors": reals(4 * vectors)}


@family
def svm_regressor() -> Node:
    machine = pick(
        {**kernel(5), "n_supports": 5, "coefficients": reals(5)}, {"kernel_params": [0.0] * 3, "coefficients": reals(4)}
    )
    return node("SVMRegressor", samples(), {**machine, "rho": reals(1), "one_class": pick(0, 0, 1)})


@family
def svm_classifier() -> Node:
    classes = pick(2, 3, 4)
    counts, pairs = [2, 1, 3, 2][:classes], classes * (classes - 1) // 2
    machine = {
        **kernel(sum(counts)),
        "vectors_per_class": counts,
        "coefficients": reals(sum(counts) * (classes - 1)),
        "rho": reals(pairs),
    }
    linear = {"kernel_params": [0.0] * 3, "coefficients": reals(4 * classes), "rho": reals(1)}
    calibrated = {**machine, "prob_a": reals(pairs), "prob_b": reals(pairs)}
    attributes = {"classlabels_ints": [5, 3, 8, 1][:classes], "post_transform": pick("NONE", *TRANSFORMS)}
    return node("SVMClassifier", samples(np.int64), attributes | pick(machine, linear, calibrated, calibrated), 2)


def listed_trees(prefix: str, targets: list[list[int]], weights: Array) -> dict[str, Any]:
    """Return the attributes of trees whose leaves score the given targets. One of them may be a long chain."""
    nodes: list[tuple[Any, ...]] = []
    leaves: list[tuple[Any, ...]] = []
    modes = pick(MODES[:1], MODES)
    for tree, scored in enumerate(targets):
        tests = pick(0, 2, 5, 5, 40)
        for i in range(2 * tests + 1):
            children = (2 * i + 1, 2 * i + 2) if tests < 40 else (tests + 1 + i, i + 1)
            mode = "LEAF" if i >= tests else "BRANCH_" + (pick(*modes) if tests < 40 else "EQ")
            nodes.append(
                (
                    tree,
                    i,
                    mode,
                    random.randint(4),
                    random.randint(9) / 2 - 2,
                    *(children if i < tests else (0, 0)),
                    pick(0, 0, 0, 1),
                )
            )
            leaves += [(tree, i, target, float(random.choice(weights))) for target in scored if i >= tests]
    names = (
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
        "missing_value_tracks_true",
    )
    attributes = {f"nodes_{name}": column for name, column in zip(names, zip(*nodes, strict=True), strict=True)}
    leaf_names = "treeids", "nodeids", "ids", "weights"
    return attributes | {
        f"{prefix}_{name}": column for name, column in zip(leaf_names, zip(*leaves, strict=True), strict=True)
    }


def scored_targets(count: int) -> list[list[int]]:
    """Return what each tree scores: everything, one target each in turn, or only some."""
    return pick(
        [list(range(count))] * 3, [[tree % count] for tree in range(pick(5, 19))], [[0, count - 1][:count], [0]]
    )


@family
def tree_regressor() -> Node:
    count = pick(1, 3)
    targets = scored_targets(count)
    base = maybe(reals(count)) if len(targets) > 2 else None
    attributes = {"n_targets": count, "aggregate_function": pick("SUM", "AVERAGE", "MIN", "MAX"), "base_values": base}
    trees = listed_trees("target", targets, floats(50))
    return node(
        "TreeEnsembleRegressor", samples(missing=True), attributes | trees | {"post_transform": pick(*TRANSFORMS)}
    )


@family
def tree_classifier() -> Node:
    count = pick(3, 4)
    attributes = {
        "classlabels_int64s": [5, 3, 8, 1][:count],
        "base_values": maybe(reals(count)),
        "post_transform": pick(*TRANSFORMS),
    }
    return node(
        "TreeEnsembleClassifier",
        samples(np.int64, missing=True),
        attributes | listed_trees("class", scored_targets(count), floats(50)),
        2,
    )


@family
def two_class_trees() -> Node:
    transform, scored = pick(*TRANSFORMS), pick(0, 0, 1)
    trees = listed_trees("class", [[scored]] * 3, pick(floats(50), abs(floats(50)) / 5))
    if transform == "LOGISTIC":  # ONNX Runtime would take weights that are all positive for probabilities.
        trees["class_weights"] = (-0.5, *trees["class_weights"][1:])
    attributes = {
        "classlabels_int64s": [5, 3],
        "base_values": None if scored else maybe(reals(1)),
        "post_transform": transform,
    }
    return node("TreeEnsembleClassifier", samples(missing=True), attributes | trees, 2)


@family
def tree_ensemble() -> Node:
    """Two trees of three tests each."""
    modes = below(7, 6, dtype=np.uint8)
    members = [x for mode in modes if mode == 6 for x in (-1, 0, 2, np.nan)]
    is_leaf = [0, 1, 1] * 2
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 3],
        "nodes_modes": from_array(modes),
        "nodes_featureids": below(4, 6).tolist(),
        "nodes_splits": from_array(below(5, 6, dtype=np.float32) / 2 - 1),
        "nodes_missing_value_tracks_true": below(2, 6).tolist(),
        "nodes_truenodeids": [1, 0, 2, 4, 4, 6],
        "nodes_falsenodeids": [2, 1, 3, 5, 5, 7],
        "nodes_trueleafs": is_leaf,
        "nodes_falseleafs": is_leaf,
        "leaf_targetids": below(2, 8).tolist(),
        "leaf_weights": from_array(floats(8)),
        "membership_values": from_array(np.array(members, np.float32)) if members else None,
        "aggregate_function": pick(0, 1, 2, 3),
        "post_transform": pick(0, 3),  # ONNX Runtime exchanges 1 and 2.
    }
    return node("TreeEnsemble", np.floor(samples(missing=True)), attributes)


@family
def ngrams() -> Node:
    lengths = pick((1, 1), (1, 3), (2, 3))
    attributes = {
        "pool_int64s": [0, 2, 0, 1, 1, 1, 0, 1, 2],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": random.permutation(5).tolist(),
        "weights": maybe(reals(5)),
        "mode": pick("TF", "IDF", "TFIDF"),
        "min_gram_length": lengths[0],
        "max_gram_length": lengths[1],
        "max_skip_count": pick(0, 2),
    }
    return Node("TfIdfVectorizer", [Given(below(3, *pick((9,), (2, 9))), 2)], attributes, domain="")

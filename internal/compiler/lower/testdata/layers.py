"""Writes layers.json: cases for the layer operators, with right values from PyTorch.

They cover what DirectML's own cases leave out. Run this file from its folder.
"""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision import ops

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
CASES: list[dict[str, Any]] = []
LINEAR = "DML_INTERPOLATION_MODE_LINEAR"


def noise(*sizes: int) -> Tensor:
    """Eighths, which every float type holds exactly."""
    return torch.randint(-16, 17, sizes) / 8


def describe(x: Tensor, floats: str) -> dict[str, Any]:
    dtype = floats if x.is_floating_point() else str(x.dtype).removeprefix("torch.").upper()
    values = [float(f"{v:.7g}") if isinstance(v, float) else v for v in x.flatten().tolist()]
    return {"dtype": dtype, "sizes": list(x.shape), "values": [v if math.isfinite(v) else str(v) for v in values]}


def case(
    name: str,
    kind: str,
    attributes: dict[str, Any],
    inputs: dict[str, Tensor],
    outputs: dict[str, Tensor],
    floats: str = "FLOAT32",
) -> None:
    CASES.append(
        {
            "name": name,
            "type": "DML_OPERATOR_" + kind,
            "attributes": attributes,
            "inputs": {slot + "Tensor": describe(x, floats) for slot, x in inputs.items()},
            "outputs": {slot + "Tensor": describe(x, floats) for slot, x in outputs.items()},
        }
    )


def window(axes: int, stride: int, dilation: int, padding: int) -> dict[str, Any]:
    fields = {"Strides": stride, "Dilations": dilation, "StartPadding": padding, "EndPadding": padding}
    return {"DimensionCount": axes} | {field: [value] * axes for field, value in fields.items()}


def convolution(
    name: str,
    image: Sequence[int],
    filter_sizes: Sequence[int],
    stride: int = 1,
    dilation: int = 1,
    padding: int = 0,
    extra: int = 0,
    groups: int = 1,
    flip: bool = False,
    floats: str = "FLOAT32",
) -> None:
    x, w, axes, backward = noise(*image), noise(*filter_sizes), len(image) - 2, name.startswith("backward")
    applied = w.flip(list(range(2, axes + 2))) if flip else w
    fields = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    if backward:
        y = getattr(F, f"conv_transpose{axes}d")(x, applied, output_padding=extra, **fields)
    else:
        y = F.pad(getattr(F, f"conv{axes}d")(x, applied, **fields), [0, extra] * axes)
    bias = noise(1, y.shape[1], *[1] * axes)
    attributes = window(axes, stride, dilation, padding) | {
        "Mode": "DML_CONVOLUTION_MODE_" + ("CONVOLUTION" if flip else "CROSS_CORRELATION"),
        "Direction": "DML_CONVOLUTION_DIRECTION_" + ("BACKWARD" if backward else "FORWARD"),
        "OutputPadding": [extra] * axes,
        "GroupCount": groups,
    }
    inputs = {"Input": x, "Filter": w, "Bias": bias}
    case("convolution_" + name, "CONVOLUTION", attributes, inputs, {"Output": y + bias}, floats)


def convolutions() -> None:
    convolution("depthwise", (1, 9, 4, 5), (9, 1, 3, 3), stride=2, padding=1, groups=9)
    convolution("depthwise_multiplier", (2, 3, 6), (6, 1, 3), dilation=2, padding=1, groups=3)
    convolution("one_channel", (2, 1, 5, 4), (3, 1, 3, 3), padding=1)
    convolution("pointwise_strided", (1, 5, 3, 4), (3, 5, 1, 1), stride=2)
    convolution("wide_padding", (1, 2, 2, 2), (1, 2, 2, 2), padding=3)
    convolution("output_padding", (1, 2, 4, 3), (2, 2, 2, 2), extra=1)
    convolution("half", (1, 8, 3, 3), (8, 8, 2, 2), floats="FLOAT16")
    convolution("backward_doubling", (1, 3, 3, 2), (3, 2, 4, 4), stride=2, padding=1)
    convolution("backward_dilated", (1, 2, 3, 3), (2, 2, 3, 2), dilation=2, padding=1)
    convolution("backward_gaps", (2, 2, 4), (2, 3, 2), stride=3, extra=2)
    convolution("backward_even_dilation", (1, 2, 5), (2, 2, 3), stride=2, dilation=4, padding=3, extra=1)
    convolution("backward_odd_dilation", (1, 2, 5), (2, 2, 3), stride=2, dilation=3, padding=5, flip=True)
    convolution("backward_depthwise", (1, 3, 2, 3), (3, 1, 3, 3), stride=2, padding=1, extra=1, groups=3)
    convolution("backward_volume", (1, 2, 2, 2, 2), (2, 1, 2, 3, 1), stride=2)


def poolings() -> None:
    x, fields = noise(1, 2, 6, 4), window(2, 2, 1, 1) | {"WindowSize": [3, 3]}
    for padded in (False, True):
        leaf = x.clone().requires_grad_()
        y = F.avg_pool2d(leaf, 3, 2, 1, ceil_mode=True, count_include_pad=padded)
        attributes, g = fields | {"IncludePadding": padded}, noise(*y.shape)
        case(f"average_overhang_{padded}", "AVERAGE_POOLING1", attributes, {"Input": x}, {"Output": y})
        attributes = {field: value for field, value in attributes.items() if field != "Dilations"}
        dx = {"OutputGradient": torch.autograd.grad(y, leaf, g)[0]}
        case(f"average_overhang_grad_{padded}", "AVERAGE_POOLING_GRAD", attributes, {"InputGradient": g}, dx)
    ties = noise(1, 1, 6, 4).sign()
    ties[0, 0, 0, 1:], ties[0, 0, 0, 0], ties[0, 0, 4:, 2:] = 0, math.nan, -math.inf
    y, where = F.max_pool2d_with_indices(ties, 3, 2, 1, ceil_mode=True)
    case("max_ties", "MAX_POOLING2", fields, {"Input": ties}, {"Output": y, "OutputIndices": where.to(torch.uint32)})
    whole = window(2, 1, 1, 0) | {"WindowSize": [6, 4], "IncludePadding": False}
    case("average_global", "AVERAGE_POOLING1", whole, {"Input": x}, {"Output": x.mean((2, 3), keepdim=True)})


def resamplings() -> None:
    x = noise(1, 1, 9, 16)
    attributes = {
        "InterpolationMode": LINEAR,
        "RoundingDirection": "DML_AXIS_DIRECTION_INCREASING",
        "DimensionCount": 4,
        "Scales": [1, 1, 1 / 3, 5 / 16],
        "InputPixelOffsets": [0.5] * 4,
        "OutputPixelOffsets": [-0.5] * 4,
        "Antialiased": True,
    }
    y = F.interpolate(x, (3, 5), mode="bilinear", antialias=True)
    case("resample_antialiased", "RESAMPLE3", attributes, {"Input": x}, {"Output": y})
    small = torch.randint(0, 256, (1, 1, 2, 3))
    y = F.interpolate(small.double(), scale_factor=3, mode="bilinear").round()
    attributes = {"InterpolationMode": LINEAR, "ScaleCount": 4, "Scales": [1, 1, 3, 3]}
    case("resample_bytes", "RESAMPLE", attributes, {"Input": small.byte()}, {"Output": y.byte()})


def sample_regions(x: Tensor, rois: Tensor, batch: Tensor, steps: Tensor) -> Tensor:
    """Samples each region at the given fractions of its height and width."""
    low, high = rois[:, None, None, :2], rois[:, None, None, 2:]
    points = low + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1) * (high - low)
    grid = 2 * points / torch.tensor([x.shape[3], x.shape[2]]) - 1
    return F.grid_sample(x[batch], grid, padding_mode="border", align_corners=False)


def regions() -> None:
    x, batch = noise(2, 2, 5, 6), torch.tensor([1, 0, 1])
    rois = torch.tensor([[-3.1, -2.2, 4.3, 3.4], [2.1, 1.2, 9.3, 8.4], [1.1, 0.7, 5.2, 3.9]])
    fields = {
        "ReductionFunction": "DML_REDUCE_FUNCTION_AVERAGE",
        "InterpolationMode": LINEAR,
        "SpatialScaleX": 1,
        "SpatialScaleY": 1,
        "InputPixelOffset": 0.5,
        "OutputPixelOffset": -0.5,
        "MinimumSamplesPerOutput": 1,
        "MaximumSamplesPerOutput": 2**32 - 1,
        "AlignRegionsToCorners": False,
    }
    given, outside = {"ROI": rois, "BatchIndices": batch.to(torch.uint32)}, {"OutOfBoundsInputValue": 0}
    listed, leaf, g = torch.cat([batch[:, None], rois], 1), x.clone().requires_grad_(), noise(3, 2, 2, 2)
    y = ops.roi_align(leaf, listed, 2, aligned=True)
    case("roi_align_outside", "ROI_ALIGN1", fields | outside, given | {"Input": x}, {"Output": y})
    dx = {"OutputGradient": torch.autograd.grad(y, leaf, g)[0]}
    case("roi_align_outside_grad", "ROI_ALIGN_GRAD", fields, given | {"InputGradient": g}, dx)
    attributes = {"SpatialScale": 1, "PooledSize": {"Width": 3, "Height": 2}}
    y = ops.roi_pool(x, listed, (2, 3))
    case("roi_pooling_outside", "ROI_POOLING", attributes, {"Input": x, "ROI": listed[None, None]}, {"Output": y})

    rois = torch.tensor([[0.1, 0.2, 4.3, 3.4], [5.1, 4.2, 1.3, 0.9], [1.1, 0.7, 5.2, 3.9]], requires_grad=True)
    given["ROI"], fields = rois, fields | {"MinimumSamplesPerOutput": 2, "MaximumSamplesPerOutput": 2}
    y = F.avg_pool2d(sample_regions(x, rois, batch, torch.arange(4) / 3), 2)
    cornered = fields | outside | {"AlignRegionsToCorners": True}
    case("roi_align_corners", "ROI_ALIGN1", cornered, given | {"Input": x}, {"Output": y})
    for reduction, pool in (("AVERAGE", F.avg_pool2d), ("MAX", F.max_pool2d)):
        y = pool(sample_regions(leaf, rois, batch, (torch.arange(4) + 0.5) / 4), 2)
        both = dict(zip(("OutputGradient", "OutputROIGradient"), torch.autograd.grad(y, (leaf, rois), g), strict=True))
        attributes = fields | {"ReductionFunction": "DML_REDUCE_FUNCTION_" + reduction}
        inputs = given | {"Input": x, "InputGradient": g}
        case("roi_align_corner_grad_" + reduction.lower(), "ROI_ALIGN_GRAD", attributes, inputs, both)


def normalizations() -> None:
    x = noise(1, 2, 4, 3)
    attributes: dict[str, Any] = {"CrossChannel": False, "LocalSize": 3, "Alpha": 0.6, "Beta": 0.75, "Bias": 1}
    y = x / (1 + 0.2 * F.avg_pool2d(x * x, 3, 1, 1, divisor_override=1)) ** 0.75
    case("local_response_spatial", "LOCAL_RESPONSE_NORMALIZATION", attributes, {"Input": x}, {"Output": y})
    far = noise(2, 16) + 4096
    attributes = {"AxisCount": 1, "Axes": [1], "NormalizeVariance": True, "Epsilon": 1e-5}
    y = F.layer_norm(far, [16])
    case("layer_norm_far_from_zero", "MEAN_VARIANCE_NORMALIZATION1", attributes, {"Input": far}, {"Output": y})
    lines = torch.tensor([[0.0, 0.0], [3e-3, 4e-3], [3.0, 4.0]])
    y = F.normalize(lines, eps=0.01)
    case("lp_norm_small", "LP_NORMALIZATION", {"Axis": 1, "Epsilon": 0.01, "P": 2}, {"Input": lines}, {"Output": y})


def quantizations() -> None:
    x = torch.tensor([0.25, 0.75, 1.25, -0.25, -0.75, 1e9, -1e9, math.inf])
    scale, zero = torch.full_like(x, 0.5), torch.full(x.shape, 3, dtype=torch.int8)
    y = ((x / scale).round() + 3).clamp(-128, 127).char()
    case(
        "quantize_ties",
        "ELEMENT_WISE_QUANTIZE_LINEAR",
        {},
        {"Input": x, "Scale": scale, "ZeroPoint": zero},
        {"Output": y},
    )
    a, b, unit = torch.randint(-(2**15), 2**15, (2, 40)), torch.randint(2**14, 2**15, (40, 3)), torch.tensor([[2**-10]])
    a[0] = a[0].abs()
    inputs = {"A": a.short(), "AScale": unit, "B": b.short(), "BScale": unit}
    case("integer_product_beyond_int32", "MATRIX_MULTIPLY_INTEGER_TO_FLOAT", {}, inputs, {"Output": a @ b / 2**20})


def attentions() -> None:
    def merged(heads: Tensor) -> Tensor:
        return heads.transpose(1, 2).flatten(2)

    fields = {"Scale": 0.5, "MaskFilterValue": -10000, "MaskType": "DML_MULTIHEAD_ATTENTION_MASK_TYPE_NONE"}
    q, k, v = noise(2, 2, 3, 4), noise(2, 2, 3, 4), noise(2, 2, 3, 2)
    inputs = {"StackedQueryKey": torch.stack([q, k], 3).transpose(1, 2), "Value": merged(v)}
    y = merged(F.scaled_dot_product_attention(q, k, v))
    case("attention_stacked_query_key", "MULTIHEAD_ATTENTION", fields | {"HeadCount": 2}, inputs, {"Output": y})

    q, k, v, lengths = noise(2, 2, 2, 4), noise(2, 1, 2, 4), noise(2, 1, 2, 4), torch.tensor([3, 1])
    past = {"PastKey": noise(2, 1, 6, 4), "PastValue": noise(2, 1, 6, 4)}
    keys, values = past["PastKey"].clone(), past["PastValue"].clone()
    for item, length in enumerate(lengths):
        keys[item, :, length : length + 2], values[item, :, length : length + 2] = k[item], v[item]
    seen = torch.arange(6) <= lengths[:, None, None, None] + torch.arange(2)[:, None]
    y = merged(F.scaled_dot_product_attention(q, keys, values, seen, enable_gqa=True))
    inputs = past | {"Query": merged(q), "Key": merged(k), "Value": merged(v), "PastSequenceLengths": lengths.int()}
    outputs = {"Output": y, "OutputPresentKey": keys, "OutputPresentValue": values}
    case(
        "attention_cache",
        "MULTIHEAD_ATTENTION1",
        fields | {"QueryHeadCount": 2, "KeyValueHeadCount": 1},
        inputs,
        outputs,
    )


for family in (convolutions, poolings, resamplings, regions, normalizations, quantizations, attentions):
    family()
lines = ",\n".join(json.dumps(c, separators=(",", ":")).replace(".0,", ",") for c in CASES)
Path("layers.json").write_text(f"[\n{lines}\n]\n")

"""Write `layers`, cases as generate.py's, for quantised layers and for values that must stay in their windows."""

# The models read best with each node on one line.
# ruff: noqa: E501

import shutil
from pathlib import Path

import numpy as np
from generate import Array, f, parse, random, record, u8

ROOT = Path(__file__).parent / "layers"


def case(name: str, text: str, *sets: list[Array], **constants: Array) -> None:
    record(ROOT / name, parse(text, 21, **constants), *sets)


def f32(values: object) -> Array:
    return np.array(values, np.float32)


def s8(*shape: int) -> Array:
    return random.integers(-127, 128, shape, np.int8)


def weights(name: str, scale: float, *shape: int, axis: int = 0) -> dict[str, Array]:
    """Codes with a scale and a zero point for each channel. The scales are powers of two, so float sums are exact."""
    channels = shape[axis]
    scales = f32(scale * 2.0 ** random.integers(-1, 2, channels))
    return {name: s8(*shape), f"{name}_scale": scales, f"{name}_zero": np.zeros(channels, np.int8)}


def qdq() -> None:
    for name, kind, shift in ("qdq_network_unsigned", np.uint8, 128), ("qdq_network_signed", np.int8, 0):
        case(
            name,
            """(float[1,3,h,w] x) => (float[] summed, float[] y) {
            xq = QuantizeLinear(x, fine, middle)  xd = DequantizeLinear(xq, fine, middle)
            w1 = DequantizeLinear<axis=0>(stem, stem_scale, stem_zero)  b1 = DequantizeLinear<axis=0>(bias, bias_scale)
            a = Conv<pads=[1,1,1,1]>(xd, w1, b1)  aq = QuantizeLinear(a, coarse, low)  ad = DequantizeLinear(aq, coarse, low)
            p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(ad)  pq = QuantizeLinear(p, coarse, low)  pd = DequantizeLinear(pq, coarse, low)
            w2 = DequantizeLinear<axis=0>(depthwise, depthwise_scale, depthwise_zero)
            d = Conv<group=16, pads=[1,1,1,1]>(pd, w2)  r = Relu(d)  dq = QuantizeLinear(r, coarse, middle)  dd = DequantizeLinear(dq, coarse, middle)
            w3 = DequantizeLinear(full, tiny, three)
            c = Conv<pads=[1,1,1,1]>(dd, w3)  cq = QuantizeLinear(c, coarse, middle)  cd = DequantizeLinear(cq, coarse, middle)
            s = Add(cd, pd)  sq = QuantizeLinear(s, coarse, middle)  summed = DequantizeLinear(sq, coarse, middle)
            v = AveragePool<kernel_shape=[2,2], pads=[0,0,1,1]>(summed)  vq = QuantizeLinear(v, coarse, middle)  vd = DequantizeLinear(vq, coarse, middle)
            g = GlobalAveragePool(vd)  gq = QuantizeLinear(g, coarse, middle)  gd = DequantizeLinear(gq, coarse, middle)
            flat = Flatten(gd)  fq = QuantizeLinear(flat, coarse, middle)  fd = DequantizeLinear(fq, coarse, middle)
            w4 = DequantizeLinear<axis=0>(dense, dense_scale, dense_zero)
            e = Gemm<transB=1>(fd, w4, offset)  eq = QuantizeLinear(e, coarse, middle)  ed = DequantizeLinear(eq, coarse, middle)
            w5 = DequantizeLinear<axis=1>(head, head_scale, head_zero)  y = MatMul(ed, w5) }""",
            [f(1, 3, 8, 8)],
            [f(1, 3, 7, 15)],
            fine=f32(2**-5),
            coarse=f32(2**-4),
            tiny=f32(2**-10),
            three=np.array(3, np.int8),
            full=s8(16, 16, 3, 3),
            middle=np.array(shift - 3, kind),
            low=np.array(shift - 128, kind),
            bias=random.integers(-999, 999, 16, np.int32),
            bias_scale=f32([2**-12] * 16),
            offset=f32(np.arange(10) / 8),
            **weights("stem", 2**-8, 16, 3, 3, 3),
            **weights("depthwise", 2**-8, 16, 1, 3, 3),
            **weights("dense", 2**-9, 10, 16),
            **weights("head", 2**-8, 10, 5, axis=1),
        )
    case(
        "qlinear_convolutions",
        """(uint8[2,32,5,6] x) => (uint8[] y, uint8[] z) {
        y = QLinearConv<pads=[1,1,1,1], strides=[1,2]>(x, input, zero, full, scales, zeros, output, zero, bias)
        z = QLinearConv<group=32, pads=[2,2,2,2], dilations=[2,2]>(x, input, zero, depthwise, one_scale, three, output, zero) }""",
        [u8(2, 32, 5, 6)],
        input=f32(0.021),
        output=f32(0.173),
        zero=np.array(119, np.uint8),
        three=np.array(3, np.int8),
        # With seven bits, ONNX Runtime's own sums do not saturate on a processor without VNNI.
        full=s8(20, 32, 3, 3) // 2,
        depthwise=s8(32, 1, 3, 3),
        scales=f32(random.uniform(0.002, 0.009, 20)),
        one_scale=f32(0.013),
        zeros=np.zeros(20, np.int8),
        bias=random.integers(-9999, 9999, 20, np.int32),
    )


def accuracy_levels() -> None:
    # Each block of x is whole steps with 127 the largest, so a device that does not round it gives the same result.
    x = random.integers(-127, 128, (5, 2, 32))
    x[..., 0] = 127
    x = f32(x * 2.0 ** random.integers(-8, -5, (5, 2, 1))).reshape(5, 64)
    case(
        "four_bits_with_int8_activations",
        """(float[n,64] x) => (float[] y, float[] z) {
        y = com.microsoft.MatMulNBits<K=64, N=24, block_size=32, accuracy_level=4>(x, codes, scales)
        z = com.microsoft.MatMulNBits<K=64, N=24, block_size=32, accuracy_level=4>(x, codes, scales, zeros) }""",
        [x],
        [x[:1]],
        codes=u8(24, 2, 16),
        scales=f(48) / 8,
        zeros=u8(24),
    )


def outliers() -> None:
    x = f(1, 4, 5, 5)
    x[0, 1, 1, 1], x[0, 2, 3, 3] = np.nan, np.inf
    case(
        "transposed_convolution_keeps_nonfinite_local",
        """(float[1,4,5,5] x) => (float[] y, float[] depthwise, float[] dilated, float[] sparse, float[] wide) {
        y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)
        depthwise = ConvTranspose<strides=[2,3], group=4>(x, d)
        dilated = ConvTranspose<strides=[3,4], dilations=[2,2], pads=[2,0,1,3]>(x, w)
        sparse = ConvTranspose<strides=[5,1], pads=[4,0,0,0]>(x, w)
        wide = ConvTranspose<strides=[9,9], dilations=[2,2], pads=[20,20,20,20]>(x, large) }""",
        [x],
        w=f(4, 3, 3, 3),
        d=f(4, 1, 3, 4),
        large=f(4, 1, 9, 9),
    )


def sparse_windows() -> None:
    """Windows whose stride and dilation leave some of the image unread."""
    case(
        "convolution_skips_pixels",
        """(float[2,3,h,w] x) => (float[] even, float[] odd, float[] mixed, float[] pointwise) {
        even = Conv<strides=[2,2], dilations=[2,2], pads=[2,2,2,2]>(x, square)
        odd = Conv<strides=[2,6], dilations=[4,3], pads=[5,4,4,3]>(x, square)
        mixed = Conv<strides=[3,2], pads=[1,1,0,1]>(x, line)
        pointwise = Conv<strides=[2,3], pads=[1,0,2,2]>(x, point) }""",
        [f(2, 3, 11, 12)],
        [f(2, 3, 1, 2)],
        square=f(4, 3, 3, 3),
        line=f(4, 3, 1, 3),
        point=f(4, 3, 1, 1),
    )


def symmetric() -> None:
    """With zero points of 0 a quantiser keeps each Relu, between codes of the same scale or of another."""
    case(
        "qdq_network_symmetric",
        """(float[1,8,h,w] x) => (float[] y, float[] finer) {
        xq = QuantizeLinear(x, fine, zero)  xd = DequantizeLinear(xq, fine, zero)
        w = DequantizeLinear<axis=0>(full, full_scale, full_zero)
        a = Conv<pads=[1,1,1,1]>(xd, w)  aq = QuantizeLinear(a, coarse, zero)  ad = DequantizeLinear(aq, coarse, zero)
        r = Relu(ad)  rq = QuantizeLinear(r, coarse, zero)  rd = DequantizeLinear(rq, coarse, zero)
        s = Add(rd, xd)  sq = QuantizeLinear(s, coarse, zero)  sd = DequantizeLinear(sq, coarse, zero)
        t = Relu(sd)  tq = QuantizeLinear(t, coarse, zero)  y = DequantizeLinear(tq, coarse, zero)
        uq = QuantizeLinear(t, fine, zero)  finer = DequantizeLinear(uq, fine, zero) }""",
        [f(1, 8, 5, 6)],
        fine=f32(1 / 32),
        coarse=f32(1 / 8),
        zero=np.array(0, np.int8),
        **weights("full", 1 / 256, 8, 8, 3, 3),
    )


def planar_halves() -> None:
    """Convolutions that tensor cores gather from an input with its channels first, or from padded groups."""

    def whole(*shape: int) -> Array:  # Sums of these are exact.
        return random.integers(-3, 4, shape).astype(np.float16)

    case(
        "convolution_of_planar_halves",
        """(float16[n,48,7,9] x) => (float16[] strided, float16[] pointwise, float16[] skipping, float16[] sixes) {
        strided = Conv<strides=[2,2], pads=[1,0,0,1], group=2>(x, square)
        pointwise = Conv(x, point)
        skipping = Conv<strides=[2,2]>(x, point)
        sixes = Conv<pads=[1,1,1,1], group=8>(x, narrow) }""",
        [whole(2, 48, 7, 9)],
        square=whole(6, 24, 3, 3),
        point=whole(5, 48, 1, 1),
        narrow=whole(16, 6, 3, 3),
    )


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    for family in qdq, accuracy_levels, outliers, sparse_windows, symmetric, planar_halves:
        family()

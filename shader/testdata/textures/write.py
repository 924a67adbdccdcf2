"""Writes cases.json and cases.safetensors, with values worked out here by the rules of Direct3D 11.3.

Run it in this folder; it needs numpy and safetensors. confirm.py compares the values with a Vulkan driver's.
"""

import itertools
import json
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

Array = NDArray[Any]
PROBES = 16
PROBE = np.dtype([
    ("at", "f4", 4), ("across", "f4", 4), ("down", "f4", 4), ("texel", "i4", 4),
    ("level", "f4"), ("reference", "f4"), ("offset", "i4", 2),
])  # fmt: skip
OFFSET = (-7, 2, 1)  # as in textures.hlsl
GATHER_OFFSETS = [(1, 0), (0, -2), (3, 3), (-1, 1)]
# The directions in which each face of a cube lies, and in which its columns and its rows count up.
FACES = np.array([
    [[1, 0, 0], [0, 0, -1], [0, -1, 0]], [[-1, 0, 0], [0, 0, 1], [0, -1, 0]],
    [[0, 1, 0], [1, 0, 0], [0, 0, 1]], [[0, -1, 0], [1, 0, 0], [0, 0, -1]],
    [[0, 0, 1], [1, 0, 0], [0, -1, 0]], [[0, 0, -1], [-1, 0, 0], [0, -1, 0]],
])  # fmt: skip
COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "never": lambda _a, _b: False, "less": operator.lt, "equal": operator.eq, "less_equal": operator.le,
    "greater": operator.gt, "not_equal": operator.ne, "greater_equal": operator.ge, "always": lambda _a, _b: True,
}  # fmt: skip

random = np.random.default_rng(23)
cases: list[dict[str, Any]] = []
tensors: dict[str, Array] = {}


def settings(sampler: str) -> dict[str, str]:
    state = {
        "min": "point",
        "mag": "point",
        "mip": "point",
        "u": "clamp",
        "v": "clamp",
        "w": "clamp",
        "color": "0:0:0:0",
    }
    for word in sampler.split(","):
        if "=" in word:
            key, value = word.split("=")
            state[key] = value
        else:
            state.update(dict.fromkeys(("min", "mag", "mip") if word in ("point", "linear") else "uvw", word))
    return state


def snapped(x: float) -> float:
    return float(np.round(x * 256) / 256)


def addressed(i: int, size: int, mode: str) -> int | None:
    """Returns None for the border."""
    if mode == "wrap":
        return i % size
    if mode == "mirror":
        return [*range(size), *reversed(range(size))][i % (2 * size)]
    if mode == "border":
        return i if 0 <= i < size else None
    if mode == "mirror_once" and i < 0:
        i = -1 - i
    return min(max(i, 0), size - 1)


def on_face(direction: Array) -> tuple[int, Array]:
    face = int(np.argmax(FACES[:, 0] @ direction))
    out, across, down = FACES[face] @ direction
    return face, np.array([across, down]) / out / 2 + 0.5


@dataclass
class Texture:
    levels: list[Array]  # each [layers, depth, height, width, 4]
    axes: int
    is_array: bool
    is_cube: bool

    def sizes(self, level: int) -> Array:
        return np.array(self.levels[level].shape[3:0:-1][: self.axes])

    def flat_texel(self, level: int, layer: int, indices: list[int], state: dict[str, str]) -> Array:
        found = [
            addressed(i, size, state[name]) for i, size, name in zip(indices, self.sizes(level), "uvw", strict=False)
        ]
        if None in found:
            return np.array(state["color"].split(":"), float)
        x, y, z = [*found, 0, 0][:3]
        return np.array(self.levels[level][layer, z, y, x])

    def cube_texel(self, level: int, layer: int, indices: list[int]) -> Array | None:
        """Returns None past a corner."""
        size = self.sizes(level)[0]
        if all(not 0 <= i < size for i in indices):
            return None
        centre = (np.array(indices) + 0.5) / size * 2 - 1
        face, position = on_face(np.array([1, *centre]) @ FACES[layer % 6])
        x, y = (position * size).astype(int)
        return np.array(self.levels[level][layer - layer % 6 + face, 0, y, x])

    def footprint(
        self, level: int, at: Array, state: dict[str, str], linear: bool, offset: Sequence[int]
    ) -> tuple[Array, Array]:
        """Returns the texels that a filter reads, with x changing slowest, and their weights."""
        count = len(self.levels[0]) // (6 if self.is_cube else 1)
        layer = int(np.clip(np.round(at[3 if self.is_cube else self.axes]), 0, count - 1))
        position = at[: self.axes]
        if self.is_cube:
            face, position = on_face(at[:3])
            layer = 6 * layer + face
        taps = []
        for u, size, shift in zip(position, self.sizes(level), offset, strict=False):
            first, fraction = divmod(snapped(u * size) - 0.5 * linear + shift, 1)
            taps.append([(int(first), 1 - fraction), (int(first) + 1, fraction)] if linear else [(int(first), 1)])
        corners = list(itertools.product(*taps))
        weights = np.array([np.prod([weight for _, weight in corner]) for corner in corners])
        if not (self.is_cube and linear):
            state = settings("clamp") if self.is_cube else state
            return np.array([self.flat_texel(level, layer, [i for i, _ in c], state) for c in corners]), weights
        texels = [self.cube_texel(level, layer, [i for i, _ in corner]) for corner in corners]
        mean = np.mean([texel for texel in texels if texel is not None], axis=0)
        return np.array([mean if texel is None else texel for texel in texels]), weights

    def sample(self, at: Array, detail: float, state: dict[str, str], offset: Sequence[int] = (0, 0, 0)) -> Array:
        detail += float(state.get("bias", 0))
        detail = max(min(detail, float(state.get("max_lod", 99))), float(state.get("min_lod", -99)))
        linear = state["min" if detail > 0 else "mag"] == "linear"
        level = np.clip(snapped(detail), 0, len(self.levels) - 1)
        if state["mip"] == "point":
            level = np.floor(level + 0.5)
        result = np.zeros(4)
        for n in range(len(self.levels)):
            texels, weights = self.footprint(n, at, state, linear, offset)
            result += max(1 - abs(level - n), 0) * (weights @ texels)
        return result

    def gather(self, at: Array, state: dict[str, str], offset: Sequence[int] = (0, 0)) -> Array:
        top_left, bottom_left, top_right, bottom_right = self.footprint(0, at, state, True, offset)[0]
        return np.array([bottom_left, bottom_right, top_right, top_left])

    def detail(self, at: Array, *gradients: Array) -> float:
        changes = [gradient[: self.axes] for gradient in gradients]
        if self.is_cube:
            step = 1e-7
            changes = [(on_face(at[:3] + step * gradient[:3])[1] - on_face(at[:3])[1]) / step for gradient in gradients]
        return float(np.log2(max(np.linalg.norm(change * self.sizes(0)) for change in changes)))

    def load(self, texel: Array) -> Array:
        x, y, z = [*texel[: self.axes], 0, 0][:3]
        place = (texel[self.axes] if self.is_array else 0, z, y, x)
        if texel[3] < len(self.levels) and all(
            0 <= i < n for i, n in zip(place, self.levels[texel[3]].shape, strict=False)
        ):
            return np.array(self.levels[texel[3]][place])
        return np.zeros(4)

    def describe(self, level: int) -> Array:
        sizes = []
        if level < len(self.levels):
            sizes = [*self.sizes(level), len(self.levels[0]) // (6 if self.is_cube else 1) * self.is_array]
        return np.array([*[*sizes, 0, 0, 0][:3], len(self.levels)])


def add_probes(name: str, is_cube: bool) -> None:
    """Positions and levels keep clear of the edges between texels, where the snapping of drivers differs."""
    probes = np.zeros(PROBES, PROBE)
    probes["at"] = (2 * random.integers(-100, 160, (PROBES, 4)) + 1) / 128
    probes["at"][::2] %= 1
    if is_cube:
        probes["at"][:, :3] = random.choice([-1, 1], (PROBES, 3)) * random.uniform(0.6, 1, (PROBES, 3))
        probes["at"][:6, :3] = FACES[:, 0] + random.uniform(-0.9, 0.9, (6, 3)) * (FACES[:, 0] == 0)
    probes["across"], probes["down"] = random.uniform(-0.5, 0.5, (2, PROBES, 4))
    probes["texel"] = random.choice([0, 0, 0, 0, 1, 1, 1, 2, 4, -1], (PROBES, 4))
    probes["texel"][:, 3] = np.abs(probes["texel"][:, 3])
    probes["level"] = (2 * random.integers(-6, 20, PROBES) + 1) / 16
    probes["reference"] = random.integers(0, 4, PROBES) / 4
    probes["offset"] = random.integers(-8, 8, (PROBES, 2))
    tensors[name] = probes.view("u1")


def rows(entry: str, t: Texture, p: np.void, state: dict[str, str]) -> list[Any]:
    at = p["at"].astype(float)
    if entry == "gather":
        each = [t.gather(at, state, offset)[3, 2] for offset in GATHER_OFFSETS]
        return [t.gather(at, state)[:, 0], t.gather(at, state, p["offset"])[:, 3], each]
    if entry == "compare":
        passes = np.vectorize(lambda x: float(COMPARISONS[state["compare"]](p["reference"], x)))
        texels, weights = t.footprint(0, at, state, state["mag"] == "linear", (0, 0))
        return [[weights @ passes(texels[:, 0])] * 4, passes(t.gather(at, state)[:, 0])]
    sample = t.sample(at, p["level"], state)
    by_gradients = t.sample(at, t.detail(at, p["across"].astype(float), p["down"].astype(float)), state)
    if t.is_cube:
        return [sample, t.gather(at, state)[:, 1], by_gradients, t.describe(p["texel"][3])]
    return [
        sample,
        t.sample(at, p["level"], state, OFFSET),
        by_gradients,
        t.load(p["texel"]),
        t.describe(p["texel"][3]),
    ]


def add_lookups(name: str, axes: int, size: tuple[int, int, int, int], levels: int, samplers: list[str]) -> None:
    """The name is an entry point, and then a format if that is not rgba16f."""
    entry, _, format_ = name.partition(" ")
    width, height, depth, layers = size
    shapes = [(layers, max(depth >> n, 1), max(height >> n, 1), max(width >> n, 1), 4) for n in range(levels)]
    steps = 4 if entry == "compare" else 255 if format_ else 256
    is_cube = entry.startswith("cube")
    t = Texture(
        [random.integers(0, steps, shape) / steps for shape in shapes], axes, layers > (6 if is_cube else 1), is_cube
    )
    texels = np.concatenate([level.ravel() for level in t.levels])
    tensors[name] = np.round(texels * steps).astype("u1") if format_ else texels.astype("f2").view("u1")
    add_probes(name + " probes", is_cube)
    probes = tensors[name + " probes"].view(PROBE)
    texture = {"format": format_ or "rgba16f", "width": width, "height": height, "depth": depth, "layers": layers}
    texture["levels"] = levels
    for sampler in samplers:
        case = f"{name} {sampler}"
        tensors[case] = np.array([rows(entry, t, p, settings(sampler)) for p in probes], "f4")
        cases.append({"name": case, "entry": entry, "texture": texture, "data": name, "sampler": sampler})


# For each format that is not plain: its encoding, and the first bit and the width of red, green, blue and alpha.
PACKED: dict[str, tuple[str, list[tuple[int, int]]]] = {
    "bgra8": ("", [(16, 8), (8, 8), (0, 8), (24, 8)]),
    "bgra8_srgb": ("_srgb", [(16, 8), (8, 8), (0, 8), (24, 8)]),
    "rgb10_a2": ("", [(0, 10), (10, 10), (20, 10), (30, 2)]),
    "rgb10_a2ui": ("ui", [(0, 10), (10, 10), (20, 10), (30, 2)]),
    "r11f_g11f_b10f": ("f", [(0, 11), (11, 11), (22, 10)]),
    "rgb9_e5": ("e", [(0, 9), (9, 9), (18, 9)]),
    "b5g6r5": ("", [(11, 5), (5, 6), (0, 5)]),
    "bgr5_a1": ("", [(10, 5), (5, 5), (0, 5), (15, 1)]),
    "bgra4": ("", [(8, 4), (4, 4), (0, 4), (12, 4)]),
    "a8": ("", [(0, 0), (0, 0), (0, 0), (0, 8)]),
}


def small_floats(bits: int) -> Array:
    """Returns what each code with no sign stands for, up to infinity."""
    mantissa = min(bits - 5, 10)
    exponent, fraction = np.divmod(np.arange(31 << mantissa), 1 << mantissa)
    return np.append(((exponent > 0) + fraction / (1 << mantissa)) * 2.0 ** (np.maximum(exponent, 1) - 15), np.inf)


def decode(code: int, bits: int, kind: str) -> float:
    signed = code - (code >> (bits - 1) << bits)
    if kind == "f" and bits >= 16:
        return float(np.array(code, f"u{bits // 8}").view(f"f{bits // 8}"))
    if kind == "f":
        return float(small_floats(bits)[code]) if code < len(small_floats(bits)) else np.nan
    if kind == "_snorm":
        return max(signed / ((1 << bits - 1) - 1), -1)
    x = code / ((1 << bits) - 1)
    if kind == "_srgb":
        return x / 12.92 if x <= 0.04045 else float(((x + 0.055) / 1.055) ** 2.4)
    return {"": x, "i": signed}.get(kind, code)


def encode(x: float, bits: int, kind: str) -> int:
    top = (1 << bits - (kind in ("i", "_snorm"))) - 1
    if kind == "f" and bits == 32:
        return int(np.float32(x).view("u4"))
    if kind == "f":  # toward zero
        code = int(np.searchsorted(small_floats(bits), abs(x), "right")) - 1
        return code if x >= 0 else (code | 0x8000) * (bits == 16)
    if kind in ("i", "ui"):
        return int(np.clip(x, -top - 1, top)) % (1 << bits)
    x = float(np.clip(np.nan_to_num(x), -1 if kind == "_snorm" else 0, 1))
    if kind == "_srgb":
        x = x * 12.92 if x <= 0.0031308 else 1.055 * x ** (1 / 2.4) - 0.055
    return round(x * top) % (1 << bits)


def encode_shared(texel: Array) -> int:
    colour = np.clip(texel[:3], 0, 511 * 2.0**7)
    exponent = next(e for e in range(32) if np.round(colour.max() / 2.0 ** (e - 24)) < 512)
    return exponent << 27 | sum(int(np.round(x / 2.0 ** (exponent - 24))) << 9 * c for c, x in enumerate(colour))


def add_format(name: str) -> None:
    if plain := re.fullmatch(r"(r|rg|rgb|rgba)(8|16|32)(f|i|ui|_snorm|_srgb|)", name):
        kind, fields = plain[3], [(int(plain[2]) * c, int(plain[2])) for c in range(len(plain[1]))]
    else:
        kind, fields = PACKED[name]
    size = (sum(bits for _, bits in fields) + 7) // 8
    entry, dtype = {"i": ("ints", "i4"), "ui": ("uints", "u4")}.get(kind, ("floats", "f4"))
    stored = random.integers(0, 256, (PROBES, size), "u1")
    stored[:3] = [[0], [255], [128]]
    stored[3] = ([0, 128] * size)[:size]
    values = (random.uniform(-0.3, 1.2, (PROBES, 4)) * random.choice([1, 1, 1, 0.003, 300], (PROBES, 4))).astype("f4")
    values[:2] = [[0, 1, -1, 0.5], [np.inf, 1e9, -np.inf, 1e-7]]
    if entry != "floats":
        values = (random.integers(-(2**31), 2**31, (PROBES, 4)) >> random.integers(0, 31, (PROBES, 4))).astype(dtype)
    elif kind not in ("f", "e"):
        values[2] = np.nan
    read = np.tile(np.array([0, 0, 0, 1], dtype), (PROBES, 1))
    written = b""
    for i in range(PROBES):
        word, new = int.from_bytes(stored[i].tobytes(), "little"), 0
        for c, (first, bits) in enumerate(fields):
            channel_kind = "" if kind == "_srgb" and c == 3 else kind
            if bits and kind == "e":
                read[i, c] = (word >> first) % 512 * 2.0 ** ((word >> 27) - 24)
                new = encode_shared(values[i].astype(float))
            elif bits:
                read[i, c] = decode((word >> first) % (1 << bits), bits, channel_kind)
                new |= encode(float(values[i, c]), bits, channel_kind) << first
        written += new.to_bytes(size, "little")
    tensors.update(
        {name: read, name + " data": stored, name + " values": values, name + " written": np.frombuffer(written, "u1")}
    )
    texture = {"format": name, "width": 8, "height": PROBES // 8, "depth": 1, "layers": 1, "levels": 1}
    cases.append({"name": name, "entry": entry, "texture": texture, "data": name + " data"})


def main() -> None:
    modes = ["clamp", "wrap", "mirror", "mirror_once", "border,color=1:1:1:1"]
    plain = [f"{filtering},{mode}" for filtering in ("point", "linear") for mode in modes]
    add_lookups("plane", 2, (5, 6, 1, 1), 3, plain + [
        "linear,mip=point,u=wrap,v=border,color=0.5:-2:3:0.25", "min=linear,wrap", "mag=linear,mip=linear",
        "linear,bias=0.5,min_lod=0.25,max_lod=1.25",
    ])  # fmt: skip
    add_lookups("plane rgba8", 2, (4, 3, 1, 1), 2, ["linear,clamp", "linear,border,color=1:1:1:1"])
    add_lookups("line1D", 1, (7, 1, 1, 1), 3, ["point,mirror", "linear,wrap"])
    add_lookups("lines", 1, (6, 1, 1, 3), 2, ["point,border", "linear,mirror"])
    add_lookups("planes", 2, (3, 4, 1, 3), 1, ["point,wrap", "linear,clamp"])
    add_lookups("volume", 3, (3, 5, 4, 1), 3, ["point,clamp", "linear,u=mirror,v=border,w=wrap"])
    add_lookups("cube", 2, (4, 4, 1, 6), 3, ["point", "linear"])
    add_lookups("cubes", 2, (3, 3, 1, 12), 1, ["point", "linear,wrap"])
    add_lookups("gather", 2, (5, 3, 1, 2), 2, ["clamp", "wrap", "mirror", "border"])
    add_lookups(
        "compare", 2, (4, 3, 1, 1), 1, [f"linear,compare={c}" for c in COMPARISONS] + ["point,border,compare=less"]
    )
    for name in [
        *"r8 rg8 rgba8 r16 rgba16 rgba8_srgb rg8_snorm rgba8_snorm rg16_snorm".split(),
        *"r16f rg16f rgba16f r32f rg32f rgb32f rgba32f".split(),
        *"r8ui rgba8ui rg16ui r32ui rgba32ui rgba8i r16i rgba16i rg32i".split(),
        *PACKED,
    ]:
        add_format(name)
    save_file(tensors, "cases.safetensors")
    with open("cases.json", "w") as file:
        file.write("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]\n")


if __name__ == "__main__":
    main()

"""Times the blur of `go test ./shader -run none -bench Blur` on the Vulkan driver's own textures."""

from pathlib import Path

import numpy as np
from driver_textures import Device

WIDTH, HEIGHT = 3840, 2160
GROUP = 16  # threads along each axis
BLURS = 10  # in one submission
ROUNDS = 20


def main() -> None:
    device = Device()
    code = (Path(__file__).parent / "../shader/testdata/bench/blur.slang.spv").read_bytes()
    filters = dict.fromkeys(("min", "mag", "mip"), "linear")
    sampler = device.sampler(filters | dict.fromkeys("uvw", "clamp") | {"color": "0:0:0:0"})
    picture = np.random.default_rng(1).random((HEIGHT, WIDTH, 4), np.float32)
    for name, texels in {
        "rgba8": (255 * picture).astype("u1"),
        "rgba16f": picture.astype("f2"),
        "rgba32f": picture,
    }.items():
        texture = {"format": name, "width": WIDTH, "height": HEIGHT, "depth": 1, "layers": 1, "levels": 1}
        chain = [device.texture("2D", texture, texels.tobytes(), writable=True) for _ in range(3)]
        passes = []
        for down in range(2):
            settings, _ = device.buffer(np.array([1 / WIDTH, 1 / HEIGHT, 1 - down, down], "f4").tobytes(), uniform=True)
            passes.append({0: settings, 1000: chain[down][0], 2000: chain[down + 1][1], 3000: sampler})
        commands = device.record(code, "main", (WIDTH // GROUP, HEIGHT // GROUP, 1), passes * BLURS)
        best = min(device.run(commands) for _ in range(ROUNDS)) / BLURS
        print(f"{device.name}\t{name}\t{1e3 * best:.3f} ms/blur\t{4 * texels.nbytes / best / 1e9:.0f} GB/s")


if __name__ == "__main__":
    main()

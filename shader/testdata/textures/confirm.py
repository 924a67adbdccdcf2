"""Compares the values of write.py with what a Vulkan driver's own samplers give, where Vulkan has the same rule.

Run it in this folder, with the project's bench folder in PYTHONPATH. Loads outside a texture, sizes of missing levels,
levels from gradients, other border colours and the rounding of stores are left out: Vulkan leaves those open.
"""

import json
import sys
from pathlib import Path

import numpy as np
from driver_textures import BORDERS, FORMATS, Device
from safetensors.numpy import load_file
from write import PROBE, PROBES, settings

# For each entry point, its view and the rows of results that are compared.
ENTRIES = {
    "line1D": ("1D", 2), "lines": ("1D_ARRAY", 2), "plane": ("2D", 2), "planes": ("2D_ARRAY", 2), "volume": ("3D", 2),
    "cube": ("CUBE", 2), "cubes": ("CUBE_ARRAY", 2), "gather": ("2D_ARRAY", 3), "compare": ("2D", 2),
}  # fmt: skip
TOLERANCE = 2 / 256  # A driver may weigh texels more finely than Direct3D's 8 bits.


def main() -> None:
    device = Device()
    tensors = load_file("cases.safetensors")
    counts = {True: 0, False: 0}
    for case in json.loads(Path("cases.json").read_text()):
        name, entry, texture, data = case["name"], case["entry"], case["texture"], tensors[case["data"]]
        state = settings(case.get("sampler", "point"))
        if texture["format"] not in FORMATS or state["color"] not in BORDERS:
            continue
        if entry == "compare":  # Vulkan compares only depths.
            texture, data = texture | {"format": "d32f"}, data.view("f2")[::4].astype("f4")
        view, rows = ENTRIES.get(entry, ("2D", PROBES))
        want = tensors[name]
        results, mapped = device.buffer(bytes(want.nbytes))
        probes, _ = device.buffer(tensors.get(case["data"] + " probes", np.zeros(PROBES, PROBE)).tobytes())
        bound = {
            1000: device.texture(view, texture, data.tobytes())[0],
            1001: probes,
            2001: results,
            3000: device.sampler(state),
        }
        if entry not in ENTRIES:
            spare = texture | {"format": {"floats": "rgba8", "ints": "rgba8i", "uints": "rg16ui"}[entry]}
            bound[2000] = device.texture(view, spare, bytes(4 * PROBES), writable=True)[1]
        device.run(device.record(Path(entry + ".spv").read_bytes(), entry, (PROBES // 8, 1, 1), [bound]))
        got = np.frombuffer(mapped, want.dtype).reshape(want.shape)
        agrees = np.isclose(got, want, 0, TOLERANCE, equal_nan=True)[:, :rows]
        counts[bool(agrees.all())] += 1
        if not agrees.all():
            print(f"{name}: these probes, rows and channels differ: {np.argwhere(~agrees).tolist()}")
    print(f"{device.name}: {counts[True]} cases agree, and {counts[False]} differ")
    sys.exit(counts[False] > 0)


if __name__ == "__main__":
    main()

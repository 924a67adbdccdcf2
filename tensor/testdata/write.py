"""Write this folder's files with numpy and safetensors, for the readers to be tested against."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

HERE = Path(__file__).parent
COUNT = np.arange(24).reshape(2, 3, 4)
ARRAYS: dict[str, NDArray[Any]] = {
    "float16": COUNT.astype(np.float16) / 4,
    "fortran": np.asfortranarray(COUNT.astype(np.int16)),
    "big_endian": COUNT.astype(">f8"),
    "big_endian_fortran": np.asfortranarray(COUNT.astype(">u4")),
    "scalar": np.array(-(2**63) + 1),
    "empty": np.zeros((0, 3), np.float32),
    "bool": np.array([True, False, True]),
    "complex": np.zeros(1, np.complex64),
    "structured": np.zeros(1, [("a", "<f4")]),
}
for name, array in ARRAYS.items():
    np.save(HERE / name, array)
with (HERE / "version2.npy").open("wb") as file:
    np.lib.format.write_array(file, COUNT.astype(np.uint8), (2, 0))
np.savez(HERE / "archive", COUNT)
kept = {f"layer/{name}": ARRAYS[name] for name in ("float16", "scalar", "empty", "bool")}
save_file(kept, HERE / "weights.safetensors", {"step": "7"})

"""Writes two files with the gguf package. Each has a tensor of each type, named after it."""

import pathlib

import gguf
import numpy as np

TYPES = "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K".split()

writer = gguf.GGUFWriter(pathlib.Path(__file__).parent / "sample.gguf", "llama")
values = gguf.GGUFWriter(pathlib.Path(__file__).parent / "values.gguf", "llama")
writer.add_custom_alignment(64)
writer.add_uint8("byte", 200)
writer.add_int64("long", -5)
writer.add_float32("float", 0.5)
writer.add_bool("bool", True)
writer.add_array("texts", ["é", ""])
writer.add_array("bools", [False, True])
writer.add_array("numbers", [1, -2])
for name in TYPES:
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    # Two rows of a block each, in which every byte is the type's number.
    writer.add_tensor(name, np.full((2, size), kind.value, np.uint8), raw_dtype=kind)
    writer.add_array(name, [elements, size])
# Random blocks, and what the package makes of them. No byte has the exponent of an infinite float16.
for name in [name for name in TYPES[3:] if name not in ("Q2_K", "Q3_K")]:
    kind = gguf.GGMLQuantizationType[name]
    shape = (2, gguf.GGML_QUANT_SIZES[kind][1] * (1 if "K" in name else 2))
    blocks = np.random.default_rng(kind.value).integers(0, 256, shape, np.uint8)
    blocks[(blocks & 0x7C) == 0x7C] ^= 0x40
    values.add_tensor(name, blocks, raw_dtype=kind)
    values.add_array(name, gguf.dequantize(blocks, kind).ravel().tolist())
for file in (writer, values):
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()

"""Moves elements between numpy arrays and weft's tensors."""

import ctypes
import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import Error, Status, Tensor, View, text

# In the order of weft_type, which counts from 1.
_SCALARS: list[Any] = ["f4", "f2", ml_dtypes.bfloat16, "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
_SCALARS += [ml_dtypes.int4, ml_dtypes.uint4, "bool", ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz]
_SCALARS += [ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn]
_SCALARS += [ml_dtypes.int2, ml_dtypes.uint2]
DTYPES: dict[int, np.dtype[Any]] = dict(enumerate(map(np.dtype, _SCALARS), start=1))
# numpy gives each of these a byte, and weft packs them.
_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def packed(value: ArrayLike) -> NDArray[Any]:
    """Returns an array of numbers in row-major order and native byte order, copied only if need be."""
    array = np.asarray(value)
    if array.dtype.hasobject:
        raise Error("an array of Python objects has no bytes to give", Status.INVALID)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def type_of_numbers(array: NDArray[Any]) -> int:
    """Returns the weft_type of a packed array of floats or 64-bit integers, and 0 for one that counts as bytes."""
    is_float = array.dtype.kind == "f" or array.dtype == ml_dtypes.bfloat16
    return _NUMBERS.get(array.dtype, 0) if is_float or array.itemsize == 8 else 0


def describe(array: NDArray[Any], view: View) -> None:
    """Gives a view the type and the shape of a packed array, which count if it is bound to a texture."""
    view.type = _NUMBERS.get(array.dtype, 0)
    view.rank = array.ndim
    view.sizes = (ctypes.c_int64 * array.ndim)(*array.shape)


def to_tensor(name: str, value: ArrayLike) -> tuple[Tensor, NDArray[Any]]:
    """Returns a tensor, and the array that must be kept while it is in use."""
    array = packed(value)
    number, sizes = _NUMBERS.get(array.dtype), (ctypes.c_int64 * array.ndim)(*array.shape)
    if number is None:
        raise Error(f"input {name!r} has dtype {array.dtype}, which weft lacks", Status.UNSUPPORTED)
    if bits := _BITS.get(array.dtype.name):
        fields = np.pad(array.reshape(-1).view(np.uint8) & (2**bits - 1), (0, -array.size % (8 // bits)))
        array = np.bitwise_or.reduce(fields.reshape(-1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8), axis=1)
    return Tensor(text(name), number, len(sizes), sizes, array.ctypes.data, array.nbytes), array


def from_tensor(tensor: Tensor) -> NDArray[Any]:
    """Returns a copy of a tensor's elements."""
    dtype, shape = DTYPES[tensor.type], tensor.sizes[: tensor.rank]
    data = np.empty(tensor.bytes, np.uint8)
    ctypes.memmove(data.ctypes.data, tensor.data, tensor.bytes)
    if bits := _BITS.get(dtype.name):
        fields = data.reshape(-1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)
        data = fields.reshape(-1)[: math.prod(shape)]
    return data.view(dtype).reshape(shape)

"""Runs ONNX models and compute shaders on GPUs and the CPU, with numpy arrays.

Objects are freed by close(), at the end of a with block, or when they are collected. All of them may be
shared by threads, and calls release the global interpreter lock.
"""

import ctypes
import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arrays, _library
from ._library import Error, Status, call, text

__all__ = ["Adapter", "Buffer", "Device", "Error", "Kernel", "Model", "Port", "Status", "Texture", "adapters"]
__version__ = _library.version


@dataclass(frozen=True)
class Adapter:
    """Hardware that can be opened."""

    id: str  # what Device takes, such as "cuda:0"
    name: str
    memory_bytes: int


def _adapter(adapter: _library.Adapter) -> Adapter:
    return Adapter(adapter.id.decode(), adapter.name.decode(), adapter.memory_bytes)


def adapters() -> list[Adapter]:
    """Lists the adapters, the fastest first."""
    count = ctypes.c_size_t()
    call("adapters", None, 0, count)
    found = (_library.Adapter * count.value)()
    call("adapters", found, len(found), count)
    return [_adapter(adapter) for adapter in found[: count.value]]


def _release(handle: int) -> None:
    if not _library.is_forked():
        call("close", handle)


class _Object:
    def __init__(self, function: str, *arguments: object) -> None:
        handle = _library.Handle()
        call(function, *arguments, handle)
        self._handle = handle.value
        self._finalizer = weakref.finalize(self, _release, handle.value)
        self._finalizer.atexit = False  # A daemon thread may still be using it.

    def close(self) -> None:
        """Frees the object, unless another thread is using it. A second call does nothing."""
        if self._finalizer.alive:
            _release(self._handle)
            self._finalizer.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a weft.{type(self).__name__} cannot be copied or pickled")

    def _list(self, function: str, item: type[ctypes.Structure]) -> list[Any]:
        first, count = ctypes.POINTER(item)(), ctypes.c_size_t()
        call(function, self._handle, ctypes.byref(first), count)
        return first[: count.value]


class Device(_Object):
    """An opened adapter: "cpu", "cuda", "vulkan", "d3d12", "reference" or an adapter's id.

    With no name it is the one that WEFT_DEVICE named when weft was imported, or else the fastest.
    threads is how many compute on the processor; 0 means all.
    """

    def __init__(self, name: str | None = None, threads: int = 0) -> None:
        super().__init__("device_open", text(name), threads)
        adapter = _library.Adapter()
        call("device_adapter", self._handle, adapter)
        self.adapter = _adapter(adapter)


@dataclass(frozen=True)
class Port:
    """An input or output as the model's file declares it. None is a size, or a shape, that may vary."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None
    optional: bool


def _port(port: _library.Port) -> Port:
    shape = None if port.rank < 0 else tuple(None if size < 0 else size for size in port.sizes[: port.rank])
    return Port(port.name.decode(), _arrays.DTYPES.get(port.type), shape, bool(port.optional))


class Model(_Object):
    """An ONNX model, from a file or from the Hugging Face hub: "hf://OWNER/REPO/PATH", or the file's link."""

    def __init__(
        self, device: Device, path: str | os.PathLike[str], seed: int | None = None, precision: str = "float32"
    ) -> None:
        """Loads the model. With a seed, its random operators give the same sequence of runs each time.

        With a precision of "tf32", "float16" or "bfloat16", its float32 layers are computed in that type.
        """
        if seed is not None and not 0 <= seed < 2**64:
            raise Error(f"seed is {seed}; it must lie in [0, 2**64)", Status.INVALID)
        seeded = None if seed is None else ctypes.c_uint64(seed)
        file = text(os.fspath(path))
        super().__init__("model_load_with_precision", device._handle, file, text(precision), seeded)
        self.inputs = [_port(port) for port in self._list("model_inputs", _library.Port)]
        self.outputs = [_port(port) for port in self._list("model_outputs", _library.Port)]

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Returns the outputs by name, in the model's order. Each input must have its declared dtype."""
        held = [_arrays.to_tensor(name, value) for name, value in inputs.items()]
        tensors = (_library.Tensor * len(held))(*(tensor for tensor, _ in held))
        with _Object("model_run", self._handle, tensors, len(tensors)) as result:
            return {x.name.decode(): _arrays.from_tensor(x) for x in result._list("result_outputs", _library.Tensor)}


class Buffer(_Object):
    """Device memory for kernels, whose contents start undefined."""

    def __init__(self, device: Device, nbytes: int) -> None:
        super().__init__("buffer_create", device._handle, nbytes)
        self.nbytes = nbytes

    def write(self, values: ArrayLike, offset: int = 0) -> None:
        """Copies an array's elements in, from a byte offset on."""
        array = _arrays.packed(values)
        call("buffer_write", self._handle, offset, array.ctypes.data, array.nbytes)

    def read(self, dtype: DTypeLike) -> NDArray[Any]:
        """Returns the whole buffer as a vector."""
        data = np.empty(self.nbytes, np.uint8)
        call("buffer_read", self._handle, 0, data.ctypes.data, data.nbytes)
        return data.view(dtype)


@dataclass(frozen=True)
class Texture:
    """How a kernel is to see an array or a buffer as texels.

    An array of [height, width, channels], after an axis for depth or layers if there are any, gives the counts, and
    is converted to the format if one is named, such as "rgba8_srgb". A buffer or a flat array holds each mip level in
    turn, and needs the format and the counts that are not 1. The shader sees level_count levels from first_level on,
    or with 0 all of those.
    """

    data: Buffer | NDArray[Any]
    format: str | None = None
    width: int = 0
    height: int = 0
    depth: int = 0
    layers: int = 0
    levels: int = 0
    first_level: int = 0
    level_count: int = 0

    def _fill(self, view: _library.View) -> None:
        view.format = text(self.format)
        for name in _library.COUNTS:
            if not 0 <= getattr(self, name) < 2**32:
                raise Error(f"a texture's {name} is {getattr(self, name)}; it must be a count", Status.INVALID)
            setattr(view, name, getattr(self, name))


def _length_table(lengths: Mapping[str, int]) -> ctypes.Array[_library.Length]:
    table = (_library.Length * len(lengths))()
    for entry, (name, length) in zip(table, lengths.items(), strict=True):
        if not 0 <= length < 2**32:
            raise Error(f"the length of {name!r} is {length}; it must be a count", Status.INVALID)
        entry.name = text(name)
        entry.length = length
    return table


class Kernel(_Object):
    """A compute shader, from SPIR-V bytes or from a file of SPIR-V, HLSL (.hlsl) or GLSL (.comp).

    flags are further arguments for the compiler, such as ["-HV", "2021", "-Zpr"]. With enable_16bit_types, HLSL has
    float16_t and its kin, and half takes 16 bits in place of 32. lengths gives, by name, the length of each array of
    resources that declares none.
    """

    def __init__(
        self,
        device: Device,
        source: bytes | str | os.PathLike[str],
        entry: str | None = None,
        *,
        flags: Sequence[str] = (),
        enable_16bit_types: bool = False,
        lengths: Mapping[str, int] | None = None,
    ) -> None:
        arrays = _length_table(lengths or {})
        if isinstance(flags, str):
            raise Error(f"flags is the string {flags!r}; it must be a list of arguments", Status.INVALID)
        if enable_16bit_types:
            flags = [*flags, "-enable-16bit-types"]
        if not isinstance(source, bytes):
            path = text(os.fspath(source))
            table = (ctypes.c_char_p * len(flags))(*map(text, flags))
            arguments = (path, text(entry), table, len(table), arrays, len(arrays))
            super().__init__("kernel_load_with_lengths", device._handle, *arguments)
        elif flags:
            raise Error("SPIR-V is compiled already, so a compiler's flags cannot change it", Status.INVALID)
        else:
            module = (source, len(source), text(entry))
            super().__init__("kernel_create_with_lengths", device._handle, *module, arrays, len(arrays))

    def dispatch(self, groups: Sequence[int], bindings: Mapping[str, Buffer | NDArray[Any] | Texture | str]) -> None:
        """Runs one to three counts of groups, and waits for them.

        A key is a resource's name, its register such as "u0", its binding number, or "push". An array that
        the kernel writes is changed in place, so it must be writable and C-contiguous. Where the shader declares
        32-bit numbers, an array of float64 or int64 is converted if the kernel only reads it, and otherwise refused.
        A texture takes an array of [height, width, channels] or a Texture, and a sampler text such as "linear,wrap".
        """
        if not 1 <= len(groups) <= 3 or not all(0 <= count < 2**32 for count in groups):
            raise Error(f"groups is {groups}; it must be one to three counts of 32 bits", Status.INVALID)
        table = (_library.Binding * len(bindings))()
        types = (ctypes.c_int * len(bindings))()
        views = (_library.View * len(bindings))()
        arrays = []  # kept until the call returns
        for i, (key, given) in enumerate(bindings.items()):
            table[i].key = text(key)
            value = given.data if isinstance(given, Texture) else given
            if isinstance(given, Texture):
                given._fill(views[i])
            if isinstance(value, str):
                views[i].sampler = text(value)
            elif isinstance(value, Buffer):
                table[i].buffer = value._handle
            else:
                array = _arrays.packed(value)
                arrays.append(array)
                table[i].data, table[i].bytes = array.ctypes.data, array.nbytes
                table[i].writable = array is value and value.flags.writeable
                types[i] = _arrays.type_of_numbers(array)
                _arrays.describe(array, views[i])
        call("kernel_dispatch_views", self._handle, *[*groups, 1, 1][:3], table, types, views, len(table))

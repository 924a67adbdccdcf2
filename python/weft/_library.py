"""The declarations of weft.h, for ctypes."""

import ctypes
import enum
import os
from ctypes import POINTER, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path


class Status(enum.IntEnum):
    """The kind of a failure."""

    FAILED = 1
    INVALID = 2
    BAD_HANDLE = 3
    NOT_FOUND = 4
    UNSUPPORTED = 5
    OUT_OF_MEMORY = 6
    DEVICE_LOST = 7
    BUSY = 8
    INTERNAL = 9


class Error(Exception):
    """A call that weft refused, or that failed."""

    def __init__(self, message: str, status: Status = Status.FAILED) -> None:
        super().__init__(message)
        self.status = status


class Adapter(ctypes.Structure):
    _fields_ = [("id", c_char * 32), ("name", c_char * 256), ("memory_bytes", c_uint64)]


_SHAPED = (("name", c_char_p), ("type", c_int), ("rank", c_int32), ("sizes", POINTER(c_int64)))


class Tensor(ctypes.Structure):
    _fields_ = _SHAPED + (("data", c_void_p), ("bytes", c_size_t))


class Port(ctypes.Structure):
    _fields_ = _SHAPED + (("optional", c_int32),)


class Binding(ctypes.Structure):
    _fields_ = [("key", c_char_p), ("buffer", c_uint64), ("data", c_void_p), ("bytes", c_size_t), ("writable", c_int32)]


class Length(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("length", c_uint32)]


COUNTS = ("width", "height", "depth", "layers", "levels", "first_level", "level_count")


class View(ctypes.Structure):
    _fields_ = [("sampler", c_char_p), ("format", c_char_p), *((name, c_uint32) for name in COUNTS), *_SHAPED[1:]]


Handle = c_uint64
_FLAGS: list[type] = [POINTER(c_char_p), c_size_t]
_LENGTHS: list[type] = [POINTER(Length), c_size_t]

_SIGNATURES: dict[str, list[type]] = {
    "close": [Handle],
    "adapters": [POINTER(Adapter), c_size_t, POINTER(c_size_t)],
    "device_open": [c_char_p, c_int32, POINTER(Handle)],
    "device_adapter": [Handle, POINTER(Adapter)],
    "model_load_with_precision": [Handle, c_char_p, c_char_p, POINTER(c_uint64), POINTER(Handle)],
    "model_inputs": [Handle, POINTER(POINTER(Port)), POINTER(c_size_t)],
    "model_outputs": [Handle, POINTER(POINTER(Port)), POINTER(c_size_t)],
    "model_run": [Handle, POINTER(Tensor), c_size_t, POINTER(Handle)],
    "result_outputs": [Handle, POINTER(POINTER(Tensor)), POINTER(c_size_t)],
    "buffer_create": [Handle, c_size_t, POINTER(Handle)],
    "buffer_write": [Handle, c_size_t, c_void_p, c_size_t],
    "buffer_read": [Handle, c_size_t, c_void_p, c_size_t],
    "kernel_create": [Handle, c_void_p, c_size_t, c_char_p, POINTER(Handle)],
    "kernel_load": [Handle, c_char_p, c_char_p, POINTER(Handle)],
    "kernel_load_with_flags": [Handle, c_char_p, c_char_p, *_FLAGS, POINTER(Handle)],
    "kernel_create_with_lengths": [Handle, c_void_p, c_size_t, c_char_p, *_LENGTHS, POINTER(Handle)],
    "kernel_load_with_lengths": [Handle, c_char_p, c_char_p, *_FLAGS, *_LENGTHS, POINTER(Handle)],
    "kernel_dispatch": [Handle, c_uint32, c_uint32, c_uint32, POINTER(Binding), c_size_t],
    "kernel_dispatch_typed": [Handle, c_uint32, c_uint32, c_uint32, POINTER(Binding), POINTER(c_int), c_size_t],
    "kernel_dispatch_views": [Handle, *[c_uint32] * 3, POINTER(Binding), POINTER(c_int), POINTER(View), c_size_t],
}

_library = ctypes.CDLL(str(Path(__file__).with_name("libweft.bin")))
_library.weft_last_error.restype = _library.weft_version.restype = c_char_p
for _name, _arguments in _SIGNATURES.items():
    getattr(_library, "weft_" + _name).argtypes = _arguments

_process = os.getpid()
version: str = _library.weft_version().decode()


def is_forked() -> bool:
    """Says whether this is the child of a fork, where Go's threads are missing and a call would hang."""
    return os.getpid() != _process


def call(name: str, *arguments: object) -> None:
    """Calls weft_NAME, without the global interpreter lock, and raises its failure."""
    if is_forked():
        raise Error("weft cannot be used after a fork; start the process with multiprocessing's 'spawn' method")
    if status := getattr(_library, "weft_" + name)(*arguments):
        raise Error(_library.weft_last_error().decode(), Status(status))


def text(value: str | None) -> bytes | None:
    """Returns a string as C takes it."""
    if value is not None and "\0" in value:
        raise Error(f"{value!r} has a NUL character", Status.INVALID)
    return None if value is None else value.encode(errors="surrogateescape")

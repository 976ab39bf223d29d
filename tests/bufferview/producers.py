"""DLPack from first principles, in ctypes, to produce and inspect what no library would."""

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

DELETER = ctypes.CFUNCTYPE(None, c_void_p)  # calls through this release the GIL
UNMAPPED = 0x1000  # reading it crashes, as reading device memory would


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32),
        ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16),
        ("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64),
    )  # fmt: skip


class Legacy(ctypes.Structure):
    _fields_ = ("tensor", Tensor), ("context", c_void_p), ("deleter", DELETER)


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32), ("minor", c_uint32), ("context", c_void_p), ("deleter", DELETER),
        ("flags", c_uint64), ("tensor", Tensor),
    )  # fmt: skip


def _api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_new = _api("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, c_void_p)
_pointer = _api("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)
_rename = _api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, c_char_p)
name_of = _api("PyCapsule_GetName", c_char_p, ctypes.py_object)
_USED = {b"dltensor": b"used_dltensor", b"dltensor_versioned": b"used_dltensor_versioned"}
_KEPT = []  # a view may call a deleter after the test that made it has ended


def contents(capsule):
    name = name_of(capsule)
    managed = (Legacy if name == b"dltensor" else Versioned).from_address(_pointer(capsule, name))
    managed.capsule = capsule
    return managed


def consume(capsule):
    """Take the tensor over, as a consumer does. Returns what must be called to give it back."""
    managed = contents(capsule)
    _rename(capsule, _USED[name_of(capsule)])
    return managed.deleter, ctypes.addressof(managed)


class Producer:
    """Exports whatever it is told to, and records the streams it is given and its deletions."""

    def __init__(self, data=UNMAPPED, shape=(2, 3), strides=None, *, major=1, flags=0, **fields):
        plain = {"device_type": 1, "ndim": len(shape or ()), "code": 2, "bits": 32, "lanes": 1}
        self.tensor = Tensor(data=data, **plain | fields)
        for field, values in (("shape", shape), ("strides", strides)):
            if values is not None:
                setattr(self.tensor, field, (c_int64 * len(values))(*values))
        self.major, self.flags, self.streams, self.deletions = major, flags, [], 0

    def _delete(self, _):
        self.deletions += 1

    def capsule(self, versioned=True, deleter=True):
        delete = DELETER(self._delete) if deleter else DELETER()
        if versioned:
            managed = Versioned(self.major, 0, None, delete, self.flags, self.tensor)
        else:
            managed = Legacy(self.tensor, None, delete)
        _KEPT.append(managed)
        name = b"dltensor_versioned" if versioned else b"dltensor"
        return _new(ctypes.addressof(managed), name, None)

    def __dlpack_device__(self):
        return self.tensor.device_type, self.tensor.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.streams.append(stream)
        return self.capsule(max_version is not None)


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)

"""The matrix product. NumPy in QGIS for Windows has no BLAS, so there the product is taken from SciPy's.

`scipy.linalg.blas` holds the GIL and copies strided arrays. The routines that SciPy exports for Cython do neither
when they are called through ctypes.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

_ROUTINES = {np.dtype(np.float32): ("sgemm", ctypes.c_float), np.dtype(np.float64): ("dgemm", ctypes.c_double)}
_GEMM = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)
#: Below this many multiplications a matrix, NumPy's own loop is done before a call through ctypes.
_LEAST_WORK = 2000

Layout = tuple[tuple[int, ...], tuple[int, ...]]


def numpy_has_blas() -> bool:
    # Before NumPy 1.26 the build is not described, and no QGIS ships one of those without BLAS.
    build = getattr(np.__config__, "CONFIG", None)
    return build is None or bool(build["Build Dependencies"]["blas"].get("found"))


@cache
def _gemm(name: str) -> Callable[..., None]:
    capsule = import_module("scipy.linalg.cython_blas").__pyx_capi__[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return _GEMM(pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule)))


def _storage(layout: Layout, itemsize: int) -> tuple[bytes, int] | None:
    """Return whether BLAS must transpose the matrices, and their leading dimension. None if it cannot read them."""
    (*_, rows, columns), (*_, down, across) = layout
    for transpose, lines, length, step, within in (
        (b"N", rows, columns, down, across),
        (b"T", columns, rows, across, down),
    ):
        # The stride along an axis of length 1 means nothing.
        step = step if lines > 1 else length * itemsize
        if (within == itemsize or length == 1) and step % itemsize == 0 and length <= step // itemsize < 2**31:
            return transpose, step // itemsize
    return None


def _offsets(layout: Layout, stack: tuple[int, ...]) -> list[int]:
    """Return where each matrix starts, in bytes, when the array is broadcast to a stack of that shape."""
    shape, strides = layout
    offsets = np.zeros((), int)
    for length, stride in zip(shape[:-2], strides[:-2], strict=True):
        offsets = offsets[..., None] + np.arange(length) * stride
    return np.broadcast_to(offsets, stack).ravel().tolist()


@dataclass(frozen=True)
class _Plan:
    """The arguments of the calls for arrays of certain shapes and strides."""

    #: Fortran takes even its numbers by address, so they are kept here.
    numbers: tuple[Any, ...]
    addresses: tuple[int, ...]
    offsets: list[tuple[int, int, int]]


@lru_cache(maxsize=1024)
def _plan(left: Layout, right: Layout, out: Layout, dtype: np.dtype) -> _Plan | None:
    of_left, of_right, of_out = (_storage(each, dtype.itemsize) for each in (left, right, out))
    if not (of_left and of_right and of_out and of_out[0] == b"N"):
        return None
    *stack, rows, columns = out[0]
    inner = left[0][-1]
    expected = (*np.broadcast_shapes(left[0][:-2], right[0][:-2]), left[0][-2], right[0][-1])
    if out[0] != expected or right[0][-2] != inner:
        raise ValueError(f"a product of {left[0]} and {right[0]} does not give {out[0]}")
    real = _ROUTINES[dtype][1]
    # BLAS stores by columns, so it is given the product of the transposes, in reverse order.
    numbers: tuple[Any, ...] = (
        ctypes.c_char(of_right[0]),
        ctypes.c_char(of_left[0]),
        *map(ctypes.c_int, (columns, rows, inner, of_right[1], of_left[1], of_out[1])),
        real(1),
        real(0),
    )
    offsets = zip(*(_offsets(each, tuple(stack)) for each in (left, right, out)), strict=True)
    return _Plan(numbers, tuple(map(ctypes.addressof, numbers)), list(offsets))


def _layout(array: np.ndarray) -> Layout:
    return array.shape, array.strides


def scipy_matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """As `np.matmul`, on SciPy's BLAS. `out` must share no memory with `left` or `right`."""
    if right.ndim == 1 < left.ndim and out is None:
        return scipy_matmul(left, right[:, None])[..., 0]
    if left.ndim == 1 < right.ndim and out is None:
        return scipy_matmul(left[None], right)[..., 0, :]
    dtype = np.result_type(left, right)
    small = min(left.ndim, right.ndim) < 2 or left.shape[-2] * left.shape[-1] * right.shape[-1] < _LEAST_WORK
    if small or dtype not in _ROUTINES or (out is not None and out.dtype != dtype):
        return np.matmul(left, right, out=out)
    left, right = left.astype(dtype, copy=False), right.astype(dtype, copy=False)
    if out is None:
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        out = np.empty((*stack, left.shape[-2], right.shape[-1]), dtype)
    plan = _plan(_layout(left), _layout(right), _layout(out), dtype)
    if plan is None:
        # Only rows or columns in a run of memory will do.
        out[...] = scipy_matmul(left.copy(), right.copy()) if out.size else 0
        return out
    gemm = _gemm(_ROUTINES[dtype][0])
    turn_right, turn_left, columns, rows, inner, right_step, left_step, out_step, one, zero = plan.addresses
    left_start, right_start, out_start = left.ctypes.data, right.ctypes.data, out.ctypes.data
    for left_offset, right_offset, out_offset in plan.offsets:
        gemm(
            *(turn_right, turn_left, columns, rows, inner),
            *(one, right_start + right_offset, right_step, left_start + left_offset, left_step),
            *(zero, out_start + out_offset, out_step),
        )
    return out


#: NumPy's is the faster where it has a BLAS, since it goes through a whole stack of matrices without the GIL.
matmul: Callable[..., np.ndarray] = np.matmul if numpy_has_blas() else scipy_matmul

if matmul is scipy_matmul:
    # Loaded now, so that a job finds this library when it limits BLAS's threads.
    _gemm("sgemm")

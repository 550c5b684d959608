"""The matrix product. NumPy in QGIS for Windows has no BLAS, so there the product is taken from SciPy's."""

from collections.abc import Callable
from ctypes import c_void_p
from functools import lru_cache

import numpy as np

from . import gemm

#: Below this many multiplications a matrix, NumPy's own loop is done before a call through ctypes.
_LEAST_WORK = 2000

Layout = tuple[tuple[int, ...], tuple[int, ...]]
Offsets = tuple[int, int, int]


def numpy_has_blas() -> bool:
    # Before NumPy 1.26 the build is not described, and no QGIS ships one of those without BLAS.
    build = getattr(np.__config__, "CONFIG", None)
    return build is None or bool(build["Build Dependencies"]["blas"].get("found"))


def _storage(layout: Layout, itemsize: int) -> gemm.Storage | None:
    """Return how the array's matrices lie in memory, or None if BLAS cannot read them."""
    (*_, rows, columns), (*_, down, across) = layout
    for by_columns, lines, length, step, within in (
        (False, rows, columns, down, across),
        (True, columns, rows, across, down),
    ):
        # The stride along an axis of length 1 means nothing.
        step = step if lines > 1 else length * itemsize
        if (within == itemsize or length == 1) and step % itemsize == 0 and length <= step // itemsize < 2**31:
            return gemm.Storage(by_columns, step // itemsize)
    return None


def _offsets(layout: Layout, stack: tuple[int, ...]) -> list[int]:
    """Return where each matrix starts, in bytes, when the array is broadcast to a stack of that shape."""
    shape, strides = layout
    offsets = np.zeros((), int)
    for length, stride in zip(shape[:-2], strides[:-2], strict=True):
        offsets = offsets[..., None] + np.arange(length) * stride
    return np.broadcast_to(offsets, stack).ravel().tolist()


@lru_cache(maxsize=1024)
def _plan(left: Layout, right: Layout, out: Layout, dtype: np.dtype) -> tuple[gemm.Product, list[Offsets]] | None:
    """Return the product for arrays of these shapes and strides, and the offsets at which to call it."""
    of_left, of_right, of_out = (_storage(each, dtype.itemsize) for each in (left, right, out))
    if not (of_left and of_right and of_out) or of_out.by_columns:
        return None
    *stack, rows, columns = out[0]
    inner = left[0][-1]
    expected = (*np.broadcast_shapes(left[0][:-2], right[0][:-2]), left[0][-2], right[0][-1])
    if out[0] != expected or right[0][-2] != inner:
        raise ValueError(f"a product of {left[0]} and {right[0]} does not give {out[0]}")
    offsets = zip(*(_offsets(each, tuple(stack)) for each in (left, right, out)), strict=True)
    return gemm.product(dtype, (rows, columns, inner), of_left, of_right, of_out.step), list(offsets)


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
    if small or dtype not in gemm.ROUTINES or (out is not None and out.dtype != dtype):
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
    product, offsets = plan
    left_start, right_start, out_start = left.ctypes.data, right.ctypes.data, out.ctypes.data
    for left_at, right_at, out_at in offsets:
        product(c_void_p(left_start + left_at), c_void_p(right_start + right_at), c_void_p(out_start + out_at))
    return out


#: NumPy's is the faster where it has a BLAS, since it goes through a whole stack of matrices without the GIL.
matmul: Callable[..., np.ndarray] = np.matmul if numpy_has_blas() else scipy_matmul

if matmul is scipy_matmul:
    gemm.load()

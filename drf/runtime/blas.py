"""The matrix product. NumPy in QGIS for Windows has no BLAS, so there the product is taken from SciPy's."""

from collections.abc import Callable
from ctypes import c_void_p
from functools import lru_cache

import numpy as np

from . import gemm

#: Below this many multiplications a matrix, NumPy's own loop is done before a call through ctypes. Set by judgement.
_MIN_MULTIPLICATIONS = 2000
#: How many combinations of shapes and strides keep their plan. Not tuned.
_CACHED_PLANS = 1024
#: The columns in a strip of a symmetric product. Narrower strips skip more of it, in less efficient calls.
_GRAM_STRIP = 192

#: An array's shape, and its strides in bytes.
Layout = tuple[tuple[int, ...], tuple[int, ...]]
#: Where one product's matrices start in the left, the right and the output array, in bytes.
Offsets = tuple[int, int, int]


def numpy_has_blas() -> bool:
    # Before NumPy 1.26 the build is not described, and no QGIS ships one of those without BLAS.
    build = getattr(np.__config__, "CONFIG", None)
    return build is None or bool(build["Build Dependencies"]["blas"].get("found"))


def _storage(layout: Layout, itemsize: int) -> gemm.Storage | None:
    """Return how the array's matrices lie in memory, or None if BLAS cannot read them."""
    shape, strides = layout
    rows, columns = shape[-2:]
    row_stride, column_stride = strides[-2:]
    # A line is a row, or a column if the matrix is stored by columns.
    for by_columns, lines, length, line_stride, value_stride in (
        (False, rows, columns, row_stride, column_stride),
        (True, columns, rows, column_stride, row_stride),
    ):
        # The stride along an axis of length 1 means nothing.
        step, remainder = divmod(line_stride if lines > 1 else length * itemsize, itemsize)
        contiguous = value_stride == itemsize or length == 1
        # BLAS takes the step as a 32-bit integer.
        if contiguous and not remainder and length <= step < 2**31:
            return gemm.Storage(by_columns, step)
    return None


def _offsets(layout: Layout, stack: tuple[int, ...]) -> list[int]:
    """Return where each matrix starts, in bytes, when the array is broadcast to a stack of that shape."""
    shape, strides = layout
    offsets = np.zeros((), int)
    for length, stride in zip(shape[:-2], strides[:-2], strict=True):
        offsets = offsets[..., None] + np.arange(length) * stride
    return np.broadcast_to(offsets, stack).ravel().tolist()


@lru_cache(maxsize=_CACHED_PLANS)
def _plan(left: Layout, right: Layout, out: Layout, dtype: np.dtype) -> tuple[gemm.Product, list[Offsets]] | None:
    """Return the product for arrays of these shapes and strides, and the offsets at which to call it."""
    left_storage, right_storage, out_storage = (_storage(each, dtype.itemsize) for each in (left, right, out))
    if not (left_storage and right_storage and out_storage) or out_storage.by_columns:
        return None
    left_shape, right_shape, out_shape = (shape for shape, _ in (left, right, out))
    *stack, rows, columns = out_shape
    inner = left_shape[-1]
    expected = (*np.broadcast_shapes(left_shape[:-2], right_shape[:-2]), left_shape[-2], right_shape[-1])
    if out_shape != expected or right_shape[-2] != inner:
        raise ValueError(f"a product of {left_shape} and {right_shape} does not give {out_shape}")
    offsets = zip(*(_offsets(each, tuple(stack)) for each in (left, right, out)), strict=True)
    product = gemm.product(dtype, (rows, columns, inner), left_storage, right_storage, out_storage.step)
    return product, list(offsets)


def _layout(array: np.ndarray) -> Layout:
    return array.shape, array.strides


def _is_transpose(left: np.ndarray, right: np.ndarray) -> bool:
    return left.ndim == 2 and left.ctypes.data == right.ctypes.data and _layout(left.T) == _layout(right)


def _gram(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix.T @ matrix`, of which only the upper half is computed, as NumPy's BLAS path does."""
    width = matrix.shape[1]
    out = np.empty((width, width), matrix.dtype)
    for start in range(0, width, _GRAM_STRIP):
        strip = slice(start, start + _GRAM_STRIP)
        scipy_matmul(matrix[:, strip].T, matrix[:, start:], out[strip, start:])
        out[strip.stop :, strip] = out[strip, strip.stop :].T
    return out


def scipy_matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return what `np.matmul` does, computed by SciPy's BLAS. `out` must share no memory with `left` or `right`."""
    if right.ndim == 1 < left.ndim and out is None:
        return scipy_matmul(left, right[:, None])[..., 0]
    if left.ndim == 1 < right.ndim and out is None:
        return scipy_matmul(left[None], right)[..., 0, :]
    if out is None and _is_transpose(left, right):
        return _gram(right)
    dtype = np.result_type(left, right)
    has_vector = min(left.ndim, right.ndim) < 2
    small = has_vector or left.shape[-2] * left.shape[-1] * right.shape[-1] < _MIN_MULTIPLICATIONS
    if small or dtype not in gemm.ROUTINES or (out is not None and out.dtype != dtype):
        return np.matmul(left, right, out=out)
    left = left.astype(dtype, copy=False)
    right = right.astype(dtype, copy=False)
    if out is None:
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        out = np.empty((*stack, left.shape[-2], right.shape[-1]), dtype)
    plan = _plan(_layout(left), _layout(right), _layout(out), dtype)
    if plan is None:
        # BLAS needs contiguous rows or columns, which copies have.
        out[...] = scipy_matmul(left.copy(), right.copy()) if out.size else 0
        return out
    product, offsets = plan
    left_start = left.ctypes.data
    right_start = right.ctypes.data
    out_start = out.ctypes.data
    for left_at, right_at, out_at in offsets:
        product(c_void_p(left_start + left_at), c_void_p(right_start + right_at), c_void_p(out_start + out_at))
    return out


#: NumPy's is the faster where it has a BLAS, since it goes through a whole stack of matrices without the GIL.
matmul: Callable[..., np.ndarray] = np.matmul if numpy_has_blas() else scipy_matmul

if matmul is scipy_matmul:
    gemm.load()

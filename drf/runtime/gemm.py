"""BLAS's matrix product from SciPy, through ctypes, which releases the GIL. `scipy.linalg.blas` would hold it."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char, c_int, c_void_p
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import scipy

#: By the type of the values: BLAS's name for the routine, and that type in C.
ROUTINES: dict[np.dtype, tuple[str, Any]] = {
    np.dtype(np.float32): ("sgemm", ctypes.c_float),
    np.dtype(np.float64): ("dgemm", ctypes.c_double),
}
#: CBLAS's constants.
_ROW_MAJOR = 101
_AS_STORED = 111
_TRANSPOSED = 112
#: Fortran's routine takes this many arguments, all by address.
_FORTRAN_ARGUMENTS = 13
#: A smaller product takes under 5 µs, less than passing the GIL to another thread and back, so it keeps the GIL.
#: That makes training on two threads an eighth faster; at four times this number, the gain is lost.
_BRIEF_MULTIPLICATIONS = 200_000

#: Multiplies the matrices at the first two addresses into the third.
Product = Callable[[c_void_p, c_void_p, c_void_p], None]


@dataclass(frozen=True)
class Storage:
    """How a matrix lies in memory."""

    by_columns: bool
    #: The number of values from the start of one row, or column, to the next.
    step: int


@cache
def _wheel_routine(name: str, hold_gil: bool) -> Any:
    """Return the C routine of the OpenBLAS in SciPy's wheel, which QGIS for Windows ships. None in other builds."""
    for path in Path(scipy.__file__).parents[1].glob("scipy.libs/*openblas*"):
        library = ctypes.PyDLL if hold_gil else ctypes.CDLL
        return getattr(library(str(path)), f"scipy_cblas_{name}", None)
    return None


@cache
def _fortran_routine(name: str, hold_gil: bool) -> Any:
    """Return the routine that every build of SciPy exports for Cython."""
    capsule = import_module("scipy.linalg.cython_blas").__pyx_capi__[name]
    name_signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_signature = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_name = name_signature(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = pointer_signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    address = get_pointer(capsule, get_name(capsule))
    function_type = ctypes.PYFUNCTYPE if hold_gil else ctypes.CFUNCTYPE
    gemm_signature = function_type(None, *[c_void_p] * _FORTRAN_ARGUMENTS)
    return gemm_signature(address)


def load() -> None:
    """Load SciPy's BLAS, so that a job finds it when it limits BLAS's threads."""
    import_module("scipy.linalg.cython_blas")


def product(dtype: np.dtype, sizes: tuple[int, int, int], left: Storage, right: Storage, out_step: int) -> Product:
    """Return the product for matrices of the given `sizes`: rows, columns, and the length that is summed over."""
    name, c_type = ROUTINES[dtype]
    rows, columns, inner = sizes
    hold_gil = rows * columns * inner < _BRIEF_MULTIPLICATIONS
    one = c_type(1)
    zero = c_type(0)
    # The C routine takes its numbers by value, which makes a call through ctypes about a third cheaper.
    gemm = _wheel_routine(name, hold_gil)
    if gemm:
        transposes = [_TRANSPOSED if each.by_columns else _AS_STORED for each in (left, right)]
        head = (_ROW_MAJOR, *transposes, rows, columns, inner, one)
        return lambda a, b, out: gemm(*head, a, left.step, b, right.step, zero, out, out_step)
    # Fortran takes numbers by address, and stores by columns. So it gets the transposes, in reverse order.
    gemm = _fortran_routine(name, hold_gil)
    transpose_flags = [byref(c_char(b"T" if each.by_columns else b"N")) for each in (right, left)]
    dimensions = [byref(c_int(each)) for each in (columns, rows, inner)]
    start = [*transpose_flags, *dimensions, byref(one)]
    a_step, b_step, c_step = (byref(c_int(each)) for each in (left.step, right.step, out_step))
    return lambda a, b, out: gemm(*start, b, b_step, a, a_step, byref(zero), out, c_step)

"""The matrix product for a NumPy without BLAS."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from drf.runtime import blas, gemm
from drf.runtime.blas import scipy_matmul
from scripts.plugin_zip import ROOT
from tests.helpers import polygons_in

#: Ways to hold the same values in memory.
LAYOUTS = (
    lambda x: x,
    lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2),
    lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    lambda x: np.repeat(x, 2, -1)[..., ::2],
    lambda x: x[..., ::-1, :].copy()[..., ::-1, :],
)
sides = st.sampled_from([0, 1, 2, 17, 64, 130])
stacks = st.sampled_from([(), (1,), (3,), (2, 1), (2, 3)])
# NumPy 2.5 itself goes wrong with an output whose rows run backwards.
layouts = st.tuples(st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS[:-1]))
types = st.sampled_from(["f4", "f8", "i2"])


@pytest.fixture(scope="module", params=["the wheel's, if any", "Fortran's"])
def routine(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "Fortran's":
            patch.setattr(gemm, "_wheel_routine", lambda *_: None)
        blas._plan.cache_clear()
        yield
    blas._plan.cache_clear()


@pytest.mark.usefixtures("routine")
@settings(max_examples=400)
@given(st.tuples(sides, sides, sides), stacks, stacks, types, types, layouts)
def test_it_gives_what_numpy_gives(shape, left_stack, right_stack, left_type, right_type, layouts):
    rng = np.random.default_rng(0)
    left = layouts[0](rng.integers(-9, 9, (*left_stack, *shape[:2])).astype(left_type))
    right = layouts[1](rng.integers(-9, 9, (*right_stack, *shape[1:])).astype(right_type))
    expected = left @ right
    out = layouts[2](np.ones_like(expected, order="C"))
    assert scipy_matmul(left, right, out=out) is out
    for found in (out, scipy_matmul(left, right)):
        assert found.dtype == expected.dtype
        assert np.array_equal(found, expected)


def test_vectors_and_mismatches_are_taken_as_numpy_takes_them():
    matrix = np.arange(9000.0).reshape(90, 100)
    assert np.array_equal(scipy_matmul(matrix, matrix[0]), matrix @ matrix[0])
    assert np.array_equal(scipy_matmul(matrix[:, 0], matrix), matrix[:, 0] @ matrix)
    with pytest.raises(ValueError, match="a product of"):
        scipy_matmul(matrix, matrix)


@pytest.mark.usefixtures("routine")
def test_other_threads_run_during_a_product():
    matrix, out = np.ones((2000, 2000), "f4"), np.zeros((2000, 2000), "f4")
    product = threading.Thread(target=scipy_matmul, args=(matrix, matrix, out))
    product.start()
    seen = set()
    while product.is_alive():
        seen.add(float(out[0, 0]))
    # BLAS adds up each value in parts, which this thread could not see if the GIL were held.
    assert seen - {0, 2000}


def test_detection_and_training_work_where_numpy_says_it_has_no_blas(ortho, truth, clean, tmp_path):
    script = (
        "import sys, numpy; numpy.__config__.CONFIG = {'Build Dependencies': {'blas': {'name': 'none'}}};"
        "from drf import api; from drf.runtime import blas; assert blas.matmul is blas.scipy_matmul;"
        "ortho, truth, found, model = sys.argv[1:]; api.detect(ortho, found);"
        "api.train(ortho, truth, model, steps=3); api.detect(ortho, found + '|layername=trained', model=model)"
    )
    found = tmp_path / "a.gpkg"
    subprocess.run([sys.executable, "-c", script, ortho, truth, found, tmp_path / "m.drf"], cwd=ROOT, check=True)
    assert shapely.equals_exact(polygons_in(f"{found}|layername=a"), polygons_in(clean), 1e-3).all()
    assert len(polygons_in(f"{found}|layername=trained")) == pytest.approx(len(polygons_in(clean)), rel=0.2)


@pytest.mark.parametrize("width", [1, 5, 192, 450])
def test_a_matrix_times_its_own_transpose_is_whole(width):
    matrix = np.random.default_rng(0).integers(-9, 9, (70, width)).astype(np.float32)
    assert np.array_equal(scipy_matmul(matrix.T, matrix), matrix.T @ matrix)
    assert np.array_equal(scipy_matmul(matrix, matrix.T), matrix @ matrix.T)

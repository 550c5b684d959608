"""Settings for the whole process. Only the `drf` command applies them: in QGIS or a user's program we are a guest."""

import os


def tune_own_process() -> None:
    """Call it before NumPy and GDAL are imported."""
    # Jobs hold BLAS to one thread anyway, so its others need not be started.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # In MB. A job reads each pixel about once, and GDAL would fill a twentieth of the machine's memory. On a raster
    # of 84 megapixels this lowers the peak from 700 to 500 MB, and costs no time.
    os.environ.setdefault("GDAL_CACHEMAX", "32")

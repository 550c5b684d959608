"""The tests here run twice: through the Python API, which the command wraps, and through QGIS."""

import pytest

from drf import api
from drf.errors import DrfError
from drf.output.formats import ALL_FORMATS, COMMON_FORMATS
from drf.progress import Progress
from tests.helpers import town_box, write_layer, write_raster


class Python:
    refusal = DrfError
    endings = tuple(COMMON_FORMATS)

    def detect(self, raster, output, report=lambda _: None, **options):
        return api.detect(raster, output, progress=Progress(report), **options)["count"]

    def regularize(self, polygons, output):
        return api.regularize(polygons, output)["count"]

    def density(self, buildings, output, zones):
        api.density(buildings, output, zones=zones)

    def change(self, before, after, output, area):
        api.change(before, after, output, area=area)


class Qgis:
    def __init__(self, core, run):
        from osgeo import gdal

        self.refusal = core.QgsProcessingException
        self.endings = tuple(ending for ending, format in ALL_FORMATS.items() if gdal.GetDriverByName(format.driver))
        self._core = core
        self._run = run

    def detect(self, raster, output, report=lambda _: None, **options):
        feedback = self._core.QgsProcessingFeedback()
        feedback.progressChanged.connect(lambda percent: report(percent / 100))
        parameters = {name.upper(): value for name, value in options.items()}
        return self._run("detect", feedback, INPUT=raster, OUTPUT=output, **parameters)["COUNT"]

    def regularize(self, polygons, output):
        return self._run("regularize", INPUT=polygons, OUTPUT=output)["COUNT"]

    def density(self, buildings, output, zones):
        self._run("density", INPUT=buildings, ZONES=zones, OUTPUT=output)

    def change(self, before, after, output, area):
        self._run("change", BEFORE=before, AFTER=after, AREA=area, OUTPUT=output)


@pytest.fixture(params=["python", pytest.param("qgis", marks=pytest.mark.qgis)])
def jobs(request):
    if request.param == "python":
        return Python()
    return Qgis(request.getfixturevalue("core"), request.getfixturevalue("run"))


@pytest.fixture(params=ALL_FORMATS)
def ending(request, jobs):
    if request.param not in jobs.endings:
        pytest.skip("this interface does not write the format")
    return request.param


@pytest.fixture(scope="session")
def houses(tmp_path_factory):
    boxes = [town_box(20 * number, 0, 20 * number + 12, 9) for number in range(3)]
    return write_layer(tmp_path_factory.mktemp("houses") / "houses.gpkg", boxes, number=[1, 2, 3])


@pytest.fixture(scope="session")
def corner(town, tmp_path_factory):
    """A raster of a few buildings, for tests that need many runs."""
    return write_raster(tmp_path_factory.mktemp("corner") / "corner.tif", town.pixels[:, :192, :192], town.transform)

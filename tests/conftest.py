import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

# conda-forge's PROJ would otherwise fetch datum grids from the internet. It reads this when rasterio is imported.
os.environ["PROJ_NETWORK"] = "OFF"

from drf import api
from scripts.town import CRS, draw_town
from tests.helpers import need, write_raster

pytest_plugins = ["tests.qgis_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "core" in item.fixturenames:
            item.add_marker("qgis")


@pytest.fixture(scope="session")
def town():
    return draw_town()


@pytest.fixture(scope="session")
def town_files(town, tmp_path_factory):
    return town.save(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="session")
def ortho(town_files):
    return town_files[0]


@pytest.fixture(scope="session")
def large_ortho(town, tmp_path_factory):
    """Nine towns, whose probability raster is larger than any other file of the job."""
    return write_raster(tmp_path_factory.mktemp("large") / "ortho.tif", np.tile(town.pixels, (3, 3)), town.transform)


@pytest.fixture(scope="session")
def vast_ortho(town, ortho):
    """A mosaic of 900 towns, on which a job lasts long enough to be stopped."""
    side, copies = town.pixels.shape[1], 30
    whole = f'xSize="{side}" ySize="{side}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{ortho.name}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" {whole}/>'
            f'<DstRect xOff="{column * side}" yOff="{row * side}" {whole}/></SimpleSource>'
            for row, column in np.ndindex(copies, copies)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = f"<SRS>{CRS}</SRS><GeoTransform>{str(town.transform.to_gdal())[1:-1]}</GeoTransform>"
    path = ortho.with_name("vast.vrt")
    path.write_text(
        f'<VRTDataset rasterXSize="{side * copies}" rasterYSize="{side * copies}">{place}{bands}</VRTDataset>'
    )
    return path


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture(scope="session")
def truth(town_files):
    return town_files[1]


@pytest.fixture(scope="session")
def clean(ortho, tmp_path_factory):
    """What the default settings find in the town."""
    path = tmp_path_factory.mktemp("clean") / "clean.gpkg"
    api.detect(ortho, path)
    return path


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("DRF_DATA", Path(__file__).parents[2] / "shared" / "data"))
    need(folder.is_dir(), "The real imagery in DRF_DATA")
    return folder

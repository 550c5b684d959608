import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from drf import api
from scripts.town import draw_town
from tests.helpers import write_raster

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
    if not folder.is_dir():
        pytest.skip("real imagery is absent: set DRF_DATA")
    return folder

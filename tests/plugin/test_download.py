"""Getting the encoder's weights through QGIS's network stack."""

import shutil
from pathlib import Path

import pytest

from drf.encoder import weights
from tests.helpers import write_raster
from tests.hub import FAULTS, hub, large_files, real_weights


@pytest.fixture(scope="module")
def content():
    return real_weights().read_bytes()


@pytest.fixture
def small(town, tmp_path):
    return write_raster(tmp_path / "small.tif", town.pixels[:, :32, :32], town.transform)


@pytest.fixture
def settings(core, monkeypatch):
    monkeypatch.delenv("DRF_ENCODER", raising=False)
    folder = Path(core.QgsApplication.qgisSettingsDirPath())
    yield folder
    shutil.rmtree(folder / "drf_structures", ignore_errors=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_download_leaves_nothing_and_names_the_way_around(
    fault, content, core, run, small, settings, monkeypatch
):
    with hub(content, fault) as (address, _):
        monkeypatch.setenv("HF_ENDPOINT", address)
        with pytest.raises(core.QgsProcessingException, match="DRF_ENCODER"):
            run("describe", INPUT=small, DESCRIPTORS=["encoder"], RASTER=small.with_name("a.tif"))
    assert not large_files(settings)


def test_a_download_can_be_cancelled(content, core, run, small, settings, monkeypatch):
    feedback = core.QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda percent: percent and feedback.cancel())
    with hub(content) as (address, _):
        monkeypatch.setenv("HF_ENDPOINT", address)
        with pytest.raises(core.QgsProcessingException, match="Cancelled"):
            run("describe", feedback, INPUT=small, DESCRIPTORS=["encoder"], RASTER=small.with_name("a.tif"))
    assert not large_files(settings)


def test_qgis_process_downloads_it_once_without_the_hubs_client(content, qgis_process, profile, small, settings):
    parameters = {"INPUT": small, "DESCRIPTORS": "encoder", "RASTER": "a.tif"}
    with hub(content) as (address, requests):
        for _ in range(2):
            done = qgis_process(
                "drf:describe", {"HF_ENDPOINT": address, "ALSO_HIDDEN": "huggingface_hub"}, **parameters
            )
            assert '"BANDS": 768' in done.stdout, done.stderr
    assert requests == [("GET", weights.url(""))]
    for path in large_files(Path(profile["QGIS_CUSTOM_CONFIG_PATH"], "profiles/default/drf_structures")):
        path.unlink()

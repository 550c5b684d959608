"""The pretrained encoder: its forward pass, its descriptors, and getting its weights."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from drf import api
from drf.descriptors import View
from drf.encoder import weights
from drf.encoder.embedding import DEVIATION, MEAN
from drf.encoder.encoder import Encoder
from drf.errors import DrfError
from drf.imagery.ortho import Picture
from drf.models.file import load_model
from drf.sites.supports import Support
from scripts.plugin_zip import ROOT
from tests.helpers import town_box, write_raster
from tests.hub import FAULTS, hub, large_files, real_weights


@pytest.fixture(scope="module")
def stored():
    return real_weights()


@pytest.fixture(scope="module")
def encoder(stored):
    return Encoder(stored)


@pytest.fixture(scope="module")
def small(town, tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("small") / "small.tif", town.pixels[:, :64, :96], town.transform)


def picture_of(town, rows, columns):
    return Picture(np.moveaxis(town.pixels[:, :rows, :columns], 0, 2).copy(), np.ones((rows, columns), bool))


@pytest.mark.parametrize("shape", [(256, 256), (80, 208)])
def test_its_tokens_are_those_of_transformers(shape, encoder, town):
    torch = pytest.importorskip("torch", reason="`make test-encoder` has PyTorch and runs this")
    from transformers import AutoModel

    picture = picture_of(town, *shape)
    pixels = torch.from_numpy(picture.pixels).permute(2, 0, 1)[None] / 255
    shrunk = torch.nn.functional.interpolate(pixels, [side // 16 * 14 for side in shape], mode="bilinear")
    scaled = (shrunk - torch.tensor(MEAN)[:, None, None]) / torch.tensor(DEVIATION)[:, None, None]
    with torch.no_grad():
        model = AutoModel.from_pretrained(weights.NAME, revision=weights.REVISION).eval()
        states = model(scaled, output_hidden_states=True).hidden_states
    depths = (4, 8, 12)
    expected = np.hstack([torch.nn.functional.layer_norm(states[depth][0, 1:], (768,)) for depth in depths])
    # Tokens have a variance of 1. The difference comes from the approximate GELU.
    errors = np.abs(encoder.tokens(picture, depths).reshape(expected.shape) - expected)
    assert errors.mean() < 0.001
    assert errors.max() < 0.1


def test_what_lies_under_no_data_has_no_say(encoder, town):
    picture = picture_of(town, 64, 64)
    picture.valid[:, 32:] = False
    tokens = encoder.tokens(picture)
    picture.pixels[:, 32:] = 0
    assert np.array_equal(encoder.tokens(picture), tokens)
    assert not tokens[:, 2:].any()
    assert np.allclose(tokens[:, :2].var(2), 1, atol=1e-3)


def test_a_worker_is_sent_its_path_and_not_its_weights(encoder, town):
    tokens = encoder.tokens(picture_of(town, 32, 32))
    sent = pickle.dumps(encoder)
    assert len(sent) < 1000
    assert np.array_equal(pickle.loads(sent).tokens(picture_of(town, 32, 32)), tokens)


def test_a_site_gets_the_mean_of_the_tokens_under_it(town):
    picture = picture_of(town, 32, 64)
    tokens = np.arange(8, dtype=np.float32).reshape(2, 4, 1)
    view = View(picture, Support.from_name("patches", 32).cut(picture.pixels), {})
    assert view.cell_means(tokens, 16).ravel().tolist() == [(0 + 1 + 4 + 5) / 4, (2 + 3 + 6 + 7) / 4]


@pytest.mark.usefixtures("stored")
def test_sites_and_polygons_are_described(small):
    assert len(api.describe(small, descriptors="encoder").columns["token768_1"]) == 2 * 3  # 16 × 24 m
    plot = api.describe(small).polygons[4]
    assert np.isfinite(api.describe(small, descriptors="encoder", polygons=[plot]).columns["token1"]).all()


@pytest.mark.usefixtures("stored")
def test_a_polygons_tokens_do_not_depend_on_the_other_polygons(ortho):
    plots = [town_box(40, 40, 52, 52), town_box(90, 20, 100, 30), town_box(140, 60, 150, 70)]
    alone, among = (api.describe(ortho, descriptors="encoder", polygons=each).columns for each in (plots[:1], plots))
    assert [values[0] for values in among.values()] == pytest.approx([values[0] for values in alone.values()], abs=1e-4)


@pytest.mark.usefixtures("stored")
def test_a_model_learns_from_it_and_names_it(ortho, truth, out):
    api.exportchips(ortho, truth, out / "chips", count=3)
    assert api.train_chips(out / "chips", out / "m.drf", descriptors="encoder", basis="linear")["iou"] > 0.6
    assert load_model(out / "m.drf").to_parts()[0]["encoder"] == "facebook/dinov2-base"
    chip = sorted((out / "chips").glob("*.jpg"))[0]
    assert api.detect(chip, model=out / "m.drf", pixel_size=0.5)["count"] > 0


def test_what_would_not_fit_in_memory_is_refused(small):
    with pytest.raises(DrfError, match="common factor of 8"):
        api.describe(small, descriptors="encoder", support="pixels")
    with pytest.raises(DrfError, match="only for the layer"):
        api.describe(small, image=small.with_name("a.tif"), descriptors="encoder", support="slic")


def test_a_folder_with_other_weights_is_refused_and_kept(small, tmp_path, monkeypatch):
    (tmp_path / weights.FILE).write_bytes(b"other")
    monkeypatch.setenv("DRF_ENCODER", str(tmp_path))
    with pytest.raises(DrfError, match="DRF_ENCODER names"):
        api.describe(small, descriptors="encoder")
    assert (tmp_path / weights.FILE).read_bytes() == b"other"


def drf(address, home, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "DRF_ENCODER"))}
    environment |= {"HF_ENDPOINT": address, "HF_HOME": str(home), "NO_PROXY": "127.0.0.1", **variables}
    command = [sys.executable, "-m", "drf", *arguments]
    return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_download_leaves_nothing_and_names_the_way_around(fault, stored, small, out, tmp_path):
    with hub(stored.read_bytes(), fault) as (address, _):
        done = drf(address, tmp_path / "home", "describe", small, out / "a.gpkg", "--descriptors", "encoder")
    assert done.returncode == 1
    assert "DRF_ENCODER" in done.stderr
    assert "Traceback" not in done.stderr
    assert not large_files(tmp_path)


def test_it_is_downloaded_once_and_only_when_it_is_chosen(stored, small, out, tmp_path):
    describe = ("describe", small, out / "a.gpkg", "--descriptors", "encoder")
    with hub(stored.read_bytes()) as (address, requests):
        assert drf(address, tmp_path, "detect", small, out / "b.gpkg").returncode == 0
        assert drf(address, tmp_path, *describe, DRF_ENCODER=str(stored.parent)).returncode == 0
        assert not requests
        assert "346 MB" in drf(address, tmp_path, *describe).stderr
        assert [path for method, path in requests if method == "GET" and "safetensors" in path] == [weights.url("")]
        requests.clear()
        assert drf(address, tmp_path, *describe).returncode == 0
        assert not requests

import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from drf import api
from drf.errors import DrfError
from drf.geometry.scores import Overlap
from drf.labels.site_files import format_labels, read_labels
from scripts.plugin_zip import ROOT


@pytest.fixture(scope="module")
def chips(ortho, truth, tmp_path_factory):
    folders = [tmp_path_factory.mktemp("chips") for _ in range(2)]
    for folder, rotate in zip(folders, (True, False), strict=True):
        api.exportchips(ortho, truth, folder, count=12, rotate=rotate)
    return folders


@pytest.mark.parametrize(
    "recipe", [{"descriptors": ("orientation", "statistics")}, {"method": "network", "steps": 30}], ids=str
)
def test_exported_chips_train_a_model_that_labels_others(recipe, chips, tmp_path):
    api.train_chips(chips[0], tmp_path / "m.drf", **recipe)

    def score(threshold):
        api.label_chips(chips[1], tmp_path / "out", model=tmp_path / "m.drf", threshold=threshold)
        pairs = [(tmp_path / "out" / f"predicted{path.name}", path) for path in chips[1].glob("*.txt")]
        return sum((Overlap.of(*(read_labels(each, (256, 256)) > 0 for each in pair)) for pair in pairs), Overlap())

    assert score(0.5).iou > 0.65
    assert score(0.9).found < score(0.1).found


def test_chips_of_any_name_are_labelled(chips, out, tmp_path):
    names = ["náves (1)", "tile+2"]
    for name in names:
        shutil.copy(next(chips[1].glob("*.jpg")), out / f"{name}.jpg")
    api.label_chips(out, tmp_path / "labels", model=ROOT / "drf/models/sites.drf")
    assert {each.name for each in (tmp_path / "labels").iterdir()} == {f"predicted{name}.txt" for name in names}


@pytest.mark.parametrize(
    "text",
    ["0,1,\n2,0,\n", "0,1,\r\n2,0,\r\n", "\ufeff0,1\n\n2,0", "0;1\r2;0\r;\r", "0\t1\n2\t0\n", '"0","1",,\n 2 , 0 \n'],
)
def test_label_files_as_users_save_them(text, tmp_path):
    (tmp_path / "0.txt").write_bytes(text.encode())
    assert format_labels(read_labels(tmp_path / "0.txt", (32, 40))) == "0,1,\n2,0,\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0,1\n2", "line 2: it has 1 sites"),
        (b"0,,1\n0,1", "line 1: '' is not"),
        (b"0,1\n0,x", "line 2: 'x' is not"),
        (b"0,1,0\n0,1,0", r"\(2, 3\) rows and columns"),
        (b"\n", "no site labels"),
        ("0,1\n0,1".encode("utf-16"), "not UTF-8"),
        (bytes(2_000_000), "over 1 MB"),
    ],
    ids=range(7),
)
def test_bad_label_files_name_the_cause(content, message, tmp_path):
    (tmp_path / "0.txt").write_bytes(content)
    with pytest.raises(DrfError, match=rf"0\.txt.*{message}"):
        read_labels(tmp_path / "0.txt", (32, 32))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary(max_size=30) | st.text("012,;\r\n -.²\ufeff", max_size=14).map(str.encode))
def test_any_bytes_give_labels_or_a_clear_error(tmp_path, content):
    (tmp_path / "0.txt").write_bytes(content)
    with suppress(DrfError):
        labels = read_labels(tmp_path / "0.txt", (16, 32))
        assert labels.shape == (1, 2)
        assert np.all(labels >= 0)

import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from drf.choices import PRESETS
from drf.errors import DrfError
from drf.imagery.ortho import Picture
from drf.models.file import MOST_BYTES, choose_model, load_model, preset_path, save_model

fuzzing = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
junk = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 70) | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def members(preset):
    with zipfile.ZipFile(preset_path(preset)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def works(model):
    side = model.layout.unit * 2
    field = model.field(Picture(np.full((side, side, 3), 99, np.uint8), np.ones((side, side), bool)))
    return np.isfinite(field.association).all() and (field.coupling >= 0).all()


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_small_credited_and_survives_saving(preset, tmp_path):
    save_model(choose_model(preset), tmp_path / "copy.drf")
    with zipfile.ZipFile(tmp_path / "copy.drf") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members(preset)
    assert preset_path(preset).stat().st_size < 5e6
    assert "OpenStreetMap contributors" in choose_model(preset).card.credits


def test_missing_newer_and_oversized_files_get_clear_errors(tmp_path):
    with pytest.raises(DrfError, match=r"Cannot read the model.*none\.drf"):
        load_model(tmp_path / "none.drf")
    with pytest.raises(DrfError, match="newer"):
        load_model(packed(tmp_path / "a.drf", {"model.json": '{"format": 2}'}))
    with pytest.raises(DrfError, match="more than 64 MB"):
        load_model(packed(tmp_path / "a.drf", {"model.json": bytes(MOST_BYTES + 1)}, zipfile.ZIP_DEFLATED))


@fuzzing
@given(st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_damaged_bytes_give_a_clear_error_or_the_same_model(tmp_path, place, noise, cut):
    whole = preset_path("sites").read_bytes()
    at = int(place * len(whole))
    (tmp_path / "a.drf").write_bytes(whole[:at] + noise + (b"" if cut else whole[at + len(noise) :]))
    with suppress(DrfError):
        assert (load_model(tmp_path / "a.drf").association == choose_model("sites").association).all()


@fuzzing
@given(st.sampled_from(PRESETS), st.data())
def test_any_header_gives_a_clear_error_or_a_model_that_works(tmp_path, preset, data):
    files = members(preset)
    node = header = json.loads(files["model.json"])
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    node[key] = data.draw(junk)
    with suppress(DrfError):
        assert works(load_model(packed(tmp_path / "a.drf", files | {"model.json": json.dumps(header)})))

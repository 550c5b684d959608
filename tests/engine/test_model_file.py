import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from drf.errors import DrfError
from drf.imagery.grid import GridRule
from drf.imagery.ortho import Picture
from drf.models.file import FORMAT_VERSION, MAX_BYTES, choose_model, load_model, preset_path, save_model
from drf.options import PRESETS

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
    side = 64 if model.kind == "head" else model.layout.unit * 2
    tokens = np.ones((4, 4, 768 * len(model.depths))) if model.kind == "head" else None
    field = model.field(Picture(np.full((side, side, 3), 99, np.uint8), np.ones((side, side), bool), tokens))
    return np.isfinite(field.association).all() and (field.coupling >= 0).all()


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_credited_and_survives_saving(preset, tmp_path):
    save_model(choose_model(preset), tmp_path / "copy.drf")
    with zipfile.ZipFile(tmp_path / "copy.drf") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members(preset)
    assert "OpenStreetMap contributors" in choose_model(preset).card.credits


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_small(preset):
    assert preset_path(preset).stat().st_size < 5e6


def test_missing_newer_and_oversized_files_get_clear_errors(tmp_path):
    with pytest.raises(DrfError, match=r"Cannot read the model.*none\.drf"):
        load_model(tmp_path / "none.drf")
    with pytest.raises(DrfError, match="newer"):
        load_model(packed(tmp_path / "a.drf", {"model.json": json.dumps({"format": FORMAT_VERSION + 1})}))
    with pytest.raises(DrfError, match="more than 64 MB"):
        load_model(packed(tmp_path / "a.drf", {"model.json": bytes(MAX_BYTES + 1)}, zipfile.ZIP_DEFLATED))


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


def test_a_network_stored_in_format_1_gives_the_field_that_it_gave_when_released(tmp_path):
    layers = [(2, 1, 4, 1, None), (2, 3, 1, 1, None), (3, 1, 2, 1, None), (2, 1, 1, 2, 1), (3, 1, 1, 2, None)]
    shapes = [(1, 1, 48, 2), (2,), (3, 3, 2, 2), (2,), (1, 1, 8, 3), (3,), (1, 1, 3, 8), (8,), (1, 1, 2, 12), (12,)]
    card = {"pixel_size": 0.5, "channels": ["red", "green", "blue"], "confidence": [0, 1] + [0] * 8}
    described = [dict(zip(("width", "size", "fold", "unfold", "skip"), each, strict=True)) for each in layers]
    header = {
        "format": 1,
        "kind": "network",
        "card": card | {"least_confidence": 0.0, "merging": [], "credits": "Ours."},
        "settings": {"layers": described, "strength": 0.25, "wall": 0.55, "offset": 0.5},
        "arrays": dict(enumerate(shapes)),
    }
    arrays = {
        f"arrays/{n}": np.sin(np.arange(np.prod(shape)) + n, dtype="<f4").tobytes() for n, shape in enumerate(shapes)
    }
    model = load_model(packed(tmp_path / "old.drf", {"model.json": json.dumps(header), **arrays}))
    pixels = (np.arange(32 * 64 * 3) ** 2 % 251).astype(np.uint8).reshape(32, 64, 3)
    field = model.field(Picture(pixels, np.ones((32, 64), bool)))
    assert (model.card.credits, model.shortcuts) == ("Ours.", None)
    assert model.card.grid == GridRule(0.5, 0.5, zoom=1, on_ground=False)
    assert field.association[::101] == pytest.approx([6.7879, -0.3119, 2.2322, -0.251, 13.4634, -0.8504], abs=1e-3)
    assert field.coupling[::201] == pytest.approx([0.0067, 0.2353, 0.1582, 0.0558, 0.1943], abs=1e-3)

"""An output is written under its own name, whole, with the others of its job, and leaves nothing open or behind."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

import pyogrio
import pytest
import rasterio

from drf.output.formats import ALL_FORMATS
from tests.helpers import contents, polygons_in

WINDOWS = sys.platform == "win32"
NAMES = ["new!houses", "a;b", "50% #1 & 'more'", "Žďár 東京", "-x", "gpkg_1", "a.b c", "{a}[1]$(x)"]
# On Windows a whole path has at most 260 characters.
NAMES += ["x" * (60 if WINDOWS else 120)]
NAMES += [] if WINDOWS else ["a|b", "12:30", 'say "x"', "what?a=*", "back\\slash"]


def count_rows(path, scratch):
    """Read a copy under a plain name, so that the product's own handling of names plays no part."""
    scratch.mkdir(exist_ok=True)
    for file in path.parent.iterdir():
        if file.stem == path.stem:
            shutil.copyfile(file, scratch / f"plain{file.suffix}")
    return len(pyogrio.read_bounds(scratch / f"plain{path.suffix}")[0])


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_a_name_is_only_a_name(name, jobs, houses, out, tmp_path):
    folder = out / name
    for ending in set(jobs.endings) - {".parquet"}:
        assert jobs.regularize(houses, folder / f"{name}{ending}") == 3
        assert count_rows(folder / f"{name}{ending}", tmp_path / "plain") == 3, ending
        assert [each.name for each in out.iterdir()] == [name]
        assert {each.stem for each in folder.iterdir()} == {name}
        shutil.rmtree(folder)


@pytest.mark.parametrize("name", NAMES[:-5] if not WINDOWS else NAMES, ids=lambda name: str(NAMES.index(name)))
def test_files_with_any_name_serve_as_inputs(name, jobs, corner, out):
    folder = out / name
    folder.mkdir()
    raster = Path(shutil.copyfile(corner, folder / f"{name}.tif"))
    count = jobs.detect(raster, folder / f"{name}.shp", probability=folder / f"{name} 2.tif")
    assert jobs.regularize(folder / f"{name}.shp", folder / f"{name}.gpkg") == count > 0
    assert jobs.regularize(folder / f"{name}.gpkg", out / "last.fgb") == count
    with rasterio.open(shutil.copyfile(folder / f"{name} 2.tif", out / "plain.tif")) as probability:
        assert probability.read().max() > 0.9


def test_a_file_holds_the_format_that_its_ending_says(ending, jobs, houses, out):
    jobs.regularize(houses, out / f"a{ending.upper()}")
    if ending == ".parquet":
        assert (out / "a.PARQUET").read_bytes().startswith(b"PAR1")
    else:
        driver = pyogrio.read_info(out / f"a{ending.upper()}")["driver"]
        assert driver.removeprefix("LIB") == ALL_FORMATS[ending].driver


@pytest.mark.parametrize("name", ["p.png", "p.img", "p.gpkg", "p.jpg"])
def test_a_probability_raster_is_refused_an_ending_that_is_not_a_tiffs(name, jobs, corner, out):
    with pytest.raises(jobs.refusal, match=r"tif|not supported"):
        jobs.detect(corner, out / "a.gpkg", probability=out / name)
    assert not contents(out)


def open_files():
    found = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found.add(descriptor.readlink())
    return found


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="the system does not list open files")
def test_no_file_is_open_when_it_is_renamed_or_removed(ending, jobs, corner, out, monkeypatch):
    touched, still_open = [], []

    def watched(move):
        def watch(*paths, **options):
            touched.append(paths[0])
            still_open.extend(open_files() & {Path(each).absolute() for each in paths})
            return move(*paths, **options)

        return watch

    for name in ("rename", "replace", "unlink", "remove"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
        # Python 3.10's pathlib keeps its own references to these.
        if name != "remove":
            monkeypatch.setattr(Path, name, watched(getattr(Path, name)))
    earlier = open_files()
    for _ in range(2):
        jobs.detect(corner, out / f"a{ending}", probability=out / "p.tif")
    assert touched
    assert still_open == []
    assert [each for each in open_files() - earlier if out in each.parents or ".drf-" in str(each)] == []


@pytest.mark.skipif(not WINDOWS, reason="only Windows refuses to replace an open file")
@pytest.mark.parametrize("held", ["a.shp", "a.dbf", "p.tif"])
def test_an_open_output_is_refused_before_the_work(held, jobs, corner, out):
    jobs.detect(corner, out / "a.shp", probability=out / "p.tif")
    earlier, reports = contents(out), []
    with (out / held).open("rb"), pytest.raises(jobs.refusal, match="open in QGIS or another program"):
        jobs.detect(corner, out / "a.shp", reports.append, probability=out / "p.tif", min_area=200)
    assert reports == []
    assert contents(out) == earlier


@pytest.mark.skipif(not WINDOWS, reason="only Windows refuses to replace an open file")
@pytest.mark.parametrize("held", ["a.shp", "a.shx", "a.dbf", "p.tif"])
def test_an_output_that_is_opened_during_the_work_leaves_all_as_they_were(held, jobs, corner, out):
    jobs.detect(corner, out / "a.shp", probability=out / "p.tif")
    earlier, opened = contents(out), []

    def open_it(_):
        opened.append((out / held).open("rb"))

    with pytest.raises(jobs.refusal, match="open in QGIS or another program"):
        jobs.detect(corner, out / "a.shp", open_it, probability=out / "p.tif", threshold=0.9)
    for file in opened:
        file.close()
    assert contents(out) == earlier


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson"])
@pytest.mark.parametrize("blocked", ["layer", "raster"])
def test_outputs_are_published_together_or_not_at_all(name, blocked, jobs, corner, out):
    layer, raster = out / "layer" / name, out / "raster" / "p.tif"
    jobs.detect(corner, layer, probability=raster)
    lost, kept = (layer, raster) if blocked == "layer" else (raster, layer)
    earlier = contents(kept.parent)

    def put_a_folder_in_its_place(_):
        if lost.is_file():
            lost.unlink()
            (lost / "inside").mkdir(parents=True)

    with pytest.raises(jobs.refusal, match=f"{lost.name} is a folder"):
        jobs.detect(corner, layer, put_a_folder_in_its_place, probability=raster, threshold=0.95)
    assert contents(kept.parent) == earlier


@pytest.mark.skipif(WINDOWS, reason="Windows has no umask")
@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_an_output_gets_the_permissions_of_any_new_file(umask, ending, jobs, corner, out):
    earlier = os.umask(umask)
    try:
        jobs.detect(corner, out / f"a{ending}", probability=out / "p.tif")
    finally:
        os.umask(earlier)
    assert {stat.S_IMODE(each.stat().st_mode) for each in out.iterdir()} == {0o666 & ~umask}


def test_an_old_shapefiles_index_goes_with_it(jobs, houses, clean, out):
    jobs.regularize(clean, out / "a.shp")
    (out / "a.qix").write_bytes(b"of the old polygons")
    (out / "a.qml").write_text("the user's style")
    jobs.regularize(houses, out / "a.shp")
    assert set(contents(out)) == {"a.shp", "a.shx", "a.dbf", "a.prj", "a.cpg", "a.qml"}
    assert len(polygons_in(out / "a.shp")) == 3


def test_a_layer_without_rows_is_still_a_layer(ending, jobs, corner, out):
    assert jobs.detect(corner, out / f"a{ending}", min_area=1e6) == 0
    assert (out / f"a{ending}").stat().st_size

import os
import sqlite3
import sys
from contextlib import closing

import pyogrio
import pytest
import threadpoolctl

from drf import api
from drf.errors import Cancelled, DrfError
from drf.progress import Progress
from tests import forms
from tests.helpers import contents, disk_full_after, polygons_in, town_box, write_layer


def cancel(_):
    raise Cancelled


def test_a_failure_or_a_cancel_leaves_earlier_outputs_as_they_were(town, ortho, out, tmp_path):
    api.detect(ortho, out / "a.gpkg", probability=out / "p.tif")
    earlier = contents(out)
    with pytest.raises(DrfError, match=r"cut\.tif"):
        api.detect(forms.truncated(town, tmp_path), out / "a.gpkg", probability=out / "p.tif")
    with pytest.raises(Cancelled):
        api.detect(ortho, out / "a.gpkg", probability=out / "p.tif", progress=Progress(cancel))
    assert contents(out) == earlier


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.fgb", "a.shp"])
@pytest.mark.parametrize("short_by", [0.5, 0.01])
def test_a_full_disk_is_never_a_success(name, short_by, clean, out):
    api.regularize(clean, out / name)
    earlier = contents(out)
    with (
        disk_full_after(int(len(earlier[name]) * (1 - short_by))),
        pytest.raises(DrfError, match=f"Cannot write.*{name}"),
    ):
        api.regularize(clean, out / name)
    assert contents(out) == earlier


@pytest.mark.parametrize("short_by", [0.5, 0.01])
def test_a_probability_raster_that_does_not_fit_publishes_nothing(short_by, large_ortho, out):
    ortho = large_ortho
    api.detect(ortho, out / "a.fgb", probability=out / "p.tif")
    earlier = contents(out)
    with disk_full_after(int(len(earlier["p.tif"]) * (1 - short_by))), pytest.raises(DrfError, match=r"p\.tif"):
        api.detect(ortho, out / "a.fgb", probability=out / "p.tif", min_area=500)
    assert contents(out) == earlier


def test_a_place_that_cannot_be_written_is_refused_before_the_work(ortho):
    with pytest.raises(DrfError, match=r"Cannot write.*a\.gpkg"):
        api.detect(ortho, ortho / "a.gpkg", progress=Progress(cancel))


def test_an_output_may_not_overwrite_an_input(ortho, truth, out):
    # Windows lets only administrators make a symbolic link.
    (os.link if sys.platform == "win32" else os.symlink)(ortho, out / "link.tif")
    for job in (
        lambda: api.detect(ortho, truth, area=truth),
        lambda: api.detect(ortho, out / "a.gpkg", probability=out / "link.tif"),
        lambda: api.train(ortho, truth, out / "m.drf", report=out / "m.drf"),
        lambda: api.regularize(f"{truth}|layername=buildings", truth),
        lambda: api.assess(truth, truth, report=truth),
    ):
        with pytest.raises(DrfError, match="would overwrite"):
            job()


def test_other_layers_of_a_geopackage_are_kept_even_while_it_is_open(ortho, out):
    write_layer(out / "parcels.gpkg", [town_box(0, 0, 9, 9)]).rename(out / "work.gpkg")
    with closing(sqlite3.connect(out / "work.gpkg")) as other:
        other.execute("PRAGMA journal_mode=WAL")
        other.execute("CREATE TABLE notes (text)")
        other.commit()
        api.detect(ortho, out / "work.gpkg")
        count = api.detect(ortho, out / "work.gpkg", min_area=500)["count"]
        assert other.execute("SELECT count(*) FROM work").fetchone() == (count,)
    assert {name for name, _ in pyogrio.list_layers(out / "work.gpkg")} == {"parcels", "work", "notes"}
    assert len(polygons_in(f"{out}/work.gpkg|layername=parcels")) == 1
    with pytest.raises(DrfError, match="has 2 layers"):
        polygons_in(out / "work.gpkg")


def test_a_named_layer_may_go_into_the_geopackage_of_an_input(clean, out):
    work = write_layer(out / "work.gpkg", polygons_in(clean))
    api.regularize(f"{work}|layername=work", f"{work}|layername=straight")
    assert [name for name, _ in pyogrio.list_layers(work)] == ["work", "straight"]


def test_files_that_an_input_is_made_of_are_safe(town, tmp_path):
    inner = forms.converted(town, tmp_path, "inner.vrt", "VRT")
    (tmp_path / "outer.vrt").write_text(inner.read_text().replace("a.tif", "inner.vrt"))
    with pytest.raises(DrfError, match="would overwrite"):
        api.detect(tmp_path / "outer.vrt", tmp_path / "a.gpkg", probability=tmp_path / "a.tif")
    with pytest.raises(DrfError, match="would overwrite"):
        api.detect(forms.converted(town, tmp_path, "e.bil", "EHdr"), tmp_path / "e.shp")


def test_a_cut_shapefile_is_refused(clean, out):
    layer = write_layer(out / "cut.shp", polygons_in(clean))
    layer.write_bytes(layer.read_bytes()[:3000])
    with pytest.raises(DrfError, match=r"cut\.shp.*incomplete"):
        api.regularize(layer, out / "a.gpkg")


def test_geojson_refuses_a_crs_that_it_would_lose(town, out, tmp_path):
    with pytest.raises(DrfError, match="cannot hold a CRS"):
        api.detect(forms.FORMS["custom_crs"](town, tmp_path).path, out / "a.geojson")


def test_blas_threads_are_left_as_found(ortho, out):
    def threads():
        return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

    before, during = threads(), set()
    api.detect(ortho, out / "a.gpkg", progress=Progress(lambda done: done < 1 and during.update(threads())))
    assert (during, threads()) == ({1}, before)


@pytest.mark.skipif(sys.platform == "win32", reason="a name on Windows cannot hold markup")
def test_names_stay_text_in_reports(clean, out):
    layer = write_layer(out / "<img src=x onerror=a>.fgb", polygons_in(clean))
    api.assess(layer, clean, report=out / "report.html")
    page = (out / "report.html").read_text("utf-8")
    assert "<img" not in page
    assert "&lt;img src=x" in page

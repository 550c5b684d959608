"""The CRS that is read back is the one that was meant, or the job is refused before it starts."""

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio.crs import CRS
from rasterio.transform import Affine, from_origin
from rasterio.warp import transform

from drf.io.vectors import read_shapes
from tests.helpers import columns_in, contents, iou, polygons_in, town_box, write_layer, write_raster

US_FOOT = 1200 / 3937
#: A definition, the top left corner of a raster in it, and metres per unit.
SYSTEMS = {
    "epsg": ("EPSG:32633", 500_000, 5_500_000, 1),
    "north_first": ("EPSG:3035", 4_600_000, 3_000_000, 1),
    "krovak": ("EPSG:5514", -650_000, -1_060_000, 1),
    "state_plane": ("EPSG:2263", 990_000, 200_000, US_FOOT),
    "utm_in_feet": ("+proj=utm +zone=18 +datum=NAD83 +units=us-ft", 1_900_000, 14_800_000, US_FOOT),
    "esri": ("ESRI:102003", 100_000, 200_000, 1),
    "ignf": ("IGNF:LAMB93", 650_000, 6_860_000, 1),
    "compound": ("EPSG:25832+7837", 400_000, 5_600_000, 1),
    "coded_compound": ("EPSG:7415", 150_000, 450_000, 1),
    "custom": ("+proj=tmerc +lon_0=14.3 +lat_0=49 +k=1 +x_0=3000 +ellps=GRS80", 0, 9000, 1),
    "datum_shift": ("+proj=tmerc +lon_0=15 +x_0=500000 +ellps=bessel +towgs84=600,70,420", 500_000, 5_500_000, 1),
}
#: They hold every CRS here. GeoJSON and GML hold only those with a code.
UNIVERSAL = (".gpkg", ".fgb", ".shp", ".csv", ".dxf", ".kml")


def stored_crs(path):
    if path.suffix == ".dxf":
        return CRS.from_wkt(path.with_suffix(".prj").read_text())
    return read_shapes(path).crs.crs


def on_earth(crs, x, y):
    return np.ravel(transform(crs, "EPSG:4326", [x], [y]))


@pytest.mark.parametrize("system", SYSTEMS)
def test_polygons_land_where_the_raster_is(system, jobs, town, out, tmp_path):
    text, west, north, unit = SYSTEMS[system]
    crs, side = CRS.from_user_input(text), 0.5 / unit
    raster = write_raster(tmp_path / "a.tif", town.pixels[:, :128, :128], from_origin(west, north, side, side), crs)
    with rasterio.open(raster) as written:
        crs = written.crs
    jobs.detect(raster, out / "first.gpkg", probability=out / "p.tif")
    expected = on_earth(crs, *pyogrio.read_bounds(out / "first.gpkg")[1][:2, 0])
    with rasterio.open(out / "p.tif") as probability:
        assert on_earth(probability.crs, west, north) == pytest.approx(on_earth(crs, west, north), abs=1e-8)
    for ending in set(jobs.endings) - {".parquet"}:
        path, reports = out / ending[1:] / f"a{ending}", []
        try:
            jobs.detect(raster, path, reports.append)
        except jobs.refusal as refusal:
            assert "cannot hold a CRS" in str(refusal)
            assert ending not in UNIVERSAL
            assert not (text.startswith("EPSG") and "+" not in text), ending
            assert (reports, contents(path.parent)) == ([], {})
            continue
        found = on_earth(stored_crs(path), *pyogrio.read_bounds(path)[1][:2, 0])
        # A box in WGS 84 has other corners than one in the raster's CRS.
        assert found == pytest.approx(expected, abs=1e-4 if ending == ".kml" else 1e-8), ending
        if ending != ".kml":
            assert stored_crs(path).to_wkt().startswith("COMP") == crs.to_wkt().startswith("COMP"), ending


@pytest.mark.parametrize("code", ["ESRI:54009", "IGNF:ETRS89LAEA", "EPSG:4258", "EPSG:4326", "OGC:CRS84"])
@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp"])
def test_a_target_crs_is_kept(code, name, jobs, corner, out):
    jobs.detect(corner, out / "plain.gpkg")
    jobs.detect(corner, out / name, target_crs=code)
    assert iou(polygons_in(out / name), polygons_in(out / "plain.gpkg")) > 0.999


def test_an_area_without_a_crs_is_in_that_of_the_later_orthophoto(jobs, town, ortho, out, tmp_path):
    shifted = "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=600000 +datum=WGS84"
    before = write_raster(tmp_path / "a.tif", town.pixels, Affine.translation(100_000, 0) * town.transform, shifted)
    area = town_box(0, 0, 120, 120)
    jobs.change(before, ortho, out / "a.gpkg", write_layer(tmp_path / "area.shp", [area], None))
    assert set(columns_in(out / "a.gpkg")["change"]) == {"unchanged"}
    assert shapely.within(polygons_in(out / "a.gpkg"), area.buffer(0.01)).all()


def test_kml_is_in_wgs_84(jobs, houses, out):
    jobs.regularize(houses, out / "a.kml")
    assert "<coordinates>15" in (out / "a.kml").read_text("utf-8")
    assert iou(polygons_in(out / "a.kml"), polygons_in(houses)) > 0.999


def test_a_prj_that_another_dataset_shares_is_not_changed(jobs, corner, out):
    jobs.detect(corner, out / "a.shp")
    prj = (out / "a.prj").read_bytes()
    jobs.detect(corner, out / "a.dxf")
    with pytest.raises(jobs.refusal, match=r"share one \.prj"):
        jobs.detect(corner, out / "a.csv", target_crs="EPSG:4326")
    assert (out / "a.prj").read_bytes() == prj


def test_a_prj_is_shared_with_maps_but_not_with_plain_tables(jobs, corner, out):
    jobs.detect(corner, out / "a.shp")
    (out / "a.csv").write_text("owner,year")
    assert jobs.detect(corner, out / "a.shp", target_crs="EPSG:4326")
    (out / "a.sdat").touch()
    with pytest.raises(jobs.refusal, match=r"share one \.prj"):
        jobs.detect(corner, out / "a.shp")


def test_a_dxf_is_read_with_its_prj(jobs, corner, out):
    jobs.detect(corner, out / "a.dxf")
    jobs.regularize(out / "a.dxf", out / "b.gpkg")
    assert stored_crs(out / "b.gpkg").to_epsg() == 32633


def test_kml_wraps_longitudes_beyond_180(jobs, out, tmp_path):
    source = write_layer(tmp_path / "in.gpkg", [shapely.box(179.9999, -16.8, 180.0001, -16.7999)], "EPSG:4326")
    jobs.regularize(source, out / "a.kml")
    parts = shapely.get_parts(read_shapes(out / "a.kml").polygons)
    assert shapely.area(parts).tolist() == pytest.approx([1e-8, 1e-8], rel=0.01)


def test_density_cells_do_not_go_round_the_world(jobs, out, tmp_path):
    boxes = [shapely.box(x, -16.8, x + 0.0001, -16.7999) for x in (179.999, -179.999)]
    jobs.density(write_layer(tmp_path / "in.gpkg", boxes, "EPSG:4326"), out / "a.gpkg", None)
    cells = columns_in(out / "a.gpkg")
    assert cells["count"].sum() == 2
    assert cells["zone_m2"] == pytest.approx(250**2, rel=0.001)
    assert len(cells["count"]) <= 6


@pytest.mark.parametrize(
    ("name", "target", "town_width"),
    [("a.geojson", "EPSG:4326", 0.003), ("a.gpkg", "EPSG:3857", 320), ("a.kml", None, 0.003)],
)
def test_polygons_on_the_antimeridian_do_not_span_the_world(name, target, town_width, jobs, town, out, tmp_path):
    (x,), (y,) = transform("EPSG:4326", "EPSG:32760", [180], [-16.8])
    across = town.buildings[0].centroid.x - town.transform.c
    raster = write_raster(tmp_path / "a.tif", town.pixels, from_origin(x - across, y, 0.5, 0.5), "EPSG:32760")
    count = jobs.detect(raster, out / "plain.gpkg")
    assert jobs.detect(raster, out / name, target_crs=target) == count
    found, plain = read_shapes(out / name), read_shapes(out / "plain.gpkg")
    bounds = shapely.bounds(shapely.get_parts(found.polygons))
    assert len(bounds) > count
    assert (bounds[:, 2] - bounds[:, 0]).max() < town_width
    assert shapely.is_valid(found.polygons).all()
    assert iou(found.to_crs(plain.crs), plain.polygons) > 0.999

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from drf import api
from drf.errors import DrfError
from drf.field.field import Field
from drf.geometry.ground import Shapes
from drf.geometry.tables import Table
from drf.geometry.windows import Window
from drf.imagery.grid import GridRule
from drf.io.crs import parse_crs
from drf.io.rasters import write_raster
from drf.io.read_write_lock import cache_lock
from drf.io.vectors import read_shapes
from drf.jobs.detection import Detection, Settings
from drf.models.file import choose_model
from drf.models.model import Card, Layout
from drf.models.network import NetworkModel
from drf.output.rasters import RasterPlan
from drf.progress import Progress
from drf.runtime.workers import Workers
from drf.sites.graph import lattice
from tests import forms
from tests.helpers import columns_in, iou, overlap, polygons_in, town_box, write_layer


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(NetworkModel, "layout", replace(NetworkModel.layout, block=256))


def test_the_town_is_found(town, clean, truth):
    scores, polygons, columns = api.assess(clean, truth), polygons_in(clean), columns_in(clean)
    assert scores["iou"] > 0.85
    assert scores["object_f1"] > 0.9
    assert columns["id"].tolist() == list(range(1, len(polygons) + 1))
    assert np.median(columns["confidence"]) > 0.8
    assert columns["confidence"].max() <= 1
    assert np.median(shapely.get_num_coordinates(polygons) - 1) <= 6
    assert overlap(polygons) < 1e-6
    assert not shapely.intersects(polygons, shapely.Polygon(town.buildings[1].interiors[0]).centroid).any()


def test_the_sites_preset_marks_built_up_ground(town, ortho, tmp_path):
    api.detect(ortho, tmp_path / "sites.gpkg", preset="sites")
    ground = shapely.union_all(polygons_in(tmp_path / "sites.gpkg"))
    assert shapely.intersects(town.buildings, ground).mean() > 0.8
    assert (ground - shapely.union_all(town.buildings).buffer(8)).area < 0.1 * ground.area


def test_the_sites_preset_reaches_most_real_buildings(data, tmp_path):
    api.detect(data / "train/spacenet2/ortho.tif", tmp_path / "sites.gpkg", preset="sites")
    assert api.assess(tmp_path / "sites.gpkg", data / "train/spacenet2/buildings.gpkg")["recall"] > 0.8


def test_the_result_is_the_same_for_any_number_of_workers(ortho, small_blocks):
    job = Detection(api.open_raster(ortho), choose_model())
    one, many = (Table.concatenate(job.run(Workers(count))) for count in (1, 3))
    assert shapely.equals_exact(one.geometries, many.geometries, 0).all()
    assert all((one.columns[name] == many.columns[name]).all() for name in one.columns)


def test_the_size_of_blocks_changes_nothing_visible(ortho, clean, small_blocks, tmp_path):
    api.detect(ortho, tmp_path / "found.gpkg")
    # A speck right at the threshold may come or go; buildings may not.
    assert len({(columns_in(each)["confidence"] > 0.7).sum() for each in (clean, tmp_path / "found.gpkg")}) == 1
    assert iou(polygons_in(tmp_path / "found.gpkg"), polygons_in(clean)) > 0.99


class Brightness:
    """A model whose answer can be worked out by hand: bright pixels are structures."""

    card = Card(GridRule(0.25, 0.25))

    def __init__(self, block):
        self.layout = Layout(cell=1, unit=32, margin=32, block=block)

    def field(self, picture, *_):
        sites = lattice(picture.valid.shape, 1)
        return Field(sites, picture.pixels[..., 0].ravel() - np.float32(150), np.zeros(sites.edges.shape[1]))


@pytest.mark.parametrize("outline", ["sites", "regularised"])
def test_buildings_across_block_corners_are_one_polygon_each(outline, town, tmp_path):
    pixels = np.full((3, 1280, 1280), 60, np.uint8)
    pixels[:, 230:290, 230:290] = pixels[:, 400:1200, 100:1100] = pixels[:, 200:256, 700:768] = 200
    pixels[:, 500:1100, 200:1000] = pixels[:, 400:500, 500:520] = 60
    pixels[:, 700:900, 700:900], pixels[:, 750:790, 750:790] = 200, 60
    source = api.open_raster(forms.plain(town, tmp_path, pixels))
    small, whole = (
        Table.concatenate(Detection(source, Brightness(side), Settings(outline=outline)).run()) for side in (256, 2048)
    )
    expected = np.array([60 * 60, 56 * 68, 200 * 200 - 40 * 40, 800 * 1000 - 600 * 800 - 2000]) / 16
    assert np.sort(shapely.area(small.geometries)) == pytest.approx(expected, rel=0.01)
    assert iou(small.geometries, whole.geometries) > 1 - 1e-9


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.sampled_from([3, 8, 25]), st.booleans())
def test_any_picture_gives_the_same_polygons_in_small_blocks_as_in_one(town, tmp_path, monkeypatch, seed, grain, area):
    monkeypatch.setattr("drf.outlines.stitching._BATCH", 5000)
    monkeypatch.setattr("drf.outlines.stitching._VAST", 20_000)
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((2, 800, 800)), (0, grain, grain))
    bright, void = noise / noise.std()
    pixels = np.tile(np.where(void > 1.8, 77, np.where(bright > 0.5, 200, 60)).astype(np.uint8), (3, 1, 1))
    source = api.open_raster(forms.plain(town, tmp_path, pixels, nodata=77))
    ring = town_box(0, 0, 200, 200).centroid.buffer(90).exterior.buffer(25)
    areas = [Shapes(np.array([ring]), None)] if area else []
    small, whole = (
        Table.concatenate(Detection(source, Brightness(side), Settings(min_area=0.5), areas).run()).geometries
        for side in (256, 1024)
    )
    assert overlap(small) < 1e-6
    assert np.sort(shapely.area(small)) == pytest.approx(np.sort(shapely.area(whole)), abs=1e-4)
    assert iou(small, whole) > 1 - 1e-6


def test_an_area_in_another_crs_clips_the_result(ortho, clean, tmp_path):
    area = shapely.Point(town_box(0, 0, 300, 300).centroid).buffer(70)
    in_degrees = Shapes(np.array([area]), read_shapes(clean).crs).to_crs(parse_crs("EPSG:4326"))
    layer = write_layer(tmp_path / "area.geojson", [*in_degrees, shapely.Polygon()], "EPSG:4326")
    api.detect(ortho, tmp_path / "found.gpkg", area=layer, clip=True, probability=tmp_path / "p.tif")
    assert iou(polygons_in(tmp_path / "found.gpkg"), shapely.intersection(polygons_in(clean), area)) > 0.97
    with rasterio.open(tmp_path / "p.tif") as raster:
        assert np.isfinite(raster.read()).sum() * np.prod(raster.res) == pytest.approx(area.area, rel=0.01)
    with pytest.raises(DrfError, match="lies outside"):
        api.detect(ortho, tmp_path / "found.gpkg", extent=(0, 0, 100, 100))


def test_an_area_may_span_the_world(ortho, clean, tmp_path):
    world = write_layer(tmp_path / "world.gpkg", [shapely.box(-180, -90, 180, 90)], "EPSG:4326")
    assert api.detect(ortho, tmp_path / "found.gpkg", area=world)["count"] == len(polygons_in(clean))


def test_the_probability_raster_lies_under_the_polygons(town, ortho, tmp_path):
    api.detect(ortho, tmp_path / "found.gpkg", probability=tmp_path / "p.tif")
    with rasterio.open(tmp_path / "p.tif") as raster:
        under = np.ravel(list(raster.sample(shapely.get_coordinates(shapely.point_on_surface(town.buildings)))))
        assert np.median(under) > 0.9
        assert np.median(raster.read()) < 0.05
        # Its pixels are tied to the ground, so the outermost may overhang.
        assert shapely.box(*raster.bounds).covers(forms.WHOLE)
        assert tuple(raster.bounds) == pytest.approx(forms.WHOLE.bounds, rel=0, abs=raster.res[0])


def test_threshold_smallest_area_and_target_crs(ortho, clean, tmp_path):
    def areas(**options):
        api.detect(ortho, tmp_path / "found.gpkg", **options)
        return columns_in(tmp_path / "found.gpkg")["area_m2"]

    assert areas(threshold=0.9).sum() < columns_in(clean)["area_m2"].sum() < areas(threshold=0.1).sum()
    assert areas(min_area=500).min() >= 500
    assert areas(target_crs="EPSG:4326") == pytest.approx(columns_in(clean)["area_m2"])
    assert read_shapes(tmp_path / "found.gpkg").crs.geographic
    assert iou(polygons_in(tmp_path / "found.gpkg"), polygons_in(clean)) > 0.999


@pytest.mark.parametrize("ending", ["gpkg", "geojson", "fgb", "shp"])
def test_every_format_holds_all_batches_in_order(ending, ortho, small_blocks, tmp_path, monkeypatch):
    monkeypatch.setattr("drf.geometry.tables._ROWS_PER_BATCH", 20)
    count = api.detect(ortho, tmp_path / f"found.{ending}")["count"]
    assert columns_in(tmp_path / f"found.{ending}")["id"].tolist() == list(range(1, count + 1))
    assert read_shapes(tmp_path / f"found.{ending}").crs.code == "EPSG:32633"


@pytest.mark.parametrize("scene", ["forest-us", "forest-luxembourg", "harbour"])
def test_forest_and_water_stay_empty(scene, data, tmp_path):
    api.detect(data / "train" / scene / "ortho.tif", tmp_path / "found.gpkg")
    assert columns_in(tmp_path / "found.gpkg")["area_m2"].sum() < 500


def test_a_dask_cluster_gives_the_same_polygons_even_if_a_worker_dies(town, small_blocks, tmp_path):
    distributed = pytest.importorskip("distributed")
    raster = forms.plain(town, tmp_path, np.tile(town.pixels, (1, 2, 2)), tiled=True)
    api.detect(raster, tmp_path / "threads.gpkg")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        victims = [cluster.workers[0].pid]

        def kill_one(done):
            if done > 0.3 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        api.detect(raster, tmp_path / "dask.gpkg", scheduler=cluster.scheduler_address, progress=Progress(kill_one))
    assert not victims
    assert shapely.equals_exact(polygons_in(tmp_path / "dask.gpkg"), polygons_in(tmp_path / "threads.gpkg"), 0).all()


def test_a_raster_is_not_written_while_a_read_could_push_its_tiles_out_of_the_cache(tmp_path):
    plan, ones = RasterPlan((4, 4), np.diag([2.0, -2, 1]), None, ("p",)), np.ones((1, 4, 4), np.float32)
    with write_raster(tmp_path / "p.tif", plan) as write, ThreadPoolExecutor(1) as thread:
        with cache_lock.reading():
            writing = thread.submit(write, Window(0, 0, 4, 4), ones)
            assert wait([writing], timeout=0.2).not_done
        writing.result(timeout=30)
    with rasterio.open(tmp_path / "p.tif") as written:
        assert (written.read() == ones).all()

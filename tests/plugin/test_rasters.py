import numpy as np
import pytest
import rasterio
import shapely

from drf.imagery.source import CACHE_BYTES
from tests import forms
from tests.helpers import columns_in, iou, polygons_in, town_box, write_layer


@pytest.mark.parametrize("name", forms.FORMS)
def test_every_form_agrees_with_the_clean_file(name, run, town, clean, tmp_path):
    form = forms.FORMS[name](town, tmp_path)
    run("detect", INPUT=form.path, OUTPUT=tmp_path / "found.gpkg")
    form.check(town, tmp_path / "found.gpkg", clean)


@pytest.mark.parametrize("message", forms.REFUSED)
def test_unusable_rasters_are_refused_with_the_cause(message, core, run, town, tmp_path):
    with pytest.raises(core.QgsProcessingException, match=message) as refusal:
        run("detect", INPUT=forms.REFUSED[message](town, tmp_path), OUTPUT=tmp_path / "found.gpkg")
    assert "Traceback" not in str(refusal.value)
    assert not (tmp_path / "found.gpkg").exists()


def test_what_is_set_on_the_layer_counts(core, run, town, clean, tmp_path):
    pixels = forms.collared(town, 201, np.where(town.pixels == 201, 200, town.pixels).astype("u1"))
    layer = core.QgsRasterLayer(str(forms.plain(town, tmp_path, pixels[::-1], crs=None)))
    layer.setCrs(core.QgsCoordinateReferenceSystem("EPSG:32633"))
    layer.setRenderer(core.QgsMultiBandColorRenderer(layer.dataProvider(), 3, 2, 1))
    for band in (1, 2, 3):
        layer.dataProvider().setUserNoDataValue(band, [core.QgsRasterRange(201, 201)])
    run("detect", INPUT=layer, OUTPUT=tmp_path / "found.gpkg")
    (tmp_path / "tagged").mkdir()
    run("detect", INPUT=forms.FORMS["no_data_grey"](town, tmp_path / "tagged").path, OUTPUT=tmp_path / "tagged.gpkg")
    assert iou(polygons_in(tmp_path / "found.gpkg"), polygons_in(tmp_path / "tagged.gpkg")) > 0.999
    assert layer.dataProvider().userNoDataValues(1)


def test_a_colour_that_the_style_makes_transparent_is_no_data(core, run, town, clean, tmp_path):
    form = forms.Form(forms.plain(town, tmp_path, forms.collared(town, [[250], [0], [250]])), 0.93, forms.INSIDE)
    layer, transparency = core.QgsRasterLayer(str(form.path)), core.QgsRasterTransparency()
    transparency.setTransparentThreeValuePixelList(
        [core.QgsRasterTransparency.TransparentThreeValuePixel(250, 0, 250, 0)]
    )
    layer.renderer().setRasterTransparency(transparency)
    result = run("detect", INPUT=layer, OUTPUT=tmp_path / "found.gpkg", PROBABILITY=tmp_path / "p.tif")
    form.check(town, result["OUTPUT"], clean)
    with rasterio.open(result["PROBABILITY"]) as probability:
        assert np.isnan(probability.read(1)[5, 5])


def test_a_white_roof_is_not_no_data(run, town, tmp_path):
    for raster in forms.white_roofs(town, tmp_path, town.buildings):
        run("detect", INPUT=raster, OUTPUT=raster.with_suffix(".gpkg"))
    assert iou(polygons_in(tmp_path / "flagged.gpkg"), polygons_in(tmp_path / "unflagged.gpkg")) > 0.999


def test_pixel_size_stands_in_for_a_crs(run, town, clean, tmp_path):
    run("detect", INPUT=forms.plain(town, tmp_path, crs=None), PIXEL_SIZE=0.25, OUTPUT=tmp_path / "found.gpkg")
    assert columns_in(tmp_path / "found.gpkg")["area_m2"].sum() == pytest.approx(
        columns_in(clean)["area_m2"].sum(), rel=0.01
    )


def test_an_area_may_be_selected_curved_with_heights_and_in_another_crs(core, run, ortho, clean, tmp_path):
    layer = core.QgsVectorLayer("CurvePolygonZM?crs=EPSG:32632", "area", "memory")
    to_area = core.QgsCoordinateTransform(
        core.QgsCoordinateReferenceSystem("EPSG:32633"), layer.crs(), core.QgsProject.instance()
    )
    circle = "CurvePolygonZM(CircularStringZM(500060 {y} 5 1, 500200 {y} 5 1, 500060 {y} 5 1))"
    for wkt in (circle.format(y=5_499_850), "", circle.format(y=5_499_700)):
        feature, geometry = core.QgsFeature(), core.QgsGeometry.fromWkt(wkt)
        geometry.transform(to_area)
        feature.setGeometry(geometry)
        layer.dataProvider().addFeature(feature)
    layer.selectByIds([1, 2])
    context = core.QgsProcessingContext()
    context.temporaryLayerStore().addMapLayer(layer)
    selection = core.QgsProcessingFeatureSourceDefinition(layer.id(), True)
    run("detect", context=context, INPUT=ortho, AREA=selection, CLIP=True, OUTPUT=tmp_path / "found.gpkg")
    expected = shapely.intersection(polygons_in(clean), shapely.Point(500_130, 5_499_850).buffer(70))
    assert iou(polygons_in(tmp_path / "found.gpkg"), expected) > 0.97


def test_an_extent_and_a_target_crs(core, run, ortho, clean, tmp_path):
    run(
        "detect",
        INPUT=ortho,
        EXTENT="500000,500150,5499680,5500000",
        TARGET_CRS="EPSG:4326",
        OUTPUT=tmp_path / "a.geojson",
    )
    assert (
        iou(polygons_in(tmp_path / "a.geojson"), shapely.intersection(polygons_in(clean), town_box(0, 0, 150, 320)))
        > 0.97
    )
    with pytest.raises(core.QgsProcessingException, match="lies outside"):
        run(
            "detect",
            INPUT=ortho,
            AREA=write_layer(tmp_path / "far.gpkg", [town_box(900, 0, 950, 50)]),
            OUTPUT="memory:",
        )


def test_published_files_give_what_the_command_line_gives(run, data, tmp_path):
    from drf import api

    for path in [*sorted(data.glob("formats/*.tif")), data / "train/spacenet2/ortho.tif"]:
        run("detect", INPUT=path, OUTPUT=tmp_path / "qgis.gpkg")
        api.detect(path, tmp_path / "command.gpkg")
        assert api.assess(tmp_path / "qgis.gpkg", tmp_path / "command.gpkg")["iou"] > 0.98, path


def test_a_large_raster_does_not_pile_up_in_gdals_cache(core, run, town, tmp_path):
    from osgeo import gdal

    raster = forms.plain(town, tmp_path, np.tile(town.pixels, (1, 7, 7)), tiled=True)
    feedback, used = core.QgsProcessingFeedback(), [gdal.GetCacheUsed()]
    feedback.progressChanged.connect(lambda _: used.append(gdal.GetCacheUsed()))
    run("detect", feedback, INPUT=raster, OUTPUT=tmp_path / "found.gpkg", PROBABILITY=tmp_path / "p.tif", WORKERS=2)
    assert 0 < max(used) - used[0] < 3 * CACHE_BYTES < 49 * town.pixels.size
    with rasterio.open(tmp_path / "p.tif") as written:
        assert np.isfinite(written.read()).all()

"""What only QGIS offers for a layer output: temporary layers, encodings, appending, and loading the result."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from drf.output.formats import ALL_FORMATS
from tests import attributes
from tests.helpers import appending, contents, polygons_in, write_layer


def encoded(core, path, encoding):
    definition = core.QgsProcessingOutputLayerDefinition(str(path))
    definition.createOptions = {"fileEncoding": encoding}
    return definition


def named(path, name):
    return write_layer(path, attributes.BOXES[:1], name=np.array([name], object))


def test_attributes_come_back_from_a_temporary_layer(run, out, tmp_path):
    source = attributes.geopackage(tmp_path / "in.gpkg", attributes.STORED)
    run("regularize", INPUT=run("regularize", INPUT=source, OUTPUT="memory:")["OUTPUT"], OUTPUT=out / "a.gpkg")
    assert {each: attributes.stored(out / "a.gpkg", f"a_{each}") for each in attributes.STORED} == attributes.STORED


def test_lists_come_back_from_a_temporary_layer(run, out, tmp_path):
    source = attributes.geojson(tmp_path / "in.geojson", attributes.PROPERTIES)
    run("regularize", INPUT=run("regularize", INPUT=source, OUTPUT="memory:")["OUTPUT"], OUTPUT=out / "a.geojson")
    assert attributes.properties_in(out / "a.geojson", attributes.PROPERTIES[0]) == attributes.PROPERTIES


@pytest.mark.parametrize("encoding", ["windows-1250", "ISO-8859-2", "UTF-8", "System"])
def test_the_chosen_encoding_is_used(encoding, core, run, out, tmp_path):
    source = named(tmp_path / "in.gpkg", "Žďár")
    for name, holder in (("a.shp", "a.dbf"), ("b.csv", "b.csv")):
        run("regularize", INPUT=source, OUTPUT=encoded(core, out / name, encoding))
        assert "Žďár".encode(encoding.replace("System", "UTF-8")) in (out / holder).read_bytes()
    assert [row["name"] for row in core.QgsVectorLayer(str(out / "a.shp")).getFeatures()] == ["Žďár"]


def test_an_encoding_that_cannot_be_read_back_is_refused_only_where_it_applies(core, run, out, tmp_path):
    source = named(tmp_path / "in.gpkg", "บ้าน")
    for name in ("a.shp", "a.csv"):
        with pytest.raises(core.QgsProcessingException, match="in the encoding UTF-16"):
            run("regularize", INPUT=source, OUTPUT=encoded(core, out / name, "UTF-16"))
    for name, encoding in (("a.gpkg", "UTF-16"), ("a.shp", "windows-874")):
        run("regularize", INPUT=source, OUTPUT=encoded(core, out / name, encoding))
        assert [row["name"] for row in core.QgsVectorLayer(str(out / name)).getFeatures()] == ["บ้าน"]


def test_a_csv_is_loaded_in_its_encoding_and_a_dxf_with_a_style_that_shows_it(core, clean, out, tmp_path):
    import processing

    project = core.QgsProject.instance()
    output = encoded(core, out / "a.csv", "windows-1250")
    try:
        processing.runAndLoadResults(
            "drf:regularize", {"INPUT": str(named(tmp_path / "in.gpkg", "Žďár")), "OUTPUT": output}
        )
        processing.runAndLoadResults("drf:density", {"INPUT": str(clean), "OUTPUT": str(out / "b.dxf")})
        layers = {each.storageType(): each for each in project.mapLayers().values()}
        assert [row["name"] for row in layers["CSV"].getFeatures()] == ["Žďár"]
        assert layers["DXF"].renderer().type() == "singleSymbol"
    finally:
        project.removeAllMapLayers()


def test_text_that_the_encoding_lacks_is_refused(core, run, out, tmp_path):
    with pytest.raises(core.QgsProcessingException, match="the character '東' in the encoding windows-1250"):
        run(
            "regularize", INPUT=named(tmp_path / "in.gpkg", "東京"), OUTPUT=encoded(core, out / "a.shp", "windows-1250")
        )
    assert not contents(out)


@pytest.mark.parametrize("name", ["map.gpkg", "map.shp"])
def test_rows_are_appended_to_a_file(name, core, run, ortho, out):
    layer = write_layer(out / name, attributes.BOXES, size=[1.0, 2.0, 3.0])
    count = run("detect", INPUT=ortho, OUTPUT=appending(core, str(layer), {"size": "area_m2"}))["COUNT"]
    sizes = [row["size"] for row in core.QgsVectorLayer(str(layer)).getFeatures()]
    assert (sizes[:3], len(sizes)) == ([1, 2, 3], 3 + count)
    assert min(sizes[3:]) > 10


@pytest.mark.parametrize(
    ("kept", "added"), [(1, 2**40), (1, "x"), ("a", "x" * 300), ("x" * 254, "ž" * 200)], ids=range(4)
)
def test_no_row_is_appended_if_a_value_would_not_fit(kept, added, core, run, out, tmp_path):
    layer = write_layer(out / "map.shp", attributes.BOXES[:1], a=np.array([kept], "i4" if kept == 1 else object))
    source = attributes.geojson(tmp_path / "in.geojson", [{"a": None}, {"a": added}, {"a": None}])
    earlier = contents(out)
    with pytest.raises(core.QgsProcessingException, match="The field 'a' of map cannot hold"):
        run("regularize", INPUT=source, OUTPUT=appending(core, str(layer), {"a": "a"}))
    assert contents(out) == earlier


@pytest.mark.parametrize("field", ["tags", "nested"])
def test_lists_and_objects_are_appended_to_a_text_field_as_json(field, core, run, out, tmp_path):
    source = attributes.geojson(tmp_path / "in.geojson", attributes.PROPERTIES)
    run("regularize", INPUT=source, OUTPUT=appending(core, str(named(out / "map.gpkg", "old")), {"name": field}))
    _, *texts = attributes.stored(out / "map.gpkg", "name")
    assert [each and json.loads(each) for each in texts] == [each[field] for each in attributes.PROPERTIES]


def test_a_loaded_geojson_layer_is_not_mixed_with_the_file_that_replaced_it(core, run, out, tmp_path):
    def save(name, owners, west):
        boxes = [shapely.box(west + n / 1000, 50, west + n / 1000 + 0.0002, 50.0001) for n in range(3)]
        return attributes.geojson(tmp_path / name, [{"owner": each} for each in owners], geometries=boxes)

    layer = core.QgsVectorLayer(str(save("in.geojson", "ABC", 15)))
    assert len(list(layer.getFeatures())) == 3
    save("new.geojson", "XYZ", 16).replace(tmp_path / "in.geojson")
    run("regularize", INPUT=layer, OUTPUT=out / "a.geojson")
    first = attributes.features_in(out / "a.geojson")[0]
    assert (first["properties"]["owner"], round(first["geometry"]["coordinates"][0][0][0])) in (("A", 15), ("X", 16))


def test_a_geojson_layer_with_unsaved_edits_keeps_them_and_its_ids(core, run, out, tmp_path):
    layer = core.QgsVectorLayer(str(attributes.geojson(tmp_path / "in.geojson", [{"n": 1}] * 3, (30, 10, 20))))
    layer.startEditing()
    layer.changeAttributeValue(10, 0, 2)
    run("regularize", INPUT=layer, OUTPUT=out / "a.geojson")
    layer.rollBack()
    found = {each["id"]: each["properties"]["n"] for each in attributes.features_in(out / "a.geojson")}
    assert found == {30: 1, 10: 2, 20: 1}


def test_a_spatialite_file_keeps_its_other_tables(run, clean, truth, out):
    run("regularize", INPUT=truth, OUTPUT=out / "work.sqlite")
    with closing(sqlite3.connect(out / "work.sqlite")) as other:
        other.executescript("CREATE TABLE notes AS SELECT 'saved'")
        count = run("density", INPUT=clean, OUTPUT=out / "work.sqlite")["COUNT"]
        assert other.execute("SELECT * FROM notes").fetchall() == [("saved",)]
        assert other.execute("SELECT sum(count) FROM work").fetchone() == (count,)


def test_a_geopackage_layer_that_is_open_in_qgis_is_replaced(core, run, ortho, out):
    run("detect", INPUT=ortho, MIN_AREA=500, OUTPUT=out / "a.gpkg")
    layer = core.QgsVectorLayer(str(out / "a.gpkg"))
    before = len(list(layer.getFeatures()))
    count = run("detect", INPUT=ortho, OUTPUT=out / "a.gpkg")["COUNT"]
    layer.reload()
    assert len(list(layer.getFeatures(layer.extent()))) == count > before
    assert layer.dataProvider().deleteFeatures([1])
    assert len(list(layer.getFeatures(layer.extent()))) == len(polygons_in(out / "a.gpkg")) == count - 1


@pytest.mark.parametrize("ending", ALL_FORMATS)
def test_the_result_is_loaded_where_the_raster_is(ending, core, ortho, clean, out):
    import processing
    from osgeo import gdal

    if gdal.GetDriverByName(ALL_FORMATS[ending].driver) is None:
        pytest.skip("this QGIS does not write the format")
    project = core.QgsProject.instance()
    try:
        processing.runAndLoadResults("drf:detect", {"INPUT": str(ortho), "OUTPUT": str(out / f"a{ending}")})
        (layer,) = project.mapLayers().values()
        to_town = core.QgsCoordinateTransform(layer.crs(), core.QgsCoordinateReferenceSystem("EPSG:32633"), project)
        centre = to_town.transformBoundingBox(layer.extent()).center()
        assert layer.crs().isValid()
        assert (centre.x(), centre.y()) == pytest.approx((500_160, 5_499_840), abs=30)
        assert len(list(layer.getFeatures())) == len(polygons_in(clean))
    finally:
        project.removeAllMapLayers()

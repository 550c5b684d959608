"""Attributes and geometries that a job carries over arrive unchanged."""

import csv
import json

import numpy as np
import pyogrio.raw
import pytest
import shapely

from tests.attributes import (
    BOXES,
    MORE_PROPERTIES,
    PROPERTIES,
    STORED,
    features_in,
    geojson,
    geopackage,
    properties_in,
    stored,
)
from tests.helpers import columns_in, contents, polygons_in, town_box, write_layer


@pytest.mark.parametrize("job", ["regularize", "density"])
def test_every_type_of_a_geopackage_is_kept(job, jobs, houses, out, tmp_path):
    source = geopackage(tmp_path / "in.gpkg", STORED)
    if job == "density":
        jobs.density(houses, out / "a.gpkg", zones=source)
    else:
        jobs.regularize(source, out / "a.gpkg")
    assert {declared: stored(out / "a.gpkg", f"a_{declared}") for declared in STORED} == STORED


@pytest.mark.parametrize("declared", ["INTEGER", "MEDIUMINT", "REAL", "DATE", "DATETIME", "TEXT"])
def test_values_are_kept_in_every_format(declared, ending, jobs, out, tmp_path):
    if ending in (".dxf", ".parquet"):
        pytest.skip("DXF has no fields, and pyogrio reads no Parquet")
    jobs.regularize(geopackage(tmp_path / "in.gpkg", [declared]), out / f"a{ending}")
    if (ending, declared) == (".shp", "TEXT"):
        # QGIS has switched off the recoding in the GDAL that pyogrio shares with it.
        assert STORED["TEXT"][0].strip().encode() in (out / "a.dbf").read_bytes()
        return
    columns = columns_in(out / f"a{ending}")
    (name,) = [name for name in columns if name.startswith("a_")]
    for found, expected in zip(columns[name].tolist(), STORED[declared], strict=True):
        if expected in (None, ""):
            assert found in (None, "") or np.isnan(found)
        elif declared == "DATETIME":
            assert found.replace(".000", "") == expected.replace(".000", "")
        elif declared == "TEXT":
            assert found.strip() == expected.strip()
        else:
            assert type(expected)(found) == expected


def test_reals_with_seventeen_digits_stay_reals(ending, jobs, out, tmp_path):
    if ending in (".dxf", ".parquet"):
        pytest.skip("DXF has no fields, and pyogrio reads no Parquet")
    columns = {"first": [100 + 1 / 3], "Name": np.array(["1.5"], object), "last": [-100 - 1 / 7], "n": [2], "m": [0.5]}
    jobs.regularize(write_layer(tmp_path / "in.gpkg", BOXES[:1], **columns), out / f"a{ending}")
    found = columns_in(out / f"a{ending}")
    assert {name: found[name].tolist() for name in columns} == {name: list(each) for name, each in columns.items()}


@pytest.mark.parametrize("name", ["a.shp", "a.geojson", "a.csv", "a.kml"])
def test_binary_data_is_refused_by_a_format_that_would_lose_it(name, jobs, out, tmp_path):
    with pytest.raises(jobs.refusal, match="cannot hold binary data, which the field 'a_BLOB' has"):
        jobs.regularize(geopackage(tmp_path / "in.gpkg", ["BLOB"]), out / name)
    assert not contents(out)


def test_long_text_is_not_cut_to_fit_a_shapefile(jobs, out, tmp_path):
    source = write_layer(tmp_path / "in.gpkg", BOXES[:1], note=np.array(["ž" * 128], object))
    with pytest.raises(jobs.refusal, match="over 254 bytes"):
        jobs.regularize(source, out / "a.shp")


@pytest.mark.parametrize("ids", [(9001, 5, 2**60), ("way/1", "way/2", "7"), (None, None, None), (1, None, "1")])
def test_geojson_keeps_its_ids_and_properties(ids, jobs, out, tmp_path):
    properties = [one | other for one, other in zip(PROPERTIES, MORE_PROPERTIES, strict=True)]
    jobs.regularize(geojson(tmp_path / "in.geojson", properties, ids), out / "a.json")
    assert [each["properties"] for each in features_in(out / "a.json")] == properties
    assert tuple(each.get("id") for each in features_in(out / "a.json")) == ids


@pytest.mark.parametrize("members", [{}, {"name": "features"}, {"licence": "x" * 9000}])
@pytest.mark.parametrize("ids", [(30, 10, 20), (30, None, 20), (7, 7, 2)])
@pytest.mark.parametrize("stacked", [False, True])
def test_geojson_attributes_stay_with_their_polygons(members, ids, stacked, jobs, out, tmp_path):
    # With such members before the features, GDAL gives the rows in the order of their ids.
    geometries = [shapely.box(15 + n / 1000, 50, 15.0002 + n / 1000, 50.0001) for n in (0, 0 if stacked else 1, 2)]
    source = geojson(tmp_path / "in.geojson", MORE_PROPERTIES, ids, geometries)
    source.write_text(json.dumps({"type": "FeatureCollection"} | members | {"features": features_in(source)}))
    jobs.density(source, out / "a.geojson", zones=source)

    def rows(path):
        return {
            (each.get("id"), each["properties"]["seen"], str(each["geometry"]["coordinates"][0][0][0]))
            for each in features_in(path)
        }

    assert rows(out / "a.geojson") == rows(source)


def test_fields_with_awkward_names_keep_their_values(ending, jobs, out, tmp_path):
    if ending in (".dxf", ".parquet"):
        pytest.skip("DXF has no fields, and pyogrio reads no Parquet")
    names = ["2020", "OGC_FID", "addr:street", "R&D <a>", 'say "x"', "aНазвание", "population_men", "population_all"]
    source = write_layer(tmp_path / "in.gpkg", BOXES, **{name: [n, n, n] for n, name in enumerate(names, 10)})
    jobs.regularize(source, out / f"a{ending}")
    found = [each.tolist() for each in columns_in(out / f"a{ending}").values()]
    assert [n for n in range(10, 10 + len(names)) if [n, n, n] not in found] == []


def test_geojson_with_heights_can_become_any_format(ending, jobs, out, tmp_path):
    boxes = [shapely.force_3d(shapely.box(15 + n / 1000, 50, 15.0002 + n / 1000, 50.0001), 9) for n in range(3)]
    assert jobs.regularize(geojson(tmp_path / "in.geojson", [{}] * 3, geometries=boxes), out / f"a{ending}") == 3


def test_flatgeobuf_does_not_drop_the_height_of_a_point(jobs, out, tmp_path):
    shapes = [shapely.box(15, 50, 15.0002, 50.0001), shapely.Point(15, 50, 9), None]
    with pytest.raises(jobs.refusal, match="cannot hold these heights"):
        jobs.regularize(geojson(tmp_path / "in.geojson", [{}] * 3, geometries=shapes), out / "a.fgb")


def test_a_property_of_mixed_types_keeps_each(jobs, out, tmp_path):
    properties = [{"height": 12}, {"height": "unknown"}, {"height": [1, 2]}]
    jobs.regularize(geojson(tmp_path / "in.geojson", properties), out / "a.geojson")
    assert [each["properties"] for each in features_in(out / "a.geojson")] == properties
    jobs.regularize(tmp_path / "in.geojson", out / "a.gpkg")
    assert stored(out / "a.gpkg", "height") == ["12", "unknown", "[1, 2]"]


def test_lists_come_back_from_a_geopackage(jobs, out, tmp_path):
    jobs.regularize(geojson(tmp_path / "in.geojson", PROPERTIES), out / "a.gpkg")
    jobs.regularize(out / "a.gpkg", out / "b.geojson")
    assert properties_in(out / "b.geojson", PROPERTIES[0]) == PROPERTIES


def test_what_regularize_cannot_work_on_is_copied(jobs, out, tmp_path):
    box, point = shapely.box(15, 50, 15.0002, 50.0001), shapely.Point(15.1, 50.1)
    others = [point, shapely.LineString([(15, 50), (15.2, 50)]), None]
    source = geojson(tmp_path / "in.geojson", [{"n": n} for n in range(4)], [None] * 4, [box, *others])
    for name in ("a.gpkg", "a.geojson"):
        assert jobs.regularize(source, out / name) == 4
        assert shapely.from_wkb(pyogrio.raw.read(out / name)[2]).tolist()[1:] == others
    with pytest.raises(jobs.refusal, match="cannot hold points or lines"):
        jobs.regularize(source, out / "a.shp")


def test_text_in_csv_stays_text_in_a_spreadsheet(jobs, out, tmp_path):
    texts = ["=1+1", "+420 123", "-x", "@SUM(A1)", "\t=1", 'Žďár, "a"', "a=1"]
    columns = {"=name": np.array(texts, object), "depth": np.full(len(texts), -2.5)}
    jobs.regularize(
        write_layer(tmp_path / "in.gpkg", [town_box(20 * n, 0, 20 * n + 9, 9) for n in range(7)], **columns),
        out / "a.csv",
    )
    assert (out / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (out / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["'=name"] for row in rows] == [*(f"'{text}" for text in texts[:5]), *texts[5:]]
    assert {row["depth"] for row in rows} == {"-2.5"}
    assert shapely.equals_exact(polygons_in(out / "a.csv"), shapely.from_wkt([row["WKT"] for row in rows])).all()

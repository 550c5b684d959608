"""Polygons in memory, as inputs and as results."""

from datetime import date

import numpy as np
import pytest
import shapely

from drf import api
from drf.errors import DrfError
from drf.geometry.ground import Shapes
from drf.io.crs import parse_crs
from scripts.town import CRS
from tests.attributes import BOXES, PROPERTIES
from tests.helpers import columns_in, polygons_in


class Frame:
    """What the engine uses of a GeoDataFrame."""

    def __init__(self, polygons, properties, crs):
        features = [
            {"type": "Feature", "geometry": polygon.__geo_interface__, "properties": row}
            for polygon, row in zip(polygons, properties, strict=True)
        ]
        self.__geo_interface__ = {"type": "FeatureCollection", "features": features}
        self.crs = crs


def test_a_result_holds_what_the_file_would(ortho, clean):
    found = api.detect(ortho)
    assert found == {"count": len(polygons_in(clean))}
    assert shapely.equals_exact(found.polygons, polygons_in(clean)).all()
    assert found.columns == {name: values.tolist() for name, values in columns_in(clean).items()}
    assert parse_crs(found.crs) == parse_crs(CRS)


def test_every_form_of_polygons_scores_as_the_file_does(ortho, clean, truth):
    polygons = polygons_in(clean)
    in_degrees = Shapes(polygons, parse_crs(CRS)).to_crs(parse_crs("EPSG:4326"))
    for given in (
        polygons,
        list(polygons),
        shapely.multipolygons(polygons),
        (each.__geo_interface__ for each in polygons),
        api.detect(ortho),
        Frame(in_degrees, [{}] * len(polygons), "EPSG:4326"),
    ):
        assert api.assess(given, truth) == pytest.approx(api.assess(clean, truth), abs=1e-4)


def test_a_terrace_that_is_collected_into_one_feature_counts_house_by_house():
    houses = [shapely.box(6 * number, 0, 6 * number + 6, 10) for number in range(12)]
    assert api.assess(shapely.multipolygons(houses), houses)["object_f1"] == 1


def test_properties_are_kept():
    more = [{"blob": b"\x00", "real": np.float32(0.5), "day": date(2020, 2, 29)}, {"real": np.nan}, {}]
    rows = [one | other for one, other in zip(PROPERTIES, more, strict=True)]
    columns = api.regularize(Frame(BOXES, rows, CRS)).columns
    assert {name: columns[name] for name in PROPERTIES[0]} == {
        name: [row[name] for row in PROPERTIES] for name in PROPERTIES[0]
    }
    assert [columns[name] for name in more[0]] == [[first, None, None] for first in (b"\x00", 0.5, "2020-02-29")]


def test_no_polygons_are_an_empty_layer():
    assert api.regularize([]).__geo_interface__ == {"type": "FeatureCollection", "features": []}


@pytest.mark.parametrize("given", [3, [1, 2], {"type": "Circle"}, {}, ["POINT (0 0)"]], ids=repr)
def test_what_is_no_geometry_is_refused(given):
    with pytest.raises(DrfError, match="Give a path, Shapely geometries"):
        api.regularize(given)

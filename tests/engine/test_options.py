"""One declaration of each option serves every interface."""

import inspect

import numpy as np
import pytest
import shapely

from drf import api
from drf.cli import parser
from drf.errors import DrfError
from drf.models.file import load_model
from drf.options import JOBS
from scripts import reference
from tests.helpers import columns_in, polygons_in, town_box, write_layer


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_jobs_function_has_its_declared_options(job):
    parameters = dict(inspect.signature(getattr(api, job.name)).parameters)
    del parameters["progress"]
    assert set(parameters) == {option.name for option in job.options}
    by_position = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert by_position == [option.name for option in job.options if option.positional]
    for option in job.options:
        assert parameters[option.name].default in (option.default, None, inspect.Parameter.empty)
        assert f"\n{option.name} : " in getattr(api, job.name).__doc__


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_every_job_is_a_command_with_help(job, capsys):
    with pytest.raises(SystemExit) as exit:
        parser().parse_args([job.command, "--help"])
    text = capsys.readouterr().out
    assert exit.value.code == 0
    assert [option.flag for option in job.options if option.flag not in text] == []


def test_the_reference_page_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.reference()


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"near_infrared": False, "stride": None, "descriptors": None, "steps": 1}, "network"),
        ({"near_infrared": np.False_, "steps": 1}, "network"),
        ({"descriptors": ["statistics"]}, "descriptors"),
        ({"descriptors": "statistics,indices", "site_size": np.int64(16)}, "descriptors"),
    ],
)
def test_only_options_that_say_something_choose_the_method(options, kind, ortho, truth, out):
    api.train(ortho, truth, out / "m.drf", **options)
    assert load_model(out / "m.drf").kind == kind


@pytest.mark.parametrize("positive", ["12", 12, [12], "12, 99", np.array([12])], ids=repr)
def test_a_positive_value_is_taken_whole(positive, town, ortho, out, tmp_path):
    def labels_of(classes, positive, folder):
        layer = write_layer(tmp_path / f"{folder}.gpkg", town.buildings, kind=classes)
        api.exportchips(ortho, layer, out / folder, field="kind", positive=positive, count=2)
        return (out / folder / "000.txt").read_text()

    classes = np.resize([1, 2, 12], len(town.buildings))
    assert labels_of(classes, positive, "given") == labels_of((classes == 12).astype(int), None, "plain")


def test_an_extent_may_be_any_sequence_of_four_numbers(ortho):
    bounds = town_box(0, 0, 100, 100).bounds
    expected = api.detect(ortho, extent=bounds).polygons
    assert len(expected)
    for extent in (np.array(bounds), list(bounds), shapely.total_bounds(town_box(0, 0, 100, 100))):
        assert shapely.equals_exact(api.detect(ortho, extent=extent).polygons, expected).all()


@pytest.mark.parametrize(
    "options",
    [
        {"extent": (1, 2, 3)},
        {"extent": [0, 0, np.inf, 1]},
        {"threshold": "high"},
        {"min_area": np.nan},
        {"workers": 1.5},
        {"outline": ["smooth"]},
        {"model": 3},
        {"bands": (1.5, 2, 3)},
    ],
    ids=repr,
)
def test_a_bad_value_is_refused_by_name(options, ortho):
    with pytest.raises(DrfError, match=f"^{next(iter(options))} "):
        api.detect(ortho, **options)


def test_an_unknown_keyword_is_a_type_error(ortho):
    with pytest.raises(TypeError, match="treshold"):
        api.detect(ortho, treshold=0.4)


def test_a_site_grid_is_written_without_qgis(ortho, out):
    assert api.sitegrid(ortho, out / "a.gpkg", extent=town_box(0, 0, 80, 40).bounds) == {"count": 50}
    assert shapely.area(polygons_in(out / "a.gpkg")) == pytest.approx(64, rel=0.01)
    assert set(columns_in(out / "a.gpkg")) == {"site_row", "site_col", "label"}

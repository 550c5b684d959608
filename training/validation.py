"""Scores on the validation strips of the training scenes, where all choices about the presets are made."""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np
import shapely

from drf.geometry.assessment import Assessment, score_polygons
from drf.geometry.ground import Shapes
from drf.geometry.polygons import affine, as_array
from drf.geometry.tables import Table
from drf.geometry.windows import Window
from drf.io.rasters import FileSource
from drf.io.vectors import read_shapes
from drf.jobs.detection import DEFAULTS, Detection, Settings
from drf.models.file import choose_model
from drf.models.model import Model

from .scenes import DATA, VALIDATION

#: The scenes whose labels are good enough to judge by.
JUDGED = ("inria", "boston", "pardubice", "hot", "banepa", "accra", "spacenet2", "chateaugiron")


@dataclass(frozen=True)
class Strip:
    source: FileSource
    area: Shapes
    truth: Shapes


@cache
def strip(name: str, span: tuple[float, float] = VALIDATION) -> Strip:
    """The columns of a training scene between two shares of its width."""
    source = FileSource(str(DATA / "train" / name / "ortho.tif"))
    rows, columns = source.info.shape
    window = Window(0, round(span[0] * columns), rows, round(span[1] * columns))
    area = affine(as_array(window.box), source.info.transform)
    truth = read_shapes(DATA / "train" / name / "buildings.gpkg")
    near = truth.polygons[shapely.intersects(truth.polygons, area[0])]
    return Strip(source, Shapes(area, truth.crs), Shapes(near, truth.crs))


def validate(model: Model, part: Strip, settings: Settings = DEFAULTS) -> Assessment:
    found = Table.concatenate(Detection(part.source, model, settings, [part.area]).run())
    return score_polygons(Shapes(found.geometries, part.truth.crs), part.truth, part.area)


def summary(results: list[Assessment]) -> str:
    corners = np.median([np.median(shapely.get_num_points(shapely.get_exterior_ring(r.found))) - 1 for r in results])
    means = {name: np.mean([each.figures[name] for each in results]) for name in results[0].figures}
    scenes = " ".join(f"{each.area.iou:.2f}/{each.objects.f1:.2f}" for each in results)
    return " ".join(f"{name} {value:.4f}" for name, value in means.items()) + f" corners {corners:g} | {scenes}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="a .drf file; the footprints preset by default")
    chosen = choose_model(path=parser.parse_args().model)
    print(summary([validate(chosen, strip(name)) for name in JUDGED]))

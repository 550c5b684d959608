"""Fitting the names of fields to a format. GDAL would rename some without a word, and fail on others."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from .formats import GEOJSON, GEOPACKAGE, GML, KML, SHAPEFILE, LayerFormat

#: The longest field name that a Shapefile's dBASE table holds.
_SHAPEFILE_NAME_BYTES = 10
#: By driver: what a name cannot hold. GML's names are those of XML elements.
_FORBIDDEN = {SHAPEFILE.driver: ":", KML.driver: '[&<>"]', GML.driver: r"[^\w.-]|^(?=[\d.-])"}


def _spellings(name: str, format: LayerFormat, encoding: str) -> Iterator[str]:
    """Yield the names that a field could have, the best first."""
    if format.driver in _FORBIDDEN:
        name = re.sub(_FORBIDDEN[format.driver], "_", name)
    if name == "OGC_FID" and format not in (GEOPACKAGE, GEOJSON):
        name = name.lower()  # in capitals, pyogrio takes it for the rows' key and empties it
    # A last digit is kept, since it is the scale of a descriptor.
    stem = re.sub(r"_\d$", "", name)
    scale_suffix = name.removeprefix(stem)
    for number in count():
        ending = f"_{number}{scale_suffix}" if number else scale_suffix
        room = _SHAPEFILE_NAME_BYTES - len(ending) if format == SHAPEFILE else None
        shortened = stem.encode(encoding)[:room].decode(encoding, "ignore")
        yield shortened + ending


def fit_names(names: Sequence[str], format: LayerFormat, encoding: str) -> dict[str, str]:
    """Return the name that each field has in a format. Those that fit keep theirs.

    >>> fit_names(["population_men", "population", "blue_mean_3"], SHAPEFILE, "UTF-8")
    {'population_men': 'populati_1', 'population': 'population', 'blue_mean_3': 'blue_mea_3'}
    """
    fitted = {name: name for name in names if next(_spellings(name, format, encoding)) == name}
    taken = {name.casefold() for name in fitted}
    for name in names:
        if name not in fitted:
            fitted[name] = next(each for each in _spellings(name, format, encoding) if each.casefold() not in taken)
            taken.add(fitted[name].casefold())
    return {name: fitted[name] for name in names}

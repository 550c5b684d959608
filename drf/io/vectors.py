"""Vector files through pyogrio."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyogrio.errors
import pyogrio.raw
import shapely

from ..errors import DrfError
from ..files import check_shapefile, split_layer
from ..ground import Crs, Shapes, check_crs_fits
from ..staging import staged
from ..tables import Table, kept_names
from .crs import parse_crs

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".json": "GeoJSON", ".fgb": "FlatGeobuf", ".shp": "ESRI Shapefile"}
_FAILURES = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError)


def read_table(path: str | Path) -> tuple[Table, Crs | None]:
    file, layer = split_layer(path)
    check_shapefile(file)
    try:
        names = [name for name, kind in pyogrio.list_layers(file) if kind]
        if layer is None and len(names) != 1:
            raise DrfError(f"{file} has {len(names)} layers ({', '.join(names)}). Name one: '{file}|layername=NAME'.")
        meta, keys, wkb, columns = pyogrio.raw.read(file, layer=layer or names[0], force_2d=True, return_fids=True)
    except _FAILURES as error:
        raise DrfError(f"Cannot read {path} as a vector layer: {error}") from error
    geometries = shapely.from_wkb(wkb, on_invalid="ignore")
    # pyogrio gives whole numbers and booleans as floats if any is null.
    typed = [
        np.ma.array(np.nan_to_num(values).astype(dtype), mask=np.isnan(values))
        if values.dtype.kind == "f" and dtype[0] in "ib"
        else values
        for values, dtype in zip(columns, map(str, meta["dtypes"]), strict=True)
    ]
    key = {"fid": keys} if Path(file).suffix.lower() == ".gpkg" else {}
    return Table(geometries, key | dict(zip(meta["fields"], typed, strict=True))), parse_crs(meta["crs"])


def with_attributes(table: Table, source: Table) -> Table:
    """`table`, after the attributes of the rows of `source` that it came from."""
    origins = np.full(len(table), -1) if table.origins is None else table.origins
    kept = {
        name: np.ma.masked_where(origins < 0, np.ma.concatenate([values, np.zeros(1, values.dtype)])[origins])
        for name, values in zip(kept_names(list(source.columns), table.columns), source.columns.values(), strict=True)
    }
    return Table(table.geometries, kept | table.columns)


def read_shapes(path: str | Path) -> Shapes:
    table, crs = read_table(path)
    return Shapes(table.geometries, crs, str(path))


def driver_for(path: str | Path, crs: Crs | None) -> str:
    ending = Path(split_layer(path)[0]).suffix.lower()
    if ending not in DRIVERS:
        raise DrfError(f"Cannot tell the format of {path}. End its name with {', '.join(DRIVERS)}.")
    check_crs_fits(str(path), crs)
    return DRIVERS[ending]


def _write_geopackage(path: Path, layer: str, tables: Iterable[Table], crs: Crs | None) -> tuple[int, int]:
    count = shapes = 0
    for number, table in enumerate(tables):
        columns = table.columns.values()
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(table.geometries),
            [np.ma.getdata(values) for values in columns],
            np.array(list(table.columns), object),
            field_mask=[np.ma.getmaskarray(values) if np.ma.is_masked(values) else None for values in columns],
            layer=layer,
            driver="GPKG",
            geometry_type="MultiPolygon" if table.multipart else "Polygon",
            crs=crs and crs.wkt,
            promote_to_multi=table.multipart,
            append=number > 0,
        )
        count, shapes = count + len(table), shapes + table.shapes
    return count, shapes


def _convert(source: Path, path: Path, driver: str, crs: Crs | None, shapes: int) -> None:
    # FlatGeobuf's index would put the rows in another order.
    options = {"SPATIAL_INDEX": "NO"} if driver == "FlatGeobuf" else {}
    with pyogrio.raw.open_arrow(str(source), use_pyarrow=False) as (meta, rows):
        geometry = {name: meta[name] for name in ("geometry_name", "geometry_type")}
        pyogrio.raw.write_arrow(
            rows, str(path), path.stem, driver, crs=crs and crs.wkt, layer_options=options, **geometry
        )
    # These drivers report nothing when the disk fills up.
    if shapes and np.isfinite(pyogrio.read_bounds(str(path))[1][0]).sum() < shapes:
        raise OSError("the file is incomplete")


def write_tables(path: str | Path, tables: Iterable[Table], crs: Crs | None) -> int:
    """Write one or more tables as a layer, by default named after the file, and return its number of rows."""
    driver, (file, layer) = driver_for(path, crs), split_layer(path)
    with staged(file) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        # Only a GeoPackage takes batch after batch well, so the other formats are streamed from one.
        name = (layer or Path(file).stem) if driver == "GPKG" else "rows"
        package = draft if driver == "GPKG" else draft.with_name("batches.gpkg")
        try:
            count, shapes = _write_geopackage(package, name, tables, crs)
            if package != draft:
                _convert(package, draft, driver, crs, shapes)
                package.unlink()
        except _FAILURES as error:
            raise OSError(error) from error
    return count

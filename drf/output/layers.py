"""A layer output to a file, for every interface. Its rows go into a draft GeoPackage, which GDAL may convert."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Protocol

import shapely

from ..errors import DrfError
from ..geometry.antimeridian import wrap_longitudes
from ..geometry.ground import Crs, Shapes
from ..geometry.layer_files import split_layer
from ..geometry.polygons import as_array, as_multipolygons
from ..geometry.tables import Table, check_readable, with_attributes
from ..progress import SILENT, Progress
from . import geojson, geopackage
from .attributes import declare_decimals, fit_attributes
from .field_names import fit_names
from .formats import CSV, DXF, FLATGEOBUF, GEOJSON, GEOPACKAGE, KML, SHAPEFILE, LayerFormat, layer_format
from .paths import explain_write_errors, is_database
from .prj import prj_defines, shared_prj
from .publication import Publication, draft_name

#: Rows that are written between two reports of progress. Not tuned.
_ROWS_PER_REPORT = 5000
#: So much of a file's end is read to see that it is whole. It holds any format's `last_bytes`, with spaces.
_TAIL_BYTES = 64


class Drivers(Protocol):
    """GDAL's vector drivers, through pyogrio or QGIS's bindings. Failures are OSError, and no file stays open."""

    @property
    def formats(self) -> Mapping[str, LayerFormat]: ...

    @property
    def wgs84(self) -> Crs: ...

    def create_geopackage(self, path: Path, layer: str, geometry_type: str, crs: str | None) -> None:
        """Create a file with one empty layer, whose CRS is given as WKT or by its code."""

    def convert(self, source: Path, target: Path, layer: str, driver: str, options: Mapping[str, str]) -> None: ...

    def count_shapes(self, path: Path) -> int:
        """Read a file's one layer, and count the rows that have a geometry."""

    def read_crs(self, path: Path) -> str | None: ...


def default_layer_name(path: Path) -> str:
    """Return the file's stem, after a prefix if GDAL or SQLite would refuse a table that starts so."""
    reserved = re.match(r"gpkg|sqlite_|rtree_|[^\w\s]", path.stem, re.IGNORECASE)
    name = f"layer_{path.stem}" if reserved else path.stem
    # In SpatiaLite, some builds of GDAL cannot find a table whose name has accented letters.
    return re.sub(r"[^ -~]", "_", name) if path.suffix.lower() == ".sqlite" else name


class LayerFile:
    """A layer to be written to a file.

    Creating it refuses, before the work, a format that would not hold the CRS or the attributes of `source`.

    `output` may end in `|layername=NAME`. Only Shapefile and CSV can have another `encoding` than UTF-8.
    """

    def __init__(
        self,
        output: str | Path,
        crs: Crs | None,
        drivers: Drivers,
        source: Table | None = None,
        encoding: str = "UTF-8",
        progress: Progress = SILENT,
    ) -> None:
        file, table = split_layer(output)
        self.path = Path(file)
        #: Whether the user named the layer.
        self.named = bool(table)
        self.layer = table or default_layer_name(self.path)
        self._format = layer_format(self.path, drivers.formats)
        self._drivers = drivers
        self._progress = progress
        self._encoding = encoding
        #: The name of each field in the file, once the first rows have come.
        self._names: dict[str, str] | None = None
        self._rows_crs = crs
        self._crs = drivers.wgs84 if self._format == KML else crs
        if self._format == KML and (crs is None or crs.local_unit):
            raise DrfError(f"KML ({self.path}) needs a CRS that places the polygons on the Earth. Use a GeoPackage.")
        self._source = self._checked_source(source)
        with explain_write_errors(self.path):
            if self._format == GEOPACKAGE and is_database(self.path):
                geopackage.check_target(self.path, self.layer)
            self._shared_prj = shared_prj(self.path.resolve(), self._crs) if ".prj" in self._format.sidecars else []
            self._crs_text = self._round_trip_crs_text()

    def _checked_source(self, source: Table | None) -> Table | None:
        if self._format == DXF:
            self._progress.warn(f"DXF has no fields, so {self.path} gets the outlines alone.")
            return None
        check_readable(source, str(self.path))
        return None if source is None else fit_attributes(source, self._format, self._encoding, str(self.path))

    def _round_trip_crs_text(self) -> str | None:
        """Return a spelling of the CRS that a trial layer in this format gives back, or refuse the format."""
        crs = self._crs
        if crs is None and self._format != GEOJSON:
            return None
        trial = Table(as_array(shapely.box(0, 0, 1, 1)), {})
        for text in filter(None, (crs.wkt, crs.code) if crs else ()):
            with Publication() as scratch:
                files, _ = self._draft(scratch, [trial], text)
                if self._format == KML or self._holds_crs(files[0]):
                    return text
        raise DrfError(
            f"{self._format.title} ({self.path}) cannot hold a CRS such as this one, or the lack of one. "
            "Use a GeoPackage, or choose a target CRS with an EPSG code."
        )

    def _holds_crs(self, draft: Path) -> bool:
        if self._crs is None:
            return True
        if self._format == DXF:
            return prj_defines(draft.with_suffix(".prj"), self._crs)
        return self._crs.is_defined_by(self._drivers.read_crs(draft) or "")

    @property
    def _options(self) -> Mapping[str, str]:
        options = dict(self._format.options)
        if self._format == SHAPEFILE:
            options["ENCODING"] = self._encoding
        return options

    def _finish(self, draft: Path, shapes: int) -> None:
        """Check a converted file, and add what its driver leaves out."""
        with draft.open("rb") as file:
            file.seek(max(0, draft.stat().st_size - _TAIL_BYTES))
            tail = file.read()
        if self._format == CSV:
            ended = tail.endswith(b"\n")
        else:
            ended = b"".join(tail.split()).endswith(self._format.last_bytes)
        # Some drivers report nothing when the disk fills up.
        if not ended or (shapes and self._drivers.count_shapes(draft) < shapes):
            raise OSError("the file is incomplete")
        # A Shapefile's own dialect of WKT lacks some parameters and datum shifts.
        if self._crs and ".prj" in self._format.sidecars and not prj_defines(draft.with_suffix(".prj"), self._crs):
            draft.with_suffix(".prj").write_text(self._crs.wkt1, "utf-8")
        if self._format == CSV:
            # Without a byte-order mark, Excel does not take the file for UTF-8.
            encoding = "utf-8-sig" if self._encoding.upper() == "UTF-8" else self._encoding
            draft.write_bytes(draft.read_bytes().decode("utf-8").encode(encoding))

    def _batches(self, tables: Iterable[Table], multipart: bool, progress: Progress) -> Iterator[Table]:
        for table in tables:
            for rows in progress.slices(len(table), _ROWS_PER_REPORT):
                batch = table[rows]
                if self._format == DXF:
                    batch = batch[shapely.get_num_coordinates(batch.geometries) > 0]
                yield replace(batch, geometries=as_multipolygons(batch.geometries)) if multipart else batch

    def _empty_geopackage(self, outputs: Publication, geometry_type: str, crs_text: str | None) -> Path:
        package = outputs.scratch_folder() / "draft.gpkg"
        layer = self.layer if self._format == GEOPACKAGE else "rows"
        self._drivers.create_geopackage(package, layer, geometry_type, crs_text)
        if self._crs and not self._crs.is_defined_by(self._drivers.read_crs(package) or ""):
            geopackage.define_crs(package, self._crs.wkt1)
        return package

    def _converted(self, package: Path, shapes: int) -> Path:
        """Convert the draft GeoPackage, in which `shapes` rows have a geometry, and return the new file."""
        draft = package.with_name(draft_name(self.path))
        name = draft.stem if self._format in (SHAPEFILE, CSV) else self.layer
        self._drivers.convert(package, draft, name, self._format.driver, self._options)
        package.unlink()
        self._finish(draft, shapes)
        return draft

    def _check_geometries(self, table: Table) -> None:
        mixed = table.geometry_type == "Unknown"
        if mixed and self._format == SHAPEFILE:
            raise DrfError(f"A Shapefile ({self.path}) cannot hold points or lines beside polygons. Use a GeoPackage.")
        if self._format == FLATGEOBUF:
            heights = shapely.has_z(table.geometries[shapely.get_num_coordinates(table.geometries) > 0])
            if heights.any() and (mixed or not heights.all()):
                raise DrfError(
                    f"FlatGeobuf ({self.path}) cannot hold these heights beside the polygons. Use a GeoPackage."
                )

    def _draft(
        self, outputs: Publication, tables: Iterable[Table], crs_text: str | None, progress: Progress = SILENT
    ) -> tuple[list[Path], int]:
        """Write the layer into a scratch folder. Return its files, the main one first, and its number of rows."""
        tables = iter(tables)
        first = next(tables)
        geometry_type = first.geometry_type
        self._check_geometries(first)
        package = self._empty_geopackage(outputs, geometry_type, crs_text)
        batches = self._batches(chain([first], tables), geometry_type.startswith("Multi"), progress)
        if self._format == GEOJSON:
            draft = self._converted(package, 0)
            return [draft], geojson.fill(draft, batches)
        fields = {name: first.field_of(name) for name in first.columns if self._format != DXF}
        count, shapes = geopackage.fill(package, fields, batches, indexed=self._format == GEOPACKAGE)
        if self._format == GEOPACKAGE:
            return [package], count
        draft = self._converted(package, shapes)
        declare_decimals(draft, self._format, fields)
        sidecars = [draft.with_suffix(ending) for ending in self._format.sidecars]
        return [draft, *filter(Path.exists, sidecars)], count

    def _prepared(self, table: Table) -> Table:
        """Return a batch with its input's attributes, and with the coordinates and field names of the format."""
        if self._format == KML:
            in_degrees = Shapes(table.geometries, self._rows_crs).to_crs(self._crs)
            table = replace(table, geometries=wrap_longitudes(in_degrees))
        table = with_attributes(table, self._source, self._format.reserved)
        if self._names is None:
            self._names = fit_names(list(table.columns), self._format, self._encoding)
            changes = [f"{old} to {new}" for old, new in self._names.items() if old != new]
            if changes:
                self._progress.warn(f"Fields are renamed to fit {self._format.title}: {', '.join(changes)}.")
        columns = {new: table.columns[old] for old, new in self._names.items()}
        fields = {new: table.field_of(old) for old, new in self._names.items()}
        return replace(table, columns=columns, fields=fields)

    def write(self, tables: Iterable[Table], outputs: Publication) -> int:
        """Draft the layer for `outputs` to publish, and return its number of rows. The first batch sets its type."""
        with explain_write_errors(self.path):
            files, count = self._draft(outputs, map(self._prepared, tables), self._crs_text, self._progress.part(1, 1))
        self._hand_over(files, outputs)
        return count

    def _hand_over(self, files: Sequence[Path], outputs: Publication) -> None:
        if self._format == GEOPACKAGE:
            outputs.add_layer(self.path, files[0], partial(geopackage.replacing_layers, progress=self._progress))
        else:
            outputs.add_copies(self.path, files, self._shared_prj)

    def publish(self, tables: Iterable[Table]) -> int:
        """Write the layer and publish it at once, for a job with one output. Return its number of rows."""
        with Publication() as outputs:
            return self.write(tables, outputs)

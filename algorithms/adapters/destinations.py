"""Where a layer output goes. QGIS's own sinks would destroy an existing file or table before the work."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
    QgsProviderRegistry,
    QgsRemappingSinkDefinition,
)

from ...drf.errors import DrfError
from ...drf.geometry.layer_files import split_layer
from ...drf.geometry.tables import Table
from ...drf.output import geopackage
from ...drf.output.formats import ALL_FORMATS, CSV, GEOPACKAGE, SHAPEFILE, SPATIALITE, layer_format
from ...drf.output.layers import LayerFile
from ...drf.output.publication import Publication
from ...drf.progress import Progress
from .crs import LayerCrs
from .drivers import OgrDrivers, replacing_tables
from .sinks import AppendedRows, DatabaseTable, PostgisTable, Sink, TemporaryLayer

#: Python's names for the encodings that it does not know by Qt's name.
_ENCODING_NAMES = {"windows-874": "CP874", "Apple Roman": "macintosh"}


class QgisLayerFile(LayerFile):
    """A `LayerFile` that can also be a table of a SpatiaLite file."""

    def _hand_over(self, files: Sequence[Path], outputs: Publication) -> None:
        if self._format == SPATIALITE:
            outputs.add_layer(self.path, files[0], replacing_tables)
        else:
            super()._hand_over(files, outputs)

    def address(self) -> str:
        """Return how QGIS finds the published layer: by the path alone, unless there may be others."""
        shares_file = self._format == GEOPACKAGE and (self.named or not geopackage.holds_one_layer(self.path))
        return f"{self.path}|layername={self.layer}" if shares_file or self._format == SPATIALITE else str(self.path)


def _provider_and_uri(text: str) -> tuple[str, str]:
    """Split a destination such as `postgis:dbname=…`. Text that starts with no provider's name is a file."""
    if text == QgsProcessing.TEMPORARY_OUTPUT:
        return "memory", ""
    prefix, uri = re.split(r":(?://)?|$", text, maxsplit=1)
    provider = "postgres" if prefix == "postgis" else prefix
    if prefix == text or provider not in QgsProviderRegistry.instance().providerList():
        return "ogr", text
    if provider not in ("ogr", "spatialite"):
        return provider, uri
    parts = QgsDataSourceUri(uri)
    table = f"|layername={parts.table()}" if parts.table() else ""
    return "ogr", f"{parts.database()}{table}" if parts.database() else uri


def _encoding(name: str | None) -> str:
    """Return an encoding's name that Python and GDAL both know.

    "System" becomes UTF-8, since it is only QGIS's default, and may lack the text's letters.
    """
    if not name or name == "System":
        return "UTF-8"
    name = _ENCODING_NAMES.get(name, name)
    with suppress(LookupError):
        # Neither format can be read back from an encoding that changes ASCII, as UTF-16 does.
        if "a".encode(name) == b"a":
            return "UTF-8" if codecs.lookup(name).name == "utf-8" else name
    raise DrfError(f"Cannot write this format in the encoding {name}. Choose another, such as UTF-8.")


@dataclass(frozen=True)
class Destination:
    provider: str
    #: For a file, its path, perhaps with `|layername=`. For a temporary layer, its name.
    uri: str
    #: Only Shapefile and CSV can have another than UTF-8.
    encoding: str = "UTF-8"
    #: If the rows are to be appended: how they map to the layer's fields.
    mapping: QgsRemappingSinkDefinition | None = None

    @classmethod
    def of(cls, value: Any, title: str, context: QgsProcessingContext) -> "Destination":
        """Return the destination that a parameter's value names. `title` names a temporary layer by default."""
        chosen_encoding = context.defaultEncoding()
        mapping = None
        encoding = "UTF-8"
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            chosen_encoding = value.createOptions.get("fileEncoding") or chosen_encoding
            mapping = value.remappingDefinition() if value.useRemapping() else None
            value = value.sink
        text = value.valueAsString(context.expressionContext())[0] if isinstance(value, QgsProperty) else str(value)
        provider, uri = _provider_and_uri(text)
        if provider == "ogr" and mapping is None:
            file, table = split_layer(uri)
            file = file if Path(file).suffix else f"{file}.gpkg"
            if layer_format(Path(file), ALL_FORMATS) in (SHAPEFILE, CSV):
                encoding = _encoding(chosen_encoding)
            uri = f"{file}|layername={table}" if table else file
        if provider == "memory":
            uri = uri or title
        return cls(provider, uri, encoding, mapping)

    @property
    def replaces_file(self) -> bool:
        return self.provider == "ogr" and self.mapping is None

    @property
    def name(self) -> str:
        """The name of its layer, which holds no password."""
        if self.provider == "ogr":
            file, table = split_layer(self.uri)
            return table or Path(file).stem
        return self.uri if self.provider == "memory" else QgsDataSourceUri(self.uri).table()

    def open(
        self, crs: LayerCrs | None, source: Table | None, context: QgsProcessingContext, progress: Progress
    ) -> QgisLayerFile | Sink:
        if self.replaces_file:
            drivers = OgrDrivers(context.transformContext())
            return QgisLayerFile(self.uri, crs, drivers, source, self.encoding, progress)
        common = (self.name, crs, source, context, progress)
        if self.provider == "memory":
            return TemporaryLayer(*common)
        if self.mapping is not None:
            return AppendedRows(self.mapping, self.provider, self.uri, *common)
        table_class = PostgisTable if self.provider == "postgres" else DatabaseTable
        return table_class(self.provider, self.uri, *common)

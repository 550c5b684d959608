"""Where a layer output goes. `parameterAsSink` destroys an existing file at once, so it is only shown a draft."""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
    QgsVectorLayer,
)

from ...drf.errors import DrfError
from ...drf.files import split_layer
from ...drf.staging import DATABASES
from ..base import LAYER_FORMATS


@dataclass(frozen=True)
class LayerFile:
    path: Path
    #: The table in a GeoPackage, if the user named one.
    table: str | None = None

    def __post_init__(self) -> None:
        if self.path.suffix.lower()[1:] not in LAYER_FORMATS:
            raise DrfError(
                f"Cannot write polygons to {self.path}. End its name with one of: {', '.join(LAYER_FORMATS)}."
            )

    @classmethod
    def of(cls, value: Any, context: QgsProcessingContext) -> "LayerFile | None":
        """None for a temporary layer, a database or appending, which QGIS is left to write."""
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            if value.useRemapping():
                return None
            value = value.sink
        text = value.valueAsString(context.expressionContext())[0] if isinstance(value, QgsProperty) else str(value)
        if text.startswith("ogr:"):
            uri = QgsDataSourceUri(text.removeprefix("ogr:"))
            file, table = split_layer(uri.database() or text.removeprefix("ogr:"))
            return cls(Path(file), uri.table() or table)
        if text == QgsProcessing.TEMPORARY_OUTPUT or re.match(r"\w{2,}:", text):
            return None
        file, table = split_layer(text)
        return cls(Path(file if Path(file).suffix else f"{file}.gpkg"), table)

    @property
    def layer(self) -> str:
        return self.table or self.path.stem

    def sink_for(self, draft: Path) -> str:
        """A plain database path would lose the file's other layers."""
        if draft.suffix not in DATABASES:
            return str(draft)
        uri = QgsDataSourceUri()
        uri.setDatabase(str(draft))
        uri.setDataSource("", self.layer, "geom")
        return f"ogr:{uri.uri()}"

    def address(self, written: Path) -> str:
        """How to open the layer in `written`: by the path alone, unless there are others."""
        alone = written.suffix.lower() not in DATABASES
        if written.suffix.lower() == ".gpkg" and not self.table:
            with closing(sqlite3.connect(written)) as database:
                alone = database.execute("SELECT count(*) FROM gpkg_contents").fetchone() == (1,)
        return str(written) if alone else f"{written}|layername={self.layer}"

    def check_whole(self, draft: Path, shapes: int) -> None:
        """Some drivers report nothing when the disk fills up, so the shapes are read back and counted."""
        options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
        options.skipCrsValidation = True
        layer = QgsVectorLayer(self.address(draft), "", "ogr", options)
        if sum(feature.hasGeometry() for feature in layer.getFeatures()) != shapes:
            raise OSError("the file is incomplete")

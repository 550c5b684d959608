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


@dataclass(frozen=True)
class LayerFile:
    path: Path
    #: The table in a GeoPackage, if the user named one.
    table: str | None = None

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
            file, _, table = (uri.database() or text.removeprefix("ogr:")).partition("|layername=")
            return cls(Path(file), uri.table() or table or None)
        if text == QgsProcessing.TEMPORARY_OUTPUT or re.match(r"\w{2,}:", text):
            return None
        file, _, table = text.partition("|layername=")
        return cls(Path(file if Path(file).suffix else f"{file}.gpkg"), table or None)

    @property
    def layer(self) -> str:
        return self.table or self.path.stem

    def sink_for(self, draft: Path) -> str:
        """A plain GeoPackage path would lose the file's other layers."""
        if draft.suffix.lower() != ".gpkg":
            return str(draft)
        uri = QgsDataSourceUri()
        uri.setDatabase(str(draft))
        uri.setDataSource("", self.layer, "geom")
        return f"ogr:{uri.uri()}"

    def address(self, written: Path) -> str:
        """How to open the layer in `written`: by the path alone, unless there are others."""
        if written.suffix.lower() == ".gpkg":
            with closing(sqlite3.connect(written)) as database:
                if self.table or database.execute("SELECT count(*) FROM gpkg_contents").fetchone()[0] > 1:
                    return f"{written}|layername={self.layer}"
        return str(written)

    def check_whole(self, draft: Path, shapes: int) -> None:
        """Some drivers report nothing when the disk fills up, so the shapes are read back and counted."""
        options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
        options.skipCrsValidation = True
        layer = QgsVectorLayer(self.address(draft), "", "ogr", options)
        if sum(feature.hasGeometry() for feature in layer.getFeatures()) != shapes:
            raise OSError("the file is incomplete")

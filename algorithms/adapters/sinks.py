"""Layer outputs that QGIS's providers write: temporary layers, database tables, and rows appended to a layer."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDataSourceUri,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureSink,
    QgsFeatureStore,
    QgsField,
    QgsFields,
    QgsMemoryProviderUtils,
    QgsProcessingContext,
    QgsProviderConnectionException,
    QgsProviderRegistry,
    QgsRemappingProxyFeatureSink,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
    QgsVectorLayerExporter,
    QgsWkbTypes,
)

from ...drf.errors import DrfError
from ...drf.geometry.tables import Table, check_readable, with_attributes
from ...drf.output.attributes import SHAPEFILE_TEXT_BYTES
from ...drf.output.formats import SHAPEFILE
from ...drf.output.geopackage import WAIT_SECONDS, quoted_name
from ...drf.output.paths import explain_write_errors
from ...drf.output.publication import Publication
from ...drf.progress import Progress
from ...drf.runtime.lasting_threads import on_lasting_thread
from .crs import LayerCrs
from .fields import as_features, fitted_to, opaque_type, wkb_type

#: Features that are written between two chances to cancel. Not tuned.
_FEATURES_PER_REPORT = 2000


@dataclass(frozen=True)
class Rows:
    """A result as QGIS features, which can be gone through once."""

    fields: QgsFields
    wkb_type: Qgis.WkbType
    features: Iterator[QgsFeature]
    #: By name, the types of the fields that a database gets as text.
    opaque: Mapping[str, str]


def _opaque_types(table: Table) -> dict[str, str]:
    """Return PostgreSQL's type for each "opaque" field: binary data or JSON objects, which providers would empty."""
    types = {name: opaque_type(field, table.values(name)) for name, field in table.fields.items()}
    return {name: each for name, each in types.items() if each}


class Sink:
    """A layer to be written by a provider. Its rows keep their attributes in `source`.

    Creating one refuses, before the work, what it could not write.
    """

    is_database = False

    def __init__(
        self, name: str, crs: LayerCrs | None, source: Table | None, context: QgsProcessingContext, progress: Progress
    ) -> None:
        check_readable(source, name)
        self._name = name
        self._crs = crs
        self._qgis_crs = crs.crs if crs else QgsCoordinateReferenceSystem()
        self._source = source
        self._context = context
        self._progress = progress

    def write(self, tables: Iterable[Table], outputs: Publication) -> int:
        """Draft the layer for `outputs` to publish, and return its number of rows. The first batch sets its type."""
        batches = (with_attributes(table, self._source) for table in tables)
        first = next(batches)
        geometry_type = wkb_type(first)
        convert = partial(as_features, multipart=QgsWkbTypes.isMultiType(geometry_type), database=self.is_database)
        fields, features = convert(first)
        later_features = chain.from_iterable(convert(table)[1] for table in batches)
        rows = Rows(fields, geometry_type, chain(features, later_features), _opaque_types(first))
        with explain_write_errors(self._name):
            return self._write(rows, outputs)

    def _write(self, rows: Rows, outputs: Publication) -> int:
        raise NotImplementedError

    def address(self) -> str:
        """Return how QGIS finds the layer, once it is published."""
        raise NotImplementedError

    def _batches(self, rows: Rows) -> Iterator[list[QgsFeature]]:
        while True:
            batch = list(islice(rows.features, _FEATURES_PER_REPORT))
            if not batch:
                return
            self._progress.report(1)
            yield batch


def _open_layer(uri: str, name: str, provider: str) -> QgsVectorLayer:
    layer = QgsVectorLayer(uri, name, provider, QgsVectorLayer.LayerOptions(loadDefaultStyle=False))
    if not layer.isValid():
        raise OSError("it cannot be opened")
    return layer


def _add_to_store(create: Callable[[], QgsVectorLayer], context: QgsProcessingContext) -> QgsVectorLayer:
    """Return a new layer in the context's store, whose CRS outlives this thread.

    QGIS caches each CRS with the thread that first asked for it, and empties it when that thread ends.
    """
    on_lasting_thread(lambda: create().isValid())
    return context.temporaryLayerStore().addMapLayer(create())


class TemporaryLayer(Sink):
    def _write(self, rows: Rows, outputs: Publication) -> int:
        if rows.wkb_type == Qgis.WkbType.Unknown:
            raise DrfError("A temporary layer cannot hold points or lines beside polygons. Save it as a GeoPackage.")
        create = partial(
            QgsMemoryProviderUtils.createMemoryLayer, self._name, rows.fields, rows.wkb_type, self._qgis_crs
        )
        layer = _add_to_store(create, self._context)
        self._id = layer.id()
        provider = layer.dataProvider()
        for batch in self._batches(rows):
            if not provider.addFeatures(batch, QgsFeatureSink.Flag.FastInsert)[0]:
                raise OSError(provider.lastError())
        layer.updateExtents()
        return provider.featureCount()

    def address(self) -> str:
        return self._id


class ProviderSink(Sink):
    """A layer at a provider's `uri`. It is opened on a lasting thread, for the reason given in `_add_to_store`."""

    def __init__(self, provider: str, uri: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._provider = provider
        self._uri = uri
        self.is_database = provider != "ogr"

    def _refuse_opaque(self, is_at_risk: Callable[[str], bool]) -> None:
        """Refuse an input with opaque values in a field for which `is_at_risk` is true."""
        if not self.is_database or self._source is None:
            return
        for name in filter(is_at_risk, _opaque_types(self._source)):
            if any(each is not None for each in self._source.values(name)):
                raise DrfError(
                    f"QGIS would lose the binary data or JSON objects of the field '{name}' in {self._name}. "
                    "Use a GeoPackage or a new PostGIS table, or drop the field."
                )

    def address(self) -> str:
        if not self.is_database:
            return self._uri
        with explain_write_errors(self._name):
            open_layer = partial(_open_layer, self._uri, self._name, self._provider)
            return _add_to_store(open_layer, self._context).id()


class AppendedRows(ProviderSink):
    """Rows added to an existing layer in one call, which its provider makes a transaction where it can."""

    def __init__(self, mapping: QgsRemappingSinkDefinition, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._mapping = mapping
        mapped = {name for each in mapping.fieldMap().values() for name in each.referencedFields(ignoreContext=True)}
        self._refuse_opaque(mapped.__contains__)
        with explain_write_errors(self._name):
            on_lasting_thread(self._describe_target)

    def _describe_target(self) -> None:
        layer = _open_layer(self._uri, self._name, self._provider)
        if not layer.dataProvider().capabilities() & Qgis.VectorProviderCapability.AddFeatures:
            raise OSError("it takes no new rows")
        self._is_shapefile = layer.storageType() == SHAPEFILE.driver
        self._mapping.setSourceCrs(self._qgis_crs)
        self._mapping.setDestinationCrs(layer.crs())
        self._mapping.setDestinationFields(layer.fields())
        self._mapping.setDestinationWkbType(layer.wkbType())

    def _write(self, rows: Rows, outputs: Publication) -> int:
        store = QgsFeatureStore()
        remapping = QgsRemappingProxyFeatureSink(self._mapping, store)
        expressions = QgsExpressionContext(self._context.expressionContext())
        expressions.setFields(rows.fields)
        remapping.setExpressionContext(expressions)
        remapping.setTransformContext(self._context.transformContext())
        count = 0
        for batch in self._batches(rows):
            if not remapping.addFeatures(batch):
                raise OSError(remapping.lastError())
            count += len(batch)
        features = store.features()
        fields = self._mapping.destinationFields()
        # Not every format can take rows back, so every value is checked before the first is written.
        for feature in features:
            feature.setAttributes([self._fitted(*pair) for pair in zip(fields, feature.attributes(), strict=True)])
        append = partial(on_lasting_thread, self._append, features)
        outputs.add_transaction(self._name, nullcontext(append))
        return count

    def _fitted(self, field: QgsField, value: Any) -> Any:
        try:
            fitted = fitted_to(field, value)
            if self._is_shapefile and isinstance(fitted, str) and len(fitted.encode()) > SHAPEFILE_TEXT_BYTES:
                raise ValueError(f"it has over {SHAPEFILE_TEXT_BYTES} bytes")
        except ValueError as error:
            raise DrfError(
                f"The field '{field.name()}' of {self._name} cannot hold a value ({error}). No rows were added."
            ) from error
        return fitted

    def _append(self, features: list[QgsFeature]) -> None:
        layer = _open_layer(self._uri, self._name, self._provider)
        provider = layer.dataProvider()
        added = provider.addFeatures(features, QgsFeatureSink.Flag.RollBackOnErrors)[0]
        cause = " ".join(provider.errors())
        del provider, layer  # which closes the file, even while a traceback holds this frame
        if not added:
            raise OSError(cause or "it rejected the rows")


class DatabaseTable(ProviderSink):
    """A table that its provider replaces in place, once the job's other outputs are ready."""

    holds_opaque = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._refuse_opaque(lambda _: not self.holds_opaque)

    def _export(self, uri: str, rows: Rows, batches: Iterable[list[QgsFeature]]) -> int:
        exporter = QgsVectorLayerExporter(uri, self._provider, rows.fields, rows.wkb_type, self._qgis_crs, True)
        if exporter.errorCode() != Qgis.VectorExportResult.Success:
            raise OSError(exporter.errorMessage())
        count = 0
        for batch in batches:
            if not (exporter.addFeatures(batch) and exporter.flushBuffer()):
                raise OSError(exporter.errorMessage())
            count += len(batch)
        return count

    def _write(self, rows: Rows, outputs: Publication) -> int:
        batches = list(self._batches(rows))
        export = partial(on_lasting_thread, self._export, self._uri, rows, batches)
        outputs.add_transaction(self._name, nullcontext(export))
        return sum(map(len, batches))


class PostgisTable(DatabaseTable):
    """A table that is written under another name, and takes the place of the old one in one transaction."""

    holds_opaque = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._target = QgsDataSourceUri(self._uri)
        self._draft = QgsDataSourceUri(self._uri)
        # The same on every run, so that the draft of a killed job is replaced by the next.
        self._draft.setTable(f"drf_draft_{zlib.crc32(self._target.table().encode()):08x}")
        with explain_write_errors(self._name), ExitStack() as trial:
            self._schema = self._target.schema() or self._execute("SELECT current_schema()")[0][0]
            self._draft.setSchema(self._schema)
            trial.callback(self._drop_draft)
            on_lasting_thread(self._try_empty_table)

    def _execute(self, statement: str) -> list[list[Any]]:
        try:
            metadata = QgsProviderRegistry.instance().providerMetadata(self._provider)
            return metadata.createConnection(self._target.connectionInfo(False), {}).executeSql(statement)
        except QgsProviderConnectionException as error:
            raise OSError(error) from error

    def _qualified(self, uri: QgsDataSourceUri) -> str:
        return f"{quoted_name(self._schema)}.{quoted_name(uri.table())}"

    def _try_empty_table(self) -> None:
        """Create the draft table without rows, to refuse early a database that is read-only or lacks the CRS."""
        uri = self._draft.uri(False)
        self._export(uri, Rows(QgsFields(), Qgis.WkbType.Polygon, iter(()), {}), [])
        stored = _open_layer(uri, self._name, self._provider).crs().toWkt(Qgis.CrsWktVariant.PreferredGdal)
        if self._crs and not self._crs.is_defined_by(stored):
            raise DrfError(
                f"The database of {self._name} does not know this CRS. Choose a target CRS with an EPSG code, "
                "or use a GeoPackage."
            )

    def _drop_draft(self) -> None:
        with suppress(OSError):
            self._execute(f"DROP TABLE IF EXISTS {self._qualified(self._draft)}")

    def _swap(self) -> None:
        """Replace the old table by the draft. A DO statement makes the steps one transaction."""
        steps = (
            f"BEGIN SET LOCAL lock_timeout = '{WAIT_SECONDS}s';"
            f"DROP TABLE IF EXISTS {self._qualified(self._target)};"
            f"ALTER TABLE {self._qualified(self._draft)} RENAME TO {quoted_name(self._target.table())}; END"
        )
        escaped = steps.replace("\\", "\\\\").replace("'", "''")
        self._execute(f"DO E'{escaped}'")

    def _write(self, rows: Rows, outputs: Publication) -> int:
        outputs.hold(ExitStack()).callback(self._drop_draft)
        count = on_lasting_thread(self._export, self._draft.uri(False), rows, list(self._batches(rows)))
        for name, column_type in rows.opaque.items():
            column = quoted_name(name)
            change = f"ALTER COLUMN {column} TYPE {column_type} USING {column}::{column_type}"
            self._execute(f"ALTER TABLE {self._qualified(self._draft)} {change}")
        outputs.add_transaction(self._name, nullcontext(self._swap))
        return count

"""Writing rows into a GeoPackage, and moving a layer from one into another, in SQL.

GDAL creates the file. Its two bindings take different field types, and pyogrio has no transactions, so the rest is
done here, once for both.
"""

import sqlite3
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.tables import Field, Table
from ..progress import Progress

#: How long another program may keep the database locked before the job gives up. Set by judgement.
WAIT_SECONDS = 60
#: How long the check before the work waits for a lock. Not tuned.
_CHECK_SECONDS = 0.1
#: How long one try for the lock lasts. The job can be cancelled between tries. Not tuned.
_RETRY_SECONDS = 0.2
#: GDAL's first number for a CRS that has no code.
_CUSTOM_SRS_ID = 100_000
#: A geometry's header: its magic, version, flags (little-endian, with a 2D envelope), SRS and envelope.
_HEADER = np.dtype([("start", "S4"), ("srs_id", "<i4"), ("envelope", "<f8", 4)])
_HEADER_START = b"GP\x00\x03"
#: The tables that describe a layer in rows with its `table_name`, each before those that it refers to.
_METADATA_TABLES = (
    "gpkg_metadata_reference",
    "gpkg_data_columns",
    "gpkg_extensions",
    "gpkg_ogr_contents",
    "gpkg_geometry_columns",
    "gpkg_contents",
)
#: The standard's schema extension, which holds a field's alias and comment, and marks JSON.
_SCHEMA_EXTENSION = """
CREATE TABLE gpkg_data_columns (
    table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT, title TEXT, description TEXT, mime_type TEXT,
    constraint_name TEXT, CONSTRAINT pk_gdc PRIMARY KEY (table_name, column_name));
CREATE TABLE gpkg_data_column_constraints (
    constraint_name TEXT NOT NULL, constraint_type TEXT NOT NULL, value TEXT, min NUMERIC, min_is_inclusive BOOLEAN,
    max NUMERIC, max_is_inclusive BOOLEAN, description TEXT,
    CONSTRAINT gdcc_ntv UNIQUE (constraint_name, constraint_type, value));
INSERT INTO gpkg_extensions
    SELECT name, NULL, 'gpkg_schema', 'http://www.geopackage.org/spec121/#extension_schema', 'read-write'
    FROM sqlite_master WHERE name IN ('gpkg_data_columns', 'gpkg_data_column_constraints');
"""


def _execute(database: sqlite3.Connection, statement: str, *values: object, **names: str) -> sqlite3.Cursor:
    """Run a statement with `values` for its question marks, and quoted `names` for its braces."""
    return database.execute(statement.format_map({key: quoted_name(name) for key, name in names.items()}), values)


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _insert(database: sqlite3.Connection, table: str, columns: Iterable[str], rows: Iterable[Sequence[object]]) -> None:
    names = [quoted_name(name) for name in columns]
    marks = ", ".join("?" * len(names))
    statement = f"INSERT INTO {quoted_name(table)} ({', '.join(names)}) VALUES ({marks})"  # nosec B608
    database.executemany(statement, rows)


def _rows(cursor: sqlite3.Cursor) -> list[dict[str, object]]:
    names = [each[0] for each in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def _columns(database: sqlite3.Connection, table: str) -> list[str]:
    """Return the names of a table's columns, which are none if it does not exist."""
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])]


def _only_layer(draft: sqlite3.Connection) -> tuple[str, int]:
    """Return the name of a draft's one layer, and the number of its CRS."""
    return draft.execute("SELECT table_name, srs_id FROM gpkg_contents").fetchone()


def _triggers(database: sqlite3.Connection, table: str) -> dict[str, str]:
    """Return the SQL of a table's triggers, by name."""
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
    return dict(database.execute(query, [table]))


def _open_draft(path: Path) -> closing[sqlite3.Connection]:
    draft = sqlite3.connect(path)
    # A draft that fails is thrown away, so it needs no journal.
    draft.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
    return closing(draft)


def define_crs(path: Path, wkt: str) -> None:
    """Give an empty draft's layer a CRS without a code. GDAL takes UTM in feet for the EPSG code in metres."""
    with _open_draft(path) as draft, draft:
        row = {
            "srs_name": "unknown",
            "srs_id": _CUSTOM_SRS_ID,
            "organization": "NONE",
            "definition": wkt,
            "organization_coordsys_id": _CUSTOM_SRS_ID,
        }
        draft.execute("DELETE FROM gpkg_spatial_ref_sys WHERE srs_id = ?", [_CUSTOM_SRS_ID])
        if "definition_12_063" in _columns(draft, "gpkg_spatial_ref_sys"):
            row["definition_12_063"] = "undefined"
        _insert(draft, "gpkg_spatial_ref_sys", row, [list(row.values())])
        for table in ("gpkg_contents", "gpkg_geometry_columns"):
            _execute(draft, "UPDATE {table} SET srs_id = ?", _CUSTOM_SRS_ID, table=table)


def _add_fields(draft: sqlite3.Connection, layer: str, fields: Mapping[str, Field]) -> None:
    described = []
    for name, field in fields.items():
        declared = "TEXT" if field.type in ("JSON", "DECIMAL") else field.type
        width = f"({field.width})" if field.type == "TEXT" and field.width else ""
        _execute(draft, "ALTER TABLE {layer} ADD COLUMN {name} " + declared + width, layer=layer, name=name)
        mime_type = "application/json" if field.type == "JSON" else None
        details = (field.alias or None, field.comment or None, mime_type)
        if any(details):
            described.append((layer, name, *details))
    if described:
        draft.executescript(_SCHEMA_EXTENSION)
        columns = ("table_name", "column_name", "name", "description", "mime_type")
        _insert(draft, "gpkg_data_columns", columns, described)


def _geometry_blobs(geometries: np.ndarray, envelopes: np.ndarray, srs_id: int) -> list[bytes | None]:
    """Return each geometry as a GeoPackage stores it, or None. `envelopes` has min x, max x, min y and max y."""
    headers = np.zeros(len(geometries), _HEADER)
    headers["start"] = _HEADER_START
    headers["srs_id"] = srs_id
    headers["envelope"] = envelopes
    wkb = shapely.to_wkb(geometries, flavor="iso")
    wkb[np.isnan(envelopes[:, 0])] = None
    header_bytes = headers.view(f"V{_HEADER.itemsize}").tolist()
    return [shape and header + shape for header, shape in zip(header_bytes, wkb, strict=True)]


def fill(path: Path, fields: Mapping[str, Field], tables: Iterable[Table], indexed: bool) -> tuple[int, int]:
    """Add fields and rows to a draft's empty layer. Return the number of rows, and of those with a geometry."""
    with _open_draft(path) as draft, draft:
        layer, srs_id = _only_layer(draft)
        # The triggers keep the index and the count, through functions that only GDAL has.
        triggers = _triggers(draft, layer)
        for name in triggers:
            _execute(draft, "DROP TRIGGER {name}", name=name)
        _add_fields(draft, layer, fields)
        count = 0
        shapes = 0
        low = np.full(2, np.nan)
        high = np.full(2, np.nan)
        for table in tables:
            bounds = shapely.bounds(table.geometries)
            envelopes = bounds[:, [0, 2, 1, 3]]
            columns = [table.values(name) for name in fields]
            rows = zip(_geometry_blobs(table.geometries, envelopes, srs_id), *columns, strict=True)
            _insert(draft, layer, ["geom", *fields], rows)
            present = np.flatnonzero(~np.isnan(bounds[:, 0]))
            if indexed:
                fids = count + 1 + present
                entries = zip(fids.tolist(), *envelopes[present].T.tolist(), strict=True)
                _insert(draft, f"rtree_{layer}_geom", ("id", "minx", "maxx", "miny", "maxy"), entries)
            low = np.fmin.reduce(np.vstack([low, bounds[:, :2]]))
            high = np.fmax.reduce(np.vstack([high, bounds[:, 2:]]))
            count += len(table)
            shapes += len(present)
        draft.execute("UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?", [*low, *high])
        draft.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [count])
        for definition in triggers.values():
            draft.execute(definition)
    return count, shapes


def _check_name_is_free(database: sqlite3.Connection, path: Path, layer: str) -> None:
    if not _columns(database, "gpkg_contents"):
        raise DrfError(f"{path} exists, and is not a GeoPackage. Choose another name.")
    taken = database.execute(
        "SELECT type = 'table' AND data_type IN ('features', 'attributes') FROM sqlite_master"
        " LEFT JOIN gpkg_contents ON table_name = name COLLATE NOCASE"
        " WHERE name = ? COLLATE NOCASE AND type != 'trigger'",
        [layer],
    ).fetchone()
    if taken and not taken[0]:
        raise DrfError(f"'{layer}' in {path} is a raster, a view or a table that is no layer. Choose another name.")


def check_target(path: Path, layer: str) -> None:
    """Refuse an existing file that is no GeoPackage, or in which `layer` names something that must stay."""
    with closing(sqlite3.connect(path, timeout=_CHECK_SECONDS)) as database:
        try:
            _check_name_is_free(database, path, layer)
        except sqlite3.OperationalError as error:
            # The lock may be gone when the job is done, and the check is made again then.
            if "locked" not in str(error):
                raise
        except sqlite3.DatabaseError as error:
            raise DrfError(f"{path} exists, and is damaged or not a GeoPackage. Choose another name.") from error


def holds_one_layer(path: Path) -> bool:
    with closing(sqlite3.connect(path, timeout=WAIT_SECONDS)) as database:
        return database.execute("SELECT count(*) FROM gpkg_contents").fetchone() == (1,)


def _drop_layer(database: sqlite3.Connection, layer: str) -> None:
    if _columns(database, "gpkg_geometry_columns"):
        query = "SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ? COLLATE NOCASE"
        for (column,) in database.execute(query, [layer]).fetchall():
            _execute(database, "DROP TABLE IF EXISTS {index}", index=f"rtree_{layer}_{column}")
    _execute(database, "DROP TABLE IF EXISTS {layer}", layer=layer)
    for metadata in _METADATA_TABLES:
        if _columns(database, metadata):
            _execute(database, "DELETE FROM {metadata} WHERE table_name = ? COLLATE NOCASE", layer, metadata=metadata)


def _copy_srs(draft: sqlite3.Connection, database: sqlite3.Connection, srs_id: int) -> int:
    """Return the database's number for a CRS of the draft, after adding the CRS if need be."""
    (row,) = _rows(draft.execute("SELECT * FROM gpkg_spatial_ref_sys WHERE srs_id = ?", [srs_id]))
    known = _rows(database.execute("SELECT * FROM gpkg_spatial_ref_sys"))
    has_code = row["organization"] != "NONE"
    keys = ("organization", "organization_coordsys_id") if has_code else ("srs_name", "definition", "definition_12_063")

    def identity(system: Mapping[str, object]) -> list[str]:
        return [str(system.get(key, "undefined")).upper() for key in keys]

    for other in known:
        if identity(other) == identity(row):
            return int(str(other["srs_id"]))
    numbers = [int(str(other["srs_id"])) for other in known]
    if srs_id in numbers:
        srs_id = max(_CUSTOM_SRS_ID, max(numbers) + 1)
    row["srs_id"] = srs_id
    if not has_code:
        row["organization_coordsys_id"] = srs_id
    # Only files with the standard's CRS extension have a column for WKT 2. GDAL reads it from either column.
    wkt2 = row.pop("definition_12_063", "undefined")
    if "definition_12_063" in _columns(database, "gpkg_spatial_ref_sys"):
        row["definition_12_063"] = wkt2
    elif wkt2 != "undefined":
        row["definition"] = wkt2
    row.pop("epoch", None)
    _insert(database, "gpkg_spatial_ref_sys", row, [list(row.values())])
    return srs_id


def _copy_metadata(draft: sqlite3.Connection, database: sqlite3.Connection, layer: str, srs_id: int) -> None:
    """Copy the rows that describe a draft's layer, and create the metadata tables that the database lacks."""
    described = [layer]
    for table, definition in draft.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
        if table in (*_METADATA_TABLES, "gpkg_data_column_constraints") and not _columns(database, table):
            database.execute(definition)
            described.append(table)
    for metadata in reversed(_METADATA_TABLES):
        if not _columns(draft, metadata):
            continue
        for row in _rows(_execute(draft, "SELECT * FROM {metadata}", metadata=metadata)):
            if row["table_name"] in described:
                if "srs_id" in row:
                    row["srs_id"] = srs_id
                _insert(database, metadata, row, [list(row.values())])


def _copy_layer(draft: sqlite3.Connection, database: sqlite3.Connection) -> None:
    layer, draft_srs_id = _only_layer(draft)
    srs_id = _copy_srs(draft, database, draft_srs_id)
    _copy_metadata(draft, database, layer, srs_id)
    start = _HEADER_START + struct.pack("<i", srs_id)
    for table in (layer, f"rtree_{layer}_geom"):
        (create_table,) = draft.execute("SELECT sql FROM sqlite_master WHERE name = ?", [table]).fetchone()
        database.execute(create_table)
        rows: Iterable[Sequence[object]] = _execute(draft, "SELECT * FROM {table}", table=table)
        if table == layer and srs_id != draft_srs_id:
            # Each geometry's header holds the number of its CRS.
            rows = ((fid, blob and start + blob[len(start) :], *values) for fid, blob, *values in rows)  # type: ignore
        _insert(database, table, _columns(draft, table), rows)
    for definition in _triggers(draft, layer).values():
        database.execute(definition)


def _begin(database: sqlite3.Connection, progress: Progress) -> None:
    """Wait for an exclusive lock on the database, so that the commit cannot fail for want of it."""
    deadline = time.monotonic() + WAIT_SECONDS
    while not database.in_transaction:
        progress.report(1)
        try:
            database.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            if time.monotonic() > deadline:
                raise OSError(f"another program has kept it locked for {WAIT_SECONDS} s") from error


@contextmanager
def _write_ahead_log(database: sqlite3.Connection) -> Iterator[None]:
    """Move the empty transaction that has just begun to a write-ahead log, and afterwards remove that log.

    A kill would otherwise leave a rollback journal, with which read-only programs cannot open the file. Under an
    exclusive lock the log needs no shared memory, which network drives lack.
    """
    if database.execute("PRAGMA journal_mode").fetchone() == ("wal",):
        yield
        return
    database.execute("PRAGMA locking_mode=EXCLUSIVE")
    database.commit()
    # By way of MEMORY, the change of mode makes no journal either.
    database.execute("PRAGMA journal_mode=MEMORY")
    try:
        if database.execute("PRAGMA journal_mode=WAL").fetchone() != ("wal",):
            database.execute("PRAGMA journal_mode=DELETE")
        database.execute("BEGIN")
        yield
    finally:
        # If this fails, the log stays beside the file, which is whole with it.
        with suppress(sqlite3.Error):
            database.rollback()
            database.execute("PRAGMA journal_mode=MEMORY")


@contextmanager
def replacing_layers(path: Path, drafts: Sequence[Path], progress: Progress) -> Iterator[Callable[[], object]]:
    """Replace or add the drafts' layers in one transaction, and give the function that commits it."""
    with closing(sqlite3.connect(path, timeout=_RETRY_SECONDS, isolation_level=None)) as database:
        _begin(database, progress)
        with _write_ahead_log(database):
            for draft_path in drafts:
                with closing(sqlite3.connect(draft_path)) as draft:
                    layer, _ = _only_layer(draft)
                    _check_name_is_free(database, path, layer)
                    _drop_layer(database, layer)
                    _copy_layer(draft, database)
            yield database.commit

"""Outputs to a real PostGIS, which these tests start on a socket of their own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import shapely
from rasterio.transform import from_origin

from scripts.plugin_zip import ROOT
from tests import attributes
from tests.helpers import appending, contents, need, polygons_in, write_raster

PROGRAMS = Path(os.environ.get("DRF_POSTGIS", ROOT / ".env/postgis")) / "bin"


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.connection = f"dbname='postgres' host='{folder}' port=5432 user='tester'"

    def run(self, program, *arguments):
        user = "nobody" if os.geteuid() == 0 else None
        environment = {"PATH": f"{PROGRAMS}:/usr/bin:/bin", "PGHOST": self.folder, "PGDATA": f"{self.folder}/data"}
        options = {"user": user, "env": environment, "cwd": self.folder, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run([PROGRAMS / program, *arguments], check=True, **options).stdout

    def sql(self, statement):
        return self.run(
            "psql", "-U", "tester", "-qAt", "-v", "ON_ERROR_STOP=1", "-c", statement, "postgres"
        ).splitlines()

    def table(self, name):
        return f'postgis:{self.connection} table="work"."{name}" (geom)'

    def tables(self):
        return self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'work' ORDER BY 1")


@pytest.fixture(scope="module")
def started_server():
    need((PROGRAMS / "pg_ctl").exists(), "PostGIS")
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        server = Server(folder)
        server.run("initdb", "-U", "tester", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        server.run("pg_ctl", "start", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off")
        try:
            server.sql("CREATE EXTENSION postgis")
            yield server
        finally:
            server.run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def server(started_server):
    started_server.sql("SET client_min_messages = error; DROP SCHEMA IF EXISTS work CASCADE; CREATE SCHEMA work")
    return started_server


def reject_new_rows(server):
    """Give every table that is created from now on a rule that no polygon of the town meets."""
    server.sql("""
        CREATE FUNCTION work.refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no rows today''; END';
        CREATE FUNCTION work.guard() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            EXECUTE (SELECT format('CREATE TRIGGER t BEFORE INSERT ON %s FOR EACH ROW EXECUTE FUNCTION work.refuse()',
                object_identity) FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table');
        END $$;
        CREATE EVENT TRIGGER guard ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION work.guard()""")


@pytest.mark.parametrize("name", ["found", "It's; DROP ž"])
def test_a_table_is_written_and_replaced(name, server, run, ortho, clean):
    run("detect", INPUT=ortho, MIN_AREA=500, OUTPUT=server.table(name))
    layer = run("detect", INPUT=ortho, OUTPUT=server.table(name))["OUTPUT"]
    run("detect", INPUT=ortho, OUTPUT=server.table("other"))
    stored = shapely.from_wkb(server.sql(f'SELECT geom FROM work."{name}"'))
    assert shapely.equals_exact(stored, polygons_in(clean), 1e-4).all()
    assert set(shapely.get_srid(stored)) == {32633}
    assert (layer.featureCount(), layer.crs().authid()) == (len(stored), "EPSG:32633")
    assert set(server.tables()) == {name, "other"}


def test_rejected_rows_fail_the_job_and_change_nothing(core, server, run, ortho, out):
    outputs = {"OUTPUT": server.table("found"), "PROBABILITY": out / "p.tif"}
    count = run("detect", INPUT=ortho, **outputs)["COUNT"]
    earlier = contents(out)
    reject_new_rows(server)
    with pytest.raises(core.QgsProcessingException, match=r"(?s)Cannot write found.*no rows today"):
        run("detect", INPUT=ortho, THRESHOLD=0.9, **outputs)
    assert server.sql("SELECT count(*) FROM work.found") == [str(count)]
    assert (server.tables(), contents(out)) == (["found"], earlier)


def test_a_table_that_a_view_needs_stays_with_the_jobs_files(core, server, run, ortho, out):
    outputs = {"OUTPUT": server.table("found"), "PROBABILITY": out / "p.tif"}
    count = run("detect", INPUT=ortho, **outputs)["COUNT"]
    earlier = contents(out)
    server.sql("CREATE VIEW work.large AS SELECT * FROM work.found")
    with pytest.raises(core.QgsProcessingException, match=r"(?s)Cannot write found.*depend"):
        run("detect", INPUT=ortho, THRESHOLD=0.9, **outputs)
    assert server.sql("SELECT count(*) FROM work.large") == [str(count)]
    assert (server.tables(), contents(out)) == (["found"], earlier)


def test_rows_are_appended_all_or_none(core, server, run, ortho):
    server.sql("CREATE TABLE work.map (id serial PRIMARY KEY, size float8, geom geometry(MultiPolygon, 4326))")
    output = appending(core, server.table("map"), {"size": "area_m2"})
    count = run("detect", INPUT=ortho, OUTPUT=output)["COUNT"]
    query = "SELECT count(*), max(abs(ST_Area(geom::geography) / size - 1)) < 0.001 FROM work.map"
    assert server.sql(query) == [f"{count}|t"]
    server.sql("ALTER TABLE work.map ADD CHECK (size < 500) NOT VALID")
    with pytest.raises(core.QgsProcessingException, match=r"(?s)Cannot write map.*check constraint"):
        run("detect", INPUT=ortho, OUTPUT=output)
    assert server.sql(query) == [f"{count}|t"]


def test_attributes_come_back_from_a_table(server, run, out, tmp_path):
    source = attributes.geopackage(tmp_path / "in.gpkg", attributes.STORED)
    table = run("regularize", INPUT=source, OUTPUT=server.table("kept"))["OUTPUT"]
    run("regularize", INPUT=table, OUTPUT=out / "a.gpkg")
    for declared, values in attributes.STORED.items():
        if declared == "DATETIME":
            values = [each and each.replace(".000", "") for each in values]
        assert attributes.stored(out / "a.gpkg", f"a_{declared}") == values


def test_lists_come_back_from_a_table(server, run, out, tmp_path):
    source = attributes.geojson(tmp_path / "in.geojson", attributes.PROPERTIES)
    table = run("regularize", INPUT=source, OUTPUT=server.table("kept"))["OUTPUT"]
    run("regularize", INPUT=table, OUTPUT=out / "a.geojson")
    assert attributes.properties_in(out / "a.geojson", attributes.PROPERTIES[0]) == attributes.PROPERTIES


def test_appending_refuses_values_that_qgis_would_empty(core, server, run, tmp_path):
    server.sql("CREATE TABLE work.map (id serial PRIMARY KEY, a bytea, b int8, geom geometry(Polygon, 32633))")
    source = attributes.geopackage(tmp_path / "in.gpkg", attributes.STORED)
    with pytest.raises(core.QgsProcessingException, match="a_BLOB"):
        run("regularize", INPUT=source, OUTPUT=appending(core, server.table("map"), {"a": "a_BLOB"}))
    run("regularize", INPUT=source, OUTPUT=appending(core, server.table("map"), {"b": "a_INTEGER"}))
    assert server.sql("SELECT b FROM work.map ORDER BY id") == [str(n or "") for n in attributes.STORED["INTEGER"]]


def test_a_table_may_not_replace_its_input(core, server, run, ortho):
    table = run("detect", INPUT=ortho, OUTPUT=server.table("found"))["OUTPUT"]
    with pytest.raises(core.QgsProcessingException, match="would overwrite an input"):
        run("regularize", INPUT=table, OUTPUT=server.table("found"))


def test_a_crs_that_the_database_lacks_is_refused(core, server, run, town, tmp_path):
    feet = "+proj=utm +zone=18 +datum=NAD83 +units=us-ft"
    raster = write_raster(tmp_path / "a.tif", town.pixels, from_origin(1_900_000, 14_800_000, 1.6, 1.6), feet)
    with pytest.raises(core.QgsProcessingException, match="does not know this CRS"):
        run("detect", INPUT=raster, OUTPUT=server.table("found"))
    assert server.tables() == []

"""What is left when a job is told to end, or is killed at any moment of its publishing."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from itertools import count

import pytest

from drf import api
from drf.errors import DrfError
from drf.output import geopackage
from drf.output.drafts import DraftFolder, sweep
from scripts.plugin_zip import ROOT
from tests.helpers import contents, polygons_in, signalled_at_work, town_box, write_layer

#: Runs `regularize`, and dies without any cleaning up just before its n-th step on a file or a database.
DYING = """
import os, sqlite3, sys
from drf import api
source, output, left = sys.argv[1], sys.argv[2], int(sys.argv[3])
folder = os.path.dirname(output)

def step(*_):
    global left
    left -= 1
    if left < 0:
        os._exit(9)

def audit(event, arguments):
    if event in ("os.rename", "os.link", "os.remove") and str(arguments[0]).startswith(folder):
        step()

def connect(path, connect=sqlite3.connect, **options):
    database = connect(path, **options)
    if str(path) == output:
        # With a cache of one page, a transaction reaches the file long before it commits.
        database.execute("PRAGMA cache_size=1")
        database.set_progress_handler(step, int(sys.argv[4]))
    return database

sqlite3.connect = connect
sys.addaudithook(audit)
api.regularize(source, output)
"""


def finishes(source, output, steps, instructions=1):
    command = [sys.executable, "-c", DYING, source, output, str(steps), str(instructions)]
    status = subprocess.run(command, cwd=ROOT, check=False).returncode
    assert status in (0, 9)
    return status == 0


def boxes(number):
    return [town_box(20 * each, 0, 20 * each + 9, 9) for each in range(number)]


def test_a_shapefile_is_never_a_mixture_and_the_next_job_puts_it_back(out, tmp_path):
    source = write_layer(tmp_path / "new.gpkg", boxes(5))
    for steps in count(0, 2):
        earlier = contents(write_layer(out / "a.shp", boxes(2)).parent)
        finished = finishes(source, out / "a.shp", steps)
        if (out / "a.shp").exists():
            assert len(polygons_in(out / "a.shp")) in (2, 5)
        sweep(out)
        assert set(contents(out)) == set(earlier)
        assert contents(out) == earlier or len(polygons_in(out / "a.shp")) == 5
        if finished:
            break
    assert steps > 10


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_geopackage_opens_with_the_old_layer_or_the_new_one(journal, out, tmp_path):
    source, work = write_layer(tmp_path / "new.gpkg", boxes(600)), out / "work.gpkg"
    write_layer(f"{work}|layername=other", boxes(1))
    write_layer(work, boxes(2))
    with closing(sqlite3.connect(work)) as database:
        database.execute(f"PRAGMA journal_mode={journal}")
    seen = []
    for steps in (0, *(4**power for power in range(9))):
        finished = finishes(source, work, steps, instructions=50)
        seen.append(len(polygons_in(f"{work}|layername=work")))
        with closing(sqlite3.connect(work)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert database.execute("SELECT count(*) FROM rtree_work_geom").fetchone() == (seen[-1],)
        assert len(polygons_in(f"{work}|layername=other")) == 1
        if finished:
            break
    assert seen[-1] == 600
    assert set(seen) == {2, 600}
    assert len(seen) > 4


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_the_journal_of_a_deleted_geopackage_does_not_damage_a_new_one(journal, out, tmp_path):
    source = write_layer(tmp_path / "new.gpkg", boxes(3))
    work = write_layer(out / "work.gpkg", boxes(600))
    script = (
        "import os, sqlite3, sys; database = sqlite3.connect(sys.argv[1], isolation_level=None);"
        f"database.executescript('PRAGMA journal_mode={journal}; PRAGMA cache_size=1; CREATE TABLE notes (text);"
        "BEGIN; DROP TABLE work'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, work], check=True)
    work.unlink()
    assert contents(out)
    api.regularize(source, work)
    assert len(polygons_in(work)) == 3
    assert set(contents(out)) == {"work.gpkg"}


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_what_another_program_commits_meanwhile_is_kept(journal, out, tmp_path):
    source, work = write_layer(tmp_path / "new.gpkg", boxes(3)), write_layer(out / "work.gpkg", boxes(1))
    with closing(sqlite3.connect(work, isolation_level=None, check_same_thread=False)) as other:
        other.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE notes (text); BEGIN IMMEDIATE")
        other.execute("INSERT INTO notes VALUES ('saved')")
        saving = threading.Timer(1, other.commit)
        saving.start()
        api.regularize(source, work)
        saving.join()
        assert other.execute("SELECT * FROM notes").fetchall() == [("saved",)]
        assert other.execute("SELECT count(*) FROM work").fetchone() == (3,)


def test_a_geopackage_that_stays_locked_is_named_and_unchanged(out, tmp_path, monkeypatch):
    monkeypatch.setattr(geopackage, "WAIT_SECONDS", 0.3)
    source, work = write_layer(tmp_path / "new.gpkg", boxes(3)), write_layer(out / "work.gpkg", boxes(1))
    with closing(sqlite3.connect(work, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(DrfError, match=r"work\.gpkg: another program has kept it locked"):
            api.regularize(source, work)
    assert len(polygons_in(work)) == 1


def test_a_large_geopackage_is_not_rewritten(out, tmp_path):
    source, work = write_layer(tmp_path / "new.gpkg", boxes(3)), write_layer(out / "work.gpkg", boxes(1))
    with closing(sqlite3.connect(work)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE photos AS SELECT randomblob(8000000)")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        api.regularize(source, work)
        assert 0 < (out / "work.gpkg-wal").stat().st_size < 200_000


def test_a_living_jobs_drafts_and_the_users_folders_are_not_swept(out):
    (out / ".drf-notes").mkdir()
    (out / ".drf-0123456789ab").mkdir()
    (out / ".drf-0123456789ab/mine.txt").write_text("kept")
    os.utime(out / ".drf-0123456789ab", (0, 0))
    with closing(DraftFolder(out)) as living:
        earlier = set(out.iterdir())
        subprocess.run([sys.executable, "-m", "drf", "detect", "none.tif", out / "a.gpkg"], cwd=ROOT, check=False)
        sweep(out)
        assert set(out.iterdir()) == earlier >= {living.path}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGTERM")
def test_sigterm_cleans_up_as_ctrl_c_does(vast_ortho, out):
    command = [sys.executable, "-m", "drf", "detect", vast_ortho, out / "a.gpkg", "--probability", out / "p.tif"]
    for number in (signal.SIGTERM, signal.SIGHUP):
        assert signalled_at_work(command, out, number, cwd=ROOT) == 128 + number
        assert not list(out.iterdir())


def test_the_drafts_of_killed_jobs_do_not_pile_up(vast_ortho, ortho, out):
    command = [sys.executable, "-m", "drf", "detect", vast_ortho, out / "a.gpkg", "--probability", out / "p.tif"]
    for _ in range(2):
        # On Windows, SIGTERM kills at once.
        signalled_at_work(command, out, getattr(signal, "SIGKILL", signal.SIGTERM), cwd=ROOT)
        assert len(list(out.iterdir())) == 1
    api.detect(ortho, out / "b.gpkg")
    assert set(contents(out)) == {"b.gpkg"}

import os
import resource
import shutil
import stat
import subprocess
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from afterrun.core.errors import AfterrunError
from afterrun.core.pool import open_pool
from afterrun.jobs.retention import prune
from afterrun.simulate.ascend import write_job
from afterrun.store import database, schema
from afterrun.store.query import query_rows
from afterrun.store.tables.base import metadata
from tests.support import (
    AFTERRUN,
    OUTPUT,
    SMALL,
    afterrun,
    column,
    edit_database,
    load_profiles,
    rows,
)

FIXED_COLUMNS = {
    "runs": "run_id, job, status",
    "findings": "run_id, code, severity, message",
    "step_times": "run_id, rank, step, computing_ms, communication_ms, free_ms",
    "comm_ops": "run_id, rank, step, op_name, elapse_ms, transit_ms, wait_ms",
    "links": "run_id, src_rank, dst_rank, transport, size_mb, transit_ms",
}


@pytest.fixture
def job(tmp_path):
    write_job(tmp_path / "job", SMALL)
    return tmp_path / "job"


def test_the_migrations_give_the_declared_schema(store):
    with create_engine(f"sqlite:///{store}").begin() as connection:
        schema.migrate(connection)
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert schema.revision_of(connection, store) == schema.REVISION
    without_rowid = "SELECT name FROM sqlite_master WHERE sql LIKE '%WITHOUT ROWID%' ORDER BY 1"
    with database.writing(store.with_name("new.db")):
        pass
    assert rows(store, without_rowid) == rows(store.with_name("new.db"), without_rowid) != []


def test_an_older_store_is_upgraded_whole_when_it_is_opened(job, load, monkeypatch, tmp_path):
    loaded = load(job)
    before = loaded.rows("SELECT * FROM comm_ops")
    migrations = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
    (migrations / "versions/r9999.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9999', '{schema.REVISION}'\n"
        "def upgrade():\n    op.execute('ALTER TABLE op ADD COLUMN added')\n"
    )
    monkeypatch.setattr(schema, "MIGRATIONS", migrations)
    monkeypatch.setattr(schema, "REVISION", "9999")
    with query_rows(loaded.store, "SELECT * FROM comm_ops") as (_, after):
        assert list(after) == before
    assert loaded.column("SELECT DISTINCT added FROM op") == [None]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "newer afterrun"),
        ("DROP TABLE alembic_version", "some other database"),
    ],
)
def test_a_store_that_is_not_for_us_is_left_alone(job, load, script, cause):
    store = load(job).store
    edit_database(store, script)
    before = store.read_bytes()
    with pytest.raises(AfterrunError, match=cause):
        load(job, store)
    assert store.read_bytes() == before


def test_a_file_that_is_no_database_is_left_alone(job, load, store):
    store.write_text("my notes, " * 50)
    with pytest.raises(AfterrunError, match="Give --store another file"):
        load(job, store)
    assert store.read_text() == "my notes, " * 50


def test_the_public_views_have_their_columns_and_every_column_a_meaning(job, load):
    loaded = load(job)
    for view, columns in FIXED_COLUMNS.items():
        loaded.rows(f"SELECT {columns} FROM {view}")
    unexplained = [
        (v.name, c.name) for v in schema.views() for c in v.query.selected_columns if not c.comment
    ]
    assert unexplained == []


def test_the_store_is_private_and_has_no_write_ahead_log(job, load, tmp_path):
    store = load(job, tmp_path / "new/folder/results.db").store
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store, store.parent)] == [0o600, 0o700]
    assert column(store, "PRAGMA journal_mode") == ["delete"]


def test_unchanged_input_is_stored_once_and_changed_input_anew(job, load, store):
    first = load(job, store)
    count = first.column("SELECT count(*) FROM op")
    assert load(job, store).run.run_id == first.run.run_id
    (job / "train.log").write_text("no input of ours")
    assert load(job, store).run.run_id == first.run.run_id
    assert first.column("SELECT count(*) FROM op") == count
    path = next(job.glob(f"*/{OUTPUT}/step_trace_time.csv"))
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"200.0", b"300.0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` leaves it
    assert load(job, store).run.run_id == first.run.run_id + 1


def test_folders_of_one_name_are_different_jobs_and_odd_names_are_stored(tmp_path, load, store):
    for parent in ("a", os.fsdecode(b"\xd1\xb5\xc1\xb7'; DROP TABLE run; --")):
        write_job(tmp_path / parent / "profiles", SMALL, "db")
        assert load(tmp_path / parent / "profiles", store).run.status == "ok"
    assert rows(store, "SELECT job, job_id FROM runs") == [("profiles", 1), ("profiles", 2)]


def test_more_shards_than_sqlite_can_attach(tmp_path, load, store):
    write_job(tmp_path, replace(SMALL, dp=6))
    with open_pool(1) as pool:
        pool.workers = 6  # as if there were that many, for the number of batches
        many = load_profiles(tmp_path, pool, store)
    for view in ("comm_ops", "links", "step_times"):
        assert many.rows(f"SELECT * FROM {view}") == load(tmp_path).rows(f"SELECT * FROM {view}")


def test_commands_that_write_at_once_all_succeed(tmp_path, store):
    for name in "abc":
        write_job(tmp_path / name, SMALL)
    commands = [[AFTERRUN, "analyze", "-d", tmp_path / name, "--store", store] for name in "aabc"]
    writers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [writer.wait() for writer in writers] == [0] * 4
    counts = rows(store, "SELECT job, count(*) FROM runs JOIN step_times USING (run_id) GROUP BY 1")
    assert counts == [("a", 16), ("b", 16), ("c", 16)]


@pytest.mark.parametrize("room", [0.02, 1.02], ids=["for scratch files", "for the store"])
def test_running_out_of_space_is_a_clear_error_and_loses_nothing(job, load, tmp_path, room):
    store = load(job).store
    before = store.read_bytes()
    write_job(tmp_path / "large", replace(SMALL, layers=40))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(len(before) * room),) * 2)

    done = afterrun(
        "analyze", "-d", tmp_path / "large", "--store", store, status=2, preexec_fn=limit
    )
    assert "space" in done.stderr
    assert column(store, "SELECT job FROM runs") == ["job"]
    assert store.read_bytes() == before
    assert not list(store.with_name("results-work").iterdir())


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM run",
        "DROP VIEW runs",
        "PRAGMA query_only = OFF",
        "ATTACH '{other}' AS other",
        "VACUUM INTO '{other}'",
        "SELECT 1; DELETE FROM run",
    ],
)
def test_a_query_cannot_write(job, load, tmp_path, sql):
    store = load(job).store
    before = store.read_bytes()
    with (
        pytest.raises(AfterrunError, match="one SELECT"),
        query_rows(store, sql.format(other=tmp_path / "x")),
    ):
        pass
    assert store.read_bytes() == before
    assert not (tmp_path / "x").exists()


def test_a_query_can_use_json_functions(job, load):
    with query_rows(load(job).store, "SELECT count(*) FROM profilings, json_each(layout)") as (
        _,
        found,
    ):
        assert list(found) == [(7,)]


def test_pruning_drops_operators_and_keeps_summaries_until_the_next_analysis(tmp_path, load, store):
    job = replace(SMALL, layers=40)
    write_job(tmp_path, job)
    loaded = load(tmp_path, store)
    kept = [f"SELECT * FROM {view}" for view in ("step_times", "links", "comm_summary", "nights")]
    summaries, operators = list(map(loaded.rows, kept)), loaded.rows("SELECT * FROM comm_ops")
    size = store.stat().st_size
    assert prune(store, older_than_days=1).run_ids == prune(store, keep_last=1).run_ids == []
    with pytest.raises(AfterrunError, match="no job 'another'"):
        prune(store, job_name="another")
    assert prune(store, dry_run=True).operator_count == len(operators)
    assert prune(store).run_ids == [1]
    assert loaded.rows("SELECT * FROM comm_ops") == []
    assert list(map(loaded.rows, kept)) == summaries
    assert store.stat().st_size < size
    assert (
        "was pruned"
        in afterrun("export", "-o", tmp_path / "out", "--store", store, status=2).stderr
    )
    assert load(tmp_path, store).run.run_id == 1
    assert loaded.rows("SELECT * FROM comm_ops") == operators

"""The schema of jobs.sqlite, and the migration from format 1."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kexp.config.job import Choice, Job
from kexp.core.errors import InputError
from kexp.execution import schema
from kexp.execution.store import open_store
from tests.fixtures.generate_format_1 import FIXTURE_DIRECTORY, RUNS
from tests.harness import read_csv


def copy_run(name):
    return Path(shutil.copytree(FIXTURE_DIRECTORY / name, name))


def execute_sql(directory, statement):
    with closing(sqlite3.connect(directory / "jobs.sqlite")) as database, database:
        return database.execute(statement).fetchall()


def test_the_stored_tags_and_fields_are_those_of_format_2():
    # A setting named "type" must not be read as a tag.
    choice = Choice("krr", {"type": "job"})
    job = Job("id", None, choice, choice, choice, 3, None, ("learning_curve",))
    contents = schema.Contents(["id"], "title", {}, "seed: 3", None, schema.SingleRun(job, "abc"))
    stored_choice = {"type": "choice", "name": "krr", "settings": {"type": "job"}}
    stored_job = {"type": "job", "id": "id", "grid": None, "seed": 3, "fold": None}
    stored_job |= dict.fromkeys(["model", "data", "metrics"], stored_choice)
    stored_job["records"] = ["learning_curve"]
    expected = {
        "type": "contents",
        "job_ids": ["id"],
        "title": "title",
        "plot": {},
        "config": "seed: 3",
        "report": None,
        "single_run": {"type": "single_run", "job": stored_job, "data_digest": "abc"},
    }
    assert json.loads(json.dumps(schema.encode_value(contents))) == expected
    assert schema.decode_value(expected, "contents") == contents


@pytest.mark.parametrize("name", [*RUNS, "sweep"])
def test_migration_preserves_every_stored_value(name):
    directory = copy_run(name)
    jobs = execute_sql(directory, "SELECT * FROM jobs")
    old = {key: json.loads(text) for key, text in execute_sql(directory, "SELECT * FROM facts")}
    with open_store(directory) as store:
        contents, manifest = store.read_contents(), store.read_manifest()
        assert store.list_files() == old["files"]
    assert execute_sql(directory, "PRAGMA user_version") == [(2,)]
    assert execute_sql(directory, "SELECT * FROM jobs") == jobs
    actual = [contents.job_ids, contents.title, contents.plot, contents.config_text]
    assert actual == [old["contents"][key] for key in ("jobs", "title", "plot", "config")]
    if name == "sweep":
        assert contents.single_run is manifest is None
        return
    old_job = old["contents"]["single"]["job"]
    choices = {group: Choice(**old_job[group]) for group in ("model", "data", "metrics")}
    assert contents.single_run.job == Job(**old_job | choices | {"records": ()})
    assert contents.single_run.data_digest == old["contents"]["single"]["files"]
    assert {"plot": manifest.plot, "files": manifest.file_names} == old["details"]


def test_a_failed_migration_is_rolled_back(monkeypatch):
    directory = copy_run("krr")
    queries = ["SELECT * FROM sqlite_schema", "SELECT * FROM facts", "PRAGMA user_version"]
    before = [execute_sql(directory, query) for query in queries]
    migrate = schema._migrate_format_1

    def migrate_and_fail(database):
        migrate(database)
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(schema, "_migrate_format_1", migrate_and_fail)
    with pytest.raises(InputError, match="disk I/O error"), open_store(directory):
        pass
    assert [execute_sql(directory, query) for query in queries] == before


@pytest.mark.parametrize("table", ["facts", "metadata"])
def test_a_value_that_violates_its_schema_is_reported_as_damage(table):
    directory = copy_run("krr")
    if table == "metadata":
        with open_store(directory):
            pass
    execute_sql(directory, f"""UPDATE {table} SET value = '{{"a": 1}}' WHERE name = 'contents'""")
    with pytest.raises(InputError, match="is damaged"), open_store(directory) as store:
        store.read_contents()


def test_rerunning_a_format_1_command_refits_and_archives_the_old_results(kexp):
    directory = copy_run("mse")
    old_files = {name: (directory / name).read_bytes() for name in ("results.csv", "model.npz")}
    data_path = f"data.path={FIXTURE_DIRECTORY / RUNS['mse'][0]}.csv"
    kexp("run", "experiment=mse/config.yaml", data_path, "--out", directory).assert_ok()
    assert {name: (directory / "earlier/1" / name).read_bytes() for name in old_files} == old_files
    old, new = read_csv(directory / "earlier/1"), read_csv(directory)
    assert new.job.item() != old.job.item()
    assert new.rmse.item() == pytest.approx(old.rmse.item())

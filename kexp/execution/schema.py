"""The format of jobs.sqlite: its tables, its tagged JSON values, and the migration from format 1.

Tags and field names are string literals, so renaming a class or an attribute does not change the
format. Changing a literal requires a new FORMAT and a migration.
"""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any

from kexp.config.catalog import Settings
from kexp.config.job import Choice, Job

FORMAT = 2

type JsonObject = dict[str, Any]


class SchemaError(sqlite3.DatabaseError):
    """A stored value does not match its schema."""


@dataclass(frozen=True)
class SingleRun:
    """What `kexp report` needs to restore the fit of a single run."""

    job: Job
    data_digest: str


@dataclass(frozen=True)
class Contents:
    """The jobs and settings from which a directory's files are built: the latest command's."""

    job_ids: list[str]
    title: str
    plot: Settings
    config_text: str
    report: str | None
    single_run: SingleRun | None


@dataclass(frozen=True)
class ArtifactManifest:
    """The artifacts that a single run has written, and their plot settings."""

    plot: Settings
    file_names: list[str]


# For each tag: the class, and the attribute that each stored field maps to.
_SCHEMAS: dict[str, tuple[type, dict[str, str]]] = {
    "choice": (Choice, {"name": "name", "settings": "settings"}),
    "job": (
        Job,
        {
            "id": "id",
            "grid": "grid",
            "model": "model",
            "data": "data",
            "metrics": "metrics",
            "seed": "seed",
            "fold": "fold",
            "records": "records",
        },
    ),
    "single_run": (SingleRun, {"job": "job", "data_digest": "data_digest"}),
    "contents": (
        Contents,
        {
            "job_ids": "job_ids",
            "title": "title",
            "plot": "plot",
            "config": "config_text",
            "report": "report",
            "single_run": "single_run",
        },
    ),
    "artifacts": (ArtifactManifest, {"plot": "plot", "files": "file_names"}),
}
_TAGS = {cls: tag for tag, (cls, _) in _SCHEMAS.items()}
# The fields that contain a tagged value, with its tag. Settings are never searched for tags.
_NESTED_TAGS = {
    "model": "choice",
    "data": "choice",
    "metrics": "choice",
    "job": "job",
    "single_run": "single_run",
}


def encode_value(value: Any) -> JsonObject | None:
    if value is None:
        return None
    encoded: JsonObject = {"type": (tag := _TAGS[type(value)])}
    for field, attribute in _SCHEMAS[tag][1].items():
        item = getattr(value, attribute)
        encoded[field] = encode_value(item) if field in _NESTED_TAGS else item
    return encoded


def decode_value(encoded: Any, tag: str) -> Any:
    if encoded is None:
        return None
    cls, fields = _SCHEMAS[tag]
    has_tag = isinstance(encoded, dict) and encoded.get("type") == tag
    if not has_tag or encoded.keys() != {"type", *fields}:
        raise SchemaError(f"expected a value of type {tag} with the fields {', '.join(fields)}")
    arguments = {}
    for field, attribute in fields.items():
        item = encoded[field]
        if field in _NESTED_TAGS:
            item = decode_value(item, _NESTED_TAGS[field])
        arguments[attribute] = tuple(item) if field == "records" else item
    return cls(**arguments)


def upgrade_database(database: sqlite3.Connection, version: int) -> None:
    """Create (`version` 0) or migrate (`version` 1) the tables, in one transaction."""
    with database:
        database.execute("BEGIN")
        database.execute("CREATE TABLE metadata (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        if version == 0:
            database.execute(
                "CREATE TABLE jobs (id TEXT PRIMARY KEY, row TEXT NOT NULL, records BLOB)"
            )
        else:
            _migrate_format_1(database)
        database.execute(f"PRAGMA user_version = {FORMAT}")


def _migrate_format_1(database: sqlite3.Connection) -> None:
    """Convert the untagged values of the table `facts`. The table `jobs` is unchanged."""
    try:
        facts = {name: json.loads(text) for name, text in database.execute("SELECT * FROM facts")}
        contents, artifacts = facts.get("contents"), facts.get("details")
        metadata = {
            "contents": contents and _convert_format_1_contents(contents),
            "artifacts": artifacts and {"type": "artifacts", **artifacts},
            "files": facts.get("files", []),
        }
    except (KeyError, TypeError, ValueError) as error:
        raise SchemaError(f"invalid format 1 metadata ({error!r})") from None
    entries = [(name, json.dumps(value)) for name, value in metadata.items()]
    database.executemany("INSERT INTO metadata VALUES (?, ?)", entries)
    database.execute("DROP TABLE facts")


def _convert_format_1_contents(contents: JsonObject) -> JsonObject:
    single_run = None
    if contents["single"] is not None:
        job = {"type": "job", **contents["single"]["job"]}
        job |= {group: {"type": "choice", **job[group]} for group in ("model", "data", "metrics")}
        single_run = {"type": "single_run", "job": job, "data_digest": contents["single"]["files"]}
    return {
        "type": "contents",
        "job_ids": contents["jobs"],
        **{field: contents[field] for field in ("title", "plot", "config", "report")},
        "single_run": single_run,
    }

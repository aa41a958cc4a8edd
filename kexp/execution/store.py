"""A run directory. Its database stores each result in one transaction, and locks the directory."""

import json
import random
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from kexp.config.job import Row
from kexp.core.atomic_files import remove_orphaned_files
from kexp.core.errors import InputError
from kexp.execution import schema
from kexp.execution.callbacks import MessageCallback, discard_message
from kexp.execution.job import JobOutcome

DATABASE_FILE = "jobs.sqlite"
LOCK_TIMEOUT_SECONDS = 15.0
_STAGING_DIRECTORY = ".staging"
_RESERVED_FILE_NAMES = ("results.csv", "summary.csv", "predictions.csv", "config.yaml", "model.npz")


class Store:
    def __init__(
        self, directory: Path, database: sqlite3.Connection, on_message: MessageCallback
    ) -> None:
        self.directory = directory
        self._database = database
        self._on_message = on_message

    def _read_metadata(self, name: str) -> Any:
        entry = self._database.execute(
            "SELECT value FROM metadata WHERE name = ?", [name]
        ).fetchone()
        return json.loads(entry[0]) if entry else None

    def _write_metadata(self, name: str, value: Any) -> None:
        self._database.execute("REPLACE INTO metadata VALUES (?, ?)", [name, json.dumps(value)])

    def read_contents(self) -> schema.Contents | None:
        return schema.decode_value(self._read_metadata("contents"), "contents")

    def write_contents(self, contents: schema.Contents) -> None:
        self._write_metadata("contents", schema.encode_value(contents))

    def read_manifest(self) -> schema.ArtifactManifest | None:
        return schema.decode_value(self._read_metadata("artifacts"), "artifacts")

    def write_manifest(self, manifest: schema.ArtifactManifest | None) -> None:
        self._write_metadata("artifacts", schema.encode_value(manifest))

    def list_files(self) -> list[str]:
        """Return the names of the files that kexp has written in the directory."""
        return self._read_metadata("files") or []

    def add_outcome(self, outcome: JobOutcome) -> None:
        values = [outcome.job_id, json.dumps(outcome.row), outcome.records]
        self._database.execute("REPLACE INTO jobs VALUES (?, ?, ?)", values)

    def read_rows(self, job_ids: Sequence[str]) -> list[Row]:
        """Return the stored rows in the order of `job_ids`, skipping jobs without a row."""
        stored = dict(self._database.execute("SELECT id, row FROM jobs"))
        return [json.loads(stored[job]) for job in job_ids if job in stored]

    def read_records(self, job_id: str) -> bytes | None:
        query = "SELECT records FROM jobs WHERE id = ?"
        return self._database.execute(query, [job_id]).fetchone()[0]

    @contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield an empty directory. If the block succeeds, move its files to the run directory."""
        staging_directory = self.directory / _STAGING_DIRECTORY
        staging_directory.mkdir()
        try:
            yield staging_directory
            names = [
                file.name for file in staging_directory.iterdir() if not file.name.startswith(".")
            ]
            self.register_files(names)
            for name in names:
                (staging_directory / name).replace(self.directory / name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def register_files(self, names: Sequence[str]) -> None:
        """Call before writing files. Archives a user's file of the same name."""
        registered = self.list_files()
        if unregistered := [name for name in names if name not in registered]:
            self._archive_files(unregistered)
            self._write_metadata("files", [*registered, *unregistered])

    def clear_files(self, archive: bool) -> None:
        """Archive or delete the registered files. The database retains every row."""
        names = self.list_files()
        if archive:
            self._archive_files(names)
        for name in names:
            (self.directory / Path(name).name).unlink(missing_ok=True)
        self._write_metadata("files", [])

    def _archive_files(self, names: Sequence[str]) -> None:
        files = [file for name in names if (file := self.directory / Path(name).name).exists()]
        if files:
            candidate_paths = (self.directory / "earlier" / str(number) for number in count(1))
            archive_directory = next(
                archive_directory
                for archive_directory in candidate_paths
                if not archive_directory.exists()
            )
            archive_directory.mkdir(parents=True)
            for file in files:
                file.rename(archive_directory / file.name)
            self._on_message(f"The directory's earlier files are now in {archive_directory}")


@contextmanager
def open_store(
    directory: Path, create: bool = False, on_message: MessageCallback = discard_message
) -> Iterator[Store]:
    """Lock the directory for the block, migrating an older format. I/O errors raise InputError."""
    try:
        if not (directory / DATABASE_FILE).exists():
            _prepare_directory(directory, create)
        with closing(_connect_exclusively(directory, on_message)) as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version in (0, 1):
                schema.upgrade_database(database, version)
            elif version != schema.FORMAT:
                raise InputError(
                    f"{directory} has format {version}, but kexp expects format {schema.FORMAT}. "
                    "Use the kexp that wrote it, or choose another --out."
                )
            # With the lock held, these can only be left from a killed command.
            shutil.rmtree(directory / _STAGING_DIRECTORY, ignore_errors=True)
            remove_orphaned_files(directory, is_locked=True)
            yield Store(directory, database, on_message)
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot write to {directory}: {cause}. Check the free disk space and the directory's "
            "permissions, or choose another --out. Finished jobs remain stored."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{directory / DATABASE_FILE} is damaged: {error}. "
            "Choose another --out to run the jobs again."
        ) from None


def _prepare_directory(directory: Path, create: bool) -> None:
    if not create:
        raise InputError(
            f"{directory} contains no kexp run. Give a directory that `kexp run` wrote."
        )
    if directory.is_file():
        raise InputError(f"{directory} is a file, expected a directory. Choose another --out.")
    conflicts = [name for name in _RESERVED_FILE_NAMES if (directory / name).exists()]
    if conflicts and not (directory / DATABASE_FILE).exists():
        raise InputError(
            f"{directory} contains a {conflicts[0]} that this run would overwrite. "
            "Choose another --out."
        )
    directory.mkdir(parents=True, exist_ok=True)


def _connect_exclusively(directory: Path, on_message: MessageCallback) -> sqlite3.Connection:
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    for attempt in count():
        database = sqlite3.connect(directory / DATABASE_FILE, timeout=0, isolation_level=None)
        try:
            # An exclusive write-ahead log needs no shared memory, and no fsync for each job.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL;"
                "PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE; COMMIT;"
            )
            return database
        except sqlite3.Error as error:
            database.close()
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        if time.monotonic() > deadline:
            break
        if attempt == 0:
            on_message(f"Waiting for another kexp command, which is using {directory}")
        time.sleep(random.uniform(0.05, 0.15))
    raise InputError(
        f"Another kexp command is using {directory}. Wait until it ends, or choose another --out."
    )

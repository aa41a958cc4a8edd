"""Reading of a data file's bytes if its table fits in memory, and a reference to it if not."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

lazy import pyarrow as pa
lazy from pyarrow.parquet import read_metadata

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.core.parallel import make_slices, map_items

# The bytes, the decoded text, the cells and the numbers are in memory at the same time.
MEMORY_PER_BYTE = 10
CHUNK_BYTES = 2**22
PARQUET_SIGNATURE = b"PAR1\x15"
PARQUET_BYTES_PER_CELL = 4  # the size of the text that takes as much memory to read


@dataclass(frozen=True)
class LargeFile:
    """A file whose table exceeds the memory budget, and is therefore read in batches."""

    path: Path
    version: tuple[int, int]  # as `_get_version` returns it

    @contextmanager
    def open_stream(self) -> Iterator[io.BufferedReader]:
        """Raise `InputError` if the file has changed, since every pass must see the same rows."""
        with _convert_os_errors(self.path), self.path.open("rb") as stream:
            self._check_version()
            yield stream
            self._check_version()

    def _check_version(self) -> None:
        if _get_version(self.path) != self.version:
            raise InputError(f"{self.path} changed while it was read. Run the command again.")

    @cached_property
    def sha256(self) -> str:
        with self.open_stream() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()


def _get_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def find_large_file(path: str | Path) -> LargeFile | None:
    """Return None if the file's table fits in the memory budget."""
    path = Path(path)
    if not path.is_file():  # a pipe can be read only once
        return None
    with _convert_os_errors(path):
        version = _get_version(path)
        byte_count = max(version[0], PARQUET_BYTES_PER_CELL * _count_parquet_cells(path))
    is_large = MEMORY_PER_BYTE * byte_count > memory.get_memory_budget()
    return LargeFile(path, version) if is_large else None


def _count_parquet_cells(path: Path) -> int:
    with path.open("rb") as stream:
        if stream.read(len(PARQUET_SIGNATURE)) != PARQUET_SIGNATURE:
            return 0
        try:
            metadata = read_metadata(stream)
        except pa.ArrowException, OSError:
            return 0  # the reader reports a corrupt file
    return metadata.num_rows * metadata.num_columns


def load_file(path: str | Path) -> bytes | LargeFile:
    return find_large_file(path) or read_file_bytes(path)


def read_file_bytes(path: str | Path) -> bytes:
    path = Path(path)
    with _convert_os_errors(path):
        check_file_memory(size := path.stat().st_size, path.name)
        return path.read_bytes() if size <= CHUNK_BYTES else _read_in_chunks(path, size)


def _read_in_chunks(path: Path, size: int) -> bytes:
    """Page faults dominate a large read, and threads handle them in parallel."""
    content = io.BytesIO(bytes(size))

    def read_chunk(chunk: slice) -> None:
        with path.open("rb") as stream:
            stream.seek(chunk.start)
            if stream.readinto(view[chunk]) < chunk.stop - chunk.start:
                raise InputError(f"{path} changed while it was read. Run the command again.")

    with content.getbuffer() as view:
        map_items(read_chunk, make_slices(size, CHUNK_BYTES))
    return content.getvalue()


def check_file_memory(byte_count: int, file_name: str) -> None:
    memory.check_memory(
        MEMORY_PER_BYTE * byte_count,
        f"Reading {file_name}",
        "Use fewer rows or columns, or uncompressed CSV or Parquet, which are read in batches.",
    )

"""The registry of file readers, and the selection of one by a file's content, not its name."""

import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from kexp.core.errors import InputError
from kexp.core.registry import Registry
from kexp.datasets.disk import check_file_memory, read_file_bytes
from kexp.datasets.encoding import transcode_to_utf8
from kexp.datasets.tabular.table import ReadOptions, Table
from kexp.datasets.tabular.totals import drop_summary_rows

type ReadFunction = Callable[[bytes, str, ReadOptions], Table]  # content, file name, options

DEFAULT_READER = "delimited"
# The data keys that apply to some file formats only.
FORMAT_KEYS = ("skip_rows", "header", "sep", "encoding", "sheet", "variables")
_GZIP_SIGNATURE = b"\x1f\x8b"
_ARCHIVE_SIGNATURES = (b"BZh91AY", b"\xfd7zXZ", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd", b"Rar!\x1a")


@dataclass(frozen=True)
class Reader:
    read: ReadFunction
    is_format: Callable[[bytes], bool] | None  # None only for `DEFAULT_READER`
    supported_keys: tuple[str, ...]  # a subset of `FORMAT_KEYS`

    @property
    def is_text(self) -> bool:
        """Whether `is_format` and `read` receive the content transcoded to UTF-8."""
        return "encoding" in self.supported_keys


READERS = Registry[Reader]("reader")


def register_reader(
    name: str, is_format: Callable[[bytes], bool] | None, supported_keys: tuple[str, ...] = ()
) -> Callable[[ReadFunction], ReadFunction]:
    """Return a decorator that registers a reader for the content that `is_format` accepts."""

    def add_reader(read: ReadFunction) -> ReadFunction:
        READERS.register(name)(Reader(read, is_format, supported_keys))
        return read

    return add_reader


@dataclass(frozen=True)
class DataFile:
    name: str
    content: bytes = field(hash=False)  # a cache still compares it, which is faster than hashing

    @classmethod
    def from_path(cls, path: str | Path, content: bytes | None = None) -> DataFile:
        return cls(Path(path).name, read_file_bytes(path) if content is None else content)


@lru_cache(maxsize=2)
def read_table(file: DataFile, options: ReadOptions) -> Table:
    content = file.content
    if content.startswith(_GZIP_SIGNATURE):
        content = _decompress_gzip(content, file.name)
    check_file_memory(len(content), file.name)
    if content.startswith(_ARCHIVE_SIGNATURES):
        raise make_archive_error(file.name)
    if not (reader := _find_reader(content, is_text=False)):
        content = transcode_to_utf8(content, file.name, options.encoding)
        reader = _find_reader(content, is_text=True) or READERS[DEFAULT_READER]
    table = reader.read(content, file.name, options)
    if not table.columns or not len(table.row_numbers):
        raise InputError(f"{file.name} has no rows.")
    table = note_unsupported_keys(table, reader, options)
    return table if table.declared_kinds else drop_summary_rows(table)


def note_unsupported_keys(table: Table, reader: Reader, options: ReadOptions) -> Table:
    notes = [
        f"data.{key} does not apply to {table.file_name} ({table.format_name})."
        for key in FORMAT_KEYS
        if key not in reader.supported_keys and getattr(options, key) != getattr(ReadOptions(), key)
    ]
    return replace(table, notes=[*table.notes, *notes])


def is_delimited(head: bytes) -> bool:
    """Return whether a file that starts with `head` is delimited text, and not compressed."""
    return not (
        head.startswith((_GZIP_SIGNATURE, *_ARCHIVE_SIGNATURES))
        or _find_reader(head, is_text=False)
        or _find_reader(head, is_text=True)
    )


def _find_reader(content: bytes, is_text: bool) -> Reader | None:
    for name in READERS:
        reader = READERS[name]
        if reader.is_text == is_text and reader.is_format and reader.is_format(content):
            return reader
    return None


def make_archive_error(file_name: str) -> InputError:
    return InputError(f"{file_name} is an archive, and only gzip is supported. Unpack it first.")


@contextmanager
def convert_read_errors(file_name: str, format_name: str) -> Iterator[None]:
    """Raise `InputError` in place of a library's own exception for a corrupt file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {file_name} as {format_name}: {str(error).rstrip('.')}. "
            "Save it again, or as CSV."
        ) from None


def _decompress_gzip(content: bytes, file_name: str) -> bytes:
    decompressed = io.BytesIO()
    with convert_read_errors(file_name, "gzip"), gzip.open(io.BytesIO(content)) as stream:
        while block := stream.read(1 << 24):
            decompressed.write(block)
            check_file_memory(decompressed.tell(), file_name)
    return decompressed.getvalue()

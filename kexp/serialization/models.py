"""The model file: an .npz of arrays, with the JSON members `record` and `extra`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kexp.core.arrays import Array
from kexp.core.atomic_files import atomic_write
from kexp.core.errors import InputError
from kexp.serialization import format_1
from kexp.serialization.codec import Encoder, UnknownSchemaError, decode_value

FORMAT_VERSION = 2


def write_model(path: str | Path, estimator: Any, extra: dict[str, Any] | None = None) -> None:
    """Store the state that prediction needs. On any error, an existing file is left intact."""
    if not hasattr(estimator, "predict"):
        raise InputError(f"Cannot save a {type(estimator).__name__}: expected a fitted kexp model.")
    encoder = Encoder(estimator)
    record = {"format": FORMAT_VERSION, "model": encoder.encode_value(estimator)}
    try:
        extra_member = _encode_json(extra or {})
    except (TypeError, ValueError) as error:
        raise InputError(f"extra must contain only JSON values: {error}.") from None
    members = {"record": _encode_json(record), "extra": extra_member, **encoder.arrays}
    _write_archive(Path(path), members)


def read_model(path: str | Path) -> tuple[Any, dict[str, Any]]:
    """Return the estimator and its `extra` values. The file cannot run code or import modules."""
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            record = json.loads(arrays["record"].tobytes())
            if (version := record["format"]) > FORMAT_VERSION:
                raise InputError(f"{path} has model format {version}. Upgrade kexp to open it.")
            if version == 1:
                record = format_1.migrate_record(record, arrays)
            estimator = decode_value(record["model"], arrays)
            check_is_fitted(estimator)
            return estimator, json.loads(arrays["extra"].tobytes())
    except InputError:
        raise
    except UnknownSchemaError as error:
        raise InputError(
            f"{path} has the unknown {error}, so it is damaged or a later version wrote it. "
            "Upgrade kexp, or fit the model again."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except Exception as error:  # a corrupt file can raise nearly any exception
        raise InputError(
            f"{path} is damaged, or is not a kexp model ({type(error).__name__}). Fit it again."
        ) from None


def _encode_json(value: Any) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _write_archive(path: Path, members: Mapping[str, Any]) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot save the model to {path}, which is not a regular file.")
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **members)

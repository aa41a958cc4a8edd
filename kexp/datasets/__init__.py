"""From a data config to the rows that a model trains and is tested on."""

from kexp.datasets.dataset import Dataset
from kexp.datasets.disk import LargeFile, find_large_file, load_file
from kexp.datasets.loading import load_dataset
from kexp.datasets.parameters import DATA_PARAMETERS
from kexp.datasets.settings import (
    find_ignored_settings,
    get_defaults,
    get_file_paths,
    resolve_settings,
)
from kexp.estimators.preprocessing import Preprocessor

# It needs the file readers, which a generator's run never imports.
lazy from kexp.datasets.new_rows import iterate_new_rows, load_new_rows

__all__ = [
    "DATA_PARAMETERS",
    "Dataset",
    "LargeFile",
    "Preprocessor",
    "find_ignored_settings",
    "find_large_file",
    "get_defaults",
    "get_file_paths",
    "iterate_new_rows",
    "load_dataset",
    "load_file",
    "load_new_rows",
    "resolve_settings",
]

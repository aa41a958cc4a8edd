import json
from pathlib import Path

import pytest
import yaml

from kexp.core.errors import InputError
from kexp.datasets import (
    DATA_PARAMETERS,
    find_ignored_settings,
    get_defaults,
    get_file_paths,
    resolve_settings,
)
from kexp.datasets.generators import GENERATORS

CONFIGS = sorted((Path(__file__).parents[2] / "conf" / "data").glob("*.yaml"))


def test_every_generator_has_a_config_and_every_key_is_documented():
    sources = {yaml.safe_load(path.read_text())["source"] for path in CONFIGS}
    assert sources == {*GENERATORS, "file", "diabetes", "breast_cancer"}
    assert {name for source in sources for name in get_defaults(source)} == set(DATA_PARAMETERS)


def test_resolve_settings_completes_and_normalizes(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    settings = resolve_settings(
        {"source": "file", "path": "~/a.csv", "test_path": "b.csv", "target": [1.0]}
    )
    assert get_file_paths(settings) == [str(tmp_path / "home" / "a.csv"), str(tmp_path / "b.csv")]
    assert json.dumps(settings["target"]) == "[1]"
    assert resolve_settings(settings) == settings
    assert get_file_paths({"source": "file", "path": "~$b.xlsx"}) == [str(tmp_path / "~$b.xlsx")]
    assert repr(resolve_settings({"source": "sine", "n_train": 1e6})["n_train"]) == "1000000"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "xsin"}, "Did you mean xsinx?"),
        ({"source": "xsinx", "n_trian": 5}, "has no key 'n_trian'. Did you mean n_train?"),
        ({"source": "xsinx", "n_train": 2.5}, "data.n_train must be a whole number"),
        ({"source": "file", "path": "a", "lags": 2, "split": "random"}, "Leave data.split out"),
        ({"source": "file", "path": "a", "encoding": "klingon"}, "an encoding's name"),
        ({"source": "diabetes", "test_size": 1}, "between 0 and 1"),
        ({"source": "file"}, "data.path=FILE"),
        ({"source": "file", "path": "a", "test_path": "b", "folds": 3}, "Give only one"),
    ],
)
def test_invalid_settings_name_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        resolve_settings(settings)


def test_keys_without_effect_are_reported():
    assert find_ignored_settings(resolve_settings({"source": "xsinx"})) == {}
    assert list(find_ignored_settings(resolve_settings({"source": "xsinx", "folds": 3}))) == [
        "n_test"
    ]
    assert "test_size" in find_ignored_settings(
        resolve_settings({"source": "file", "path": "a", "test_path": "b"})
    )

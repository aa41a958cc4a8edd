"""Fixtures shared by the config, execution and cli tests."""

import pytest

from kexp.config.plan import make_plans
from kexp.config.study import read_study
from tests.harness import PLUGIN_DIRECTORY, SCRIPTED_CONFIG, Command, write_file


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start(tmp_path, tmp_path_factory):
    """Start a kexp command in the test's directory."""
    commands = []

    def start(*arguments, prepare=None):
        log = tmp_path_factory.mktemp("log") / "output"
        commands.append(Command(arguments, tmp_path, log, prepare))
        return commands[-1]

    yield start
    for command in commands:
        command.process.kill()
        command.process.join()


@pytest.fixture
def kexp(start):
    """Run a kexp command to completion."""
    return lambda *arguments, **options: start(*arguments, **options).wait()


@pytest.fixture
def build_plan(tmp_path):
    def build_plan(*overrides):
        config_dir = tmp_path / "conf" if (tmp_path / "conf").exists() else None
        return make_plans([read_study(overrides, config_dir, multirun=True)])[0]

    return build_plan


@pytest.fixture
def scripted_arguments(tmp_path, monkeypatch):
    """The leading arguments of a command that runs the scripted model."""
    monkeypatch.syspath_prepend(PLUGIN_DIRECTORY)
    write_file("conf/model/scripted.yaml", f"{SCRIPTED_CONFIG}directory: '{tmp_path}'\n")
    return ["run", "-m", "--config-dir", "conf", "model=scripted", "data=xsinx", "plot=none"]

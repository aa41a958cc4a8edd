"""Options that command-line tools conventionally have, and inherited environments."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from tests.harness import TINY_OVERRIDES, read_csv, write_file


def test_version_prints_the_installed_version(kexp):
    assert kexp("--version").assert_ok().text == f"kexp {metadata.version('kexp')}\n"


def test_cfg_prints_the_config_that_a_run_writes(kexp):
    text = kexp("run", "--cfg", "job", *TINY_OVERRIDES).assert_ok().text
    assert yaml.safe_load(text)["data"]["n_train"] == 30
    assert not Path("outputs").exists()
    assert kexp("-q", "run", *TINY_OVERRIDES, "--out", "out").assert_ok().text == ""
    assert Path("out/config.yaml").read_text() == text


def test_verbose_prints_each_job_and_quiet_only_failures(kexp):
    text = kexp("run", "-m", *TINY_OVERRIDES, "seed=0,1", "-v", "--out", "out").assert_ok().text
    assert all(f"{job} ok" in text for job in read_csv("out").job)
    result = kexp("run", "-m", *TINY_OVERRIDES, "model=lms", "model.step=1e9", "seed=0,1", "-q")
    assert result.exit_status == 1
    assert all("of lms diverged" in line for line in result.text.strip().split("\n"))
    kexp("-v", "run", "-q").assert_input_error("contradict")


class CompletionEnvironment:
    def __init__(self, line):
        self.variables = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}

    def __call__(self):
        os.environ.update(self.variables, _KEXP_COMPLETE="complete_bash")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("kexp comp", "compare"),
        ("kexp run data.n_tr", "data.n_train="),
        ("kexp run --config-dir conf model=krr,ow", "model=krr,own"),
        ("kexp reproduce rff_s", "rff_sinxcosy"),
    ],
)
def test_the_shell_completes_commands_keys_and_names(kexp, line, expected):
    write_file("conf/model/own.yaml", "defaults: [krr]\n")
    assert kexp(prepare=CompletionEnvironment(line)).text.split() == [expected]


def run_kexp(*arguments, **variables):
    environment = os.environ | variables | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "kexp", *arguments]
    completed = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert completed.returncode == 0, completed.stderr


def test_an_inherited_matplotlib_backend_is_ignored():
    run_kexp("run", *TINY_OVERRIDES, "plot=auto", "--out", "out", MPLBACKEND="not_installed")
    assert Path("out/fit.png").exists()


def test_functions_and_mappings_parse_without_assertions():
    # PYTHONOPTIMIZE would recompile every library that a run imports, so only parse.
    script = (
        "from kexp.config.catalog import Catalog\n"
        "from kexp.config.overrides import parse_override\n"
        "for text in ('seed=range(3)', 'model={sigma:2}'):\n"
        "    print(parse_override(text, Catalog())[0].values)"
    )
    environment = os.environ | {"PYTHONOPTIMIZE": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == "(0, 1, 2)\n(2,)\n"

"""Runs the examples of each manual page, in order, in a temporary directory of its own.

An example is a fenced python, bash or sh block, or an indented `kexp` command. Each runs in a new
process, so examples share only files. One that cannot run in a test must match `EXCLUSION_RULES`,
or follow a line `<!-- not tested: REASON -->`.
"""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TIMEOUT_SECONDS = 300
DASK_PORT = "8786"
# Even with --no-dashboard, Dask serves HTTP on the dashboard address: by default, every interface.
LOCAL_DASK_OPTIONS = ["--host 127.0.0.1", "--no-dashboard", "--dashboard-address 127.0.0.1:"]
SHELL = ["bash", "-e", "-o", "pipefail"]
INTERPRETERS = {"python": [sys.executable], "bash": SHELL, "sh": SHELL}
NON_EXECUTABLE_LANGUAGES = {"csv", "json", "mermaid", "text", "toml", "yaml"}
EXCLUSION_RULES = {
    r"\bpip install\b": "installs packages",
    r"^#SBATCH": "needs Slurm",
    r"^kexp reproduce all$": "runs every reproduction, which takes minutes",
    r"=FILE\b": "contains the placeholder FILE",
}
EXAMPLE_PATTERN = re.compile(
    r"(?:^<!-- not tested: (?P<reason>[^\n]+) -->\n+)?"
    r"(?:^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<block>.*?)^ *```$"
    r"|^ {4,}(?P<command>kexp (?:\\\n|[^\n])*))",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Example:
    location: str
    language: str
    source: str
    exclusion_reason: str | None


def parse_examples(text, page_name):
    examples = []
    for match in EXAMPLE_PATTERN.finditer(text):
        line_number = text.count("\n", 0, match.start()) + 1
        location, language = f"{page_name}:{line_number}", "bash"
        if not (source := match["command"]):
            language = match["language"]
            source = re.sub(f"(?m)^{match['indent']}", "", match["block"])
        if language in NON_EXECUTABLE_LANGUAGES:
            continue
        if language not in INTERPRETERS:
            raise ValueError(f"{location}: the block has the unknown language {language!r}.")
        reasons = (
            reason
            for pattern, reason in EXCLUSION_RULES.items()
            if re.search(pattern, source, re.MULTILINE)
        )
        examples.append(Example(location, language, source, match["reason"] or next(reasons, None)))
    return examples


def read_examples(page):
    return parse_examples(page.read_text(encoding="utf-8"), page.name)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def isolate_dask_cluster(source):
    """Check that the cluster is local, and move it to a port that no other scheduler uses."""
    for command in re.findall(r"\bdask (?:scheduler|worker)\b.*", source):
        for option in LOCAL_DASK_OPTIONS:
            assert option in command, f"{command!r} must have {option}"
    return source.replace(DASK_PORT, str(find_free_port())) if "dask " in source else source


def run_example(example, directory):
    script, log = directory / "_example", directory / "_example.log"
    script.write_text(isolate_dask_cluster(example.source), encoding="utf-8")
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # A pipe would stay open for as long as a background process runs.
    with log.open("w") as output:
        process = subprocess.Popen(
            [*INTERPRETERS[example.language], script],
            cwd=directory,
            env=os.environ | {"PATH": search_path, "PYTHONPATH": str(ROOT)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = process.wait(TIMEOUT_SECONDS)
    finally:
        # The example's process group includes its background processes.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert status == 0, f"{example.location}\n{example.source}\n{log.read_text(encoding='utf-8')}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_examples(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, subtests):
    (tmp_path / "outputs").mkdir()  # as in a clone
    for example in read_examples(page):
        with subtests.test(example.location):
            if example.exclusion_reason:
                pytest.skip(f"{example.location} {example.exclusion_reason}")
            run_example(example, tmp_path)


@pytest.mark.parametrize("pattern", EXCLUSION_RULES)
def test_every_exclusion_rule_matches_an_example(pattern):
    sources = [example.source for page in PAGES for example in read_examples(page)]
    assert any(re.search(pattern, source, re.MULTILINE) for source in sources)


def test_every_kind_of_example_is_parsed():
    text = (
        "    kexp list\n    kexp list krr\n\n    x + y\n\n```yaml\n    kexp no\n```\n\n"
        "- Item:\n  ```python\n  x = 1\n  ```\n\n<!-- not tested: needs a GPU -->\n```sh\nls\n```\n"
    )
    assert parse_examples(text, "page") == [
        Example("page:1", "bash", "kexp list", None),
        Example("page:2", "bash", "kexp list krr", None),
        Example("page:11", "python", "x = 1\n", None),
        Example("page:15", "sh", "ls\n", "needs a GPU"),
    ]
    with pytest.raises(ValueError, match="unknown language 'console'"):
        parse_examples("```console\nkexp list\n```\n", "page")


def test_a_failing_command_fails_its_example(tmp_path):
    with pytest.raises(AssertionError, match="page:1"):
        run_example(Example("page:1", "bash", "false\ntrue\n", None), tmp_path)

"""Seeded mutations of valid text files load, or raise `InputError`."""

import faulthandler
import random

import numpy as np
import pytest

from kexp.core.errors import InputError
from kexp.datasets import load_dataset
from kexp.datasets.tabular import cells
from kexp.datasets.tabular.cells import parse_number

MUTATION_COUNT = 60
TIMEOUT_SECONDS = 120
ROWS = [(i + 1, f"{i * 0.37 - 2:.2f}", "abc"[i % 3], f"{i * 7 % 5}.5") for i in range(12)]
SAMPLES = {
    "csv": "Title\n\nday,x,kind,y\n"
    + "".join(f'2024-01-{day:02},{x},"{kind}",{y}\n' for day, x, kind, y in ROWS),
    "semicolons": "day;x;time;y\n"
    + "".join(f"{day + 9}/1/24;{x} kg;{day}:30;{y}\n".replace(".", ",") for day, x, _, y in ROWS),
    "spaces": "# x kind y\n" + "".join(f"{x}  {kind} {y}\n" for _, x, kind, y in ROWS),
    "tabs": "t\tx\ty\tComment\n" + "".join(f"{day}\t{x}\t{y}\n" for day, x, _, y in ROWS),
    "arff": "@relation r\n@attribute day date 'yyyy-MM-dd'\n@attribute 'x' real\n"
    "@attribute kind {a,b,'c'}\n@attribute y real\n@data\n{0 2023-01-01,3 1}\n"
    + "".join(f"2024-01-{day:02},{x},{kind},{y}\n" for day, x, kind, y in ROWS),
    "libsvm": "".join(f"{y} 1:{x} {day + 1}:1\n" for day, x, _, y in ROWS),
}
FRAGMENTS = [
    *",;\t |\n\r\"'#%@{}:?.-+e0()/\\\0²٣é\ufeff\u2028",
    *("\n\n", "inf", "NA", "1e999", "9" * 30, "Total", "12:30", "Jan-20", "0000-00-00", "@data"),
]
SETTINGS = [{}, {}, {}, {"lags": 2}, {"header": True}, {"header": False}, {"decimal": "comma"}]


def mutate_text(text, rng):
    for _ in range(rng.choice([1, 2, 3, 10])):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 1, 4, 30, 1000])
        if rng.random() < 0.15:
            text = text.replace(text[start : start + 1], rng.choice(FRAGMENTS))
        else:
            insertion = rng.choice([*FRAGMENTS, "", "", text[start:end] * 2])
            text = text[:start] + insertion + text[end:]
    return text


@pytest.fixture(autouse=True)
def exit_on_timeout():
    """A signal handler cannot interrupt compiled code, so a hang must end the process."""
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def load_mutation(sample_name, seed):
    """Return whether the mutated file loads, as the training file or as the test file."""
    rng = random.Random(seed)
    sample = SAMPLES[sample_name]
    text = mutate_text(sample, rng)
    files = {"/sample": sample.encode(), "/mutation": text.encode()}
    paths = rng.choice([{"path": "/mutation"}, {"path": "/sample", "test_path": "/mutation"}])
    settings = {"source": "file", **paths, **rng.choice(SETTINGS)}
    try:
        data = load_dataset(settings, 0, files=files)
    except InputError:
        return False
    except Exception as error:
        error.add_note(f"seed={seed}, settings={settings}, text={text!r}")
        raise
    assert np.isfinite(data.X_train).all(), text
    return True


@pytest.mark.parametrize("sample_name", SAMPLES)
def test_a_mutated_file_loads_or_raises_an_input_error(sample_name):
    outcomes = {load_mutation(sample_name, seed) for seed in range(MUTATION_COUNT)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("fragment", ["1", " ", "1 ", "1,", "'", "\\", "a", "%", "1:"])
def test_a_long_repetition_does_not_cause_backtracking(fragment):
    text = fragment * 10_000 + "\x01"
    assert parse_number(text, ".") is None and not cells.is_value(text)
    for content in (text, f"@relation r\n@attribute {text}", SAMPLES["arff"] + "1," + text):
        with pytest.raises(InputError):
            load_dataset({"source": "file", "path": "/f"}, 0, files={"/f": content.encode()})

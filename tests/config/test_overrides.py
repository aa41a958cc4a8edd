import pytest

from kexp.config.catalog import Catalog
from kexp.config.overrides import Override, parse_override
from kexp.core.errors import InputError
from tests.harness import write_file


def parse_values(text):
    (override,) = parse_override(text, Catalog())
    return list(override.values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model.ridge=1e-3", [0.001]),
        ("data.target=Y1,Y2", ["Y1", "Y2"]),
        ("data.target=[Y1,Y2]", [["Y1", "Y2"]]),
        ("data.target='a,b'", ["a,b"]),
        ("model.sigma=[1,2],auto,null", [[1, 2], "auto", None]),
        ("+model.sigma=2", [2]),
        ("seed=range(3)", [0, 1, 2]),
        ("seed=range(5,0,-2)", [5, 3, 1]),
        ("seed=sort(range(0,10,4),reverse=true)", [8, 4, 0]),
        ("model.ridge=range(0.1,0.5,0.1)", [0.1, 0.2, 0.3, 0.4]),
        ("model.ridge=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("model.ridge=logrange(1e-3,10)", [0.001, 0.01, 0.1, 1, 10]),
        ("model.ridge=logrange(2,32,5)", [2, 4, 8, 16, 32]),
        ("model.ridge=logrange(100,1,count=3)", [100, 10, 1]),
        ("plot=glob(s*,exclude=series)", ["scatter", "surface"]),
        ("data.target=Größe (cm, gemessen)", ["Größe (cm, gemessen)"]),
        ("data.features=[größe,age (years)]", [["größe", "age (years)"]]),
        ("data.path=été.csv,hiver.csv", ["été.csv", "hiver.csv"]),
        ("data.path=~/a=b.csv", ["~/a=b.csv"]),
        ("data.categorical=[Città,zip]", [["Città", "zip"]]),
        ("data.missing=<0.5", ["<0.5"]),
        ("data.sep=,", [","]),
    ],
)
def test_override_values_are_parsed(text, expected):
    assert parse_values(text) == expected


@pytest.mark.parametrize(
    "name", ["a,b.csv", "[1]", "2024", "x=(1) é~.csv", "it's.csv", "~notes.csv"]
)
def test_an_existing_file_name_is_parsed_verbatim(name):
    write_file(name, "")
    assert parse_values(f"data.path={name}") == [name]


@pytest.mark.parametrize(
    "value", ["plain", "a, b", "it's \\", "1e3", "true", "é", [1, [None, "x y"]], 1e-7, False]
)
def test_formatting_and_parsing_round_trip(value):
    assert parse_values(Override.from_values("model.key", [value]).text) == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("krr", "Write KEY=VALUE"),
        ("model.sigma=[1,2", "Cannot read model.sigma=[1,2"),
        ("seed=range(0,5,0)", "a step other than 0"),
        ("seed=range(5,0)", "gives no values"),
        ("seed=range(1e15)", "the limit is 100,000"),
        ("model.ridge=logrange(0,1)", "first > 0"),
        ("model.ridge=interval(0,1)", "Use range(start,stop,step)"),
        ("hydra/launcher=joblib", "--jobs N for local workers, --scheduler ADDRESS"),
        ("+hydra.run.dir=x", "--out DIR"),
    ],
)
def test_invalid_input_is_rejected(text, message):
    with pytest.raises(InputError) as raised:
        parse_override(text, Catalog())
    assert message in str(raised.value)

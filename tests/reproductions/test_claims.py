import math

import pytest

from kexp.reproductions.claims import Claim, Condition, build_claims_table, compute_ratio


def make_conditions(*values):
    return [Condition("error", value, "≤", 5, "%") for value in values]


@pytest.mark.parametrize(
    ("main", "secondary", "verdict"),
    [
        ([1, 5], [2], "holds"),
        ([1, 6], [2], "partly"),
        ([1, 5], [6], "partly"),
        ([6, math.inf], [2], "fails"),
        ([1], [math.nan], "untested"),
        ([], [], "untested"),
    ],
)
def test_the_verdict_follows_the_rule(main, secondary, verdict):
    assert Claim("text", make_conditions(*main), make_conditions(*secondary)).verdict == verdict


def test_the_table_states_what_was_measured_and_the_rule():
    claim = Claim("It is good", make_conditions(1.234), [Condition("gain", 1, "≥", 2)])
    assert build_claims_table([claim]).to_dict("records") == [
        {
            "claim": "It is good",
            "measured": "error = 1.23%; gain = 1",
            "verdict": "partly",
            "rule": "Main: error ≤ 5%. Further: gain ≥ 2.",
            "origin": "source",
        }
    ]


def test_ratios_of_zero_and_infinite_errors():
    assert [
        compute_ratio(0, 0),
        compute_ratio(1, 0),
        compute_ratio(0, 2),
        compute_ratio(math.inf, math.inf),
    ] == [1, math.inf, 0, 1]
    assert math.isnan(compute_ratio(math.nan, 0))

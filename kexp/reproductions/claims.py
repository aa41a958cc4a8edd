"""Claims, and the rule that maps their measurements to verdicts."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

# The minimum number of seeds for a usable estimate of a mean's standard error.
MIN_SEEDS = 5
VERDICT_RULE = (
    "A claim holds if it meets every condition, and fails if it meets none of its main ones. "
    "Otherwise it holds partly. With fewer seeds than the protocol's, a verdict needs at least "
    f"{MIN_SEEDS}, and must be the same throughout its measurements' 95% intervals. "
    "Square brackets give the settings that differ from the protocol's."
)
_COMPARISONS = {"≤": operator.le, "≥": operator.ge}


@dataclass(frozen=True)
class Condition:
    quantity: str
    value: float  # NaN if its jobs are missing
    comparison: Literal["≤", "≥"]
    limit: float
    unit: str = ""
    # For a value that depends on the number of seeds: its limit as that number grows.
    asymptotic_value: float | None = None

    @property
    def is_met(self) -> bool:
        return _COMPARISONS[self.comparison](self.value, self.limit)

    @property
    def measurement_text(self) -> str:
        value = "not measured" if math.isnan(self.value) else f"{self.value:.3g}{self.unit}"
        return f"{self.quantity} = {value}"

    @property
    def rule_text(self) -> str:
        return f"{self.quantity} {self.comparison} {self.limit:g}{self.unit}"


@dataclass(frozen=True)
class Claim:
    text: str
    main: Sequence[Condition]
    secondary: Sequence[Condition] = ()
    # "source" for a claim of the cited source, "ours" for a control that kexp adds.
    origin: Literal["source", "ours"] = "source"
    # The settings that select the claim's jobs, by column in results.csv.
    scope: Mapping[str, Any] = field(default_factory=dict)
    # The reason that the seeds are insufficient for a verdict, or "" if they are sufficient.
    seed_shortage: str = ""

    @property
    def verdict(self) -> str:
        conditions = [*self.main, *self.secondary]
        if not self.main or any(math.isnan(condition.value) for condition in conditions):
            return "untested"
        if self.seed_shortage:
            return "too few seeds"
        if all(condition.is_met for condition in conditions):
            return "holds"
        return "partly" if any(condition.is_met for condition in self.main) else "fails"


def compute_ratio(a: float, b: float) -> float:
    """Return a / b, or 1 if they are equal, including when both are zero or infinite."""
    return 1.0 if a == b else a * math.inf if b == 0 else a / b


def build_claims_table(claims: Sequence[Claim]) -> pd.DataFrame:
    def describe_rule(claim: Claim) -> str:
        parts = {"Main": claim.main, "Further": claim.secondary}
        return " ".join(
            f"{name}: {'; '.join(condition.rule_text for condition in conditions)}."
            for name, conditions in parts.items()
            if conditions
        )

    def describe_measurements(claim: Claim) -> str:
        parts = [condition.measurement_text for condition in (*claim.main, *claim.secondary)]
        return "; ".join(dict.fromkeys(filter(None, [*parts, claim.seed_shortage])))

    return pd.DataFrame(
        {
            "claim": claim.text,
            "measured": describe_measurements(claim),
            "verdict": claim.verdict,
            "rule": describe_rule(claim),
            "origin": claim.origin,
        }
        for claim in claims
    )

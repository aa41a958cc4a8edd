"""The members of the stack, and what each `effort` spends on them."""

from dataclasses import dataclass, replace

from kexp.model_selection.metric_learning import MetricSettings
from kexp.solvers.primal.gram import estimate_gram_seconds

TREE_SECONDS_PER_VALUE, TYPICAL_FIT_COUNT = 3e-9, 4
MAX_ROWS_PER_CENTER = 150  # at which the noise in a member's weights adds 0.3% to its error


@dataclass(frozen=True)
class Recipe:
    kernel: str | None  # None is a linear model
    metric: MetricSettings | None = None  # None searches a common width on standardized inputs

    def adapt_to_classes(self) -> Recipe:
        """Class codes are far from Gaussian, so the likelihood overfits them."""
        if (metric := self.metric) is None:
            return self
        return replace(
            self,
            metric=replace(
                metric,
                leave_one_out_fraction=1.0,
                input_prior=0.4 * metric.input_prior,
                segment_prior=0.4 * metric.segment_prior,
                mixing_prior=0.5 * metric.mixing_prior,
            ),
        )


RECIPES = {
    "warped_l1": Recipe(
        "laplace_l1",
        MetricSettings(leave_one_out_fraction=0.5, segment_prior=0.7, rank_fraction=0.5),
    ),
    "metric_matern32": Recipe("matern32", MetricSettings(mixing_prior=1.0)),
    "warped_matern52": Recipe("matern52", MetricSettings(segment_prior=0.7)),
    "isotropic_matern52": Recipe(
        "matern52",
        MetricSettings(leave_one_out_fraction=1.0, input_prior=0.0, step_count=25),
    ),
    "metric_laplace": Recipe(
        "laplace",
        MetricSettings(leave_one_out_fraction=0.5, segment_prior=0.5, mixing_prior=1.0),
    ),
    "gaussian": Recipe("gaussian"),
    "linear": Recipe(None),
}
SEARCHED_MEMBER = "gaussian"


@dataclass(frozen=True)
class Effort:
    regression_members: tuple[str, ...]
    classification_members: tuple[str, ...]
    step_multiplier: float
    block_rows: int
    max_exact_rows: int
    center_count: int  # of the Nyström approximation, above `max_exact_rows`
    tree_count: int

    @property
    def max_member_rows(self) -> int:
        return MAX_ROWS_PER_CENTER * self.center_count

    def estimate_seconds(self, row_count: int, input_count: int) -> float:
        """Return the part of a fit's time that grows with a large table's rows."""
        tree_seconds = TREE_SECONDS_PER_VALUE * self.tree_count * row_count * input_count
        fit_seconds = estimate_gram_seconds(self.center_count, min(row_count, self.max_member_rows))
        return tree_seconds + TYPICAL_FIT_COUNT * fit_seconds

    def apply_to(self, settings: MetricSettings, fraction: float = 1.0) -> MetricSettings:
        step_count = max(round(fraction * self.step_multiplier * settings.step_count), 20)
        return replace(settings, step_count=step_count, block_rows=self.block_rows)


_CORE = ("warped_l1", "metric_matern32", "linear")
EFFORTS = {
    "fast": Effort(_CORE, _CORE, 0.5, 256, 4000, 300, 100),
    "default": Effort(
        (*_CORE, "warped_matern52", "metric_laplace"),
        (*_CORE, "isotropic_matern52"),
        1.0,
        384,
        10_000,
        600,
        300,
    ),
    "best": Effort(tuple(RECIPES), tuple(RECIPES), 2.0, 600, 20_000, 2000, 1000),
}

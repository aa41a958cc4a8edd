"""Plans whose report and record names are validated too, before any job runs."""

from collections.abc import Sequence

from kexp.config.plan import Plan, make_plans
from kexp.config.study import Study
from kexp.core.errors import InputError, suggest_name
lazy from kexp.reproductions.records import RECORDERS
lazy from kexp.reproductions.reports import validate_report_name


def make_validated_plans(studies: Sequence[Study]) -> list[Plan]:
    plans = make_plans(studies)
    for plan in plans:
        for name in dict.fromkeys(name for job in plan.jobs for name in job.records):
            if name not in RECORDERS:
                raise InputError(f"Unknown record {name!r}. {suggest_name(name, RECORDERS)}")
        if plan.study.report is not None:
            validate_report_name(plan.study.report)
    return plans

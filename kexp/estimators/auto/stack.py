"""Trains the members, weights them by their out-of-sample errors, and combines them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from kexp.backends import fused
from kexp.core.arrays import Array
from kexp.core.deadline import is_past_deadline
from kexp.core.function import FittedFunction
from kexp.core.parallel import get_thread_count, map_items
from kexp.core.progress import announce_duration, report_progress
from kexp.estimators.auto.members import MAX_SMALL_ROWS, Member, MemberTrainer
from kexp.estimators.auto.recipes import RECIPES, SEARCHED_MEMBER
from kexp.estimators.kernel_family import KernelFamily
from kexp.estimators.multi_target import StackedBasis
from kexp.features.input_maps import InputMap
from kexp.model_selection.stacking import fit_convex_weights
from kexp.uncertainty.leverage import Prior
lazy from kexp.backends import center_loops
lazy from kexp.estimators.auto.boosting import fit_trees
lazy from kexp.kernels import l1_loops, radial_loops

# Metrics are learned in float32, which cannot resolve the ridge of data that is this precise.
MAX_PRECISE_ERROR = 0.03
# With this fraction of the rows in the fold, a refit on all rows would gain less than it costs.
MIN_FINAL_FRACTION = 0.9
MIN_REFIT_WEIGHT_RATIO = 0.4  # to the largest weight
TREE_MEMBER = "residual_trees"


@dataclass(frozen=True)
class Stack:
    function: FittedFunction
    weights: dict[str, float]
    predictions: Array  # for the trainer's validation rows, with errors as large as on new rows
    # The inputs and the kernel of the heaviest kernel member, for the intervals.
    input_map: InputMap
    prior: Prior


def train_stack(trainer: MemberTrainer, names: Sequence[str] | None) -> Stack:
    """Without `names`, the members follow from the effort and the data."""
    data, effort = trainer.data, trainer.effort
    announce_duration(effort.estimate_seconds(*data.X.shape), "a lower model.effort, or model=rff")
    targets = data.targets[trainer.validation_indices]
    defaults = effort.classification_members if trainer.has_classes else effort.regression_members
    members = _train_members(trainer, names or defaults, obeys_deadline=not names)
    weights, predictions = _weight_members(members, targets)
    if not names and SEARCHED_MEMBER not in members and not is_past_deadline():
        is_precise = np.mean((targets - predictions) ** 2) < MAX_PRECISE_ERROR**2 * targets.var()
        if is_precise or len(data) <= MAX_SMALL_ROWS or trainer.has_dependent_rows:
            members |= _train_members(trainer, [SEARCHED_MEMBER], obeys_deadline=False)
            weights, predictions = _weight_members(members, targets)
    if trainer.is_screening:
        report_progress("fitting the leading members to more rows")
        min_weight = MIN_REFIT_WEIGHT_RATIO * max(weights.values())
        members = {
            name: trainer.validate_on_folds(member.components[0], effort.max_member_rows)
            for name, member in members.items()
            if weights[name] >= min_weight
        }
        weights, predictions = _weight_members(members, targets)
    optimism = sum(w * trainer.estimate_optimism(RECIPES[name]) for name, w in weights.items())
    predictions = predictions + (optimism**0.5 - 1) * (predictions - targets)
    used = [(members[name], weight) for name, weight in weights.items() if weight]
    terms = _fit_terms(trainer, used)
    if not names and trainer.has_approximate_folds and targets.shape[1] == 1:
        report_progress("boosting trees on the residuals")
        rows = data[trainer.training_indices]
        smooth = _sum_functions([(m.fold_function, w) for m, w in used if m.fold_function])
        trees = fit_trees(rows.X, rows.targets - smooth(rows.X), effort.tree_count, trainer.seed)
        corrections = trees(data.X[trainer.validation_indices])
        # The validation rows decide how much of the correction to keep.
        errors = np.hstack([predictions - targets, predictions + corrections - targets])
        if weight := float(fit_convex_weights(errors / (np.ptp(targets) or 1.0))[1]):
            terms.append((trees, weight))
        weights[TREE_MEMBER], predictions = weight, predictions + weight * corrections
    return Stack(_sum_functions(terms), weights, predictions, *_select_prior(members, weights))


def _train_members(
    trainer: MemberTrainer, names: Sequence[str], obeys_deadline: bool
) -> dict[str, Member]:
    """Return the members in the order of `names`. The first batch ignores the deadline."""
    concurrent = [name for name in names if trainer.can_train_concurrently(RECIPES[name])]
    if concurrent:  # resolves the lazy imports before any worker thread needs them
        _ = center_loops, l1_loops, radial_loops
        fused.import_loops()
    batches = list(batched(concurrent, get_thread_count(), strict=False))
    batches += [(name,) for name in names if name not in concurrent]
    members: dict[str, Member] = {}
    for batch in batches:
        if obeys_deadline and members and is_past_deadline():
            break
        report_progress(f"training the member{'s' * (len(batch) > 1)} {', '.join(batch)}")
        trained = map_items(trainer.train_member, [RECIPES[name] for name in batch])
        members.update(zip(batch, trained, strict=True))
    return {name: members[name] for name in names if name in members}


def _weight_members(members: dict[str, Member], targets: Array) -> tuple[dict[str, float], Array]:
    """Return the weights, and the weighted out-of-sample predictions."""
    # A row that a member cannot predict, such as the only distinct one, counts as the mean.
    predictions = np.stack([member.predictions for member in members.values()], axis=-1)
    predictions = np.where(np.isfinite(predictions), predictions, targets.mean(axis=0)[:, None])
    errors = (predictions - targets[:, :, None]) / (np.ptp(targets) or 1.0)
    weights = fit_convex_weights(errors.reshape(-1, len(members)))
    return dict(zip(members, weights.tolist(), strict=True)), predictions @ weights


def _fit_terms(
    trainer: MemberTrainer, used: list[tuple[Member, float]]
) -> list[tuple[FittedFunction, float]]:
    data, terms = trainer.data, []
    for member, weight in used:
        if (
            member.fold_function
            and not trainer.has_dependent_rows
            and len(trainer.training_indices) >= MIN_FINAL_FRACTION * len(data)
        ):
            terms.append((member.fold_function, weight))
        else:
            terms += [
                (c.fit_rows(data), weight / len(member.components)) for c in member.components
            ]
    return terms


def _sum_functions(terms: list[tuple[FittedFunction, float]]) -> FittedFunction:
    functions = [function for function, _ in terms]
    target_count = len(functions[0].offset)
    weights = np.kron([[weight] for _, weight in terms], np.eye(target_count))
    label = "; ".join(dict.fromkeys(function.solver.partition(",")[0] for function in functions))
    return FittedFunction(StackedBasis(functions), weights, np.zeros(target_count), label)


def _select_prior(members: dict[str, Member], weights: dict[str, float]) -> tuple[InputMap, Prior]:
    name = max(members, key=lambda name: (RECIPES[name].kernel is not None, weights[name]))
    component = members[name].components[0]
    family, candidate = component.family, component.candidate
    kernel = family.create_kernel(candidate) if isinstance(family, KernelFamily) else None
    return component.input_map, Prior(kernel, family.get_ridge(candidate))

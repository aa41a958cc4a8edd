"""Runs the jobs of a plan that have no stored result, and writes the run directory's files."""

import re
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kexp.backends.devices import CUDA, count_gpus
from kexp.config import cache_keys
from kexp.config.estimators import TARGET, has_learning_curve
from kexp.config.job import Job, Row
from kexp.config.plan import Plan
from kexp.config.snapshot import format_config
from kexp.core.errors import InputError
from kexp.core.parallel import get_thread_count
from kexp.execution import outputs
from kexp.execution.artifacts import ArtifactRequest, has_damaged_model
from kexp.execution.callbacks import Callbacks
from kexp.execution.job import JobOutcome
from kexp.execution.schema import ArtifactManifest, Contents, SingleRun
from kexp.execution.store import Store, open_store
from kexp.execution.workers import run_locally
lazy from kexp.execution.cluster import run_on_cluster

MAX_DEFAULT_WORKERS = 4
# During a sweep, results.csv is rewritten at most this often, in at most this fraction of the time.
MIN_REWRITE_INTERVAL_SECONDS, MAX_REWRITE_TIME_FRACTION = 2, 0.02


@dataclass(frozen=True)
class RunOptions:
    worker_count: int | None = None
    scheduler: str | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.worker_count not in (None, 1):
            raise InputError("--jobs has no effect with --scheduler. Give only one of them.")


@dataclass(frozen=True)
class RunResult:
    directory: Path
    rows: list[Row]  # of all the plan's jobs, including those that earlier commands ran
    file_names: list[str]
    # The error that prevented writing a single run's artifacts. Its row is still valid.
    artifact_error: str | None = None


def get_default_directory(plan: Plan) -> Path:
    """Return a directory name that includes a digest of the job IDs, so plans never collide."""
    name = re.sub(r"[^\w+-]+", "_", _format_title(plan, "+", "-"), flags=re.ASCII)[:60]
    digest = cache_keys.compute_digest(sorted(job.id for job in plan.jobs))
    return Path("outputs", f"{name}-{digest[:10]}")


def run_plan(
    plan: Plan, output_directory: Path, options: RunOptions, callbacks: Callbacks
) -> RunResult:
    contents, artifact_error = _build_contents(plan), None
    with open_store(output_directory, create=True, on_message=callbacks.on_message) as store:
        _replace_contents(store, contents)
        if plan.is_single_run:
            rows, artifact_error = _run_single_job(plan, store, options, callbacks)
        else:
            rows = _run_sweep(plan, store, options, callbacks)
            outputs.write_report_files(store, contents)
        return RunResult(output_directory, rows, store.list_files(), artifact_error)


def _format_title(plan: Plan, name_separator: str, group_separator: str) -> str:
    if plan.study.name not in (None, "config"):
        return str(plan.study.name)
    models = dict.fromkeys(job.model.name for job in plan.jobs)
    data_labels = dict.fromkeys(job.data_label for job in plan.jobs)
    return group_separator.join(
        name_separator.join(names) if len(names) <= 3 else f"{len(names)} {noun}"
        for names, noun in ((models, "models"), (data_labels, "data sets"))
    )


def _build_contents(plan: Plan) -> Contents:
    single_run = None
    if plan.is_single_run:
        single_run = SingleRun(plan.jobs[0], cache_keys.compute_content_digest(plan.files.values()))
    return Contents(
        job_ids=[job.id for job in plan.jobs],
        title=_format_title(plan, ", ", " on "),
        plot=plan.plot.settings,
        config_text=format_config(plan),
        report=plan.study.report,
        single_run=single_run,
    )


def _replace_contents(store: Store, contents: Contents) -> None:
    """Archive the files of other jobs. Delete them instead if the new grid is a superset."""
    previous = store.read_contents()
    if previous is not None and set(previous.job_ids) != set(contents.job_ids):
        is_superset = set(previous.job_ids) < set(contents.job_ids) and previous.single_run is None
        store.write_manifest(None)
        store.clear_files(archive=not is_superset)
    store.write_contents(contents)
    outputs.write_config(store, contents)


def _list_pending_jobs(plan: Plan, store: Store, options: RunOptions) -> list[Job]:
    """Retry failed jobs, whose cause may be transient. Divergence is deterministic."""
    rows = [] if options.force else store.read_rows([job.id for job in plan.jobs])
    finished = {row["job"] for row in rows if row["status"] != "failed"}
    return [job for job in plan.jobs if job.id not in finished]


def _dispatch_jobs(
    plan: Plan,
    jobs: Sequence[Job],
    artifact_request: ArtifactRequest | None,
    options: RunOptions,
    callbacks: Callbacks,
) -> Generator[JobOutcome | None]:
    if options.scheduler is None:
        worker_count = options.worker_count or _get_default_worker_count(plan)
        return run_locally(jobs, plan.files, artifact_request, worker_count)
    return run_on_cluster(
        jobs, plan.files, artifact_request, options.scheduler, callbacks.on_message
    )


def _get_default_worker_count(plan: Plan) -> int:
    """Small built-in jobs use one thread each. Large or external ones may use every core."""
    if all(job.has_builtin_model and job.model.settings.get("device") == CUDA for job in plan.jobs):
        return count_gpus()
    if plan.has_small_data and all(job.has_builtin_model for job in plan.jobs):
        return min(get_thread_count(), MAX_DEFAULT_WORKERS)
    return 1


def _has_current_artifacts(plan: Plan, store: Store) -> bool:
    manifest = store.read_manifest()
    return (
        manifest is not None
        and manifest.plot == plan.plot.settings
        and all((store.directory / name).exists() for name in manifest.file_names)
        and not has_damaged_model(store.directory)
    )


def _run_single_job(
    plan: Plan, store: Store, options: RunOptions, callbacks: Callbacks
) -> tuple[list[Row], str | None]:
    """Return the job's row, and the error that prevented writing its artifacts, if any."""
    outcome = None
    if _list_pending_jobs(plan, store, options) or not _has_current_artifacts(plan, store):
        with store.stage_files() as directory:
            request = ArtifactRequest(directory, plan.plot.settings, callbacks.track_fit)
            (outcome,) = filter(None, _dispatch_jobs(plan, plan.jobs, request, options, callbacks))
            store.write_manifest(None)
            store.add_outcome(outcome)
            file_names = [file.name for file in directory.iterdir()]
        if outcome.artifact_error is None:
            store.write_manifest(ArtifactManifest(plan.plot.settings, file_names))
    else:
        callbacks.on_message(
            "This job is already done, so nothing was run. Add --force to run it again."
        )
    rows = store.read_rows([plan.jobs[0].id])
    outputs.write_results(store, rows)
    if outcome is not None and outcome.is_input_error:
        raise InputError(rows[0]["error"])
    return rows, None if outcome is None else outcome.artifact_error


def _run_sweep(plan: Plan, store: Store, options: RunOptions, callbacks: Callbacks) -> list[Row]:
    job_ids = [job.id for job in plan.jobs]
    pending_jobs = _list_pending_jobs(plan, store, options)
    callbacks.on_sweep_start(store.directory, len(job_ids), len(pending_jobs))
    try:
        if pending_jobs:
            _run_jobs(plan, pending_jobs, store, options, callbacks)
    except KeyboardInterrupt:
        if rows := store.read_rows(job_ids):
            outputs.write_results(store, rows)
        callbacks.on_message(
            f"\n{len(rows):,} of {len(job_ids):,} jobs are stored. The same command runs the rest."
        )
        raise
    rows = store.read_rows(job_ids)
    outputs.write_results(store, rows)
    return rows


def _request_learning_curve(job: Job) -> Job:
    """Add the record to a filter's job. The ID stays, so a single run and a sweep share results."""
    if "learning_curve" in job.records or not has_learning_curve(job.model.settings[TARGET]):
        return job
    return replace(job, records=(*job.records, "learning_curve"))


def _run_jobs(
    plan: Plan, jobs: list[Job], store: Store, options: RunOptions, callbacks: Callbacks
) -> None:
    if plan.study.serial:
        callbacks.on_message("This study sets serial: true, so its jobs run in one local worker.")
        options = RunOptions(worker_count=1)
    finished_count = written_count = 0
    next_write_time = time.monotonic() + MIN_REWRITE_INTERVAL_SECONDS
    if plan.study.report is None:
        jobs = [_request_learning_curve(job) for job in jobs]
    outcomes = _dispatch_jobs(plan, jobs, None, options, callbacks)
    with closing(outcomes), callbacks.track_sweep(len(jobs)) as on_progress:
        for outcome in outcomes:
            if outcome is not None:
                store.add_outcome(outcome)
                callbacks.on_job_finished(outcome.row)
                finished_count += 1
            on_progress(finished_count)
            if finished_count > written_count and (started := time.monotonic()) > next_write_time:
                with suppress(OSError):  # A spreadsheet's lock on the file must not end the sweep.
                    outputs.write_results(store, store.read_rows([job.id for job in plan.jobs]))
                written_count = finished_count
                interval = (time.monotonic() - started) / MAX_REWRITE_TIME_FRACTION
                next_write_time = started + max(MIN_REWRITE_INTERVAL_SECONDS, interval)

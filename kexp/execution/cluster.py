"""Runs jobs on a Dask cluster, whose workers share no file system with the client."""

import copy
import logging
import math
import queue
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, get_worker
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from kexp import datasets
from kexp.config import cache_keys
from kexp.config.job import FileContents, Job
from kexp.core.errors import InputError
from kexp.core.memory import limit_process_memory
from kexp.execution.artifacts import ArtifactRequest, run_job
from kexp.execution.callbacks import MessageCallback
from kexp.execution.job import JobOutcome, build_failure, describe_error
from kexp.execution.workers import POLL_INTERVAL_SECONDS

CONNECT_TIMEOUT_SECONDS = 10
WORKER_CHECK_INTERVAL_SECONDS = 2
REMINDER_INTERVAL_SECONDS = 60
# Saturates a large cluster, and bounds the scheduler's task count for a large sweep.
MAX_SUBMITTED_JOBS = 2000
_CONNECTION_ERRORS = (CancelledError, ClosedClientError, CommClosedError)

# Warning filters, the work clock and Matplotlib are shared by a process's threads.
_job_lock = threading.Lock()


def run_on_cluster(
    jobs: Sequence[Job],
    files: FileContents,
    artifact_request: ArtifactRequest | None,
    address: str,
    on_message: MessageCallback,
) -> Generator[JobOutcome | None]:
    """Yield each outcome as it arrives, and None every POLL_INTERVAL_SECONDS without one."""
    with _connect_client(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        monitor, remaining_count = _WorkerMonitor(client, address, on_message), len(jobs)
        monitor.report_wait(remaining_count)
        for outcome in _run_jobs(client, jobs, files, artifact_request):
            if outcome is None:
                monitor.report_wait(remaining_count)
            else:
                remaining_count -= 1
            yield outcome


class _WorkerMonitor:
    """Reports that no worker can run a job: at once, and then every REMINDER_INTERVAL_SECONDS."""

    def __init__(self, client: Client, address: str, on_message: MessageCallback) -> None:
        self._client, self._address, self._on_message = client, address, on_message
        self._next_check_time = self._next_message_time = 0.0
        self._wait_start_time: float | None = None

    def report_wait(self, job_count: int) -> None:
        if (now := time.monotonic()) < self._next_check_time:
            return
        self._next_check_time = now + WORKER_CHECK_INTERVAL_SECONDS
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
        if any(
            worker["status"] != "paused" or worker["metrics"]["task_counts"].get("executing")
            for worker in workers
        ):
            if self._wait_start_time is not None:
                self._on_message(f"Workers available: {len(workers):,}.")
            self._wait_start_time, self._next_message_time = None, 0.0
            return
        if self._wait_start_time is None:
            self._wait_start_time = now
        if now >= self._next_message_time:
            self._next_message_time = now + REMINDER_INTERVAL_SECONDS
            cause = (
                "has only workers that are paused for lack of memory. Raise their --memory-limit"
                if workers
                else f"has none. Check the batch queue, or start one: dask worker {self._address}"
            )
            self._on_message(
                f"Waiting for a worker ({now - self._wait_start_time:.0f} s so far; jobs left: "
                f"{job_count:,}). The scheduler at {self._address} {cause}"
            )


def _run_jobs(
    client: Client,
    jobs: Sequence[Job],
    files: FileContents,
    artifact_request: ArtifactRequest | None,
) -> Generator[JobOutcome | None]:
    # Tasks, not scattered data: the scheduler can recompute them after a worker dies.
    file_futures = {path: client.submit(copy.copy, files[path], pure=False) for path in files}
    retry_jobs: list[Job] = []
    yield from _submit_jobs(
        client, jobs, file_futures, artifact_request, MAX_SUBMITTED_JOBS, retry_jobs
    )
    # Dask raises KilledWorker for every job on a dead worker, so retry each in isolation.
    fatal_jobs: list[Job] = []
    yield from _submit_jobs(client, retry_jobs, file_futures, artifact_request, 1, fatal_jobs)
    for job in fatal_jobs:
        yield build_failure(
            job, "The job's worker died each time that it ran, perhaps out of memory."
        )


@contextmanager
def _connect_client(address: str) -> Iterator[Client]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address}: {str(error).rstrip('.')}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    try:
        with client:
            yield client
    except _CONNECTION_ERRORS:
        raise InputError(
            "The connection to the scheduler was lost. Finished jobs are stored; "
            "run the same command again for the rest."
        ) from None


def _submit_jobs(
    client: Client,
    jobs: Sequence[Job],
    file_futures: dict[str, Future],
    artifact_request: ArtifactRequest | None,
    max_submitted: int,
    killed_jobs: list[Job],
) -> Generator[JobOutcome | None]:
    pending = deque(jobs)
    running: dict[Future, Job] = {}
    finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
    while pending or running:
        if pending and len(running) < max_submitted and finished.empty():
            job = pending.popleft()
            job_files = {
                path: file_futures[path] for path in datasets.get_file_paths(job.data.settings)
            }
            arguments = (
                job,
                job_files,
                artifact_request,
                cache_keys.compute_source_digest(job.targets),
            )
            future = client.submit(_run_in_worker, *arguments, pure=False)
            running[future] = job
            future.add_done_callback(finished.put)
            continue
        try:
            future = finished.get(timeout=POLL_INTERVAL_SECONDS)
        except queue.Empty:
            yield None
            continue
        job = running.pop(future)
        try:
            outcome, artifact_files = future.result()
        except KilledWorker:
            killed_jobs.append(job)
            continue
        except (InputError, *_CONNECTION_ERRORS):
            raise
        except Exception as error:
            outcome, artifact_files = build_failure(job, describe_error(error)), {}
        for name, content in artifact_files.items():
            assert artifact_request is not None
            (artifact_request.directory / Path(name).name).write_bytes(content)
        yield outcome


def _run_in_worker(
    job: Job, files: FileContents, artifact_request: ArtifactRequest | None, expected_digest: str
) -> tuple[JobOutcome, Any]:
    if cache_keys.compute_source_digest(job.targets) != expected_digest:
        raise InputError(
            "A worker has different source code for kexp or for the job's own modules. "
            "Install the same versions on the cluster, and restart its workers."
        )
    worker = get_worker()
    with _job_lock, limit_process_memory(worker.memory_manager.memory_limit or math.inf):
        if artifact_request is None:
            return run_job(job, files, None), {}
        # Dask removes a killed worker's local directory.
        with tempfile.TemporaryDirectory(dir=worker.local_directory) as directory:
            outcome = run_job(job, files, replace(artifact_request, directory=Path(directory)))
            return outcome, {file.name: file.read_bytes() for file in Path(directory).iterdir()}

"""Local worker processes. Each has its own pipe, so that a crash is attributed to one job."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from threadpoolctl import threadpool_limits

from kexp.config.job import FileContents, Job
from kexp.core.memory import WORKERS_VARIABLE
from kexp.core.parallel import stop_thread_pool
from kexp.core.threads import THREAD_VARIABLES, apply_environment_limits, get_cpu_count
from kexp.execution.artifacts import ArtifactRequest, run_job
from kexp.execution.job import JobOutcome, build_failure

POLL_INTERVAL_SECONDS = 0.5
_PR_SET_PDEATHSIG = 1
_GC_THRESHOLD = 10_000  # new objects


def run_locally(
    jobs: Sequence[Job],
    files: FileContents,
    artifact_request: ArtifactRequest | None,
    worker_count: int,
) -> Generator[JobOutcome | None]:
    """Yield each outcome as it arrives, and None every POLL_INTERVAL_SECONDS without one."""
    worker_count = min(worker_count, len(jobs))
    pending = deque(jobs)
    workers: list[_Worker] = []

    def submit_jobs(worker: _Worker) -> None:
        # Prefetching a job hides the IPC latency. The final jobs go only to idle workers.
        while pending and len(worker.running) < (2 if len(pending) > 2 * worker_count else 1):
            worker.submit_job(pending.popleft())

    try:
        for _ in range(worker_count):
            workers.append(_Worker(files, artifact_request, worker_count))
            submit_jobs(workers[-1])
        while busy_workers := [worker for worker in workers if worker.running]:
            ready = wait([worker.connection for worker in busy_workers], POLL_INTERVAL_SECONDS)
            for worker in busy_workers:
                # A dead worker's own children may keep its pipe open.
                if worker.connection in ready or not worker.process.is_alive():
                    outcome = worker.collect_outcome(pending)
                    submit_jobs(worker)
                    yield outcome
            if not ready:
                yield None
    finally:
        for worker in workers:
            worker.stop_process()


def _select_context() -> Any:
    """A forked worker inherits the imports and the parsed tables, but also other threads' locks.

    So fork only on Linux, and while no other Python thread exists. The native thread pools of
    OpenBLAS and Arrow have fork handlers of their own.
    """
    stop_thread_pool()
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    return multiprocessing.get_context("fork" if can_fork else "spawn")


class _Worker:
    def __init__(
        self, files: FileContents, artifact_request: ArtifactRequest | None, worker_count: int
    ) -> None:
        self._arguments = (files, artifact_request, worker_count)
        self.running: deque[Job] = deque()
        self._start_process()

    def _start_process(self) -> None:
        context = _select_context()
        self.connection, worker_connection = context.Pipe()
        self.process = context.Process(
            target=_serve_jobs, args=(worker_connection, *self._arguments)
        )
        self.process.start()
        worker_connection.close()

    def submit_job(self, job: Job) -> None:
        self.running.append(job)
        with suppress(OSError):  # `collect_outcome` reports the worker's death
            self.connection.send(job)

    def collect_outcome(self, pending: deque[Job]) -> JobOutcome:
        """Return the oldest job's outcome. If the worker died, requeue its other jobs."""
        job, result = self.running.popleft(), None
        with suppress(EOFError, OSError):
            result = self.connection.recv() if self.connection.poll() else None
        if isinstance(result, BaseException):
            raise result
        if result is not None:
            return result
        self.process.join(POLL_INTERVAL_SECONDS)  # the pipe closes before the exit status is set
        self.stop_process()
        outcome = build_failure(job, _describe_exit(self.process.exitcode))
        pending.extendleft(reversed(self.running))
        self.running.clear()
        if pending:
            self._start_process()
        return outcome

    def stop_process(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


def _describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"The job's worker exited with status {exit_code}."
    hint = " It may have run out of memory: use fewer rows or fewer --jobs."
    cause = f"The job's worker was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})."
    return cause + hint if -exit_code == signal.SIGKILL else cause


def _serve_jobs(
    connection: Connection,
    files: FileContents,
    artifact_request: ArtifactRequest | None,
    worker_count: int,
) -> None:
    _prepare_worker(worker_count)
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def receive_messages() -> None:
        """Without this thread, sending a large job and a large outcome at once would deadlock."""
        with suppress(EOFError, OSError):
            while True:
                messages.put(connection.recv_bytes())

    threading.Thread(target=receive_messages, daemon=True).start()
    while True:
        try:
            connection.send(run_job(pickle.loads(messages.get()), files, artifact_request))
        except Exception as error:
            error.add_note(traceback.format_exc())
            connection.send(error)


def _prepare_worker(worker_count: int) -> None:
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    # Ctrl-C signals the whole process group, and only the parent handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # The kernel kills this process when its parent exits, even inside compiled code.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ[WORKERS_VARIABLE] = str(worker_count * int(os.environ.get(WORKERS_VARIABLE, "1")))
    if (thread_count := max(1, get_cpu_count() // worker_count)) < (os.cpu_count() or 1):
        limit_threads(thread_count)


def limit_threads(thread_count: int) -> None:
    """Limit the loaded libraries directly, and those loaded later through the environment."""
    thread_count = apply_environment_limits(thread_count)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(thread_count)))
    threadpool_limits(thread_count)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)

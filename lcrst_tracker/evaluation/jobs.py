"""Runs one job for each sequence, in this process or in a process pool, with a progress bar."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tqdm import tqdm

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
ProgressCallback = Callable[[float], None]  # takes the fraction of a job done since the last call

_BAR_FORMAT = "{l_bar}{bar}| {n:.1f}/{total} sequences [{elapsed}<{remaining}]"
_MAX_JOB_PROGRESS = 0.999  # frame counts are estimates, and tqdm warns if it passes its total
_PROGRESS_POLL_INTERVAL = 0.2  # seconds

# A shared array can reach a worker only through the pool's initializer, which stores it here.
_worker_state = threading.local()


class JobFailure(NamedTuple):
    cause: str


def run_jobs(
    job: Callable[[ItemT, ProgressCallback], ResultT], items: Sequence[ItemT], worker_count: int
) -> list[ResultT | JobFailure]:
    """Return `job`'s result for each item, in order, or a `JobFailure` if its worker failed.

    With more than one worker and item, `job` and the items must be picklable.
    """
    worker_count = min(worker_count, len(items))
    with tqdm(total=len(items), bar_format=_BAR_FORMAT, disable=None, leave=False) as progress_bar:
        if worker_count > 1:
            return _run_in_pool(job, items, worker_count, progress_bar)
        return _run_serially(job, items, progress_bar)


def _run_serially(job: Callable, items: Sequence, progress_bar: tqdm) -> list:
    def add_progress(job_index: int, fraction: float) -> None:
        progress_bar.update(min(fraction, job_index + _MAX_JOB_PROGRESS - progress_bar.n))

    results = []
    for job_index, item in enumerate(items):
        results.append(job(item, partial(add_progress, job_index)))
        add_progress(job_index, 1.0)
    return results


def _run_in_pool(job: Callable, items: Sequence, worker_count: int, progress_bar: tqdm) -> list:
    context = multiprocessing.get_context("spawn")  # OpenCV's threads do not survive a fork
    job_progress = context.RawArray("d", len(items))
    unrelated_processes = set(multiprocessing.active_children())
    with ProcessPoolExecutor(
        worker_count, context, initializer=_initialize_worker, initargs=(job_progress,)
    ) as pool:
        try:
            futures = [
                pool.submit(job, item, partial(_add_worker_progress, job_index))
                for job_index, item in enumerate(items)
            ]
            while wait(futures, timeout=_PROGRESS_POLL_INTERVAL).not_done:
                total_progress = sum(
                    1.0 if future.done() else min(job_progress[job_index], 1.0)
                    for job_index, future in enumerate(futures)
                )
                progress_bar.update(total_progress - progress_bar.n)
        except BaseException:
            for worker in set(multiprocessing.active_children()) - unrelated_processes:
                worker.terminate()
            raise
    return [_get_job_result(future) for future in futures]


def _get_job_result(future: Future) -> Any:
    error = future.exception()
    if error is None:
        return future.result()
    if isinstance(error, BrokenProcessPool):
        return JobFailure("a worker process died, possibly from lack of memory; reduce --jobs")
    return JobFailure(f"the worker process raised {error!r}")


def _initialize_worker(job_progress: Any) -> None:
    _worker_state.job_progress = job_progress
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process terminates its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


def _add_worker_progress(job_index: int, fraction: float) -> None:
    _worker_state.job_progress[job_index] += fraction

"""Runs independent tasks here, on this machine's cores, or on a Dask cluster.

Wherever it runs, a task gets one core: the libraries beneath it start no threads of their own, so workers do not
crowd each other and the order of a sum, and with it the result, does not depend on their number.
"""

import logging
import os
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from numbers import Integral
from time import perf_counter
from typing import Any, TypeVar

import ibe_opt
from ibe_opt import progress
from ibe_opt.errors import InputError, SolverError, import_extra

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_LONGEST_MESSAGE = 400
_log = logging.getLogger("ibe_opt")
_inside_task = ContextVar("inside_task", default=False)
# Neither Pyomo nor Ipopt's linear solver is safe in threads, and a Dask worker may have several.
_one_task_at_a_time = threading.RLock()
_unpacked: dict[str, Callable[[Any], Any]] = {}


def worker_count(jobs: int | None) -> int:
    """The number of cores that `jobs` asks for; None and -1 mean all that this process, or this task, may use."""
    if jobs is None or jobs == -1:
        return 1 if _inside_task.get() else core_count()
    if not isinstance(jobs, Integral) or jobs < 1:
        raise InputError(f"`jobs` is {jobs!r}. Give a whole number from 1, or -1 for all cores.")
    return int(jobs)


# Starting workers costs about this long.
WORTH_WORKERS_SECONDS = 3.0


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_tasks(
    function: Callable[[Task], Outcome],
    tasks: Sequence[Task],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield `(index, function(tasks[index]))` as each task finishes, in any order.

    `function` reaches each worker once, so it is the place for the data that the tasks share.
    """
    workers = min(worker_count(jobs), len(tasks))
    if scheduler is not None and tasks:
        yield from _run_on_cluster(function, tasks, scheduler)
    elif workers > 1:
        yield from _run_in_processes(function, tasks, workers)
    else:
        for index, task in enumerate(tasks):
            yield index, _on_one_core(function, task)


def run_shared_if_long(
    function: Callable[[Task], Outcome], tasks: Sequence[Task], *, jobs: int | None = None, scheduler: str | None = None
) -> Iterator[tuple[int, Outcome]]:
    """Like `run_tasks`, but in this process for as long as what remains would not repay starting workers."""
    done = 0
    while done < len(tasks) and scheduler is None:
        started = perf_counter()
        yield done, function(tasks[done])
        done += 1
        if worker_count(jobs) > 1 and (perf_counter() - started) * (len(tasks) - done) > WORTH_WORKERS_SECONDS:
            break
    for index, outcome in run_tasks(function, tasks[done:], jobs=jobs, scheduler=scheduler):
        yield done + index, outcome


def _on_one_core(function: Callable[[Task], Outcome], task: Task) -> Outcome:
    token = _inside_task.set(True)
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1), progress.shown_by(None):
            return function(task)
    finally:
        _inside_task.reset(token)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding the BLAS and OpenMP libraries is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _packed(function: Callable[[Task], Outcome]) -> tuple[str, Any]:
    """A name for the function, and its bytes as an array, which joblib shares through one mapped file."""
    import cloudpickle
    import numpy as np

    return uuid.uuid4().hex, np.frombuffer(cloudpickle.dumps(function), dtype=np.uint8)


def _run_packed(packed: tuple[str, Any], index: int, task: Any) -> tuple[int, Any]:
    import cloudpickle

    name, pickled = packed
    with _one_task_at_a_time:
        if name not in _unpacked:
            _unpacked.clear()
            _unpacked[name] = cloudpickle.loads(pickled)
        return index, _on_one_core(_unpacked[name], task)


def _run_in_processes(
    function: Callable[[Task], Outcome], tasks: Sequence[Task], workers: int
) -> Iterator[tuple[int, Outcome]]:
    from joblib import Parallel, delayed, parallel_config
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    packed = _packed(function)
    with parallel_config(
        "loky", inner_max_num_threads=1, initializer=_start_worker, initargs=(os.getpid(), _log_pipe())
    ):
        pool = Parallel(n_jobs=workers, return_as="generator_unordered", batch_size=1)
    with _interrupts_ignored():
        outcomes = pool(delayed(_run_packed)(packed, index, task) for index, task in enumerate(tasks))
    try:
        for outcome in outcomes:  # noqa: UP028 (`yield from` would close it before the filter below is set)
            yield outcome
    except TerminatedWorkerError as error:
        raise SolverError("A worker process was killed, most likely for lack of memory. Lower `jobs`.") from error
    finally:
        with warnings.catch_warnings():
            # joblib counts the tasks that an interruption cancels, and advises on how to submit fewer.
            warnings.simplefilter("ignore", UserWarning)
            outcomes.close()


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal. Workers started in here leave it to their parent."""
    handler = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    if handler is not None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)


@cache
def _log_pipe() -> Any:
    """Where workers send what they log, to be logged here at once. One pipe serves all runs, so workers are reused."""
    from multiprocessing import Pipe

    receiver, sender = Pipe(duplex=False)

    def relay() -> None:
        with suppress(EOFError, OSError):
            while True:
                _log.log(*receiver.recv())

    threading.Thread(target=relay, daemon=True).start()
    return sender


class _ToParent(logging.Handler):
    def __init__(self, pipe: Any) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        # Short writes to a pipe are whole, so workers need no lock that a killed one could keep.
        self._pipe.send((record.levelno, record.getMessage()[:_LONGEST_MESSAGE]))


def _start_worker(parent: int, log_pipe: Any) -> None:
    _log.setLevel(logging.INFO)
    _log.addHandler(_ToParent(log_pipe))
    _log.propagate = False
    _end_with_parent(parent)


def _end_with_parent(parent: int) -> None:
    """Without this, the workers of a killed run linger for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _in_this_version(function: Callable[[Task], Outcome]) -> Callable[[Task], Outcome]:
    """Workers run their own copy of the package. A local function travels as code, so any version makes this check."""
    ours = ibe_opt.__version__

    def checked(task: Task) -> Outcome:
        if (theirs := ibe_opt.__version__) != ours:
            raise InputError(f"A Dask worker has ibe-opt {theirs}, whose results may differ. Install {ours} there.")
        return function(task)

    return checked


def _run_on_cluster(
    function: Callable[[Task], Outcome], tasks: Sequence[Task], scheduler: str
) -> Iterator[tuple[int, Outcome]]:
    distributed = import_extra("distributed", "dask")
    import dask

    patience = min(10, dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))
    try:
        client = distributed.Client(scheduler, timeout=patience, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). Check the address, or start one."
        ) from error
    with client:
        if not client.nthreads():
            _log.warning("The scheduler at %s has no workers yet; waiting for one.", scheduler)
        with warnings.catch_warnings():
            # Scattered data, which Dask recommends for large objects, is lost with the worker that holds it.
            warnings.filterwarnings("ignore", "Sending large graph")
            packed = client.submit(tuple, _packed(_in_this_version(function)), pure=False)
        futures = [client.submit(_run_packed, packed, index, task, pure=False) for index, task in enumerate(tasks)]
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker as error:
                raise SolverError(f"A task killed every worker that tried it: {error}") from error
            except (distributed.CancelledError, OSError) as error:
                if client.status == "running" and isinstance(error, OSError):
                    raise
                raise SolverError(f"The Dask scheduler at {scheduler!r} was lost. Start it and run again.") from error
            future.release()

"""Threads over compiled kernels, and seeds that do not depend on them.

Calls to `thread_map` nest. All of them draw on one allowance of threads, so a lone heavy fit spreads over the cores
that a sweep has left idle, and a busy sweep keeps each of its fits on one core.
"""

import hashlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral

from threadpoolctl import ThreadpoolController

from choicelab.forking import require_working_thread_pools
from choicelab.messages import InputError

CORES = os.process_cpu_count() or 1
_spare_threads = ContextVar("spare_threads", default=threading.Semaphore(CORES - 1))  # noqa: B039 (shared on purpose)
_interrupted = ContextVar[threading.Event | None]("interrupted", default=None)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(max(CORES, 64), thread_name_prefix="choicelab")


class _SerialLibraries:
    """Keeps BLAS on one thread while any work of ours runs.

    Its own threads would compete with ours, and make sums depend on how many there are. The setting is global, so the
    first to enter sets it and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._modules = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                if self._modules != len(sys.modules):  # finding the libraries takes milliseconds
                    self._modules, self._libraries = len(sys.modules), ThreadpoolController().select(user_api="blas")
                self._limiter = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limiter.restore_original_limits()


_serial_libraries = _SerialLibraries()


@contextmanager
def using_jobs(jobs: int | None) -> Iterator[None]:
    """Let the work inside use `jobs` threads in all. `None` keeps the present allowance, at first every core."""
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs is {jobs!r}. Give 1 or more, or leave it out to use every core.")
    require_working_thread_pools()
    token = _spare_threads.set(_spare_threads.get() if jobs is None else threading.Semaphore(jobs - 1))
    try:
        with _serial_libraries:
            yield
    finally:
        _spare_threads.reset(token)


def run_on_one_thread[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    with using_jobs(1):
        return function(item)


def thread_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on the calling thread and on any that are spare.

    Ctrl-C reaches only the main thread. The others give up when they next take an item, in any map nested in this one.
    """
    return _Map(function, items).run()


class _Map[Item, Result]:
    """A class and not closures, which would refer to one another and keep their arrays until a collection."""

    def __init__(self, function: Callable[[Item], Result], items: Iterable[Item]) -> None:
        self._function, self._waiting = function, deque(enumerate(items))
        self._spare, self._interrupted = _spare_threads.get(), _interrupted.get() or threading.Event()
        self._results: dict[int, Result] = {}
        self._helpers: deque[Future[None]] = deque()

    def run(self) -> list[Result]:
        self._work()
        if self._helpers:
            self._spare.release()  # a waiting thread lends its core to those that it waits for
            try:
                while self._helpers:
                    self._helpers.popleft().result()
            except KeyboardInterrupt:
                self._interrupted.set()
                raise
            finally:
                self._spare.acquire()
        return [self._results[position] for position in range(len(self._results))]

    def _work(self) -> None:
        while True:
            try:
                position, item = self._waiting.popleft()
            except IndexError:
                return
            if self._interrupted.is_set():
                raise KeyboardInterrupt
            if self._waiting and self._spare.acquire(blocking=False):
                self._helpers.append(_pool(os.getpid()).submit(copy_context().run, self._assist))
            try:
                self._results[position] = self._function(item)
            except BaseException as error:
                self._waiting.clear()
                if isinstance(error, KeyboardInterrupt):
                    self._interrupted.set()
                raise

    def _assist(self) -> None:
        _interrupted.set(self._interrupted)
        try:
            self._work()
        finally:
            self._spare.release()


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """How many threads a library may use: this one, and all that are spare."""
    spare, count = _spare_threads.get(), 0
    while spare.acquire(blocking=False):
        count += 1
    try:
        yield count + 1
    finally:
        for _ in range(count):
            spare.release()


def derive_seed(*identity: object) -> int:
    """A 31-bit seed from what a task is, never from when or where it runs."""
    return int.from_bytes(hashlib.blake2b("/".join(map(str, identity)).encode(), digest_size=4).digest()) >> 1

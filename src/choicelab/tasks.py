"""Independent tasks, on this machine's threads or on a Dask cluster, with the same results either way."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from choicelab.parallel import CORES, run_on_one_thread, thread_map, using_jobs
lazy from choicelab.cluster import connect_to_cluster

# Called with the number of tasks that are done and their total.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Workers:
    """`jobs` threads here, or the cluster of `scheduler`, which is an address or a Dask client."""

    jobs: int | None = None
    scheduler: Any = None

    def run[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task], receive: Callable[[Task, Result], None]
    ) -> None:
        """Hand each `function(task)` to `receive`, one at a time and in any order."""
        if self.scheduler is not None:
            with connect_to_cluster(self.scheduler, function) as cluster:
                cluster.run_tasks(tasks, receive)
            return
        lock = threading.Lock()

        def run_task(task: Task) -> None:
            result = function(task)
            with lock:
                receive(task, result)

        with using_jobs(self.jobs):
            thread_map(run_task, tasks)

    def stream[Task, Result](self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Yield the results in order, with only a few tasks in memory at once."""
        if self.scheduler is not None:
            with connect_to_cluster(self.scheduler, function) as cluster:
                futures = _prefetch_items(map(cluster.submit_task, tasks), 2 * cluster.thread_count)
                yield from map(cluster.wait_for_result, futures)
            return
        # The allowance is not held while results are yielded, because another thread may ask for the next.
        with using_jobs(self.jobs):
            thread_count = self.jobs or CORES
        pool = ThreadPoolExecutor(thread_count)
        try:
            submitted = (pool.submit(copy_context().run, run_on_one_thread, function, task) for task in tasks)
            for future in _prefetch_items(submitted, thread_count):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # an error or Ctrl-C must not wait for the running chunks


def _prefetch_items[Item](items: Iterable[Item], count: int) -> Iterator[Item]:
    """Yield `items`, each once `count` more have been produced."""
    queue: deque[Item] = deque()
    for item in items:
        queue.append(item)
        if len(queue) > count:
            yield queue.popleft()
    while queue:
        yield queue.popleft()

"""Tasks on a Dask cluster."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from choicelab.messages import InputError, needs_extra, say
from choicelab.parallel import run_on_one_thread

CONNECTION_TIMEOUT_SECONDS = 10.0
_POLL_SECONDS = 0.1
_MAX_PENDING_TASKS = 1000


@dataclass(frozen=True)
class Cluster[Task, Result]:
    """A Dask `client`, and the `function_future` that holds the function to apply to each task."""

    client: Any
    function_future: Any

    @property
    def thread_count(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def submit_task(self, task: Task) -> Any:
        """Return the future of the function's result for `task`."""
        from distributed.protocol.pickle import dumps

        self._require_connection()
        # The task is pickled, because Dask would look inside a tuple or a dataclass for tasks of its own.
        return self.client.submit(_run_pickled_task, self.function_future, dumps(task), pure=False)

    def wait_for_result(self, future: Any) -> Result:
        """Return the result of `future`. Unlike Dask's own wait, this notices a lost scheduler at once."""
        delay = 0.001
        while not future.done():
            self._require_connection()
            time.sleep(delay)
            delay = min(2 * delay, _POLL_SECONDS)
        self._require_connection()
        return future.result()

    def run_tasks(self, tasks: Iterable[Task], receive: Callable[[Task, Result], None]) -> None:
        """Call `receive` with each task and its result, in the order of completion."""
        unsubmitted = iter(tasks)
        pending: dict[Any, Task] = {}
        completed: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                for task in islice(unsubmitted, _MAX_PENDING_TASKS - len(pending)):
                    future = self.submit_task(task)
                    pending[future] = task
                    future.add_done_callback(completed.put)
                if not pending:
                    return
                try:
                    future = completed.get(timeout=_POLL_SECONDS)
                except Empty:
                    self._require_connection()
                    continue
                receive(pending.pop(future), self.wait_for_result(future))
        finally:
            if self.client.status == "running":
                self.client.cancel(list(pending))  # the callbacks hold each future, and would keep the cluster busy

    def _require_connection(self) -> None:
        if self.client.status != "running" or self.function_future.cancelled():
            raise ConnectionError


def _run_pickled_task[Task, Result](function: Callable[[Task], Result], task: bytes) -> Result:
    return run_on_one_thread(function, pickle.loads(task))


@contextmanager
def connect_to_cluster[Task, Result](
    scheduler: Any, function: Callable[[Task], Result]
) -> Iterator[Cluster[Task, Result]]:
    """Connect to `scheduler`, an address or a client, and send `function` with its data to each worker once.

    Raise `InputError` if the scheduler does not answer, or is lost inside the block.
    """
    try:
        from distributed import Client
        from distributed.protocol.pickle import dumps  # also takes closures, and a script's own models
    except ImportError:
        raise needs_extra("a scheduler", "dask") from None
    client = scheduler
    if not isinstance(scheduler, Client):
        try:
            client = Client(scheduler, timeout=CONNECTION_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            hint = 'Check the address, or start one with "dask scheduler".'
            raise InputError(f"no Dask scheduler answers at {scheduler} ({error}). {hint}") from None
    if client.status != "running":
        raise InputError(f"the Dask client is {client.status}. Give a client that is connected to a scheduler.")
    address = client.scheduler.address
    try:
        if not client.nthreads():
            say(f'The scheduler has no workers yet. Start some with "dask worker {address}".')
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # A task, unlike scattered data, is kept by the scheduler, and so outlives any worker.
            yield Cluster(client, client.submit(pickle.loads, dumps(function), pure=False))
    except (OSError, CancelledError) as error:
        if client.status == "running" and not isinstance(error, ConnectionError | CancelledError):
            raise
        hint = "Start it again and repeat the command. A sweep with an output directory resumes where it stopped."
        raise InputError(f"the connection to the Dask scheduler at {address} was lost. {hint}") from None
    finally:
        if client is not scheduler:
            _close_client(client)


def _close_client(client: Any) -> None:
    """Close a client without the traceback that Dask logs if it was trying to reconnect."""
    dask_logger = logging.getLogger("distributed.client")

    def is_logged(record: logging.LogRecord) -> bool:
        return record.exc_info is None

    dask_logger.addFilter(is_logged)
    try:
        client.close()
    finally:
        dask_logger.removeFilter(is_logged)

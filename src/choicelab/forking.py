"""A forked process inherits thread pools without their threads, and would wait on them forever."""

import os
import sys
import threading
from functools import cache

from choicelab.messages import InputError

_PROBE_TIMEOUT_SECONDS = 2.0
_IMPORTING_PROCESS_ID = os.getpid()


def require_working_thread_pools() -> None:
    """Raise `InputError` in a process that was forked after Polars had started its threads."""
    process_id = os.getpid()
    if process_id != _IMPORTING_PROCESS_ID and not _does_polars_respond(process_id):
        raise build_fork_error("Polars")


def build_fork_error(library: str) -> InputError:
    return InputError(
        f"this process was forked after {library} had started its threads, which do not survive a fork. Use threads, "
        'or start processes with multiprocessing.get_context("spawn").'
    )


@cache
def _does_polars_respond(process_id: int) -> bool:
    """Run a small query in a thread that can be abandoned. `process_id` keys the cache."""
    polars = sys.modules.get("polars")
    if polars is None:
        return True
    probe = threading.Thread(target=lambda: polars.scan_csv(b"a\n1\n").select(polars.len()).collect(), daemon=True)
    probe.start()
    probe.join(_PROBE_TIMEOUT_SECONDS)
    return not probe.is_alive()

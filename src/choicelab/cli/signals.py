"""Ctrl-C and SIGTERM end a command at once, with a message and no partial file."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from choicelab.output import abort_writes

_SHOW_CURSOR = "\x1b[?25h\n"  # a progress bar hides it
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Exit with 128 plus the signal's number if one arrives inside the block.

    Python runs a handler only once the main thread returns from compiled code, which can take minutes. A thread that
    waits on the wake-up descriptor learns of the signal at once.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [number for number in _SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    watcher = threading.Thread(target=_wait_for_signal, args=(reader, numbers), daemon=True)
    watcher.start()
    previous_descriptor = signal.set_wakeup_fd(writer.fileno())
    previous_handlers = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous_descriptor)
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        writer.close()
        watcher.join()  # a signal that has arrived decides the exit code, whatever error it caused in the block
        reader.close()


def _wait_for_signal(reader: socket.socket, numbers: list[signal.Signals]) -> None:
    while received := reader.recv(1):
        if received[0] not in numbers:
            continue
        abort_writes()
        cause = "Ctrl-C" if received[0] == signal.SIGINT else signal.Signals(received[0]).name
        prefix = _SHOW_CURSOR if sys.stderr.isatty() else ""
        with suppress(OSError):
            os.write(2, f"{prefix}Interrupted by {cause}. No file was left half written.\n".encode())
        os._exit(128 + received[0])

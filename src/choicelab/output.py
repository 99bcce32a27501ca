"""Writing files so that none is left half written, and none of the user's is replaced."""

import errno
import os
import re
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from choicelab.messages import InputError

type PathLike = str | os.PathLike[str]

JOURNAL = "progress.jsonl"  # marks the directory of a sweep, whose results nothing else may overwrite
REPORT = "report.html"

_REPORT_TABLES = re.compile(rb'<meta name="choicelab-tables" content="([^"]*)">')
_temporary_paths: set[Path] = set()
_temporary_paths_lock = threading.RLock()


def expand_path(path: PathLike) -> Path:
    """Return `path` with a leading `~` expanded, as every reader and writer must interpret it."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, and takes its permissions, if the block raises nothing."""
    target = expand_path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{os.fspath(path)} is not a file. Give the name of a file to write.")
    temporary = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    with explain_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _temporary_paths_lock:
                _temporary_paths.add(temporary)
                temporary.touch(0o600 if target.exists() else 0o666)
            yield temporary
            if target.exists():
                _copy_permissions(target, temporary)
            with _temporary_paths_lock:
                temporary.replace(target)
        finally:
            with _temporary_paths_lock:
                _temporary_paths.discard(temporary)
                temporary.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    status = source.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only a privileged user may give a file away
                os.chown(destination, owner, group)
    destination.chmod(stat.S_IMODE(status.st_mode))


def abort_writes() -> None:
    """Delete every temporary file, and block all later writes. For a process that is about to exit on a signal."""
    _temporary_paths_lock.acquire()
    for temporary in _temporary_paths:
        temporary.unlink(missing_ok=True)


@contextmanager
def explain_write_errors(path: PathLike) -> Iterator[None]:
    """Turn an `OSError` inside the block into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error).partition("\n")[0]
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT) or os.strerror(errno.ENOSPC) in reason
        problem = "the disk is full. Free some space, or" if is_full else f"{reason}. Correct that, or"
        raise InputError(f"{os.fspath(path)} cannot be written: {problem} choose another path.") from None


def require_not_input(output_path: PathLike | None, *inputs: object) -> None:
    """Raise `InputError` if `output_path` is the same file as one of the `inputs` that are paths."""
    if output_path is None or not expand_path(output_path).exists():
        return
    for source in inputs:
        if not isinstance(source, str | os.PathLike) or not expand_path(source).exists():
            continue
        if expand_path(source).samefile(expand_path(output_path)):
            raise InputError(f"{Path(source).name} is the input, and would be lost. Write to another file.")


def require_replaceable(path: PathLike, description: str, is_same_kind: Callable[[Path], bool]) -> None:
    """Raise `InputError` if `path` is a non-empty file that `is_same_kind` rejects. `description` names the kind."""
    target = expand_path(path)
    if target.is_file() and target.stat().st_size and not is_same_kind(target):
        raise InputError(
            f"{os.fspath(path)} exists and is not {description}, so it would be lost. "
            "Write to another path, or delete it first."
        )


def list_report_tables(report_path: Path) -> list[str] | None:
    """Return the names of the CSV files that a report was written with, or None if it is not a choicelab report."""
    try:
        with report_path.open("rb") as file:
            match = _REPORT_TABLES.search(file.read(4096))
    except OSError:
        return None
    if match is None:
        return None
    return [name for name in match[1].decode(errors="replace").split() if re.fullmatch(r"[\w.-]+\.csv", name)]


def check_report_directory(directory: PathLike | None, *inputs: object, is_sweep: bool = False) -> None:
    """Raise `InputError` if a report cannot be written to `directory`, or would replace a file that it must not."""
    if directory is None:
        return
    path = expand_path(directory).resolve()
    if (path / JOURNAL).exists() and not is_sweep:
        raise InputError(f"{os.fspath(directory)} holds the results of a sweep. Give another folder, or delete it.")
    nearest = next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{os.fspath(directory)} is not a folder that can be written to. Choose another path.")
    report_path = Path(directory) / REPORT
    require_replaceable(report_path, "a choicelab report", lambda file: list_report_tables(file) is not None)
    for name in list_report_tables(path / REPORT) or ():
        require_not_input(path / name, *inputs)

"""Runs each side of a case in a process of its own, which gives it its own peak memory and, if need be, Python."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path

ROOT = Path(__file__).parent.parent
_UNWANTED = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")  # settings that would slow either side
_SLOW = {"peer": 10, "ours": 25}  # seconds beyond which the first call is the one that counts
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
MODULES = ("estimation", "network", "kinds", "simulation", "commands", "processor")

# A side prepares its data and returns the function to time. That returns a figure showing that the job was done.
Side = Callable[[], Callable[[], float | None]]


@dataclass(frozen=True)
class Case:
    """`package` is the peer's distribution. If `.venv-<package>` exists, the peer runs there."""

    name: str
    job: str
    ours: Side
    peer: Side | None = None
    package: str = ""
    label: str = ""
    one_core: bool = False
    avx2: bool = False  # both sides do without AVX-512


CASES: dict[str, Case] = {}


def add(*arguments, **options) -> None:
    case = Case(*arguments, **options)
    CASES[case.name] = case


def load() -> dict[str, Case]:
    for module in MODULES:
        import_module(f"benchmarks.cases.{module}")
    return CASES


def measure(case: Case, side: str) -> dict:
    """The result of one side, or its `error`."""
    own = ROOT / f".venv-{case.package}" / "bin" / "python"
    python = str(own) if side == "peer" and own.exists() else sys.executable
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_UNWANTED)}
    if case.one_core:
        environment |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    if case.avx2:
        environment |= _AVX2
    command = [python, "-W", "ignore", "-c", f"from benchmarks.harness import work; work({case.name!r}, {side!r})"]
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    if run.returncode:
        return {"error": (run.stderr.strip().splitlines() or [f"exit {run.returncode}"])[-1]}
    return json.loads(run.stdout.splitlines()[-1])


def work(name: str, side: str) -> None:
    """The median time of the calls that fit in about a second, after one that warms up."""
    case = load()[name]
    job = getattr(case, side)()
    times: list[float] = []
    started, check = time.perf_counter(), job()
    if (first := time.perf_counter() - started) > _SLOW[side]:
        times.append(first)
    while not times or (sum(times) < 1 and len(times) < 1000):
        started = time.perf_counter()
        check = job()
        times.append(time.perf_counter() - started)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    result = {"seconds": statistics.median(times), "megabytes": peak / (2**20 if sys.platform == "darwin" else 2**10)}
    version = metadata.version(case.package) if side == "peer" else ""
    print("\n" + json.dumps(result | {"check": None if check is None else float(check), "version": version}))

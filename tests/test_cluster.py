"""A real scheduler and two worker processes on loopback, started as docs/cluster.md says."""

import logging
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
from store.kinds import UTILITY, choices, fitted, population

import choicelab as cl
from choicelab import cluster, tasks

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")

PAGE = (Path(__file__).parents[1] / "docs" / "cluster.md").read_text().splitlines()
MODELS = {"logit": cl.Logit(UTILITY), "ridge": cl.Ridge(penalty=1)}
RUNS = {
    "compare": lambda **options: [
        (row["name"], row["cross_entropy"], row["gap_low"])
        for row in cl.compare(choices(), MODELS, **options).to_dict()["models"]
    ],
    "stress": lambda **options: cl.stress(choices(), MODELS, variables=[1, 3], repeats=8, **options).to_dict(),
    "replicate": lambda **options: cl.replicate(
        rows=200, total_variables=6, variables=[2, 6], shares=[0.7], repeats=2, **options
    ).to_dict(),
    "simulate": lambda **options: cl.simulate(fitted("logit"), population(), "trip", chunk=30, **options).rows(),
}


def commands(program, port):
    return [shlex.split(line.replace("8786", str(port))) for line in PAGE if line.startswith(f"{program} ")]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stop(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def start_cluster(directory):
    """Yield a client of a new cluster, and its scheduler's process."""
    port = free_port()
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(directory)}
    with ExitStack() as stack, (directory / "log").open("w") as log:
        processes = []
        for words in commands("dask", port):
            words = [sys.executable, "-m", *words]
            processes.append(subprocess.Popen(words, stdout=log, stderr=log, env=environment, start_new_session=True))
            stack.callback(stop, processes[-1])
        client = stack.enter_context(distributed.Client(f"tcp://127.0.0.1:{port}", timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client, processes[0]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as (client, _):
        yield client


@pytest.mark.parametrize("name", RUNS)
def test_a_cluster_gives_the_local_results(client, name):
    expected = RUNS[name]()
    assert RUNS[name](scheduler=client.scheduler.address) == expected
    assert RUNS[name](scheduler=client) == expected
    assert client.status == "running"


def test_the_command_in_the_docs(client, cli):
    ((_, *words),) = commands("choicelab", client.scheduler.address.rpartition(":")[2])
    assert cli(*words, "--json").json == cli(*words[:-2], "--json").json


def test_the_data_travel_to_each_worker_once(client, tmp_path):
    class Parcel:
        def __init__(self):
            self.log = tmp_path / "arrivals"

        def __setstate__(self, state):
            vars(self).update(state)
            with self.log.open("a") as file:
                print(os.getpid(), file=file)

    def where(parcel, task):
        time.sleep(0.02)
        return os.getpid()

    workers = set()
    tasks.Workers(scheduler=client).run(partial(where, Parcel()), range(60), lambda _, worker: workers.add(worker))
    assert len(workers) == 2
    arrivals = [int(line) for line in (tmp_path / "arrivals").read_text().split()]
    assert [arrivals.count(worker) for worker in workers] == [1, 1]


@pytest.mark.parametrize("name", ["stress", "simulate"])
def test_a_killed_worker_changes_nothing(client, name):
    client.wait_for_workers(2, timeout=120)
    victims = list(client.run(os.getpid).values())[:1]

    def kill(done, total):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    assert RUNS[name](scheduler=client, progress=kill) == RUNS[name]()
    assert not victims


@pytest.mark.parametrize(("name", "signal_number"), [("stress", signal.SIGKILL), ("simulate", signal.SIGTERM)])
def test_lost_scheduler_is_explained(name, signal_number, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    with start_cluster(tmp_path) as (client, scheduler_process):
        address = client.scheduler.address
        client.close()

        def stop_scheduler(*_):
            scheduler_process.send_signal(signal_number)
            scheduler_process.wait()

        with pytest.raises(cl.InputError, match=f"the connection to the Dask scheduler at {address} was lost"):
            RUNS[name](scheduler=address, progress=stop_scheduler)
    assert "Traceback" not in caplog.text


def test_a_dead_address_is_explained(cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECTION_TIMEOUT_SECONDS", 0.2)
    run = cli("compare", "example:travelmode", "--models", "logit", "--scheduler", f"tcp://127.0.0.1:{free_port()}")
    assert run.code == 2
    assert "no Dask scheduler answers" in run.err


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(cl.InputError, match=r"pip install.*\[dask\]"):
        RUNS["compare"](scheduler=f"tcp://127.0.0.1:{free_port()}")


def test_an_interrupted_run_leaves_no_tasks_on_the_cluster(client):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tasks.Workers(scheduler=client).run(time.sleep, [0.2] * 300, interrupt)
    for _ in range(50):
        if (left := client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))) < 10:
            break
        time.sleep(0.1)
    assert left < 10

import os
import subprocess
import sys
import threading
import time

import pytest

from choicelab.messages import say, suppress_notes
from choicelab.parallel import thread_map, using_jobs
from choicelab.tasks import Workers


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_nested_maps_keep_their_order_and_their_allowance(jobs):
    running, counts, lock = set(), [], threading.Lock()

    def leaf(item):
        with lock:
            running.add(item)
            counts.append(len(running))
        time.sleep(0.002)
        with lock:
            running.remove(item)
        return item

    with using_jobs(jobs):
        found = thread_map(lambda outer: thread_map(leaf, range(10 * outer, 10 * outer + 10)), range(3))
    assert found == [list(range(start, start + 10)) for start in (0, 10, 20)]
    assert min(jobs, 2) <= max(counts) <= jobs


@pytest.mark.parametrize("failing", [0, 1, 30])
def test_an_error_in_any_thread_reaches_the_caller(failing):
    with using_jobs(3), pytest.raises(ZeroDivisionError):
        thread_map(lambda item: 1 / (item - failing), range(40))


def test_ctrl_c_stops_the_maps_that_other_threads_are_in():
    started, interrupted, finished, done = threading.Event(), threading.Event(), threading.Event(), []

    def step(item):
        started.set()
        interrupted.wait(30)
        done.append(item)

    def task(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(30)
            raise KeyboardInterrupt
        try:
            thread_map(step, range(100))
        finally:
            finished.set()

    with using_jobs(2), pytest.raises(KeyboardInterrupt):
        thread_map(task, range(2))
    interrupted.set()
    assert finished.wait(30)
    assert done == [0]
    assert thread_map(abs, [-1, -2]) == [1, 2]


def test_suppressed_notes_stay_within_their_thread_and_its_tasks(caplog):
    has_entered = threading.Event()
    may_leave = threading.Event()

    def run_quietly():
        with suppress_notes():
            list(Workers(2).stream(say, ["from a stream"] * 3))
            thread_map(say, ["from a map"] * 3)
            has_entered.set()
            may_leave.wait(30)

    thread = threading.Thread(target=run_quietly)
    thread.start()
    assert has_entered.wait(30)
    say("during")
    may_leave.set()
    thread.join()
    say("after")
    assert caplog.messages == ["during", "after"]


FORK_SCRIPT = """
import multiprocessing, sys
import choicelab as cl

def fit_model():
    try:
        study = cl.Study.read("example:travelmode")
        print(study.models["logit"].fit(study.choices()).converged, flush=True)
    except cl.InputError as error:
        print(error, flush=True)

if sys.argv[1] == "used":
    fit_model()
child = multiprocessing.get_context("fork").Process(target=fit_model)
child.start()
child.join(120)
child.kill()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("parent_state", "expected"), [("fresh", "True"), ("used", 'get_context("spawn")')])
def test_forked_child_finishes_or_explains(parent_state, expected):
    result = subprocess.run(
        [sys.executable, "-c", FORK_SCRIPT, parent_state], capture_output=True, text=True, check=True
    )
    assert expected in result.stdout.splitlines()[-1]

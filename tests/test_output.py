"""No output replaces an input or a file of another kind, and none is left half written."""

import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from store.kinds import fitted, population

import choicelab as cl
from choicelab.study import EXAMPLES

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, permissions and signals")

COMMAND = str(Path(sys.executable).with_name("choicelab"))
TARGETS = ("--shares", "car=0.3,bus=0.3")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    fitted("logit").save("model.choicelab")
    population().write_csv("people.csv")


def read_files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "spelling", ["~/people.csv", "./sub/../people.csv", "symlink.csv", "hardlink.csv", "here/people.csv"]
)
def test_output_never_replaces_the_input(spelling):
    Path("sub").mkdir()
    Path("symlink.csv").symlink_to("people.csv")
    Path("hardlink.csv").hardlink_to("people.csv")
    Path("here").symlink_to(".")
    before = Path("people.csv").read_bytes()
    for source, destination in ((spelling, "people.csv"), ("people.csv", spelling)):
        with pytest.raises(cl.InputError, match="is the input"):
            cl.simulate(fitted("logit"), source, "trip", destination)
    assert Path("people.csv").read_bytes() == before


def test_tilde_is_the_home_directory_for_every_output():
    fitted("logit").save("~/other.choicelab")
    cl.predict(cl.load("~/other.choicelab"), "~/people.csv", "~/p.csv").write("~/report")
    assert {"other.choicelab", "p.csv", "report/report.html"} <= read_files().keys()
    assert not Path("~").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["calibrate", "model.choicelab", "people.csv", *TARGETS, "--save", "model.choicelab"], "is the input"),
        (["calibrate", "model.choicelab", "people.csv", *TARGETS, "--save", "travelmode.csv"], "not a saved model"),
        (["fit", "travelmode.toml", "--save", "travelmode.toml"], "is the input"),
        (["fit", "travelmode.toml", "--save", "travelmode.csv"], "is the input"),
        (["fit", "travelmode.toml", "--save", "people.csv"], "not a saved model"),
        (["fit", "travelmode.toml", "--save", "workbook.xlsx"], "not a saved model"),
        (["fit", "travelmode.toml", "--out", "mine"], "not a choicelab report"),
        (["compare", "travelmode.toml", "--models", "logit", "--out", "mine"], "not a choicelab report"),
        (["stress", "travelmode.toml", "--models", "logit", "--out", "mine"], "not a choicelab report"),
        (["predict", "model.choicelab", "people.csv", "--out", "travelmode.csv"], "not a table of probabilities"),
        (["predict", "model.choicelab", "people.csv", "--out", "persons.csv"], "not a table of probabilities"),
        (["predict", "model.choicelab", "people.csv", "--out", "zones.parquet"], "not a table of probabilities"),
        (["predict", "model.choicelab", "people.csv", "--out", "notes.parquet"], "not a table of probabilities"),
        (["simulate", "model.choicelab", "people.csv", "--agent", "trip", "--out", "survey.csv"], "not a table of"),
    ],
)
def test_file_of_another_kind_is_kept(arguments, message, cli):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    Path("mine").mkdir()
    Path("mine/report.html").write_text("my own report")
    Path("persons.csv").write_text("p_id,p_age\n1,34\n")
    Path("notes.parquet").write_text("not a table")
    pl.DataFrame({"zone": [1, 2]}).write_parquet("zones.parquet")
    pl.DataFrame({"zone": [1, 2]}).write_excel("workbook.xlsx")
    population().with_columns(choice=1).write_csv("survey.csv")
    before = read_files()
    run = cli(*arguments)
    assert (run.code, message in run.err) == (2, True), run.err
    assert read_files() == before


def test_results_replace_each_other():
    cl.simulate(fitted("logit"), "people.csv", "trip", "result.csv")
    cl.predict(fitted("logit"), "people.csv", "result.csv")
    assert pl.read_csv("result.csv").columns == [f"p_{name}" for name in fitted("logit").alternatives]
    cl.simulate(fitted("logit"), "people.csv", "trip", "result.csv")
    assert pl.read_csv("result.csv").columns == ["trip", "choice"]


def test_lazy_frame_keeps_the_file_that_it_scans():
    with pytest.raises(cl.InputError, match="would be lost"):
        cl.predict(fitted("logit"), pl.scan_csv("people.csv"), "people.csv")


def test_rewritten_files_keep_their_permissions():
    def write_files():
        fitted("logit").save("model.choicelab")
        fitted("logit").write("report")
        cl.predict(fitted("logit"), "people.csv", "p.parquet")
        cl.simulate(fitted("logit"), "people.csv", "trip", "drawn.csv")

    write_files()
    modes = {"model.choicelab": 0o666, "report/report.html": 0o600, "report/parameters.csv": 0o664}
    modes |= {"p.parquet": 0o640, "drawn.csv": 0o444}
    for name, mode in modes.items():
        Path(name).chmod(mode)
    write_files()
    assert {name: stat.S_IMODE(Path(name).stat().st_mode) for name in modes} == modes


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "model.choicelab", "people.csv", "--out", "p.csv"],
        ["predict", "model.choicelab", "people.csv", "--out", "p.parquet"],
        ["fit", "example:travelmode", "--save", "model.choicelab"],
        ["fit", "example:travelmode", "--out", "report"],
    ],
)
def test_full_disk_gives_a_message_and_changes_no_file(arguments, cli):
    assert cli(*arguments).code == 0
    before = read_files()
    result = subprocess.run(
        [COMMAND, *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "cannot be written" in result.stderr
    assert "Traceback" not in result.stderr
    assert read_files() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_full_standard_output_gives_a_message(options):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [COMMAND, "fit", "example:travelmode", *options], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 2
    assert result.stderr.endswith("The standard output cannot be written: No space left on device.\n")


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("output_name", ["p.csv", "p.parquet"])
def test_signal_leaves_no_partial_file(output_name, signal_number):
    pl.concat([population()] * 100).write_parquet("many.parquet")
    before = read_files()
    arguments = [COMMAND, "predict", "model.choicelab", "many.parquet", "--chunk", "1", "--out", output_name]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=restore_interrupt) as process:
        wait_until(lambda: any(Path().glob(".*.part")))
        process.send_signal(signal_number)
        errors = process.stderr.read()
    assert process.returncode == 128 + signal_number
    assert "Interrupted by" in errors
    assert "Traceback" not in errors
    assert read_files() == before


def test_signal_ends_a_command_inside_compiled_code():
    """The network's one call to compiled code would run for hours, and Python's own handler only after it."""
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    with Path("swissmetro.toml").open("a") as study:
        study.write("[models.network]\nearly_stopping = false\nmembers = 1\nepochs = 1000000\n")
    script = (
        "from pathlib import Path; import choicelab as cl; from choicelab.cli.app import main;"
        "cl.Network(epochs=1, members=1).fit(cl.Study.read('swissmetro.toml').choices()); Path('ready').touch(); main()"
    )
    arguments = [sys.executable, "-c", script, "fit", "swissmetro.toml", "--model", "network"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, preexec_fn=restore_interrupt) as process:
        try:
            wait_until(Path("ready").exists)
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


def restore_interrupt():
    """A process that was started in the background ignores Ctrl-C, and so do its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

"""The wheel holds all that the package needs, and nothing else."""

import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    builders = pytest.importorskip("hatchling.builders.wheel")
    (path,) = builders.WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]
    )
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_holds_the_code_the_type_marker_the_templates_and_the_examples_and_no_more(wheel):
    source = ROOT / "src"
    patterns = ["**/*.py", "__init__.pyi", "py.typed", "examples/README.md"]
    patterns += [f"report/templates/*.{suffix}" for suffix in ("html", "css", "js")]
    patterns += [f"examples/*.{suffix}" for suffix in ("toml", "csv", "dat")]
    found = [list(source.glob(f"choicelab/{pattern}")) for pattern in patterns]
    assert all(found)
    expected = {path.relative_to(source).as_posix() for paths in found for path in paths}
    assert {name for name in wheel if ".dist-info/" not in name} == expected


def test_the_wheel_holds_the_licence_and_credits_each_data_set(wheel):
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in wheel)
    credits = wheel["choicelab/examples/README.md"].decode()
    tables = [Path(name).name for name in wheel if name.endswith((".csv", ".dat"))]
    assert [name for name in tables if f"`{name}`" not in credits] == []

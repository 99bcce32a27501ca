"""Every command and snippet in the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from choicelab.study import EXAMPLES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_line(line, cli):
    """Lines that set the project up, or that run for minutes, are in `console` blocks and are tested elsewhere."""
    program, *words = shlex.split(line, comments=True)
    assert program == "choicelab", line
    words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
    run = cli(*words)
    assert run.code == 0, f"{line}\n{run.err}"
    if target:
        Path(target).write_text(run.out, encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "cluster.md"], ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(page, cli, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8")):
        assert language in ("sh", "python", "toml", "text", "console", "math")
        if language == "python":
            exec(block, namespace)
        elif language == "toml":
            tomllib.loads(block)
            if name := re.match(r"# (\S+\.toml)\n", block):
                Path(name[1]).write_text(block, encoding="utf-8")
        elif language == "sh":
            for line in block.replace("\\\n", " ").splitlines():
                if line.strip() and not line.startswith("#"):
                    run_line(line, cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], anchor


def test_the_readme_lists_every_page_and_the_api_page_every_name():
    import choicelab as cl

    readme, api = (path.read_text(encoding="utf-8") for path in (PAGES[0], ROOT / "docs" / "api.md"))
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in dir(cl) if not re.search(rf"`(cl\.)?{name}\b", api) or not getattr(cl, name)] == []

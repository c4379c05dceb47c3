"""Every example in the README and the docs runs, and every link leads somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib
import pytest
from threadpoolctl import threadpool_limits

import apportion as ap
from apportion.cli.app import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def _one_blas_thread():
    """On busy cores, BLAS threads wait for each other, and a small fit takes many times as long."""
    with threadpool_limits(1, user_api="blas"):
        yield


def run_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("apportion "):
            with pytest.raises(SystemExit) as ended:
                main(shlex.split(line, comments=True)[1:])
            assert ended.value.code == 0, line


@pytest.mark.usefixtures("_one_blas_thread")
@pytest.mark.parametrize(
    "page",
    [PAGES[0], *(pytest.param(page, marks=pytest.mark.slow) for page in PAGES[1:])],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for language, block in blocks:
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif language == "sh":
            run_commands(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_names_every_export_and_the_readme_every_page():
    reference, readme = (
        (ROOT / name).read_text("utf-8") for name in ("docs/reference.md", "README.md")
    )
    assert [
        name for name in ap.__all__ if f"ap.{name}" not in reference or not getattr(ap, name)
    ] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []

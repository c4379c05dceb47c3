"""Every example in the manual runs and prints what is shown, and every link leads somewhere.

With APPORTION_REPRINT=1, the pages get the output and the plots of this run.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot
from threadpoolctl import threadpool_limits

import apportion as ap
from apportion.cli.app import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n"
    r"(\n```text printed\n(?P<printed>.*?)^```\n)?"
    r"(\n!\[[^]]*\]\((?P<plot>[^)]*)\))?",
    re.DOTALL | re.MULTILINE,
)
REPRINT = bool(os.environ.get("APPORTION_REPRINT"))


@pytest.fixture
def _one_blas_thread():
    """On busy cores, BLAS threads wait for each other, and a small fit takes many times as long."""
    with threadpool_limits(1, user_api="blas"):
        yield


def examples(page):
    return list(EXAMPLE.finditer(page.read_text("utf-8")))


def run(example, namespace):
    if example["language"] == "python":
        exec(example["code"], namespace)
        return
    for line in example["code"].splitlines():
        if line.startswith("apportion "):
            with pytest.raises(SystemExit) as ended:
                main(shlex.split(line, comments=True)[1:])
            assert ended.value.code == 0, line


def wording(output):
    """Without the numbers, whose last digits vary with the machine and its libraries."""
    return re.sub(r"[-+]?\d[\d.,e-]*", "0", output).split()


@pytest.mark.slow
@pytest.mark.usefixtures("_contained", "_one_blas_thread")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, capsys):
    namespace = {"__name__": "__main__"}
    if page.name not in ("README.md", "tutorial.md"):
        for example_data in examples(ROOT / "docs/tutorial.md")[:2]:
            run(example_data, namespace)
    for example in examples(page):
        run(example, namespace)
        printed = capsys.readouterr().out
        if REPRINT:
            reprint(page, example, printed)
        elif example["printed"] is not None:
            assert wording(printed) == wording(example["printed"])


def reprint(page, example, printed):
    if example["printed"] is not None:
        before = example.string[example.start() : example.start("printed")]
        text = page.read_text("utf-8").replace(before + example["printed"], before + printed)
        page.write_text(re.sub(r" +\n", "\n", text), "utf-8")
    if example["plot"]:
        pyplot.savefig(page.parent / example["plot"], dpi=100)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_lists_every_export():
    listed = re.findall(r"^   ([\w.]+)$", (ROOT / "docs/reference.md").read_text("utf-8"), re.M)
    packages = ["estimators", "games", "plots"]
    exports = [f"{package}.{name}" for package in packages for name in getattr(ap, package).__all__]
    assert sorted(listed + packages) == sorted(exports + ap.__all__)


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    unlinked = [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme]
    assert unlinked == ["changelog.md", "index.md"]  # They only bring other files into the site.

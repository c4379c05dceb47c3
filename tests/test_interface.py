"""The public interface: every name resolves, is documented, and can be checked by its types."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import pytest

import apportion as ap

SOURCE = Path(ap.__file__).parent
PACKAGES = {
    "ap": ap,
    "ap.estimators": ap.estimators,
    "ap.games": ap.games,
    "ap.plots": ap.plots,
}
#: Building blocks, and the name whose example shows them.
SHOWN_BY = {
    "ap.Exact": "ClosedForm",
    "ap.estimators.Coalitions": "Estimator",
    "ap.estimators.Draws": "Estimator",
    "ap.estimators.Estimate": "Estimator",
    "ap.estimators.Subproblem": "Estimator",
}


def stub_names(package):
    stub = ast.parse(Path(package.__file__).with_suffix(".pyi").read_text("utf-8"))
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    return [alias.asname for node in imports for alias in node.names]


PUBLIC = {
    f"{prefix}.{name}": getattr(package, name)
    for prefix, package in PACKAGES.items()
    for name in stub_names(package)
}
each_definition = pytest.mark.parametrize(
    "name", [name for name, thing in PUBLIC.items() if not inspect.ismodule(thing)]
)


def sections(thing):
    """Its own docstring's numpydoc sections, by heading."""
    _, *parts = re.split(r"^(.+)\n-{3,}$", inspect.cleandoc(thing.__doc__), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parameters(thing):
    """Those of a function, or of a class's constructor, unless that is a built-in one."""
    if inspect.isclass(thing) and not inspect.isfunction(thing.__init__):
        return []
    if getattr(thing, "_is_protocol", False):
        return []
    return list(inspect.signature(thing).parameters.values())


@pytest.mark.parametrize("prefix", PACKAGES)
def test_the_stub_and_the_package_have_the_same_names(prefix):
    package = PACKAGES[prefix]
    assert sorted(stub_names(package)) == sorted(package.__all__)
    for name in package.__all__:
        assert getattr(package, name).__name__.rpartition(".")[2] == name
    assert not hasattr(package, "value_dta")


@each_definition
def test_has_an_example(name):
    expected = f"See `{SHOWN_BY[name]}`" if name in SHOWN_BY else ">>> "
    assert expected in sections(PUBLIC[name]).get("Examples", "")


@each_definition
def test_documents_each_parameter(name):
    found = sections(PUBLIC[name])
    entries = found.get("Parameters", "") + found.get("Attributes", "")
    headings = re.findall(r"^[\w*][^:\n]*", entries, flags=re.MULTILINE)
    documented = re.findall(r"\w+", " ".join(headings))
    public = [p.name for p in parameters(PUBLIC[name]) if not p.name.startswith("_")]
    assert [keyword for keyword in public if keyword not in documented] == []


@each_definition
def test_takes_no_unnamed_keywords(name):
    thing = PUBLIC[name]
    methods = inspect.getmembers(thing, lambda m: inspect.isfunction(m) or inspect.ismethod(m))
    public = [method for key, method in methods if key == "__call__" or not key.startswith("_")]
    for each in thing, *(one for one in public if one.__module__.startswith("apportion")):
        assert [p for p in parameters(each) if p.kind is p.VAR_KEYWORD] == [], each


PROGRAM = """
    import numpy as np
    import pandas as pd
    import polars as pl
    from scipy import sparse

    import apportion as ap

    rows, labels = [[0.0, 1.0], [1.0, 0.0]], ["a", "b"]
    ap.value_data(rows, labels, tiers=range(2), rng=np.random.default_rng(0))
    ap.value_data(np.array(rows), np.array(labels), model=ap.KNN(k=1), rule=ap.Beta(4, 1))
    ap.value_data(pd.DataFrame(rows), pd.Series(labels))
    ap.value_data(pl.DataFrame(rows), pl.Series(labels), pl.LazyFrame(rows), labels)
    ap.value_data(sparse.csr_array(rows), labels)
    ap.explain(np.sum, pl.DataFrame(rows), np.array(rows), groups={"both": [0, 1]})
    ap.shapley(ap.Game(len, labels), tiers={"a": 0, "b": 1}, method=ap.estimators.Kernel())
    result = ap.shapley(ap.games.HullArea(np.array(rows), ids=labels))
    ap.payout(result, "10.50", owners=pl.Series(labels)).amounts
    ap.plots.distribution(result)

    ap.value_dta(rows, labels)  # attr-defined
    ap.games.Votin([1, 2], 2)  # attr-defined
    ap.value_data(rows, labels, budgt=100)  # call-arg
    ap.value_data(3, 4)  # arg-type
    ap.value_data(rows, labels).valeus  # attr-defined
"""


@pytest.mark.slow
def test_mypy_rejects_mistakes_and_nothing_else(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    program = textwrap.dedent(PROGRAM)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", str(SOURCE.parent))
    report, _, _ = mypy.run(["--ignore-missing-imports", "--follow-imports=silent", "-c", program])
    errors = re.findall(r"^<string>:(\d+): error: .*\[([\w-]+)\]$", report, flags=re.MULTILINE)
    lines = enumerate(program.splitlines(), start=1)
    marked = {(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line}
    assert set(errors) == marked, report

"""The site that `make docs` builds with Sphinx."""

import contextlib
import io
from pathlib import Path

import apportion
from apportion.cli.app import COMMANDS, main

project = html_title = "apportion"
release = apportion.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only: quotes in docstrings are those of strings.
default_role = "py:obj"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseException, BaseEstimator, Estimator, Game",
    "exclude-members": "state, get_metadata_routing, set_fit_request, set_fit_resample_request",
}
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
html_use_index = False


def help_of(command):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([command, "--help"])
    return f"## apportion {command}\n\n```text\n{printed.getvalue()}```\n"


def fill_in(app, page, source):
    """Make the README the front page, and list each command's help."""
    if page == "index":
        readme = Path(app.srcdir.parent, "README.md").read_text("utf-8")
        readme = readme.replace("](docs/", "](").replace("CHANGELOG.md", "changelog.md")
        source[0] = f"{readme}\n{source[0]}"
    elif page == "command":
        source[0] = source[0].replace("<!-- help -->", "\n".join(map(help_of, COMMANDS)))


def hide_constructor(app, kind, name, thing, *_):
    """Users get results, and do not make them."""
    if kind == "class" and "Parameters" not in thing.__doc__:
        return "", None
    return None


def setup(app):
    app.connect("autodoc-process-signature", hide_constructor)
    app.connect("source-read", fill_in)

PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv/floors
EMBED := .venv/embed
# On Linux, PIP_EXTRA_INDEX_URL can name PyTorch's index of CPU builds, which saves gigabytes.
TORCH ?= torch==2.13.0
SITE := python -c "import sysconfig; print(sysconfig.get_path('purelib'))"
PYTEST := pytest -q -n 2 --dist loadfile

# What leans most on the libraries, and a file for each kind of kernel and model.
BROAD := $(addprefix tests/, core data files formats plots cli/test_app.py cli/test_real_files.py \
	cli/test_value.py engine/test_stopping.py explaining/test_inputs.py games/test_hull.py \
	models/test_incremental.py models/test_models.py models/test_scores.py \
	neighbours/test_predictions.py report)

# Without it, every process of the tests would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-slow test-floors test-embed lint install-check

demo: .venv/has-package
	$(BIN)/apportion demo

docs: .venv/has-tools
	rm -rf build/site
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs build/site

test: .venv/has-tools
	$(BIN)/$(PYTEST) -m "not slow"

test-slow: .venv/has-tools
	$(BIN)/$(PYTEST) -m slow

# Two releases of Numba would overwrite each other's cache beside the source.
test-floors: $(FLOORS)/has-tools
	NUMBA_CACHE_DIR="$(CURDIR)/$(FLOORS)/numba" $(FLOORS)/bin/$(PYTEST) -m "not slow" $(BROAD)

# Downloads two small models from the Hugging Face hub.
test-embed: $(EMBED)/has-tools
	$(EMBED)/bin/python -m pytest -q tests/data/test_pretrained.py

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-check: .venv/has-tools
	bash .ci/install-check $(BIN)/python

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/has-package

# It borrows the packages of .venv, and keeps PyTorch out of the other tests.
$(EMBED)/has-tools: .venv/has-tools
	$(BIN)/python -m venv --clear $(EMBED)
	$(BIN)/$(SITE) >"$$($(EMBED)/bin/$(SITE))/borrowed.pth"
	$(EMBED)/bin/python -m pip install --quiet --no-compile "$(TORCH)" datasets --editable ".[embed]"
	touch $@

$(FLOORS)/has-tools: pyproject.toml .ci/floors.py
	$(PYTHON) -m venv --clear $(FLOORS)
	$(PYTHON) .ci/floors.py >$(FLOORS)/pins.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --constraint $(FLOORS)/pins.txt --editable ".[test]"
	touch $@

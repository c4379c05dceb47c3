PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv/floors
PYTEST := pytest -q -n 2 --dist loadfile

# What leans most on the libraries, and a file for each kind of kernel and model.
BROAD := $(addprefix tests/, core data files formats plots cli/test_app.py cli/test_real_files.py \
	cli/test_value.py engine/test_stopping.py explaining/test_inputs.py games/test_hull.py \
	models/test_incremental.py models/test_models.py models/test_scores.py \
	neighbours/test_predictions.py report)

.PHONY: demo test test-slow test-floors lint install-check

demo: .venv/has-package
	$(BIN)/apportion demo

test: .venv/has-tools
	$(BIN)/$(PYTEST) -m "not slow"

test-slow: .venv/has-tools
	$(BIN)/$(PYTEST) -m slow

# Two releases of Numba would overwrite each other's cache beside the source.
test-floors: $(FLOORS)/has-tools
	NUMBA_CACHE_DIR="$(CURDIR)/$(FLOORS)/numba" $(FLOORS)/bin/$(PYTEST) -m "not slow" $(BROAD)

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

$(FLOORS)/has-tools: pyproject.toml .ci/floors.py
	$(PYTHON) -m venv --clear $(FLOORS)
	$(PYTHON) .ci/floors.py >$(FLOORS)/pins.txt
	$(FLOORS)/bin/python -m pip install --quiet --constraint $(FLOORS)/pins.txt --editable ".[test]"
	touch $@

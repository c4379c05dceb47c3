PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install-check

demo: .venv/has-package
	$(BIN)/apportion demo

test: .venv/has-tools
	$(BIN)/pytest -q -n 2 --dist loadfile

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

PYTHON ?= python3
BIN := .venv/bin
MICROMAMBA ?= micromamba
CONDA := $(CURDIR)/.conda

.PHONY: setup demo test test-all lint bench-setup conda-setup test-conda

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/python -m dso_branch.train --instance setcover --quick

test: setup
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile --ignore tests/conda -m "not slow"

test-all: setup
	$(BIN)/python -m pytest --quiet --numprocesses 2 --ignore tests/conda

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench-setup: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'

conda-setup: .conda/installed

.conda/installed: environment.yml
	$(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge --prefix $(CONDA) --file environment.yml
	$(CONDA)/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# The ecole scripts, and the exported C plugin, which needs SCIP's headers and a C compiler.
test-conda: conda-setup
	$(CONDA)/bin/python -m pytest --quiet tests/conda

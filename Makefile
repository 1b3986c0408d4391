PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench-setup

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/python -m dso_branch.train --instance setcover --quick

test: setup
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench-setup: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'

PYTHON ?= python3
BIN := .venv/bin
MICROMAMBA ?= micromamba
CONDA := $(CURDIR)/.conda
OLDEST := $(CONDA)-oldest/bin/python

.PHONY: setup demo test test-slow lint bench-setup conda-setup test-conda test-scatter test-oldest test-image check-wheels

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	rm -rf logs/demo
	$(BIN)/dso-branch generate --instance cauctions --count 60 --set 'collect.dimensions={items: 70, bids: 350}' --out logs/demo/models
	$(BIN)/dso-branch profile --instance logs/demo/models --budget 15s
	$(BIN)/dso-branch train --instance logs/demo/models --tune-scip --budget 140s --out logs/demo/run --samples logs/demo/samples
	$(BIN)/python examples/attach.py logs/demo/run

test: setup
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile --ignore tests/conda -m "not slow"

test-slow: setup
	$(BIN)/python -m pytest --quiet --numprocesses 2 --ignore tests/conda -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# torch comes from conda-forge, whose build has no CUDA libraries.
.conda-oldest/installed: pyproject.toml
	rm -rf $(CONDA)-oldest
	$(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge --prefix $(CONDA)-oldest \
		python=3.11 pip "$$($(PYTHON) scripts/oldest_versions.py | sed -n 's/^torch==/pytorch-cpu=/p')"
	$(OLDEST) -m pip install --quiet $(PIP_FLAGS) $$($(PYTHON) scripts/oldest_versions.py) pytest --editable .
	touch $@

# The main job and the adapters, with the oldest release of each dependency that pyproject.toml allows.
test-oldest: export NUMBA_CACHE_DIR = $(CONDA)-oldest/numba
test-oldest: .conda-oldest/installed
	$(OLDEST) -I scripts/check_install.py
	$(OLDEST) -m pytest --quiet tests/adapters

# The install for solving only, by the commands of examples/Dockerfile.
test-image:
	$(PYTHON) scripts/check_image.py

check-wheels: setup
	$(BIN)/python scripts/check_wheels.py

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
	$(CONDA)/bin/actionlint .github/workflows/*.yml

.conda-scatter/installed: environment-scatter.yml
	$(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge --prefix $(CONDA)-scatter --file $<
	touch $@

# The torch ensemble with torch-scatter against the fused one. Without the import, those tests would only be skipped.
test-scatter: .conda-scatter/installed
	$(CONDA)-scatter/bin/python -c "import torch_scatter"
	$(CONDA)-scatter/bin/python -m pytest --quiet tests/search/test_ensembles.py -k scatter

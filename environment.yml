# The environment of the ecole scripts, and a SCIP with headers for exported C plugins. It needs no torch.
#   make conda-setup
name: dso-branch-ecole
channels:
  - conda-forge
dependencies:
  - python=3.11
  - ecole>=0.8.2
  - scip=10.0  # PySCIPOpt is linked to this very series, though its package allows any 10
  - pyscipopt>=6.1
  - beautifulsoup4
  - cloudpickle
  - filelock
  - loky
  - numba>=0.61
  - numpy
  - psutil
  - pydantic>=2.7
  - pyyaml
  - rich
  - scipy
  - typer
  - xopen
  - pip
  - setuptools
  - pytest
  - actionlint

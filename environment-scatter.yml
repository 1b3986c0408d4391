# torch-scatter has no wheel, so it is tested with conda-forge's build and the torch that goes with it.
#   make test-scatter
name: dso-branch-scatter
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu
  - pytorch_scatter
  - libblas=*=*openblas  # a fraction of MKL's size
  - scip=10.0
  - pyscipopt>=6.1
  - beautifulsoup4
  - cloudpickle
  - filelock
  - loky
  - numba>=0.61
  - psutil
  - pydantic>=2.7
  - pyyaml
  - rich
  - scipy
  - typer
  - xopen
  - pytest

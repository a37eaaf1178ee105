PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# For a build without CUDA on Linux: make setup TORCH_INDEX=https://download.pytorch.org/whl/cpu
TORCH_INDEX ?=
# pip would take minutes to compile every installed module. Python compiles those that are imported, and must keep them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup run test benchmark gpu

setup: .venv/ready

# mamba-ssm is the tests' oracle, so it is installed without its CUDA kernels. PyG Temporal is installed without
# torch-sparse and torch-scatter, which it declares, hardly uses, and which take many minutes to compile.
.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "graphmamba needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv
	$(PIP) $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX) --no-deps) torch
	$(PIP) --editable '.[dev,molecules,sweeps,triton]'
	MAMBA_SKIP_CUDA_BUILD=TRUE MAMBA_FORCE_BUILD=TRUE $(PIP) --no-deps --no-build-isolation mamba-ssm
	$(PIP) --no-deps torch-geometric-temporal
	$(BIN)/python -c 'import graphmamba.runs.run, torch_geometric'
	touch $@

run: setup
	$(BIN)/python -m graphmamba.train $(ARGS)

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

benchmark: setup
	$(BIN)/python -m experiments.benchmark $(ARGS)

gpu: setup
	$(BIN)/python -m pytest -m gpu
	$(BIN)/python -m experiments.gpu_benchmark

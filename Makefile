PYTHON ?= python3
BIN := .venv/bin
# The build of torch: auto (CUDA where nvidia-smi is found, else CPU), cpu, cuda, or the URL of an index.
TORCH_INDEX ?=
TORCH ?= $(or $(TORCH_INDEX),auto)
# pip compiles no modules here. Python compiles those that are imported, and must keep them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup run test docs check-pins benchmark gpu

# Asking for another build than the installed one sets the environment up again.
ifeq ($(filter $(TORCH),auto $(shell cat .venv/ready 2>/dev/null)),)
.PHONY: .venv/ready
endif

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) scripts/make_venv.py --torch $(TORCH)

run: setup
	$(BIN)/python -m graphmamba.train $(ARGS)

# These tests expect a CPU's numbers, so they see no GPU. `make gpu` runs the others.
test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy --num-workers 2
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

docs: setup
	$(BIN)/python scripts/write_reference.py
	$(BIN)/mkdocs build --strict

check-pins: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/python scripts/check_pins.py

# The training command asks torch for huge pages too.
benchmark: setup
	THP_MEM_ALLOC_ENABLE=1 $(BIN)/python -m experiments.benchmark $(ARGS)

gpu: setup
	$(BIN)/python -m pytest -m gpu
	$(BIN)/python -m experiments.gpu_benchmark

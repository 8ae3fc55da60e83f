# orjson and pyahocorasick have no wheels for a later Python yet.
PYTHON ?= python$(file < .python-version)
VENV ?= .venv
# The version that the tests ran on. pyproject.toml has the lowest that works.
TORCH ?= torch==2.16.0
BIN := $(VENV)/bin
# `make gpu-check` on a machine with no network: BIN=the directory of a ready environment's python, READY=
READY ?= $(VENV)/.installed
READY_DEV ?= $(if $(READY),$(VENV)/.installed-dev)

.PHONY: demo test lint gpu-check

demo: $(READY)
	$(BIN)/python -m toxsieve sweep experiment=demo

test: $(READY_DEV)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: $(READY_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(READY_DEV)
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch finds no GPU.")'
	$(BIN)/python -m pytest tests/train tests/translate/hf -k 'test_gpu or test_kernels'
	$(BIN)/python -m toxsieve sweep experiment=demo launcher.translate.gpus=1 out=runs/gpu-check
	$(BIN)/python benchmarks/training.py --json
	$(BIN)/python benchmarks/decoding.py --json

# Checked first, because venv does not replace the Python of an environment that it has made.
$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("toxsieve needs Python 3.14. Name one, as in: make demo PYTHON=/usr/bin/python3.14")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet '$(TORCH)' --editable .
	touch $@

# The tests use stopes as an oracle and read mtdata's indexes. They need none of those packages' requirements.
$(VENV)/.installed-dev: $(VENV)/.installed Makefile
	$(BIN)/pip install --quiet --editable '.[hf,dev]'
	$(BIN)/pip install --quiet --no-deps stopes==2.2.1 mtdata==0.5.1
	touch $@

# `make run` and `make test` need only Python 3.11 or later. They install into .venv.
PYTHON ?= python3
BIN := .venv/bin
# The driver's CUDA version picks CuPy's build. With no GPU, CuPy and NVRTC are there to compile the kernels.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\([0-9]*\).*/\1/p')
EXTRA := $(if $(CUDA),$(if $(filter 11 12,$(CUDA)),cuda12,cuda13),compile)
GPU_VARIANTS := variant=base,peak,culled
INSTALLED := .venv/installed-$(EXTRA)
WORDS ?= workload=minibude $(if $(CUDA),$(GPU_VARIANTS))

.PHONY: run test lint install lock

run: install
	$(BIN)/rackbench run $(WORDS)

test: install
	$(BIN)/pytest -q

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev,$(EXTRA)]'
	touch $@

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --extra compile --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

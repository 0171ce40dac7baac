# Each target but gpu-check makes .venv and installs what it needs.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt
PRETEND_GPU := tests/system/test_pretend_gpu.py
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest

.PHONY: run test test-browser test-system test-pretend-gpu gpu-check lint torch-sparse

run: .venv/base
	$(BIN)/python -m suites.run --models all

test: .venv/dev
	$(PYTEST) -n 2 --dist worksteal

# Needs Chromium on the PATH.
test-browser: .venv/dev
	$(PYTEST) -m browser

test-system: .venv/dev
	$(PYTEST) -m system -n 2 --dist loadfile --ignore $(PRETEND_GPU)

# The GPU's code on a stand-in for CUDA: gpu-check with the `cuda` tests, assess and searches.
test-pretend-gpu: .venv/dev
	$(PYTEST) -m system -n 2 --dist worksteal $(PRETEND_GPU)

# Installs nothing: it uses PYTHON if that is given, else .venv if there is one, else python3.
gpu-check:
	$(or $(if $(filter file,$(origin PYTHON)),$(wildcard $(BIN)/python)),$(PYTHON)) -m reports.gpu.check $(FLAGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# No wheel exists for current torch. This compiles one, in about half an hour on 2 cores.
torch-sparse: .wheels/built .venv/base
	$(INSTALL) --no-deps .wheels/*.whl

.wheels/built: | .venv/base
	$(INSTALL) ninja setuptools wheel
	PATH="$(CURDIR)/$(BIN):$$PATH" CFLAGS=-g0 CXXFLAGS=-g0 $(BIN)/pip wheel -c constraints.txt \
		--no-build-isolation --no-deps --wheel-dir .wheels torch-scatter torch-sparse
	touch $@

.venv/base: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) torch
	$(INSTALL) -e .
	touch $@

.venv/dev: .venv/base
	$(INSTALL) -e '.[dev]'
	touch $@

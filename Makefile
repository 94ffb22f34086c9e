# Every target does its own set-up, in $(VENV) and .cache. It needs Python 3.10 to 3.13 and a C compiler.
PYTHON ?= python3
VENV ?= .venv
TESTS ?= tests
BIN := $(VENV)/bin

.PHONY: demo test test-gpu lint bench clean

demo: $(VENV)/.has-trtmon
	@$(BIN)/trtmon demo $(ARGS)

test: $(VENV)/.has-test $(VENV)/.has-bindings
	$(BIN)/python -m pytest -n 2 --dist worksteal $(TESTS)

test-gpu: $(VENV)/.has-test $(VENV)/.has-test-gpu
	$(BIN)/python -m pytest -s tests/gpu

lint: $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(VENV)/.has-test $(VENV)/.has-bench $(VENV)/.has-bindings
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv* .cache

$(VENV)/.has-trtmon: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# NVIDIA's TensorRT bindings, which the tests run on a stand-in core.
$(VENV)/.has-bindings: tests/rig/wheels.py $(VENV)/.has-test
	$(BIN)/python -m tests.rig.wheels
	@touch $@

# Any extra in pyproject.toml.
$(VENV)/.has-%: $(VENV)/.has-trtmon
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

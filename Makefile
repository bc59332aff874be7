PYTHON ?= python3
COLAB_PYTHON ?= python3.13
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install

.PHONY: install demo quick test test-onnx lint platforms colab colab-gpu colab-tpu

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml setup.py
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/cond-attention train --config=demo

quick: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --quiet -m "not slow"

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

# Apart from the rest, because jax2onnx brings an older Orbax than other users get.
test-onnx: install
	$(INSTALL) --quiet --editable '.[onnx]'
	$(BIN)/python -m pytest --numprocesses=2 tests/shipping/test_onnx.py tests/cli/test_windows.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Resolves the package for other systems. promise, which tfds needs, is pure Python with no wheel.
platforms: install
	for system in windows macos; do for python in 3.11 3.13; do \
	  MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile pyproject.toml --extra=onnx --extra=serve --quiet \
	    --python-platform=$$system --python-version=$$python --only-binary=:all: --no-binary=promise >/dev/null || exit; \
	done; done

# Runs the notebook among the packages of each Colab runtime, in environments that it then removes.
colab: colab-gpu colab-tpu

colab-gpu colab-tpu: colab-%:
	runtime=$$(mktemp -d) && trap 'rm -rf "$$runtime"' EXIT && \
	$(COLAB_PYTHON) -m venv "$$runtime" && \
	"$$runtime/bin/python" -m pip install --quiet --no-compile -r experiments/colab_runtime/$*.txt && \
	"$$runtime/bin/python" -m experiments.colab_runtime

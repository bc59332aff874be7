PYTHON ?= python3
COLAB_PYTHON ?= python3.13
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install

.PHONY: install demo quick test test-onnx test-torch test-versions test-newest test-oldest lint platforms colab colab-gpu colab-tpu

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml setup.py
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Python 3.11 to 3.14 is needed: make PYTHON=python3.11 ...")'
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

# The models against their PyTorch twins. Apart from the rest, because PyTorch is a large install.
test-torch: install
	$(BIN)/python -m pip install --quiet --no-compile torch==2.13.0
	$(BIN)/python -m pytest --numprocesses=2 tests/experiments/test_benchmark.py -k pytorch

# Short runs with the newest libraries on Python 3.13, and with the oldest that pyproject.toml
# allows, in environments that it then removes. The onnx extra comes second, since it moves JAX.
test-versions: test-newest test-oldest
test-newest: VERSION = 3.13
test-newest: RESOLUTION = highest
test-oldest: VERSION = 3.11
test-oldest: RESOLUTION = lowest-direct

test-newest test-oldest: install
	env=$$(mktemp -d) && trap 'rm -rf "$$env"' EXIT && \
	add="$(BIN)/uv pip install --quiet --python=$$env" && \
	ours="$$add --resolution=$(RESOLUTION) --requirements=pyproject.toml --extra=serve" && \
	check="$$env/bin/python -m pytest --quiet --basetemp=$$env/tests tests/test_versions.py" && \
	$(BIN)/uv venv --quiet --python=$(VERSION) "$$env" && $$ours && $$add pytest pytest-xdist && \
	$$check -k "not onnx" && $$ours --extra=onnx && $$check -k onnx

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

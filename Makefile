# Named in full, since python3 may be one that ONNX Runtime has no build for.
PYTHON ?= python$(file <.python-version)
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install --quiet

.PHONY: demo test lint setup train-setup firmware flash test-vivid bench bundle test-install test-aarch64

demo: setup
	$(BIN)/thermart demo $(ARGS)

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/peers/ready
	$(BIN)/python benchmarks/all.py $(ARGS)

setup: .venv/base
train-setup: .venv/train

firmware flash:
	$(MAKE) -C hardware/firmware $@

test-vivid: .venv/dev
	tests/vivid/run

bundle:
	deploy/bundle.sh $(ARGS)

test-install:
	tests/deploy/install.sh

test-aarch64: setup
	tests/deploy/aarch64.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q edge hardware
	touch $@

.venv/train: .venv/base constraints.txt
	$(INSTALL) --constraint constraints.txt --editable '.[train]'
	touch $@

# flirpy pins an older NumPy, which its decoder does not need.
.venv/peers/ready: .venv/dev
	bash -eu .ci/peers/pythermondt.sh
	$(PYTHON) -m venv .venv/peers/flir
	.venv/peers/flir/bin/pip install --quiet --editable . flyr natsort tqdm
	.venv/peers/flir/bin/pip install --quiet --no-deps flirpy
	touch $@

# The optype that scipy-stubs asks for would hold NumPy back.
.venv/dev: .venv/train
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	$(INSTALL) --no-deps scipy-stubs
	touch $@

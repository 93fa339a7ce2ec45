PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test benchmark

run: .venv/run-installed
	$(BIN)/dd-rl run experiments/double_descent.toml

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

benchmark: .venv/peers-installed .venv/kernels-installed
	status=0; \
	for each in compare convolutions saving_memory; do $(BIN)/python benchmarks/$$each.py || status=1; done; \
	.venv/kernels/bin/python benchmarks/kernels.py && exit $$status

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev,atari,box2d,mujoco]'
	touch $@ .venv/run-installed

.venv/peers-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[peers]'
	touch $@ .venv/run-installed

# Apart from the rest, since the CUDA plug-in would add its start-up to every timing.
.venv/kernels-installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/kernels
	.venv/kernels/bin/python -m pip install --quiet --disable-pip-version-check -e '.[compile-cuda]' rejax
	touch $@

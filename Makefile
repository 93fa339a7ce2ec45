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

benchmark: .venv/peers-installed
	status=0; for each in compare convolutions kernels saving_memory; do \
		$(BIN)/python benchmarks/$$each.py || status=1; \
	done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev,atari,box2d,mujoco]'
	touch $@ .venv/run-installed

.venv/peers-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[peers,compile-cuda]'
	touch $@ .venv/run-installed

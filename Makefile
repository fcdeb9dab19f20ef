# Each target sets up what it needs in .venv. It takes Python 3.11 or later: make test PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-heavy lint

demo: $(VENV)/with-sklearn
	$(BIN)/python examples/demo.py

test: $(VENV)/with-test
	$(BIN)/python -m pytest -q -n auto

# PyTorch, Stable-Baselines3, a Dask cluster, and a browser: chromium must be on the PATH.
test-heavy: $(VENV)/with-heavy
	$(BIN)/python -m pytest -q -m heavy

# mypy reads the types of every extra.
lint: $(VENV)/with-heavy $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

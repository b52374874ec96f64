# Each target does its own set-up, in $(VENV). It needs Python 3.11 or later, and nothing else.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable

unexport PYTHONDONTWRITEBYTECODE  # tests and benchmarks start many processes

.PHONY: demo test lint bench schemas

demo: $(VENV)/.product
	$(BIN)/tdstream demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

schemas: $(VENV)/.product
	$(BIN)/python -m tdstream_schemas.json_schema schemas/json

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) . --group dev --group $*
	touch $@

PYTHON ?= python3
SHARED ?= ../shared
VENV ?= .venv
BIN := $(VENV)/bin
COMPILED := $(shell grep -rl '^\# cython:' agent --include='*.py') $(shell find agent -name '*.pxd')

.PHONY: test lint clean

test: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml setup.py $(COMPILED)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[train,cluster,dev]'
	touch $@

clean:
	rm -rf build dist *.egg-info
	find agent -name '*.so' -delete

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint clean

demo: .venv/.installed
	$(BIN)/paceline demo

test: lint .venv/seaweedfs
	$(BIN)/pytest -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv .reach

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# The S3 tests' server. Without a conda client, and with no `weed` on PATH, they skip.
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)

.venv/seaweedfs: | .venv/.installed
	$(if $(CONDA),$(CONDA) create --yes --quiet --prefix $(CURDIR)/$@ \
		--override-channels --channel conda-forge seaweedfs)

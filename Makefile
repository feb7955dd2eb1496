PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmark

demo: .venv/.installed
	$(BIN)/convkernels demo

test: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

benchmark: .venv/.installed
	$(BIN)/python benchmarks/kernels.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

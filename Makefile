PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest
LOWEST_TESTS ?= --numprocesses auto --maxprocesses 4 --dist loadfile

# Python compiles only the modules that are used, which is far quicker than pip compiling them all.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-browser test-lowest benchmark

demo: .venv/.installed
	$(BIN)/convkernels demo

docs: .venv/.dev-installed
	$(BIN)/mkdocs build

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

# The labelling page, in Chromium, which is installed if it is missing.
test-browser: .venv/.browser-installed
	tests/browser/install-chromium.sh $(BIN)/python
	OMP_NUM_THREADS=1 $(BIN)/pytest -q tests/browser

# The oldest release of each dependency that pyproject.toml allows, but for PyTorch and CuPy.
# Use Python 3.11, for which they all have wheels.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --upgrade "pip>=25.1" uv
	$(LOWEST)/bin/uv pip compile --quiet pyproject.toml --extra codecs --extra dask --extra page --no-deps \
		--python $(LOWEST) --resolution lowest-direct --output-file $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install --quiet -c $(LOWEST)/lowest.txt --group dev --editable .
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest -q $(LOWEST_TESTS)

benchmark: .venv/.installed
	$(BIN)/python benchmarks/exact.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade "pip>=25.1"
	$(INSTALL) --editable .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(INSTALL) --group dev
	touch $@

.venv/.browser-installed: .venv/.installed
	$(INSTALL) --editable '.[page]' --group browser
	touch $@

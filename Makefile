PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal
SLOW_MARKERS := slow or browser or neural or extras or network

.PHONY: run test test-slow test-all lint docs reference test-oldest

run: $(VENV)/.installed
	$(BIN)/optenh run studies/quickstart.yaml $(ARGS)

test: $(VENV)/.installed-test
	$(PYTEST) -m "not ($(SLOW_MARKERS))" $(ARGS)

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m "$(SLOW_MARKERS)" $(ARGS)

test-all: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	$(BIN)/python -m scripts.build_site

reference: $(VENV)/.installed-test
	$(BIN)/python -m scripts.reference

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(PIP_INSTALL) .
	@touch $@

# The stem is the name of an extra in pyproject.toml.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(PIP_INSTALL) '.[$*]'
	@touch $@ $(VENV)/.installed

test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	$(PYTHON) scripts/oldest.py > $(VENV)-oldest/constraints.txt
	PIP_CONSTRAINT=$(VENV)-oldest/constraints.txt $(MAKE) test-all VENV=$(VENV)-oldest

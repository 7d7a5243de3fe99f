PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint conformance benchmark docs

demo: $(VENV)/.product  ## Run the flow on an example job with planted faults
	$(BIN)/afterrun demo

test: lint  ## Linters, types, and all the tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: $(VENV)/.development  ## Compare our output with that of msprof-analyze itself
	$(PYTHON) -m venv $(VENV)-peer
	$(VENV)-peer/bin/pip install --quiet msprof-analyze==26.2.0
	MSPROF_ANALYZE=$(abspath $(VENV))-peer/bin/msprof-analyze $(BIN)/pytest tests/export/test_peer.py

benchmark: $(VENV)/.development  ## Measure everything, and write the table in docs/benchmarks.md
	$(BIN)/python -m benchmarks

docs: $(VENV)/.development  ## Make the generated tables in docs/ anew
	$(BIN)/python -m scripts.generate_docs

$(VENV)/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.development: $(VENV)/.product
	$(INSTALL) --editable '.[dask,dgl,dev]'
	touch $@

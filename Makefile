PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TYPES ?= build/types

.PHONY: demo test test-all lint types golden bench notebooks traces

demo: $(VENV)/.test
	$(BIN)/ascendsim run flash_attention H=4 Sq=1024 Skv=1024 D=128 --device a2 --out out/demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2 -m "not slow"

test-all: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow the folder mapping of setup.py, so it reads a copy laid out as installed.
types: $(VENV)/.dev
	rm -rf $(TYPES)/ascendsim && mkdir -p $(TYPES)
	cp -Rp sim $(TYPES)/ascendsim && cp -Rp models configs $(TYPES)/ascendsim/
	cd $(TYPES) && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml -p ascendsim

golden: $(VENV)/.test
	cd tests && OPENBLAS_NUM_THREADS=1 $(abspath $(BIN))/python -m support.golden

bench: $(VENV)/.test
	$(BIN)/python benchmarks/speed.py

notebooks: $(VENV)/.dev
	$(BIN)/python notebooks/execute.py

traces: $(VENV)/.test
	$(BIN)/python traces/regenerate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

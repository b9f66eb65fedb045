PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := build/installed
CLANG_FORMAT := $(BIN)/python -c "import clang_format; clang_format.clang_format()"
CPP = $(shell find sim examples -name '*.h' -o -name '*.cpp' -o -name '*.asc')

.PHONY: demo test test-all lint format installed types imports golden tutorial rules bench notebooks traces

demo: $(VENV)/.test
	$(BIN)/ascendsim run flash_attention H=4 Sq=1024 Skv=1024 D=128 --device a2 --out out/demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2 -m "not slow"

test-all: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(CLANG_FORMAT) --dry-run --Werror $(CPP)

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(CLANG_FORMAT) -i $(CPP)

# mypy and import-linter cannot follow the folder mapping of setup.py, so they read a copy laid out as installed.
installed: $(VENV)/.dev
	rm -rf $(INSTALLED)/ascendsim && mkdir -p $(INSTALLED)
	cp -Rp sim $(INSTALLED)/ascendsim && cp -Rp models configs $(INSTALLED)/ascendsim/

types: installed
	cd $(INSTALLED) && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml -p ascendsim

imports: installed
	cd $(INSTALLED) && $(abspath $(BIN))/lint-imports --no-cache $(CURDIR)/.importlinter

golden: $(VENV)/.test
	cd tests && OPENBLAS_NUM_THREADS=1 $(abspath $(BIN))/python -m support.golden

rules: $(VENV)/.test
	$(BIN)/python tests/support/rule_tables.py

tutorial: $(VENV)/.test
	cd tests && $(abspath $(BIN))/python -m support.tutorial

bench: $(VENV)/.test
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/estimate_speed.py
	$(BIN)/python benchmarks/ascend_c.py
	$(BIN)/python benchmarks/kernel_shapes.py
	$(BIN)/python benchmarks/llm.py

notebooks: $(VENV)/.dev
	$(BIN)/python notebooks/execute.py

traces: $(VENV)/.test
	$(BIN)/python traces/regenerate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Each worker starts a sandbox of its own.
WORKERS ?= 3

.PHONY: setup demo lint test test-faults test-image bench generate

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements/dev.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps -e .
	touch $@

demo: setup
	$(BIN)/kueuebench run --sandbox -f manifests/examples/demo.yaml -o results/demo-$$(date +%Y%m%d-%H%M%S)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --durations 15

test-faults: setup
	$(BIN)/pytest -m faults

test-image: setup
	$(BIN)/pytest -m image

bench: setup
	$(BIN)/python -m tests.perf $(BENCH)

generate: setup
	$(BIN)/python -m tools.generate

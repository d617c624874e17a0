PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Each worker starts a sandbox of its own. On 2 cores, a fourth slows Kueue enough to change the tests' findings.
WORKERS ?= 3

.PHONY: setup demo lint check test test-faults test-image test-cluster soak bench generate dist

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed; name one with PYTHON=")'
	@# Debian and Ubuntu ship ensurepip separately; there, the system's pip can stand in for it.
	@$(PYTHON) -m venv $(VENV) >/dev/null 2>&1 \
	  || { $(PYTHON) -m venv --without-pip $(VENV) && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; } \
	  || { echo "This Python has neither ensurepip nor pip; install python3-venv." >&2; exit 2; }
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

check: lint
	$(BIN)/pytest tests/unit -n auto --maxprocesses 4 --dist worksteal --quiet

# The suite starts Python hundreds of times, so bytecode is kept even where the environment says not to.
test: lint
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder --durations 15

test-faults: setup
	$(BIN)/pytest -m faults

test-image: setup
	$(BIN)/pytest -m image

test-cluster: setup
	$(BIN)/python -m tests.cluster $(ARGS)

soak: setup
	$(BIN)/python -m tests.soak $(ARGS)

bench: setup
	$(BIN)/python -m tests.perf $(BENCH)

generate: setup
	$(BIN)/python -m tools.generate

dist: setup
	$(BIN)/python -m tools.dist $(if $(IMAGE),--image '$(IMAGE)')

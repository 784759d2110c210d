PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# An editable install has no compiled files, and each command would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo stop install check test test-all test-engines lint faults oracle conformance bench docs

demo: install
	@scripts/demo.sh

stop: install
	@$(BIN)/nodeplan sandbox down

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nodeplan needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.txt
	@touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	@touch $@

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

PYTEST = $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --maxschedchunk=1

# No cache can be made there, so a test that needs the toolchain and does not say so fails at once.
check: lint
	NODEPLAN_CACHE_DIR=/dev/null/none $(PYTEST) -m "not (toolchain or slow or thorough)"

test: ONLY = -m "not thorough"
test test-all: lint
	$(BIN)/nodeplan setup --sandbox
	@# The tests of delete hooks need the newest engine.
	NODEPLAN_ENGINE=build $(BIN)/nodeplan setup
	$(PYTEST) $(ONLY)

# The oldest Pulumi that nodeplan supports, and the newest.
ENGINES ?= conda-forge build
test-engines: .venv/.installed-dev
	for engine in $(ENGINES); do \
		export NODEPLAN_ENGINE=$$engine; \
		$(BIN)/nodeplan setup --sandbox && \
		$(PYTEST) -m toolchain --ignore=tests/sandbox --ignore=tests/conformance $(ARGS) || failed=1; \
	done; test -z "$$failed"

APPLIES ?= 100
SEED ?= 1
faults: .venv/.installed-dev
	for engine in $(ENGINES); do NODEPLAN_ENGINE=$$engine $(BIN)/nodeplan setup --sandbox || exit; done
	$(BIN)/python -u -m tests.explorer --applies $(APPLIES) --seed $(SEED) --engines $(ENGINES) $(ARGS)

oracle: .venv/.installed-dev
	$(BIN)/python -m tests.workloads.oracle $(ARGS)

conformance: .venv/.installed-dev
	$(BIN)/nodeplan setup --sandbox
	$(BIN)/python -m tests.conformance.builds
	NODEPLAN_TEST_REAL=1 $(BIN)/pytest -v -s tests/conformance $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)
	$(BIN)/python -m benchmarks.workloads

docs: install
	$(BIN)/python -m scripts.reference

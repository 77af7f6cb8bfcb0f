PYTHON ?= python3
BIN := .venv/bin

# Python compiles what it imports, once. That saves pip minutes of compiling what nothing ever imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-fast lint schema soak bench

install: .venv/installed

.venv/installed: pyproject.toml client/pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Watchbill needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]' --editable client
	@touch $@

demo: install
	$(BIN)/watchbill demo $(if $(PORT),--port $(PORT))

# DATABASE=postgresql runs the tests that can differ between databases, slow or not, on a throwaway PostgreSQL server.
# With MARKS=database as well, it runs every test that uses the database.
MARKS = $(if $(filter postgresql,$(DATABASE)),both_databases or postgresql_sweep,not slow)
test: install
	WATCHBILL_TEST_DATABASE=$(DATABASE) $(BIN)/pytest -n auto -m '$(MARKS)'

test-slow: install
	$(BIN)/pytest -n auto -m 'slow and not postgresql_sweep'

test-fast: install
	$(BIN)/pytest -m pure

# The checks load the settings, which would otherwise make a data folder in your home.
lint: export WATCHBILL_HOME := $(CURDIR)/.venv/lint-home
lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/watchbill makemigrations --check --dry-run
	$(BIN)/python -m tests.support.schemas --check

# After adding a migration. It needs PostgreSQL's programs.
schema: install
	$(BIN)/python -m tests.support.schemas

# Not part of CI. KILLS and SEED change the run.
soak: install
	$(BIN)/python -m tests.soak $(if $(KILLS),--kills $(KILLS)) $(if $(SEED),--seed $(SEED))

bench: install
	$(BIN)/python -m benchmarks.ingest
	$(BIN)/python -m benchmarks.events
	$(BIN)/python -m benchmarks.spans
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.small_batches
	$(BIN)/python -m benchmarks.long_session
	$(BIN)/python -m benchmarks.pages
	$(BIN)/python -m benchmarks.report_memory
	$(BIN)/python -m benchmarks.live_latency
	$(BIN)/python -m benchmarks.approval_latency
	$(BIN)/python -m benchmarks.decision_wait
	$(BIN)/python -m benchmarks.waiting
	$(BIN)/python -m benchmarks.gateway
	$(BIN)/python -m benchmarks.codex_hook

PYTHON ?= python3
BIN := .venv/bin

SEEDS ?= 1000

.PHONY: run test test-slow test-all test-training lint hostile mutants calibration faults flood restart

run: .venv/installed
	$(BIN)/kestrel run scenarios/cascade/pod.toml

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup -m 'not slow'

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup -m slow

test-all: test test-slow

test-training: .venv/installed-dev
	$(BIN)/pip install --quiet --editable '.[train]'
	$(BIN)/pytest -q tests/training/check_train.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

hostile: .venv/installed-dev
	$(BIN)/python -m tests.evidence.hostile $(SEEDS)

faults: .venv/installed-dev
	$(BIN)/python -m tests.evidence.faults $(SEEDS)

flood: .venv/installed-dev
	$(BIN)/python -m tests.evidence.flood

restart: .venv/installed-dev
	$(BIN)/python -m tests.evidence.restart

calibration: .venv/installed-dev
	$(BIN)/python -m tests.evidence.calibration 200

mutants: .venv/installed-dev
	$(BIN)/python -m tests.evidence.mutants

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Kestrel needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@$(BIN)/python -m compileall -q kestrel tui actors runtime
	@touch $@

.venv/installed-dev: pyproject.toml brokers/pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]' --editable brokers
	@$(BIN)/python -m compileall -q kestrel tui actors runtime
	@touch $@ .venv/installed

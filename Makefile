PYTHON ?= python3
BIN = .venv/bin
CLI = $$($(BIN)/python -c "from cpbatch.backends.claude.locate import bundled; print(bundled())")

.PHONY: demo test lint

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(BIN)/cpbatch run tasks/golden --offline --claude "$(CLI)"

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --quiet

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

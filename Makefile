PYTHON ?= python3
BIN := .venv/bin

.PHONY: report test lint lab

report: .venv/installed  ## The main job, on recorded replies
	$(BIN)/harnesslab run notebooks/reliability.ipynb

lab: .venv/installed
	$(BIN)/jupyter lab

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

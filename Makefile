PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
# Packages are compiled as they are first imported, which is quicker than at install if it is kept.
unexport PYTHONDONTWRITEBYTECODE

NOTEBOOKS := $(patsubst notebooks/%.ipynb,docs/notebooks/%/notebook.ipynb,$(wildcard notebooks/*.ipynb))

.PHONY: report quick test lint lab docs pictures
.DELETE_ON_ERROR:

report: .venv/installed  ## The main job, on recorded replies
	$(BIN)/harnesslab run notebooks/reliability.ipynb

lab: .venv/installed
	$(BIN)/jupyter lab

quick: .venv/installed-dev  ## Every package, without the tests marked slow
	$(PYTEST) -m "not slow"

test: .venv/installed-dev
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev $(NOTEBOOKS)  ## The manual as a site, in docs/_build/html
	$(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_build/html

docs/notebooks/%/notebook.ipynb: notebooks/%.ipynb .venv/installed-dev $(shell find harnesslab -name '*.py')
	rm -rf $(@D)
	OMP_NUM_THREADS=1 $(BIN)/harnesslab run $< --out $(@D) >/dev/null

pictures: .venv/installed-dev  ## Those of the tutorial and the guides
	$(BIN)/python docs/pictures.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[word]'
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/installed

PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	$(VENV)/bin/streamseg demo

test: $(VENV)/.installed-test
	$(VENV)/bin/pytest -n 2

bench: $(VENV)/.installed-bench
	$(VENV)/bin/python -m tests.benchmarks.speed $(VIDEOS)
	$(VENV)/bin/python -m tests.benchmarks.dtw
	$(VENV)/bin/python -m tests.benchmarks.kmeans
	$(VENV)/bin/python -m tests.benchmarks.delivery --kills 0

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# The stem names an extra.
$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
